// What tests of the C API share: kernels and tensors in a line each.

#pragma once

#include "scratch.h"
#include "systolix.h"

#define DIMS(...) ((int64_t[]){__VA_ARGS__})
#define TENSOR(code, bits, memory, rank, extents, steps)                                           \
    sx_tensor(&(DLTensor){.data = (void *)(memory),                                                \
                          .device = {kDLCPU, 0},                                                   \
                          .ndim = (rank),                                                          \
                          .dtype = {code, bits, 1},                                                \
                          .shape = (extents),                                                      \
                          .strides = (steps)})
#define FLOATS(memory, rank, extents, steps) TENSOR(kDLFloat, 32, memory, rank, extents, steps)
#define VECTOR(memory, count) FLOATS(memory, 1, DIMS(count), NULL)

#define ARGUMENTS(...) (SxArgument[]){__VA_ARGS__}, COUNT_OF(((SxArgument[]){__VA_ARGS__}))

static const char gemm_text[] =
    "kernel gemm(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {"
    "    for i in 0..M, j in 0..N { C[i, j] = sum(A[i, k] * B[k, j] for k in 0..K) } }";

static const char scale_text[] = "kernel scale(x: f32[N], by: i32) -> (y: f32[N]) {"
                                 "    for i in 0..N { y[i] = f32(by) * x[i] } }";

static inline void expect_ok(SxStatus status, const SxError *error)
{
    if (status != SX_OK)
        fail_msg("%s", error->message);
}

static inline void expect_error(SxStatus status, const SxError *error, SxStatus expected,
                                const char *text)
{
    if (status != expected || !strstr(error->message, text))
        fail_msg("expected '%s', but got status %d: %s", text, status, error->message);
}

static inline void free_kernel(void *kernel)
{
    sx_kernel_free(kernel);
}

// The job owns the kernel, and the kernel keeps its device open.
static inline SxKernel *compile_on(Job *job, const char *device_name, const char *text)
{
    SxError error;
    SxDevice *device;
    SxKernel *kernel;
    expect_ok(sx_device_open(device_name, &device, &error), &error);
    expect_ok(sx_compile(device, text, NULL, &kernel, &error), &error);
    sx_device_close(device);
    job_defer(job, free_kernel, kernel);
    return kernel;
}

static inline void run(SxKernel *kernel, const SxArgument *arguments, int count)
{
    SxError error;
    expect_ok(sx_run(kernel, arguments, count, NULL, &error), &error);
    assert_string_equal(error.message, "");
}

static inline void expect_refusal(const char *text, SxKernel *kernel, const SxArgument *arguments,
                                  int count)
{
    SxError error;
    expect_error(sx_run(kernel, arguments, count, NULL, &error), &error, SX_BAD_ARGUMENT, text);
}
