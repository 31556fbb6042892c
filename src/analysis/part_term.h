// Reads a reduced term that is no product as some other function of two operands.

#pragma once

#include "analysis/part.h"
#include "analysis/part_step.h"

// Sets the operands of a contraction, its `term` and the roles of its loops. False unless the term
// is element-wise work on two operands of its own type, each with a loop to itself.
bool term_split(const Facts *facts, const Steps *steps, const Expr *term, Contraction *contraction);
