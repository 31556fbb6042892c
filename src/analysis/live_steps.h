// A part's equations, reduced to the recurrences that carry something from step to step.

#pragma once

#include "analysis/part_step.h"

// Variables with a closed form are replaced by it, and what no output needs is dropped. Empty if
// no variable is computed from itself, or if the kernel is too large or holds vectors in tensors.
Steps live_steps(Job *job, const Kernel *kernel);

// Every access inside `expr`, those in subscripts included.
Exprs accesses_of(Job *job, const Expr *expr);

// Those that a step evaluates, and then its target.
Exprs step_accesses(Job *job, const Step *step);

const Expr *zero_of(Job *job, Type type);

// Whether a loop's bounds are constants, and within 2^28.
bool loop_match_bounds(const Loop *loop, int64_t *begin, int64_t *count);

// The step with a constant for an index. The index's loop remains.
Step step_fix_index(Job *job, const Step *step, const Var *index, int64_t value);

// Writes out the terms of short reductions, in their order.
Step step_unroll_reductions(Job *job, const Step *step);
