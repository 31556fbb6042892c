// Two planes' values in one register, as signed 16-bit halves.
//
// Each half holds its value plus its variable's offset.

#include "lower/wavefront/array.h"

enum { HALF_BITS = 16 };

IrValue *pair_low(const Array *a, IrValue *value)
{
    return ir_binary_int(a->b, OP_AND, ir_convert(a->b, SCALAR_U32, value), UINT16_MAX);
}

IrValue *pair_add_high(const Array *a, IrValue *held, IrValue *value)
{
    IrValue *high =
        ir_binary_int(a->b, OP_MUL, ir_convert(a->b, SCALAR_U32, value), 1 << HALF_BITS);
    return ir_add(a->b, held, high);
}

IrValue *pair_constant(const Array *a, int64_t value)
{
    return ir_int(a->b, SCALAR_U32, 0x10001 * (int64_t)(uint16_t)value);
}

IrValue *pair_plus(const Array *a, IrValue *held, int64_t term)
{
    return term ? ir_call(a->b, PAIR_ADD, U32, held, pair_constant(a, term)) : held;
}

IrValue *pair_pack(const Array *a, int variable, IrValue *const *values)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return values[0];
    IrValue *held[2];
    for (int half = 0; half < 2; half++) {
        IrValue *is_beyond =
            ir_binary(b, OP_OR, ir_binary_int(b, OP_LT, values[half], -NARROW_LIMIT),
                      ir_binary_int(b, OP_GE, values[half], NARROW_LIMIT));
        IrValue *sign = ir_binary_int(b, OP_MUL, ir_convert(b, SCALAR_U32, is_beyond), -INT16_MIN);
        ir_set(b, a->excess, ir_binary(b, OP_OR, ir_get(b, a->excess), sign));
        held[half] = array_plus(a, values[half], a->work->offsets[variable]);
    }
    return pair_add_high(a, pair_low(a, held[0]), held[1]);
}

IrValue *pair_unpack(const Array *a, int variable, IrValue *held, int half)
{
    IrBuilder *b = a->b;
    if (!a->is_narrow)
        return held;
    IrValue *bits = ir_convert(b, SCALAR_I16, ir_binary_int(b, OP_SHR, held, half * HALF_BITS));
    IrValue *value = array_plus(a, ir_convert(b, SCALAR_I32, bits), -a->work->offsets[variable]);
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
                                ir_int(b, SCALAR_U32, (int64_t)UINT16_MAX << (half * HALF_BITS)),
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
    ir_set(a->b, a->excess,
           ir_binary(a->b, OP_OR, ir_get(a->b, a->excess), pair_plus(a, held, NARROW_LIMIT)));
}
