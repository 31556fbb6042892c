// Lowers sweeps for a CPU. Across the rows, each total is an array with an element for each lane of
// a SIMD loop. Along them it is one number, and opt_partial_totals spreads it over lanes.
//
// A row that is split among blocks takes a launch for each pass, and each block of a later launch
// combines the shares for itself.

#include "lower/brief.h"
#include "lower/span.h"
#include "lower/sweep/sweep.h"

// Across the rows, a total is loaded and stored once for so many columns, if their work is light.
enum { JAMMED_COLUMNS = 4, MAX_JAMMED_NODES = 16 };
// What SIMD gains on a point in the cache, and the instructions that begin and end a row along it.
enum { SIMD_GAIN = 16, ROW_COST = 24 };

static Span span_of(const Sweeper *s, const Spread *loop)
{
    IrValue *begin = spread_begin(s->l, loop);
    return (Span){begin, spread_end(s->l, loop)};
}

static IrValue *begin_loop(const Sweeper *s, const char *name, Span span, int step)
{
    return ir_begin_for(s->b, name, span.begin, span.end, ir_index(s->b, step));
}

static IrValue *begin_totals(const Sweeper *s, Span columns)
{
    IrValue *column = begin_loop(s, "column", columns, 1);
    column->total_lanes = s->column_lanes;
    column->count = s->column_lanes == 1;
    return column;
}

// The part of a loop's span that has terms at some index of the other from `low` to `high`, or with
// those two exchanged, at all of them.
static Span narrow(const Sweeper *s, const Spread *loop, Span span, IrValue *low, IrValue *high)
{
    const Spread *other = loop == s->plan->row ? s->plan->column : s->plan->row;
    list_each (limit, &s->plan->limits) {
        int64_t own_factor, other_factor;
        index_factor(s->l->job, *limit, loop->loop.index, &own_factor);
        index_factor(s->l->job, *limit, other->loop.index, &other_factor);
        spread_bind(s->l, loop, ir_index(s->b, 0));
        spread_bind(s->l, other, other_factor > 0 ? high : low);
        span = span_limit(s->b, span, own_factor, lower_expr(s->l, *limit));
    }
    return span;
}

static Span own_rows(const Sweeper *s)
{
    return (Span){s->first_row, ir_add(s->b, s->first_row, s->rows)};
}

// Binds one of the block's rows, with the totals of the passes before `pass`.
static void bind_row(const Sweeper *s, const Pass *pass, IrValue *row)
{
    IrBuilder *b = s->b;
    spread_bind(s->l, s->plan->row, row);
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++)
        list_each (total, &done->totals)
            lower_bind(s->l, total->var,
                       ir_convert(b, total->var->type.scalar,
                                  ir_load(b, sum_of_total(s, total)->array,
                                          ir_sub(b, row, s->first_row))));
}

static void accumulate(const Sweeper *s, const Total *total, IrValue *lane, IrValue *term)
{
    IrBuilder *b = s->b;
    IrValue *array = sum_of_total(s, total)->array;
    term = ir_convert(b, array->type.scalar, term);
    ir_store(b, array, lane, ir_binary(b, total->op, ir_load(b, array, lane), term));
}

static void run_point(const Sweeper *s, const Pass *pass, IrValue *row, IrValue *column)
{
    bind_row(s, pass, row);
    spread_bind(s->l, s->plan->column, column);
    fetch_and_bind(s->l, &s->plan->sweep->taps, ir_int(s->b, SCALAR_BOOL, true));
    list_each (total, &pass->totals)
        accumulate(s, total, ir_sub(s->b, row, s->first_row), lower_expr(s->l, total->term));
    list_each (store, &pass->stores)
        lower_step(s->l, *store);
}

static void run_along(const Sweeper *s, const Pass *pass, Span columns)
{
    run_point(s, pass, s->first_row,
              pass->totals.count ? begin_totals(s, columns) : span_begin_lanes(s->b, columns));
    ir_end(s->b);
}

static bool is_light(const Pass *pass)
{
    int nodes = 0;
    list_each (total, &pass->totals)
        nodes += tree_size(total->term);
    return nodes && nodes <= MAX_JAMMED_NODES;
}

