// A staged tile moves between global and shared memory in pieces, neighbouring threads taking
// neighbouring ones. The elements at the ends of a feed that fill no piece are moved by the thread
// in whose run they lie.

#include "lower/panel.h"

typedef struct FeedState {
    IrValue *buffer;   // shared if staged, or private if the values come straight
    Fetched ***flight; // by piece, or by step, and then by lane
    IrValue **values;  // of the run, by lane and then by step
} FeedState;

#define each_feed(feed, state, p)                                                                  \
    for (int at_ = 0; at_ < (p)->plan->feeds.count; at_++)                                         \
        for (const PanelFeed *feed = &(p)->plan->feeds.items[at_]; feed; feed = NULL)              \
            for (FeedState *state = &(p)->feeds[at_]; state; state = NULL)

static int run_of(const PanelPlan *plan)
{
    return plan->along->by[LEVEL_RUN];
}

static int width_of(const PanelPlan *plan)
{
    return plan->across->by[LEVEL_VECTOR];
}

static int tile_of(const PanelPlan *plan)
{
    return run_of(plan) * plan->along->by[LEVEL_THREADS] * plan->along->by[LEVEL_SERIAL];
}

static int side_of(const PanelPlan *plan)
{
    return width_of(plan) * plan->across->by[LEVEL_THREADS];
}

static IrValue *always(const Panel *p)
{
    return ir_int(p->l->b, SCALAR_BOOL, true);
}

// Where the first tile starts: at its bottom, or going backward, past its top.
static IrValue *start_of(Lowering *l, const PanelPlan *plan)
{
    return plan->is_backward ? round_up(l->b, spread_end(l, plan->along), plan->alignment)
                             : round_down(l->b, spread_begin(l, plan->along), plan->alignment);
}

IrValue *panel_count_tiles(Lowering *l, const PanelPlan *plan)
{
    IrBuilder *b = l->b;
    IrValue *span = plan->is_backward ? ir_sub(b, start_of(l, plan), spread_begin(l, plan->along))
                                      : ir_sub(b, spread_end(l, plan->along), start_of(l, plan));
    span = ir_select(b, ir_binary_int(b, OP_GT, spread_trips(l, plan->along), 0), span,
                     ir_index(b, 0));
    return ir_quotient_up(b, ir_binary_int(b, OP_MAX, span, 0), ir_index(b, tile_of(plan)));
}

IrValue *panel_count_groups(Lowering *l, const PanelPlan *plan)
{
    return spreads_count(l, plan->loops.items, plan->loops.count - 1, side_of(plan));
}

IrValue *panel_bind_group(Lowering *l, const PanelPlan *plan, IrValue *group)
{
    return spreads_bind(l, plan->loops.items, plan->loops.count - 1, side_of(plan), group);
}

IrValue *panel_index_after(Lowering *l, const PanelPlan *plan, IrValue *steps)
{
    if (!plan->is_backward)
        return ir_add(l->b, start_of(l, plan), steps);
    return ir_binary_int(l->b, OP_SUB, ir_sub(l->b, start_of(l, plan), steps), 1);
}

static IrValue *is_within(const Panel *p, IrValue *first, int count, Range range)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    if (p->is_whole)
        return always(p);
    IrValue *has_begun = ir_binary(b, OP_GE, first, lower_expr(l, range.begin));
    IrValue *last = ir_binary_int(b, OP_ADD, first, count - 1);
    return both(b, has_begun, ir_binary(b, OP_LT, last, lower_expr(l, range.end)));
}

static void allocate(Panel *p)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = p->plan;
    IrValue **buffers = job_array(l->job, IrValue *, plan->buffer_count);
    each_feed(feed, state, p)
    {
        Type type = feed->tap.access->type;
        const char *name = job_format(l->job, "%s_tile", feed->tap.access->tensor->name);
        int count = run_of(plan) * width_of(plan);
        state->values = job_array(l->job, IrValue *, count);
        if (feed->route == ROUTE_STAGED) {
            IrValue **shared = &buffers[feed->buffer];
            if (!*shared)
                *shared = ir_named(
                    ir_alloc(b, SPACE_SHARED, type, panel_pitches(plan, type).count, 16), name);
            state->buffer = type_equal((*shared)->type, type)
                                ? *shared
                                : ir_view(b, *shared, ir_index(b, 0), type);
        } else if (!feed->store && feed->route != ROUTE_CONSTANT) {
            state->buffer = ir_named(ir_alloc(b, SPACE_PRIVATE, type, count, 0), name);
        }
    }
}

