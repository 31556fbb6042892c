// Runs one region for all the work-items of a group.

#pragma once

#include "clc/cpu/region.h"

// A sweep has item.h's parameters up to PARAM_FRAME, which is here the whole frame.
enum { SWEEP_PARAM_COUNT = PARAM_FRAME + 1 };

typedef struct {
    LLVMValueRef function;
    int rows; // in its tile. Without barriers, the frame needs a block for each
} Sweep;

// The frame's layout must be complete.
Sweep sweep_of(const Item *item, const Region *region);

// How a region is run: by `tile` where its wagers hold, and otherwise by `row`.
typedef struct {
    const Shapes *tile, *row; // `row` is NULL if there are no wagers, and both for scalar code
} Tiling;

// May rewrite the region's addresses.
Tiling tiling_of(const Item *item, const Region *region);

// Of a block of the frame.
int64_t frame_block_bytes(const Item *item);
// The blocks for one value of y and z, as an i32.
LLVMValueRef build_blocks_in_row(const Item *item, LLVMValueRef launch);