// The rows that have all of a group's columns take them together, and the others one at a time.
// Either way a row takes its terms in order.
static void run_across(const Sweeper *s, const Pass *pass, Span columns)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    if (!is_light(pass)) {
        IrValue *column = begin_loop(s, "column", columns, 1);
        run_point(s, pass,
                  span_begin_lanes(s->b, narrow(s, plan->row, own_rows(s), column, column)),
                  column);
        ir_end(b);
        ir_end(b);
        return;
    }
    IrValue *first = begin_loop(s, "columns", columns, JAMMED_COLUMNS);
    IrValue *last = ir_binary_int(b, OP_ADD, first, JAMMED_COLUMNS - 1);
    IrValue *is_whole = ir_binary(b, OP_LT, last, columns.end);
    Span common = narrow(s, plan->row, own_rows(s), last, first);
    common.end = ir_select(b, is_whole, common.end, common.begin);
    IrValue *row = span_begin_lanes(s->b, common);
    for (int n = 0; n < JAMMED_COLUMNS; n++)
        run_point(s, pass, row, ir_binary_int(b, OP_ADD, first, n));
    ir_end(b);

    Span group = span_cut(b, first, ir_index(b, JAMMED_COLUMNS), columns.end);
    if (plan->limits.count == 0)
        group.begin = ir_select(b, is_whole, group.end, first);
    IrValue *column = begin_loop(s, "column", group, 1);
    column->count = 1;
    Span margin = span_begin_margins(b, narrow(s, plan->row, own_rows(s), column, column), common);
    run_point(s, pass, span_begin_lanes(s->b, margin), column);
    for (int open = 4; open; open--)
        ir_end(b);
}

static void run_stretch(const Sweeper *s, const Pass *pass, Span columns)
{
    IrValue *last_row = ir_binary_int(s->b, OP_SUB, own_rows(s).end, 1);
    columns = narrow(s, s->plan->column, columns, s->first_row, last_row);
    (s->row_lanes > 1 ? run_across : run_along)(s, pass, columns);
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

// Opens a loop over the block's turns at some columns, and returns those of a turn.
static Span begin_turns(const Sweeper *s, Span columns)
{
    IrBuilder *b = s->b;
    IrValue *shares = count_column_shares(s), *length = ir_index(b, stretch_columns(s));
    IrValue *begin = ir_add(b, columns.begin, ir_mul(b, ir_residue(b, s->share, shares), length));
    IrValue *first = ir_begin_for(b, "stretch", begin, columns.end, ir_mul(b, shares, length));
    return span_cut(b, first, length, columns.end);
}

static void run_columns(const Sweeper *s, const Pass *pass)
{
    const Spread *column = s->plan->column;
    if (!column->is_over_blocks && column->by[LEVEL_BLOCKS] == 1) {
        run_stretch(s, pass, span_of(s, column));
        return;
    }
    run_stretch(s, pass, begin_turns(s, span_of(s, column)));
    ir_end(s->b);
}

static void clear_array(const Sweeper *s, const Total *total)
{
    IrValue *array = sum_of_total(s, total)->array;
    Scalar scalar = array->type.scalar;
    IrValue *identity = ir_constant(s->b, scalar, value_identity(total->op, scalar));
    ir_store(s->b, array, simd_begin(s->b, s->rows), identity);
    ir_end(s->b);
}

static void place_sums(const Sweeper *s, const Pass *pass, int lanes)
{
    list_each (total, &pass->totals) {
        Type type = type_of(sweep_accumulator(s->l, total), 1);
        sum_of_total(s, total)->array =
            ir_named(ir_alloc(s->b, SPACE_PRIVATE, type, lanes, 0), "total");
    }
}

static void begin_sums(const Sweeper *s, const Pass *pass)
{
    place_sums(s, pass, s->row_lanes);
    list_each (total, &pass->totals)
        clear_array(s, total);
}

static void run_pass(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    begin_sums(s, pass);
    spread_bind(s->l, plan->row, s->first_row);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++) {
        Span span = span_of(s, loop);
        if (loop == plan->outer)
            span.begin = ir_add(b, span.begin,
                                ir_binary_int(b, OP_DIV, s->share, plan->column->by[LEVEL_BLOCKS]));
        spread_bind(s->l, loop, begin_loop(s, loop->name, span, loop->by[LEVEL_BLOCKS]));
    }
    run_columns(s, pass);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++)
        ir_end(b);
}