static Fetched **fetch_across(const Panel *p, Fetcher *fetcher, const Tap *tap, IrValue *guard)
{
    Piece piece = {p->plan->across, p->row, width_of(p->plan), both(p->l->b, p->has_rows, guard)};
    return fetch_piece(fetcher, tap, 1, piece);
}

Panel *panel_new(Lowering *l, const PanelPlan *plan, IrValue *group)
{
    IrBuilder *b = l->b;
    Panel *p = job_make(l->job, Panel, .l = l, .plan = plan, .group = group,
                        .feeds = job_array(l->job, FeedState, plan->feeds.count));
    p->side = ir_binary_int(b, OP_MOD, ir_thread_id(b), plan->across->by[LEVEL_THREADS]);
    p->depth = ir_binary_int(b, OP_DIV, ir_thread_id(b), plan->across->by[LEVEL_THREADS]);
    p->first_row = panel_bind_group(l, plan, group);
    IrValue *left = ir_sub(b, spread_end(l, plan->across), p->first_row);
    left = ir_binary_int(b, OP_MIN, ir_binary_int(b, OP_MAX, left, 1), side_of(plan));
    p->rows = round_down(b, left, width_of(plan));
    IrValue *offset = ir_binary_int(b, OP_MUL, p->side, width_of(plan));
    p->row = ir_add(b, p->first_row, offset);
    p->has_rows = ir_binary(b, OP_LT, offset, p->rows);
    allocate(p);

    Fetcher fetcher = {.l = l};
    IrValue *runs = ir_binary_int(b, OP_GT, spread_trips(l, plan->along), 0);
    each_feed(feed, state, p)
    {
        if (feed->route != ROUTE_CONSTANT)
            continue;
        state->flight = job_array(l->job, Fetched **, 1);
        state->flight[0] = fetch_across(p, &fetcher, &feed->tap, runs);
    }
    return p;
}

void panel_seek(Panel *p, IrValue *tile)
{
    IrBuilder *b = p->l->b;
    IrValue *steps = ir_binary_int(b, OP_MUL, tile, tile_of(p->plan));
    if (p->plan->is_backward)
        steps = ir_binary_int(b, OP_ADD, steps, tile_of(p->plan) - 1);
    p->origin = panel_index_after(p->l, p->plan, steps);
}

static Range loop_range(const Panel *p)
{
    return (Range){p->plan->along->loop.begin, p->plan->along->loop.end};
}

void panel_by_cases(Panel *p, void (*work)(Panel *p, void *data), void *data)
{
    IrBuilder *b = p->l->b;
    IrValue *is_whole = both(b, ir_binary_int(b, OP_EQ, p->rows, side_of(p->plan)),
                             is_within(p, p->origin, tile_of(p->plan), loop_range(p)));
    list_each (feed, &p->plan->feeds)
        if (feed->route != ROUTE_CONSTANT)
            is_whole = both(b, is_whole, is_within(p, p->origin, tile_of(p->plan), feed->range));
    Panel whole = *p;
    whole.is_whole = true;
    whole.has_rows = always(p);
    whole.rows = ir_index(b, side_of(p->plan));
    ir_begin_if(b, is_whole);
    work(&whole, data);
    ir_else(b);
    work(p, data);
    ir_end(b);
}

// From here on, places count upward in memory whichever way the loop goes.
static IrValue *own_run(const Panel *p)
{
    IrValue *last = ir_index(p->l->b, p->plan->along->by[LEVEL_THREADS] - 1);
    return p->plan->is_backward ? ir_sub(p->l->b, last, p->depth) : p->depth;
}

static int place_of(const Panel *p, int step)
{
    return p->plan->is_backward ? run_of(p->plan) - 1 - step : step;
}

static IrValue *index_at(const Panel *p, int place)
{
    IrBuilder *b = p->l->b;
    IrValue *first = ir_add(b, p->origin, ir_binary_int(b, OP_MUL, own_run(p), run_of(p->plan)));
    return ir_binary_int(b, OP_ADD, first, place);
}

IrValue *panel_position(const Panel *p, int step)
{
    return index_at(p, place_of(p, step));
}

