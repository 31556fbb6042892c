// What the same work-item of neighbouring groups does alike, and where its paths can part.
//
// A `local` variable counts as a value: the groups agree on it if they agree on every store to it.

#pragma once

#include "clc/flow.h"

typedef enum {
    AGREE,
    DIFFER_SMOOTHLY, // by sums and products of ids, so that most comparisons still come out alike
    DIFFER,
} Difference;

typedef struct {
    Blocks apart;      // the blocks that each group may run on its own, or none if they agree
    const Block *join; // where they all arrive afterwards
    bool is_bypassed;  // the groups never come to the block in step
} Parting;

typedef struct {
    Job *job;
    const Flow *flow;
    int dimension; // in which the groups are neighbours
    Map differences;
    Parting *partings; // at the end of each block
    bool all_locals_differ;
} Agreement;

// Of a kernel that calls nothing but primitives and intrinsics. NULL if groups that run in step
// could not keep their barriers, or might wait for each other.
Agreement *agreement_of(Job *job, const Flow *flow, int dimension);

Difference difference_of(const Agreement *agreement, LLVMValueRef value);
// Whether it is a call of that primitive for the dimension.
bool asks_in_dimension(LLVMValueRef value, const char *primitive, int dimension);
