// Finds the index arithmetic that might overflow, by interval arithmetic that ignores conditions.

#pragma once

#include "base/map.h"
#include "lang/kernel.h"

// Results stay within 2^62 either way, which leaves room to round a bound up to a whole tile.
enum { INDEX_BITS = 62 };

typedef struct {
    const Map *values;      // each size's and integer scalar's Var to its Value; or NULL, and then
    int64_t max_size;       // the sizes are at most this, and the scalars
    bool are_scalars_small; // are too, or else anything
    const Map *bits;        // or NULL. Overrides those two for each Var that it maps to an int: the
                            // magnitude is below 2 to that power
} OverflowBounds;

// Operands come before the operations on them.
Exprs overflow_find(Job *job, const Kernel *kernel, OverflowBounds bounds);
