// Shuffles, reductions and scans over a sub-group.

#include "collective.h"

enum { WIDEST_SUB_GROUP = 32 };

BUILTIN T sub_group_shuffle(T x, uint lane)
{
    Bits bits = (Bits)__sx_sub_group_shuffle((uint)bits_of(x), lane);
#if BITS == 64
    bits |= (Bits)__sx_sub_group_shuffle((uint)(bits_of(x) >> 32), lane) << 32;
#endif
    return from_bits(bits);
}

BUILTIN T sub_group_broadcast(T x, uint lane)
{
    return sub_group_shuffle(x, lane);
}

BUILTIN T sub_group_shuffle_xor(T x, uint mask)
{
    return sub_group_shuffle(x, __sx_sub_group_lane() ^ mask);
}

BUILTIN T sub_group_shuffle_up(T x, uint distance)
{
    return sub_group_shuffle(x, (__sx_sub_group_lane() - distance) % __sx_sub_group_width());
}

BUILTIN T sub_group_shuffle_down(T x, uint distance)
{
    return sub_group_shuffle(x, (__sx_sub_group_lane() + distance) % __sx_sub_group_width());
}

// Unrolled now, so that the steps past the device's width fold away once that is known.
#define EACH_STEP(step)                                                                            \
    _Pragma("unroll") for (uint step = 1; step < WIDEST_SUB_GROUP;                                 \
                           step *= 2) if (step < __sx_sub_group_width())

// In a short sub-group, only lane 0 is sure to have met every other.
#define COLLECTIVES(combine, identity)                                                             \
    BUILTIN T sub_group_reduce_##combine(T x)                                                      \
    {                                                                                              \
        uint size = items_in_sub_group();                                                          \
        EACH_STEP (step) {                                                                         \
            T both = combine(x, sub_group_shuffle_xor(x, step));                                   \
            x = (__sx_sub_group_lane() ^ step) < size ? both : x;                                  \
        }                                                                                          \
        return sub_group_broadcast(x, 0);                                                          \
    }                                                                                              \
    BUILTIN T sub_group_scan_inclusive_##combine(T x)                                              \
    {                                                                                              \
        EACH_STEP (step) {                                                                         \
            T both = combine(sub_group_shuffle_up(x, step), x);                                    \
            x = __sx_sub_group_lane() >= step ? both : x;                                          \
        }                                                                                          \
        return x;                                                                                  \
    }                                                                                              \
    BUILTIN T sub_group_scan_exclusive_##combine(T x)                                              \
    {                                                                                              \
        T before = sub_group_shuffle_up(sub_group_scan_inclusive_##combine(x), 1);                 \
        return __sx_sub_group_lane() == 0 ? identity : before;                                     \
    }

EACH_COMBINATION(COLLECTIVES)
