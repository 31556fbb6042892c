// Drives the compiler's phases, and chooses among the kernels, schedules and targets.

#include "api/spec.h"

#include "analysis/prove.h"
#include "api/tuning.h"
#include "emit/emit.h"
#include "lang/expr.h"
#include "lower/lower.h"

void phase_report(const PhaseObserver *observer, const char *phase, double start, const char *text)
{
    if (observer)
        observer->report(observer->data, phase, phase_clock() - start, text);
}

static void check_schedule_targets(Job *job, const Module *module)
{
    list_each (it, &module->schedules) {
        Name target = (*it)->target;
        if (target.text && !target_find(target.text, NULL))
            diag_warning(job, target.loc, "unknown-target",
                         "this schedule is never used: there is no target '%s'", target.text);
    }
}

SpecTexts spec_parse(Job *job, const ModuleSource *kernels, const ModuleSource *schedules,
                     const PhaseObserver *observer)
{
    double start = phase_clock();
    SpecTexts texts = {.name = kernels->name,
                       .defines = kernels->defines,
                       .define_count = kernels->define_count,
                       .observer = observer};
    texts.kernels = module_parse(job, kernels);
    texts.schedules = schedules ? module_parse(job, schedules) : texts.kernels;
    texts.schedules_name = schedules ? schedules->name : kernels->name;
    check_schedule_targets(job, texts.schedules);
    if (observer) {
        Text text = text_new(job);
        list_each (it, &texts.kernels->kernels)
            kernel_print(&text, *it);
        phase_report(observer, "parse", start, text_string(&text));
    }
    if (texts.kernels->kernels.count == 0)
        diag_abandon(job, STATUS_BAD_SPEC, "no-kernel", "%s holds no kernel", texts.name);
    return texts;
}

static const Kernel *find_kernel(Job *job, const SpecTexts *texts, const char *name)
{
    const Module *module = texts->kernels;
    Text names = text_new(job);
    list_each (it, &module->kernels) {
        if (name ? strcmp((*it)->name, name) == 0 : module->kernels.count == 1)
            return *it;
        text_printf(&names, "%s%s", names.length ? ", " : "", (*it)->name);
    }
    if (name)
        diag_error(job, NO_LOC, "unknown-kernel", "%s has no kernel '%s'", texts->name, name);
    else
        diag_error(job, NO_LOC, "ambiguous-kernel", "%s holds several kernels", texts->name);
    diag_help(job, "set the kernel option to one of: %s", names.chars);
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

// A define comes with its length, so that its text cannot pass for what follows it.
static const char *identity_of(Job *job, const SpecTexts *texts, const Kernel *kernel)
{
    Text identity = text_new(job);
    for (int i = 0; i < texts->define_count; i++)
        text_printf(&identity, "%zu %s\n", strlen(texts->defines[i]), texts->defines[i]);
    text_printf(&identity, "%s\n%s", kernel->name, kernel->loc.source->text);
    return identity.chars;
}

const Proof *spec_prove(Job *job, const SpecTexts *texts, const char *name)
{
    const Kernel *kernel = find_kernel(job, texts, name);
    double start = phase_clock();
    const Proof *proof = prove_kernel_once(job, kernel, identity_of(job, texts, kernel));
    phase_report(texts->observer, "prove", start, "");
    return proof;
}

static bool serves(const Schedule *schedule, const Target *target)
{
    const Target *named = target_find(schedule->target.text, NULL);
    return named && strcmp(named->name, target->name) == 0;
}

const Schedule *spec_find_schedule(Job *job, const SpecTexts *texts, const Kernel *kernel,
                                   const Target *target)
{
    const Schedule *general = NULL, *particular = NULL;
    list_each (it, &texts->schedules->schedules) {
        const Schedule *schedule = *it;
        if (strcmp(schedule->kernel.text, kernel->name) != 0 ||
            (schedule->target.text && !serves(schedule, target)))
            continue;
        const Schedule **slot = schedule->target.text ? &particular : &general;
        if (*slot) {
            diag_error(job, schedule->loc, "duplicate-schedule",
                       "kernel '%s' has two schedules for %s", kernel->name, target->name);
            diag_note(job, (*slot)->loc, "the other is here");
            job_abandon(job, STATUS_BAD_SPEC);
        }
        *slot = schedule;
    }
    return particular ? particular : general;
}

static _Noreturn void fail_without_schedule(Job *job, const SpecTexts *texts, const Kernel *kernel,
                                            const Target *target)
{
    diag_error(job, NO_LOC, "no-schedule", "%s holds no schedule for kernel '%s' on %s",
               texts->schedules_name, kernel->name, target->name);
    list_each (it, &texts->schedules->schedules)
        diag_note(job, (*it)->loc, "this one is for '%s' on %s", (*it)->kernel.text,
                  (*it)->target.text ? (*it)->target.text : "every target");
    diag_help(job, "start one with 'schedule %s on %s {'", kernel->name, target->name);
    job_abandon(job, STATUS_BAD_SPEC);
}

DeviceList spec_list_devices(Job *job)
{
    enum { MAX_DEVICES = 256 };
    DeviceList list = {job_array(job, DeviceInfo, MAX_DEVICES), .capacity = MAX_DEVICES};
    int count = device_list(job, list.items, list.capacity);
    list.count = count < list.capacity ? count : list.capacity;
    return list;
}

const Target *spec_find_target(Job *job, const char *name, const char *arch)
{
    if (!name && !arch)
        return device_find(job, NULL)->target;
    if (!name)
        name = target_find(NULL, arch) ? target_find(NULL, arch)->name : "cuda";
    const char *kind = job_format(job, "%.*s", (int)strcspn(name, ":"), name);
    const Target *target = target_find(kind, arch);
    if (!target_find(kind, NULL))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-target",
                     "there is no target '%s': the targets are c (or cpu), cuda, opencl, esimd and "
                     "fpga",
                     name);
    if (!target)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-arch",
                     "target %s has no architecture '%s': its usual one is %s", kind, arch,
                     target_find(kind, NULL)->arch);
    // The cpu has one target, which is not worth starting a GPU's driver for.
    const DeviceInfo *present = arch || target->dialect == DIALECT_C || target->is_standalone
                                    ? NULL
                                    : device_find(job, name);
    return present ? present->target : target;
}

