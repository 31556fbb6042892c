// The path of a call: read the arguments, recall or make their binding, check for overlap, run.
//
// All that the checks of a tensor depend on goes into a key, so they run only for a key that is
// new. A call with the key of the one before it is not even looked up.

#include "api/runner.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "api/argument.h"
#include "api/boundary.h"
#include "api/repeat.h"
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
    _Atomic(Caller *) callers; // only ever grows
    // The first thread to call keeps a caller to itself, which it takes with no locked instruction.
    _Atomic(Caller *) first;
};

typedef struct {
    const Binding *binding;
    ProgramFrame *frame; // NULL until the program has been compiled
    int64_t *shape;      // alone, in the answer to caller_find_shape
} Memory;

typedef void WorkOut(Job *memo_job, const Caller *caller, Memory *memory);

// Each caller has its own memo, so a call that hits takes no lock for it.
struct Caller {
    Runner *runner;
    Caller *next;
    pthread_t maker;
    atomic_bool is_busy;
    Job *job; // of the call under way
    Call *call;
    ProgramArgument *arguments;
    int64_t *key; // all that the binding depends on
    size_t key_length;
    const Program *program; // on its way to a frame
    Repeat *repeat;

    Job *memo_job;
    Map memo;   // keys to their Memory
    Map frames; // of each Program
    int memo_count;
    WorkOut *work_out; // what fills in a Memory that the memo lacks
    Memory *recalled;  // for `key`, or NULL
};

// Writes a key over the one before it.
typedef struct {
    int64_t *next;
    bool has_changed;
} KeyWriter;

static void push_key(KeyWriter *writer, int64_t word)
{
    if (*writer->next != word) {
        *writer->next = word;
        writer->has_changed = true;
    }
    writer->next++;
}

// Checks only that the tensor's description can be read.
static inline const DLTensor *push_shape(const Caller *caller, KeyWriter *writer, int index,
                                         const Tensor *tensor)
{
    const SxArgument *argument = &caller->call->arguments[index];
    const DLTensor *given = argument->tensor;
    if (argument->kind != SX_ARGUMENT_TENSOR || !given || given->ndim != tensor->rank ||
        !given->shape)
        given = argument_tensor(caller->job, tensor, argument);
    push_key(writer,
             given->dtype.code | given->dtype.bits << 8 | (int64_t)given->dtype.lanes << 16);
    for (int d = 0; d < tensor->rank; d++)
        push_key(writer, given->shape[d]);
    return given;
}

static void push_tensor(const Caller *caller, KeyWriter *writer, int index, const Tensor *tensor)
{
    const DLTensor *given = push_shape(caller, writer, index, tensor);
    push_key(writer, (int64_t)((uint64_t)given->device.device_type << 32 |
                               (uint32_t)given->device.device_id));
    push_key(writer, (int64_t)(argument_address(given) % MAX_ALIGN_BYTES * 4) + 2 * !given->data +
                         !given->strides);
    for (int d = 0; given->strides && d < tensor->rank; d++)
        push_key(writer, given->strides[d]);
}

static inline void push_scalar(const Caller *caller, KeyWriter *writer, int index,
                               const Var *scalar)
{
    Value value = argument_scalar(caller->job, scalar, &caller->call->arguments[index]);
    caller->arguments[index].scalar = value;
    if (caller->runner->spec->usages[index].shapes_call) {
        int64_t words[sizeof value / sizeof(int64_t)];
        memcpy(words, &value, sizeof value);
        for (size_t i = 0; i < COUNT_OF(words); i++)
            push_key(writer, words[i]);
    }
}

// A failure leaves its message in the memo's job, so the next miss must start afresh.
static void add_to_memo(Caller *caller, void (*work)(Job *memo_job, void *caller))
{
    Status status = boundary_job_run(caller->memo_job, work, caller);
    if (status != STATUS_OK) {
        caller->memo_count = MEMO_CAPACITY;
        caller->recalled = NULL;
    }
    if (status == STATUS_NO_MEMORY)
        caller->memo = (Map){0};
    job_forward(caller->job, job_messages(caller->memo_job), status);
}

static void memorise(Job *memo_job, void *data)
{
    Caller *caller = data;
    caller->recalled = job_array(memo_job, Memory, 1);
    caller->work_out(memo_job, caller, caller->recalled);
    map_put_bytes(memo_job, &caller->memo, caller->key, caller->key_length * sizeof *caller->key,
                  caller->recalled);
    caller->memo_count++;
}

