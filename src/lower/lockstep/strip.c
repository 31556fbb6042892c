// Sweeps one strip of a group's planes, column by column. The top edge is a strip of one row.

#include "lang/expr.h"
#include "lower/lockstep/group.h"

enum { HALO = MAX_PLANE_DISTANCE };

// One lane's values, by variable, HALO + row, and columns back.
typedef struct {
    IrValue *at[MAX_PLANE_VARIABLES][HALO + MAX_STRIP_ROWS][MAX_PLANE_DISTANCE + 1];
} Window;

typedef struct {
    Group *g;
    IrValue *first_row;
    int rows;
    bool is_edge;
    Lanes state[MAX_PLANE_VARIABLES]; // the window, from one column to the next
    Lanes row_totals[MAX_PLANE_SINKS];
} Strip;

// The rows above the strip that its cells read. The top edge has none.
static int halo_rows(const Strip *s, int variable)
{
    return s->is_edge ? 0 : s->g->work->rows_back[variable];
}

// Stores, and sinks of the last column, read the latest column afterwards.
static int kept_columns(const Strip *s, int variable)
{
    const Group *g = s->g;
    bool is_read_later = g->plane->stores.count > 0;
    list_each (sink, &g->plane->sinks)
        is_read_later |= sink->is_last[!g->work->rows_axis];
    return g->work->steps_back[variable] ? g->work->steps_back[variable] : is_read_later;
}

// Each value that is kept: of the variable `v`, in `row`, and `back` columns before the latest.
#define each_kept(s, v, row, back)                                                                 \
    for (int v = 0; v < (s)->g->plane->variable_count; v++)                                        \
        for (int row = -halo_rows(s, v); row < (s)->rows; row++)                                   \
            for (int back = 0; back < kept_columns(s, v); back++)

static int kept_index(const Strip *s, int variable, int row, int back)
{
    return (row + halo_rows(s, variable)) * kept_columns(s, variable) + back;
}

static Window *read_state(const Strip *s, int age)
{
    Window *window = job_array(s->g->l->job, Window, 1);
    each_kept (s, v, row, back)
        window->at[v][HALO + row][back + age] =
            group_get_at(s->g, s->state[v], kept_index(s, v, row, back));
    return window;
}

static void bind_cell(const Strip *s, const Window *window, int row, IrValue *column)
{
    const Group *g = s->g;
    int rows_axis = g->work->rows_axis;
    lower_bind(g->l, g->plane->coordinates[rows_axis],
               ir_binary_int(g->b, OP_ADD, s->first_row, row));
    lower_bind(g->l, g->plane->coordinates[!rows_axis], column);
    list_each (neighbour, &g->plane->neighbours) {
        Scalar scalar = neighbour->placeholder->type.scalar;
        IrValue *held = window->at[neighbour->variable][HALO + row - neighbour->back[rows_axis]]
                                  [neighbour->back[!rows_axis]];
        // What the window lacks lies outside the plane, or is not yet due: no cell goes by it.
        lower_bind(g->l, neighbour->placeholder,
                   held ? ir_convert(g->b, scalar, held) : ir_int(g->b, scalar, 0));
    }
}

// An inner cell's minima, maxima and sums in 16 bits. Its other terms are known to fit.
static IrValue *evaluate_narrowly(const Strip *s, const Expr *expr)
{
    const Group *g = s->g;
    if (expr->kind != EXPR_OP || !cell_reads_neighbour(g->plane, expr))
        return ir_convert(g->b, SCALAR_I16, lower_expr(g->l, expr));
    IrValue *first = evaluate_narrowly(s, expr->args.items[0]);
    return ir_binary(g->b, expr->op, first, evaluate_narrowly(s, expr->args.items[1]));
}

// `column` is NULL for the left edge.
static IrValue *evaluate_cell(const Strip *s, int variable, IrValue *column)
{
    const Group *g = s->g;
    if (column && !s->is_edge)
        return g->is_narrow ? evaluate_narrowly(s, g->work->inner[variable])
                            : lower_expr(g->l, g->work->inner[variable]);

    const Expr *const *left = s->is_edge ? g->plane->values[0][0] : g->work->left;
    IrValue *value = lower_carefully(g->l, column ? g->work->top[variable] : left[variable]);
    if (g->is_narrow)
        group_check(g, value);
    return ir_convert(g->b, group_variable_scalar(g->plan, g->is_narrow, variable), value);
}

