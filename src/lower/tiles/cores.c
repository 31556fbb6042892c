// Cuts a product into blocks for a CPU's cores, and launches them. A core shares nothing with the
// others.
//
// A product that is one tile wide and one step deep may take as long to cut up as to multiply. It
// has a launch of its own, which is a loop over the rows and no more.

#include "lower/tiles/core_block.h"
#include "lower/tiles/finish.h"

// Each thread that takes part costs about as much as this many vector operations: half a
// microsecond.
enum { THREAD_COST = 1 << 12 };
enum { MANY_TILES = 8 };

// A side in `count` pieces of whole units, whose lengths differ by one unit at most.
typedef struct {
    IrValue *count, *unit, *units;
} Cut;

// The longer pieces are spread out, since each thread takes a stretch of neighbours.
static Span piece_of(const Tiling *t, Side side, Cut cut, IrValue *place)
{
    enum { WHOLE_SHARE = 1 << 10 };
    IrBuilder *b = t->b;
    IrValue *least = ir_quotient(b, cut.units, cut.count),
            *longer = ir_residue(b, cut.units, cut.count);
    IrValue *share = ir_quotient_up(b, tiling_times(t, longer, WHOLE_SHARE), cut.count), *ends[2];
    for (int n = 0; n < 2; n++) {
        IrValue *before = tiling_plus(t, place, n);
        IrValue *extra = ir_quotient(b, ir_mul(b, before, share), ir_index(b, WHOLE_SHARE));
        ends[n] = ir_mul(
            b, ir_add(b, ir_mul(b, before, least), ir_binary(b, OP_MIN, extra, longer)), cut.unit);
    }
    return (Span){ends[0], ir_binary(b, OP_MIN, ends[1], t->counts[side])};
}

static IrValue *fewest_pieces(const Tiling *t, Side side)
{
    IrValue *count = tiling_cover(t, t->counts[side], tiles_block_size(t->plan, side));
    return ir_binary_int(t->b, OP_MAX, count, 1);
}

// The steps are about equal, and whole vectors if they may be.
static IrValue *choose_step(const Tiling *t)
{
    int lanes = t->plan->lanes;
    IrValue *vectors =
        tiling_cover(t, ir_binary_int(t->b, OP_MAX, t->counts[SIDE_DEPTH], 1), lanes);
    IrValue *each = ir_quotient_up(t->b, vectors, fewest_pieces(t, SIDE_DEPTH));
    return ir_binary_int(t->b, OP_MIN, tiling_times(t, each, lanes),
                         t->plan->sides[SIDE_DEPTH].cells);
}

// The sum of work / threads and of their cost is least at a square root.
static IrValue *count_useful_threads(const Tiling *t)
{
    IrBuilder *b = t->b;
    IrValue *work = ir_float(b, SCALAR_F64,
                             (double)t->plan->plane_count * t->plan->plane_count / t->plan->lanes /
                                 THREAD_COST);
    for (Side side = 0; side <= SIDE_DEPTH; side++) {
        // A few rows or terms cost about as much as this many, in memory traffic.
        int fewest = side == SIDE_BATCH ? 1 : side == SIDE_DEPTH ? 4 : 8;
        IrValue *count = ir_binary_int(b, OP_MAX, t->counts[side], fewest);
        work = ir_mul(b, work, ir_convert(b, SCALAR_F64, count));
    }
    return ir_convert(b, SCALAR_INDEX, ir_unary(b, OP_SQRT, work));
}

// With few terms the stores count most, and blocks side by side would fight over cache lines in
// every row. Unless it is very wide, such a result is cut into bands of rows first.
static IrValue *count_bands(const Tiling *t, IrValue *wanted)
{
    enum { ROWS_PER_TERM = 8, COLUMNS_PER_ROW = 8, BAND_ROWS = 24 };
    IrBuilder *b = t->b;
    IrValue *rows = t->counts[SIDE_ROWS], *fewest = fewest_pieces(t, SIDE_ROWS);
    IrValue *is_shallow = ir_binary(b, OP_GE, ir_quotient(b, rows, ir_index(b, ROWS_PER_TERM)),
                                    t->counts[SIDE_DEPTH]);
    IrValue *is_narrow = ir_binary(
        b, OP_LT, ir_quotient(b, t->counts[SIDE_COLUMNS], ir_index(b, COLUMNS_PER_ROW)), rows);
    IrValue *bands = ir_binary(b, OP_MIN, ir_quotient(b, rows, ir_index(b, BAND_ROWS)), wanted);
    return ir_select(b, ir_binary(b, OP_AND, is_shallow, is_narrow),
                     ir_binary(b, OP_MAX, bands, fewest), fewest);
}

