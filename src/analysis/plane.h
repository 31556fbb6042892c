// Recurrences over a plane: two loops in which each cell reads cells at constant distances behind
// it, inside any number of independent loops. Alignments and hidden Markov models are the usual
// kinds. However their boundaries are written, they come out in one form.
//
// A cell's two coordinates count from 0. Those with a 0 are the edges, and have expressions of
// their own, so that the inner cells' test for no boundary. No expression here names a let.

#pragma once

#include "lang/kernel.h"

enum { MAX_PLANE_VARIABLES = 8, MAX_PLANE_DISTANCE = 4, MAX_PLANE_SINKS = 4 };

// Stands for a variable's value so many cells back along each axis.
typedef struct {
    const Var *placeholder;
    int variable;
    int back[2];
} Neighbour;

// What the statements after the plane take from it: a reduction over a rectangle, or one cell.
typedef struct {
    const Var *result;
    bool is_pick; // one cell, whose term is the result
    Op op;
    const Expr *term; // of the cell's own values. Its reads of inputs may be out of bounds
    Range spans[2];
    bool is_single[2]; // the span is one coordinate,
    bool is_last[2];   // and that is the last
    bool covers[2];    // it holds every coordinate above 0
} Sink;

typedef struct {
    Loops batch;               // outermost first; their bounds depend on sizes and scalars alone
    const Var *coordinates[2]; // they have the names of the two loops
    const Expr *extents[2];    // may depend on the batch; at 0 or below there is no cell
    const Expr *most[2];       // what no extent passes, from sizes and scalars alone

    const Tensor *variables[MAX_PLANE_VARIABLES]; // in an order that can be evaluated
    int variable_count;
    // By whether each coordinate is above 0: [0][0] is the corner, [1][1] the inner cells.
    const Expr *values[2][2][MAX_PLANE_VARIABLES];
    LIST(Neighbour) neighbours;

    Stmts stores; // the equations that each cell has for outputs, given its values
    LIST(Sink) sinks;
    Stmts ending; // once for each plane, given the sinks' results
} Plane;

// NULL if the kernel is anything else.
const Plane *plane_find(Job *job, const Kernel *kernel);

// For each variable, the furthest that a cell reads it back along an axis.
void plane_measure_reach(const Plane *plane, int axis, int reach[MAX_PLANE_VARIABLES]);

// NULL for any other expression.
const Neighbour *plane_neighbour(const Plane *plane, const Expr *expr);
