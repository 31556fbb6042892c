// Device memory, between guard pages. The driver's lock protects the list.

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "emulator.h"

// A multiple of any page size, and wide enough to catch an access that is some rows out.
enum { GUARD_BYTES = 1 << 20, PAGE_BYTES = 64 << 10 };

typedef struct Allocation {
    struct Allocation *next;
    unsigned char *pages, *memory;
    size_t page_bytes, bytes;
} Allocation;

static Allocation *allocations;

void *guarded_alloc(size_t bytes, size_t alignment)
{
    size_t page_bytes = (bytes + alignment) / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES;
    Allocation *allocation = malloc(sizeof *allocation);
    unsigned char *mapping =
        mmap(NULL, page_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!allocation || mapping == MAP_FAILED) {
        free(allocation);
        return NULL;
    }
    unsigned char *pages = mapping + GUARD_BYTES;
    mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
    *allocation = (Allocation){.next = allocations,
                               .pages = memset(pages, POISON, page_bytes),
                               .memory = pages + (page_bytes - bytes) / alignment * alignment,
                               .page_bytes = page_bytes,
                               .bytes = bytes};
    allocations = allocation;
    return allocation->memory;
}

bool guarded_free(void *memory)
{
    for (Allocation **link = &allocations, *it; (it = *link); link = &it->next) {
        if (it->memory != memory)
            continue;
        *link = it->next;
        munmap(it->pages - GUARD_BYTES, it->page_bytes + 2 * GUARD_BYTES);
        free(it);
        return true;
    }
    return false;
}

bool guarded_holds(const void *memory, size_t bytes)
{
    for (const Allocation *it = allocations; it; it = it->next) {
        uintptr_t offset = (uintptr_t)memory - (uintptr_t)it->memory;
        if (offset <= it->bytes && bytes <= it->bytes - offset)
            return true;
    }
    return false;
}

static bool is_poison(const unsigned char *first, const unsigned char *end)
{
    return first == end ||
           (*first == POISON && !memcmp(first, first + 1, (size_t)(end - first) - 1));
}

bool guarded_are_intact(void)
{
    for (const Allocation *it = allocations; it; it = it->next)
        if (!is_poison(it->pages, it->memory) ||
            !is_poison(it->memory + it->bytes, it->pages + it->page_bytes))
            return false;
    return true;
}

size_t guarded_total_bytes(void)
{
    size_t total = 0;
    for (const Allocation *it = allocations; it; it = it->next)
        total += it->bytes;
    return total;
}
