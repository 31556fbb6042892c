// Counts and numbers the tasks of a stationary recurrence.

#include "lower/stationary/task.h"

#include "lower/contraction.h"

static IrValue *count_tiles(Lowering *l, const StationaryPlan *plan, int axis)
{
    const StationaryAxis *a = &plan->s->axes[axis];
    if (a->is_coupled || !a->range.end)
        return ir_index(l->b, 1);
    IrValue *extent = ir_binary_int(l->b, OP_MAX, lower_expr(l, a->range.end), 1);
    return ir_quotient_up(l->b, extent, ir_index(l->b, stationary_tile(plan, axis)));
}

// How many problems a task takes along a loop of the batch.
static int count_abreast(const StationaryPlan *plan, int loop)
{
    return plan->is_abreast && loop == plan->s->batch.count - 1 ? plan->groups : 1;
}

Tasks tasks_count(Lowering *l, const StationaryPlan *plan)
{
    const Loops *batch = &plan->s->batch;
    Tasks tasks = {ir_index(l->b, 1), job_array(l->job, IrValue *, batch->count + AXES)};
    for (int n = 0; n < batch->count + AXES; n++) {
        if (n < batch->count) {
            const Loop *loop = &batch->items[n];
            IrValue *extent = lower_expr(l, index_minus(l->job, loop->end, loop->begin));
            tasks.counts[n] = ir_quotient_up(l->b, ir_binary_int(l->b, OP_MAX, extent, 0),
                                             ir_index(l->b, count_abreast(plan, n)));
        } else {
            tasks.counts[n] = count_tiles(l, plan, n - batch->count);
        }
        tasks.total = ir_mul(l->b, tasks.total, tasks.counts[n]);
    }
    return tasks;
}

void tasks_bind(Lowering *l, const StationaryPlan *plan, const Tasks *tasks, IrValue *task,
                IrValue *origins[AXES])
{
    IrBuilder *b = l->b;
    int depth = plan->s->batch.count;
    IrValue **indices = job_array(l->job, IrValue *, depth + AXES);
    lower_unflatten(l, ir_convert(b, SCALAR_U32, task), tasks->counts, depth + AXES, indices);
    for (int n = 0; n < depth; n++) {
        const Loop *loop = &plan->s->batch.items[n];
        IrValue *offset = ir_binary_int(b, OP_MUL, indices[n], count_abreast(plan, n));
        lower_bind(l, loop->index, ir_add(b, lower_expr(l, loop->begin), offset));
    }
    for (int axis = 0; axis < AXES; axis++)
        origins[axis] =
            ir_binary_int(b, OP_MUL, indices[depth + axis], stationary_tile(plan, axis));
}
