// Builds, compiles and links programs. The work is done before the call returns, callback or not.

#include <stdlib.h>

#include "icd/program.h"

typedef void BuildNotify(cl_program program, void *data);

typedef struct Task Task;

// One of the three things that the compiler is asked for.
typedef struct {
    const ClcProgram *(*run)(Job *job, const Task *task, cl_device_id device);
    cl_int invalid_options, unavailable, failure;
} Stage;

struct Task {
    const Stage *stage;
    cl_program program;
    Devices devices;
    const char *options;
    const cl_program *inputs; // headers, or what is linked
    const char **input_names;
    cl_uint input_count;
    BuildNotify *notify;
    void *notify_data;
};

static ClcInput input_of(Job *job, const Task *task, cl_device_id device)
{
    ClcSource *headers = job_array(job, ClcSource, task->input_count);
    for (cl_uint i = 0; i < task->input_count; i++)
        headers[i] = (ClcSource){task->input_names[i], task->inputs[i]->source};
    return (ClcInput){.target = device->hardware->target,
                      .source = {.text = task->program->source},
                      .headers = headers,
                      .header_count = (int)task->input_count,
                      .options = task->options};
}

static const ClcProgram *run_build(Job *job, const Task *task, cl_device_id device)
{
    if (!task->program->source) { // a copy, so that the result does not keep the old binary alive
        Bytes saved = task->program->builds[device->index].binary->saved;
        return clc_build_binary(job, platform.clc, clc_program_load(job, saved.data, saved.count),
                                task->options);
    }
    ClcInput input = input_of(job, task, device);
    return clc_build(job, platform.clc, &input);
}

static const ClcProgram *run_compile(Job *job, const Task *task, cl_device_id device)
{
    ClcInput input = input_of(job, task, device);
    return clc_compile(job, platform.clc, &input);
}

// Another thread may build the program again meanwhile.
static const ClcProgram *hold_binary(Job *job, cl_program program, cl_device_id device)
{
    platform_lock();
    Binary *binary = object_retain(program->builds[device->index].binary);
    platform_unlock();
    if (!binary)
        job_abandon(job, STATUS_BAD_SPEC);
    job_defer(job, object_release, binary);
    return binary->program;
}

static const ClcProgram *run_link(Job *job, const Task *task, cl_device_id device)
{
    const ClcProgram **parts = job_array(job, const ClcProgram *, task->input_count);
    for (cl_uint i = 0; i < task->input_count; i++)
        parts[i] = hold_binary(job, task->inputs[i], device);
    return clc_link(job, platform.clc, parts, (int)task->input_count, task->options);
}

static const Stage building = {run_build, CL_INVALID_BUILD_OPTIONS, CL_COMPILER_NOT_AVAILABLE,
                               CL_BUILD_PROGRAM_FAILURE};
static const Stage compiling = {run_compile, CL_INVALID_COMPILER_OPTIONS, CL_COMPILER_NOT_AVAILABLE,
                                CL_COMPILE_PROGRAM_FAILURE};
static const Stage linking = {run_link, CL_INVALID_LINKER_OPTIONS, CL_LINKER_NOT_AVAILABLE,
                              CL_LINK_PROGRAM_FAILURE};

typedef struct {
    const Task *task;
    cl_device_id device;
    const ClcProgram *result;
} Attempt;

static void attempt(Job *job, void *data)
{
    Attempt *it = data;
    it->result = it->task->stage->run(job, it->task, it->device);
}

static cl_int error_of(const Stage *stage, Status status)
{
    switch (status) {
    case STATUS_OK: return CL_SUCCESS;
    case STATUS_BAD_ARGUMENT: return stage->invalid_options;
    case STATUS_NO_MEMORY: return CL_OUT_OF_HOST_MEMORY;
    case STATUS_DEVICE: return stage->unavailable;
    default: return stage->failure;
    }
}

static cl_int run_for(const Task *task, cl_device_id device)
{
    Job *job = job_new();
    Attempt it = {.task = task, .device = device};
    cl_int error = error_of(task->stage, job ? job_run(job, attempt, &it) : STATUS_NO_MEMORY);
    Build made = {.options = task->options ? strdup(task->options) : NULL,
                  .log = job ? strdup(job_messages(job)) : NULL};
    if (error)
        job_free(job);
    else if (!(made.binary = binary_new(job, it.result, device)))
        error = CL_OUT_OF_HOST_MEMORY;
    made.status = error ? CL_BUILD_ERROR : CL_BUILD_SUCCESS;

    platform_lock();
    Build *build = &task->program->builds[device->index], old = *build;
    if (error && !task->program->source) // its binary is all that it has
        made.binary = object_retain(old.binary);
    *build = made;
    platform_unlock();
    free(old.options);
    free(old.log);
    object_release(old.binary);
    return error;
}

