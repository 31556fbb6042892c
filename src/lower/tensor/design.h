// What the pieces of a tensor-core design share while it is lowered, and the arithmetic of its
// tiles. schedule/tensor_plan.h describes the design.

#pragma once

#include "lower/contraction.h"
#include "schedule/tensor_plan.h"

enum {
    WARP_LANES = 32,
    CHUNK_BYTES = 16, // a line is eight chunks, which the swizzle permutes
    SWIZZLE_ROWS = 8, // after which the permutation repeats
};

// A value for each of the plan's loops; NULL for those that it says nothing of.
typedef struct {
    IrValue *at[MAX_CONTRACTION_LOOPS];
} Point;

// An operand that is not direct, as a table of rows by lines.
typedef struct {
    IrValue *axis_extents[MAX_CONTRACTION_LOOPS];
    IrValue *row_count, *line_count;
    IrValue *lines; // FEED_PACKED: line l of row r is the (l * row_count + r)th
} Table;

// The split's state in the workspace; see split.h.
typedef struct {
    IrValue *records[2], *record_counts[2]; // by Side
    IrValue *counters;
    IrValue *doubts;
} Guard;

// Every value here is the host's, and an INDEX.
typedef struct {
    Lowering *l;
    IrBuilder *b;
    const TensorPlan *plan;
    int boxes[SIDE_DEPTH + 1][MAX_CONTRACTION_LOOPS]; // by Side; 0 for the loops of other sides
    IrValue *extents[MAX_CONTRACTION_LOOPS];          // at least 0
    IrValue *box_counts[MAX_CONTRACTION_LOOPS];
    IrValue *side_counts[SIDE_DEPTH + 1]; // tiles, or for the depth steps
    IrValue *tile_count;
    IrValue *depth; // the terms in each sum
    Table tables[2];
    Guard guard;
} Design;

Design design_new(Lowering *l, const TensorPlan *plan);

// What a line holds of an operand: f16 for the split.
Scalar design_line_scalar(const Design *d, Side side);

// Small counts and shared addresses are worked out in 32 bits, which is several times quicker.
static inline IrValue *design_u32(const Design *d, IrValue *x)
{
    return ir_convert(d->b, SCALAR_U32, x);
}

static inline IrValue *design_times(const Design *d, IrValue *x, int64_t factor)
{
    return ir_binary_int(d->b, OP_MUL, x, factor);
}

static inline IrValue *design_plus(const Design *d, IrValue *x, int64_t term)
{
    return ir_binary_int(d->b, OP_ADD, x, term);
}

// (x / unit) % count, of a value that is at least 0. A count of 0 takes no remainder.
IrValue *design_digit(const Design *d, IrValue *x, int64_t unit, int64_t count);

// Takes `flat` apart in row-major order. Entries whose count is NULL are passed over.
void design_unflatten(const Design *d, IrValue *flat, IrValue *const *counts, int rank,
                      IrValue **indices);

// Adds to `point` the first iteration of the `flat`th box of the loops in `boxes`.
void design_locate_box(const Design *d, const int *boxes, IrValue *flat, Point *point);

// The first iteration of a tile. Tiles that run at one time lie close together, and so share
// their operands in the L2 cache.
Point design_locate_tile(const Design *d, IrValue *tile);

// Moves `corner` to cell `base + extra` of its box, in row-major order and wrapping around. The
// two have no set bit in common, so that cells with one base are constant distances apart.
Point design_cell(const Design *d, const int *boxes, Point corner, IrValue *base, int extra);

// Whether a cell, or the whole box at a corner, lies within the extents of the loops in `boxes`.
IrValue *design_has_cell(const Design *d, const int *boxes, const Point *cell);
IrValue *design_has_box(const Design *d, const int *boxes, const Point *corner);

// The nearest cell that does lie within them.
Point design_clamp(const Design *d, const int *boxes, Point cell);

void design_bind(const Design *d, const Point *point);

// Runs the epilogue for the bound cell, given its sum in the accumulators' type.
void design_finish_cell(const Design *d, IrValue *sum);
