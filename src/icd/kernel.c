// Kernels: making them, setting their arguments, and what they say of themselves.

#include <stdlib.h>
#include <sys/param.h>

#include "icd/program.h"
#include "icd/range.h"

const ClcKernel *kernel_on(cl_kernel kernel, cl_device_id device)
{
    int index = kernel->indices[device->index];
    const Binary *binary = kernel->program->builds[device->index].binary;
    return index < 0 ? NULL : &binary->program->kernels.items[index];
}

static void destroy(void *object)
{
    cl_kernel kernel = object;
    free(kernel->arguments);
    free(kernel->block);
    platform_lock();
    kernel->program->kernel_count--;
    platform_unlock();
    object_release(kernel->program);
}

static int index_of(const Binary *binary, const char *name)
{
    for (int i = 0; i < binary->program->kernels.count; i++)
        if (strcmp(binary->program->kernels.items[i].name, name) == 0)
            return i;
    return -1;
}

static bool take_same_arguments(const ClcKernel *a, const ClcKernel *b)
{
    bool are_same = a->arguments.count == b->arguments.count && a->block_bytes == b->block_bytes;
    for (int i = 0; i < a->arguments.count && are_same; i++) {
        const ClcArgument *x = &a->arguments.items[i], *y = &b->arguments.items[i];
        are_same = x->kind == y->kind && x->offset == y->offset && x->bytes == y->bytes;
    }
    return are_same;
}

// Under the lock. It must be the same kernel on every device that the program is built for.
static cl_int bind(cl_kernel kernel, const char *name)
{
    cl_program program = kernel->program;
    if (program->is_building || !program_executable(program, NULL))
        return CL_INVALID_PROGRAM_EXECUTABLE;
    if (!name)
        return CL_INVALID_VALUE;
    bool differs = false;
    for (int i = 0; i < platform.device_count; i++) {
        const Binary *binary = program_executable(program, &platform.devices[i]);
        kernel->indices[i] = binary ? index_of(binary, name) : -1;
        const ClcKernel *code = kernel_on(kernel, &platform.devices[i]);
        kernel->signature = kernel->signature ?: code;
        kernel->has_argument_info |= code && binary->program->flags & CLC_ARGUMENT_INFO;
        differs |= binary && !(code && take_same_arguments(code, kernel->signature));
    }
    if (!kernel->signature)
        return CL_INVALID_KERNEL_NAME;
    return differs ? CL_INVALID_KERNEL_DEFINITION : CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *error_out)
{
    if (!is_live(program))
        return object_deliver(NULL, CL_INVALID_PROGRAM, error_out);
    cl_kernel kernel = object_new(OBJECT_KERNEL, sizeof *kernel, destroy);
    if (!kernel)
        return object_deliver(NULL, CL_OUT_OF_HOST_MEMORY, error_out);
    kernel->program = object_retain(program);
    platform_lock();
    program->kernel_count++;
    cl_int error = bind(kernel, name);
    platform_unlock();
    if (!error) {
        kernel->arguments = calloc(kernel->signature->arguments.count + 1, sizeof(Argument));
        kernel->block = calloc(kernel->signature->block_bytes + 1, 1);
        error = kernel->arguments && kernel->block ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    }
    return object_deliver(kernel, error, error_out);
}

cl_kernel clCloneKernel(cl_kernel source, cl_int *error_out)
{
    if (!is_live(source))
        return object_deliver(NULL, CL_INVALID_KERNEL, error_out);
    const ClcKernel *signature = source->signature;
    cl_kernel clone = clCreateKernel(source->program, signature->name, error_out);
    if (clone) {
        memcpy(clone->arguments, source->arguments, signature->arguments.count * sizeof(Argument));
        memcpy(clone->block, source->block, signature->block_bytes);
        clone->reaches_shared = source->reaches_shared;
    }
    return clone;
}

