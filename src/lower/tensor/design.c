// The arithmetic of a tensor-core design's tiles.

#include "lower/tensor/design.h"

#include "ir/sum.h"

Design design_new(Lowering *l, const TensorPlan *plan)
{
    IrBuilder *b = l->b;
    Design d = {.l = l, .b = b, .plan = plan, .depth = ir_index(b, 1)};
    for (Side side = 0; side <= SIDE_DEPTH; side++)
        d.side_counts[side] = ir_index(b, 1);

    for (int i = 0; i < plan->loop_count; i++) {
        const TiledLoop *loop = &plan->loops[i];
        d.boxes[loop->side][i] = loop->box;
        d.extents[i] = ir_binary_int(b, OP_MAX, lower_expr(l, loop->extent), 0);
        d.box_counts[i] = ir_named(ir_quotient_up(b, d.extents[i], ir_index(b, loop->box)),
                                   job_format(l->job, "%s_boxes", loop->index->name));
        d.side_counts[loop->side] = ir_mul(b, d.side_counts[loop->side], d.box_counts[i]);
        if (loop->side == SIDE_DEPTH)
            d.depth = ir_mul(b, d.depth, d.extents[i]);
    }
    IrValue *per_batch = ir_mul(b, d.side_counts[SIDE_ROWS], d.side_counts[SIDE_COLUMNS]);
    d.tile_count = ir_named(ir_mul(b, d.side_counts[SIDE_BATCH], per_batch), "tiles");
    d.work_count = d.tile_count;
    d.block_room = design_times(&d, l->processors, plan->residents);
    return d;
}

Scalar design_line_scalar(const Design *d, Side side)
{
    return tensor_is_raw(d->plan, side) ? SCALAR_F32 : design_core_scalar(d, side);
}

Scalar design_core_scalar(const Design *d, Side side)
{
    return d->plan->format->is_split ? SCALAR_F16 : d->plan->operands[side].value->type.scalar;
}

IrValue *design_digit(const Design *d, IrValue *x, int64_t unit, int64_t count)
{
    IrValue *quotient = ir_quotient(d->b, x, ir_int(d->b, x->type.scalar, unit));
    return count ? ir_residue(d->b, quotient, ir_int(d->b, x->type.scalar, count)) : quotient;
}

IrValue *design_begin_count(const Design *d, const char *name, IrValue *count)
{
    IrValue *index = ir_begin_for(d->b, name, ir_int(d->b, SCALAR_U32, 0), design_u32(d, count),
                                  ir_int(d->b, SCALAR_U32, 1));
    index->count = 1;
    return index;
}

IrValue *design_across_lanes(const Design *d, Op op, IrValue *x, int first, int end)
{
    IrValue *lane = design_digit(d, design_u32(d, ir_thread_id(d->b)), 1, WARP_LANES);
    for (int bit = first; bit < end; bit *= 2)
        x = ir_binary(d->b, op, x, ir_shuffle(d->b, x, ir_binary_int(d->b, OP_XOR, lane, bit)));
    return x;
}

void design_unflatten(const Design *d, IrValue *flat, IrValue *const *counts, int rank,
                      IrValue **indices)
{
    lower_unflatten(d->l, design_u32(d, flat), counts, rank, indices);
}

void design_locate_box(const Design *d, const int *boxes, IrValue *flat, Point *point)
{
    IrValue *counts[MAX_CONTRACTION_LOOPS] = {0};
    for (int i = 0; i < d->plan->loop_count; i++)
        counts[i] = boxes[i] ? d->box_counts[i] : NULL;
    design_unflatten(d, flat, counts, d->plan->loop_count, point->at);
    for (int i = 0; i < d->plan->loop_count; i++)
        if (boxes[i])
            point->at[i] = design_times(d, point->at[i], boxes[i]);
}

// Of the first `count` loops. Those of the depth are whole.
static Map spans_of_tile(const Design *d, Point corner, int count)
{
    IrBuilder *b = d->b;
    Map spans = {0};
    for (int i = 0; i < count; i++) {
        const TiledLoop *loop = &d->plan->loops[i];
        Span span = corner.at[i] ? span_cut(b, corner.at[i], ir_index(b, loop->box), d->extents[i])
                                 : (Span){ir_index(b, 0), d->extents[i]};
        map_put(d->l->job, &spans, loop->index, job_copy(d->l->job, &span, sizeof span));
    }
    return spans;
}

