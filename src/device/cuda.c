// NVIDIA GPUs, through the driver API. We work in a GPU's primary context, which the CUDA runtime
// and the libraries on it share, and leave the caller's current context as it was.

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/diag.h"
#include "device/cuda_library.h"
#include "device/cuda_watch.h"
#include "device/cuda_work.h"
#include "device/nvrtc.h"

enum {
    OLDEST_TARGET = 75,
    // Passes over a buffer of twice the L2's size before timed work. One flushes the L2. The rest
    // keep an H100 busy for some 300 us, so that the work is queued before the clock starts.
    FLUSH_PASSES = 8,
};

typedef struct {
    CudaLibrary driver;
    Nvrtc nvrtc;
} Libraries;

typedef struct {
    Device device;
    CudaDriver cu;
    Nvrtc nvrtc;
    int handle, capability;
    void *context;
    void *pool; // for workspace; NULL on a GPU that has no pools
    CudaWatchers watchers;
    _Atomic(void *) flush_buffer;
} Gpu;

static int leave(const Gpu *gpu, int error)
{
    void *context;
    gpu->cu.cuCtxPopCurrent(&context);
    return error;
}

// Makes a call in the GPU's context, and gives its error.
#define IN_CONTEXT(gpu, call) ((gpu)->cu.cuCtxPushCurrent((gpu)->context) ?: leave(gpu, call))

#define CALL(gpu, function, ...) IN_CONTEXT(gpu, (gpu)->cu.function(__VA_ARGS__))

#define CHECK(job, gpu, function, ...) check(job, gpu, #function, CALL(gpu, function, __VA_ARGS__))

static void check(Job *job, const Gpu *gpu, const char *action, int error)
{
    bool is_memory = error == CU_ERROR_OUT_OF_MEMORY;
    if (error)
        diag_abandon(job, is_memory ? STATUS_NO_MEMORY : STATUS_DEVICE,
                     is_memory ? "no-memory" : "device-failed", "%s failed on %s: %s", action,
                     gpu->device.name, cuda_error_text(job, &gpu->cu, error));
}

static CudaObstacle open_libraries(Job *job, Libraries *libraries)
{
    CudaObstacle obstacle = cuda_open_library(job, &libraries->driver);
    if (obstacle.text)
        return obstacle;
    const char *missing = nvrtc_open(job, &libraries->nvrtc, libraries->driver.version);
    if (missing)
        return (CudaObstacle){"no-compiler", job_format(job, "a GPU is present, but %s", missing),
                              true};
    return (CudaObstacle){0};
}

// A GPU that the table lacks takes the newest older target whose shared memory it has. An "a"
// target is for its own GPU alone.
static const Target *target_of(Job *job, const CudaDriver *cu, int handle)
{
    int capability = cuda_capability(cu, handle);
    int shared_bytes = cuda_attribute(cu, handle, CU_DEVICE_MAX_SHARED_PER_BLOCK_OPTIN);
    const Target *target = target_find("cuda", job_format(job, "sm_%da", capability));
    for (int older = capability; older > OLDEST_TARGET; older--) {
        target = target ? target : target_find("cuda", job_format(job, "sm_%d", older));
        if (target && target->shared_bytes <= shared_bytes)
            return target;
        target = NULL;
    }
    return target_find("cuda", job_format(job, "sm_%d", OLDEST_TARGET));
}

static DeviceInfo describe(Job *job, const CudaDriver *cu, int ordinal, int *handle)
{
    char model[256] = "";
    size_t memory_bytes = 0;
    cu->cuDeviceGet(handle, ordinal);
    cu->cuDeviceGetName(model, sizeof model - 1, *handle);
    cu->cuDeviceTotalMem(&memory_bytes, *handle);
    return (DeviceInfo){
        .name = job_format(job, "cuda:%d", ordinal),
        .description = job_format(job, "%s", model),
        .target = target_of(job, cu, *handle),
        .ordinal = ordinal,
        .processors = cuda_attribute(cu, *handle, CU_DEVICE_MULTIPROCESSOR_COUNT),
        .memory_bytes = memory_bytes,
    };
}

