// Checks a call's DLPack tensors and scalars against the kernel's parameters.

#include "api/argument.h"

#include "api/sizes.h"

#define refuse(job, ...) diag_abandon(job, STATUS_BAD_ARGUMENT, __VA_ARGS__)

DLDataType dtype_of(Scalar scalar)
{
    static const uint8_t codes[] = {
        [CLASS_BOOL] = SX_DL_BOOL, [CLASS_SIGNED] = kDLInt,      [CLASS_UNSIGNED] = kDLUInt,
        [CLASS_FLOAT] = kDLFloat,  [CLASS_COMPLEX] = kDLComplex,
    };
    return (DLDataType){.code = scalar == SCALAR_BF16 ? kDLBfloat : codes[scalars[scalar].class],
                        .bits = (uint8_t)(8 * scalars[scalar].bytes),
                        .lanes = 1};
}

static bool dtype_is(DLDataType dtype, Scalar scalar)
{
    DLDataType wanted = dtype_of(scalar);
    return dtype.code == wanted.code && dtype.bits == wanted.bits && dtype.lanes == 1;
}

static const char *dtype_text(Job *job, DLDataType dtype)
{
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++)
        if (dtype_is(dtype, scalar))
            return scalars[scalar].name;
    return job_format(job, "DLPack code %d with %d bits and %d lanes", dtype.code, dtype.bits,
                      dtype.lanes);
}

const DLTensor *argument_tensor(Job *job, const Tensor *tensor, const SxArgument *argument)
{
    const DLTensor *given = argument->tensor;
    if (argument->kind != SX_ARGUMENT_TENSOR || !given)
        refuse(job, "argument-kind", "'%s' must be a tensor", tensor->name);
    if (!dtype_is(given->dtype, tensor->type.scalar))
        refuse(job, "type-mismatch", "'%s' has elements of type %s, but must have %s", tensor->name,
               dtype_text(job, given->dtype), type_name(tensor->type).text);
    if (given->ndim != tensor->rank)
        refuse(job, "rank-mismatch", "'%s' has %d dimensions, but must have %d", tensor->name,
               given->ndim, tensor->rank);
    if (given->ndim > 0 && !given->shape)
        refuse(job, "null-pointer", "the shape of '%s' is NULL", tensor->name);
    return given;
}

// Pinned and managed memory can be reached from both sides.
static bool can_reach(DLDevice device, DLDevice memory)
{
    if (memory.device_type == kDLCUDAHost || memory.device_type == kDLCUDAManaged)
        return device.device_type != kDLOpenCL;
    return memory.device_type == device.device_type &&
           (device.device_type == kDLCPU || memory.device_id == device.device_id);
}

static const char *device_text(Job *job, DLDevice device)
{
    if (device.device_type == kDLCPU)
        return "the host";
    if (device.device_type == kDLCUDA)
        return job_format(job, "cuda:%d", device.device_id);
    if (device.device_type == kDLOpenCL)
        return job_format(job, "opencl:%d", device.device_id);
    return job_format(job, "a device of DLPack type %d", (int)device.device_type);
}

static bool is_empty(const DLTensor *given)
{
    for (int d = 0; d < given->ndim; d++)
        if (given->shape[d] == 0)
            return true;
    return false;
}

void *argument_data(Job *job, const Tensor *tensor, const DLTensor *given, DLDevice device)
{
    if (!can_reach(device, given->device))
        refuse(job, "device-mismatch", "'%s' is on %s, but the kernel runs on %s", tensor->name,
               device_text(job, given->device), device_text(job, device));
    if (is_empty(given))
        return NULL;
    if (!given->data)
        refuse(job, "null-pointer", "the data of '%s' is NULL", tensor->name);
    uintptr_t start = argument_address(given);
    int element_bytes = type_bytes(tensor->type);
    if (start & (uintptr_t)(element_bytes - 1))
        refuse(job, "misaligned",
               "'%s' starts at %#zx, which is not aligned to its %d-byte elements", tensor->name,
               (size_t)start, element_bytes);
    return given->data;
}

static Value integer_argument(Job *job, const Var *scalar, Value given, Scalar from)
{
    Scalar to = scalar->type.scalar;
    Value value = value_convert(given, from, to);
    bool is_exact = scalar_is_integer(to) || to == SCALAR_BOOL;
    bool changes_sign = given.i < 0 && scalars[from].class != scalars[to].class;
    if (is_exact && (value.u != given.u || changes_sign))
        refuse(job, "does-not-fit", "'%s' is %s, which does not fit in %s", scalar->name,
               scalar_text(job, from, given), scalars[to].name);
    return value;
}

Value argument_scalar(Job *job, const Var *scalar, const SxArgument *argument)
{
    Scalar to = scalar->type.scalar;
    SxArgumentKind kind = argument->kind;
    if (kind == SX_ARGUMENT_INT || kind == SX_ARGUMENT_UINT)
        return integer_argument(job, scalar, (Value){.u = argument->bits},
                                kind == SX_ARGUMENT_INT ? SCALAR_I64 : SCALAR_U64);
    if (kind == SX_ARGUMENT_FLOAT && (scalar_is_float(to) || scalar_is_complex(to)))
        return value_from_double(argument->re, to);
    if (kind == SX_ARGUMENT_COMPLEX && scalar_is_complex(to))
        return value_convert((Value){.re = argument->re, .im = argument->im}, SCALAR_C128, to);
    refuse(job, "argument-kind", "'%s' must be a scalar of type %s", scalar->name,
           scalars[to].name);
}

void argument_check_count(Job *job, const Kernel *kernel, const SxArgument *arguments, int count,
                          int expected)
{
    if (count != expected || (count > 0 && !arguments))
        refuse(job, "argument-count", "kernel '%s' needs %d arguments here, but was given %d",
               kernel->name, expected, arguments ? count : 0);
}
