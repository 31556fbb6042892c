// What the pieces of planes in lockstep share; schedule/lockstep_plan.h describes the design.
//
// The code is scalar, in SIMD loops over a group's lanes. What it keeps between those loops lies
// in arrays with the lane innermost, which the C compiler keeps in vector registers where it can.

#pragma once

#include "lower/planes.h"
#include "schedule/lockstep_plan.h"

// `count` values for each lane; or for the whole group, if they are common to its planes.
typedef struct {
    IrValue *buffer;
    int width; // 1 if they are common
} Lanes;

// The host's values.
typedef struct {
    Planes planes;
    IrValue *column_count; // the most
    // For each block and column. Each is by whether the values are narrow.
    IrValue *borders[2][MAX_PLANE_VARIABLES];
    IrValue **step_hoists[2];
} Workspace;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const LockstepPlan *plan;
    const Plane *plane;
    const CellWork *work;
    const Workspace *workspace;
    bool is_narrow;
    bool is_ragged; // the planes' columns may differ in number

    IrValue *lane;       // while a loop over the lanes is open
    IrValue *real_count; // later lanes repeat the last plane, and store nothing
    Lanes indices, rows, columns;
    IrValue *most_rows, *most_columns;
    Lanes *hoists;                      // by hoist; of a PER_ROW one, each row of the strip
    IrValue *pairs;                     // the table, for every two symbols
    Lanes borders[MAX_PLANE_VARIABLES]; // by column, then how far above the strip
    Lanes spans[MAX_PLANE_SINKS];       // begin and end, along each axis
    Lanes totals[MAX_PLANE_SINKS];
    Lanes excess; // not 0 once a narrow value was out of range
} Group;

// group.c

Lanes group_new_lanes(const Group *g, const char *name, Scalar scalar, int64_t count,
                      bool is_common);
IrValue *group_get(const Group *g, Lanes lanes, IrValue *index);
void group_set(const Group *g, Lanes lanes, IrValue *index, IrValue *value); // which is converted
IrValue *group_get_at(const Group *g, Lanes lanes, int index);
void group_set_at(const Group *g, Lanes lanes, int index, IrValue *value);

// Opens a loop over the lanes, or over one if the work is common, and binds the lane's plane.
void group_begin_lanes(Group *g, bool is_common, bool is_simd);

// The types in which values are kept.
Scalar group_variable_scalar(const LockstepPlan *plan, bool is_narrow, int variable);
Scalar group_hoist_scalar(const LockstepPlan *plan, bool is_narrow, const Hoist *hoist);

// Notes a value that is too far from 0 to go on in 16 bits.
void group_check(const Group *g, IrValue *value);

// hoist.c

void group_hoist(Group *g);
void group_hoist_rows(Group *g, IrValue *first_row);
// Reads what is common to the lanes, ahead of their loop: by row and hoist, the value, or
// for the table its index, or NULL. `column` is
// NULL on the left edge, which like the top one needs only what is PER_PLANE.
IrValue **group_read_common(const Group *g, IrValue *column);
// Binds what is hoisted, for the open lane.
void group_bind_hoists(const Group *g, IrValue *const *common, int row, IrValue *column);

// strip.c: sweeps the top edge, or the strip from `first_row` on.
void strip_sweep(Group *g, IrValue *first_row, bool is_edge);
