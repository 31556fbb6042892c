// Lowers sweeps. A team of threads walks each row in tiles of whole vectors, all of a tile's loads
// ahead of its work, and takes what lies before and after those one element at a time.
//
// Where a row is split among blocks, each leaves its share of the totals in the workspace. A
// cluster combines the shares by itself. Otherwise each pass takes one launch, and a second
// combines them.

#include "lower/sweep/sweep.h"

#include "lower/mapping.h"

// A piece of a tile.
typedef struct Slot {
    IrValue *column, *is_active;
    Fetched **fetched[MAX_TAPS];
} Slot;

Scalar sweep_accumulator(const Lowering *l, const Total *total)
{
    Scalar scalar = total->var->type.scalar;
    bool is_half = scalar_is_float(scalar) && scalars[scalar].bytes == 2;
    bool is_extreme = total->op == OP_MIN || total->op == OP_MAX;
    return is_half && is_extreme && l->setting->target->has_simd_loops
               ? SCALAR_F32
               : lower_total_scalar(l, total->op, scalar);
}

static IrValue *row_at(const Sweeper *s, int lane)
{
    return ir_binary_int(s->b, OP_ADD, s->first_row, lane);
}

static IrValue *has_row(const Sweeper *s, int lane)
{
    return lane ? ir_binary(s->b, OP_LT, row_at(s, lane), spread_end(s->l, s->plan->row))
                : ir_int(s->b, SCALAR_BOOL, true);
}

// Binds one of the thread's rows, with the totals of the passes before `pass`.
static void bind_row(const Sweeper *s, const Pass *pass, int lane)
{
    spread_bind(s->l, s->plan->row, row_at(s, lane));
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++)
        list_each (total, &done->totals)
            lower_bind(
                s->l, total->var,
                ir_convert(s->b, total->var->type.scalar, sum_of_total(s, total)->lanes[lane]));
}

static bool pass_uses(const Pass *pass, const Var *var)
{
    list_each (total, &pass->totals)
        if (expr_uses_var(total->term, var))
            return true;
    list_each (store, &pass->stores)
        if (expr_uses_var((*store)->value, var) || expr_uses_var((*store)->condition, var))
            return true;
    return false;
}

// Work that reads only taps needs no branch, and so can share values with the passes after it.
static void add_terms(const Sweeper *s, const Pass *pass, int lane, IrValue *is_active)
{
    IrBuilder *b = s->b;
    IrValue *always = ir_int(b, SCALAR_BOOL, true);
    list_each (total, &pass->totals) {
        IrValue *variable = sum_of_total(s, total)->lanes[lane];
        bool branches = expr_reads_tensor(total->term, NULL);
        guard_begin(b, branches ? is_active : always);
        IrValue *term = ir_convert(b, variable->type.scalar, lower_expr(s->l, total->term));
        IrValue *before = ir_get(b, variable), *after = ir_binary(b, total->op, before, term);
        ir_set(b, variable, ir_select(b, branches ? always : is_active, after, before));
        guard_end(b, branches ? is_active : always);
    }
}

static void bind_slot(const Sweeper *s, const Pass *pass, const Slot *slot, int lane)
{
    bool is_across = s->plan->is_across;
    bind_row(s, pass, is_across ? lane : 0);
    spread_bind(s->l, s->plan->column,
                ir_binary_int(s->b, OP_ADD, slot->column, is_across ? 0 : lane));
    const Taps *taps = &s->plan->sweep->taps;
    for (int n = 0; n < taps->count; n++)
        if (slot->fetched[n])
            lower_bind(s->l, taps->items[n].var, fetched_value(s->b, slot->fetched[n][lane]));
}

