// As much of nvcc's world as the host code of an exported kernel needs, over the emulated driver.
// exported.py replaces each kernel by a KernelText, which is compiled when it is first launched.

#include <stddef.h>
#include <stdint.h>
#include <vector>

#define __CUDA_ARCH_LIST__ 9999
#define __global__
#define __launch_bounds__(threads)

typedef int cudaError_t, cudaStreamCaptureStatus, cudaStreamCaptureMode;
typedef void *cudaStream_t, *cudaFunction_t;

struct cudaFuncAttributes {
    int maxThreadsPerBlock = 64; // what the probe has where the GPU suits the code
};

struct KernelText {
    const char *name, *source;
    void *function;
};

// The exported source has a copy of this header.
namespace emulated
{

#include "device/cuda_api.h"

extern "C" {
#define X(name, suffix, parameters) int name##suffix parameters;
CUDA_DRIVER_FUNCTIONS(X)
NVRTC_FUNCTIONS(X)
#undef X
}

static const char *cudaGetErrorString(int error)
{
    const char *text;
    cuGetErrorString(error, &text);
    return text;
}

static int load(KernelText *kernel)
{
    void *program, *module;
    size_t bytes;
    if (nvrtcCreateProgram(&program, kernel->source, kernel->name, 0, NULL, NULL) ||
        nvrtcCompileProgram(program, 0, NULL) || nvrtcGetCUBINSize(program, &bytes))
        return 1;
    std::vector<char> image(bytes);
    nvrtcGetCUBIN(program, image.data());
    return cuModuleLoadData(&module, image.data()) ||
           cuModuleGetFunction(&kernel->function, module, kernel->name);
}

static int cudaGetFuncBySymbol(void **function, const void *symbol)
{
    KernelText *kernel = (KernelText *)symbol;
    int error = kernel->function ? 0 : load(kernel);
    *function = kernel->function;
    return error;
}

} // namespace emulated

using emulated::cudaGetErrorString, emulated::cudaGetFuncBySymbol;

#define cudaStreamCaptureStatusNone 0
#define cudaStreamCaptureModeRelaxed CU_CAPTURE_MODE_RELAXED
#define cudaStreamIsCapturing emulated::cuStreamIsCapturing
#define cudaThreadExchangeStreamCaptureMode emulated::cuThreadExchangeStreamCaptureMode
#define cudaGetDevice(ordinal) emulated::cuDeviceGet(ordinal, 0)
#define cudaGetLastError()
#define cudaFuncGetAttributes(attributes, kernel) 0
