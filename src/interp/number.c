// Carries an error bound through each operation.
//
// The bound is the classical one: the operands' bounds times the slopes, plus the most that the
// operation itself may add. Through a long recurrence, such as a factorisation, that grows
// exponentially while real errors cancel. So it is capped at a multiple of the errors of a few
// imagined runs, in which every operation is off by a usual amount with a random sign.

#include "interp/number.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

// Imagined errors are some four times real ones. That a real error exceeds this multiple of all
// seven random ones has a chance near 1e-11.
static const double DRIFT_MARGIN = 16;

typedef struct {
    double unit; // the largest relative error of one rounding
    double least_normal, largest;
} Format;

static Format format_of(Scalar scalar)
{
    switch (scalar_real(scalar)) {
    case SCALAR_F16: return (Format){0x1p-11, 0x1p-14, 65504};
    case SCALAR_BF16: return (Format){0x1p-8, FLT_MIN, 0x1.fep127};
    case SCALAR_F32: return (Format){0x1p-24, FLT_MIN, FLT_MAX};
    default: return (Format){0x1p-52, DBL_MIN, DBL_MAX}; // twice: the ideal is rounded as well
    }
}

// 16-bit types compute in f32, and round again.
static double working_unit(Scalar scalar)
{
    return scalars[scalar].bytes == 2 ? 0x1p-24 : format_of(scalar).unit;
}

static double underflow_of(const Contract *contract, Scalar scalar)
{
    Format format = format_of(scalar);
    return format.least_normal * (contract->math == MATH_FAST ? 1 : 2 * format.unit);
}

static bool is_inexact(Scalar scalar)
{
    return scalar_is_float(scalar) || scalar_is_complex(scalar);
}

