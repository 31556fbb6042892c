// A stencil's design. A block takes a tile of the box through several steps, in which errors creep
// in from the tile's edges; it keeps what lies inside that halo, so tiles overlap. Each thread
// holds a patch of the tile in registers.

#pragma once

#include "analysis/stencil.h"
#include "schedule/setting.h"

typedef struct {
    const Stencil *stencil;
    int steps; // in one launch
    int threads[MAX_AXES], cells[MAX_AXES];
    int halos[MAX_AXES][2];
} StencilPlan;

// How many levels ahead of their use the coefficients that change are loaded.
int stencil_lookahead(const Stencil *stencil);

int stencil_threads(const StencilPlan *plan);
int stencil_cells(const StencilPlan *plan); // of a patch

// Along the last axis: the cells that are loaded, stored and kept or dropped together,
int stencil_chunk(const StencilPlan *plan);
// and whether neighbouring patches are in one warp.
bool stencil_shuffles(const StencilPlan *plan, const Target *target);
