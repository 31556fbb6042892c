// What every mapping of a plane needs: its batch, the order in which to take it, and its sinks.

#pragma once

#include "analysis/plane.h"
#include "lower/lowering.h"

// The host's values.
typedef struct {
    const Plane *plane;
    IrValue *inner_count, *outer_count; // iterations of the last batch loop, and of the others
    IrValue *order, *is_ordered;        // NULL if the planes are taken as they come
    IrValue *counts; // by outer iteration, where the order holds only some of them. Or NULL
} Planes;

Planes planes_count(Lowering *l, const Plane *plane);

// Launches what puts planes of like extent along `axis` side by side, if their extents differ.
void planes_order(Lowering *l, Planes *planes, int axis);

// Launches what lists the planes that have a flag. There is a U8 for each, in their order.
Planes planes_select(Lowering *l, const Planes *planes, IrValue *flags);

IrValue *planes_count_inner(Lowering *l, const Planes *planes, IrValue *outer);

// Binds the batch loops but the last to their `outer`th iteration.
void planes_bind_outer(Lowering *l, const Planes *planes, IrValue *outer);

// The last batch loop's index for the plane at `place` in the order, or for the last plane if there
// is no such place. NULL if there is no batch.
IrValue *planes_index(Lowering *l, const Planes *planes, IrValue *outer, IrValue *place);

IrValue *sink_identity(IrBuilder *b, const Sink *sink);
IrValue *sink_combine(IrBuilder *b, const Sink *sink, IrValue *x, IrValue *y);
