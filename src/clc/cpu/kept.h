// The values that work-items keep across barriers, and where they keep them.
//
// One that is cheap to compute again is not stored. One that the group agrees on is stored once,
// in a cell. The others go to the frame. Values that never meet at a barrier share their place.

#pragma once

#include "clc/cpu/cut.h"

typedef struct {
    bool is_cell;
    int64_t bytes;
    // In a block of the frame, or in the cells. A cell is read there and written `bytes` further
    // on, since some work-items reach the next barrier before others have left the last.
    int64_t offset;
} Slot;

typedef struct {
    LLVMValueRef value;
    Shape shape;
    Blocks barriers;   // at which it is live
    const Slot *slot;  // NULL if it is computed again
    bool stands_alone; // and needs no stored value for that, so it counts as live everywhere
} Kept;

typedef struct {
    Map of_value;
    Map is_live; // for a Kept or a Slot, and a Block
    int64_t cell_bytes;
} Keeping;

Keeping keeping_of(Item *item, const Cuts *cuts);
bool is_live_at(const Keeping *keeping, const Kept *kept, const Block *barrier);