const Spec *spec_new(Job *job, const SpecTexts *texts, const Proof *proof, const Target *target,
                     MathMode math)
{
    const Kernel *kernel = proof->kernel;
    Spec *spec =
        job_make(job, Spec, .kernel = kernel, .proof = proof, .usages = usage_find(job, kernel),
                 .target = target, .math = math, .observer = texts->observer);
    if (!target)
        return spec;
    const Schedule *schedule = spec_find_schedule(job, texts, kernel, target);
    if (!schedule && texts->schedules != texts->kernels)
        fail_without_schedule(job, texts, kernel, target);
    // A circuit can follow few of the schedules that are written for processors.
    if (schedule && !schedule->target.text && target->is_spatial &&
        texts->schedules == texts->kernels) {
        diag_warning(job, schedule->loc, "unused-schedule",
                     "this schedule is not used: one for an FPGA says 'on %s'", target->name);
        schedule = NULL;
    }
    double start = phase_clock();
    spec->planner = planner_new(job, kernel, schedule, target);
    if (!schedule)
        spec->identity = tuning_identity(job, kernel, texts->defines, texts->define_count);
    phase_report(spec->observer, "analyse", start, "");
    return spec;
}

Plan *spec_plan(Job *job, const Spec *spec, const Setting *setting)
{
    if (!spec->planner)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "no-target",
                     "the interpreter follows no schedule and has no code: choose another device");
    double start = phase_clock();
    Plan *plan = spec->identity ? tuning_find(job, spec, setting) : NULL;
    plan = plan ? plan : plan_complete(job, spec->planner, setting);
    phase_report(spec->observer, "schedule", start, plan->text);
    return plan;
}

void spec_check_plan(Job *job, const Spec *spec, Plan *plan, const Setting *setting)
{
    double start = phase_clock();
    plan_check(job, plan, setting);
    phase_report(spec->observer, "legality", start, "");
}

const char *spec_code_key(Job *job, const Plan *plan, const Setting *setting)
{
    Text key = text_new(job);
    list_each (it, &plan->kernel->parameters) {
        if (it->tensor) {
            Layout layout = setting_layout(setting, it->tensor);
            text_printf(&key, "%d %d %d %d;", layout.is_dense, layout.unit_dimension,
                        layout.has_extreme_stride, layout.align_bytes);
            const Tensor *output = map_get(&setting->overwritten, it->tensor);
            if (output)
                text_printf(&key, "%s;", output->name);
        }
    }
    text_append(&key, plan->text, strlen(plan->text));
    return key.chars;
}

Generated spec_generate(Job *job, const Spec *spec, const Plan *plan, const Setting *setting)
{
    double start = phase_clock();
    IrFunc *func = lower_plan(job, plan, setting);
    if (spec->observer) {
        Text text = text_new(job);
        ir_print(&text, func);
        phase_report(spec->observer, "lower", start, text_string(&text));
    }
    ir_run_passes(func, spec->observer);

    start = phase_clock();
    const char *source = emit_source(func);
    phase_report(spec->observer, PHASE_EMIT, start, source);
    return (Generated){func, source};
}