// A store's lanes come together, after their values, so that they merge into one.
static void run_slot(const Sweeper *s, const Pass *pass, const Slot *slot)
{
    int lanes = s->row_lanes * s->column_lanes;
    for (int lane = 0; lane < lanes && pass->totals.count; lane++) {
        bind_slot(s, pass, slot, lane);
        add_terms(s, pass, s->plan->is_across ? lane : 0, slot->is_active);
    }
    IrValue *stores = both(s->b, slot->is_active, s->is_own);
    list_each (it, &pass->stores) {
        const Step *store = *it;
        bool is_plain = condition_is_true(store->condition), is_early = false;
        IrValue *values[MAX_LANES];
        if (is_plain && !(is_early = !expr_reads_tensor(store->value, NULL)))
            guard_begin(s->b, stores);
        for (int lane = 0; is_plain && lane < lanes; lane++) {
            bind_slot(s, pass, slot, lane);
            values[lane] = lower_expr(s->l, store->value);
        }
        if (is_early || !is_plain)
            guard_begin(s->b, stores);
        for (int lane = 0; lane < lanes; lane++) {
            bind_slot(s, pass, slot, lane);
            if (is_plain)
                store_value(s->l, store->target, values[lane]);
            else
                lower_step(s->l, store);
        }
        guard_end(s->b, stores);
    }
}

static bool is_streamed(const Sweeper *s, const Tap *tap)
{
    list_each (other, &s->plan->streamed)
        if (other->var == tap->var)
            return true;
    return false;
}

// Starts the loads that a slot lacks for the pass; with a NULL pass, those of the streamed taps.
// What does not move with the columns is loaded once, for the first slot.
static void fetch_slot(const Sweeper *s, const Pass *pass, Slot *slot, const Slot *first)
{
    const SweepPlan *plan = s->plan;
    const Taps *all = &plan->sweep->taps;
    Tap wanted[MAX_TAPS];
    int places[MAX_TAPS], count = 0, lanes = s->row_lanes * s->column_lanes;
    for (int n = 0; n < all->count; n++) {
        const Tap *tap = &all->items[n];
        if (slot->fetched[n] || !(pass ? pass_uses(pass, tap->var) : is_streamed(s, tap)))
            continue;
        if (slot != first && !expr_uses_var(tap->access, plan->column->loop.index)) {
            slot->fetched[n] = first->fetched[n];
            continue;
        }
        places[count] = n;
        wanted[count++] = *tap;
    }
    spread_bind(s->l, plan->row, s->first_row);
    spread_bind(s->l, plan->column, slot->column);
    Piece piece = plan->is_across ? (Piece){plan->row, s->first_row, lanes, slot->is_active}
                                  : (Piece){plan->column, slot->column, lanes, slot->is_active};
    Fetched **fetched = fetch_piece(&(Fetcher){.l = s->l}, wanted, count, piece);
    for (int n = 0; n < count; n++)
        slot->fetched[places[n]] = fetched + n * lanes;
}

static int tile_columns(const Sweeper *s)
{
    const int *by = s->plan->column->by;
    return by[LEVEL_UNROLL] * by[LEVEL_THREADS] * s->column_lanes;
}

static IrValue *column_thread(const Sweeper *s)
{
    return ir_binary_int(s->b, OP_MOD, s->team.member, s->plan->column->by[LEVEL_THREADS]);
}

static Slot *slots_new(const Sweeper *s, IrValue *tile, IrValue *end)
{
    IrBuilder *b = s->b;
    const int *by = s->plan->column->by;
    IrValue *left = ir_binary_int(b, OP_MIN, ir_sub(b, end, tile), tile_columns(s));
    left = ir_binary_int(b, OP_MAX, left, 0); // Its bounds let it be compared in 32 bits.
    Slot *slots = job_array(s->l->job, Slot, by[LEVEL_UNROLL]);
    for (int n = 0; n < by[LEVEL_UNROLL]; n++) {
        IrValue *piece = ir_binary_int(b, OP_ADD, column_thread(s), n * by[LEVEL_THREADS]);
        IrValue *offset = ir_binary_int(b, OP_MUL, piece, s->column_lanes);
        slots[n].column = ir_add(b, tile, offset);
        slots[n].is_active = ir_binary(b, OP_LT, offset, left);
    }
    return slots;
}

static void run_tile(const Sweeper *s, const Pass *pass, IrValue *tile, IrValue *end)
{
    Slot *slots = slots_new(s, tile, end), *past = slots + s->plan->column->by[LEVEL_UNROLL];
    for (Slot *slot = slots; slot < past; slot++)
        fetch_slot(s, pass, slot, slots);
    for (Slot *slot = slots; slot < past; slot++)
        run_slot(s, pass, slot);
}

