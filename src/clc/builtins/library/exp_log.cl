// Exponentials, logarithms, powers and roots.

#include "exp_log.h"

BUILTIN T exp(T x)
{
    x = within(x, EXP_LIMIT);
    T rounded = fma(x, LOG2E, ROUNDER);
    T n = rounded - ROUNDER;
    T r = fma(n, -LN2_2, fma(n, -LN2, x));
    return scale(fma(fma(POLYNOMIAL(r, EXP_TERMS), r, 1), r, 1), bits_of(rounded));
}

BUILTIN T exp2(T x)
{
    x = within(x, EXP2_LIMIT);
    T rounded = x + ROUNDER;
    T r = x - (rounded - ROUNDER);
    return scale(fma(POLYNOMIAL(r, EXP2_TERMS), r, 1), bits_of(rounded));
}

BUILTIN T exp10(T x)
{
    return exp_pair(pair_times(PAIR_OF(LN10), x), 0);
}

// Half of the result is formed first, since 2^exponent may overflow where the result does not.
BUILTIN T expm1(T x)
{
    T limited = at_most(at_least(x, -(FRACTION_BITS + 4) * LN2), (BIAS + 1.25f) * LN2);
    ExpParts parts = exp_parts((Pair){limited, -0.0f});
    T half_power = from_bits((parts.exponent + BIAS - 1) << FRACTION_BITS);
    T result = 2 * fma(half_power, parts.tail, fma(half_power, parts.head, half_power - 0.5f));
    return fabs(x) < power_of_two(-FRACTION_BITS - 1) ? x : result;
}

BUILTIN T log(T x)
{
    LogParts parts = log_parts(x);
    return fma(parts.exponent, LN2, log_tail(parts.fraction, parts.fraction));
}

BUILTIN T log2(T x)
{
    LogParts parts = log_parts(x);
    return fma(log_tail(parts.fraction, parts.fraction), LOG2E, parts.exponent);
}

// In pairs, so that powers of ten give whole numbers.
BUILTIN T log10(T x)
{
    return log_or_special(x, rounded_product(log_pair(x), PAIR_OF(LOG10E)));
}

BUILTIN T log1p(T x)
{
    Pair sum = exact_sum(1, x);
    LogParts parts = log_parts_of_normal(sum.high);
    T small =
        log_tail(parts.fraction, fma(parts.exponent, LN2_2, approximate_divide(sum.low, sum.high)));
    T result = log_or_special(sum.high, fma(parts.exponent, LN2, parts.fraction + small));
    return sum.high == 1 ? x : result;
}

// Its special cases are those of the logarithm, the product and the exponential.
BUILTIN T powr(T x, T y)
{
    return exp_pair(pair_times(log_pair(x), y), 0);
}

INLINE T special_power(T x, T y, T magnitude)
{
    bool whole = trunc(y) == y, even = trunc(y * 0.5f) == y * 0.5f;
    bool finite_negative = x < 0 && x > -INF, infinite_power = fabs(y) == INF;
    T result = flip_sign(magnitude, whole && !even ? bits_of(x) : 0);
    result = finite_negative && !whole ? NOT_A_NUMBER : result;
    bool is_one = (x == 1) | (y == 0) | ((x == -1) & infinite_power);
    return is_one ? 1 : result;
}

BUILTIN T pow(T x, T y)
{
    T result = powr(fabs(x), y);
    bool usual_base = is_positive_normal(x), usual_power = is_finite(y);
    if (rarely(!(usual_base & usual_power)))
        result = special_power(x, y, result);
    return result;
}

INLINE Pair pair_of_integer(int n)
{
    return ordered_sum(n & ~255, n & 255);
}

// |x|^y, with the sign of x if n is odd.
INLINE T signed_power(T x, Pair y, int n)
{
    T magnitude = exp_pair(pair_multiply(log_pair(fabs(x)), y), 0);
    return flip_sign(magnitude, n & 1 ? bits_of(x) : 0);
}

BUILTIN T pown(T x, int n)
{
    T result = signed_power(x, pair_of_integer(n), n);
    return n == 0 ? 1 : result;
}

BUILTIN T rootn(T x, int n)
{
    Pair degree = pair_of_integer(n);
    T inverse = 1 / degree.high;
    T residue = fma(-inverse, degree.low, fma(-inverse, degree.high, 1));
    T result = signed_power(x, (Pair){inverse, residue * inverse}, n);
    return n == 0 || (x < 0 && !(n & 1)) ? NOT_A_NUMBER : result;
}

BUILTIN T cbrt(T x)
{
    return rootn(x, 3);
}

BUILTIN T rsqrt(T x)
{
    return 1 / sqrt(x);
}

BUILTIN T hypot(T x, T y)
{
    T larger = fmax(fabs(x), fabs(y));
    int shift = larger > power_of_two(BIAS / 3) ? -3 * BIAS / 4 : 0;
    shift = larger < power_of_two(-BIAS / 3) ? 3 * BIAS / 4 : shift;
    x *= power_of_two(shift);
    y *= power_of_two(shift);
    T result = approximate_sqrt(fma(x, x, y * y)) * power_of_two(-shift);
    return larger == INF ? INF : result;
}
