// Calls exported kernels as a CUDA program does: first while a stream is captured, then directly
// from another thread. Prints each status, and an element of each result.

#include <cstdio>
#include <thread>
#include <vector>

#include "gemm.h"

enum { SIDE = 256 };

static void report(sx_status status, const float *product, cudaStream_t stream)
{
    float last = -1;
    cudaMemcpyAsync(&last, product + SIDE * SIDE - 1, sizeof last, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    printf("%d %g %s\n", status, last, gemm_error());
}

int main()
{
    std::vector<float> twos(SIDE * SIDE, 2);
    const size_t bytes = twos.size() * sizeof(float);
    float *a, *b, *c;
    for (float **matrix : {&a, &b, &c}) {
        cudaMalloc(matrix, bytes);
        cudaMemcpy(*matrix, twos.data(), bytes, cudaMemcpyHostToDevice);
    }
    cudaStream_t stream;
    cudaStreamCreate(&stream);

    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    sx_status status = gemm(a, a, b, SIDE, SIDE, SIDE, stream);
    if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&instance, graph) ||
        cudaGraphLaunch(instance, stream))
        puts("the graph failed");
    report(status, b, stream);

    std::thread([&] { report(gemm(a, b, c, SIDE, SIDE, SIDE, nullptr), c, nullptr); }).join();
    gemm_release();
    report(gemm(a, a, c, SIDE, SIDE, SIDE, stream), c, stream);
}