// Every other pass goes backward, and so starts with what the cache still holds.
static void run_tiles(const Sweeper *s, const Pass *pass, IrValue *first, IrValue *end,
                      IrValue *step)
{
    IrBuilder *b = s->b;
    IrValue *tile = ir_begin_for(b, "tile", first, end, step);
    tile->count = 1;
    if ((pass - s->plan->sweep->passes.items) % 2 && !s->plan->is_ordered) {
        IrValue *reach = ir_binary_int(b, OP_SUB, ir_sub(b, end, first), 1);
        IrValue *last = ir_add(b, first, ir_mul(b, ir_quotient(b, reach, step), step));
        tile = ir_sub(b, last, ir_sub(b, tile, first));
    }
    run_tile(s, pass, tile, end);
    ir_end(b);
}

// The block's share of it. Each thread asks for one element in a few of the cache lines.
static void prefetch_later_row(const Sweeper *s, IrValue *begin, IrValue *end)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    IrValue *row = ir_binary_int(b, OP_ADD, s->first_row, plan->rows_ahead);
    IrValue *exists = ir_binary(b, OP_LT, row, spread_end(s->l, plan->row));
    spread_bind(s->l, plan->row, row);
    end = ir_binary(b, OP_MIN, end, ir_binary_int(b, OP_ADD, begin, tile_columns(s)));
    list_each (tap, &plan->streamed) {
        int gap = PREFETCHED_LINE_BYTES / type_bytes(tap->access->type);
        for (int first = 0; first * gap < tile_columns(s);
             first += plan->column->by[LEVEL_THREADS]) {
            IrValue *line = ir_binary_int(b, OP_ADD, column_thread(s), first);
            IrValue *column = ir_add(b, begin, ir_binary_int(b, OP_MUL, line, gap));
            spread_bind(s->l, plan->column, column);
            fetch_into_cache(s->l, tap, both(b, exists, ir_binary(b, OP_LT, column, end)));
        }
    }
}

static void run_resident(Sweeper *s, const Pass *pass, IrValue *begin, IrValue *end)
{
    int count = s->plan->column->by[LEVEL_UNROLL];
    if (!s->resident) {
        s->resident = slots_new(s, begin, end);
        for (int n = 0; n < count; n++)
            fetch_slot(s, NULL, &s->resident[n], s->resident);
        if (s->plan->rows_ahead)
            prefetch_later_row(s, begin, end);
    }
    for (int n = 0; n < count; n++) {
        fetch_slot(s, pass, &s->resident[n], s->resident);
        run_slot(s, pass, &s->resident[n]);
    }
}

// Columns one at a time, shared among the threads and `shares` blocks.
static void run_singly(const Sweeper *s, const Pass *pass, IrValue *begin, IrValue *end,
                       IrValue *share, IrValue *shares)
{
    IrBuilder *b = s->b;
    if (begin == end)
        return;
    IrValue *threads = ir_index(b, s->plan->column->by[LEVEL_THREADS]);
    begin = ir_add(b, begin, ir_add(b, ir_mul(b, share, threads), column_thread(s)));
    IrValue *column = ir_begin_for(b, "column", begin, end, ir_mul(b, shares, threads));
    column->count = 1;
    spread_bind(s->l, s->plan->column, column);
    IrValue *always = ir_int(b, SCALAR_BOOL, true);
    for (int lane = 0; lane < s->row_lanes; lane++) {
        IrValue *runs = both(b, has_row(s, lane), s->is_own);
        guard_begin(b, runs);
        bind_row(s, pass, lane);
        fetch_and_bind(s->l, &s->plan->sweep->taps, always);
        add_terms(s, pass, lane, always);
        list_each (store, &pass->stores)
            lower_step(s->l, *store);
        guard_end(b, runs);
    }
    ir_end(b);
}

static IrValue *count_column_shares(const Sweeper *s)
{
    const Spread *column = s->plan->column;
    if (!column->is_over_blocks)
        return ir_index(s->b, column->by[LEVEL_BLOCKS]);
    return ir_quotient_up(s->b, spread_trips(s->l, column), ir_index(s->b, tile_columns(s)));
}

