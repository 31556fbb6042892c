// Launches: gathers a kernel's arguments, finds its variant, and makes the command.

#include <sys/param.h>

#include "icd/program.h"
#include "icd/range.h"

static cl_int check_kernel(cl_command_queue queue, cl_kernel kernel)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    if (kernel->program->context != queue->context)
        return CL_INVALID_CONTEXT;
    if (!kernel_on(kernel, queue->device))
        return CL_INVALID_PROGRAM_EXECUTABLE;
    for (int i = 0; i < kernel->signature->arguments.count; i++)
        if (!kernel->arguments[i].is_set)
            return CL_INVALID_KERNEL_ARGS;
    return CL_SUCCESS;
}

// A command's data. The extents of the arguments follow the block.
typedef struct {
    const ClcKernel *kernel;
    Grids grids;
    const void *entries[COUNT_OF((Grids){0}.items)];
    cl_command_queue queue;
    const ClcProgram *program;
    _Alignas(CLC_ALIGN_BYTES) char block[];
} Launching;

// The compiler cannot always show that a pointer to `const` is only read.
static Access access_through(const ClcArgument *parameter, cl_mem memory)
{
    bool must_be_constant = parameter->is_const && storage_is_read_only(memory->storage);
    return parameter->may_be_written && !must_be_constant ? ACCESS_UPDATE : ACCESS_READ;
}

static cl_int pass_memory(Command *command, const ClcArgument *parameter, cl_mem memory,
                          ClcExtent *extent)
{
    Launching *launching = command->data;
    Use use = {memory, 0, memory->bytes, .access = access_through(parameter, memory)};
    char *start;
    cl_int error = command_use(command, use, &start);
    if (error)
        return error;
    *extent = (ClcExtent){(uintptr_t)start, memory->bytes};
    const void *value = start;
    if (parameter->kind == CLC_ARGUMENT_IMAGE)
        value = image_descriptor(memory, launching->queue->device);
    memcpy(launching->block + parameter->offset, &value, sizeof value);
    return value ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

// Gives NULL extents if the kernel can reach memory that they would not show.
static cl_int gather_memory(Command *command, cl_kernel kernel, ClcExtent **extents)
{
    const ClcKernel *code = ((Launching *)command->data)->kernel;
    bool reaches_shared = kernel->reaches_shared;
    cl_int error = CL_SUCCESS;
    for (int i = 0; i < code->arguments.count && !error; i++) {
        const Argument *it = &kernel->arguments[i];
        reaches_shared |= it->is_shared;
        (*extents)[i] = (ClcExtent){0};
        if (!it->memory)
            continue;
        // If the user has released it, an earlier command may be letting go of it just now.
        if (!object_retain_if_same(it->memory, it->generation))
            return CL_INVALID_KERNEL_ARGS;
        reaches_shared |= storage_is_shared(it->memory->storage);
        error = pass_memory(command, &code->arguments.items[i], it->memory, &(*extents)[i]);
        object_release(it->memory);
    }
    if (reaches_shared)
        *extents = NULL;
    return error;
}

typedef struct {
    ClcVariants *variants;
    ClcVariant wanted;
    const void *entry;
} Specialising;

static void specialise(Job *job, void *data)
{
    Specialising *it = data;
    it->entry = clc_variants_get(job, it->variants, &it->wanted);
}

// What the compiler has to say of a new variant goes into the program's log.
static cl_int find_entry(cl_program program, cl_device_id device, Specialising *it)
{
    if ((it->entry = clc_variants_find(it->variants, &it->wanted)))
        return CL_SUCCESS;
    Job *job = job_new();
    if (!job)
        return CL_OUT_OF_HOST_MEMORY;
    Status status = job_run(job, specialise, it);
    program_add_to_log(program, device, job_messages(job));
    if (status != STATUS_OK)
        context_report(program->context, job_messages(job));
    job_free(job);
    return status == STATUS_OK ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
}

// A kernel that prints is sent when nothing else of its queue is in flight, so one buffer serves.
static cl_int send_launch(void *data, cl_device_id device, Stream *stream)
{
    Launching *launching = data;
    ClcPrintBuffer **buffer = &launching->queue->print_buffer;
    if (launching->kernel->does_print && !*buffer) {
        if (!(*buffer = BACKEND(device, allocate, MEMORY_PINNED, PRINT_BUFFER_BYTES)))
            return CL_OUT_OF_RESOURCES;
        memset(*buffer, 0, PRINT_BUFFER_BYTES);
        (*buffer)->capacity = PRINT_BUFFER_BYTES - sizeof **buffer;
    }
    bool may_flush = launching->program->flags & CLC_FLUSH_TO_ZERO;
    cl_int error = CL_SUCCESS;
    for (int i = 0; i < launching->grids.count && !error; i++) {
        ClcLaunch *record = &launching->grids.items[i];
        record->print_buffer = *buffer;
        error = BACKEND(device, launch, stream,
                        &(Launch){launching->entries[i], launching->kernel, launching->block,
                                  record, may_flush});
    }
    return error;
}

static void conclude_printing(void *data)
{
    const Launching *launching = data;
    print_records(launching->queue->print_buffer, launching->program);
}

static cl_int fill_in(Command *command, cl_kernel kernel, ClcExtent *extents)
{
    Launching *it = command->data;
    cl_device_id device = it->queue->device;
    const Binary *binary = command->held;
    memcpy(it->block, kernel->block, it->kernel->block_bytes);
    cl_ulong local_bytes = kernel_place_locals(kernel, it->kernel, it->block);
    cl_int error = local_bytes > device->hardware->local_bytes
                       ? CL_OUT_OF_RESOURCES
                       : gather_memory(command, kernel, &extents);
    for (int i = 0; i < it->grids.count && !error; i++) {
        ClcLaunch *record = &it->grids.items[i];
        record->variables = (ClcU8 *)binary->variables;
        record->local_bytes = local_bytes;
        Specialising variant = {binary->variants[kernel->indices[device->index]],
                                clc_variant_of(it->kernel, it->block, record, extents), NULL};
        variant.wanted.facts |= clc_crowd_of(it->kernel, record, device->hardware->compute_units);
        error = find_entry(kernel->program, device, &variant);
        it->entries[i] = variant.entry;
    }
    return error;
}

static cl_int launch(const Request *request, cl_kernel kernel, Range range)
{
    cl_command_queue queue = request->queue;
    cl_int error = request_check(request) ?: check_kernel(queue, kernel);
    if (error)
        return error;
    const ClcKernel *code = kernel_on(kernel, queue->device);
    Grids grids;
    error = range_divide(queue->device->hardware, code, range, &grids);
    if (error || grids.count == 0)
        return error ?: request_mark(request);
    range_regroup(queue->device->hardware, code, &grids);

    size_t count = (size_t)code->arguments.count;
    size_t block_bytes = roundup(code->block_bytes, sizeof(ClcExtent));
    Command *command =
        command_new(request, count, sizeof(Launching) + block_bytes + count * sizeof(ClcExtent));
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Binary *binary = kernel->program->builds[queue->device->index].binary;
    Launching *it = command->data;
    *it = (Launching){code, grids, .queue = queue, .program = binary->program};
    command->held = object_retain(binary);
    command->send = send_launch;
    command->conclude = code->does_print ? conclude_printing : NULL;
    command->needs_quiet = code->does_print;
    return command_enqueue(command, request,
                           fill_in(command, kernel, (ClcExtent *)(it->block + block_bytes)));
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              EVENT_PARAMETERS)
{
    return launch(REQUEST(CL_COMMAND_NDRANGE_KERNEL, false), kernel,
                  (Range){rank, offset, global, local});
}

cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, EVENT_PARAMETERS)
{
    const size_t one = 1;
    return launch(REQUEST(CL_COMMAND_TASK, false), kernel, (Range){1, NULL, &one, &one});
}

