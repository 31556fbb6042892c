// Orders the steps of a kernel into groups, each of which becomes a part.

#pragma once

#include "analysis/part_sum.h"

typedef struct {
    const Work *sum; // NULL for a group of other work
    Works works;     // those that no other group holds, with the sum's
    Works helpers;   // those that only the sum's exact form reads; other groups may repeat them
    Steps epilogue;  // the group's works as equations over the sum's box, which read it there alone
    Tensors inputs;  // what it reads and does not define
} Group;

typedef LIST(Group) Groups;

Groups groups_form(Extraction *x);
