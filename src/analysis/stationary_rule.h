// The stages of finding a stationary recurrence, in order:
//
//     rules       equations and reductions, with each read traced to the rule that defines it
//     times       the step at which each instance of a rule runs
//     axes        the axis that each remaining loop lies along
//     quantities  the rules again, over one step index and one position for each axis
//     programs    the fields of each kind of step

#pragma once

#include "analysis/stationary.h"

typedef struct {
    Step step;         // a reduction's last loop is its own, and is not among its target's
    bool is_reduction; // of step.value, by `op`
    Op op;
    const Tensor *output; // what its target stands for, if that is stored
    const Expr *value;    // step.value with each read of another rule as an access to a Link

    const Expr *time; // of its loops
    int time_loop;    // the loop that the step stands in for, or -1
    bool is_final;
    int axis_loops[AXES]; // or -1
    bool has_axes;
} Rule;

// A read of one rule by another.
typedef struct {
    Tensor tensor; // first, so that an access leads back here
    Rule *reader, *writer;
    Exprs image;        // the writer's loops, but for a reduction's own, from the reader's
    const Facts *facts; // what holds where the read happens
    int lag;            // in steps: 0 or 1
} Link;

typedef struct {
    Job *job;
    const Facts *facts;
    LIST(Rule *) rules; // in the written order
    LIST(Link *) links;
    int batch_depth;
} Rules;

// With `sum(... for k in 0..min(i, j))`, an element is due at step i on one side of the diagonal
// and at step j on the other. Gives each side steps of its own; false if there is no such sum.
bool steps_halve(Job *job, const Steps *steps, Steps *halves);

// False if the steps are plainly something else, or a read cannot be traced.
bool rules_of_steps(const Facts *facts, const Steps *steps, Rules *rules);

// Whether a node reads what a rule defines. All such tensors have been given one role.
static inline bool is_computed(const Expr *node)
{
    return node->kind == EXPR_ACCESS && node->tensor->role == TENSOR_RECURRENCE;
}

bool reads_computed(const Expr *expr);

// Tries the ways to give every rule a time such that no link lags by more than a step, until
// `accept` takes one.
bool rules_find_times(Rules *rules, bool (*accept)(Rules *rules, void *data), void *data);

// Once they have times.
void rules_find_axes(Rules *rules);

// A reduction whose terms are added step by step.
static inline bool rule_accumulates(const Rule *rule)
{
    return rule->is_reduction && rule->time_loop == rule->step.loops.count - 1;
}

// An expression of the writer's loops, as the reader sees it.
const Expr *link_image(Job *job, const Link *link, const Expr *expr);

// An access to `tensor` has the lag for its first subscript, and then a position on each axis.
typedef struct {
    Tensor tensor; // first, so that an access leads back here
    Field field;   // without reads or levels
    State state;
    bool is_final;
} Quantity;

typedef LIST(Quantity *) Quantities;

// What a node reads, or NULL.
static inline const Quantity *quantity_of(const Expr *node)
{
    return is_computed(node) ? (const Quantity *)node->tensor : NULL;
}

// Fills in the programs, the states and the constants. False if the fields of a step depend on one
// another in a circle, or a plane would have to move.
bool programs_build(const Facts *facts, const Quantities *quantities, Stationary *s);
