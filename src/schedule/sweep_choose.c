// The numbers of a sweep, from the sizes. Those for a GPU were measured on an H100.

#include "schedule/sweep_plan.h"

enum {
    BLOCK_THREADS = 256,
    FLIGHT_BYTES = 64,         // that each thread asks for before it waits
    RESIDENT_ELEMENTS = 32,    // of a row, in each thread's registers
    BLOCKS_PER_PROCESSOR = 16, // that a split aims at
    MAX_SPLIT = 1024,
    LONG_ROW = 1024,
    MAX_TINY_PIECES = 8, // of a row that one thread takes
    MIN_SPLIT_TILES = 4, // fewer are done sooner than a second launch starts
};

static int64_t divide_up(int64_t number, int64_t divisor)
{
    return (number + divisor - 1) / divisor;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

// What moves with every loop.
static Exprs list_streams(const Context *c, const SweepPlan *plan)
{
    Exprs streams = {0};
    list_each (tap, &plan->streamed)
        list_push(c->job, &streams, tap->access);
    list_each (store, &list_last(&plan->sweep->passes).stores)
        list_push(c->job, &streams, (*store)->target);
    return streams;
}

// The widest type fills one access, so that each instruction of a warp covers whole lines.
static int choose_lanes(const Context *c, const SweepPlan *plan, const Spread *loop)
{
    Exprs streams = list_streams(c, plan);
    int lanes = loop->levels & LEVEL(VECTOR) ? MAX_LANES : 1;
    bool is_used = false;
    list_each (access, &streams) {
        if (spread_runs_along(c, loop, *access)) {
            lanes = least(lanes, spread_lanes(c, loop, *access));
            is_used = true;
        }
    }
    // Rows come in whole vectors, or the last few take a slow way.
    int64_t begin = 0;
    if (loop == plan->row && !expr_match_int(loop->loop.begin, &begin))
        return 1;
    while (lanes > 1 && (loop == plan->row ? (loop->size | begin) % lanes : loop->size < lanes))
        lanes /= 2;
    return is_used ? lanes : 1;
}

// For one point.
static int count_streamed_bytes(const SweepPlan *plan)
{
    int bytes = 0;
    const Tensor *counted = NULL;
    list_each (tap, &plan->streamed) {
        bytes += tap->access->tensor == counted ? 0 : type_bytes(tap->access->type);
        counted = tap->access->tensor;
    }
    return bytes;
}

static int choose_unroll(const SweepPlan *plan, int lanes, bool has_few_threads)
{
    int bytes = lanes * count_streamed_bytes(plan);
    int most = lanes == 1 ? 16 : plan->sweep->passes.count > 1 && lanes > 4 ? 2 : 8;
    int taps = plan->sweep->taps.count;
    most = least(most, taps > 6 ? 2 : taps > 3 ? 4 : taps > 2 ? 8 : 16);
    int flight = has_few_threads ? 2 * FLIGHT_BYTES : FLIGHT_BYTES;
    return power_within(flight / (bytes ? bytes : FLIGHT_BYTES), 2, most);
}

static bool try_resident(const Target *target, SweepPlan *plan, int lanes, int64_t pieces, int side)
{
    int most_threads = target->max_block_threads / side;
    int *by = plan->column->by;
    int most = RESIDENT_ELEMENTS / lanes / (plan->streamed.count > 2 ? 2 : 1);
    if (plan->sweep->passes.count == 1 || plan->outer || plan->is_ordered ||
        plan->streamed.count == 0 || plan->streamed.count > 4)
        return false;
    // Bounds that vary have twice their typical trips at most, where they are triangular.
    pieces *= loop_is_invariant(&plan->column->loop) ? 1 : 2;
    int blocks = 1;
    if (pieces > (int64_t)most * most_threads && plan->column->levels & LEVEL(BLOCKS)) {
        // Small blocks share a processor, so that one loads while another waits for its cluster.
        // That is worth a few more registers, which whole vectors of one tensor's words leave free.
        most += lanes == 4 && count_streamed_bytes(plan) == 4 ? most / 4 : 0;
        blocks = power_within(divide_up(pieces * side, most * BLOCK_THREADS), 1,
                              target->cluster_blocks ?: 1);
        pieces = divide_up(pieces, blocks);
    }
    if (pieces > (int64_t)most * most_threads)
        return false;
    int threads =
        power_within(divide_up(pieces, most), blocks > 1 ? 1 : by[LEVEL_THREADS], most_threads);
    by[LEVEL_BLOCKS] = blocks;
    int unroll = pieces ? (int)divide_up(pieces, threads) : 1;
    by[LEVEL_THREADS] = threads;
    by[LEVEL_UNROLL] = unroll > 8 ? least((int)divide_up(unroll, 4) * 4, most) : unroll;
    return true;
}

// A cluster has no loads in flight while it waits for its blocks.
int sweep_count_rows_ahead(const SweepPlan *plan)
{
    const int *by = plan->column->by;
    if (!plan->is_resident || by[LEVEL_BLOCKS] == 1 || plan->is_across ||
        !loop_is_invariant(&plan->column->loop))
        return 0;
    double columns =
        (double)by[LEVEL_BLOCKS] * by[LEVEL_UNROLL] * by[LEVEL_THREADS] * by[LEVEL_VECTOR];
    int bytes = count_streamed_bytes(plan);
    return bytes ? (int)(PREFETCH_BYTES / (columns * bytes)) : 0;
}

static void choose_split(const Context *c, SweepPlan *plan, int64_t blocks, int64_t pieces)
{
    Spread *column = plan->column, *outer = plan->outer;
    int64_t wanted = BLOCKS_PER_PROCESSOR * c->setting->target->processors / (blocks ? blocks : 1);
    int64_t tiles = divide_up(pieces, column->by[LEVEL_THREADS] * column->by[LEVEL_UNROLL]);
    int64_t trips = outer ? divide_up(outer->size, outer->by[LEVEL_THREADS]) : 1;
    if (wanted < 4 || (double)tiles * (double)trips <= MIN_SPLIT_TILES)
        return;
    int split = power_within(wanted / 2 + 1, 1, MAX_SPLIT);
    if (outer)
        split /= outer->by[LEVEL_BLOCKS] = power_within(trips / 2 + 1, 1, split);
    column->by[LEVEL_BLOCKS] = power_within(tiles / 2 + 1, 1, split);
}

// The threads of a block, and how many of them lie across the rows.
typedef struct {
    int threads, side;
} Shape;

static Shape choose_shape(const Context *c, const SweepPlan *plan, int64_t rows, int lanes)
{
    enum { LINE_PIECES = 8 };
    const Target *target = c->setting->target;
    bool reduces = sweep_reduces(plan->sweep), is_long = plan->column->size >= LONG_ROW;
    // With one large block to a processor, a row's later passes find much of it in the cache.
    if (!plan->is_across) {
        bool rereads = plan->sweep->passes.count > 1 && rows >= target->processors &&
                       plan->column->size > RESIDENT_ELEMENTS * target->max_block_threads;
        return (Shape){rereads ? target->max_block_threads : BLOCK_THREADS, 1};
    }
    // A row that starts anywhere in a line wastes less at its ends if a block takes much of it.
    if (lanes == 1) {
        bool is_wide = rows >= 16 * BLOCK_THREADS && plan->sweep->passes.count == 1;
        return (Shape){BLOCK_THREADS, power_within(rows, 1, is_wide ? BLOCK_THREADS : 64)};
    }
    // Strips of one line may reach every processor without a split and its second launch.
    int64_t strips = rows / LINE_PIECES;
    if (reduces && is_long && !plan->is_ordered && 10 * strips >= 9 * target->processors &&
        strips <= 8 * target->processors)
        return (Shape){strips <= target->processors ? 4 * BLOCK_THREADS : 2 * BLOCK_THREADS,
                       LINE_PIECES};
    return (Shape){BLOCK_THREADS, power_within(rows, 1, reduces ? 32 : 64)};
}

void sweep_choose(const Context *c, SweepPlan *plan)
{
    const Target *target = c->setting->target;
    Spread *row = plan->row, *column = plan->column;
    Spread *wide = plan->is_across ? row : column;
    int lanes = wide->by[LEVEL_VECTOR] = choose_lanes(c, plan, wide), *by = column->by;
    int64_t pieces = divide_up(column->size, by[LEVEL_VECTOR]);
    int64_t rows = spreads_size(plan->loops.items, plan->row_count) / row->by[LEVEL_VECTOR];
    Shape shape = choose_shape(c, plan, rows, lanes);
    int block = least(shape.threads, target->max_block_threads), side = least(shape.side, block);
    bool is_large = shape.threads > BLOCK_THREADS;
    int unroll = choose_unroll(plan, lanes, is_large || plan->is_ordered);

    // A large block's threads have few registers, for all the taps.
    if (is_large && !plan->is_across && lanes > 1)
        unroll = power_within(unroll / (plan->sweep->taps.count ?: 1), 2, unroll);
    // Threads along the memory come first, and the others fill the block.
    int fewest = plan->is_across ? 1 : power_within(pieces, 1, lanes > 1 ? 4 : 8);
    bool is_tiny =
        !plan->outer && pieces <= MAX_TINY_PIECES && lanes < 4 && sweep_has_fixed_columns(c, plan);
    by[LEVEL_THREADS] = plan->is_ordered || is_tiny
                            ? 1
                            : power_within(divide_up(pieces, unroll), fewest, block / side);
    by[LEVEL_UNROLL] =
        is_tiny ? (int)pieces : power_within(divide_up(pieces, by[LEVEL_THREADS]), 1, unroll);
    plan->is_resident = try_resident(target, plan, lanes, pieces, side);
    block = by[LEVEL_BLOCKS] > 1 ? BLOCK_THREADS : block;
    if (plan->outer && !plan->is_ordered)
        plan->outer->by[LEVEL_THREADS] =
            power_within(plan->outer->size, 1, block / side / by[LEVEL_THREADS]);

    // Few rows go into small blocks, so that they reach more processors.
    int team = sweep_shared_by(plan, LEVEL_THREADS);
    int64_t share = sweep_reduces(plan->sweep) ? rows / (2 * target->processors) : rows;
    side = power_within(divide_up(target->warp_lanes, team), side, block);
    row->by[LEVEL_THREADS] = power_within(share, side, block / team > side ? block / team : side);
    if (column->levels & LEVEL(BLOCKS) && !plan->is_resident && !is_large)
        choose_split(c, plan, divide_up(rows, row->by[LEVEL_THREADS]), pieces);
}

void sweep_choose_panel(const Context *c, const SweepPlan *plan, Spread *across, Spread *along)
{
    enum { MAX_VECTOR = 4, DEPTH = 8 };
    Exprs streams = list_streams(c, plan);
    int bytes = type_bytes(list_last(&streams)->type);
    int lanes = across->by[LEVEL_VECTOR] = least(choose_lanes(c, plan, across), MAX_VECTOR);
    // Narrow loads need more of them in flight, and larger tiles to cover whole lines.
    int share = bytes < 4 && lanes > 1 ? 64 : bytes > 4 ? 16 : 32;
    share /= plan->sweep->taps.count > 2 ? 2 : 1;
    int threads = lanes > 1 && bytes >= 4 ? BLOCK_THREADS / 2 : BLOCK_THREADS;
    int run = along->by[LEVEL_RUN] = power_within(along->size, 1, share / lanes);
    int64_t places = divide_up(along->size, run), pieces = divide_up(across->size, lanes);
    int side = power_within(pieces, 1, threads / power_within(places, 1, DEPTH));
    int depth = along->by[LEVEL_THREADS] = power_within(places, 1, threads / side);
    across->by[LEVEL_THREADS] = power_within(c->setting->target->warp_lanes / depth, side, threads);
}

// At least a word, which is what halves are added up in.
static int widest_total_bytes(const Sweep *sweep)
{
    int bytes = 4;
    list_each (pass, &sweep->passes)
        list_each (total, &pass->totals)
            bytes = type_bytes(total->var->type) > bytes ? type_bytes(total->var->type) : bytes;
    return bytes;
}

// Rows that run together share their loop and what else they read, and hide an addition's latency
// with one vector each. A second halves the trips of long ones.
static void unroll_rows(const Context *c, SweepPlan *plan)
{
    enum { ROWS = 4, MAX_NODES = 16 };
    const Pass *pass = plan->sweep->passes.items;
    if (!(plan->row->levels & LEVEL(UNROLL)) || plan->row->size < ROWS - 1 ||
        pass->totals.count > 1 || tree_size(pass->totals.items->term) > MAX_NODES)
        return;
    int lanes = c->setting->target->access_bytes / widest_total_bytes(plan->sweep);
    int64_t size = plan->column->size;
    plan->row->by[LEVEL_UNROLL] = ROWS;
    plan->column->by[LEVEL_VECTOR] =
        power_within(size, lanes < 4 ? 2 : 4, size > 3 * lanes || lanes < 2 ? 2 * lanes : lanes);
}

// Rows that differ in their columns finish one by one, which only long ones make up for.
static bool are_alike(const Context *c, const SweepPlan *plan)
{
    enum { MIN_COLUMNS = 256 };
    const Loop *loop = &plan->column->loop;
    return sweep_is_box(plan) ||
           (plan->column->size >= MIN_COLUMNS && expr_follows_loops(loop->begin, &c->nest) &&
            expr_follows_loops(loop->end, &c->nest));
}

// Four vectors of totals hide an addition's latency. Across the rows, a page or so of them makes
// each column a long read, and still stays in the first-level cache.
void sweep_choose_simd(const Context *c, SweepPlan *plan)
{
    enum { MANY_ROWS = 16, ACROSS_LANES = 1024, TILE_SIDE = 64, BLOCK_ELEMENTS = 1 << 14 };
    const Target *target = c->setting->target;
    Spread *row = plan->row, *column = plan->column, *wide = plan->is_across ? row : column;
    int most = plan->panel       ? TILE_SIDE
               : plan->is_across ? ACROSS_LANES
                                 : 4 * target->access_bytes / widest_total_bytes(plan->sweep);
    int64_t rows = spreads_size(plan->loops.items, plan->row_count);
    // Where a row cannot be split, the blocks must come from the rows.
    if (plan->is_across && plan->is_ordered)
        most = power_within(rows / target->processors, target->access_bytes, most);
    int lanes = 1;
    // Lanes that no row fills cost nothing, so two widths serve all sizes.
    int64_t wanted = !plan->is_across         ? wide->size / 2 + 1
                     : wide->size > TILE_SIDE ? most
                                              : TILE_SIDE;
    if (wide->levels & LEVEL(VECTOR))
        lanes = wide->by[LEVEL_VECTOR] = power_within(wanted, 2, most);
    if (column->is_over_blocks) {
        int trips = plan->panel ? TILE_SIDE : BLOCK_ELEMENTS / lanes;
        column->by[LEVEL_SERIAL] =
            power_within(divide_up(column->size, column->by[LEVEL_VECTOR]), 1, trips);
        return;
    }
    int64_t blocks = divide_up(rows, row->by[LEVEL_VECTOR]);
    int64_t terms = spreads_size(row + 1, (int)(column - row)) / column->by[LEVEL_VECTOR];
    int serial = BLOCK_ELEMENTS / lanes;
    if (are_alike(c, plan) && (blocks >= MANY_ROWS * target->processors || terms < serial / 4)) {
        unroll_rows(c, plan);
        return;
    }
    if (!(column->levels & LEVEL(BLOCKS)) || blocks >= 2 * target->processors || terms < 4 * serial)
        return;
    int split = power_within(terms / serial / 2, 1,
                             power_within(4 * target->processors / (blocks + 1), 2, MAX_SPLIT));
    if (plan->outer)
        split /= plan->outer->by[LEVEL_BLOCKS] = power_within(plan->outer->size / 2 + 1, 1, split);
    column->by[LEVEL_BLOCKS] = split;
    column->by[LEVEL_SERIAL] = split > 1 ? serial : 1;
}

// Each block clears a line of totals, which is combined again afterwards, so it needs many lines.
bool sweep_choose_crossing(const Context *c, SweepPlan *along, SweepPlan *across)
{
    enum { MIN_LINES = 64, MANY_LINES = 1024, TURN_LINES = 16, BLOCK_ELEMENTS = 1 << 15 };
    if (along->row->size < MIN_LINES || along->column->by[LEVEL_BLOCKS] > 1)
        return false;
    int64_t wanted = spreads_size(along->row, 2) / BLOCK_ELEMENTS;
    int most = power_within(along->row->size / MIN_LINES, 1, 2 * c->setting->target->processors);
    across->column->by[LEVEL_BLOCKS] = power_within(wanted, 1, most);
    across->column->by[LEVEL_SERIAL] = along->row->size < MANY_LINES ? TURN_LINES : 4 * TURN_LINES;
    // With complex totals in both directions, unrolled rows take twice as long.
    if (!scalar_is_complex(along->sweep->passes.items->totals.items->var->type.scalar))
        unroll_rows(c, along);
    return true;
}
