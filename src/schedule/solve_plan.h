// Many recurrences over their own history, side by side in a CPU's vectors: the right-hand sides of
// a triangular solve, for one.
//
// A register tile holds the totals of a few times, its rows, for some vectors of sequences, its
// columns. It takes the terms of all earlier tiles as a matrix product would, and then works down
// its own rows.

#pragma once

#include "analysis/history.h"

enum { MAX_SOLVE_ROWS = 16, MAX_SOLVE_VECTORS = 4 };

typedef struct {
    const History *history; // with one recall, over all times from a fixed one on
    Loops batch;            // but for the columns
    Loop columns;           // at least a tile's
    int rows, vectors, lanes;
} SolvePlan;

static inline int solve_width(const SolvePlan *plan)
{
    return plan->vectors * plan->lanes;
}
