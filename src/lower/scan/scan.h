// The pieces of a scan's lowering.

#pragma once

#include "lower/panel.h"
#include "schedule/scan_plan.h"

typedef struct {
    IrValue *at[MAX_STATES];
} States;

// What passes between the blocks and launches of a scan that is parallel in time. A sequence is
// numbered by its group and its place across the panel.
typedef struct {
    Lowering *l;
    const ScanPlan *plan;
    IrValue *tiles, *sequences;
    // The rest is for a scan whose composition may stray; see repair.c.
    IrValue *alarm;    // one U64, which is set if it has in any sequence
    IrValue *marks;    // by sequence: 0, or LAST_MARK less the first run after which it has
    IrValue *failures; // by sequence: set if a guess did not hold either
    IrValue *tried;    // by sequence: how many parts of it have been through the guess
    IrValue *kept;     // by sequence and tile: the true states after that tile's first such run
} Board;

#define LAST_MARK INT64_MAX

// scan.c

// Works out the signals at the bound point, binds them, and moves the states on.
void scan_step(Lowering *l, const Scan *scan, States *states, IrValue *is_live);
States states_of(IrBuilder *b, const Scan *scan, Value value);
States states_declare(IrBuilder *b, const Scan *scan, States initial); // as variables
States states_get(IrBuilder *b, const Scan *scan, States variables);
void states_set(IrBuilder *b, const Scan *scan, States variables, States values);

// parallel.c

void scan_launch_parallel(Lowering *l, const ScanPlan *plan);

// repair.c

// The larger part of a number, without its sign.
IrValue *repair_magnitude(IrBuilder *b, IrValue *x);
// Whether both are NaN, or they are the same, or closer than `slack` if that is not NULL.
IrValue *repair_agree(IrBuilder *b, IrValue *x, IrValue *y, IrValue *slack);
IrValue *repair_kept_place(const Board *board, IrValue *sequence, IrValue *tile, int state);
void repair_launch(const Board *board);
