// Launches: checks the range, chooses a local size, gathers the arguments and finds the variant.

#include <stdlib.h>
#include <sys/param.h>

#include "icd/program.h"

enum {
    // A chosen local size aims at this, and at several groups for each compute unit.
    USUAL_GROUP_SIZE = 256,
    GROUPS_PER_UNIT = 4,
};

typedef struct {
    cl_uint rank;
    const size_t *offset, *global, *local;
} Range;

static cl_int check_range(Range range)
{
    if (range.rank < 1 || range.rank > 3)
        return CL_INVALID_WORK_DIMENSION;
    int64_t items = 1;
    for (cl_uint d = 0; range.global && d < range.rank; d++) {
        if (range.offset && range.offset[d] > SIZE_MAX - range.global[d])
            return CL_INVALID_GLOBAL_OFFSET;
        if (__builtin_mul_overflow(items, range.global[d], &items))
            return CL_INVALID_GLOBAL_WORK_SIZE;
    }
    return CL_SUCCESS;
}

// Powers of two are preferred, since each local size costs a variant. Then come sizes that leave
// few of a sub-group's lanes idle.
static size_t choose_divisor(size_t global, size_t wanted, size_t limit, size_t lanes)
{
    size_t power = MIN(global & -global, wanted);
    if (power >= MIN(wanted, 2 * lanes))
        return power;
    size_t best = 1;
    for (size_t size = 2; size <= MIN(global, limit) && (size <= wanted || best < lanes); size++)
        if (global % size == 0 && size * roundup(best, lanes) >= best * roundup(size, lanes))
            best = size;
    return best;
}

static void choose_local_size(const Hardware *hardware, const size_t global[3], size_t local[3])
{
    size_t lanes = hardware->sub_group_size, limit = hardware->max_group_size;
    size_t share = global[0] * global[1] * global[2] / hardware->compute_units / GROUPS_PER_UNIT;
    size_t wanted = USUAL_GROUP_SIZE;
    while (wanted > MAX(share, 2 * lanes))
        wanted /= 2;
    for (int d = 0; d < 3; d++) {
        size_t most = MIN(limit, hardware->max_group_sizes[d]);
        local[d] = choose_divisor(global[d], MIN(wanted, most), most, d == 0 ? lanes : 1);
        limit /= local[d];
        for (size_t taken = 1; taken < local[d] && wanted > 1; taken *= 2)
            wanted /= 2;
    }
}

static cl_int check_local_size(const Hardware *hardware, const ClcKernel *code,
                               const size_t global[3], const size_t local[3])
{
    size_t size = 1;
    for (int d = 0; d < 3; d++) {
        if (local[d] == 0 || global[d] % local[d] ||
            (code->required_size[0] && local[d] != code->required_size[d]))
            return CL_INVALID_WORK_GROUP_SIZE;
        if (local[d] > hardware->max_group_size)
            return CL_INVALID_WORK_GROUP_SIZE;
        if (local[d] > hardware->max_group_sizes[d])
            return CL_INVALID_WORK_ITEM_SIZE;
        size *= local[d];
    }
    return size > hardware->max_group_size ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
}

// An empty range leaves a count of groups at 0.
static cl_int divide(const Hardware *hardware, const ClcKernel *code, Range range,
                     ClcLaunch *record)
{
    *record = (ClcLaunch){.work_dim = range.rank};
    size_t global[3] = {1, 1, 1}, local[3] = {1, 1, 1};
    for (cl_uint d = 0; d < range.rank; d++) {
        if (!range.global || range.global[d] == 0)
            return CL_SUCCESS;
        global[d] = range.global[d];
        local[d] = range.local ? range.local[d] : code->required_size[d];
        record->global_offset[d] = range.offset ? range.offset[d] : 0;
    }
    if (!range.local && !code->required_size[0])
        choose_local_size(hardware, global, local);
    cl_int error = check_local_size(hardware, code, global, local);
    for (int d = 0; d < 3 && !error; d++) {
        record->local_size[d] = (ClcU32)local[d];
        record->group_count[d] = global[d] / local[d];
    }
    return error;
}

static cl_int check_kernel(cl_command_queue queue, cl_kernel kernel)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    if (kernel->program->context != queue->context)
        return CL_INVALID_CONTEXT;
    if (!kernel_on(kernel, queue->device))
        return CL_INVALID_PROGRAM_EXECUTABLE;
    for (int i = 0; i < kernel->signature->arguments.count; i++) {
        const Argument *it = &kernel->arguments[i];
        if (!it->is_set || (it->memory && !(is_live(it->memory) &&
                                            it->memory->object.generation == it->generation)))
            return CL_INVALID_KERNEL_ARGS;
    }
    return CL_SUCCESS;
}

