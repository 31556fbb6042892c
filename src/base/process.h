// Child processes. No shell is involved, so an argument is never more than text.

#pragma once

#include "base/job.h"

// Where a program is, searching PATH as a shell would. NULL if there is none to run.
const char *process_find(Job *job, const char *name);

typedef struct {
    const char *failure; // how it ended, such as "exited with status 1"; NULL for success
    const char *output;  // its standard output and standard error
} ProcessResult;

// Runs the program that arguments[0] names, and waits for it. `arguments` ends with NULL.
ProcessResult process_run(Job *job, const char *const *arguments);
