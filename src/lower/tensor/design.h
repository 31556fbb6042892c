// What the pieces of a tensor-core design share while it is lowered, and the arithmetic of its
// tiles. schedule/tensor_plan.h describes the design.

#pragma once

#include "lower/contraction.h"
#include "schedule/tensor_plan.h"

enum {
    WARP_LANES = 32,
    SWIZZLE_ROWS = 8, // after which the permutation of chunks repeats
};

// A value for each of the plan's loops; NULL for those that it says nothing of.
typedef struct {
    IrValue *at[MAX_CONTRACTION_LOOPS];
} Point;

// An operand that is packed or measured ahead of the product, as a table of rows by lines.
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
    IrValue *block_room;                   // how many blocks of the product run at once
    IrValue *work_count;                   // the tiles, times the stretches of each
    IrValue *stretch_steps, *partial_sums; // if blocks share the depth
    IrValue *depth;                        // the terms in each sum
    Table tables[2];
    Guard guard;
} Design;

Design design_new(Lowering *l, const TensorPlan *plan);

// What a line holds of an operand, and what the tensor cores are given.
Scalar design_line_scalar(const Design *d, Side side);
Scalar design_core_scalar(const Design *d, Side side);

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

// Opens a loop, not to be unrolled, whose index is a U32 from 0 to below `count`.
IrValue *design_begin_count(const Design *d, const char *name, IrValue *count);

// Combines `x` over the lanes whose numbers differ only from the bit `first` to below the bit
// `end`.
IrValue *design_across_lanes(const Design *d, Op op, IrValue *x, int first, int end);

// Takes `flat` apart in row-major order. Entries whose count is NULL are passed over.
void design_unflatten(const Design *d, IrValue *flat, IrValue *const *counts, int rank,
                      IrValue **indices);

// Adds to `point` the first iteration of the `flat`th box of the loops in `boxes`.
void design_locate_box(const Design *d, const int *boxes, IrValue *flat, Point *point);

// What a block does at one time: a tile's steps, or a stretch of them. All are U32.
typedef struct {
    IrValue *number;
    IrValue *tile, *stretch;
    IrValue *first_step, *step_count;
} Work;

Work design_work(const Design *d, IrValue *number);

// The first iteration of a tile. Tiles that run at one time lie close together, and so share
// their operands in the L2 cache.
Point design_locate_tile(const Design *d, IrValue *tile);

// Whether finishing the tile may change anything.
IrValue *design_has_effect(const Design *d, Point corner);

// Moves `corner` to cell `base + extra` of its box, in row-major order and wrapping around. The
// two have no set bit in common, so that cells with one base are constant distances apart.
Point design_cell(const Design *d, const int *boxes, Point corner, IrValue *base, int extra);

// Whether a cell, or the whole box at a corner, lies within the extents of the loops in `boxes`.
IrValue *design_has_cell(const Design *d, const int *boxes, const Point *cell);
IrValue *design_has_box(const Design *d, const int *boxes, const Point *corner);

// The nearest cell that does lie within them.
Point design_clamp(const Design *d, const int *boxes, Point cell);

void design_bind(const Design *d, const Point *point);

// An operand's value at a cell, or zero beyond the extents of the loops in `boxes`.
IrValue *design_read(const Design *d, const Expr *value, const int *boxes, const Point *cell);

// The buffer that an access falls in, and its element, for the bound loops.
IrValue *design_locate_access(const Design *d, const Expr *access, IrValue **index);

// The bound cell's whole sum, or the contraction's fallback where that must replace it.
IrValue *design_mend(const Design *d, IrValue *sum);

// Runs the epilogue for a cell, given its sum in the accumulators' type.
void design_finish_cell(const Design *d, const Point *cell, IrValue *sum);
