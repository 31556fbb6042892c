// A scheduled part as the array that it describes: its elements, and the links between them.

#pragma once

#include "schedule/plan.h"

typedef struct {
    const char *name; // a loop, or a sum of loops
    int64_t extent;   // 0 if it follows the sizes
} ArrayAxis;

typedef struct {
    const char *tensor; // whose values travel, or "sum"
    int64_t step[2];    // from one element to the next; both 0 if they stay
    int64_t delay;      // in steps of the innermost time; 0 for a broadcast
} Link;

typedef struct {
    ArrayAxis axes[2];
    int axis_count;
    LIST(Link) links;
} Sketch;

// The elements are the `space` loops, or failing that the `threads` and `vector` ones. More than
// two are folded onto two axes.
Sketch sketch_array(Job *job, const PartPlan *plan);
