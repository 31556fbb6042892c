// How each of schedule/mapping.h's mappings is lowered.

#pragma once

#include "lower/lowering.h"
#include "schedule/mapping.h"

// With the cursor in host code. `plan` is what the mapping's CompleteFunction returned.
typedef void LowerFunction(Lowering *l, const void *plan);

#define X(name, phrase) LowerFunction name##_lower;
MAPPINGS(X)
#undef X