// Cuts the rows and the columns into blocks. The blocks come to a multiple of the threads if they
// can, first by narrowing, which repeats no packing of columns. Those of a triangle differ in their
// work, so there are more of them, if there is work enough to pay for their packing.
static void cut_blocks(const Tiling *t, IrValue *threads, IrValue *useful, Cut cuts[2])
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    if (plan->contraction->limits.count) {
        IrValue *most = tiling_plus(t, tiling_times(t, threads, 4), -3);
        most = ir_binary(b, OP_MIN, most, tiling_plus(t, useful, -1));
        threads = ir_binary(b, OP_MAX, threads, most);
    }
    IrValue *wanted =
        ir_quotient_up(b, threads, ir_binary_int(b, OP_MAX, t->counts[SIDE_BATCH], 1));
    IrValue *counts[2] = {count_bands(t, wanted), fewest_pieces(t, SIDE_COLUMNS)};
    for (int side = SIDE_COLUMNS; side >= SIDE_ROWS; side--) {
        IrValue *all = ir_mul(b, counts[SIDE_ROWS], counts[SIDE_COLUMNS]);
        all = ir_mul(b, ir_quotient_up(b, all, wanted), wanted);
        IrValue *most = ir_quotient(b, t->counts[side], ir_index(b, plan->sides[side].cells));
        IrValue *count = ir_binary(b, OP_MIN, ir_quotient(b, all, counts[!side]), most);
        counts[side] = ir_binary(b, OP_MAX, counts[side], count);
        // A narrow tile is slow, but among few tiles it evens out the threads.
        IrValue *has_many = ir_binary(b, OP_GE, most, tiling_times(t, wanted, MANY_TILES));
        IrValue *unit = ir_index(b, plan->sides[side].cells);
        if (side == SIDE_COLUMNS)
            unit = ir_select(b, has_many, unit, ir_index(b, plan->lanes));
        cuts[side] = (Cut){counts[side], unit, ir_quotient_up(b, t->counts[side], unit)};
    }
}

// A slab that is packed along its rows fills whole vectors.
static int count_slab_rows(const TilesPlan *plan)
{
    const TiledOperand *operand = &plan->operands[SIDE_ROWS];
    int rows = plan->sides[SIDE_ROWS].cells;
    while (!operand->is_direct && !operand->is_along_depth && rows % plan->lanes)
        rows *= 2;
    return rows;
}

static Block new_block(const Tiling *t)
{
    return (Block){.t = t,
                   .b = t->b,
                   .vectors = t->plan->sides[SIDE_COLUMNS].cells / t->plan->lanes,
                   .skips_finish = finish_is_needless(t),
                   .slab_rows = count_slab_rows(t->plan)};
}

// Opens a launch, and a loop over `count` blocks.
static IrValue *begin_blocks(const Tiling *t, const char *name, IrValue *count, IrValue *threads)
{
    IrBuilder *b = t->b;
    lower_begin_launch(t->l, name,
                       ir_select(b, ir_binary_int(b, OP_GT, threads, 1), count, threads),
                       (IrLaunch){.threads = 1, .is_tuned = true});
    IrValue *block = ir_begin_for(b, "block", ir_block_id(b), count, ir_block_count(b));
    block->count = 1;
    return block;
}

