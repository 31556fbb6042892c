// Rounds to powers of two.

#pragma once

#include <stdint.h>

// The least that reaches `number`, kept within the limits.
static inline int power_within(int64_t number, int least, int most)
{
    int power = least;
    while (power < number && power < most)
        power *= 2;
    return power < most ? power : most;
}
