// The ABI between the driver and a compiled kernel, for both C and OpenCL C.
//
// A kernel gets two things: a block with its arguments, at the offsets that ClcArgument gives, and
// a ClcLaunch.
// - On the cpu it is a BlockFunction over work-groups, numbered with the first dimension fastest.
//   Its `arguments` are {the block, the ClcLaunch}, and local memory is on its stack.
// - On cuda each argument is a parameter, and the ClcLaunch is the last.
//
// OpenCL C is compiled for CLC_TRIPLE on every device, because that has the plainest calling
// convention: vectors are passed as they are, and images, samplers and events are pointers.

#pragma once

#define CLC_TRIPLE "nvptx64-nvidia-cuda"

#ifdef __OPENCL_C_VERSION__
typedef uchar ClcU8;
typedef uint ClcU32;
typedef ulong ClcU64;
#define CLC_GLOBAL global
#else
#include <stdint.h>
typedef uint8_t ClcU8;
typedef uint32_t ClcU32;
typedef uint64_t ClcU64;
#define CLC_GLOBAL
#endif

// CLC_TRIPLE's address spaces. Private pointers are generic ones.
enum { CLC_SPACE_GENERIC = 0, CLC_SPACE_GLOBAL = 1, CLC_SPACE_LOCAL = 3, CLC_SPACE_CONSTANT = 4 };

// Of the argument block, of local memory and each `local` argument in it, and of a buffer that
// ClcVariant calls aligned. It is that of the largest type, long16.
enum { CLC_ALIGN_BYTES = 128 };

// An image argument points to one of these, in the device's memory. A pixel lies at
// data + x * pixel_bytes + y * row_bytes + (z or the layer) * slice_bytes.
typedef struct {
    CLC_GLOBAL ClcU8 *data;
    ClcU64 row_bytes, slice_bytes;
    ClcU32 width, height, depth, layers; // 1 where the image has no such dimension
    ClcU32 channel_order, channel_type;  // the API's values, which are also the CLK_ ones
    ClcU32 pixel_bytes, channel_count;
} ClcImage;

// A sampler is the OR of these, which are Clang's CLK_ values. In a kernel it is a pointer with
// that number for its address.
enum {
    CLC_SAMPLER_NORMALIZED = 1,
    CLC_SAMPLER_ADDRESS_NONE = 0,
    CLC_SAMPLER_CLAMP_TO_EDGE = 2,
    CLC_SAMPLER_CLAMP = 4,
    CLC_SAMPLER_REPEAT = 6,
    CLC_SAMPLER_MIRRORED_REPEAT = 8,
    CLC_SAMPLER_ADDRESS_MASK = 14,
    CLC_SAMPLER_NEAREST = 0x10,
    CLC_SAMPLER_LINEAR = 0x20,
};

// printf's buffer starts with this, and `capacity` bytes for records follow. A call adds its
// record's size to `used`, and writes nothing if that passes `capacity`. So the records end at
// `used` or `capacity`, or before them at one whose `bytes` is 0: the driver zeroes the buffer.
typedef struct {
    ClcU64 used, capacity;
} ClcPrintBuffer;

// A record starts with this, and a ClcPrintValue follows for each argument after the format.
typedef struct {
    ClcU32 bytes;  // of the whole record, a multiple of 8
    ClcU32 format; // an index into ClcProgram's strings
} ClcPrintRecord;

enum { CLC_PRINT_INTEGER, CLC_PRINT_FLOAT, CLC_PRINT_POINTER };
#define CLC_NO_STRING 0xFFFFFFFFu

// The lanes follow it, padded to a multiple of 8 bytes.
typedef struct {
    ClcU8 kind, lane_bytes, lanes, unused;
    ClcU32 string; // what a pointer points to among ClcProgram's strings, or CLC_NO_STRING
} ClcPrintValue;

// Dimensions past work_dim have sizes and counts of 1 and offsets of 0. Each global size is
// group_count * local_size.
typedef struct {
    ClcU64 group_count[3], global_offset[3];
    ClcU64 first_group[3]; // of this grid, where cuda needs several for one launch; otherwise 0
    ClcU32 local_size[3], work_dim;
    ClcU32 groups_ahead[3], unused; // from a group to the one that it prefetches for, on cuda
    ClcU64 local_bytes;             // the kernel's own variables, then `local` arguments
    CLC_GLOBAL ClcPrintBuffer *print_buffer; // may be NULL unless the kernel prints
    CLC_GLOBAL ClcU8 *variables;             // those at program scope
} ClcLaunch;
