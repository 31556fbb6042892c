// How a contraction runs on tensor cores.

#pragma once

#include "schedule/plan.h"

// Reads the directives as a tensor-core design and adds what they leave out. Where the part cannot
// run that way, or they ask for something else, it leaves them as they were and returns NULL, with
// `*why_not` set to a phrase for `explain`.
const TensorPlan *tensor_plan_complete(Job *job, const Contraction *contraction,
                                       const Setting *setting, Directives *directives,
                                       const char **why_not);
