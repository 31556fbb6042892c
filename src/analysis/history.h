// Recurrences in which each element reduces over those before it, as in a substitution, a renewal
// equation or a one-dimensional dynamic program.
//
//     for the batch, in any order {
//         for time { each total, over a span of earlier times; the element; the stores }
//     }

#pragma once

#include "analysis/sweep.h"

typedef struct {
    Total total; // its term names `then`, `past` and the terms' taps
    Range span;  // of `then`
} Recall;

typedef struct {
    Loops batch;
    Loop time;              // all bounds are invariant
    const Var *then, *past; // an earlier time, and the element that was defined at it
    LIST(Recall) recalls;
    Taps term_taps, own_taps;
    const Expr *element; // of the totals and `own_taps`, as are the stores
    Steps stores;
    bool is_reversed; // a total's terms are written from the latest to the earliest
} History;

// NULL unless the whole kernel is one such recurrence.
const History *history_find(Job *job, const Kernel *kernel);
