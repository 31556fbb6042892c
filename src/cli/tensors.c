// Allocates, fills, fetches and saves a command's tensors.

#include "cli/tensors.h"

#include <inttypes.h>
#include <unistd.h>

#include "api/argument.h"
#include "cli/random.h"

// Huge as a float of any width, yet no NaN, which a result might rightly be.
enum { POISON_BYTE = 0x7B };

typedef struct {
    Device *device;
    void *memory;
} Allocation;

static void free_allocation(void *resource)
{
    const Allocation *allocation = resource;
    device_free(allocation->device, allocation->memory);
}

static void *allocate_on_device(Job *job, Device *device, size_t bytes)
{
    Allocation *allocation = job_make(job, Allocation, .device = device);
    allocation->memory = device_alloc(job, device, bytes);
    job_defer(job, free_allocation, allocation);
    return allocation->memory;
}

static Parameter parameter_at(const CallTensors *tensors, int index)
{
    return tensors->operands->binding->sizes.spec->kernel->parameters.items[index];
}

static Scalar element_at(const CallTensors *tensors, int index)
{
    const Tensor *tensor = parameter_at(tensors, index).tensor;
    return tensor ? tensor->type.scalar : SCALAR_VOID;
}

static bool is_mapped(const CallTensors *tensors, int index)
{
    const NpyArray *file = &tensors->operands->items[index].file;
    return file->path && npy_is_ready(file, element_at(tensors, index));
}

// The system promises more memory than it has, and kills a process that takes it at its word.
static void check_host_memory(const CallTensors *tensors)
{
    double needed = 0, present = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    for (int i = 0; i < tensors->count; i++)
        if (!is_mapped(tensors, i))
            needed += (double)tensors->bytes[i];
    if (needed > present)
        diag_abandon(tensors->job, STATUS_NO_MEMORY, "no-memory",
                     "out of host memory: the tensors take %.1f GB, and there are %.1f GB",
                     needed * 1e-9, present * 1e-9);
}

static SxArgument describe(const CallTensors *tensors, int index, void *data, DLDevice device)
{
    View *view = &tensors->operands->binding->views[index];
    return sx_tensor(job_make(tensors->job, DLTensor, .data = data, .device = device,
                              .ndim = view->rank, .shape = view->shape,
                              .dtype = dtype_of(element_at(tensors, index))));
}

static void allocate(CallTensors *tensors, int index)
{
    const Place *place = tensors->place;
    size_t bytes = tensors->bytes[index];
    void *host =
        is_mapped(tensors, index) ? (void *)tensors->operands->items[index].file.data : NULL;
    void *device =
        host && place->info.is_host ? host : allocate_on_device(tensors->job, place->device, bytes);
    if (!host)
        host = place->info.is_host ? device : job_alloc(tensors->job, bytes, 1);
    tensors->on_host[index] = describe(tensors, index, host, (DLDevice){kDLCPU, 0});
    tensors->on_device[index] = describe(tensors, index, device, place->dlpack);
}

// The part of a tensor's declared range that its type can hold.
static Bounds usable_bounds(const CallTensors *tensors, const Tensor *tensor)
{
    Sizes sizes = tensors->operands->binding->sizes;
    Bounds declared = sizes_bounds(&sizes, tensor->range), bounds = declared;
    int64_t least = value_identity(OP_MAX, tensor->type.scalar).i;
    uint64_t most = value_identity(OP_MIN, tensor->type.scalar).u;
    if (bounds.begin < least)
        bounds.begin = least;
    if (bounds.end > 0 && (uint64_t)bounds.end > most)
        bounds.end = (int64_t)most + 1;
    if (bounds.begin >= bounds.end)
        diag_abandon(tensors->job, STATUS_BAD_ARGUMENT, "out-of-range",
                     "no data can be made for '%s': no %s is in its range %" PRId64 "..%" PRId64,
                     tensor->name, type_name(tensor->type).text, declared.begin, declared.end);
    return bounds;
}

