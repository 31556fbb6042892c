// Sweeps a block's planes: strip by strip, and each strip step by step.

#include "lang/expr.h"
#include "lower/wavefront/array.h"

// The plan keeps extents below this. Saying so lets counters be 32 bits wide.
enum { MAX_EXTENT = 1 << 30 };

// Steady steps go in pairs, so that a value can change registers from one to the next without a
// move.
enum { BEATS = 2, MAX_UNROLLED_OPERATIONS = 400, PINNED_COPIES = 4 };

static IrValue *clamped(const Array *a, IrValue *x, int64_t lowest)
{
    return ir_binary_int(a->b, OP_MIN, ir_binary_int(a->b, OP_MAX, x, lowest), MAX_EXTENT);
}

// The first lane's. The compiler then sees that all lanes take the branches that depend on it, and
// leaves out the tests for divergence before shuffles.
static IrValue *uniform(const Array *a, IrValue *x)
{
    return ir_shuffle(a->b, x, ir_index(a->b, 0));
}

// The least or the greatest of a count among the arrays of the warp.
static IrValue *across_warp(const Array *a, Op op, IrValue *count)
{
    count = ir_convert(a->b, SCALAR_I32, count);
    for (int bits = a->plan->lanes; bits < a->l->setting->target->warp_lanes; bits *= 2)
        count = ir_binary(a->b, op, count, array_from_partner(a, count, bits));
    return clamped(a, ir_convert(a->b, SCALAR_INDEX, uniform(a, count)), 0);
}

IrValue *sweep_progress(const Array *a, int items_back)
{
    IrValue *index = array_plus(a, a->item, 1 - items_back);
    return ir_view(a->b, a->batch->counters, ir_binary_int(a->b, OP_MUL, index, sizeof(uint32_t)),
                   TYPE(U32));
}

// In a relay, the first lane waits until the strip above has finished so many columns,
static void await_columns(const Array *a, IrValue *count)
{
    IrBuilder *b = a->b;
    if (!a->plan->is_relay)
        return;
    ir_begin_if(
        b, array_and(a, ir_binary_int(b, OP_EQ, a->lane, 0), ir_binary_int(b, OP_GT, a->strip, 0)));
    ir_call(b, AWAIT_COUNT, VOID, sweep_progress(a, 1),
            ir_convert(b, SCALAR_U32, ir_binary(b, OP_MIN, count, a->halves[0].columns)));
    ir_end(b);
}

// and the last lane tells the strip below.
static void publish_columns(const Array *a, IrValue *count)
{
    IrBuilder *b = a->b;
    if (!a->plan->is_relay)
        return;
    ir_begin_if(b, ir_binary_int(b, OP_EQ, a->lane, a->plan->lanes - 1));
    ir_call(b, PUBLISH_COUNT, VOID, sweep_progress(a, 0),
            ir_convert(b, SCALAR_U32,
                       ir_binary(b, OP_MIN, clamped(a, count, 1), a->halves[0].columns)));
    ir_end(b);
}

typedef struct {
    IrValue *steady_begin, *steady_end, *end;
} Steps;

// In step s the lane l has column s - l + 1.
static Steps count_steps(const Array *a)
{
    IrBuilder *b = a->b;
    const WavefrontPlan *plan = a->plan;
    IrValue *rows_left =
        ir_sub(b, a->halves[0].rows,
               array_plus(a, ir_binary_int(b, OP_MUL, a->strip, wavefront_strip_rows(plan)), 1));
    IrValue *lanes = ir_quotient_up(b, clamped(a, rows_left, 1), ir_index(b, plan->lane_rows));
    IrValue *first = a->halves[0].steps, *second = a->halves[a->half_count - 1].steps;
    IrValue *shortest = ir_select(b, ir_binary_int(b, OP_GT, rows_left, 0),
                                  ir_binary(b, OP_MIN, first, second), ir_index(b, 0));
    IrValue *longest = ir_add(b, ir_binary(b, OP_MAX, first, second),
                              ir_binary_int(b, OP_MIN, lanes, plan->lanes));

    if (a->table.is_crowded) // Steady steps do not fill the table.
        shortest = ir_select(b, a->table.is_crowded, ir_index(b, 0), shortest);

    Steps steps = {.end = across_warp(a, OP_MAX, array_plus(a, longest, -2))};
    steps.steady_begin = ir_binary_int(b, OP_MIN, steps.end, plan->lanes - 1);
    IrValue *room =
        ir_sub(b, across_warp(a, OP_MIN, array_plus(a, shortest, -1)), steps.steady_begin);
    IrValue *pairs = ir_quotient(b, clamped(a, room, 0), ir_index(b, BEATS));
    steps.steady_end = ir_add(b, steps.steady_begin, ir_binary_int(b, OP_MUL, pairs, BEATS));
    return steps;
}