IrValue *design_has_effect(const Design *d, Point corner)
{
    if (d->plan->shares_depth) // The last launch reads every stretch's sums.
        return ir_int(d->b, SCALAR_BOOL, true);
    Map spans = spans_of_tile(d, corner, d->plan->loop_count);
    return lower_has_effect(d->l, d->plan->contraction, &spans);
}

// Leaves out the steps in which the contraction's limits rule out every term of the tile.
static Work without_idle_steps(const Design *d, Work work)
{
    IrBuilder *b = d->b;
    const TensorPlan *plan = d->plan;
    if (!plan->contraction->limits.count)
        return work;
    const TiledLoop *last = &plan->loops[plan->loop_count - 1];
    bool is_lone = last[-1].side != SIDE_DEPTH; // The depth loops are the plan's last.
    Map spans = spans_of_tile(d, design_locate_tile(d, work.tile), plan->loop_count - is_lone);
    int unit = is_lone ? last->box : 1;
    IrValue *first = design_times(d, ir_convert(b, SCALAR_INDEX, work.first_step), unit);
    Span all = {first, ir_add(b, first,
                              design_times(d, ir_convert(b, SCALAR_INDEX, work.step_count), unit))};
    Span needed =
        lower_needed_depth(d->l, plan->contraction, &spans, is_lone ? last->index : NULL, all);
    IrValue *has_terms = ir_binary(b, OP_LT, needed.begin, needed.end);
    IrValue *begin = design_digit(d, ir_select(b, has_terms, needed.begin, first), unit, 0);
    IrValue *end = ir_quotient_up(b, ir_select(b, has_terms, needed.end, first), ir_index(b, unit));
    work.first_step = design_u32(d, begin);
    work.step_count = design_u32(d, ir_sub(b, end, begin));
    return work;
}

// The tiles of one stretch are neighbours, since they share operands.
Work design_work(const Design *d, IrValue *number)
{
    IrBuilder *b = d->b;
    IrValue *zero = ir_int(b, SCALAR_U32, 0), *steps = design_u32(d, d->side_counts[SIDE_DEPTH]);
    if (!d->plan->shares_depth)
        return without_idle_steps(d, (Work){number, number, zero, zero, steps});
    IrValue *tiles = design_u32(d, d->tile_count), *length = design_u32(d, d->stretch_steps);
    Work work = {number, .tile = ir_residue(b, number, tiles)};
    work.stretch = ir_quotient(b, number, tiles);
    work.first_step = ir_mul(b, work.stretch, length);
    work.step_count = ir_binary(b, OP_MIN, ir_sub(b, steps, work.first_step), length);
    return without_idle_steps(d, work);
}

// Tiles go down the columns of one band of rows after another. On an H100, bands of 8 square tiles
// or of 16 twice as wide were best, by up to 12% at 8192^3.
Point design_locate_tile(const Design *d, IrValue *tile)
{
    IrBuilder *b = d->b;
    const Operand *operands = d->plan->operands;
    int band_rows = 8 * (1 + (operands[SIDE_COLUMNS].box - 1) / operands[SIDE_ROWS].box);
    IrValue *rows = design_u32(d, d->side_counts[SIDE_ROWS]);
    IrValue *columns = design_u32(d, d->side_counts[SIDE_COLUMNS]);

    Point corner = {0};
    int64_t batches;
    tile = design_u32(d, tile);
    if (ir_match_int(d->side_counts[SIDE_BATCH], &batches) && batches == 1) {
        design_locate_box(d, d->boxes[SIDE_BATCH], ir_index(b, 0), &corner);
    } else {
        IrValue *per_batch = ir_mul(b, rows, columns);
        design_locate_box(d, d->boxes[SIDE_BATCH], ir_quotient(b, tile, per_batch), &corner);
        tile = ir_residue(b, tile, per_batch);
    }

    IrValue *band_tiles = design_times(d, columns, band_rows);
    IrValue *top = design_times(d, ir_quotient(b, tile, band_tiles), band_rows);
    IrValue *height = ir_binary_int(b, OP_MIN, ir_sub(b, rows, top), band_rows);
    IrValue *within = ir_residue(b, tile, band_tiles);
    design_locate_box(d, d->boxes[SIDE_ROWS], ir_add(b, top, ir_residue(b, within, height)),
                      &corner);
    design_locate_box(d, d->boxes[SIDE_COLUMNS], ir_quotient(b, within, height), &corner);
    return corner;
}

