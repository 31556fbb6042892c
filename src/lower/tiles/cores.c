// Register tiles on a CPU. A core takes a block of the result, and shares nothing with the others:
//
//     for each step of the depth
//         pack the columns' operand
//         for each slab of rows
//             pack the rows' operand
//             for each tile of the slab
//                 take the step's terms into registers
//                 put the sums aside, or after the last step run the epilogue on them
//
// Where the columns' operand is piped, the tiles go down and then across. Each packs a piece of the
// next column of tiles as it takes its terms, in slots that the multiply-adds leave idle.
//
// A tile that overhangs the result has code of its own, with fewer rows or vectors. Any rows that
// it still has too many repeat the last real one.
//
// A product that is one tile wide and one step deep may take as long to cut up as to multiply. It
// has a launch of its own, which is a loop over the rows and no more.

#include "lower/tiles/finish.h"
#include "lower/tiles/pack.h"

// Each thread that takes part costs about as much as this many vector operations: half a
// microsecond.
enum { THREAD_COST = 1 << 12 };
enum { MAX_CELLS = 64, MAX_EDGE_ROWS = 4, PREFETCHED_ROWS = 2, MANY_TILES = 8 };

// An operand as the tiles read it: from a pack, or from its tensor.
typedef struct {
    Pack pack;
    IrValue *offsets; // of each of the step's terms in the tensor, where the depth has many loops
} Supply;

typedef struct {
    const Tiling *t;
    IrBuilder *b;
    int vectors, slab_rows;
    bool skips_finish;  // the last step's tiles store the results themselves
    Span rows, columns; // the block's
    Planes sums;        // buffers: a tile that stays in the first-level cache, then the block's

    IrValue *is_first, *is_last;
    Places terms; // of the step
    Places slab;
    Supply supplies[2];
    const Pieces *pieces; // if the columns' operand is piped
    IrValue *has_tiny;    // by Side, for each pack of pairs
} Block;

typedef struct {
    Span rows, columns;
    Span terms;     // those of the step that it needs, counted from the step's first
    IrValue *home;  // of its sums between steps; NULL in a strip
    IrValue *place; // where this step leaves them
    IrValue *rows_ahead[PREFETCHED_ROWS]; // offsets in the rows' tensor; NULL if there are none
} Tile;

// One version of the code for a tile.
typedef struct {
    int rows, vectors;
    bool is_direct;     // for the columns' operand
    bool is_masked;     // it is read where it lies, but may not fill its one vector
    bool is_exact;      // for pairs of terms that may be tiny
    PackedPiece *piece; // that it packs, or NULL
} Shape;

static IrValue *direct_offset(const Block *k, Side side)
{
    return tiling_element(k->t, k->t->plan->operands[side].access).offset;
}

// How far the bound term lies from the one at which every depth loop is 0. It leaves that bound.
static IrValue *depth_offset(const Block *k, Side side)
{
    tiling_bind_flat(k->t, side, ir_index(k->b, 0));
    IrValue *offset = direct_offset(k, side);
    tiling_bind_flat(k->t, SIDE_DEPTH, ir_index(k->b, 0));
    return ir_sub(k->b, offset, direct_offset(k, side));
}

static IrValue *tabulate_offsets(const Block *k, Side side)
{
    const TiledSide *depth = &k->t->plan->sides[SIDE_DEPTH];
    IrValue *offsets = ir_alloc(k->b, SPACE_PRIVATE, TYPE(INDEX), depth->cells + 1, 0);
    IrValue *term = places_begin(k->t, &k->terms);
    ir_store(k->b, ir_named(offsets, "offsets"), term, depth_offset(k, side));
    ir_end(k->b);
    return offsets;
}

// An element lies at the sum of an offset for its term and one for its row or column.
static IrValue *term_offset(const Block *k, Side side, bool is_direct, IrValue *term)
{
    const Supply *supply = &k->supplies[side];
    if (!is_direct)
        return side == SIDE_ROWS && k->t->plan->operands[side].is_along_depth
                   ? term
                   : tiling_times(k->t, term, supply->pack.pitch);
    if (supply->offsets)
        return ir_load(k->b, supply->offsets, term);
    places_bind(k->t, &k->terms, term);
    return depth_offset(k, side);
}

