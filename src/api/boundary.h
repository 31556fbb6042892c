// The boundary between the host program and the library's jobs.

#pragma once

#include <stdatomic.h>

#include "api/runner.h"

struct SxDevice {
    Job *job;
    const Place *place;
    atomic_int references; // the user's, and one for each kernel
};

// As job_run, in the C locale, whatever the host has chosen.
Status boundary_job_run(Job *job, void (*work)(Job *job, void *data), void *data);

SxStatus boundary_report(Status status, const char *messages, SxError *error);

// Runs `work` in a new job. If `keeps_job` and it succeeds, `work` has taken the job over.
SxStatus boundary_run(void (*work)(Job *job, void *data), void *data, bool keeps_job,
                      SxError *error);

void boundary_require(Job *job, const void *pointer, const char *name);
