// Register tiles on a GPU: a tile for each thread, and two stages of each operand in shared memory.

#include <math.h>

#include "schedule/tiles_choose.h"

enum {
    MIN_SIDE = 8, // with fewer rows or columns the product is bound by memory
    MIN_DEPTH = 4,
    MAX_SUM_REGISTERS = 128,
    // What a user's numbers may come to.
    MAX_TILE_BYTES = 1024,
    MAX_UNROLLED_TERMS = 8192,
    MAX_FETCHED = 64, // elements that a thread holds between memory and a stage
};

// A block, with the TFLOP/s that it reached in f32 on an H100.
typedef struct {
    int tiles[2], cells[2], step;
    double rate;
} Shape;

static const Shape shapes[] = {
    {{8, 16}, {8, 8}, 16, 48},  {{16, 8}, {8, 8}, 16, 45}, {{16, 16}, {8, 8}, 8, 44},
    {{16, 16}, {4, 4}, 16, 37}, {{16, 8}, {8, 4}, 16, 36}, {{8, 16}, {4, 8}, 16, 36},
    {{16, 8}, {4, 4}, 32, 33},  {{16, 8}, {2, 4}, 32, 20}, {{16, 4}, {4, 4}, 16, 24},
    {{4, 16}, {4, 4}, 16, 24},
};

// Wider elements get a shorter step, and then smaller tiles.
static void take_shape(TilesPlan *plan, const Shape *shape)
{
    int words = (scalars[plan->scalar].bytes + 3) / 4;
    int cells[2] = {shape->cells[SIDE_ROWS], shape->cells[SIDE_COLUMNS]};
    while (cells[0] * cells[1] * words > MAX_SUM_REGISTERS)
        cells[cells[0] < cells[1]] /= 2;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (!plan->sides[side].cells) {
            plan->sides[side].tiles = shape->tiles[side];
            plan->sides[side].cells = cells[side];
        }
    plan->rate = shape->rate;
    TiledSide *depth = &plan->sides[SIDE_DEPTH];
    depth->tiles = 1;
    if (!depth->cells)
        depth->cells = words > 1 && shape->step > 8 ? shape->step / 2 : shape->step;
}

static const char *find_obstacle(const TilesPlan *plan, const Target *target)
{
    const TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    int64_t threads = (int64_t)rows->tiles * columns->tiles;
    int64_t cells = (int64_t)rows->cells * columns->cells, step = plan->sides[SIDE_DEPTH].cells;
    int64_t bytes = scalars[plan->scalar].bytes, staged = 0;
    if (threads & (threads - 1) || cells & (cells - 1) || step & (step - 1))
        return "the numbers of a tile are not powers of two";
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        if (plan->operands[side].is_direct)
            return "an operand cannot be read where it lies";
        if (step * tiles_block_size(plan, side) < threads)
            return "a step has fewer elements than the block has threads";
        staged += step * tiles_block_size(plan, side);
    }
    int64_t padding = 2 * step * target->access_bytes;
    if (threads > target->max_block_threads || cells * bytes > MAX_TILE_BYTES ||
        cells * step > MAX_UNROLLED_TERMS || staged > MAX_FETCHED * threads ||
        2 * (staged * bytes + 2 * padding) > target->shared_bytes)
        return "the tiles are too large";
    return NULL;
}

// A processor needs some warps to keep its arithmetic busy. Where a side has several loops, finding
// an element costs as much as some tens of terms.
double tiles_cycles_on_grid(const TilesPlan *plan, const Setting *setting)
{
    enum { BUSY_THREADS = 384, FETCH_TERMS = 40, FULL_RATE = 48, UNEVEN_BLOCKS = 2 };
    const TiledSide *sides = plan->sides;
    double blocks = sides[SIDE_BATCH].size, cells = 1, threads = 1, term = FULL_RATE / plan->rate;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        blocks *= ceil(sides[side].size / tiles_block_size(plan, side));
        cells *= tiles_block_size(plan, side);
        threads *= sides[side].tiles;
        if (!tiles_has_lone_loops(plan))
            term += (double)FETCH_TERMS / tiles_block_size(plan, side);
    }
    double each = ceil(blocks / setting->target->processors);
    // A triangle has half the work, in blocks that end at different times.
    if (plan->contraction->limits.count)
        each = fmin(each, blocks / 2 / setting->target->processors + UNEVEN_BLOCKS);
    double busy = fmin(1, 0.65 + 0.35 * each * threads / BUSY_THREADS);
    bool stores_along =
        tiles_runs_along(plan, SIDE_COLUMNS, contraction_target(plan->contraction), setting);
    return each * cells * (sides[SIDE_DEPTH].size * term / busy + (stores_along ? 8 : 32));
}

Verdict tiles_choose_for_grid(TilesPlan *plan, const Setting *setting)
{
    const TiledSide *sides = plan->sides;
    if (!(sides[SIDE_ROWS].cells && sides[SIDE_COLUMNS].cells) &&
        (fmin(sides[SIDE_ROWS].size, sides[SIDE_COLUMNS].size) < MIN_SIDE ||
         sides[SIDE_ROWS].size * sides[SIDE_COLUMNS].size < 8 * MIN_SIDE * MIN_SIDE ||
         sides[SIDE_DEPTH].size < MIN_DEPTH))
        return (Verdict){.obstacle = "it is too small or too thin to gain"};
    if (fmax(fmax(sides[SIDE_ROWS].size, sides[SIDE_COLUMNS].size), sides[SIDE_DEPTH].size) >
        MAX_GRID_SIDE)
        return (Verdict){.obstacle = "it has more than 2^30 rows, columns or terms"};

    const TilesPlan open = *plan;
    Verdict best = {.cycles = INFINITY};
    for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        TilesPlan candidate = open;
        take_shape(&candidate, shape);
        const char *obstacle = find_obstacle(&candidate, setting->target);
        double cycles = obstacle ? INFINITY : tiles_cycles_on_grid(&candidate, setting);
        if (shape == shapes || cycles < best.cycles) {
            best = (Verdict){obstacle, cycles};
            *plan = candidate;
        }
    }
    return best;
}
