// One step of the array: each lane gets its halo, and computes one column of its rows.

#include "lower/wavefront/array.h"

// Of the variable `v`, with `at` running over the window's rows.
#define each_held_row(a, v, at)                                                                    \
    for (int v = 0; v < (a)->plane->variable_count; v++)                                           \
        for (int at = HALO - array_halo_rows(a, v); at < HALO + (a)->plan->lane_rows; at++)

void step_new_state(Array *a)
{
    a->state = job_array(a->l->job, Window, 1);
    each_held_row (a, v, at)
        for (int back = 0; back < array_kept_columns(a, v); back++)
            a->state->at[v][at][back] =
                ir_variable(a->b, a->plane->variables[v]->name, array_held_zero(a, v));
}

Window *step_read_state(const Array *a, int age)
{
    Window *window = job_array(a->l->job, Window, 1);
    each_held_row (a, v, at)
        for (int back = 0; back < array_kept_columns(a, v); back++)
            window->at[v][at][back + age] = ir_get(a->b, a->state->at[v][at][back]);
    return window;
}

// A plane that has ended keeps its half of each register as it was.
static void write_state(const Array *a, const Window *window, IrValue *const *are_active)
{
    each_held_row (a, v, at)
        for (int back = 0; back < array_kept_columns(a, v); back++) {
            IrValue *variable = a->state->at[v][at][back], *fresh = window->at[v][at][back];
            if (fresh)
                ir_set(a->b, variable,
                       are_active ? pair_choose(a, are_active, fresh, ir_get(a->b, variable))
                                  : fresh);
        }
}

void step_check_state(const Array *a)
{
    each_held_row (a, v, at)
        for (int back = 0; back < array_kept_columns(a, v); back++)
            if (at >= HALO || a->work->rows_back[v])
                pair_check(a, ir_get(a->b, a->state->at[v][at][back]));
}

// The lane above is one step ahead, so its latest column is this lane's next.
static void receive_halo(const Array *a, Window *window)
{
    each_halo_row (a, v, up)
        window->at[v][HALO - up][0] =
            array_from_above(a, ir_get(a->b, a->state->at[v][HALO + a->plan->lane_rows - up][0]));
}

static void evaluate_widely(const Array *a, Window *window, int row, IrValue *column, int variable,
                            const Expr *expr, bool is_careful)
{
    IrValue *values[2];
    for (int half = 0; half < a->half_count; half++) {
        array_bind_cell(a, window, half, row, column);
        values[half] = array_evaluate(a, expr, is_careful);
    }
    window->at[variable][HALO + row][0] = pair_pack(a, variable, values);
}

// The first lane has no lane above it. Its halo is the top edge, which every lane computes since
// that costs no more, or else the last rows of the strip before.
static void complete_halo(const Array *a, Window *window, IrValue *column, const Expr *const *top,
                          const Intake *intake)
{
    IrBuilder *b = a->b;
    IrValue *is_first = ir_binary_int(b, OP_EQ, a->lane, 0), *received[MAX_PLANE_VARIABLES];
    for (int v = 0; v < a->plane->variable_count; v++) {
        received[v] = window->at[v][HALO - 1][0];
        evaluate_widely(a, window, -1, column, v, top[v], true);
    }
    for (int v = 0; v < a->plane->variable_count; v++)
        if (received[v])
            window->at[v][HALO - 1][0] =
                ir_select(b, is_first, window->at[v][HALO - 1][0], received[v]);
    if (!a->plan->has_strips)
        return;

    IrValue *is_below = array_and(a, is_first, ir_binary_int(b, OP_GT, a->strip, 0));
    each_halo_row (a, v, up) {
        IrValue **halo = &window->at[v][HALO - up][0], *border = *intake_border(a, intake, v, up);
        *halo = ir_select(b, is_below, border, *halo);
        if (a->is_narrow)
            pair_check(a, *halo);
    }
}

// One row of memory serves every strip: its last lane writes a column after its first has read it.
static void write_border(const Array *a, const Window *window, IrValue *column)
{
    if (!a->plan->has_strips)
        return;
    ir_begin_if(a->b, ir_binary_int(a->b, OP_EQ, a->lane, a->plan->lanes - 1));
    IrValues values = {0};
    each_halo_row (a, v, up)
        list_push(a->l->job, &values, window->at[v][HALO + a->plan->lane_rows - up][0]);
    record_store(a->b, a->border, array_border_at(a, column), &values);
    ir_end(a->b);
}

