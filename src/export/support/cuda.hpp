// The backend for CUDA, on the runtime's current device. SX_SUITS holds in each of nvcc's passes
// that can compile the kernels, and SX_ARCH is the architecture that they were scheduled for.

#pragma once

#define SX_MAX_BLOCKS INT32_MAX

#undef NDEBUG // In a graph, a failed assertion reports an input that is out of range.
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>

#include "device/cuda_watch.h"
#include "device/cuda_work.h"
#include "export/support/launches.h"
#include "export/support/pointers.h"

enum { MAX_GPUS = 256, USUAL_SHARED_BYTES = 48 << 10 };

typedef struct {
    bool is_open;
    int processors;
    size_t memory_bytes;
    void *pool;
} Gpu;

static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static Gpu gpus_present[MAX_GPUS];
static CudaDriver cuda_driver;
static CudaWatchers cuda_watchers = {PTHREAD_MUTEX_INITIALIZER, NULL};

// Its bound shows whether the code that a GPU has been given is of a pass that suits.
static __global__ void __launch_bounds__(SX_SUITS ? 64 : 32) sx_probe()
{
}

static sx_status check_runtime(cudaError_t error)
{
    if (!error)
        return SX_DONE;
    return call_fail(SX_DEVICE_ERROR, "%s (CUDA error %d)", cudaGetErrorString(error), (int)error);
}

static sx_status check_driver(int error)
{
    const char *text = NULL;
    if (!error)
        return SX_DONE;
    cuda_driver.cuGetErrorString(error, &text);
    return call_fail(SX_DEVICE_ERROR, "%s (CUDA error %d)", text ? text : "unknown error", error);
}

static sx_status bind_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    CudaDriver driver;
#define X(name, suffix, parameters)                                                                \
    if (!library || !(driver.name = (decltype(driver.name))dlsym(library, #name #suffix)))         \
        return call_refuse(SX_DEVICE_ERROR, "no NVIDIA driver for CUDA 12 or later is installed");
    CUDA_DRIVER_FUNCTIONS(X)
#undef X
    cuda_driver = driver;
    return SX_DONE;
}

static sx_status open_gpu(Gpu *gpu, int ordinal)
{
    const CudaDriver *cu = &cuda_driver;
    if (!cu->cuInit)
        SX_TRY(bind_driver());
    cudaFuncAttributes probe;
    if (cudaFuncGetAttributes(&probe, sx_probe) || probe.maxThreadsPerBlock != 64) {
        cudaGetLastError();
        return call_refuse(SX_WRONG_DEVICE, "the kernel is for " SX_ARCH ", and either this GPU or "
                                            "the -arch that nvcc was given is not");
    }
    int device;
    SX_TRY(check_driver(cu->cuDeviceGet(&device, ordinal)));
    cu->cuDeviceGetAttribute(&gpu->processors, CU_DEVICE_MULTIPROCESSOR_COUNT, device);
    cu->cuDeviceTotalMem(&gpu->memory_bytes, device);
    SX_TRY(check_driver(cuda_make_pool(cu, device, &gpu->pool)));
    gpu->is_open = true;
    return SX_DONE;
}

static sx_status backend_open(Call *call)
{
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    call->queue = call->queue ? call->queue : cudaStreamPerThread;
#endif
    // This also makes the device's context current, as the driver's functions need it to be.
    cudaStreamCaptureStatus capture;
    SX_TRY(check_runtime(cudaStreamIsCapturing((cudaStream_t)call->queue, &capture)));
    call->is_captured = capture != cudaStreamCaptureStatusNone;
    int ordinal;
    SX_TRY(check_runtime(cudaGetDevice(&ordinal)));
    if (ordinal >= MAX_GPUS)
        return call_refuse(SX_WRONG_DEVICE, "only the first 256 GPUs can be used");

    Gpu *gpu = &gpus_present[ordinal];
    sx_status status = SX_DONE;
    pthread_mutex_lock(&gpus_lock);
    if (!gpu->is_open) {
        cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
        cudaThreadExchangeStreamCaptureMode(&mode);
        status = open_gpu(gpu, ordinal);
        cudaThreadExchangeStreamCaptureMode(&mode);
    }
    pthread_mutex_unlock(&gpus_lock);
    call->device = gpu;
    call->processors = gpu->processors;
    return status;
}

static sx_status backend_begin(Call *call)
{
    const Gpu *gpu = (const Gpu *)call->device;
    // A pool would take all there is before it gave up.
    if (!call->workspace_bytes || call->workspace_bytes > gpu->memory_bytes)
        return SX_DONE;
    void *memory = NULL;
    int error = gpu->pool ? cuda_driver.cuMemAllocFromPoolAsync(&memory, call->workspace_bytes,
                                                                gpu->pool, call->queue)
                          : cuda_driver.cuMemAlloc(&memory, call->workspace_bytes);
    call->workspace.at = error ? 0 : (uintptr_t)memory;
    return check_driver(error == CU_ERROR_OUT_OF_MEMORY ? 0 : error);
}

static void backend_end(Call *call)
{
    if (call->workspace.at)
        cuda_give_back(&cuda_driver, ((const Gpu *)call->device)->pool, call->queue,
                       address_pointer(call->workspace));
    if (call->watcher)
        cuda_give_watcher(&cuda_driver, &cuda_watchers, call->queue, (CudaWatcher *)call->watcher);
    call->watcher = NULL;
}

static sx_status backend_clear_faults(Call *call)
{
    CudaWatcher *watcher = NULL;
    int error = cuda_take_watcher(&cuda_driver, &cuda_watchers, call->queue, &watcher);
    if (error == CU_ERROR_OUT_OF_MEMORY)
        return call_refuse(SX_LACKS_MEMORY, "there is no room for the check of declared ranges");
    SX_TRY(check_driver(error));
    call->watcher = watcher;
    call->watch = watcher->watch;
    return SX_DONE;
}

static sx_status backend_read_faults(Call *call, uint64_t *word)
{
    return check_driver(
        cuda_await_check(&cuda_driver, (const CudaWatcher *)call->watcher, call->queue, word));
}

static inline sx_status call_encode(const Call *call, const TileLayout *layout, TileMap *map)
{
    return call->is_rehearsal ? SX_DONE : check_driver(cuda_encode(&cuda_driver, layout, map));
}

// The runtime knows the function in each context, however those come and go.
static sx_status backend_launch(Call *call, const Launch *launch, int64_t blocks, void **arguments)
{
    cudaFunction_t function;
    SX_TRY(check_runtime(cudaGetFuncBySymbol(&function, launch->code)));
    if (launch->shared_bytes > USUAL_SHARED_BYTES)
        SX_TRY(check_driver(cuda_driver.cuFuncSetAttribute(
            function, CU_FUNCTION_MAX_DYNAMIC_SHARED_BYTES, launch->shared_bytes)));
    CudaGrid grid = {blocks, launch->threads, launch->shared_bytes, launch->overlaps};
    return check_driver(cuda_start(&cuda_driver, call->queue, function, grid, arguments));
}

// The driver keeps a pool until the work that uses it is done.
static void sx_release(void)
{
    for (Gpu *gpu = gpus_present; gpu < gpus_present + MAX_GPUS; gpu++)
        if (gpu->pool)
            cuda_driver.cuMemPoolDestroy(gpu->pool);
    memset(gpus_present, 0, sizeof gpus_present);
    cuda_free_watchers(&cuda_driver, &cuda_watchers);
}