// A kernel that differs between devices is left out.
static cl_int create_all(cl_program program, const ClcProgram *code, cl_uint capacity,
                         cl_kernel *kernels, cl_uint *count)
{
    cl_int error = CL_SUCCESS;
    cl_uint made = 0;
    for (int i = 0; i < code->kernels.count && !error; i++) {
        cl_kernel kernel = clCreateKernel(program, code->kernels.items[i].name, &error);
        if (!kernel) {
            error = error == CL_INVALID_KERNEL_DEFINITION ? CL_SUCCESS : error;
        } else if (kernels && made < capacity) {
            kernels[made++] = kernel;
        } else {
            object_release(kernel);
            made += !kernels;
            error = kernels ? CL_INVALID_VALUE : CL_SUCCESS;
        }
    }
    while (error && kernels && made)
        object_release(kernels[--made]);
    if (!error && count)
        *count = made;
    return error;
}

cl_int clCreateKernelsInProgram(cl_program program, cl_uint capacity, cl_kernel *kernels,
                                cl_uint *count)
{
    if (!is_live(program))
        return CL_INVALID_PROGRAM;
    platform_lock();
    Binary *binary = object_retain(program_executable(program, NULL));
    platform_unlock();
    cl_int error = binary ? create_all(program, binary->program, capacity, kernels, count)
                          : CL_INVALID_PROGRAM_EXECUTABLE;
    object_release(binary);
    return error;
}

// Arguments

static bool suits(const ClcArgument *parameter, cl_mem image)
{
    cl_mem_flags forbidden = (parameter->access != CLC_WRITE_ONLY ? CL_MEM_WRITE_ONLY : 0) |
                             (parameter->access != CLC_READ_ONLY ? CL_MEM_READ_ONLY : 0);
    return !(image->flags & forbidden);
}

static cl_int read_memory(cl_kernel kernel, const ClcArgument *parameter, const void *value,
                          Argument *argument)
{
    bool is_image = parameter->kind == CLC_ARGUMENT_IMAGE;
    cl_mem memory = NULL;
    if (value)
        memcpy(&memory, value, sizeof memory);
    else if (is_image)
        return CL_INVALID_ARG_VALUE;
    if (!memory && !is_image)
        return CL_SUCCESS;
    if (!memory_is(memory, is_image ? AN_IMAGE : A_BUFFER) ||
        memory->context != kernel->program->context)
        return CL_INVALID_MEM_OBJECT;
    argument->memory = memory;
    argument->generation = memory->object.generation;
    return !is_image || suits(parameter, memory) ? CL_SUCCESS : CL_INVALID_ARG_VALUE;
}

static cl_int read_sampler(cl_kernel kernel, const void *value, char *slot)
{
    if (!value)
        return CL_INVALID_ARG_VALUE;
    cl_sampler sampler;
    memcpy(&sampler, value, sizeof sampler);
    if (!is_live(sampler) || sampler->context != kernel->program->context)
        return CL_INVALID_SAMPLER;
    memcpy(slot, &(uint64_t){sampler_bits(sampler)}, sizeof(uint64_t));
    return CL_SUCCESS;
}

static cl_int check_index(cl_kernel kernel, cl_uint index)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    return index < (cl_uint)kernel->signature->arguments.count ? CL_SUCCESS : CL_INVALID_ARG_INDEX;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    cl_int error = check_index(kernel, index);
    if (error)
        return error;
    const ClcArgument *parameter = &kernel->signature->arguments.items[index];
    char *slot = kernel->block + parameter->offset;
    Argument argument = {.is_set = true};
    if (parameter->kind == CLC_ARGUMENT_LOCAL) {
        error = value ? CL_INVALID_ARG_VALUE : bytes ? CL_SUCCESS : CL_INVALID_ARG_SIZE;
        argument.local_bytes = bytes;
    } else if (parameter->kind == CLC_ARGUMENT_VALUE && !value) {
        error = CL_INVALID_ARG_VALUE;
    } else if (bytes != parameter->bytes) {
        error = CL_INVALID_ARG_SIZE;
    } else if (parameter->kind == CLC_ARGUMENT_VALUE) {
        memcpy(slot, value, bytes);
    } else if (parameter->kind == CLC_ARGUMENT_SAMPLER) {
        error = read_sampler(kernel, value, slot);
    } else if (!(error = read_memory(kernel, parameter, value, &argument))) {
        memset(slot, 0, bytes);
    }
    if (!error)
        kernel->arguments[index] = argument;
    return error;
}

