// Prints the values that vary between lanes as vector expressions.

#include <inttypes.h>

#include "base/diag.h"
#include "emit/lanes.h"
#include "ir/bounds.h"

#define TEXT(l, ...) job_format((l)->p->job, __VA_ARGS__)

static const char *scalar_name(const Lanes *l, const IrValue *value)
{
    if (value->type.lanes > 1)
        return prelude_type(&l->p->prelude, type_of(value->type.scalar, 1));
    return print_type(l->p, value);
}

static const char *vector_of(const Lanes *l, const char *scalar)
{
    return TEXT(l, "simd<%s, %d>", scalar, l->width);
}

static bool is_mask(const IrValue *value)
{
    return type_equal(value->type, TYPE(BOOL));
}

const char *lanes_type(const Lanes *l, const IrValue *value)
{
    if (is_mask(value))
        return "sx_mask";
    return TEXT(l, "simd<%s, %d>", scalar_name(l, value), l->width * value->type.lanes);
}

const char *lanes_use_as(const Lanes *l, const IrValue *value, const char *scalar)
{
    const char *own = print_use(l->p, value).text, *type = vector_of(l, scalar);
    const Spread *spread = &l->spreads[value->id];
    if (spread->kind == SPREAD_RAMP)
        return TEXT(l, "sx_ramp<%s>(%s, %" PRId64 ")", scalar, own, spread->stride);
    if (spread->kind == SPREAD_UNIFORM)
        return TEXT(l, "%s(%s(%s))", type, scalar, own);
    if (is_mask(value))
        return TEXT(l, "sx_select(%s, %s(1), %s(0))", own, type, type);
    return strcmp(scalar, scalar_name(l, value)) == 0 ? own : TEXT(l, "%s(%s)", type, own);
}

const char *lanes_use(const Lanes *l, const IrValue *value)
{
    if (!is_mask(value))
        return lanes_use_as(l, value, scalar_name(l, value));
    const char *own = print_use(l->p, value).text;
    return lanes_vary(l, value) ? own : TEXT(l, "sx_mask(u16(%s))", own);
}

// The type to work in: a narrow index widens if another in the same operation is wide.
static const char *common_scalar(const Lanes *l, const IrValue *x, const IrValue *y)
{
    return scalar_name(l, strcmp(scalar_name(l, y), "i64") == 0 ? y : x);
}

const char *lanes_compare(const Lanes *l, const IrValue *x, Op op, const IrValue *y)
{
    if (x->type.scalar == SCALAR_INDEX && !lanes_vary(l, x) && !lanes_vary(l, y))
        return TEXT(l, "sx_ramp<i32>(%s(%s, %s), %" PRId64 ") %s 0",
                    esimd_part(&l->p->prelude, "gap"), print_use(l->p, x).text,
                    print_use(l->p, y).text, l->spreads[x->id].stride - l->spreads[y->id].stride,
                    ops[op].spelling);
    const char *scalar = common_scalar(l, x, y);
    return TEXT(l, "%s %s %s", lanes_use_as(l, x, scalar), ops[op].spelling,
                lanes_use_as(l, y, scalar));
}

static const char *arguments_as(const Lanes *l, const IrValue *call, const char *scalar)
{
    Text text = text_new(l->p->job);
    list_each (arg, &call->args)
        text_printf(&text, "%s%s", text.length ? ", " : "", lanes_use_as(l, *arg, scalar));
    return text_string(&text);
}

// For the rare operations on integers that take branches: the scalar routine, lane by lane.
static const char *each_lane(const Lanes *l, const IrValue *value, const char *routine)
{
    Scalar scalar = value->type.scalar;
    return TEXT(l, "%s(SX_FUNCTION(%s), %s)", esimd_part(&l->p->prelude, "each"),
                print_routine(l->p, routine, scalar),
                arguments_as(l, value, prelude_type(&l->p->prelude, value->type)));
}

static const char *divide_integers(const Lanes *l, const IrValue *value, bool is_remainder)
{
    const IrValue *x = value->args.items[0], *y = value->args.items[1];
    if (y->op == IR_CONSTANT && is_power_of_two(y->constant.i)) {
        const char *scalar = common_scalar(l, x, y), *whole = lanes_use_as(l, x, scalar);
        return is_remainder ? TEXT(l, "%s & %s(%" PRId64 ")", whole, scalar, y->constant.i - 1)
                            : TEXT(l, "sx_shift_right(%s, %s(%d))", whole, vector_of(l, scalar),
                                   __builtin_ctzll(y->constant.u));
    }
    if (value->op == IR_MATH)
        return each_lane(l, value, is_remainder ? "mod" : "div");
    // A lane that does not run may hold any divisor.
    const char *scalar = x->bounds.max <= UINT32_MAX && y->bounds.max <= UINT32_MAX ? "u32" : "u64";
    const char *divisor = lanes_use_as(l, y, scalar);
    if (l->spreads[y->id].kind != SPREAD_UNIFORM)
        divisor = TEXT(l, "sx_select(%s == 0, %s(1), %s)", divisor, vector_of(l, scalar), divisor);
    return TEXT(l, "%s %s %s", lanes_use_as(l, x, scalar), is_remainder ? "%" : "/", divisor);
}