static cl_int begin(const Task *task)
{
    cl_program program = task->program;
    if (program->is_building || program->kernel_count)
        return CL_INVALID_OPERATION;
    for (cl_uint i = 0; i < task->devices.count; i++)
        if (task->stage == &building && !program->source &&
            !program->builds[task->devices.items[i]->index].binary)
            return CL_INVALID_BINARY;
    program->is_building = true;
    for (cl_uint i = 0; i < task->devices.count; i++)
        program->builds[task->devices.items[i]->index].status = CL_BUILD_IN_PROGRESS;
    return CL_SUCCESS;
}

static cl_int run(const Task *task)
{
    platform_lock();
    cl_int error = begin(task);
    platform_unlock();
    if (error)
        return error;
    for (cl_uint i = 0; i < task->devices.count; i++) {
        cl_int result = run_for(task, task->devices.items[i]);
        error = error ?: result;
    }
    platform_lock();
    task->program->is_building = false;
    platform_unlock();
    if (task->notify && (!error || error == task->stage->failure))
        task->notify(task->program, task->notify_data);
    return error;
}

// No list means all the devices that are allowed.
static cl_int check_common(Task *task, const Devices *allowed, cl_uint count,
                           const cl_device_id *list)
{
    if ((task->notify_data && !task->notify) || !task->inputs != !task->input_count)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < task->input_count; i++)
        if (!is_live(task->inputs[i]))
            return CL_INVALID_PROGRAM;
    task->devices = *allowed;
    return list || count ? devices_read(list, count, allowed, &task->devices) : CL_SUCCESS;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *list,
                      const char *options, BuildNotify *notify, void *data)
{
    if (!is_live(program))
        return CL_INVALID_PROGRAM;
    Task task = {&building, program, .options = options, .notify = notify, .notify_data = data};
    return check_common(&task, &program->devices, count, list)
               ?: program->is_linked ? CL_INVALID_OPERATION
                                     : run(&task);
}

cl_int clCompileProgram(cl_program program, cl_uint count, const cl_device_id *list,
                        const char *options, cl_uint header_count, const cl_program *headers,
                        const char **header_names, BuildNotify *notify, void *data)
{
    if (!is_live(program))
        return CL_INVALID_PROGRAM;
    Task task = {&compiling,   program,      {{0}, 0}, options, headers,
                 header_names, header_count, notify,   data};
    cl_int error = !header_names != !header_count
                       ? CL_INVALID_VALUE
                       : check_common(&task, &program->devices, count, list);
    for (cl_uint i = 0; i < header_count && !error; i++)
        error = !header_names[i] ? CL_INVALID_VALUE : headers[i]->source ? 0 : CL_INVALID_OPERATION;
    return error ?: program->source ? run(&task) : CL_INVALID_OPERATION;
}

// A device is linked for if every input has an object or a library for it, and passed over if none
// has.
static cl_int keep_linkable_devices(Task *task)
{
    Devices *devices = &task->devices;
    cl_uint kept = 0;
    for (cl_uint d = 0; d < devices->count; d++) {
        cl_uint parts = 0;
        for (cl_uint i = 0; i < task->input_count; i++) {
            const Binary *binary = task->inputs[i]->builds[devices->items[d]->index].binary;
            if (task->inputs[i]->is_building)
                return CL_INVALID_OPERATION;
            parts += binary && binary->program->kind != CLC_EXECUTABLE;
        }
        if (parts && parts < task->input_count)
            return CL_INVALID_OPERATION;
        if (parts)
            devices->items[kept++] = devices->items[d];
    }
    devices->count = kept;
    return kept ? CL_SUCCESS : CL_INVALID_OPERATION;
}

// A link that fails still gives a program, for its log.
cl_program clLinkProgram(cl_context context, cl_uint count, const cl_device_id *list,
                         const char *options, cl_uint input_count, const cl_program *inputs,
                         BuildNotify *notify, void *data, cl_int *error_out)
{
    Task task = {&linking, NULL, {{0}, 0}, options, inputs, NULL, input_count, notify, data};
    cl_int error = !is_live(context)  ? CL_INVALID_CONTEXT
                   : input_count == 0 ? CL_INVALID_VALUE
                                      : check_common(&task, &context->devices, count, list);
    if (error)
        return object_deliver(NULL, error, error_out);
    task.program = program_new(context, &task.devices);
    if (!task.program)
        return object_deliver(NULL, CL_OUT_OF_HOST_MEMORY, error_out);
    task.program->is_linked = true;
    platform_lock();
    error = keep_linkable_devices(&task);
    platform_unlock();
    error = error ?: run(&task);
    if (error != CL_LINK_PROGRAM_FAILURE)
        return object_deliver(task.program, error, error_out);
    if (error_out)
        *error_out = error;
    return task.program;
}
