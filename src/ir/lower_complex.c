// Turns complex arithmetic and memory into real, step for step as value_apply computes. Each result
// is an OP_COMPLEX of its parts, which its users take apart, so that none of them is left in use.

#include "ir/bounds.h"
#include "ir/pass.h"

typedef struct {
    IrValue *re, *im;
} Parts;

static bool is_complex(const IrValue *value)
{
    return scalar_is_complex(value->type.scalar);
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func, (void)data;
    switch (old->op) {
    case IR_MATH: return is_complex(old->args.items[0]) && old->math != OP_RE && old->math != OP_IM;
    case IR_CONVERT: return is_complex(old) || is_complex(old->args.items[0]);
    case IR_STORE: return is_complex(old->args.items[2]);
    case IR_SELECT:
    case IR_SHUFFLE:
    case IR_LOAD:
    case IR_RECEIVE:
    case IR_INTRINSIC:
    case IR_ALLOC:
    case IR_VIEW:
    case IR_WORKSPACE: return is_complex(old);
    case IR_SEND: return is_complex(old->args.items[1]);
    default: return false;
    }
}

static Parts parts_of(IrBuilder *b, IrValue *z)
{
    IrValue *re = ir_unary(b, OP_RE, z);
    return (Parts){re, ir_unary(b, OP_IM, z)};
}

static IrValue *join(IrBuilder *b, Parts z)
{
    return ir_binary(b, OP_COMPLEX, z.re, z.im);
}

static Parts each_part(IrBuilder *b, Op op, Parts x, Parts y)
{
    IrValue *re = ir_math(b, op, (IrValue *[MAX_OPERANDS]){x.re, y.re});
    return (Parts){re, ir_math(b, op, (IrValue *[MAX_OPERANDS]){x.im, y.im})};
}

static Parts scale(IrBuilder *b, Op op, Parts z, IrValue *real)
{
    return each_part(b, op, z, (Parts){real, real});
}

static Parts choose(IrBuilder *b, IrValue *condition, Parts then, Parts otherwise)
{
    IrValue *re = ir_select(b, condition, then.re, otherwise.re);
    return (Parts){re, ir_select(b, condition, then.im, otherwise.im)};
}

static Parts multiply(IrBuilder *b, Parts x, Parts y)
{
    Parts straight = scale(b, OP_MUL, y, x.re), turned = scale(b, OP_MUL, y, x.im);
    IrValue *re = ir_sub(b, straight.re, turned.im);
    return (Parts){re, ir_add(b, straight.im, turned.re)};
}

static Parts times_minus_i(IrBuilder *b, Parts z)
{
    return (Parts){z.im, ir_unary(b, OP_NEG, z.re)};
}

// Smith's method, after turning both sides so that the divisor's real part is its larger.
static Parts divide(IrBuilder *b, Parts x, Parts y)
{
    Parts size = each_part(b, OP_ABS, y, y);
    IrValue *turns = ir_binary(b, OP_LT, size.re, size.im);
    x = choose(b, turns, times_minus_i(b, x), x);
    y = choose(b, turns, times_minus_i(b, y), y);
    IrValue *ratio = ir_binary(b, OP_DIV, y.im, y.re);
    Parts cross = scale(b, OP_MUL, x, ratio);
    IrValue *re = ir_add(b, x.re, cross.im);
    Parts top = {re, ir_sub(b, x.im, cross.re)};
    return scale(b, OP_DIV, top, ir_add(b, y.re, ir_mul(b, y.im, ratio)));
}

static IrValue *compare(IrBuilder *b, Op op, Parts x, Parts y)
{
    Parts each = each_part(b, op, x, y);
    return ir_binary(b, op == OP_EQ ? OP_AND : OP_OR, each.re, each.im);
}

static IrValue *lower_math(IrBuilder *b, Op op, Parts x, Parts y)
{
    switch (op) {
    case OP_MUL: return join(b, multiply(b, x, y));
    case OP_DIV: return join(b, divide(b, x, y));
    case OP_EQ:
    case OP_NE: return compare(b, op, x, y);
    case OP_ABS: return ir_binary(b, OP_HYPOT, x.re, x.im);
    case OP_CONJ: return join(b, (Parts){x.re, ir_unary(b, OP_NEG, x.im)});
    case OP_EXP: {
        IrValue *cosine = ir_unary(b, OP_COS, x.im);
        Parts direction = {cosine, ir_unary(b, OP_SIN, x.im)};
        return join(b, scale(b, OP_MUL, direction, ir_unary(b, OP_EXP, x.re)));
    }
    default: return join(b, each_part(b, op, x, y));
    }
}

