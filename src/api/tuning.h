// What `systolix tune` has found: a schedule for a kernel, a kind of device and a class of sizes.
//
// Each is a plain .ure file, whose name is a hash of all that. The hash takes only what the user
// wrote and chose, so a later release finds the same file.

#pragma once

#include "api/spec.h"

// What a kernel's results are filed under: its text without blanks and comments, and its defines.
const char *tuning_identity(Job *job, const Kernel *kernel, const char *const *defines,
                            int define_count);

// NULL if the user has no folder for them.
const char *tuning_path(Job *job, const Spec *spec, const Setting *setting);

// The plan for a schedule's text, which has yet to go through plan_check.
Plan *tuning_plan(Job *job, const Spec *spec, const Setting *setting, const char *name,
                  const char *text);

// NULL if nothing is stored. What no longer applies gives a warning, and NULL too.
Plan *tuning_find(Job *job, const Spec *spec, const Setting *setting);

void tuning_store(Job *job, const Spec *spec, const Setting *setting, const char *text);