static void launch_blocks(const Tiling *t, IrValue *threads, const Cut cuts[2])
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    const TiledSide *sides = plan->sides;
    IrValue *counts[3] = {t->counts[SIDE_BATCH], cuts[SIDE_ROWS].count, cuts[SIDE_COLUMNS].count};
    IrValue *step_length = choose_step(t), *places[3];
    IrValue *block =
        begin_blocks(t, "tiles", ir_mul(b, counts[0], ir_mul(b, counts[1], counts[2])), threads);
    Block k = new_block(t);
    int64_t cells = (int64_t)sides[SIDE_ROWS].cells * sides[SIDE_COLUMNS].cells *
                    (sides[SIDE_ROWS].tiles * sides[SIDE_COLUMNS].tiles + 1);
    for (int p = 0; p < plan->plane_count; p++)
        k.sums.of[p] = ir_named(ir_alloc(b, SPACE_PRIVATE, type_of(scalar_real(plan->scalar), 1),
                                         cells + plan->lanes, t->l->setting->target->access_bytes),
                                "sums");
    k.has_tiny = ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(I32), 2, 0), "has_tiny");
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        ir_store(b, k.has_tiny, ir_index(b, side), ir_int(b, SCALAR_I32, 0));
    lower_unflatten(t->l, block, counts, 3, places);
    tiling_bind_flat(t, SIDE_BATCH, places[0]);
    k.rows = piece_of(t, SIDE_ROWS, cuts[SIDE_ROWS], places[1]);
    k.columns = piece_of(t, SIDE_COLUMNS, cuts[SIDE_COLUMNS], places[2]);
    block_run(&k, step_length);
    ir_end(b);
    ir_end(b);
}

static void launch_strips(const Tiling *t, IrValue *threads)
{
    IrBuilder *b = t->b;
    int height = t->plan->sides[SIDE_ROWS].cells;
    IrValue *zero = ir_index(b, 0), *rows = t->counts[SIDE_ROWS];
    IrValue *left = ir_binary_int(b, OP_MOD, rows, height), *whole = ir_sub(b, rows, left);
    tiling_bind_flat(t, SIDE_BATCH, begin_blocks(t, "strips", t->counts[SIDE_BATCH], threads));
    Block k = new_block(t);
    k.columns = (Span){zero, t->counts[SIDE_COLUMNS]};
    k.terms = places_new(t, SIDE_DEPTH, (Span){zero, t->counts[SIDE_DEPTH]}, SHORT_STEP);
    IrValue *top = walk_begin(t, "row", (Span){zero, whole}, height);
    ir_begin_apart(b, "tile", ir_binary(b, OP_LT, top, rows));
    block_multiply_strip(&k, (Span){top, tiling_plus(t, top, height)}, height);
    ir_end(b);
    ir_end(b);
    for (int count = 2; count <= height; count += 2) {
        IrValue *fits = ir_binary(b, OP_AND, ir_binary_int(b, OP_GT, left, count - 2),
                                  ir_binary_int(b, OP_LE, left, count));
        ir_begin_apart(b, "low_tile", fits);
        block_multiply_strip(&k, (Span){whole, rows}, count);
        ir_end(b);
    }
    ir_end(b);
    ir_end(b);
}

// Whether each product of the batch is a strip: one block, one tile wide and one step deep.
static IrValue *is_strip(const Tiling *t, const Cut cuts[2])
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    int widest = plan->sides[SIDE_COLUMNS].cells, least = widest - plan->lanes + 1;
    if (!t->l->setting->target->has_masked_loads && least < plan->lanes)
        least = plan->lanes;
    IrValue *tests[] = {
        ir_binary_int(b, OP_EQ, cuts[SIDE_ROWS].count, 1),
        ir_binary_int(b, OP_GE, t->counts[SIDE_COLUMNS], least),
        ir_binary_int(b, OP_LE, t->counts[SIDE_COLUMNS], widest),
        ir_binary_int(b, OP_LE, t->counts[SIDE_DEPTH], plan->sides[SIDE_DEPTH].cells),
    };
    return ir_binary(b, OP_AND, ir_binary(b, OP_AND, tests[0], tests[1]),
                     ir_binary(b, OP_AND, tests[2], tests[3]));
}

void tiles_lower_for_cores(const Tiling *t)
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    IrValue *useful = count_useful_threads(t);
    IrValue *threads = ir_binary_int(b, OP_MAX, ir_binary(b, OP_MIN, useful, t->l->processors), 1);
    Cut cuts[2];
    cut_blocks(t, threads, useful, cuts);
    bool has_strips = finish_is_needless(t) && plan->operands[SIDE_ROWS].is_direct &&
                      tiles_has_lone_loops(plan) && !plan->contraction->limits.count &&
                      plan->sides[SIDE_ROWS].cells % 2 == 0;
    if (has_strips) {
        ir_begin_if(b, is_strip(t, cuts));
        launch_strips(t, threads);
        ir_else(b);
    }
    launch_blocks(t, threads, cuts);
    if (has_strips)
        ir_end(b);
}
