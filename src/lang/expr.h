// Building, inspecting, rewriting and printing typed expressions and statements.

#pragma once

#include "base/map.h"
#include "base/text.h"
#include "lang/kernel.h"

// The builders fold constants, and take their place from their first operand.
const Expr *expr_constant(Job *job, Scalar scalar, Value value);
const Expr *expr_index(Job *job, int64_t number);
const Expr *expr_var(Job *job, const Var *var);
const Expr *expr_unary(Job *job, Op op, const Expr *a);
const Expr *expr_binary(Job *job, Op op, const Expr *a, const Expr *b);
const Expr *expr_select(Job *job, const Expr *condition, const Expr *then, const Expr *otherwise);
const Expr *expr_cast(Job *job, Scalar to, const Expr *a);

// The general builder: a copy of `node` and of its `args`, or what that folds to.
const Expr *expr_build(Job *job, const Expr *node);

// A temporary list, for the `args` of such a node.
#define EXPRS(...)                                                                                 \
    {                                                                                              \
        .items = (const Expr *[]){__VA_ARGS__},                                                    \
        .count = sizeof((const Expr *[]){__VA_ARGS__}) / sizeof(const Expr *)                      \
    }

bool expr_match_int(const Expr *expr, int64_t *number);

typedef struct {
    int64_t factor;
    const Expr *atom;
} ExprMultiple;

typedef struct {
    int64_t constant;
    LIST(ExprMultiple) terms; // of distinct atoms; a factor may be 0
} ExprSum;

// An index as a sum of multiples. One that is not linear, or is too long, is its own single atom.
const ExprSum *expr_linearize(Job *job, const Expr *expr);

// Whether a - b is one number whatever the Vars hold, as far as linear algebra shows. Both are
// indices.
bool expr_match_difference(Job *job, const Expr *a, const Expr *b, int64_t *difference);

// The same tree, places aside.
bool expr_equal(const Expr *a, const Expr *b);

// Calls `visit` on a node, then, if that returned true, on its children: its arguments, the
// bounds of a reduction and the value of a let that it names. Sharing costs nothing: a let's
// value, or any large subtree, is skipped when it is met again.
void expr_walk(const Expr *expr, bool (*visit)(const Expr *node, void *data), void *data);
bool expr_uses_var(const Expr *expr, const Var *var);
bool expr_reads_tensor(const Expr *expr, const Tensor *tensor); // any tensor, if NULL
bool expr_calls_function(const Expr *expr); // such as `exp`, which takes tens of instructions

// Rebuilds a tree from the top. Where `replace` returns a node, it takes the place of the one
// passed; where it returns NULL, the children are rewritten. Lets are not entered. A shared
// node is rewritten once, and stays shared.
const Expr *expr_rewrite(Job *job, const Expr *expr,
                         const Expr *(*replace)(const Expr *node, void *data), void *data);

// Replaces every let by its value, and then each Var that `values` maps to an Expr.
const Expr *expr_substitute(Job *job, const Expr *expr, const Map *values);

// Evaluates an expression of the Vars that `values` maps to a Value, and of lets of those. False
// if it needs anything else, or if its index arithmetic overflows.
bool expr_evaluate(const Expr *expr, const Map *values, Value *result);

// What an EXPR_OP or EXPR_CAST makes of scalar operands. False if index arithmetic overflows.
bool expr_apply(const Expr *node, const Value *operands, Value *result);

// In the language's own syntax.
void expr_print(Text *out, const Expr *expr);
void parameter_print(Text *out, const Parameter *parameter);
void kernel_print(Text *out, const Kernel *kernel);
