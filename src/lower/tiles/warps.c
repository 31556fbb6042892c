// Register tiles where a warp is one thread of SIMD code, as on Intel's GPUs.
//
// A warp holds a tile with its lanes across the columns. For each term it loads the rows' operand
// with its lanes along the rows, and multiplies by one lane after another, which costs nothing in a
// register. An operand comes from its tensor, or from one of two stages that the block fills.
//
// With a plan's `half` the stages hold 16-bit numbers, in the blocks that INTRINSIC_PRODUCT_*
// takes.

#include "lower/fetch.h"
#include "lower/tiles/tiling.h"

// More of either makes a GEMM spill on dg2.
enum { TERMS_AT_ONCE = 4, LINES_AT_ONCE = 4 };

typedef struct {
    Planes buffers;
    int pitch; // of a row's or a column's terms
    int size;  // of one step
} Staging;

typedef struct {
    const Tiling *t;
    IrBuilder *b;
    int lanes, warps, step;
    int sizes[2]; // of a warp's tile
    IrValue *lane, *warp;
    Span spans[2];       // the block's rows and columns
    IrValue *corners[2]; // of the warp's tile, within the block
    Staging stages[2];
    Planes *sums;
} Block;

static int least(int a, int b)
{
    return a < b ? a : b;
}

static IrValue *quotient(const Block *k, IrValue *x, int unit)
{
    return ir_quotient(k->b, x, ir_index(k->b, unit));
}

static IrValue *residue(const Block *k, IrValue *x, int unit)
{
    return ir_residue(k->b, x, ir_index(k->b, unit));
}

// x * scale + y
static IrValue *combine(const Block *k, IrValue *x, int64_t scale, IrValue *y)
{
    return ir_add(k->b, tiling_times(k->t, x, scale), y);
}

static IrValue *begin_loop(const Block *k, const char *name, IrValue *begin, IrValue *end, int step)
{
    IrValue *index = ir_begin_for(k->b, name, begin, end, ir_index(k->b, step));
    index->count = 1;
    return index;
}

// Binds a side, and returns whether the place is real. Division in 64 bits would be a long call.
static IrValue *bind_side(const Block *k, Side side, IrValue *flat)
{
    bool divides = k->t->plan->sides[side].loop_count > 1;
    tiling_bind_flat(k->t, side, divides ? ir_convert(k->b, SCALAR_U32, flat) : flat);
    return ir_binary(k->b, OP_LT, flat, k->t->counts[side]);
}

// The operand at the bound indices, or zero beyond its edges.
static IrValue *fetch(const Block *k, Side side, IrValue *is_real)
{
    IrBuilder *b = k->b;
    const TilesPlan *plan = k->t->plan;
    IrValue *element = ir_variable(b, "element", ir_constant(b, plan->scalar, (Value){0}));
    ir_begin_if(b, is_real);
    ir_set(b, element, tiling_operand(k->t, plan->operands[side].value));
    ir_end(b);
    return ir_get(b, element);
}

static int product_columns(const Block *k)
{
    return k->t->l->setting->target->product_columns;
}

static int product_size(const Block *k, Side side)
{
    return side == SIDE_ROWS ? PRODUCT_ROWS : product_columns(k);
}

// The place of a row's or a column's term within a step's stage. For products, a stage is a row of
// their operands for each slice of the depth, and in an operand each lane's words lie together.
static IrValue *stage_index(const Block *k, Side side, IrValue *own, IrValue *term)
{
    if (!k->t->plan->half)
        return combine(k, own, k->stages[side].pitch, term);
    int size = product_size(k, side), words = size * PRODUCT_DEPTH / 2;
    IrValue *operand = combine(k, quotient(k, term, PRODUCT_DEPTH),
                               tiles_block_size(k->t->plan, side) / size, quotient(k, own, size));
    IrValue *pair = quotient(k, residue(k, term, PRODUCT_DEPTH), 2);
    IrValue *word = side == SIDE_ROWS ? combine(k, residue(k, own, size), PRODUCT_DEPTH / 2, pair)
                                      : combine(k, pair, size, residue(k, own, size));
    word = combine(k, residue(k, word, k->lanes), words / k->lanes, quotient(k, word, k->lanes));
    return combine(k, combine(k, operand, words, word), 2, residue(k, term, 2));
}

