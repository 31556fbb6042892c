// How the C API uses memory.

#include "allocations.h"

SCRATCH_TEST(a_repeated_call_allocates_nothing)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float in[] = {1, 2, 3}, out[3];
    long before = 0;
    for (int by = 0; by < 10; by++) {
        run(kernel, ARGUMENTS(VECTOR(in, 2), sx_int(by), VECTOR(out, 2)));
        run(kernel, ARGUMENTS(VECTOR(in, 3), sx_int(by), VECTOR(out, 3)));
        assert_true(out[2] == (float)(3 * by));
        int64_t shape[1], n = 2 + by % 2;
        sx_output_shape(kernel, ARGUMENTS(VECTOR(in, n), sx_int(by)), 0, shape, NULL);
        assert_int_equal(shape[0], n);
        before = by < 2 ? allocations : before;
    }
    assert_int_equal(allocations, before);
}

SCRATCH_TEST(new_sizes_take_little_code_and_memory)
{
    enum { LONGEST = 4000 };
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float *in = job_array(job, float, LONGEST), *out = job_array(job, float, LONGEST);
    size_t before = heap_bytes();
    for (int n = 0; n < LONGEST; n++)
        run(kernel, ARGUMENTS(VECTOR(in, n), sx_int(1), VECTOR(out, n)));
    assert_true(heap_bytes() < before + (4 << 20));
    assert_in_range(find_files(job, folder, "[!.]*", NULL), 1, 8);
}

// The later thousands reuse the memory of the first, and add one variant of under 2 MB.
SCRATCH_TEST(thousands_of_products_share_a_few_schedules)
{
    enum { LEAST = 49, MOST = 200, THOUSAND = 1000 };
    SxKernel *kernel = compile_on(job, "cpu", gemm_text);
    float *ones = job_array(job, float, MOST *MOST), *out = job_array(job, float, MOST *MOST);
    for (int i = 0; i < MOST * MOST; i++)
        ones[i] = 1;
    size_t peaks[2] = {0};
    for (int call = 0; call < 3 * THOUSAND; call++) {
        int64_t m = LEAST + call % 151, n = LEAST + call % 149, k = LEAST + call % 139;
        run(kernel, ARGUMENTS(FLOATS(ones, 2, DIMS(m, k), NULL), FLOATS(ones, 2, DIMS(k, n), NULL),
                              FLOATS(out, 2, DIMS(m, n), NULL)));
        assert_true(out[m * n - 1] == (float)k);
        size_t *peak = &peaks[call >= THOUSAND], bytes = heap_bytes();
        *peak = bytes > *peak ? bytes : *peak;
    }
    assert_in_range(peaks[1], 0, peaks[0] + (2 << 20));
    assert_in_range(find_files(job, folder, "[!.]*", NULL), 1, 8);
}

SCRATCH_TEST(too_much_memory_is_an_error)
{
    SxError error;
    SxDevice *device;
    void *memory = &error;
    expect_ok(sx_device_open("cpu", &device, &error), &error);
    expect_error(sx_alloc(device, (size_t)1 << 60, &memory, &error), &error, SX_NO_MEMORY,
                 "[no-memory]");
    assert_null(memory);
    assert_int_equal(sx_alloc(device, SIZE_MAX, &memory, NULL), SX_NO_MEMORY);
    sx_device_close(device);

    // Every X is live when the second loop starts.
    SxKernel *kernel = compile_on(job, "cpu",
                                  "kernel far(x: f32[N]) -> (y: f32[1]) {"
                                  "    for i in 0..N { X[i] = x[i] + (i > 0 ? X[i - 1] : 0) }"
                                  "    y[0] = sum(X[i] * X[N - 1 - i] for i in 0..N) }");
    float in[] = {1}, out[1];
    SxArgument huge = FLOATS(in, 1, DIMS(INT64_C(1) << 46), DIMS(0));
    expect_error(sx_run(kernel, ARGUMENTS(huge, VECTOR(out, 1)), NULL, &error), &error,
                 SX_NO_MEMORY, "[no-memory]");
    run(kernel, ARGUMENTS(FLOATS(in, 1, DIMS(3), DIMS(0)), VECTOR(out, 1)));
    assert_true(out[0] == 10);
}

