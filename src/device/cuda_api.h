// The parts of the CUDA driver API and of NVRTC that we call, so that the build needs no CUDA
// headers. Handles and device addresses are plain pointers, and enumerations are ints.

#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CU_ERROR_OUT_OF_MEMORY = 2,
    CU_ERROR_STUB_LIBRARY = 34,
    CU_ERROR_NO_DEVICE = 100,
    CU_ERROR_NOT_READY = 600,
    CU_ERROR_NOT_REGISTERED = 713,

    CU_DEVICE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_L2_CACHE_SIZE = 38,
    CU_DEVICE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_CAPABILITY_MINOR = 76,
    CU_DEVICE_MAX_SHARED_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_MEMORY_POOLS_SUPPORTED = 115,

    CU_FUNCTION_MAX_DYNAMIC_SHARED_BYTES = 8,
    CU_LAUNCH_PROGRAMMATIC_SERIALIZATION = 6,

    CU_CAPTURE_MODE_RELAXED = 2,

    CU_REGISTER_PORTABLE = 1,
    CU_REGISTER_DEVICE_MAP = 2,

    CU_ALLOCATION_PINNED = 1,
    CU_LOCATION_DEVICE = 1,
    CU_POOL_RELEASE_THRESHOLD = 4,

    CU_TILE_UINT8 = 0,
    CU_TILE_UINT16 = 1,
    CU_TILE_UINT32 = 2,
    CU_TILE_UINT64 = 4,
    CU_TILE_INTERLEAVE_NONE = 0,
    CU_TILE_SWIZZLE_128B = 3,
    CU_TILE_L2_PROMOTION_128B = 2,
    CU_TILE_FILL_ZERO = 0,
};

typedef struct {
    int id, padding;
    unsigned value[16];
} CuLaunchAttribute;

typedef struct {
    unsigned grid[3], block[3];
    unsigned shared_bytes;
    void *stream;
    CuLaunchAttribute *attributes;
    unsigned attribute_count;
} CuLaunchConfig;

typedef struct {
    int allocation_type, handle_types, location_type, location_id;
    void *security_attributes;
    unsigned char reserved[64];
} CuPoolProperties;

// X(name, the suffix of its symbol, parameters). Each returns 0 for success.
#define CUDA_DRIVER_FUNCTIONS(X)                                                                   \
    X(cuInit, , (unsigned flags))                                                                  \
    X(cuDriverGetVersion, , (int *version))                                                        \
    X(cuGetErrorString, , (int error, const char **text))                                          \
    X(cuDeviceGetCount, , (int *count))                                                            \
    X(cuDeviceGet, , (int *device, int ordinal))                                                   \
    X(cuDeviceGetName, , (char *name, int capacity, int device))                                   \
    X(cuDeviceGetAttribute, , (int *value, int attribute, int device))                             \
    X(cuDeviceTotalMem, _v2, (size_t * bytes, int device))                                         \
    X(cuDevicePrimaryCtxRetain, , (void **context, int device))                                    \
    X(cuDevicePrimaryCtxRelease, _v2, (int device))                                                \
    X(cuCtxPushCurrent, _v2, (void *context))                                                      \
    X(cuCtxPopCurrent, _v2, (void **context))                                                      \
    X(cuCtxGetCurrent, , (void **context))                                                         \
    X(cuCtxSynchronize, , (void))                                                                  \
    X(cuStreamSynchronize, , (void *stream))                                                       \
    X(cuStreamQuery, , (void *stream))                                                             \
    X(cuStreamIsCapturing, , (void *stream, int *status))                                          \
    X(cuThreadExchangeStreamCaptureMode, , (int *mode))                                            \
    X(cuMemAlloc, _v2, (void **memory, size_t bytes))                                              \
    X(cuMemFree, _v2, (void *memory))                                                              \
    X(cuMemHostRegister, _v2, (void *memory, size_t bytes, unsigned flags))                        \
    X(cuMemHostUnregister, , (void *memory))                                                       \
    X(cuMemHostGetDevicePointer, _v2, (void **seen, void *memory, unsigned flags))                 \
    X(cuMemPoolCreate, , (void **pool, const CuPoolProperties *properties))                        \
    X(cuMemPoolSetAttribute, , (void *pool, int attribute, void *value))                           \
    X(cuMemPoolTrimTo, , (void *pool, size_t kept_bytes))                                          \
    X(cuMemPoolDestroy, , (void *pool))                                                            \
    X(cuMemAllocFromPoolAsync, , (void **memory, size_t bytes, void *pool, void *stream))          \
    X(cuMemFreeAsync, , (void *memory, void *stream))                                              \
    X(cuMemcpyHtoDAsync, _v2, (void *to, const void *from, size_t bytes, void *stream))            \
    X(cuMemcpyDtoHAsync, _v2, (void *to, const void *from, size_t bytes, void *stream))            \
    X(cuMemsetD8Async, , (void *to, unsigned char byte, size_t bytes, void *stream))               \
    X(cuEventCreate, , (void **event, unsigned flags))                                             \
    X(cuEventRecord, , (void *event, void *stream))                                                \
    X(cuEventElapsedTime, , (float *milliseconds, void *start, void *end))                         \
    X(cuEventDestroy, _v2, (void *event))                                                          \
    X(cuModuleLoadData, , (void **module, const void *image))                                      \
    X(cuModuleUnload, , (void *module))                                                            \
    X(cuModuleGetFunction, , (void **function, void *module, const char *name))                    \
    X(cuFuncSetAttribute, , (void *function, int attribute, int value))                            \
    X(cuLaunchKernelEx, ,                                                                          \
      (const CuLaunchConfig *config, void *function, void **arguments, void **extra))              \
    X(cuTensorMapEncodeTiled, ,                                                                    \
      (void *map, int type, uint32_t rank, void *base, const uint64_t *extents,                    \
       const uint64_t *stride_bytes, const uint32_t *boxes, const uint32_t *steps, int interleave, \
       int swizzle, int l2_promotion, int fill))

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(nvrtcVersion, , (int *major, int *minor))                                                    \
    X(nvrtcGetNumSupportedArchs, , (int *count))                                                   \
    X(nvrtcGetSupportedArchs, , (int *capabilities))                                               \
    X(nvrtcCreateProgram, ,                                                                        \
      (void **program, const char *source, const char *name, int header_count,                     \
       const char *const *headers, const char *const *header_names))                               \
    X(nvrtcDestroyProgram, , (void **program))                                                     \
    X(nvrtcCompileProgram, , (void *program, int option_count, const char *const *options))        \
    X(nvrtcGetProgramLogSize, , (void *program, size_t *bytes))                                    \
    X(nvrtcGetProgramLog, , (void *program, char *log))                                            \
    X(nvrtcGetCUBINSize, , (void *program, size_t *bytes))                                         \
    X(nvrtcGetCUBIN, , (void *program, char *cubin))                                               \
    X(nvrtcGetPTXSize, , (void *program, size_t *bytes))                                           \
    X(nvrtcGetPTX, , (void *program, char *ptx))

#define CUDA_FUNCTION_POINTER(name, suffix, parameters) int(*name) parameters;

typedef struct {
    CUDA_DRIVER_FUNCTIONS(CUDA_FUNCTION_POINTER)
} CudaDriver;

typedef struct {
    NVRTC_FUNCTIONS(CUDA_FUNCTION_POINTER)
} Nvrtc;
