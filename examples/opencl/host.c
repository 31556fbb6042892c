// The OpenCL calls that the examples share.

#include "host.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FOUND = 16, TEXT_BYTES = 1 << 16, NAME_BYTES = 256, RUNS = 5 };

static void check(cl_int error, const char *action)
{
    if (error != CL_SUCCESS)
        errx(1, "%s gave OpenCL error %d", action, error);
}

#define CHECK(function, ...) check(function(__VA_ARGS__), #function)

static cl_device_id find_device(const char *wanted, cl_device_type type)
{
    cl_platform_id platforms[MAX_FOUND];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MAX_FOUND, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MAX_FOUND; p++) {
        cl_device_id devices[MAX_FOUND];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], type, MAX_FOUND, devices, &count);
        for (cl_uint d = 0; d < count && d < MAX_FOUND; d++) {
            char platform[NAME_BYTES], device[NAME_BYTES], both[2 * NAME_BYTES + 2];
            CHECK(clGetPlatformInfo, platforms[p], CL_PLATFORM_NAME, NAME_BYTES, platform, NULL);
            CHECK(clGetDeviceInfo, devices[d], CL_DEVICE_NAME, NAME_BYTES, device, NULL);
            snprintf(both, sizeof both, "%s: %s", platform, device);
            if (strstr(both, wanted)) {
                puts(both);
                return devices[d];
            }
        }
    }
    return NULL;
}

static cl_program build(const Host *host, const char *path)
{
    char text[TEXT_BYTES] = "";
    FILE *file = fopen(path, "r");
    if (!file || !fread(text, 1, sizeof text - 1, file))
        err(1, "cannot read %s; run this from the project's root", path);
    fclose(file);

    cl_int error;
    cl_program program =
        clCreateProgramWithSource(host->context, 1, (const char *[]){text}, NULL, &error);
    check(error, "clCreateProgramWithSource");
    if (clBuildProgram(program, 1, &host->device, "-I include", NULL, NULL) != CL_SUCCESS) {
        CHECK(clGetProgramBuildInfo, program, host->device, CL_PROGRAM_BUILD_LOG, sizeof text, text,
              NULL);
        errx(1, "cannot build %s:\n%s", path, text);
    }
    return program;
}

Host host_open(const char *wanted, const char *path)
{
    Host host = {.device = find_device(wanted, CL_DEVICE_TYPE_GPU)};
    if (!host.device && !(host.device = find_device(wanted, CL_DEVICE_TYPE_ALL)))
        errx(1, "no OpenCL device matches '%s'; try OCL_ICD_VENDORS=build/", wanted);
    cl_int error;
    host.context = clCreateContext(NULL, 1, &host.device, NULL, NULL, &error);
    check(error, "clCreateContext");
    host.queue = clCreateCommandQueue(host.context, host.device, CL_QUEUE_PROFILING_ENABLE, &error);
    check(error, "clCreateCommandQueue");
    host.program = build(&host, path);
    return host;
}

void host_close(Host *host)
{
    clReleaseProgram(host->program);
    clReleaseCommandQueue(host->queue);
    clReleaseContext(host->context);
}

static float *new_floats(size_t count)
{
    float *values = calloc(count, sizeof *values);
    if (!values)
        err(1, "cannot hold %zu numbers", count);
    return values;
}

float *random_floats(size_t count)
{
    float *values = new_floats(count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * drand48() - 1);
    return values;
}

cl_mem host_upload(const Host *host, const float *values, size_t count)
{
    cl_int error;
    cl_mem buffer = clCreateBuffer(host->context, CL_MEM_COPY_HOST_PTR, count * sizeof *values,
                                   (void *)values, &error);
    check(error, "clCreateBuffer");
    return buffer;
}

float *host_download(const Host *host, cl_mem buffer, size_t count)
{
    float *values = new_floats(count);
    CHECK(clEnqueueReadBuffer, host->queue, buffer, CL_TRUE, 0, count * sizeof *values, values, 0,
          NULL, NULL);
    return values;
}

static int ascending(const void *a, const void *b)
{
    return (*(const cl_ulong *)a > *(const cl_ulong *)b) -
           (*(const cl_ulong *)a < *(const cl_ulong *)b);
}

double host_time(const Host *host, const char *name, const cl_mem buffers[3], cl_int size,
                 const size_t global[2], const size_t local[2])
{
    cl_int error;
    cl_kernel kernel = clCreateKernel(host->program, name, &error);
    check(error, "clCreateKernel");
    for (cl_uint i = 0; i < 3; i++)
        CHECK(clSetKernelArg, kernel, i, sizeof(cl_mem), (const void *)&buffers[i]);
    CHECK(clSetKernelArg, kernel, 3, sizeof size, &size);

    cl_ulong nanoseconds[RUNS];
    for (int run = 0; run < RUNS; run++) {
        cl_event event;
        cl_ulong start, end;
        CHECK(clEnqueueNDRangeKernel, host->queue, kernel, 2, NULL, global, local, 0, NULL, &event);
        CHECK(clWaitForEvents, 1, &event);
        CHECK(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof start, &start,
              NULL);
        CHECK(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
        nanoseconds[run] = end - start;
        clReleaseEvent(event);
    }
    clReleaseKernel(kernel);
    qsort(nanoseconds, RUNS, sizeof *nanoseconds, ascending);
    cl_ulong median = nanoseconds[RUNS / 2];
    return 1e-9 * (double)median;
}
