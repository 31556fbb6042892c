// The maps s -> A s + c that spans of a linear scan's steps make, and their composition.

#pragma once

#include "lower/scan/scan.h"

// Row i holds A's, and then c's entry. NULL stands for zero, so states are a map without an A.
typedef struct {
    IrValue *at[MAX_LINEAR_STATES][MAX_LINEAR_STATES + 1];
} Affine;

typedef struct {
    Lowering *l;
    const Linear *linear;
    int count; // of the states
} Algebra;

// The entries that vary: those of c, and of A with `has_matrix`.
typedef struct {
    IrValue **at[MAX_LINEAR_STATES * (MAX_LINEAR_STATES + 1)];
    int count;
} Entries;

Entries affine_entries(const Algebra *a, Affine *map, bool has_matrix);

// The A of the bound step.
Affine affine_of_step(const Algebra *a);
// Gives a product of enough steps the form that the scan's `kinds` say.
void affine_settle(const Algebra *a, Affine *map);

Affine affine_compose(const Algebra *a, const Affine *later, const Affine *earlier);
// A settled A, to the power 2^`squarings`. The result has no c.
Affine affine_square(const Algebra *a, const Affine *map, int squarings);

// Composes each thread's map with those of the threads before it in the panel. A thread's result
// depends on no later thread, and always comes about in the same way.
void affine_scan(const Algebra *a, const Panel *p, Affine *map);
