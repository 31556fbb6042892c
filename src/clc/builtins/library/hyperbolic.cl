// The hyperbolic functions and their inverses.

#include "exp_log.h"

// Past this, x * x + 1 is x * x.
#define LARGE power_of_two(FRACTION_BITS + 2)

// Finite for a little longer than exp is.
INLINE T half_of_exp(T x)
{
    return exp_pair((Pair){x, -0.0f}, -1);
}

BUILTIN T cosh(T x)
{
    T rising = half_of_exp(fabs(x));
    return rising + approximate_divide(0.25f, rising);
}

BUILTIN T sinh(T x)
{
    T a = fabs(x), z = x * x;
    T rising = half_of_exp(a);
    T near_zero = fma(a * z, POLYNOMIAL(z, SINH_TERMS), a);
    T far = rising - approximate_divide(0.25f, rising);
    return copysign(a < 1 ? near_zero : far, x);
}

BUILTIN T tanh(T x)
{
    T t = expm1(2 * at_most(fabs(x), FRACTION_BITS));
    return copysign(t / (t + 2), x);
}

// log(1 + excess), where 1 + excess is 2 x once x is LARGE, and might then overflow.
INLINE T log_of_sum(T x, T excess)
{
    bool large = x > LARGE;
    return log1p(large ? x : excess) + (large ? LN2 : 0);
}

BUILTIN T asinh(T x)
{
    T a = fabs(x);
    return copysign(log_of_sum(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x);
}

BUILTIN T acosh(T x)
{
    T t = x - 1;
    T result = log_of_sum(x, t + sqrt(fma(t, t, t + t)));
    return x < 1 ? NOT_A_NUMBER : result;
}

BUILTIN T atanh(T x)
{
    T a = fabs(x);
    T result = copysign(0.5f * log1p((a + a) / (1 - a)), x);
    return a > 1 ? NOT_A_NUMBER : result;
}
