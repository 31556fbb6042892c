// Lowers sweeps for a CPU. Each total is an array with an element for each lane of a SIMD loop. The
// lanes are neighbouring rows, or else neighbouring columns, whose totals are folded at the end.
//
// A row that is split among blocks takes a launch for each pass, and each block of a later launch
// combines the shares for itself.

#include "lower/sweep/sweep.h"

// Binds one of the block's rows, with the totals of the passes before `pass`.
static void bind_row(const Sweeper *s, const Pass *pass, IrValue *lane)
{
    IrBuilder *b = s->b;
    spread_bind(s->l, s->plan->row, ir_add(b, s->first_row, lane));
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++)
        list_each (total, &done->totals)
            lower_bind(s->l, total->var,
                       ir_convert(b, total->var->type.scalar,
                                  ir_load(b, sum_of_total(s, total)->array, lane)));
}

static void accumulate(const Sweeper *s, const Total *total, IrValue *lane, IrValue *term)
{
    IrBuilder *b = s->b;
    IrValue *lanes = sum_of_total(s, total)->array;
    term = ir_convert(b, lanes->type.scalar, term);
    ir_store(b, lanes, lane, ir_binary(b, total->op, ir_load(b, lanes, lane), term));
}

static void run_lanes(const Sweeper *s, const Pass *pass, IrValue *column, IrValue *count)
{
    IrBuilder *b = s->b;
    bool is_across = s->plan->is_across;
    if (!is_across)
        bind_row(s, pass, ir_index(b, 0));
    IrValue *lane = simd_begin(b, count);
    if (is_across)
        bind_row(s, pass, lane);
    spread_bind(s->l, s->plan->column, is_across ? column : ir_add(b, column, lane));
    fetch_and_bind(s->l, &s->plan->sweep->taps, ir_int(b, SCALAR_BOOL, true));
    list_each (total, &pass->totals)
        accumulate(s, total, lane, lower_expr(s->l, total->term));
    list_each (store, &pass->stores)
        lower_step(s->l, *store);
    ir_end(b);
}

// Whole vectors have a loop of their own, in which the totals can stay in registers.
static void run_stretch(const Sweeper *s, const Pass *pass, IrValue *begin, IrValue *end)
{
    IrBuilder *b = s->b;
    IrValue *step = ir_index(b, s->column_lanes),
            *trips = ir_binary_int(b, OP_MAX, ir_sub(b, end, begin), 0);
    if (!s->plan->is_across && !pass->totals.count) {
        run_lanes(s, pass, begin, trips);
        return;
    }
    IrValue *last = ir_add(b, begin, round_down(b, trips, s->column_lanes));
    run_lanes(s, pass, ir_begin_for(b, "column", begin, last, step),
              s->plan->is_across ? s->rows : step);
    ir_end(b);
    if (s->column_lanes > 1)
        run_lanes(s, pass, last, ir_residue(b, trips, step));
}

static int stretch_columns(const Sweeper *s)
{
    return s->plan->column->by[LEVEL_SERIAL] * s->column_lanes;
}

static IrValue *count_column_shares(const Sweeper *s)
{
    const Spread *column = s->plan->column;
    if (!column->is_over_blocks)
        return ir_index(s->b, column->by[LEVEL_BLOCKS]);
    return ir_quotient_up(s->b, spread_trips(s->l, column), ir_index(s->b, stretch_columns(s)));
}

static void run_columns(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    const Spread *column = s->plan->column;
    IrValue *begin = spread_begin(s->l, column), *end = spread_end(s->l, column);
    if (!column->is_over_blocks && column->by[LEVEL_BLOCKS] == 1) {
        run_stretch(s, pass, begin, end);
        return;
    }
    IrValue *shares = count_column_shares(s), *length = ir_index(b, stretch_columns(s));
    begin = ir_add(b, begin, ir_mul(b, ir_residue(b, s->share, shares), length));
    IrValue *first = ir_begin_for(b, "stretch", begin, end, ir_mul(b, shares, length));
    run_stretch(s, pass, first, ir_binary(b, OP_MIN, ir_add(b, first, length), end));
    ir_end(b);
}

static void begin_sums(const Sweeper *s, const Pass *pass, int lanes)
{
    list_each (total, &pass->totals) {
        Scalar scalar = sweep_accumulator(s->l, total);
        IrValue *identity = ir_constant(s->b, scalar, value_identity(total->op, scalar));
        sum_of_total(s, total)->array = simd_array(s->b, "total", identity, lanes);
    }
}

