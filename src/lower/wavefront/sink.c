// Gathers a plane's sinks as its cells go by, and runs its ending.

#include "lang/expr.h"
#include "lower/wavefront/array.h"

// A NULL condition always holds.
static void add_to(const Array *a, const Sink *sink, IrValue *total, IrValue *condition,
                   IrValue *term)
{
    IrValue *old = ir_get(a->b, total), *sum = sink_combine(a->b, sink, old, term);
    ir_set(a->b, total, condition ? ir_select(a->b, condition, sum, old) : sum);
}

// These two need the half to be bound.
static IrValue *is_in_span(const Array *a, const Sink *sink, int axis, IrValue *coordinate)
{
    Range span = sink->spans[axis];
    return array_and(a, ir_binary(a->b, OP_GE, coordinate, array_evaluate(a, span.begin, true)),
                     ir_binary(a->b, OP_LT, coordinate, array_evaluate(a, span.end, true)));
}

static IrValue *counts_row(const Array *a, const Sink *sink, int half, int row)
{
    IrValue *coordinate = row < 0 ? ir_index(a->b, 0) : array_plus(a, a->first_row, row);
    return array_and(a, array_has_row(a, half, row),
                     is_in_span(a, sink, a->work->rows_axis, coordinate));
}

static IrValue *term_at(const Array *a, const Sink *sink, const Window *window, int half, int row,
                        IrValue *column)
{
    array_bind_cell(a, window, half, row, column);
    return array_evaluate(a, sink->term, true);
}

void sink_begin_planes(Array *a)
{
    for (int half = 0; half < a->half_count; half++)
        for (int s = 0; s < a->plane->sinks.count; s++)
            a->halves[half].totals[s] =
                ir_variable(a->b, "total", sink_identity(a->b, &a->plane->sinks.items[s]));
}

// The lane's row that is a sink's one row, in every lane alike; -1 for the top edge.
static IrValue *find_single_row(const Array *a, const Sink *sink)
{
    IrBuilder *b = a->b;
    IrValue *inner =
        array_plus(a, array_evaluate(a, sink->spans[a->work->rows_axis].begin, true), -1);
    IrValue *row =
        ir_residue(b, ir_binary_int(b, OP_MAX, inner, 0), ir_index(b, a->plan->lane_rows));
    return ir_convert(b, SCALAR_I32,
                      ir_select(b, ir_binary_int(b, OP_LT, inner, 0), ir_index(b, -1), row));
}

// The lanes of a warp must agree on the row, since they all run one copy of the steps.
static bool can_pin(const Array *a, const Sink *sink)
{
    const Expr *row = sink->spans[a->work->rows_axis].begin;
    return !a->is_narrow && (a->plan->lanes == a->l->setting->target->warp_lanes ||
                             !expr_uses_var(row, list_last(&a->plane->batch).index));
}

void sink_begin_strip(Array *a)
{
    IrBuilder *b = a->b;
    a->pinned_sink = -1;
    for (int s = 0; s < a->plane->sinks.count; s++) {
        const Sink *sink = &a->plane->sinks.items[s];
        if (sink_sums_each_row(a->work, sink)) {
            IrValue *identity = a->is_narrow
                                    ? pair_constant(a, sink->op == OP_MAX ? INT16_MIN : INT16_MAX)
                                    : sink_identity(a->b, sink);
            for (int row = -1; row < a->plan->lane_rows; row++)
                a->row_totals[s][1 + row] = ir_variable(b, "row_total", identity);
            continue;
        }
        for (int half = 0; half < a->half_count && !sink->is_last[!a->work->rows_axis]; half++) {
            array_bind_half(a, half, 0);
            a->halves[half].running[s] = ir_variable(b, "running", sink_identity(a->b, sink));
            a->halves[half].single_rows[s] = find_single_row(a, sink);
            a->pinned_sink = can_pin(a, sink) ? s : a->pinned_sink;
        }
    }
}

