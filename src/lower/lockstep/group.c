// A group's arrays, and the loops over its lanes.

#include "lower/lockstep/group.h"

Lanes group_new_lanes(const Group *g, const char *name, Scalar scalar, int64_t count,
                      bool is_common)
{
    int width = is_common ? 1 : g->plan->width;
    IrValue *buffer = ir_alloc(g->b, SPACE_PRIVATE, type_of(scalar, 1), count * width,
                               g->l->setting->target->access_bytes);
    return (Lanes){ir_named(buffer, name), width};
}

static IrValue *element_of(const Group *g, Lanes lanes, IrValue *index)
{
    return lanes.width == 1
               ? index
               : ir_add(g->b, ir_binary_int(g->b, OP_MUL, index, lanes.width), g->lane);
}

IrValue *group_get(const Group *g, Lanes lanes, IrValue *index)
{
    return ir_load(g->b, lanes.buffer, element_of(g, lanes, index));
}

void group_set(const Group *g, Lanes lanes, IrValue *index, IrValue *value)
{
    ir_store(g->b, lanes.buffer, element_of(g, lanes, index),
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

void group_begin_lanes(Group *g, bool is_common, bool is_simd)
{
    IrBuilder *b = g->b;
    g->lane = ir_begin_for(b, "lane", ir_index(b, 0), ir_index(b, is_common ? 1 : g->plan->width),
                           ir_index(b, 1));
    g->lane->count = is_simd ? IR_IN_SIMD : 1;
    lower_bind(g->l, list_last(&g->plane->batch).index, group_get_at(g, g->indices, 0));
}

Scalar group_variable_scalar(const LockstepPlan *plan, bool is_narrow, int variable)
{
    return is_narrow ? SCALAR_I16 : plan->plane->variables[variable]->type.scalar;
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
    if (is_narrow && (is_byte || was_byte || hoist->frequency == PER_SYMBOL))
        return SCALAR_I16;
    return is_byte && type_bytes(plan->plane->variables[0]->type) > 1 ? SCALAR_I32
                                                                      : value->type.scalar;
}

void group_check(const Group *g, IrValue *value)
{
    IrBuilder *b = g->b;
    IrValue *is_beyond = ir_binary(b, OP_OR, ir_binary_int(b, OP_LT, value, -NARROW_LIMIT),
                                   ir_binary_int(b, OP_GE, value, NARROW_LIMIT));
    group_set_at(g, g->excess, 0,
                 ir_select(b, is_beyond, ir_int(b, SCALAR_I16, 1), group_get_at(g, g->excess, 0)));
}
