// Any OpenCL 1.2 device, in a context of its own. Memory is a cl_mem, and a queue is an in-order
// cl_command_queue of that context.

#include "device/opencl.h"

#include <stdlib.h>

#include "base/diag.h"

// Written before timed work on a GPU. OpenCL does not report the last cache's size: this is twice
// the largest that we know. The passes keep it busy, so the work is queued before the clock starts.
enum { FLUSH_BYTES = 192 << 20, FLUSH_PASSES = 4 };

void opencl_check(Job *job, const OpenclDevice *device, const char *action, int error)
{
    bool is_memory = opencl_lacks_memory(error);
    if (error)
        diag_abandon(job, is_memory ? STATUS_NO_MEMORY : STATUS_DEVICE,
                     is_memory ? "no-memory" : "device-failed",
                     "%s failed on %s: %s (OpenCL error %d)", action, device->device.name,
                     opencl_error_name(error), error);
}

static void opencl_list(Job *job, DeviceInfos *infos)
{
    OpenclApi cl;
    OpenclFinds finds = opencl_find(job, &cl);
    list_each (found, &finds)
        list_push(job, infos, found->info);
}

static void opencl_close(Device *base)
{
    OpenclDevice *device = (OpenclDevice *)base;
    if (device->queue) {
        device->cl.clFinish(device->queue);
        device->cl.clReleaseCommandQueue(device->queue);
    }
    if (device->spare)
        device->cl.clReleaseMemObject(device->spare);
    if (device->context)
        device->cl.clReleaseContext(device->context);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

Device *opencl_open_found(Job *job, const DeviceKind *kind, size_t bytes, const OpenclApi *cl,
                          const OpenclFind *found)
{
    OpenclDevice *device = (OpenclDevice *)device_new(job, kind, bytes, &found->info);
    device->target = *found->info.target;
    device->device.info.target = &device->target;
    device->cl = *cl;
    device->handle = found->handle;
    device->type = found->type;
    pthread_mutex_init(&device->lock, NULL);

    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)found->platform, 0};
    int error;
    device->context = cl->clCreateContext(properties, 1, &device->handle, NULL, NULL, &error);
    if (!error)
        device->queue = cl->clCreateCommandQueue(device->context, device->handle,
                                                 CL_QUEUE_PROFILING_ENABLE, &error);
    if (!error)
        return &device->device;
    opencl_close(&device->device);
    diag_abandon(job, STATUS_DEVICE, "device-failed", "%s did not start: %s (OpenCL error %d)",
                 found->info.name, opencl_error_name(error), error);
}

static Device *opencl_open(Job *job, int ordinal)
{
    OpenclApi cl;
    OpenclFinds finds = opencl_find(job, &cl);
    if (finds.count == 0)
        diag_abandon(job, STATUS_DEVICE, "no-device",
                     "there is no OpenCL device; install a loader (libOpenCL.so.1) and a driver, "
                     "such as Debian's pocl-opencl-icd");
    if (ordinal >= finds.count)
        diag_abandon(job, STATUS_DEVICE, "no-device",
                     "there is no opencl:%d; the last device is opencl:%d", ordinal,
                     finds.count - 1);
    return opencl_open_found(job, &opencl_kind, sizeof(OpenclDevice), &cl, &finds.items[ordinal]);
}

static void *queue_of(const OpenclDevice *device, Queue queue)
{
    return queue ? queue : device->queue;
}

static void *opencl_alloc(Job *job, Device *base, size_t bytes)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    if (bytes > base->info.memory_bytes)
        return NULL;
    int error;
    void *buffer =
        device->cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE, bytes, NULL, &error);
    if (error == CL_INVALID_BUFFER_SIZE)
        diag_abandon(job, STATUS_NO_MEMORY, "no-memory",
                     "%s allows %llu bytes in one buffer, and %zu are needed; use smaller sizes",
                     base->name,
                     (unsigned long long)opencl_number(&device->cl, device->handle,
                                                       CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                     bytes);
    if (opencl_lacks_memory(error) || error == CL_OUT_OF_RESOURCES)
        return NULL;
    opencl_check(job, device, "clCreateBuffer", error);
    return buffer;
}

// A driver keeps a buffer until the work that uses it is done.
static void opencl_free(Device *base, void *memory)
{
    ((OpenclDevice *)base)->cl.clReleaseMemObject(memory);
}

static Address opencl_locate(Job *job, Device *base, void *memory, size_t byte_offset)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    Address address = opencl_trace(&device->cl, device->context, memory);
    if (!address.object)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "device-mismatch",
                     "a buffer is not of the context in which %s was opened", base->name);
    address.at += byte_offset;
    return address;
}

// Only work in the same queue is sure to follow the work that last used a workspace, so only the
// device's own queue has a spare.
static void *exchange_spare(OpenclDevice *device, void *buffer, size_t *bytes)
{
    pthread_mutex_lock(&device->lock);
    void *old = device->spare;
    size_t old_bytes = device->spare_bytes;
    device->spare = buffer;
    device->spare_bytes = *bytes;
    pthread_mutex_unlock(&device->lock);
    *bytes = old_bytes;
    return old;
}

