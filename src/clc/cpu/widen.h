// Writes a region's code for a whole tile of work-items.
//
// A linear value stays scalar, and holds lane 0's. Any other becomes wide: a vector with each
// lane's elements together, or for a structure a structure of such. There is a copy for each row
// only where rows differ.

#pragma once

#include "clc/cpu/item.h"
#include "clc/cpu/shape.h"

typedef struct {
    LLVMValueRef arguments[MAX_ROWS][PARAM_COUNT]; // of each row's lane 0
    LLVMBasicBlockRef done;
    LLVMBasicBlockRef lost_wager; // nothing has been done
} TileCall;

// At the builder's place.
void widen_region(const Shapes *shapes, const TileCall *call);

// ---- Shared by the parts of the vectoriser

typedef struct {
    const Code *code;
    const Shapes *shapes;
    int lanes, rows;
    Map values;                  // an array with an entry for each row
    LLVMValueRef mask[MAX_ROWS]; // of the current block; NULL where all lanes are active
    LLVMValueRef spare;          // memory for idle lanes to touch
    Values scattered;            // the stores that the current instruction has made lane by lane
} Widener;

enum { SPARE_BYTES = 128 };

void widen_instruction(Widener *w, LLVMValueRef instruction);

// These give one row's result, or NULL for none. `mask` may be NULL, and may have no active lane.
LLVMValueRef widen_access(Widener *w, LLVMValueRef access, int row, LLVMValueRef mask);
LLVMValueRef widen_atomic(Widener *w, LLVMValueRef instruction, int row, LLVMValueRef mask);
LLVMValueRef widen_call(Widener *w, LLVMValueRef call, int row, LLVMValueRef mask);
// Runs the instruction for one active lane after another.
LLVMValueRef widen_lane_by_lane(Widener *w, LLVMValueRef instruction, int row, LLVMValueRef mask);

// Of a linear value.
LLVMValueRef scalar_of(const Widener *w, LLVMValueRef value, int row);
LLVMValueRef wide_of(const Widener *w, LLVMValueRef value, int row);
LLVMTypeRef wide_type(const Widener *w, LLVMTypeRef type);
LLVMValueRef *define_rows(Widener *w, LLVMValueRef value);

// `type` is one lane's, and `lane` an i32.
LLVMValueRef build_broadcast(const Widener *w, LLVMValueRef value);
LLVMValueRef build_get_lane(const Widener *w, LLVMTypeRef type, LLVMValueRef wide,
                            LLVMValueRef lane);
LLVMValueRef build_set_lane(const Widener *w, LLVMValueRef wide, LLVMValueRef value,
                            LLVMValueRef lane);
LLVMValueRef build_blend(const Widener *w, LLVMValueRef mask, LLVMValueRef on, LLVMValueRef off);
// Lane i holds first + i * stride, in bytes for a pointer.
LLVMValueRef build_run(const Widener *w, LLVMValueRef first, int64_t stride);

// Lane i gets the scalar in lane sources[i], in one instruction where can_permute says so.
bool can_permute(const Widener *w, int64_t lane_bytes);
LLVMValueRef build_permutation(const Widener *w, LLVMValueRef values, LLVMValueRef sources);

// An index of -1 gives poison. `second` may be NULL.
LLVMValueRef build_shuffle(const Code *code, LLVMValueRef first, LLVMValueRef second,
                           const int *indices, int count);
LLVMValueRef build_each_repeated(const Code *code, LLVMValueRef vector, int times);
// Of vectors that have one type.
LLVMValueRef build_concatenation(const Code *code, const LLVMValueRef *vectors, int count);

// As a vector even if it is NULL.
LLVMValueRef full_mask(const Widener *w, LLVMValueRef mask);
// A mask as an integer with a bit for each lane, and whether it has any lane or all.
LLVMValueRef build_mask_bits(const Widener *w, LLVMValueRef mask);
LLVMValueRef build_any(const Widener *w, LLVMValueRef mask);
LLVMValueRef build_all(const Widener *w, LLVMValueRef mask);
// What idle lanes hold may be poison, which this keeps out.
LLVMValueRef build_masked_condition(const Widener *w, LLVMValueRef mask, LLVMValueRef condition);
// The lanes that are active in any row.
LLVMValueRef build_union(const Widener *w, const LLVMValueRef *masks);

// A group's work-items share a thread, so its local memory needs no locks.
void lower_local_atomics(const Code *code, LLVMValueRef function);
