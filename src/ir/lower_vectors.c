// Splits what a target cannot do to a vector into lanes, and accesses into pieces that it can load
// and store. Afterwards every buffer holds scalars, and every lane's number is a constant.

#include "ir/pass.h"

static bool is_native(const IrFunc *func, const IrValue *old)
{
    return func->target->has_simd && old->parent->launch && old->op == IR_MATH &&
           type_equal(old->type, old->args.items[0]->type) &&
           op_has_simd(old->math, old->type.scalar);
}

// Where warps are vectors, a variable that is handed whole to an instruction must stay in one
// piece.
static bool has_vector_elements(const IrFunc *func, const IrValue *buffer)
{
    bool is_variable =
        buffer->op == IR_ALLOC && buffer->space == SPACE_PRIVATE && buffer->count == 1;
    return buffer->type.lanes > 1 && !(is_variable && func->target->has_vector_warps);
}

// How many lanes one instruction can move.
static int piece_lanes(const IrFunc *func, const IrValue *access)
{
    const Target *target = func->target;
    Type type = ir_accessed_type(access);
    if (scalar_is_complex(type.scalar))
        return 1;
    if (target->has_simd)
        return type.lanes;
    const IrValue *buffer = access->args.items[0];
    if (buffer->space == SPACE_PRIVATE) // Registers have no addresses.
        return target->has_vector_warps && !has_vector_elements(func, buffer) ? buffer->type.lanes
                                                                              : 1;
    if (target->has_vector_warps)
        return type.lanes;
    int bytes =
        access->align_bytes < target->access_bytes ? access->align_bytes : target->access_bytes;
    return bytes > scalars[type.scalar].bytes ? bytes / scalars[type.scalar].bytes : 1;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)data;
    switch (old->op) {
    case IR_MATH:
    case IR_SELECT:
    case IR_CONVERT:
    case IR_SHUFFLE:
    case IR_WORKSPACE:
    case IR_VIEW: return old->type.lanes > 1 && !is_native(func, old);
    case IR_ALLOC: return has_vector_elements(func, old) && old->space != SPACE_CHANNEL;
    case IR_LANE: return old->args.items[1]->op != IR_CONSTANT;
    case IR_LOAD:
    case IR_STORE:
        return has_vector_elements(func, old->args.items[0]) ||
               piece_lanes(func, old) < ir_accessed_type(old).lanes;
    default: return false;
    }
}

static IrValue *split_access(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    int lane_count = ir_accessed_type(old).lanes, width = piece_lanes(b->func, old);
    IrValue *lanes[MAX_LANES];
    for (int first = 0; first < lane_count; first += width) {
        IrValue *index = ir_offset_index(b, args[1], old->args.items[0]->type.lanes, first);
        if (width == lane_count) // Taking it apart would only make dead code.
            return ir_copy(r, old,
                           (IrValue *[]){args[0], index, old->op == IR_STORE ? args[2] : NULL});
        IrValue *loaded =
            old->op == IR_LOAD ? ir_load_lanes(b, args[0], index, width, old->align_bytes) : NULL;
        for (int i = 0; i < width; i++)
            lanes[first + i] =
                loaded ? ir_lane_at(b, loaded, i) : ir_lane_at(b, args[2], first + i);
        if (!loaded)
            ir_store_lanes(b, args[0], index, ir_vector(b, lanes + first, width), old->align_bytes);
    }
    return old->op == IR_LOAD ? ir_vector(b, lanes, lane_count) : NULL;
}

static IrValue *choose_lane(IrBuilder *b, IrValue *vector, IrValue *lane)
{
    IrValue *chosen = ir_lane_at(b, vector, 0);
    for (int i = 1; i < vector->type.lanes; i++)
        chosen = ir_select(b, ir_binary_int(b, OP_EQ, lane, i), ir_lane_at(b, vector, i), chosen);
    return chosen;
}

static IrValue *split_operation(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrValue *lanes[MAX_LANES], *operands[MAX_OPERANDS];
    IrValue scalar = *old;
    scalar.type.lanes = 1;
    scalar.name = NULL;
    for (int lane = 0; lane < old->type.lanes; lane++) {
        for (int i = 0; i < old->args.count; i++)
            operands[i] = ir_lane_at(r->b, args[i], lane);
        lanes[lane] = ir_copy(r, &scalar, operands);
    }
    return ir_vector(r->b, lanes, old->type.lanes);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    if (old->space != SPACE_NONE)
        return ir_copy_as_parts(r, old, args, old->type.scalar, old->type.lanes);
    if (old->op == IR_LOAD || old->op == IR_STORE)
        return split_access(r, old, args);
    return old->op == IR_LANE ? choose_lane(r->b, args[0], args[1]) : split_operation(r, old, args);
}

bool lower_vectors(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
