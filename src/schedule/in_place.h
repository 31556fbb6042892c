// Whether a plan can run with an output in the memory of an input.

#pragma once

#include "schedule/plan.h"

// For a pair that `kernel_updates` accepts. False where the code might store an element of the
// output more than once, and so read its own result for the input.
bool plan_runs_in_place(Job *job, const Plan *plan, const Tensor *input, const Tensor *output);
