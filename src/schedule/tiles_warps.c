// Register tiles where a warp is one thread of SIMD code. Its sums take half of its registers.

#include <math.h>

#include "analysis/part_index.h"
#include "ir/intrinsic.h"
#include "schedule/tiles_choose.h"

enum {
    MAX_ROWS = 32,
    MAX_WARPS = 8, // along each side of a block
    STEP_BYTES = 64,
    MIN_CELLS = 64,        // of the result; below this plain loops are done first
    MAX_TILE_BYTES = 1024, // what a user's numbers may come to, for each lane
};

static Scalar choose_half(const TilesPlan *plan, const Setting *setting)
{
    Scalar half = tiles_find_half(plan, setting);
    bool suits = setting->target->product_columns && plan->scalar == SCALAR_F32;
    // Either number may still be open, which is 0.
    return suits && plan->sides[SIDE_ROWS].cells % PRODUCT_ROWS == 0 &&
                   plan->sides[SIDE_DEPTH].cells % PRODUCT_DEPTH == 0
               ? half
               : SCALAR_VOID;
}

// The least power of two that covers a size, from `least` up to `most`.
static int cover(double size, int least, int most)
{
    while (least < size && 2 * least <= most)
        least *= 2;
    return least;
}

static int staged_bytes(const TilesPlan *plan)
{
    return scalars[plan->half ? plan->half : plan->scalar].bytes;
}

static double shared_bytes(const TilesPlan *plan)
{
    enum { SPARE_LINES = 16 };
    double lines = 0;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (!plan->operands[side].is_direct)
            lines += 2.0 * plan->sides[side].tiles * plan->sides[side].cells + SPARE_LINES;
    return lines * (plan->sides[SIDE_DEPTH].cells + 1) * staged_bytes(plan);
}

static void choose_numbers(TilesPlan *plan, const Target *target, int most_warps)
{
    TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    int lanes = target->warp_lanes, words = (scalars[plan->scalar].bytes + 3) / 4;
    int sums = target->vector_registers / 2 / words;
    if (!rows->cells) {
        int most = sums / (columns->cells ? columns->cells : 1);
        rows->cells = cover(rows->size, PRODUCT_ROWS, most < MAX_ROWS ? most : MAX_ROWS);
        rows->tiles = cover(rows->size / rows->cells, 1, most_warps);
    }
    if (!columns->cells) {
        columns->cells = cover(columns->size / lanes, 1,
                               sums / (rows->cells < MAX_ROWS ? MAX_ROWS : rows->cells));
        columns->tiles = lanes * cover(columns->size / lanes / columns->cells, 1, most_warps);
    }
    TiledSide *depth = &plan->sides[SIDE_DEPTH];
    depth->tiles = 1;
    if (!depth->cells)
        depth->cells = cover(STEP_BYTES / (double)staged_bytes(plan), lanes, STEP_BYTES);
}

static const char *find_obstacle(const TilesPlan *plan, const Target *target)
{
    const TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    int64_t threads = (int64_t)rows->tiles * columns->tiles, step = plan->sides[SIDE_DEPTH].cells;
    int64_t cells = (int64_t)rows->cells * columns->cells;
    if (threads & (threads - 1) || cells & (cells - 1) || step & (step - 1))
        return "the numbers of a tile are not powers of two";
    if (columns->tiles % target->warp_lanes)
        return "a block's columns do not fill whole vectors";
    if (threads > target->max_block_threads || shared_bytes(plan) > target->shared_bytes ||
        cells * scalars[plan->scalar].bytes > MAX_TILE_BYTES)
        return "the tiles are too large";
    for (Side side = 0; side <= SIDE_DEPTH; side++)
        if (side != SIDE_BATCH && plan->sides[side].size > MAX_GRID_SIDE)
            return "it has too many rows, columns or terms";
    return NULL;
}

static double count_blocks(const TilesPlan *plan)
{
    double blocks = plan->sides[SIDE_BATCH].size;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        blocks *= ceil(plan->sides[side].size / tiles_block_size(plan, side));
    return blocks;
}

Verdict tiles_choose_for_warps(TilesPlan *plan, const bool has_stream[2], const Setting *setting)
{
    const TiledSide *sides = plan->sides;
    if (!(sides[SIDE_ROWS].cells && sides[SIDE_COLUMNS].cells) &&
        sides[SIDE_ROWS].size * sides[SIDE_COLUMNS].size < MIN_CELLS)
        return (Verdict){.obstacle = "it is too small to gain"};
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (!has_stream[side])
            plan->operands[side].is_direct = !setting->target->shared_bytes;
    plan->half = choose_half(plan, setting);
    // A large block stages least for each product, as long as every core has one.
    const TilesPlan open = *plan;
    const char *obstacle = NULL;
    for (int most_warps = MAX_WARPS; most_warps; most_warps /= 2) {
        *plan = open;
        choose_numbers(plan, setting->target, most_warps);
        obstacle = find_obstacle(plan, setting->target);
        if (!obstacle && (count_blocks(plan) >= setting->target->processors || most_warps <= 2))
            break;
    }
    if (obstacle)
        return (Verdict){.obstacle = obstacle};

    double cells = count_blocks(plan) * tiles_block_size(plan, SIDE_ROWS) *
                   tiles_block_size(plan, SIDE_COLUMNS);
    bool stores_along =
        tiles_runs_along(plan, SIDE_COLUMNS, contraction_target(plan->contraction), setting);
    return (Verdict){.cycles = cells * (sides[SIDE_DEPTH].size + (stores_along ? 8 : 64))};
}
