// How far a call's sizes are from those of a choice. `build` uses it too, to place the choices.

#pragma once

#include <stdbool.h>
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

static inline int64_t call_point_distance(const int64_t *a, const int64_t *b, const int *weights,
                                          int count)
{
    int64_t distance = 0;
    for (int i = 0; i < count; i++) {
        int64_t difference = call_logarithm(a[i]) - call_logarithm(b[i]);
        distance += weights[i] * (difference < 0 ? -difference : difference);
    }
    return distance;
}

// The time of such a call goes on starting its code, which regions know nothing of.
static inline bool call_is_small(const int64_t *sizes, int count)
{
    double volume = 1;
    for (int i = 0; i < count; i++)
        volume *= (double)sizes[i];
    return volume < 1 << 18;
}

// `bounds` has the least of each size, and then the most of each.
static inline bool call_is_in_region(const int64_t *sizes, const int64_t *bounds, int count)
{
    for (int i = 0; i < count; i++)
        if (sizes[i] < bounds[i] || sizes[i] > bounds[count + i])
            return false;
    return true;
}

// A choice's numbers are a point's sizes and a zero, or a region's bounds, or NULL for the last
// resort. A region draws no call from outside, and no small one.
static inline int64_t call_distance(const int64_t *sizes, const int64_t *choice, const int *weights,
                                    int count)
{
    if (choice && !choice[count])
        return call_point_distance(sizes, choice, weights, count);
    bool draws = choice && call_is_in_region(sizes, choice, count) && !call_is_small(sizes, count);
    return draws ? 0 : INT64_MAX;
}
