// Opens NVIDIA's driver, and asks it about GPUs.

#include "device/cuda_library.h"

#include <dlfcn.h>

#include "base/library.h"

enum { OLDEST_DRIVER = 12000 };

static const LibrarySymbol symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(CudaDriver, name)},
    CUDA_DRIVER_FUNCTIONS(X)
#undef X
};

const char *cuda_error_text(Job *job, const CudaDriver *cu, int error)
{
    const char *text = NULL;
    cu->cuGetErrorString(error, &text);
    return job_format(job, "%s (CUDA error %d)", text ? text : "unknown error", error);
}

CudaObstacle cuda_open_library(Job *job, CudaLibrary *library)
{
    CudaDriver *cu = &library->cu;
    void *driver = library->handle =
        dlopen("libcuda.so.1", RTLD_LAZY); // for good: it starts threads of its own
    if (!driver)
        return (CudaObstacle){"no-device", "no NVIDIA driver (libcuda.so.1) is installed", false};
    if (library_bind(driver, symbols, COUNT_OF(symbols), cu) ||
        cu->cuDriverGetVersion(&library->version) || library->version < OLDEST_DRIVER)
        return (CudaObstacle){"no-device", "the NVIDIA driver is older than CUDA 12; update it",
                              true};

    int error = cu->cuInit(0) ?: cu->cuDeviceGetCount(&library->device_count);
    if (error && error != CU_ERROR_NO_DEVICE && error != CU_ERROR_STUB_LIBRARY)
        return (CudaObstacle){
            "no-device",
            job_format(job, "the NVIDIA driver did not start: %s", cuda_error_text(job, cu, error)),
            true};
    if (error || library->device_count == 0)
        return (CudaObstacle){"no-device", "the NVIDIA driver finds no GPU", false};
    return (CudaObstacle){0};
}

int cuda_attribute(const CudaDriver *cu, int handle, int id)
{
    int value = 0;
    cu->cuDeviceGetAttribute(&value, id, handle);
    return value;
}

int cuda_capability(const CudaDriver *cu, int handle)
{
    return 10 * cuda_attribute(cu, handle, CU_DEVICE_CAPABILITY_MAJOR) +
           cuda_attribute(cu, handle, CU_DEVICE_CAPABILITY_MINOR);
}
