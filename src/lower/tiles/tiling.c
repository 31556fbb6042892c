// Lowers a contraction onto register tiles: what a CPU's cores and a GPU's grid have in common.

#include "lower/tiles/tiling.h"

#include "analysis/part_index.h"
#include "lower/mapping.h"

static Tiling tiling_new(Lowering *l, const TilesPlan *plan)
{
    IrBuilder *b = l->b;
    Tiling t = {.l = l, .b = b, .plan = plan};
    for (Side side = 0; side <= SIDE_DEPTH; side++) {
        t.counts[side] = ir_index(b, 1);
        for (int i = 0; i < plan->sides[side].loop_count; i++) {
            IrValue *extent = lower_expr(l, plan->sides[side].loops[i]->extent);
            t.extents[side][i] = ir_binary_int(b, OP_MAX, extent, 1);
            t.counts[side] = ir_mul(b, t.counts[side], ir_binary_int(b, OP_MAX, extent, 0));
        }
        // Saying what the plan has made sure of lets indices be 32 bits wide.
        if (l->setting->target->max_block_threads > 1 && side != SIDE_BATCH)
            t.counts[side] = ir_binary_int(b, OP_MIN, t.counts[side], MAX_GRID_SIDE);
    }
    return t;
}

void tiles_lower(Lowering *l, const void *plan)
{
    IrBuilder *b = l->b;
    Tiling t = tiling_new(l, plan);
    IrValue *least = ir_binary(b, OP_MIN, t.counts[SIDE_ROWS], t.counts[SIDE_COLUMNS]);
    ir_begin_if(b, ir_binary_int(b, OP_GT, ir_binary(b, OP_MIN, least, t.counts[SIDE_BATCH]), 0));
    if (l->setting->target->has_vector_warps)
        tiles_lower_for_warps(&t);
    else if (l->setting->target->max_block_threads > 1)
        tiles_lower_for_grid(&t);
    else
        tiles_lower_for_cores(&t);
    ir_end(b);
}

Place tiling_locate(const Tiling *t, Side side, IrValue *flat)
{
    Place place = {0};
    lower_unflatten(t->l, flat, t->extents[side], t->plan->sides[side].loop_count, place.at);
    return place;
}

void tiling_bind(const Tiling *t, Side side, Place place)
{
    for (int i = 0; i < t->plan->sides[side].loop_count; i++)
        lower_bind(t->l, t->plan->sides[side].loops[i]->index, place.at[i]);
}

void tiling_bind_flat(const Tiling *t, Side side, IrValue *flat)
{
    tiling_bind(t, side, tiling_locate(t, side, flat));
}

// Only a lone loop of the rows or the columns is held to its span.
static Map spans_of(const Tiling *t, Span rows, Span columns, Side last)
{
    Map spans = {0};
    for (Side side = SIDE_ROWS; side <= last; side++) {
        const TiledSide *own = &t->plan->sides[side];
        for (int i = 0; i < own->loop_count && side != SIDE_BATCH; i++) {
            Span span = own->loop_count > 1 || side == SIDE_DEPTH
                            ? (Span){ir_index(t->b, 0), t->extents[side][i]}
                        : side == SIDE_ROWS ? rows
                                            : columns;
            map_put(t->l->job, &spans, own->loops[i]->index,
                    job_copy(t->l->job, &span, sizeof span));
        }
    }
    return spans;
}

Span tiling_needed_depth(const Tiling *t, Span rows, Span columns, Span depth)
{
    const TiledSide *own = &t->plan->sides[SIDE_DEPTH];
    const Var *along = own->loop_count == 1 ? own->loops[0]->index : NULL;
    Map spans = spans_of(t, rows, columns, along ? SIDE_COLUMNS : SIDE_DEPTH);
    return lower_needed_depth(t->l, t->plan->contraction, &spans, along, depth);
}

