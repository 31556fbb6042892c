// Image formats: between a pixel's bytes and its colour.
//
// A pixel is loaded whole as words. Those are decoded to channels, which are in the order of
// memory, and these are arranged as red, green, blue and alpha. Every branch is on the format, so
// all work-items take it alike.

#pragma once

#include "clprogram/abi.h"
#include "element.h"

typedef const global ClcImage *Image;

#define convert __builtin_convertvector
#define vector_min __builtin_elementwise_min
#define vector_max __builtin_elementwise_max

INLINE global uchar *pixel_address(Image image, int3 at)
{
    return image->data + (uint)at.z * image->slice_bytes + (uint)at.y * image->row_bytes +
           (ulong)(uint)at.x * image->pixel_bytes;
}

INLINE uint4 load_words(Image image, int3 at)
{
    global void *pixel = pixel_address(image, at);
    switch (image->pixel_bytes) {
    case 1: return (uint4)(*(global uchar *)pixel, 0, 0, 0);
    case 2: return (uint4)(*(global ushort *)pixel, 0, 0, 0);
    case 4: return (uint4)(*(global uint *)pixel, 0, 0, 0);
    case 8: return (uint4)(*(global uint2 *)pixel, 0, 0);
    default: return *(global uint4 *)pixel;
    }
}

INLINE void store_words(Image image, int3 at, uint4 words)
{
    global void *pixel = pixel_address(image, at);
    switch (image->pixel_bytes) {
    case 1: *(global uchar *)pixel = (uchar)words.x; break;
    case 2: *(global ushort *)pixel = (ushort)words.x; break;
    case 4: *(global uint *)pixel = words.x; break;
    case 8: *(global uint2 *)pixel = words.xy; break;
    default: *(global uint4 *)pixel = words;
    }
}

// Where each channel lies in its word. The last two channels of 16 bits are in the second word.
typedef struct {
    uint4 shift, largest;
} Fields;

#define BYTES ((Fields){{0, 8, 16, 24}, 0xFF})
#define SHORTS ((Fields){{0, 16, 0, 16}, 0xFFFF})
#define BITS_565 ((Fields){{11, 5, 0, 0}, {31, 63, 31, 0}})
#define BITS_555 ((Fields){{10, 5, 0, 0}, {31, 31, 31, 0}})
#define BITS_101010 ((Fields){{20, 10, 0, 0}, {1023, 1023, 1023, 0}})

INLINE uint4 unpack(uint4 words, Fields fields)
{
    return (fields.largest.x == 0xFFFF ? words.xxyy : words.xxxx) >> fields.shift & fields.largest;
}

INLINE uint4 pack(uint4 channels, Fields fields)
{
    uint4 placed = (channels & fields.largest) << fields.shift;
    uint2 halves = placed.even | placed.odd;
    return (uint4)(fields.largest.x == 0xFFFF ? halves : (uint2)(halves.x | halves.y), 0, 0);
}

INLINE int4 unpack_signed(uint4 words, Fields fields)
{
    int4 sign = as_int4(fields.largest / 2 + 1);
    return (as_int4(unpack(words, fields)) ^ sign) - sign;
}

INLINE uint4 pack_signed(int4 channels, Fields fields)
{
    int4 largest = as_int4(fields.largest / 2);
    return pack(as_uint4(vector_min(vector_max(channels, ~largest), largest)), fields);
}

// For each of these formats, the largest value times its rounded reciprocal is exactly 1.
INLINE float4 decode_unorm(uint4 words, Fields fields)
{
    float4 largest = convert(vector_max(fields.largest, (uint4)1), float4);
    return convert(as_int4(unpack(words, fields)), float4) * (1 / largest);
}

INLINE float4 decode_snorm(uint4 words, Fields fields)
{
    float4 value = convert(unpack_signed(words, fields), float4) * (1.0f / (fields.largest.x / 2));
    return value < -1 ? -1 : value;
}

// `largest` stands for 1. A NaN gives `lowest`.
INLINE uint4 quantize(float4 value, float4 lowest, float4 largest)
{
    value *= largest;
    value = value > lowest ? value : lowest;
    value = value < largest ? value : largest;
    return as_uint4(convert(__builtin_elementwise_roundeven(value), int4));
}

