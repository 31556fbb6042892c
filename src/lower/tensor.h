// Lowers a contraction onto tensor cores.

#pragma once

#include "lower/mapping.h"
#include "schedule/plan.h"

// With the cursor in host code.
void lower_tensor_plan(Lowering *l, const TensorPlan *plan);
