// The loop path, which runs any kernel under any legal schedule. Its phases are in loops/.

#pragma once

#include "analysis/nest.h"
#include "schedule/plan.h"

struct LoopPlan {
    const char *name;
    const NestNode *root;
};

// What automatic choices rest on: the dependences, under the user's directives.
typedef struct Survey Survey;
const Survey *loop_plan_survey(Job *job, const Kernel *kernel, const Directives *directives);

// Adds to the user's directives what they leave out. Unless the part is the kernel's only one,
// each then names its nest.
void loop_plan_complete(Job *job, const Survey *survey, const Setting *setting, bool is_alone,
                        Directives *directives);

// Abandons the job if the directives are not legal.
const LoopPlan *loop_plan_build(Job *job, const Kernel *kernel, const Directives *directives,
                                const Setting *setting);
