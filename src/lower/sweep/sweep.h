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

// A total while it is worked out, and afterwards.
typedef struct {
    IrValue *lanes[MAX_LANES];  // one for each of a thread's rows: a variable, and then its value
    IrValue *array;             // the same on a CPU, with an element for each lane
    IrValue *shares, *finished; // in the workspace
} Sum;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const SweepPlan *plan;
    int row_lanes, column_lanes, split;
    IrValue *units;        // the rows, in vectors
    Map sums;              // each total's Var to its Sum
    IrValue *unit, *share; // of this thread and block
    IrValue *first_row;

    // On a GPU.
    Team team;
    IrValue *is_own; // a thread past the last row repeats it, and stores nothing
    struct Slot *resident;

    // On a CPU.
    IrValue *rows; // of the unit
} Sweeper;

static inline Sum *sum_of_total(const Sweeper *s, const Total *total)
{
    return map_get(&s->sums, total->var);
}

// team.c

Team team_new(IrBuilder *b, int side, int size, bool is_across);

// Replaces each of a thread's values by that of its whole team, in an order that never varies.
// All threads of the block call it.
void team_combine(Lowering *l, const Team *team, Op op, IrValue **values, int count);

// sweep.c

// What a total is added up in.
Scalar sweep_accumulator(const Lowering *l, const Total *total);

// simd.c

void sweep_in_simd(Sweeper *s);
void sweep_cross_in_simd(Sweeper *first, Sweeper *second);

// transpose.c

void sweep_transpose(Lowering *l, const SweepPlan *plan);