// The driver numbers GPUs fastest first, unless the user has asked it for another order.
static void cuda_list(Job *job, DeviceInfos *infos)
{
    Libraries libraries = {0};
    CudaObstacle obstacle = open_libraries(job, &libraries);
    if (obstacle.is_fault)
        diag_warning(job, NO_LOC, obstacle.name, "cannot use cuda: %s", obstacle.text);
    for (int ordinal = 0, handle; !obstacle.text && ordinal < libraries.driver.device_count;
         ordinal++)
        list_push(job, infos, describe(job, &libraries.driver.cu, ordinal, &handle));
}

static void cuda_close(Device *device)
{
    Gpu *gpu = (Gpu *)device;
    if (gpu->flush_buffer)
        (void)CALL(gpu, cuMemFree, gpu->flush_buffer);
    if (gpu->pool)
        (void)CALL(gpu, cuMemPoolDestroy, gpu->pool);
    if (gpu->watchers.first)
        (void)IN_CONTEXT(gpu, (cuda_free_watchers(&gpu->cu, &gpu->watchers), 0));
    if (gpu->context)
        gpu->cu.cuDevicePrimaryCtxRelease(gpu->handle);
    free(gpu);
}

static void start_gpu(Job *job, void *data)
{
    Gpu *gpu = data;
    check(job, gpu, "cuDevicePrimaryCtxRetain",
          gpu->cu.cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle));
    check(job, gpu, "cuMemPoolCreate",
          IN_CONTEXT(gpu, cuda_make_pool(&gpu->cu, gpu->handle, &gpu->pool)));
}

static Device *cuda_open(Job *job, int ordinal)
{
    Libraries libraries = {0};
    CudaObstacle obstacle = open_libraries(job, &libraries);
    if (obstacle.text)
        diag_abandon(job, STATUS_DEVICE, obstacle.name, "cannot use cuda: %s", obstacle.text);
    if (ordinal >= libraries.driver.device_count)
        diag_abandon(job, STATUS_DEVICE, "no-device",
                     "there is no cuda:%d; the last GPU is cuda:%d", ordinal,
                     libraries.driver.device_count - 1);

    int handle;
    DeviceInfo info = describe(job, &libraries.driver.cu, ordinal, &handle);
    Gpu *gpu = (Gpu *)device_new(job, &cuda_kind, sizeof(Gpu), &info);
    gpu->cu = libraries.driver.cu;
    gpu->nvrtc = libraries.nvrtc;
    gpu->handle = handle;
    gpu->watchers.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    gpu->capability = cuda_capability(&gpu->cu, handle);
    // While a graph is being captured, making a pool would otherwise end the capture.
    int mode = CU_CAPTURE_MODE_RELAXED;
    gpu->cu.cuThreadExchangeStreamCaptureMode(&mode);
    Status status = job_run(job, start_gpu, gpu);
    gpu->cu.cuThreadExchangeStreamCaptureMode(&mode);
    if (status != STATUS_OK) {
        cuda_close(&gpu->device);
        job_abandon(job, status);
    }
    return &gpu->device;
}

static void *allocated(Job *job, const Gpu *gpu, int error, void *memory)
{
    if (error == CU_ERROR_OUT_OF_MEMORY)
        return NULL;
    check(job, gpu, "allocation", error);
    return memory;
}

static void *cuda_alloc(Job *job, Device *device, size_t bytes)
{
    Gpu *gpu = (Gpu *)device;
    void *memory = NULL;
    int error = CALL(gpu, cuMemAlloc, &memory, bytes);
    if (error == CU_ERROR_OUT_OF_MEMORY && gpu->pool) {
        CHECK(job, gpu, cuCtxSynchronize);
        CHECK(job, gpu, cuMemPoolTrimTo, gpu->pool, 0);
        error = CALL(gpu, cuMemAlloc, &memory, bytes);
    }
    return allocated(job, gpu, error, memory);
}

static void cuda_free(Device *device, void *memory)
{
    (void)CALL((Gpu *)device, cuMemFree, memory);
}