// An odd pitch puts the lanes in different banks. A tile of few rows still reads a whole vector of
// them, which may pass the end.
static Staging staging_new(const Block *k, Side side)
{
    const TilesPlan *plan = k->t->plan;
    Type type = type_of(plan->half ? plan->half : scalar_real(plan->scalar), 1);
    Staging s = {.pitch = plan->half ? k->step : k->step | 1};
    s.size = s.pitch * tiles_block_size(plan, side);
    int64_t count = 2 * (int64_t)s.size + (k->sizes[side] < k->lanes ? k->lanes * s.pitch : 0);
    for (int p = 0; p < plan->plane_count; p++)
        s.buffers.of[p] = ir_named(
            ir_alloc(k->b, SPACE_SHARED, type, count, k->t->l->setting->target->access_bytes),
            job_format(k->t->l->job, "%s_stage", plan->operands[side].access->tensor->name));
    return s;
}

// The lanes lie along the way that the operand's memory runs. The warps share out such vectors, and
// then the lines across them, so that each works out its lanes' indices as seldom as it can. Where
// the stage `is_whole`, a few lines are in flight at once, with no mask.
static void fill_part(const Block *k, Side side, IrValue *depth, IrValue *slot, bool is_whole)
{
    IrBuilder *b = k->b;
    const TilesPlan *plan = k->t->plan;
    const Staging *stage = &k->stages[side];
    const Side sides[2] = {side, SIDE_DEPTH};
    IrValue *starts[2] = {k->spans[side].begin, depth}, *at[2], *indices[LINES_AT_ONCE];
    int sizes[2] = {tiles_block_size(plan, side), k->step};
    int along = plan->operands[side].is_along_depth, vectors = (sizes[along] - 1) / k->lanes + 1;
    int spread = least(vectors, k->warps), apart = k->warps / spread;
    // Narrow elements may be misaligned, and need registers for a gather as well.
    int most = LINES_AT_ONCE / (type_bytes(plan->operands[side].access->type) < 4 ? 2 : 1);
    int count = is_whole && sizes[!along] > apart ? least(sizes[!along] / apart, most) : 1;

    IrValue *vector =
        begin_loop(k, "vector", residue(k, k->warp, spread), ir_index(b, vectors), spread);
    at[along] = combine(k, vector, k->lanes, k->lane);
    ir_begin_if(b, ir_binary_int(b, OP_LT, at[along], sizes[along]));
    IrValue *has_lane = bind_side(k, sides[along], ir_add(b, starts[along], at[along]));
    IrValue *line = begin_loop(k, "line", tiling_times(k->t, quotient(k, k->warp, spread), count),
                               ir_index(b, sizes[!along]), apart * count);
    Planes values[LINES_AT_ONCE];
    for (int n = 0; n < count; n++) {
        at[!along] = tiling_plus(k->t, line, n);
        IrValue *has_line = bind_side(k, sides[!along], ir_add(b, starts[!along], at[!along]));
        values[n] =
            planes_of(k->t, is_whole ? tiling_operand(k->t, plan->operands[side].value)
                                     : fetch(k, side, ir_binary(b, OP_AND, has_lane, has_line)));
        indices[n] = combine(k, slot, stage->size, stage_index(k, side, at[0], at[1]));
    }
    for (int n = 0; n < count; n++)
        for (int p = 0; p < plan->plane_count; p++)
            ir_store(b, stage->buffers.of[p], indices[n],
                     ir_convert(b, stage->buffers.of[p]->type.scalar, values[n].of[p]));
    for (int open = 0; open < 3; open++)
        ir_end(b);
}

// Lanes that lie along several loops gather, and the addresses of one line fill the spare
// registers.
static void fill_stage(const Block *k, Side side, IrValue *depth, IrValue *slot)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    if (t->plan->sides[t->plan->operands[side].is_along_depth ? SIDE_DEPTH : side].loop_count > 1) {
        fill_part(k, side, depth, slot, false);
        return;
    }
    IrValue *end = tiling_plus(t, k->spans[side].begin, tiles_block_size(t->plan, side));
    IrValue *has_terms = ir_binary(b, OP_LE, tiling_plus(t, depth, k->step), t->counts[SIDE_DEPTH]);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary(b, OP_LE, end, t->counts[side]), has_terms));
    fill_part(k, side, depth, slot, true);
    ir_else(b);
    fill_part(k, side, depth, slot, false);
    ir_end(b);
}

