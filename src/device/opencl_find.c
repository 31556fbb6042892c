// Finds the OpenCL devices, and makes a target of what each one reports.

#include <dlfcn.h>
#include <limits.h>

#include "base/library.h"
#include "device/opencl.h"

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64, MAX_BLOCK_THREADS = 1024 };

static const LibrarySymbol symbols[] = {
#define X(result, name, parameters) {#name, offsetof(OpenclApi, name)},
    OPENCL_FUNCTIONS(X)
#undef X
};

static const char *query_text(Job *job, int (*query)(void *object, CL_QUERY), void *object,
                              uint32_t name)
{
    size_t bytes = 0;
    query(object, name, 0, NULL, &bytes);
    char *text = job_array(job, char, bytes + 1);
    query(object, name, bytes, text, NULL);
    return text;
}

const char *opencl_text(Job *job, const OpenclApi *cl, void *handle, uint32_t name)
{
    return query_text(job, cl->clGetDeviceInfo, handle, name);
}

// A narrower answer lands in the low bytes.
static int number_up_to(const OpenclApi *cl, void *handle, uint32_t name, int most)
{
    uint64_t number = opencl_number(cl, handle, name);
    return number < (uint64_t)most ? (int)number : most;
}

static bool offers_sub_groups_of(const OpenclApi *cl, void *handle, int lanes)
{
    size_t sizes[16] = {0};
    cl->clGetDeviceInfo(handle, CL_DEVICE_SUB_GROUP_SIZES_INTEL, sizeof sizes, sizes, NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] == (size_t)lanes)
            return true;
    return false;
}

// Shuffles are of use only where a kernel can know the width of its sub-groups when it is written,
// and where each can go its own way. PoCL has Intel's extension, but its shuffles are barriers.
static const Target *target_of(Job *job, const OpenclApi *cl, void *handle, const char *platform)
{
    const char *extensions =
        job_format(job, " %s ", opencl_text(job, cl, handle, CL_DEVICE_EXTENSIONS));
    const Target *intel = target_find("opencl", "intel"), *model = target_find("opencl", NULL);
    if (strstr(extensions, " cl_nv_compiler_options "))
        model = target_find("opencl", "nvidia");
    else if (strstr(platform, "Intel") && strstr(extensions, " cl_intel_subgroups ") &&
             offers_sub_groups_of(cl, handle, intel->warp_lanes))
        model = intel;

    Target *target = job_array(job, Target, 1);
    *target = *model;
    target->processors = number_up_to(cl, handle, CL_DEVICE_MAX_COMPUTE_UNITS, INT_MAX);
    target->max_block_threads =
        number_up_to(cl, handle, CL_DEVICE_MAX_WORK_GROUP_SIZE, MAX_BLOCK_THREADS);
    target->shared_bytes = number_up_to(cl, handle, CL_DEVICE_LOCAL_MEM_SIZE, INT_MAX);
    target->lacks_f64 = !strstr(extensions, " cl_khr_fp64 ");
    return target;
}

static DeviceInfo describe(Job *job, const OpenclApi *cl, const OpenclFind *found, int ordinal)
{
    const char *platform =
        query_text(job, cl->clGetPlatformInfo, found->platform, CL_PLATFORM_NAME);
    const Target *target = target_of(job, cl, found->handle, platform);
    return (DeviceInfo){
        .name = job_format(job, "opencl:%d", ordinal),
        .description = job_format(job, "%s (%s)",
                                  opencl_text(job, cl, found->handle, CL_DEVICE_NAME), platform),
        .alias = query_text(job, cl->clGetPlatformInfo, found->platform, CL_PLATFORM_VERSION),
        .target = target,
        .ordinal = ordinal,
        .processors = target->processors,
        .memory_bytes = opencl_number(cl, found->handle, CL_DEVICE_GLOBAL_MEM_SIZE),
    };
}

static void add_devices(Job *job, const OpenclApi *cl, void *platform, uint64_t type,
                        OpenclFinds *finds)
{
    void *handles[MAX_DEVICES];
    uint32_t count = 0;
    if (cl->clGetDeviceIDs(platform, type, MAX_DEVICES, handles, &count))
        return;
    for (uint32_t i = 0; i < count && i < MAX_DEVICES; i++) {
        if (!opencl_number(cl, handles[i], CL_DEVICE_AVAILABLE))
            continue;
        OpenclFind found = {.platform = platform, .handle = handles[i], .type = type};
        found.info = describe(job, cl, &found, finds->count);
        list_push(job, finds, found);
    }
}

OpenclFinds opencl_find(Job *job, OpenclApi *cl)
{
    static const uint64_t types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU,
                                     CL_DEVICE_TYPE_ACCELERATOR};
    OpenclFinds finds = {0};
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY); // for good: drivers start threads
    void *platforms[MAX_PLATFORMS];
    uint32_t count = 0;
    if (!loader || library_bind(loader, symbols, COUNT_OF(symbols), cl) ||
        cl->clGetPlatformIDs(MAX_PLATFORMS, platforms, &count))
        return finds;
    for (size_t t = 0; t < COUNT_OF(types); t++)
        for (uint32_t i = 0; i < count && i < MAX_PLATFORMS; i++)
            add_devices(job, cl, platforms[i], types[t], &finds);
    return finds;
}