static void run_stores(const Array *a, const Window *window, IrValue *column)
{
    list_each (store, &a->plane->stores) {
        array_bind_cell(a, window, 0, 0, column);
        ir_begin_if(a->b,
                    array_and(a, a->halves[0].is_real,
                              array_evaluate(a,
                                             plane_column_condition(a->l->job, a->plane,
                                                                    a->work->rows_axis, *store),
                                             true)));
        for (int row = -1; row < a->plan->lane_rows; row++) {
            ir_begin_if(a->b, array_has_row(a, 0, row));
            array_bind_cell(a, window, 0, row, column);
            lower_stmt(a->l, *store);
            ir_end(a->b);
        }
        ir_end(a->b);
    }
}

static void finish_column(const Array *a, const Window *window, IrValue *column,
                          IrValue *const *are_active)
{
    write_border(a, window, column);
    sink_take_column(a, window, column, are_active);
    run_stores(a, window, column);
}

// Opens a block for the lanes in which either plane has the column.
static void begin_active(const Array *a, IrValue *column, int lowest, IrValue *are_active[2])
{
    IrBuilder *b = a->b;
    for (int half = 0; half < a->half_count; half++)
        are_active[half] = array_and(a, ir_binary_int(b, OP_GE, column, lowest),
                                     ir_binary(b, OP_LT, column, a->halves[half].steps));
    ir_begin_if(b, ir_binary(b, OP_OR, are_active[0], are_active[a->half_count - 1]));
}

// Where the left edge depends on the rows above, it settles one lane further down with each round.
// Otherwise one round computes it, and a second hands the halos on.
void step_left_edge(Array *a)
{
    IrBuilder *b = a->b;
    const Expr *const *left = a->work->left;
    bool is_chained = false;
    for (int v = 0; v < a->plane->variable_count; v++)
        is_chained |= cell_reads_neighbour(a->plane, left[v]);

    IrValue *column = ir_index(b, 0), *are_active[2];
    ir_begin_for(b, "round", ir_index(b, 0), ir_index(b, is_chained ? a->plan->lanes : 2),
                 ir_index(b, 1))
        ->count = 1;
    Window *window = job_array(a->l->job, Window, 1);
    receive_halo(a, window);
    begin_active(a, column, 0, are_active);
    Intake intake = intake_fetch(a, column, AT_LEFT_EDGE);
    complete_halo(a, window, column, a->plane->values[0][0], &intake);
    for (int row = 0; row < a->plan->lane_rows; row++)
        for (int v = 0; v < a->plane->variable_count; v++)
            evaluate_widely(a, window, row, column, v, left[v], true);
    write_state(a, window, NULL);
    ir_end(b);
    ir_end(b);

    ir_call(b, WARP_SYNC, VOID);
    begin_active(a, column, 0, are_active);
    finish_column(a, step_read_state(a, 0), column, are_active);
    ir_end(b);
}

static void take_in(const Array *a, const Intake *intake, bool is_steady)
{
    for (int half = 0; half < a->half_count; half++) {
        for (int i = 0; i < a->work->hoists.count; i++)
            if (a->work->hoists.items[i].frequency == PER_STEP)
                a->halves[half].hoists[0][i] = *intake_hoist(a, intake, half, i);
        array_bind_half(a, half, 0);
        if (a->work->table.symbol)
            table_look_up(a, half, is_steady);
    }
}

void step_once(Array *a, IrValue *column, const Intake *ahead)
{
    bool is_steady = ahead != NULL;
    IrValue *are_active[2];
    Window *window = step_read_state(a, 1);
    receive_halo(a, window);
    if (!is_steady)
        begin_active(a, column, 1, are_active);

    Intake intake = is_steady ? *ahead : intake_fetch(a, column, ANYWHERE);
    take_in(a, &intake, is_steady);
    complete_halo(a, window, column, a->work->top, &intake);
    for (int row = 0; row < a->plan->lane_rows; row++)
        for (int v = 0; v < a->plane->variable_count; v++)
            if (a->is_narrow)
                window->at[v][HALO + row][0] = pair_evaluate(a, window, row, column, v);
            else
                evaluate_widely(a, window, row, column, v, a->work->inner[v], !is_steady);
    write_state(a, window, a->is_narrow && !is_steady ? are_active : NULL);
    finish_column(a, window, column, is_steady ? NULL : are_active);
    if (!is_steady)
        ir_end(a->b);
}
