// What the shape of an operand's expression allows: its type, its windows and its memory order.

#pragma once

#include "schedule/tensor_plan.h"

// Takes the conversions that only widen off both operands, and returns the format that multiplies
// what is left exactly; NULL if there is none.
const CoreFormat *operand_find_format(Job *job, const Contraction *contraction,
                                      const Expr *values[2]);

// Needs the plan's depth boxes.
Gather operand_gather(Job *job, const TensorPlan *plan, Side side, const Setting *setting);

// The best way to feed the operand without packing it, given the plan's boxes and the operand's
// `gather`. Sets its `direct`.
Feed operand_find_feed(TensorPlan *plan, Side side, const Setting *setting);

// The best way to store the results, given the plan's boxes.
Stores operand_find_stores(const TensorPlan *plan, const Setting *setting);

// A window's depth loop can only be taken one iteration at a time. With `all_windows` those whose
// box is larger are kept too, which serves to visit each element once, but not to make lines.
Packing operand_packing(Job *job, const TensorPlan *plan, Side side, const Setting *setting,
                        bool all_windows);
