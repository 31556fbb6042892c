// Runs a kernel a portion at a time, where its parts hand each other far more than its arguments
// hold: the scores of an attention, say, or the distances between all pairs of points.
//
//     for i in 0..N { S[i, j] = ... }           for each portion {
//     for i in 0..N { y[i] = f(S[i, j]) }   =>      for i in first..first + count { S[i, j] = ... }
//                                                   for i in first..first + count { y[i] = ... } }
//
// What lies outside the narrowed loops is done again for each portion.

#pragma once

#include "analysis/part.h"
#include "base/map.h"

// All of an axis's portions are equally long, so the last may overlap the one before it.
typedef struct {
    Range range;
    const Var *first, *count; // sizes of the narrowed kernel
    const Expr *length;       // what `count` is, from the kernel's own sizes
} PortionAxis;

typedef struct {
    LIST(PortionAxis) axes; // outermost first
    Parts parts;            // of the narrowed kernel
} Portions;

// Whether, at these sizes, the parts hand on too much to hold at once.
bool portions_are_needed(Job *job, const Kernel *kernel, const Tensors *intermediates,
                         const Map *sizes);

// NULL if narrowing no loops makes that less. `cuts_scans` is as for parts_split.
const Portions *portions_find(Job *job, const Kernel *kernel, bool cuts_scans);

// Maps `first` and `count` of each axis to their Exprs, in the first portion or in the last.
Map portions_values(Job *job, const Portions *portions, bool is_last);
