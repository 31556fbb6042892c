// Interval arithmetic and divisibility, from an instruction's arguments to its result.

#include "ir/bounds.h"

typedef __int128 Wide;

static const IrBounds UNBOUNDED = {INT64_MIN, INT64_MAX};

// What is known of a result before it wraps into its type.
typedef struct {
    IrBounds bounds;
    int64_t multiple;
} Facts;

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t saturate(Wide number)
{
    return number < INT64_MIN ? INT64_MIN : number > INT64_MAX ? INT64_MAX : (int64_t)number;
}

int64_t common_divisor(int64_t a, int64_t b)
{
    uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
    while (y) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return (int64_t)(x > INT64_MAX ? x / 2 : x);
}

int64_t product_divisor(int64_t a, int64_t b)
{
    int64_t product;
    return common_divisor(__builtin_mul_overflow(a, b, &product) ? a : product, 0);
}

int64_t floor_divide(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

int64_t ir_multiple_of(const IrValue *value)
{
    if (value->op != IR_CONSTANT)
        return greatest(value->multiple, 1);
    bool is_huge = value->type.scalar == SCALAR_U64 && value->constant.i < 0;
    return common_divisor(value->constant.i, is_huge ? INT64_MIN : 0);
}

IrBounds bounds_add(IrBounds a, IrBounds b)
{
    return (IrBounds){
        least(a.min, b.min) == INT64_MIN ? INT64_MIN : saturate((Wide)a.min + b.min),
        greatest(a.max, b.max) == INT64_MAX ? INT64_MAX : saturate((Wide)a.max + b.max),
    };
}

IrBounds bounds_multiply(IrBounds a, IrBounds b)
{
    // A missing upper bound counts as 2^63, so that it saturates under either sign.
    Wide xs[] = {a.min, (Wide)a.max + (a.max == INT64_MAX)};
    Wide ys[] = {b.min, (Wide)b.max + (b.max == INT64_MAX)};
    IrBounds result = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < 4; i++) {
        int64_t corner = saturate(xs[i / 2] * ys[i % 2]);
        result = (IrBounds){least(result.min, corner), greatest(result.max, corner)};
    }
    return result;
}

bool bounds_are_finite(IrBounds bounds)
{
    return bounds.min != INT64_MIN && bounds.max != INT64_MAX;
}

bool bounds_are_single(IrBounds bounds)
{
    return bounds_are_finite(bounds) && bounds.min == bounds.max;
}

static IrBounds bounds_of_type(Scalar scalar)
{
    int bits = 8 * scalars[scalar].bytes;
    if (scalars[scalar].class == CLASS_UNSIGNED)
        return (IrBounds){0, saturate(((Wide)1 << bits) - 1)};
    return (IrBounds){saturate(-((Wide)1 << (bits - 1))), saturate(((Wide)1 << (bits - 1)) - 1)};
}

static bool bounds_within(IrBounds inner, IrBounds outer)
{
    return inner.min >= outer.min && inner.max <= outer.max;
}

bool bounds_fit(IrBounds bounds, Scalar scalar)
{
    return scalar == SCALAR_INDEX ||
           (bounds_are_finite(bounds) && bounds_within(bounds, bounds_of_type(scalar)));
}

static IrBounds negated(IrBounds x)
{
    return bounds_multiply(x, (IrBounds){-1, -1});
}

static IrBounds hull(IrBounds x, IrBounds y)
{
    return (IrBounds){least(x.min, y.min), greatest(x.max, y.max)};
}

static int64_t one_below(int64_t max)
{
    return max == INT64_MAX || max == INT64_MIN ? max : max - 1;
}

static int64_t lowest_bit(int64_t number)
{
    return common_divisor(number, INT64_MIN);
}

static IrBounds quotient_bounds(IrBounds x, IrBounds y)
{
    if (y.min < 0)
        return UNBOUNDED;
    if (y.min == 0)
        return hull(x, (IrBounds){0, 0});
    int64_t most = y.max == INT64_MAX ? 0 : y.max;
    return (IrBounds){
        x.min == INT64_MIN ? x.min
        : x.min < 0        ? floor_divide(x.min, y.min)
        : most             ? x.min / most
                           : 0,
        x.max == INT64_MAX ? x.max
        : x.max < 0        ? -1
                           : x.max / y.min,
    };
}

static IrBounds residue_bounds(IrBounds x, IrBounds y)
{
    if (y.min < 0)
        return UNBOUNDED;
    int64_t max = greatest(one_below(y.max), 0);
    return (IrBounds){0, x.min >= 0 ? least(x.max, max) : max};
}

static IrBounds bitwise_bounds(Op op, IrBounds x, IrBounds y)
{
    if (op == OP_AND && (x.min >= 0 || y.min >= 0))
        return (IrBounds){0, least(x.min < 0 ? INT64_MAX : x.max, y.min < 0 ? INT64_MAX : y.max)};
    if (x.min < 0 || y.min < 0)
        return UNBOUNDED;
    return (IrBounds){0, INT64_MAX >> (__builtin_clzll((uint64_t)(x.max | y.max | 1)) - 1)};
}

static IrBounds shift_bounds(Op op, IrBounds x, IrBounds count, int bits)
{
    if (op == OP_SHR)
        return hull(x, (IrBounds){0, 0});
    if (count.min < 0 || count.max >= bits - 1)
        return UNBOUNDED;
    return bounds_multiply(x, (IrBounds){INT64_C(1) << count.min, INT64_C(1) << count.max});
}