cl_int clGetKernelSuggestedLocalWorkSizeKHR(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                            const size_t *offset, const size_t *global,
                                            size_t *local)
{
    if (!is_live(queue))
        return CL_INVALID_COMMAND_QUEUE;
    Grids grids;
    cl_int error = check_kernel(queue, kernel)
                       ?: range_divide(queue->device->hardware, kernel_on(kernel, queue->device),
                                       (Range){rank, offset, global, NULL}, &grids);
    if (error || grids.count == 0)
        return error ?: CL_INVALID_GLOBAL_WORK_SIZE;
    for (cl_uint d = 0; local && d < rank; d++)
        local[d] = grids.items[0].local_size[d];
    return local ? CL_SUCCESS : CL_INVALID_VALUE;
}

// Native kernels

typedef struct {
    void (*function)(void *block);
    size_t block_bytes;
    _Alignas(CLC_ALIGN_BYTES) char block[];
} NativeCall;

static cl_int send_native(void *data, cl_device_id host, Stream *stream)
{
    (void)host, (void)stream;
    NativeCall *call = data;
    call->function(call->block_bytes ? call->block : NULL);
    return CL_SUCCESS;
}

// `slots` point into the block, at where each buffer's address is to go.
cl_int clEnqueueNativeKernel(cl_command_queue queue, void (*function)(void *), void *block,
                             size_t block_bytes, cl_uint count, const cl_mem *buffers,
                             const void **slots, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_NATIVE_KERNEL, false);
    cl_int error = request_check(request);
    if (error || !function || !block != !block_bytes || block_bytes > INT32_MAX ||
        !buffers != !count || !slots != !count)
        return error ?: CL_INVALID_VALUE;
    if (queue->device != HOST)
        return CL_INVALID_OPERATION;
    Command *command = command_new(request, count, sizeof(NativeCall) + block_bytes);
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    NativeCall *call = command->data;
    *call = (NativeCall){function, block_bytes};
    if (block)
        memcpy(call->block, block, block_bytes);
    command->send = send_native;
    for (cl_uint i = 0; i < count && !error; i++) {
        size_t offset = (uintptr_t)slots[i] - (uintptr_t)block;
        char *start = NULL;
        if (offset >= block_bytes || block_bytes - offset < sizeof start)
            error = CL_INVALID_VALUE;
        else if (buffers[i] && !(error = request_check_memory(request, buffers[i], A_BUFFER)))
            error = command_use(
                command, (Use){buffers[i], 0, buffers[i]->bytes, .access = ACCESS_UPDATE}, &start);
        if (!error)
            memcpy(call->block + offset, &start, sizeof start);
    }
    return command_enqueue(command, request, error);
}
