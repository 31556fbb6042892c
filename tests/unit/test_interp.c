// Runs kernels whose results are worked out by hand, and kernels that the proofs would refuse.

#include "host_kernel.h"

typedef struct {
    const char *name, *source;
    int64_t sizes[4];
    double data[24]; // every tensor's elements in turn: the inputs, then the expected outputs
    Status status;
    const char *message;
} Case;

#define MAP(body) "kernel f(x: i32[N]) -> (y: i32[N]) {" body "}"

static const Case cases[] = {
    {"gemm", "gemm", {2, 2, 2}, .data = {1, 2, 3, 4, 5, 6, 7, 8, 19, 22, 43, 50}},
    {"systolic", "gemm_systolic", {2, 2, 2}, .data = {1, 2, 3, 4, 5, 6, 7, 8, 19, 22, 43, 50}},
    {"empty sum", "gemm", {1, 0, 2}, .data = {0, 0}},
    {"lu", "lu", {1, 2}, .data = {4, 3, 6, 3, 4, 3, 1.5, -1.5}},
    {"qr", "qr", {1, 2, 2}, .data = {0, 3, 2, 5, 0, 1, 1, 0, 2, 5, 0, 3}},
    {"trsm", "trsm", {1, 2, 1}, .data = {2, 9, 1, 4, 6, 11, 3, 2}},
    {"vectors", "vector_views", {4}, .data = {1, 2, 3, 4, 10, 20, 30, 40, 11, 66, 44, 33}},
    {"alignment with a gap",
     "smith_waterman",
     {2, 2, 1, 3},
     .data = {20, -30, -30, 20, 0, 0, 0, 1, 0, 3, 29}},
    {"negative subscripts",
     MAP("for i in 0..N { X[-i] = x[i] + (i > 0 ? X[1 - i] : 0) y[i] = X[-i] }"),
     {3},
     .data = {1, 2, 3, 1, 3, 6}},
    {"outside a declared range",
     "kernel f(x: i32[N] in 0..N) -> (y: i32[N]) { for i in 0..N { y[i] = x[x[i]] } }",
     {3},
     {0, 3, 1},
     STATUS_BAD_ARGUMENT,
     "x[1] is 3, outside its declared range 0..3"},
    {"out of bounds",
     MAP("for i in 0..N { y[i] = x[i + 1] }"),
     {2},
     .status = STATUS_INTERNAL,
     "x[2] is out of bounds"},
    {"undefined",
     MAP("for i in 0..N { X[i] = x[i] y[i] = X[i + 1] }"),
     {2},
     .status = STATUS_INTERNAL,
     "X[1] is read before it is defined"},
    {"defined twice",
     MAP("for i in 0..N { X[0] = x[i] y[i] = X[0] }"),
     {2},
     .status = STATUS_INTERNAL,
     "X[0] is defined twice"},
};

static void run_case(Job *job, void *data)
{
    const Case *c = data;
    Host host = host_bind(job, host_parse(job, c->source), c->sizes);
    const double *next = c->data;
    bool has_run = false;
    list_each (parameter, &host.kernel->parameters) {
        const Tensor *tensor = parameter->tensor;
        if (tensor->role == TENSOR_OUTPUT && !has_run)
            interp_run(job, host.kernel, &host.arguments);
        has_run = tensor->role == TENSOR_OUTPUT;

        Scalar scalar = tensor->type.scalar;
        char *element = host_data(&host, tensor);
        for (int64_t n = 0; n < host_count(&host, tensor); n++, element += scalars[scalar].bytes) {
            Value value = value_from_double(*next++, scalar);
            if (has_run)
                assert_int_equal(value_load(element, scalar).u, value.u);
            else
                value_store(element, scalar, value);
        }
    }
    CheckReport report = interp_check(job, host.kernel, &host.arguments, MATH_STRICT, NULL);
    assert_true(report.checked == report.total && report.worst_share == 0);
}

static void test_case(void **state)
{
    const Case *c = *state;
    expect_job(run_case, c, c->status, c->message ? c->message : "");
}

int main(void)
{
    return run_cases(cases, test_case);
}
