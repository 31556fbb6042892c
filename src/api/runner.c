// The path of a call: read the arguments, recall or make their binding, check for overlap, run.

#include "api/runner.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "api/argument.h"
#include "api/boundary.h"
#include "api/variant.h"

// A full memo is emptied and starts again. A binding takes a few kilobytes.
enum { MEMO_CAPACITY = 512 };
// A key starts with this, or with the number of the output whose shape is wanted.
enum { KEY_OF_RUN = -1 };

struct Runner {
    const Spec *spec;
    const Place *place;
    Variants *variants;
    size_t key_capacity;
    pthread_mutex_t lock; // of `idle`
    Caller *idle;
};

typedef struct {
    const Binding *binding;
    const Program *program; // NULL until it has been compiled
    int64_t *shape;         // alone, in the answer to caller_find_shape
} Memory;

typedef void WorkOut(Job *memo_job, const Caller *caller, Memory *memory);

// Each caller has its own memo, so a call that hits takes no lock for it.
struct Caller {
    Runner *runner;
    Caller *next_idle;
    Job *job; // of the call under way
    Call *call;
    ProgramArgument *arguments;
    int64_t *key; // all that the binding depends on
    size_t key_length;

    Job *memo_job;
    Map memo; // keys to their Memory
    int memo_count;
    WorkOut *work_out; // what fills in a Memory that the memo lacks
    Memory *recalled;
};

static void push_key(Caller *caller, int64_t word)
{
    caller->key[caller->key_length++] = word;
}

static void read_tensor(Caller *caller, int index, const Tensor *tensor)
{
    const DLTensor *given = argument_tensor(caller->job, tensor, &caller->call->arguments[index]);
    void *data = argument_data(caller->job, tensor, given, caller->runner->place->dlpack);
    caller->arguments[index].data =
        device_locate(caller->job, caller->runner->place->device, data, given->byte_offset);
    push_key(caller,
             (int64_t)(argument_address(given) % MAX_ALIGN_BYTES * 2) + (given->strides != NULL));
    for (int d = 0; d < given->ndim; d++) {
        push_key(caller, given->shape[d]);
        if (given->strides)
            push_key(caller, given->strides[d]);
    }
}

static void read_scalar(Caller *caller, int index, const Var *scalar)
{
    Value value = argument_scalar(caller->job, scalar, &caller->call->arguments[index]);
    caller->arguments[index].scalar = value;
    if (caller->runner->spec->usages[index].shapes_call) {
        memcpy(&caller->key[caller->key_length], &value, sizeof value);
        caller->key_length += sizeof value / sizeof *caller->key;
    }
}

static void memorise(Job *memo_job, void *data)
{
    Caller *caller = data;
    caller->recalled = job_array(memo_job, Memory, 1);
    caller->work_out(memo_job, caller, caller->recalled);
    map_put_bytes(memo_job, &caller->memo, caller->key, caller->key_length * sizeof *caller->key,
                  caller->recalled);
}

static Memory *recall(Caller *caller, WorkOut *work_out)
{
    Memory *memory =
        map_get_bytes(&caller->memo, caller->key, caller->key_length * sizeof *caller->key);
    if (memory)
        return memory;
    if (caller->memo_count >= MEMO_CAPACITY) {
        job_reset(caller->memo_job);
        caller->memo = (Map){0};
        caller->memo_count = 0;
    }
    caller->work_out = work_out;
    Status status = job_run(caller->memo_job, memorise, caller);
    // A failure leaves its message in the job, so the next miss must start afresh.
    caller->memo_count = status == STATUS_OK ? caller->memo_count + 1 : MEMO_CAPACITY;
    if (status == STATUS_NO_MEMORY)
        caller->memo = (Map){0};
    job_forward(caller->job, job_messages(caller->memo_job), status);
    return caller->recalled;
}

static void check_overlaps(const Caller *caller, const Binding *binding)
{
    const Kernel *kernel = caller->runner->spec->kernel;
    const Parameter *parameters = kernel->parameters.items;
    for (int i = kernel->parameters.count - 1; i >= 0 && parameter_is_output(parameters[i]); i--) {
        for (int j = 0; j < i; j++) {
            Address a = caller->arguments[i].data, b = caller->arguments[j].data;
            if (parameters[j].tensor && a.object == b.object &&
                views_overlap(&binding->views[i], a.at, &binding->views[j], b.at))
                diag_abandon(caller->job, STATUS_BAD_ARGUMENT, "overlap",
                             "output '%s' may share memory with '%s': give it memory of its own",
                             parameters[i].tensor->name, parameters[j].tensor->name);
        }
    }
}

