// The check must pass what the numerical contract allows and catch what it does not. Each case
// takes the results of a second kernel, which computes the same thing in another way or wrongly.

#include "host_kernel.h"

typedef enum { RIGHT, RIGHT_WHERE_KNOWN, WRONG } Verdict;

typedef struct {
    const char *name, *reference, *other;
    int64_t sizes[8];
    Verdict verdict;
    MathMode math;
} Case;

#define GEMM(T, value)                                                                             \
    "kernel f(A: " T "[M, K], B: " T "[K, N]) -> (C: " T "[M, N]) {"                               \
    " fn tf32(x) = f32(f16(x)) for i in 0..M, j in 0..N { C[i, j] = " value " } }"
#define DOT "sum(A[i, k] * B[k, j] for k in 0..K)"
#define BACKWARD "sum(A[i, K - k] * B[K - k, j] for k in 1..=K)"
#define WIDE(T) "sum(" T "(A[i, k]) * " T "(B[k, j]) for k in 0..K)"
#define SHORT "sum(A[i, k] * B[k, j] for k in 1..K)"
#define TF32 GEMM("f32", "sum(tf32(A[i, k]) * tf32(B[k, j]) for k in 0..K)")
#define MAP(from, to, value)                                                                       \
    "kernel f(X: " from "[N]) -> (Y: " to "[N]) { for i in 0..N { let x = X[i] Y[i] = " value " }" \
    " }"
#define REAL(value) MAP("f32", "f32", value)

// These take the update of each step, and a factor that puts one late step slightly off.
#define LU(T, update, off)                                                                         \
    "kernel f(A: " T "[B, N, N]) -> (LU: " T "[B, N, N]) {"                                        \
    " for b in 0..B, k in 0..N, i in k..N, j in k..N { fn less(x, l, u) = " update                 \
    " X[b, k, i, j] = k == 0 ? A[b, i, j] : less(X[b, k - 1, i, j], LU[b, i, k - 1],"              \
    " LU[b, k - 1, j] * (k == N - 2 ? " off " : 1))  LU[b, i, j] = X[b, k, i, j] when i == k"      \
    " LU[b, i, j] = X[b, k, i, j] / X[b, k, k, k] when j == k && i > k } }"
#define QR(off)                                                                                    \
    "kernel f(A: f32[B, M, N]) -> (Q: f32[B, M, N], R: f32[B, N, N]) { for b in 0..B, k in 0..N {" \
    " for j in k..N, i in 0..M { V[b, k, j, i] = k == 0 ? A[b, i, j] : fma(-R[b, k - 1, j],"       \
    " Q[b, i, k - 1], V[b, k - 1, j, i]) }"                                                        \
    " let norm = sqrt(sum(V[b, k, k, M - i] * V[b, k, k, M - i] for i in 1..=M))"                  \
    " for i in 0..M { Q[b, i, k] = V[b, k, k, i] / norm * (k == N - 1 ? " off " : 1) }"            \
    " for j in 0..N { R[b, k, j] = j < k ? 0 : j == k ? norm"                                      \
    " : sum(Q[b, M - i, k] * V[b, k, j, M - i] for i in 1..=M) } } }"
#define FILTER(value)                                                                              \
    "kernel f(x: f32[N]) -> (y: f32[N]) { fn past(t) = t < 0 ? 0 : y[t]"                           \
    " for t in 0..N { y[t] = " value " } }"
#define RESONANT FILTER("x[t] + 1.8 * past(t - 1) - 0.9 * past(t - 2)")

