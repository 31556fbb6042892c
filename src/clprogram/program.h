// A compiled OpenCL C program: its bitcode, what the API asks about its kernels, and its binary.

#pragma once

#include "base/file.h"
#include "base/list.h"
#include "clprogram/abi.h"

typedef enum { CLC_CPU, CLC_CUDA, CLC_MACHINE_COUNT } ClcMachine;

typedef enum {
    CLC_ARGUMENT_VALUE,    // its own bytes
    CLC_ARGUMENT_GLOBAL,   // a pointer; this and the kinds below take 8 bytes
    CLC_ARGUMENT_CONSTANT, // a pointer
    CLC_ARGUMENT_LOCAL,    // an offset into the group's local memory, aligned to CLC_ALIGN_BYTES
    CLC_ARGUMENT_IMAGE,    // a pointer to a ClcImage
    CLC_ARGUMENT_SAMPLER,  // CLC_SAMPLER_ bits, as a uint64_t
} ClcArgumentKind;

typedef enum { CLC_ACCESS_NONE, CLC_READ_ONLY, CLC_WRITE_ONLY, CLC_READ_WRITE } ClcAccess;

typedef struct {
    const char *name;
    const char *type_name; // as CL_KERNEL_ARG_TYPE_NAME gives it: "float4*", "image2d_t"
    ClcArgumentKind kind;
    ClcAccess access;       // an image's qualifier
    uint32_t offset, bytes; // in the argument block
    bool is_const, is_restrict, is_volatile;
    bool may_be_written; // false only if the kernel is known not to write through it
    bool is_shaping; // an integer that bounds a loop, divides or strides, so that knowing it pays
} ClcArgument;

typedef struct {
    const char *name;
    const char *attributes; // as CL_KERNEL_ATTRIBUTES gives them
    LIST(ClcArgument) arguments;
    uint32_t block_bytes;      // of the arguments
    uint32_t required_size[3]; // reqd_work_group_size, or zeros
    uint64_t local_bytes;      // of its own `local` variables, which start the local memory
    uint64_t private_bytes;    // an estimate, for one work-item
    bool does_print;
    bool adapts;      // on cuda: it is short enough to compile again for a launch of another size
    bool sees_groups; // it has barriers or local memory, or asks of its range more than global ids
} ClcKernel;

typedef enum { CLC_OBJECT, CLC_LIBRARY, CLC_EXECUTABLE } ClcProgramKind;

// What the stages after the front end must know.
enum {
    CLC_UNOPTIMISED = 1 << 0,   // -cl-opt-disable
    CLC_UNVECTORISED = 1 << 1,  // -fno-vectorize
    CLC_RELAXED_MATH = 1 << 2,  // -cl-fast-relaxed-math
    CLC_EXACT_DIVIDE = 1 << 3,  // -cl-fp32-correctly-rounded-divide-sqrt
    CLC_ARGUMENT_INFO = 1 << 4, // -cl-kernel-arg-info. The names are there in any case
    CLC_FREE_SHUFFLES = 1 << 5, // it has shuffles, which unlike collectives some lanes may skip
    CLC_FLUSH_TO_ZERO = 1 << 6, // -cl-denorms-are-zero
    CLC_ANY_VALUES = 1 << 7,    // -fno-specialize
    CLC_VECTORS_128 = 1 << 8,   // -mprefer-vector-width=128
    CLC_VECTORS_256 = 1 << 9,
    CLC_ALWAYS_MERGED = 1 << 10, // -fmerge-groups
};

enum { CLC_MAX_VARIABLE_BYTES = 64 << 20 };

// Immutable. All that it points to belongs to the job that made it.
typedef struct {
    ClcProgramKind kind;
    ClcMachine machine;
    uint32_t flags;
    LIST(ClcKernel) kernels;    // an executable's, in the order of their definitions
    LIST(const char *) strings; // those that printf's records refer to
    Bytes variables;            // how those at program scope start
    LIST(uint64_t) pointers;    // the places in that to which its own address must be added
    Bytes bitcode;
} ClcProgram;

// Raise it when the binary's layout, the ABI, or the primitives that bitcode may call change.
enum { CLC_BINARY_VERSION = 4 };

// The program binary. It has a version and a checksum.
Bytes clc_program_save(Job *job, const ClcProgram *program);
// Copies what it keeps. Abandons the job with STATUS_BAD_ARGUMENT if the binary is damaged or is
// from another version. The caller checks `machine`.
const ClcProgram *clc_program_load(Job *job, const void *binary, size_t binary_bytes);

enum { CLC_MAX_VALUES = 6 };

// What is known of a launch. Zeroed, it promises nothing. It has no padding, so memcmp compares it.
typedef struct {
    // Bit i is for argument i, a global or constant pointer.
    uint64_t aligned;       // to CLC_ALIGN_BYTES
    uint64_t unshared;      // no other pointer reaches its bytes, unless both only read
    uint32_t local_size[3]; // or zeros
    uint32_t facts;
    uint64_t values[CLC_MAX_VALUES]; // the bits of the shaping arguments, in their order
} ClcVariant;

enum {
    CLC_ZERO_OFFSET = 1 << 0,   // the global offset is zero
    CLC_SMALL_RANGE = 1 << 1,   // every global size, with its offset, is below 2^31
    CLC_ONE_GRID = 1 << 2,      // first_group is zero. The cpu never reads first_group
    CLC_SMALL_BUFFERS = 1 << 3, // all that the kernel can reach are under CLC_SMALL_BUFFER_BYTES
    CLC_KNOWN_VALUES = 1 << 4,  // without it, `values` is zeros
    // On a GPU. The last two also say that each group has little local memory.
    CLC_SPARSE = 1 << 5,  // it has threads for at most half of the GPU. Any launch may assume it
    CLC_FULL = 1 << 6,    // it has several groups for each multiprocessor
    CLC_CROWDED = 1 << 7, // they would fill the GPU several times
};

// What a group needs on the cpu, besides its local memory.
typedef struct {
    uint64_t bytes;
    uint64_t item_bytes; // more for each work-item, where the variant does not know their number
} ClcStack;

// A block of threads on cuda may run several groups that are neighbours in one dimension. Those
// that are left over have a block each, after the others.
typedef struct {
    uint32_t count, dimension;
} ClcMerge;

// Offsets within such a buffer fit in 32 bits, with room to spare for a vector's other lanes.
#define CLC_SMALL_BUFFER_BYTES 2000000000
