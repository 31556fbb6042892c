// The C API's calls: what they accept, what they refuse, and what they say of a kernel.

#include <fenv.h>
#include <pthread.h>

#include "calls.h"

SCRATCH_TEST(describes_a_kernel_without_a_device)
{
    const char *text = "const PAD = 1 kernel other() -> (y: f32[1]) { y[0] = 1 }"
                       "kernel pad(x: bf16[N], fill: bf16) -> (y: bf16[N + PAD], any: bool[]) {"
                       "    for i in 0..N + PAD { y[i] = i < N ? x[i] : fill }  any[] = N > 0 }";
    SxOptions options = {
        .kernel = "pad", .defines = (const char *[]){"PAD=3"}, .define_count = 1, .arch = "sm_90a"};
    SxError error;
    SxKernel *kernel;
    expect_ok(sx_compile(NULL, text, &options, &kernel, &error), &error);
    job_defer(job, free_kernel, kernel);

    SxSignature signature = sx_signature(kernel);
    assert_string_equal(signature.name, "pad");
    assert_int_equal(signature.parameter_count, 4);
    assert_int_equal(signature.output_count, 2);
    assert_int_equal(signature.parameters[0].dtype.code, kDLBfloat);
    assert_int_equal(signature.parameters[1].role, SX_SCALAR);
    assert_string_equal(signature.parameters[2].shape[0], "N + 3");
    assert_string_equal(signature.parameters[3].name, "any");
    assert_int_equal(signature.parameters[3].dtype.code, SX_DL_BOOL);

    int64_t shape[1];
    SxArgument inputs[] = {TENSOR(kDLBfloat, 16, NULL, 1, DIMS(5), NULL), sx_float(0)};
    expect_ok(sx_output_shape(kernel, inputs, 2, 0, shape, &error), &error);
    assert_int_equal(shape[0], 8);
    expect_error(sx_output_shape(kernel, inputs, 2, 2, shape, &error), &error, SX_BAD_ARGUMENT,
                 "[unknown-output]");

    char *schedule, *source;
    expect_ok(sx_explain(kernel, NULL, 0, &schedule, &error), &error);
    expect_ok(sx_emit(kernel, NULL, 0, &source, &error), &error);
    assert_non_null(strstr(schedule, "schedule pad on cuda"));
    assert_non_null(strstr(source, "__global__"));
    free(schedule);
    free(source);
    expect_refusal("[no-device]", kernel, inputs, 2);
}

SCRATCH_TEST(reports_a_bad_spec_or_option)
{
    (void)job;
    SxError error;
    SxKernel *kernel;
    SxDevice *device;
    SxOptions options = {.file_name = "mine.ure", .target = "cpu"};
    const char *text = "kernel k(x: f32[N]) -> (y: f32[1]) {\n y[0] = x[0] }";
    expect_error(sx_compile(NULL, text, &options, &kernel, &error), &error, SX_BAD_SPEC,
                 "mine.ure:2:");
    assert_null(kernel);
    options.schedule = "schedule gemm on cuda {}";
    expect_error(sx_compile(NULL, gemm_text, &options, &kernel, &error), &error, SX_BAD_SPEC,
                 "[no-schedule]");
    assert_int_equal(sx_compile(NULL, NULL, NULL, &kernel, NULL), SX_BAD_ARGUMENT);
    assert_int_equal(sx_run(NULL, NULL, 0, NULL, NULL), SX_BAD_ARGUMENT);
    assert_int_equal(sx_device_open("abacus", &device, NULL), SX_BAD_ARGUMENT);
    assert_null(device);
}

