// Where a kernel is cut into regions.

#pragma once

#include "clc/cpu/item.h"
#include "clc/cpu/shape.h"

typedef struct {
    const Flow *flow;
    const Shapes *shapes;  // for the values, as the whole group sees them
    bool *follows_barrier; // for each block; such a block has no phis
    // OpenCL promises that all work-items reach a barrier or none, but GPUs run kernels that break
    // that. As far as can be proved, some may have returned when the others reach one,
    bool may_part;
    bool may_scatter; // or may even be elsewhere in the kernel
} Cuts;

// Removes the barriers.
Cuts cuts_of(Item *item);
