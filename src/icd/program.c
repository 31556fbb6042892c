// Makes programs from sources and binaries, and answers for them.

#include "icd/program.h"

#include <stdio.h>
#include <stdlib.h>

static void destroy(void *object)
{
    cl_program program = object;
    for (Build *build = program->builds; build < program->builds + MAX_DEVICES; build++) {
        free(build->options);
        free(build->log);
        object_release(build->binary);
    }
    free(program->source);
    object_release(program->context);
}

cl_program program_new(cl_context context, const Devices *devices)
{
    cl_program program = object_new(OBJECT_PROGRAM, sizeof *program, destroy);
    if (!program)
        return NULL;
    program->context = object_retain(context);
    program->devices = *devices;
    for (int i = 0; i < MAX_DEVICES; i++)
        program->builds[i].status = CL_BUILD_NONE;
    return program;
}

// An executable that was loaded from a binary needs no build.
Binary *program_executable(cl_program program, cl_device_id device)
{
    for (cl_uint i = 0; i < program->devices.count; i++) {
        const Build *build = &program->builds[program->devices.items[i]->index];
        if ((!device || device == program->devices.items[i]) && build->binary &&
            (build->status == CL_BUILD_SUCCESS || build->status == CL_BUILD_NONE) &&
            build->binary->program->kind == CLC_EXECUTABLE)
            return build->binary;
    }
    return NULL;
}

void program_add_to_log(cl_program program, cl_device_id device, const char *text)
{
    char **log = &program->builds[device->index].log, *longer;
    platform_lock();
    if (!strstr(*log ?: "", text) && asprintf(&longer, "%s%s", *log ?: "", text) >= 0) {
        free(*log);
        *log = longer;
    }
    platform_unlock();
}

// Programs often count a text's final NUL in its length.
static size_t length_of(const char **texts, const size_t *lengths, cl_uint i)
{
    return lengths && lengths[i] ? strnlen(texts[i], lengths[i]) : strlen(texts[i]);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *error_out)
{
    cl_int error = !is_live(context) ? CL_INVALID_CONTEXT : texts && count ? 0 : CL_INVALID_VALUE;
    size_t length = 0;
    for (cl_uint i = 0; i < count && !error; i++) {
        error = texts[i] ? CL_SUCCESS : CL_INVALID_VALUE;
        length += error ? 0 : length_of(texts, lengths, i);
    }
    cl_program program = error ? NULL : program_new(context, &context->devices);
    char *end = program ? program->source = calloc(length + 1, 1) : NULL;
    for (cl_uint i = 0; end && i < count; i++)
        end = mempcpy(end, texts[i], length_of(texts, lengths, i));
    return object_deliver(program, error ?: end ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, error_out);
}

typedef struct {
    const unsigned char *bytes;
    size_t count;
    const ClcProgram *program;
} Loading;

static void load(Job *job, void *data)
{
    Loading *loading = data;
    loading->program = clc_program_load(job, loading->bytes, loading->count);
}

static cl_int load_binary(cl_program program, cl_device_id device, Loading loading)
{
    if (!loading.bytes || loading.count == 0)
        return CL_INVALID_VALUE;
    Job *job = job_new();
    Status status = job ? job_run(job, load, &loading) : STATUS_NO_MEMORY;
    if (status != STATUS_OK || loading.program->machine != device->hardware->target.machine) {
        if (job && status != STATUS_OK)
            context_report(program->context, job_messages(job));
        job_free(job);
        return status == STATUS_NO_MEMORY ? CL_OUT_OF_HOST_MEMORY : CL_INVALID_BINARY;
    }
    Binary **binary = &program->builds[device->index].binary;
    object_release(*binary);
    *binary = binary_new(job, loading.program, device);
    return *binary ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *list,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *statuses, cl_int *error_out)
{
    Devices devices;
    cl_int error = is_live(context) ? devices_read(list, count, &context->devices, &devices)
                                    : CL_INVALID_CONTEXT;
    if (!error && (!lengths || !binaries))
        error = CL_INVALID_VALUE;
    cl_program program = error ? NULL : program_new(context, &devices);
    if (!program)
        return object_deliver(NULL, error ?: CL_OUT_OF_HOST_MEMORY, error_out);
    for (cl_uint i = 0; i < count; i++) {
        cl_int status = load_binary(program, list[i], (Loading){binaries[i], lengths[i], NULL});
        error = error ?: status;
        if (statuses)
            statuses[i] = status;
    }
    return object_deliver(program, error, error_out);
}