// Registers have no addresses, so the row is found by a tree of branches. The lanes of an array
// all take the same one, and only the lane that has the row keeps what it gathered.
static void take_single_row(const Array *a, int s, const Window *window, int half, IrValue *column,
                            int first, int end)
{
    const Half *h = &a->halves[half];
    const Sink *sink = &a->plane->sinks.items[s];
    if (end - first == 1) {
        add_to(a, sink, h->running[s], NULL, term_at(a, sink, window, half, first, column));
        return;
    }
    int middle = (first + end) / 2;
    ir_begin_if(a->b, ir_binary_int(a->b, OP_GE, h->single_rows[s], middle));
    take_single_row(a, s, window, half, column, middle, end);
    ir_else(a->b);
    take_single_row(a, s, window, half, column, first, middle);
    ir_end(a->b);
}

// The steps are compiled once for each of a few runs of rows, which leaves a short choice.
static void take_pinned_row(const Array *a, int s, const Window *window, IrValue *column)
{
    const Half *h = &a->halves[0];
    const Sink *sink = &a->plane->sinks.items[s];
    IrValue *term = term_at(a, sink, window, 0, a->pinned_begin, column);
    for (int row = a->pinned_begin + 1; row < a->pinned_end; row++)
        term = ir_select(a->b, ir_binary_int(a->b, OP_GE, h->single_rows[s], row),
                         term_at(a, sink, window, 0, row, column), term);
    add_to(a, sink, h->running[s], NULL, term);
}

// A minimum or maximum of a variable takes two steady columns at once, in one instruction.
static void take_two_columns(const Array *a, int s, const Window *window)
{
    const Sink *sink = &a->plane->sinks.items[s];
    int variable = plane_neighbour(a->plane, sink->term)->variable;
    for (int row = -1; row < a->plan->lane_rows && a->beat; row++) {
        IrValue *total = ir_get(a->b, a->row_totals[s][1 + row]);
        for (int back = 1; back >= 0; back--) {
            IrValue *term = window->at[variable][HALO + row][back];
            total = a->is_narrow ? pair_extreme(a, sink->op, total, term)
                                 : sink_combine(a->b, sink, total, term);
        }
        ir_set(a->b, a->row_totals[s][1 + row], total);
    }
}

static void take_each_row(const Array *a, int s, const Window *window, IrValue *column,
                          IrValue *const *counts)
{
    const Sink *sink = &a->plane->sinks.items[s];
    for (int row = -1; row < a->plan->lane_rows; row++) {
        IrValue *total = a->row_totals[s][1 + row];
        if (!a->is_narrow) {
            add_to(a, sink, total, counts[0], term_at(a, sink, window, 0, row, column));
            continue;
        }
        IrValue *old = ir_get(a->b, total);
        IrValue *fresh = pair_extreme(
            a, sink->op, old,
            window->at[plane_neighbour(a->plane, sink->term)->variable][HALO + row][0]);
        ir_set(a->b, total, counts[0] ? pair_choose(a, counts, fresh, old) : fresh);
    }
}

void sink_take_column(const Array *a, const Window *window, IrValue *column,
                      IrValue *const *are_active)
{
    int steps_axis = !a->work->rows_axis;
    for (int s = 0; s < a->plane->sinks.count; s++) {
        const Sink *sink = &a->plane->sinks.items[s];
        if (sink->is_last[steps_axis])
            continue;
        IrValue *counts[2] = {0};
        for (int half = 0; half < a->half_count && (are_active || !sink->covers[steps_axis]);
             half++) {
            array_bind_half(a, half, 0);
            counts[half] = is_in_span(a, sink, steps_axis, column);
            counts[half] = are_active ? array_and(a, counts[half], are_active[half]) : counts[half];
        }
        if (sink_sums_each_row(a->work, sink)) {
            if (!are_active && sink_is_plain_extreme(a->plane, a->work, sink))
                take_two_columns(a, s, window);
            else
                take_each_row(a, s, window, column, counts);
            continue;
        }
        for (int half = 0; half < a->half_count; half++) {
            ir_begin_if(a->b, counts[half] ? counts[half] : ir_int(a->b, SCALAR_BOOL, 1));
            if (s == a->pinned_sink && a->pinned_end)
                take_pinned_row(a, s, window, column);
            else
                take_single_row(a, s, window, half, column, -1, a->plan->lane_rows);
            ir_end(a->b);
        }
    }
}

