// The pieces of a sweep's lowering.

#pragma once

#include "lower/fetch.h"
#include "schedule/sweep_plan.h"

// A block's threads, as a grid of rows by the teams that share each row.
typedef struct {
    int side, size; // the rows, and the threads of a team
    bool is_across; // neighbouring threads are in different teams
    IrValue *row, *member;
} Team;

// team.c

Team team_new(IrBuilder *b, int side, int size, bool is_across);

// Replaces each of a thread's values by that of its whole team, in an order that never varies.
// All threads of the block call it.
void team_combine(Lowering *l, const Team *team, Op op, IrValue **values, int count);

// sweep.c

// From each total's Var to so many zeroed bytes of its own.
Map sweep_map_totals(Job *job, const Sweep *sweep, size_t bytes);
// What a total is added up in.
Scalar sweep_accumulator(const Lowering *l, const Total *total);

// simd.c

void sweep_in_simd(Lowering *l, const SweepPlan *plan);

// transpose.c

void sweep_transpose(Lowering *l, const SweepPlan *plan);
