// Finds the known name that an unknown one was probably meant to be.

#pragma once

#include "base/job.h"

typedef struct {
    const char *wanted;
    const char *best; // NULL while nothing offered is close
    int distance;
} Spelling;

// Of equally close names, the first one offered wins.
void spelling_offer(Spelling *spelling, const char *candidate);

// "did you mean 'BEST'?", or `otherwise`.
const char *spelling_advice(Job *job, const Spelling *spelling, const char *otherwise);
