// The error function and the gamma function.

#include "exp_log.h"

INLINE T erf_near_zero(T x)
{
    return copysign(fma(x, POLYNOMIAL(x * x, ERF_TERMS), x), x);
}

// Of |x|.
INLINE T erfc_of_magnitude(T x)
{
    T a = at_most(fabs(x), ERFC_LIMIT);
    T t = approximate_divide(a - 4, a + 4);
    T factor = approximate_divide(POLYNOMIAL(t, ERFC_TERMS), fma(a, 2, 1));
    return factor * exp_pair(exact_product(-a, a), 0);
}

BUILTIN T erf(T x)
{
    T near_zero = erf_near_zero(x), far = copysign(1 - erfc_of_magnitude(x), x);
    return fabs(x) < 1 ? near_zero : far;
}

BUILTIN T erfc(T x)
{
    T near_zero = 1 - erf_near_zero(x), tail = erfc_of_magnitude(x);
    T far = x < 0 ? 2 - tail : tail;
    return fabs(x) < 0.5f ? near_zero : far;
}

enum { STIRLING_FROM = 8 };

INLINE Pair log_of_magnitude(Pair x)
{
    Pair log_high = log_pair(fabs(x.high));
    return (Pair){log_high.high, log_high.low + x.low / x.high};
}

INLINE Pair stirling(Pair x)
{
    Pair leading =
        pair_multiply(pair_add(x, (Pair){-0.5f, 0}), pair_add(log_of_magnitude(x), (Pair){-1, 0}));
    T inverse = 1 / x.high;
    T series = inverse * POLYNOMIAL(inverse * inverse, STIRLING_TERMS);
    return pair_add(pair_add(leading, PAIR_OF(STIRLING_BASE)), (Pair){series, 0});
}

typedef struct {
    Pair log_magnitude;
    bool negative;
} Gamma;

// Stirling's series is reached by gamma(x) = gamma(x + n) / (x (x + 1) ... (x + n - 1)), or from
// far below zero by gamma(x) = pi / (-x sinpi(x) gamma(-x)).
static Gamma gamma_parts(T x)
{
    bool reflected = x < -STIRLING_FROM;
    T start = reflected ? -x : x, n = 0;
    Pair divisor = reflected ? exact_product(start, sinpi(x)) : (Pair){1, 0};
    for (; start + n < STIRLING_FROM; n++)
        divisor = pair_multiply(divisor, exact_sum(start, n));
    Pair dividend = stirling(exact_sum(start, n));
    if (reflected)
        dividend = pair_add(PAIR_OF(LOG_PI), pair_negate(dividend));
    return (Gamma){pair_add(dividend, pair_negate(log_of_magnitude(divisor))), divisor.high < 0};
}

INLINE bool is_pole(T x)
{
    return x <= 0 && trunc(x) == x;
}

BUILTIN T tgamma(T x)
{
    Gamma parts = gamma_parts(at_most(x, BIAS));
    T magnitude = exp_pair(parts.log_magnitude, 0);
    T at_pole = x == 0 ? copysign(INF, x) : NOT_A_NUMBER;
    return is_pole(x) ? at_pole : parts.negative ? -magnitude : magnitude;
}

BUILTIN T lgamma_r(T x, int *sign)
{
    *sign = is_pole(x) ? 0 : 1;
    if (is_pole(x))
        return INF;
    if (x > power_of_two(BITS))
        return x * (log(x) - 1);

    // Around its zeros at 1 and 2, the difference of logarithms would cancel.
    T from_zero = x - (x < 1.5f ? 1 : 2);
    if (fabs(from_zero) <= 0.25f) {
        T above_two = from_zero * POLYNOMIAL(from_zero, LGAMMA_TERMS);
        return x < 1.5f ? above_two - log1p(from_zero) : above_two;
    }
    Gamma parts = gamma_parts(x);
    *sign = parts.negative ? -1 : 1;
    return parts.log_magnitude.high;
}

BUILTIN T lgamma(T x)
{
    int sign;
    return lgamma_r(x, &sign);
}