static _Noreturn void report_fault(const Caller *caller, const Binding *binding,
                                   ProgramResult result)
{
    Job *job = caller->job;
    const Tensor *tensor =
        caller->runner->spec->kernel->parameters.items[result.fault_parameter].tensor;
    const View *view = &binding->views[result.fault_parameter];
    Address element = caller->arguments[result.fault_parameter].data;
    int64_t index[MAX_RANK], rest = result.fault_element;
    for (int d = view->rank - 1; d >= 0; d--) {
        index[d] = rest % view->shape[d];
        rest /= view->shape[d];
        element.at += (uintptr_t)(index[d] * view->strides[d] * view->element_bytes);
    }
    char bytes[sizeof(Value)];
    device_download(job, caller->runner->place->device, caller->call->queue, bytes, element,
                    (size_t)view->element_bytes);
    Sizes sizes = binding->sizes;
    sizes.job = job;
    Bounds bounds = sizes_bounds(&sizes, tensor->range);
    diag_error(job, tensor->loc, "out-of-range",
               "%s%s is %s, outside its declared range %" PRId64 "..%" PRId64, tensor->name,
               shape_text(job, index, view->rank),
               scalar_text(job, tensor->type.scalar, value_load(bytes, tensor->type.scalar)),
               bounds.begin, bounds.end);
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

static void run_compiled(Caller *caller, Memory *memory)
{
    const Binding *binding = memory->binding;
    if (!memory->program)
        memory->program = variants_find(caller->job, caller->runner->variants, &binding->setting);
    for (int i = 0; i < caller->call->count; i++)
        caller->arguments[i].strides = binding->views[i].strides;
    ProgramResult result = program_run(caller->job, memory->program,
                                       &(ProgramCall){.arguments = caller->arguments,
                                                      .sizes = binding->size_values,
                                                      .queue = caller->call->queue,
                                                      .never_waits = caller->call->never_waits});
    if (result.has_fault)
        report_fault(caller, binding, result);
    caller->call->workspace_bytes = result.workspace_bytes;
}

static void work_out_binding(Job *memo_job, const Caller *caller, Memory *memory)
{
    memory->binding = binding_new(memo_job, caller->runner->spec, caller->call->arguments);
}

static void run(Job *job, void *data)
{
    Caller *caller = data;
    const Call *call = caller->call;
    const Kernel *kernel = caller->runner->spec->kernel;
    argument_check_count(job, kernel, call->arguments, call->count, kernel->parameters.count);
    caller->key_length = 0;
    push_key(caller, KEY_OF_RUN);
    for (int i = 0; i < call->count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.tensor)
            read_tensor(caller, i, parameter.tensor);
        else
            read_scalar(caller, i, parameter.scalar);
    }
    Memory *memory = recall(caller, work_out_binding);
    check_overlaps(caller, memory->binding);
    if (caller->runner->place->is_interpreter) {
        Arguments arguments = binding_host_arguments(job, memory->binding, call->arguments);
        interp_run(job, kernel, &arguments);
    } else {
        run_compiled(caller, memory);
    }
}

Status caller_run(Caller *caller, Call *call)
{
    caller->call = call;
    return job_run(caller->job, run, caller);
}

static int count_inputs(const Kernel *kernel)
{
    int count = kernel->parameters.count;
    while (count > 0 && parameter_is_output(kernel->parameters.items[count - 1]))
        count--;
    return count;
}

static const Tensor *wanted_output(const Caller *caller)
{
    const Kernel *kernel = caller->runner->spec->kernel;
    int output = caller->call->output, input_count = count_inputs(kernel);
    int output_count = kernel->parameters.count - input_count;
    if (output < 0 || output >= output_count)
        diag_abandon(caller->job, STATUS_BAD_ARGUMENT, "unknown-output",
                     "kernel '%s' has %d outputs, and none numbered %d", kernel->name, output_count,
                     output);
    return kernel->parameters.items[input_count + output].tensor;
}

