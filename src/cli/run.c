// The verbs that run a kernel: run and bench.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/json.h"
#include "cli/tensors.h"

// Without --runs, bench goes on until it has MAX_RUNS timings or the time is spent.
enum { MIN_RUNS = 3, MAX_RUNS = 100 };
#define BENCH_SECONDS 1.0

enum { PREVIEW_ELEMENTS = 6 };

typedef struct {
    Job *job;
    const Options *options;
    const Spec *spec;
    Runner *runner;
    CallTensors tensors;
    Call call;
    CheckReport check;
    LIST(double) seconds; // sorted
} Run;

static void call_kernel(Job *job, void *data)
{
    Run *run = data;
    runner_run(job, run->runner, &run->call);
}

static int compare_seconds(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool wants_more_runs(const Run *run, double start)
{
    int count = run->seconds.count;
    if (run->options->runs)
        return count < run->options->runs;
    return count < MIN_RUNS || (count < MAX_RUNS && phase_clock() - start < BENCH_SECONDS);
}

static void time_kernel(Run *run)
{
    Device *device = run->tensors.place->device;
    for (double start = phase_clock(); wants_more_runs(run, start);)
        list_push(run->job, &run->seconds, device_time(run->job, device, NULL, call_kernel, run));
    if (run->seconds.items)
        qsort(run->seconds.items, (size_t)run->seconds.count, sizeof(double), compare_seconds);
}

static double median_seconds(const Run *run)
{
    int count = run->seconds.count;
    return (run->seconds.items[(count - 1) / 2] + run->seconds.items[count / 2]) / 2;
}

static void print_json(const Run *run)
{
    Job *job = run->job;
    const DeviceInfo *info = &run->tensors.place->info;
    const Kernel *kernel = run->spec->kernel;
    json_object *root = json_hold(job, json_object_new_object());
    if (run->seconds.count > 0) {
        json_set(job, root, "seconds", json_object_new_double(median_seconds(run)));
        json_set(job, root, "min_seconds", json_object_new_double(run->seconds.items[0]));
        json_set(job, root, "max_seconds", json_object_new_double(list_last(&run->seconds)));
        json_set(job, root, "runs", json_object_new_int(run->seconds.count));
    }
    json_set(job, root, "kernel", json_object_new_string(kernel->name));
    json_set(job, root, "device", json_object_new_string(info->name));
    json_set(job, root, "description", json_object_new_string(info->description));
    json_set(job, root, "math", json_object_new_string(math_names[run->spec->math]));
    json_set(job, root, "workspace_bytes", json_object_new_uint64(run->call.workspace_bytes));
    json_object *sizes = json_set(job, root, "sizes", json_object_new_object());
    for (int i = 0; i < kernel->sizes.count; i++)
        json_set(job, sizes, kernel->sizes.items[i]->name,
                 json_object_new_int64(run->tensors.operands->binding->size_values[i]));
    if (run->options->check) {
        json_object *check = json_set(job, root, "check", json_object_new_object());
        json_set(job, check, "checked", json_object_new_int64(run->check.checked));
        json_set(job, check, "total", json_object_new_int64(run->check.total));
        json_set(job, check, "worst_share", json_object_new_double(run->check.worst_share));
    }
    json_print(job, root);
}

static void print_preview(const Run *run, int index)
{
    const Tensor *tensor = run->spec->kernel->parameters.items[index].tensor;
    const View *view = &run->tensors.operands->binding->views[index];
    const char *element = run->tensors.on_host[index].tensor->data;
    Scalar scalar = tensor->type.scalar;
    printf("%s: %s%s", tensor->name, scalars[scalar].name,
           shape_text(run->job, view->shape, view->rank));
    for (int i = 0; i < view_elements(view) && i < PREVIEW_ELEMENTS; i++) {
        printf("%s %s", i ? "," : " =", scalar_text(run->job, scalar, value_load(element, scalar)));
        element += view->element_bytes;
    }
    puts(view_elements(view) > PREVIEW_ELEMENTS ? ", ..." : "");
}

static void print_text(const Run *run)
{
    const DeviceInfo *info = &run->tensors.place->info;
    const Kernel *kernel = run->spec->kernel;
    for (int i = 0; i < kernel->parameters.count && run->options->verb == VERB_RUN; i++)
        if (parameter_is_output(kernel->parameters.items[i]) &&
            !run->tensors.operands->items[i].text)
            print_preview(run, i);
    if (run->options->check)
        printf("check passed on %s: %" PRId64 " of %" PRId64
               " elements compared, largest error %.2g of the bound\n",
               info->name, run->check.checked, run->check.total, run->check.worst_share);
    if (run->seconds.count > 0)
        printf("%s on %s (%s): %.4g ms, the median of %d runs from %.4g to %.4g; workspace %zu "
               "bytes\n",
               kernel->name, info->name, info->description, median_seconds(run) * 1e3,
               run->seconds.count, run->seconds.items[0] * 1e3, list_last(&run->seconds) * 1e3,
               run->call.workspace_bytes);
}

// A target alone also says where to run.
static const char *device_name(Job *job, const Options *options)
{
    if (options->device || (!options->target && !options->arch))
        return options->device;
    return spec_find_target(job, options->target, options->arch)->name;
}

void command_run(Command *command)
{
    Job *job = command->job;
    const Options *options = &command->options;
    const Place *place = place_open(job, device_name(job, options));
    const Target *target = place_target(job, place, options->target, options->arch);
    SpecTexts texts = command_parse(command);
    const Spec *spec = spec_new(job, &texts, command_prove(command, &texts), target, options->math);
    Operands operands = operands_bind(command, spec);

    Run run = {.job = job, .options = options, .spec = spec};
    run.runner = runner_new(job, spec, place);
    run.tensors = tensors_prepare(command, place, &operands);
    run.call = (Call){.arguments = run.tensors.on_device, .count = run.tensors.count};
    call_kernel(job, &run);
    device_finish(job, place->device, NULL);
    tensors_download_outputs(&run.tensors);
    if (options->check) {
        Arguments results = binding_host_arguments(job, operands.binding, run.tensors.on_host);
        run.check = interp_check(job, spec->kernel, &results, options->math);
    }
    if (options->verb == VERB_BENCH)
        time_kernel(&run);
    tensors_save_outputs(&run.tensors);
    if (options->json)
        print_json(&run);
    else
        print_text(&run);
}
