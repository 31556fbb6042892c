// Two devices that take the place of CUDA's, to test what the API does for a GPU. Each has memory
// of its own, and runs the cpu's code.
//
// A stream does its work as late as it may: one step each time that it is polled. So whatever the
// API forgets to wait for has not happened. Two kernels' names have a meaning here: `fault` breaks
// its stream, and `linger` takes a quarter of a second.

#include <stdlib.h>
#include <utlist.h>

#include "icd/platform.h"

enum { DEVICE_COUNT = 2, MEMORY_BYTES = 1 << 30, LINGER_NS = 250000000, MAX_BLOCK_BYTES = 4096 };

typedef struct Step {
    enum { COPY, FILL, LAUNCH, MARK, FOLLOW } kind;
    Copy copy;
    Fill fill;
    Launch launch;
    ClcLaunch record;
    Fence *fence;
    cl_ulong not_before;
    struct Step *prev, *next;
    _Alignas(CLC_ALIGN_BYTES) char block[MAX_BLOCK_BYTES];
} Step;

struct Stream {
    Step *steps;
    bool is_broken;
};

struct Fence {
    Stream *stream;
    cl_ulong time; // 0 until it is passed
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Hardware devices[DEVICE_COUNT];

static int list(Hardware **found, int capacity)
{
    (void)capacity;
    for (int i = 0; i < DEVICE_COUNT; i++) {
        found[i] = &devices[i];
        devices[i] = (Hardware){
            .backend = &cuda_backend,
            .target = {.machine = CLC_CPU},
            .type = CL_DEVICE_TYPE_GPU,
            .name = "simulated",
            .vendor = "Systolix",
            .compute_units = 4,
            .memory_bytes = MEMORY_BYTES,
            .local_bytes = 48 << 10,
            .max_group_size = 1024,
            .max_group_sizes = {1024, 1024, 64},
            .sub_group_size = 16,
            .timer_resolution_ns = 1,
        };
    }
    return getenv("SYSTOLIX_TEST_NO_GPU") ? 0 : DEVICE_COUNT;
}

static cl_int open_device(Hardware *hardware)
{
    (void)hardware;
    return CL_SUCCESS;
}

static void *allocate(Hardware *hardware, MemoryKind kind, size_t bytes)
{
    (void)hardware;
    void *memory = BACKEND(HOST, allocate, kind, bytes);
    return memory ? memset(memory, 0xA5, bytes) : NULL;
}

static void free_memory(Hardware *hardware, MemoryKind kind, void *memory, size_t bytes)
{
    (void)hardware;
    BACKEND(HOST, free, kind, memory, bytes);
}

static cl_int import(Hardware *hardware, Import *it)
{
    (void)hardware;
    return BACKEND(HOST, import, it);
}

static void release_import(Hardware *hardware, const Import *it)
{
    (void)hardware;
    BACKEND(HOST, release_import, it);
}

static void advance(Stream *stream)
{
    Step *step = stream->steps;
    if (!step || platform_time() < step->not_before)
        return;
    if (step->kind == FOLLOW && !step->fence->time) {
        advance(step->fence->stream);
        return;
    }
    if (step->kind == COPY)
        BACKEND(HOST, copy, NULL, &step->copy);
    else if (step->kind == FILL)
        BACKEND(HOST, fill, NULL, &step->fill);
    else if (step->kind == MARK)
        step->fence->time = platform_time();
    else if (step->kind == LAUNCH && strcmp(step->launch.kernel->name, "fault") == 0)
        stream->is_broken = true;
    else if (step->kind == LAUNCH)
        BACKEND(HOST, launch, NULL, &step->launch);
    DL_DELETE(stream->steps, step);
    free(step);
}

static cl_int append(Stream *stream, const Step *given)
{
    Step *step = aligned_alloc(_Alignof(Step), sizeof *step);
    *step = *given;
    step->launch.block = step->block;
    step->launch.record = &step->record;
    pthread_mutex_lock(&lock);
    DL_APPEND(stream->steps, step);
    pthread_mutex_unlock(&lock);
    return CL_SUCCESS;
}

static cl_int poll(Hardware *hardware, Stream *stream, Fence *fence)
{
    (void)hardware;
    pthread_mutex_lock(&lock);
    advance(stream);
    bool is_over = fence ? fence->time != 0 : !stream->steps;
    cl_int status = !is_over ? CL_RUNNING : stream->is_broken ? CL_OUT_OF_RESOURCES : CL_COMPLETE;
    pthread_mutex_unlock(&lock);
    return status;
}

static cl_int copy(Hardware *hardware, Stream *stream, const Copy *it)
{
    (void)hardware;
    return stream ? append(stream, &(Step){COPY, .copy = *it}) : BACKEND(HOST, copy, NULL, it);
}

static cl_int fill(Hardware *hardware, Stream *stream, const Fill *it)
{
    (void)hardware;
    return append(stream, &(Step){FILL, .fill = *it});
}

static void *load(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code)
{
    (void)hardware;
    return cpu_backend.load(job, HOST->hardware, kernel, code);
}

static cl_int launch(Hardware *hardware, Stream *stream, const Launch *it)
{
    (void)hardware;
    Step step = {LAUNCH, .launch = *it, .record = *it->record};
    if (strcmp(it->kernel->name, "linger") == 0)
        step.not_before = platform_time() + LINGER_NS;
    memcpy(step.block, it->block, it->kernel->block_bytes);
    return append(stream, &step);
}

static cl_int new_stream(Hardware *hardware, Stream **stream)
{
    (void)hardware;
    *stream = calloc(1, sizeof **stream);
    return CL_SUCCESS;
}

static void free_stream(Hardware *hardware, Stream *stream)
{
    (void)hardware;
    if (stream->steps)
        abort();
    free(stream);
}

static cl_int new_fence(Hardware *hardware, Stream *stream, bool is_timed, Fence **fence)
{
    (void)hardware, (void)is_timed;
    *fence = malloc(sizeof **fence);
    **fence = (Fence){.stream = stream};
    return append(stream, &(Step){MARK, .fence = *fence});
}

static void free_fence(Hardware *hardware, Fence *fence, bool is_timed)
{
    (void)hardware, (void)is_timed;
    free(fence);
}

static cl_int follow(Hardware *hardware, Stream *stream, Fence *fence)
{
    (void)hardware;
    return append(stream, &(Step){FOLLOW, .fence = fence});
}

static cl_ulong fence_time(Hardware *hardware, Fence *fence)
{
    (void)hardware;
    return fence->time;
}

const Backend cuda_backend = {
    .list = list,
    .open = open_device,
    .allocate = allocate,
    .free = free_memory,
    .import = import,
    .release_import = release_import,
    .copy = copy,
    .fill = fill,
    .load = load,
    .launch = launch,
    .new_stream = new_stream,
    .free_stream = free_stream,
    .new_fence = new_fence,
    .free_fence = free_fence,
    .follow = follow,
    .poll = poll,
    .fence_time = fence_time,
};
