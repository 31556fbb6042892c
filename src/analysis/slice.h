// Splits a conjunction into parts that share no symbol. It is false if any part is, and a search
// of one part does not branch on the products of the others.

#pragma once

#include "analysis/formula.h"

// Only the parts that have products or quotients. Each is implied by `piece`.
Formulas slice_nonlinear(Forms *forms, isl_set *piece);
