// Evaluates expressions as sums of digits.

#include "analysis/network_digits.h"

#include <stdlib.h>

// Every sum stays within this many bits, so that nothing here overflows.
enum { SUM_BITS = 40 };

typedef struct {
    int64_t min, max;
} Span;

int64_t digit_weight(int radix, int place)
{
    int64_t weight = 1;
    while (place-- > 0)
        weight *= radix;
    return weight;
}

int digit_place(int radix, int64_t number)
{
    int place = 0;
    for (; number > 1 && number % radix == 0; number /= radix)
        place++;
    return number == 1 ? place : -1;
}

DigitScope digits_of_position(const Var *position, int radix, int count, uint32_t known,
                              int64_t value)
{
    DigitScope scope = {.radix = radix, .vars = {position}};
    int64_t weight = 1;
    for (int i = 0; i < count; i++, weight *= radix) {
        if (known >> i & 1)
            scope.sums[0].constant += value / weight % radix * weight;
        else
            scope.sums[0].factors[i] = weight;
    }
    return scope;
}

static Span span_of(int radix, const DigitSum *sum)
{
    Span span = {sum->constant, sum->constant};
    for (int i = 0; i < MAX_DIGITS; i++)
        *(sum->factors[i] < 0 ? &span.min : &span.max) += sum->factors[i] * (radix - 1);
    return span;
}

static uint32_t mask_of(const DigitSum *sum)
{
    uint32_t mask = 0;
    for (int i = 0; i < MAX_DIGITS; i++)
        mask |= (uint32_t)(sum->factors[i] != 0) << i;
    return mask;
}

static bool is_small(int64_t number)
{
    return number > -(INT64_C(1) << SUM_BITS) && number < INT64_C(1) << SUM_BITS;
}

static bool add_product(int64_t *total, int64_t x, int64_t factor)
{
    int64_t product;
    if (__builtin_mul_overflow(x, factor, &product) || !is_small(product))
        return false;
    *total += product;
    return true;
}

static bool add_multiple(DigitSum *total, const DigitSum *x, int64_t factor)
{
    for (int i = 0; i < MAX_DIGITS; i++)
        if (!add_product(&total->factors[i], x->factors[i], factor))
            return false;
    return add_product(&total->constant, x->constant, factor);
}

static int64_t floor_quotient(int64_t x, int64_t divisor)
{
    return x / divisor - (x % divisor < 0);
}

// Exact where the terms that the divisor does not divide never carry into the others.
static bool divide(int radix, const DigitSum *x, int64_t divisor, bool is_remainder, DigitSum *sum)
{
    if (divisor <= 0)
        return false;
    DigitSum quotient = {0}, rest = *x;
    for (int i = 0; i < MAX_DIGITS; i++) {
        if (x->factors[i] % divisor == 0) {
            quotient.factors[i] = x->factors[i] / divisor;
            rest.factors[i] = 0;
        }
    }
    Span span = span_of(radix, &rest);
    quotient.constant = floor_quotient(span.min, divisor);
    rest.constant -= quotient.constant * divisor;
    *sum = is_remainder ? rest : quotient;
    return quotient.constant == floor_quotient(span.max, divisor);
}

// A number in two's complement, each of whose bits is a constant, or a digit xor a constant.
typedef struct {
    int64_t constant;
    int digits[SUM_BITS]; // counted from 1; 0 for none
} Bits;

static bool bits_of(const DigitSum *sum, Bits *bits)
{
    int64_t variable = 0, flipped = 0;
    *bits = (Bits){0};
    for (int i = 0; i < MAX_DIGITS; i++) {
        int64_t bit = llabs(sum->factors[i]);
        if (!bit)
            continue;
        if (bit & (bit - 1) || variable & bit || !is_small(bit))
            return false;
        variable |= bit;
        flipped |= sum->factors[i] < 0 ? bit : 0;
        bits->digits[__builtin_ctzll((uint64_t)bit)] = i + 1;
    }
    bits->constant = sum->constant;
    return ((sum->constant - flipped) & variable) == 0;
}

static int64_t apply_bitwise(Op op, int64_t x, int64_t y)
{
    return op == OP_AND ? x & y : op == OP_OR ? x | y : x ^ y;
}

static bool combine_bits(Op op, const DigitSum *x, const DigitSum *y, DigitSum *sum)
{
    Bits a, b;
    if (!bits_of(x, &a) || !bits_of(y, &b))
        return false;
    sum->constant = apply_bitwise(op, a.constant, b.constant);
    for (int place = 0; place < SUM_BITS; place++) {
        int first = a.digits[place], second = b.digits[place];
        if (first && second && first != second)
            return false;
        if (!first && !second)
            continue;
        int64_t bit = INT64_C(1) << place;
        int64_t when_set =
            apply_bitwise(op, a.constant ^ (first ? bit : 0), b.constant ^ (second ? bit : 0));
        sum->factors[(first | second) - 1] += (when_set & bit) - (sum->constant & bit);
    }
    return true;
}