static void run_columns(Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    IrValue *shares = count_column_shares(s), *tile = ir_index(b, tile_columns(s));
    IrValue *share = plan->outer ? ir_residue(b, s->share, shares) : s->share;
    spread_bind(s->l, plan->row, s->first_row);
    IrValue *begin = spread_begin(s->l, plan->column), *end = spread_end(s->l, plan->column);
    IrValue *first = round_up(b, begin, s->column_lanes);
    IrValue *last = ir_binary(b, OP_MAX, first, round_down(b, end, s->column_lanes));
    if (plan->is_resident)
        last = ir_binary(b, OP_MIN, last, ir_add(b, first, ir_mul(b, shares, tile)));
    last = ir_select(b, has_row(s, s->row_lanes - 1), last, first);

    if (first != begin)
        run_singly(s, pass, begin, ir_binary(b, OP_MIN, first, end), share, shares);
    IrValue *own = ir_add(b, first, ir_mul(b, share, tile));
    if (plan->is_resident) {
        run_resident(s, pass, own, last);
    } else if (plan->column->is_over_blocks) {
        run_tile(s, pass, own, last);
    } else {
        run_tiles(s, pass, own, last, ir_mul(b, shares, tile));
    }
    if (plan->is_resident || s->row_lanes * s->column_lanes > 1)
        run_singly(s, pass, last, end, share, shares);
}

static void begin_sums(const Sweeper *s, const Pass *pass)
{
    list_each (total, &pass->totals) {
        Scalar scalar = sweep_accumulator(s->l, total);
        IrValue *identity = ir_constant(s->b, scalar, value_identity(total->op, scalar));
        for (int lane = 0; lane < s->row_lanes; lane++)
            sum_of_total(s, total)->lanes[lane] = ir_variable(s->b, "total", identity);
    }
}

static void take_sums(const Sweeper *s, const Pass *pass)
{
    list_each (total, &pass->totals) {
        IrValue **lanes = sum_of_total(s, total)->lanes;
        for (int lane = 0; lane < s->row_lanes; lane++)
            lanes[lane] = ir_get(s->b, lanes[lane]);
    }
}

static void combine_team(const Sweeper *s, const Pass *pass)
{
    list_each (total, &pass->totals)
        team_combine(s->l, &s->team, total->op, sum_of_total(s, total)->lanes, s->row_lanes);
}

static void run_pass(Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    begin_sums(s, pass);
    spread_bind(s->l, plan->row, s->first_row);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++) {
        IrValue *begin = spread_begin(s->l, loop);
        if (loop == plan->outer) {
            IrValue *share = ir_binary_int(b, OP_DIV, s->share, plan->column->by[LEVEL_BLOCKS]);
            begin = ir_add(b, begin, ir_binary_int(b, OP_MUL, share, loop->by[LEVEL_THREADS]));
            begin =
                ir_add(b, begin,
                       ir_binary_int(b, OP_DIV, s->team.member, plan->column->by[LEVEL_THREADS]));
        }
        IrValue *step = ir_index(b, loop->by[LEVEL_BLOCKS] * loop->by[LEVEL_THREADS]);
        IrValue *index = ir_begin_for(b, loop->name, begin, spread_end(s->l, loop), step);
        index->count = 1;
        spread_bind(s->l, loop, index);
    }
    run_columns(s, pass);
    for (const Spread *loop = plan->row + 1; loop < plan->column; loop++)
        ir_end(b);
    take_sums(s, pass);
    combine_team(s, pass);
}

static IrValue *speaks_for_team(const Sweeper *s)
{
    return both(s->b, s->is_own, ir_binary_int(s->b, OP_EQ, s->team.member, 0));
}

static void store_results(const Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    for (int lane = 0; lane < s->row_lanes && sweep->results.count; lane++) {
        IrValue *stores = both(s->b, both(s->b, speaks_for_team(s), has_row(s, lane)),
                               ir_binary_int(s->b, OP_EQ, s->share, 0));
        guard_begin(s->b, stores);
        bind_row(s, sweep->passes.items + sweep->passes.count, lane);
        list_each (result, &sweep->results)
            lower_step(s->l, *result);
        guard_end(s->b, stores);
    }
}