// The value is an array of the user's pointers, which say where to put each binary.
static cl_int copy_binaries(cl_program program, Query query)
{
    size_t bytes = program->devices.count * sizeof(char *);
    if (query.value && query.capacity < bytes)
        return CL_INVALID_VALUE;
    char *const *targets = query.value;
    for (cl_uint i = 0; targets && i < program->devices.count; i++) {
        const Binary *binary = program->builds[program->devices.items[i]->index].binary;
        if (binary && targets[i])
            memcpy(targets[i], binary->saved.data, binary->saved.count);
    }
    query.value = NULL;
    return query_reply(query, NULL, bytes);
}

static cl_int answer_kernels(cl_program program, Query query)
{
    const Binary *binary = program_executable(program, NULL);
    if (!binary)
        return CL_INVALID_PROGRAM_EXECUTABLE;
    size_t length = 0;
    list_each (kernel, &binary->program->kernels)
        length += strlen(kernel->name) + 1;
    char *names = calloc(length + 1, 1), *end = names;
    if (!names)
        return CL_OUT_OF_HOST_MEMORY;
    list_each (kernel, &binary->program->kernels)
        end = stpcpy(stpcpy(end, end > names ? ";" : ""), kernel->name);
    const Answer answers[] = {
        {CL_PROGRAM_NUM_KERNELS, VALUE(size_t, binary->program->kernels.count)},
        {CL_PROGRAM_KERNEL_NAMES, STRING(names)},
    };
    cl_int error = query_answer(query, answers, COUNT_OF(answers));
    free(names);
    return error;
}

static cl_int answer_program(cl_program program, Query query)
{
    if (query.name == CL_PROGRAM_BINARIES)
        return copy_binaries(program, query);
    if (query.name == CL_PROGRAM_NUM_KERNELS || query.name == CL_PROGRAM_KERNEL_NAMES)
        return answer_kernels(program, query);
    const Devices *devices = &program->devices;
    size_t sizes[MAX_DEVICES];
    for (cl_uint i = 0; i < devices->count; i++) {
        const Binary *binary = program->builds[devices->items[i]->index].binary;
        sizes[i] = binary ? binary->saved.count : 0;
    }
    const char *source = program->source ?: "";
    const Answer answers[] = {
        {CL_PROGRAM_REFERENCE_COUNT, VALUE(cl_uint, program->object.user_references)},
        {CL_PROGRAM_CONTEXT, VALUE(cl_context, program->context)},
        {CL_PROGRAM_NUM_DEVICES, VALUE(cl_uint, devices->count)},
        {CL_PROGRAM_DEVICES, ARRAY(devices->items, devices->count)},
        {CL_PROGRAM_SOURCE, STRING(source)},
        {CL_PROGRAM_IL, NOTHING},
        {CL_PROGRAM_BINARY_SIZES, ARRAY(sizes, devices->count)},
        {CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT, VALUE(cl_bool, CL_FALSE)},
        {CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT, VALUE(cl_bool, CL_FALSE)},
    };
    return query_answer(query, answers, COUNT_OF(answers));
}

cl_int clGetProgramInfo(cl_program program, QUERY_PARAMETERS)
{
    if (!is_live(program))
        return CL_INVALID_PROGRAM;
    platform_lock();
    cl_int error = answer_program(program, QUERY);
    platform_unlock();
    return error;
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, QUERY_PARAMETERS)
{
    static const cl_program_binary_type types[] = {
        [CLC_OBJECT] = CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
        [CLC_LIBRARY] = CL_PROGRAM_BINARY_TYPE_LIBRARY,
        [CLC_EXECUTABLE] = CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
    };
    if (!is_live(program))
        return CL_INVALID_PROGRAM;
    if (!devices_have(&program->context->devices, device))
        return CL_INVALID_DEVICE;
    platform_lock();
    const Build *build = &program->builds[device->index];
    const char *options = build->options ?: "", *log = build->log ?: "";
    const Answer answers[] = {
        {CL_PROGRAM_BUILD_STATUS, VALUE(cl_build_status, build->status)},
        {CL_PROGRAM_BUILD_OPTIONS, STRING(options)},
        {CL_PROGRAM_BUILD_LOG, STRING(log)},
        {CL_PROGRAM_BINARY_TYPE,
         VALUE(cl_program_binary_type,
               build->binary ? types[build->binary->program->kind] : CL_PROGRAM_BINARY_TYPE_NONE)},
        {CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE,
         VALUE(size_t, build->binary ? build->binary->program->variables.count : 0)},
    };
    cl_int error = query_answer(QUERY, answers, COUNT_OF(answers));
    platform_unlock();
    return error;
}
