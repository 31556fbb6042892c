// The formats of images: which there are, which the devices have, and how a colour is stored.

#include <CL/cl_half.h>
#include <math.h>

#include "icd/memory.h"

typedef enum { UNORM, SNORM, SIGNED, UNSIGNED, HALF, FLOAT } Encoding;

// The groups of types that an order goes with.
enum {
    BYTE_NORMALIZED = 1 << 0,
    BYTE_INTEGER = 1 << 1,
    WIDE_REAL = 1 << 2,
    WIDE_INTEGER = 1 << 3,
    PACKED_3 = 1 << 4,
    PACKED_4 = 1 << 5,
    BYTES = BYTE_NORMALIZED | BYTE_INTEGER,
    REALS = BYTE_NORMALIZED | WIDE_REAL,
    UNPACKED = BYTES | WIDE_REAL | WIDE_INTEGER,
};

typedef struct {
    cl_channel_type type;
    unsigned group;
    Encoding encoding;
    unsigned bytes;  // of a channel, or of a packed pixel
    uint8_t bits[3]; // of a packed pixel's channels, highest first
} ChannelType;

static const ChannelType types[] = {
    {CL_UNORM_INT8, BYTE_NORMALIZED, UNORM, 1, {0}},
    {CL_SNORM_INT8, BYTE_NORMALIZED, SNORM, 1, {0}},
    {CL_SIGNED_INT8, BYTE_INTEGER, SIGNED, 1, {0}},
    {CL_UNSIGNED_INT8, BYTE_INTEGER, UNSIGNED, 1, {0}},
    {CL_UNORM_INT16, WIDE_REAL, UNORM, 2, {0}},
    {CL_SNORM_INT16, WIDE_REAL, SNORM, 2, {0}},
    {CL_HALF_FLOAT, WIDE_REAL, HALF, 2, {0}},
    {CL_FLOAT, WIDE_REAL, FLOAT, 4, {0}},
    {CL_SIGNED_INT16, WIDE_INTEGER, SIGNED, 2, {0}},
    {CL_UNSIGNED_INT16, WIDE_INTEGER, UNSIGNED, 2, {0}},
    {CL_SIGNED_INT32, WIDE_INTEGER, SIGNED, 4, {0}},
    {CL_UNSIGNED_INT32, WIDE_INTEGER, UNSIGNED, 4, {0}},
    {CL_UNORM_SHORT_565, PACKED_3, UNORM, 2, {5, 6, 5}},
    {CL_UNORM_SHORT_555, PACKED_3, UNORM, 2, {5, 5, 5}},
    {CL_UNORM_INT_101010, PACKED_3, UNORM, 4, {10, 10, 10}},
    {CL_UNORM_INT_101010_2, PACKED_4, UNORM, 4, {0}},
};

typedef struct {
    cl_channel_order order;
    const char *channels; // in the order of memory
    unsigned defined, supported;
} ChannelOrder;

static const ChannelOrder orders[] = {
    {CL_RGBA, "rgba", UNPACKED | PACKED_4, UNPACKED},
    {CL_BGRA, "bgra", BYTES, BYTES},
    {CL_ARGB, "argb", BYTES, BYTES},
    {CL_ABGR, "abgr", BYTES, 0},
    {CL_R, "r", UNPACKED, UNPACKED},
    {CL_A, "a", UNPACKED, UNPACKED},
    {CL_RG, "rg", UNPACKED, UNPACKED},
    {CL_RA, "ra", UNPACKED, UNPACKED},
    {CL_INTENSITY, "r", REALS, REALS},
    {CL_LUMINANCE, "r", REALS, REALS},
    {CL_RGB, "rgb", PACKED_3, PACKED_3},
    {CL_Rx, "r", UNPACKED, 0},
    {CL_RGx, "rg", UNPACKED, 0},
    {CL_RGBx, "rgb", PACKED_3, 0},
    {CL_DEPTH, "r", WIDE_REAL, 0},
    {CL_sRGB, "rgb", BYTE_NORMALIZED, 0},
    {CL_sRGBx, "rgba", BYTE_NORMALIZED, 0},
    {CL_sRGBA, "rgba", BYTE_NORMALIZED, 0},
    {CL_sBGRA, "bgra", BYTE_NORMALIZED, 0},
};

