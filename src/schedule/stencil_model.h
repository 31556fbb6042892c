// A small model of the time that a stencil's design takes on a GPU.

#pragma once

#include "schedule/stencil_plan.h"

enum { MAX_STENCIL_THREADS = 512 };

// What one cell costs.
typedef struct {
    double operations;
    double registers;               // in a whole tile
    double state_bytes;             // that a launch loads, and then stores
    double fixed_bytes, step_bytes; // that a launch also loads, and that each step moves
    int fixed_words;
    int exchanged_words[MAX_AXES]; // of the levels that are read at an offset along each
    int shared_words;              // of those read at any offset
} CellCost;

typedef struct {
    const Target *target;
    CellCost cell;
    double extents[MAX_AXES], step_count;
    bool is_wished; // the user has set the steps, and accepts a slower compilation
} StencilModel;

// `sizes` may be NULL, for a large problem.
StencilModel stencil_model_new(const Stencil *stencil, const Target *target, const Map *sizes);

// Sets how many blocks are resident and how many copies of the edges they have. Returns the cycles
// of the whole run, which are infinite if the design does not fit or its halos leave nothing.
double stencil_model_fit(const StencilModel *model, StencilPlan *plan);