// The rows of one thread lie far apart, so that neighbouring threads' do not share banks.
static IrValue *shared_place(const Panel *p, Type type, IrValue *row, IrValue *run, IrValue *place)
{
    IrBuilder *b = p->l->b;
    PanelPitches pitches = panel_pitches(p->plan, type);
    IrValue *lane = ir_binary_int(b, OP_MOD, row, width_of(p->plan));
    IrValue *line = ir_add(b, ir_binary_int(b, OP_MUL, lane, p->plan->across->by[LEVEL_THREADS]),
                           ir_binary_int(b, OP_DIV, row, width_of(p->plan)));
    return ir_add(b, ir_binary_int(b, OP_MUL, line, pitches.across),
                  ir_add(b, ir_binary_int(b, OP_MUL, run, pitches.along), place));
}

static IrValue *own_place(const Panel *p, Type type, int lane, IrValue *place)
{
    IrBuilder *b = p->l->b;
    IrValue *row =
        ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, p->side, width_of(p->plan)), lane);
    return shared_place(p, type, row, own_run(p), place);
}

static int count_pieces(const Panel *p, const PanelFeed *feed)
{
    return run_of(p->plan) * width_of(p->plan) / feed->lanes;
}

// Binds the row of the thread's nth piece of a staged feed.
static Piece find_piece(const Panel *p, const PanelFeed *feed, int n, IrValue **shared)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = p->plan;
    IrValue *number = ir_binary_int(b, OP_ADD, ir_thread_id(b), n * panel_threads(plan));
    IrValue *row = ir_binary_int(b, OP_DIV, number, tile_of(plan) / feed->lanes);
    IrValue *column = ir_binary_int(
        b, OP_MUL, ir_binary_int(b, OP_MOD, number, tile_of(plan) / feed->lanes), feed->lanes);
    *shared =
        shared_place(p, feed->tap.access->type, row, ir_binary_int(b, OP_DIV, column, run_of(plan)),
                     ir_binary_int(b, OP_MOD, column, run_of(plan)));
    spread_bind(l, plan->across, ir_add(b, p->first_row, row));
    IrValue *first = ir_add(b, p->origin, column);
    IrValue *exists = is_within(p, first, feed->lanes, feed->range);
    return (Piece){plan->along, first, feed->lanes,
                   both(b, ir_binary(b, OP_LT, row, p->rows), exists)};
}

// A shifted feed has only the places that lie outside its base's run.
static bool comes_straight(const Panel *p, const PanelFeed *feed, int place)
{
    if (feed->route == ROUTE_SHIFTED)
        return place + feed->shift < 0 || place + feed->shift >= run_of(p->plan);
    return feed->route == ROUTE_STRAIGHT && !feed->store;
}

void panel_fetch(Panel *p)
{
    Lowering *l = p->l;
    Fetcher fetcher = {.l = l};
    each_feed(feed, state, p)
    {
        if (feed->store || feed->route == ROUTE_CONSTANT)
            continue;
        state->flight = job_array(l->job, Fetched **, run_of(p->plan) * width_of(p->plan));
        IrValue *shared;
        for (int n = 0; feed->route == ROUTE_STAGED && n < count_pieces(p, feed); n++)
            state->flight[n] =
                fetch_piece(&fetcher, &feed->tap, 1, find_piece(p, feed, n, &shared));
        for (int place = 0; place < run_of(p->plan); place++) {
            if (!comes_straight(p, feed, place))
                continue;
            spread_bind(l, p->plan->along, index_at(p, place));
            // Guarded by their subscripts, the twins of a shifted tap share their loads.
            Tap tap = feed->tap;
            tap.unsafe |= p->is_whole ? 0 : feed->range_dimensions;
            IrValue *exists = feed->range_dimensions
                                  ? always(p)
                                  : is_within(p, index_at(p, place), 1, feed->range);
            state->flight[place] = fetch_across(p, &fetcher, &tap, exists);
        }
    }
}

// Each thread asks for one element in a few of the tile's cache lines.
static void prefetch_feed(const Panel *p, const PanelFeed *feed, IrValue *exists)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = p->plan;
    bool is_along = feed->route == ROUTE_STAGED;
    int length = is_along ? tile_of(plan) : side_of(plan);
    int gap = power_within(PREFETCHED_LINE_BYTES / type_bytes(feed->tap.access->type), 1, length);
    int count = tile_of(plan) * side_of(plan) / gap;
    for (int first = 0; first < count; first += panel_threads(plan)) {
        IrValue *number = ir_binary_int(b, OP_ADD, ir_thread_id(b), first);
        IrValue *near =
            ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_MOD, number, length / gap), gap);
        IrValue *far = ir_binary_int(b, OP_DIV, number, length / gap);
        IrValue *row = ir_add(b, p->first_row, is_along ? far : near);
        IrValue *index = ir_add(b, p->origin, is_along ? near : far);
        spread_bind(l, plan->across, row);
        spread_bind(l, plan->along, index);
        IrValue *has_row = ir_binary(b, OP_LT, row, spread_end(l, plan->across));
        IrValue *is_wanted = both(b, exists, ir_binary_int(b, OP_LT, number, count));
        fetch_into_cache(l, &feed->tap,
                         both(b, is_wanted, both(b, has_row, is_within(p, index, 1, feed->range))));
    }
}