cl_int clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint index, const void *pointer)
{
    cl_int error = check_index(kernel, index);
    if (error)
        return error;
    const ClcArgument *parameter = &kernel->signature->arguments.items[index];
    if (parameter->kind != CLC_ARGUMENT_GLOBAL && parameter->kind != CLC_ARGUMENT_CONSTANT)
        return CL_INVALID_ARG_VALUE;
    memcpy(kernel->block + parameter->offset, &pointer, sizeof pointer);
    kernel->arguments[index] = (Argument){.is_set = true, .is_shared = true};
    return CL_SUCCESS;
}

// A kernel can reach all shared memory, so it matters only whether it does.
cl_int clSetKernelExecInfo(cl_kernel kernel, cl_kernel_exec_info name, size_t bytes,
                           const void *value)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    if (value && name == CL_KERNEL_EXEC_INFO_SVM_PTRS && bytes % sizeof(void *) == 0) {
        kernel->reaches_shared = bytes > 0;
        return CL_SUCCESS;
    }
    if (value && name == CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM && bytes == sizeof(cl_bool))
        return *(const cl_bool *)value ? CL_INVALID_OPERATION : CL_SUCCESS;
    return CL_INVALID_VALUE;
}

// Sizes past the device's limit are cut short, which keeps their sum from overflowing.
cl_ulong kernel_place_locals(cl_kernel kernel, const ClcKernel *code, char *block)
{
    cl_ulong end = code->local_bytes;
    for (int i = 0; i < code->arguments.count; i++) {
        if (!kernel->arguments[i].local_bytes)
            continue;
        cl_ulong offset = roundup(end, CLC_ALIGN_BYTES);
        if (block)
            memcpy(block + code->arguments.items[i].offset, &offset, sizeof offset);
        end = offset + MIN(kernel->arguments[i].local_bytes, UINT32_MAX);
    }
    return end;
}

// Queries

