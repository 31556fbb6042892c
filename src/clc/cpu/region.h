// Cuts a kernel at its barriers into regions: functions without barriers, with item.h's
// parameters. A group runs one region for all its work-items, and then the next.

#pragma once

#include "clc/cpu/kept.h"

enum { REGION_END = -1 };

typedef struct {
    LLVMValueRef function;
    // The regions that can follow. If there are several, it writes which in NEXT_REGION_CELL,
    // unless that is REGION_END.
    LIST(int) exits;
    LIST(const Slot *) written_cells;
    bool runs_once; // it does the same for all work-items
} Region;

typedef struct {
    Region *items; // the first starts the kernel
    int count;
    int64_t cell_bytes;
} Regions;

Regions regions_of(Item *item);

// Where the kernel is cut.
typedef struct {
    const Flow *flow;
    const Shapes *shapes;  // for the values, as the whole group sees them
    bool *follows_barrier; // for each block; such a block has no phis
    bool may_lose_items;   // some may return while others go on to a barrier
} Cuts;

// Removes the barriers.
Cuts cuts_of(const Item *item);
