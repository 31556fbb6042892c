// Sweeps one strip of a group's planes, column by column. The top edge is a strip of one row.

#include "lang/expr.h"
#include "lower/fetch.h"
#include "lower/lockstep/group.h"

enum {
    HALO = MAX_PLANE_DISTANCE,
    TOTALS = MAX_PLANE_VARIABLES,
    MAX_KEPT = TOTALS + MAX_PLANE_SINKS
};

// One lane's values, by variable, HALO + row, and columns back.
typedef struct {
    IrValue *at[MAX_PLANE_VARIABLES][HALO + MAX_STRIP_ROWS][MAX_PLANE_DISTANCE + 1];
} Window;

typedef struct {
    Group *g;
    IrValue *first_row;
    int rows;
    bool is_edge;
    bool is_masked; // some lanes may have no column at the step
    Links links;    // the group's borders, unless the strip is in a chain
    // From one column to the next: the window by variable, and then each sink's total for each row.
    Lanes kept[MAX_KEPT];
} Strip;

static bool is_chained(const Strip *s)
{
    return s->g->plan->is_chain && !s->is_edge;
}

static IrValue *row_at(const Strip *s, int row)
{
    return group_row(s->g, ir_binary_int(s->g->b, OP_ADD, s->first_row, row));
}

// A NULL step is the left edge.
static IrValue *column_at(const Strip *s, IrValue *step)
{
    return step ? group_column(s->g, step) : ir_index(s->g->b, 0);
}

// The rows above the strip that its cells read. The top edge has none.
static int halo_rows(const Strip *s, int variable)
{
    return s->is_edge ? 0 : s->g->work->rows_back[variable];
}

static bool stores_late(const Group *g)
{
    return cell_count_stores(g->work, g->plane, STORE_LATE) > 0;
}

// Late stores, and sinks of the last column, read the latest column afterwards.
static int kept_columns(const Strip *s, int variable)
{
    const Group *g = s->g;
    bool is_read_later = stores_late(g);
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
            group_get_at(s->g, s->kept[v], kept_index(s, v, row, back));
    return window;
}

// What the window lacks lies outside the plane, or is not yet due: no cell goes by it.
static IrValue *find_held(const Strip *s, const Window *window, int row, const Neighbour *neighbour)
{
    const Group *g = s->g;
    int rows_axis = g->work->rows_axis;
    IrValue *held = window->at[neighbour->variable][HALO + row - neighbour->back[rows_axis]]
                              [neighbour->back[!rows_axis]];
    return held
               ?: ir_int(g->b, group_variable_scalar(g->plan, g->is_narrow, neighbour->variable),
                         0);
}

static void bind_cell(const Strip *s, const Window *window, int row, IrValue *column)
{
    const Group *g = s->g;
    int rows_axis = g->work->rows_axis;
    lower_bind(g->l, g->plane->coordinates[rows_axis], row_at(s, row));
    lower_bind(g->l, g->plane->coordinates[!rows_axis], column);
    list_each (neighbour, &g->plane->neighbours)
        lower_bind(g->l, neighbour->placeholder,
                   narrow_restore(g, neighbour->variable, find_held(s, window, row, neighbour)));
}

static IrValue *evaluate_inner(const Strip *s, const Window *window, int row, int variable)
{
    const Group *g = s->g;
    if (!g->is_narrow)
        return lower_expr(g->l, g->work->inner[variable]);
    IrValues held = {0};
    list_each (neighbour, &g->plane->neighbours)
        list_push(g->l->job, &held, find_held(s, window, row, neighbour));
    return narrow_evaluate(g, held.items, variable);
}

