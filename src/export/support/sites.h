// The part of a backend that keeps OpenCL programs. A site is a device in a context. Each variant
// is built there by the first call that needs it. The file that includes this one defines
// SiteState.

#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "device/opencl_work.h"
#include "export/support/dispatch.h"

typedef struct Built {
    struct Built *next;
    const Variant *variant;
    void *program;
    void *handles[]; // by launch; NULL until it is first started
} Built;

typedef struct Site {
    struct Site *next;
    void *context, *device;
    int64_t processors;
    pthread_mutex_t lock; // of what follows, and of a kernel from its arguments to its launch
    Built *built;
    SiteState state;
} Site;

static pthread_mutex_t sites_lock = PTHREAD_MUTEX_INITIALIZER;
static Site *first_site;
static OpenclApi opencl_api;

static sx_status check_opencl(const char *action, int error)
{
    if (!error)
        return SX_DONE;
    return call_fail(opencl_lacks_memory(error) ? SX_LACKS_MEMORY : SX_DEVICE_ERROR,
                     "%s failed: %s (OpenCL error %d)", action, opencl_error_name(error), error);
}

static sx_status bind_opencl(void)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_LAZY);
    OpenclApi cl;
#define X(result, name, parameters)                                                                \
    if (!library || !(cl.name = (result(*) parameters)dlsym(library, #name)))                      \
        return call_refuse(SX_DEVICE_ERROR, "no OpenCL loader (libOpenCL.so.1) is installed");
    OPENCL_FUNCTIONS(X)
#undef X
    opencl_api = cl;
    return SX_DONE;
}

static sx_status site_find(void *queue, Site **found)
{
    if (!opencl_api.clFinish)
        SX_TRY(bind_opencl());
    int (*query)(void *queue, CL_QUERY) = opencl_api.clGetCommandQueueInfo;
    void *context = NULL, *device = NULL;
    uint64_t properties = 0;
    if (!queue || query(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL) ||
        query(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL) ||
        query(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) ||
        properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return call_refuse(SX_WRONG_DEVICE, "the queue must be an in-order cl_command_queue");
    for (*found = first_site; *found; *found = (*found)->next)
        if ((*found)->context == context && (*found)->device == device)
            return SX_DONE;

    Site *site = calloc(1, sizeof *site);
    if (!site)
        return call_refuse(SX_LACKS_MEMORY, "out of host memory");
    site->next = first_site;
    site->context = context;
    site->device = device;
    site->processors =
        (int64_t)opencl_number(&opencl_api, device, CL_DEVICE_MAX_COMPUTE_UNITS) ?: 1;
    pthread_mutex_init(&site->lock, NULL);
    *found = first_site = site;
    return SX_DONE;
}

static sx_status site_open(void *queue, Site **site)
{
    pthread_mutex_lock(&sites_lock);
    sx_status status = site_find(queue, site);
    pthread_mutex_unlock(&sites_lock);
    return status;
}

// Releases the program if it fails.
static sx_status site_build(const Site *site, void *program, const char *options)
{
    const OpenclApi *cl = &opencl_api;
    int error = cl->clBuildProgram(program, 1, &site->device, options, NULL, NULL);
    if (!error)
        return SX_DONE;
    size_t bytes = 0;
    cl->clGetProgramBuildInfo(program, site->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        cl->clGetProgramBuildInfo(program, site->device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    call_fail(SX_WRONG_DEVICE,
              "this device cannot build the kernel, which is for " SX_ARCH ": %s\n%s",
              opencl_error_name(error), log ? log : "");
    free(log);
    cl->clReleaseProgram(program);
    return SX_WRONG_DEVICE;
}

static sx_status site_compile(const Site *site, const char *source, const char *more_options,
                              void **program)
{
    bool rounds = opencl_number(&opencl_api, site->device, CL_DEVICE_SINGLE_FP_CONFIG) &
                  CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    char options[256];
    snprintf(options, sizeof options, "-w %s %s",
             SX_IS_FAST ? OPENCL_FAST_OPTIONS
             : rounds   ? OPENCL_ROUNDING_OPTION
                        : "",
             more_options);
    int error;
    *program = opencl_api.clCreateProgramWithSource(site->context, 1, &source, NULL, &error);
    SX_TRY(check_opencl("clCreateProgramWithSource", error));
    return site_build(site, *program, options);
}

// The backend's.
static sx_status site_make_program(Site *site, const Variant *variant, void **program);
static void site_release_handle(Site *site, const Launch *launch, void *handle);
static void site_release_state(Site *site);

static sx_status site_find_built(Call *call)
{
    Site *site = call->device;
    Built *built = site->built;
    while (built && built->variant != call->variant)
        built = built->next;
    if ((call->code = built))
        return SX_DONE;
    built = calloc(1, sizeof *built + (size_t)call->variant->launch_count * sizeof(void *));
    if (!built)
        return call_refuse(SX_LACKS_MEMORY, "out of host memory");
    sx_status status = site_make_program(site, call->variant, &built->program);
    if (status != SX_DONE) {
        free(built);
        return status;
    }
    built->next = site->built;
    built->variant = call->variant;
    call->code = site->built = built;
    return SX_DONE;
}

// Sets the call's `code` to its variant's Built.
static sx_status site_load(Call *call)
{
    Site *site = call->device;
    pthread_mutex_lock(&site->lock);
    sx_status status = site_find_built(call);
    pthread_mutex_unlock(&site->lock);
    return status;
}

static void **site_handle(const Call *call, const Launch *launch)
{
    return &((Built *)call->code)->handles[launch - call->variant->launches];
}

static void site_forget_programs(Site *site)
{
    for (Built *built; (built = site->built); free(built)) {
        site->built = built->next;
        for (int i = 0; i < built->variant->launch_count; i++)
            if (built->handles[i])
                site_release_handle(site, &built->variant->launches[i], built->handles[i]);
        opencl_api.clReleaseProgram(built->program);
    }
}

static void sites_release(void)
{
    for (Site *site; (site = first_site); free(site)) {
        first_site = site->next;
        site_forget_programs(site);
        site_release_state(site);
        pthread_mutex_destroy(&site->lock);
    }
}