static void store_results(const Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    bind_row(s, sweep->passes.items + sweep->passes.count, span_begin_lanes(s->b, own_rows(s)));
    list_each (result, &sweep->results)
        lower_step(s->l, *result);
    ir_end(s->b);
}

static IrValue *estimate_rows(const Sweeper *s)
{
    return brief_work(s->l, &s->plan->sweep->rows, s->row_lanes > 1 ? 1 : ROW_COST);
}

static IrValue *estimate_passes(const Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    double cost = 0;
    list_each (pass, &sweep->passes) {
        list_each (total, &pass->totals)
            cost += brief_cost(total->term) + 1;
        list_each (store, &pass->stores)
            cost += brief_cost((*store)->value) + 1;
    }
    Loops nest = loops_join(s->l->job, &sweep->rows, &sweep->columns);
    return ir_add(s->b, estimate_rows(s), brief_work(s->l, &nest, cost / SIMD_GAIN));
}

// Opens a launch and a loop, and returns the number of one of `count` pieces of the work.
static IrValue *begin_pieces(Lowering *l, const char *name, IrValue *count, IrValue *work)
{
    lower_begin_launch(l, name, brief_blocks(l, count, work), (IrLaunch){.threads = 1});
    IrValue *piece = ir_begin_for(l->b, "piece", ir_block_id(l->b), count, ir_block_count(l->b));
    piece->count = 1;
    return piece;
}

static void end_launch(const Sweeper *s)
{
    ir_end(s->b);
    ir_end(s->b);
}

static void bind_unit(Sweeper *s, IrValue *unit, int rows)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    s->unit = unit;
    s->first_row = spreads_bind(s->l, plan->loops.items, plan->row_count, rows, unit);
    IrValue *left =
        ir_binary_int(b, OP_MAX, ir_sub(b, spread_end(s->l, plan->row), s->first_row), 1);
    s->rows = ir_binary_int(b, OP_MIN, left, rows);
}

static void begin_launch(Sweeper *s, IrValue *shares, IrValue *work)
{
    IrValue *piece = begin_pieces(s->l, "sweep", ir_mul(s->b, s->units, shares), work);
    s->share = ir_residue(s->b, piece, shares);
    bind_unit(s, ir_quotient(s->b, piece, shares), s->row_lanes);
}

// Each share of a total is a line of all the rows.
static IrValue *share_place(const Sweeper *s, IrValue *share, IrValue *unit, IrValue *lane)
{
    IrBuilder *b = s->b;
    IrValue *units = ir_add(b, ir_mul(b, share, s->units), unit);
    return ir_add(b, ir_binary_int(b, OP_MUL, units, s->row_lanes), lane);
}

static void place_shares(const Sweeper *s, const Pass *pass)
{
    IrValue *count = ir_binary_int(s->b, OP_MUL, s->units, (int64_t)s->split * s->row_lanes);
    list_each (total, &pass->totals)
        sum_of_total(s, total)->shares =
            ir_workspace(s->b, "shares", type_of(sweep_accumulator(s->l, total), 1), count);
}

static void store_shares(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    IrValue *lane = simd_begin(b, s->rows);
    list_each (total, &pass->totals) {
        const Sum *sum = sum_of_total(s, total);
        ir_store(b, sum->shares, share_place(s, s->share, s->unit, lane),
                 ir_load(b, sum->array, lane));
    }
    ir_end(b);
}

// The totals of the passes before `pass`.
static void combine_shares(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++) {
        begin_sums(s, done);
        IrValue *share = begin_loop(s, "share", (Span){ir_index(b, 0), ir_index(b, s->split)}, 1);
        IrValue *lane = simd_begin(b, s->rows), *place = share_place(s, share, s->unit, lane);
        list_each (total, &done->totals)
            accumulate(s, total, lane, ir_load(b, sum_of_total(s, total)->shares, place));
        ir_end(b);
        ir_end(b);
    }
}