Span tiling_needed_columns(const Tiling *t, Span rows, Span columns)
{
    if (t->plan->sides[SIDE_COLUMNS].loop_count > 1)
        return columns;
    const Var *along = tiles_inner_loop(t->plan, SIDE_COLUMNS)->index;
    Map spans = spans_of(t, rows, columns, SIDE_DEPTH);
    return lower_needed_depth(t->l, t->plan->contraction, &spans, along, columns);
}

IrValue *tiling_has_effect(const Tiling *t, Span rows, Span columns)
{
    Map spans = spans_of(t, rows, columns, SIDE_COLUMNS);
    return lower_has_effect(t->l, t->plan->contraction, &spans);
}

Element tiling_element(const Tiling *t, const Expr *access)
{
    const Placement *placement = map_get(&t->l->placements, access->tensor);
    Element element = {placement->buffer, ir_index(t->b, 0)};
    for (int d = 0; d < access->args.count; d++) {
        IrValue *subscript = lower_index(t->l, access->args.items[d]);
        element.offset =
            ir_add(t->b, element.offset, ir_mul(t->b, subscript, placement->strides[d]));
    }
    return element;
}

IrValue *tiling_operand(const Tiling *t, const Expr *value)
{
    return ir_convert(t->b, t->plan->scalar, lower_expr(t->l, value));
}

Planes planes_of(const Tiling *t, IrValue *number)
{
    if (t->plan->plane_count == 1)
        return (Planes){{number}};
    IrValue *re = ir_unary(t->b, OP_RE, number);
    return (Planes){{re, ir_unary(t->b, OP_IM, number)}};
}

IrValue *planes_join(const Tiling *t, Planes planes)
{
    return planes.of[1] ? ir_binary(t->b, OP_COMPLEX, planes.of[0], planes.of[1]) : planes.of[0];
}

Planes tiling_new_sum(const Tiling *t, int lanes)
{
    Planes sum = planes_of(t, ir_constant(t->b, t->plan->scalar, t->plan->contraction->identity));
    for (int p = 0; p < t->plan->plane_count; p++)
        sum.of[p] = ir_variable(t->b, "sum", ir_splat(t->b, sum.of[p], lanes));
    return sum;
}

// Unless the written order is to be kept, each of the four products goes straight into a sum, so
// that all can be fused.
static void accumulate_complex(const Tiling *t, Planes sum, Planes x, Planes y)
{
    IrBuilder *b = t->b;
    for (int p = 0; p < 2; p++) {
        Op op = p ? OP_ADD : OP_SUB;
        IrValue *straight = ir_mul(b, x.of[0], y.of[p]), *turned = ir_mul(b, x.of[1], y.of[!p]);
        IrValue *before = ir_get(b, sum.of[p]);
        ir_set(b, sum.of[p],
               t->l->setting->math == MATH_STRICT
                   ? ir_add(b, before, ir_binary(b, op, straight, turned))
                   : ir_binary(b, op, ir_add(b, before, straight), turned));
    }
}

void tiling_accumulate(const Tiling *t, Planes sum, const Planes operands[2])
{
    const Contraction *c = t->plan->contraction;
    if (sum.of[1]) {
        accumulate_complex(t, sum, operands[0], operands[1]);
        return;
    }
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS && c->term; side++)
        lower_bind(t->l, t->plan->operands[side].placeholder, operands[side].of[0]);
    IrValue *term = c->term ? lower_in_lanes(t->l, c->term, operands[0].of[0]->type.lanes)
                            : ir_mul(t->b, operands[0].of[0], operands[1].of[0]);
    ir_set(t->b, sum.of[0], ir_binary(t->b, c->reduction, ir_get(t->b, sum.of[0]), term));
}

IrValue *tiling_is_spoilt(const Tiling *t, Planes sum)
{
    IrValue *is_nan = ir_unary(t->b, OP_ISNAN, sum.of[0]);
    return sum.of[1] ? ir_binary(t->b, OP_OR, is_nan, ir_unary(t->b, OP_ISNAN, sum.of[1])) : is_nan;
}
