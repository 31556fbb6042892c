// Outputs in the memory of an input, on $SYSTOLIX_TEST_DEVICE or else the cpu, against the
// interpreter with memory apart. The data is small whole numbers, so every sum is exact.

#include <math.h>

#include "calls.h"

enum { MAX_PARAMETERS = 8 };

typedef struct {
    const char *spec; // a text, or the name of an example in examples/blas
    const char *define;
    int64_t m, n, k;     // the sizes M, N and K
    bool is_turned;      // matrices lie by columns, with gaps between those
    bool has_outlier;    // which sends sums of a split along the exact route
    const char *on_cuda; // a schedule's lines
    bool may_copy;       // the input, on some device
} Update;

// A call's arguments. The last input tensor is the one that the first output updates.
typedef struct {
    SxArgument arguments[MAX_PARAMETERS];
    DLTensor tensors[MAX_PARAMETERS];
    size_t bytes[MAX_PARAMETERS];
    int count, input, output;
} Operands;

static void close_sx_device(void *device)
{
    sx_device_close(device);
}

static SxDevice *open_named(Job *job, const char *name)
{
    SxError error;
    SxDevice *device;
    expect_ok(sx_device_open(name, &device, &error), &error);
    job_defer(job, close_sx_device, device);
    return device;
}

static SxKernel *compile(Job *job, SxDevice *device, const Update *update)
{
    const char *text = update->spec;
    if (!strchr(text, '{'))
        text = file_read(job, job_format(job, "examples/blas/%s.ure", text), SIZE_MAX).data;
    if (update->on_cuda)
        text =
            job_format(job, "%s schedule %s on cuda { %s }", text, update->spec, update->on_cuda);
    SxOptions options = {.defines = &update->define, .define_count = update->define != NULL};
    SxError error;
    SxKernel *kernel;
    expect_ok(sx_compile(device, text, &options, &kernel, &error), &error);
    job_defer(job, free_kernel, kernel);
    return kernel;
}

// Returns the bytes that the tensor spans.
static size_t describe(Job *job, const Update *update, const SxParameter *parameter,
                       DLTensor *tensor)
{
    *tensor = (DLTensor){.device = {kDLCPU, 0},
                         .ndim = parameter->ndim,
                         .dtype = parameter->dtype,
                         .shape = job_array(job, int64_t, parameter->ndim),
                         .strides = job_array(job, int64_t, parameter->ndim)};
    int64_t span = 1;
    for (int n = 0; n < tensor->ndim; n++) {
        int d = update->is_turned ? n : tensor->ndim - 1 - n;
        char size = parameter->shape[d][0];
        tensor->shape[d] = size == 'M' ? update->m : size == 'N' ? update->n : update->k;
        tensor->strides[d] = span;
        span *= tensor->shape[d] + 4 * update->is_turned;
    }
    return (size_t)span * tensor->dtype.bits / 8;
}

static void *whole_numbers(Job *job, size_t bytes, DLDataType dtype, unsigned seed)
{
    void *data = job_array(job, double, bytes / sizeof(double) + 1);
    bool is_double = dtype.code == kDLFloat && dtype.bits == 64;
    for (size_t i = 0; i < bytes / (is_double ? sizeof(double) : sizeof(float)); i++) {
        int number = rand_r(&seed) % 7 + 1;
        if (is_double)
            ((double *)data)[i] = number;
        else
            ((float *)data)[i] = (float)number;
    }
    return data;
}

static Operands *operands_new(Job *job, const SxKernel *kernel, const Update *update)
{
    SxSignature signature = sx_signature(kernel);
    Operands *o = job_make(job, Operands, .count = signature.parameter_count,
                           .output = signature.parameter_count - signature.output_count);
    for (int i = 0; i < o->count; i++) {
        const SxParameter *parameter = &signature.parameters[i];
        o->arguments[i] = parameter->role == SX_SCALAR ? sx_float(2) : sx_tensor(&o->tensors[i]);
        if (parameter->role == SX_SCALAR)
            continue;
        o->input = parameter->role == SX_INPUT ? i : o->input;
        o->bytes[i] = describe(job, update, parameter, &o->tensors[i]);
        // The output's gaps start as the input's do.
        o->tensors[i].data = whole_numbers(job, o->bytes[i], parameter->dtype,
                                           (unsigned)(i == o->output ? o->input : i));
    }
    if (update->has_outlier)
        *(float *)o->tensors[1].data = INFINITY;
    return o;
}

// Leaves the outputs in the host's memory, and returns the code that ran.
static const char *run_in_place(Job *job, SxDevice *device, SxKernel *kernel, Operands *o)
{
    SxError error;
    void *homes[MAX_PARAMETERS];
    for (int i = 0; i < o->count; i++) {
        DLTensor *tensor = &o->tensors[i];
        if (!(homes[i] = tensor->data))
            continue;
        tensor->device = sx_device_info(device).dlpack;
        if (i == o->output) {
            tensor->data = o->tensors[o->input].data;
            continue;
        }
        expect_ok(sx_alloc(device, o->bytes[i], &tensor->data, &error), &error);
        expect_ok(sx_upload(device, tensor->data, homes[i], o->bytes[i], NULL, &error), &error);
    }
    run(kernel, o->arguments, o->count);
    char *source;
    expect_ok(sx_emit(kernel, o->arguments, o->count, &source, &error), &error);
    job_defer(job, free, source);
    for (int i = o->count - 1; i >= 0; i--) {
        void *memory = o->tensors[i].data;
        if (i >= o->output)
            expect_ok(sx_download(device, homes[i], memory, o->bytes[i], NULL, &error), &error);
        if (memory && i != o->output)
            sx_free(device, memory);
        o->tensors[i].data = homes[i];
    }
    return source;
}