static IrValue *evaluate_edge(const Strip *s, int variable, bool is_left)
{
    const Group *g = s->g;
    const Expr *const *left = s->is_edge ? g->plane->values[0][0] : g->work->left;
    IrValue *value = lower_carefully(g->l, is_left ? left[variable] : g->work->top[variable]);
    return g->is_narrow ? narrow_hold_edge(g, variable, value)
                        : ir_convert(g->b, g->plane->variables[variable]->type.scalar, value);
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

// Whether the open lane has this column, which is past the left edge.
static IrValue *has_column(const Strip *s, IrValue *column)
{
    const Group *g = s->g;
    IrBuilder *b = g->b;
    if (!s->is_masked)
        return ir_int(b, SCALAR_BOOL, 1);
    column = ir_convert(b, SCALAR_I32, column);
    IrValue *has = ir_binary(b, OP_LT, column, group_get_at(g, g->columns, 0));
    return is_chained(s) ? ir_binary(b, OP_AND, has, ir_binary_int(b, OP_GT, column, 0)) : has;
}

static void take_column(const Strip *s, const Window *window, IrValue *column, bool is_left)
{
    const Group *g = s->g;
    int axis = !g->work->rows_axis;
    for (int k = 0; k < g->plane->sinks.count; k++) {
        const Sink *sink = &g->plane->sinks.items[k];
        for (int row = 0; row < s->rows && !sink->is_last[axis]; row++) {
            bind_cell(s, window, row, column);
            IrValue *old = group_get_at(g, s->kept[TOTALS + k], row);
            IrValue *term =
                g->is_narrow
                    ? find_held(s, window, row, plane_neighbour(g->plane, sink->term))
                    : ir_convert(g->b, old->type.scalar, lower_carefully(g->l, sink->term));
            IrValue *total = sink_combine(g->b, sink, old, term);
            IrValue *counts = is_left ? ir_int(g->b, SCALAR_BOOL, 1) : has_column(s, column);
            if (is_left || !sink->covers[axis])
                counts = ir_binary(g->b, OP_AND, counts, is_in_span(g, k, axis, column));
            total = ir_select(g->b, counts, total, old);
            group_set_at(g, s->kept[TOTALS + k], row, total);
        }
    }
}

static IrValue *has_row(const Strip *s, int row)
{
    IrBuilder *b = s->g->b;
    IrValue *coordinate = ir_convert(b, SCALAR_I32, row_at(s, row));
    return ir_binary(b, OP_LT, coordinate, group_get_at(s->g, s->g->rows, 0));
}

// Runs a store as it is written, in those of the open lane's cells that exist.
static void store_column(const Strip *s, const Window *window, const Stmt *store, IrValue *step)
{
    const Group *g = s->g;
    IrBuilder *b = g->b;
    IrValue *column = column_at(s, step);
    IrValue *exists =
        step ? has_column(s, column) : ir_binary_int(b, OP_GT, group_get_at(g, g->columns, 0), 0);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary(b, OP_LT, g->lane, g->real_count), exists));
    for (int row = 0; row < s->rows; row++) {
        ir_begin_if(b, has_row(s, row));
        bind_cell(s, window, row, column);
        lower_stmt(g->l, store);
        ir_end(b);
    }
    ir_end(b);
}

// For the bound cell, which is an inner one.
static void stage_results(const Group *g, IrValue *staged, int row)
{
    for (int k = 0; k < g->plane->stores.count; k++)
        if (g->work->stores[k].route == STORE_STAGED)
            group_set(g, g->stores[k].cells, stage_index(g, staged, ir_index(g->b, row)),
                      lower_expr(g->l, g->work->stores[k].inner));
}

