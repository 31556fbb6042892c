// A panel on a CPU. Its work runs in a SIMD loop across, and what lies along in memory is turned
// over through a tile that stays in the cache.

#include "lower/panel.h"
#include "lower/shuffle.h"

typedef struct {
    Lowering *l;
    const PanelPlan *plan;
    IrValue **tiles; // by feed: [along][across] if it is staged, and [across] if constant
    IrValue *first_row, *rows, *origin;
} Tiler;

static IrValue *tile_place(const Tiler *t, IrValue *index, IrValue *lane)
{
    IrBuilder *b = t->l->b;
    IrValue *line =
        ir_binary_int(b, OP_MUL, ir_sub(b, index, t->origin), t->plan->across->by[LEVEL_VECTOR]);
    return ir_add(b, line, lane);
}

// The part of a range that lies in the tile.
static void clip(const Tiler *t, Range range, IrValue **begin, IrValue **end)
{
    IrBuilder *b = t->l->b;
    IrValue *past = ir_binary_int(b, OP_ADD, t->origin, t->plan->along->by[LEVEL_SERIAL]);
    *begin = ir_binary(b, OP_MAX, t->origin, lower_expr(t->l, range.begin));
    *end = ir_binary(b, OP_MIN, past, lower_expr(t->l, range.end));
}

static IrValue *load_tap(Lowering *l, PanelFeed *feed, IrValue *guard)
{
    fetch_and_bind(l, &(Taps){.items = &feed->tap, .count = 1}, guard);
    return map_get(&l->values, feed->tap.var);
}

// The side of the squares in which a tile can be turned over in registers, or 0.
static int square_side(const Tiler *t, Type type)
{
    int side = t->l->setting->target->access_bytes / type_bytes(type);
    side = side < MAX_LANES ? side : MAX_LANES;
    bool fits = t->plan->across->by[LEVEL_VECTOR] % side == 0 &&
                t->plan->along->by[LEVEL_SERIAL] % side == 0;
    return fits && type.lanes == 1 && op_has_simd(OP_ADD, type.scalar) ? side : 0;
}

// Between a tile and its copy by rows, as [across][along].
static void turn_over(const Tiler *t, IrValue *tile, IrValue *rows, bool to_rows)
{
    IrBuilder *b = t->l->b;
    int side = square_side(t, tile->type);
    MemorySquare own = {tile, .pitch = t->plan->across->by[LEVEL_VECTOR]};
    MemorySquare copy = {rows, .pitch = t->plan->along->by[LEVEL_SERIAL]};
    IrValue *row = ir_begin_for(b, "row", ir_index(b, 0), t->rows, ir_index(b, side));
    IrValue *step =
        ir_begin_for(b, "step", ir_index(b, 0), ir_index(b, copy.pitch), ir_index(b, side));
    row->count = step->count = 1;
    own.first = ir_add(b, ir_binary_int(b, OP_MUL, step, own.pitch), row);
    copy.first = ir_add(b, ir_binary_int(b, OP_MUL, row, copy.pitch), step);
    shuffle_copy_square(b, to_rows ? copy : own, to_rows ? own : copy, side);
    ir_end(b);
    ir_end(b);
}

static void move_tile(const Tiler *t, PanelFeed *feed, IrValue *tile)
{
    Lowering *l = t->l;
    IrBuilder *b = l->b;
    bool is_turned = square_side(t, tile->type);
    IrValue *near =
        is_turned ? ir_named(ir_alloc(b, SPACE_PRIVATE, tile->type, tile->count, tile->align_bytes),
                             "rows")
                  : tile;
    if (is_turned && feed->store)
        turn_over(t, tile, near, true);
    IrValue *begin, *end;
    clip(t, feed->range, &begin, &end);
    IrValue *lane = ir_begin_for(b, "row", ir_index(b, 0), t->rows, ir_index(b, 1));
    spread_bind(l, t->plan->across, ir_add(b, t->first_row, lane));
    IrValue *index = ir_add(b, begin, simd_begin(b, ir_sub(b, end, begin)));
    spread_bind(l, t->plan->along, index);
    IrValue *place =
        is_turned ? ir_add(b, ir_binary_int(b, OP_MUL, lane, t->plan->along->by[LEVEL_SERIAL]),
                           ir_sub(b, index, t->origin))
                  : tile_place(t, index, lane);
    if (feed->store)
        store_value(l, feed->tap.access, ir_load(b, near, place));
    else
        ir_store(b, near, place, load_tap(l, feed, ir_int(b, SCALAR_BOOL, true)));
    ir_end(b);
    ir_end(b);
    if (is_turned && !feed->store)
        turn_over(t, tile, near, false);
}

static void move_tiles(const Tiler *t, bool stores)
{
    for (int n = 0; n < t->plan->feeds.count; n++) {
        PanelFeed *feed = &t->plan->feeds.items[n];
        if (feed->route == ROUTE_STAGED && !feed->store != stores)
            move_tile(t, feed, t->tiles[n]);
    }
}

