// Fails the Nth allocation. This program's jobs have no chunks, so each of their allocations
// counts.

#include "allocations.h"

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
    float warm;
    assert_int_equal(scale_from_start_to_end(&warm, NULL), SX_OK); // for the cache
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

typedef struct {
    const char *text;
    SxOptions options;
    char *source;
    SxError error;
} Translation;

static SxStatus translate(Translation *t)
{
    SxKernel *kernel;
    t->source = NULL;
    SxStatus status = sx_compile(NULL, t->text, &t->options, &kernel, &t->error);
    if (status == SX_OK)
        status = sx_emit(kernel, NULL, 0, &t->source, &t->error);
    sx_kernel_free(kernel);
    return status;
}

// There are too many allocations to try each, so `count` are picked at random.
static void fail_here_and_there(Translation *t, int count)
{
    long start = allocations;
    expect_ok(translate(t), &t->error);
    long total = allocations - start;
    char *right = t->source;
    for (int i = 0; i < count; i++) {
        long nth = 1 + random() % total;
        size_t heap_before = heap_bytes();
        failing_allocation = allocations + nth;
        SxStatus status = translate(t);
        failing_allocation = 0;
        bool is_right = status == SX_OK ? strcmp(t->source, right) == 0 : status == SX_NO_MEMORY;
        free(t->source);
        if (!is_right || heap_bytes() > heap_before + (4 << 10))
            fail_msg("%s for %s, without allocation %ld: %s %s", t->options.file_name,
                     t->options.target, nth, is_right ? "a leak" : "wrong", t->error.message);
    }
    free(right);
}

// $SYSTOLIX_SEEDS is FIRST:COUNT, as for the other random tests.
SCRATCH_TEST(every_mapping_survives_a_failed_allocation)
{
    static const char *const examples[] = {"gemm", "smith_waterman", "lu", "heat", "fft", "iir"};
    static const char *const targets[][2] = {{"cpu", NULL}, {"cuda", "sm_90a"}};
    char *seeds = getenv("SYSTOLIX_SEEDS") ?: "0:3";
    srandom((unsigned)strtol(seeds, &seeds, 10));
    int count = (int)strtol(seeds + (*seeds == ':'), NULL, 10);
    setenv("SYSTOLIX_CACHE_MEGABYTES", "0", 1); // so that each is proved
    for (size_t i = 0; i < COUNT_OF(examples) * COUNT_OF(targets); i++) {
        const char *path = job_format(job, "examples/%s.ure", examples[i / COUNT_OF(targets)]);
        const char *const *target = targets[i % COUNT_OF(targets)];
        Translation t = {file_read(job, path, SIZE_MAX).data,
                         .options = {.file_name = path, .target = target[0], .arch = target[1]}};
        fail_here_and_there(&t, count);
    }
    unsetenv("SYSTOLIX_CACHE_MEGABYTES");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(every_mapping_survives_a_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
