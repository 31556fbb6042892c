// A stencil's design. A block takes a tile of the box through several steps, in which errors creep
// in from the tile's edges; it keeps what lies inside that halo, so tiles overlap.
//
// On a GPU each thread holds a patch of the tile in registers. A tile is either held whole, or it
// marches: its rows stream through a pipeline that has a stage for each step and holds only the
// few rows that the next stage reads. A march has hardly any halo along its axis, and it loads and
// stores while it computes.

#pragma once

#include "analysis/stencil.h"
#include "schedule/setting.h"

enum { NO_MARCH = -1, MAX_MARCH_STEPS = 32 };

typedef struct StencilPlan StencilPlan;
struct StencilPlan {
    const Stencil *stencil;
    int steps; // in one launch
    int threads[MAX_AXES], cells[MAX_AXES];
    int halos[MAX_AXES][2];
    int resident;      // blocks on a processor
    int shared_copies; // of the edges: with two, one barrier does for each exchange

    int march_axis; // along which a patch is one cell thick
    int march_rows; // that a block keeps
    // Whole tiles take the first steps and the last, whose number is known only at run time.
    const StencilPlan *ends;
};

bool stencil_is_tiled(const Stencil *stencil, int axis);
int stencil_count_tiled(const Stencil *stencil);

// How many levels ahead of their use the coefficients that change are loaded.
int stencil_lookahead(const Stencil *stencil);

int stencil_threads(const StencilPlan *plan);
int stencil_cells(const StencilPlan *plan); // of a patch

// Along the last axis: the cells that are loaded, stored and kept or dropped together,
int stencil_chunk(const StencilPlan *plan);
// and whether neighbouring patches are in one warp.
bool stencil_shuffles(const StencilPlan *plan, const Target *target);

// Whether some cell of a patch needs shared memory for a tap.
bool stencil_shares(const StencilPlan *plan, const Target *target, const Tap *tap);

// In its turn n, a stage of a march has row n - delay, and the `window` rows before that.
typedef struct {
    int delay, window;
    bool is_read;
} MarchStage;

typedef struct {
    // By step and field. Those of the steps below 0 are loaded.
    MarchStage stages[MAX_LAG + MAX_MARCH_STEPS][MAX_FIELDS];
    int most_delay; // none is below 0
} Pipeline;

static inline MarchStage *pipeline_stage(Pipeline *pipeline, int step, int field)
{
    return &pipeline->stages[MAX_LAG + step][field];
}

void pipeline_build(Pipeline *pipeline, const StencilPlan *plan, const Target *target);

// How many turns old the row is that a tap reads in a stage.
int pipeline_age(Pipeline *pipeline, const StencilPlan *plan, const Tap *tap, int step, int field);

// The turns in one trip of a march's loop, which is also how far ahead it loads.
int march_unrolling(const StencilPlan *plan);
