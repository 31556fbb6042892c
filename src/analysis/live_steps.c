// Finds a part's live steps.

#include "analysis/live_steps.h"

#include "analysis/part_closed.h"

enum { MAX_BOUND = 1 << 28, MAX_UNROLLED_TERMS = 125 };

typedef struct {
    Job *job;
    Exprs found;
} Accesses;

static bool note_access(const Expr *node, void *data)
{
    Accesses *accesses = data;
    if (node->kind == EXPR_ACCESS)
        list_push(accesses->job, &accesses->found, node);
    return true;
}

Exprs accesses_of(Job *job, const Expr *expr)
{
    Accesses accesses = {.job = job};
    expr_walk(expr, note_access, &accesses);
    return accesses.found;
}

Exprs step_accesses(Job *job, const Step *step)
{
    Accesses accesses = {.job = job};
    expr_walk(step->condition, note_access, &accesses);
    expr_walk(step->value, note_access, &accesses);
    list_each (subscript, &step->target->args)
        expr_walk(*subscript, note_access, &accesses);
    list_push(job, &accesses.found, step->target);
    return accesses.found;
}

const Expr *zero_of(Job *job, Type type)
{
    return expr_constant(job, type.scalar, (Value){0});
}

bool loop_match_bounds(const Loop *loop, int64_t *begin, int64_t *count)
{
    int64_t end;
    if (!expr_match_int(loop->begin, begin) || !expr_match_int(loop->end, &end) ||
        *begin < -MAX_BOUND || end > MAX_BOUND)
        return false;
    *count = end > *begin ? end - *begin : 0;
    return true;
}

typedef struct {
    Job *job;
    const Var *index;
    int64_t value;
} Fixing;

static const Expr *fix_index(const Expr *node, void *data)
{
    const Fixing *fixing = data;
    bool is_index = node->kind == EXPR_VAR && node->var == fixing->index;
    return is_index ? expr_index(fixing->job, fixing->value) : NULL;
}

Step step_fix_index(Job *job, const Step *step, const Var *index, int64_t value)
{
    return step_rewrite(job, step, fix_index, &(Fixing){job, index, value});
}

static const Expr *unroll_reduction(const Expr *node, void *job)
{
    int64_t begin, count, term_count = 1;
    if (node->kind != EXPR_REDUCE || node->type.lanes > 1 ||
        tree_holds_reduction(node->args.items[0]))
        return NULL;
    list_each (loop, &node->loops)
        if (!loop_match_bounds(loop, &begin, &count) || (term_count *= count) > MAX_UNROLLED_TERMS)
            return NULL;

    Scalar scalar = node->type.scalar;
    const Expr *total = expr_constant(job, scalar, value_identity(node->op, scalar));
    for (int64_t n = 0; n < term_count; n++) {
        const Expr *term = node->args.items[0];
        int64_t rest = n;
        for (int depth = node->loops.count - 1; depth >= 0; depth--, rest /= count) {
            const Loop *loop = &node->loops.items[depth];
            if (!loop_match_bounds(loop, &begin, &count) || count == 0)
                return NULL;
            term = expr_rewrite(job, term, fix_index,
                                &(Fixing){job, loop->index, begin + rest % count});
        }
        total = expr_binary(job, node->op, total, term);
    }
    return total;
}

Step step_unroll_reductions(Job *job, const Step *step)
{
    return step_rewrite(job, step, unroll_reduction, job);
}

static bool holds_vectors(Job *job, const Step *step)
{
    Exprs accesses = step_accesses(job, step);
    list_each (access, &accesses)
        if ((*access)->type.lanes > 1)
            return true;
    return false;
}

static Steps needed_steps(Job *job, const Steps *steps)
{
    Tensors needed = {0};
    list_each (step, steps)
        if ((*step)->target->tensor->role == TENSOR_OUTPUT)
            tensors_add(job, &needed, (*step)->target->tensor);
    for (int n = 0; n < needed.count; n++)
        list_each (step, steps)
            if ((*step)->target->tensor == needed.items[n])
                tensors_add_step(job, &needed, *step);
    Steps kept = {0};
    list_each (step, steps)
        if (tensors_have(&needed, (*step)->target->tensor))
            list_push(job, &kept, *step);
    return kept;
}

Steps live_steps(Job *job, const Kernel *kernel)
{
    Steps steps = {0}, forwarded = {0};
    if (!steps_of_kernel(job, kernel, &steps))
        return (Steps){0};
    bool has_cycle = false, has_temporary = false;
    list_each (step, &steps) {
        const Tensor *tensor = (*step)->target->tensor;
        if (holds_vectors(job, *step))
            return (Steps){0};
        has_cycle = has_cycle || steps_depend(job, &steps, tensor, tensor);
        has_temporary |=
            tensor->role == TENSOR_RECURRENCE && steps_defining(job, &steps, tensor).count == 1;
    }
    if (!has_cycle)
        return (Steps){0};

    ClosedForms forms = {.facts = facts_new(job, kernel), .steps = &steps};
    list_each (it, &steps) {
        Step *step = job_copy(job, *it, sizeof(Step));
        if (has_temporary)
            step->value = closed_forward(&forms, step->value, true);
        list_push(job, &forwarded, step);
    }
    return needed_steps(job, &forwarded);
}
