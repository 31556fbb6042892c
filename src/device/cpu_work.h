// The cpu's memory and workspace. See work.h.

#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/work.h"

typedef struct {
    size_t capacity;
    _Alignas(DEVICE_ALIGN_BYTES) char bytes[];
} Workspace;

// That of the latest call, with its pages still mapped, or NULL. Its owner ends by freeing it.
typedef _Atomic(Workspace *) SpareWorkspace;

static inline uint64_t host_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

// Linux may grant more than it has, and kill the process that then uses it.
static inline void *host_alloc(size_t bytes)
{
    void *memory;
    if (bytes > host_memory_bytes() || posix_memalign(&memory, DEVICE_ALIGN_BYTES, bytes))
        return NULL;
    return memory;
}

static inline void *host_take_workspace(SpareWorkspace *spare, size_t bytes)
{
    Workspace *workspace = atomic_exchange(spare, NULL);
    if (!workspace || workspace->capacity < bytes) {
        free(workspace);
        workspace = host_alloc(sizeof *workspace + bytes);
        if (!workspace)
            return NULL;
        workspace->capacity = bytes;
    }
    return workspace->bytes;
}

static inline void host_give_workspace(SpareWorkspace *spare, void *memory)
{
    Workspace *workspace = (Workspace *)((char *)memory - offsetof(Workspace, bytes));
    free(atomic_exchange(spare, workspace));
}
