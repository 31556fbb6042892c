// The image functions, for each kind of image. One access qualifier stands for all three.

#include "sampler.h"

#define descriptor(image) __builtin_astype(image, Image)
#define bits_of_sampler(sampler) ((uint)__builtin_astype(sampler, ulong))
#define NO_SAMPLER CLC_SAMPLER_ADDRESS_NONE

// Clang calls this for a sampler that is a constant.
constant void *__translate_sampler_initializer(uint bits)
{
    return (constant void *)(ulong)bits;
}

INLINE float4 float_colour(Image image, float4 channels)
{
    return as_float4(colour_of(image, as_uint4(channels), as_uint(1.0f)));
}

static float4 read_floats(Image image, Shape shape, uint sampler, int3 at)
{
    return float_colour(image, decode_floats(image, fetch_words(image, shape, sampler, at)));
}

static uint4 read_integers(Image image, Shape shape, uint sampler, int3 at)
{
    return colour_of(image, decode_integers(image, fetch_words(image, shape, sampler, at)), 1);
}

static float4 sample_floats(Image image, Shape shape, uint sampler, float3 at)
{
    if (sampler & CLC_SAMPLER_LINEAR)
        return float_colour(image, interpolate(image, shape, sampler, at));
    return read_floats(image, shape, sampler, nearest_pixel(image, shape, sampler, at));
}

static uint4 sample_integers(Image image, Shape shape, uint sampler, float3 at)
{
    return read_integers(image, shape, sampler, nearest_pixel(image, shape, sampler, at));
}

static void write_floats(Image image, Shape shape, int3 at, float4 colour)
{
    float4 channels = as_float4(channels_of(image, as_uint4(colour)));
    if (is_inside(at, extents_of(image, shape), 3))
        store_words(image, at, encode_floats(image, channels));
}

static void write_integers(Image image, Shape shape, int3 at, uint4 colour)
{
    if (is_inside(at, extents_of(image, shape), 3))
        store_words(image, at, encode_integers(image, channels_of(image, colour)));
}

// `family` is floats or integers, and `Own` is what its functions take and give. `lanes` follows
// int or float in the type of the coordinates, and `spread` makes three of them from `at`.
#define ACCESSES(suffix, Colour, family, Own, kind, shape, lanes, spread)                          \
    BUILTIN Colour read_image##suffix(kind image, int##lanes at)                                   \
    {                                                                                              \
        return convert(read_##family(descriptor(image), shape, NO_SAMPLER, (int3)spread), Colour); \
    }                                                                                              \
    BUILTIN Colour read_image##suffix(kind image, sampler_t sampler, int##lanes at)                \
    {                                                                                              \
        uint bits = bits_of_sampler(sampler);                                                      \
        return convert(read_##family(descriptor(image), shape, bits, (int3)spread), Colour);       \
    }                                                                                              \
    BUILTIN Colour read_image##suffix(kind image, sampler_t sampler, float##lanes at)              \
    {                                                                                              \
        uint bits = bits_of_sampler(sampler);                                                      \
        return convert(sample_##family(descriptor(image), shape, bits, (float3)spread), Colour);   \
    }                                                                                              \
    BUILTIN void write_image##suffix(kind image, int##lanes at, Colour colour)                     \
    {                                                                                              \
        write_##family(descriptor(image), shape, (int3)spread, convert(colour, Own));              \
    }

#define QUERY(Result, name, kind, ...)                                                             \
    BUILTIN Result get_image_##name(kind image)                                                    \
    {                                                                                              \
        Image of = descriptor(image);                                                              \
        return (Result)(__VA_ARGS__);                                                              \
    }

#define KIND(kind, dimensions, is_array, ...)                                                      \
    ACCESSES(f, float4, floats, float4, kind, ((Shape){dimensions, is_array}), __VA_ARGS__)        \
    ACCESSES(h, half4, floats, float4, kind, ((Shape){dimensions, is_array}), __VA_ARGS__)         \
    ACCESSES(i, int4, integers, uint4, kind, ((Shape){dimensions, is_array}), __VA_ARGS__)         \
    ACCESSES(ui, uint4, integers, uint4, kind, ((Shape){dimensions, is_array}), __VA_ARGS__)       \
    QUERY(int, width, kind, of->width)                                                             \
    QUERY(int, channel_order, kind, of->channel_order)                                             \
    QUERY(int, channel_data_type, kind, of->channel_type)

KIND(image1d_t, 1, false, , (at, 0, 0))
KIND(image1d_buffer_t, 1, false, , (at, 0, 0))
KIND(image1d_array_t, 1, true, 2, (at.x, 0, at.y))
KIND(image2d_t, 2, false, 2, (at, 0))
KIND(image2d_array_t, 2, true, 4, (at.xyz))
KIND(image3d_t, 3, false, 4, (at.xyz))

QUERY(int, height, image2d_t, of->height)
QUERY(int, height, image2d_array_t, of->height)
QUERY(int, height, image3d_t, of->height)
QUERY(int, depth, image3d_t, of->depth)
QUERY(int2, dim, image2d_t, of->width, of->height)
QUERY(int2, dim, image2d_array_t, of->width, of->height)
QUERY(int4, dim, image3d_t, of->width, of->height, of->depth, 0)
QUERY(size_t, array_size, image1d_array_t, of->layers)
QUERY(size_t, array_size, image2d_array_t, of->layers)