cl_int clGetKernelInfo(cl_kernel kernel, QUERY_PARAMETERS)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    const ClcKernel *signature = kernel->signature;
    const char *attributes = kernel->program->source ? signature->attributes : "";
    const Answer answers[] = {
        {CL_KERNEL_FUNCTION_NAME, STRING(signature->name)},
        {CL_KERNEL_NUM_ARGS, VALUE(cl_uint, signature->arguments.count)},
        {CL_KERNEL_REFERENCE_COUNT, VALUE(cl_uint, kernel->object.user_references)},
        {CL_KERNEL_CONTEXT, VALUE(cl_context, kernel->program->context)},
        {CL_KERNEL_PROGRAM, VALUE(cl_program, kernel->program)},
        {CL_KERNEL_ATTRIBUTES, STRING(attributes)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, QUERY_PARAMETERS)
{
    static const cl_kernel_arg_address_qualifier spaces[] = {
        [CLC_ARGUMENT_VALUE] = CL_KERNEL_ARG_ADDRESS_PRIVATE,
        [CLC_ARGUMENT_GLOBAL] = CL_KERNEL_ARG_ADDRESS_GLOBAL,
        [CLC_ARGUMENT_CONSTANT] = CL_KERNEL_ARG_ADDRESS_CONSTANT,
        [CLC_ARGUMENT_LOCAL] = CL_KERNEL_ARG_ADDRESS_LOCAL,
        [CLC_ARGUMENT_IMAGE] = CL_KERNEL_ARG_ADDRESS_GLOBAL,
        [CLC_ARGUMENT_SAMPLER] = CL_KERNEL_ARG_ADDRESS_PRIVATE,
    };
    static const cl_kernel_arg_access_qualifier accesses[] = {
        [CLC_ACCESS_NONE] = CL_KERNEL_ARG_ACCESS_NONE,
        [CLC_READ_ONLY] = CL_KERNEL_ARG_ACCESS_READ_ONLY,
        [CLC_WRITE_ONLY] = CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
        [CLC_READ_WRITE] = CL_KERNEL_ARG_ACCESS_READ_WRITE,
    };
    cl_int error = check_index(kernel, index);
    if (error)
        return error;
    if (!kernel->has_argument_info)
        return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
    const ClcArgument *parameter = &kernel->signature->arguments.items[index];
    cl_bitfield qualifiers = (parameter->is_const ? CL_KERNEL_ARG_TYPE_CONST : 0) |
                             (parameter->is_restrict ? CL_KERNEL_ARG_TYPE_RESTRICT : 0) |
                             (parameter->is_volatile ? CL_KERNEL_ARG_TYPE_VOLATILE : 0);
    const Answer answers[] = {
        {CL_KERNEL_ARG_ADDRESS_QUALIFIER, VALUE(cl_uint, spaces[parameter->kind])},
        {CL_KERNEL_ARG_ACCESS_QUALIFIER, VALUE(cl_uint, accesses[parameter->access])},
        {CL_KERNEL_ARG_TYPE_NAME, STRING(parameter->type_name)},
        {CL_KERNEL_ARG_TYPE_QUALIFIER, VALUE(cl_bitfield, qualifiers)},
        {CL_KERNEL_ARG_NAME, STRING(parameter->name)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

// Sets the device, if it was left out.
static cl_int find_code(cl_kernel kernel, cl_device_id *device, const ClcKernel **code)
{
    if (!is_live(kernel))
        return CL_INVALID_KERNEL;
    *device = devices_choose(&kernel->program->devices, *device);
    *code = *device ? kernel_on(kernel, *device) : NULL;
    return *code ? CL_SUCCESS : CL_INVALID_DEVICE;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, QUERY_PARAMETERS)
{
    const ClcKernel *code;
    cl_int error = find_code(kernel, &device, &code);
    if (error)
        return error;
    size_t required[3] = {code->required_size[0], code->required_size[1], code->required_size[2]};
    const Answer answers[] = {
        {CL_KERNEL_WORK_GROUP_SIZE, VALUE(size_t, range_max_group_size(device->hardware, code))},
        {CL_KERNEL_COMPILE_WORK_GROUP_SIZE, ARRAY(required, 3)},
        {CL_KERNEL_LOCAL_MEM_SIZE, VALUE(cl_ulong, kernel_place_locals(kernel, code, NULL))},
        {CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
         VALUE(size_t, device->hardware->sub_group_size)},
        {CL_KERNEL_PRIVATE_MEM_SIZE, VALUE(cl_ulong, code->private_bytes)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

static bool is_list_of_sizes(size_t bytes)
{
    return bytes > 0 && bytes <= 3 * sizeof(size_t) && bytes % sizeof(size_t) == 0;
}

// A sub-group is a run of linear local ids, of the same length for every kernel.
cl_int clGetKernelSubGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_sub_group_info name,
                               size_t input_bytes, const void *input, size_t capacity, void *value,
                               size_t *value_bytes)
{
    const ClcKernel *code;
    cl_int error = find_code(kernel, &device, &code);
    if (error)
        return error;
    size_t width = device->hardware->sub_group_size;
    size_t max_size = range_max_group_size(device->hardware, code);
    size_t given[3] = {1, 1, 1}, local[3] = {0};
    if (name != CL_KERNEL_MAX_NUM_SUB_GROUPS && name != CL_KERNEL_COMPILE_NUM_SUB_GROUPS) {
        if (!input || !is_list_of_sizes(input_bytes))
            return CL_INVALID_VALUE;
        memcpy(given, input, input_bytes);
    }
    size_t size = given[0] * given[1] * given[2];
    if (name == CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT) {
        if (size > 0 && size <= max_size / width)
            memcpy(local, (size_t[]){size * width, 1, 1}, sizeof local);
        if (input_bytes != sizeof(size_t) || (value && !is_list_of_sizes(capacity)))
            return CL_INVALID_VALUE;
        return query_reply(QUERY, local, value ? capacity : sizeof local);
    }
    const Answer answers[] = {
        {CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, VALUE(size_t, MIN(width, size))},
        {CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE, VALUE(size_t, howmany(size, width))},
        {CL_KERNEL_MAX_NUM_SUB_GROUPS, VALUE(size_t, howmany(max_size, width))},
        {CL_KERNEL_COMPILE_NUM_SUB_GROUPS, VALUE(size_t, 0)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}
