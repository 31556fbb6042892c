// What reductions and scans combine values by.

#pragma once

#include "primitives.h"

#define IS_INTEGER ((T)1 / 2 == 0)
#define HIGHEST (IS_INTEGER ? (T)((Bits)-1 >> ((T)-1 < 0)) : (T)INFINITY)
#define LOWEST ((T)(-HIGHEST - IS_INTEGER))

BUILTIN T min(T x, T y), max(T x, T y);

INLINE T add(T x, T y)
{
    return x + y;
}

// Calls a macro with each function and its identity.
#define EACH_COMBINATION(define) define(add, 0) define(min, HIGHEST) define(max, LOWEST)
