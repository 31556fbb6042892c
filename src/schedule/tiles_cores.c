// Register tiles on a CPU. A tile's columns lie across SIMD registers, and the other operand's
// elements are broadcast. The columns' operand is staged for a whole block, in the second-level
// cache; each row of tiles then passes over it. With few rows, staging would take a good part
// of the time. It is then piped: each column of tiles stages the next one's operand as it goes.

#include <math.h>

#include "analysis/part_index.h"
#include "analysis/part_product.h"
#include "schedule/tiles_choose.h"

enum {
    MAX_ROWS = 8, // each takes an address register
    MAX_VECTORS = 4,
    // What a user's numbers may come to.
    MAX_TILE_VECTORS = 64,
    MAX_BLOCK_BYTES = 4 << 20,
    MIN_LONGER_SIDE = 4,
    MAX_PIPED_ROWS = 264, // with more, packing is under 3% of the time
    PIPED_GAIN = 8,
    MIN_PRODUCTS = 512,     // in one matrix product; below it, plain loops are done first
    MIN_LONE_PRODUCTS = 64, // the same without a batch, across which loops would gain
};

bool tiles_is_gather(const Expr *access)
{
    list_each (subscript, &access->args)
        if (expr_reads_tensor(*subscript, NULL))
            return true;
    return false;
}

// Whether each subscript is a sum of terms that follow either the depth or the other loops, so that
// an element's address is that of its row plus that of its depth.
static bool is_separable(Job *job, const Contraction *c, const Expr *access)
{
    list_each (subscript, &access->args) {
        if ((*subscript)->type.scalar != SCALAR_INDEX)
            return false;
        const ExprSum *sum = expr_linearize(job, *subscript);
        list_each (term, &sum->terms) {
            bool follows[2] = {false, false};
            list_each (loop, &c->loops)
                follows[loop->role == ROLE_DEPTH] |= expr_uses_var(term->atom, loop->index);
            if (follows[0] && follows[1])
                return false;
        }
    }
    return true;
}

int64_t tiles_stride(Job *job, const Expr *access, const Var *index, const Setting *setting)
{
    int64_t stride = 0, factor;
    for (int d = 0; d < access->args.count; d++) {
        bool is_unit = d == setting_layout(setting, access->tensor).unit_dimension;
        if (!index_factor(job, access->args.items[d], index, &factor) || (factor && !is_unit))
            return 0;
        stride += factor;
    }
    return stride;
}

bool tiles_is_plain_read(Job *job, const TilesPlan *plan, const Expr *value)
{
    return value->kind == EXPR_ACCESS && value->type.scalar == plan->scalar &&
           !tiles_is_gather(value) && is_separable(job, plan->contraction, value);
}

static bool can_be_direct(Job *job, const TilesPlan *plan, Side side, const Setting *setting)
{
    const Expr *value = plan->operands[side].value;
    if (!tiles_is_plain_read(job, plan, value))
        return false;
    return side == SIDE_ROWS ||
           (plan->plane_count == 1 && plan->sides[side].loop_count == 1 &&
            tiles_stride(job, value, tiles_inner_loop(plan, side)->index, setting) == 1);
}

int tiles_piece_stride(Job *job, const TilesPlan *plan, const Setting *setting)
{
    const Expr *value = plan->operands[SIDE_COLUMNS].value;
    const Expr *access = product_without_guards(value), *guard = product_support(job, value);
    const ContractionLoop *inner = tiles_inner_loop(plan, SIDE_COLUMNS);
    Value extent;
    bool is_short = expr_evaluate(inner->extent, &(Map){0}, &extent) && 2 * extent.i <= plan->lanes;
    if (!setting->target->has_masked_loads || plan->plane_count > 1 || is_short ||
        scalars[plan->scalar].bytes < 4 || !tiles_is_plain_read(job, plan, access) ||
        expr_uses_var(guard, plan->sides[SIDE_DEPTH].loops[0]->index) ||
        expr_reads_tensor(guard, NULL))
        return 0;
    int64_t stride = tiles_stride(job, access, inner->index, setting);
    return stride == 1 || stride == 2 ? (int)stride : 0;
}

