// What the libFuzzer targets share. scripts/fuzz builds and runs them.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void insist(bool holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        abort();
    }
}

// Any input must either be taken, or be refused as the user's mistake, with a reason.
static inline int try_input(void (*work)(Job *job, void *input), const uint8_t *data, size_t size)
{
    Job *job = job_new();
    Status status = job_run(job, work, &(Bytes){(char *)data, size});
    bool is_refusal = status == STATUS_BAD_SPEC || status == STATUS_BAD_ARGUMENT;
    insist(status == STATUS_OK || (is_refusal && strstr(job_messages(job), "error: ")),
           job_messages(job));
    job_free(job);
    return 0;
}
