// A result that is worked out once, when a thread first needs it.

#pragma once

#include "base/job.h"

typedef struct Lazy Lazy;
typedef const void *LazyFunction(Job *job, const void *input);

// The job owns the result too, and `input` must last as long.
Lazy *lazy_new(Job *job, LazyFunction *work, const void *input);

// If the work fails, `job` is abandoned with its messages, and the next call tries again.
const void *lazy_get(Job *job, Lazy *lazy);
