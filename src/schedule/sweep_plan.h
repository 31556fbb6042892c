// Sweeps on a GPU or a CPU. docs/streaming.md describes the designs and their schedules.

#pragma once

#include "analysis/sweep.h"
#include "schedule/panel.h"

enum { MAX_UNROLLED_ROWS = 8 }; // that a core takes along the memory at once

typedef struct {
    const Sweep *sweep;
    Spreads loops; // the rows, then the columns; there is at least one of each
    int row_count;
    // The last row and the last column are tiled. So is `outer`, the first of several columns.
    Spread *row, *column, *outer;
    bool is_across;     // neighbouring threads, and a thread's vector, lie across the rows
    bool is_ordered;    // one thread adds a row's terms, in the written order
    bool follows_rival; // see sweep_lead.c
    bool is_gathered;   // its main read is of rows that the data pick
    bool is_resident;   // a block's first tile stays in registers; a row's blocks are a cluster
    int rows_ahead;     // to the row that a cluster prefetches, or 0
    Taps streamed;      // the taps that move with every loop; the others mostly hit the cache
    PanelPlan *panel;   // for a transposition, which uses nothing else here but `sweep`

    // On a CPU.
    Exprs limits;      // linear in the last row and column; it has no point where one is below 0
    bool crosses_next; // each row of one of the two is a column of the other, and they run together
} SweepPlan;

typedef struct {
    Tensors scratch;
    LIST(SweepPlan *) sweeps;
} SweepPlans;

// The threads, and the blocks, that share a row.
static inline int sweep_shared_by(const SweepPlan *plan, Level level)
{
    return plan->column->by[level] * (plan->outer ? plan->outer->by[level] : 1);
}

// Whether its rows run along the memory, and are few enough elements for a compiler to write out.
static inline bool sweep_has_fixed_columns(const Context *c, const SweepPlan *plan)
{
    enum { MAX_TRIPS = 15 };
    return !plan->is_across &&
           spreads_are_fixed(c, plan->row + 1, (int)(plan->column - plan->row), MAX_TRIPS);
}

// sweep_lead.c

bool sweep_has_better_rival(const Context *c, const Sweep *sweep); // at this call
// NULL if nothing is read or written by the columns. It sets `streamed` and `is_gathered`.
const Expr *sweep_find_lead(const Context *c, SweepPlan *plan);

// sweep_choose.c

// Sets the loops' numbers for the sizes of this call.
void sweep_choose(const Context *c, SweepPlan *plan);
int sweep_count_rows_ahead(const SweepPlan *plan); // given the numbers
void sweep_choose_simd(const Context *c, SweepPlan *plan);
// Decides whether two sweeps that can cross do so, and changes their numbers to suit.
bool sweep_choose_crossing(const Context *c, SweepPlan *along, SweepPlan *across);
void sweep_choose_panel(const Context *c, const SweepPlan *plan, Spread *across, Spread *along);

// sweep_cores.c

// Sets `limits` for a reduction, and takes what they say out of its sweep and its last column.
void sweep_find_limits(const Context *c, SweepPlan *plan);
// Whether all rows of a reduction have the same columns.
bool sweep_is_box(const SweepPlan *plan);
bool sweeps_can_cross(Job *job, const SweepPlan *first, const SweepPlan *second);