static IrValue *own_offset(const Block *k, Side side, bool is_direct, IrValue *flat)
{
    IrValue *position =
        ir_sub(k->b, flat, side == SIDE_ROWS ? k->slab.span.begin : k->columns.begin);
    if (!is_direct)
        return side == SIDE_ROWS && k->t->plan->operands[side].is_along_depth
                   ? tiling_times(k->t, position, k->supplies[side].pack.pitch)
                   : pack_place(k->t, &k->supplies[side].pack, position);
    if (side == SIDE_ROWS)
        places_bind(k->t, &k->slab, position);
    else
        tiling_bind_flat(k->t, side, flat);
    tiling_bind_flat(k->t, SIDE_DEPTH, ir_index(k->b, 0));
    return direct_offset(k, side);
}

static Planes view_planes(const Block *k, Planes buffers, IrValue *offset)
{
    for (int p = 0; p < 2 && buffers.of[p]; p++) {
        Type type = buffers.of[p]->type;
        buffers.of[p] =
            ir_view(k->b, buffers.of[p], tiling_times(k->t, offset, type_bytes(type)), type);
    }
    return buffers;
}

// The operand from one of its rows or columns on, as a buffer for each plane or as one of its own
// type. Each then takes one address register, and all share the term's offset.
static Planes view_from(const Block *k, Side side, bool is_direct, IrValue *offset)
{
    const Placement *placement =
        map_get(&k->t->l->placements, k->t->plan->operands[side].access->tensor);
    return view_planes(
        k, is_direct ? (Planes){{placement->buffer}} : k->supplies[side].pack.buffers, offset);
}

// With one lane, the element is broadcast.
static Planes load(const Block *k, Planes views, IrValue *offset, int lanes)
{
    IrValue *first = ir_load_lanes(k->b, views.of[0], offset, lanes, 1);
    Planes planes = views.of[1]
                        ? (Planes){{first, ir_load_lanes(k->b, views.of[1], offset, lanes, 1)}}
                        : planes_of(k->t, first);
    for (int p = 0; p < k->t->plan->plane_count && lanes == 1; p++)
        planes.of[p] = ir_splat(k->b, planes.of[p], k->t->plan->lanes);
    return planes;
}

// Where one of a tile's vectors starts. If the columns' operand is read where it lies, the last one
// ends with the tile, and so may repeat columns.
static IrValue *vector_start(const Block *k, const Tile *tile, Shape shape, int vector)
{
    int lanes = k->t->plan->lanes;
    return shape.is_direct && vector > 0 && vector == shape.vectors - 1
               ? tiling_plus(k->t, span_length(k->b, tile->columns), -lanes)
               : ir_index(k->b, (int64_t)vector * lanes);
}

static Planes load_columns(const Block *k, const Tile *tile, Shape shape, Planes views,
                           IrValue *offset)
{
    const TilesPlan *plan = k->t->plan;
    if (!shape.is_masked)
        return load(k, views, offset, plan->lanes);
    IrValue *args[] = {views.of[0], offset, span_length(k->b, tile->columns)};
    return (Planes){{ir_intrinsic(k->b, INTRINSIC_LOAD_FIRST, type_of(plan->scalar, plan->lanes),
                                  args, COUNT_OF(args))}};
}

static IrValue *sum_offset(const Block *k, const Tile *tile, Shape shape, int n)
{
    int64_t row = n / shape.vectors, width = k->t->plan->sides[SIDE_COLUMNS].cells;
    return tiling_plus(k->t, vector_start(k, tile, shape, n % shape.vectors), row * width);
}

// Sets each sum to what earlier steps left, or with `combines` takes that in.
static void recall_sums(const Block *k, const Tile *tile, const Planes *sums, Shape shape,
                        bool combines)
{
    const TilesPlan *plan = k->t->plan;
    ir_begin_if(k->b, ir_unary(k->b, OP_NOT, k->is_first));
    Planes home = view_planes(k, k->sums, tile->home);
    for (int n = 0; n < shape.rows * shape.vectors; n++) {
        for (int p = 0; p < plan->plane_count; p++) {
            IrValue *earlier =
                ir_load_lanes(k->b, home.of[p], sum_offset(k, tile, shape, n), plan->lanes, 1);
            if (combines)
                earlier = ir_binary(k->b, plan->contraction->reduction, earlier,
                                    ir_get(k->b, sums[n].of[p]));
            ir_set(k->b, sums[n].of[p], earlier);
        }
    }
    ir_end(k->b);
}

