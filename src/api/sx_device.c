// The public functions on devices and their memory.

#include "api/boundary.h"

typedef struct {
    const char *kind;
    int *count;
} Census;

static void count_devices(Job *job, void *data)
{
    const Census *census = data;
    boundary_require(job, census->kind, "kind");
    boundary_require(job, census->count, "count");
    *census->count = 0;
    while (device_find(job, job_format(job, "%s:%d", census->kind, *census->count)))
        ++*census->count;
}

SxStatus sx_device_count(const char *kind, int *count, SxError *error)
{
    Census census = {.kind = kind};
    census.count = count;
    return boundary_run(count_devices, &census, false, error);
}

typedef struct {
    const char *name;
    SxDevice **device;
} Opening;

static void open_device(Job *job, void *data)
{
    Opening *opening = data;
    boundary_require(job, opening->device, "device");
    const Place *place = place_open(job, opening->name);
    *opening->device = job_make(job, SxDevice, .job = job, .place = place, .references = 1);
}

SxStatus sx_device_open(const char *name, SxDevice **device, SxError *error)
{
    if (device)
        *device = NULL;
    return boundary_run(open_device, &(Opening){name, device}, true, error);
}

void sx_device_close(SxDevice *device)
{
    if (device && atomic_fetch_sub(&device->references, 1) == 1)
        job_free(device->job);
}

SxDeviceInfo sx_device_info(const SxDevice *device)
{
    if (!device)
        return (SxDeviceInfo){0};
    const Place *place = device->place;
    return (SxDeviceInfo){.name = place->info.name,
                          .description = place->info.description,
                          .dlpack = place->dlpack,
                          .memory_bytes = place->info.memory_bytes};
}

typedef struct {
    enum { ALLOCATE, UPLOAD, DOWNLOAD, WAIT } action;
    SxDevice *device;
    void *to;
    const void *from;
    size_t bytes;
    Queue queue;
} Request;

static void serve(Job *job, void *data)
{
    const Request *r = data;
    boundary_require(job, r->device, "device");
    Device *device = r->device->place->device;
    if (r->action == ALLOCATE) {
        boundary_require(job, r->to, "memory");
        *(void **)r->to = device_alloc(job, device, r->bytes);
    } else if (r->action == WAIT || r->bytes == 0) {
        device_finish(job, device, r->queue);
    } else {
        boundary_require(job, r->to, "to");
        boundary_require(job, r->from, "from");
        if (r->action == UPLOAD)
            device_upload(job, device, r->queue, r->to, r->from, r->bytes);
        else
            device_download(job, device, r->queue, r->to,
                            device_locate(job, device, (void *)r->from, 0), r->bytes);
    }
}

SxStatus sx_alloc(SxDevice *device, size_t bytes, void **memory, SxError *error)
{
    if (memory)
        *memory = NULL;
    return boundary_run(serve, &(Request){ALLOCATE, device, memory, .bytes = bytes}, false, error);
}

void sx_free(SxDevice *device, void *memory)
{
    if (device && memory)
        device_free(device->place->device, memory);
}

SxStatus sx_upload(SxDevice *device, void *to, const void *from, size_t bytes, void *stream,
                   SxError *error)
{
    return boundary_run(serve, &(Request){UPLOAD, device, to, from, bytes, stream}, false, error);
}

SxStatus sx_download(SxDevice *device, void *to, const void *from, size_t bytes, void *stream,
                     SxError *error)
{
    return boundary_run(serve, &(Request){DOWNLOAD, device, to, from, bytes, stream}, false, error);
}

SxStatus sx_wait(SxDevice *device, void *stream, SxError *error)
{
    return boundary_run(serve, &(Request){WAIT, device, .queue = stream}, false, error);
}
