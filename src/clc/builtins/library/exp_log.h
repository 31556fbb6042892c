// The steps of the exponential and the logarithm, which powers and other functions share.

#pragma once

#include "constants.h"
#include "pair.h"

// Past this, exp2 is 0 or infinite, and `scale` still takes the exponent.
#define EXP2_LIMIT ((T)(BIAS + FRACTION_BITS + 4))
#define EXP_LIMIT (EXP2_LIMIT * LN2)

// exp(x) = 2^exponent * (1 + head + tail), with `exponent` as `scale` takes it.
typedef struct {
    Bits exponent;
    T head, tail;
} ExpParts;

// For x within EXP_LIMIT.
INLINE ExpParts exp_parts(Pair x)
{
    T rounded = fma(x.high, LOG2E, ROUNDER);
    T n = rounded - ROUNDER;
    T head = fma(n, -LN2, x.high);
    T rest = fma(n, -LN2_2, x.low);
    T r = head + rest;
    return (ExpParts){bits_of(rounded), head, fma(r * r, POLYNOMIAL(r, EXP_TERMS), rest)};
}

// exp(x) * 2^shift, so near to correct rounding that results which T can hold come out exact.
INLINE T exp_pair(Pair x, int shift)
{
    T high = within(x.high, EXP_LIMIT);
    ExpParts parts = exp_parts((Pair){high, high == x.high ? x.low : 0});
    Pair sum = ordered_sum(1, parts.head);
    return scale(sum.high + (sum.low + parts.tail), parts.exponent + shift);
}

// The logarithm of x in any base, given its value for a positive, finite x.
INLINE T log_or_special(T x, T usual)
{
    T special = x < 0 ? NOT_A_NUMBER : x;
    special = x == 0 ? -INF : special;
    return x > 0 && x < INF ? usual : special;
}

// x = 2^exponent * (1 + fraction), with 1 + fraction within a factor of sqrt(2) of 1.
typedef struct {
    T exponent, fraction;
} LogParts;

INLINE LogParts log_parts_of_normal(T x)
{
    Bits lowest = bits_of((T)M_SQRT1_2);
    Bits above = bits_of(x) - lowest;
    int exponent = (int)((Signed)above >> FRACTION_BITS);
    return (LogParts){exponent, from_bits((above & FRACTION_MASK) + lowest) - 1};
}

// Where the logarithm is infinite or NaN, so is the exponent.
INLINE LogParts log_parts(T x)
{
    LogParts parts = log_parts_of_normal(x);
    if (rarely(!is_positive_normal(x))) {
        parts = log_parts_of_normal(x * power_of_two(FRACTION_BITS));
        parts.exponent = log_or_special(x, parts.exponent - FRACTION_BITS);
    }
    return parts;
}

// log(1 + f) - f + addend, for the fraction of LogParts.
INLINE T log_tail(T f, T addend)
{
#if BITS == 32
    return fma(f * f, POLYNOMIAL(f, LOG_TERMS), addend);
#else
    // A division saves a dozen terms: log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    T s = f / (2 + f);
    T z = s * s;
    return fma(s, fma(z, fma(z, POLYNOMIAL(z, ATANH_TERMS), TWO_THIRDS), -f), addend);
#endif
}

// 2 atanh(s) - 2 s. pow multiplies its error by as much as EXP_LIMIT, which for double is too much
// to leave it in working precision.
INLINE Pair atanh_tail(T s)
{
    Pair z = exact_product(s, s);
    T higher = POLYNOMIAL(z.high, ATANH_TERMS);
    if (BITS == 32)
        return (Pair){z.high * s * fma(z.high, higher, TWO_THIRDS), -0.0f};
    Pair factor = ordered_sum(TWO_THIRDS, fma(z.high, higher, TWO_THIRDS_2));
    return pair_multiply(pair_times(z, s), factor);
}

// `low` is NaN where `high` is infinite.
INLINE Pair log_pair(T x)
{
    LogParts parts = log_parts(x);
    T f = parts.fraction;
    Pair divisor = ordered_sum(2, f);
    T inverse = approximate_divide(1, divisor.high);
    T s = f * inverse;
    T s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) * inverse;

    Pair tail = atanh_tail(s);
    Pair fraction = ordered_sum(s + s, tail.high);
    Pair whole = pair_times(PAIR_OF(LN2), parts.exponent);
    Pair sum = ordered_sum(whole.high, fraction.high);
    T low = fma(s_low, fma(s + s, s, 2), fraction.low + tail.low) + (whole.low + sum.low);
    return (Pair){sum.high, low};
}