static void store_sums(const Block *k, const Tile *tile, const Planes *sums, Shape shape)
{
    Planes place = view_planes(k, k->sums, tile->place);
    for (int n = 0; n < shape.rows * shape.vectors; n++)
        for (int p = 0; p < k->t->plan->plane_count; p++)
            ir_store_lanes(k->b, place.of[p], sum_offset(k, tile, shape, n),
                           ir_get(k->b, sums[n].of[p]), 1);
}

// For an epilogue that only stores the sums. Rows that are too many store the last one again.
static void store_results(const Block *k, const Tile *tile, const Planes *sums, Shape shape)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    tiling_bind_flat(t, SIDE_COLUMNS, tile->columns.begin);
    for (int n = 0; n < shape.rows * shape.vectors; n++) {
        IrValue *row = tiling_plus(t, tile->rows.begin, n / shape.vectors);
        tiling_bind_flat(t, SIDE_ROWS,
                         ir_binary(b, OP_MIN, row, tiling_plus(t, tile->rows.end, -1)));
        Element first = tiling_element(t, contraction_target(t->plan->contraction));
        IrValue *place = ir_add(b, first.offset, vector_start(k, tile, shape, n % shape.vectors));
        IrValue *sum = ir_get(b, sums[n].of[0]);
        if (shape.is_direct && !shape.is_masked)
            ir_store_lanes(b, first.buffer, place, sum, 1);
        else
            ir_call(b, STORE_FIRST, VOID, first.buffer, place, span_length(b, tile->columns), sum);
    }
}

static void accumulate(const Tiling *t, Shape shape, Planes sum, const Planes operands[2])
{
    if (!t->plan->half) {
        tiling_accumulate(t, sum, operands);
        return;
    }
    IrValue *args[] = {ir_get(t->b, sum.of[0]), operands[0].of[0], operands[1].of[0],
                       ir_int(t->b, SCALAR_BOOL, shape.is_exact)};
    ir_set(t->b, sum.of[0],
           ir_intrinsic(t->b, INTRINSIC_PAIR_PRODUCTS, args[0]->type, args, COUNT_OF(args)));
}

// A step's sums start afresh unless the written order is to be kept, which is more accurate and
// lets the earlier ones arrive from the cache meanwhile.
static void multiply_tile(const Block *k, const Tile *tile, Shape shape,
                          IrValue *const *row_offsets)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    int rows = shape.rows, vectors = shape.vectors;
    bool is_direct = shape.is_direct;
    bool keeps_order = t->l->setting->math == MATH_STRICT;
    bool has_direct_rows = t->plan->operands[SIDE_ROWS].is_direct;
    Planes sums[MAX_CELLS], across[MAX_CELLS], row_views[MAX_CELLS];
    for (int n = 0; n < rows * vectors; n++)
        sums[n] = tiling_new_sum(t, t->plan->lanes);
    if (keeps_order && tile->home)
        recall_sums(k, tile, sums, shape, false);

    for (int row = 0; row < rows; row++)
        row_views[row] = view_from(k, SIDE_ROWS, has_direct_rows, row_offsets[row]);
    Planes columns = view_from(k, SIDE_COLUMNS, is_direct,
                               own_offset(k, SIDE_COLUMNS, is_direct, tile->columns.begin));
    IrValue *ahead_views[PREFETCHED_ROWS];
    for (int n = 0; n < PREFETCHED_ROWS && tile->rows_ahead[n]; n++)
        ahead_views[n] = view_from(k, SIDE_ROWS, true, tile->rows_ahead[n]).of[0];
    if (shape.piece)
        piece_start(shape.piece);
    IrValue *term = walk_begin(t, "term", tile->terms, 1);
    if (shape.piece)
        piece_move(shape.piece, term);
    IrValue *line = term_offset(k, SIDE_COLUMNS, is_direct, term);
    for (int v = 0; v < vectors; v++)
        across[v] =
            load_columns(k, tile, shape, columns, ir_add(b, line, vector_start(k, tile, shape, v)));
    IrValue *along = term_offset(k, SIDE_ROWS, has_direct_rows, term);
    for (int n = 0; n < PREFETCHED_ROWS && tile->rows_ahead[n] && vectors > 2; n++)
        walk_prefetch(t, ahead_views[n], term_offset(k, SIDE_ROWS, true, term));
    for (int row = 0; row < rows; row++) {
        Planes element = load(k, row_views[row], along, 1);
        for (int v = 0; v < vectors; v++)
            accumulate(t, shape, sums[row * vectors + v], (Planes[]){element, across[v]});
    }
    ir_end(b);

    if (!tile->home) {
        store_results(k, tile, sums, shape);
        return;
    }
    if (!keeps_order)
        recall_sums(k, tile, sums, shape, true);
    if (k->skips_finish) {
        ir_begin_if(b, k->is_last);
        store_results(k, tile, sums, shape);
        ir_else(b);
    }
    store_sums(k, tile, sums, shape);
    if (k->skips_finish)
        ir_end(b);
}