static bool can_be_piped(Job *job, const TilesPlan *plan, Side side, const Setting *setting)
{
    enum { PIECE_REGISTERS = 3 };
    int vectors = plan->sides[SIDE_COLUMNS].cells / plan->lanes;
    int registers = (plan->sides[SIDE_ROWS].cells + 1) * vectors + 1 + PIECE_REGISTERS;
    return side == SIDE_COLUMNS && !plan->operands[side].is_direct &&
           plan->operands[SIDE_ROWS].is_direct && !plan->contraction->limits.count &&
           registers <= setting->target->vector_registers && tiles_piece_stride(job, plan, setting);
}

static bool note_scalar_work(const Expr *node, void *has_some)
{
    if (index_is_invariant(node) || node->kind == EXPR_VAR)
        return false;
    *(bool *)has_some |= node->kind != EXPR_OP || !op_has_simd(node->op, node->type.scalar);
    return true;
}

static double round_up(double count, double unit)
{
    return ceil(count / unit) * unit;
}

// For one term of one tile, with two arithmetic units and two loads a cycle, and a latency of four.
static double tile_cycles(const TilesPlan *plan, int rows, int vectors)
{
    int planes = plan->plane_count;
    return fmax(fmax(rows * vectors * planes * planes, (rows + vectors) * planes), 8 * planes) / 2 +
           0.25;
}

// Besides the sums, registers hold a row of the columns' operand and one element of the other. A
// few rows need no tile of their own: they take the code for the result's edge.
static void choose_tile(TilesPlan *plan, const Target *target)
{
    TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    const Contraction *c = plan->contraction;
    int registers = target->vector_registers / plan->plane_count - 1 - (c->term ? 3 : 0);
    if (!columns->cells) {
        int widest = registers >= 24 ? MAX_VECTORS : registers >= 10 ? MAX_VECTORS / 2 : 1;
        columns->cells =
            plan->lanes * (int)fmin(fmax(ceil(columns->size / plan->lanes), 1), widest);
    }
    int vectors = (int)ceil((double)columns->cells / plan->lanes);
    if (rows->cells)
        return;
    rows->cells = 1;
    for (int count = 2; count <= MAX_ROWS; count += 2)
        rows->cells = (count + 1) * vectors <= registers ? count : rows->cells;
}

static void choose_streams(Job *job, TilesPlan *plan, const bool has_stream[2],
                           const Setting *setting)
{
    const TiledSide *sides = plan->sides;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        TiledOperand *operand = &plan->operands[side];
        double bytes = sides[side].size * sides[SIDE_DEPTH].size * scalars[plan->scalar].bytes;
        const TiledSide *other = &sides[side_opposite(side)];
        // A stage pays where the operand is read again and again, by long strides.
        bool pays =
            bytes > setting->target->cache_bytes && other->size > 2 * other->cells &&
            !(side == SIDE_ROWS && tiles_runs_along(plan, SIDE_DEPTH, operand->access, setting));
        if (has_stream[side])
            continue;
        operand->is_direct = !pays && can_be_direct(job, plan, side, setting);
        // Each tile packs one vector. A matrix is better read along its rows than in part so.
        int vectors = sides[side].cells / plan->lanes;
        bool is_hidden = other->size >= other->cells * (sides[side].loop_count > 1 ? 2 : vectors);
        operand->is_piped = is_hidden && other->size <= MAX_PIPED_ROWS &&
                            sides[side].size > 2 * sides[side].cells &&
                            can_be_piped(job, plan, side, setting);
    }
}

// Of the columns' operand.
typedef struct {
    int step, bytes;
} PackSize;

// A tile of two vectors does too little with what it loads to hide a miss, or any packing. These
// sizes were the fastest on Zen 3.
static PackSize choose_pack(const TilesPlan *plan, const Target *target)
{
    enum { STEP_BYTES = 2048 };
    const TiledSide *columns = &plan->sides[SIDE_COLUMNS];
    const TiledOperand *rows = &plan->operands[SIDE_ROWS];
    int step = STEP_BYTES / (int)fmax(scalars[plan->scalar].bytes, 4), bytes = target->shared_bytes;
    if (plan->sides[SIDE_DEPTH].size <= SHORT_STEP)
        return (PackSize){SHORT_STEP, bytes};
    if (columns->cells > 2 * plan->lanes || plan->plane_count > 1 || step <= SHORT_STEP ||
        plan->operands[SIDE_COLUMNS].is_piped)
        return (PackSize){step, bytes};
    if (!rows->is_direct && !rows->is_along_depth) // Their pack must stay in the first-level cache.
        return (PackSize){SHORT_STEP, bytes / 2};
    if (columns->loop_count > 1) // The source of overlapping windows needs room too.
        return (PackSize){step / 2, bytes / 2};
    return (PackSize){rows->is_direct ? step : step / 2, bytes}; // Rows are packed for each block.
}

