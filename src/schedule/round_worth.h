// Whether a recurrence is faster a round at a time than whole.

#pragma once

#include "schedule/plan.h"

// The round that stands for all of a stretch's when sizes are weighed.
const Expr *stretch_middle(Job *job, const Stretch *stretch);

// Whether a part of the whole has a design that is slow on large reductions.
bool rounds_may_beat(Job *job, const PartPlan *part, const Target *target);

// Whether such a part has rounds with a large reduction.
bool rounds_are_large(Job *job, const Rounds *rounds, const Plan *whole, const Setting *setting);

// Whether every such reduction has found a mapping.
bool rounds_are_mapped(Job *job, const Plan *plan, const Setting *setting);