// Tries the shapes from the smallest. One that may be narrower than a vector reads a pack.
static void multiply_any_tile(const Block *k, const Tile *tile, IrValue *width,
                              IrValue *const *row_offsets)
{
    IrBuilder *b = k->b;
    const TilesPlan *plan = k->t->plan;
    int rows = plan->sides[SIDE_ROWS].cells, columns = plan->sides[SIDE_COLUMNS].cells, open = 0;
    bool is_direct = plan->operands[SIDE_COLUMNS].is_direct;
    IrValue *height = span_length(k->b, tile->rows);
    IrValue *fits = ir_int(b, SCALAR_BOOL, 0);
    if (plan->half == SCALAR_BF16) {
        IrValue *tiny = ir_load(b, k->has_tiny, ir_index(b, SIDE_ROWS));
        tiny = ir_binary(b, OP_OR, tiny, ir_load(b, k->has_tiny, ir_index(b, SIDE_COLUMNS)));
        ir_begin_apart(k->b, "exact_tile", ir_binary_int(b, OP_NE, tiny, 0));
        multiply_tile(k, tile, (Shape){.rows = rows, .vectors = k->vectors, .is_exact = true},
                      row_offsets);
        ir_else(b);
        open++;
    }
    for (int vectors = 1; vectors < k->vectors || vectors == is_direct; vectors++, open++) {
        int most = vectors * plan->lanes;
        fits = ir_binary_int(b, OP_LE, width, most - (most == columns));
        ir_begin_apart(k->b, "narrow_tile", fits);
        multiply_tile(k, tile, (Shape){rows, vectors, .is_direct = is_direct && vectors > 1},
                      row_offsets);
        ir_else(b);
    }
    for (int fewer = 2; fewer < rows && fewer <= MAX_EDGE_ROWS; fewer += 2, open++) {
        fits = ir_binary_int(b, OP_LE, height, fewer);
        ir_begin_apart(k->b, "low_tile", fits);
        multiply_tile(k, tile, (Shape){fewer, k->vectors, .is_direct = is_direct}, row_offsets);
        ir_else(b);
    }
    if (k->pieces) {
        IrValue *next_end =
            tiling_plus(k->t, ir_sub(b, tile->columns.end, k->columns.begin), columns);
        fits = pieces_reach(k->pieces, next_end);
        ir_begin_if(b, fits);
        PackedPiece piece = piece_take(k->pieces);
        ir_begin_apart(k->b, "packing_tile", fits);
        multiply_tile(k, tile, (Shape){rows, k->vectors, .piece = &piece}, row_offsets);
        ir_end(b);
        ir_else(b);
        open++;
    }
    ir_begin_apart(k->b, "tile", ir_unary(b, OP_NOT, fits));
    multiply_tile(k, tile, (Shape){rows, k->vectors, .is_direct = is_direct}, row_offsets);
    for (; open >= 0; open--)
        ir_end(b);
}

// While a row of tiles is multiplied, each tile fetches a few of the next one's rows.
static void choose_rows_ahead(const Block *k, Tile *tile)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    const TiledOperand *operand = &plan->operands[SIDE_ROWS];
    if (!operand->is_along_depth || plan->operands[SIDE_COLUMNS].is_direct || k->pieces ||
        tiles_is_gather(operand->access) ||
        (!operand->is_direct && plan->sides[SIDE_DEPTH].loop_count > 1))
        return;
    IrValue *number = ir_quotient(k->b, ir_sub(k->b, tile->columns.begin, k->columns.begin),
                                  ir_index(k->b, plan->sides[SIDE_COLUMNS].cells));
    for (int n = 0; n < PREFETCHED_ROWS; n++) {
        IrValue *row = ir_residue(k->b, tiling_plus(t, tiling_times(t, number, PREFETCHED_ROWS), n),
                                  ir_index(k->b, plan->sides[SIDE_ROWS].cells));
        tiling_bind_flat(t, SIDE_ROWS, ir_add(k->b, tile->rows.end, row));
        tiling_bind_flat(t, SIDE_DEPTH, ir_index(k->b, 0));
        tile->rows_ahead[n] = direct_offset(k, SIDE_ROWS);
    }
}

