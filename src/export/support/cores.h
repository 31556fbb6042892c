// The part of a backend that works in the host's memory, on its cores. Threads start when they are
// first needed, and sleep between calls.

#pragma once

#define SX_MAX_BLOCKS INT64_MAX

#include "device/cpu_work.h"
#include "device/thread_pool.c"
#include "export/support/launches.h"
#include "export/support/pointers.h"

static struct {
    _Atomic(ThreadPool *) pool;
    SpareWorkspace spare;
} host_cores;

__attribute__((cold)) static sx_status cores_make_pool(void)
{
    ThreadPool *pool = thread_pool_new(thread_pool_processors()), *none = NULL;
    if (!pool)
        return call_refuse(SX_LACKS_MEMORY, "out of host memory");
    if (!atomic_compare_exchange_strong(&host_cores.pool, &none, pool))
        thread_pool_free(pool);
    return SX_DONE;
}

SX_INLINE sx_status cores_open(Call *call)
{
    if (!host_cores.pool)
        SX_TRY(cores_make_pool());
    call->processors = host_cores.pool->processors;
    call->fault_bytes = DEVICE_ALIGN_BYTES;
    return SX_DONE;
}

static sx_status cores_begin(Call *call)
{
    if (call->workspace_bytes)
        call->workspace.at =
            (uintptr_t)host_take_workspace(&host_cores.spare, call->workspace_bytes);
    return SX_DONE;
}

static void cores_end(Call *call)
{
    if (call->workspace.at)
        host_give_workspace(&host_cores.spare, address_pointer(call->workspace));
}

static sx_status backend_clear_faults(Call *call)
{
    call->watch.fault_word = call->workspace;
    memset(address_pointer(call->watch.fault_word), 0xFF, sizeof(uint64_t));
    return SX_DONE;
}

static sx_status backend_read_faults(Call *call, uint64_t *word)
{
    memcpy(word, address_pointer(call->watch.fault_word), sizeof *word);
    return SX_DONE;
}

static sx_status cores_launch(const Launch *launch, int64_t blocks, void **arguments)
{
    if (thread_pool_run(host_cores.pool, (BlockFunction *)launch->code, arguments, blocks,
                        launch->local_bytes))
        return SX_DONE;
    return call_fail(SX_LACKS_MEMORY, "no thread could be started with %zu bytes of stack",
                     launch->local_bytes);
}

static void cores_release(void)
{
    thread_pool_free(atomic_exchange(&host_cores.pool, NULL));
    free(atomic_exchange(&host_cores.spare, NULL));
}