SCRATCH_TEST(refuses_arguments_that_do_not_suit)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float in[4] = {1, 2, 3, 4}, out[4] = {0};
    SxArgument x = VECTOR(in, 3), y = VECTOR(out, 3), two = sx_int(2);
    DLTensor remote = *x.tensor;
    remote.device = (DLDevice){kDLCUDA, 1};

    expect_refusal("needs 3 arguments", kernel, ARGUMENTS(x, two));
    expect_refusal("'x' must be a tensor", kernel, ARGUMENTS(two, two, y));
    expect_refusal("'by' must be a scalar of type i32", kernel, ARGUMENTS(x, sx_float(2), y));
    expect_refusal("2147483648, which does not fit", kernel, ARGUMENTS(x, sx_uint(1U << 31), y));
    expect_refusal("type i32, but must have f32", kernel,
                   ARGUMENTS(TENSOR(kDLInt, 32, in, 1, DIMS(3), NULL), two, y));
    expect_refusal("'y' has 2 dimensions", kernel,
                   ARGUMENTS(x, two, FLOATS(out, 2, DIMS(3, 1), NULL)));
    expect_refusal("'y' has shape [4], but must have [3]", kernel,
                   ARGUMENTS(x, two, VECTOR(out, 4)));
    expect_refusal("'x' is on cuda:1", kernel, ARGUMENTS(sx_tensor(&remote), two, y));
    expect_refusal("[misaligned]", kernel, ARGUMENTS(VECTOR((char *)in + 2, 3), two, y));
    expect_refusal("[null-pointer]", kernel, ARGUMENTS(VECTOR(NULL, 3), two, y));
    expect_refusal("[negative-size]", kernel, ARGUMENTS(VECTOR(in, -3), two, y));
    expect_refusal("[size-too-large]", kernel, ARGUMENTS(VECTOR(in, INT64_C(1) << 48), two, y));
    expect_refusal("[size-too-large]", kernel,
                   ARGUMENTS(FLOATS(in, 1, DIMS(3), DIMS(INT64_MIN)), two, y));
    assert_memory_equal(out, ((float[4]){0}), sizeof out);

    run(kernel, ARGUMENTS(x, two, y));
    assert_memory_equal(out, ((float[]){2, 4, 6, 0}), sizeof out);
    run(kernel, ARGUMENTS(x, sx_int(-1), y));
    assert_memory_equal(out, ((float[]){-1, -2, -3, 0}), sizeof out);
}

SCRATCH_TEST(a_call_is_checked_however_like_the_one_before)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    _Alignas(16) float in[8] = {1, 2, 3, 4, 5, 6, 7, 8}, out[4] = {0};
    SxArgument y = VECTOR(out, 3), two = sx_int(2);
    DLTensor elsewhere = *VECTOR(in, 3).tensor;
    elsewhere.device.device_type = kDLCUDA;
    const struct {
        const char *error;
        SxArgument x;
    } cases[] = {
        {"[type-mismatch]", TENSOR(kDLInt, 32, in, 1, DIMS(3), NULL)},
        {"[device-mismatch]", sx_tensor(&elsewhere)},
        {"[null-pointer]", VECTOR(NULL, 3)},
        {"[misaligned]", VECTOR((char *)in + 2, 3)},
        {"[shape-mismatch]", VECTOR(in, 4)},
        {"[overlap]", VECTOR(out + 1, 3)},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const float *x = in + i % 2 * 4;
        run(kernel, ARGUMENTS(VECTOR(x, 3), two, y));
        assert_memory_equal(out, ((float[]){2 * x[0], 2 * x[1], 2 * x[2], 0}), sizeof out);
        expect_refusal(cases[i].error, kernel, ARGUMENTS(cases[i].x, two, y));
        expect_refusal(cases[i].error, kernel, ARGUMENTS(cases[i].x, two, y));
        run(kernel, ARGUMENTS(VECTOR(x, 3), two, y));
        expect_refusal("[argument-kind]", kernel, ARGUMENTS(cases[i].x, y, y));
        expect_refusal(cases[i].error, kernel, ARGUMENTS(cases[i].x, two, y));
    }
}

SCRATCH_TEST(a_repeated_call_follows_what_has_changed)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float m[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    int64_t stride = 1;
    SxArgument x = FLOATS(m, 1, DIMS(2), &stride), y = VECTOR(m + 6, 2), two = sx_int(2);
    run(kernel, ARGUMENTS(VECTOR(m, 2), two, VECTOR(m, 2)));
    run(kernel, ARGUMENTS(VECTOR(m + 2, 2), two, VECTOR(m + 2, 2)));
    run(kernel, ARGUMENTS(VECTOR(m + 2, 2), two, VECTOR(m + 4, 2)));
    run(kernel, ARGUMENTS(VECTOR(m + 4, 2), two, VECTOR(m + 4, 2)));
    expect_refusal("[overlap]", kernel, ARGUMENTS(VECTOR(m + 4, 2), two, VECTOR(m + 5, 2)));
    run(kernel, ARGUMENTS(x, two, y));
    run(kernel, ARGUMENTS(x, sx_int(3), y));
    assert_memory_equal(m, ((float[]){2, 4, 6, 8, 24, 32, 6, 12}), sizeof m);
    stride = 2;
    run(kernel, ARGUMENTS(x, sx_int(3), y));
    assert_memory_equal(m + 6, ((float[]){6, 18}), 2 * sizeof *m);
}

SCRATCH_TEST(a_repeated_call_ignores_the_callers_rounding)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    float x = 0x1.000002p0F, nearest, again;
    run(kernel, ARGUMENTS(VECTOR(&x, 1), sx_int(5), VECTOR(&nearest, 1)));
    fesetround(FE_UPWARD);
    run(kernel, ARGUMENTS(VECTOR(&x, 1), sx_int(5), VECTOR(&again, 1)));
    fesetround(FE_TONEAREST);
    assert_true(again == nearest);
}

