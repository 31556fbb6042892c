// Lowers a kernel as it is written, on one thread.

#include "lower/loops.h"

void lower_loop_plan(Lowering *l, const LoopPlan *plan)
{
    for (int t = 0; t < plan->unfolded.count; t++) {
        const Tensor *whole = plan->unfolded.items[t];
        Placement *placement = job_array(l->job, Placement, 1);
        IrValue *count = ir_index(l->b, 1), *origin = ir_index(l->b, 0);
        for (int d = whole->rank - 1; d >= 0; d--) {
            placement->strides[d] = count;
            IrValue *first = lower_expr(l, plan->origins.items[t * MAX_RANK + d]);
            origin = ir_add(l->b, origin, ir_mul(l->b, first, count));
            count =
                ir_mul(l->b, count, ir_binary_int(l->b, OP_MAX, lower_expr(l, whole->shape[d]), 0));
        }
        placement->buffer =
            ir_view(l->b, ir_workspace(l->b, whole->name, whole->type, count),
                    ir_binary_int(l->b, OP_MUL, origin, -type_bytes(whole->type)), whole->type);
        map_put(l->job, &l->placements, plan->kernel->recurrences.items[t], placement);
    }
    lower_begin_launch(l, plan->kernel->name, ir_index(l->b, 1), (IrLaunch){.threads = 1});
    list_each (stmt, &plan->kernel->body)
        lower_stmt(l, *stmt);
    ir_end(l->b);
    list_each (stmt, &plan->kernel->body)
        if ((*stmt)->kind == STMT_LET)
            lower_bind(l, (*stmt)->var, NULL);
}
