// A function's control flow, in the order in which lanes that diverge take turns.
//
// Every edge but a loop's back edge goes forward. A loop's blocks stand together, with the latch
// last, and so do the blocks that any one block dominates.

#pragma once

#include "base/map.h"
#include "clc/instruction.h"

typedef struct Block Block;
typedef LIST(Block *) Blocks;

struct Block {
    LLVMBasicBlockRef llvm;
    int index;
    Blocks predecessors;
    Block *successors[2]; // the first is for a true condition
    int successor_count;
    LLVMValueRef condition; // NULL without a choice
    int rare_side;          // as __builtin_expect says, or -1
    bool is_rare;           // it lies beyond one

    Block *parent; // its dominator; but a block that a loop leads to hangs from the loop's header
    Blocks children;
    bool rejoins; // every path from the parent leads here
    Block *loop;  // the header of the innermost loop that holds it, which a header is itself
    int depth;    // of loops
    Block *outer, *latch; // of a header: the header of the next loop outwards, and its own latch
};

typedef struct {
    LLVMValueRef function;
    Blocks blocks;
    Map by_llvm;
} Flow;

// Brings a function into the form that flow_of needs: reducible, with two-way branches, one
// return, and loops that have a preheader, one latch, and phis for the values that leave them.
void flow_normalise(Job *job, LLVMValueRef function);
// The same, but gives up on a loop with several entries, which would cost the kernel something.
bool flow_try_normalise(Job *job, LLVMValueRef function);
Flow *flow_of(Job *job, LLVMValueRef function);

Block *flow_block(const Flow *flow, LLVMBasicBlockRef block);
bool loop_holds(const Block *header, const Block *block);
// It does nothing but return.
bool block_only_returns(const Block *block);

// Does nothing for a side of -1.
void set_rare_side(LLVMValueRef branch, int side);
// For the pass UNROLL: into that many copies.
void ask_to_unroll(const Block *loop, int copies);
#define UNROLL "loop-unroll<O3;no-partial;no-runtime;no-peeling>"
