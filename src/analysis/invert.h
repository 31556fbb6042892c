// Guesses which iteration of an equation defines a given element.
//
// To say that some iteration defines X[e] is to quantify over the loop indices, and a symbol such
// as `length[p]` or `g * C` cannot follow its index under a quantifier. Once the index is written
// in forms of e, it need not. The proof still checks the guess, so a wrong one does no harm.

#pragma once

#include "analysis/site.h"

// Maps those indices of `write` that it can to forms in `element`.
Map invert_write(Forms *forms, const Site *write, Form *const *element);