static void run_pass(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    begin_sums(s, pass, s->row_lanes * s->column_lanes);
    spread_bind(s->l, plan->row, s->first_row);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++) {
        IrValue *begin = spread_begin(s->l, loop);
        if (loop == plan->outer)
            begin = ir_add(b, begin,
                           ir_binary_int(b, OP_DIV, s->share, plan->column->by[LEVEL_BLOCKS]));
        spread_bind(s->l, loop,
                    ir_begin_for(b, loop->name, begin, spread_end(s->l, loop),
                                 ir_index(b, loop->by[LEVEL_BLOCKS])));
    }
    run_columns(s, pass);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++)
        ir_end(b);
    for (int half = s->column_lanes / 2; half; half /= 2) {
        IrValue *lane = simd_begin(b, ir_index(b, half));
        list_each (total, &pass->totals)
            accumulate(
                s, total, lane,
                ir_load(b, sum_of_total(s, total)->array, ir_binary_int(b, OP_ADD, lane, half)));
        ir_end(b);
    }
}

static void store_results(const Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    bind_row(s, sweep->passes.items + sweep->passes.count, simd_begin(s->b, s->rows));
    list_each (result, &sweep->results)
        lower_step(s->l, *result);
    ir_end(s->b);
}

static void begin_launch(Sweeper *s, IrValue *shares)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    lower_begin_launch(s->l, "sweep", ir_mul(b, s->units, shares), (IrLaunch){.threads = 1});
    s->unit = ir_quotient(b, ir_block_id(b), shares);
    s->share = ir_residue(b, ir_block_id(b), shares);
    s->first_row = spreads_bind(s->l, plan->loops.items, plan->row_count, s->row_lanes, s->unit);
    IrValue *left =
        ir_binary_int(b, OP_MAX, ir_sub(b, spread_end(s->l, plan->row), s->first_row), 1);
    s->rows = ir_binary_int(b, OP_MIN, left, s->row_lanes);
}

static IrValue *share_place(const Sweeper *s, IrValue *share, IrValue *lane)
{
    IrBuilder *b = s->b;
    IrValue *line = ir_add(b, ir_binary_int(b, OP_MUL, s->unit, s->split), share);
    return ir_add(b, ir_binary_int(b, OP_MUL, line, s->row_lanes), lane);
}

// The totals of the passes before `pass`.
static void combine_shares(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++) {
        begin_sums(s, done, s->row_lanes);
        IrValue *share =
            ir_begin_for(b, "share", ir_index(b, 0), ir_index(b, s->split), ir_index(b, 1));
        IrValue *lane = simd_begin(b, s->rows);
        list_each (total, &done->totals)
            accumulate(s, total, lane,
                       ir_load(b, sum_of_total(s, total)->shares, share_place(s, share, lane)));
        ir_end(b);
        ir_end(b);
    }
}

static void launch_split(Sweeper *s)
{
    IrBuilder *b = s->b;
    const Sweep *sweep = s->plan->sweep;
    IrValue *count = ir_binary_int(b, OP_MUL, s->units, (int64_t)s->split * s->row_lanes);
    list_each (pass, &sweep->passes) {
        list_each (total, &pass->totals)
            sum_of_total(s, total)->shares =
                ir_workspace(b, "shares", type_of(sweep_accumulator(s->l, total), 1), count);
        begin_launch(s, ir_index(b, s->split));
        combine_shares(s, pass);
        run_pass(s, pass);
        IrValue *lane = simd_begin(b, s->rows);
        list_each (total, &pass->totals) {
            const Sum *sum = sum_of_total(s, total);
            ir_store(b, sum->shares, share_place(s, s->share, lane), ir_load(b, sum->array, lane));
        }
        ir_end(b);
        ir_end(b);
    }
    if (sweep->results.count == 0)
        return;
    begin_launch(s, ir_index(b, 1));
    combine_shares(s, sweep->passes.items + sweep->passes.count);
    store_results(s);
    ir_end(b);
}

void sweep_in_simd(Sweeper *s)
{
    if (s->split > 1) {
        launch_split(s);
        return;
    }
    begin_launch(s, count_column_shares(s));
    list_each (pass, &s->plan->sweep->passes)
        run_pass(s, pass);
    store_results(s);
    ir_end(s->b);
}