static const char *shift(const Lanes *l, const IrValue *value)
{
    const IrValue *count = value->args.items[1];
    bool is_left = value->math == OP_SHL;
    if (count->bounds.min < 0 || count->bounds.max >= 8 * type_bytes(value->type))
        return each_lane(l, value, is_left ? "shl" : "shr");
    const char *scalar = prelude_type(&l->p->prelude, value->type);
    if (!is_left)
        return TEXT(l, "sx_shift_right(%s)", arguments_as(l, value, scalar));
    return TEXT(l, "%s << %s", lanes_use_as(l, value->args.items[0], scalar),
                lanes_use_as(l, count, scalar));
}

static _Noreturn void refuse(const Lanes *l, const char *what, Scalar scalar, const char *help)
{
    const Target *target = l->p->func->target;
    diag_abandon(l->p->job, STATUS_BAD_SPEC, "not-on-target", "%s for %s has no %s on %s; %s",
                 target->name, target->arch, what, scalars[scalar].name, help);
}

static const char *call_function(const Lanes *l, const IrValue *value, const char *scalar)
{
    const IrFunc *func = l->p->func;
    Op op = value->math;
    const char *name = op == OP_DIV ? "div" : op == OP_MOD ? "mod" : ops[op].spelling;
    if (op == OP_DIV || op == OP_SQRT) {
        bool is_rough = func->target->lacks_exact_division || func->math == MATH_FAST;
        if (is_rough && func->math == MATH_STRICT)
            refuse(l, TEXT(l, "correctly rounded '%s'", ops[op].spelling), value->type.scalar,
                   "use --math default");
        name = TEXT(l, "%s%s", is_rough && value->type.scalar == SCALAR_F32 ? "rough_" : "", name);
    }
    const char *function = esimd_function(&l->p->prelude, name);
    if (!function)
        refuse(l, TEXT(l, "'%s'", ops[op].spelling), value->type.scalar, "use the opencl target");
    return TEXT(l, "%s(%s)", function, arguments_as(l, value, scalar));
}

static const char *define_math(const Lanes *l, const IrValue *value)
{
    const IrValue *x = value->args.items[0], *y = list_last(&value->args);
    Op op = value->math;
    if (op >= OP_EQ && op <= OP_GE)
        return lanes_compare(l, x, op, y);
    if (is_mask(x))
        return op == OP_NOT
                   ? TEXT(l, "!%s", lanes_use(l, x))
                   : TEXT(l, "%s %s %s", lanes_use(l, x), ops[op].spelling, lanes_use(l, y));
    if ((op == OP_DIV || op == OP_MOD) && scalar_is_integer(x->type.scalar))
        return divide_integers(l, value, op == OP_MOD);
    if (op == OP_SHL || op == OP_SHR)
        return shift(l, value);
    const char *scalar = strcmp(scalar_name(l, value), "i64") == 0 ? "i64" : common_scalar(l, x, y);
    if (op >= OP_MIN || op == OP_DIV || op == OP_MOD)
        return call_function(l, value, scalar);
    if (op == OP_NEG && scalar_is_float(x->type.scalar))
        return TEXT(l, "%s(%s)", esimd_function(&l->p->prelude, "negate"), lanes_use(l, x));
    if (value->args.count == 1)
        return TEXT(l, op == OP_NEG ? "0 - %s" : "~%s", lanes_use_as(l, x, scalar));
    return TEXT(l, "%s %s %s", lanes_use_as(l, x, scalar), ops[op].spelling,
                lanes_use_as(l, y, scalar));
}