// Opens a loop over the tiles that cover a span of a side, and returns each one's part of it.
static Span begin_tiles(const Block *k, Side side, Span span)
{
    int cells = k->t->plan->sides[side].cells;
    IrValue *first = walk_begin(k->t, side == SIDE_ROWS ? "row" : "column", span, cells);
    return span_cut(k->b, first, ir_index(k->b, cells), span.end);
}

static void locate_rows(const Block *k, Span rows, IrValue **offsets)
{
    const Tiling *t = k->t;
    for (int row = 0; row < t->plan->sides[SIDE_ROWS].cells; row++) {
        IrValue *real =
            ir_binary(k->b, OP_MIN, tiling_plus(t, rows.begin, row), tiling_plus(t, rows.end, -1));
        offsets[row] = own_offset(k, SIDE_ROWS, t->plan->operands[SIDE_ROWS].is_direct, real);
    }
}

// Returns how many of a tile's columns are to be multiplied. Where a triangle's edge crosses it,
// its last vectors may need no term, and are given empty sums.
static IrValue *trim_tile(const Block *k, const Tile *tile)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    const TilesPlan *plan = t->plan;
    IrValue *whole = span_length(b, tile->columns);
    if (plan->operands[SIDE_COLUMNS].is_direct || k->vectors == 1)
        return whole;
    IrValue *end = tiling_needed_columns(t, tile->rows, tile->columns).end;
    if (end == tile->columns.end)
        return whole;
    IrValue *width = ir_binary_int(b, OP_MAX, ir_sub(b, end, tile->columns.begin), 1);
    IrValue *first = tiling_times(t, tiling_cover(t, width, plan->lanes), plan->lanes);
    Planes empty = planes_of(t, ir_constant(b, plan->scalar, plan->contraction->identity));
    IrValue *column =
        walk_begin(t, "empty", (Span){first, ir_select(b, k->is_last, whole, first)}, plan->lanes);
    for (int64_t row = 0; row < plan->sides[SIDE_ROWS].cells; row++)
        for (int p = 0; p < plan->plane_count; p++)
            ir_store_lanes(b, k->sums.of[p],
                           tiling_plus(t, column, row * plan->sides[SIDE_COLUMNS].cells),
                           ir_splat(b, empty.of[p], plan->lanes), 1);
    ir_end(b);
    return width;
}

static void run_tile(const Block *k, Span rows, Span columns, IrValue *const *row_offsets)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    int width = t->plan->sides[SIDE_COLUMNS].cells, height = t->plan->sides[SIDE_ROWS].cells;
    Tile tile = {rows, columns, .home = NULL};
    ir_begin_if(b, tiling_has_effect(t, rows, columns));
    Span needed = tiling_needed_depth(t, tile.rows, tile.columns, k->terms.span);
    tile.terms = (Span){ir_sub(b, needed.begin, k->terms.span.begin),
                        ir_sub(b, needed.end, k->terms.span.begin)};
    if (t->plan->half)
        tile.terms.end = tiling_cover(t, ir_binary_int(b, OP_MAX, tile.terms.end, 0), 2);
    IrValue *above = tiling_times(t, ir_sub(b, rows.begin, k->rows.begin),
                                  tiles_block_size(t->plan, SIDE_COLUMNS));
    IrValue *beside = tiling_plus(t, ir_sub(b, columns.begin, k->columns.begin), width);
    tile.home = ir_add(b, above, tiling_times(t, beside, height));
    tile.place = ir_select(b, k->is_last, ir_index(b, 0), tile.home);

    choose_rows_ahead(k, &tile);
    multiply_any_tile(k, &tile, trim_tile(k, &tile), row_offsets);
    if (!k->skips_finish) {
        ir_begin_apart(t->b, "finish", k->is_last);
        finish_tile(t, k->sums, &k->slab, tile.rows, tile.columns);
        ir_end(b);
    }
    ir_end(b);
}

