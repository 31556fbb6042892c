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
    bool may_part; // so each region writes NEXT_REGION_CELL, and any other can follow it
} Regions;

Regions regions_of(Item *item);
