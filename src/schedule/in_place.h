// Whether a plan can run with an output in the memory of an input.

#pragma once

#include "schedule/plan.h"

// False where the code might store an element of the output more than once. In place, it would then
// read its own result for the input.
bool plan_stores_once(const Plan *plan, const Tensor *output);
