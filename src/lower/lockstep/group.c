// A group's arrays, and the loops over its lanes.

#include "lower/lockstep/group.h"

Lanes group_lanes_of(const Group *g, IrValue *buffer, bool is_common)
{
    return (Lanes){buffer, is_common ? 1 : g->width, !is_common};
}

Lanes group_new_lanes(const Group *g, const char *name, Scalar scalar, int64_t count,
                      bool is_common)
{
    IrValue *buffer =
        ir_alloc(g->b, SPACE_PRIVATE, type_of(scalar, 1), count * (is_common ? 1 : g->width),
                 g->l->setting->target->access_bytes);
    return group_lanes_of(g, ir_named(buffer, name), is_common);
}

IrValue *group_element(const Group *g, Lanes lanes, IrValue *index)
{
    IrBuilder *b = g->b;
    index = ir_binary_int(b, OP_MUL, index, lanes.pitch);
    return lanes.lane_pitch ? ir_add(b, index, ir_binary_int(b, OP_MUL, g->lane, lanes.lane_pitch))
                            : index;
}

IrValue *group_get(const Group *g, Lanes lanes, IrValue *index)
{
    return ir_load(g->b, lanes.buffer, group_element(g, lanes, index));
}

void group_set(const Group *g, Lanes lanes, IrValue *index, IrValue *value)
{
    ir_store(g->b, lanes.buffer, group_element(g, lanes, index),
             ir_convert(g->b, lanes.buffer->type.scalar, value));
}

IrValue *group_get_at(const Group *g, Lanes lanes, int index)
{
    return group_get(g, lanes, ir_index(g->b, index));
}

void group_set_at(const Group *g, Lanes lanes, int index, IrValue *value)
{
    group_set(g, lanes, ir_index(g->b, index), value);
}

void group_clear(Group *g, Lanes lanes, int count)
{
    IrValue *index = group_begin_count(g, "index", ir_index(g->b, count));
    group_begin_lanes(g, !lanes.lane_pitch, true);
    group_set(g, lanes, index, ir_index(g->b, 0));
    ir_end(g->b);
    ir_end(g->b);
}

IrValue *group_view(const Group *g, IrValue *buffer, IrValue *element)
{
    return ir_view(g->b, buffer, ir_binary_int(g->b, OP_MUL, element, type_bytes(buffer->type)),
                   buffer->type);
}

IrValue *group_begin_count(const Group *g, const char *name, IrValue *count)
{
    IrValue *loop = ir_begin_for(g->b, name, ir_index(g->b, 0), count, ir_index(g->b, 1));
    loop->count = 1;
    return loop;
}

void group_begin_lanes(Group *g, bool is_common, bool is_simd)
{
    g->lane = group_begin_count(g, "lane", ir_index(g->b, is_common ? 1 : g->width));
    g->lane->count = is_simd ? IR_IN_SIMD : 1;
    if (!g->plan->is_chain)
        lower_bind(g->l, list_last(&g->plane->batch).index, group_get_at(g, g->indices, 0));
}

// In 32 bits, which take half the vectors.
static IrValue *shift_by_lane(const Group *g, IrValue *coordinate, int factor)
{
    IrBuilder *b = g->b;
    if (!g->plan->is_chain || g->width == 1)
        return coordinate;
    IrValue *shift = ir_binary_int(b, OP_MUL, ir_convert(b, SCALAR_I32, g->lane), factor);
    return ir_convert(b, SCALAR_INDEX, ir_add(b, ir_convert(b, SCALAR_I32, coordinate), shift));
}

IrValue *group_row(const Group *g, IrValue *row)
{
    return shift_by_lane(g, row, g->plan->strip_rows);
}

IrValue *group_column(const Group *g, IrValue *step)
{
    return shift_by_lane(g, step, -LANE_LAG);
}

Scalar group_variable_scalar(const LockstepPlan *plan, bool is_narrow, int variable)
{
    return is_narrow ? narrow_scalar(plan) : plan->plane->variables[variable]->type.scalar;
}

// A loop's vectors are as long as its narrowest values make them, so bytes are kept as wide as the
// variables. In 16 bits, what was widened from a byte goes back to that width.
Scalar group_hoist_scalar(const LockstepPlan *plan, bool is_narrow, const Hoist *hoist)
{
    const Expr *value = hoist->value;
    bool is_byte = type_bytes(value->type) == 1;
    bool was_byte = value->kind == EXPR_CAST && scalar_is_integer(value->type.scalar) &&
                    scalars[value->type.scalar].class == CLASS_SIGNED &&
                    type_bytes(value->args.items[0]->type) == 1;
    if (is_narrow && hoist->frequency == PER_SYMBOL && plan->work.table.is_small)
        return plan->bytes ? SCALAR_I8 : SCALAR_I16;
    if (is_narrow && (is_byte || was_byte))
        return SCALAR_I16;
    return is_byte && type_bytes(plan->plane->variables[0]->type) > 1 ? SCALAR_I32
                                                                      : value->type.scalar;
}