SCRATCH_TEST(refuses_overlap_but_not_interleaving)
{
    SxKernel *kernel = compile_on(job, "cpu",
                                  "kernel both(a: f32[N], b: f32[N]) -> (s: f32[N], d: f32[N]) {"
                                  "    for i in 0..N { s[i] = a[i] + b[i]  d[i] = a[i] - b[i] } }");
    float m[8] = {5, 1, 0, 0, 7, 4, 0, 0};
    SxArgument a = FLOATS(m, 1, DIMS(2), DIMS(4)), b = FLOATS(m + 1, 1, DIMS(2), DIMS(4));
    SxArgument s = FLOATS(m + 2, 1, DIMS(2), DIMS(4)), d = FLOATS(m + 3, 1, DIMS(2), DIMS(4));
    run(kernel, ARGUMENTS(a, a, s, d));
    run(kernel, ARGUMENTS(a, b, s, d));
    expect_refusal("'s' may share memory with 'b'", kernel, ARGUMENTS(a, b, b, d));
    expect_refusal("'d' may share memory with 's'", kernel, ARGUMENTS(a, b, s, s));
    expect_refusal("'d' may share memory with 'a'", kernel, ARGUMENTS(a, b, s, VECTOR(m + 3, 2)));
    expect_refusal("'d' may overlap itself", kernel,
                   ARGUMENTS(a, b, s, FLOATS(m + 3, 1, DIMS(2), DIMS(0))));
    run(kernel, ARGUMENTS(VECTOR(m, 0), VECTOR(NULL, 0), VECTOR(m, 0), VECTOR(m, 0)));
    assert_memory_equal(m, ((float[]){5, 1, 6, 4, 7, 4, 11, 3}), sizeof m);
}

SCRATCH_TEST(checks_ranges_and_requirements_on_every_call)
{
    const char *text = "kernel pick(x: f32[N], at: i32[P] in 0..N, skip: i64) -> (y: f32[P]) {"
                       "    require skip >= 0"
                       "    for p in 0..P { y[p] = p < skip ? 0 : x[at[p]] } }";
    for (int i = 0; i < 2; i++) {
        SxKernel *kernel = compile_on(job, i ? "interp" : "cpu", text);
        float in[] = {10, 20, 30}, out[] = {-1, -1};
        int32_t places[] = {2, 99, 1};
        SxArgument x = VECTOR(in, 3), y = VECTOR(out, 2);
        SxArgument at = TENSOR(kDLInt, 32, places, 1, DIMS(2), DIMS(2));
        run(kernel, ARGUMENTS(x, at, sx_int(0), y));
        assert_memory_equal(out, ((float[]){30, 20}), sizeof out);

        expect_refusal("skip = -1", kernel, ARGUMENTS(x, at, sx_int(-1), y));
        places[0] = 0;
        places[2] = -7;
        expect_refusal("at[1] is -7", kernel, ARGUMENTS(x, at, sx_int(0), y));
        assert_memory_equal(out, ((float[]){30, 20}), sizeof out);
    }
}

enum { THREADS = 4, LONGEST = 300 };

static void *scale_many_sizes(void *kernel)
{
    float in[LONGEST], out[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        in[i] = (float)i;
    for (int n = 1; n <= LONGEST; n++) {
        if (sx_run(kernel, ARGUMENTS(VECTOR(in, n), sx_int(n), VECTOR(out, n)), NULL, NULL) ||
            !sx_run(kernel, ARGUMENTS(VECTOR(in, n), sx_int(n), VECTOR(in, n + 1)), NULL, NULL))
            return "a wrong status";
        for (int i = 0; i < n; i++)
            if (out[i] != (float)(n * i))
                return "a wrong element";
    }
    return NULL;
}

SCRATCH_TEST(threads_share_a_kernel)
{
    SxKernel *kernel = compile_on(job, "cpu", scale_text);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, scale_many_sizes, kernel), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        if (failure)
            fail_msg("%s", (const char *)failure);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_a_kernel_without_a_device),
        cmocka_unit_test(reports_a_bad_spec_or_option),
        cmocka_unit_test(refuses_arguments_that_do_not_suit),
        cmocka_unit_test(a_call_is_checked_however_like_the_one_before),
        cmocka_unit_test(a_repeated_call_follows_what_has_changed),
        cmocka_unit_test(a_repeated_call_ignores_the_callers_rounding),
        cmocka_unit_test(refuses_overlap_but_not_interleaving),
        cmocka_unit_test(checks_ranges_and_requirements_on_every_call),
        cmocka_unit_test(threads_share_a_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
