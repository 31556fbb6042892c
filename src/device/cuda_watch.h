// The host's side of the check of declared ranges, in the current context. See work.h. Each returns
// the driver's error.
//
// The check reports to a page of the host's memory, so that clearing and reading that queue no
// work. It also leaves a mark in the GPU's memory for the guarded launches behind it. These may
// still be running when another call takes the page, so marks and reports bear the ticket of their
// call.

#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/cuda_api.h"
#include "device/work.h"

enum {
    MARK_BYTES = 16,
    POLLS_PER_SPIN = 1 << 16, // some 20 microseconds
    SPINS = 100,
    NAP_MICROSECONDS = 100, // from then on
};

// Starts a page.
typedef struct CudaWatcher {
    uint64_t fault_word, checked_ticket; // which the GPU writes
    Watch watch;
    void *context; // that has the marks
    struct CudaWatcher *next;
} CudaWatcher;

// Those that no call has. Making one is slow.
typedef struct {
    pthread_mutex_t lock;
    CudaWatcher *first;
} CudaWatchers;

static inline int cuda_equip_watcher(const CudaDriver *cu, CudaWatcher *watcher, void *stream)
{
    void **marks = &watcher->watch.on_gpu.marks;
    int error = cu->cuMemAlloc(marks, MARK_BYTES);
    if (error)
        return error;
    if ((error = cu->cuMemsetD8Async(*marks, 0, MARK_BYTES, stream)) ||
        (error = cu->cuMemHostRegister(watcher, (size_t)sysconf(_SC_PAGESIZE),
                                       CU_REGISTER_PORTABLE | CU_REGISTER_DEVICE_MAP)))
        cu->cuMemFree(*marks);
    return error;
}

// A watcher loses its registration and its marks together, when the GPU is reset.
static inline int cuda_ready_watcher(const CudaDriver *cu, CudaWatcher *watcher, void *stream)
{
    void **page = &watcher->watch.on_gpu.page;
    watcher->fault_word = UINT64_MAX;
    watcher->watch.on_gpu.ticket++;
    if (*page && cu->cuMemHostGetDevicePointer(page, watcher, 0) == 0)
        return 0;
    int mode = CU_CAPTURE_MODE_RELAXED; // or it would end another thread's capture
    cu->cuThreadExchangeStreamCaptureMode(&mode);
    int error = cuda_equip_watcher(cu, watcher, stream);
    cu->cuThreadExchangeStreamCaptureMode(&mode);
    return error ? error : cu->cuMemHostGetDevicePointer(page, watcher, 0);
}

static inline void cuda_keep_watcher(CudaWatchers *spare, CudaWatcher *watcher)
{
    pthread_mutex_lock(&spare->lock);
    watcher->next = spare->first;
    spare->first = watcher;
    pthread_mutex_unlock(&spare->lock);
}

// NULL if memory is short.
static inline CudaWatcher *cuda_find_watcher(CudaWatchers *spare, void *context)
{
    pthread_mutex_lock(&spare->lock);
    CudaWatcher **place = &spare->first, *watcher;
    while ((watcher = *place) && watcher->context != context)
        place = &watcher->next;
    *place = watcher ? watcher->next : NULL;
    pthread_mutex_unlock(&spare->lock);
    if (watcher)
        return watcher;
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    if ((watcher = (CudaWatcher *)aligned_alloc(page_bytes, page_bytes))) {
        memset(watcher, 0, sizeof *watcher);
        watcher->context = context;
    }
    return watcher;
}

static inline int cuda_take_watcher(const CudaDriver *cu, CudaWatchers *spare, void *stream,
                                    CudaWatcher **taken)
{
    void *context = NULL;
    cu->cuCtxGetCurrent(&context);
    if (!(*taken = cuda_find_watcher(spare, context)))
        return CU_ERROR_OUT_OF_MEMORY;
    int error = cuda_ready_watcher(cu, *taken, stream);
    if (error)
        cuda_keep_watcher(spare, *taken);
    return error;
}

static inline bool cuda_is_checked(const CudaWatcher *watcher)
{
    return __atomic_load_n(&watcher->checked_ticket, __ATOMIC_ACQUIRE) ==
           watcher->watch.on_gpu.ticket;
}

// No report comes from a GPU that has failed, so it asks about the stream now and then.
static inline int cuda_await_check(const CudaDriver *cu, const CudaWatcher *watcher, void *stream,
                                   uint64_t *fault_word)
{
    int error = CU_ERROR_NOT_READY;
    for (uint64_t round = 0; error == CU_ERROR_NOT_READY; round++) {
        if (round >= SPINS)
            usleep(NAP_MICROSECONDS);
        for (int poll = 0; round < SPINS && poll < POLLS_PER_SPIN && !cuda_is_checked(watcher);
             poll++)
            continue;
        error = cuda_is_checked(watcher) ? 0 : cu->cuStreamQuery(stream);
    }
    *fault_word = watcher->fault_word;
    return error;
}

// Unless the check has passed, the call's launches must end before another call leaves its mark.
static inline void cuda_give_watcher(const CudaDriver *cu, CudaWatchers *spare, void *stream,
                                     CudaWatcher *watcher)
{
    if (!cuda_is_checked(watcher) || watcher->fault_word != UINT64_MAX)
        cu->cuStreamSynchronize(stream);
    cuda_keep_watcher(spare, watcher);
}

// A page that stays registered must not go back to malloc, or copies across it would fail.
static inline void cuda_free_watchers(const CudaDriver *cu, CudaWatchers *spare)
{
    while (spare->first) {
        CudaWatcher *watcher = spare->first;
        int error = cu->cuMemHostUnregister(watcher);
        if (error && error != CU_ERROR_NOT_REGISTERED)
            return;
        if (!error)
            cu->cuMemFree(watcher->watch.on_gpu.marks);
        spare->first = watcher->next;
        free(watcher);
    }
}
