// Buffers, options and launches on an OpenCL device. See work.h. An int is OpenCL's error.

#pragma once

#include "device/opencl_api.h"
#include "device/work.h"

// A driver for CPUs keeps the private arrays of a whole work-group on one thread's stack.
enum { MAX_CPU_PRIVATE_BYTES = 2 << 20 };

#define OPENCL_FAST_OPTIONS "-cl-mad-enable -cl-denorms-are-zero"
#define OPENCL_ROUNDING_OPTION "-cl-fp32-correctly-rounded-divide-sqrt"

static inline const char *opencl_error_name(int error)
{
    switch (error) {
#define X(name, code)                                                                              \
    case name: return #name;
        OPENCL_ERRORS(X)
#undef X
    default: return "unknown error";
    }
}

static inline bool opencl_lacks_memory(int error)
{
    return error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY;
}

// Zero for what the device does not report.
static inline uint64_t opencl_number(const OpenclApi *cl, void *device, uint32_t name)
{
    uint64_t number = 0;
    cl->clGetDeviceInfo(device, name, sizeof number, &number, NULL);
    return number;
}

// A sub-buffer is traced to its parent, so that tensors that share memory share an object. That is
// NULL for a buffer of another context.
static inline Address opencl_trace(const OpenclApi *cl, const void *context, void *buffer)
{
    void *owner = NULL, *parent = NULL;
    size_t origin = 0;
    cl->clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof owner, (void *)&owner, NULL);
    if (owner != context)
        return (Address){0};
    cl->clGetMemObjectInfo(buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, (void *)&parent,
                           NULL);
    cl->clGetMemObjectInfo(buffer, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
    return (Address){.at = origin, .object = parent ? parent : buffer};
}

// Gives a kernel the arguments of a launch, as emit.h describes them.
static inline int opencl_set_arguments(const OpenclApi *cl, void *kernel, const int *argument_bytes,
                                       int count, void **arguments)
{
    uint32_t index = 0;
    int error = 0;
    for (int i = 0; i < count && !error; i++) {
        const Address *address = arguments[i];
        if (argument_bytes[i] > 0) {
            error = cl->clSetKernelArg(kernel, index++, (size_t)argument_bytes[i], arguments[i]);
            continue;
        }
        error = cl->clSetKernelArg(kernel, index++, sizeof address->object,
                                   (const void *)&address->object);
        if (argument_bytes[i] == ARGUMENT_BUFFER && !error)
            error = cl->clSetKernelArg(kernel, index++, sizeof address->at, &address->at);
    }
    return error;
}

static inline int opencl_start(const OpenclApi *cl, void *queue, void *kernel, int64_t blocks,
                               int threads, void **event)
{
    size_t in_block = (size_t)threads, in_all = (size_t)blocks * in_block;
    int error =
        cl->clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &in_all, &in_block, 0, NULL, event);
    return error ? error : cl->clFlush(queue);
}
