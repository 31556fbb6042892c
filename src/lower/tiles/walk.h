// How a core goes through part of a side without dividing at each iteration: by runs of its
// innermost loop, which it takes a vector at a time, or by a table.

#pragma once

#include "lower/tiles/tiling.h"

typedef struct {
    Side side;
    IrValue *position;                        // of the run within the span
    IrValue *first, *length;                  // of the innermost loop's iterations
    IrValue *counters[MAX_CONTRACTION_LOOPS]; // variables, for the other loops
} Run;

// What is built between these two runs for each run, with the side's outer loops bound.
Run run_begin(const Tiling *t, Side side, Span span);
void run_end(const Tiling *t, const Run *run);

// Builds the work on one iteration, which is bound and has this position within the span.
// Where `is_real` is given, it is only to be read if that holds.
typedef void LaneFunction(const Tiling *t, IrValue *position, IrValue *is_real, void *data);

// Goes through a run as loops over the lanes of one vector, which the target's compiler makes into
// vector instructions, with masks for a vector that is not wholly within `real`.
void run_each_lane(const Tiling *t, const Run *run, Span real, LaneFunction *function, void *data);

// The indices of each iteration in a span.
typedef struct {
    Side side;
    Span span;
    IrValue *indices[MAX_CONTRACTION_LOOPS]; // buffers, unless the side has one loop
} Places;

Places places_new(const Tiling *t, Side side, Span span, int capacity);
void places_bind(const Tiling *t, const Places *places, IrValue *position);
// Opens a loop over them, in which they are bound, and returns the position.
IrValue *places_begin(const Tiling *t, const Places *places);

// A loop by `step` that is not to be unrolled.
IrValue *walk_begin(const Tiling *t, const char *name, Span span, int64_t step);
IrValue *walk_begin_count(const Tiling *t, const char *name, IrValue *count, int64_t step);
