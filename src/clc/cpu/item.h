// The kernel as one function of a work-item's place, and the passes that prepare it.
//
// A group is swept in x, y and z, and neighbours in x share a vector. They also share a block of
// the frame, which holds what each has in private memory or keeps across a barrier.

#pragma once

#include "clc/cpu/code.h"

// The parameters of the kernel, and of each region that is cut from it.
enum {
    PARAM_BLOCK,
    PARAM_LAUNCH,
    PARAM_LOCAL,
    PARAM_CELLS,                   // what the whole group keeps across a barrier
    PARAM_GROUP,                   // three of them
    PARAM_FRAME = PARAM_GROUP + 3, // the block of the frame. From here on, work-items differ
    PARAM_LANE,                    // in that block
    PARAM_PLACE,                   // x, y and z
    PARAM_COUNT = PARAM_PLACE + 3
};

// The cells start with these.
enum {
    NEXT_REGION_CELL = 0, // an i32
    GOES_ON_CELL = 4,     // whether a sweep does
    STACK_TOP_CELL = 8,   // the frame address of the function that runs the group
    FIRST_FREE_CELL = 16,
    CELL_ALIGN = 8,
};

typedef struct {
    const Code *code;

    LLVMValueRef function;
    bool has_barriers; // or for another reason, all work-items need their frames at once
    bool has_sub_groups;
    bool is_long;        // and cut for that alone, so its regions should not grow
    bool is_flat;        // x is the linear local id, and y and z are zero
    uint32_t extent[3];  // of x, y and z, or zeros if only the launch knows
    int lanes;           // in a vector and in a block of the frame; a power of two
    int64_t frame_bytes; // for each work-item
    unsigned frame_align;
} Item;

#define FRAME_ADDRESS "llvm.frameaddress"
#define BARRIER "__sx_barrier"
#define YIELD "__sx_yield" // added by yield.c
#define SUB_GROUP_SHUFFLE "__sx_sub_group_shuffle"
#define SUB_GROUP_BALLOT "__sx_sub_group_ballot"
#define SUB_GROUP_BARRIER "__sx_sub_group_barrier"

// Inlines, and lowers all primitives but those named above.
Item *item_new(const Code *code, LLVMValueRef kernel);
// Optimises it as scalar code, and settles `lanes`.
void item_simplify(Item *item);
// Moves its arrays to the frame.
void item_lower_private(Item *item);

// Says in the build log why the kernel, or a part of it, runs one work-item at a time.
void item_remark(const Item *item, const char *reason);

// An i32.
LLVMValueRef item_build_extent(const Item *item, LLVMValueRef launch, int dimension);
// Loads one of three integers of ClcLaunch.
LLVMValueRef build_launch_field(const Code *code, LLVMValueRef launch, LLVMTypeRef type,
                                size_t offset, int dimension);
// Returns where `bytes` for each lane start in a block of the frame.
int64_t item_reserve_frame(Item *item, int64_t bytes, unsigned align);
// Tells LLVM that the argument block and the launch can be read at any time, and never change.
void describe_launch_parameters(LLVMValueRef function);

// More than any argument block or launch has. LLVM only moves loads that the kernel makes.
enum { READABLE_BYTES = 1 << 16 };
