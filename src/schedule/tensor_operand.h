// What the shape of an operand's expression allows: its type, its windows and its memory order.

#pragma once

#include "schedule/tensor_plan.h"

// Takes the conversions that only widen off both operands, and returns the format that multiplies
// what is left exactly; NULL if there is none.
const CoreFormat *operand_find_format(Job *job, const Contraction *contraction,
                                      const Expr *values[2]);

// Whether the copy engine can read the operand in place, with the plan's boxes.
bool operand_find_direct(const TensorPlan *plan, Side side, const Setting *setting,
                         DirectAccess *direct);

// A window's depth loop can only be taken one iteration at a time. With `all_windows` those whose
// box is larger are kept too, which serves to visit each element once, but not to make lines.
Packing operand_packing(Job *job, const TensorPlan *plan, Side side, const Setting *setting,
                        bool all_windows);
