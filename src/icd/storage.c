// Replicas, and the copies that keep them up to date.

#include "icd/storage.h"

#include <stdlib.h>

typedef struct {
    _Atomic(char *) at;
    cl_device_id allocator; // NULL where the memory is another's
    MemoryKind kind;
} Replica;

// It starts where the one before it ends.
typedef struct {
    size_t end;
    uint32_t current; // a bit for each device whose replica is up to date; none until it is written
} Range;

struct Storage {
    cl_context context;
    size_t bytes;
    Replica replicas[MAX_DEVICES];
    bool is_shared;
    cl_device_id importer;
    Import import;

    pthread_mutex_t lock; // of the ranges, which only a context with a GPU needs
    Range *ranges;
    size_t range_count, range_capacity;
};

static uint32_t bit_of(cl_device_id device)
{
    return 1u << device->index;
}

Storage *storage_new(cl_context context, size_t bytes)
{
    Storage *storage = malloc(sizeof *storage);
    Range *ranges = storage ? malloc(3 * sizeof *ranges) : NULL;
    if (!ranges) {
        free(storage);
        return NULL;
    }
    ranges[0] = (Range){.end = bytes};
    *storage = (Storage){.context = context,
                         .bytes = bytes,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .ranges = ranges,
                         .range_count = 1,
                         .range_capacity = 3};
    return storage;
}

void storage_free(Storage *storage)
{
    if (!storage)
        return;
    for (Replica *it = storage->replicas; it < storage->replicas + MAX_DEVICES; it++)
        if (it->allocator && !it->allocator->is_lost)
            BACKEND(it->allocator, free, it->kind, it->at, storage->bytes);
    if (storage->importer && !storage->importer->is_lost)
        BACKEND(storage->importer, release_import, &storage->import);
    free(storage->ranges);
    free(storage);
}

static void start_with(Storage *storage, cl_device_id device, void *memory)
{
    storage->replicas[device->index].at = memory;
    storage->ranges[0].current = bit_of(device);
}

void storage_adopt(Storage *storage, void *host_memory)
{
    start_with(storage, HOST, host_memory);
}

void storage_adopt_shared(Storage *storage, void *shared_memory)
{
    storage->is_shared = true;
    for (int i = 0; i < platform.device_count; i++)
        storage->replicas[i].at = shared_memory;
}

cl_int storage_import(Storage *storage, const Devices *devices, Import import)
{
    cl_int error = CL_INVALID_PROPERTY;
    import.bytes = storage->bytes;
    for (cl_uint i = 0; i < devices->count && error == CL_INVALID_PROPERTY; i++) {
        storage->import = import;
        error = BACKEND(devices->items[i], import, &storage->import);
        storage->importer = error ? NULL : devices->items[i];
    }
    if (!error)
        start_with(storage, storage->importer, storage->import.address);
    return error;
}

cl_device_id storage_importer(const Storage *storage)
{
    return storage->importer;
}

bool storage_is_shared(const Storage *storage)
{
    return storage->is_shared;
}

bool storage_is_read_only(const Storage *storage)
{
    return storage->importer && storage->import.is_read_only;
}

static bool try_to_allocate(Storage *storage, Replica *replica, cl_device_id allocator,
                            MemoryKind kind)
{
    char *memory = BACKEND(allocator, allocate, kind, storage->bytes), *none = NULL;
    if (memory && atomic_compare_exchange_strong(&replica->at, &none, memory)) {
        replica->allocator = allocator;
        replica->kind = kind;
    } else if (memory) {
        BACKEND(allocator, free, kind, memory, storage->bytes);
    }
    return memory;
}

// Beside a GPU, the host's replica is pinned if it can be, which makes copies faster.
char *storage_address(Storage *storage, cl_device_id device)
{
    Replica *replica = &storage->replicas[device->index];
    cl_device_id gpu = storage->context->gpu;
    if (!replica->at &&
        !(device == HOST && gpu && try_to_allocate(storage, replica, gpu, MEMORY_PINNED)))
        try_to_allocate(storage, replica, device, MEMORY_DEVICE);
    return replica->at;
}

// Makes a range start at `offset`, and returns its index. There must be room for another.
static size_t split_at(Storage *storage, size_t offset)
{
    if (offset == 0)
        return 0;
    Range *ranges = storage->ranges;
    size_t i = 0;
    for (size_t last = storage->range_count - 1; i < last;) {
        size_t middle = (i + last) / 2;
        if (ranges[middle].end < offset)
            i = middle + 1;
        else
            last = middle;
    }
    if (ranges[i].end > offset) {
        memmove(&ranges[i + 1], &ranges[i], (storage->range_count++ - i) * sizeof *ranges);
        ranges[i].end = offset;
    }
    return i + 1;
}

// Of the ranges from `first` to `end`, and their neighbours.
static void merge_alike(Storage *storage, size_t first, size_t end)
{
    Range *ranges = storage->ranges;
    size_t last = first - (first > 0);
    end += end < storage->range_count;
    for (size_t i = last + 1; i < end; i++) {
        last += ranges[i].current != ranges[last].current;
        ranges[last] = ranges[i];
    }
    memmove(&ranges[last + 1], &ranges[end], (storage->range_count - end) * sizeof *ranges);
    storage->range_count -= end - (last + 1);
}

static Box box_in(const Storage *storage, cl_device_id device, size_t start, size_t bytes)
{
    const Replica *replica = &storage->replicas[device->index];
    bool is_pageable = device == HOST && replica->kind != MEMORY_PINNED;
    return (Box){replica->at + start, bytes, bytes, is_pageable};
}

static cl_int fetch(Storage *storage, cl_device_id device, size_t start, const Range *range)
{
    cl_device_id source = &platform.devices[__builtin_ctz(range->current)];
    size_t bytes = range->end - start;
    Copy copy = {box_in(storage, device, start, bytes),
                 box_in(storage, source, start, bytes),
                 {bytes, 1, 1}};
    return BACKEND(device == HOST ? source : device, copy, NULL, &copy);
}

static cl_int acquire(Storage *storage, cl_device_id device, size_t offset, size_t bytes,
                      Access access)
{
    if (storage->range_count + 2 > storage->range_capacity) {
        Range *grown = reallocarray(storage->ranges, 2 * storage->range_capacity, sizeof *grown);
        if (!grown)
            return CL_OUT_OF_HOST_MEMORY;
        storage->ranges = grown;
        storage->range_capacity *= 2;
    }
    cl_int error = CL_SUCCESS;
    size_t first = split_at(storage, offset), end = split_at(storage, offset + bytes);
    for (Range *it = storage->ranges + first; it < storage->ranges + end && !error; it++) {
        if (access & ACCESS_READ && it->current && !(it->current & bit_of(device)))
            error = fetch(storage, device, offset, it);
        if (!error)
            it->current = (access & ACCESS_WRITE ? 0 : it->current) | bit_of(device);
        if (storage->importer && it->current & bit_of(storage->importer))
            it->current = bit_of(storage->importer); // its owner may change it at any time
        offset = it->end;
    }
    merge_alike(storage, first, end);
    return error;
}

cl_int storage_acquire(Storage *storage, cl_device_id device, size_t offset, size_t bytes,
                       Access access)
{
    if (!storage->context->gpu || storage->is_shared)
        return CL_SUCCESS;
    if (storage->context->gpu->is_lost) // and a thread that is gone may hold the lock
        return CL_OUT_OF_RESOURCES;
    pthread_mutex_lock(&storage->lock);
    cl_int error = acquire(storage, device, offset, bytes, access);
    pthread_mutex_unlock(&storage->lock);
    return error;
}
