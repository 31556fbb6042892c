// Taps: reads whose place follows from the loops alone, so that they can be started long before
// their values are used. The mappings that run at the speed of memory are built on them.

#pragma once

#include "analysis/part_step.h"

enum { MAX_TAPS = 64 };

typedef struct {
    const Expr *access;
    const Var *var; // stands for its value
    // A bit for each subscript that may leave the tensor at points where the kernel does not read.
    unsigned unsafe;
} Tap;

typedef LIST(Tap) Taps;

// A name for a value that lowering will bind.
const Var *placeholder_new(Job *job, const char *name, Type type);

// Whether it depends on nothing but the nest's indices, sizes and scalars.
bool expr_follows_loops(const Expr *expr, const Loops *nest);

// Replaces reads by taps, which it adds to the list. `is_certain` says that the expression is
// evaluated at every point of the nest.
const Expr *taps_extract(Job *job, Taps *taps, const Expr *expr, const Loops *nest,
                         bool is_certain);

// Whether it may be evaluated at any point of the nest, whatever guards it was written under.
bool taps_are_safe(Job *job, const Expr *expr, const Loops *nest);

// A kernel's steps, with reductions of a few terms written out. False if it computes with vectors.
bool steps_of_scalars(Job *job, const Kernel *kernel, Steps *steps);

// Replaces each Var that `values` maps to an Expr, but leaves the loops as they are.
Step step_substitute(Job *job, const Step *step, const Map *values);

bool loop_match_trips(Job *job, const Loop *loop, int64_t *trips);
bool loop_is_invariant(const Loop *loop);
// Whether `a`, once `values` are substituted into it, has the bounds of `b`.
bool loops_coincide(Job *job, const Loop *a, const Map *values, const Loop *b);
const Loop *loops_find(const Loops *loops, const Var *index);
Loops loops_join(Job *job, const Loops *outer, const Loops *inner);

// Whether two accesses of one tensor reach the same element, as far as linear algebra shows.
bool access_is_same(Job *job, const Expr *a, const Expr *b);
// The value of `index` at which `access` reaches `element`, or NULL.
const Expr *access_solve(Job *job, const Expr *access, const Var *index, const Expr *element);
