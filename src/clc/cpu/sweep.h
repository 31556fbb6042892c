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
    bool ends_early, yields;
} Tiling;

// May rewrite the region's addresses.
Tiling tiling_of(const Item *item, const Region *region);

// Has the region write GOES_ON_CELL, if it has a use for that. Returns whether it does.
bool add_early_end(const Item *item, const Flow *flow);

// Whether a block in a loop tries for a lock, or else looks for any change that others may make.
bool may_wait(const Block *block, bool for_any_change);
// Calls YIELD at the top of such loops. Returns whether there are any.
bool add_yields(const Code *code, const Flow *flow);
// For a function whose entry block only branches. It will return at each YIELD, with a number above
// 0 in the i32 at `state`, and go on from there. Returns the bytes that it keeps at `state`.
int64_t make_resumable(const Code *code, LLVMValueRef function, LLVMValueRef state);
enum { STATE_ALIGN = 128 };

// Of a block of the frame.
int64_t frame_block_bytes(const Item *item);
// The blocks for one value of y and z, as an i32.
LLVMValueRef build_blocks_in_row(const Item *item, LLVMValueRef launch);
