// A random walk: it takes a condition that fails, and draws its variables anew until it holds.

#include "analysis/example.h"

#include "analysis/part_index.h"

enum { LEAST = -2, SPAN = 16, MAX_MOVES = 48, MAX_DRAWS = 8 };

typedef struct {
    const Expr *expr;
    LIST(Value *) values; // of its variables
} Condition;

typedef struct {
    Job *job;
    LIST(Condition) conditions;
    Map values;
    Vars scalars;
    uint32_t random;
} Walk;

static bool note_variable(const Expr *node, void *data)
{
    Walk *w = data;
    if (node->kind != EXPR_VAR || !scalar_is_integer(node->type.scalar))
        return true;
    Value *value = map_get(&w->values, node->var);
    if (!value) {
        map_put(w->job, &w->values, node->var, value = job_make(w->job, Value, .i = 1));
        if (node->var->kind != VAR_INDEX)
            list_push(w->job, &w->scalars, node->var);
    }
    list_push(w->job, &list_last(&w->conditions).values, value);
    return true;
}

static void add(Walk *w, const Expr *condition)
{
    list_push(w->job, &w->conditions, (Condition){.expr = condition});
    expr_walk(condition, note_variable, w);
}

static void add_at_least_zero(Walk *w, const Expr *index)
{
    add(w, expr_binary(w->job, OP_GE, index, expr_index(w->job, 0)));
}

static void add_assumptions(Walk *w, const Kernel *kernel)
{
    Job *job = w->job;
    list_each (requirement, &kernel->requirements)
        add(w, *requirement);
    list_each (it, &kernel->parameters)
        for (int d = 0; it->tensor && d < it->tensor->rank; d++)
            if (it->tensor->shape[d]->kind != EXPR_VAR)
                add_at_least_zero(w, it->tensor->shape[d]);
    for (int n = 0; n < w->scalars.count; n++) {
        const Var *var = w->scalars.items[n];
        const Expr *value = expr_cast(job, SCALAR_INDEX, expr_var(job, var));
        if (var->kind == VAR_SIZE || scalars[var->type.scalar].class == CLASS_UNSIGNED)
            add_at_least_zero(w, value);
        if (var->range.begin)
            add(w, condition_within(job, value,
                                    (Range){expr_cast(job, SCALAR_INDEX, var->range.begin),
                                            expr_cast(job, SCALAR_INDEX, var->range.end)}));
    }
}

static bool holds(const Walk *w, const Condition *condition)
{
    Value truth;
    return expr_evaluate(condition->expr, &w->values, &truth) && truth.i;
}

// The same numbers every time, so that a compilation always takes the same course.
static int draw(Walk *w, int count)
{
    w->random = w->random * 1664525 + 1013904223;
    return (int)(w->random >> 16) % count;
}

bool example_exists(Job *job, const Kernel *kernel, const Exprs *conditions)
{
    Walk w = {.job = job};
    list_each (condition, conditions)
        add(&w, *condition);
    add_assumptions(&w, kernel);
    for (int move = 0; move < MAX_MOVES; move++) {
        const Condition *failing = NULL;
        for (int n = 0; n < w.conditions.count && !failing; n++)
            failing = holds(&w, &w.conditions.items[n]) ? NULL : &w.conditions.items[n];
        if (!failing || !failing->values.count)
            return !failing;
        for (int n = 0; n < MAX_DRAWS && (!n || !holds(&w, failing)); n++) {
            Value *value = failing->values.items[draw(&w, failing->values.count)];
            value->i = LEAST + draw(&w, SPAN);
        }
    }
    return false;
}
