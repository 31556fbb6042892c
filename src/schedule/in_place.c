// What each mapping does to its outputs.

#include "schedule/in_place.h"

#include "schedule/sweep_plan.h"

// A stage is drained by boxes, not by the equations that filled it.
static bool stages_results(const Directives *directives)
{
    list_each (directive, directives)
        if (directive->kind == DIRECTIVE_WRITE)
            return true;
    return false;
}

static bool transposes(const SweepPlans *plans)
{
    list_each (sweep, &plans->sweeps)
        if ((*sweep)->panel)
            return true;
    return false;
}

// The mappings of recurrences may keep their state in an output, or repair it afterwards.
static bool stores_once(const PartPlan *part)
{
    if (!part->mapping_plan)
        return !stages_results(&part->directives);
    switch (part->mapping) {
    case MAPPING_tiles:
    case MAPPING_tensor: return true;
    case MAPPING_sweep: return !transposes(part->mapping_plan);
    default: return false;
    }
}

static bool has_parameter(const Kernel *kernel, const Tensor *tensor)
{
    list_each (parameter, &kernel->parameters)
        if (parameter->tensor == tensor)
            return true;
    return false;
}

bool plan_stores_once(const Plan *plan, const Tensor *output)
{
    if (plan->portions || plan->rounds) // Portions may overlap, and rounds write under other names.
        return false;
    list_each (part, &plan->parts)
        if (has_parameter(part->part.kernel, output) && !stores_once(part))
            return false;
    return true;
}