INLINE uint4 encode_unorm(float4 value, Fields fields)
{
    return pack(quantize(value, 0, convert(fields.largest, float4)), fields);
}

INLINE uint4 encode_snorm(float4 value, Fields fields)
{
    float4 largest = convert(fields.largest / 2, float4);
    return pack(quantize(value == value ? value : 0, -largest - 1, largest), fields);
}

INLINE float4 decode_floats(Image image, uint4 words)
{
    switch (image->channel_type) {
    case CLK_UNORM_INT8: return decode_unorm(words, BYTES);
    case CLK_UNORM_INT16: return decode_unorm(words, SHORTS);
    case CLK_UNORM_SHORT_565: return decode_unorm(words, BITS_565);
    case CLK_UNORM_SHORT_555: return decode_unorm(words, BITS_555);
    case CLK_UNORM_INT_101010: return decode_unorm(words, BITS_101010);
    case CLK_SNORM_INT8: return decode_snorm(words, BYTES);
    case CLK_SNORM_INT16: return decode_snorm(words, SHORTS);
    case CLK_HALF_FLOAT: return convert(as_half4(convert(unpack(words, SHORTS), ushort4)), float4);
    default: return as_float4(words);
    }
}

INLINE uint4 encode_floats(Image image, float4 value)
{
    switch (image->channel_type) {
    case CLK_UNORM_INT8: return encode_unorm(value, BYTES);
    case CLK_UNORM_INT16: return encode_unorm(value, SHORTS);
    case CLK_UNORM_SHORT_565: return encode_unorm(value, BITS_565);
    case CLK_UNORM_SHORT_555: return encode_unorm(value, BITS_555);
    case CLK_UNORM_INT_101010: return encode_unorm(value, BITS_101010);
    case CLK_SNORM_INT8: return encode_snorm(value, BYTES);
    case CLK_SNORM_INT16: return encode_snorm(value, SHORTS);
    case CLK_HALF_FLOAT: return pack(convert(as_ushort4(convert(value, half4)), uint4), SHORTS);
    default: return as_uint4(value);
    }
}

INLINE uint4 decode_integers(Image image, uint4 words)
{
    switch (image->channel_type) {
    case CLK_UNSIGNED_INT8: return unpack(words, BYTES);
    case CLK_UNSIGNED_INT16: return unpack(words, SHORTS);
    case CLK_SIGNED_INT8: return as_uint4(unpack_signed(words, BYTES));
    case CLK_SIGNED_INT16: return as_uint4(unpack_signed(words, SHORTS));
    default: return words;
    }
}

INLINE uint4 encode_integers(Image image, uint4 value)
{
    switch (image->channel_type) {
    case CLK_UNSIGNED_INT8: return pack(vector_min(value, BYTES.largest), BYTES);
    case CLK_UNSIGNED_INT16: return pack(vector_min(value, SHORTS.largest), SHORTS);
    case CLK_SIGNED_INT8: return pack_signed(as_int4(value), BYTES);
    case CLK_SIGNED_INT16: return pack_signed(as_int4(value), SHORTS);
    default: return value;
    }
}

// `opaque` is the alpha of a format that has none. So channels of zeros give the border's colour.
INLINE uint4 colour_of(Image image, uint4 channels, uint opaque)
{
    switch (image->channel_order) {
    case CLK_RGBA: return channels;
    case CLK_BGRA: return channels.zyxw;
    case CLK_ARGB: return channels.yzwx;
    case CLK_ABGR: return channels.wzyx;
    case CLK_A: return (uint4)(0, 0, 0, channels.x);
    case CLK_RA: return (uint4)(channels.x, 0, 0, channels.y);
    case CLK_INTENSITY: return channels.xxxx;
    case CLK_LUMINANCE: return (uint4)(channels.xxx, opaque);
    default: return (uint4)(channels.xyz, opaque); // R, RG and RGB, whose other channels are 0
    }
}

INLINE uint4 channels_of(Image image, uint4 colour)
{
    switch (image->channel_order) {
    case CLK_BGRA: return colour.zyxw;
    case CLK_ARGB: return colour.wxyz;
    case CLK_ABGR: return colour.wzyx;
    case CLK_A: return colour.wwww;
    case CLK_RA: return colour.xwww;
    default: return colour;
    }
}
