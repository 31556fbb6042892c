// The backend for OpenCL, on the device and in the context of the caller's queue.

#pragma once

#define SX_MAX_BLOCKS INT32_MAX

#include <stddef.h>

// The latest workspace. Only work in the same queue is sure to follow the work that last used it.
typedef struct {
    void *buffer, *queue;
    size_t bytes;
} SiteState;

#include "export/support/launches.h"
#include "export/support/sites.h"

static sx_status backend_open(Call *call)
{
    Site *site;
    SX_TRY(site_open(call->queue, &site));
    call->device = site;
    call->processors = site->processors;
    call->fault_bytes = DEVICE_ALIGN_BYTES;
    return SX_DONE;
}

// A driver for CPUs works on the caller's own memory, wherever that lies.
static Address backend_locate(Call *call, const void *tensor)
{
    void *buffer = (void *)tensor, *memory = NULL;
    if (!buffer)
        return (Address){0};
    Address address = opencl_trace(&opencl_api, ((Site *)call->device)->context, buffer);
    if (address.object) {
        opencl_api.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof(size_t), &address.bytes, NULL);
        opencl_api.clGetMemObjectInfo(buffer, CL_MEM_HOST_PTR, sizeof memory, &memory, NULL);
    }
    call->skew |= (uintptr_t)memory;
    return address;
}

static sx_status site_make_program(Site *site, const Variant *variant, void **program)
{
    bool is_cpu = opencl_number(&opencl_api, site->device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU;
    for (int i = 0; is_cpu && i < variant->launch_count; i++) {
        const Launch *launch = &variant->launches[i];
        if ((launch->local_bytes - (size_t)launch->shared_bytes) * (size_t)launch->threads >
            MAX_CPU_PRIVATE_BYTES)
            return call_refuse(SX_TOO_LARGE, "a block's private arrays are too large for a CPU");
    }
    return site_compile(site, variant->source, "", program);
}

static void site_release_handle(Site *site, const Launch *launch, void *handle)
{
    (void)site, (void)launch;
    opencl_api.clReleaseKernel(handle);
}

static SiteState exchange_spare(Site *site, SiteState spare)
{
    pthread_mutex_lock(&site->lock);
    SiteState old = site->state;
    site->state = spare;
    pthread_mutex_unlock(&site->lock);
    return old;
}

// A driver keeps a buffer until the work that uses it is done.
static void release_spare(SiteState spare)
{
    if (!spare.buffer)
        return;
    opencl_api.clReleaseMemObject(spare.buffer);
    opencl_api.clReleaseCommandQueue(spare.queue);
}

static void site_release_state(Site *site)
{
    release_spare(site->state);
}

static sx_status backend_begin(Call *call)
{
    Site *site = call->device;
    if (call->variant->launch_count)
        SX_TRY(site_load(call));
    if (!call->workspace_bytes)
        return SX_DONE;
    SiteState spare = exchange_spare(site, (SiteState){0});
    if (spare.queue != call->queue || spare.bytes < call->workspace_bytes) {
        release_spare(spare);
        spare.bytes = call->workspace_bytes;
        spare.buffer =
            opencl_api.clCreateBuffer(site->context, CL_MEM_READ_WRITE, spare.bytes, NULL, NULL);
        if (spare.buffer)
            opencl_api.clRetainCommandQueue(call->queue);
    }
    call->workspace = (Address){.object = spare.buffer, .bytes = spare.bytes};
    return SX_DONE;
}

static void backend_end(Call *call)
{
    if (call->workspace.object)
        release_spare(exchange_spare(
            call->device, (SiteState){call->workspace.object, call->queue, call->workspace.bytes}));
}

static sx_status backend_clear_faults(Call *call)
{
    const uint64_t ones = UINT64_MAX;
    call->watch.fault_word = call->workspace;
    return check_opencl("clEnqueueFillBuffer",
                        opencl_api.clEnqueueFillBuffer(call->queue, call->watch.fault_word.object,
                                                       &ones, sizeof ones, 0, sizeof ones, 0, NULL,
                                                       NULL));
}

static sx_status backend_read_faults(Call *call, uint64_t *word)
{
    return check_opencl("the queued work",
                        opencl_api.clEnqueueReadBuffer(call->queue, call->watch.fault_word.object,
                                                       true, 0, sizeof *word, word, 0, NULL, NULL));
}

static sx_status backend_launch(Call *call, const Launch *launch, int64_t blocks, void **arguments)
{
    const OpenclApi *cl = &opencl_api;
    Site *site = call->device;
    void **kernel = site_handle(call, launch);
    int error = 0;
    pthread_mutex_lock(&site->lock);
    if (!*kernel)
        *kernel = cl->clCreateKernel(((Built *)call->code)->program, launch->symbol, &error);
    if (!error)
        error = opencl_set_arguments(cl, *kernel, launch->argument_bytes, launch->argument_count,
                                     arguments)
                    ?: opencl_start(cl, call->queue, *kernel, blocks, launch->threads, NULL);
    pthread_mutex_unlock(&site->lock);
    return check_opencl("a launch", error);
}

static void sx_release(void)
{
    sites_release();
}
