// Chooses the way of each tap and store through a panel, and lays out its shared memory.

#include "schedule/panel.h"

#include <stdlib.h>

enum {
    SECTOR_BYTES = 32,
    PIECE_BYTES = 16,
    BANK_ROW_PIECES = 8, // a quarter of a warp reads this many at once, if they differ modulo it
    MAX_RUN = 128,
    SPARE_SHARED_BYTES = 16 << 10, // for what the threads tell each other
};

PanelPitches panel_pitches(const PanelPlan *plan, Type type)
{
    int run = plan->along->by[LEVEL_RUN], side = plan->across->by[LEVEL_THREADS];
    int piece = PIECE_BYTES / type_bytes(type) < run ? PIECE_BYTES / type_bytes(type) : run;
    // Of neighbouring threads, `side` lie across, and the rest of a quarter warp along.
    int turn = side < BANK_ROW_PIECES ? BANK_ROW_PIECES / side : 1;
    int along = run / piece | (turn > 1), across = along * plan->along->by[LEVEL_THREADS];
    while (across % (2 * turn) != turn)
        across++;
    return (PanelPitches){along * piece, across * piece,
                          across * piece * side * plan->across->by[LEVEL_VECTOR]};
}

// The dimension whose subscript is the loop plus a constant, if no other has the loop; or -1.
static int find_dimension(Job *job, const Expr *access, const Var *index, int64_t *offset)
{
    int found = -1;
    for (int d = 0; d < access->args.count; d++) {
        if (!expr_uses_var(access->args.items[d], index))
            continue;
        if (found >= 0 ||
            !expr_match_difference(job, access->args.items[d], expr_var(job, index), offset))
            return -1;
        found = d;
    }
    return found;
}

static PanelFeed route_access(const Context *c, const PanelPlan *plan, Tap tap, const Step *store)
{
    Job *job = c->job;
    const Spread *along = plan->along, *across = plan->across;
    const Expr *access = tap.access;
    const Loop *loop = store && store->loops.count ? store->loops.items : &along->loop;
    PanelFeed feed = {.tap = tap, .store = store, .range = {loop->begin, loop->end}, .lanes = 1};
    bool moves = expr_uses_var(access, loop->index);
    if (!moves || (store && !condition_is_true(store->condition))) {
        feed.route = store ? ROUTE_STRAIGHT : ROUTE_CONSTANT;
        return feed;
    }
    int width = across->by[LEVEL_THREADS] * across->by[LEVEL_VECTOR] * type_bytes(access->type);
    bool is_straight = spread_runs_along(c, across, access) &&
                       (width >= SECTOR_BYTES || along->by[LEVEL_THREADS] == 1);
    feed.route = is_straight ? ROUTE_STRAIGHT : ROUTE_STAGED;

    int64_t offset;
    int d = find_dimension(job, access, loop->index, &offset);
    if (d < 0 || llabs(offset) > INT32_MAX)
        return feed;
    int most = along->by[LEVEL_RUN] / (plan->has_long_start ? 2 : 1);
    int lanes = power_within(spread_lanes(c, along, access), 1, most ?: 1);
    if (!is_straight && offset % lanes == 0)
        feed.lanes = lanes;
    // A tap takes all that its tensor has there, which its shifted twins may need.
    if (!store && along->fused.count == 0) {
        feed.range =
            (Range){expr_index(job, -offset), index_plus(job, access->tensor->shape[d], -offset)};
        feed.tap.unsafe &= ~(1u << d);
        feed.range_dimensions = is_straight ? 1u << d : 0;
    }
    return feed;
}

static bool try_shift(const Context *c, const PanelPlan *plan, PanelFeed *feed,
                      const PanelFeed *base)
{
    const Var *index = plan->along->loop.index;
    int64_t own, other;
    if (feed == base || base->route != ROUTE_STAGED || base->store || base->lanes < feed->lanes ||
        find_dimension(c->job, feed->tap.access, index, &own) < 0 ||
        find_dimension(c->job, base->tap.access, index, &other) < 0 ||
        llabs(own - other) > plan->along->by[LEVEL_RUN] / 4)
        return false;
    const Expr *moved = index_replace(c->job, base->tap.access, index,
                                      index_plus(c->job, expr_var(c->job, index), own - other));
    list_each (it, &plan->feeds)
        if (it->base == feed)
            return false;
    if (!expr_equal(moved, index_simplify(c->job, feed->tap.access)))
        return false;
    feed->route = ROUTE_SHIFTED;
    feed->base = base;
    feed->shift = (int)(own - other);
    return true;
}

