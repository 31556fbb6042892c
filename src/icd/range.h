// From the range of work-items that the user asks for to grids of work-groups.

#pragma once

#include "icd/backend.h"

// As the user gives it: any of the arrays may be NULL.
typedef struct {
    cl_uint rank;
    const size_t *offset, *global, *local;
} Range;

// None for an empty range. Their local memory and print buffer are left out.
typedef struct {
    ClcLaunch items[2];
    int count;
} Grids;

// The largest group that is sure to fit. One that the user asks for may be larger.
size_t range_max_group_size(const Hardware *hardware, const ClcKernel *kernel);
// Checks the range, and gives the one grid that OpenCL describes.
cl_int range_divide(const Hardware *hardware, const ClcKernel *kernel, Range range, Grids *grids);
// Gives a kernel that cannot see its groups better ones, where its own would leave lanes idle.
void range_regroup(const Hardware *hardware, const ClcKernel *kernel, Grids *grids);
