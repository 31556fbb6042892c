// Broadcasts, reductions and scans over a work-group. Its sub-groups meet in local memory.

#include "collective.h"

// As many as a GPU's group has sub-groups. The cpu's may have more, and then they take turns.
enum { SLOTS = 32 };

local T *__group_slots(void); // see slots.ll
#define slots __group_slots()

BUILTIN T work_group_broadcast(T x, size_t id_x, size_t id_y, size_t id_z)
{
    if (linear_local_id() == (id_z * __sx_local_size(1) + id_y) * __sx_local_size(0) + id_x)
        slots[0] = x;
    __sx_barrier();
    x = slots[0];
    __sx_barrier();
    return x;
}

BUILTIN T work_group_broadcast(T x, size_t id_x, size_t id_y)
{
    return work_group_broadcast(x, id_x, id_y, 0);
}

BUILTIN T work_group_broadcast(T x, size_t id_x)
{
    return work_group_broadcast(x, id_x, 0, 0);
}

// Of the sub-groups before a work-item's own, and of all of them.
typedef struct {
    T before, all;
} Totals;

#define COLLECTIVES(combine, identity)                                                             \
    BUILTIN T sub_group_reduce_##combine(T x), sub_group_scan_inclusive_##combine(T x),            \
        sub_group_scan_exclusive_##combine(T x);                                                   \
    INLINE Totals totals_by_##combine(T x)                                                         \
    {                                                                                              \
        T own = sub_group_reduce_##combine(x);                                                     \
        uint id = linear_local_id() / __sx_sub_group_width(), count = sub_groups_in_group();       \
        Totals totals = {identity, identity};                                                      \
        for (uint first = 0; first < count; first += SLOTS) {                                      \
            if (__sx_sub_group_lane() == 0 && id - first < SLOTS)                                  \
                slots[id - first] = own;                                                           \
            __sx_barrier();                                                                        \
            for (uint i = first; i < __builtin_elementwise_min(count, first + SLOTS); i++) {       \
                totals.before = i == id ? totals.all : totals.before;                              \
                totals.all = combine(totals.all, slots[i - first]);                                \
            }                                                                                      \
            __sx_barrier();                                                                        \
        }                                                                                          \
        return totals;                                                                             \
    }                                                                                              \
    BUILTIN T work_group_reduce_##combine(T x)                                                     \
    {                                                                                              \
        return totals_by_##combine(x).all;                                                         \
    }                                                                                              \
    BUILTIN T work_group_scan_inclusive_##combine(T x)                                             \
    {                                                                                              \
        return combine(totals_by_##combine(x).before, sub_group_scan_inclusive_##combine(x));      \
    }                                                                                              \
    BUILTIN T work_group_scan_exclusive_##combine(T x)                                             \
    {                                                                                              \
        return combine(totals_by_##combine(x).before, sub_group_scan_exclusive_##combine(x));      \
    }

EACH_COMBINATION(COLLECTIVES)
