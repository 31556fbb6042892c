// Numbers of about twice T's precision, as sums of two.

#pragma once

#include "real.h"

typedef struct {
    T high, low;
} Pair;

#define PAIR_OF(name) ((Pair){name, name##_2})

// Exact if `large` is 0 or no smaller than `small`.
INLINE Pair ordered_sum(T large, T small)
{
    T sum = large + small;
    return (Pair){sum, (large - sum) + small};
}

INLINE Pair exact_sum(T a, T b)
{
    T sum = a + b;
    T from_b = sum - a;
    return (Pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

INLINE Pair exact_product(T a, T b)
{
    T product = a * b;
    return (Pair){product, fma(a, b, -product)};
}

INLINE Pair pair_negate(Pair a)
{
    return (Pair){-a.high, -a.low};
}

INLINE Pair pair_add(Pair a, Pair b)
{
    Pair sum = exact_sum(a.high, b.high);
    return ordered_sum(sum.high, sum.low + (a.low + b.low));
}

INLINE Pair pair_times(Pair a, T b)
{
    Pair product = exact_product(a.high, b);
    return (Pair){product.high, fma(a.low, b, product.low)};
}

INLINE Pair pair_multiply(Pair a, Pair b)
{
    Pair product = pair_times(a, b.high);
    return (Pair){product.high, fma(a.high, b.low, product.low)};
}

INLINE T rounded_product(Pair a, Pair b)
{
    return fma(a.high, b.high, fma(a.low, b.high, a.high * b.low));
}
