// The back end for NVIDIA GPUs: its devices, streams, fences and clock.

#include "icd/cuda.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "base/library.h"
#include "device/cuda_work.h"

enum {
    NVIDIA_VENDOR_ID = 0x10DE,
    CACHE_LINE_BYTES = 128,
    EVENT_RESOLUTION_NS = 500,
    KEPT_POOL_BYTES = 256 << 20,
    MAX_COPIERS = 8, // more threads add nothing to one socket's memory bandwidth
    SPIN_NS = 1000000,
    MAX_NAP_NS = 1000000,
    // CUDA gives the time between events as a float, which is good to 0.1 us for this long.
    CLOCK_REACH_MS = 2000,
    CLOCK_READINGS = 4,
};

static const LibrarySymbol extra_symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(CudaExtras, name)},
    CUDA_OPENCL_FUNCTIONS(X)
#undef X
};

static cl_ulong now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (cl_ulong)time.tv_sec * 1000000000 + (cl_ulong)time.tv_nsec;
}

// A nap of a sixteenth of the time so far adds little to a wait of any length.
int gpu_await(int (*query)(void *object), void *object)
{
    int error;
    for (cl_ulong start = now_ns(); (error = query(object)) == CU_ERROR_NOT_READY;) {
        cl_ulong waited = now_ns() - start;
        if (waited > SPIN_NS)
            nanosleep(&(struct timespec){.tv_nsec = (long)MIN(waited / 16, MAX_NAP_NS)}, NULL);
    }
    return error;
}

static cl_uint attribute(const Gpu *gpu, int id)
{
    return (cl_uint)cuda_attribute(&gpu->cu, gpu->handle, id);
}

static void describe(Gpu *gpu)
{
    gpu->cu.cuDeviceGet(&gpu->handle, gpu->ordinal);
    size_t memory_bytes = 0;
    gpu->cu.cuDeviceTotalMem(&memory_bytes, gpu->handle);
    Hardware *hardware = &gpu->hardware;
    *hardware = (Hardware){
        .backend = &cuda_backend,
        .target = {CLC_CUDA, cuda_capability(&gpu->cu, gpu->handle)},
        .type = CL_DEVICE_TYPE_GPU,
        .vendor = "NVIDIA Corporation",
        .vendor_id = NVIDIA_VENDOR_ID,
        .compute_units = attribute(gpu, CU_DEVICE_MULTIPROCESSOR_COUNT),
        .clock_mhz = attribute(gpu, CU_DEVICE_CLOCK_KHZ) / 1000,
        .memory_bytes = memory_bytes,
        .cache_bytes = attribute(gpu, CU_DEVICE_L2_CACHE_SIZE),
        .local_bytes = attribute(gpu, CU_DEVICE_MAX_SHARED_PER_BLOCK_OPTIN),
        .cache_line_bytes = CACHE_LINE_BYTES,
        .max_group_size = attribute(gpu, CU_DEVICE_MAX_THREADS_PER_BLOCK),
        .sub_group_size = attribute(gpu, CU_DEVICE_WARP_SIZE),
        .timer_resolution_ns = EVENT_RESOLUTION_NS,
        .has_error_correction = attribute(gpu, CU_DEVICE_ECC_ENABLED),
    };
    gpu->registers = attribute(gpu, CU_DEVICE_MAX_REGISTERS_PER_BLOCK);
    gpu->resident_items = (uint64_t)hardware->compute_units *
                          attribute(gpu, CU_DEVICE_MAX_THREADS_PER_MULTIPROCESSOR);
    for (int d = 0; d < 3; d++)
        hardware->max_group_sizes[d] = attribute(gpu, CU_DEVICE_MAX_BLOCK_X + d);
    gpu->cu.cuDeviceGetName(hardware->name, sizeof hardware->name - 1, gpu->handle);
    gpu->extras.cuDeviceGetUuid(hardware->uuid, gpu->handle);
}