// Blocks that follow one another are neighbours in memory.
static void begin_launch(Sweeper *s, const char *name, int side, int size, IrValue *shares)
{
    IrBuilder *b = s->b;
    const SweepPlan *plan = s->plan;
    IrValue *groups = ir_quotient_up(b, s->units, ir_index(b, side));
    IrLaunch launch = {.threads = side * size, .min_resident = 1, .is_tuned = true};
    if (plan->is_resident && s->split > 1) {
        launch.cluster = s->split;
        launch.min_resident = s->l->setting->target->max_block_threads / launch.threads;
    }
    lower_begin_launch(s->l, name, ir_mul(b, groups, shares), launch);
    s->team = team_new(b, side, size, plan->is_across);
    bool are_groups_fast = plan->is_across && !launch.cluster;
    IrValue *block = ir_block_id(b), *fast = are_groups_fast ? groups : shares;
    IrValue *low = ir_residue(b, block, fast), *high = ir_quotient(b, block, fast);
    bool is_whole = shares->op == IR_CONSTANT && shares->constant.i == 1;
    IrValue *group = is_whole ? block : are_groups_fast ? low : high;
    s->share = is_whole ? ir_index(b, 0) : are_groups_fast ? high : low;
    IrValue *unit = ir_add(b, ir_binary_int(b, OP_MUL, group, side), s->team.row);
    s->is_own = side > 1 ? ir_binary(b, OP_LT, unit, s->units) : ir_int(b, SCALAR_BOOL, true);
    s->unit =
        side > 1 ? ir_select(b, s->is_own, unit, ir_binary_int(b, OP_SUB, s->units, 1)) : unit;
    s->first_row = spreads_bind(s->l, plan->loops.items, plan->row_count, s->row_lanes, s->unit);
}

static void begin_pass_launch(Sweeper *s)
{
    const SweepPlan *plan = s->plan;
    IrValue *shares = ir_binary_int(s->b, OP_MUL, count_column_shares(s),
                                    plan->outer ? plan->outer->by[LEVEL_BLOCKS] : 1);
    begin_launch(s, "sweep", plan->row->by[LEVEL_THREADS], sweep_shared_by(plan, LEVEL_THREADS),
                 shares);
}

// Where a row's share lies in the workspace, so that the team that combines them reads neighbours.
static IrValue *share_place(const Sweeper *s, IrValue *share, int lane)
{
    IrBuilder *b = s->b;
    IrValue *unit = s->plan->is_across
                        ? ir_add(b, ir_mul(b, share, s->units), s->unit)
                        : ir_add(b, ir_binary_int(b, OP_MUL, s->unit, s->split), share);
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, unit, s->row_lanes), lane);
}

static IrValue *finished_place(const Sweeper *s, int lane)
{
    return ir_binary_int(s->b, OP_ADD, ir_binary_int(s->b, OP_MUL, s->unit, s->row_lanes), lane);
}

static void load_finished(const Sweeper *s, const Pass *pass)
{
    for (const Pass *done = s->plan->sweep->passes.items; done < pass; done++) {
        list_each (total, &done->totals) {
            Sum *sum = sum_of_total(s, total);
            for (int lane = 0; lane < s->row_lanes; lane++)
                sum->lanes[lane] = ir_load(s->b, sum->finished, finished_place(s, lane));
        }
    }
}

static void store_sums(const Sweeper *s, const Pass *pass, bool is_finished)
{
    ir_begin_if(s->b, speaks_for_team(s));
    list_each (total, &pass->totals) {
        const Sum *sum = sum_of_total(s, total);
        for (int lane = 0; lane < s->row_lanes; lane++)
            ir_store(s->b, is_finished ? sum->finished : sum->shares,
                     is_finished ? finished_place(s, lane) : share_place(s, s->share, lane),
                     sum->lanes[lane]);
    }
    ir_end(s->b);
}

// Starts the totals again, from every `step`th share.
static void add_shares(const Sweeper *s, const Pass *pass, IrValue *first, int step)
{
    enum { SHARES_IN_FLIGHT = 8 };
    IrBuilder *b = s->b;
    begin_sums(s, pass);
    IrValue *share = ir_begin_for(b, "share", first, ir_index(b, s->split), ir_index(b, step));
    share->count = SHARES_IN_FLIGHT;
    list_each (total, &pass->totals) {
        const Sum *sum = sum_of_total(s, total);
        for (int lane = 0; lane < s->row_lanes; lane++) {
            IrValue *part = ir_load(b, sum->shares, share_place(s, share, lane));
            ir_set(b, sum->lanes[lane], ir_binary(b, total->op, ir_get(b, sum->lanes[lane]), part));
        }
    }
    ir_end(b);
    take_sums(s, pass);
}

