// One of a core's register tiles: where its operands lie, its multiply-adds, and where its sums go.
//
// A tile that overhangs the result has code of its own, with fewer rows or vectors. Any rows that
// it still has too many repeat the last real one.

#include "lower/tiles/core_block.h"
#include "lower/tiles/finish.h"

enum { MAX_EDGE_ROWS = 4, PREFETCHED_ROWS = 2 };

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

IrValue *block_tabulate_offsets(const Block *k, Side side)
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

void block_locate_rows(const Block *k, Span rows, IrValue **offsets)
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

void block_run_tile(const Block *k, Span rows, Span columns, IrValue *const *row_offsets)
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

void block_multiply_strip(Block *k, Span rows, int count)
{
    const Tiling *t = k->t;
    IrValue *row_offsets[MAX_CELLS];
    k->slab = places_new(t, SIDE_ROWS, rows, count);
    block_locate_rows(k, rows, row_offsets);
    bool is_masked = k->vectors == 1 && t->l->setting->target->has_masked_loads;
    multiply_tile(k, &(Tile){rows, k->columns, .terms = k->terms.span},
                  (Shape){count, k->vectors, .is_direct = true, .is_masked = is_masked},
                  row_offsets);
}
