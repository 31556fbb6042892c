// The parts of the CUDA driver API that only the OpenCL driver calls. See device/cuda_api.h.

#pragma once

#include "device/cuda_api.h"

enum {
    CU_ERROR_INVALID_VALUE = 1,

    CU_DEVICE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_MAX_BLOCK_X = 2, // then Y and Z
    CU_DEVICE_WARP_SIZE = 10,
    CU_DEVICE_MAX_REGISTERS_PER_BLOCK = 12,
    CU_DEVICE_CLOCK_KHZ = 13,
    CU_DEVICE_GPU_OVERLAP = 15,
    CU_DEVICE_KERNEL_TIMEOUT = 17,
    CU_DEVICE_INTEGRATED = 18,
    CU_DEVICE_PCI_BUS = 33,
    CU_DEVICE_PCI_DEVICE = 34,
    CU_DEVICE_ECC_ENABLED = 32,
    CU_DEVICE_MAX_THREADS_PER_MULTIPROCESSOR = 39,

    CU_FUNCTION_PRIVATE_BYTES = 3,
    CU_FUNCTION_REGISTERS = 4,

    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_DISABLE_TIMING = 2,

    CU_HOST_ALLOC_PORTABLE = 1,
    CU_HOST_ALLOC_DEVICE_MAP = 2,
    CU_ATTACH_GLOBAL = 1,
    CU_MEMORY_HOST = 1,
    CU_MEMORY_DEVICE = 2,
    CU_MEMORY_UNIFIED = 4,

    CU_POINTER_MEMORY_TYPE = 2,
    CU_POINTER_IS_MANAGED = 8,
    CU_POINTER_DEVICE_ORDINAL = 9,
    CU_POINTER_RANGE_START = 11,
    CU_POINTER_RANGE_BYTES = 12,

    CU_EXTERNAL_OPAQUE_FD = 1,
    CU_EXTERNAL_DMA_BUF = 9,

    CU_JIT_ERROR_LOG = 5,
    CU_JIT_ERROR_LOG_BYTES = 6,
    CU_JIT_LINE_INFO = 13,
};

typedef struct {
    size_t x_bytes, y;
    int memory_type;
    void *host, *device, *array;
    size_t pitch;
} CuPlane;

typedef struct {
    CuPlane from, to;
    size_t row_bytes, rows;
} CuPlaneCopy;

typedef struct {
    int type;
    union {
        int descriptor;
        void *widest[2];
    };
    uint64_t bytes;
    unsigned flags, reserved[16];
} CuExternalHandle;

typedef struct {
    uint64_t offset, bytes;
    unsigned flags, reserved[16];
} CuExternalBuffer;

#define CUDA_MEMSET_PARAMETERS(Element)                                                            \
    (void *to, size_t pitch, Element value, size_t columns, size_t rows, void *stream)

#define CUDA_OPENCL_FUNCTIONS(X)                                                                   \
    X(cuDeviceGetUuid, _v2, (unsigned char *uuid, int device))                                     \
    X(cuStreamCreate, , (void **stream, unsigned flags))                                           \
    X(cuStreamDestroy, _v2, (void *stream))                                                        \
    X(cuStreamWaitEvent, , (void *stream, void *event, unsigned flags))                            \
    X(cuEventQuery, , (void *event))                                                               \
    X(cuMemHostAlloc, , (void **memory, size_t bytes, unsigned flags))                             \
    X(cuMemFreeHost, , (void *memory))                                                             \
    X(cuMemAllocManaged, , (void **memory, size_t bytes, unsigned flags))                          \
    X(cuPointerGetAttributes, , (unsigned count, const int *names, void **values, const void *at)) \
    X(cuImportExternalMemory, , (void **external, const CuExternalHandle *handle))                 \
    X(cuExternalMemoryGetMappedBuffer, ,                                                           \
      (void **memory, void *external, const CuExternalBuffer *buffer))                             \
    X(cuDestroyExternalMemory, , (void *external))                                                 \
    X(cuMemcpyAsync, , (void *to, const void *from, size_t bytes, void *stream))                   \
    X(cuMemcpy2DAsync, _v2, (const CuPlaneCopy *copy, void *stream))                               \
    X(cuMemsetD2D32Async, , CUDA_MEMSET_PARAMETERS(unsigned))                                      \
    X(cuMemsetD2D8Async, , CUDA_MEMSET_PARAMETERS(unsigned char))                                  \
    X(cuFuncGetAttribute, , (int *value, int attribute, void *function))                           \
    X(cuModuleLoadDataEx, ,                                                                        \
      (void **module, const void *image, unsigned count, const int *options, uintptr_t *values))

typedef struct {
    CUDA_OPENCL_FUNCTIONS(CUDA_FUNCTION_POINTER)
} CudaExtras;