static void look_up(Caller *caller, const int64_t *key_end, WorkOut *work_out)
{
    caller->key_length = (size_t)(key_end - caller->key);
    caller->recalled =
        map_get_bytes(&caller->memo, caller->key, caller->key_length * sizeof *caller->key);
    if (caller->recalled)
        return;
    if (caller->memo_count >= MEMO_CAPACITY) {
        repeat_forget(caller->repeat);
        job_reset(caller->memo_job);
        caller->memo = caller->frames = (Map){0};
        caller->memo_count = 0;
    }
    caller->work_out = work_out;
    add_to_memo(caller, memorise);
}

static _Noreturn void report_overlap(Job *job, const Tensor *output, const Tensor *other)
{
    diag_error(job, NO_LOC, "overlap",
               "output '%s' may share memory with '%s': give it memory of its own", output->name,
               other->name);
    if (other->role == TENSOR_INPUT)
        diag_help(job,
                  "except on an FPGA, it may be the very same tensor if each element of '%s' is "
                  "read only for that element of '%s'",
                  other->name, output->name);
    job_abandon(job, STATUS_BAD_ARGUMENT);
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

static void find_program(Job *job, void *data)
{
    Caller *caller = data;
    caller->program =
        variants_find(job, caller->runner->variants, &caller->recalled->binding->setting);
}

static void find_frame(Job *memo_job, void *data)
{
    Caller *caller = data;
    if (!map_get(&caller->frames, caller->program))
        map_put(memo_job, &caller->frames, caller->program,
                program_frame(memo_job, caller->program));
    caller->recalled->frame = map_get(&caller->frames, caller->program);
}

static void run_compiled(Caller *caller)
{
    const Memory *memory = caller->recalled;
    const Binding *binding = memory->binding;
    if (!memory->frame) {
        job_forward(caller->job, "", boundary_job_run(caller->job, find_program, caller));
        add_to_memo(caller, find_frame);
    }
    ProgramResult result = program_run(caller->job, memory->frame,
                                       &(ProgramCall){.arguments = caller->arguments,
                                                      .sizes = binding->size_values,
                                                      .layout = binding,
                                                      .queue = caller->call->queue,
                                                      .never_waits = caller->call->never_waits});
    if (result.has_fault)
        report_fault(caller, binding, result);
    caller->call->workspace_bytes = result.workspace_bytes;
    repeat_remember(caller->repeat, caller->call->arguments, caller->arguments, binding,
                    memory->frame);
}

static void interpret(Job *job, void *data)
{
    const Caller *caller = data;
    Arguments arguments =
        binding_host_arguments(job, caller->recalled->binding, caller->call->arguments);
    interp_run(job, caller->runner->spec->kernel, &arguments);
}

static void work_out_binding(Job *memo_job, const Caller *caller, Memory *memory)
{
    const Runner *runner = caller->runner;
    const SxArgument *arguments = caller->call->arguments;
    for (int i = 0; i < caller->call->count; i++) {
        const Tensor *tensor = runner->spec->kernel->parameters.items[i].tensor;
        if (tensor)
            argument_data(memo_job, tensor, argument_tensor(memo_job, tensor, &arguments[i]),
                          runner->place->dlpack);
    }
    memory->binding = binding_new(memo_job, runner->spec, arguments);
}

static void locate_tensors(Caller *caller, const Binding *binding)
{
    const Place *place = caller->runner->place;
    const Parameter *parameters = caller->runner->spec->kernel->parameters.items;
    const Call *call = caller->call;
    for (int i = 0; i < call->count; i++) {
        if (!parameters[i].tensor)
            continue;
        const DLTensor *given = call->arguments[i].tensor;
        const View *view = &binding->views[i];
        ProgramArgument *argument = &caller->arguments[i];
        bool is_empty = view->begin_byte == view->end_byte;
        argument->strides = view->strides;
        if (place->dlpack.device_type == kDLOpenCL)
            argument->data = device_locate(caller->job, place->device,
                                           is_empty ? NULL : given->data, given->byte_offset);
        else
            argument->data.at = is_empty ? 0 : argument_address(given);
    }
}

static void run(Job *job, void *data)
{
    Caller *caller = data;
    const Call *call = caller->call;
    const Kernel *kernel = caller->runner->spec->kernel;
    argument_check_count(job, kernel, call->arguments, call->count, kernel->parameters.count);
    Memory *latest = caller->recalled;
    caller->recalled = NULL; // a refusal leaves the key half written
    KeyWriter writer = {.next = caller->key};
    push_key(&writer, KEY_OF_RUN);
    for (int i = 0; i < call->count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.tensor)
            push_tensor(caller, &writer, i, parameter.tensor);
        else
            push_scalar(caller, &writer, i, parameter.scalar);
    }
    for (int i = 0; i < call->count; i++)
        if (parameter_is_input_tensor(kernel->parameters.items[i]))
            push_key(&writer, binding_find_twin(kernel, call->arguments, i));
    caller->recalled = latest;
    if (!latest || writer.has_changed)
        look_up(caller, writer.next, work_out_binding);
    locate_tensors(caller, caller->recalled->binding);
    Overlap overlap = binding_find_overlap(caller->recalled->binding, caller->arguments);
    if (overlap.output)
        report_overlap(job, overlap.output, overlap.other);
    if (caller->runner->place->is_interpreter)
        job_forward(job, "", boundary_job_run(job, interpret, caller));
    else
        run_compiled(caller);
}

