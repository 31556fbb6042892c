// Systolix: compiles kernels written as recurrence equations, and runs them on DLPack tensors.
//
// Threads may share devices and kernels freely. No function exits or aborts: one that can fail
// returns a status, and describes the failure in `error`, which may be NULL.

#ifndef SYSTOLIX_H
#define SYSTOLIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <dlpack/dlpack.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SX_VERSION "0.1.0"
#define SX_MAX_RANK 12
// DLPack's kDLBool, which its headers lack before version 0.8.
#define SX_DL_BOOL 6

typedef enum {
    SX_OK,
    SX_BAD_SPEC,     // the kernel or its schedule
    SX_BAD_ARGUMENT, // a tensor, a scalar or an option
    SX_NO_MEMORY,
    SX_DEVICE_FAILED, // a device, a driver or a compiler is missing or failed
    SX_INTERNAL,      // a bug in Systolix
} SxStatus;

// Text to print as it is. After a success it holds the warnings, and is usually empty.
typedef struct {
    char message[4096];
} SxError;

// The version of the library in use.
const char *sx_version(void);

// ---- Devices ----

typedef struct SxDevice SxDevice;

typedef struct {
    const char *name;        // "cpu", "cuda:0"
    const char *description; // the processor's or the card's model
    DLDevice dlpack;         // for the `device` of a tensor in its memory
    uint64_t memory_bytes;
} SxDeviceInfo;

// How many devices of a kind ("cpu", "cuda", "opencl" or "fpga") can be opened.
SxStatus sx_device_count(const char *kind, int *count, SxError *error);

// `name` is "cpu", "cuda", "cuda:N", "opencl", "opencl:N", "opencl:" and part of a description,
// "fpga[:N][:FILE.aocx]", whose tensors are in the host's memory, or
// "interp", the reference. NULL picks the first cuda device if there is one, and else the cpu.
SxStatus sx_device_open(const char *name, SxDevice **device, SxError *error);
// Kernels compiled for the device keep it open until they are freed. Accepts NULL.
void sx_device_close(SxDevice *device);
SxDeviceInfo sx_device_info(const SxDevice *device);

// Device memory, for programs that have no allocator of their own. It is 256-byte aligned, and
// must be freed before the device is closed. On opencl it is a cl_mem, which a tensor holds in
// `data`, with any offset in `byte_offset`.
SxStatus sx_alloc(SxDevice *device, size_t bytes, void **memory, SxError *error);
void sx_free(SxDevice *device, void *memory);

// A `stream` is a CUstream or cudaStream_t, or on opencl an in-order cl_command_queue. NULL is the
// default one, and the cpu ignores it. These three follow the work in the stream, and return when
// all is complete.
SxStatus sx_upload(SxDevice *device, void *to, const void *from, size_t bytes, void *stream,
                   SxError *error);
SxStatus sx_download(SxDevice *device, void *to, const void *from, size_t bytes, void *stream,
                     SxError *error);
SxStatus sx_wait(SxDevice *device, void *stream, SxError *error);

// ---- Kernels ----

typedef struct SxKernel SxKernel;

typedef enum {
    SX_MATH_DEFAULT, // may reorder sums and fuse multiply-adds, at the declared accuracy
    SX_MATH_STRICT,  // the written order, nothing fused
    SX_MATH_FAST,    // may approximate
} SxMath;

// A field that is zero takes its default. sx_compile copies what it needs.
typedef struct {
    const char *file_name;      // stands for the text in messages
    const char *kernel;         // which one, if the text holds several
    const char *const *defines; // each "NAME=VALUE", overriding a const or a type
    int define_count;
    const char *schedule; // text whose schedules replace those beside the kernel
    const char *schedule_file_name;
    SxMath math;
    const char *target; // "cpu", "cuda", "opencl" or "fpga"; by default the device's
    const char *arch;   // such as "sm_90a"; by default the device's
    // On cuda, calls do not wait for the check of declared ranges, as none does that is captured
    // into a graph. An input outside its range is then a failed assertion on the device.
    bool never_waits;
} SxOptions;

