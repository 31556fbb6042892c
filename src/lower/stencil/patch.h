// A thread's patch of a tile, and how it gets the cells around it from other threads.

#pragma once

#include "lower/stencil/grid.h"

typedef struct {
    int at[MAX_AXES];
} Cell;

// Cells are numbered in row-major order.
Cell patch_cell(const StencilPlan *plan, int number);
int patch_number(const StencilPlan *plan, Cell cell);

// The registers of a patch in one step: by field and lag, then by cell.
typedef IrValue **PatchLevels[MAX_FIELDS][MAX_LAG + 1];

// In each step threads publish the edges of their patches in shared memory. Along the last axis,
// neighbours within a warp shuffle instead.
typedef struct Exchange Exchange;

// Allocates what either update needs.
Exchange *exchange_new(const Grid *grid);

void exchange_begin_step(Exchange *x, PatchLevels *levels, IrValue *step);
// Comes before a field is computed, and may be a barrier.
void exchange_publish(Exchange *x, const Update *update, int field);
// A cell beyond the tile has any value.
IrValue *exchange_read(Exchange *x, const Tap *tap, int cell);
void exchange_end_step(Exchange *x);
