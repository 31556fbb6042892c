// A thread's patch of a tile, and how it gets the cells around it from other threads.

#pragma once

#include "lower/stencil/grid.h"

typedef struct {
    int at[MAX_AXES];
} Cell;

// A value for each cell of a patch, in row-major order.
typedef IrValue **Sheet;

typedef struct Exchange Exchange;

// A tile's code is there twice: for the interior, and for the other tiles, where a cell beyond the
// box stands in for one inside it so that all its loads are valid.
typedef struct {
    const Grid *grid;
    Lowering *l;
    IrBuilder *b;
    const Leg *leg;
    const Stencil *stencil;
    const Update *update;
    bool is_interior;
    int cell_count;
    Exchange *exchange;
    IrValue *origins[MAX_AXES], *corners[MAX_AXES]; // of the tile, and of the patch within it
} Patch;

// Begins and ends the launch, and calls `lower_tile` for both kinds of tile.
void patch_launch(const Grid *grid, const Leg *leg, const char *name, void (*lower_tile)(Patch *p));

Cell patch_cell(const StencilPlan *plan, int number);
int patch_number(const StencilPlan *plan, Cell cell);
Sheet patch_sheet(const Patch *p);

// Binds the axes to a cell, or to the one that stands in for it.
void patch_bind(const Patch *p, int cell);
// The same for one expression, which needs no stand-in unless it loads or the axis wraps.
void patch_bind_for(const Patch *p, int cell, const Expr *expr);

// Visits the cells that the block keeps, with the axes bound. With `takes_padding`, the cells of a
// chunk that lie beyond the end of the box are visited too.
typedef void CellVisitor(const Patch *p, int cell, const void *data);
void patch_each_kept(const Patch *p, bool takes_padding, CellVisitor *visit, const void *data);

// From the bank that the launch reads, and to the one that it writes.
Sheet patch_load(const Patch *p, int field, int lag);
void patch_store(const Patch *p, int field, int lag, Sheet values);

// A coefficient is evaluated only at the first cell of those at which it has one value. A test
// takes a bit for each cell, in the first words of its sheet, since registers for predicates are
// few.
int patch_project(const Patch *p, const Coefficient *coefficient, int cell);
Sheet patch_evaluate(const Patch *p, const Coefficient *coefficient);
Sheet patch_pack(const Patch *p, const Coefficient *coefficient, Sheet values);
// For a test that a loop uses in every trip.
Sheet patch_hide(const Patch *p, const Coefficient *coefficient, Sheet packed);

// A field's next level, from a sheet for each tap and each coefficient of the update.
Sheet patch_compute(const Patch *p, int field, const Sheet *taps, const Sheet *coefficients);

// In each turn threads publish the edges of their patches in shared memory. Along the last axis,
// neighbours within a warp shuffle instead. Offsets along a march's axis are the caller's to
// follow.
Exchange *exchange_new(const Grid *grid);
void exchange_begin_turn(Exchange *x, IrValue *turn);
void exchange_publish(Exchange *x, const Tap *tap, Sheet sheet);
// A barrier, if anything has been published since the last.
void exchange_wait(Exchange *x);
// A cell beyond the tile has any value.
IrValue *exchange_read(Exchange *x, const Tap *tap, Sheet sheet, int cell);
void exchange_end_turn(Exchange *x);
