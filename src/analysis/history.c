// Finds a recurrence over its own history. The equations of its nest are substituted into each
// other, and one that comes just before the time loop becomes its first step.

#include "analysis/history.h"

enum { MAX_RECALLS = 4, MAX_TERM_TAPS = 4, MAX_BATCH_LOOPS = 6 };

typedef struct {
    Job *job;
    History *history;
    const Facts *facts; // within the nest
    const Expr *target; // of the recurrence
    Tensors defined;
    Steps known;          // one for each tensor so far, with its cases joined
    const Expr *recalled; // by the total that is being read
    bool has_failed;
} Finder;

static const Expr *replace_recalled(const Expr *node, void *data)
{
    Finder *f = data;
    if (node->kind != EXPR_ACCESS || node->tensor != f->target->tensor)
        return NULL;
    f->recalled = f->recalled ? f->recalled : node;
    f->has_failed |= !access_is_same(f->job, node, f->recalled);
    return expr_var(f->job, f->history->past);
}

// Counts a reduction's loop in times.
static const Expr *add_recall(Finder *f, const Expr *reduction)
{
    Job *job = f->job;
    History *h = f->history;
    const Loop *loop = reduction->loops.items;
    f->recalled = NULL;
    const Expr *term = expr_rewrite(job, reduction->args.items[0], replace_recalled, f);
    const Expr *time =
        f->recalled ? access_solve(job, f->target, h->time.index, f->recalled) : NULL;
    int64_t slope = 0;
    if (!time || reduction->loops.count > 1 || tree_holds_reduction(term) ||
        !index_factor(job, time, loop->index, &slope) || (slope != 1 && slope != -1))
        return NULL;

    const Expr *first = index_replace(job, time, loop->index, loop->begin);
    const Expr *past = index_replace(job, time, loop->index, loop->end);
    Range span = slope > 0 ? (Range){first, past}
                           : (Range){index_plus(job, past, 1), index_plus(job, first, 1)};
    if (!facts_imply(f->facts, expr_binary(job, OP_LE, h->time.begin, span.begin)) ||
        !facts_imply(f->facts, expr_binary(job, OP_LE, span.end, expr_var(job, h->time.index))))
        return NULL;
    h->is_reversed |= slope < 0;
    const Expr *index =
        index_solve(job, index_minus(job, time, expr_var(job, h->then)), loop->index);
    term = expr_cast(job, reduction->type.scalar, index_replace(job, term, loop->index, index));
    const Var *var = placeholder_new(job, "total", reduction->type);
    list_push(job, &h->recalls, (Recall){{reduction->op, term, var}, span});
    return expr_var(job, var);
}

static const Step **find_known(const Finder *f, const Tensor *tensor)
{
    list_each (step, &f->known)
        if ((*step)->target->tensor == tensor)
            return step;
    return NULL;
}

static const Expr *replace_read(const Expr *node, void *data)
{
    Finder *f = data;
    const Expr *value = NULL;
    if (node->kind == EXPR_REDUCE) {
        value = add_recall(f, node);
    } else if (node->kind == EXPR_ACCESS && tensors_have(&f->defined, node->tensor)) {
        const Step **known = find_known(f, node->tensor);
        value = known && access_is_same(f->job, (*known)->target, node) ? (*known)->value : NULL;
    } else {
        return NULL;
    }
    f->has_failed |= !value;
    return value ? value : node;
}

static void add_case(Finder *f, const Step *written, const Expr *when)
{
    Job *job = f->job;
    Step step = {.target = written->target,
                 .value = expr_rewrite(job, written->value, replace_read, f),
                 .condition = condition_and(
                     job, when, expr_rewrite(job, written->condition, replace_read, f))};
    const Step **known = find_known(f, step.target->tensor);
    f->has_failed |= tree_size(step.value) > MAX_STEP_NODES;
    list_each (subscript, &step.target->args)
        f->has_failed |= expr_reads_tensor(*subscript, NULL);
    if (!known) {
        list_push(job, &f->known, job_copy(job, &step, sizeof step));
        return;
    }
    f->has_failed |= !access_is_same(job, (*known)->target, step.target);
    step.value = expr_select(job, step.condition, step.value, (*known)->value);
    step.condition = condition_or(job, step.condition, (*known)->condition);
    *known = job_copy(job, &step, sizeof step);
}

static bool has_loops(const Step *step, const Loops *loops)
{
    bool has_all = step->loops.count == loops->count;
    list_each (loop, loops)
        has_all &= loops_find(&step->loops, loop->index) != NULL;
    return has_all;
}

