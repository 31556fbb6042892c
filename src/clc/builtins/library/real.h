// The floating-point type T: its format, and the built-ins that others are made of.
//
// Maths functions compute every usual case and select among them. They branch or read a table only
// `rarely`, so that a vector of work-items runs them without masks or gathers. Nothing here is
// fused or reordered unless it is written so.

#pragma once

#include "element.h"

#if BITS == 16
enum { FRACTION_BITS = 10, BIAS = 15 };
#elif BITS == 32
enum { FRACTION_BITS = 23, BIAS = 127 };
#else
enum { FRACTION_BITS = 52, BIAS = 1023 };
#endif

#define FRACTION_MASK (((Bits)1 << FRACTION_BITS) - 1)
#define SIGN_MASK ((Bits)1 << (BITS - 1))
#define INF ((T)INFINITY)
#define NOT_A_NUMBER ((T)NAN)

// Adding this rounds a small number to an integer, which is left in the sum's low bits.
#define ROUNDER ((T)((Bits)3 << (FRACTION_BITS - 1)))

// Only T's overloads are declared, so that literals need no casts.
BUILTIN T fabs(T x), copysign(T x, T y), floor(T x), trunc(T x), rint(T x), sqrt(T x), rsqrt(T x);
BUILTIN T fma(T a, T b, T c), mad(T a, T b, T c), fmin(T x, T y), fmax(T x, T y);
BUILTIN T exp(T x), exp2(T x), exp10(T x), expm1(T x), log(T x), log2(T x), log10(T x), log1p(T x);
BUILTIN T sin(T x), cos(T x), tan(T x), sinpi(T x), powr(T x, T y), ldexp(T x, int n);
BUILTIN int ilogb(T x);

// To 2 units in the last place, which on a GPU is faster than rounding correctly. A program's sqrt
// is the first, unless it asks for more.
BUILTIN T approximate_sqrt(T x), approximate_divide(T x, T y);

// For the exponents of normal numbers.
INLINE T power_of_two(int n)
{
    return from_bits((Bits)(n + BIAS) << FRACTION_BITS);
}

// x * 2^n, for n up to twice the normal exponents. Its high bits are ignored, so the bits of a sum
// with ROUNDER serve.
INLINE T scale(T x, Bits n)
{
    Bits both = n + 2 * BIAS;
    Bits first = both >> 1 << FRACTION_BITS;
    return x * from_bits(first) * from_bits((both << FRACTION_BITS) - first);
}

// These three keep a NaN.
INLINE T at_most(T x, T high)
{
    return x > high ? high : x;
}

INLINE T at_least(T x, T low)
{
    return x < low ? low : x;
}

INLINE T within(T x, T limit)
{
    return at_most(at_least(x, -limit), limit);
}

INLINE bool is_finite(T x)
{
    return fabs(x) < INF;
}

INLINE bool is_positive_normal(T x)
{
    return bits_of(x) - (FRACTION_MASK + 1) < bits_of(INF) - (FRACTION_MASK + 1);
}

// Also of -0.
INLINE bool is_negative(T x)
{
    return bits_of(x) & SIGN_MASK;
}

// -x if the top bit of `sign` is set.
INLINE T flip_sign(T x, Bits sign)
{
    return from_bits(bits_of(x) ^ (sign & SIGN_MASK));
}

// Of terms first, first + step and so on.
INLINE T horner(T x, const T *terms, int first, int step, int count)
{
    int last = count - 1 - (count - 1 - first) % step;
    T sum = terms[last];
#pragma unroll
    for (int i = last - step; i >= first; i -= step)
        sum = fma(sum, x, terms[i]);
    return sum;
}

// A long one is two chains, of its even and its odd terms, which halves the wait.
INLINE T polynomial(T x, const T *terms, int count)
{
    if (count < 8)
        return horner(x, terms, 0, 1, count);
    return fma(horner(x * x, terms, 1, 2, count), x, horner(x * x, terms, 0, 2, count));
}

#define POLYNOMIAL(x, terms) polynomial(x, (T[]){terms}, sizeof((T[]){terms}) / sizeof(T))

// Define a built-in of x, or of x and y.
#define UNARY(name, value)                                                                         \
    BUILTIN T name(T x)                                                                            \
    {                                                                                              \
        return value;                                                                              \
    }
#define BINARY(name, value)                                                                        \
    BUILTIN T name(T x, T y)                                                                       \
    {                                                                                              \
        return value;                                                                              \
    }
