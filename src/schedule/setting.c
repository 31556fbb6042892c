// The layouts that a call's tensors have, and the counts that its sizes and constants give.

#include "schedule/setting.h"

#include "lang/expr.h"

double setting_count_elements(const Setting *setting, const Tensor *tensor)
{
    double count = 1;
    for (int d = 0; d < tensor->rank; d++) {
        Value extent;
        count *= expr_evaluate(tensor->shape[d], &setting->sizes, &extent) ? (double)extent.i : 1;
    }
    return count;
}

int64_t setting_fixed_trips(Job *job, const Setting *setting, const Loop *loop)
{
    Value trips;
    const Expr *length = expr_binary(job, OP_SUB, loop->end, loop->begin);
    return expr_evaluate(length, &setting->constants, &trips) && trips.i > 0 ? trips.i : 0;
}

Layout setting_layout(const Setting *setting, const Tensor *tensor)
{
    const Layout *given = map_get(&setting->layouts, tensor->home ?: tensor);
    // One bitstream must serve every call, so nothing about it may follow from a layout.
    if (given && setting->target->is_spatial && !setting->is_exported)
        return (Layout){.unit_dimension = -1,
                        .align_bytes = scalars[scalar_real(tensor->type.scalar)].bytes};
    if (given && !setting->target->is_standalone && !setting->target->is_spatial)
        return *given;
    return (Layout){.is_dense = true,
                    .unit_dimension = tensor->rank - 1,
                    .align_bytes = scalars[tensor->type.scalar].bytes};
}
