// A task is one tile of one problem of the batch, or of several that run abreast.

#pragma once

#include "lower/lowering.h"
#include "schedule/stationary_plan.h"

typedef struct {
    IrValue *total;
    IrValue **counts; // along each loop of the batch, and then along each axis
} Tasks;

Tasks tasks_count(Lowering *l, const StationaryPlan *plan);

// Binds the batch's indices for a task, and gives the origins of its tile.
void tasks_bind(Lowering *l, const StationaryPlan *plan, const Tasks *tasks, IrValue *task,
                IrValue *origins[AXES]);