static const ChannelType *type_of(const cl_image_format *format)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].type == format->image_channel_data_type)
            return &types[i];
    return NULL;
}

// NULL unless it goes with the type.
static const ChannelOrder *order_of(const cl_image_format *format)
{
    const ChannelType *type = type_of(format);
    for (size_t i = 0; type && i < COUNT_OF(orders); i++)
        if (orders[i].order == format->image_channel_order && orders[i].defined & type->group)
            return &orders[i];
    return NULL;
}

cl_uint format_channel_count(const cl_image_format *format)
{
    const ChannelOrder *order = order_of(format);
    return order ? (cl_uint)strlen(order->channels) : 0;
}

size_t format_pixel_bytes(const cl_image_format *format)
{
    if (!order_of(format))
        return 0;
    const ChannelType *type = type_of(format);
    return type->bytes * (type->group & UNPACKED ? format_channel_count(format) : 1);
}

bool format_is_supported(const cl_image_format *format)
{
    const ChannelOrder *order = order_of(format);
    return order && order->supported & type_of(format)->group;
}

// To nearest even, whatever the host's rounding mode. A NaN gives 0.
static int64_t normalize(float value, float lowest, int64_t largest)
{
    return isnan(value) ? 0 : (int64_t)roundevenf(fminf(fmaxf(value, lowest), 1) * (float)largest);
}

static int64_t clamp(int64_t value, int64_t lowest, int64_t largest)
{
    return value < lowest ? lowest : value > largest ? largest : value;
}

static uint64_t encode_channel(Encoding encoding, unsigned bits, uint32_t given)
{
    int64_t largest = ((int64_t)1 << bits) - 1, largest_signed = largest / 2;
    float real;
    memcpy(&real, &given, sizeof real);
    switch (encoding) {
    case UNORM: return normalize(real, 0, largest);
    case SNORM: return normalize(real, -1, largest_signed) & largest;
    case SIGNED: return clamp((int32_t)given, ~largest_signed, largest_signed) & largest;
    case UNSIGNED: return clamp(given, 0, largest);
    case HALF: return cl_half_from_float(real, CL_HALF_RTE);
    default: return given;
    }
}

void format_encode(const cl_image_format *format, const void *colour, unsigned char *pixel)
{
    static const char rgba[] = "rgba";
    const ChannelType *type = type_of(format);
    const char *channels = order_of(format)->channels;
    uint64_t packed = 0;
    for (size_t i = 0; channels[i]; i++) {
        uint32_t given;
        memcpy(&given, (const uint32_t *)colour + (strchr(rgba, channels[i]) - rgba), sizeof given);
        if (type->group & UNPACKED) {
            uint64_t channel = encode_channel(type->encoding, 8 * type->bytes, given);
            memcpy(pixel + i * type->bytes, &channel, type->bytes);
        } else {
            packed = packed << type->bits[i] | encode_channel(type->encoding, type->bits[i], given);
            memcpy(pixel, &packed, type->bytes);
        }
    }
}

cl_int clGetSupportedImageFormats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                                  cl_uint capacity, cl_image_format *formats, cl_uint *count)
{
    MemoryOrder order = {.context = context, .flags = flags & ~CL_MEM_KERNEL_READ_AND_WRITE};
    cl_int error = memory_check_order(&order);
    if (error)
        return error;
    if (!image_shape(type) || (formats && capacity == 0))
        return CL_INVALID_VALUE;
    cl_uint found = 0;
    for (size_t i = 0; i < COUNT_OF(orders) * COUNT_OF(types); i++) {
        cl_image_format format = {orders[i / COUNT_OF(types)].order,
                                  types[i % COUNT_OF(types)].type};
        if (format_is_supported(&format) && found++ < capacity && formats)
            formats[found - 1] = format;
    }
    if (count)
        *count = found;
    return CL_SUCCESS;
}
