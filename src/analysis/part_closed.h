// Closed forms of recurrence variables: an element as an expression of its subscripts.

#pragma once

#include "analysis/part_step.h"

typedef struct {
    const Facts *facts;
    const Steps *steps;
    Map known; // each Tensor to its ClosedForm
} ClosedForms;

// start + sum(term for loops), where `start` may be NULL; or the same with min or max.
typedef struct {
    Op op;
    bool is_accumulation; // rather than a reduction, which starts from the identity
    const Expr *start, *term;
    Loops loops;
    bool is_exact; // the same bits as what it stands for
} Series;

// Replaces reads of variables that are point-wise or passed on unchanged by what they hold, which
// changes no bit. One that is costly to compute again is replaced only with `is_eager`.
const Expr *closed_forward(ClosedForms *forms, const Expr *expr, bool is_eager);

// Reads a `sum`, `min` or `max`, or the last step of an accumulation, as a series.
bool closed_series(ClosedForms *forms, const Expr *expr, Series *series);

// The same, also through the name of a variable that holds a series.
bool closed_named_series(ClosedForms *forms, const Expr *expr, Series *series);
