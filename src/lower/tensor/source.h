// An operand as the copy engine sees it: a tile map, and the coordinates of each step.

#pragma once

#include "lower/tensor/design.h"

enum { MAX_MAP_RANK = 5 };

// Each boxed loop is a dimension of the map, so that the engine pads partial boxes with zeros.
// The other loops move along one last, flat dimension. The strides are free to overlap, which is
// how a window slides without being stored once for each position.
typedef struct {
    IrValue *map; // NULL on a GPU without the engine, where every loop moves the flat coordinate
    int rank;
    int loops[MAX_MAP_RANK]; // of each dimension before the flat one; -1 for a packed line
    IrValue *origin;         // the flat coordinate where every loop is at 0
    IrValue *steps[MAX_CONTRACTION_LOOPS]; // how far an iteration or a step moves it, or NULL
} TileSource;

// In host code, for an operand that is direct or packed.
TileSource source_new(const Design *d, Side side);

// The flat coordinate, in lines for a packed operand.
IrValue *source_flat(const Design *d, Side side, const TileSource *source, const Point *corner,
                     int line);

// Starts copying one line of the step at `corner`, for all of the operand's rows.
void source_load(const Design *d, Side side, const TileSource *source, const Point *corner,
                 int line, IrValue *address, IrValue *barrier);
