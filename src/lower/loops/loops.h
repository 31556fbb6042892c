// Lowers the loop path's plan.

#pragma once

#include "lower/lowering.h"
#include "schedule/plan.h"

// With the cursor in host code.
void lower_loop_plan(Lowering *l, const LoopPlan *plan);
