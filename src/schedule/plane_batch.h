// What the mappings of a plane ask about its sizes and its sinks.

#pragma once

#include "lang/directive.h"
#include "schedule/plane_cell.h"

enum { MAX_PLANE_COUNT = (1 << 30) - 1 }; // of rows, columns or planes

typedef struct {
    double extents[2];   // the most
    double inner, outer; // iterations of the last batch loop, and of the others
} PlaneSizes;

PlaneSizes plane_measure(const Plane *plane, const Setting *setting);

// Planes share a block, or a vector, along the last batch loop. Returns the plane with one of its
// own in that place.
const Plane *plane_put_last(Job *job, const Plane *plane, const Loop *chosen);
// That is the loop that the user has tiled; else the innermost one that has `wanted` iterations, or
// the longest.
const Plane *plane_choose_batch(Job *job, const Plane *plane, const Setting *setting,
                                const Directives *directives, double wanted);

// Whether the sinks may be gathered row by row in this math mode.
bool plane_keeps_contract(const Plane *plane, int rows_axis, MathMode math);

// A sink that takes cells of several rows as the steps go by keeps a total for each row.
static inline bool sink_sums_each_row(const CellWork *work, const Sink *sink)
{
    return !sink->is_single[work->rows_axis] && !sink->is_last[!work->rows_axis];
}

// The minimum or the maximum of a variable, over all inner columns.
static inline bool sink_is_plain_extreme(const Plane *plane, const CellWork *work, const Sink *sink)
{
    return !sink->is_pick && (sink->op == OP_MIN || sink->op == OP_MAX) &&
           plane_neighbour(plane, sink->term) && sink->covers[!work->rows_axis];
}