Point design_cell(const Design *d, const int *boxes, Point corner, IrValue *base, int extra)
{
    // Where the boxes are powers of two, each loop owns some bits of the cell's number.
    for (int i = 0; i < d->plan->loop_count; i++)
        if (boxes[i] & (boxes[i] - 1)) {
            base = design_plus(d, base, extra);
            extra = 0;
        }

    int inner = 1;
    for (int i = d->plan->loop_count - 1; i >= 0; i--) {
        if (boxes[i] <= 1)
            continue;
        IrValue *offset = ir_convert(d->b, SCALAR_INDEX, design_digit(d, base, inner, boxes[i]));
        corner.at[i] = design_plus(d, ir_add(d->b, corner.at[i], offset), extra / inner % boxes[i]);
        inner *= boxes[i];
    }
    return corner;
}

static bool may_overhang(const Design *d, const int *boxes, int loop)
{
    int64_t extent;
    return boxes[loop] > 1 &&
           !(ir_match_int(d->extents[loop], &extent) && extent % boxes[loop] == 0);
}

// Cells that are constant distances apart share one register: the room that is left after the
// first.
static IrValue *lies_within(const Design *d, const int *boxes, const Point *point, bool whole_box)
{
    IrValue *all = ir_int(d->b, SCALAR_BOOL, 1);
    for (int i = 0; i < d->plan->loop_count; i++)
        if (may_overhang(d, boxes, i)) {
            IrValue *last = design_plus(d, point->at[i], whole_box ? boxes[i] - 1 : 0);
            int64_t on = sum_of(last).constant;
            IrValue *room = ir_sub(d->b, d->extents[i], design_plus(d, last, -on));
            all = ir_binary(d->b, OP_AND, all,
                            ir_binary_int(d->b, OP_GT, ir_convert(d->b, SCALAR_I32, room), on));
        }
    return all;
}

IrValue *design_has_cell(const Design *d, const int *boxes, const Point *cell)
{
    return lies_within(d, boxes, cell, false);
}

IrValue *design_has_box(const Design *d, const int *boxes, const Point *corner)
{
    return lies_within(d, boxes, corner, true);
}

Point design_clamp(const Design *d, const int *boxes, Point cell)
{
    for (int i = 0; i < d->plan->loop_count; i++)
        if (may_overhang(d, boxes, i))
            cell.at[i] = ir_binary(d->b, OP_MIN, cell.at[i], design_plus(d, d->extents[i], -1));
    return cell;
}

void design_bind(const Design *d, const Point *point)
{
    for (int i = 0; i < d->plan->loop_count; i++)
        if (point->at[i])
            lower_bind(d->l, d->plan->loops[i].index, point->at[i]);
}

// Padding is read at the nearest real element and then dropped, so no load waits on a branch.
IrValue *design_read(const Design *d, const Expr *value, const int *boxes, const Point *cell)
{
    Point real = design_clamp(d, boxes, *cell);
    design_bind(d, &real);
    IrValue *x = lower_expr(d->l, value);
    return ir_select(d->b, design_has_cell(d, boxes, cell), x, ir_int(d->b, x->type.scalar, 0));
}

IrValue *design_locate_access(const Design *d, const Expr *access, IrValue **index)
{
    const Placement *placement = map_get(&d->l->placements, access->tensor);
    *index = ir_index(d->b, 0);
    for (int i = 0; i < access->args.count; i++) {
        IrValue *subscript = lower_index(d->l, access->args.items[i]);
        *index = ir_add(d->b, *index, ir_mul(d->b, subscript, placement->strides[i]));
    }
    return placement->buffer;
}

IrValue *design_mend(const Design *d, IrValue *sum)
{
    const Expr *fallback = d->plan->contraction->fallback;
    if (!fallback)
        return sum;
    IrValue *mended = ir_variable(d->b, "mended", sum);
    ir_begin_if(d->b, ir_unary(d->b, OP_ISNAN, sum));
    ir_set(d->b, mended, ir_convert(d->b, sum->type.scalar, lower_expr(d->l, fallback)));
    ir_end(d->b);
    return ir_get(d->b, mended);
}

void design_finish_cell(const Design *d, const Point *cell, IrValue *sum)
{
    design_bind(d, cell);
    lower_epilogue(d->l, d->plan->contraction, sum);
}
