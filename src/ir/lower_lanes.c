// Prepares code for a target whose warps are SIMD registers. A thread's id becomes its warp's and
// its lane's, so that the simplifier separates what lanes share from what they do not, and a view's
// offset moves into the indices, so that every buffer is the same for all lanes.

#include "ir/pass.h"

static bool is_moved_view(const IrValue *buffer)
{
    return buffer->op == IR_VIEW && buffer->parent->launch;
}

static bool is_access(const IrValue *value)
{
    return value->op == IR_LOAD || value->op == IR_STORE || value->op == IR_ATOMIC;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)data;
    return func->target->has_vector_warps &&
           (old->op == IR_THREAD_ID || (is_access(old) && is_moved_view(old->args.items[0])));
}

static IrValue *split_thread_id(IrBuilder *b)
{
    int lanes = b->func->target->warp_lanes;
    IrValue *warp = ir_place(b, &(IrValue){.op = IR_WARP_ID, .type = TYPE(INDEX), .count = lanes});
    IrValue *lane = ir_place(b, &(IrValue){.op = IR_LANE_ID, .type = TYPE(INDEX), .count = lanes});
    return ir_add(b, ir_binary_int(b, OP_MUL, warp, lanes), lane);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    if (old->op == IR_THREAD_ID)
        return split_thread_id(b);
    Type type = args[0]->type;
    IrValue *bytes = ir_index(b, 0);
    for (; is_moved_view(args[0]); args[0] = args[0]->args.items[0])
        bytes = ir_add(b, bytes, ir_convert(b, SCALAR_INDEX, args[0]->args.items[1]));
    if (!type_equal(args[0]->type, type))
        args[0] = ir_view(b, args[0], ir_index(b, 0), type);
    args[1] = ir_add(b, ir_convert(b, SCALAR_INDEX, args[1]),
                     ir_binary_int(b, OP_DIV, bytes, type_bytes(type)));
    return ir_copy(r, old, args);
}

bool lower_lanes(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
