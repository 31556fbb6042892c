// Tensors of every layout and size give the right values through the C API.

#include <sys/mman.h>

#include "calls.h"

#define PAST_32_BITS ((INT64_C(1) << 32) + 3)

typedef struct {
    void *start;
    size_t bytes;
} Mapping;

static void unmap(void *resource)
{
    const Mapping *mapping = resource;
    munmap(mapping->start, mapping->bytes);
}

// Zeroes that take memory only where they are written.
static void *map_sparse(Job *job, size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    job_defer(job, unmap, job_make(job, Mapping, start, bytes));
    return start;
}

// In elements.
typedef struct {
    int64_t offset, strides[2];
} Placement;

typedef struct {
    float *memory;
    Placement placement;
} Matrix;

static float *element(Matrix matrix, int64_t row, int64_t column)
{
    Placement at = matrix.placement;
    return matrix.memory + at.offset + row * at.strides[0] + column * at.strides[1];
}

static SxArgument describe(Job *job, Matrix *matrix, int64_t rows, int64_t columns)
{
    DLTensor tensor = *FLOATS(matrix->memory, 2, NULL, matrix->placement.strides).tensor;
    tensor.shape = job_copy(job, DIMS(rows, columns), 2 * sizeof(int64_t));
    tensor.byte_offset = (uint64_t)matrix->placement.offset * sizeof(float);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            *element(*matrix, i, j) = (float)((3 * i + 5 * j + rows) % 7 - 3);
    return sx_tensor(job_copy(job, &tensor, sizeof tensor));
}

static Matrix place(Job *job, Placement placement)
{
    return (Matrix){map_sparse(job, 8 * PAST_32_BITS * sizeof(float)), placement};
}

static void check_gemm(Job *job, SxKernel *gemm, const Placement placements[3], int m, int n, int k)
{
    Matrix a = place(job, placements[0]), b = place(job, placements[1]);
    Matrix c = place(job, placements[2]);
    SxArgument arguments[] = {describe(job, &a, m, k), describe(job, &b, k, n),
                              describe(job, &c, m, n)};
    run(gemm, arguments, 3);
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++)
                sum += *element(a, i, p) * *element(b, p, j);
            assert_true(*element(c, i, j) == sum);
        }
        assert_true(*element(c, i, n) == 0);
    }
}

SCRATCH_TEST(gemm_takes_any_strides)
{
    const Placement rows = {0, {64, 1}}, columns = {0, {1, 64}}, shifted = {1, {61, 1}};
    const Placement spaced = {3, {200, 3}}, reversed = {9000, {-64, -1}}, broadcast = {0, {0, 1}};
    const Placement far = {PAST_32_BITS, {PAST_32_BITS, 1}};
    const Placement cases[][3] = {
        {rows, rows, rows},
        {columns, shifted, columns},
        {reversed, broadcast, spaced},
        {shifted, columns, reversed},
        {far, far, far},
    };
    for (int device = 0; device < 2; device++) {
        SxKernel *gemm = compile_on(job, device ? "interp" : "cpu", gemm_text);
        for (size_t i = 0; i < COUNT_OF(cases); i++)
            check_gemm(job, gemm, cases[i], 5, 37, 6);
        for (int sizes = 0; sizes < 8; sizes++)
            check_gemm(job, gemm, cases[1], sizes & 1, sizes >> 1 & 1, sizes >> 2);
        check_gemm(job, gemm, cases[1], 1, 9, 4);
        check_gemm(job, gemm, cases[1], 9, 1, 4);
    }
}

SCRATCH_TEST(vector_views_need_only_element_alignment)
{
    SxKernel *kernel = compile_on(job, "cpu",
                                  "kernel twice(x: f32[N]) -> (y: f32[N]) { require N % 4 == 0"
                                  "    for i in 0..N / 4 {"
                                  "        y[4 * i .. 4 * i + 4] = 2 * x[4 * i .. 4 * i + 4] } }");
    float *in = job_array(job, float, 16), *out = job_array(job, float, 16);
    for (int i = 0; i < 16; i++)
        in[i] = (float)i;
    for (int shift = 0; shift < 3; shift++) {
        run(kernel, ARGUMENTS(VECTOR(in + shift, 12), VECTOR(out + shift, 12)));
        for (int i = shift; i < 16; i++)
            assert_true(out[i] == (i < shift + 12 ? 2 * in[i] : 0));
    }
}

SCRATCH_TEST(a_tensor_has_more_than_2_to_the_31_elements)
{
    const int64_t n = (INT64_C(1) << 31) + 77;
    SxKernel *kernel = compile_on(
        job, "cpu", "kernel next(x: u8[N]) -> (y: u8[N]) { for i in 0..N { y[i] = x[i] + 1 } }");
    uint8_t *in = map_sparse(job, (size_t)n), *out = map_sparse(job, (size_t)n + 1);
    madvise(in, (size_t)n, MADV_HUGEPAGE);
    madvise(out, (size_t)n, MADV_HUGEPAGE);
    in[n - 1] = 41;
    run(kernel, ARGUMENTS(TENSOR(kDLUInt, 8, in, 1, DIMS(n), NULL),
                          TENSOR(kDLUInt, 8, out, 1, DIMS(n), NULL)));
    for (int64_t i = n - 2; i >= 0; i -= 65537)
        assert_int_equal(out[i], 1);
    assert_int_equal(out[n - 1], 42);
    assert_int_equal(out[n], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gemm_takes_any_strides),
        cmocka_unit_test(vector_views_need_only_element_alignment),
        cmocka_unit_test(a_tensor_has_more_than_2_to_the_31_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