// A plane that has ended keeps its last column. Rows past a plane's end hold values of no use.
static void compute_column(const Strip *s, IrValue *step, IrValue *staged)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    IrValue *slots[2];
    for (int is_written = 0; is_written < 2; is_written++)
        slots[is_written] = is_chained(s) ? chain_slot(g, step, is_written) : step ?: ir_index(b, 0);
    Lookup lookup = group_begin_lookup(g, s->is_edge ? NULL : step, staged);
    bool is_inner = step && !s->is_edge;
    group_begin_lanes(g, false, is_inner || ((step || !is_chained(s)) && !g->plane->stores.count));
    IrValue *column = column_at(s, step);
    Window *window = read_state(s, 1);
    for (int v = 0; v < g->plane->variable_count; v++)
        for (int up = 1; up <= halo_rows(s, v); up++)
            window->at[v][HALO - up][0] =
                group_get(g, s->links.above[v], border_index(s, v, slots[0], up));

    for (int row = 0; row < s->rows; row++) {
        group_bind_hoists(g, &lookup, row);
        for (int v = 0; v < g->plane->variable_count; v++) {
            bind_cell(s, window, row, column);
            window->at[v][HALO + row][0] =
                is_inner ? evaluate_inner(s, window, row, v) : evaluate_edge(s, v, !step);
        }
        if (is_inner && g->plane->stores.count) {
            bind_cell(s, window, row, column);
            stage_results(g, staged, row);
        }
    }
    for (int k = 0; k < g->plane->stores.count && !is_inner; k++)
        store_column(s, window, g->plane->stores.items[k], step);
    take_column(s, window, column, !step);

    for (int v = 0; v < g->plane->variable_count; v++)
        for (int up = 1; up <= g->work->rows_back[v]; up++) {
            IrValue *last = window->at[v][HALO + s->rows - up][0];
            group_set(g, s->links.below[v], border_index(s, v, slots[1], up),
                      last ? last : ir_index(b, 0));
        }
    IrValue *goes_on = step ? has_column(s, column) : ir_int(b, SCALAR_BOOL, 1);
    each_kept (s, v, row, back)
        group_set_at(g, s->kept[v], kept_index(s, v, row, back),
                     ir_select(b, goes_on, window->at[v][HALO + row][back],
                               window->at[v][HALO + row][back + 1]));
    ir_end(b);
}

static void store_late(const Strip *s, const Stmt *store, IrValue *step)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    const Expr *condition = plane_column_condition(g->l->job, g->plane, g->work->rows_axis, store);
    bool is_common =
        !g->plan->is_chain && !expr_uses_var(condition, list_last(&g->plane->batch).index);
    lower_bind(g->l, g->plane->coordinates[!g->work->rows_axis], step);
    ir_begin_if(b, is_common ? lower_carefully(g->l, condition) : ir_int(b, SCALAR_BOOL, 1));
    group_begin_lanes(g, false, false);
    store_column(s, read_state(s, 0), store, step);
    ir_end(b);
    ir_end(b);
}

static void run_column(const Strip *s, IrValue *step, IrValue *staged)
{
    const Group *g = s->g;
    compute_column(s, step, staged);
    if (is_chained(s))
        chain_end_step(g, &s->links, step);
    for (int k = 0; k < g->plane->stores.count && step && !s->is_edge; k++)
        if (g->work->stores[k].route == STORE_LATE)
            store_late(s, g->plane->stores.items[k], step);
}

// Whether a loop over the lanes becomes one pass of vector instructions.
static bool fits_registers(const Strip *s)
{
    int bytes = INT32_MAX;
    for (const Lanes *it = s->kept; it < s->kept + MAX_KEPT; it++) {
        if (it->buffer && !op_has_simd(OP_ADD, it->buffer->type.scalar))
            return false;
        if (it->buffer && type_bytes(it->buffer->type) < bytes)
            bytes = type_bytes(it->buffer->type);
    }
    return !stores_late(s->g) &&
           (int64_t)bytes * s->g->width == s->g->l->setting->target->access_bytes;
}