void panel_prefetch(const Panel *p, IrValue *group, IrValue *tile, IrValue *exists)
{
    Panel later = {p->l, p->plan, .first_row = panel_bind_group(p->l, p->plan, group)};
    panel_seek(&later, tile);
    list_each (feed, &p->plan->feeds)
        if (!feed->store && (feed->route == ROUTE_STAGED || feed->route == ROUTE_STRAIGHT))
            prefetch_feed(&later, feed, exists);
    panel_bind_group(p->l, p->plan, p->group);
}

static void move_element(const Panel *p, const PanelFeed *feed, IrValue *buffer, IrValue *place)
{
    Lowering *l = p->l;
    if (feed->store) {
        store_value(l, feed->tap.access, ir_load(l->b, buffer, place));
        return;
    }
    Piece alone = {.lanes = 1, .guard = always(p)};
    Fetched **fetched = fetch_piece(&(Fetcher){.l = l}, &feed->tap, 1, alone);
    ir_store(l->b, buffer, place, fetched_value(l->b, fetched[0]));
}

static void move_ends(const Panel *p, const PanelFeed *feed, IrValue *buffer)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    IrValue *begin = lower_expr(l, feed->range.begin), *end = lower_expr(l, feed->range.end);
    IrValue *ends[2][2] = {{begin, round_up(b, begin, feed->lanes)},
                           {round_down(b, end, feed->lanes), end}};
    for (int which = 0; which < 2 && !p->is_whole; which++) {
        if (ends[which][0] == ends[which][1])
            continue;
        IrValue *first =
            ir_binary(b, OP_MAX, ir_binary(b, OP_MAX, ends[which][0], begin), index_at(p, 0));
        IrValue *past = ir_binary(b, OP_MIN, ir_binary(b, OP_MIN, ends[which][1], end),
                                  index_at(p, run_of(p->plan)));
        ir_begin_if(b, both(b, ir_binary(b, OP_LT, ends[which][0], ends[which][1]), p->has_rows));
        IrValue *index = ir_begin_for(b, "end", first, past, ir_index(b, 1));
        index->count = 1;
        spread_bind(l, p->plan->along, index);
        for (int lane = 0; lane < width_of(p->plan); lane++) {
            spread_bind(l, p->plan->across, ir_binary_int(b, OP_ADD, p->row, lane));
            move_element(p, feed, buffer,
                         own_place(p, buffer->type, lane, ir_sub(b, index, index_at(p, 0))));
        }
        ir_end(b);
        ir_end(b);
    }
}

static void store_lanes(IrBuilder *b, IrValue *buffer, IrValue *place, IrValue **values, int count)
{
    ir_store_lanes(b, buffer, place, ir_vector(b, values, count), 1);
}

void panel_land(Panel *p)
{
    IrBuilder *b = p->l->b;
    int run = run_of(p->plan);
    bool is_staged = false;
    each_feed(feed, state, p)
    {
        if (feed->store)
            continue;
        is_staged |= feed->route == ROUTE_STAGED;
        for (int n = 0; feed->route == ROUTE_STAGED && n < count_pieces(p, feed); n++) {
            IrValue *shared, *values[MAX_LANES];
            find_piece(p, feed, n, &shared);
            for (int lane = 0; lane < feed->lanes; lane++)
                values[lane] = fetched_value(b, state->flight[n][lane]);
            store_lanes(b, state->buffer, shared, values, feed->lanes);
        }
        for (int at = 0; at < run * width_of(p->plan); at++)
            if (comes_straight(p, feed, at % run))
                ir_store(b, state->buffer, ir_index(b, at),
                         fetched_value(b, state->flight[at % run][at / run]));
    }
    if (is_staged)
        ir_barrier(b);
    each_feed(feed, state, p) if (!feed->store && feed->route == ROUTE_STAGED)
        move_ends(p, feed, state->buffer);
}

