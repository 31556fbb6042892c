// Forms as isl sets and functions.
//
// These have no dimensions, only parameters, called symbols: one for each index, size and scalar,
// and one for each form that is not quasi-affine. A formula thus means the same in any scope. It
// lets a symbol take any value; its facts say what the symbol's real value always satisfies.
//
// The functions here take and give objects that the pool owns.

#pragma once

#include "analysis/form.h"

typedef LIST(isl_set *) Formulas;

isl_pw_aff *formula_value(Forms *forms, Form *integer);
isl_set *formula_truth(Forms *forms, Form *condition);
isl_set *formula_facts(Forms *forms, Form *symbol);

// Such a form becomes a symbol only to keep formulas small, and its facts then define it.
bool formula_is_quasi_affine(const Form *form);

isl_id *formula_id(Forms *forms, Form *symbol);
// Adds those symbols of `set` that the list lacks.
void formula_add_symbols(Forms *forms, isl_set *set, FormList *symbols);

isl_set *formula_and(Forms *forms, isl_set *a, isl_set *b);
isl_set *formula_or(Forms *forms, isl_set *a, isl_set *b);
isl_set *formula_and_not(Forms *forms, isl_set *a, isl_set *b);
isl_set *formula_assume(Forms *forms, isl_set *set, Form *condition);
isl_set *formula_exists(Forms *forms, isl_set *set, const FormList *symbols);
bool formula_is_empty(Forms *forms, isl_set *set);
int formula_piece_count(Forms *forms, isl_set *set);
Formulas formula_pieces(Forms *forms, isl_set *set); // conjunctions, whose union it is

// { [values] : where }, with its symbols still there.
isl_set *formula_tuple(Forms *forms, isl_set *where, Form *const *values, int count);
// The same, for any values of the symbols.
isl_set *formula_image(Forms *forms, isl_set *where, Form *const *values, int count);

// A constant bound on an integer. False if it has none that 64 bits and a sign can hold.
typedef enum { BOUND_LOW, BOUND_HIGH } BoundSide;
bool formula_bound(Forms *forms, isl_set *where, Form *integer, BoundSide side, Wide *bound);
