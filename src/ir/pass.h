// The passes, and the rewriter that most of them are built on. Each says whether it changed
// anything.

#pragma once

#include "ir/cursor.h"

bool opt_simplify(IrFunc *func);
bool lower_lanes(IrFunc *func);
bool lower_vectors(IrFunc *func);
bool lower_complex(IrFunc *func);
bool lower_halves(IrFunc *func);
bool opt_dead_code(IrFunc *func);
bool opt_clear_guards(IrFunc *func);
bool opt_share_remainders(IrFunc *func);
bool opt_hoist(IrFunc *func);
bool opt_cut_at_wraps(IrFunc *func);
bool opt_partial_totals(IrFunc *func);
bool opt_split_pairs(IrFunc *func);
bool opt_merge_accesses(IrFunc *func);
bool opt_reciprocals(IrFunc *func);
bool opt_delay_stores(IrFunc *func);
bool opt_defer_check(IrFunc *func);
bool lower_overwritten(IrFunc *func);
bool opt_decouple(IrFunc *func);
bool check_channels(IrFunc *func);
bool opt_flatten(IrFunc *func);

// Whether a value of a loop's body, or its index, may differ from trip to trip.
static inline bool ir_moves_with(const IrValue *value, const IrValue *loop)
{
    return value->level > loop->parent->level;
}

// Builds a function anew from its old instructions, so that all of them are simplified again.
typedef struct IrRewriter IrRewriter;

typedef struct {
    bool (*matches)(const IrFunc *func, const IrValue *old, void *data);
    // Builds what stands for a matching instruction, and returns its result if it has one. `args`
    // are what stands for its arguments.
    IrValue *(*replace)(IrRewriter *r, const IrValue *old, IrValue **args);
    void *data;
} IrRule;

struct IrRewriter {
    IrBuilder *b;
    IrRule rule;
    IrValue **copies; // by the old id
};

// Leaves the function alone, and returns false, if nothing matches.
bool ir_rewrite(IrFunc *func, IrRule rule);

// The same instruction on other arguments, with its blocks rewritten.
IrValue *ir_copy(IrRewriter *r, const IrValue *old, IrValue **args);
// Both rewrite at the cursor.
void ir_rewrite_value(IrRewriter *r, const IrValue *old);
void ir_rewrite_block(IrRewriter *r, const IrBlock *old);

// An allocation, a workspace or a view again, with each element as `parts` of type `part`.
IrValue *ir_copy_as_parts(IrRewriter *r, const IrValue *old, IrValue **args, Scalar part,
                          int parts);

// `index` in a type in which the indices of its neighbours do not wrap.
IrValue *ir_offset_index(IrBuilder *b, IrValue *index, int64_t scale, int64_t offset);