static IrValue *border_index(const Strip *s, int variable, IrValue *column, int up)
{
    IrBuilder *b = s->g->b;
    return ir_binary_int(b, OP_ADD,
                         ir_binary_int(b, OP_MUL, column, s->g->work->rows_back[variable]), up - 1);
}

static IrValue *is_in_span(const Group *g, int sink, int axis, IrValue *coordinate)
{
    IrBuilder *b = g->b;
    coordinate = ir_convert(b, SCALAR_I32, coordinate);
    return ir_binary(
        b, OP_AND, ir_binary(b, OP_GE, coordinate, group_get_at(g, g->spans[sink], 2 * axis)),
        ir_binary(b, OP_LT, coordinate, group_get_at(g, g->spans[sink], 2 * axis + 1)));
}

// A span ends at the plane's end at the latest.
static void take_column(const Strip *s, const Window *window, IrValue *column, bool is_left)
{
    const Group *g = s->g;
    int axis = !g->work->rows_axis;
    for (int k = 0; k < g->plane->sinks.count; k++) {
        const Sink *sink = &g->plane->sinks.items[k];
        for (int row = 0; row < s->rows && !sink->is_last[axis]; row++) {
            bind_cell(s, window, row, column);
            IrValue *old = group_get_at(g, s->row_totals[k], row);
            IrValue *term = ir_convert(g->b, old->type.scalar, lower_carefully(g->l, sink->term));
            IrValue *total = sink_combine(g->b, sink, old, term);
            if (is_left || g->is_ragged || !sink->covers[axis])
                total = ir_select(g->b, is_in_span(g, k, axis, column), total, old);
            group_set_at(g, s->row_totals[k], row, total);
        }
    }
}

// A plane that has ended keeps its last column. Rows past a plane's end hold values of no use.
static void compute_column(const Strip *s, IrValue *inner_column)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    IrValue *column = inner_column ? inner_column : ir_index(b, 0);
    IrValue *hoisted_column = s->is_edge ? NULL : inner_column;
    IrValue **common = group_read_common(g, hoisted_column);
    group_begin_lanes(g, false, true);
    Window *window = read_state(s, 1);
    for (int v = 0; v < g->plane->variable_count; v++)
        for (int up = 1; up <= halo_rows(s, v); up++)
            window->at[v][HALO - up][0] =
                group_get(g, g->borders[v], border_index(s, v, column, up));

    for (int row = 0; row < s->rows; row++) {
        group_bind_hoists(g, common, row, hoisted_column);
        for (int v = 0; v < g->plane->variable_count; v++) {
            bind_cell(s, window, row, column);
            window->at[v][HALO + row][0] = evaluate_cell(s, v, inner_column);
        }
    }
    take_column(s, window, column, !inner_column);

    for (int v = 0; v < g->plane->variable_count; v++)
        for (int up = 1; up <= g->work->rows_back[v]; up++) {
            IrValue *last = window->at[v][HALO + s->rows - up][0];
            group_set(g, g->borders[v], border_index(s, v, column, up),
                      last ? last : ir_index(b, 0));
        }
    IrValue *goes_on =
        g->is_ragged && inner_column
            ? ir_binary(b, OP_LT, ir_convert(b, SCALAR_I32, column), group_get_at(g, g->columns, 0))
            : ir_int(b, SCALAR_BOOL, 1);
    each_kept (s, v, row, back)
        group_set_at(g, s->state[v], kept_index(s, v, row, back),
                     ir_select(b, goes_on, window->at[v][HALO + row][back],
                               window->at[v][HALO + row][back + 1]));
    ir_end(b);
}

static IrValue *has_row(const Strip *s, int row)
{
    IrBuilder *b = s->g->b;
    IrValue *coordinate = ir_convert(b, SCALAR_I32, ir_binary_int(b, OP_ADD, s->first_row, row));
    return ir_binary(b, OP_LT, coordinate, group_get_at(s->g, s->g->rows, 0));
}

static void run_store(const Strip *s, const Stmt *store, IrValue *column)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    const Expr *condition = plane_column_condition(g->l->job, g->plane, g->work->rows_axis, store);
    bool is_common = !expr_uses_var(condition, list_last(&g->plane->batch).index);
    lower_bind(g->l, g->plane->coordinates[!g->work->rows_axis], column);
    ir_begin_if(b, is_common ? lower_carefully(g->l, condition) : ir_int(b, SCALAR_BOOL, 1));
    group_begin_lanes(g, false, false);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary(b, OP_LT, g->lane, g->real_count),
                             ir_binary(b, OP_LT, ir_convert(b, SCALAR_I32, column),
                                       group_get_at(g, g->columns, 0))));
    const Window *window = read_state(s, 0);
    for (int row = 0; row < s->rows; row++) {
        ir_begin_if(b, has_row(s, row));
        bind_cell(s, window, row, column);
        lower_stmt(g->l, store);
        ir_end(b);
    }
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

