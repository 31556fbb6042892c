// The registers that a kernel needs, before ptxas has been asked.

#pragma once

#include "clc/cuda/agreement.h"
#include "clc/passes.h"

// For a private variable, those of its contents.
int value_words(const Unit *unit, LLVMValueRef value);
// With an agreement, once that many groups are merged.
int peak_live_words(const Unit *unit, const Agreement *agreement, int groups);