// Programs ask these of every GPU whose vendor is NVIDIA, and some refuse one that does not answer.
static cl_int answer(Hardware *hardware, Query query)
{
    enum { PCI_BUS_NV = 0x4008, PCI_SLOT_NV = 0x4009, FUNCTIONS_PER_DEVICE = 8 };
    const Gpu *gpu = gpu_of(hardware);
    const Answer answers[] = {
        {CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, VALUE(cl_uint, hardware->target.capability / 10)},
        {CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, VALUE(cl_uint, hardware->target.capability % 10)},
        {CL_DEVICE_REGISTERS_PER_BLOCK_NV, VALUE(cl_uint, gpu->registers)},
        {CL_DEVICE_WARP_SIZE_NV, VALUE(cl_uint, hardware->sub_group_size)},
        {CL_DEVICE_GPU_OVERLAP_NV, VALUE(cl_bool, attribute(gpu, CU_DEVICE_GPU_OVERLAP))},
        {CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV,
         VALUE(cl_bool, attribute(gpu, CU_DEVICE_KERNEL_TIMEOUT))},
        {CL_DEVICE_INTEGRATED_MEMORY_NV, VALUE(cl_bool, attribute(gpu, CU_DEVICE_INTEGRATED))},
        {PCI_BUS_NV, VALUE(cl_uint, attribute(gpu, CU_DEVICE_PCI_BUS))},
        {PCI_SLOT_NV, VALUE(cl_uint, attribute(gpu, CU_DEVICE_PCI_DEVICE) * FUNCTIONS_PER_DEVICE)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

// It stays zeroed where no GPU can be used.
static void open_library(Job *job, void *library)
{
    CudaLibrary opened = {0};
    if (!cuda_open_library(job, &opened).text)
        *(CudaLibrary *)library = opened;
}

static int list(Hardware **found, int capacity)
{
    CudaLibrary library = {0};
    Job *job = job_new();
    if (job)
        job_run(job, open_library, &library);
    job_free(job);
    CudaExtras extras;
    if (!library.handle ||
        library_bind(library.handle, extra_symbols, COUNT_OF(extra_symbols), &extras))
        return 0;

    int count = 0;
    for (int ordinal = 0; ordinal < library.device_count && count < capacity; ordinal++) {
        Gpu *gpu = malloc(sizeof *gpu);
        if (!gpu)
            break;
        *gpu = (Gpu){.cu = library.cu,
                     .extras = extras,
                     .ordinal = ordinal,
                     .lock = PTHREAD_MUTEX_INITIALIZER};
        describe(gpu);
        if (gpu->hardware.target.capability >= CLC_OLDEST_CAPABILITY)
            found[count++] = &gpu->hardware;
        else
            free(gpu);
    }
    return count;
}

// Ties the GPU's clock to the host's, by an event that came back promptly.
static int set_clock(Gpu *gpu)
{
    cl_ulong least_ns = UINT64_MAX, took_ns = 0;
    int error = 0;
    for (int i = 0; !error && i < CLOCK_READINGS; i++) {
        cl_ulong start_ns = now_ns();
        error = gpu->cu.cuEventRecord(gpu->clock_event, gpu->clock_stream)
                    ?: gpu_await(gpu->extras.cuEventQuery, gpu->clock_event);
        took_ns = now_ns() - start_ns;
        least_ns = MIN(least_ns, took_ns);
        gpu->clock_ns = start_ns + took_ns - least_ns / 2;
        if (i > 0 && took_ns < 2 * least_ns)
            break;
    }
    return error;
}

static int start(Gpu *gpu)
{
    uint64_t kept_bytes = KEPT_POOL_BYTES;
    int error = gpu->extras.cuStreamCreate(&gpu->own_stream, CU_STREAM_NON_BLOCKING)
                    ?: gpu->extras.cuStreamCreate(&gpu->clock_stream, CU_STREAM_NON_BLOCKING)
                    ?: gpu->cu.cuEventCreate(&gpu->clock_event, 0)
                    ?: cuda_make_pool(&gpu->cu, gpu->handle, &gpu->pool);
    if (!error && gpu->pool)
        error = gpu->cu.cuMemPoolSetAttribute(gpu->pool, CU_POOL_RELEASE_THRESHOLD, &kept_bytes);
    return error ?: set_clock(gpu);
}

static cl_int open_gpu(Hardware *hardware)
{
    Gpu *gpu = gpu_of(hardware);
    if (!gpu->copiers &&
        !(gpu->copiers = thread_pool_new(MIN(thread_pool_processors(), MAX_COPIERS))))
        return CL_OUT_OF_HOST_MEMORY;
    int error = gpu->context ? 0 : gpu->cu.cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle);
    if (!error)
        error = ON_GPU(gpu, gpu->clock_ns ? gpu->cu.cuStreamQuery(gpu->own_stream) : start(gpu));
    return !error || error == CU_ERROR_NOT_READY ? CL_SUCCESS : CL_DEVICE_NOT_AVAILABLE;
}

static cl_int new_stream(Hardware *hardware, Stream **stream)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(
        ON_GPU(gpu, gpu->extras.cuStreamCreate((void **)stream, CU_STREAM_NON_BLOCKING)));
}

static void free_stream(Hardware *hardware, Stream *stream)
{
    Gpu *gpu = gpu_of(hardware);
    (void)ON_GPU(gpu, gpu->extras.cuStreamDestroy(stream));
}

static int record(const Gpu *gpu, Stream *stream, bool is_timed, void **event)
{
    int error = gpu->cu.cuEventCreate(event, is_timed ? 0 : CU_EVENT_DISABLE_TIMING);
    if (!error && (error = gpu->cu.cuEventRecord(*event, stream)))
        gpu->cu.cuEventDestroy(*event);
    if (error)
        *event = NULL;
    return error;
}

static cl_int new_fence(Hardware *hardware, Stream *stream, bool is_timed, Fence **fence)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(ON_GPU(gpu, record(gpu, stream, is_timed, (void **)fence)));
}

