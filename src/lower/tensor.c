// Lowers a contraction onto tensor cores.

#include "lower/tensor.h"

void lower_tensor_plan(Lowering *l, const TensorPlan *plan)
{
    (void)plan;
    diag_bug(l->job, "no lowering for a tensor plan");
}
