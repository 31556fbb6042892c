// A kernel as a flat list of equations, from which any selection can be built into loops again.

#pragma once

#include "analysis/part_index.h"

// Rewriting stops at these sizes, and leaves a kernel as it was written.
enum { MAX_STEPS = 256, MAX_STEP_NODES = 2000 };

// An equation and the loops around it. It names no let: one that holds a reduction has become a
// recurrence variable over the part of its loops where it is read, and any other has been replaced
// by its value.
typedef struct {
    Loops loops;
    const Expr *target, *value, *condition; // none is NULL
} Step;

typedef LIST(const Step *) Steps;

// False if the kernel is past the limits above.
bool steps_of_kernel(Job *job, const Kernel *kernel, Steps *steps);

// Steps that follow one another share the loops that they have in common.
Stmts steps_to_loops(Job *job, const Steps *steps);

Steps steps_defining(Job *job, const Steps *steps, const Tensor *tensor);

// Whether `tensor` is computed from `source`, at any remove.
bool steps_depend(Job *job, const Steps *steps, const Tensor *tensor, const Tensor *source);

// The subscripts of every element that the steps define for a tensor, or its declared shape.
bool steps_extent(Job *job, const Steps *steps, const Tensor *tensor, RangeFinder *find,
                  Range ranges[MAX_RANK]);

// An intermediate that holds a box of a recurrence variable, with subscripts from 0.
Tensor *tensor_of_box(const Facts *facts, const Tensor *variable, const Range *box);

// Whether a box is no larger than one of the kernel's tensors, but for a small factor.
bool box_fits_an_argument(Job *job, const Kernel *kernel, const Range *box, int rank);

Step step_rewrite(Job *job, const Step *step, const Expr *(*replace)(const Expr *node, void *data),
                  void *data);

// Walks all that a step evaluates: its bounds, its target's subscripts, its condition and its
// value.
void step_walk_reads(const Step *step, bool (*visit)(const Expr *node, void *data), void *data);

// The one instance of a step at which each of `unknown`, an expression of its loops, equals the
// same entry of `given`. The result has no loops, and its condition says where there is such an
// instance. False if several instances may fit.
bool step_solve(const Facts *facts, const Step *step, const Exprs *unknown, const Exprs *given,
                Step *instance);

// These add each tensor once.
void tensors_add(Job *job, Tensors *tensors, const Tensor *tensor);
void tensors_add_read(Job *job, Tensors *tensors, const Expr *expr);
void tensors_add_step(Job *job, Tensors *tensors, const Step *step);
bool tensors_have(const Tensors *tensors, const Tensor *tensor);

const Expr *access_new(Job *job, const Tensor *tensor, Exprs subscripts);
Exprs indices_of(Job *job, const Loops *loops);

// The number of nodes, counted as a tree, but no further than just past MAX_STEP_NODES.
int tree_size(const Expr *expr);
bool tree_holds_reduction(const Expr *expr);
bool tree_is_zero(const Expr *expr);
