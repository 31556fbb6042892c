// Simplifies integer arithmetic by keeping it as sums of multiples.

#include "ir/integer.h"

#include "ir/bounds.h"
#include "ir/sum.h"

// x_factor * x + y_factor * y, or NULL if no sum can hold it.
static IrValue *combine(IrBuilder *b, IrValue *x, int64_t x_factor, IrValue *y, int64_t y_factor)
{
    IrSum total = {.scalar = x->type.scalar}, first = sum_of(x), second = sum_of(y);
    if (!sum_add(&total, &first, x_factor) || (y_factor && !sum_add(&total, &second, y_factor)))
        return NULL;
    return sum_build(b, &total);
}

// Divides a sum by the greatest number that divides it term by term, and returns that number.
static int64_t extract_factor(IrSum *sum, int64_t limit)
{
    int64_t common = common_divisor(sum->constant, limit);
    for (int i = 0; i < sum->count; i++)
        common = common_divisor(common, sum->terms[i].factor);
    if (common <= 1)
        return 1;
    sum->constant /= common;
    for (int i = 0; i < sum->count; i++)
        sum->terms[i].factor /= common;
    return common;
}

// (4a + 3) * 2n  =>  8(a * n) + 6n. The rows of an unrolled tile then share one product.
static IrValue *multiply(IrBuilder *b, IrValue *x, IrValue *y)
{
    int64_t number;
    if (ir_match_int(y, &number))
        return combine(b, x, number, x, 0);
    if (x->type.scalar != SCALAR_INDEX && x->type.scalar != SCALAR_U32)
        return NULL;
    IrSum sums[] = {sum_of(x), sum_of(y)};
    IrSum *inner = &sums[y->level > x->level];
    int64_t offset = inner->constant > 0 ? inner->constant : 0;
    IrValue *outer = inner == sums ? y : x;
    inner->constant -= offset;
    int64_t factors[] = {extract_factor(&sums[0], 0), extract_factor(&sums[1], 0)}, factor;
    if (__builtin_mul_overflow(factors[0], factors[1], &factor))
        return NULL;
    IrValue *first = sum_build(b, &sums[0]), *second = sum_build(b, &sums[1]);
    IrValue *product = first->id < second->id ? ir_place_binary(b, OP_MUL, first, second)
                                              : ir_place_binary(b, OP_MUL, second, first);
    return combine(b, product, factor, outer, offset);
}

static bool is_non_negative(IrBuilder *b, IrValue *x)
{
    return x->bounds.min >= 0 || ir_proves_at_least(x, ir_int(b, x->type.scalar, 0), 0);
}

static IrValue *place_division(IrBuilder *b, Op op, IrValue *x, IrValue *y, bool has_promise)
{
    if (!has_promise && !(y->bounds.min > 0 && is_non_negative(b, x)))
        return ir_place_binary(b, op, x, y);
    if (ir_proves_at_least(y, x, 1))
        return op == OP_MOD ? x : ir_int(b, x->type.scalar, 0);
    return ir_place(b, &(IrValue){.op = op == OP_DIV ? IR_QUOTIENT : IR_RESIDUE,
                                  .type = x->type,
                                  .args = IR_ARGS(x, y)});
}

// x / 4 / 8  =>  x / 32        x % 32 % 8  =>  x % 8
static IrValue *divide_whole(IrBuilder *b, Op op, IrValue *x, int64_t divisor, bool has_promise)
{
    Scalar scalar = x->type.scalar;
    int64_t first, both;
    if (divisor == 1)
        return op == OP_DIV ? x : ir_int(b, scalar, 0);
    if (x->op == (op == OP_DIV ? IR_QUOTIENT : IR_RESIDUE) &&
        ir_match_int(x->args.items[1], &first) && first > 0) {
        if (op == OP_MOD && first % divisor == 0)
            return place_division(b, op, x->args.items[0], ir_int(b, scalar, divisor), true);
        if (op == OP_DIV && !__builtin_mul_overflow(first, divisor, &both) &&
            bounds_fit((IrBounds){both, both}, scalar))
            return place_division(b, op, x->args.items[0], ir_int(b, scalar, both), true);
    }
    return place_division(b, op, x, ir_int(b, scalar, divisor), has_promise);
}

// sum = high + low, where `unit` divides each term of `high`, and low's constant is in 0..unit.
typedef struct {
    IrSum high, low;
} Split;

