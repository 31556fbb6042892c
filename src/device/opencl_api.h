// The parts of the OpenCL 1.2 API that we call, so that the build needs no OpenCL headers. Objects
// are plain pointers.

#pragma once

#include <stddef.h>
#include <stdint.h>

// X(name, code)
#define OPENCL_ERRORS(X)                                                                           \
    X(CL_DEVICE_NOT_AVAILABLE, -2)                                                                 \
    X(CL_COMPILER_NOT_AVAILABLE, -3)                                                               \
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                        \
    X(CL_OUT_OF_RESOURCES, -5)                                                                     \
    X(CL_OUT_OF_HOST_MEMORY, -6)                                                                   \
    X(CL_PROFILING_INFO_NOT_AVAILABLE, -7)                                                         \
    X(CL_BUILD_PROGRAM_FAILURE, -11)                                                               \
    X(CL_INVALID_VALUE, -30)                                                                       \
    X(CL_INVALID_CONTEXT, -34)                                                                     \
    X(CL_INVALID_COMMAND_QUEUE, -36)                                                               \
    X(CL_INVALID_MEM_OBJECT, -38)                                                                  \
    X(CL_INVALID_BINARY, -42)                                                                      \
    X(CL_INVALID_BUILD_OPTIONS, -43)                                                               \
    X(CL_INVALID_KERNEL_NAME, -46)                                                                 \
    X(CL_INVALID_ARG_SIZE, -51)                                                                    \
    X(CL_INVALID_KERNEL_ARGS, -52)                                                                 \
    X(CL_INVALID_WORK_GROUP_SIZE, -54)                                                             \
    X(CL_INVALID_BUFFER_SIZE, -61)                                                                 \
    X(CL_INVALID_GLOBAL_WORK_SIZE, -63)

enum {
#define X(name, code) name = (code),
    OPENCL_ERRORS(X)
#undef X

        CL_PLATFORM_VERSION = 0x0901,
    CL_PLATFORM_NAME = 0x0902,

    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_AVAILABLE = 0x1027,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_SUB_GROUP_SIZES_INTEL = 0x4108,

    CL_DEVICE_TYPE_CPU = 1 << 1,
    CL_DEVICE_TYPE_GPU = 1 << 2,
    CL_DEVICE_TYPE_ACCELERATOR = 1 << 3,
    CL_FP_DENORM = 1 << 0,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7,

    CL_CONTEXT_PLATFORM = 0x1084,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_QUEUE_PROPERTIES = 0x1093,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1 << 0,
    CL_QUEUE_PROFILING_ENABLE = 1 << 1,
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_HOST_PTR = 0x1103,
    CL_MEM_CONTEXT = 0x1106,
    CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
    CL_MEM_OFFSET = 0x1108,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_BUILD_LOG = 0x1183,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_COMPLETE = 0,
    CL_PROFILING_COMMAND_END = 0x1283,
};

#define CL_QUERY uint32_t name, size_t capacity, void *value, size_t *bytes
#define CL_EVENTS uint32_t wait_count, void *const *waits, void **event

// X(result, name, parameters). An int is 0 for success.
#define OPENCL_FUNCTIONS(X)                                                                        \
    X(int, clGetPlatformIDs, (uint32_t capacity, void **platforms, uint32_t *count))               \
    X(int, clGetPlatformInfo, (void *platform, CL_QUERY))                                          \
    X(int, clGetDeviceIDs,                                                                         \
      (void *platform, uint64_t types, uint32_t capacity, void **devices, uint32_t *count))        \
    X(int, clGetDeviceInfo, (void *device, CL_QUERY))                                              \
    X(void *, clCreateContext,                                                                     \
      (const intptr_t *properties, uint32_t count, void *const *devices, void *notify, void *data, \
       int *error))                                                                                \
    X(int, clReleaseContext, (void *context))                                                      \
    X(void *, clCreateCommandQueue, (void *context, void *device, uint64_t flags, int *error))     \
    X(int, clGetCommandQueueInfo, (void *queue, CL_QUERY))                                         \
    X(int, clRetainCommandQueue, (void *queue))                                                    \
    X(int, clReleaseCommandQueue, (void *queue))                                                   \
    X(int, clFlush, (void *queue))                                                                 \
    X(int, clFinish, (void *queue))                                                                \
    X(void *, clCreateBuffer,                                                                      \
      (void *context, uint64_t flags, size_t bytes, void *host, int *error))                       \
    X(int, clGetMemObjectInfo, (void *buffer, CL_QUERY))                                           \
    X(int, clReleaseMemObject, (void *buffer))                                                     \
    X(int, clEnqueueReadBuffer,                                                                    \
      (void *queue, void *buffer, uint32_t blocks, size_t at, size_t bytes, void *to, CL_EVENTS))  \
    X(int, clEnqueueWriteBuffer,                                                                   \
      (void *queue, void *buffer, uint32_t blocks, size_t at, size_t bytes, const void *from,      \
       CL_EVENTS))                                                                                 \
    X(int, clEnqueueFillBuffer,                                                                    \
      (void *queue, void *buffer, const void *pattern, size_t pattern_bytes, size_t at,            \
       size_t bytes, CL_EVENTS))                                                                   \
    X(int, clEnqueueMarkerWithWaitList, (void *queue, CL_EVENTS))                                  \
    X(int, clGetEventProfilingInfo, (void *event, CL_QUERY))                                       \
    X(int, clGetEventInfo, (void *event, CL_QUERY))                                                \
    X(int, clReleaseEvent, (void *event))                                                          \
    X(void *, clCreateProgramWithSource,                                                           \
      (void *context, uint32_t count, const char **texts, const size_t *lengths, int *error))      \
    X(void *, clCreateProgramWithBinary,                                                           \
      (void *context, uint32_t count, void *const *devices, const size_t *lengths,                 \
       const char *const *binaries, int *statuses, int *error))                                    \
    X(int, clBuildProgram,                                                                         \
      (void *program, uint32_t count, void *const *devices, const char *options, void *notify,     \
       void *data))                                                                                \
    X(int, clGetProgramInfo, (void *program, CL_QUERY))                                            \
    X(int, clGetProgramBuildInfo, (void *program, void *device, CL_QUERY))                         \
    X(int, clRetainProgram, (void *program))                                                       \
    X(int, clReleaseProgram, (void *program))                                                      \
    X(void *, clCreateKernel, (void *program, const char *name, int *error))                       \
    X(int, clSetKernelArg, (void *kernel, uint32_t index, size_t bytes, const void *value))        \
    X(int, clReleaseKernel, (void *kernel))                                                        \
    X(int, clEnqueueNDRangeKernel,                                                                 \
      (void *queue, void *kernel, uint32_t rank, const size_t *first, const size_t *threads,       \
       const size_t *block_threads, CL_EVENTS))

typedef struct {
#define X(result, name, parameters) result(*name) parameters;
    OPENCL_FUNCTIONS(X)
#undef X
} OpenclApi;