static IrValue *own_place(const Block *k, Side side, int vector)
{
    return ir_add(k->b, tiling_plus(k->t, k->corners[side], (int64_t)vector * k->lanes), k->lane);
}

// Neighbouring terms of a step.
typedef struct {
    IrValue *depth, *slot; // of the step
    IrValue *first;
    int count; // 1 unless both operands are staged
} Terms;

// A vector of the terms, for each lane's row or column.
static Planes supply(const Block *k, Side side, int vector, Terms terms)
{
    IrBuilder *b = k->b;
    IrValue *own = own_place(k, side, vector);
    if (k->t->plan->operands[side].is_direct) {
        bind_side(k, SIDE_DEPTH, ir_add(b, terms.depth, terms.first));
        return planes_of(k->t,
                         fetch(k, side, bind_side(k, side, ir_add(b, k->spans[side].begin, own))));
    }
    const Staging *stage = &k->stages[side];
    IrValue *index = combine(k, terms.slot, stage->size, stage_index(k, side, own, terms.first));
    Planes planes = {0};
    for (int p = 0; p < k->t->plan->plane_count; p++)
        planes.of[p] = ir_load_lanes(b, stage->buffers.of[p], index, terms.count, 1);
    return planes;
}

static Planes term_of(const Block *k, Planes terms, int n)
{
    for (int p = 0; p < k->t->plan->plane_count; p++)
        terms.of[p] = ir_lane_at(k->b, terms.of[p], n);
    return terms;
}

static void take_terms(const Block *k, Terms terms)
{
    int vectors = k->sizes[SIDE_COLUMNS] / k->lanes;
    Planes *across = job_array(k->t->l->job, Planes, vectors);
    for (int v = 0; v < vectors; v++)
        across[v] = supply(k, SIDE_COLUMNS, v, terms);
    for (int first = 0; first < k->sizes[SIDE_ROWS]; first += k->lanes) {
        Planes down = supply(k, SIDE_ROWS, first / k->lanes, terms);
        int rows = least(k->sizes[SIDE_ROWS], k->lanes);
        for (int cell = 0; cell < terms.count * rows; cell++) {
            int n = cell / rows, row = cell % rows;
            Planes element = term_of(k, down, n);
            for (int p = 0; p < k->t->plan->plane_count; p++)
                element.of[p] = ir_shuffle(k->b, element.of[p], ir_index(k->b, row));
            for (int v = 0; v < vectors; v++)
                tiling_accumulate(k->t, k->sums[(first + row) * vectors + v],
                                  (Planes[]){element, term_of(k, across[v], n)});
        }
    }
}

// Terms past the end are never taken, so no operator needs an identity for padding.
static void take_step(const Block *k, Terms terms, IrValue *count)
{
    const TiledOperand *operands = k->t->plan->operands;
    IrValue *done = ir_index(k->b, 0);
    if (!operands[0].is_direct && !operands[1].is_direct && k->step >= TERMS_AT_ONCE) {
        done = tiling_times(k->t, quotient(k, count, TERMS_AT_ONCE), TERMS_AT_ONCE);
        IrValue *first = begin_loop(k, "terms", ir_index(k->b, 0), done, TERMS_AT_ONCE);
        take_terms(k, (Terms){terms.depth, terms.slot, first, TERMS_AT_ONCE});
        ir_end(k->b);
    }
    terms.first = begin_loop(k, "term", done, count, 1);
    take_terms(k, terms);
    ir_end(k->b);
}

// The operand of a product that starts at a row or column of the warp's tile, and at a term.
static IrValue *load_operand(const Block *k, Side side, IrValue *slot, int first, int term)
{
    IrBuilder *b = k->b;
    const Staging *stage = &k->stages[side];
    IrValue *own = tiling_plus(k->t, k->corners[side], first);
    IrValue *start = combine(k, slot, stage->size, stage_index(k, side, own, ir_index(b, term)));
    int words = product_size(k, side) * PRODUCT_DEPTH / 2 / k->lanes;
    return ir_load_lanes(b, ir_view(b, stage->buffers.of[0], ir_index(b, 0), TYPE(U32)),
                         combine(k, k->lane, words, quotient(k, start, 2)), words, 1);
}

