// The sizes that a plan's code is right for.
//
// The library plans again for each new size, and a mapping then turns down what it cannot do. Code
// that runs without the library has to ask for itself, so whatever a mapping takes for granted
// about sizes is stated here too. So does code that is planned for one portion or round, and runs
// for all.

#pragma once

#include "schedule/plan.h"

// Conditions on sizes and scalars that all hold where the plan was made. Most plans have none.
Exprs plan_limits(Job *job, const Plan *plan, const Target *target);

// Those of a part that a mapping has taken, for all of its portions or rounds.
Exprs part_limits(Job *job, const Portions *portions, const PartPlan *part, const Target *target);

bool limits_hold(const Exprs *limits, const Map *sizes);
