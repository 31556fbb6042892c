// Packs columns a whole vector at a time, however short their innermost loop is. A piece is as many
// columns as lie evenly in memory, up to a vector's. It is one load for each term, or two if it
// takes every other element, under masks where the operand has padding. The rows of an image are
// often neighbours, so a convolution's pieces seldom end early.

#include "analysis/part_index.h"
#include "analysis/part_product.h"
#include "lower/fetch.h"
#include "lower/tiles/pack.h"

// In vectors, as measured on Zen 5.
enum { LONG_RUN = 2, LONG_PADDED_RUN = 6 };

struct Pieces {
    const Tiling *t;
    const Pack *pack;
    const Expr *access;
    int stride;
    const Places *terms;
    IrValue *term_offsets;
    Places columns; // and a vector more, so that no lane reads past their tables
    IrValue *width;
    IrValue *column_offsets;
    IrValue *firsts; // the column of each piece, and then `width`
    IrValue *taken;  // a variable: how many are
    IrValue *period;
    IrValue *masks; // of the latest piece: for each term of a period, the elements that it loads
};

// Terms this far apart have the same guard.
static IrValue *find_period(const Tiling *t)
{
    const Expr *guard = product_support(t->l->job, t->plan->operands[SIDE_COLUMNS].value);
    const TiledSide *depth = &t->plan->sides[SIDE_DEPTH];
    IrValue *period = ir_index(t->b, 1);
    bool is_inside = false;
    for (int i = 0; i < depth->loop_count; i++)
        if ((is_inside |= expr_uses_var(guard, depth->loops[i]->index)))
            period = ir_mul(t->b, period, t->extents[SIDE_DEPTH][i]);
    return period;
}

// Longer runs stream from memory better one by one. Padding makes each cost more.
IrValue *pieces_gain(const Tiling *t)
{
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes, inner = t->plan->sides[SIDE_COLUMNS].loop_count - 1;
    IrValue *most = ir_select(b, ir_binary_int(b, OP_GT, find_period(t), 1),
                              ir_index(b, (int64_t)LONG_PADDED_RUN * lanes),
                              ir_index(b, (int64_t)LONG_RUN * lanes));
    return ir_binary(b, OP_LT, t->extents[SIDE_COLUMNS][inner], most);
}

static IrValue *tabulate_columns(const Pieces *p, int capacity)
{
    const Tiling *t = p->t;
    IrValue *offsets =
        ir_named(ir_alloc(t->b, SPACE_PRIVATE, TYPE(INDEX), capacity + 1, 0), "places");
    tiling_bind_flat(t, SIDE_DEPTH, ir_index(t->b, 0));
    IrValue *column = places_begin(t, &p->columns);
    ir_store(t->b, offsets, column, tiling_element(t, p->access).offset);
    ir_end(t->b);
    return offsets;
}

// Pieces start at multiples of a vector, and wherever the memory breaks. What one overruns, the
// next overwrites.
static IrValue *find_firsts(const Pieces *p, int capacity)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    IrValue *firsts = ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(INDEX), capacity, 0), "firsts");
    IrValue *count = ir_variable(b, "count", ir_index(b, 0));
    IrValue *column = walk_begin_count(t, "column", p->width, 1);
    IrValue *before = ir_binary_int(b, OP_MAX, tiling_plus(t, column, -1), 0);
    IrValue *breaks = ir_binary(b, OP_NE, ir_load(b, p->column_offsets, column),
                                tiling_plus(t, ir_load(b, p->column_offsets, before), p->stride));
    IrValue *is_aligned =
        ir_binary_int(b, OP_EQ, ir_binary_int(b, OP_MOD, column, t->plan->lanes), 0);
    ir_begin_if(b, ir_binary(b, OP_OR, breaks, is_aligned));
    ir_store(b, firsts, ir_get(b, count), column);
    ir_set(b, count, tiling_plus(t, ir_get(b, count), 1));
    ir_end(b);
    ir_end(b);
    ir_store(b, firsts, ir_get(b, count), p->width);
    return firsts;
}