// What a row has given a sink in this strip. A lane stops at its plane's last column, which is
// therefore still in its window.
static IrValue *row_share(const Array *a, int s, const Window *window, int half, int row)
{
    const Sink *sink = &a->plane->sinks.items[s];
    const Half *h = &a->halves[half];
    if (sink->is_last[!a->work->rows_axis])
        return term_at(a, sink, window, half, row, array_plus(a, h->columns, -1));
    if (!sink_sums_each_row(a->work, sink))
        return ir_get(a->b, h->running[s]);
    IrValue *total = ir_get(a->b, a->row_totals[s][1 + row]);
    return a->is_narrow
               ? pair_unpack(a, plane_neighbour(a->plane, sink->term)->variable, total, half)
               : total;
}

void sink_end_strip(const Array *a)
{
    const Window *window = step_read_state(a, 0);
    for (int s = 0; s < a->plane->sinks.count; s++)
        for (int half = 0; half < a->half_count; half++) {
            const Sink *sink = &a->plane->sinks.items[s];
            const Half *h = &a->halves[half];
            array_bind_half(a, half, 0);
            // A 16-bit total that has taken no cell is not the identity of the sink's own type.
            IrValue *has_taken =
                a->is_narrow && sink_sums_each_row(a->work, sink)
                    ? is_in_span(a, sink, !a->work->rows_axis, array_plus(a, h->columns, -1))
                    : ir_int(a->b, SCALAR_BOOL, 1);
            for (int row = -1; row < a->plan->lane_rows; row++) {
                IrValue *share = row_share(a, s, window, half, row);
                add_to(a, sink, h->totals[s],
                       array_and(a, has_taken, counts_row(a, sink, half, row)), share);
            }
        }
}

// In a relay each strip adds its totals to those of the strips before it, in their order.
static void relay_totals(const Array *a, IrValue *const *totals)
{
    IrBuilder *b = a->b;
    IrValue *finished = ir_convert(b, SCALAR_U32, array_plus(a, a->halves[0].columns, 1));
    ir_begin_if(b, ir_binary_int(b, OP_GT, a->strip, 0));
    ir_call(b, AWAIT_COUNT, VOID, sweep_progress(a, 1), finished);
    for (int s = 0; s < a->plane->sinks.count; s++)
        add_to(a, &a->plane->sinks.items[s], totals[s], NULL,
               ir_load(b, a->batch->relayed[s], array_plus(a, a->item, -1)));
    ir_end(b);
    for (int s = 0; s < a->plane->sinks.count; s++)
        ir_store(b, a->batch->relayed[s], a->item, ir_get(b, totals[s]));
    ir_call(b, PUBLISH_COUNT, VOID, sweep_progress(a, 0), finished);
}

// Binds the written plane's results, and returns whether they are all finite.
static IrValue *unscale_results(const Array *a)
{
    const Plane *written = a->plan->written->plane;
    IrValue *is_finite = ir_int(a->b, SCALAR_BOOL, 1);
    for (int s = 0; s < written->sinks.count; s++) {
        IrValue *result = lower_carefully(a->l, a->plan->scaled->results[s]);
        lower_bind(a->l, written->sinks.items[s].result, result);
        is_finite = array_and(a, is_finite, ir_unary(a->b, OP_ISFINITE, result));
    }
    return is_finite;
}

IrValue *sink_end_planes(const Array *a, IrValue *is_final)
{
    IrBuilder *b = a->b;
    for (int half = 0; half < a->half_count; half++) {
        const Half *h = &a->halves[half];
        for (int s = 0; s < a->plane->sinks.count; s++)
            for (int bits = 1; bits < a->plan->lanes; bits *= 2)
                add_to(a, &a->plane->sinks.items[s], h->totals[s], NULL,
                       array_from_partner(a, ir_get(b, h->totals[s]), bits));

        IrValue *stores = array_and(a, h->is_real, ir_binary_int(b, OP_EQ, a->lane, 0));
        if (a->plan->is_relay) {
            ir_begin_if(b, stores);
            relay_totals(a, h->totals);
            ir_end(b);
        }
        array_bind_half(a, half, 0);
        for (int s = 0; s < a->plane->sinks.count; s++)
            lower_bind(a->l, a->plane->sinks.items[s].result, ir_get(b, h->totals[s]));
        if (a->plan->scaled)
            is_final = unscale_results(a);
        ir_begin_if(b, array_and(a, stores, is_final));
        list_each (stmt, &a->plane->ending)
            lower_stmt(a->l, *stmt);
        ir_end(b);
    }
    return is_final;
}