// A command's data. The extents of the arguments follow the block.
typedef struct {
    Launch launch;
    ClcLaunch record;
    cl_command_queue queue;
    const ClcProgram *program;
    _Alignas(CLC_ALIGN_BYTES) char block[];
} Launching;

// Gives NULL extents if the kernel can reach memory that they would not show.
static cl_int gather_memory(Command *command, cl_kernel kernel, ClcExtent **extents)
{
    Launching *launching = command->data;
    const ClcKernel *code = launching->launch.kernel;
    bool reaches_shared = false;
    for (int i = 0; i < code->arguments.count; i++) {
        const ClcArgument *parameter = &code->arguments.items[i];
        cl_mem memory = kernel->arguments[i].memory;
        reaches_shared |=
            kernel->arguments[i].is_shared || (memory && storage_is_shared(memory->storage));
        (*extents)[i] = (ClcExtent){0};
        if (!memory)
            continue;
        Access access = parameter->may_be_written ? ACCESS_UPDATE : ACCESS_READ;
        char *start;
        if (command_use(command, (Use){memory, 0, memory->bytes, .access = access}, &start))
            return CL_MEM_OBJECT_ALLOCATION_FAILURE;
        (*extents)[i] = (ClcExtent){(uintptr_t)start, memory->bytes};
        const void *value = start;
        if (parameter->kind == CLC_ARGUMENT_IMAGE &&
            !(value = image_descriptor(memory, launching->queue->device)))
            return CL_MEM_OBJECT_ALLOCATION_FAILURE;
        memcpy(launching->block + parameter->offset, &value, sizeof value);
    }
    if (reaches_shared)
        *extents = NULL;
    return CL_SUCCESS;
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
    if (launching->launch.kernel->does_print && !*buffer) {
        if (!(*buffer = BACKEND(device, allocate, MEMORY_PINNED, PRINT_BUFFER_BYTES)))
            return CL_OUT_OF_RESOURCES;
        memset(*buffer, 0, PRINT_BUFFER_BYTES);
        (*buffer)->capacity = PRINT_BUFFER_BYTES - sizeof **buffer;
    }
    launching->record.print_buffer = *buffer;
    return BACKEND(device, launch, stream, &launching->launch);
}

static void conclude_printing(void *data)
{
    const Launching *launching = data;
    print_records(launching->record.print_buffer, launching->program);
}

static cl_int launch(const Request *request, cl_kernel kernel, Range range)
{
    cl_command_queue queue = request->queue;
    cl_int error = request_check(request) ?: check_kernel(queue, kernel) ?: check_range(range);
    if (error)
        return error;
    cl_device_id device = queue->device;
    const ClcKernel *code = kernel_on(kernel, device);
    ClcLaunch record;
    error = divide(device->hardware, code, range, &record);
    if (error || record.group_count[0] == 0)
        return error ?: request_mark(request);

    size_t count = (size_t)code->arguments.count;
    size_t block_bytes = roundup(code->block_bytes, sizeof(ClcExtent));
    Command *command =
        command_new(request, count, sizeof(Launching) + block_bytes + count * sizeof(ClcExtent));
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Binary *binary = command->held = object_retain(kernel->program->builds[device->index].binary);
    Launching *it = command->data;
    memcpy(it->block, kernel->block, code->block_bytes);
    record.local_bytes = kernel_place_locals(kernel, code, it->block);
    *it = (Launching){{NULL, code, it->block, &it->record}, record, queue, binary->program};
    command->send = send_launch;
    command->conclude = code->does_print ? conclude_printing : NULL;
    command->needs_quiet = code->does_print;

    ClcExtent *extents = (ClcExtent *)(it->block + block_bytes);
    error = record.local_bytes > device->hardware->local_bytes
                ? CL_OUT_OF_RESOURCES
                : gather_memory(command, kernel, &extents);
    if (!error) {
        Specialising variant = {binary->variants[kernel->indices[device->index]],
                                clc_variant_of(code, it->block, &record, extents), NULL};
        error = find_entry(kernel->program, device, &variant);
        it->launch.entry = variant.entry;
    }
    return command_enqueue(command, request, error);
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
    Range range = {rank, offset, global, NULL};
    ClcLaunch record;
    cl_int error = check_kernel(queue, kernel) ?: check_range(range);
    error =
        error ?: divide(queue->device->hardware, kernel_on(kernel, queue->device), range, &record);
    if (error || record.group_count[0] == 0)
        return error ?: CL_INVALID_GLOBAL_WORK_SIZE;
    for (cl_uint d = 0; local && d < rank; d++)
        local[d] = record.local_size[d];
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