static void fold_pairs(const Block *k, Side side, bool is_along_depth, Span own)
{
    if (k->t->plan->half)
        pack_fold_pairs(k->t, &k->supplies[side].pack, k->terms.span,
                        is_along_depth ? &k->slab : NULL, span_length(k->b, own),
                        (Element){k->has_tiny, ir_index(k->b, side)});
}

static void pack_rows(Block *k)
{
    const Tiling *t = k->t;
    int step = t->plan->sides[SIDE_DEPTH].cells, spare = t->plan->half != SCALAR_VOID;
    bool is_along_depth = t->plan->operands[SIDE_ROWS].is_along_depth;
    Pack *pack = &k->supplies[SIDE_ROWS].pack;
    *pack = is_along_depth ? pack_new(t, SIDE_ROWS, k->slab_rows, step + spare * t->plan->lanes)
                           : pack_new(t, SIDE_ROWS, step + spare, k->slab_rows);
    Span needed = tiling_needed_depth(t, k->slab.span, k->columns, k->terms.span);
    ir_begin_apart(t->b, "pack_rows", ir_binary(k->b, OP_LT, needed.begin, needed.end));
    if (is_along_depth)
        pack_fill(t, pack, SIDE_ROWS, &k->slab, SIDE_DEPTH, k->terms.span,
                  pack_ready_terms(t, k->terms.span));
    else
        pack_fill(t, pack, SIDE_ROWS, &k->terms, SIDE_ROWS, k->slab.span, ir_index(k->b, 0));
    fold_pairs(k, SIDE_ROWS, is_along_depth, k->slab.span);
    ir_end(k->b);
}

// Of an operand that is read where it lies, the pack takes only a last tile of one vector.
static void pack_columns(Block *k)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    IrBuilder *b = k->b;
    Pack *pack = &k->supplies[SIDE_COLUMNS].pack;
    *pack = pack_new(t, SIDE_COLUMNS, plan->sides[SIDE_DEPTH].cells + plan->lanes,
                     tiles_block_size(plan, SIDE_COLUMNS));
    Span columns = k->columns;
    Pack part = *pack;
    if (plan->operands[SIDE_COLUMNS].is_direct) {
        IrValue *width = ir_index(b, plan->sides[SIDE_COLUMNS].cells);
        IrValue *whole = ir_mul(b, ir_quotient(b, span_length(t->b, columns), width), width);
        columns.begin = ir_add(b, columns.begin, whole);
        part.buffers.of[0] =
            ir_view(b, part.buffers.of[0], tiling_times(t, whole, scalars[plan->scalar].bytes),
                    type_of(plan->scalar, 1));
    }
    IrValue *is_wanted = ir_binary(b, OP_LT, columns.begin, columns.end);
    if (plan->operands[SIDE_COLUMNS].is_direct)
        is_wanted = ir_binary(b, OP_AND, is_wanted,
                              ir_binary_int(b, OP_LE, span_length(b, columns), plan->lanes));
    if (plan->sides[SIDE_COLUMNS].loop_count > 1 &&
        tiles_piece_stride(t->l->job, plan, t->l->setting)) {
        IrValue *gains = pieces_gain(t);
        ir_begin_if(b, gains);
        pieces_fill(pieces_new(t, pack, &k->terms, tabulate_offsets(k, SIDE_COLUMNS), columns),
                    span_length(b, columns));
        ir_end(b);
        is_wanted = ir_binary(b, OP_AND, is_wanted, ir_unary(b, OP_NOT, gains));
    }
    ir_begin_apart(t->b, "pack_columns", is_wanted);
    if (plan->operands[SIDE_COLUMNS].is_along_depth)
        pack_fill_turned(t, pack, k->terms.span, columns);
    else
        pack_fill(t, &part, SIDE_COLUMNS, &k->terms, SIDE_COLUMNS, columns, ir_index(b, 0));
    ir_end(b);
    if (plan->half) {
        ir_begin_apart(t->b, "pair_columns", ir_binary(b, OP_LT, columns.begin, columns.end));
        fold_pairs(k, SIDE_COLUMNS, false, columns);
        ir_end(b);
    }
}