static void run_point(const Tiler *t, const PanelWork *work, IrValue *index, IrValue *lane)
{
    Lowering *l = t->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = t->plan;
    spread_bind(l, plan->across, ir_add(b, t->first_row, lane));
    spread_bind(l, plan->along, index);
    for (int n = 0; n < plan->feeds.count; n++) {
        PanelFeed *feed = &plan->feeds.items[n];
        IrValue *place = feed->route == ROUTE_STAGED ? tile_place(t, index, lane) : lane;
        if (!feed->store && t->tiles[n])
            lower_bind(l, feed->tap.var, ir_load(b, t->tiles[n], place));
        else if (!feed->store)
            load_tap(l, feed, ir_int(b, SCALAR_BOOL, true));
    }
    if (work)
        work->step(l, lane, work->data);
    for (int n = 0; n < plan->feeds.count; n++) {
        const Step *store = plan->feeds.items[n].store;
        if (!store)
            continue;
        if (t->tiles[n]) {
            ir_store(b, t->tiles[n], tile_place(t, index, lane), lower_expr(l, store->value));
            continue;
        }
        IrValue *is_made = ir_int(b, SCALAR_BOOL, true);
        if (store->loops.count &&
            !loops_coincide(l->job, store->loops.items, &(Map){0}, &plan->along->loop))
            is_made = lower_expr(l, condition_of_loop(l->job, store->loops.items));
        guard_begin(b, is_made);
        lower_step(l, store);
        guard_end(b, is_made);
    }
}

static void run_tile(Tiler *t, const PanelWork *work, IrValue *tile)
{
    IrBuilder *b = t->l->b;
    const PanelPlan *plan = t->plan;
    int length = plan->along->by[LEVEL_SERIAL];
    IrValue *steps = ir_binary_int(b, OP_MUL, tile, length), *begin, *end;
    t->origin = panel_index_after(
        t->l, plan, ir_binary_int(b, OP_ADD, steps, plan->is_backward ? length - 1 : 0));
    move_tiles(t, false);
    clip(t, (Range){plan->along->loop.begin, plan->along->loop.end}, &begin, &end);
    IrValue *index = ir_begin_for(b, plan->along->name, begin, end, ir_index(b, 1));
    if (plan->is_backward)
        index = ir_binary_int(b, OP_SUB, ir_sub(b, ir_add(b, begin, end), index), 1);
    run_point(t, work, index, simd_begin(b, t->rows));
    ir_end(b);
    ir_end(b);
    move_tiles(t, true);
}

static IrValue *tile_new(const Tiler *t, PanelFeed *feed)
{
    Lowering *l = t->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = t->plan;
    if (feed->route == ROUTE_STRAIGHT)
        return NULL;
    const Expr *access = feed->tap.access;
    int64_t lines = feed->route == ROUTE_STAGED ? plan->along->by[LEVEL_SERIAL] : 1;
    IrValue *tile =
        ir_alloc(b, SPACE_SHARED, access->type, lines * plan->across->by[LEVEL_VECTOR], 0);
    if (feed->route == ROUTE_CONSTANT) {
        IrValue *lane = simd_begin(b, t->rows);
        spread_bind(l, plan->across, ir_add(b, t->first_row, lane));
        IrValue *runs = ir_binary_int(b, OP_GT, spread_trips(l, plan->along), 0);
        ir_store(b, tile, lane, load_tap(l, feed, runs));
        ir_end(b);
    }
    return ir_named(tile, job_format(l->job, "%s_tile", access->tensor->name));
}

void panel_launch_simd(Lowering *l, const PanelPlan *plan, const PanelWork *work)
{
    IrBuilder *b = l->b;
    int width = plan->across->by[LEVEL_VECTOR];
    IrValue *tiles = panel_count_tiles(l, plan);
    IrValue *shares = plan->along->is_over_blocks ? tiles : ir_index(b, 1);
    lower_begin_launch(l, "panel", ir_mul(b, panel_count_groups(l, plan), shares),
                       (IrLaunch){.threads = 1});
    Tiler t = {.l = l, .plan = plan, .tiles = job_array(l->job, IrValue *, plan->feeds.count)};
    t.first_row = panel_bind_group(l, plan, ir_quotient(b, ir_block_id(b), shares));
    t.rows = ir_binary_int(b, OP_MIN, ir_sub(b, spread_end(l, plan->across), t.first_row), width);
    for (int n = 0; n < plan->feeds.count; n++)
        t.tiles[n] = tile_new(&t, &plan->feeds.items[n]);
    if (work)
        work->begin(l, work->data);
    if (plan->along->is_over_blocks) {
        run_tile(&t, work, ir_residue(b, ir_block_id(b), shares));
    } else {
        run_tile(&t, work, ir_begin_for(b, "tile", ir_index(b, 0), tiles, ir_index(b, 1)));
        ir_end(b);
    }
    ir_end(b);
}
