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
    IrValue *stride; // in a stored level
} GridAxis;

// The levels that pass from launch to launch lie in two banks, which launches use in turn.
typedef struct {
    Lowering *l;
    IrBuilder *b;
    const StencilPlan *plan;
    const Stencil *stencil;
    GridAxis axes[MAX_AXES];
    IrValue *level_cells;
    IrValue *banks[MAX_FIELDS];
} Grid;

// One launch of steps.
typedef struct {
    IrValue *first_level, *step_count;
    IrValue *bank;               // that it reads; it writes the other
    IrValue *is_first, *is_last; // and so computes the starts, or the results, itself
} Leg;

// Where the cell that the axes are bound to lies in a field's banks.
IrValue *grid_address(const Grid *grid, int field, IrValue *bank, IrValue *lag);

// Stores the bound cell of a field that is an output, at the bound level, if it exists.
void grid_store_output(const Grid *grid, int field, IrValue *value, const Expr *exists);

// Runs the results at the bound cell, given its last levels by field and lag.
void grid_lower_cell_results(const Grid *grid, IrValue *values[MAX_FIELDS][MAX_LAG + 1]);

// The first cell of the block's tile along each axis, from the start of the box. Returns whether
// the tile lies in the interior.
IrValue *grid_place_tile(const Grid *grid, IrValue **origins);

// The index of the cell that stands for one at `offset` from the start of the box.
IrValue *grid_fold(const Grid *grid, int axis, IrValue *offset);

// The body of a launch, with a patch in each thread's registers.
void patch_lower_leg(const Grid *grid, const Leg *leg);
IrLaunch patch_launch(const StencilPlan *plan);
