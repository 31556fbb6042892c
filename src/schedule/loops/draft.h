// A loop plan on its way, and the phases that make it, in their order.

#pragma once

#include "analysis/nest_model.h"
#include "schedule/loop_plan.h"

typedef struct {
    Job *job;
    const Target *target; // NULL in a survey, which serves every target
    MathMode math;
    const Directives *directives;

    Kernel kernel;    // with each reduction written out
    Map accumulators; // each such Tensor to its Accumulator
    Steps steps;
    NestModel *model;
    Dependences dependences;
    NestNode *root;
} Draft;

typedef struct {
    Op op;
    const char *let; // the name of the let that it is part of; NULL in an equation
} Accumulator;

// Sets `kernel` and `accumulators`.
void draft_expand(Draft *draft, const Kernel *written);
// Moves what reads a finished recurrence into its loops, so that it need not be stored.
void draft_sink(Draft *draft);
// Sets `steps`, with their loops as written.
void draft_collect(Draft *draft);
// Applies the directives to each step's levels.
void draft_arrange(Draft *draft);
// Fuses the steps into `root`, or refuses the schedule.
void draft_grow_tree(Draft *draft);
void draft_add_stages(Draft *draft);
// Gives each recurrence variable and accumulator a buffer, and each buffer its memory.
void draft_store(Draft *draft);

static inline bool same_name(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline const char *level_name(const Level *level)
{
    return level->axis->var->name;
}

static inline bool directive_applies(const Directive *directive, const Step *step)
{
    return !directive->nest.text || same_name(directive->nest.text, step->nest);
}

// The outermost level of that name, or -1.
int step_level_named(const Step *step, const char *name);

// Whether the terms of a step's reduction may be taken in any order.
bool step_commutes(const Draft *draft, const Step *step);

// For one copy of it; -1 if that depends on the sizes.
int64_t buffer_bytes(const Buffer *buffer);
