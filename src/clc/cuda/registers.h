// The registers that a kernel needs, before ptxas has been asked.

#pragma once

#include "clc/cuda/agreement.h"
#include "clc/passes.h"

// Or 0, if the variant does not know.
static inline uint32_t group_items(const Unit *unit)
{
    const uint32_t *size = unit->variant->local_size;
    return size[0] * size[1] * size[2];
}

// For a private variable, those of its contents.
int value_words(const Unit *unit, LLVMValueRef value);
// With an agreement, once that many groups are merged.
int peak_live_words(const Unit *unit, const Agreement *agreement, int groups);
