// Samplers: from coordinates to the pixels that are read, and their weights.
//
// A read outside the image that the specification leaves undefined gives the nearest edge, and a
// write there does nothing. Neither touches other memory.

#pragma once

#include "pixel.h"

// Coordinates are x, then y and z as far as the image has them. An array's layer is in z.
typedef struct {
    int dimensions;
    bool is_array;
} Shape;

INLINE int3 extents_of(Image image, Shape shape)
{
    uint height = shape.dimensions > 1 ? image->height : 1;
    uint depth = shape.is_array ? image->layers : shape.dimensions > 2 ? image->depth : 1;
    return as_int3((uint3)(image->width, height, depth));
}

INLINE bool is_inside(int3 at, int3 extents, int dimensions)
{
    int3 inside = as_uint3(at) < as_uint3(extents);
    return inside.x & (dimensions < 2 ? -1 : inside.y) & (dimensions < 3 ? -1 : inside.z);
}

INLINE uint4 fetch_words(Image image, Shape shape, uint sampler, int3 at)
{
    int3 extents = extents_of(image, shape);
    uint4 words = load_words(image, vector_min(vector_max(at, (int3)0), extents - 1));
    bool has_border = (sampler & CLC_SAMPLER_ADDRESS_MASK) == CLC_SAMPLER_CLAMP;
    return has_border && !is_inside(at, extents, shape.dimensions) ? (uint4)0 : words;
}

// In pixels, and near enough to the image for an int to hold.
INLINE float3 unnormalize(float3 at, int3 extents, uint sampler)
{
    switch (sampler & CLC_SAMPLER_ADDRESS_MASK) {
    case CLC_SAMPLER_REPEAT: at -= __builtin_elementwise_floor(at); break;
    case CLC_SAMPLER_MIRRORED_REPEAT:
        at = __builtin_elementwise_abs(at - 2 * __builtin_elementwise_roundeven(at * 0.5f));
    }
    float3 size = convert(extents, float3);
    if (sampler & CLC_SAMPLER_NORMALIZED)
        at *= size;
    at = at > -1 ? at : -1;
    return at < size + 1 ? at : size + 1;
}

INLINE int3 wrap(int3 at, int3 extents, uint sampler)
{
    if ((sampler & CLC_SAMPLER_ADDRESS_MASK) != CLC_SAMPLER_REPEAT)
        return at;
    return at < 0 ? at + extents : at >= extents ? at - extents : at;
}

// `index` in the dimensions that the image has, and the layer that `at` names.
INLINE int3 with_layer(int3 index, Shape shape, float3 at)
{
    float layer = at.z > 0 ? at.z : 0;
    layer = layer < 0x1p30f ? layer : 0x1p30f;
    int z = shape.is_array ? (int)__builtin_elementwise_roundeven(layer) : 0;
    return (int3)(index.x, shape.dimensions > 1 ? index.y : 0, shape.dimensions > 2 ? index.z : z);
}

INLINE int3 nearest_pixel(Image image, Shape shape, uint sampler, float3 at)
{
    int3 extents = extents_of(image, shape);
    int3 index = convert(__builtin_elementwise_floor(unnormalize(at, extents, sampler)), int3);
    return with_layer(wrap(index, extents, sampler), shape, at);
}

// The weighted sum of the channels of the 2, 4 or 8 pixels around a point.
INLINE float4 interpolate(Image image, Shape shape, uint sampler, float3 at)
{
    int3 extents = extents_of(image, shape);
    float3 centred = unnormalize(at, extents, sampler) - 0.5f;
    float3 below = __builtin_elementwise_floor(centred), past = centred - below;
    int3 low = with_layer(wrap(convert(below, int3), extents, sampler), shape, at);
    int3 high = with_layer(wrap(convert(below, int3) + 1, extents, sampler), shape, at);

    float4 sum = -0.0f;
    // Each turn holds the code of every format.
#pragma nounroll
    for (int corner = 0; corner < 1 << shape.dimensions; corner++) {
        int3 is_high = (corner & (int3)(1, 2, 4)) != 0;
        float3 share = is_high ? past : 1 - past;
        float weight = share.x * (shape.dimensions > 1 ? share.y : 1);
        weight *= shape.dimensions > 2 ? share.z : 1;
        uint4 words = fetch_words(image, shape, sampler, is_high ? high : low);
        sum = __builtin_elementwise_fma(decode_floats(image, words), (float4)weight, sum);
    }
    return sum;
}
