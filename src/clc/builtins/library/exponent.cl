// Functions that take a number apart or scale it, and the exact remainders that are built on them.

#include "real.h"

BUILTIN T frexp(T x, int *exponent)
{
    bool subnormal = fabs(x) < power_of_two(1 - BIAS);
    T raised = x * power_of_two(FRACTION_BITS);
    Bits bits = bits_of(subnormal ? raised : x);
    int field = (int)((bits & ~SIGN_MASK) >> FRACTION_BITS);
    int unbiased = field - (subnormal ? BIAS - 1 + FRACTION_BITS : BIAS - 1);
    T fraction = from_bits((bits & ~bits_of(INF)) | bits_of(0.5f));

    bool usual = is_finite(x) && x != 0;
    *exponent = usual ? unbiased : 0;
    return usual ? fraction : x;
}

INLINE int integer_within(int n, int limit)
{
    return __builtin_elementwise_min(__builtin_elementwise_max(n, -limit), limit);
}

// Scaling the fraction, rather than x, rounds a subnormal result only once.
BUILTIN T ldexp(T x, int n)
{
    int exponent;
    T fraction = frexp(x, &exponent);
    int sum = exponent + integer_within(n, 4 * BIAS);
    return scale(fraction, (Bits)integer_within(sum, BIAS + FRACTION_BITS + 2));
}

BUILTIN int ilogb(T x)
{
    int exponent;
    frexp(x, &exponent);
    int of_finite = x == 0 ? FP_ILOGB0 : exponent - 1;
    return is_finite(x) ? of_finite : FP_ILOGBNAN;
}

BUILTIN T logb(T x)
{
    T of_finite = x == 0 ? -INF : ilogb(x);
    return is_finite(x) ? of_finite : fabs(x);
}

typedef struct {
    T remainder;
    uint quotient; // its low bits
} Division;

// One step of long division gives this many bits.
enum { STEP_BITS = FRACTION_BITS - 2 };

// The rounded quotient is right or one too large, and either way the fma is exact.
INLINE Division divide_once(T x, T y)
{
    T quotient = trunc(x / y);
    T remainder = x < y ? x : fma(-quotient, y, x);
    bool over = remainder < 0;
    return (Division){over ? remainder + y : remainder, (uint)bits_of(quotient + ROUNDER) - over};
}

// |x| / |y|, towards zero.
INLINE Division divide(T x, T y)
{
    bool valid = is_finite(x) && fabs(y) > 0;
    x = valid ? fabs(x) : NOT_A_NUMBER;
    y = fabs(y);
    uint quotient = 0;
    while (rarely(x >= y * power_of_two(STEP_BITS))) {
        int shift = ilogb(x) - ilogb(y) - (STEP_BITS - 1);
        Division step = divide_once(x, ldexp(y, shift));
        x = step.remainder;
        quotient += shift < 32 ? step.quotient << shift : 0;
    }
    Division last = divide_once(x, y);
    return (Division){last.remainder, valid ? quotient + last.quotient : 0};
}

BUILTIN T fmod(T x, T y)
{
    return copysign(divide(x, y).remainder, x);
}

BUILTIN T remquo(T x, T y, int *quotient)
{
    Division down = divide(x, y);
    T twice = 2 * down.remainder;
    bool up = twice > fabs(y) || (twice == fabs(y) && down.quotient % 2);
    int low_bits = (down.quotient + up) & 127;
    *quotient = is_negative(x) == is_negative(y) ? low_bits : -low_bits;
    return flip_sign(up ? down.remainder - fabs(y) : down.remainder, bits_of(x));
}

BUILTIN T remainder(T x, T y)
{
    int quotient;
    return remquo(x, y, &quotient);
}