static int find_buffer(PanelPlan *plan, const PanelFeed *feed, bool *is_reused)
{
    list_each (tap, &plan->feeds)
        if (feed->store && !tap->store && tap->route == ROUTE_STAGED && !is_reused[tap->buffer] &&
            type_bytes(tap->tap.access->type) == type_bytes(feed->tap.access->type)) {
            is_reused[tap->buffer] = true;
            return tap->buffer;
        }
    return plan->buffer_count++;
}

// On a CPU the lanes of a vector take the place of the threads, and a tile in the cache that of
// shared memory.
static const char *route_simd(const Context *c, PanelPlan *plan, const Taps *taps,
                              const Steps *stores)
{
    int64_t bytes = 0;
    for (int n = 0; n < taps->count + stores->count; n++) {
        const Step *store = n < taps->count ? NULL : stores->items[n - taps->count];
        Tap tap = store ? (Tap){.access = store->target} : taps->items[n];
        const Loop *loop = store && store->loops.count ? store->loops.items : &plan->along->loop;
        PanelFeed feed = {
            .route = ROUTE_STRAIGHT, .tap = tap, .store = store, .range = {loop->begin, loop->end}};
        bool moves = expr_uses_var(tap.access, loop->index);
        if (!moves && !store) {
            feed.route = ROUTE_CONSTANT;
        } else if (moves && expr_uses_var(tap.access, plan->across->loop.index) &&
                   !spread_runs_along(c, plan->across, tap.access) &&
                   (!store || condition_is_true(store->condition))) {
            feed.route = ROUTE_STAGED;
            bytes += type_bytes(tap.access->type);
        }
        list_push(c->job, &plan->feeds, feed);
    }
    plan->alignment = 1;
    bytes *= (int64_t)plan->across->by[LEVEL_VECTOR] * plan->along->by[LEVEL_SERIAL];
    bool fits = bytes <= c->setting->target->shared_bytes &&
                plan->across->by[LEVEL_VECTOR] <= MAX_SIMD_LANES;
    return fits ? NULL : "its tiles do not fit in the cache";
}

const char *panel_route(const Context *c, PanelPlan *plan, const Taps *taps, const Steps *stores)
{
    const Target *target = c->setting->target;
    if (target->has_simd_loops)
        return route_simd(c, plan, taps, stores);
    int64_t threads = (int64_t)plan->across->by[LEVEL_THREADS] * plan->along->by[LEVEL_THREADS];
    if (threads % target->warp_lanes || threads > target->max_block_threads)
        return "its threads are not whole warps that fit a block";
    if (plan->across->by[LEVEL_VECTOR] > MAX_LANES ||
        plan->along->by[LEVEL_RUN] * plan->across->by[LEVEL_VECTOR] > MAX_RUN)
        return "a thread's share does not fit its registers";

    list_each (tap, taps)
        list_push(c->job, &plan->feeds, route_access(c, plan, *tap, NULL));
    list_each (store, stores)
        list_push(c->job, &plan->feeds,
                  route_access(c, plan, (Tap){.access = (*store)->target}, *store));
    list_each (feed, &plan->feeds)
        list_each (base, &plan->feeds)
            if (feed->route == ROUTE_STAGED && !feed->store && try_shift(c, plan, feed, base))
                break;

    bool is_reused[MAX_TAPS] = {false};
    int64_t shared_bytes = SPARE_SHARED_BYTES;
    plan->alignment = 1;
    list_each (feed, &plan->feeds) {
        if (feed->route != ROUTE_STAGED)
            continue;
        int known = plan->buffer_count;
        Type type = feed->tap.access->type;
        if ((feed->buffer = find_buffer(plan, feed, is_reused)) == known)
            shared_bytes += (int64_t)panel_pitches(plan, type).count * type_bytes(type);
        plan->alignment = feed->lanes > plan->alignment ? feed->lanes : plan->alignment;
    }
    return shared_bytes > target->shared_bytes ? "its tiles do not fit in shared memory" : NULL;
}

void panel_write(const Context *c, const PanelPlan *plan, Directives *out)
{
    spreads_write(c, &plan->loops, out);
    list_each (feed, &plan->feeds)
        if (feed->route == ROUTE_STAGED)
            spread_write_stream(c->job, plan->along, feed->store ? DIRECTIVE_WRITE : DIRECTIVE_READ,
                                STAGE_SRAM, feed->tap.access->tensor, out);
}
