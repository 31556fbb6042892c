// The launches that go before a plan's parts.

#pragma once

#include "lower/lowering.h"
#include "schedule/plan.h"

void lower_inputs(Lowering *l, const Plan *plan);
