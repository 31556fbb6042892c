// The loop path, which runs any kernel.

#pragma once

#include "schedule/plan.h"

typedef struct Survey Survey;

struct LoopPlan {
    const Kernel *kernel;
    Tensors unfolded; // a copy of each recurrence variable, with a shape
    Exprs origins;    // MAX_RANK for each
};

const Survey *loop_plan_survey(Job *job, const Kernel *kernel, const Directives *directives);
void loop_plan_complete(Job *job, const Survey *survey, const Setting *setting, bool is_alone,
                        Directives *directives);
const LoopPlan *loop_plan_build(Job *job, const Kernel *kernel, const Directives *directives,
                                const Setting *setting);
