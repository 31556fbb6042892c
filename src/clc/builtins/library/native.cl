// The native_ and half_ functions, which only float has. The native_ ones keep nearly all of its
// digits, and give up huge angles and the ends of the exponential's range.

#include "angle.h"

BUILTIN T native_exp2(T x)
{
    x = at_most(at_least(x, -BIAS), BIAS + 1);
    T rounded = x + (ROUNDER + BIAS);
    T r = x - (rounded - (ROUNDER + BIAS));
    return fma(POLYNOMIAL(r, EXP2_TERMS), r, 1) * from_bits(bits_of(rounded) << FRACTION_BITS);
}

BINARY(native_divide, x / y)
UNARY(native_recip, 1 / x)
UNARY(native_sqrt, sqrt(x))
UNARY(native_rsqrt, rsqrt(x))
UNARY(native_exp, native_exp2(LOG2E *x))
UNARY(native_exp10, native_exp2((T)(M_LN10 / M_LN2) * x))
UNARY(native_log2, log2(x))
UNARY(native_log, native_log2(x) * LN2)
UNARY(native_log10, native_log2(x) * (T)(M_LN2 / M_LN10))
BINARY(native_powr, native_exp2(native_log2(x) * y))
UNARY(native_sin, sine(reduce_moderate(x)))
UNARY(native_cos, cosine(reduce_moderate(x)))
UNARY(native_tan, native_divide(native_sin(x), native_cos(x)))

// Their error is bounded relative to the result, and a GPU's instructions bound only the absolute
// error of logarithms and sines.
BINARY(half_divide, x / y)
UNARY(half_recip, native_recip(x))
UNARY(half_sqrt, native_sqrt(x))
UNARY(half_rsqrt, native_rsqrt(x))
UNARY(half_exp, exp(x))
UNARY(half_exp2, exp2(x))
UNARY(half_exp10, exp2((T)(M_LN10 / M_LN2) * x))
UNARY(half_log, log(x))
UNARY(half_log2, log2(x))
UNARY(half_log10, log(x) * LOG10E)
BINARY(half_powr, exp2(log2(x) * y))
UNARY(half_sin, sin(x))
UNARY(half_cos, cos(x))
UNARY(half_tan, tan(x))