static void *cuda_take_workspace(Job *job, Device *device, Queue queue, size_t bytes)
{
    Gpu *gpu = (Gpu *)device;
    if (bytes > device->info.memory_bytes) // a pool would take all there is before it gave up
        return NULL;
    if (!gpu->pool)
        return cuda_alloc(job, device, bytes);
    void *memory = NULL;
    int error = CALL(gpu, cuMemAllocFromPoolAsync, &memory, bytes, gpu->pool, queue);
    return allocated(job, gpu, error, memory);
}

static void cuda_give_workspace(Device *device, Queue queue, void *memory)
{
    Gpu *gpu = (Gpu *)device;
    (void)IN_CONTEXT(gpu, cuda_give_back(&gpu->cu, gpu->pool, queue, memory));
}

static void *gpu_take_watcher(Job *job, Device *device, Queue queue, Watch *watch)
{
    Gpu *gpu = (Gpu *)device;
    CudaWatcher *watcher = NULL;
    check(job, gpu, "the check of declared ranges",
          IN_CONTEXT(gpu, cuda_take_watcher(&gpu->cu, &gpu->watchers, queue, &watcher)));
    *watch = watcher->watch;
    return watcher;
}

static uint64_t gpu_read_watcher(Job *job, Device *device, Queue queue, const void *watcher)
{
    Gpu *gpu = (Gpu *)device;
    uint64_t word = 0;
    check(job, gpu, "the queued work",
          IN_CONTEXT(gpu, cuda_await_check(&gpu->cu, watcher, queue, &word)));
    return word;
}

static void gpu_give_watcher(Device *device, Queue queue, void *watcher)
{
    Gpu *gpu = (Gpu *)device;
    (void)IN_CONTEXT(gpu, (cuda_give_watcher(&gpu->cu, &gpu->watchers, queue, watcher), 0));
}

static void cuda_fill(Job *job, Device *device, Queue queue, void *to, uint8_t byte, size_t bytes)
{
    CHECK(job, (Gpu *)device, cuMemsetD8Async, to, byte, bytes, queue);
}

static void cuda_finish(Job *job, Device *device, Queue queue)
{
    Gpu *gpu = (Gpu *)device;
    check(job, gpu, "the queued work", CALL(gpu, cuStreamSynchronize, queue));
}

static bool cuda_is_recording(Job *job, Device *device, Queue queue)
{
    int status = 0;
    CHECK(job, (Gpu *)device, cuStreamIsCapturing, queue, &status);
    return status != 0;
}

static void cuda_upload(Job *job, Device *device, Queue queue, void *to, const void *from,
                        size_t bytes)
{
    CHECK(job, (Gpu *)device, cuMemcpyHtoDAsync, to, from, bytes, queue);
    cuda_finish(job, device, queue);
}

static void cuda_download(Job *job, Device *device, Queue queue, void *to, Address from,
                          size_t bytes)
{
    CHECK(job, (Gpu *)device, cuMemcpyDtoHAsync, to, address_pointer(from), bytes, queue);
    cuda_finish(job, device, queue);
}

static void flush_l2(Job *job, Gpu *gpu, Queue queue)
{
    size_t bytes = 2 * (size_t)cuda_attribute(&gpu->cu, gpu->handle, CU_DEVICE_L2_CACHE_SIZE);
    if (!gpu->flush_buffer) {
        void *buffer = cuda_alloc(job, &gpu->device, bytes), *none = NULL;
        if (!buffer)
            device_lacks_memory(job, &gpu->device, "flushing the L2 cache", bytes);
        if (!atomic_compare_exchange_strong(&gpu->flush_buffer, &none, buffer))
            cuda_free(&gpu->device, buffer);
    }
    for (int pass = 0; pass < FLUSH_PASSES; pass++)
        cuda_fill(job, &gpu->device, queue, gpu->flush_buffer, (uint8_t)pass, bytes);
}

typedef struct {
    Gpu *gpu;
    Queue queue;
    void (*work)(Job *job, void *data);
    void *data;
    void *events[2];
    float milliseconds;
} Timing;

static void time_work(Job *job, void *data)
{
    Timing *timing = data;
    Gpu *gpu = timing->gpu;
    for (int i = 0; i < 2; i++)
        CHECK(job, gpu, cuEventCreate, &timing->events[i], 0);
    flush_l2(job, gpu, timing->queue);
    CHECK(job, gpu, cuEventRecord, timing->events[0], timing->queue);
    timing->work(job, timing->data);
    CHECK(job, gpu, cuEventRecord, timing->events[1], timing->queue);
    cuda_finish(job, &gpu->device, timing->queue);
    CHECK(job, gpu, cuEventElapsedTime, &timing->milliseconds, timing->events[0],
          timing->events[1]);
}

