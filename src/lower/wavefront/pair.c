// Two planes' values in one register, as 16-bit halves.
//
// Each half holds its value plus PAIR_BIAS, plus its variable's offset.

#include "lower/wavefront/array.h"

enum { HALF_BITS = 16, HALF_MASK = 0xffff };

IrValue *pair_addend(const Array *a, IrValue *const *values)
{
    IrValue *high =
        ir_binary_int(a->b, OP_MUL, ir_convert(a->b, SCALAR_U32, values[1]), 1 << HALF_BITS);
    return ir_add(a->b, ir_convert(a->b, SCALAR_U32, values[0]), high);
}

IrValue *pair_pack(const Array *a, int variable, IrValue *const *values)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return values[0];
    for (int half = 0; half < 2; half++) {
        IrValue *is_beyond =
            ir_binary(b, OP_OR, ir_binary_int(b, OP_LT, values[half], -NARROW_LIMIT),
                      ir_binary_int(b, OP_GE, values[half], NARROW_LIMIT));
        IrValue *sign = ir_binary_int(b, OP_MUL, ir_convert(b, SCALAR_U32, is_beyond), PAIR_BIAS);
        ir_set(b, a->excess, ir_binary(b, OP_OR, ir_get(b, a->excess), sign));
    }
    return array_plus(a, pair_addend(a, values), PAIR_OF(PAIR_BIAS + a->work->offsets[variable]));
}

IrValue *pair_unpack(const Array *a, int variable, IrValue *held, int half)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return held;
    IrValue *biased = half ? ir_binary_int(b, OP_SHR, held, HALF_BITS)
                           : ir_binary_int(b, OP_AND, held, HALF_MASK);
    IrValue *value =
        array_plus(a, ir_convert(b, SCALAR_I32, biased), -PAIR_BIAS - a->work->offsets[variable]);
    return ir_convert(b, a->plane->variables[variable]->type.scalar, value);
}

IrValue *pair_choose(const Array *a, IrValue *const *conditions, IrValue *fresh, IrValue *old)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return ir_select(b, conditions[0], fresh, old);
    IrValue *masks[2];
    for (int half = 0; half < 2; half++)
        masks[half] = ir_select(b, conditions[half],
                                ir_int(b, SCALAR_U32, (int64_t)HALF_MASK << (half * HALF_BITS)),
                                ir_int(b, SCALAR_U32, 0));
    IrValue *mask = ir_binary(b, OP_OR, masks[0], masks[1]);
    return ir_binary(b, OP_XOR, old, array_and(a, ir_binary(b, OP_XOR, old, fresh), mask));
}

IrValue *pair_extreme(const Array *a, Op op, IrValue *x, IrValue *y)
{
    return op == OP_MAX ? ir_call(a->b, PAIR_MAX, U32, x, y) : ir_call(a->b, PAIR_MIN, U32, x, y);
}

// A half is in range if it is within 2^15 above its lowest value.
void pair_check(const Array *a, IrValue *held)
{
    IrValue *above_lowest = array_plus(a, held, -PAIR_OF(PAIR_BIAS - NARROW_LIMIT));
    ir_set(a->b, a->excess, ir_binary(a->b, OP_OR, ir_get(a->b, a->excess), above_lowest));
}