static IrValue *lower_conversion(IrBuilder *b, Scalar to, IrValue *x)
{
    Parts z = parts_of(b, is_complex(x) ? x : ir_convert(b, scalar_real(to), x));
    if (to == SCALAR_BOOL) {
        IrValue *zero = ir_float(b, z.re->type.scalar, 0);
        return compare(b, OP_NE, z, (Parts){zero, zero});
    }
    IrValue *re = ir_convert(b, scalar_real(to), z.re);
    return scalar_is_complex(to) ? join(b, (Parts){re, ir_convert(b, scalar_real(to), z.im)}) : re;
}

static IrValue *lower_access(IrBuilder *b, const IrValue *old, IrValue **args)
{
    IrValue *buffer = args[0];
    if (is_complex(buffer)) // A parameter keeps its declared type.
        buffer = ir_view(b, buffer, ir_index(b, 0), type_of(scalar_real(buffer->type.scalar), 1));
    IrValue *first = ir_offset_index(b, args[1], 2, 0);
    IrValue *second = ir_offset_index(b, args[1], 2, 1);
    if (old->op == IR_LOAD) {
        IrValue *re = ir_load(b, buffer, first);
        return join(b, (Parts){re, ir_load(b, buffer, second)});
    }
    Parts z = parts_of(b, args[2]);
    ir_store(b, buffer, first, z.re);
    ir_store(b, buffer, second, z.im);
    return NULL;
}

// z + x y  =>  (z.re + x.re y.re - x.im y.im, ...), which is four fused multiply-adds.
static IrValue *add_product(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    if (b->func->math == MATH_STRICT || !(ir_is_math(old, OP_ADD) || ir_is_math(old, OP_SUB)))
        return NULL;
    bool is_first = old->math == OP_ADD && !ir_is_math(old->args.items[1], OP_MUL);
    const IrValue *product = old->args.items[!is_first];
    if (!ir_is_math(product, OP_MUL))
        return NULL;
    Parts x = parts_of(b, r->copies[product->args.items[0]->id]);
    Parts y = parts_of(b, r->copies[product->args.items[1]->id]);
    Parts z = each_part(b, old->math, parts_of(b, args[is_first]), scale(b, OP_MUL, y, x.re));
    Parts turned = scale(b, OP_MUL, y, x.im);
    IrValue *re = ir_binary(b, old->math == OP_ADD ? OP_SUB : OP_ADD, z.re, turned.im);
    return join(b, (Parts){re, ir_binary(b, old->math, z.im, turned.re)});
}

// A channel or a link carries both parts as one vector.
static IrValue *lower_transfer(IrBuilder *b, const IrValue *old, IrValue **args)
{
    Type type = type_of(scalar_real(old->type.scalar), 2);
    if (old->op == IR_ALLOC)
        return ir_named(ir_alloc(b, SPACE_CHANNEL, type, old->count, 0), old->name);
    IrValue *pair = old->op == IR_RECEIVE ? ir_receive(b, args[0]) : NULL;
    if (!pair) {
        Parts z = parts_of(b, args[old->args.count - 1]);
        pair = ir_vector(b, (IrValue *[]){z.re, z.im}, 2);
    }
    if (old->op == IR_SEND) {
        ir_send(b, args[0], pair);
        return NULL;
    }
    if (old->op == IR_INTRINSIC)
        pair = ir_intrinsic(b, old->intrinsic, type, &pair, 1);
    IrValue *re = ir_lane_at(b, pair, 0);
    return join(b, (Parts){re, ir_lane_at(b, pair, 1)});
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    if (old->space == SPACE_CHANNEL || old->op == IR_SEND || old->op == IR_RECEIVE ||
        old->op == IR_INTRINSIC)
        return lower_transfer(b, old, args);
    if (old->space != SPACE_NONE)
        return ir_copy_as_parts(r, old, args, scalar_real(old->type.scalar), 2);
    if (old->op == IR_LOAD || old->op == IR_STORE)
        return lower_access(b, old, args);
    if (old->op == IR_CONVERT)
        return lower_conversion(b, old->type.scalar, args[0]);
    IrValue *fused = add_product(r, old, args);
    if (fused)
        return fused;
    Parts x = parts_of(b, args[old->op == IR_SELECT]);
    if (old->op == IR_SHUFFLE) {
        IrValue *re = ir_shuffle(b, x.re, args[1]);
        return join(b, (Parts){re, ir_shuffle(b, x.im, args[1])});
    }
    Parts y = parts_of(b, args[old->args.count - 1]);
    return old->op == IR_SELECT ? join(b, choose(b, args[0], x, y))
                                : lower_math(b, old->math, x, y);
}

bool lower_complex(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
