// How a kernel uses its parameters, as far as that matters to the checks and the choice of code
// at a call.

#pragma once

#include "lang/kernel.h"

typedef struct {
    bool is_size;     // a scalar that serves as a size or an index
    bool shapes_call; // a scalar that the checks or the schedule of a call may depend on
    bool has_views;   // a tensor that is accessed as vectors
} Usage;

// One for each parameter.
const Usage *usage_find(Job *job, const Kernel *kernel);
