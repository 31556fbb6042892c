// Interval arithmetic on expressions, for bounds that are not quasi-affine, such as that of
// `i * W + j`. It ignores conditions.

#pragma once

#include "lang/kernel.h"

// low <= x <= high, both indices of sizes and scalars alone. NULL if there are no such bounds.
typedef struct {
    const Expr *low, *high;
} Interval;

// Of an integer inside these STMT_FORs. It means nothing at sizes where they are empty.
Interval interval_of(Job *job, const Expr *expr, const Stmts *fors);

Interval interval_hull(Job *job, Interval a, Interval b);
