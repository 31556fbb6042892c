// What a call's work is made of, on every kind of device.
//
// `systolix build` copies this file, thread_pool.c, cuda_watch.h and each KIND_work.h into the
// sources that it writes. So they use nothing else of ours but the tables of a driver's functions,
// report failure by what they return, and are C++ as well where the target's compiler needs that.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICE_ALIGN_BYTES = 256, MAX_TILE_RANK = 5 };

// A fault is `parameter << FAULT_ELEMENT_BITS | element`, in a word that starts as all ones.
enum { FAULT_ELEMENT_BITS = 56 };

// In a list of the bytes that each of a launch's arguments takes, these stand for an Address and a
// Watch.
enum { ARGUMENT_BUFFER = 0, ARGUMENT_FAULTS = -1 };

// A byte of a device's memory. Where that comes as opaque objects, `at` counts from the start of
// `object`. Elsewhere it is a pointer, and `object` is NULL.
typedef struct {
    uintptr_t at;
    void *object;
    size_t bytes; // of the workspace that it starts; otherwise 0
} Address;

// How a launch reports a fault. All zeros if the host will not wait to read it.
typedef union {
    Address fault_word;
    struct {
        void *page, *marks;
        uint64_t ticket;
    } on_gpu; // see cuda_watch.h
} Watch;

static inline void *address_pointer(Address address)
{
    return (void *)address.at; // NOLINT(performance-no-int-to-ptr)
}

// Takes the next part of a workspace. False if that would end past 2^63.
static inline bool address_carve(Address workspace, size_t *used_bytes, int64_t count,
                                 int element_bytes, Address *part)
{
    int64_t bytes, end;
    if (__builtin_mul_overflow(count > 0 ? count : 0, (int64_t)element_bytes, &bytes) ||
        __builtin_add_overflow((int64_t)*used_bytes, bytes, &end) ||
        end > INT64_MAX - DEVICE_ALIGN_BYTES)
        return false;
    *part = workspace;
    part->at += *used_bytes;
    part->bytes = (size_t)bytes;
    *used_bytes = ((size_t)end + DEVICE_ALIGN_BYTES - 1) / DEVICE_ALIGN_BYTES * DEVICE_ALIGN_BYTES;
    return true;
}

// Gives back a part and all that was carved after it. `most_bytes` keeps what has been in use.
static inline void address_give_back(Address workspace, size_t *used_bytes, size_t *most_bytes,
                                     Address part)
{
    *most_bytes = *used_bytes > *most_bytes ? *used_bytes : *most_bytes;
    *used_bytes = (size_t)(part.at - workspace.at);
}

// See ir_tile_map.
typedef struct {
    void *base;
    int32_t rank, element_bytes;
    int64_t extents[MAX_TILE_RANK], stride_bytes[MAX_TILE_RANK], boxes[MAX_TILE_RANK];
} TileLayout;

typedef struct __attribute__((aligned(128))) {
    uint64_t words[16];
} TileMap;
