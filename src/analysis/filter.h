// Filters: reductions over a window that slides with the result, as in a FIR filter, a blur, a
// depthwise convolution, a dilation or a search for a template.
//
//     for batch, row, column {
//         let total = reduce(term for outer loops, row's tap, column's tap)     one or a few
//         epilogue
//     }

#pragma once

#include "lang/kernel.h"

enum { FILTER_ROWS, FILTER_COLUMNS, FILTER_AXES };

typedef struct {
    Loop cells; // one of the results' last two subscripts
    Loop taps;  // either has no index if the filter lacks it
    // What slides follows stride * cell + tap, or stride * cell - tap.
    int stride;
    bool is_flipped;
} FilterAxis;

// What a value follows, along one axis.
typedef enum { FOLLOWS_NOTHING, FOLLOWS_CELL, FOLLOWS_TAP, FOLLOWS_WINDOW } Following;

typedef struct {
    const Var *var;
    const Expr *value; // must be lowered carefully
} FilterRead;

// A largest part of a term that can be tabulated along both axes.
typedef struct {
    const Var *var;
    const Expr *value; // names its reads' Vars in their place
    LIST(FilterRead) reads;
    Following follows[FILTER_AXES];
} FilterOperand;

typedef struct {
    const Var *var;
    Op op;
    const Expr *term; // of the operands' Vars, sizes and scalars
    Loops written;    // its own, whose bounds may vary
} FilterTotal;

// Every loop's bounds depend on sizes and scalars alone.
typedef struct {
    Loops nest; // around the totals, as written
    Loops batch, outer;
    FilterAxis axes[FILTER_AXES];
    LIST(FilterOperand) operands;
    LIST(FilterTotal) totals;
    Stmts epilogue; // equations, which name the totals' Vars
    Stmts mending;  // if there are any, they replace those where a total is NaN
} Filter;

// NULL if the kernel is not one.
const Filter *filter_find(Job *job, const Kernel *kernel);
