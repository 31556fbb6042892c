// What an NVIDIA GPU has instructions for. These replace the portable functions of the same names.
// The PTX manual bounds ex2 and div by 2 units in the last place, and the roots by about 2^-23.

#include "exp_log.h"

bool __sx_is_local(const void *pointer)
{
    return __nvvm_isspacep_shared(pointer);
}

bool __sx_is_private(const void *pointer)
{
    return __nvvm_isspacep_local(pointer);
}

UNARY(exp2, __nvvm_ex2_approx_f(x))
UNARY(rsqrt, __nvvm_rsqrt_approx_f(x))
UNARY(approximate_sqrt, __nvvm_sqrt_approx_f(x))
UNARY(native_exp2, __nvvm_ex2_approx_ftz_f(x))
UNARY(native_log2, __nvvm_lg2_approx_ftz_f(x))
UNARY(native_sin, __nvvm_sin_approx_ftz_f(x))
UNARY(native_cos, __nvvm_cos_approx_ftz_f(x))
UNARY(native_recip, __nvvm_rcp_approx_ftz_f(x))
UNARY(native_sqrt, __nvvm_sqrt_approx_ftz_f(x))
UNARY(native_rsqrt, __nvvm_rsqrt_approx_ftz_f(x))

T divide_in_full_range(T x, T y) __asm("llvm.nvvm.div.full");

BINARY(approximate_divide, divide_in_full_range(x, y))
BINARY(native_divide, __nvvm_div_approx_ftz_f(x, y))

// exp(x) = 2^n * 2^rest. Past the normal exponents, n stays behind and `rest` takes up the excess.
BUILTIN T exp(T x)
{
    T rounded = fma(fmin(fmax(x, (1 - BIAS) * LN2), BIAS * LN2), LOG2E, ROUNDER + BIAS);
    T n = rounded - (ROUNDER + BIAS);
    T rest = fma(x, LOG2E_2, fma(x, LOG2E, -n));
    return native_exp2(rest) * from_bits(bits_of(rounded) << FRACTION_BITS);
}

BINARY(min, fmin(x, y))
BINARY(max, fmax(x, y))

BUILTIN T clamp(T x, T low, T high)
{
    return fmin(fmax(x, low), high);
}
