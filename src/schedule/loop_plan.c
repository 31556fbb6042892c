// The loop path, as written: one thread, and whole recurrence variables.

#include "schedule/loop_plan.h"

#include "analysis/export.h"
#include "lang/expr.h"

const Survey *loop_plan_survey(Job *job, const Kernel *kernel, const Directives *directives)
{
    (void)job, (void)kernel, (void)directives;
    return NULL;
}

void loop_plan_complete(Job *job, const Survey *survey, const Setting *setting, bool is_alone,
                        Directives *directives)
{
    (void)job, (void)survey, (void)setting, (void)is_alone, (void)directives;
}

const LoopPlan *loop_plan_build(Job *job, const Kernel *kernel, const Directives *directives,
                                const Setting *setting)
{
    (void)directives, (void)setting;
    LoopPlan *plan = job_make(job, LoopPlan, .kernel = kernel);
    Model *model = model_new(job, kernel);
    Exporter *exporter = exporter_new(model);
    list_each (it, &kernel->recurrences) {
        Tensor *whole = job_copy(job, *it, sizeof **it);
        isl_set *all = NULL;
        list_each (statement, &model->statements) {
            const ModelAccess *write = (*statement)->write;
            if (write && write->expr->tensor == *it) {
                isl_set *some = isl_map_range(isl_map_copy(write->relation));
                all = pool_keep(model->pool, all ? isl_set_union(isl_set_copy(all), some) : some);
            }
        }
        for (int d = 0; d < MAX_RANK; d++) {
            Span span = {expr_index(job, 0), expr_index(job, 0)};
            if (all && d < whole->rank)
                span = export_span(exporter, all, d, model->context);
            whole->shape[d] = expr_binary(job, OP_SUB, span.end, span.begin);
            list_push(job, &plan->origins, span.begin);
        }
        list_push(job, &plan->unfolded, whole);
    }
    return plan;
}
