// Maths and common functions that are exact or take a few instructions. T is half, float or double.

#include "real.h"

UNARY(fabs, __builtin_elementwise_abs(x))
UNARY(ceil, __builtin_elementwise_ceil(x))
UNARY(floor, __builtin_elementwise_floor(x))
UNARY(trunc, __builtin_elementwise_trunc(x))
UNARY(rint, __builtin_elementwise_roundeven(x))
UNARY(round, __builtin_elementwise_round(x))
UNARY(sqrt, __builtin_elementwise_sqrt(x))
UNARY(approximate_sqrt, __builtin_elementwise_sqrt(x))
BINARY(approximate_divide, x / y)
BINARY(copysign, __builtin_elementwise_copysign(x, y))

BUILTIN T fma(T a, T b, T c)
{
    return __builtin_elementwise_fma(a, b, c);
}

BUILTIN T mad(T a, T b, T c)
{
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}

BINARY(fmin, __builtin_elementwise_minnum(x, y))
BINARY(fmax, __builtin_elementwise_maxnum(x, y))
BINARY(min, at_most(x, y))
BINARY(max, at_least(x, y))

// A NaN gives `low`, as from fmin(fmax(x, low), high).
BUILTIN T clamp(T x, T low, T high)
{
    return at_most(x > low ? x : low, high);
}

BUILTIN T minmag(T x, T y)
{
    T tie = fmin(x, y);
    T unless_x = fabs(y) < fabs(x) ? y : tie;
    return fabs(x) < fabs(y) ? x : unless_x;
}

BUILTIN T maxmag(T x, T y)
{
    T tie = fmax(x, y);
    T unless_x = fabs(y) > fabs(x) ? y : tie;
    return fabs(x) > fabs(y) ? x : unless_x;
}

BUILTIN T fdim(T x, T y)
{
    return x <= y ? 0 : x - y;
}

BUILTIN T fract(T x, T *whole)
{
    *whole = floor(x);
    T fraction = at_most(x - *whole, from_bits(bits_of(1) - 1));
    T zero = copysign(0, x);
    return x == 0 || fabs(x) == INF ? zero : fraction;
}

BUILTIN T modf(T x, T *whole)
{
    *whole = trunc(x);
    T fraction = x - *whole;
    return copysign(x == *whole ? 0 : fraction, x);
}

BUILTIN T nan(Bits code)
{
    return from_bits((code & FRACTION_MASK) | bits_of(INF) | (Bits)1 << (FRACTION_BITS - 1));
}

BUILTIN T nextafter(T x, T y)
{
    T neighbour = from_bits(bits_of(x) + ((x < y) == (x > 0) ? 1 : -1));
    T smallest = copysign(from_bits(1), y);
    T next = x == 0 ? smallest : neighbour;
    next = x == y ? y : next;
    return __builtin_isunordered(x, y) ? NOT_A_NUMBER : next;
}

BUILTIN T mix(T x, T y, T a)
{
    return mad(y - x, a, x);
}

BUILTIN T step(T edge, T x)
{
    return x < edge ? (T)0 : (T)1;
}

BUILTIN T sign(T x)
{
    T signed_one_or_zero = copysign(x == 0 ? (T)0 : (T)1, x);
    return x == x ? signed_one_or_zero : 0;
}

// These would lose too much in half, which takes float's.
#if BITS > 16

BUILTIN T degrees(T x)
{
    return x * (T)(180 / M_PI);
}

BUILTIN T radians(T x)
{
    return x * (T)(M_PI / 180);
}

BUILTIN T smoothstep(T low, T high, T x)
{
    T t = clamp((x - low) / (high - low), 0, 1);
    return t * t * mad(-2, t, 3);
}

#endif
