// Prints the microseconds that the host spends on a bare launch of a tiny kernel, and on sx_run of
// the same: `bench_calls cpu` or `bench_calls cuda`. On a GPU, a third figure is for two launches
// with a wait between them, to set beside a declared range. calls.py runs it.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/job.h"
#include "base/library.h"
#include "device/cuda_api.h"
#include "systolix.h"

// A batch is too short to fill the GPU's queue, which would make the host wait.
enum { ELEMENTS = 64, BATCH = 200, ROUNDS = 101 };

static const char add_text[] = "kernel add(a: f32[N], b: f32[N]) -> (c: f32[N]) {"
                               "    for i in 0..N { c[i] = a[i] + b[i] } }";
static const char idle_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                               ".visible .entry idle(.param .u64 a, .param .u64 b, .param .u64 c,"
                               "                     .param .u64 n) { ret; }";

typedef struct {
    SxDevice *device;
    SxKernel *kernel;
    SxError error;
    DLTensor tensors[3];
    CudaDriver cu;
    void *function;
} Bench;

static void require(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "bench_calls: %s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

#define CHECK(bench, function, ...)                                                                \
    require(function(__VA_ARGS__, &(bench)->error) == SX_OK, (bench)->error.message)

static void call(Bench *bench)
{
    SxArgument arguments[3];
    for (int i = 0; i < 3; i++)
        arguments[i] = sx_tensor(&bench->tensors[i]);
    CHECK(bench, sx_run, bench->kernel, arguments, 3, NULL);
}

static void add_on_host(Bench *bench)
{
    const float *a = bench->tensors[0].data, *b = bench->tensors[1].data;
    float *c = bench->tensors[2].data;
    for (int i = 0; i < ELEMENTS; i++)
        c[i] = a[i] + b[i];
}

static void launch_on_gpu(Bench *bench)
{
    DLTensor *t = bench->tensors;
    void *arguments[] = {&t[0].data, &t[1].data, &t[2].data, t->shape};
    CuLaunchConfig config = {.grid = {1, 1, 1}, .block = {ELEMENTS, 1, 1}};
    require(bench->cu.cuLaunchKernelEx(&config, bench->function, arguments, NULL) == 0,
            "the bare launch failed");
}

static void launch_twice_on_gpu(Bench *bench)
{
    launch_on_gpu(bench);
    require(bench->cu.cuStreamSynchronize(NULL) == 0, "the wait failed");
    launch_on_gpu(bench);
}

static void load_idle_kernel(Bench *bench)
{
    static const LibrarySymbol symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(CudaDriver, name)},
        CUDA_DRIVER_FUNCTIONS(X)
#undef X
    };
    CudaDriver *cu = &bench->cu;
    void *context, *module;
    require(!library_bind(dlopen("libcuda.so.1", RTLD_LAZY), symbols, COUNT_OF(symbols), cu) &&
                !cu->cuDevicePrimaryCtxRetain(&context, 0) && !cu->cuCtxPushCurrent(context) &&
                !cu->cuModuleLoadData(&module, idle_ptx) &&
                !cu->cuModuleGetFunction(&bench->function, module, "idle"),
            "cannot load the bare kernel");
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_microseconds(Bench *bench, void (*work)(Bench *bench))
{
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < BATCH; i++)
            work(bench);
        clock_gettime(CLOCK_MONOTONIC, &end);
        CHECK(bench, sx_wait, bench->device, NULL);
        times[round] = 1e6 * (double)(end.tv_sec - start.tv_sec) +
                       1e-3 * (double)(end.tv_nsec - start.tv_nsec);
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2] / BATCH;
}

int main(int argc, char **argv)
{
    require(argc == 2, "name a device");
    Bench bench = {0};
    CHECK(&bench, sx_device_open, argv[1], &bench.device);
    CHECK(&bench, sx_compile, bench.device, add_text, NULL, &bench.kernel);
    DLDevice place = sx_device_info(bench.device).dlpack;
    int64_t shape[] = {ELEMENTS};
    float values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = (float)i;
    for (DLTensor *tensor = bench.tensors; tensor < bench.tensors + 3; tensor++) {
        *tensor =
            (DLTensor){.device = place, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = shape};
        CHECK(&bench, sx_alloc, bench.device, sizeof values, &tensor->data);
        CHECK(&bench, sx_upload, bench.device, tensor->data, values, sizeof values, NULL);
    }
    call(&bench);
    CHECK(&bench, sx_download, bench.device, values, bench.tensors[2].data, sizeof values, NULL);
    for (int i = 0; i < ELEMENTS; i++)
        require(values[i] == (float)(2 * i), "wrong result");

    if (place.device_type == kDLCUDA)
        load_idle_kernel(&bench);
    double bare = median_microseconds(&bench, bench.function ? launch_on_gpu : add_on_host);
    printf("%.3f %.3f\n", bare, median_microseconds(&bench, call));
    if (bench.function)
        printf("%.3f\n", median_microseconds(&bench, launch_twice_on_gpu));
    return 0;
}
