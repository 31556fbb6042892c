// From a checked plan to the IR.

#pragma once

#include "ir/ir.h"
#include "schedule/plan.h"

// The function checks the inputs' declared ranges, then runs each part.
IrFunc *lower_plan(Job *job, const Plan *plan, const Setting *setting);
