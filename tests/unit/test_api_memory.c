// How the C API uses memory, and what it does without. The linker sends the library's own calls of
// malloc and calloc through this file.

#include <malloc.h>
#include <stdatomic.h>

#include "calls.h"

static atomic_long allocations, failing_allocation;

void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__real_calloc");
void *counted_malloc(size_t bytes) __asm__("__wrap_malloc");
void *counted_calloc(size_t count, size_t bytes) __asm__("__wrap_calloc");

void *counted_malloc(size_t bytes)
{
    return ++allocations == failing_allocation ? NULL : real_malloc(bytes);
}

void *counted_calloc(size_t count, size_t bytes)
{
    return ++allocations == failing_allocation ? NULL : real_calloc(count, bytes);
}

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

// A sanitizer's allocator reports nothing here, and checks for leaks itself.
static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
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

static SxStatus scale_from_start_to_end(float *out, SxError *error)
{
    SxDevice *device;
    SxKernel *kernel = NULL;
    SxArgument arguments[] = {VECTOR((float[]){7}, 1), sx_int(3), VECTOR(out, 1)};
    SxStatus status = sx_device_open("cpu", &device, error);
    if (status == SX_OK)
        status = sx_compile(device, scale_text, NULL, &kernel, error);
    if (status == SX_OK && (status = sx_run(kernel, arguments, 3, NULL, error)) != SX_OK)
        run(kernel, arguments, 3); // the kernel is none the worse
    sx_kernel_free(kernel);
    sx_device_close(device);
    return status;
}

SCRATCH_TEST(any_allocation_may_fail)
{
    (void)job;
    for (long nth = 1; failing_allocation <= allocations; nth++) {
        SxError error;
        float out = 0;
        failing_allocation = allocations + nth;
        SxStatus status = scale_from_start_to_end(&out, &error);
        if (status == SX_OK)
            assert_true(out == 21);
        else
            expect_error(status, &error, SX_NO_MEMORY, "[no-memory]");
    }
    failing_allocation = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_call_allocates_nothing),
        cmocka_unit_test(new_sizes_take_little_code_and_memory),
        cmocka_unit_test(too_much_memory_is_an_error),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
