// What the pieces of planes in lockstep share; schedule/lockstep_plan.h describes the design.
//
// The code is scalar, in SIMD loops over a group's lanes. What it keeps between those loops lies
// in arrays with the lane innermost. At each step a lane takes the column of that number, less its
// lag if it is in a chain.

#pragma once

#include "lower/planes.h"
#include "lower/span.h"
#include "schedule/lockstep_plan.h"

enum { LINE_BYTES = 64 };

// Numbered values for each lane, at `index * pitch + lane * lane_pitch`.
typedef struct {
    IrValue *buffer;
    int pitch;
    int lane_pitch; // 0 if they are common to the lanes
} Lanes;

// What each cell reads or stores, for some steps.
typedef struct {
    Lanes cells; // by step, then row
    Lanes lines; // one row of each lane, as it lies in memory
} Staging;

// The steps of a strip that are staged together.
typedef struct {
    IrValue *first_row;
    Span steps;
    IrValue *end_step; // of the strip
} Stretch;

// See relay.c.
typedef struct {
    IrValue *legs;     // of each group
    IrValue *counters; // for each item, the strips that it has handed on
    IrValue *batons;   // for each item and strip
    IrValue *strips;
    int64_t baton_bytes;
} Relay;

// The host's values.
typedef struct {
    Planes planes;
    Relay relay;
    IrValue *column_count; // the most
    IrValue *step_count;   // that have hoists: a chain's run past both ends of the columns
    // For each block and column. Each is by whether the values are narrow.
    IrValue *borders[2][MAX_PLANE_VARIABLES];
    IrValue **step_hoists[2];
    IrValue *are_left; // in bytes: whether each plane, in their order, must run again
} Workspace;

typedef struct {
    IrValue *symbols, *symbol_count; // those that the steps have
    IrValue *pairs;                  // the entry for every two symbols
    Lanes entries;                   // by symbol and row
} StripTable;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const LockstepPlan *plan;
    const Plane *plane;
    const CellWork *work;
    const Workspace *workspace;
    bool is_narrow;
    int width; // 1 for what a chain does once for its plane

    IrValue *lane;       // while a loop over the lanes is open
    IrValue *real_count; // later lanes repeat the last plane, and store nothing
    IrValue *place;      // of the first lane's plane among all, in their order
    Lanes indices, rows, columns;
    IrValue *most_rows, *most_columns, *least_columns;
    IrValue *item; // numbers the legs of all groups
    Span leg;      // the inner columns that this block sweeps
    IrValue *is_first_leg, *is_last_leg;
    Lanes *hoists;           // by hoist: each row of the strip, each step, or each staged cell
    Staging *reads, *stores; // by hoist and by store, for those that are staged
    StripTable table;
    Lanes borders[MAX_PLANE_VARIABLES]; // by column, then how far above the strip
    Lanes spans[MAX_PLANE_SINKS];       // begin and end, along each axis
    Lanes totals[MAX_PLANE_SINKS];
    // A lane's narrow values have been exact if they have left the room that is needed, which is a
    // variable: in bytes, the table's largest entry.
    Lanes room;
    IrValue *needed_room;
} Group;

// group.c

Lanes group_lanes_of(const Group *g, IrValue *buffer, bool is_common);
Lanes group_new_lanes(const Group *g, const char *name, Scalar scalar, int64_t count,
                      bool is_common);
IrValue *group_element(const Group *g, Lanes lanes, IrValue *index);
IrValue *group_get(const Group *g, Lanes lanes, IrValue *index);
void group_set(const Group *g, Lanes lanes, IrValue *index, IrValue *value); // which is converted
IrValue *group_get_at(const Group *g, Lanes lanes, int index);
void group_set_at(const Group *g, Lanes lanes, int index, IrValue *value);
void group_clear(Group *g, Lanes lanes, int count);
IrValue *group_view(const Group *g, IrValue *buffer, IrValue *element);

// Opens a loop over the lanes, or over one if the work is common, and binds the lane's plane.
void group_begin_lanes(Group *g, bool is_common, bool is_simd);
// Opens a loop from 0, which stays rolled.
IrValue *group_begin_count(const Group *g, const char *name, IrValue *count);

// The open lane's coordinates, given those of the first.
IrValue *group_row(const Group *g, IrValue *row);
IrValue *group_column(const Group *g, IrValue *step);

