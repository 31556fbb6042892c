// Counts the library's own calls of malloc and calloc, which the linker sends here, and can fail
// one.

#pragma once

#include <malloc.h>
#include <stdatomic.h>

#include "calls.h"

static atomic_long allocations, failing_allocation;

void *real_malloc(size_t bytes) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__real_calloc");
void *counted_malloc(size_t bytes) __asm__("__wrap_malloc");
void *counted_calloc(size_t count, size_t bytes) __asm__("__wrap_calloc");

void *counted_malloc(size_t bytes)
{
    return ++allocations == failing_allocation ? NULL : real_malloc(bytes);
}

void *counted_calloc(size_t count, size_t bytes)
{
    return ++allocations == failing_allocation ? NULL : real_calloc(count, bytes);
}

// A sanitizer's allocator reports nothing here, and checks for leaks itself.
static inline size_t heap_bytes(void)
{
    // The C library keeps up to 7 freed blocks of each small size, and counts them as in use.
    // Making those full makes the count exact.
    for (size_t bytes = 24; bytes <= 1032; bytes += 16) {
        void *volatile blocks[7];
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = real_malloc(bytes);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
    }
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
