// What the search knows of products, powers of two, bitwise operations and wrapping: symbols whose
// values follow from their arguments, but not by any formula of fixed size.

#pragma once

#include "analysis/formula.h"

bool nonlinear_is_computed(const Form *symbol);

// The first symbol whose value at the point is not the one that its arguments give, or NULL.
Form *nonlinear_find_wrong(Forms *forms, const FormList *symbols, isl_set *point);

// Further products of the symbols' factors. `i * N < M * q` says nothing of q without `M * N`.
FormList nonlinear_bridges(Forms *forms, const FormList *symbols);

// Each gives a formula that excludes the point, and no real values within `piece`; or NULL. The
// first seldom adds cases, and can always be tightened. The second does, and there are only so
// many.
isl_set *nonlinear_cut(Forms *forms, const FormList *symbols, isl_set *piece, isl_set *point);
isl_set *nonlinear_order(Forms *forms, const FormList *symbols, isl_set *point);

// A case for each value of some power that has only a few in `piece`, if there is such a power.
FormList nonlinear_powers(Forms *forms, const FormList *symbols, isl_set *piece);

// Conditions that between them hold for all real values. Under the first, the wrong symbol is right
// for the arguments that it has at the point. There are none if the numbers there are too large.
FormList nonlinear_cases(Forms *forms, isl_set *point, Form *wrong);
