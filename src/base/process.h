// Child processes. No shell is involved, so an argument is never more than text.

#pragma once

#include <sys/types.h>

#include "base/job.h"

// Where a program is, searching PATH as a shell would. NULL if there is none to run.
const char *process_find(Job *job, const char *name);

typedef struct {
    const char *failure; // how it ended, such as "exited with status 1"; NULL for success
    const char *output;  // its standard output and standard error
} ProcessResult;

// Runs the program that arguments[0] names, and waits for it. `arguments` ends with NULL.
ProcessResult process_run(Job *job, const char *const *arguments);

// Starts a program with these standard streams, of which -1 is /dev/null. It inherits no other
// descriptor, nor the signals that the host blocks or ignores. Returns 0 or an errno.
int process_start(const char *const *arguments, int input, int output, int errors, pid_t *child);
// The same, but the program is no child of the host's, so none of the host's waits can find it.
int process_start_detached(const char *const *arguments, int input, int output, int errors);
// How it ended, as in ProcessResult.
const char *process_wait(Job *job, pid_t child);