static void choose_block(TilesPlan *plan, const Target *target)
{
    enum { STREAMED_STEP = 16, STREAMED_BYTES = 4096, BLOCK_SIDE = 1024 };
    TiledSide *sides = plan->sides;
    int bytes = scalars[plan->scalar].bytes;
    // An operand that is read but once comes fastest as a few long rows at a time.
    bool streams = sides[SIDE_ROWS].size <= 2 * sides[SIDE_ROWS].cells &&
                   !plan->operands[SIDE_COLUMNS].is_along_depth &&
                   sides[SIDE_COLUMNS].size > 2 * sides[SIDE_COLUMNS].cells &&
                   sides[SIDE_COLUMNS].size * sides[SIDE_DEPTH].size * bytes > target->shared_bytes;
    PackSize pack = choose_pack(plan, target);
    if (!sides[SIDE_DEPTH].cells)
        sides[SIDE_DEPTH].cells = streams ? STREAMED_STEP : pack.step;
    sides[SIDE_DEPTH].tiles = 1;
    // A shorter step leaves room for more columns, and so for longer runs of memory.
    int columns = streams ? STREAMED_BYTES / bytes : pack.bytes / (sides[SIDE_DEPTH].cells * bytes);
    bool is_piped = plan->operands[SIDE_COLUMNS].is_piped;
    // Cores that have few columns to share out had better each read half of many rows.
    bool halves_rows =
        sides[SIDE_COLUMNS].size <= 2 * BLOCK_SIDE &&
        sides[SIDE_ROWS].size * sides[SIDE_DEPTH].size * bytes > 2.0 * target->shared_bytes;
    if (is_piped && !sides[SIDE_ROWS].tiles)
        sides[SIDE_ROWS].tiles =
            (int)ceil(MAX_PIPED_ROWS / (1.0 + halves_rows) / sides[SIDE_ROWS].cells);
    columns = is_piped ? BLOCK_SIDE : columns;
    if (!sides[SIDE_COLUMNS].tiles)
        sides[SIDE_COLUMNS].tiles =
            (int)fmax(fmin(columns, BLOCK_SIDE) / sides[SIDE_COLUMNS].cells, 1);
    if (!sides[SIDE_ROWS].tiles) {
        double rows = 2.0 * target->shared_bytes / tiles_block_size(plan, SIDE_COLUMNS) / bytes;
        sides[SIDE_ROWS].tiles = (int)ceil(fmin(rows, BLOCK_SIDE) / sides[SIDE_ROWS].cells);
    }
}

// Pairing the terms of a short step costs more than it gains.
static Scalar choose_half(const TilesPlan *plan, const Setting *setting)
{
    enum { MIN_PAIRED_STEP = 24 };
    Scalar half = tiles_find_half(plan, setting);
    bool is_fast = plan->scalar == SCALAR_I32 ? half == SCALAR_I16 && setting->target->has_i16_pairs
                                              : plan->scalar == SCALAR_F32 && half == SCALAR_BF16 &&
                                                    setting->target->has_bf16_pairs;
    return is_fast && plan->sides[SIDE_DEPTH].cells >= MIN_PAIRED_STEP &&
                   !plan->contraction->limits.count
               ? half
               : SCALAR_VOID;
}

// To move one element of an access that is walked along the innermost loop of a side.
static double element_cycles(Job *job, const TilesPlan *plan, Side side, const Expr *access,
                             const Setting *setting)
{
    const ContractionLoop *loop = tiles_inner_loop(plan, side);
    Value extent;
    expr_evaluate(loop->extent, &setting->sizes, &extent);
    double run = fmax((double)extent.i, 1);
    int64_t stride = tiles_stride(job, access, loop->index, setting);
    if (stride != 1 && (stride != 2 || run <= plan->lanes))
        return (stride ? 2 : 3) + 4 / run;
    return (2 * ceil(run / plan->lanes) + 4) / run;
}