static const Case cases[] = {
    {"reordered", "gemm", GEMM("f32", BACKWARD), {6, 300, 6}, .verdict = RIGHT},
    {"reordered is not strict", "gemm", GEMM("f32", BACKWARD), {6, 30, 6}, WRONG, MATH_STRICT},
    {"reordered f64", GEMM("f64", DOT), GEMM("f64", BACKWARD), {6, 300, 6}, .verdict = RIGHT},
    {"reordered complex", GEMM("c64", DOT), GEMM("c64", BACKWARD), {6, 50, 6}, .verdict = RIGHT},
    {"reordered recurrence", "gemm_systolic", GEMM("f32", BACKWARD), {9, 100, 9}, .verdict = RIGHT},
    {"more accurate", "gemm", GEMM("f32", "f32(" WIDE("f64") ")"), {6, 300, 6}, .verdict = RIGHT},
    {"f32 for f64",
     GEMM("f64", DOT),
     GEMM("f64", "f64(" WIDE("f32") ")"),
     {4, 99, 4},
     .verdict = WRONG},
    {"halves in f32",
     GEMM("f16", DOT),
     GEMM("f16", "f16(" WIDE("f32") ")"),
     {6, 300, 6},
     .verdict = RIGHT},
    {"halves reordered", GEMM("bf16", DOT), GEMM("bf16", BACKWARD), {6, 300, 6}, .verdict = RIGHT},
    {"halves lack a term", GEMM("f16", DOT), GEMM("f16", SHORT), {6, 64, 6}, .verdict = WRONG},
    {"a term short", "gemm", GEMM("f32", SHORT), {2, 2000, 2}, .verdict = WRONG},
    {"recurrence a term short", "gemm_systolic", GEMM("f32", SHORT), {2, 500, 2}, .verdict = WRONG},
    {"integers a term short", GEMM("i32", DOT), GEMM("i32", SHORT), {2, 9, 2}, .verdict = WRONG},
    {"tf32", "gemm", TF32, {4, 64, 4}, .verdict = WRONG},
    {"tf32 is fast", "gemm", TF32, {8, 64, 8}, RIGHT, MATH_FAST},
    {"fast a term short", "gemm", GEMM("f32", SHORT), {4, 64, 4}, WRONG, MATH_FAST},

    {"sign of zero", REAL("0 * x"), REAL("0"), {9}, WRONG, MATH_STRICT},
    {"either NaN", REAL("0 * x / 0"), REAL("-(0 * x / 0)"), {9}, RIGHT, MATH_STRICT},
    {"NaN for infinity", REAL("x / 0 + 1"), REAL("0 * x / 0"), {9}, .verdict = WRONG},
    {"number for NaN", REAL("sqrt(x)"), REAL("sqrt(abs(x))"), {9}, .verdict = WRONG},
    {"overflow", REAL("exp(200 * x)"), REAL("min(exp(200 * x), 3e38)"), {99}, .verdict = WRONG},
    {"another libm",
     REAL("exp(sin(x)) - 1"),
     REAL("f32(exp(sin(f64(x)))) - 1"),
     {999},
     RIGHT,
     MATH_STRICT},
    {"a poor libm", REAL("exp(x)"), REAL("exp(x) * 1.00001"), {9}, WRONG, MATH_STRICT},
    {"comparison flips",
     REAL("x * x - x * x > 0 ? 5 : x"),
     REAL("fma(x, x, -(x * x)) > 0 ? 5 : x"),
     {99},
     .verdict = RIGHT},
    {"comparison is clear",
     REAL("x * x > 0.5 ? 5 : x"),
     REAL("x * x > 0.4 ? 5 : x"),
     {99},
     .verdict = WRONG},
    {"truncation flips",
     MAP("f32", "i32", "i32(x * 1e7 + 0.3)"),
     MAP("f32", "i32", "i32(fma(x, 1e7, 0.3))"),
     {999},
     .verdict = RIGHT},
    {"truncation is clear",
     MAP("f32", "i32", "i32(x * 100)"),
     MAP("f32", "i32", "i32(round(x * 100))"),
     {9},
     .verdict = WRONG},
    {"floor flips",
     REAL("floor(x * 1e6 + 0.3) - 1e6 * x"),
     REAL("floor(fma(x, 1e6, 0.3)) - 1e6 * x"),
     {999},
     .verdict = RIGHT},

    {"fused lu", "lu", LU("f32", "fma(-l, u, x)", "1"), {2, 24}, .verdict = RIGHT_WHERE_KNOWN},
    {"fused f64 lu",
     LU("f64", "x - l * u", "1"),
     LU("f64", "fma(-l, u, x)", "1"),
     {1, 40},
     .verdict = RIGHT},
    {"late fault in lu",
     LU("f64", "x - l * u", "1"),
     LU("f64", "x - l * u", "1.000001"),
     {1, 40},
     .verdict = WRONG},
    {"fused qr", "qr", QR("1"), {1, 48, 32}, .verdict = RIGHT},
    {"late fault in qr", "qr", QR("1.001"), {1, 48, 32}, .verdict = WRONG},
    {"fused filter",
     RESONANT,
     FILTER("fma(1.8, past(t - 1), fma(-0.9, past(t - 2), x[t]))"),
     {20000},
     .verdict = RIGHT},
    {"late fault in a filter",
     RESONANT,
     FILTER("x[t] + 1.8 * past(t - 1) - (t == N - 1 ? 0.905 : 0.9) * past(t - 2)"),
     {20000},
     .verdict = WRONG},
    {"fft", "fft", "fft", {1}, .verdict = RIGHT},
    {"pairhmm", "pairhmm", "pairhmm", {1, 2, 9, 2, 9}, .verdict = RIGHT_WHERE_KNOWN},
};