static Split split_sum(const IrSum *sum, int64_t unit)
{
    Split split = {.high.scalar = sum->scalar, .low.scalar = sum->scalar};
    split.low.constant = sum->constant % unit + (sum->constant % unit < 0 ? unit : 0);
    split.high.constant = (int64_t)((uint64_t)sum->constant - (uint64_t)split.low.constant);
    for (int i = 0; i < sum->count; i++) {
        IrSum *side = sum_term_multiple(sum->terms[i]) % unit == 0 ? &split.high : &split.low;
        side->terms[side->count++] = sum->terms[i];
    }
    return split;
}

// The terms of a sum, each of which the divisor divides, divided by it.
static IrValue *divide_terms(IrBuilder *b, const IrSum *sum, int64_t divisor)
{
    IrValue *total = ir_int(b, sum->scalar, 0);
    for (const IrTerm *term = sum->terms; term < sum->terms + sum->count; term++) {
        int64_t common = common_divisor(term->factor, divisor);
        IrValue *part = divide_whole(b, OP_DIV, term->atom, divisor / common, false);
        total = ir_add(b, total, ir_binary_int(b, OP_MUL, part, term->factor / common));
    }
    return total;
}

// Divides a sum that is within its type, and none of whose terms the divisor divides.
static IrValue *divide_rest(IrBuilder *b, Op op, IrSum rest, int64_t divisor)
{
    // (4t + 1) / 8  =>  4t / 8        (4t + 1) % 8  =>  4t % 8 + 1
    for (int i = 0; i < rest.count; i++) {
        int64_t unit = common_divisor(sum_term_multiple(rest.terms[i]), divisor);
        Split split = split_sum(&rest, unit);
        IrBounds low = sum_bounds(&split.low);
        if (low.min < 0 || low.max >= unit || low.max == 0 ||
            (!is_power_of_two(unit) && !sum_is_exact(&split.high)))
            continue;
        IrValue *high = ir_binary_int(b, op, sum_build(b, &split.high), divisor);
        return op == OP_DIV ? high : ir_add(b, high, sum_build(b, &split.low));
    }
    // 4t / 8  =>  t / 2        4t % 8  =>  4(t % 2)
    int64_t unit = extract_factor(&rest, divisor);
    IrValue *result = divide_whole(b, op, sum_build(b, &rest), divisor / unit, false);
    return op == OP_DIV ? result : ir_binary_int(b, OP_MUL, result, unit);
}

// (8q + r + 5) / 4  =>  2q + 1 + (r + 1) / 4        (8q + r + 5) % 4  =>  (r + 1) % 4
static IrValue *divide_by_constant(IrBuilder *b, Op op, IrValue *x, int64_t divisor,
                                   bool has_promise)
{
    // Wrapping does not change the low bits.
    bool may_wrap = op == OP_MOD && is_power_of_two(divisor);
    IrSum sum = sum_of(x);
    if (!may_wrap && !sum_is_exact(&sum))
        sum = sum_of_atom(x);
    Split split = split_sum(&sum, divisor);
    IrBounds low = sum_bounds(&split.low);
    int64_t whole = floor_divide(sum.constant, divisor), window = floor_divide(low.min, divisor);

    IrValue *rest;
    if (bounds_are_finite(low) && window == floor_divide(low.max, divisor)) {
        IrValue *steps = ir_int(b, sum.scalar, window);
        rest = op == OP_DIV
                   ? steps
                   : ir_sub(b, sum_build(b, &split.low), ir_binary_int(b, OP_MUL, steps, divisor));
    } else {
        // Rounding down costs more than a quotient, unless it is a shift.
        bool loses_sign =
            low.min < 0 && !is_power_of_two(divisor) && (has_promise || is_non_negative(b, x));
        if (loses_sign || (!may_wrap && !sum_is_exact(&split.low)))
            return divide_whole(b, op, x, divisor, has_promise);
        rest = divide_rest(b, op, split.low, divisor);
    }
    if (op == OP_MOD)
        return rest;
    return ir_binary_int(b, OP_ADD, ir_add(b, divide_terms(b, &split.high, divisor), rest), whole);
}

// The x % n of an index x % n + n, which is how C spells a remainder that is never negative.
static IrValue *find_raised_remainder(IrValue *index, IrValue *n)
{
    IrSum rest = sum_of(index), divisor = sum_of(n);
    if (rest.scalar != SCALAR_INDEX || !sum_add(&rest, &divisor, -1) || !sum_is_atom(&rest))
        return NULL;
    IrValue *atom = rest.terms[0].atom;
    return ir_is_division(atom) && ir_is_remainder(atom) && atom->args.items[1] == n ? atom : NULL;
}