static void fill_input(const CallTensors *tensors, int index, uint64_t seed)
{
    const Tensor *tensor = parameter_at(tensors, index).tensor;
    const NpyArray *file = &tensors->operands->items[index].file;
    int64_t count = view_elements(&tensors->operands->binding->views[index]);
    void *data = tensors->on_host[index].tensor->data;
    if (file->path) {
        if (!is_mapped(tensors, index))
            npy_convert(tensors->job, file, tensor->type.scalar, data);
    } else if (count > 0) {
        Bounds bounds = tensor->range.begin ? usable_bounds(tensors, tensor) : (Bounds){0};
        random_fill(data, count, tensor->type.scalar, tensor->range.begin ? &bounds : NULL, seed,
                    index);
    }
}

static bool needs_copy(const CallTensors *tensors, int index)
{
    return tensors->bytes[index] > 0 && !tensors->place->info.is_host;
}

static void upload(const CallTensors *tensors, int index)
{
    if (needs_copy(tensors, index))
        device_upload(tensors->job, tensors->place->device, NULL,
                      tensors->on_device[index].tensor->data, tensors->on_host[index].tensor->data,
                      tensors->bytes[index]);
}

void tensors_poison_outputs(const CallTensors *tensors)
{
    for (int i = 0; i < tensors->count; i++)
        if (parameter_is_output(parameter_at(tensors, i)) && tensors->bytes[i] > 0) {
            memset(tensors->on_host[i].tensor->data, POISON_BYTE, tensors->bytes[i]);
            upload(tensors, i);
        }
}

CallTensors tensors_prepare(Command *command, const Place *place, const Operands *operands)
{
    Job *job = command->job;
    int count = operands->binding->sizes.spec->kernel->parameters.count;
    CallTensors tensors = {.job = job,
                           .place = place,
                           .operands = operands,
                           .count = count,
                           .on_host = job_array(job, SxArgument, count),
                           .on_device = job_array(job, SxArgument, count),
                           .bytes = job_array(job, size_t, count)};
    for (int i = 0; i < count; i++)
        tensors.bytes[i] = (size_t)operands->binding->views[i].end_byte;
    check_host_memory(&tensors);
    for (int i = 0; i < count; i++) {
        const Var *scalar = parameter_at(&tensors, i).scalar;
        if (scalar)
            tensors.on_host[i] = tensors.on_device[i] = operands_scalar(operands, scalar);
        else
            allocate(&tensors, i);
    }
    for (int i = 0; i < count; i++)
        if (parameter_at(&tensors, i).tensor && !parameter_is_output(parameter_at(&tensors, i))) {
            fill_input(&tensors, i, (uint64_t)command->options.seed);
            upload(&tensors, i);
        }
    return tensors;
}

void tensors_download_outputs(const CallTensors *tensors)
{
    for (int i = 0; i < tensors->count; i++)
        if (parameter_is_output(parameter_at(tensors, i)) && needs_copy(tensors, i))
            device_download(tensors->job, tensors->place->device, NULL,
                            tensors->on_host[i].tensor->data,
                            device_locate(tensors->job, tensors->place->device,
                                          tensors->on_device[i].tensor->data, 0),
                            tensors->bytes[i]);
}

void tensors_save_outputs(const CallTensors *tensors)
{
    Job *job = tensors->job;
    LIST(PendingFile *) files = {0};
    for (int i = 0; i < tensors->count; i++) {
        Parameter parameter = parameter_at(tensors, i);
        const char *path = tensors->operands->items[i].text;
        if (parameter_is_output(parameter) && path) {
            const DLTensor *host = tensors->on_host[i].tensor;
            list_push(job, &files, file_begin(job, path));
            npy_write(job, list_last(&files), parameter.tensor->type.scalar, host->shape,
                      host->ndim, host->data);
        }
    }
    file_commit(job, files.items, files.count);
}
