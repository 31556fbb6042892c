// The front end: from the text of a .ure file to its kernels and schedules.

#pragma once

#include "lang/directive.h"
#include "lang/kernel.h"

typedef struct {
    LIST(const Kernel *) kernels;
    LIST(const Schedule *) schedules;
} Module;

typedef struct {
    const char *name; // for diagnostics
    const char *text; // as the user saved it; copied
    size_t text_bytes;
    const char *const *defines; // each "NAME=VALUE", overriding a const or a type
    int define_count;
} ModuleSource;

// Abandons the job at the first mistake.
const Module *module_parse(Job *job, const ModuleSource *source);