static void check_case(Job *job, void *data)
{
    const Case *c = data;
    Host reference = host_bind(job, host_parse(job, c->reference), c->sizes);
    Host other = host_bind(job, host_parse(job, c->other), c->sizes);
    interp_run(job, other.kernel, &other.arguments);
    for (int n = 0; n < other.kernel->parameters.count; n++)
        map_put(job, &reference.arguments.tensors, reference.kernel->parameters.items[n].tensor,
                map_get(&other.arguments.tensors, other.kernel->parameters.items[n].tensor));
    CheckReport report = interp_check(job, reference.kernel, &reference.arguments, c->math, NULL);
    assert_true(c->verdict != RIGHT || report.checked == report.total);
    assert_true(report.checked > report.total / 2);
}

static void test_case(void **state)
{
    const Case *c = *state;
    expect_job(check_case, c, c->verdict == WRONG ? STATUS_INTERNAL : STATUS_OK,
               c->verdict == WRONG ? "[wrong-result]" : "");
}

// With zeros for inputs, zeros are right. The recurrences have 2^32 points in all, and the fault
// is at the end of the longest chains.
static void check_large(Job *job, void *data)
{
    (void)data;
    int64_t sizes[] = {2048, 1024, 2048};
    const Kernel *kernel = host_parse(job, "gemm_systolic");
    Host host = host_bind(job, kernel, (int64_t[]){1, 1, 1});
    for (int n = 0; n < 3; n++)
        ((Value *)map_get(&host.arguments.values, kernel->sizes.items[n]))->i = sizes[n];
    float *c = NULL;
    list_each (parameter, &kernel->parameters) {
        HostTensor *tensor = map_get(&host.arguments.tensors, parameter->tensor);
        for (int d = 0; d < 2; d++)
            tensor->shape[d] = host_evaluate(&host, parameter->tensor->shape[d]);
        tensor->strides[0] = tensor->shape[1];
        tensor->data = c = job_array(job, float, (size_t)(tensor->shape[0] * tensor->shape[1]));
    }
    c[sizes[0] * sizes[2] - 1] = 1;
    interp_check(job, kernel, &host.arguments, MATH_DEFAULT, NULL);
}

static void a_sample_reaches_the_far_corner(void **state)
{
    (void)state;
    expect_job(check_large, NULL, STATUS_INTERNAL, "C[2047, 2047] is 1.0");
}

int main(void)
{
    const struct CMUnitTest others[] = {cmocka_unit_test(a_sample_reaches_the_far_corner)};
    return run_cases(cases, test_case) + cmocka_run_group_tests(others, NULL, NULL);
}