double tiles_cycles_on_cores(Job *job, const TilesPlan *plan, const Setting *setting)
{
    const TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    double depth = plan->sides[SIDE_DEPTH].size;
    double cycles = round_up(rows->size, 2) / rows->cells * round_up(columns->size, plan->lanes) /
                    columns->cells * depth *
                    tile_cycles(plan, rows->cells, columns->cells / plan->lanes);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const TiledOperand *operand = &plan->operands[side];
        double each = element_cycles(job, plan, operand->is_along_depth ? SIDE_DEPTH : side,
                                     operand->access, setting);
        each += side == SIDE_COLUMNS && operand->is_along_depth ? 12.0 / plan->lanes : 0;
        if (operand->is_piped) // where the tiles' own work hides most of it
            each /= PIPED_GAIN;
        double elements = plan->sides[side].size * depth;
        if (operand->is_direct) {
            // Rows that cross the depth take a few elements from each line that they wait for. The
            // cost is Zen 3's.
            bool waits = side == SIDE_ROWS && !operand->is_along_depth &&
                         elements * scalars[plan->scalar].bytes > setting->target->shared_bytes;
            each = waits ? 3.0 / rows->cells : 1.0 / plan->lanes;
        }
        Side other = side_opposite(side);
        cycles += each * elements * ceil(plan->sides[other].size / tiles_block_size(plan, other));
    }
    const Expr *result = contraction_target(plan->contraction);
    return cycles +
           rows->size * columns->size * element_cycles(job, plan, SIDE_COLUMNS, result, setting);
}

static const char *find_obstacle(Job *job, const TilesPlan *plan, const Setting *setting)
{
    const TiledSide *rows = &plan->sides[SIDE_ROWS], *columns = &plan->sides[SIDE_COLUMNS];
    if (columns->cells % plan->lanes)
        return "a tile's columns do not fill whole registers";
    double height = tiles_block_size(plan, SIDE_ROWS), step = plan->sides[SIDE_DEPTH].cells;
    double width = tiles_block_size(plan, SIDE_COLUMNS);
    double elements = height * width +
                      step * (plan->operands[SIDE_COLUMNS].is_piped ? 2 * columns->cells : width) +
                      step * plan->lanes * (rows->cells + 1);
    if (rows->cells * (columns->cells / plan->lanes) > MAX_TILE_VECTORS ||
        elements * scalars[plan->scalar].bytes > MAX_BLOCK_BYTES)
        return "the tiles are too large";
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        if (plan->operands[side].is_direct && !can_be_direct(job, plan, side, setting))
            return "an operand cannot be read where it lies";
        if (plan->operands[side].is_piped && !can_be_piped(job, plan, side, setting))
            return "an operand cannot be staged during the product";
    }
    return NULL;
}

Verdict tiles_choose_for_cores(Job *job, TilesPlan *plan, const bool has_stream[2],
                               const Setting *setting)
{
    const Target *target = setting->target;
    const TiledSide *sides = plan->sides;
    bool has_scalar_work = false;
    if (plan->contraction->term)
        expr_walk(plan->contraction->term, note_scalar_work, &has_scalar_work);
    if (has_scalar_work || !target->has_simd)
        return (Verdict){.obstacle = "the vector unit cannot work out the term"};
    double products = sides[SIDE_ROWS].size * sides[SIDE_COLUMNS].size * sides[SIDE_DEPTH].size;
    bool is_thin = fmax(sides[SIDE_ROWS].size, sides[SIDE_COLUMNS].size) < MIN_LONGER_SIDE;
    if ((products < (sides[SIDE_BATCH].size > 1 ? MIN_PRODUCTS : MIN_LONE_PRODUCTS) || is_thin) &&
        !(sides[SIDE_ROWS].cells && sides[SIDE_COLUMNS].cells))
        return (Verdict){.obstacle = "it is too small or too thin to gain"};

    plan->lanes = target->access_bytes / scalars[scalar_real(plan->scalar)].bytes;
    plan->lanes = plan->lanes < MAX_LANES ? plan->lanes : MAX_LANES;
    choose_tile(plan, target);
    choose_streams(job, plan, has_stream, setting);
    choose_block(plan, target);
    plan->half = choose_half(plan, setting);
    const char *obstacle = find_obstacle(job, plan, setting);
    return (Verdict){obstacle, obstacle ? 0 : tiles_cycles_on_cores(job, plan, setting)};
}
