// Every read, write, copy, fill and map is of a box of bytes, in a buffer, an image or plain
// memory.

#pragma once

#include "icd/box.h"
#include "icd/queue.h"

// One end of a transfer.
typedef struct {
    cl_mem memory; // or NULL for `pointer`
    void *pointer;
    bool is_shared; // the pointer is to SVM
    Layout layout;
} Place;

static inline Place place_in_buffer(cl_mem buffer, size_t offset, size_t bytes)
{
    return (Place){.memory = buffer, .layout = {offset, bytes, bytes}};
}

static inline Place place_on_host(const void *pointer, size_t bytes)
{
    return (Place){.pointer = (void *)pointer, .layout = {0, bytes, bytes}};
}

// Each takes a request whose queue, wait list and memory objects have been checked. They check the
// rest: that the box is not empty and lies within its memory, and that the host may reach it.

cl_int transfer_copy(const Request *request, Place to, Place from, const size_t extent[3]);
cl_int transfer_fill(const Request *request, Place to, const size_t extent[3], const void *pattern,
                     size_t pattern_bytes);
cl_int transfer_map(const Request *request, Place place, const size_t extent[3], cl_map_flags flags,
                    void **pointer);

// The access that a map's flags ask for, or 0 if they are invalid.
Access map_access(cl_map_flags flags);
cl_int migration_check_flags(cl_mem_migration_flags flags);