static void launch_combination(Sweeper *s, const Pass *pass, bool is_last)
{
    enum { THREADS = 256, SECTOR_ROWS = 8 };
    IrBuilder *b = s->b;
    int fewest = s->plan->is_across ? SECTOR_ROWS / power_within(s->row_lanes, 1, 4) : 1;
    int size = power_within(s->split / 4, 1, THREADS / fewest);
    begin_launch(s, "combine", THREADS / size, size, ir_index(b, 1));
    load_finished(s, pass);
    add_shares(s, pass, s->team.member, size);
    combine_team(s, pass);
    store_sums(s, pass, true);
    if (is_last)
        store_results(s);
    ir_end(b);
}

static void launch_split(Sweeper *s, const Pass *pass)
{
    begin_pass_launch(s);
    load_finished(s, pass);
    run_pass(s, pass);
    if (pass->totals.count)
        store_sums(s, pass, false);
    ir_end(s->b);
    if (pass->totals.count)
        launch_combination(s, pass,
                           pass == &list_last(&s->plan->sweep->passes) || !pass[1].totals.count);
}

static void take_workspace(const Sweeper *s, const Pass *pass)
{
    IrBuilder *b = s->b;
    IrValue *rows = ir_binary_int(b, OP_MUL, s->units, s->row_lanes);
    list_each (total, &pass->totals) {
        Type type = type_of(sweep_accumulator(s->l, total), 1);
        Sum *sum = sum_of_total(s, total);
        sum->shares = ir_workspace(b, "shares", type, ir_binary_int(b, OP_MUL, rows, s->split));
        sum->finished = ir_workspace(b, "totals", type, rows);
    }
}

static void sweep_in_teams(Sweeper *s)
{
    const Sweep *sweep = s->plan->sweep;
    for (int n = 0; n < sweep->passes.count && s->split > 1; n++)
        take_workspace(s, &sweep->passes.items[n]);
    if (s->split > 1 && !s->plan->is_resident) {
        list_each (pass, &sweep->passes)
            launch_split(s, pass);
        return;
    }
    begin_pass_launch(s);
    list_each (pass, &sweep->passes) {
        run_pass(s, pass);
        if (s->split > 1 && pass->totals.count) {
            store_sums(s, pass, false);
            ir_call(s->b, CLUSTER_SYNC, VOID);
            add_shares(s, pass, ir_index(s->b, 0), 1);
        }
    }
    store_results(s);
    ir_end(s->b);
}

static Sweeper *sweeper_new(Lowering *l, const SweepPlan *plan)
{
    Sweeper *s = job_make(l->job, Sweeper, .l = l, .b = l->b, .plan = plan,
                          .row_lanes = plan->row->by[LEVEL_VECTOR],
                          .column_lanes = plan->column->by[LEVEL_VECTOR],
                          .split = sweep_shared_by(plan, LEVEL_BLOCKS));
    s->units = spreads_count(l, plan->loops.items, plan->row_count, s->row_lanes);
    list_each (pass, &plan->sweep->passes)
        list_each (total, &pass->totals)
            map_put(l->job, &s->sums, total->var, job_array(l->job, Sum, 1));
    return s;
}

void sweep_lower(Lowering *l, const void *plan)
{
    const SweepPlans *plans = plan;
    list_each (tensor, &plans->scratch)
        lower_place_intermediate(l, *tensor);
    list_each (sweep, &plans->sweeps) {
        if ((*sweep)->panel) {
            sweep_transpose(l, *sweep);
            continue;
        }
        Sweeper *s = sweeper_new(l, *sweep);
        if (s->plan->crosses_next)
            sweep_cross_in_simd(s, sweeper_new(l, *++sweep));
        else if (l->setting->target->has_simd_loops)
            sweep_in_simd(s);
        else
            sweep_in_teams(s);
    }
}
