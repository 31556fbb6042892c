// Sweeps: element-wise work and reductions, grouped so that each row is visited in one go.
//
//     for rows, in any order {
//         each pass: for columns { add a term to each of its totals, or make its stores }
//         the results
//     }

#pragma once

#include "analysis/tap.h"
#include "base/target.h"

typedef struct {
    Op op;
    const Expr *term;
    const Var *var; // stands for it in later passes and in the results
} Total;

// The contract lets sums be reordered, but a product of floats may overflow in another order.
static inline bool total_is_ordered(const Total *total, MathMode math)
{
    bool rounds = ON_INEXACT >> scalars[total->var->type.scalar].class & 1;
    return rounds &&
           (total->op == OP_ADD ? math == MATH_STRICT : total->op == OP_MUL && math != MATH_FAST);
}

// It has totals or stores, never both. Its expressions name the sweep's taps.
typedef struct {
    LIST(Total) totals;
    Steps stores;
} Pass;

// Element-wise work alone has one pass, and all of its loops are columns.
typedef struct {
    Loops rows; // with invariant bounds
    Loops columns;
    Taps taps;
    LIST(Pass) passes;
    Steps results; // equations of the rows alone
} Sweep;

typedef struct Sweeps {
    LIST(Sweep *) sweeps; // in the order in which they run
    Tensors scratch;      // totals that one sweep hands to another
    bool reassociates;    // an accumulation was read as a sum that may round differently
    // The same, but no sweep reads both along a matrix's rows and down its columns where that can
    // be helped, even if a sum must be parted in two. NULL if there is nothing to part.
    const struct Sweeps *parted;
} Sweeps;

// NULL unless every loop of the kernel is parallel or a reduction.
const Sweeps *sweeps_find(Job *job, const Kernel *kernel);

static inline bool sweep_reduces(const Sweep *sweep)
{
    return sweep->passes.items[0].totals.count > 0;
}

// sweep_isolate.c

// How an index moves through the matrices that an expression reads, were they row-major.
typedef enum { DIRECTION_NONE, DIRECTION_ALONG, DIRECTION_DOWN, DIRECTION_BOTH } Direction;

Direction sweep_direction(const Expr *expr, const Var *index);

static inline bool directions_clash(Direction a, Direction b)
{
    return a && b && (a ^ b) == DIRECTION_BOTH;
}

typedef struct {
    // Each depends only on earlier ones. It is a whole reduction, which defines a new tensor over
    // the loops that it depends on, or holds none and defines an output.
    Steps steps;
    bool reassociates;
    bool has_clash; // between the sides of a choice in a sum, or between the sums of a sweep
} Isolated;

// False if there are no such steps.
bool sweep_isolate(Job *job, const Kernel *kernel, bool parts_sums, Isolated *isolated);
