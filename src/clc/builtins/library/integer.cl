// The integer functions.

#include "element.h"

#define IS_SIGNED ((T)-1 < 0)
#define LARGEST ((T)((Bits)-1 >> IS_SIGNED))
#define SMALLEST ((T)~LARGEST)

typedef __typeof__(__builtin_choose_expr(IS_SIGNED, (WideSigned)0, (WideBits)0)) Wide;

BUILTIN T min(T x, T y)
{
    return __builtin_elementwise_min(x, y);
}

BUILTIN T max(T x, T y)
{
    return __builtin_elementwise_max(x, y);
}

BUILTIN T clamp(T x, T low, T high)
{
    return min(max(x, low), high);
}

BUILTIN Bits abs(T x)
{
    return x < 0 ? -(Bits)x : (Bits)x;
}

BUILTIN Bits abs_diff(T x, T y)
{
    return (Bits)max(x, y) - (Bits)min(x, y);
}

BUILTIN T add_sat(T x, T y)
{
    return __builtin_elementwise_add_sat(x, y);
}

BUILTIN T sub_sat(T x, T y)
{
    return __builtin_elementwise_sub_sat(x, y);
}

BUILTIN T hadd(T x, T y)
{
    return (x & y) + ((x ^ y) >> 1);
}

BUILTIN T rhadd(T x, T y)
{
    return (x | y) - ((x ^ y) >> 1);
}

BUILTIN T clz(T x)
{
    return __builtin_clzg((Bits)x, BITS);
}

BUILTIN T ctz(T x)
{
    return __builtin_ctzg((Bits)x, BITS);
}

BUILTIN T popcount(T x)
{
    return __builtin_elementwise_popcount(x);
}

BUILTIN T rotate(T x, T count)
{
    return __builtin_elementwise_fshl(x, x, count);
}

BUILTIN T mul_hi(T x, T y)
{
    return (T)((Wide)x * y >> BITS);
}

BUILTIN T mad_hi(T x, T y, T z)
{
    return (Bits)mul_hi(x, y) + (Bits)z;
}

BUILTIN T mad_sat(T x, T y, T z)
{
    Wide exact = (Wide)x * y + z;
    return (T)(exact < SMALLEST ? SMALLEST : exact > LARGEST ? LARGEST : exact);
}

#if BITS < 64
BUILTIN Wide upsample(T high, Bits low)
{
    return (WideBits)high << BITS | low;
}
#endif

// Factors past 24 bits are the implementation's choice, and a whole product costs no more.
#if BITS == 32
BUILTIN T mul24(T x, T y)
{
    return (Bits)x * (Bits)y;
}

BUILTIN T mad24(T x, T y, T z)
{
    return (Bits)x * (Bits)y + (Bits)z;
}
#endif
