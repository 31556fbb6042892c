// Terms as isl sets and functions.
//
// These have no dimensions, only parameters, called symbols: one for each index, size and scalar,
// and one for each term that is not quasi-affine. A formula thus means the same in any scope. It
// lets a symbol take any value; its facts say what the symbol's real value always satisfies.
//
// The functions here take and give objects that the pool owns.

#pragma once

#include "analysis/term.h"

isl_pw_aff *formula_value(Terms *terms, Term *integer);
isl_set *formula_truth(Terms *terms, Term *condition);
isl_set *formula_facts(Terms *terms, Term *symbol);

// Such a term becomes a symbol only to keep formulas small, and its facts then define it.
bool formula_is_quasi_affine(const Term *term);

isl_id *formula_id(Terms *terms, Term *symbol);
// Adds those symbols of `set` that the list lacks.
void formula_add_symbols(Terms *terms, isl_set *set, TermList *symbols);

isl_set *formula_and(Terms *terms, isl_set *a, isl_set *b);
isl_set *formula_or(Terms *terms, isl_set *a, isl_set *b);
isl_set *formula_and_not(Terms *terms, isl_set *a, isl_set *b);
isl_set *formula_assume(Terms *terms, isl_set *set, Term *condition);
isl_set *formula_exists(Terms *terms, isl_set *set, const TermList *symbols);
bool formula_is_empty(Terms *terms, isl_set *set);
int formula_piece_count(Terms *terms, isl_set *set);

// { [values] : where }, with its symbols still there.
isl_set *formula_tuple(Terms *terms, isl_set *where, Term *const *values, int count);
// The same, for any values of the symbols.
isl_set *formula_image(Terms *terms, isl_set *where, Term *const *values, int count);

// A constant bound on an integer. False if it has none that 64 bits and a sign can hold.
typedef enum { BOUND_LOW, BOUND_HIGH } BoundSide;
bool formula_bound(Terms *terms, isl_set *where, Term *integer, BoundSide side, Wide *bound);
