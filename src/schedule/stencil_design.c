// What follows from the numbers of a stencil's design.

#include "schedule/stencil_plan.h"

bool stencil_is_tiled(const Stencil *stencil, int axis)
{
    return stencil->axes[axis].reach > 0 || axis == stencil->axis_count - 1;
}

int stencil_count_tiled(const Stencil *stencil)
{
    int count = 0;
    for (int a = 0; a < stencil->axis_count; a++)
        count += stencil_is_tiled(stencil, a);
    return count;
}

int stencil_lookahead(const Stencil *stencil)
{
    return stencil_count_tiled(stencil) == 1 ? 8 : 2;
}

static int product_of(const int *factors, int count)
{
    int product = 1;
    for (int n = 0; n < count; n++)
        product *= factors[n];
    return product;
}

int stencil_threads(const StencilPlan *plan)
{
    return product_of(plan->threads, plan->stencil->axis_count);
}

int stencil_cells(const StencilPlan *plan)
{
    return product_of(plan->cells, plan->stencil->axis_count);
}

int stencil_chunk(const StencilPlan *plan)
{
    int cells = plan->cells[plan->stencil->axis_count - 1];
    return cells % 4 == 0 ? 4 : cells % 2 == 0 ? 2 : 1;
}

bool stencil_shuffles(const StencilPlan *plan, const Target *target)
{
    return target->warp_lanes % plan->threads[plan->stencil->axis_count - 1] == 0 &&
           stencil_threads(plan) % target->warp_lanes == 0;
}

bool stencil_shares(const StencilPlan *plan, const Target *target, const Tap *tap)
{
    int axis_count = plan->stencil->axis_count - stencil_shuffles(plan, target);
    for (int a = 0; a < axis_count; a++)
        if (tap->offsets[a] != 0 && plan->threads[a] > 1)
            return true;
    return false;
}

int march_unrolling(const StencilPlan *plan)
{
    return stencil_count_tiled(plan->stencil) == 2 ? 3 : 2;
}

int pipeline_age(Pipeline *pipeline, const StencilPlan *plan, const Tap *tap, int step, int field)
{
    return pipeline_stage(pipeline, step, field)->delay - tap->offsets[plan->march_axis] -
           pipeline_stage(pipeline, step - tap->lag, tap->field)->delay;
}

typedef enum { AS_EARLY_AS_CAN_BE, LOADS_AS_LATE, WINDOWS, PHASE_COUNT } Phase;

// A row that passes through shared memory is published a turn before it is read, so that one
// barrier serves all the stages.
static void fit_tap(Pipeline *pipeline, const StencilPlan *plan, const Tap *tap, int step,
                    int field, Phase phase, bool is_shared)
{
    MarchStage *reader = pipeline_stage(pipeline, step, field);
    MarchStage *source = pipeline_stage(pipeline, step - tap->lag, tap->field);
    int age = pipeline_age(pipeline, plan, tap, step, field), slack = age - is_shared;
    if (phase == AS_EARLY_AS_CAN_BE && slack < 0)
        reader->delay -= slack;
    if (phase == LOADS_AS_LATE && step < tap->lag && (!source->is_read || slack < 0))
        source->delay += slack;
    if (phase == WINDOWS && age > source->window)
        source->window = age;
    source->is_read |= phase == LOADS_AS_LATE;
}

void pipeline_build(Pipeline *pipeline, const StencilPlan *plan, const Target *target)
{
    const Stencil *stencil = plan->stencil;
    memset(pipeline, 0, sizeof *pipeline);
    for (Phase phase = 0; phase < PHASE_COUNT; phase++)
        for (int step = 0; step < plan->steps; step++)
            for (int f = 0; f < stencil->field_count; f++)
                list_each (tap, &stencil->border.taps)
                    if (tap->readers >> f & 1)
                        fit_tap(pipeline, plan, tap, step, f, phase,
                                stencil_shares(plan, target, tap));
    for (int step = -MAX_LAG; step < plan->steps; step++) {
        for (int f = 0; f < stencil->field_count; f++) {
            int delay = pipeline_stage(pipeline, step, f)->delay;
            pipeline->most_delay = delay > pipeline->most_delay ? delay : pipeline->most_delay;
        }
    }
}
