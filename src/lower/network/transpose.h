// Gives a CPU's vectors other lanes between two passes.

#pragma once

#include "ir/builder.h"
#include "schedule/network_plan.h"

// Turns a buffer from the layout in which the pass leaves it into the one in which it is handed on.
void transpose_vectors(IrBuilder *b, const NetworkPlan *plan, const NetworkPass *pass,
                       IrValue *buffer);
