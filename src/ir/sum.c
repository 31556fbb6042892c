// Adds up sums of multiples, builds their instructions, and proves their signs.

#include "ir/sum.h"

#include "ir/bounds.h"

// Opening up a sum loses the sharing that its author chose. That pays in the types of addresses,
// but in data only constants are gathered.
static int term_limit(Scalar scalar)
{
    return scalar == SCALAR_INDEX || scalar == SCALAR_U32 ? MAX_TERMS : 1;
}

// The number of least magnitude that is congruent in a wrapping type.
static int64_t centered(int64_t number, Scalar scalar)
{
    int unused_bits = 64 - 8 * scalars[scalar].bytes;
    return (int64_t)((uint64_t)number << unused_bits) >> unused_bits;
}

// *total += a * b
static bool accumulate(int64_t *total, int64_t a, int64_t b, Scalar scalar)
{
    int64_t product;
    bool overflows = __builtin_mul_overflow(a, b, &product);
    overflows |= __builtin_add_overflow(*total, product, total);
    *total = centered(*total, scalar);
    return scalar != SCALAR_INDEX || !overflows;
}

int64_t sum_term_multiple(IrTerm term)
{
    return product_divisor(term.factor, ir_multiple_of(term.atom));
}

static int64_t sum_multiple(const IrSum *sum)
{
    int64_t multiple = common_divisor(sum->constant, 0);
    for (int i = 0; i < sum->count; i++)
        multiple = common_divisor(multiple, sum_term_multiple(sum->terms[i]));
    return multiple;
}

IrSum sum_of_atom(IrValue *value)
{
    return (IrSum){.scalar = value->type.scalar, .count = 1, .terms = {{value, 1}}};
}

IrSum sum_of(IrValue *value)
{
    Scalar scalar = value->type.scalar;
    if (value->op == IR_CONSTANT)
        return (IrSum){.scalar = scalar, .constant = centered(value->constant.i, scalar)};
    // A sum that was declared to be a multiple stays whole, since its terms do not show it.
    if (value->sum && sum_multiple(value->sum) % ir_multiple_of(value) == 0)
        return *value->sum;
    return sum_of_atom(value);
}

static bool comes_before(const IrValue *a, const IrValue *b)
{
    return a->level != b->level ? a->level < b->level : a->id < b->id;
}

static bool add_term(IrSum *sum, IrTerm term, int64_t factor)
{
    IrTerm *at = sum->terms, *end = sum->terms + sum->count;
    while (at < end && comes_before(at->atom, term.atom))
        at++;
    if (at == end || at->atom != term.atom) {
        if (sum->count == MAX_TERMS)
            return false;
        memmove(at + 1, at, (size_t)(end++ - at) * sizeof *at);
        *at = (IrTerm){term.atom, 0};
        sum->count++;
    }
    if (!accumulate(&at->factor, term.factor, factor, sum->scalar))
        return false;
    if (at->factor == 0) {
        memmove(at, at + 1, (size_t)(end - at - 1) * sizeof *at);
        sum->count--;
    }
    return true;
}

bool sum_add(IrSum *sum, const IrSum *other, int64_t factor)
{
    for (int i = 0; i < other->count; i++)
        if (!add_term(sum, other->terms[i], factor))
            return false;
    return accumulate(&sum->constant, other->constant, factor, sum->scalar) &&
           sum->count <= term_limit(sum->scalar);
}

IrBounds sum_bounds(const IrSum *sum)
{
    IrBounds total = {sum->constant, sum->constant};
    for (const IrTerm *t = sum->terms; t < sum->terms + sum->count; t++)
        total =
            bounds_add(total, bounds_multiply(t->atom->bounds, (IrBounds){t->factor, t->factor}));
    return total;
}

bool sum_is_atom(const IrSum *sum)
{
    return sum->count == 1 && sum->terms[0].factor == 1 && sum->constant == 0;
}

bool sum_is_exact(const IrSum *sum)
{
    return sum_is_atom(sum) || bounds_fit(sum_bounds(sum), sum->scalar);
}

static IrValue *remember(IrBuilder *b, IrValue *value, const IrSum *sum)
{
    if (value->sum || value->op == IR_CONSTANT || sum_is_atom(sum))
        return value;
    value->sum = job_copy(b->job, sum, sizeof *sum);
    // The whole may be in range although a part of it wrapped.
    if (sum->scalar != SCALAR_INDEX && sum_is_exact(sum))
        value->bounds = sum_bounds(sum);
    return value;
}