static void run_column(const Strip *s, IrValue *inner_column)
{
    compute_column(s, inner_column);
    list_each (store, &s->g->plane->stores)
        run_store(s, *store, inner_column ? inner_column : ir_index(s->g->b, 0));
}

static void run_inner_columns(const Strip *s)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    IrValue *first = ir_index(b, 1), *end = g->most_columns;
    if (g->is_narrow) {
        first = ir_begin_for(b, "first", first, end, ir_index(b, CHECKED_COLUMNS));
        end = ir_binary(b, OP_MIN, end, ir_binary_int(b, OP_ADD, first, CHECKED_COLUMNS));
    }
    run_column(s, ir_begin_for(b, "column", first, end, ir_index(b, 1)));
    ir_end(b);
    if (!g->is_narrow)
        return;
    group_begin_lanes(g, false, true);
    each_kept (s, v, row, back)
        group_check(g, group_get_at(g, s->state[v], kept_index(s, v, row, back)));
    ir_end(b);
    ir_end(b);
}

static void begin_strip(Strip *s)
{
    Group *g = s->g;
    for (int v = 0; v < g->plane->variable_count; v++)
        s->state[v] = group_new_lanes(g, g->plane->variables[v]->name,
                                      group_variable_scalar(g->plan, g->is_narrow, v),
                                      kept_index(s, v, s->rows, 0), false);
    for (int k = 0; k < g->plane->sinks.count; k++)
        s->row_totals[k] = group_new_lanes(
            g, "row_totals", g->is_narrow ? SCALAR_I16 : g->totals[k].buffer->type.scalar, s->rows,
            false);

    group_begin_lanes(g, false, true);
    each_kept (s, v, row, back)
        group_set_at(g, s->state[v], kept_index(s, v, row, back), ir_index(g->b, 0));
    for (int k = 0; k < g->plane->sinks.count; k++) {
        const Sink *sink = &g->plane->sinks.items[k];
        for (int row = 0; row < s->rows && !sink->is_last[!g->work->rows_axis]; row++)
            group_set_at(g, s->row_totals[k], row,
                         g->is_narrow
                             ? ir_constant(g->b, SCALAR_I16, value_identity(sink->op, SCALAR_I16))
                             : sink_identity(g->b, sink));
    }
    ir_end(g->b);
}

static void end_strip(const Strip *s)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    int axis = !g->work->rows_axis;
    group_begin_lanes(g, false, true);
    const Window *window = read_state(s, 0);
    IrValue *last =
        ir_binary_int(b, OP_SUB, ir_convert(b, SCALAR_INDEX, group_get_at(g, g->columns, 0)), 1);
    for (int k = 0; k < g->plane->sinks.count; k++) {
        const Sink *sink = &g->plane->sinks.items[k];
        IrValue *total = group_get_at(g, g->totals[k], 0);
        IrValue *has_columns = ir_binary(b, OP_LT, group_get_at(g, g->spans[k], 2 * axis),
                                         group_get_at(g, g->spans[k], 2 * axis + 1));
        for (int row = 0; row < s->rows; row++) {
            bind_cell(s, window, row, last);
            IrValue *share = sink->is_last[axis] ? lower_carefully(g->l, sink->term)
                                                 : group_get_at(g, s->row_totals[k], row);
            IrValue *counts =
                ir_binary(b, OP_AND, has_columns,
                          is_in_span(g, k, !axis, ir_binary_int(b, OP_ADD, s->first_row, row)));
            total = ir_select(
                b, counts, sink_combine(b, sink, total, ir_convert(b, total->type.scalar, share)),
                total);
        }
        group_set_at(g, g->totals[k], 0, total);
    }
    ir_end(b);
}

void strip_sweep(Group *g, IrValue *first_row, bool is_edge)
{
    Strip s = {.g = g,
               .first_row = first_row,
               .rows = is_edge ? 1 : g->plan->strip_rows,
               .is_edge = is_edge};
    if (!is_edge)
        group_hoist_rows(g, first_row);
    begin_strip(&s);
    run_column(&s, NULL);
    run_inner_columns(&s);
    end_strip(&s);
}