// Whether a step defines the element just before the time loop's first.
static bool is_opening(const Finder *f, const Step *step)
{
    const History *h = f->history;
    const Expr *time = access_solve(f->job, f->target, h->time.index, step->target);
    int64_t lead;
    return has_loops(step, &h->batch) && time &&
           expr_match_difference(f->job, h->time.begin, time, &lead) && lead == 1;
}

static void extract_taps(Finder *f, const Loops *nest)
{
    Job *job = f->job;
    History *h = f->history;
    Loop then = {h->then, h->time.begin, h->time.end};
    Loops pairs = loops_join(job, nest, &(Loops){.items = &then, .count = 1});
    list_each (recall, &h->recalls) {
        Tensors read = {0};
        tensors_add_read(job, &read, recall->total.term);
        list_each (tensor, &read)
            f->has_failed |= tensors_have(&f->defined, *tensor);
        f->has_failed |= expr_reads_tensor(recall->span.begin, NULL) ||
                         expr_reads_tensor(recall->span.end, NULL);
        recall->total.term = taps_extract(job, &h->term_taps, recall->total.term, &pairs, false);
    }
    list_each (it, &f->known) {
        Step step = **it;
        step.value = taps_extract(job, &h->own_taps, step.value, nest, false);
        step.condition = taps_extract(job, &h->own_taps, step.condition, nest, false);
        if (step.target->tensor == f->target->tensor)
            h->element = step.value;
        if (step.target->tensor->role == TENSOR_OUTPUT)
            list_push(job, &h->stores, job_copy(job, &step, sizeof step));
    }
}

static const History *build(Job *job, const Kernel *kernel, const Steps *steps, const Step *cycle,
                            const Loop *time)
{
    History *h = job_make(job, History, .time = *time, .then = index_new(job, "then", NO_LOC),
                          .past = placeholder_new(job, "past", cycle->target->type));
    list_each (loop, &cycle->loops) {
        if (!loop_is_invariant(loop))
            return NULL;
        if (loop != time)
            list_push(job, &h->batch, *loop);
    }
    const Facts *facts = facts_new(job, kernel);
    Finder f = {job, h, facts_in_loops(facts, &cycle->loops), .target = cycle->target};
    list_each (step, steps)
        tensors_add(job, &f.defined, (*step)->target->tensor);
    const Expr *now = expr_var(job, time->index), *has_begun = condition_constant(job, true);
    bool opens = is_opening(&f, steps->items[0]);
    if (opens) {
        Step opening = *steps->items[0];
        opening.target = f.target;
        h->time.begin = index_plus(job, time->begin, -1);
        h->time.end = expr_binary(job, OP_MAX, time->end, time->begin);
        add_case(&f, &opening, expr_binary(job, OP_LT, now, time->begin));
        has_begun = expr_binary(job, OP_GE, now, time->begin);
    }
    for (int n = opens; n < steps->count && !f.has_failed; n++) {
        f.has_failed |= !has_loops(steps->items[n], &cycle->loops);
        add_case(&f, steps->items[n], has_begun);
    }
    if (f.has_failed)
        return NULL;
    Loops nest = loops_join(job, &h->batch, &(Loops){.items = &h->time, .count = 1});
    extract_taps(&f, &nest);
    bool fits = h->recalls.count <= MAX_RECALLS && h->term_taps.count <= MAX_TERM_TAPS &&
                h->own_taps.count <= MAX_TAPS && h->batch.count <= MAX_BATCH_LOOPS;
    return fits && h->recalls.count && !f.has_failed ? h : NULL;
}

typedef struct {
    Job *job;
    Tensors tensors;
} Reduced;

static bool note_reduced(const Expr *node, void *data)
{
    Reduced *reduced = data;
    if (node->kind == EXPR_REDUCE)
        tensors_add_read(reduced->job, &reduced->tensors, node);
    return node->kind != EXPR_REDUCE;
}

const History *history_find(Job *job, const Kernel *kernel)
{
    Steps steps = {0};
    if (!steps_of_scalars(job, kernel, &steps))
        return NULL;
    Reduced reduced = {.job = job};
    list_each (step, &steps)
        expr_walk((*step)->value, note_reduced, &reduced);
    const Step *cycle = NULL;
    list_each (step, &steps)
        cycle = tensors_have(&reduced.tensors, (*step)->target->tensor) ? *step : cycle;
    const History *history = NULL;
    for (int n = 0; cycle && n < cycle->loops.count && !history; n++)
        history = build(job, kernel, &steps, cycle, &cycle->loops.items[n]);
    return history;
}
