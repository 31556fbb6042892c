// A pool of helper processes. Each takes one request at a time, so threads that build at once get
// one each.

#pragma once

#include <stdatomic.h>

#include "base/file.h"

enum { MAX_IDLE_HELPERS = 8 };

// It has no lock, which a fork could leave held. Zeroed but for its path, it is empty.
typedef struct {
    char *path; // of the executable
    _Atomic(struct Helper *) idle[MAX_IDLE_HELPERS];
} Helpers;

// Starts one unless one is idle.
void helpers_prepare(Helpers *helpers);
void helpers_stop(Helpers *helpers);

// Abandons the job if no helper starts, or if it dies before it has replied.
Bytes helpers_ask(Job *job, Helpers *helpers, Bytes request);
