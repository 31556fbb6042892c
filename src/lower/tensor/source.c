// An operand as the copy engine sees it: a tile map, and the coordinates of each step.

#include "lower/tensor/source.h"

// Where an operand's elements lie, in the units of its flat dimension.
typedef struct {
    IrValue *buffer;
    int unit_bytes;
    IrValue *origin;
    IrValue *strides[MAX_CONTRACTION_LOOPS]; // for one iteration, or one box of a packed depth
    IrValue *span;                           // more than any flat coordinate
} Geometry;

static void add_stride(const Design *d, IrValue **stride, int64_t factor, IrValue *pitch)
{
    if (factor)
        *stride =
            ir_add(d->b, *stride ? *stride : ir_index(d->b, 0), design_times(d, pitch, factor));
}

static Geometry direct_geometry(const Design *d, const DirectAccess *direct)
{
    IrBuilder *b = d->b;
    const Expr *access = direct->access;
    const Placement *placement = map_get(&d->l->placements, access->tensor);
    Geometry g = {.buffer = placement->buffer,
                  .unit_bytes = CHUNK_BYTES,
                  .origin = ir_index(b, 0),
                  .span = ir_index(b, 1)};
    tensor_each_loop (loop, d->plan)
        lower_bind(d->l, loop->index, ir_index(b, 0));

    for (int dimension = 0; dimension < access->args.count; dimension++) {
        if (direct->factors[dimension][direct->unit_loop])
            continue;
        IrValue *pitch = design_digit(d, placement->strides[dimension],
                                      CHUNK_BYTES / type_bytes(access->type), 0);
        g.origin =
            ir_add(b, g.origin, ir_mul(b, lower_expr(d->l, access->args.items[dimension]), pitch));
        g.span =
            ir_add(b, g.span,
                   ir_mul(b, design_plus(d, lower_expr(d->l, access->tensor->shape[dimension]), -1),
                          pitch));
        for (int i = 0; i < d->plan->loop_count; i++)
            add_stride(d, &g.strides[i], direct->factors[dimension][i], pitch);
    }
    return g;
}

static Geometry packed_geometry(const Design *d, Side side)
{
    IrBuilder *b = d->b;
    const Packing *packing = &d->plan->operands[side].packing;
    const Table *table = &d->tables[side];
    Geometry g = {.buffer = table->lines,
                  .unit_bytes = LINE_BYTES,
                  .origin = ir_index(b, 0),
                  .span = ir_mul(b, table->row_count, table->line_count)};

    IrValue *pitch = ir_index(b, 1);
    for (int a = packing->axes.count - 1; a >= 0; a--) {
        const Axis *axis = &packing->axes.items[a];
        g.origin = ir_add(b, g.origin, ir_mul(b, lower_expr(d->l, axis->origin), pitch));
        for (int i = 0; i < d->plan->loop_count; i++)
            add_stride(d, &g.strides[i], axis->factors[i], pitch);
        pitch = ir_mul(b, pitch, table->axis_extents[a]);
    }
    pitch = design_times(d, pitch, tensor_step_lines(d->plan));
    for (int i = d->plan->loop_count - 1; i >= 0; i--)
        if (packing->boxes[i]) {
            g.strides[i] = pitch;
            pitch = ir_mul(b, pitch, d->box_counts[i]);
        }
    return g;
}

TileSource source_new(const Design *d, Side side)
{
    const TensorPlan *plan = d->plan;
    const Operand *operand = &plan->operands[side];
    bool is_direct = operand->feed == FEED_DIRECT;
    Geometry g = is_direct ? direct_geometry(d, &operand->direct) : packed_geometry(d, side);

    int line = LINE_BYTES / type_bytes(g.buffer->type),
        unit = is_direct ? operand->direct.unit_loop : -1;
    TileSource source = {.rank = 1, .loops = {unit}, .origin = g.origin};
    if (!plan->target->has_tensor_pipeline) {
        memcpy((void *)source.steps, (void *)g.strides, sizeof g.strides);
        return source;
    }
    IrTileDimension dimensions[MAX_MAP_RANK] = {
        {is_direct ? d->extents[unit] : ir_index(d->b, line), ir_index(d->b, 0), line}};

    // The lines of a box are the side's cells; if it is transposed, they are a line's depth.
    Side stacked = tensor_is_transposed(plan, side) ? SIDE_DEPTH : side;
    for (int i = plan->loop_count - 1; i >= 0; i--) {
        if (d->boxes[stacked][i] <= 1) {
            source.steps[i] = g.strides[i];
            continue;
        }
        source.loops[source.rank] = i;
        dimensions[source.rank++] =
            (IrTileDimension){d->extents[i], design_times(d, g.strides[i], g.unit_bytes),
                              stacked == side ? plan->loops[i].box : line};
    }
    dimensions[source.rank++] = (IrTileDimension){g.span, ir_index(d->b, g.unit_bytes), 1};
    source.map = ir_named(ir_tile_map(d->b, g.buffer, dimensions, source.rank),
                          job_format(d->l->job, "%s_map", operand->tensor->name));
    return source;
}

IrValue *source_flat(const Design *d, Side side, const TileSource *source, const Point *corner,
                     int line)
{
    IrBuilder *b = d->b;
    IrValue *flat = source->origin;
    if (d->plan->operands[side].feed == FEED_PACKED)
        flat = ir_add(b, flat, design_times(d, d->tables[side].row_count, line));
    for (int i = 0; i < d->plan->loop_count; i++)
        if (source->steps[i]) {
            int box = d->boxes[SIDE_DEPTH][i] ? d->boxes[SIDE_DEPTH][i] : 1;
            flat = ir_add(b, flat,
                          ir_mul(b, design_digit(d, corner->at[i], box, 0), source->steps[i]));
        }
    return flat;
}

void source_load(const Design *d, Side side, const TileSource *source, const Point *corner,
                 int line, IrValue *address, IrValue *barrier)
{
    IrBuilder *b = d->b;
    const TensorPlan *plan = d->plan;
    const Operand *operand = &plan->operands[side];
    IrValue *flat = design_u32(d, source_flat(d, side, source, corner, line));

    // A transposed operand comes in squares, since a box's first dimension is one line at most.
    int length = plan->format->line_elements;
    bool is_transposed = tensor_is_transposed(plan, side);
    for (int square = 0; square < (is_transposed ? operand->box / length : 1); square++) {
        IrValue *args[3 + MAX_MAP_RANK] = {
            design_plus(d, address, (int64_t)square * length * LINE_BYTES), source->map, barrier};
        for (int dimension = 0; dimension < source->rank - 1; dimension++) {
            int i = source->loops[dimension];
            int lines = i >= 0 && plan->loops[i].side == SIDE_DEPTH ? line : square;
            args[3 + dimension] =
                i < 0 ? ir_int(b, SCALAR_U32, 0)
                      : design_plus(d, design_u32(d, corner->at[i]), (int64_t)lines * length);
        }
        args[2 + source->rank] = flat;
        ir_intrinsic(b, INTRINSIC_TILE_LOAD, TYPE(VOID), args, 3 + source->rank);
    }
}