static void free_fence(Hardware *hardware, Fence *fence, bool is_timed)
{
    (void)is_timed;
    Gpu *gpu = gpu_of(hardware);
    (void)ON_GPU(gpu, gpu->cu.cuEventDestroy(fence));
}

static cl_int follow(Hardware *hardware, Stream *stream, Fence *fence)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(ON_GPU(gpu, gpu->extras.cuStreamWaitEvent(stream, fence, 0)));
}

static cl_int poll_gpu(Hardware *hardware, Stream *stream, Fence *fence)
{
    Gpu *gpu = gpu_of(hardware);
    int error =
        ON_GPU(gpu, fence ? gpu->extras.cuEventQuery(fence) : gpu->cu.cuStreamQuery(stream));
    return error == CU_ERROR_NOT_READY ? CL_RUNNING : error ? gpu_status(error) : CL_COMPLETE;
}

static int read_clock(Gpu *gpu, Fence *fence, float *milliseconds)
{
    int error = gpu->cu.cuEventElapsedTime(milliseconds, gpu->clock_event, fence);
    if (error || *milliseconds < CLOCK_REACH_MS)
        return error;
    return set_clock(gpu) ?: gpu->cu.cuEventElapsedTime(milliseconds, gpu->clock_event, fence);
}

static cl_ulong fence_time(Hardware *hardware, Fence *fence)
{
    Gpu *gpu = gpu_of(hardware);
    float milliseconds = 0;
    pthread_mutex_lock(&gpu->lock);
    int error = ON_GPU(gpu, read_clock(gpu, fence, &milliseconds));
    cl_ulong time_ns = gpu->clock_ns + (cl_ulong)llround(1e6 * milliseconds);
    pthread_mutex_unlock(&gpu->lock);
    return error ? now_ns() : time_ns;
}

const Backend cuda_backend = {
    .list = list,
    .extensions = "cl_nv_device_attribute_query",
    .answer = answer,
    .open = open_gpu,
    .allocate = gpu_allocate,
    .free = gpu_free,
    .import = gpu_import,
    .release_import = gpu_release_import,
    .copy = gpu_copy,
    .fill = gpu_fill,
    .load = gpu_load,
    .launch = gpu_launch,
    .new_stream = new_stream,
    .free_stream = free_stream,
    .new_fence = new_fence,
    .free_fence = free_fence,
    .follow = follow,
    .poll = poll_gpu,
    .fence_time = fence_time,
};