// A run moves between registers and shared memory in the widest accesses.
static int shared_lanes(const Panel *p, Type type)
{
    int lanes = scalar_is_complex(type.scalar) ? 1 : 16 / type_bytes(type);
    return lanes < run_of(p->plan) ? lanes : run_of(p->plan);
}

void panel_read(Panel *p)
{
    IrBuilder *b = p->l->b;
    int run = run_of(p->plan), count = run * width_of(p->plan);
    each_feed(feed, state, p)
    {
        Type type = feed->tap.access->type;
        int lanes = shared_lanes(p, type);
        IrValue *loaded = NULL;
        for (int at = 0; at < count && !feed->store; at++) {
            if (feed->route == ROUTE_STAGED && at % lanes == 0)
                loaded =
                    ir_load_lanes(b, state->buffer,
                                  own_place(p, type, at / run, ir_index(b, at % run)), lanes, 1);
            if (feed->route == ROUTE_STAGED)
                state->values[at] = ir_lane_at(b, loaded, at % lanes);
            else if (feed->route == ROUTE_CONSTANT)
                state->values[at] = fetched_value(b, state->flight[0][at / run]);
            else if (comes_straight(p, feed, at % run))
                state->values[at] = ir_load(b, state->buffer, ir_index(b, at));
        }
    }
    each_feed(feed, state, p) for (int at = 0; feed->route == ROUTE_SHIFTED && at < count;
                                   at++) if (!comes_straight(p, feed, at % run)) state->values[at] =
        p->feeds[feed->base - p->plan->feeds.items].values[at + feed->shift];
}

static IrValue *is_live(const Panel *p, int step, Range range)
{
    return both(p->l->b, p->has_rows, is_within(p, panel_position(p, step), 1, range));
}

IrValue *panel_has_point(const Panel *p, int step)
{
    return is_live(p, step, loop_range(p));
}

IrValue *panel_bind(Panel *p, int lane, int step)
{
    Lowering *l = p->l;
    spread_bind(l, p->plan->across, ir_binary_int(l->b, OP_ADD, p->row, lane));
    spread_bind(l, p->plan->along, panel_position(p, step));
    each_feed(feed, state, p) if (!feed->store)
        lower_bind(l, feed->tap.var, state->values[lane * run_of(p->plan) + place_of(p, step)]);
    return panel_has_point(p, step);
}

void panel_put(Panel *p, int lane, int step)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    each_feed(feed, state, p)
    {
        const Step *store = feed->store;
        if (!store)
            continue;
        IrValue **value = &state->values[lane * run_of(p->plan) + place_of(p, step)];
        if (feed->route == ROUTE_STAGED && !expr_reads_tensor(store->value, NULL)) {
            *value = lower_expr(l, store->value);
            continue;
        }
        IrValue *kept = ir_variable(b, "kept", ir_int(b, store->value->type.scalar, 0));
        ir_begin_if(b, is_live(p, step, feed->range));
        if (feed->route == ROUTE_STAGED)
            ir_set(b, kept, lower_expr(l, store->value));
        else
            lower_step(l, store);
        ir_end(b);
        *value = ir_get(b, kept);
    }
}

void panel_keep(Panel *p)
{
    IrBuilder *b = p->l->b;
    int run = run_of(p->plan);
    each_feed(feed, state, p)
    {
        if (!feed->store || feed->route != ROUTE_STAGED)
            continue;
        Type type = feed->tap.access->type;
        int lanes = shared_lanes(p, type);
        for (int at = 0; at < run * width_of(p->plan); at += lanes)
            store_lanes(b, state->buffer, own_place(p, type, at / run, ir_index(b, at % run)),
                        state->values + at, lanes);
    }
}

void panel_flush(Panel *p)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    ir_barrier(b);
    each_feed(feed, state, p)
    {
        if (!feed->store || feed->route != ROUTE_STAGED)
            continue;
        for (int n = 0; n < count_pieces(p, feed); n++) {
            IrValue *shared;
            Piece piece = find_piece(p, feed, n, &shared);
            IrValue *values = ir_load_lanes(b, state->buffer, shared, feed->lanes, 1);
            guard_begin(b, piece.guard);
            for (int lane = 0; lane < feed->lanes; lane++) {
                spread_bind(l, piece.loop, ir_binary_int(b, OP_ADD, piece.first, lane));
                store_value(l, feed->tap.access, ir_lane_at(b, values, lane));
            }
            guard_end(b, piece.guard);
        }
        move_ends(p, feed, state->buffer);
    }
}
