// Merging work-groups into one block of threads.

#pragma once

#include "clc/cuda/agreement.h"
#include "clc/passes.h"

enum { MOST_GROUPS = 8 };

// The entry names a `local` variable only as the operand of an instruction. Its variant has a local
// size, a zero offset, a small range and one grid.
void merge_groups(Unit *unit, const Agreement *agreement, int count);