static IrValue *column_at(const Array *a, IrValue *step, int later)
{
    return ir_named(ir_sub(a->b, array_plus(a, step, 1 + later), a->lane), "column");
}

static void run_unsteady_steps(Array *a, IrValue *begin, IrValue *end)
{
    IrValue *step = ir_begin_for(a->b, "step", begin, end, ir_index(a->b, 1));
    step->count = 1;
    step_once(a, column_at(a, step, 0), NULL);
    ir_end(a->b);
}

// Where the loop goes round, the compiler still moves some values and waits for loads. Going round
// half as often gained 5 to 9% on an H100, except where it took registers for older columns. A
// relay lost a fifth.
static int count_unrolled_pairs(const Array *a)
{
    if (a->plan->is_relay)
        return 1;
    for (int v = 0; v < a->plane->variable_count; v++)
        if (array_kept_columns(a, v) > 1)
            return 1;
    return a->work->operations * a->plan->lane_rows <= MAX_UNROLLED_OPERATIONS ? 2 : 1;
}

// The last pair of steps fetches its own intake again, since the next may not exist. A step that
// loads a border does so first, since the wait for one load may be a wait for all that have
// started. On an H100 the others ran 2 to 4% faster with their loads last.
static void run_steady_steps(Array *a, IrValue *begin, IrValue *end)
{
    IrBuilder *b = a->b;
    Intake held[BEATS];
    for (int beat = 0; beat < BEATS; beat++) {
        Intake first = intake_fetch(a, column_at(a, begin, beat), IN_ALL_PLANES);
        held[beat] = intake_hold(a, &first);
    }
    IrValue *step = ir_begin_for(b, "step", begin, end, ir_index(b, BEATS));
    step->count = count_unrolled_pairs(a);
    IrValue *next = ir_binary(b, OP_MIN, array_plus(a, step, BEATS), array_plus(a, end, -BEATS));
    for (a->beat = 0; a->beat < BEATS; a->beat++) {
        Intake due = intake_release(a, &held[a->beat]);
        Intake fetched = {0};
        if (a->plan->has_strips)
            fetched = intake_fetch(a, column_at(a, next, a->beat), IN_ALL_PLANES);
        step_once(a, column_at(a, step, a->beat), &due);
        if (!a->plan->has_strips)
            fetched = intake_fetch(a, column_at(a, next, a->beat), IN_ALL_PLANES);
        intake_refill(a, &held[a->beat], &fetched);
    }
    ir_end(b);
}

// The steps fall into segments, each steady or not throughout: while the array fills, while all
// of it works, and while it drains. The plan may cut them shorter.
static void run_segments(Array *a)
{
    IrBuilder *b = a->b;
    Steps steps = count_steps(a);
    int most = a->is_narrow || a->plan->is_relay ? a->plan->segment_steps : MAX_EXTENT;
    IrValue *done = ir_variable(b, "done", ir_int(b, SCALAR_I32, 0));
    IrValue *count = array_plus(a, ir_quotient(b, steps.end, ir_index(b, most)), 3);
    ir_begin_for(b, "segment", ir_index(b, 0), count, ir_index(b, 1))->count = 1;

    IrValue *begin = clamped(a, ir_convert(b, SCALAR_INDEX, ir_get(b, done)), 0);
    IrValue *is_filling = ir_binary(b, OP_LT, begin, steps.steady_begin);
    IrValue *is_steady =
        array_and(a, ir_unary(b, OP_NOT, is_filling), ir_binary(b, OP_LT, begin, steps.steady_end));
    IrValue *limit = ir_select(b, is_filling, steps.steady_begin,
                               ir_select(b, is_steady, steps.steady_end, steps.end));
    IrValue *end = ir_binary(b, OP_MIN, limit, array_plus(a, begin, most));
    ir_set(b, done, ir_convert(b, SCALAR_I32, end));

    ir_begin_if(b, ir_binary(b, OP_LT, begin, end));
    await_columns(a, array_plus(a, end, 1));
    ir_begin_if(b, is_steady);
    run_steady_steps(a, begin, end);
    ir_else(b);
    run_unsteady_steps(a, begin, end);
    ir_end(b);
    publish_columns(a, array_plus(a, end, 2 - a->plan->lanes));
    if (a->is_narrow)
        step_check_state(a);
    ir_end(b);
    ir_end(b);
    publish_columns(a, a->halves[0].columns);
}

static void run_pinned_segments(Array *a)
{
    int rows = a->plan->lane_rows, run = (rows + PINNED_COPIES - 1) / PINNED_COPIES;
    IrValue *row = uniform(a, a->halves[0].single_rows[a->pinned_sink]);
    for (int first = 0; first < rows; first += run) {
        a->pinned_begin = first ? first : -1;
        a->pinned_end = first + run < rows ? first + run : rows;
        ir_begin_if(a->b, array_and(a, ir_binary_int(a->b, OP_GE, row, a->pinned_begin),
                                    ir_binary_int(a->b, OP_LT, row, a->pinned_end)));
        run_segments(a);
        ir_end(a->b);
    }
    a->pinned_end = 0;
}