Status caller_run(Caller *caller, Call *call)
{
    caller->call = call;
    repeat_forget(caller->repeat);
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
    caller->recalled = NULL;
    KeyWriter writer = {.next = caller->key};
    push_key(&writer, call->output);
    for (int i = 0; i < call->count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        if (parameter.tensor)
            push_shape(caller, &writer, i, parameter.tensor);
        else
            push_scalar(caller, &writer, i, parameter.scalar);
    }
    look_up(caller, writer.next, work_out_shape);
    for (int d = 0; d < rank; d++)
        call->shape[d] = caller->recalled->shape[d];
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
    free(caller->repeat);
    free(caller);
}

static Caller *new_caller(Runner *runner)
{
    Caller *caller = malloc(sizeof *caller);
    if (!caller)
        return NULL;
    size_t count = (size_t)runner->spec->kernel->parameters.count;
    *caller = (Caller){.runner = runner,
                       .maker = pthread_self(),
                       .is_busy = true,
                       .repeat = repeat_new((int)count),
                       .job = job_new(),
                       .memo_job = job_new(),
                       .arguments = calloc(count + 1, sizeof *caller->arguments),
                       .key = calloc(runner->key_capacity, sizeof *caller->key)};
    if (caller->job && caller->memo_job && caller->arguments && caller->key && caller->repeat)
        return caller;
    free_caller(caller);
    return NULL;
}

static Caller *acquire_shared(Runner *runner)
{
    for (Caller *caller = runner->callers; caller; caller = caller->next)
        if (!caller->is_busy && !atomic_exchange(&caller->is_busy, true))
            return caller;
    Caller *caller = new_caller(runner), *none = NULL;
    if (caller && atomic_compare_exchange_strong(&runner->first, &none, caller))
        return caller;
    while (caller && !atomic_compare_exchange_weak(&runner->callers, &caller->next, caller))
        continue;
    return caller;
}

inline Caller *caller_acquire(Runner *runner)
{
    Caller *first = runner->first;
    if (!first || !pthread_equal(first->maker, pthread_self()) || first->is_busy)
        return acquire_shared(runner);
    atomic_store_explicit(&first->is_busy, true, memory_order_relaxed);
    return first;
}

void caller_release(Caller *caller)
{
    job_reset(caller->job);
    atomic_store_explicit(&caller->is_busy, false, memory_order_release);
}

bool runner_repeat(Runner *runner, const SxArgument *arguments, int count)
{
    Caller *caller = caller_acquire(runner);
    if (!caller)
        return false;
    bool has_run = repeat_run(caller->repeat, arguments, count);
    if (!has_run)
        repeat_forget(caller->repeat);
    atomic_store_explicit(&caller->is_busy, false, memory_order_release);
    return has_run;
}

static void forward_messages(Job *job, void *caller)
{
    job_forward(job, caller_messages(caller), STATUS_OK);
}

void runner_run(Job *job, Runner *runner, Call *call)
{
    if (runner_repeat(runner, call->arguments, call->count))
        return;
    Caller *caller = caller_acquire(runner);
    if (!caller)
        job_out_of_memory(job);
    Status status = caller_run(caller, call);
    Status forwarding = job_run(job, forward_messages, caller);
    caller_release(caller);
    job_forward(job, "", status != STATUS_OK ? status : forwarding);
}

void runner_compile(Job *job, Runner *runner, const Setting *setting)
{
    variants_find(job, runner->variants, setting);
}

static void free_runner(void *resource)
{
    Runner *runner = resource;
    if (runner->first)
        free_caller(runner->first);
    for (Caller *caller = runner->callers, *next; caller; caller = next) {
        next = caller->next;
        free_caller(caller);
    }
}

Runner *runner_new(Job *job, const Spec *spec, const Place *place)
{
    Runner *runner = job_make(job, Runner, .spec = spec, .place = place,
                              .variants = place ? variants_new(job, spec, place->device) : NULL,
                              .key_capacity = 1);
    list_each (it, &spec->kernel->parameters)
        runner->key_capacity +=
            it->tensor ? 4 + 2 * (size_t)it->tensor->rank : sizeof(Value) / sizeof(int64_t);
    job_defer(job, free_runner, runner);
    return runner;
}
