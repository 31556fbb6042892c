// What the library needs of a device. clc/cpu/groups.h says what each means, and each target
// lowers them.

#pragma once

#include "clprogram/abi.h"
#include "element.h"

#define PURE __attribute__((const))
#define TOGETHER __attribute__((convergent))

PURE ulong __sx_local_id(uint dimension);
PURE ulong __sx_group_id(uint dimension);
PURE ulong __sx_global_id(uint dimension);
PURE ulong __sx_local_size(uint dimension);
PURE ulong __sx_group_count(uint dimension);
PURE ulong __sx_global_offset(uint dimension);
PURE const ClcLaunch *__sx_launch(void);
PURE void *__sx_local_memory(void);
TOGETHER void __sx_barrier(void);

PURE uint __sx_sub_group_width(void);
PURE uint __sx_sub_group_lane(void);
TOGETHER uint __sx_sub_group_shuffle(uint value, uint lane);
TOGETHER uint __sx_sub_group_ballot(uint predicate);
TOGETHER void __sx_sub_group_barrier(void);

INLINE uint linear_local_id(void)
{
    uint row = (uint)__sx_local_id(2) * (uint)__sx_local_size(1) + (uint)__sx_local_id(1);
    return row * (uint)__sx_local_size(0) + (uint)__sx_local_id(0);
}

INLINE uint items_in_group(void)
{
    return (uint)__sx_local_size(0) * (uint)__sx_local_size(1) * (uint)__sx_local_size(2);
}

INLINE uint sub_groups_in_group(void)
{
    return (items_in_group() - 1) / __sx_sub_group_width() + 1;
}

// Only a group's last sub-group may be short.
INLINE uint items_in_sub_group(void)
{
    uint width = __sx_sub_group_width();
    uint left = items_in_group() - linear_local_id() / width * width;
    return items_in_group() % width == 0 || left > width ? width : left;
}
