// What the parts of a stencil's lowering share: the box, its tiles, and the levels in global
// memory.

#pragma once

#include "lower/nest_index.h"
#include "schedule/stencil_plan.h"

// An axis at run time. Where one tile holds all of it, there is no halo.
typedef struct {
    IrValue *begin, *extent;
    IrValue *low_halo, *inner; // the cells that a tile drops at its start, and that it keeps
    IrValue *tile_count;
    int first_touched; // the cells that a block may read or compute, from its tile's start
    IrValue *end_touched;
    IrValue *stride; // in a stored level
} GridAxis;

// The levels that pass from launch to launch lie in two banks, which launches use in turn.
typedef struct {
    Lowering *l;
    IrBuilder *b;
    const StencilPlan *plan;
    const Stencil *stencil;
    GridAxis axes[MAX_AXES];
    IrValue *tile_count, *level_cells;
    IrValue *is_whole;                // no tile has a halo, so that one launch can take every step
    IrValue *first_turn, *trip_count; // of a march
    IrValue *banks[MAX_FIELDS];
} Grid;

// One launch of steps.
typedef struct {
    IrValue *first_level, *step_count;
    IrValue *bank;               // that it reads; it writes the other
    IrValue *is_first, *is_last; // and so computes the starts, or the results, itself
} Leg;

// Without its banks, and with a march's axis still to be cut.
Grid grid_new(Lowering *l, const StencilPlan *plan);

IrValue *grid_lower_bound(const Grid *grid, const Expr *bound);
// Its loops' indices are bound.
void grid_lower_step(const Grid *grid, const Step *step);

// A bank as the level `next` finds it.
typedef struct {
    const Grid *grid;
    IrValue *bank, *next;
    bool holds_outputs;
} BankReader;

// A Storage's load, whose data is a BankReader.
IrValue *grid_read_bank(Lowering *l, const Expr *access, IrValue *const *indices, void *data);

// A field's type in memory that is read before it is written. A bool there could be any byte, which
// would undo the tests that keep a spoiled cell from becoming a stray subscript.
static inline Type scratch_type(const Field *field)
{
    return field->tensor->type.scalar == SCALAR_BOOL ? TYPE(U8) : field->tensor->type;
}

// Where the cell that the axes are bound to lies in a field's banks.
IrValue *grid_address(const Grid *grid, int field, IrValue *bank, IrValue *lag);

// Stores the bound cell of a field that is an output, at the bound level, if it exists.
void grid_store_output(const Grid *grid, int field, IrValue *value, const Expr *exists);

// Runs the results at the bound cell, given its last levels by field and lag.
void grid_lower_cell_results(const Grid *grid, IrValue *values[MAX_FIELDS][MAX_LAG + 1]);

// The first cell of the block's tile along each axis, from the start of the box. Returns whether
// the tile lies in the interior.
IrValue *grid_place_tile(const Grid *grid, IrValue **origins);

// Whether the offsets from `begin` up to `end` lie in the interior along an axis.
IrValue *grid_is_interior(const Grid *grid, int axis, IrValue *begin, IrValue *end);

// Binds an axis to an offset from the start of the box, or to the cell that stands in for it.
void grid_bind(const Grid *grid, int axis, IrValue *offset, bool is_in_box);
void grid_bind_level(const Grid *grid, const Leg *leg, IrValue *step);

// The launch of a leg in each design.
void tile_lower_leg(const Grid *grid, const Leg *leg);
void march_lower_leg(const Grid *grid, const Leg *leg);
void cache_lower_leg(const Grid *grid, const Leg *leg);

// Cuts a march's axis into pieces.
void march_measure(Grid *grid);
