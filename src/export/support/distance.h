// How far a call's sizes are from those of a choice. `build` uses it too, to place the choices.

#pragma once

#include <stdint.h>
#include <string.h>

// A float's bits follow its logarithm closely enough.
static inline int64_t call_logarithm(int64_t size)
{
    float number = (float)(size + 1);
    int32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

// A choice without a point comes last.
static inline int64_t call_distance(const int64_t *sizes, const int64_t *point, const int *weights,
                                    int count)
{
    if (!point)
        return INT64_MAX;
    int64_t distance = 0;
    for (int i = 0; i < count; i++) {
        int64_t difference = call_logarithm(sizes[i]) - call_logarithm(point[i]);
        distance += weights[i] * (difference < 0 ? -difference : difference);
    }
    return distance;
}