static void take_products(const Block *k, IrValue *slot)
{
    IrBuilder *b = k->b;
    int columns = product_columns(k), count = k->sizes[SIDE_COLUMNS] / columns;
    Intrinsic product =
        k->t->plan->half == SCALAR_F16 ? INTRINSIC_PRODUCT_F16 : INTRINSIC_PRODUCT_BF16;
    IrValue **across = job_array(k->t->l->job, IrValue *, count);
    for (int term = 0; term < k->step; term += PRODUCT_DEPTH) {
        for (int n = 0; n < count; n++)
            across[n] = load_operand(k, SIDE_COLUMNS, slot, n * columns, term);
        const Planes *sum = k->sums;
        for (int row = 0; row < k->sizes[SIDE_ROWS]; row += PRODUCT_ROWS) {
            IrValue *down = load_operand(k, SIDE_ROWS, slot, row, term);
            for (int n = 0; n < count; n++, sum++) {
                IrValue *args[] = {ir_get(b, sum->of[0]), down, across[n]};
                ir_set(b, sum->of[0], ir_intrinsic(b, product, args[0]->type, args, 3));
            }
        }
    }
}

// A stage is filled again only after the next step's barrier, by when every warp is done with it.
static void multiply(const Block *k)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    Span needed = tiling_needed_depth(t, k->spans[SIDE_ROWS], k->spans[SIDE_COLUMNS],
                                      (Span){ir_index(b, 0), t->counts[SIDE_DEPTH]});
    IrValue *end = ir_binary_int(b, OP_MAX, needed.end, 0);
    IrValue *number =
        begin_loop(k, "step", quotient(k, needed.begin, k->step), tiling_cover(t, end, k->step), 1);
    IrValue *depth = tiling_times(t, number, k->step), *slot = residue(k, number, 2);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (!t->plan->operands[side].is_direct)
            fill_stage(k, side, depth, slot);
    if (!t->plan->operands[SIDE_ROWS].is_direct || !t->plan->operands[SIDE_COLUMNS].is_direct)
        ir_barrier(b);
    IrValue *left = ir_binary_int(b, OP_MAX, ir_sub(b, end, depth), 0);
    if (t->plan->half)
        take_products(k, slot);
    else
        take_step(k, (Terms){depth, slot, .count = 1}, ir_binary_int(b, OP_MIN, left, k->step));
    ir_end(b);
}

// Opens a branch for the lanes whose cell, at these places in the warp's tile, is real.
static void begin_cell(const Block *k, IrValue *row, IrValue *column)
{
    IrValue *places[2] = {row, column}, *is_real = ir_int(k->b, SCALAR_BOOL, 1);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        IrValue *corner = ir_add(k->b, k->spans[side].begin, k->corners[side]);
        is_real = ir_binary(k->b, OP_AND, is_real,
                            bind_side(k, side, ir_add(k->b, corner, places[side])));
    }
    ir_begin_if(k->b, is_real);
}

static Planes read_sum(const Block *k, const Planes *variables)
{
    Planes sum = {0};
    for (int p = 0; p < k->t->plan->plane_count; p++)
        sum.of[p] = ir_get(k->b, variables->of[p]);
    return sum;
}

// The lanes hold a product's sums in turn, in row-major order.
static void finish_cells(const Block *k)
{
    const Tiling *t = k->t;
    int rows = t->plan->half ? PRODUCT_ROWS : 1,
        columns = t->plan->half ? product_columns(k) : k->lanes;
    int each = rows * columns / k->lanes;
    const Planes *variables = k->sums;
    for (int row = 0; row < k->sizes[SIDE_ROWS]; row += rows) {
        for (int column = 0; column < k->sizes[SIDE_COLUMNS]; column += columns) {
            IrValue *sums = planes_join(t, read_sum(k, variables++));
            for (int n = 0; n < each; n++) {
                IrValue *cell = tiling_plus(t, k->lane, (int64_t)n * k->lanes);
                begin_cell(k, tiling_plus(t, quotient(k, cell, columns), row),
                           tiling_plus(t, residue(k, cell, columns), column));
                lower_epilogue(t->l, t->plan->contraction, ir_lane_at(k->b, sums, n));
                ir_end(k->b);
            }
        }
    }
}