static Scalar ideal_type(Scalar scalar)
{
    return scalar_is_complex(scalar) ? SCALAR_C128 : SCALAR_F64;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static double magnitude(Value value)
{
    return value.im == 0 ? fabs(value.re) : hypot(value.re, value.im);
}

static bool is_finite(Value value)
{
    return isfinite(value.re) && isfinite(value.im);
}

static double part_distance(double a, double b)
{
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

// Infinities and NaNs are at no distance from their like, and infinitely far from all else.
static double distance(Value a, Value b)
{
    return magnitude((Value){.re = part_distance(a.re, b.re), .im = part_distance(a.im, b.im)});
}

static double integer_distance(Value a, Value b, Scalar scalar)
{
    bool is_less = scalars[scalar].class == CLASS_SIGNED ? a.i < b.i : a.u < b.u;
    return (double)(is_less ? b.u - a.u : a.u - b.u);
}

static double gap_between(const Number *a, const Number *b, Scalar scalar)
{
    return is_inexact(scalar) ? distance(a->ideal, b->ideal)
                              : integer_distance(a->value, b->value, scalar);
}

Contract contract_new(MathMode math)
{
    return (Contract){.math = math, .random = 0x9e3779b97f4a7c15};
}

// What one operation does to errors.
typedef struct {
    struct {
        const Number *operand;
        double slope[2][2]; // of the result's real and imaginary parts, by the operand's
    } inputs[MAX_OPERANDS];
    int input_count;
    double carried; // the bound that follows from the operands' bounds
    double worst;   // the most that the operation adds to it
    double usual;   // and what it is likely to add
} Effect;

// What reordering may cost a sum.
static double reorder_bound(const Number *number, Scalar scalar)
{
    return number->additions * working_unit(scalar) * number->mass;
}

// An operand that the result follows as if multiplied by `factor`.
static void add_input(Effect *effect, const Number *operand, Value factor)
{
    if (operand->radius == 0)
        return;
    effect->inputs[effect->input_count].operand = operand;
    double(*slope)[2] = effect->inputs[effect->input_count++].slope;
    slope[0][0] = slope[1][1] = factor.re;
    slope[1][0] = factor.im;
    slope[0][1] = -factor.im;
    effect->carried += magnitude(factor) * operand->radius;
}

// Once a sum is put to use, the imagined runs take on enough error for the cap to keep its bound.
static void end_sum(Effect *effect, const Number *operand, Scalar scalar, double gain)
{
    effect->usual += gain * reorder_bound(operand, scalar) / DRIFT_MARGIN;
}

static void add_rounding(const Contract *contract, Effect *effect, Scalar scalar, Value ideal,
                         double relative)
{
    double error = relative * (magnitude(ideal) + effect->carried);
    double underflow = underflow_of(contract, scalar);
    effect->worst += error + underflow;
    effect->usual += larger(error / 4, format_of(scalar).unit * magnitude(ideal)) + underflow;
}

static uint64_t next_random(Contract *contract)
{
    contract->random = contract->random * 6364136223846793005 + 1442695040888963407;
    uint64_t bits = (contract->random ^ contract->random >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

// Returns the largest drift. The first run always errs away from zero, as real rounding can when
// the data repeat; the others err uniformly, with a variance of `usual` squared.
static double imagine_runs(Contract *contract, const Effect *effect, Scalar scalar, Number *result)
{
    int parts = scalar_is_complex(scalar) ? 2 : 1;
    float noise = (float)(effect->usual / result->radius), largest = 0;
    for (int part = 0; part < 2; part++) {
        float *drift = result->drift[part];
        uint64_t bits = part < parts ? next_random(contract) : 0;
        for (int n = 0; n < DRIFT_COUNT; n++)
            drift[n] = noise / 74 * (float)(int8_t)(bits >> 8 * n);
        if (part == parts)
            break;
        drift[0] = (part ? result->ideal.im : result->ideal.re) < 0 ? -noise : noise;
        for (int in = 0; in < effect->input_count; in++) {
            const Number *operand = effect->inputs[in].operand;
            const double *slope = effect->inputs[in].slope[part];
            float by_re = (float)(slope[0] * operand->radius / result->radius);
            float by_im = (float)(slope[1] * operand->radius / result->radius);
            for (int n = 0; n < DRIFT_COUNT; n++)
                drift[n] += by_re * operand->drift[0][n] + by_im * operand->drift[1][n];
        }
        for (int n = 0; n < DRIFT_COUNT; n++)
            largest = fabsf(drift[n]) > largest ? fabsf(drift[n]) : largest;
    }
    return largest * result->radius;
}

// A result is infinite if all that is near its ideal overflows, and unknown if only some does.
static void settle_overflow(Scalar scalar, Number *result)
{
    Format format = format_of(scalar);
    bool is_sure = !is_finite(result->ideal)
                       ? distance(result->ideal, result->value) == 0 && !isinf(result->radius)
                       : isinf(result->value.re) && magnitude(result->ideal) - result->radius >
                                                        format.largest * (1 + format.unit);
    if (is_finite(result->ideal))
        result->mass = DBL_MAX;
    result->ideal = result->value;
    result->radius = is_sure && !scalar_is_complex(scalar) ? 0 : INFINITY;
}

// Sets the radius and the drifts of a result that has its value and its ideal.
static void settle(Contract *contract, const Effect *effect, Scalar scalar, Number *result)
{
    result->radius =
        is_finite(result->ideal) || isinf(effect->carried) ? effect->carried + effect->worst : 0;
    if (isnan(result->radius))
        result->radius = INFINITY;
    if (!is_finite(result->value) ||
        !(magnitude(result->ideal) + result->radius <= format_of(scalar).largest)) {
        settle_overflow(scalar, result);
        return;
    }
    double own_error = distance(result->value, result->ideal);
    result->radius = larger(result->radius, own_error);
    if (result->radius == 0)
        return;

    double cap = DRIFT_MARGIN * larger(imagine_runs(contract, effect, scalar, result), own_error) +
                 reorder_bound(result, scalar) + effect->worst;
    if (cap < result->radius && cap > 0) {
        float growth = (float)fmin(result->radius / cap, FLT_MAX);
        for (int part = 0; part < 2; part++)
            for (int n = 0; n < DRIFT_COUNT; n++)
                result->drift[part][n] *= growth;
        result->radius = cap;
    }
}

static double finite_magnitude(const Number *number)
{
    return is_finite(number->ideal) ? magnitude(number->ideal) : 0;
}

// The operand that is the longer sum goes on, and the other is one more term of it. A sum of n
// additions may be off by n * u * sum|terms|, whether it is written with `sum` or as a recurrence.
static void track_addition(Contract *contract, Op op, Scalar scalar, const Number *operands,
                           Number *result)
{
    bool is_second_longer = operands[1].additions > operands[0].additions;
    const Number *sum = &operands[is_second_longer], *term = &operands[!is_second_longer];
    double unit = format_of(scalar).unit, term_size = finite_magnitude(term);
    Effect effect = {0};
    add_input(&effect, &operands[0], (Value){.re = 1});
    add_input(&effect, &operands[1], (Value){.re = op == OP_ADD ? 1 : -1});
    effect.usual = unit * (magnitude(result->ideal) + term_size);
    effect.worst = unit * effect.carried;
    if (contract->math == MATH_FAST)
        add_rounding(contract, &effect, scalar, result->ideal, 0);

    // Another order of a 16-bit sum gets the written order's bound and no more, since
    // n * u is past 1 at a few hundred terms.
    if (contract->math == MATH_STRICT || scalars[scalar].bytes == 2)
        effect.worst += effect.usual + (sum->additions ? 0 : unit * finite_magnitude(sum));
    if (contract->math != MATH_STRICT) {
        result->additions = sum->additions + 1;
        result->mass = larger(sum->mass, finite_magnitude(sum)) +
                       (is_finite(term->ideal) ? term_size : term->mass);
        effect.worst += reorder_bound(result, scalar) - reorder_bound(sum, scalar);
        end_sum(&effect, term, scalar, 1);
    }
    if (result->mass >= format_of(scalar).largest) // some order overflows
        result->radius = INFINITY;
    else
        settle(contract, &effect, scalar, result);
}

// The relative error that an operation other than an addition may have.
static double allowance_of(const Contract *contract, Op op, Scalar scalar)
{
    double unit = working_unit(scalar),
           last = scalars[scalar].bytes == 2 ? format_of(scalar).unit : 0;
    bool is_rough = contract->math == MATH_FAST && scalar_real(scalar) != SCALAR_F64;
    switch (op) {
    case OP_ABS: return scalar_is_complex(scalar) ? 8 * unit : 0;
    case OP_NEG:
    case OP_MIN:
    case OP_MAX:
    case OP_RE:
    case OP_IM:
    case OP_CONJ:
    case OP_COMPLEX:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_TRUNC:
    case OP_ROUND:
    case OP_RINT:
    case OP_FMOD:
    case OP_REMAINDER:
    case OP_COPYSIGN: return 0;
    case OP_MUL: // the 8 of a contraction's K + 8; TF32 cuts both factors to 10 bits
    case OP_DIV:
    case OP_MOD:
    case OP_FDIM:
    case OP_SQRT: return last + (is_rough ? 0x1p-9 : 0) + 8 * unit;
    case OP_TGAMMA:
    case OP_LGAMMA: return last + (is_rough ? 0x1p-10 : 32 * unit);
    default: return last + (is_rough ? 0x1p-10 : 12 * unit); // six units in the last place
    }
}

// Whether `strict` fixes every bit of the result.
static bool is_reproducible(const Contract *contract, Op op, Scalar scalar)
{
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_DIV || op == OP_FMA ||
           op == OP_SQRT || op == OP_MOD || op == OP_FDIM ||
           allowance_of(contract, op, scalar) == 0;
}

// Whether a function may do, between the ends of its operands' ranges, what the ends do not show.
static bool hides_extremes(Op op, const Number *operands)
{
    const Number *a = &operands[0], *b = &operands[ops[op].operand_count - 1];
    switch (op) {
    case OP_DIV: return 2 * b->radius > magnitude(b->ideal);
    case OP_POW: return b->ideal.re < 0 && 2 * a->radius > magnitude(a->ideal);
    case OP_MOD:
    case OP_FMOD:
    case OP_REMAINDER:
        return 4 * (a->radius + b->radius * fabs(a->ideal.re / b->ideal.re)) > fabs(b->ideal.re);
    case OP_TAN: return 2 * a->radius > fabs(cos(a->ideal.re));
    case OP_TGAMMA:
    case OP_LGAMMA: return a->ideal.re < 1 && 2 * a->radius > fabs(remainder(a->ideal.re, 1));
    case OP_SIN:
    case OP_COS: return a->radius > 0.5;
    case OP_EXP: return a->ideal.im != 0 && a->radius > 0.5;
    default: return false;
    }
}

// Finds how any function follows one operand, from its values at the ends of that operand's range.
// What a slope does not account for, such as the jump of `floor`, is an error like any other.
static void probe_operand(Op op, Scalar scalar, const Number *operands, int which, Value ideal,
                          Effect *effect)
{
    const Number *operand = &operands[which];
    double radius = operand->radius, reach = 0;
    Value at[MAX_OPERANDS];
    for (int n = 0; n < ops[op].operand_count; n++)
        at[n] = operands[n].ideal;
    add_input(effect, operand, (Value){0});

    for (int part = 0; part <= scalar_is_complex(scalar); part++) {
        Value ends[2];
        for (int end = 0; end < 2; end++) {
            at[which] = operand->ideal;
            *(part ? &at[which].im : &at[which].re) += end ? radius : -radius;
            ends[end] = value_apply(op, ideal_type(scalar), at);
        }
        double(*slope)[2] = effect->inputs[effect->input_count - 1].slope;
        slope[0][part] = (ends[1].re - ends[0].re) / (2 * radius);
        slope[1][part] = (ends[1].im - ends[0].im) / (2 * radius);
        double furthest = larger(distance(ends[0], ideal), distance(ends[1], ideal));
        effect->usual += fabs(furthest - distance(ends[0], ends[1]) / 2);
        reach = hypot(reach, furthest);
    }
    // The second of two inexact operands may move while the first does.
    effect->carried += effect->carried > 0 && op != OP_MIN && op != OP_MAX ? 2 * reach : reach;
    end_sum(effect, operand, scalar, reach / radius);
}

static void track_function(Contract *contract, Op op, Scalar scalar, const Number *operands,
                           Number *result)
{
    Scalar gives = op_result_type(op, type_of(scalar, 1)).scalar;
    Effect effect = {0};
    if (op == OP_MUL && is_finite(result->ideal)) {
        for (int n = 0; n < 2; n++) {
            add_input(&effect, &operands[n], operands[!n].ideal);
            end_sum(&effect, &operands[n], scalar, magnitude(operands[!n].ideal));
        }
        effect.carried += operands[0].radius * operands[1].radius;
        effect.usual += operands[0].radius * operands[1].radius / DRIFT_MARGIN;
        if (effect.carried == 0 &&
            (magnitude(operands[0].ideal) == 0 || magnitude(operands[1].ideal) == 0))
            return;
    } else {
        for (int n = 0; n < ops[op].operand_count; n++)
            if (operands[n].radius > 0)
                probe_operand(op, scalar, operands, n, result->ideal, &effect);
        if (hides_extremes(op, operands))
            effect.carried = INFINITY;
    }

    double allowance = allowance_of(contract, op, scalar);
    if (allowance > 0)
        add_rounding(contract, &effect, gives, result->ideal, allowance);
    // These are accurate near their zeros only in absolute terms.
    bool is_approximate = contract->math == MATH_FAST && !is_reproducible(contract, op, scalar);
    if (op == OP_LGAMMA || is_approximate)
        effect.worst += 32 * working_unit(scalar) * (1 + finite_magnitude(&operands[0]));
    settle(contract, &effect, gives, result);

    // An overflow that f64 shares with its ideal; a fused addition may still undo it.
    if (op == OP_MUL && !is_finite(result->ideal) && is_finite(operands[0].ideal) &&
        is_finite(operands[1].ideal))
        result->mass = DBL_MAX;
}

// An integer that may have wrapped may be anything.
static void set_integer_radius(Number *result, Scalar scalar, double radius)
{
    if (scalar == SCALAR_BOOL || radius == 0) {
        result->radius = radius > 0;
        return;
    }
    double room = fmin(integer_distance(result->value, value_identity(OP_MIN, scalar), scalar),
                       integer_distance(result->value, value_identity(OP_MAX, scalar), scalar));
    result->radius = radius <= room ? radius : INFINITY;
}

static void track_discrete(Op op, Scalar scalar, const Number *operands, Number *result)
{
    const Number *a = &operands[0], *b = &operands[ops[op].operand_count - 1];
    double both = a->radius + b->radius, radius = INFINITY;
    if (ops[op].gives == GIVES_BOOL)
        radius = a == b ? isinf(both) : gap_between(a, b, scalar) <= both;
    else if (op == OP_ADD || op == OP_SUB)
        radius = both;
    else if (op == OP_MIN || op == OP_MAX || op == OP_NEG || op == OP_ABS)
        radius = larger(a->radius, b->radius);
    set_integer_radius(result, op_result_type(op, type_of(scalar, 1)).scalar, radius);
}

void number_set_input(const Contract *contract, Number *number, Scalar scalar, Value value)
{
    number_set_exact(number, value);
    if (contract->math != MATH_FAST || !is_inexact(scalar) ||
        !(magnitude(value) < format_of(scalar).least_normal))
        return;
    number->radius = magnitude(value); // it may be flushed to zero
    for (int n = 0; n < DRIFT_COUNT; n++)
        number->drift[0][n] = number->drift[1][n] = 1;
}

void number_apply(Contract *contract, Op op, Scalar scalar, const Number *operands, Number *result)
{
    Value values[MAX_OPERANDS] = {0}, ideals[MAX_OPERANDS];
    double widest = 0;
    for (int n = 0; n < ops[op].operand_count; n++) {
        values[n] = operands[n].value;
        widest = larger(widest, operands[n].radius);
    }
    Value value = value_apply(op, scalar, values);
    number_set_exact(result, value);
    if (!is_inexact(scalar) || ops[op].gives == GIVES_BOOL) {
        if (widest > 0)
            track_discrete(op, scalar, operands, result);
        return;
    }
    if (widest == 0 && contract->math == MATH_STRICT && is_reproducible(contract, op, scalar))
        return;

    for (int n = 0; n < ops[op].operand_count; n++)
        ideals[n] = operands[n].ideal;
    result->ideal = value_apply(op, ideal_type(scalar), ideals);
    if (isinf(widest)) {
        result->radius = INFINITY;
    } else if (op == OP_FMA) {
        Number terms[2] = {operands[2]};
        number_apply(contract, OP_MUL, scalar, operands, &terms[1]);
        track_addition(contract, OP_ADD, scalar, terms, result);
    } else if (op == OP_ADD || op == OP_SUB) {
        track_addition(contract, op, scalar, operands, result);
    } else {
        track_function(contract, op, scalar, operands, result);
    }
}

// The furthest that the ends of a float's range convert from where its value does.
static double conversion_radius(const Number *operand, Scalar to, Value converted)
{
    if (to == SCALAR_BOOL || isinf(operand->radius))
        return magnitude(operand->ideal) > operand->radius ? 0 : INFINITY;
    Value low = value_from_double(operand->ideal.re - operand->radius, to);
    Value high = value_from_double(operand->ideal.re + operand->radius, to);
    return larger(integer_distance(low, converted, to), integer_distance(high, converted, to));
}

void number_convert(Contract *contract, const Number *operand, Scalar from, Scalar to,
                    Number *result)
{
    number_set_exact(result, value_convert(operand->value, from, to));
    if (is_inexact(from) && !is_finite(operand->value))
        result->mass = operand->mass;
    if (operand->radius == 0)
        return;
    if (!is_inexact(to)) {
        if (is_inexact(from))
            result->radius = conversion_radius(operand, to, result->value);
        else
            set_integer_radius(result, to, operand->radius);
        return;
    }

    Effect effect = {0};
    if (is_inexact(from)) {
        result->ideal = value_convert(operand->ideal, ideal_type(from), ideal_type(to));
        add_input(&effect, operand, (Value){.re = 1});
        end_sum(&effect, operand, from, 1);
    } else {
        effect.worst = effect.usual = operand->radius;
    }
    add_rounding(contract, &effect, to, result->ideal, format_of(to).unit);
    settle(contract, &effect, to, result);
}

void number_cover(Contract *contract, Number *number, const Number *other, Scalar scalar)
{
    double reach = gap_between(number, other, scalar) + other->radius;
    if (reach <= number->radius)
        return;
    if (!is_inexact(scalar) || isinf(reach)) {
        number->radius = reach;
        return;
    }
    Number before = *number;
    Effect effect = {.worst = reach - before.radius, .usual = reach - before.radius};
    add_input(&effect, &before, (Value){.re = 1});
    settle(contract, &effect, scalar, number);
}

static bool has_same_zeros(Value a, Value b)
{
    return (a.re != 0 || !signbit(a.re) == !signbit(b.re)) &&
           (a.im != 0 || !signbit(a.im) == !signbit(b.im));
}

double number_judge(const Contract *contract, const Number *expected, Scalar scalar, Value result)
{
    if (isinf(expected->radius))
        return 0;
    double error = is_inexact(scalar) ? distance(result, expected->ideal)
                                      : integer_distance(result, expected->value, scalar);
    if (expected->radius > 0) // a jump lands on the very edge, and the radius too was rounded
        return error / expected->radius * (1 - 0x1p-40);
    if (contract->math == MATH_STRICT && is_inexact(scalar) &&
        !has_same_zeros(expected->value, result))
        return INFINITY;
    bool is_excused =
        contract->math == MATH_FAST && is_inexact(scalar) && !is_finite(expected->ideal);
    return error == 0 || is_excused ? 0 : INFINITY;
}