static void check(Job *job, Update update)
{
    SxDevice *device = open_named(job, getenv("SYSTOLIX_TEST_DEVICE") ?: "cpu");
    SxKernel *reference = compile(job, open_named(job, "interp"), &update);
    Operands *wanted = operands_new(job, reference, &update);
    run(reference, wanted->arguments, wanted->count);

    Operands *own = operands_new(job, reference, &update);
    const char *source = run_in_place(job, device, compile(job, device, &update), own);
    for (int i = own->output; i < own->count; i++)
        assert_memory_equal(own->tensors[i].data, wanted->tensors[i].data, own->bytes[i]);
    assert_true(update.may_copy || !strstr(source, "_save_"));

    own = operands_new(job, reference, &update);
    own->tensors[own->output].data = own->tensors[own->input].data;
    run(reference, own->arguments, own->count);
    assert_memory_equal(own->tensors[own->output].data, wanted->tensors[own->output].data,
                        own->bytes[own->output]);
}

SCRATCH_TEST(updates_elements)
{
    check(job, (Update){"axpy", "T=c64", .n = 40003});
    check(job, (Update){"ger", .m = 37, .n = 131, .is_turned = true});
    check(job,
          (Update){"kernel turn(x: f32[N]) -> (y: f32[N]) { require N % 4 == 0"
                   "    for i in 0..N / 4 { y[4 * i .. 4 * i + 4] = x[4 * i .. 4 * i + 4].wzyx } }",
                   .n = 1028});
    check(job, (Update){"kernel step(g: f32[N], w: f32[N], m: f32[N]) -> (m2: f32[N], w2: f32[N]) {"
                        "    for i in 0..N { m2[i] = 2 * m[i] + g[i]  w2[i] = w[i] - m2[i] } }",
                        .n = 1001});
}

SCRATCH_TEST(updates_with_totals)
{
    check(job, (Update){"gemv", .m = 2, .n = 70001});
    check(job, (Update){"symv", .n = 131});
}

#define TENSOR_TILES "tile i by 64 as ii  tile j by 64 as jj  tile k by 32 as kk  space ii, jj"

SCRATCH_TEST(updates_with_products)
{
    check(job, (Update){"syrk", .n = 131, .k = 67, .has_outlier = true, .on_cuda = TENSOR_TILES});
    check(job, (Update){"syrk", .n = 64, .k = 4, .on_cuda = TENSOR_TILES}); // all are in doubt
    check(job, (Update){"syrk", .n = 70, .k = 531, .has_outlier = true,
                        .on_cuda = TENSOR_TILES "  blocks i, j, k"});
    check(job, (Update){"syrk", "T=f64", .n = 67, .k = 35, .on_cuda = TENSOR_TILES});
    check(job, (Update){"syr2k", .n = 67, .k = 35});
    check(job, (Update){"herk", .n = 37, .k = 21});
}

SCRATCH_TEST(copies_where_an_element_may_be_stored_twice)
{
    const char *text = "kernel add(A: f32[N, M], C: f32[M, N]) -> (Z: f32[M, N]) {"
                       "    for i in 0..M, j in 0..N { Z[i, j] = A[j, i] + C[i, j] } }";
    check(job, (Update){text, .m = 67, .n = 131, .may_copy = true});
    check(job, (Update){text, .m = 68, .n = 132, .is_turned = true, .may_copy = true});
}

SCRATCH_TEST(refuses_what_is_no_update)
{
    static const char *const bodies[] = {
        "y[i] = x[N - 1 - i]",
        "y[i] = x[i] - sum(x[j] for j in 0..N)",
        "let t = x[i]  y[i] = t  T[i] = t",
        "let before = i > 0 ? x[i - 1] : 0  y[i] = x[i] - before",
    };
    float m[4] = {1, 2, 3, 4};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        const char *text = job_format(
            job, "kernel k(x: f32[N]) -> (y: f32[N]) { for i in 0..N { %s } }", bodies[i]);
        expect_refusal("'y' may share memory with 'x'", compile_on(job, "cpu", text),
                       ARGUMENTS(VECTOR(m, 3), VECTOR(m, 3)));
    }

    SxKernel *scale = compile_on(job, "cpu", scale_text);
    run(scale, ARGUMENTS(VECTOR(m, 2), sx_int(2), VECTOR(m, 2)));
    run(scale, ARGUMENTS(VECTOR(m, 2), sx_int(3), VECTOR(m + 2, 2)));
    expect_refusal("[overlap]", scale, ARGUMENTS(VECTOR(m, 2), sx_int(2), VECTOR(m + 1, 2)));
    expect_refusal("[overlap]", scale,
                   ARGUMENTS(VECTOR(m, 2), sx_int(2), FLOATS(m, 1, DIMS(2), DIMS(2))));
    assert_memory_equal(m, ((float[]){2, 4, 6, 12}), sizeof m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_elements),
        cmocka_unit_test(updates_with_totals),
        cmocka_unit_test(updates_with_products),
        cmocka_unit_test(copies_where_an_element_may_be_stored_twice),
        cmocka_unit_test(refuses_what_is_no_update),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