static void sweep_strip(Array *a)
{
    IrBuilder *b = a->b;
    IrValue *top = ir_binary_int(b, OP_MUL, a->strip, wavefront_strip_rows(a->plan));
    a->first_row = ir_named(
        ir_add(b, array_plus(a, top, 1), ir_binary_int(b, OP_MUL, a->lane, a->plan->lane_rows)),
        "first_row");
    for (Half *h = a->halves; h < a->halves + a->half_count; h++) {
        IrValue *has_rows = ir_binary(b, OP_OR, ir_binary_int(b, OP_EQ, a->strip, 0),
                                      ir_binary(b, OP_LT, array_plus(a, top, 1), h->rows));
        h->steps = ir_select(b, has_rows, h->columns, ir_index(b, 0));
    }
    hoist_for_strip(a);
    step_new_state(a);
    sink_begin_strip(a);
    await_columns(a, ir_index(b, 1));
    step_left_edge(a);
    if (a->pinned_sink < 0)
        run_segments(a);
    else
        run_pinned_segments(a);
    sink_end_strip(a);
    ir_call(b, WARP_SYNC, VOID);
}

// Returns the number of strips. It differs between a block's warps only where they share no table.
static IrValue *measure_planes(Array *a)
{
    IrBuilder *b = a->b;
    int rows_axis = a->work->rows_axis;
    const Expr *extent = a->plane->extents[rows_axis];
    IrValue *rows = NULL;
    for (int half = 0; half < a->half_count; half++) {
        Half *h = &a->halves[half];
        array_bind_half(a, half, 0);
        rows = clamped(a, array_evaluate(a, extent, true), 0);
        IrValue *columns = clamped(a, array_evaluate(a, a->plane->extents[!rows_axis], true), 0);
        h->rows = ir_named(rows, "rows");
        h->columns = ir_named(
            ir_select(b, ir_binary_int(b, OP_GT, rows, 0), columns, ir_index(b, 0)), "columns");
    }
    if (!a->plan->has_strips)
        return ir_index(b, 1);
    IrValue *strips = ir_quotient_up(b, clamped(a, array_plus(a, rows, -1), 1),
                                     ir_index(b, wavefront_strip_rows(a->plan)));
    if (a->plan->arrays == 1 || !expr_uses_var(extent, list_last(&a->plane->batch).index))
        return strips;
    return across_warp(a, OP_MAX, strips);
}

IrValue *sweep_has_any_overflowed(const Array *a, IrValue *has_overflowed)
{
    IrBuilder *b = a->b;
    ir_barrier(b);
    ir_begin_if(b, has_overflowed);
    ir_atomic(b, OP_OR, a->has_overflowed, ir_index(b, 0), ir_int(b, SCALAR_U32, 1));
    ir_end(b);
    ir_barrier(b);
    return ir_binary_int(b, OP_NE, ir_get(b, a->has_overflowed), 0);
}

IrValue *sweep_planes(Array *a)
{
    IrBuilder *b = a->b;
    hoist_for_planes(a);
    IrValue *strips = measure_planes(a),
            *is_exact = ir_variable(b, "is_exact", ir_int(b, SCALAR_BOOL, 1));
    if (a->work->table.symbol)
        table_find_alphabet(a);
    if (a->plan->shares_steps)
        intake_share_steps(a);
    sink_begin_planes(a);
    if (a->plan->is_relay) {
        ir_begin_if(b, ir_binary(b, OP_LT, a->strip, strips));
        sweep_strip(a);
        sink_end_planes(a, ir_binary(b, OP_EQ, array_plus(a, a->strip, 1), strips));
        ir_end(b);
        return ir_get(b, is_exact);
    }

    a->excess = a->is_narrow ? ir_variable(b, "excess", ir_int(b, SCALAR_U32, 0)) : NULL;
    a->strip = ir_begin_for(b, "strip", ir_index(b, 0), strips, ir_index(b, 1));
    a->strip->count = 1;
    ir_begin_if(b, a->is_narrow ? ir_get(b, is_exact) : ir_int(b, SCALAR_BOOL, 1));
    sweep_strip(a);
    if (a->is_narrow) { // The block gives up on 16 bits as a whole, between two strips.
        IrValue *signs = array_and(a, ir_get(b, a->excess), pair_constant(a, INT16_MIN));
        IrValue *gives_up = sweep_has_any_overflowed(a, ir_binary_int(b, OP_NE, signs, 0));
        ir_set(b, is_exact, ir_unary(b, OP_NOT, gives_up));
    }
    ir_end(b);
    ir_end(b);
    return sink_end_planes(a, ir_get(b, is_exact));
}
