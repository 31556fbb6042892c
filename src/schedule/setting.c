// The layouts that a call's tensors have.

#include "schedule/setting.h"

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