static double cuda_time(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                        void *data)
{
    Timing timing = {.gpu = (Gpu *)device, .queue = queue, .work = work, .data = data};
    Status status = job_run(job, time_work, &timing);
    for (int i = 0; i < 2 && timing.events[i]; i++)
        (void)CALL(timing.gpu, cuEventDestroy, timing.events[i]);
    if (status != STATUS_OK)
        job_abandon(job, status);
    return 1e-3 * timing.milliseconds;
}

static Compiler cuda_compiler(Job *job, const Device *device, const Target *target, MathMode math)
{
    const Gpu *gpu = (const Gpu *)device;
    if (gpu)
        return nvrtc_compiler(job, &gpu->nvrtc, target, gpu->capability, math);
    Nvrtc *nvrtc = job_array(job, Nvrtc, 1);
    const char *missing = nvrtc_open(job, nvrtc, INT_MAX);
    if (missing)
        diag_abandon(job, STATUS_DEVICE, "no-compiler", "%s", missing);
    return nvrtc_compiler(job, nvrtc, target, 0, math);
}

static void *cuda_load(Job *job, Device *device, const Compiler *compiler, Bytes image)
{
    (void)compiler;
    void *module = NULL;
    CHECK(job, (Gpu *)device, cuModuleLoadData, &module, image.data);
    return module;
}

// The module's launches may still be in any of the caller's streams.
static void cuda_unload(Device *device, void *module)
{
    (void)CALL((Gpu *)device, cuCtxSynchronize);
    (void)CALL((Gpu *)device, cuModuleUnload, module);
}

static void *cuda_find_entry(Job *job, const DeviceModule *module, const DeviceEntry *entry)
{
    const Gpu *gpu = (Gpu *)module->device;
    void *function = NULL;
    CHECK(job, gpu, cuModuleGetFunction, &function, module->handle, entry->symbol);
    CHECK(job, gpu, cuFuncSetAttribute, function, CU_FUNCTION_MAX_DYNAMIC_SHARED_BYTES,
          entry->shared_bytes);
    return function;
}

static void cuda_encode_tile_map(Job *job, Device *device, const TileLayout *layout, TileMap *map)
{
    const Gpu *gpu = (Gpu *)device;
    check(job, gpu, "cuTensorMapEncodeTiled", IN_CONTEXT(gpu, cuda_encode(&gpu->cu, layout, map)));
}

static void cuda_launch(Job *job, Device *device, Queue queue, const DeviceEntry *entry,
                        int64_t blocks, void **arguments)
{
    const Gpu *gpu = (Gpu *)device;
    CudaGrid grid = {blocks, entry->launch.threads, entry->shared_bytes,
                     entry->launch.overlaps && device->info.target->has_launch_overlap};
    check(job, gpu, "cuLaunchKernelEx",
          IN_CONTEXT(gpu, cuda_start(&gpu->cu, queue, entry->handle, grid, arguments)));
}

const DeviceKind cuda_kind = {
    .name = "cuda",
    .max_blocks = INT32_MAX,
    .list = cuda_list,
    .open = cuda_open,
    .close = cuda_close,
    .alloc = cuda_alloc,
    .free = cuda_free,
    .take_workspace = cuda_take_workspace,
    .give_workspace = cuda_give_workspace,
    .take_watcher = gpu_take_watcher,
    .read_watcher = gpu_read_watcher,
    .give_watcher = gpu_give_watcher,
    .fill = cuda_fill,
    .upload = cuda_upload,
    .download = cuda_download,
    .finish = cuda_finish,
    .is_recording = cuda_is_recording,
    .time = cuda_time,
    .compiler = cuda_compiler,
    .load = cuda_load,
    .unload = cuda_unload,
    .find_entry = cuda_find_entry,
    .encode_tile_map = cuda_encode_tile_map,
    .launch = cuda_launch,
};
