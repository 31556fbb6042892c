// The circular functions and their inverses, in radians and in half turns.

#include "angle.h"

static constant Bits two_over_pi[] = {TWO_OVER_PI_WORDS};

INLINE Bits two_over_pi_from(uint bit)
{
    constant Bits *word = two_over_pi + bit / BITS;
    return word[0] << bit % BITS | word[1] >> 1 >> (BITS - 1 - bit % BITS);
}

// Payne and Hanek's reduction: of the digits of 2 / pi, the early ones give whole turns and the
// late ones too little to matter, which leaves three words to multiply by.
INLINE Angle reduce_large(T x)
{
    Bits significand = (bits_of(x) & FRACTION_MASK) + FRACTION_MASK + 1;
    uint bit = (uint)(bits_of(x) >> FRACTION_BITS) - BIAS - FRACTION_BITS + BITS - 2;
    WideBits turn = ((WideBits)(significand * two_over_pi_from(bit)) << BITS) +
                    (WideBits)significand * two_over_pi_from(bit + BITS) +
                    ((WideBits)significand * two_over_pi_from(bit + 2 * BITS) >> BITS);
    Bits quadrant = ((Bits)(turn >> (2 * BITS - 3)) + 1) >> 1;

    // What is left is a signed fraction of a quadrant. T holds each of its three pieces exactly.
    enum { PIECE = FRACTION_BITS, LAST = 2 * BITS - 2 * PIECE };
    WideSigned left = (WideSigned)(turn << 2);
    T first = (Signed)(left >> (LAST + PIECE)) * power_of_two(-PIECE);
    T second = (Signed)(left >> LAST & FRACTION_MASK) * power_of_two(-2 * PIECE);
    T third = (int)(left & ((1 << LAST) - 1)) * power_of_two(-2 * BITS);
    Pair fraction = ordered_sum(first, second);
    fraction = ordered_sum(fraction.high, fraction.low + third);
    return (Angle){quadrant, rounded_product(fraction, PAIR_OF(HALF_PI))};
}

// Of |x|.
INLINE Angle reduce(T x)
{
    T a = fabs(x);
    Angle angle = reduce_moderate(a);
    if (rarely(a >= MODERATE_ANGLE && a < INF))
        angle = reduce_large(a);
    return angle;
}

// Of |x| * pi.
INLINE Angle reduce_half_turns(T x)
{
    T a = fabs(x);
    a = fma(-2, trunc(a * 0.5f), a);
    T rounded = fma(a, 2, ROUNDER);
    T rest = fma(rounded - ROUNDER, -0.5f, a);
    return (Angle){bits_of(rounded), fma(rest, 2 * HALF_PI, rest * (2 * HALF_PI_2))};
}

BUILTIN T sin(T x)
{
    return flip_sign(sine(reduce(x)), bits_of(x));
}

BUILTIN T cos(T x)
{
    return cosine(reduce(x));
}

BUILTIN T sincos(T x, T *cos_x)
{
    Angle angle = reduce(x);
    *cos_x = cosine(angle);
    return flip_sign(sine(angle), bits_of(x));
}

BUILTIN T tan(T x)
{
    Angle angle = reduce(x);
    return flip_sign(sine(angle) / cosine(angle), bits_of(x));
}

// Adding 0 turns -0 into 0, which gives these three the zeros and infinities that they must have.
BUILTIN T sinpi(T x)
{
    return flip_sign(sine(reduce_half_turns(x)) + 0, bits_of(x));
}

BUILTIN T cospi(T x)
{
    return cosine(reduce_half_turns(x)) + 0;
}

BUILTIN T tanpi(T x)
{
    return sinpi(x) / cospi(x);
}

// What an inverse function's result is measured in.
typedef struct {
    T radian;
    Pair right_angle;
} Unit;

#define RADIANS ((Unit){1, PAIR_OF(HALF_PI)})
#define HALF_TURNS ((Unit){(T)M_1_PI, {0.5f, 0}})

INLINE T short_of(int right_angles, T angle, Unit unit)
{
    return right_angles * unit.right_angle.high - (angle - right_angles * unit.right_angle.low);
}

// asin |x| up to 1/2, and past that acos |x|, which is 2 asin sqrt((1 - |x|) / 2).
INLINE T asin_or_acos(T x, Unit unit)
{
    T a = fabs(x), square = x * x;
    T rest = fma(a, -0.5f, 0.5f), twice_root = 2 * sqrt(rest);
    T z = a > 0.5f ? rest : square;
    T s = a > 0.5f ? twice_root : a;
    return fma(s * z, POLYNOMIAL(z, ASIN_TERMS), s) * unit.radian;
}

INLINE T arc_sine(T x, Unit unit)
{
    T angle = asin_or_acos(x, unit);
    return copysign(fabs(x) > 0.5f ? short_of(1, angle, unit) : angle, x);
}

INLINE T arc_cosine(T x, Unit unit)
{
    T angle = copysign(asin_or_acos(x, unit), x);
    T near_ends = x < 0 ? short_of(2, -angle, unit) : angle;
    T near_zero = short_of(1, angle, unit);
    return fabs(x) > 0.5f ? near_ends : near_zero;
}

INLINE T arc_tangent(T y, T x, Unit unit)
{
    T rise = fabs(y), run = fabs(x);
    bool steep = rise > run;
    T slope = approximate_divide(steep ? run : rise, steep ? rise : run);
    T z = slope * slope;
    T angle = fma(slope * z, POLYNOMIAL(z, ATAN_TERMS), slope) * unit.radian;
    T diagonal = rise == 0 ? 0 : unit.right_angle.high / 2; // the slope may be 0 / 0 or inf / inf
    angle = rise == run ? diagonal : angle;
    angle = steep ? short_of(1, angle, unit) : angle;
    angle = is_negative(x) ? short_of(2, angle, unit) : angle;
    return copysign(angle, y);
}

#define INVERSES(suffix, unit)                                                                     \
    BUILTIN T asin##suffix(T x)                                                                    \
    {                                                                                              \
        return arc_sine(x, unit);                                                                  \
    }                                                                                              \
    BUILTIN T acos##suffix(T x)                                                                    \
    {                                                                                              \
        return arc_cosine(x, unit);                                                                \
    }                                                                                              \
    BUILTIN T atan##suffix(T x)                                                                    \
    {                                                                                              \
        return arc_tangent(x, 1, unit);                                                            \
    }                                                                                              \
    BUILTIN T atan2##suffix(T y, T x)                                                              \
    {                                                                                              \
        return arc_tangent(y, x, unit);                                                            \
    }

INVERSES(, RADIANS)
INVERSES(pi, HALF_TURNS)