static void launch_results(Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    if (sweep->results.count == 0)
        return;
    begin_launch(s, ir_index(s->b, 1), estimate_rows(s));
    combine_shares(s, sweep->passes.items + sweep->passes.count);
    store_results(s);
    end_launch(s);
}

static void launch_split(Sweeper *s)
{
    list_each (pass, &s->plan->sweep->passes) {
        place_shares(s, pass);
        begin_launch(s, ir_index(s->b, s->split), estimate_passes(s));
        combine_shares(s, pass);
        run_pass(s, pass);
        store_shares(s, pass);
        end_launch(s);
    }
    launch_results(s);
}

// One of the rows that run together, with totals of its own.
static Sweeper *take_row(const Sweeper *s, IrValue *row)
{
    Job *job = s->l->job;
    const Pass *pass = s->plan->sweep->passes.items;
    Sweeper *own = job_copy(job, s, sizeof *s);
    own->first_row = row;
    own->rows = ir_index(s->b, 1);
    own->sums = (Map){0};
    list_each (total, &pass->totals)
        map_put(job, &own->sums, total->var, job_copy(job, sum_of_total(s, total), sizeof(Sum)));
    begin_sums(own, pass);
    return own;
}

// Any that are too many repeat the last.
static IrValue *row_in_group(const Sweeper *s, int place)
{
    IrValue *last = ir_binary_int(s->b, OP_SUB, s->rows, 1);
    return ir_add(s->b, s->first_row, ir_binary_int(s->b, OP_MIN, last, place));
}

static void copy_totals(const Sweeper *to, IrValue *to_lane, const Sweeper *from, IrValue *lane)
{
    list_each (total, &to->plan->sweep->passes.items->totals)
        ir_store(to->b, sum_of_total(to, total)->array, to_lane,
                 ir_load(to->b, sum_of_total(from, total)->array, lane));
}

// The unrolled rows take these columns in one loop, where they share what they read, and leave
// their totals in the arrays. Each row is also a column of `across`, unless that is NULL.
static void run_together(const Sweeper *s, Span columns, const Sweeper *across)
{
    IrBuilder *b = s->b;
    const Pass *pass = s->plan->sweep->passes.items;
    int count = s->plan->row->by[LEVEL_UNROLL];
    Sweeper *rows[MAX_UNROLLED_ROWS];
    for (int n = 0; n < count; n++)
        rows[n] = take_row(s, row_in_group(s, n));
    IrValue *column = begin_totals(s, columns);
    for (int n = 0; n < count; n++) {
        run_point(rows[n], pass, rows[n]->first_row, column);
        if (across)
            run_point(across, across->plan->sweep->passes.items, column, rows[n]->first_row);
    }
    ir_end(b);
    place_sums(s, pass, count);
    for (int n = 0; n < count; n++)
        copy_totals(s, ir_index(b, n), rows[n], ir_index(b, 0));
}

// The columns that a row has, and what it has as a column of `across`.
typedef struct {
    Span own, others;
} Line;

static Line line_at(const Sweeper *s, const Sweeper *across, IrValue *row)
{
    IrBuilder *b = s->b;
    spread_bind(s->l, s->plan->row, row);
    Span own = narrow(s, s->plan->column, span_of(s, s->plan->column), row, row);
    if (!across)
        return (Line){own, own};
    Span others = narrow(across, across->plan->row, own_rows(across), row, row);
    Span rows = span_of(across, across->plan->column);
    others = span_limit(b, others, 0, ir_sub(b, row, rows.begin));
    others = span_limit(b, others, 0, ir_binary_int(b, OP_SUB, ir_sub(b, rows.end, row), 1));
    return (Line){own, others};
}

// Nothing is common to a group that lacks some of its rows.
static Span find_common(const Sweeper *s, const Sweeper *across)
{
    IrBuilder *b = s->b;
    int count = s->plan->row->by[LEVEL_UNROLL];
    Span common = {0};
    for (int n = 0; n < count; n++) {
        Line line = line_at(s, across, row_in_group(s, n));
        Span both = span_intersect(b, line.own, line.others);
        common = n ? span_intersect(b, common, both) : both;
    }
    return span_limit(b, common, 0, ir_binary_int(b, OP_SUB, s->rows, count));
}

