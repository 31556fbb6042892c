// The OpenCL calls that the examples share. They run from the project's root, on any driver, and
// end the program at an error.

#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

typedef struct {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
} Host;

// Builds a file for the first device whose "PLATFORM: DEVICE" holds `wanted`, GPUs first.
Host host_open(const char *wanted, const char *path);
void host_close(Host *host);

// From -1 to 1, for free() to release.
float *random_floats(size_t count);
cl_mem host_upload(const Host *host, const float *values, size_t count);
float *host_download(const Host *host, cl_mem buffer, size_t count);

// The median seconds of a kernel whose arguments are three buffers and an int.
double host_time(const Host *host, const char *name, const cl_mem buffers[3], cl_int size,
                 const size_t global[2], const size_t local[2]);