IrValue *integer_divide(IrBuilder *b, Op op, IrValue *x, IrValue *y, bool has_promise)
{
    int64_t number;
    if (ir_match_int(y, &number) && number > 0)
        return divide_by_constant(b, op, x, number, has_promise);
    if (ir_multiple_of(x) == 0 || ir_multiple_of(y) == 0)
        return ir_int(b, x->type.scalar, 0);
    IrValue *remainder = op == OP_MOD ? find_raised_remainder(x, y) : NULL;
    return remainder ? remainder : place_division(b, op, x, y, has_promise);
}

// Shifts and masks by constants are products, quotients and remainders, which sums understand.
static IrValue *simplify_bits(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    int64_t number;
    if (x == y && op != OP_SHL && op != OP_SHR)
        return op == OP_XOR ? ir_int(b, x->type.scalar, 0) : x;
    if (!ir_match_int(y, &number) || number < 0)
        return NULL;
    if (number == 0)
        return op == OP_AND ? y : x;
    int bits = 8 * type_bytes(x->type) - 1;
    if (op == OP_SHL || op == OP_SHR)
        return number < bits
                   ? ir_binary_int(b, op == OP_SHL ? OP_MUL : OP_DIV, x, INT64_C(1) << number)
                   : NULL;
    if (op == OP_AND && number >> (bits - 1) == 0 && is_power_of_two(number + 1))
        return ir_binary_int(b, OP_MOD, x, number + 1);
    int64_t multiple = ir_multiple_of(x);
    if (number < (multiple & -multiple)) // They share no bit.
        return op == OP_AND ? ir_int(b, x->type.scalar, 0) : ir_add(b, x, y);
    return NULL;
}

// x >= y + margin, if that or its opposite is known.
static IrValue *decide_at_least(IrBuilder *b, IrValue *x, IrValue *y, int margin)
{
    bool holds = ir_proves_at_least(x, y, margin);
    return holds || ir_proves_at_least(y, x, 1 - margin) ? ir_int(b, SCALAR_BOOL, holds) : NULL;
}

static IrValue *decide_equality(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    int64_t difference;
    if (ir_match_difference(x, y, &difference))
        return ir_int(b, SCALAR_BOOL, (difference == 0) == (op == OP_EQ));
    if (ir_proves_at_least(x, y, 1) || ir_proves_at_least(y, x, 1))
        return ir_int(b, SCALAR_BOOL, op == OP_NE);
    return NULL;
}

IrValue *integer_simplify(IrBuilder *b, Op op, IrValue *x, IrValue *y)
{
    switch (op) {
    case OP_ADD: return combine(b, x, 1, y, 1);
    case OP_SUB: return combine(b, x, 1, y, -1);
    case OP_NEG: return combine(b, x, -1, x, 0);
    case OP_MUL: return multiply(b, x, y);
    case OP_DIV:
    case OP_MOD: return integer_divide(b, op, x, y, false);
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return simplify_bits(b, op, x, y);
    case OP_EQ:
    case OP_NE: return decide_equality(b, op, x, y);
    case OP_LT: return decide_at_least(b, y, x, 1);
    case OP_LE: return decide_at_least(b, y, x, 0);
    case OP_GT: return decide_at_least(b, x, y, 1);
    case OP_GE: return decide_at_least(b, x, y, 0);
    case OP_MIN:
    case OP_MAX:
        if (ir_proves_at_least(x, y, 0))
            return op == OP_MAX ? x : y;
        return ir_proves_at_least(y, x, 0) ? (op == OP_MAX ? y : x) : NULL;
    case OP_ABS: return is_non_negative(b, x) ? x : NULL;
    default: return NULL;
    }
}

IrValue *integer_convert(IrBuilder *b, Scalar to, IrValue *x)
{
    // Dropping high bits commutes with sums and with earlier conversions; adding them does so only
    // where nothing has wrapped.
    bool truncates = to != SCALAR_INDEX && scalars[to].bytes <= type_bytes(x->type);
    if (x->op == IR_CONVERT && ir_is_integer(x->args.items[0])) {
        IrValue *source = x->args.items[0];
        if (truncates ||
            (bounds_are_finite(source->bounds) && bounds_fit(source->bounds, x->type.scalar)))
            return ir_convert(b, to, source);
    }
    IrSum sum = sum_of(x), converted = {.scalar = to};
    if (sum.terms[0].atom == x || (!truncates && !bounds_fit(sum_bounds(&sum), sum.scalar)))
        return NULL;
    if (!sum_add(&converted, &(IrSum){.constant = sum.constant}, 1))
        return NULL;
    for (int i = 0; i < sum.count; i++) {
        IrSum term = sum_of(ir_convert(b, to, sum.terms[i].atom));
        if (!sum_add(&converted, &term, sum.terms[i].factor))
            return NULL;
    }
    return sum_build(b, &converted);
}
