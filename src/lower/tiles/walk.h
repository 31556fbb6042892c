// How a core goes through part of a side without dividing at each iteration: by runs of its
// innermost loop, which it takes a vector at a time, or by a table.

#pragma once

#include "lower/tiles/tiling.h"

enum { CACHE_LINE_BYTES = 64 };

typedef struct {
    Side side;
    IrValue *position;                        // of the run within the span
    IrValue *first, *length;                  // of the innermost loop's iterations
    IrValue *counters[MAX_CONTRACTION_LOOPS]; // variables, for the other loops
} Run;

// What is built between these two runs for each run, with the side's outer loops bound.
Run run_begin(const Tiling *t, Side side, Span span);
void run_end(const Tiling *t, const Run *run);

// Each function builds the work from an iteration that is bound, and has `position` in the span.
typedef struct {
    // For one, in a loop that the target's compiler makes into vector code. Where `is_real` is
    // given, the iteration is only to be read if that holds.
    void (*on_lane)(const Tiling *t, IrValue *position, IrValue *is_real, void *data);
    void (*on_vector)(const Tiling *t, IrValue *position, int lanes, void *data); // optional
    void (*before_vector)(const Tiling *t, void *data);                           // optional
    void *data;
    bool is_once; // no iteration may be repeated
} RunWork;

int run_lanes(const Tiling *t, Side side);

// Covers part of a run with whole vectors, the last of which may repeat iterations. Where it may
// not, or the part is shorter than a vector, the rest takes a mask.
void run_visit(const Tiling *t, const Run *run, Span part, const RunWork *work);

// The same for a run that is known to be so many whole vectors.
void run_visit_whole(const Tiling *t, const Run *run, int vectors, const RunWork *work);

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
// Asks the cache for an element, which need not exist.
void walk_prefetch(const Tiling *t, IrValue *buffer, IrValue *offset);