// A lane with a spoilt sum works all of its own out again.
static void finish_or_mend(const Block *k, int sum_count)
{
    IrBuilder *b = k->b;
    const Contraction *c = k->t->plan->contraction;
    IrValue *any = ir_int(b, SCALAR_BOOL, 0);
    for (int n = 0; n < sum_count; n++)
        any = ir_binary(b, OP_OR, any, tiling_is_spoilt(k->t, read_sum(k, &k->sums[n])));
    ir_begin_if(b, any);
    IrValue *row = begin_loop(k, "row", ir_index(b, 0), ir_index(b, k->sizes[SIDE_ROWS]), 1);
    begin_cell(k, row,
               begin_loop(k, "column", k->lane, ir_index(b, k->sizes[SIDE_COLUMNS]), k->lanes));
    lower_epilogue(k->t->l, c, lower_expr(k->t->l, c->fallback));
    for (int open = 0; open < 3; open++)
        ir_end(b);
    ir_else(b);
    finish_cells(k);
    ir_end(b);
}

static void run_block(Block *k)
{
    const Tiling *t = k->t;
    int each = t->plan->half ? PRODUCT_ROWS * product_columns(k) / k->lanes : 1;
    int sum_count = k->sizes[SIDE_ROWS] * k->sizes[SIDE_COLUMNS] / k->lanes / each;
    k->sums = job_array(t->l->job, Planes, sum_count);
    for (int n = 0; n < sum_count; n++)
        k->sums[n] = tiling_new_sum(t, each);
    multiply(k);
    if (t->plan->contraction->fallback)
        finish_or_mend(k, sum_count);
    else
        finish_cells(k);
}

void tiles_lower_for_warps(const Tiling *t)
{
    IrBuilder *b = t->b;
    const TiledSide *sides = t->plan->sides;
    int lanes = t->l->setting->target->warp_lanes, across = sides[SIDE_COLUMNS].tiles / lanes;
    Block k = {.t = t,
               .b = b,
               .lanes = lanes,
               .warps = sides[SIDE_ROWS].tiles * across,
               .step = sides[SIDE_DEPTH].cells,
               .sizes = {sides[SIDE_ROWS].cells, sides[SIDE_COLUMNS].cells * lanes}};
    IrValue *counts[3] = {t->counts[SIDE_BATCH]}, *places[3];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        counts[1 + side] = tiling_cover(t, t->counts[side], tiles_block_size(t->plan, side));
    lower_begin_launch(t->l, "tiles", ir_mul(b, counts[0], ir_mul(b, counts[1], counts[2])),
                       (IrLaunch){.threads = k.warps * lanes, .is_tuned = true});
    lower_unflatten(t->l, ir_convert(b, SCALAR_U32, ir_block_id(b)), counts, 3, places);
    tiling_bind_flat(t, SIDE_BATCH, places[0]);
    k.lane = residue(&k, ir_thread_id(b), lanes);
    k.warp = quotient(&k, ir_thread_id(b), lanes);
    k.corners[SIDE_ROWS] = tiling_times(t, quotient(&k, k.warp, across), k.sizes[SIDE_ROWS]);
    k.corners[SIDE_COLUMNS] = tiling_times(t, residue(&k, k.warp, across), k.sizes[SIDE_COLUMNS]);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        IrValue *size = ir_index(b, tiles_block_size(t->plan, side));
        k.spans[side] = span_cut(t->b, ir_mul(b, places[1 + side], size), size, t->counts[side]);
        if (!t->plan->operands[side].is_direct)
            k.stages[side] = staging_new(&k, side);
    }
    IrValue *has_effect = tiling_has_effect(t, k.spans[SIDE_ROWS], k.spans[SIDE_COLUMNS]);
    guard_begin(b, has_effect);
    run_block(&k);
    guard_end(b, has_effect);
    ir_end(b);
}
