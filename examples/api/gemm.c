// Multiplies two matrices on the fastest device, or on the one named by the first argument.
//
//     cc examples/api/gemm.c -Iinclude -Lbuild/lib -lsystolix -Wl,-rpath,$PWD/build/lib

#include <stdio.h>
#include <stdlib.h>

#include <systolix.h>

static const char spec[] = "kernel gemm(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N]) {\n"
                           "    for i in 0..M, j in 0..N {\n"
                           "        C[i, j] = sum(A[i, k] * B[k, j] for k in 0..K)\n"
                           "    }\n"
                           "}\n";

static void check(SxStatus status, const SxError *error)
{
    fputs(error->message, stderr);
    if (status != SX_OK)
        exit(EXIT_FAILURE);
}

// A row-major matrix in the device's memory.
static DLTensor new_matrix(SxDevice *device, int64_t shape[2])
{
    DLTensor matrix = {
        .device = sx_device_info(device).dlpack, .ndim = 2, .dtype = {kDLFloat, 32, 1}};
    matrix.shape = shape;
    SxError error;
    size_t bytes = (size_t)(shape[0] * shape[1]) * sizeof(float);
    check(sx_alloc(device, bytes, &matrix.data, &error), &error);
    return matrix;
}

int main(int argc, char **argv)
{
    float a[2][3] = {{1, 2, 3}, {4, 5, 6}}, b[3][2] = {{7, 8}, {9, 10}, {11, 12}}, c[2][2];
    int64_t a_shape[] = {2, 3}, b_shape[] = {3, 2}, c_shape[2];

    SxError error;
    SxDevice *device;
    SxKernel *gemm;
    check(sx_device_open(argc > 1 ? argv[1] : NULL, &device, &error), &error);
    check(sx_compile(device, spec, NULL, &gemm, &error), &error);

    DLTensor A = new_matrix(device, a_shape), B = new_matrix(device, b_shape);
    check(sx_upload(device, A.data, a, sizeof a, NULL, &error), &error);
    check(sx_upload(device, B.data, b, sizeof b, NULL, &error), &error);

    SxArgument inputs[] = {sx_tensor(&A), sx_tensor(&B)};
    check(sx_output_shape(gemm, inputs, 2, 0, c_shape, &error), &error);
    DLTensor C = new_matrix(device, c_shape);

    SxArgument arguments[] = {sx_tensor(&A), sx_tensor(&B), sx_tensor(&C)};
    check(sx_run(gemm, arguments, 3, NULL, &error), &error);
    check(sx_download(device, c, C.data, sizeof c, NULL, &error), &error);
    printf("%g %g\n%g %g\n", c[0][0], c[0][1], c[1][0], c[1][1]);

    sx_free(device, A.data);
    sx_free(device, B.data);
    sx_free(device, C.data);
    sx_kernel_free(gemm);
    sx_device_close(device);
    return 0;
}