// The heap's bytes, the pages of the address space and of memory, open files, and mappings.
typedef struct {
    size_t heap, pages, resident_pages, files, mappings;
} Holdings;

static Holdings holdings(void)
{
    Job *job = job_new();
    Holdings held = {.files = find_files(job, "/proc/self/fd", "[0-9]*", NULL)};
    char *numbers = file_read(job, "/proc/self/statm", SIZE_MAX).data;
    held.pages = strtoul(numbers, &numbers, 10);
    held.resident_pages = strtoul(numbers, NULL, 10);
    for (char *at = file_read(job, "/proc/self/maps", SIZE_MAX).data; (at = strstr(at, "memfd:"));)
        held.mappings++, at++;
    job_free(job);
    held.heap = heap_bytes();
    return held;
}

// Each kernel has a text of its own, so it is proved, lowered and loaded anew. Mistakes count too.
static void compile_and_call(SxDevice *device, int number)
{
    char text[sizeof scale_text + 16];
    snprintf(text, sizeof text, "%s # %d", scale_text, number);
    SxError error;
    SxKernel *kernel;
    expect_ok(sx_compile(device, text, NULL, &kernel, &error), &error);
    float in[] = {1, 2, 3}, out[3];
    for (int call = 0; call < 100; call++) {
        run(kernel, ARGUMENTS(VECTOR(in, 1 + call % 3), sx_int(call), VECTOR(out, 1 + call % 3)));
        assert_true(out[0] == (float)call);
    }
    expect_refusal("[shape-mismatch]", kernel, ARGUMENTS(VECTOR(in, 3), sx_int(0), VECTOR(out, 2)));
    sx_kernel_free(kernel);
    text[strlen(scale_text) - 1] = '!';
    assert_int_equal(sx_compile(device, text, NULL, &kernel, NULL), SX_BAD_SPEC);
}

SCRATCH_TEST(a_thousand_kernels_and_their_calls_leave_nothing)
{
    (void)job;
    SxError error;
    SxDevice *device;
    expect_ok(sx_device_open("cpu", &device, &error), &error);
    Holdings before = {0};
    for (int number = -20; number < 1000; number++) {
        before = number == 0 ? holdings() : before;
        compile_and_call(device, number);
    }
    Holdings after = holdings();
    sx_device_close(device);
    assert_in_range(after.heap, 0, before.heap + (8 << 10));
    assert_int_equal(after.files, before.files);
    assert_int_equal(after.mappings, before.mappings);
    if (after.heap > 0) { // A sanitizer holds freed memory back.
        assert_in_range(after.pages, 0, before.pages + 256);
        assert_in_range(after.resident_pages, 0, before.resident_pages + 256);
    }
}

SCRATCH_TEST(a_hundred_thousand_calls_of_one_kernel_leave_nothing)
{
    enum { CALLS = 100000, SIZES = 1500 }; // more sizes than a kernel remembers
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float *in = job_array(job, float, SIZES), *out = job_array(job, float, SIZES);
    size_t peaks[2] = {0};
    for (int call = 0; call < CALLS; call++) {
        int n = call / 25 % SIZES;
        run(kernel, ARGUMENTS(VECTOR(in, n), sx_int(call), VECTOR(out, n)));
        size_t *peak = &peaks[call >= CALLS / 2], bytes = call % 25 ? 0 : heap_bytes();
        *peak = bytes > *peak ? bytes : *peak;
    }
    assert_in_range(peaks[1], 0, peaks[0] + (64 << 10));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_call_allocates_nothing),
        cmocka_unit_test(new_sizes_take_little_code_and_memory),
        cmocka_unit_test(thousands_of_products_share_a_few_schedules),
        cmocka_unit_test(too_much_memory_is_an_error),
        cmocka_unit_test(a_thousand_kernels_and_their_calls_leave_nothing),
        cmocka_unit_test(a_hundred_thousand_calls_of_one_kernel_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
