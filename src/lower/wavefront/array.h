// What the pieces of a wavefront share while it is lowered. schedule/wavefront_plan.h describes it.
//
// Row 0 and column 0 of a plane are its edges. The strips cover rows 1 and up, and a lane's rows
// are numbered from 0 within it; those below 0 are the halo that it gets from the lane above.

#pragma once

#include "lower/planes.h"
#include "schedule/wavefront_plan.h"

enum { HALO = MAX_PLANE_DISTANCE, WINDOW_ROWS = HALO + MAX_LANE_ROWS };

// What the host sets up.
typedef struct {
    Planes planes;
    IrValue *chunk_count; // blocks' worth of the last batch loop
    IrValue *item_count;  // a chunk of planes each, or in a relay one strip of a plane
    IrValue *strip_count, *column_count; // the most
    IrValue *counters; // the next item, and in a relay how many columns each has finished
    // The last rows of a strip: a record for each warp, column and array, in that order, so that a
    // warp's step writes one stretch of memory. In a relay a plane takes the place of the warp.
    IrValue *borders;
    int border_words, warp_arrays;
    IrValue *relayed[MAX_PLANE_SINKS]; // each item's total so far
    IrValue *step_records; // for each block and column, the words of what its planes share
    int step_words;
} Batch;

// One of the planes that an array is working on.
typedef struct {
    IrValue *index;                    // of the innermost batch loop, or NULL
    IrValue *is_real;                  // else it repeats the last plane, and stores nothing
    IrValue *rows, *columns;           // edges included; there are no columns without rows
    IrValue *steps;                    // `columns`, or 0 in a strip that lies past its rows
    IrValue **hoists[MAX_LANE_ROWS];   // by row and hoist; row 0 also has those that follow no row
    IrValue **entries;                 // by row: the table's in this step, as it holds them
    IrValue *totals[MAX_PLANE_SINKS];  // variables: the lane's share of each sink
    IrValue *running[MAX_PLANE_SINKS]; // variables: of a sink that takes one row, in this strip
    IrValue *single_rows[MAX_PLANE_SINKS]; // which of a lane's rows that would be
} Half;

// A lane's values, by variable, HALO + row, and steps back.
typedef struct {
    IrValue *at[MAX_PLANE_VARIABLES][WINDOW_ROWS][MAX_PLANE_DISTANCE + 1];
} Window;

// The buffers are in shared memory; see table.c.
typedef struct {
    IrValue *entries, *slot_count;
    IrValue *slots, *symbols, *tally; // of an open alphabet: by symbol, by slot, and how many
    IrValue *is_crowded;
} Table;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const WavefrontPlan *plan;
    const Plane *plane;
    const CellWork *work;
    const Batch *batch;

    IrValue *lane, *array; // in the array; in the block
    IrValue *item;
    IrValue *border;       // the batch's, from this array's first record on
    IrValue **shared_rows; // by hoist; NULL for one that is not in shared memory
    bool shares_rows;
    Table table;
    IrValue *has_overflowed; // in shared memory: some plane must run again as it is written

    bool is_narrow; // each value is two planes' as biased 16-bit halves
    int half_count;
    Half halves[2];
    IrValue *excess; // a variable, with the top bit of a half set once a value was out of range

    IrValue *strip, *first_row; // the latter in the plane, of the lane's row 0
    Window *state;              // variables
    IrValue *row_totals[MAX_PLANE_SINKS][1 + MAX_LANE_ROWS]; // variables, from the top edge on
    int beat; // which of a pair of steady steps is being lowered
    // A sink of one row, or -1; and while steps are lowered, the rows among which it is known to
    // be.
    int pinned_sink, pinned_begin, pinned_end;
} Array;

// Each halo row that some cell reads: of the variable `v`, and `up` rows above the lane's first.
#define each_halo_row(a, v, up)                                                                    \
    for (int v = 0; v < (a)->plane->variable_count; v++)                                           \
        for (int up = 1; up <= (a)->work->rows_back[v]; up++)

// array.c

static inline IrValue *array_plus(const Array *a, IrValue *x, int64_t term)
{
    return ir_binary_int(a->b, OP_ADD, x, term);
}

static inline IrValue *array_and(const Array *a, IrValue *x, IrValue *y)
{
    return ir_binary(a->b, OP_AND, x, y);
}

// How many halo rows a variable has, and how many columns of it stay from one step to the next.
int array_halo_rows(const Array *a, int variable);
int array_kept_columns(const Array *a, int variable);

IrValue *array_held_zero(const Array *a, int variable);
IrValue *array_border_at(const Array *a, IrValue *column);

// `is_careful` asks for lower_carefully.
IrValue *array_evaluate(const Array *a, const Expr *expr, bool is_careful);