const Pieces *pieces_new(const Tiling *t, const Pack *pack, const Places *terms,
                         IrValue *term_offsets, Span columns)
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    int capacity = tiles_block_size(plan, SIDE_COLUMNS) + plan->lanes;
    Span padded = {columns.begin, tiling_plus(t, columns.end, plan->lanes)};
    Pieces *p = job_make(t->l->job, Pieces, .t = t, .pack = pack,
                         .access = product_without_guards(plan->operands[SIDE_COLUMNS].value),
                         .stride = tiles_piece_stride(t->l->job, plan, t->l->setting),
                         .terms = terms, .term_offsets = term_offsets, .period = find_period(t));
    p->width = span_length(b, columns);
    p->columns = places_new(t, SIDE_COLUMNS, padded, capacity);
    p->column_offsets = tabulate_columns(p, capacity);
    p->firsts = find_firsts(p, capacity);
    p->taken = ir_variable(b, "taken", ir_index(b, 0));
    Type word = scalars[plan->scalar].bytes == 4 ? TYPE(I32) : TYPE(I64);
    int64_t count = (int64_t)plan->sides[SIDE_DEPTH].cells * plan->lanes * p->stride;
    p->masks = ir_named(ir_alloc(b, SPACE_PRIVATE, word, count, CACHE_LINE_BYTES), "masks");
    return p;
}

static IrValue *next_first(const Pieces *p)
{
    return ir_load(p->t->b, p->firsts, ir_get(p->t->b, p->taken));
}

IrValue *pieces_reach(const Pieces *p, IrValue *column)
{
    IrBuilder *b = p->t->b;
    return ir_binary(b, OP_LT, next_first(p), ir_binary(b, OP_MIN, column, p->width));
}

// Whether the bound column passes the guard at every term. A linear limit is least at a corner.
static IrValue *lacks_padding(const Tiling *t)
{
    Job *job = t->l->job;
    const TiledSide *depth = &t->plan->sides[SIDE_DEPTH];
    Exprs tests = condition_terms(job, product_support(job, t->plan->operands[SIDE_COLUMNS].value));
    IrValue *passes = ir_int(t->b, SCALAR_BOOL, 1);
    list_each (test, &tests) {
        const Expr *limit = condition_as_limit(job, *test);
        for (int i = 0; i < depth->loop_count; i++) {
            int64_t factor;
            if (!limit || !index_factor(job, limit, depth->loops[i]->index, &factor))
                return ir_int(t->b, SCALAR_BOOL, 0);
            lower_bind(t->l, depth->loops[i]->index,
                       factor < 0 ? tiling_plus(t, t->extents[SIDE_DEPTH][i], -1)
                                  : ir_index(t->b, 0));
        }
        passes = both(t->b, passes, lower_expr(t->l, *test));
    }
    return passes;
}

// Most pieces meet no padding, and then one mask serves every term.
static IrValue *find_own_period(const Pieces *p, IrValue *first)
{
    IrBuilder *b = p->t->b;
    IrValue *padded = ir_variable(b, "padded", ir_index(b, 0));
    places_bind(p->t, &p->columns, ir_add(b, first, simd_begin(b, ir_index(b, p->t->plan->lanes))));
    IrValue *is_padded = ir_convert(b, SCALAR_INDEX, ir_unary(b, OP_NOT, lacks_padding(p->t)));
    ir_set(b, padded, ir_binary(b, OP_OR, ir_get(b, padded), is_padded));
    ir_end(b);
    return ir_select(b, ir_binary_int(b, OP_EQ, ir_get(b, padded), 0), ir_index(b, 1), p->period);
}

static void make_masks(const Pieces *p, IrValue *first, IrValue *length, IrValue *period)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes;
    const Expr *guard = product_support(t->l->job, t->plan->operands[SIDE_COLUMNS].value);
    IrValue *count = ir_binary(b, OP_MIN, period, span_length(b, p->terms->span));
    IrValue *term = walk_begin_count(t, "kind", count, 1);
    places_bind(t, p->terms, term);
    IrValue *lane = simd_begin(b, ir_index(b, lanes));
    places_bind(t, &p->columns, ir_add(b, first, lane));
    IrValue *reads = both(b, ir_binary(b, OP_LT, lane, length), lower_expr(t->l, guard));
    IrValue *place = tiling_times(t, ir_add(b, tiling_times(t, term, lanes), lane), p->stride);
    for (int n = 0; n < p->stride; n++)
        ir_store(b, p->masks, tiling_plus(t, place, n),
                 ir_convert(b, p->masks->type.scalar, n ? ir_index(b, 0) : reads));
    ir_end(b);
    ir_end(b);
}

