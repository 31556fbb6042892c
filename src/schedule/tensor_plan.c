// Chooses how a contraction runs on tensor cores.

#include "schedule/tensor_plan.h"

const TensorPlan *tensor_plan_complete(Job *job, const Contraction *contraction,
                                       const Setting *setting, Directives *directives,
                                       const char **why_not)
{
    (void)job, (void)contraction, (void)setting, (void)directives;
    *why_not = "no design is built for them yet";
    return NULL;
}