static const char *define_conversion(const Lanes *l, const IrValue *value)
{
    const IrValue *x = value->args.items[0];
    Scalar from = x->type.scalar, to = value->type.scalar;
    Prelude *prelude = &l->p->prelude;
    if (to == SCALAR_BOOL)
        return TEXT(l, "%s != 0", lanes_use(l, x));
    if (scalar_is_float(from) && scalar_is_integer(to))
        return TEXT(l, "%s<%s>(%s)", esimd_part(prelude, "saturate"),
                    prelude_type(prelude, value->type), lanes_use(l, x));
    if (scalar_is_float(from) && (scalars[from].bytes == 2 || scalars[to].bytes == 2))
        return TEXT(
            l, "%s(%s)",
            esimd_part(prelude, TEXT(l, "%s_from_%s", scalars[to].name, scalars[from].name)),
            lanes_use(l, x));
    return lanes_use_as(l, x, scalar_name(l, value));
}

// In memory and in a vector, a bool is a byte.
static const char *as_number(const Lanes *l, const IrValue *value)
{
    return lanes_use_as(l, value, prelude_type(&l->p->prelude, type_of(value->type.scalar, 1)));
}

static const char *from_number(const Lanes *l, const IrValue *value, const char *number)
{
    return is_mask(value) ? TEXT(l, "%s != 0", number) : number;
}

static const char *define_bitcast(const Lanes *l, const IrValue *value)
{
    const IrValue *x = value->args.items[0];
    const char *scalar = prelude_type(&l->p->prelude, type_of(value->type.scalar, 1));
    if (x->type.lanes == value->type.lanes)
        return TEXT(l, "sx_bits<%s>(%s)", scalar, as_number(l, x));
    return TEXT(l, "%s(sx_bits<%s>(sx_turn_back(%s)))", esimd_part(&l->p->prelude, "turn"), scalar,
                as_number(l, x));
}

static const char *define_shuffle(const Lanes *l, const IrValue *value)
{
    const IrValue *x = value->args.items[0], *lane = value->args.items[1];
    const char *function = esimd_part(&l->p->prelude, "shuffle");
    if (!lanes_vary(l, value))
        return TEXT(l, "%s(%s, i32(%s))", function, as_number(l, x), print_use(l->p, lane).text);
    return from_number(
        l, value, TEXT(l, "%s(%s, %s)", function, as_number(l, x), lanes_use_as(l, lane, "u16")));
}

static const char *define_intrinsic(const Lanes *l, const IrValue *call)
{
    const IntrinsicInfo *info = &intrinsics[call->intrinsic];
    Text text = text_new(l->p->job);
    text_printf(&text, "%s(", esimd_part(&l->p->prelude, TEXT(l, "%s", info->name)));
    for (int i = info->attribute_count; i < call->args.count; i++)
        text_printf(&text, "%s%s", i > info->attribute_count ? ", " : "",
                    lanes_use(l, call->args.items[i]));
    return TEXT(l, "%s)", text.chars);
}

bool lanes_need_vector(const IrValue *value)
{
    if (value->op == IR_INTRINSIC)
        return true;
    if (value->op != IR_MATH || !scalar_is_float(value->args.items[0]->type.scalar))
        return false;
    return value->math == OP_DIV || value->math == OP_MOD || value->math >= OP_ABS;
}

const char *lanes_define(const Lanes *l, const IrValue *value)
{
    IrValue *const *args = value->args.items;
    Prelude *prelude = &l->p->prelude;
    switch (value->op) {
    case IR_MATH: return define_math(l, value);
    case IR_QUOTIENT:
    case IR_RESIDUE: return divide_integers(l, value, value->op == IR_RESIDUE);
    case IR_SELECT:
        if (is_mask(value))
            return TEXT(l, "(%s & %s) | (!%s & %s)", lanes_use(l, args[0]), lanes_use(l, args[1]),
                        lanes_use(l, args[0]), lanes_use(l, args[2]));
        return TEXT(l, "sx_select(%s, %s, %s)", lanes_use(l, args[0]),
                    lanes_use_as(l, args[1], scalar_name(l, value)),
                    lanes_use_as(l, args[2], scalar_name(l, value)));
    case IR_CONVERT: return define_conversion(l, value);
    case IR_BITCAST: return define_bitcast(l, value);
    case IR_VECTOR:
        return TEXT(l, "%s(%s)", esimd_part(prelude, "join"),
                    arguments_as(l, value, scalar_name(l, value)));
    case IR_LANE:
        return from_number(l, value,
                           TEXT(l, "%s(%s, %d)", esimd_part(prelude, "element"),
                                lanes_use(l, args[0]), (int)args[1]->constant.i));
    case IR_SHUFFLE: return define_shuffle(l, value);
    case IR_INTRINSIC: return define_intrinsic(l, value);
    default:
        diag_bug(l->p->job, "%s cannot be printed for %s", ir_ops[value->op].name,
                 l->p->func->target->name);
    }
}
