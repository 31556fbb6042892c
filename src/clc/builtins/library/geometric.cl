// The geometric functions. A shorter vector is one of four with zeros after it.

#include "real.h"

BUILTIN T native_sqrt(T x), native_rsqrt(T x);

// `lanes` is a constant wherever these are inlined, so the other lanes cost nothing.
INLINE T dot_of(T4 p, T4 q, int lanes)
{
    T sum = p.x * q.x;
#pragma unroll
    for (int i = 1; i < lanes; i++)
        sum = mad(p[i], q[i], sum);
    return sum;
}

// Whether a sum of squares has overflowed or lost digits.
INLINE bool is_out_of_range(T squares)
{
    return squares < power_of_two(FRACTION_BITS - BIAS) || squares == INF;
}

// A factor for the vector that brings such a sum into range.
INLINE T rescaling(T squares)
{
    return squares < 1 ? power_of_two(3 * BIAS / 4) : power_of_two(-3 * BIAS / 4);
}

INLINE T length_of(T4 p, int lanes)
{
    if (lanes == 1)
        return fabs(p.x);
    T squares = dot_of(p, p, lanes), factor = 1;
    if (rarely(is_out_of_range(squares))) {
        p *= rescaling(squares);
        factor = 1 / rescaling(squares);
        squares = dot_of(p, p, lanes);
    }
    return approximate_sqrt(squares) * factor;
}

INLINE T4 normalized_out_of_range(T4 p, T squares, int lanes)
{
    T factor = rescaling(squares);
    T4 scaled = p * factor;
    squares = dot_of(scaled, scaled, lanes);
    if (squares == INF) { // the infinite lanes share the length
        T4 shares = __builtin_elementwise_abs(p) == INF ? (T4)1 : (T4)0;
        return __builtin_elementwise_copysign(shares, p) * rsqrt(dot_of(shares, shares, lanes));
    }
    // Scaling down comes last, or a small lane would lose digits that its result has room for.
    T inverse = squares == 0 ? 1 : rsqrt(squares);
    return factor > 1 ? scaled * inverse : p * inverse * factor;
}

INLINE T4 normalized(T4 p, int lanes)
{
    T squares = dot_of(p, p, lanes);
    if (rarely(is_out_of_range(squares)))
        return normalized_out_of_range(p, squares, lanes);
    return p * rsqrt(squares);
}

INLINE T4 fast_normalized(T4 p, int lanes)
{
    T squares = dot_of(p, p, lanes);
    return p * native_rsqrt(squares < power_of_two(1 - BIAS) ? 1 : squares);
}

#define GEOMETRIC(Vector, lanes, swizzle, ...)                                                     \
    BUILTIN T dot(Vector p, Vector q)                                                              \
    {                                                                                              \
        return dot_of((T4)(p, ##__VA_ARGS__), (T4)(q, ##__VA_ARGS__), lanes);                      \
    }                                                                                              \
    BUILTIN T length(Vector p)                                                                     \
    {                                                                                              \
        return length_of((T4)(p, ##__VA_ARGS__), lanes);                                           \
    }                                                                                              \
    BUILTIN T distance(Vector p, Vector q)                                                         \
    {                                                                                              \
        return length(p - q);                                                                      \
    }                                                                                              \
    BUILTIN Vector normalize(Vector p)                                                             \
    {                                                                                              \
        return normalized((T4)(p, ##__VA_ARGS__), lanes).swizzle;                                  \
    }                                                                                              \
    FAST_GEOMETRIC(Vector, lanes, swizzle, ##__VA_ARGS__)

#if BITS == 32
#define FAST_GEOMETRIC(Vector, lanes, swizzle, ...)                                                \
    BUILTIN T fast_length(Vector p)                                                                \
    {                                                                                              \
        return native_sqrt(dot(p, p));                                                             \
    }                                                                                              \
    BUILTIN T fast_distance(Vector p, Vector q)                                                    \
    {                                                                                              \
        return fast_length(p - q);                                                                 \
    }                                                                                              \
    BUILTIN Vector fast_normalize(Vector p)                                                        \
    {                                                                                              \
        return fast_normalized((T4)(p, ##__VA_ARGS__), lanes).swizzle;                             \
    }
#else
#define FAST_GEOMETRIC(...)
#endif

GEOMETRIC(T, 1, x, 0, 0, 0)
GEOMETRIC(T2, 2, xy, 0, 0)
GEOMETRIC(T3, 3, xyz, 0)
GEOMETRIC(T4, 4, xyzw)

// Unfused, so that the product of a vector with itself is zero.
BUILTIN T3 cross(T3 p, T3 q)
{
    return p.yzx * q.zxy - p.zxy * q.yzx;
}

BUILTIN T4 cross(T4 p, T4 q)
{
    return (T4)(cross(p.xyz, q.xyz), 0);
}