PackedPiece piece_take(const Pieces *p)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    IrValue *first = next_first(p);
    ir_set(b, p->taken, tiling_plus(t, ir_get(b, p->taken), 1));
    IrValue *length = ir_sub(b, next_first(p), first);
    IrValue *period = find_own_period(p, first);
    ir_begin_apart(t->b, "make_masks", ir_binary_int(b, OP_GT, length, 0));
    make_masks(p, first, length, period);
    ir_end(b);
    return (PackedPiece){.pieces = p,
                         .source = ir_load(b, p->column_offsets, first),
                         .ahead = ir_load(b, p->column_offsets, next_first(p)),
                         .place = pack_place(t, p->pack, first),
                         .period = period};
}

void piece_start(PackedPiece *piece)
{
    IrBuilder *b = piece->pieces->t->b;
    piece->kind = ir_variable(b, "kind", ir_index(b, 0));
}

// A vector from `source` on, with zeros where the masks from `kind` on have them.
static IrValue *load_masked(const Pieces *p, IrValue *buffer, IrValue *source, IrValue *kind)
{
    IrBuilder *b = p->t->b;
    int lanes = p->t->plan->lanes;
    IrValue *vector = ir_alloc(b, SPACE_PRIVATE, buffer->type, lanes, 0);
    IrValue *lane = simd_begin(b, ir_index(b, lanes));
    IrValue *element = ir_variable(b, "element", ir_constant(b, buffer->type.scalar, (Value){0}));
    ir_begin_if(b, ir_binary_int(b, OP_NE, ir_load(b, p->masks, ir_add(b, kind, lane)), 0));
    ir_set(b, element, ir_load(b, buffer, ir_add(b, source, lane)));
    ir_end(b);
    ir_store(b, vector, lane, ir_get(b, element));
    ir_end(b);
    return ir_load_lanes(b, vector, ir_index(b, 0), lanes, 1);
}

void piece_move(const PackedPiece *piece, IrValue *term)
{
    const Pieces *p = piece->pieces;
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes, reach = lanes * p->stride;
    IrValue *buffer = ((const Placement *)map_get(&t->l->placements, p->access->tensor))->buffer;
    IrValue *kind = ir_get(b, piece->kind), *after = tiling_plus(t, kind, reach);
    IrValue *wraps = ir_binary(b, OP_EQ, after, tiling_times(t, piece->period, reach));
    ir_set(b, piece->kind, ir_select(b, wraps, ir_index(b, 0), after));
    IrValue *offset = ir_load(b, p->term_offsets, term), *source = ir_add(b, piece->source, offset);
    for (int n = 0; n <= p->stride; n++)
        walk_prefetch(
            t, buffer,
            tiling_plus(t, ir_add(b, piece->ahead, offset), (int64_t)n * lanes - (n > 0)));

    IrValue *loaded[2], *picked[MAX_LANES];
    for (int n = 0; n < p->stride; n++)
        loaded[n] = load_masked(p, buffer, tiling_plus(t, source, (int64_t)n * lanes),
                                tiling_plus(t, kind, (int64_t)n * lanes));
    for (int lane = 0; lane < lanes; lane++)
        picked[lane] = ir_lane_at(b, loaded[lane * p->stride / lanes], lane * p->stride % lanes);
    ir_store_lanes(b, p->pack->buffers.of[0],
                   ir_add(b, piece->place, tiling_times(t, term, p->pack->pitch)),
                   ir_vector(b, picked, lanes), 1);
}

void pieces_fill(const Pieces *p, IrValue *column)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    IrValue *goes_on = ir_variable(b, "goes_on", pieces_reach(p, column));
    ir_begin_while(b, goes_on);
    PackedPiece piece = piece_take(p);
    IrValue *count = span_length(b, p->terms->span);
    ir_begin_apart(t->b, "pack_piece", ir_binary_int(b, OP_GT, count, 0));
    piece_start(&piece);
    piece_move(&piece, walk_begin_count(t, "line", count, 1));
    ir_end(b);
    ir_end(b);
    ir_set(b, goes_on, pieces_reach(p, column));
    ir_end(b);
}