// Between the arrays that a strip keeps and a variable for each of their vectors, which it makes if
// there are none.
static void move_kept(const Strip *s, IrValues *registers, bool to_registers)
{
    IrBuilder *b = s->g->b;
    int vector_bytes = s->g->l->setting->target->access_bytes, words = vector_bytes / 4, n = 0;
    for (const Lanes *it = s->kept; it < s->kept + MAX_KEPT; it++) {
        int64_t bytes = it->buffer ? it->buffer->count * type_bytes(it->buffer->type) : 0;
        for (int64_t byte = 0; byte < bytes; byte += vector_bytes, n++) {
            IrValue *place = ir_view(b, it->buffer, ir_index(b, byte), TYPE(U32));
            IrValue *held = to_registers ? ir_load_lanes(b, place, ir_index(b, 0), words, 1) : NULL;
            if (n == registers->count)
                list_push(s->g->l->job, registers, ir_variable(b, it->buffer->name, held));
            else if (held)
                ir_set(b, registers->items[n], held);
            else
                ir_store_lanes(b, place, ir_index(b, 0), ir_get(b, registers->items[n]), 1);
        }
    }
}

// GCC would store the arrays at every step. So each step has its own, which the compiler can see
// through once it has made vectors of the lanes, and variables carry them to the next.
static void run_steps(const Strip *s, IrValue *first, IrValue *end)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    IrValues registers = {0};
    if (fits_registers(s))
        move_kept(s, &registers, true);
    IrValue *step = ir_begin_for(b, "step", first, end, ir_index(b, 1));
    step->count = 1;
    Strip own = *s;
    if (registers.count) {
        for (Lanes *it = own.kept; it < own.kept + MAX_KEPT; it++)
            if (it->buffer)
                *it = group_new_lanes(g, it->buffer->name, it->buffer->type.scalar,
                                      it->buffer->count / g->width, false);
        move_kept(&own, &registers, false);
    }
    run_column(&own, step, ir_sub(b, step, first));
    if (registers.count)
        move_kept(&own, &registers, true);
    ir_end(b);
    if (registers.count)
        move_kept(s, &registers, false);
}

// Steps at which every lane has a column get code of their own, unless this is a rare path.
static void run_stretch(const Strip *s, IrValue *first, IrValue *end)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    if (!s->is_masked || s->is_edge || g->is_narrow != g->plan->is_narrow) {
        run_steps(s, first, end);
        return;
    }
    IrValue *have_begun =
        ir_binary_int(b, OP_GT, first, is_chained(s) ? (int64_t)(g->width - 1) * LANE_LAG : 0);
    Strip full = *s;
    full.is_masked = false;
    ir_begin_if(b, ir_binary(b, OP_AND, have_begun, ir_binary(b, OP_LE, end, g->least_columns)));
    run_steps(&full, first, end);
    ir_else(b);
    run_steps(s, first, end);
    ir_end(b);
}

// Opens a loop over pieces of a range, and narrows the range to each.
static void begin_pieces(IrBuilder *b, IrValue **first, IrValue **end, int length)
{
    *first = ir_begin_for(b, "first", *first, *end, ir_index(b, length));
    *end = ir_binary(b, OP_MIN, *end, ir_binary_int(b, OP_ADD, *first, length));
}

static void run_inner_columns(const Strip *s)
{
    Group *g = s->g;
    IrBuilder *b = g->b;
    int64_t lag = is_chained(s) ? (int64_t)(g->width - 1) * LANE_LAG : 0;
    IrValue *first = g->leg.begin, *end = ir_binary_int(b, OP_ADD, g->leg.end, lag);
    bool stages = !s->is_edge && group_stages(g);
    Stretch stretch = {s->first_row, .end_step = end};
    int steps = lockstep_staged_steps(g->plan);
    begin_pieces(b, &first, &end,
                 g->is_narrow || steps < CHECKED_COLUMNS ? CHECKED_COLUMNS : steps);
    if (stages) {
        begin_pieces(b, &first, &end, steps);
        stretch.steps = (Span){first, end};
        group_stage(g, &stretch);
    }
    run_stretch(s, first, end);
    for (int k = 0; stages && k < g->plane->stores.count; k++)
        if (g->work->stores[k].route == STORE_STAGED)
            stage_store(g, &g->stores[k], g->plane->stores.items[k], &stretch);
    if (stages)
        ir_end(b);
    if (g->is_narrow && !g->plan->bytes) {
        group_begin_lanes(g, false, true);
        each_kept (s, v, row, back)
            narrow_check(g, group_get_at(g, s->kept[v], kept_index(s, v, row, back)));
        ir_end(b);
        if (is_chained(s))
            chain_check(g, &s->links);
    }
    ir_end(b);
}