static void run_slabs(Block *k)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    pack_columns(k);
    IrValue *top = walk_begin(t, "slab", k->rows, k->slab_rows), *row_offsets[MAX_CELLS];
    Span slab = span_cut(b, top, ir_index(b, k->slab_rows), k->rows.end);
    k->slab = places_new(t, SIDE_ROWS, slab, k->slab_rows);
    if (!t->plan->operands[SIDE_ROWS].is_direct)
        pack_rows(k);
    Span rows = begin_tiles(k, SIDE_ROWS, slab);
    locate_rows(k, rows, row_offsets);
    run_tile(k, rows, begin_tiles(k, SIDE_COLUMNS, k->columns), row_offsets);
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
}

// A column of tiles first packs the pieces that the one before it had too few tiles for.
static void run_piped(Block *k)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    Pack *pack = &k->supplies[SIDE_COLUMNS].pack;
    int step = plan->sides[SIDE_DEPTH].cells;
    *pack = pack_new(t, SIDE_COLUMNS, 2 * step, plan->sides[SIDE_COLUMNS].cells);
    pack->half = step * pack->pitch;
    k->pieces = pieces_new(t, pack, &k->terms, tabulate_offsets(k, SIDE_COLUMNS), k->columns);
    k->slab = places_new(t, SIDE_ROWS, k->rows, tiles_block_size(plan, SIDE_ROWS));

    Span columns = begin_tiles(k, SIDE_COLUMNS, k->columns);
    pieces_fill(k->pieces, ir_sub(k->b, columns.end, k->columns.begin));
    Span rows = begin_tiles(k, SIDE_ROWS, k->rows);
    IrValue *row_offsets[MAX_CELLS];
    locate_rows(k, rows, row_offsets);
    run_tile(k, rows, columns, row_offsets);
    ir_end(k->b);
    ir_end(k->b);
}

static void run_step(Block *k, Span depth)
{
    const TilesPlan *plan = k->t->plan;
    k->terms = places_new(k->t, SIDE_DEPTH, depth, plan->sides[SIDE_DEPTH].cells);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (plan->operands[side].is_direct && plan->sides[SIDE_DEPTH].loop_count > 1)
            k->supplies[side].offsets = tabulate_offsets(k, side);
    if (plan->operands[SIDE_COLUMNS].is_piped)
        run_piped(k);
    else
        run_slabs(k);
}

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

// Even a block that needs no term takes one step, for its epilogue.
static void run_block(Block *k, IrValue *step_length)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    Span all = {ir_index(b, 0), t->counts[SIDE_DEPTH]};
    Span needed = tiling_needed_depth(t, k->rows, k->columns, all);
    IrValue *first = ir_quotient(b, needed.begin, step_length);
    IrValue *end = ir_quotient_up(b, ir_binary_int(b, OP_MAX, needed.end, 0), step_length);
    end = ir_binary(b, OP_MAX, end, tiling_plus(t, first, 1));

    IrValue *step = walk_begin(t, "step", (Span){first, end}, 1);
    k->is_first = ir_binary(b, OP_EQ, step, first);
    k->is_last = ir_binary(b, OP_EQ, tiling_plus(t, step, 1), end);
    Span depth = span_cut(t->b, ir_mul(b, step, step_length), step_length, needed.end);
    depth.end = ir_binary(b, OP_MAX, depth.end, depth.begin);
    run_step(k, depth);
    ir_end(b);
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
    run_block(&k, step_length);
    ir_end(b);
    ir_end(b);
}

static void multiply_strip_rows(Block *k, Span rows, int count)
{
    const Tiling *t = k->t;
    IrValue *row_offsets[MAX_CELLS];
    k->slab = places_new(t, SIDE_ROWS, rows, count);
    locate_rows(k, rows, row_offsets);
    bool is_masked = k->vectors == 1 && t->l->setting->target->has_masked_loads;
    multiply_tile(k, &(Tile){rows, k->columns, .terms = k->terms.span},
                  (Shape){count, k->vectors, .is_direct = true, .is_masked = is_masked},
                  row_offsets);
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
    multiply_strip_rows(&k, (Span){top, tiling_plus(t, top, height)}, height);
    ir_end(b);
    ir_end(b);
    for (int count = 2; count <= height; count += 2) {
        IrValue *fits = ir_binary(b, OP_AND, ir_binary_int(b, OP_GT, left, count - 2),
                                  ir_binary_int(b, OP_LE, left, count));
        ir_begin_apart(b, "low_tile", fits);
        multiply_strip_rows(&k, (Span){whole, rows}, count);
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
