// Strips of planes side by side in the lanes of a CPU's vectors.
//
// A strip is a few rows, which stay in registers while the columns go by. Only its last rows go
// through memory. A group's lanes hold the same strip of different planes, or else a chain: strips
// that follow one another down one plane, each a few columns behind the one above.

#pragma once

#include "schedule/mapping.h"
#include "schedule/plane_batch.h"

enum {
    MAX_STRIP_ROWS = 16,
    // In a chain. What a lane stores must reach the cache before the next one loads it, shifted.
    LANE_LAG = 4,
    // While planes run in 16 bits, their values are checked after this many columns, and rows.
    CHECKED_COLUMNS = 64,
    CHECKED_ROWS = 128,
    // Cores that share a group each make every strip's table, and take at least so many columns.
    MIN_LEG_COLUMNS = 256,
};

typedef struct {
    const Plane *plane;
    CellWork work; // a hoist is common if it is the same in all lanes
    int width;     // lanes in a group
    int strip_rows;
    bool is_chain;
    bool is_narrow; // planes are tried in 16 bits first
    // Or even in bytes. Those that overflow them then run in groups of half the width.
    const ByteRange *bytes;
    int row_symbol; // the hoist, below MAX_SYMBOLS, through which alone the table varies; or -1
} LockstepPlan;

// The rows that a group covers in one sweep.
static inline int lockstep_sweep_rows(const LockstepPlan *plan)
{
    return plan->strip_rows * (plan->is_chain ? plan->width : 1);
}

// Whether the lanes look different symbols up in the table, so that each fetches its own entries.
static inline bool lockstep_gathers(const LockstepPlan *plan)
{
    const CellWork *work = &plan->work;
    return work->table.symbol && !work->hoists.items[work->table.symbol_number].is_common;
}

// Whether some lanes may have a column at a step where others have none.
bool lockstep_is_ragged(const LockstepPlan *plan);

// Whether each cell has a read or a store of its own, which is staged.
bool lockstep_moves_cells(const LockstepPlan *plan);

// The steps for which the lanes stage that, or their entries of the table, at a time.
int lockstep_staged_steps(const LockstepPlan *plan);

// operand_direction along the steps.
int lockstep_direction(Job *job, const LockstepPlan *plan, const Setting *setting,
                       const Expr *access);
