// A linear recurrence whose weights follow one axis, with a weight divided out of each variable.
//
//     X[i, j] = a(i) * Y[i - 1, j] + b(i) * X[i - 1, j]
//
// is held as X' = X / a(i), and its cell is then one multiply-add:
//
//     X'[i, j] = Y[i - 1, j] + (b(i) * a(i - 1) / a(i)) * X'[i - 1, j]
//
// A divisor is at most 1 in size, so nothing underflows sooner than it does as written. A divisor
// that is larger or 0, and a new weight that underflows, give a NaN or an infinity, as an overflow
// does. Linear cells carry that into every sink that it could have changed. So results that are
// finite can be trusted, and a plane with any other must run again as written.

#pragma once

#include "analysis/plane.h"

typedef struct {
    Plane plane;
    const Expr *results[MAX_PLANE_SINKS]; // of the written plane's sinks, from those of `plane`
} ScaledPlane;

// NULL unless all that reads a variable is linear in it, with weights that follow `axis` alone.
// An inner cell may also have one factor that is anything else.
const ScaledPlane *plane_scale(Job *job, const Plane *plane, int axis);
