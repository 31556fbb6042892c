// Packs columns of several loops a whole vector at a time, however short the innermost loop is.
// Columns that are neighbours in memory are one load, under a mask where the operand has padding.
// The rows of an image are often neighbours, so a convolution's lines seldom break.

#include "analysis/part_product.h"
#include "lower/fetch.h"
#include "lower/tiles/pack.h"

// In vectors, as measured on Zen 5.
enum { LONG_RUN = 2, LONG_PADDED_RUN = 6, AHEAD_VECTORS = 4 };

typedef struct {
    const Tiling *t;
    const Pack *pack;
    const Expr *access, *guard;
    const Places *terms;
    IrValue *term_offsets;
    Places columns; // and a vector more, so that no lane reads past their tables
    IrValue *width;
    IrValue *column_offsets;
    IrValue *period;
} Packer;

bool pack_suits_masks(const Tiling *t)
{
    const TilesPlan *plan = t->plan;
    const TiledOperand *operand = &plan->operands[SIDE_COLUMNS];
    const Expr *access = product_without_guards(operand->value);
    const Var *outermost = plan->sides[SIDE_DEPTH].loops[0]->index;
    const Setting *setting = t->l->setting;
    Job *job = t->l->job;
    const Expr *guard = product_support(job, operand->value);
    return setting->target->has_masked_loads && plan->sides[SIDE_COLUMNS].loop_count > 1 &&
           plan->plane_count == 1 && scalars[plan->scalar].bytes >= 4 &&
           run_lanes(t, SIDE_COLUMNS) == plan->lanes && tiles_is_plain_read(job, plan, access) &&
           tiles_stride(job, access, tiles_inner_loop(plan, SIDE_COLUMNS)->index, setting) == 1 &&
           !expr_uses_var(guard, outermost) && !expr_reads_tensor(guard, NULL);
}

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
IrValue *pack_gains_by_masks(const Tiling *t)
{
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes, inner = t->plan->sides[SIDE_COLUMNS].loop_count - 1;
    IrValue *most = ir_select(b, ir_binary_int(b, OP_GT, find_period(t), 1),
                              ir_index(b, (int64_t)LONG_PADDED_RUN * lanes),
                              ir_index(b, (int64_t)LONG_RUN * lanes));
    return ir_binary(b, OP_LT, t->extents[SIDE_COLUMNS][inner], most);
}

static IrValue *tabulate_columns(const Packer *p, int capacity)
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

// A mask for each term of a period: the columns from `first` on that lie side by side, and exist.
static IrValue *make_masks(const Packer *p, IrValue *first)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes;
    Scalar word = scalars[t->plan->scalar].bytes == 4 ? SCALAR_I32 : SCALAR_I64;
    int64_t capacity = (int64_t)t->plan->sides[SIDE_DEPTH].cells * lanes;
    IrValue *masks = ir_named(ir_alloc(b, SPACE_PRIVATE, type_of(word, 1), capacity, 0), "masks");
    IrValue *start = ir_load(b, p->column_offsets, first);
    IrValue *count = ir_binary(b, OP_MIN, p->period, span_length(b, p->terms->span));
    IrValue *term = walk_begin_count(t, "kind", count, 1);
    places_bind(t, p->terms, term);
    IrValue *lane = simd_begin(b, ir_index(b, lanes));
    IrValue *column = ir_add(b, first, lane);
    places_bind(t, &p->columns, column);
    IrValue *follows =
        ir_binary(b, OP_EQ, ir_load(b, p->column_offsets, column), ir_add(b, start, lane));
    IrValue *reads = both(b, both(b, follows, ir_binary(b, OP_LT, column, p->width)),
                          lower_expr(t->l, p->guard));
    ir_store(b, masks, ir_add(b, tiling_times(t, term, lanes), lane), ir_convert(b, word, reads));
    ir_end(b);
    ir_end(b);
    return masks;
}

static void fill_vectors(const Packer *p, IrValue *first)
{
    const Tiling *t = p->t;
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes;
    IrValue *masks = make_masks(p, first), *start = ir_load(b, p->column_offsets, first);
    IrValue *buffer = ((const Placement *)map_get(&t->l->placements, p->access->tensor))->buffer;
    IrValue *next_kind = ir_variable(b, "kind", ir_index(b, 0));
    IrValue *term = walk_begin_count(t, "line", span_length(b, p->terms->span), 1);
    IrValue *kind = ir_get(b, next_kind), *after = tiling_plus(t, kind, 1);
    ir_set(b, next_kind,
           ir_select(b, ir_binary(b, OP_EQ, after, p->period), ir_index(b, 0), after));
    IrValue *source = ir_add(b, start, ir_load(b, p->term_offsets, term));
    walk_prefetch(t, buffer, tiling_plus(t, source, (int64_t)AHEAD_VECTORS * lanes));

    IrValue *lane = simd_begin(b, ir_index(b, lanes));
    IrValue *element = ir_variable(b, "element", ir_constant(b, t->plan->scalar, (Value){0}));
    IrValue *mask = ir_load(b, masks, ir_add(b, tiling_times(t, kind, lanes), lane));
    ir_begin_if(b, ir_binary_int(b, OP_NE, mask, 0));
    ir_set(b, element, ir_load(b, buffer, ir_add(b, source, lane)));
    ir_end(b);
    IrValue *line = tiling_times(t, term, p->pack->pitch);
    ir_store(b, p->pack->buffers.of[0], ir_add(b, ir_add(b, line, first), lane),
             ir_get(b, element));
    ir_end(b);
    ir_end(b);
}

// Vectors start at multiples of their length, and wherever the memory breaks. What one overruns,
// the next overwrites.
void pack_fill_masked(const Tiling *t, const Pack *pack, const Places *terms, IrValue *term_offsets,
                      Span columns)
{
    IrBuilder *b = t->b;
    const Expr *value = t->plan->operands[SIDE_COLUMNS].value;
    int capacity = tiles_block_size(t->plan, SIDE_COLUMNS) + t->plan->lanes;
    Packer p = {.t = t,
                .pack = pack,
                .access = product_without_guards(value),
                .guard = product_support(t->l->job, value),
                .terms = terms,
                .period = find_period(t),
                .width = span_length(b, columns),
                .term_offsets = term_offsets,
                .columns = places_new(
                    t, SIDE_COLUMNS,
                    (Span){columns.begin, tiling_plus(t, columns.end, t->plan->lanes)}, capacity)};
    p.column_offsets = tabulate_columns(&p, capacity);

    IrValue *column = walk_begin_count(t, "column", p.width, 1);
    IrValue *before = ir_binary_int(b, OP_MAX, tiling_plus(t, column, -1), 0);
    IrValue *breaks = ir_binary(b, OP_NE, ir_load(b, p.column_offsets, column),
                                tiling_plus(t, ir_load(b, p.column_offsets, before), 1));
    IrValue *is_aligned =
        ir_binary_int(b, OP_EQ, ir_binary_int(b, OP_MOD, column, t->plan->lanes), 0);
    ir_begin_if(b, ir_binary(b, OP_OR, breaks, is_aligned));
    fill_vectors(&p, column);
    ir_end(b);
    ir_end(b);
}