static bool compare(int radix, Op op, const DigitSum *x, const DigitSum *y, DigitSum *sum)
{
    DigitSum gap = *x;
    if (!add_multiple(&gap, y, -1))
        return false;
    Span span = span_of(radix, &gap);
    if ((op == OP_EQ || op == OP_NE) && span.min < 0 && span.max > 0)
        return false;
    Value at_min = value_apply(op, SCALAR_I64, (Value[]){{.i = span.min}, {.i = 0}});
    Value at_max = value_apply(op, SCALAR_I64, (Value[]){{.i = span.max}, {.i = 0}});
    sum->constant = at_min.i;
    return at_min.i == at_max.i;
}

static bool choose_extreme(int radix, Op op, const DigitSum *x, const DigitSum *y, DigitSum *sum)
{
    DigitSum is_less = {0};
    if (!compare(radix, OP_LE, x, y, &is_less) && !compare(radix, OP_LT, x, y, &is_less))
        return false;
    *sum = is_less.constant == (op == OP_MIN) ? *x : *y;
    return true;
}

static bool apply(int radix, Op op, const DigitSum *x, const DigitSum *y, DigitSum *sum)
{
    bool is_constant = !mask_of(y);
    bool is_shift = is_constant && y->constant >= 0 && y->constant < SUM_BITS;
    switch (op) {
    case OP_ADD:
    case OP_SUB: return add_multiple(sum, x, 1) && add_multiple(sum, y, op == OP_ADD ? 1 : -1);
    case OP_NEG: return add_multiple(sum, x, -1);
    case OP_NOT:
    case OP_COMPLEMENT: sum->constant = op == OP_NOT ? 1 : -1; return add_multiple(sum, x, -1);
    case OP_MUL:
        return is_constant ? add_multiple(sum, x, y->constant)
                           : !mask_of(x) && add_multiple(sum, y, x->constant);
    case OP_DIV:
    case OP_MOD: return is_constant && divide(radix, x, y->constant, op == OP_MOD, sum);
    case OP_SHL: return is_shift && add_multiple(sum, x, INT64_C(1) << y->constant);
    case OP_SHR: return is_shift && divide(radix, x, INT64_C(1) << y->constant, false, sum);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return (radix == 2 || (is_constant && !mask_of(x))) && combine_bits(op, x, y, sum);
    case OP_MIN:
    case OP_MAX: return choose_extreme(radix, op, x, y, sum);
    default: return op >= OP_EQ && op <= OP_GE && compare(radix, op, x, y, sum);
    }
}

static bool evaluate_node(const DigitScope *scope, const Expr *expr, DigitSum *sum)
{
    const Expr *const *args = expr->args.items;
    DigitSum x, y;
    switch (expr->kind) {
    case EXPR_CONSTANT: sum->constant = expr->constant.i; return is_small(sum->constant);
    case EXPR_VAR:
        for (int i = 0; i < MAX_DIGIT_VARS; i++) {
            if (scope->vars[i] == expr->var) {
                *sum = scope->sums[i];
                return true;
            }
        }
        return false;
    case EXPR_CAST: return digits_evaluate(scope, args[0], sum);
    case EXPR_SELECT:
        return digits_evaluate(scope, args[0], &x) && !mask_of(&x) &&
               digits_evaluate(scope, args[x.constant ? 1 : 2], sum);
    case EXPR_OP:
        if (!digits_evaluate(scope, args[0], &x))
            return false;
        y = x;
        return (expr->args.count == 1 || digits_evaluate(scope, args[1], &y)) &&
               apply(scope->radix, expr->op, &x, &y, sum);
    default: return false;
    }
}

static bool is_held(int64_t number, Scalar scalar)
{
    return is_small(number) && (number >= 0 || scalars[scalar].class == CLASS_SIGNED) &&
           value_from_int(number, scalar).i == number;
}

bool digits_evaluate(const DigitScope *scope, const Expr *expr, DigitSum *sum)
{
    Scalar scalar = expr->type.scalar;
    *sum = (DigitSum){0};
    if (expr->type.lanes > 1 || !(scalar_is_integer(scalar) || scalar == SCALAR_BOOL) ||
        !evaluate_node(scope, expr, sum))
        return false;
    Span span = span_of(scope->radix, sum);
    return is_held(span.min, scalar) && is_held(span.max, scalar);
}

typedef struct {
    Job *job;
    const DigitScope *scope;
    uint32_t used;
} Visit;

static const Expr *fold_node(const Expr *node, void *data)
{
    Visit *visit = data;
    DigitSum sum;
    if (node->kind == EXPR_CONSTANT || !digits_evaluate(visit->scope, node, &sum) || mask_of(&sum))
        return NULL;
    return expr_constant(visit->job, node->type.scalar, (Value){.i = sum.constant});
}

const Expr *digits_fold(Job *job, const DigitScope *scope, const Expr *expr)
{
    return expr_rewrite(job, expr, fold_node, &(Visit){.job = job, .scope = scope});
}

static bool note_digits(const Expr *node, void *data)
{
    Visit *visit = data;
    DigitSum sum;
    if (!digits_evaluate(visit->scope, node, &sum))
        return true;
    visit->used |= mask_of(&sum);
    return false;
}

uint32_t digits_used(const DigitScope *scope, const Expr *expr)
{
    Visit visit = {.scope = scope};
    expr_walk(expr, note_digits, &visit);
    return visit.used;
}
