// Growable arrays in a job's memory. A zeroed list is empty.
//
//     LIST(Var *) vars = {0};
//     list_push(job, &vars, var);
//     list_each (it, &vars)
//         use(*it);

#pragma once

#include <string.h>

#include "base/job.h"

#define LIST(T)                                                                                    \
    struct {                                                                                       \
        __typeof__(T) *items;                                                                      \
        int count, capacity;                                                                       \
    }

// The item is evaluated first, so it may itself be read from the list or add to it.
#define list_push(job, list, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(list)->items) pushed_ = __VA_ARGS__;                                          \
        (list)->items =                                                                            \
            list_reserve(job, (list)->items, (list)->count, &(list)->capacity, sizeof pushed_);    \
        (list)->items[(list)->count++] = pushed_;                                                  \
    } while (0)

#define list_each(it, list)                                                                        \
    for (__typeof__(*(list)->items) *it = (list)->items; it && it < (list)->items + (list)->count; \
         it++)

#define list_last(list) ((list)->items[(list)->count - 1])

static inline void *list_reserve(Job *job, void *items, int count, int *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *grown = job_alloc(job, (size_t)*capacity, item_bytes);
    return count ? memcpy(grown, items, (size_t)count * item_bytes) : grown;
}