// Parses a kernel and proves it well formed. Machine code is made by the first call that needs it.
// With a NULL `device` the kernel can be inspected but not run. `options` may be NULL.
SxStatus sx_compile(SxDevice *device, const char *text, const SxOptions *options, SxKernel **kernel,
                    SxError *error);
// No call may be under way on the host, nor may a CUDA graph be being captured. Accepts NULL.
void sx_kernel_free(SxKernel *kernel);

typedef enum { SX_INPUT, SX_SCALAR, SX_OUTPUT } SxRole;

typedef struct {
    const char *name;
    SxRole role;
    DLDataType dtype;
    int ndim;
    const char *const *shape; // each extent, in terms of sizes and scalars: "(H - KY) / 2 + 1"
} SxParameter;

typedef struct {
    const char *name;
    const SxParameter *parameters; // as declared: inputs and scalars, then outputs
    int parameter_count;
    int output_count;
} SxSignature;

// What it points to lasts as long as the kernel.
SxSignature sx_signature(const SxKernel *kernel);

// ---- Calls ----

typedef enum {
    SX_ARGUMENT_TENSOR,
    SX_ARGUMENT_INT,
    SX_ARGUMENT_UINT,
    SX_ARGUMENT_FLOAT,
    SX_ARGUMENT_COMPLEX,
} SxArgumentKind;

// Made by the functions below. A scalar is converted to its parameter's type: an integer must fit,
// and a float is rounded but never becomes an integer.
typedef struct {
    SxArgumentKind kind;
    const DLTensor *tensor;
    uint64_t bits; // of an integer
    double re, im;
} SxArgument;

static inline SxArgument sx_tensor(const DLTensor *tensor)
{
    SxArgument argument = {SX_ARGUMENT_TENSOR, tensor, 0, 0, 0};
    return argument;
}

static inline SxArgument sx_int(int64_t value)
{
    SxArgument argument = {SX_ARGUMENT_INT, NULL, (uint64_t)value, 0, 0};
    return argument;
}

static inline SxArgument sx_uint(uint64_t value)
{
    SxArgument argument = {SX_ARGUMENT_UINT, NULL, value, 0, 0};
    return argument;
}

static inline SxArgument sx_float(double value)
{
    SxArgument argument = {SX_ARGUMENT_FLOAT, NULL, 0, value, 0};
    return argument;
}

static inline SxArgument sx_complex(double re, double im)
{
    SxArgument argument = {SX_ARGUMENT_COMPLEX, NULL, 0, re, im};
    return argument;
}

// Runs the kernel with one argument for each parameter. Tensors may have any strides, but an output
// may share no memory with another tensor or with itself, unless it is the very same tensor as an
// input whose elements are each read only for that element of the output. On cuda and opencl the
// work is queued in `stream`; other devices finish it before they return.
SxStatus sx_run(SxKernel *kernel, const SxArgument *arguments, int count, void *stream,
                SxError *error);

// The shape that the `output`th output must have, counting from 0, given the arguments that come
// before the outputs. Their data is not needed. `shape` has room for that output's dimensions.
SxStatus sx_output_shape(const SxKernel *kernel, const SxArgument *inputs, int input_count,
                         int output, int64_t *shape, SxError *error);

// The schedule that sx_run would follow for these arguments, and the source that it would compile.
// Their data is not read. With no arguments, both assume dense tensors of typical large sizes.
// The caller passes `*text` to free().
SxStatus sx_explain(const SxKernel *kernel, const SxArgument *arguments, int count, char **text,
                    SxError *error);
SxStatus sx_emit(const SxKernel *kernel, const SxArgument *arguments, int count, char **text,
                 SxError *error);

#ifdef __cplusplus
}
#endif

#endif