static void work_out_shape(Job *memo_job, const Caller *caller, Memory *memory)
{
    const Tensor *output = wanted_output(caller);
    Sizes sizes = binding_read_sizes(memo_job, caller->runner->spec, caller->call->arguments);
    memory->shape = job_array(memo_job, int64_t, output->rank);
    sizes_shape(&sizes, output, memory->shape);
}

static void find_shape(Job *job, void *data)
{
    Caller *caller = data;
    const Call *call = caller->call;
    const Kernel *kernel = caller->runner->spec->kernel;
    argument_check_count(job, kernel, call->arguments, call->count, count_inputs(kernel));
    int rank = wanted_output(caller)->rank;
    if (rank > 0)
        boundary_require(job, call->shape, "shape");
    caller->key_length = 0;
    push_key(caller, call->output);
    for (int i = 0; i < call->count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.scalar) {
            read_scalar(caller, i, parameter.scalar);
            continue;
        }
        const DLTensor *given = argument_tensor(job, parameter.tensor, &call->arguments[i]);
        for (int d = 0; d < given->ndim; d++)
            push_key(caller, given->shape[d]);
    }
    const Memory *memory = recall(caller, work_out_shape);
    for (int d = 0; d < rank; d++)
        call->shape[d] = memory->shape[d];
}

Status caller_find_shape(Caller *caller, Call *call)
{
    caller->call = call;
    return job_run(caller->job, find_shape, caller);
}

const char *caller_messages(const Caller *caller)
{
    return job_messages(caller->job);
}

static void free_caller(Caller *caller)
{
    job_free(caller->job);
    job_free(caller->memo_job);
    free(caller->arguments);
    free(caller->key);
    free(caller);
}

static Caller *new_caller(Runner *runner)
{
    Caller *caller = malloc(sizeof *caller);
    if (!caller)
        return NULL;
    size_t count = (size_t)runner->spec->kernel->parameters.count;
    *caller = (Caller){.runner = runner,
                       .job = job_new(),
                       .memo_job = job_new(),
                       .arguments = calloc(count + 1, sizeof *caller->arguments),
                       .key = calloc(runner->key_capacity, sizeof *caller->key)};
    if (caller->job && caller->memo_job && caller->arguments && caller->key)
        return caller;
    free_caller(caller);
    return NULL;
}

Caller *caller_acquire(Runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    Caller *caller = runner->idle;
    if (caller)
        runner->idle = caller->next_idle;
    pthread_mutex_unlock(&runner->lock);
    return caller ? caller : new_caller(runner);
}

void caller_release(Caller *caller)
{
    Runner *runner = caller->runner;
    job_reset(caller->job);
    pthread_mutex_lock(&runner->lock);
    caller->next_idle = runner->idle;
    runner->idle = caller;
    pthread_mutex_unlock(&runner->lock);
}

static void forward_messages(Job *job, void *caller)
{
    job_forward(job, caller_messages(caller), STATUS_OK);
}

void runner_run(Job *job, Runner *runner, Call *call)
{
    Caller *caller = caller_acquire(runner);
    if (!caller)
        job_out_of_memory(job);
    Status status = caller_run(caller, call);
    Status forwarding = job_run(job, forward_messages, caller);
    caller_release(caller);
    job_forward(job, "", status != STATUS_OK ? status : forwarding);
}

static void free_runner(void *resource)
{
    Runner *runner = resource;
    for (Caller *caller = runner->idle, *next; caller; caller = next) {
        next = caller->next_idle;
        free_caller(caller);
    }
    pthread_mutex_destroy(&runner->lock);
}

Runner *runner_new(Job *job, const Spec *spec, const Place *place)
{
    Runner *runner = job_make(job, Runner, .spec = spec, .place = place,
                              .variants = place ? variants_new(job, spec, place->device) : NULL,
                              .key_capacity = 1);
    list_each (it, &spec->kernel->parameters)
        runner->key_capacity +=
            it->tensor ? 1 + 2 * (size_t)it->tensor->rank : sizeof(Value) / sizeof(int64_t);
    pthread_mutex_init(&runner->lock, NULL);
    job_defer(job, free_runner, runner);
    return runner;
}
