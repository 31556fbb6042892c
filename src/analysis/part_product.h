// Groups the factors of a summed term into the two operands of a contraction.

#pragma once

#include "analysis/part.h"
#include "analysis/part_step.h"

// Whether every element that an expression reads exists wherever the facts hold.
bool product_is_safe(const Facts *facts, const Steps *steps, const Expr *expr);

// Sets the operands of a contraction, the roles of its loops, `fallback` and `is_exact`. The term
// is their product, or its negation if `*is_negated`. False if it is no product of two operands
// that both move with the depth. `facts` hold the ranges of the loops.
bool product_split(const Facts *facts, const Steps *steps, const Expr *term,
                   Contraction *contraction, bool *is_negated);

// Of the loops other than those of ROLE_DEPTH. It may exchange the operands.
void product_assign_roles(Contraction *contraction);

// Any expression is `support ? without_guards : 0`.
const Expr *product_support(Job *job, const Expr *expr);
const Expr *product_without_guards(const Expr *expr);

// Whether each operand has a loop to itself, so that both are reused.
bool product_is_matrix(const Contraction *contraction);