static Facts math_facts(const IrValue *value, Op op)
{
    const IrValue *first = value->args.items[0], *last = list_last(&value->args);
    IrBounds x = first->bounds, y = last->bounds;
    int64_t m = ir_multiple_of(first), n = ir_multiple_of(last), both = common_divisor(m, n);
    if (value->op != IR_MATH) { // The caller has promised the signs.
        x = (IrBounds){greatest(x.min, 0), greatest(x.max, 0)};
        y = (IrBounds){greatest(y.min, 1), greatest(y.max, 1)};
    }
    switch (op) {
    case OP_ADD: return (Facts){bounds_add(x, y), both};
    case OP_SUB: return (Facts){bounds_add(x, negated(y)), both};
    case OP_NEG: return (Facts){negated(x), m};
    case OP_MUL: return (Facts){bounds_multiply(x, y), product_divisor(m, n)};
    case OP_DIV:
        return (Facts){quotient_bounds(x, y),
                       bounds_are_single(y) && y.min > 0 && m % y.min == 0 ? m / y.min : 1};
    case OP_MOD: return (Facts){residue_bounds(x, y), both};
    case OP_MIN: return (Facts){{least(x.min, y.min), least(x.max, y.max)}, both};
    case OP_MAX: return (Facts){{greatest(x.min, y.min), greatest(x.max, y.max)}, both};
    case OP_ABS: return (Facts){{0, hull(x, negated(x)).max}, m};
    case OP_AND: return (Facts){bitwise_bounds(op, x, y), greatest(lowest_bit(m), lowest_bit(n))};
    case OP_OR:
    case OP_XOR: return (Facts){bitwise_bounds(op, x, y), lowest_bit(both)};
    case OP_SHL: return (Facts){shift_bounds(op, x, y, 8 * type_bytes(value->type)), lowest_bit(m)};
    case OP_SHR: return (Facts){shift_bounds(op, x, y, 0), 1};
    default: return (Facts){UNBOUNDED, 1};
    }
}

int64_t ir_stage_first_thread(const IrValue *stage)
{
    int64_t first = 0;
    for (const IrValue *before = stage->previous; before; before = before->previous)
        first += before->op == IR_STAGE ? before->count : 0;
    return first;
}

static IrBounds thread_bounds(const IrBlock *block)
{
    if (!block->stage)
        return (IrBounds){0, block->launch->launch.threads - 1};
    int64_t first = ir_stage_first_thread(block->stage);
    return (IrBounds){first, first + block->stage->count - 1};
}

static IrBounds block_count_bounds(const IrBlock *block)
{
    IrBounds asked = block->launch->args.items[0]->bounds;
    return (IrBounds){greatest(asked.min, 1), greatest(asked.max, 1)};
}

static IrBounds parameter_bounds(IrParameterKind kind)
{
    return kind == PARAMETER_SIZE         ? (IrBounds){0, INT64_MAX}
           : kind == PARAMETER_PROCESSORS ? (IrBounds){1, INT32_MAX}
                                          : UNBOUNDED;
}

static Facts facts_of(const IrValue *value, const IrBlock *block)
{
    IrValue *const *args = value->args.items;
    switch (value->op) {
    case IR_MATH: return math_facts(value, value->math);
    case IR_QUOTIENT: return math_facts(value, OP_DIV);
    case IR_RESIDUE: return math_facts(value, OP_MOD);
    case IR_SELECT:
        return (Facts){hull(args[1]->bounds, args[2]->bounds),
                       common_divisor(ir_multiple_of(args[1]), ir_multiple_of(args[2]))};
    case IR_CONVERT:
    case IR_SHUFFLE:
        if (!scalar_is_integer(args[0]->type.scalar))
            return (Facts){args[0]->type.scalar == SCALAR_BOOL ? (IrBounds){0, 1} : UNBOUNDED, 1};
        // A u64 of 2^63 or more wraps even as an index.
        if (args[0]->type.scalar == SCALAR_U64 && !bounds_are_finite(args[0]->bounds))
            return (Facts){UNBOUNDED, lowest_bit(ir_multiple_of(args[0]))};
        return (Facts){args[0]->bounds, ir_multiple_of(args[0])};
    case IR_FOR: {
        int64_t first = args[0]->bounds.min;
        return (Facts){{first, greatest(first, one_below(args[1]->bounds.max))},
                       common_divisor(ir_multiple_of(args[0]), ir_multiple_of(args[2]))};
    }
    case IR_PARAMETER: return (Facts){parameter_bounds(value->parameter.kind), 1};
    case IR_THREAD_ID: return (Facts){thread_bounds(block), 1};
    case IR_WARP_ID: return (Facts){{0, thread_bounds(block).max / value->count}, 1};
    case IR_LANE_ID: return (Facts){{0, least(thread_bounds(block).max, value->count - 1)}, 1};
    case IR_BLOCK_COUNT: return (Facts){block_count_bounds(block), 1};
    case IR_BLOCK_ID: return (Facts){{0, one_below(block_count_bounds(block).max)}, 1};
    default: return (Facts){UNBOUNDED, 1};
    }
}

void bounds_derive(IrValue *value, const IrBlock *block)
{
    Scalar scalar = value->type.scalar;
    if (value->op == IR_CONSTANT) {
        int64_t number =
            scalar == SCALAR_U64 && value->constant.i < 0 ? INT64_MAX : value->constant.i;
        value->bounds = (IrBounds){number, number};
        return;
    }
    Facts facts = facts_of(value, block);
    int64_t multiple = greatest(facts.multiple, 1);
    if (!bounds_fit(facts.bounds, scalar)) {
        // Wrapping subtracts a power of two.
        value->bounds = bounds_of_type(scalar);
        value->multiple = lowest_bit(multiple);
        return;
    }
    value->bounds = facts.bounds;
    value->multiple = multiple;
    if (facts.bounds.min >= 0 && facts.bounds.max != INT64_MAX)
        value->bounds.max = greatest(facts.bounds.min, facts.bounds.max / multiple * multiple);
}