static IrValue *build_term(IrBuilder *b, IrTerm term)
{
    if (term.factor == 1)
        return term.atom;
    Scalar scalar = term.atom->type.scalar;
    IrValue *product = ir_place_binary(b, OP_MUL, term.atom, ir_int(b, scalar, term.factor));
    return remember(b, product, &(IrSum){.scalar = scalar, .count = 1, .terms = {term}});
}

static bool reads_as_subtraction(int64_t number, Scalar scalar)
{
    return number < 0 && number != INT64_MIN && centered(-number, scalar) > 0;
}

IrValue *sum_build(IrBuilder *b, const IrSum *sum)
{
    Scalar scalar = sum->scalar;
    if (sum->count == 0)
        return ir_int(b, scalar, sum->constant);
    IrSum prefix = *sum;
    prefix.constant = 0;
    IrValue *total = build_term(b, sum->terms[0]);
    for (int i = 1; i < sum->count; i++) {
        IrTerm term = sum->terms[i];
        bool subtracts = reads_as_subtraction(term.factor, scalar);
        term.factor = subtracts ? -term.factor : term.factor;
        total = ir_place_binary(b, subtracts ? OP_SUB : OP_ADD, total, build_term(b, term));
        prefix.count = i + 1;
        remember(b, total, &prefix);
    }
    if (sum->constant == 0)
        return total;
    bool subtracts = reads_as_subtraction(sum->constant, scalar);
    IrValue *constant = ir_int(b, scalar, subtracts ? -sum->constant : sum->constant);
    return remember(b, ir_place_binary(b, subtracts ? OP_SUB : OP_ADD, total, constant), sum);
}

// total += factor * value, where `total` is a sum over the integers, whatever its atoms' types.
static bool add_exactly(IrSum *total, IrValue *value, int64_t factor)
{
    if (value->op == IR_CONSTANT)
        return bounds_are_finite(value->bounds) &&
               accumulate(&total->constant, value->constant.i, factor, SCALAR_INDEX);
    IrSum sum = sum_of(value);
    if (!sum_is_exact(&sum))
        sum = sum_of_atom(value);
    return sum_add(total, &sum, factor);
}

// A value that limits an atom: atom >= value + offset from below, or <= from above.
typedef struct {
    IrValue *value;
    int64_t offset;
} Limit;

static int find_limits(const IrValue *atom, bool is_from_below, Limit limits[2])
{
    IrValue *const *args = atom->args.items;
    if (atom->op == IR_FOR || (atom->op == IR_RESIDUE && !is_from_below)) {
        limits[0] = is_from_below ? (Limit){args[0], 0} : (Limit){args[1], -1};
        return 1;
    }
    if (!ir_is_math(atom, is_from_below ? OP_MAX : OP_MIN))
        return 0;
    limits[0] = (Limit){args[0], 0};
    limits[1] = (Limit){args[1], 0};
    return 2;
}

// Replaces atoms by their limits, innermost first, until the bounds decide or the tries run out.
static bool proves_non_negative(const IrSum *sum, int *tries)
{
    if (sum_bounds(sum).min >= 0)
        return true;
    for (int i = sum->count - 1; i >= 0; i--) {
        IrTerm term = sum->terms[i];
        Limit limits[2];
        int count = find_limits(term.atom, term.factor > 0, limits);
        for (const Limit *limit = limits; limit < limits + count && (*tries)-- > 0; limit++) {
            IrSum lower = *sum;
            if (add_term(&lower, term, -1) && add_exactly(&lower, limit->value, term.factor) &&
                accumulate(&lower.constant, limit->offset, term.factor, SCALAR_INDEX) &&
                proves_non_negative(&lower, tries))
                return true;
        }
    }
    return false;
}

static bool subtract_exactly(IrValue *x, IrValue *y, IrSum *difference)
{
    *difference = (IrSum){.scalar = SCALAR_INDEX};
    return add_exactly(difference, x, 1) && add_exactly(difference, y, -1);
}

bool ir_proves_at_least(IrValue *x, IrValue *y, int64_t margin)
{
    if (y->bounds.max != INT64_MAX && x->bounds.min != INT64_MIN &&
        x->bounds.min >= y->bounds.max + margin)
        return true;
    IrSum difference;
    int tries = 8;
    return subtract_exactly(x, y, &difference) &&
           accumulate(&difference.constant, margin, -1, SCALAR_INDEX) &&
           proves_non_negative(&difference, &tries);
}

bool ir_match_difference(IrValue *x, IrValue *y, int64_t *difference)
{
    IrSum sum;
    if (!subtract_exactly(x, y, &sum) || sum.count)
        return false;
    *difference = sum.constant;
    return true;
}
