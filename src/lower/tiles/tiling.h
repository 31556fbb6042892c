// What the two lowerings onto register tiles share: sides as flat ranges, the terms that matter,
// and the arithmetic of one cell. schedule/tiles_plan.h describes the design.

#pragma once

#include "lower/contraction.h"
#include "lower/span.h"
#include "schedule/tiles_plan.h"

// Every value here is the host's, and an INDEX.
typedef struct {
    Lowering *l;
    IrBuilder *b;
    const TilesPlan *plan;
    IrValue *extents[SIDE_DEPTH + 1][MAX_CONTRACTION_LOOPS]; // at least 1, so that they can divide
    IrValue *counts[SIDE_DEPTH + 1];                         // the iterations of a side
} Tiling;

// The indices of one side's loops.
typedef struct {
    IrValue *at[MAX_CONTRACTION_LOOPS];
} Place;

// A number, or a vector of them, as its real and imaginary parts. The second is NULL if it is real.
typedef struct {
    IrValue *of[2];
} Planes;

static inline IrValue *tiling_plus(const Tiling *t, IrValue *x, int64_t term)
{
    return ir_binary_int(t->b, OP_ADD, x, term);
}

static inline IrValue *tiling_times(const Tiling *t, IrValue *x, int64_t factor)
{
    return ir_binary_int(t->b, OP_MUL, x, factor);
}

// How many units it takes to cover a count.
static inline IrValue *tiling_cover(const Tiling *t, IrValue *count, int64_t unit)
{
    return ir_quotient_up(t->b, count, ir_index(t->b, unit));
}

Place tiling_locate(const Tiling *t, Side side, IrValue *flat);
void tiling_bind(const Tiling *t, Side side, Place place);
void tiling_bind_flat(const Tiling *t, Side side, IrValue *flat);

// The part of `depth` outside which no term matters to any of these cells of the bound batch. It
// may end before it begins. The other sides are left bound to anything.
Span tiling_needed_depth(const Tiling *t, Span rows, Span columns, Span depth);
// In the same way, the columns outside which no term of any step matters to these rows.
Span tiling_needed_columns(const Tiling *t, Span rows, Span columns);
// And whether the epilogue may change anything at one of them.
IrValue *tiling_has_effect(const Tiling *t, Span rows, Span columns);

typedef struct {
    IrValue *buffer, *offset;
} Element;

// Where an access falls at the bound indices.
Element tiling_element(const Tiling *t, const Expr *access);

// An operand at the bound indices, in the tiles' type.
IrValue *tiling_operand(const Tiling *t, const Expr *value);

Planes planes_of(const Tiling *t, IrValue *number);
IrValue *planes_join(const Tiling *t, Planes planes);

// Variables that hold the reduction's identity.
Planes tiling_new_sum(const Tiling *t, int lanes);
// Takes one more term into such variables. The operands are by Side.
void tiling_accumulate(const Tiling *t, Planes sum, const Planes operands[2]);

// Whether the contraction's fallback must replace a sum.
IrValue *tiling_is_spoilt(const Tiling *t, Planes sum);

// In host code, where the result is known to have a cell.
void tiles_lower_for_cores(const Tiling *t);
void tiles_lower_for_warps(const Tiling *t);
void tiles_lower_for_grid(const Tiling *t);