// Rows that differ in their columns take the common ones together, and then each its others.
static void run_unlike_rows(const Sweeper *s, const Sweeper *across)
{
    IrBuilder *b = s->b;
    const Pass *pass = s->plan->sweep->passes.items;
    Span common = find_common(s, across);
    run_together(s, common, across);

    IrValue *row = begin_loop(s, "row", own_rows(s), 1);
    row->count = 1;
    Sweeper *own = take_row(s, row);
    copy_totals(own, ir_index(b, 0), s, ir_sub(b, row, s->first_row));
    Line line = line_at(s, across, row);
    run_along(own, pass, span_begin_margins(b, line.own, common));
    ir_end(b);
    if (across) {
        IrValue *place = span_begin_lanes(across->b, span_begin_margins(b, line.others, common));
        run_point(across, across->plan->sweep->passes.items, place, row);
        ir_end(b);
        ir_end(b);
        own->unit = ir_sub(b, row, spread_begin(s->l, s->plan->row));
        store_shares(own, pass);
    } else {
        store_results(own);
    }
    ir_end(b);
}

static void launch_unrolled(Sweeper *s)
{
    const SweepPlan *plan = s->plan;
    int count = plan->row->by[LEVEL_UNROLL];
    IrValue *units = spreads_count(s->l, plan->loops.items, plan->row_count, count);
    bind_unit(s, begin_pieces(s->l, "sweep", units, estimate_passes(s)), count);
    if (sweep_is_box(plan)) {
        run_together(s, span_of(s, plan->column), NULL);
        store_results(s);
    } else {
        run_unlike_rows(s, NULL);
    }
    end_launch(s);
}

void sweep_in_simd(Sweeper *s)
{
    if (s->plan->row->by[LEVEL_UNROLL] > 1) {
        launch_unrolled(s);
        return;
    }
    if (s->split > 1) {
        launch_split(s);
        return;
    }
    begin_launch(s, count_column_shares(s), estimate_passes(s));
    list_each (pass, &s->plan->sweep->passes)
        run_pass(s, pass);
    store_results(s);
    end_launch(s);
}

// The block's share of each total is its array, with all of the rows.
static void begin_crossed_sums(Sweeper *across, const Pass *pass)
{
    IrBuilder *b = across->b;
    IrValue *zero = ir_index(b, 0);
    across->first_row = spread_begin(across->l, across->plan->row);
    across->rows = spread_trips(across->l, across->plan->row);
    list_each (total, &pass->totals) {
        Sum *sum = sum_of_total(across, total);
        Type type = sum->shares->type;
        IrValue *start = share_place(across, across->share, zero, zero);
        sum->array =
            ir_view(b, sum->shares, ir_binary_int(b, OP_MUL, start, type_bytes(type)), type);
        clear_array(across, total);
    }
}

void sweep_cross_in_simd(Sweeper *first, Sweeper *second)
{
    IrBuilder *b = first->b;
    Sweeper *across = first->plan->is_across ? first : second;
    Sweeper *along = first->plan->is_across ? second : first;
    place_shares(along, along->plan->sweep->passes.items);
    place_shares(across, across->plan->sweep->passes.items);
    lower_begin_launch(first->l, "cross", ir_index(b, across->split), (IrLaunch){.threads = 1});
    across->share = ir_block_id(b);
    along->share = ir_index(b, 0);
    begin_crossed_sums(across, across->plan->sweep->passes.items);
    Span lines = begin_turns(across, span_of(along, along->plan->row));
    int count = along->plan->row->by[LEVEL_UNROLL];
    along->first_row = begin_loop(along, "lines", lines, count);
    along->rows = ir_binary_int(
        b, OP_MIN, ir_binary_int(b, OP_MAX, ir_sub(b, lines.end, along->first_row), 1), count);
    run_unlike_rows(along, across);
    for (int open = 3; open; open--)
        ir_end(b);
    launch_results(first);
    launch_results(second);
}
