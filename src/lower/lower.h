// From a checked plan to the IR.

#pragma once

#include "lower/lowering.h"
#include "schedule/plan.h"

// The function checks the inputs' declared ranges, then runs each part.
IrFunc *lower_plan(Job *job, const Plan *plan, const Setting *setting);

// For host code that is printed: ends the call unless a condition on sizes and scalars holds. The
// message is `claim` and then the condition.
void lower_require(Lowering *l, const Expr *condition, IrAsker asker, const char *claim);

// Whether an input of the declared type, converted to an index, is outside its range.
IrValue *lower_is_outside(Lowering *l, IrValue *index, Scalar declared, Range range);