// The types in which values are kept.
Scalar group_variable_scalar(const LockstepPlan *plan, bool is_narrow, int variable);
Scalar group_hoist_scalar(const LockstepPlan *plan, bool is_narrow, const Hoist *hoist);

// narrow.c

Scalar narrow_scalar(const LockstepPlan *plan);
// An inner cell's variable, from each of the plane's neighbours. All are as they are held.
IrValue *narrow_evaluate(const Group *g, IrValue *const *held, int variable);
IrValue *narrow_hold_edge(const Group *g, int variable, IrValue *value); // and checks it
// These three also serve a group that is not narrow.
IrValue *narrow_restore(const Group *g, int variable, IrValue *held);
IrValue *narrow_hold_entry(const Group *g, IrValue *entry);
IrValue *narrow_restore_entry(const Group *g, IrValue *held);

void narrow_begin(Group *g);
// In 16 bits, notes a held value that is too far from 0 to go on; or any in a span of an array.
void narrow_check(const Group *g, IrValue *held);
void narrow_check_all(Group *g, Lanes lanes, Span span);
void narrow_check_peak(const Group *g, IrValue *peak); // in bytes: a variable's, restored
IrValue *narrow_is_exact(const Group *g);              // the open lane
IrValue *narrow_count_exact(Group *g);

// hoist.c

// Where the cells of a step find what is hoisted.
typedef struct {
    IrValue *step;   // NULL on the edges, which need only what is PER_PLANE
    IrValue *staged; // its place among the staged steps
    IrValue **common;
} Lookup;

void group_hoist(Group *g);
void group_hoist_rows(Group *g, IrValue *first_row);
bool group_stages(const Group *g);
void group_stage(Group *g, const Stretch *stretch);
// Reads what is common to the lanes, ahead of their loop.
Lookup group_begin_lookup(const Group *g, IrValue *step, IrValue *staged);
// These two bind hoists for the open lane: all of a cell's, or one from an index.
void group_bind_hoists(const Group *g, const Lookup *lookup, int row);
void group_bind_hoist(const Group *g, int number, IrValue *index);

// stage.c

Staging stage_new(Group *g, const char *name, Scalar scalar);
IrValue *stage_index(const Group *g, IrValue *staged, IrValue *row); // in its cells
void stage_read(Group *g, const Staging *stage, const Hoist *hoist, const Stretch *stretch);
void stage_store(Group *g, const Staging *stage, const Stmt *store, const Stretch *stretch);

// table.c

void table_begin(Group *g);
void table_note_symbol(const Group *g, IrValue *symbol);
void table_fill_pairs(Group *g);
void table_fill(Group *g);
void table_stage(const Group *g, IrValue *symbol, IrValue *staged); // for the open lane
// Of a row's entry in `hoists[table.number]`. `place` is the symbol, or the place where it is
// staged.
IrValue *table_index(const Group *g, IrValue *place, int row);

// chain.c: the last rows of each lane's strip, on their way to the next lane.

typedef struct {
    Lanes above[MAX_PLANE_VARIABLES], below[MAX_PLANE_VARIABLES]; // as a group's borders
} Links;

// The links' column that a step reads, and that it writes. A NULL step is the left edge, which the
// lanes take in turn.
IrValue *chain_slot(const Group *g, IrValue *step, bool is_written);
Links chain_begin(Group *g);
void chain_end_step(const Group *g, const Links *links, IrValue *step);
void chain_check(Group *g, const Links *links);

// relay.c

static inline bool relay_serves(const LockstepPlan *plan)
{
    return !plan->is_chain && !plan->bytes;
}

// These two are for host code.
IrValue *relay_count_legs(Lowering *l, const LockstepPlan *plan, IrValue *groups, IrValue *columns);
void relay_prepare(Lowering *l, const LockstepPlan *plan, Relay *relay, IrValue *blocks);

IrValue *relay_first_item(IrBuilder *b, const Relay *relay); // of this block
void relay_take_leg(Group *g, IrValue *leg, IrValue *legs);
// Hands a strip's arrays to the next leg, or waits for those of the one before.
void relay_pass(Group *g, IrValue *first_row, const Lanes *kept, int count, bool is_handing);

// strip.c: sweeps the top edge, or the strips from `first_row` on.
void strip_sweep(Group *g, IrValue *first_row, bool is_edge);
