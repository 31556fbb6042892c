// From what the user's schedule says, which may be nothing, to a complete and legal one.

#pragma once

#include "analysis/portion.h"
#include "analysis/round.h"
#include "schedule/mapping.h"
#include "schedule/spatial/estimate.h"

typedef struct TensorPlan TensorPlan; // a contraction on tensor cores
typedef struct LoopPlan LoopPlan;     // any kernel, as loops

typedef struct {
    Part part;
    const Stretch *stretch; // that it belongs to, if the kernel runs in rounds
    Directives directives;
    MappingId mapping;
    const void *mapping_plan;  // NULL if the part runs as loops
    const LoopPlan *loop_plan; // set by plan_check, where no mapping took the part
} PartPlan;

// What is worth working out once for a kernel, such as its parts and which loops are parallel.
typedef struct Planner Planner;

typedef struct {
    const Planner *planner;
    const Kernel *kernel;
    Tensors intermediates;
    LIST(PartPlan) parts;
    const Portions *portions; // NULL unless the parts run once for each
    const Rounds *rounds;     // NULL unless they are those of its stretches
    Map constants;            // as in a Setting
    // The complete schedule, with comments. With the target, the math mode and the layouts, it
    // determines the code; passed back as the user's schedule, it gives itself.
    const char *text;
} Plan;

const Planner *planner_new(Job *job, const Kernel *kernel, const Schedule *user_schedule,
                           const Target *target);

// Fills in what the user left out. Runs for every new size, so it is quick, and it changes nothing
// in the planner, which threads share.
Plan *plan_complete(Job *job, const Planner *planner, const Setting *setting);

Estimate plan_estimate(const Plan *plan); // for a spatial target

// The sum of its parts' prices, which compares only with that of a plan with the same mappings. See
// PriceFunction.
double plan_price(Job *job, const Plan *plan, const Setting *setting);

// The plan's text, after what a model says of it at these sizes.
const char *plan_explain(Job *job, const Plan *plan, const Target *target);

// Proves the plan legal, or abandons the job naming the dependence that it breaks.
void plan_check(Job *job, Plan *plan, const Setting *setting);
