// The public functions on kernels.

#include "api/argument.h"
#include "api/boundary.h"
#include "lang/expr.h"

struct SxKernel {
    Job *job;
    const Spec *spec;
    Runner *runner;
    bool has_device;
    SxSignature signature;
    bool never_waits;
};

static const char *const *describe_shape(Job *job, const Tensor *tensor)
{
    const char **extents = job_array(job, const char *, tensor->rank);
    for (int d = 0; d < tensor->rank; d++)
        extents[d] = source_text(job, expr_substitute(job, tensor->shape[d], &(Map){0}));
    return extents;
}

static SxSignature describe(Job *job, const Kernel *kernel)
{
    SxParameter *next = job_array(job, SxParameter, kernel->parameters.count);
    SxSignature signature = {kernel->name, next, kernel->parameters.count, .output_count = 0};
    list_each (it, &kernel->parameters) {
        bool is_output = parameter_is_output(*it);
        signature.output_count += is_output;
        if (it->tensor)
            *next++ = (SxParameter){it->tensor->name, is_output ? SX_OUTPUT : SX_INPUT,
                                    dtype_of(it->tensor->type.scalar), it->tensor->rank,
                                    describe_shape(job, it->tensor)};
        else
            *next++ = (SxParameter){it->scalar->name, SX_SCALAR, dtype_of(it->scalar->type.scalar),
                                    0, NULL};
    }
    return signature;
}

typedef struct {
    SxDevice *device;
    const char *text;
    SxOptions options;
    SxKernel **kernel;
} Compilation;

static ModuleSource source_of(Job *job, const char *text, const char *name, const char *otherwise)
{
    return (ModuleSource){.name = job_format(job, "%s", name ? name : otherwise),
                          .text = text,
                          .text_bytes = text ? strlen(text) : 0};
}

static SpecTexts parse(Job *job, const char *text, const SxOptions *options)
{
    ModuleSource kernels = source_of(job, text, options->file_name, "<kernel>");
    ModuleSource schedules =
        source_of(job, options->schedule, options->schedule_file_name, "<schedule>");
    for (int i = 0; i < options->define_count; i++)
        boundary_require(job, options->defines ? options->defines[i] : NULL, "defines");
    kernels.defines = options->defines;
    kernels.define_count = options->define_count;
    return spec_parse(job, &kernels, options->schedule ? &schedules : NULL, NULL);
}

static void release_device(void *device)
{
    sx_device_close(device);
}

static void compile(Job *job, void *data)
{
    const Compilation *compilation = data;
    const SxOptions *options = &compilation->options;
    boundary_require(job, compilation->text, "text");
    boundary_require(job, compilation->kernel, "kernel");
    if ((unsigned)options->math > SX_MATH_FAST)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-math", "%d is not an SxMath",
                     (int)options->math);
    const Place *place = NULL;
    if (compilation->device) {
        atomic_fetch_add(&compilation->device->references, 1);
        job_defer(job, release_device, compilation->device);
        place = compilation->device->place;
    }
    const Target *target = place ? place_target(job, place, options->target, options->arch)
                                 : spec_find_target(job, options->target, options->arch);
    SpecTexts texts = parse(job, compilation->text, options);
    const Proof *proof = spec_prove(job, &texts, options->kernel);
    const Spec *spec = spec_new(job, &texts, proof, target, (MathMode)options->math);
    *compilation->kernel =
        job_make(job, SxKernel, .job = job, .spec = spec, .runner = runner_new(job, spec, place),
                 .has_device = place != NULL, .signature = describe(job, spec->kernel),
                 .never_waits = options->never_waits);
}

SxStatus sx_compile(SxDevice *device, const char *text, const SxOptions *options, SxKernel **kernel,
                    SxError *error)
{
    if (kernel)
        *kernel = NULL;
    Compilation compilation = {device, text, options ? *options : (SxOptions){0}, kernel};
    return boundary_run(compile, &compilation, true, error);
}

void sx_kernel_free(SxKernel *kernel)
{
    if (kernel)
        job_free(kernel->job);
}

SxSignature sx_signature(const SxKernel *kernel)
{
    return kernel ? kernel->signature : (SxSignature){0};
}

static void refuse_kernel(Job *job, void *kernel)
{
    boundary_require(job, kernel, "kernel");
    diag_abandon(job, STATUS_BAD_ARGUMENT, "no-device",
                 "the kernel was compiled without a device, and cannot run");
}

static SxStatus serve(Runner *runner, Status (*action)(Caller *caller, Call *call), Call *call,
                      SxError *error)
{
    Caller *caller = caller_acquire(runner);
    if (!caller)
        return boundary_report(STATUS_NO_MEMORY, JOB_NO_MEMORY_MESSAGE, error);
    Status status = action(caller, call);
    SxStatus result = boundary_report(status, caller_messages(caller), error);
    caller_release(caller);
    return result;
}

SxStatus sx_run(SxKernel *kernel, const SxArgument *arguments, int count, void *stream,
                SxError *error)
{
    if (!kernel || !kernel->has_device)
        return boundary_run(refuse_kernel, kernel, false, error);
    if (error)
        error->message[0] = '\0';
    if (runner_repeat(kernel->runner, arguments, count))
        return SX_OK;
    Call call = {arguments, count, .queue = stream, .never_waits = kernel->never_waits};
    return serve(kernel->runner, caller_run, &call, error);
}

SxStatus sx_output_shape(const SxKernel *kernel, const SxArgument *inputs, int input_count,
                         int output, int64_t *shape, SxError *error)
{
    if (!kernel)
        return boundary_run(refuse_kernel, NULL, false, error);
    Call call = {inputs, input_count, .output = output};
    call.shape = shape;
    return serve(kernel->runner, caller_find_shape, &call, error);
}

typedef struct {
    const SxKernel *kernel;
    const SxArgument *arguments;
    int count;
    bool wants_source;
    char **text;
} Question;

static const Binding *bind_question(Job *job, const Question *question)
{
    const Spec *spec = question->kernel->spec;
    if (question->count == 0) {
        Sizes sizes = sizes_new(job, spec);
        sizes_choose_rest(&sizes);
        return binding_of_sizes(&sizes);
    }
    argument_check_count(job, spec->kernel, question->arguments, question->count,
                         spec->kernel->parameters.count);
    return binding_new(job, spec, question->arguments);
}

static void print_plan_or_source(Job *job, void *data)
{
    const Question *question = data;
    boundary_require(job, question->kernel, "kernel");
    boundary_require(job, question->text, "text");
    const Spec *spec = question->kernel->spec;
    const Setting *setting = &bind_question(job, question)->setting;
    Plan *plan = spec_plan(job, spec, setting);
    spec_check_plan(job, spec, plan, setting);
    *question->text = strdup(question->wants_source ? spec_generate(job, spec, plan, setting).source
                                                    : plan_explain(job, plan, spec->target));
    if (!*question->text)
        job_out_of_memory(job);
}

static SxStatus ask_for_text(Question *question, char **text, SxError *error)
{
    question->text = text;
    if (text)
        *text = NULL;
    return boundary_run(print_plan_or_source, question, false, error);
}

SxStatus sx_explain(const SxKernel *kernel, const SxArgument *arguments, int count, char **text,
                    SxError *error)
{
    return ask_for_text(&(Question){kernel, arguments, count, .wants_source = false}, text, error);
}

SxStatus sx_emit(const SxKernel *kernel, const SxArgument *arguments, int count, char **text,
                 SxError *error)
{
    return ask_for_text(&(Question){kernel, arguments, count, .wants_source = true}, text, error);
}