// Binds the batch, and what is hoisted for one plane and row.
void array_bind_half(const Array *a, int half, int row);
// Also binds a cell's coordinates, and its neighbours in their own types. Row -1 is the top edge.
void array_bind_cell(const Array *a, const Window *window, int half, int row, IrValue *column);

// Whether a row is one of the plane's, and this lane's to account for.
IrValue *array_has_row(const Array *a, int half, int row);

// The value of the lane above, or of the lane whose number differs by those bits.
IrValue *array_from_above(const Array *a, IrValue *value);
IrValue *array_from_partner(const Array *a, IrValue *value, int bits);

// pair.c

IrValue *pair_constant(const Array *a, int64_t value);
IrValue *pair_plus(const Array *a, IrValue *held, int64_t term);
// A pair of the value and 0; and the sum of a pair and that of 0 and the value.
IrValue *pair_low(const Array *a, IrValue *value);
IrValue *pair_add_high(const Array *a, IrValue *held, IrValue *value);
// A variable's value for each half as the array holds it; packing notes any that is out of range.
IrValue *pair_pack(const Array *a, int variable, IrValue *const *values);
IrValue *pair_unpack(const Array *a, int variable, IrValue *held, int half);
// Takes each half from `fresh` where its condition holds, and else from `old`.
IrValue *pair_choose(const Array *a, IrValue *const *conditions, IrValue *fresh, IrValue *old);
IrValue *pair_extreme(const Array *a, Op op, IrValue *x, IrValue *y);
void pair_check(const Array *a, IrValue *held);

// pair_cell.c
IrValue *pair_evaluate(const Array *a, const Window *window, int row, IrValue *column,
                       int variable);

// hoist.c

void hoist_new_memory(Array *a);
void hoist_for_planes(Array *a);
void hoist_for_strip(Array *a); // by all threads of the block
// Binds what the block shares of one of the lane's rows.
void hoist_bind_shared_row(const Array *a, IrValue *row);

// table.c

void table_new(Array *a);
void table_find_alphabet(Array *a);                               // by all threads of the block
void table_fill_row(const Array *a, IrValue *lane, IrValue *row); // which is bound
void table_look_up(const Array *a, int half, bool is_steady);

// record.c

void record_store(IrBuilder *b, IrValue *records, IrValue *at, const IrValues *values);
IrValue *record_load(IrBuilder *b, IrValue *records, IrValue **at, Type type); // and moves on

// intake.c

typedef struct {
    IrValue **values; // some are NULL
    int count;
} Intake;

// Where the column is known to lie.
typedef enum { IN_ALL_PLANES, ANYWHERE, AT_LEFT_EDGE } Care;

void intake_share_steps(const Array *a); // by all threads of the block, before any step
Intake intake_fetch(const Array *a, IrValue *column, Care care);
IrValue **intake_hoist(const Array *a, const Intake *intake, int half, int number);
IrValue **intake_border(const Array *a, const Intake *intake, int variable, int up);
// An intake goes into new variables, comes out of them, and is replaced.
Intake intake_hold(const Array *a, const Intake *fetched);
Intake intake_release(const Array *a, const Intake *held);
void intake_refill(const Array *a, const Intake *held, const Intake *fetched);

// sink.c

void sink_begin_planes(Array *a);
void sink_begin_strip(Array *a);
// `are_active` says for each half whether it has this column; NULL if all have, and it is not 0.
void sink_take_column(const Array *a, const Window *window, IrValue *column,
                      IrValue *const *are_active);
void sink_end_strip(const Array *a);
// Combines the lanes' totals, and runs the plane's ending where `is_final` holds. Returns that,
// less the planes whose scaled results cannot be trusted.
IrValue *sink_end_planes(const Array *a, IrValue *is_final);

// step.c

void step_new_state(Array *a);
Window *step_read_state(const Array *a, int age); // as the columns `age` steps back and before
void step_check_state(const Array *a);
void step_left_edge(Array *a);
// In a steady step every lane of the warp has an inner column of each of its planes.
// Its intake is fetched ahead; that of any other step is NULL.
void step_once(Array *a, IrValue *column, const Intake *ahead);

// sweep.c: all strips of the bound halves, or in a relay the one strip `a->strip`. Returns
// whether their results are stored, which they are unless 16 bits or scaling would not do.
IrValue *sweep_planes(Array *a);

// Whether a condition holds in any thread of the block, or has since it claimed its item.
IrValue *sweep_has_any_overflowed(const Array *a, IrValue *has_overflowed);

// The counter through which a relay's item tells the next how many columns it has finished.
IrValue *sweep_progress(const Array *a, int items_back);

// batch.c: in host code. Takes the workspace for `block_count` blocks, and launches what prepares
// it.
Batch batch_count(Lowering *l, const WavefrontPlan *plan);
void batch_prepare(Lowering *l, const WavefrontPlan *plan, Batch *batch, IrValue *block_count);
