// The verbs that run a kernel: run and bench.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/json.h"
#include "cli/run.h"

// Without --runs, bench goes on until it has MAX_RUNS timings or the time is spent.
enum { MIN_RUNS = 3, MAX_RUNS = 100 };
#define BENCH_SECONDS 1.0

enum { PREVIEW_ELEMENTS = 6 };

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

static bool wants_more_runs(const Run *run, double end)
{
    int count = run->seconds.count;
    if (run->options->runs)
        return count < run->options->runs;
    return count < MIN_RUNS || (count < MAX_RUNS && phase_clock() < end);
}

static double median_seconds(const Run *run)
{
    int count = run->seconds.count;
    return (run->seconds.items[(count - 1) / 2] + run->seconds.items[count / 2]) / 2;
}

double run_time(Run *run, double budget_seconds)
{
    Device *device = run->tensors.place->device;
    run->seconds.count = run->seconds.capacity = 0;
    for (double end = phase_clock() + budget_seconds; wants_more_runs(run, end);)
        list_push(run->job, &run->seconds, device_time(run->job, device, NULL, call_kernel, run));
    if (run->seconds.items)
        qsort(run->seconds.items, (size_t)run->seconds.count, sizeof(double), compare_seconds);
    return median_seconds(run);
}

Work run_count_work(const Run *run)
{
    Arguments arguments =
        binding_host_arguments(run->job, run->operands.binding, run->tensors.on_host);
    return work_count(run->job, run->spec->kernel, &arguments);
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
        Work work = run_count_work(run);
        json_set(job, root, "operations", json_object_new_double(work.operations));
        json_set(job, root, "bytes", json_object_new_double(work.bytes));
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

// On a processor that Intel's FPGA emulator does not know, its compiler aborts at rounding and at
// f16, unless it is told what to assume. A given bitstream has made its own assumption.
static void guide_emulator(const Options *options)
{
#if defined(__x86_64__)
    const char *name = options->device ?: options->target ?: "";
    if (strncmp(name, "fpga", strlen("fpga")) == 0 && !strstr(name, ".aocx") &&
        __builtin_cpu_supports("avx2"))
        setenv(FPGA_EMULATED_CPU, "core-avx2", 0);
#else
    (void)options;
#endif
}

const Place *run_open_place(Command *command)
{
    guide_emulator(&command->options);
    return place_open(command->job, device_name(command->job, &command->options));
}

Run *run_prepare(Command *command, const Place *place, const SpecTexts *texts)
{
    Job *job = command->job;
    const Options *options = &command->options;
    command->reads_command_line = true;
    const Target *target = place_target(job, place, options->target, options->arch);
    Run *run = job_make(job, Run, .job = job, .options = options);
    run->spec = spec_new(job, texts, command_prove(command, texts), target, options->math);
    run->operands = operands_bind(command, run->spec);
    run->runner = runner_new(job, run->spec, place);
    run->tensors = tensors_prepare(command, place, &run->operands);
    run->call = (Call){.arguments = run->tensors.on_device, .count = run->tensors.count};
    return run;
}

void run_once(Run *run)
{
    call_kernel(run->job, run);
    device_finish(run->job, run->tensors.place->device, NULL);
    tensors_download_outputs(&run->tensors);
}

void run_check(Run *run, Expectations *kept)
{
    Arguments results =
        binding_host_arguments(run->job, run->operands.binding, run->tensors.on_host);
    run->check = interp_check(run->job, run->spec->kernel, &results, run->options->math, kept);
}

void command_run(Command *command)
{
    const Options *options = &command->options;
    const Place *place = run_open_place(command);
    SpecTexts texts = command_parse(command);
    Run *run = run_prepare(command, place, &texts);
    if (options->check)
        tensors_poison_outputs(&run->tensors);
    run_once(run);
    if (options->check)
        run_check(run, NULL);
    if (options->verb == VERB_BENCH)
        run_time(run, BENCH_SECONDS);
    if (options->roofline)
        roofline_write(command, run, median_seconds(run));
    tensors_save_outputs(&run->tensors);
    if (options->json)
        print_json(run);
    else
        print_text(run);
}
