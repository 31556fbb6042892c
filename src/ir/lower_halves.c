// Leaves f16 and bf16 on the device as bits that convert only to and from f32.

#include "ir/pass.h"

static bool is_half(Scalar scalar)
{
    return scalar == SCALAR_F16 || scalar == SCALAR_BF16;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)data;
    bool is_printed = old->parent->launch || func->prints_host;
    if (!is_printed || (old->op != IR_MATH && old->op != IR_CONVERT))
        return false;
    Scalar from = old->args.items[0]->type.scalar, to = old->type.scalar;
    if (old->op == IR_MATH)
        return is_half(from);
    return (is_half(from) && to != SCALAR_F32) || (is_half(to) && from != SCALAR_F32);
}

// Rounding twice can differ from rounding once. It cannot if the first rounding is to odd: toward
// zero, with the last bit set if anything was lost.
static IrValue *narrow_to_odd(IrBuilder *b, IrValue *wide)
{
    IrValue *nearest = ir_convert(b, SCALAR_F32, wide);
    IrValue *back = ir_convert(b, SCALAR_F64, nearest);
    IrValue *magnitude = ir_unary(b, OP_ABS, wide);
    IrValue *grew = ir_binary(b, OP_GT, ir_unary(b, OP_ABS, back), magnitude);
    IrValue *bits = ir_bitcast(b, TYPE(U32), nearest);
    bits = ir_sub(b, bits, ir_convert(b, SCALAR_U32, grew));
    bits = ir_binary(b, OP_OR, bits, ir_convert(b, SCALAR_U32, ir_binary(b, OP_NE, back, wide)));
    return ir_bitcast(b, TYPE(F32), bits);
}

// The same for an integer of more digits than an f64 has.
static IrValue *shorten_to_odd(IrBuilder *b, IrValue *x)
{
    enum { SPARE = 1 << 11 };
    IrValue *high = ir_binary_int(b, OP_SHR, x, 52);
    IrValue *is_long = ir_binary_int(b, OP_GT, ir_unary(b, OP_ABS, high), 1);
    IrValue *is_inexact = ir_binary_int(b, OP_NE, ir_binary_int(b, OP_MOD, x, SPARE), 0);
    IrValue *odd = ir_binary_int(b, OP_OR, ir_binary_int(b, OP_AND, x, -SPARE), SPARE);
    return ir_select(b, ir_binary(b, OP_AND, is_long, is_inexact), odd, x);
}

// An f32 that rounds to 16 bits as `x` does.
static IrValue *to_single(IrBuilder *b, IrValue *x)
{
    enum { EXACT_LIMIT = 1 << 24 };
    bool is_long =
        ir_is_integer(x) && (x->bounds.min < -EXACT_LIMIT || x->bounds.max > EXACT_LIMIT);
    if (!is_long && x->type.scalar != SCALAR_F64)
        return ir_convert(b, SCALAR_F32, x);
    if (is_long && type_bytes(x->type) == 8)
        x = shorten_to_odd(b, x);
    return narrow_to_odd(b, ir_convert(b, SCALAR_F64, x));
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    for (int i = 0; i < old->args.count; i++)
        args[i] = to_single(r->b, args[i]);
    IrValue *single = old->op == IR_MATH ? ir_math(r->b, old->math, args) : args[0];
    return ir_convert(r->b, old->type.scalar, single);
}

bool lower_halves(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
