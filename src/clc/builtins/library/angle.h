// Sines and cosines, from an angle that was reduced to an eighth of a turn either way.

#pragma once

#include "constants.h"
#include "pair.h"

// quadrant * pi / 2 + rest. Only the two low bits of `quadrant` count.
typedef struct {
    Bits quadrant;
    T rest;
} Angle;

// Below this, three parts of pi / 2 leave enough digits after the worst cancellation.
#define MODERATE_ANGLE power_of_two(BITS == 32 ? 17 : 31)

INLINE Angle reduce_moderate(T x)
{
    T rounded = fma(x, (T)M_2_PI, ROUNDER);
    T n = rounded - ROUNDER;
    return (Angle){bits_of(rounded), fma(n, -HALF_PI_3, fma(n, -HALF_PI_2, fma(n, -HALF_PI, x)))};
}

INLINE T sine_near_zero(T x)
{
    T z = x * x;
    return fma(x * z, POLYNOMIAL(z, SIN_TERMS), x);
}

INLINE T cosine_near_zero(T x)
{
    T z = x * x;
    return fma(z, POLYNOMIAL(z, COS_TERMS), 1);
}

INLINE T sine(Angle angle)
{
    T s = sine_near_zero(angle.rest), c = cosine_near_zero(angle.rest);
    return flip_sign(angle.quadrant & 1 ? c : s, angle.quadrant << (BITS - 2));
}

INLINE T cosine(Angle angle)
{
    return sine((Angle){angle.quadrant + 1, angle.rest});
}
