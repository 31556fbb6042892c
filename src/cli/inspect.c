// The verbs that run nothing: check, emit, explain and devices.

#include <stdio.h>

#include "api/runner.h"
#include "cli/json.h"
#include "cli/picture.h"
#include "cli/run.h"

const Target *command_target(Command *command)
{
    const Options *options = &command->options;
    const char *device = options->device;
    if (device && strcmp(device, "interp") == 0)
        return NULL;
    const Target *target =
        spec_find_target(command->job, device ? device : options->target, options->arch);
    if (device && options->target &&
        spec_find_target(command->job, options->target, NULL)->dialect != target->dialect)
        diag_abandon(command->job, STATUS_BAD_ARGUMENT, "target-mismatch",
                     "code for target %s cannot run on device %s", options->target, device);
    return target;
}

typedef struct {
    const Spec *spec;
    const Setting *setting;
    Plan *plan;
} Planned;

static Planned make_plan(Command *command, const SpecTexts *texts, const Proof *proof,
                         const Target *target)
{
    Planned planned = {.spec = spec_new(command->job, texts, proof, target, command->options.math)};
    planned.setting = &operands_bind(command, planned.spec).binding->setting;
    planned.plan = spec_plan(command->job, planned.spec, planned.setting);
    spec_check_plan(command->job, planned.spec, planned.plan, planned.setting);
    return planned;
}

// Each schedule is checked on its own target, unless the command line names one. Returns whether
// there was any.
static bool check_schedules(Command *command, const SpecTexts *texts, const Proof *proof,
                            const Target *chosen)
{
    const Kernel *kernel = proof->kernel;
    bool has_checked = false;
    list_each (it, &texts->schedules->schedules) {
        const char *name = (*it)->target.text;
        if (strcmp((*it)->kernel.text, kernel->name) != 0 || (name && !target_find(name, NULL)))
            continue;
        const Target *target = chosen ? chosen : spec_find_target(command->job, name, NULL);
        if (spec_find_schedule(command->job, texts, kernel, target) == *it) {
            make_plan(command, texts, proof, target);
            has_checked = true;
        }
    }
    return has_checked;
}

void command_check(Command *command)
{
    const Options *options = &command->options;
    const Target *target =
        options->device || options->target || options->arch ? command_target(command) : NULL;
    SpecTexts texts = command_parse(command);
    bool has_schedule = false;
    int count = options->kernel ? 1 : texts.kernels->kernels.count;
    for (int i = 0; i < count; i++) {
        const Proof *proof = options->kernel ? command_prove(command, &texts)
                                             : spec_prove(command->job, &texts,
                                                          texts.kernels->kernels.items[i]->name);
        if (options->operands.count > 0)
            operands_bind(command, spec_new(command->job, &texts, proof, NULL, options->math));
        has_schedule |= check_schedules(command, &texts, proof, target);
        if (options->schedule && !has_schedule && i == count - 1)
            diag_abandon(command->job, STATUS_BAD_SPEC, "no-schedule",
                         "%s holds no schedule that applies to %s", options->schedule,
                         options->file);
        printf("%s: kernel %s is well formed\n", options->file, proof->kernel->name);
    }
}

static void print_report(Job *job, const Spec *spec, Generated code)
{
    IrValues launches = ir_launches(code.func);
    list_each (it, &launches)
        printf("launch %s: %d threads, %d bytes of shared memory%s\n",
               ir_launch_symbol(code.func, *it), (*it)->launch.threads, ir_launch_shared_bytes(*it),
               (*it)->launch.is_tuned ? ", tuned" : "");
    fputs(device_compile_report(job, spec->target, spec->math, code.source), stdout);
}

void command_print_code(Command *command)
{
    const Options *options = &command->options;
    const Target *target = command_target(command);
    SpecTexts texts = command_parse(command);
    Planned planned = make_plan(command, &texts, command_prove(command, &texts), target);
    if (options->svg)
        picture_write(command->job, planned.plan, options->svg);
    if (options->roofline)
        roofline_write_model(command, &texts, planned.plan, target);
    if (options->verb == VERB_EXPLAIN)
        fputs(plan_explain(command->job, planned.plan, target), stdout);
    if (options->verb == VERB_EXPLAIN && !options->show_code)
        return;
    Generated code = spec_generate(command->job, planned.spec, planned.plan, planned.setting);
    if (options->report)
        print_report(command->job, planned.spec, code);
    else if (options->verb == VERB_EMIT)
        fputs(code.source, stdout);
}

static void add_device(Job *job, json_object *array, const DeviceInfo *info)
{
    json_object *device = json_append(job, array, json_object_new_object());
    json_set(job, device, "name", json_object_new_string(info->name));
    json_set(job, device, "description", json_object_new_string(info->description));
    json_set(job, device, "arch", json_object_new_string(info->target->arch));
    json_set(job, device, "processors", json_object_new_int(info->processors));
    json_set(job, device, "memory_bytes", json_object_new_uint64(info->memory_bytes));
}

void command_list_devices(Command *command)
{
    Job *job = command->job;
    DeviceList infos = spec_list_devices(job);
    list_push(job, &infos, place_open(job, "interp")->info);

    json_object *array = json_hold(job, json_object_new_array());
    list_each (info, &infos) {
        if (command->options.json)
            add_device(job, array, info);
        else
            printf("%-8s %s, %s, %d processor%s, %.1f GiB\n", info->name, info->description,
                   info->target->arch, info->processors, info->processors == 1 ? "" : "s",
                   (double)info->memory_bytes * 0x1p-30);
    }
    if (command->options.json)
        json_print(job, array);
}