static void begin_strip(Strip *s)
{
    Group *g = s->g;
    for (int v = 0; v < g->plane->variable_count; v++)
        s->kept[v] = group_new_lanes(g, g->plane->variables[v]->name,
                                     group_variable_scalar(g->plan, g->is_narrow, v),
                                     kept_index(s, v, s->rows, 0), false);
    for (int k = 0; k < g->plane->sinks.count; k++)
        if (!g->plane->sinks.items[k].is_last[!g->work->rows_axis])
            s->kept[TOTALS + k] = group_new_lanes(g, "row_totals",
                                                  g->is_narrow ? narrow_scalar(g->plan)
                                                               : g->totals[k].buffer->type.scalar,
                                                  s->rows, false);

    Scalar narrow = narrow_scalar(g->plan);
    group_begin_lanes(g, false, true);
    each_kept (s, v, row, back)
        group_set_at(g, s->kept[v], kept_index(s, v, row, back), ir_index(g->b, 0));
    for (int k = 0; k < g->plane->sinks.count; k++) {
        const Sink *sink = &g->plane->sinks.items[k];
        for (int row = 0; row < s->rows && !sink->is_last[!g->work->rows_axis]; row++)
            group_set_at(g, s->kept[TOTALS + k], row,
                         g->is_narrow ? ir_constant(g->b, narrow, value_identity(sink->op, narrow))
                                      : sink_identity(g->b, sink));
    }
    ir_end(g->b);
}

// Of a sink that takes every column.
static IrValue *finish_row_total(const Strip *s, int sink, int row)
{
    const Group *g = s->g;
    IrValue *total = group_get_at(g, s->kept[TOTALS + sink], row);
    if (!g->is_narrow)
        return total;
    const Sink *it = &g->plane->sinks.items[sink];
    total = narrow_restore(g, plane_neighbour(g->plane, it->term)->variable, total);
    if (g->plan->bytes && it->op == OP_MAX)
        narrow_check_peak(
            g, ir_select(g->b, has_row(s, row), total, ir_int(g->b, total->type.scalar, 0)));
    return total;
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
                                                 : finish_row_total(s, k, row);
            IrValue *counts =
                ir_binary(b, OP_AND, has_columns, is_in_span(g, k, !axis, row_at(s, row)));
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
               .is_edge = is_edge,
               .is_masked = lockstep_is_ragged(g->plan)};
    for (int v = 0; v < g->plane->variable_count; v++)
        s.links.above[v] = s.links.below[v] = g->borders[v];
    if (is_chained(&s))
        s.links = chain_begin(g);
    if (!is_edge)
        group_hoist_rows(g, first_row);
    begin_strip(&s);
    IrBuilder *b = g->b;
    bool is_relayed = g->is_first_leg->op != IR_CONSTANT;
    guard_begin(b, g->is_first_leg);
    run_column(&s, NULL, NULL);
    if (is_relayed) {
        ir_else(b);
        relay_pass(g, first_row, s.kept, MAX_KEPT, false);
    }
    guard_end(b, g->is_first_leg);
    run_inner_columns(&s);
    guard_begin(b, g->is_last_leg);
    end_strip(&s);
    if (is_relayed) {
        ir_else(b);
        relay_pass(g, first_row, s.kept, MAX_KEPT, true);
    }
    guard_end(b, g->is_last_leg);
}
