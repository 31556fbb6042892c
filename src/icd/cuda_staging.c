// The GPU reaches only pinned memory, so pageable memory passes through a ring of pinned slots.
// CUDA does that too, but in one thread, which is several times slower than the bus.

#include <stdlib.h>
#include <sys/param.h>

#include "icd/cuda.h"

enum { SLOTS = 4, SLOT_BYTES = 4 << 20, PIECE_BYTES = 32 << 10 };

// A thread has one to itself while it copies.
typedef struct Staging {
    struct Staging *next;
    char *memory;
    void *events[SLOTS]; // the GPU is done with the slot
} Staging;

static Staging *new_staging(const Gpu *gpu)
{
    Staging *staging = calloc(1, sizeof *staging);
    int error = staging ? 0 : CU_ERROR_OUT_OF_MEMORY;
    for (int i = 0; !error && i < SLOTS; i++)
        error = gpu->cu.cuEventCreate(&staging->events[i], CU_EVENT_DISABLE_TIMING);
    if (!error &&
        !gpu->extras.cuMemHostAlloc((void **)&staging->memory, (size_t)SLOTS * SLOT_BYTES, 0))
        return staging;
    for (int i = 0; staging && i < SLOTS && staging->events[i]; i++)
        gpu->cu.cuEventDestroy(staging->events[i]);
    free(staging);
    return NULL;
}

static Staging *take_staging(Gpu *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    Staging *staging = gpu->idle_staging;
    if (staging)
        gpu->idle_staging = staging->next;
    pthread_mutex_unlock(&gpu->lock);
    return staging ? staging : new_staging(gpu);
}

static void give_staging(Gpu *gpu, Staging *staging)
{
    pthread_mutex_lock(&gpu->lock);
    staging->next = gpu->idle_staging;
    gpu->idle_staging = staging;
    pthread_mutex_unlock(&gpu->lock);
}

typedef struct {
    char *to;
    const char *from;
    size_t bytes;
} Range;

static void copy_pieces(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    (void)count;
    const Range *range = arguments[0];
    size_t start = (size_t)first * PIECE_BYTES, stop = MIN((size_t)end * PIECE_BYTES, range->bytes);
    memcpy(range->to + start, range->from + start, stop - start);
}

static void copy_in_threads(const Gpu *gpu, Range range)
{
    int64_t pieces = (int64_t)howmany(range.bytes, PIECE_BYTES);
    if (!thread_pool_run(gpu->copiers, copy_pieces, (void *[]){&range}, pieces, 0))
        memcpy(range.to, range.from, range.bytes);
}

typedef struct {
    Gpu *gpu;
    void *stream;
    const Copy *copy;
    Staging *staging;
    size_t chunk_bytes;
} Transfer;

// Between the copy's source and the chunk's slot, or else between that and the destination.
static Range leg_of(const Transfer *transfer, size_t chunk, bool is_first)
{
    size_t start = chunk * transfer->chunk_bytes;
    char *slot = transfer->staging->memory + chunk % SLOTS * SLOT_BYTES;
    return (Range){.to = is_first ? slot : transfer->copy->to.at + start,
                   .from = is_first ? transfer->copy->from.at + start : slot,
                   .bytes = MIN(transfer->chunk_bytes, transfer->copy->extent[0] - start)};
}

static int on_gpu(const Transfer *transfer, size_t chunk, bool is_first)
{
    const Gpu *gpu = transfer->gpu;
    Range leg = leg_of(transfer, chunk, is_first);
    return gpu->extras.cuMemcpyAsync(leg.to, leg.from, leg.bytes, transfer->stream)
               ?: gpu->cu.cuEventRecord(transfer->staging->events[chunk % SLOTS], transfer->stream);
}

static int on_host(const Transfer *transfer, size_t chunk, bool is_first)
{
    const Gpu *gpu = transfer->gpu;
    int error = gpu_await(gpu->extras.cuEventQuery, transfer->staging->events[chunk % SLOTS]);
    if (!error)
        copy_in_threads(gpu, leg_of(transfer, chunk, is_first));
    return error;
}

static int upload(const Transfer *transfer, size_t chunks)
{
    int error = 0;
    for (size_t chunk = 0; !error && chunk < chunks; chunk++)
        error = on_host(transfer, chunk, true) ?: on_gpu(transfer, chunk, false);
    return error ?: gpu_await(transfer->gpu->cu.cuStreamQuery, transfer->stream);
}

// The GPU runs a whole ring ahead.
static int download(const Transfer *transfer, size_t chunks)
{
    int error = 0;
    for (size_t chunk = 0; !error && chunk < chunks + SLOTS; chunk++) {
        if (chunk >= SLOTS)
            error = on_host(transfer, chunk - SLOTS, false);
        if (!error && chunk < chunks)
            error = on_gpu(transfer, chunk, true);
    }
    return error;
}

int gpu_copy_staged(Gpu *gpu, void *stream, const Copy *copy)
{
    size_t bytes = copy->extent[0];
    Transfer transfer = {gpu, stream, copy, take_staging(gpu),
                         MIN(roundup(bytes / SLOTS, PIECE_BYTES), SLOT_BYTES)};
    if (!transfer.staging)
        return gpu->extras.cuMemcpyAsync(copy->to.at, copy->from.at, bytes, stream);
    size_t chunks = howmany(bytes, transfer.chunk_bytes);
    int error = copy->from.is_pageable ? upload(&transfer, chunks) : download(&transfer, chunks);
    give_staging(gpu, transfer.staging);
    return error;
}
