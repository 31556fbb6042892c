// Algebra on index expressions and conditions that name no let, and what follows from a set of
// conditions. Splitting a kernel into parts reasons with these.

#pragma once

#include "lang/expr.h"

const Var *index_new(Job *job, const char *name, Loc loc);

// Collects like terms in every index expression inside `expr`: (k + 1) - 1 becomes k.
const Expr *index_simplify(Job *job, const Expr *expr);
const Expr *index_substitute(Job *job, const Expr *expr, const Map *values);
const Expr *index_replace(Job *job, const Expr *expr, const Var *var, const Expr *value);
const Expr *index_minus(Job *job, const Expr *a, const Expr *b);
const Expr *index_plus(Job *job, const Expr *a, int64_t b);
// OP_MIN or OP_MAX of both, where a NULL `a` leaves `b`.
const Expr *index_extreme(Job *job, Op op, const Expr *a, const Expr *b);

// The multiple of `var` in an index. False if it also occurs inside a term that is not linear.
bool index_factor(Job *job, const Expr *expr, const Var *var, int64_t *factor);

// The value of `var` that makes `expr` zero. NULL unless its factor is 1 or -1.
const Expr *index_solve(Job *job, const Expr *expr, const Var *var);

// Whether it depends on sizes and scalars alone.
bool index_is_invariant(const Expr *expr);

// Whether it is a size, or a constant that is at least 0.
bool index_is_natural(const Expr *expr);

// Whether an index that varies is the MIN, or the MAX, of two simpler ones.
bool index_split_extremum(Job *job, const Expr *expr, Op op, const Expr *sides[2]);

// Invariant bounds, begin <= expr < end, over a nest of loops. False if none are found.
typedef bool RangeFinder(Job *job, const Expr *expr, const Loops *nest, Range *range);
RangeFinder index_range;
// The same where it, or a bound, reads inputs with declared ranges.
RangeFinder index_range_for_any_data;

const Expr *condition_constant(Job *job, bool truth);
bool condition_is_true(const Expr *condition);
const Expr *condition_and(Job *job, const Expr *a, const Expr *b);
const Expr *condition_or(Job *job, const Expr *a, const Expr *b);
const Expr *condition_within(Job *job, const Expr *index, Range range);
const Expr *condition_of_loop(Job *job, const Loop *loop);
// When an argument of a node is evaluated, given that the node is.
const Expr *condition_of_argument(Job *job, const Expr *node, int place);
// For an ordering of indices that reads no tensor, the index that is at least 0 just where it
// holds. Otherwise NULL.
const Expr *condition_as_limit(Job *job, const Expr *condition);
// The operands of its &&s, in order.
Exprs condition_terms(Job *job, const Expr *condition);

// Conditions that hold together with a kernel's requirements. Adding one leaves the rest as it was.
typedef struct Facts Facts;
struct Facts {
    Job *job;
    const Kernel *kernel;
    const Expr *latest; // NULL at the end of the list
    const Facts *earlier;
};

const Facts *facts_new(Job *job, const Kernel *kernel);
const Facts *facts_and(const Facts *facts, const Expr *condition);
const Facts *facts_in_loops(const Facts *facts, const Loops *loops);

// False where the claim is wrong, and also where it cannot be decided.
bool facts_imply(const Facts *facts, const Expr *claim);

// The condition without those of its terms that the facts imply.
const Expr *facts_prune(const Facts *facts, const Expr *condition);

// The one value that the facts leave for an index, or NULL.
const Expr *facts_pin(const Facts *facts, const Var *index);

// Whether two expressions of any type do the same operations on the same elements.
bool facts_equate(const Facts *facts, const Expr *a, const Expr *b);
