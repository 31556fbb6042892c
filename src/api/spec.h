// Drives the compiler's phases: from text to a proved kernel with its schedule and target, and
// from there to a plan and to source.

#pragma once

#include "analysis/prove.h"
#include "api/usage.h"
#include "device/device.h"
#include "ir/ir.h"
#include "lang/module.h"
#include "schedule/plan.h"

// A kernel's text and, if it was given one, a separate text of schedules.
typedef struct {
    const Module *kernels, *schedules; // the same module if there is one text
    const char *name, *schedules_name;
    const char *const *defines;
    int define_count;
    const PhaseObserver *observer; // may be NULL
} SpecTexts;

// `schedules` and `observer` may be NULL.
SpecTexts spec_parse(Job *job, const ModuleSource *kernels, const ModuleSource *schedules,
                     const PhaseObserver *observer);

// Finds a kernel and proves it. A NULL name stands for the only one.
const Proof *spec_prove(Job *job, const SpecTexts *texts, const char *name);

// The schedule for this target, else the one for every target, else NULL.
const Schedule *spec_find_schedule(Job *job, const SpecTexts *texts, const Kernel *kernel,
                                   const Target *target);

// The devices present, fastest first.
typedef LIST(DeviceInfo) DeviceList;
DeviceList spec_list_devices(Job *job);

// The target that a target's or a device's name stands for, whether or not such a device is
// present. A NULL `name` or `arch` follows the fastest device that fits.
const Target *spec_find_target(Job *job, const char *name, const char *arch);

// Never changes once it is made.
typedef struct {
    const Kernel *kernel;
    const Proof *proof;
    const Usage *usages; // one for each parameter
    const Target *target;
    MathMode math;
    const Planner *planner; // NULL without a target
    const char *identity;   // for tuning.h; NULL unless the schedule is automatic
    const PhaseObserver *observer;
} Spec;

// `target` is NULL for a kernel that is only interpreted.
const Spec *spec_new(Job *job, const SpecTexts *texts, const Proof *proof, const Target *target,
                     MathMode math);

typedef struct {
    IrFunc *func;
    const char *source;
} Generated;

// The three steps from a call's setting to its code. Only the first is quick.
Plan *spec_plan(Job *job, const Spec *spec, const Setting *setting);
void spec_check_plan(Job *job, const Spec *spec, Plan *plan, const Setting *setting);
Generated spec_generate(Job *job, const Spec *spec, const Plan *plan, const Setting *setting);

// All that the code depends on, beside the spec.
const char *spec_code_key(Job *job, const Plan *plan, const Setting *setting);

// The phase whose text is the source.
#define PHASE_EMIT "emit"

// Reports a phase that began when phase_clock gave `start`.
void phase_report(const PhaseObserver *observer, const char *phase, double start, const char *text);
