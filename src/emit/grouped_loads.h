// Before version 14, GCC may vectorise conditional loads of neighbours, such as the parts of a
// complex number, and leave out their permutation (its bug 114375). This finds the loops at risk.

#pragma once

#include "ir/ir.h"

typedef enum {
    GROUPS_NONE,
    GROUPS_PLAIN, // which are safe unless the compiler moves them under a condition
    GROUPS_GUARDED,
} LoadGroups;

// Of several loads from one buffer that do not move along it an element at a time.
LoadGroups loop_load_groups(Job *job, const IrValue *loop);
