// Picks what a schedule leaves open in a tensor-core design.

#pragma once

#include "schedule/tensor_plan.h"

// What the user has settled. The values themselves are in the plan, where an open box or FIFO
// depth is 0.
typedef struct {
    bool has_stream[2]; // by Side
    bool has_dram[2];
    bool has_blocks;
} Wishes;

typedef struct {
    const char *reason; // NULL if all is well
    bool is_too_large;  // the design is one for tensor cores, but the processor cannot hold it
} Obstacle;

typedef struct {
    TensorPlan plan;
    double cycles;     // infinite until a plan is found
    Obstacle obstacle; // that the last one tried met
} Choice;

// Replaces `best` by each way of completing the plan that has a lower modelled time.
void tensor_choose(Job *job, const TensorPlan *plan, const Wishes *wishes, const Setting *setting,
                   Choice *best);
