// What the files of the CUDA back end share. It works in each GPU's primary context, which the CUDA
// runtime uses too, and leaves the calling thread's current context as it was.

#pragma once

#include <pthread.h>

#include "device/cuda_library.h"
#include "device/thread_pool.h"
#include "icd/backend.h"
#include "icd/cuda_api.h"

typedef struct {
    Hardware hardware;
    CudaDriver cu;
    CudaExtras extras;
    int ordinal, handle;
    unsigned registers;      // of one multiprocessor, all of which one block may have
    uint64_t resident_items; // the most that run at once

    void *context;      // NULL until the GPU is opened
    void *own_stream;   // for work that follows no queue's
    void *clock_stream; // always idle
    void *pool;         // NULL on a GPU that has none
    ThreadPool *copiers;

    pthread_mutex_t lock; // of what follows
    struct Staging *idle_staging;
    void *clock_event; // passed at
    cl_ulong clock_ns;
} Gpu;

static inline Gpu *gpu_of(Hardware *hardware)
{
    return (Gpu *)hardware;
}

static inline int gpu_leave(const Gpu *gpu, int error)
{
    void *context;
    gpu->cu.cuCtxPopCurrent(&context);
    return error;
}

// Evaluates `work`, which gives CUDA's error, with the GPU's context current.
#define ON_GPU(gpu, work) ((gpu)->cu.cuCtxPushCurrent((gpu)->context) ?: gpu_leave(gpu, work))

// After a kernel's fault, CUDA gives that error for all that follows in the process.
static inline cl_int gpu_status(int error)
{
    return !error                            ? CL_SUCCESS
           : error == CU_ERROR_OUT_OF_MEMORY ? CL_MEM_OBJECT_ALLOCATION_FAILURE
                                             : CL_OUT_OF_RESOURCES;
}

// Waits until `query`, which is cuEventQuery or cuStreamQuery, is no longer "not ready". CUDA's own
// waits spin for as long as they last. The context is current.
int gpu_await(int (*query)(void *object), void *object);

// cuda_memory.c

typedef struct {
    int type; // a CU_MEMORY_, or 0 for memory that CUDA does not know
    int is_managed, ordinal;
    size_t bytes_left; // from the pointer on
} Allocation;

Allocation gpu_find_allocation(const Gpu *gpu, const void *pointer);
void *gpu_allocate(Hardware *hardware, MemoryKind kind, size_t bytes);
void gpu_free(Hardware *hardware, MemoryKind kind, void *memory, size_t bytes);
cl_int gpu_import(Hardware *hardware, Import *import);
void gpu_release_import(Hardware *hardware, const Import *import);

// cuda_copy.c

cl_int gpu_copy(Hardware *hardware, Stream *stream, const Copy *copy);
cl_int gpu_fill(Hardware *hardware, Stream *stream, const Fill *fill);

// cuda_staging.c

// Copies a long range from or to pageable memory, and waits for it. The context is current.
int gpu_copy_staged(Gpu *gpu, void *stream, const Copy *copy);

// cuda_launch.c

void *gpu_load(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code);
cl_int gpu_launch(Hardware *hardware, Stream *stream, const Launch *launch);
