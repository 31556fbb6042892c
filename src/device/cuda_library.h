// NVIDIA's driver, for the tensor compiler's device and for the OpenCL driver's.

#pragma once

#include "base/job.h"
#include "device/cuda_api.h"

typedef struct {
    CudaDriver cu;
    void *handle; // dlopen's
    int version;  // 13000 for CUDA 13.0
    int device_count;
} CudaLibrary;

// Why no GPU can be used. Zeroed if one can.
typedef struct {
    const char *name, *text;
    bool is_fault; // rather than a machine without a GPU
} CudaObstacle;

CudaObstacle cuda_open_library(Job *job, CudaLibrary *library);

const char *cuda_error_text(Job *job, const CudaDriver *cu, int error);
// 0 for one that the GPU lacks.
int cuda_attribute(const CudaDriver *cu, int handle, int id);
// 90 for 9.0.
int cuda_capability(const CudaDriver *cu, int handle);
