// What the lowerings of contractions share.

#pragma once

#include "analysis/part.h"
#include "lower/lowering.h"
#include "lower/span.h"

// Takes `flat` apart in row-major order, dividing in its own type. Entries whose count is NULL are
// passed over.
void lower_unflatten(Lowering *l, IrValue *flat, IrValue *const *counts, int rank,
                     IrValue **indices);

// The part of `depth` outside which no term matters to a box of cells. It may end before it begins.
// `spans` maps the indices of the box's loops to their Spans, and leaves them bound to anything.
// `along` is the loop that `depth` counts, or NULL if it counts several, which `spans` then has.
Span lower_needed_depth(Lowering *l, const Contraction *contraction, const Map *spans,
                        const Var *along, Span depth);

// Element-wise work on so many lanes, which each of its Vars has or else shares. What it does to
// vectors must be operations that op_has_simd.
IrValue *lower_in_lanes(Lowering *l, const Expr *term, int lanes);

// Runs the epilogue for the bound cell, given its sum in the accumulators' type.
void lower_epilogue(Lowering *l, const Contraction *contraction, IrValue *sum);

// Whether the epilogue may change anything in such a box.
IrValue *lower_has_effect(Lowering *l, const Contraction *contraction, const Map *spans);