static void *opencl_take_workspace(Job *job, Device *base, Queue queue, size_t bytes)
{
    size_t capacity = 0;
    void *spare = queue ? NULL : exchange_spare((OpenclDevice *)base, NULL, &capacity);
    if (spare && capacity >= bytes)
        return spare;
    device_free(base, spare);
    return opencl_alloc(job, base, bytes);
}

static void opencl_give_workspace(Device *base, Queue queue, void *memory)
{
    OpenclDevice *device = (OpenclDevice *)base;
    size_t bytes = 0;
    device->cl.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    device_free(base, queue ? memory : exchange_spare(device, memory, &bytes));
}

static void opencl_fill(Job *job, Device *base, Queue queue, void *to, uint8_t byte, size_t bytes)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    OPENCL_CHECK(job, device, clEnqueueFillBuffer, queue_of(device, queue), to, &byte, 1, 0, bytes,
                 0, NULL, NULL);
}

static void opencl_finish(Job *job, Device *base, Queue queue)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    opencl_check(job, device, "the queued work", device->cl.clFinish(queue_of(device, queue)));
}

static void opencl_upload(Job *job, Device *base, Queue queue, void *to, const void *from,
                          size_t bytes)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    OPENCL_CHECK(job, device, clEnqueueWriteBuffer, queue_of(device, queue), to, true, 0, bytes,
                 from, 0, NULL, NULL);
    opencl_finish(job, base, queue);
}

static void opencl_download(Job *job, Device *base, Queue queue, void *to, Address from,
                            size_t bytes)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    OPENCL_CHECK(job, device, clEnqueueReadBuffer, queue_of(device, queue), from.object, true,
                 from.at, bytes, to, 0, NULL, NULL);
}

typedef struct {
    OpenclDevice *device;
    Queue queue;
    void (*work)(Job *job, void *data);
    void *data;
    void *flushed, *marks[2];
    uint64_t nanoseconds[2];
} Timing;

static void time_work(Job *job, void *data)
{
    Timing *timing = data;
    OpenclDevice *device = timing->device;
    void *queue = queue_of(device, timing->queue);
    if (device->type == CL_DEVICE_TYPE_GPU)
        timing->flushed = device_alloc(job, &device->device, FLUSH_BYTES);
    for (int pass = 0; timing->flushed && pass < FLUSH_PASSES; pass++)
        opencl_fill(job, &device->device, queue, timing->flushed, (uint8_t)pass, FLUSH_BYTES);
    OPENCL_CHECK(job, device, clEnqueueMarkerWithWaitList, queue, 0, NULL, &timing->marks[0]);
    timing->work(job, timing->data);
    OPENCL_CHECK(job, device, clEnqueueMarkerWithWaitList, queue, 0, NULL, &timing->marks[1]);
    opencl_finish(job, &device->device, queue);
    for (int i = 0; i < 2; i++)
        OPENCL_CHECK(job, device, clGetEventProfilingInfo, timing->marks[i],
                     CL_PROFILING_COMMAND_END, sizeof(uint64_t), &timing->nanoseconds[i], NULL);
}

static double opencl_time(Job *job, Device *base, Queue queue, void (*work)(Job *job, void *data),
                          void *data)
{
    Timing timing = {.device = (OpenclDevice *)base, .queue = queue, .work = work, .data = data};
    Status status = job_run(job, time_work, &timing);
    for (int i = 0; i < 2 && timing.marks[i]; i++)
        timing.device->cl.clReleaseEvent(timing.marks[i]);
    device_free(base, timing.flushed);
    if (status != STATUS_OK)
        job_abandon(job, status);
    return 1e-9 * (double)(timing.nanoseconds[1] - timing.nanoseconds[0]);
}

static void opencl_launch(Job *job, Device *base, Queue queue, const DeviceEntry *entry,
                          int64_t blocks, void **arguments)
{
    OpenclDevice *device = (OpenclDevice *)base;
    pthread_mutex_lock(&device->lock);
    int error = opencl_set_arguments(&device->cl, entry->handle, entry->argument_bytes,
                                     entry->arguments.count, arguments)
                    ?: opencl_start(&device->cl, queue_of(device, queue), entry->handle, blocks,
                                    entry->launch.threads, NULL);
    pthread_mutex_unlock(&device->lock);
    opencl_check(job, device, "a launch", error);
}

const DeviceKind opencl_kind = {
    .name = "opencl",
    .max_blocks = INT32_MAX,
    .list = opencl_list,
    .open = opencl_open,
    .close = opencl_close,
    .alloc = opencl_alloc,
    .free = opencl_free,
    .locate = opencl_locate,
    .take_workspace = opencl_take_workspace,
    .give_workspace = opencl_give_workspace,
    .fill = opencl_fill,
    .upload = opencl_upload,
    .download = opencl_download,
    .finish = opencl_finish,
    .time = opencl_time,
    .compiler = opencl_compiler,
    .load = opencl_load,
    .unload = opencl_unload,
    .find_entry = opencl_find_entry,
    .launch = opencl_launch,
};
