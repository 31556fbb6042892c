// Finds taps, and what is known of their bounds.

#include "analysis/tap.h"

// A 5 x 5 window is written out, and so is a reduction over the components of a small vector.
enum { MAX_WRITTEN_TERMS = 27, MAX_WRITTEN_TRIPS = 9 };

const Var *placeholder_new(Job *job, const char *name, Type type)
{
    return job_make(job, Var, .kind = VAR_INDEX, .name = name, .type = type);
}

bool loop_match_trips(Job *job, const Loop *loop, int64_t *trips)
{
    return expr_match_difference(job, loop->end, loop->begin, trips);
}

bool loop_is_invariant(const Loop *loop)
{
    return index_is_invariant(loop->begin) && index_is_invariant(loop->end);
}

static bool is_same_index(Job *job, const Expr *a, const Expr *b)
{
    int64_t gap;
    return expr_match_difference(job, a, b, &gap) && gap == 0;
}

bool loops_coincide(Job *job, const Loop *a, const Map *values, const Loop *b)
{
    return is_same_index(job, index_substitute(job, a->begin, values), b->begin) &&
           is_same_index(job, index_substitute(job, a->end, values), b->end);
}

const Loop *loops_find(const Loops *loops, const Var *index)
{
    list_each (loop, loops)
        if (loop->index == index)
            return loop;
    return NULL;
}

Loops loops_join(Job *job, const Loops *outer, const Loops *inner)
{
    Loops all = {0};
    list_each (loop, outer)
        list_push(job, &all, *loop);
    list_each (loop, inner)
        list_push(job, &all, *loop);
    return all;
}

Step step_substitute(Job *job, const Step *step, const Map *values)
{
    return (Step){step->loops, index_substitute(job, step->target, values),
                  index_substitute(job, step->value, values),
                  index_substitute(job, step->condition, values)};
}

typedef struct {
    Job *job;
    const Loops *nest;
    Taps *taps;
    Exprs certain; // the reads that no choice guards
    bool holds;
} Search;

static bool note_foreign(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind == EXPR_ACCESS || node->kind == EXPR_REDUCE ||
        (node->kind == EXPR_VAR && node->var->kind == VAR_INDEX && !loops_find(s->nest, node->var)))
        s->holds = false;
    return s->holds;
}

bool expr_follows_loops(const Expr *expr, const Loops *nest)
{
    Search s = {.nest = nest, .holds = true};
    expr_walk(expr, note_foreign, &s);
    return s.holds;
}

static bool is_tap(const Expr *node, const Loops *nest)
{
    bool holds = node->kind == EXPR_ACCESS;
    for (int d = 0; holds && d < node->args.count; d++)
        holds = expr_follows_loops(node->args.items[d], nest);
    return holds;
}

static unsigned find_unsafe(Job *job, const Expr *access, const Loops *nest)
{
    unsigned unsafe = 0;
    for (int d = 0; d < access->args.count; d++) {
        Range range;
        int64_t first, room;
        if (!access->tensor->shape[d] || !index_range(job, access->args.items[d], nest, &range) ||
            !expr_match_int(range.begin, &first) || first < 0 ||
            !expr_match_difference(job, access->tensor->shape[d], range.end, &room) || room < 0)
            unsafe |= 1u << d;
    }
    return unsafe;
}

static bool note_unsafe(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind == EXPR_ACCESS)
        s->holds &= is_tap(node, s->nest) && !find_unsafe(s->job, node, s->nest);
    return s->holds;
}

bool taps_are_safe(Job *job, const Expr *expr, const Loops *nest)
{
    Search s = {.job = job, .nest = nest, .holds = true};
    expr_walk(expr, note_unsafe, &s);
    return s.holds;
}

static bool note_certain(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind == EXPR_ACCESS)
        list_push(s->job, &s->certain, node);
    if (node->kind == EXPR_SELECT)
        expr_walk(node->args.items[0], note_certain, s);
    return node->kind != EXPR_SELECT && node->kind != EXPR_REDUCE;
}

static const Expr *replace_read(const Expr *node, void *data)
{
    Search *s = data;
    if (!is_tap(node, s->nest))
        return NULL;
    Tap *tap = NULL;
    list_each (it, s->taps)
        tap = expr_equal(it->access, node) ? it : tap;
    if (!tap) {
        const Var *var = placeholder_new(s->job, node->tensor->name, node->type);
        list_push(s->job, s->taps, (Tap){node, var, find_unsafe(s->job, node, s->nest)});
        tap = &list_last(s->taps);
    }
    list_each (read, &s->certain)
        if (expr_equal(*read, node))
            tap->unsafe = 0;
    return expr_var(s->job, tap->var);
}

const Expr *taps_extract(Job *job, Taps *taps, const Expr *expr, const Loops *nest, bool is_certain)
{
    Search s = {.job = job, .nest = nest, .taps = taps};
    if (is_certain)
        expr_walk(expr, note_certain, &s);
    return expr_rewrite(job, expr, replace_read, &s);
}

static const Expr *write_terms(Job *job, const Expr *reduction, int depth, Map *values,
                               const Expr *total)
{
    if (depth == reduction->loops.count) {
        const Expr *term = index_substitute(job, reduction->args.items[0], values);
        return expr_binary(job, reduction->op, total, expr_cast(job, total->type.scalar, term));
    }
    const Loop *loop = &reduction->loops.items[depth];
    int64_t trips = 0;
    loop_match_trips(job, loop, &trips);
    for (int64_t trip = 0; trip < trips; trip++) {
        map_put(job, values, loop->index,
                index_plus(job, index_substitute(job, loop->begin, values), trip));
        total = write_terms(job, reduction, depth + 1, values, total);
    }
    return total;
}

// A sum of 16-bit floats stays as it is, since the math mode chooses the type that it is added in.
static const Expr *write_out(const Expr *node, void *data)
{
    Search *s = data;
    Scalar scalar = node->type.scalar;
    s->holds &= node->type.lanes == 1;
    if (node->kind != EXPR_REDUCE || !s->holds ||
        (node->op == OP_ADD && scalar_is_float(scalar) && scalars[scalar].bytes == 2))
        return NULL;
    int64_t terms = 1, trips;
    list_each (loop, &node->loops)
        if (!loop_match_trips(s->job, loop, &trips) || trips < 0 || trips > MAX_WRITTEN_TRIPS ||
            (terms *= trips) > MAX_WRITTEN_TERMS)
            return NULL;
    Expr reduction = *node;
    reduction.args = (Exprs)EXPRS(expr_rewrite(s->job, node->args.items[0], write_out, s));
    if (terms * tree_size(reduction.args.items[0]) > MAX_STEP_NODES / 2)
        return NULL;
    const Expr *identity = expr_constant(s->job, scalar, value_identity(node->op, scalar));
    return write_terms(s->job, &reduction, 0, &(Map){0}, identity);
}

bool steps_of_scalars(Job *job, const Kernel *kernel, Steps *steps)
{
    Search s = {.job = job, .holds = steps_of_kernel(job, kernel, steps)};
    for (int n = 0; s.holds && n < steps->count; n++) {
        Step step = step_rewrite(job, steps->items[n], write_out, &s);
        s.holds &= tree_size(step.value) <= MAX_STEP_NODES;
        steps->items[n] = job_copy(job, &step, sizeof step);
    }
    return s.holds;
}

bool access_is_same(Job *job, const Expr *a, const Expr *b)
{
    int64_t gap;
    for (int d = 0; d < a->args.count; d++)
        if (!expr_match_difference(job, a->args.items[d], b->args.items[d], &gap) || gap)
            return false;
    return true;
}

const Expr *access_solve(Job *job, const Expr *access, const Var *index, const Expr *element)
{
    if (access->tensor != element->tensor)
        return NULL;
    const Var *unknown = index_new(job, "time", NO_LOC);
    const Expr *form = index_replace(job, access, index, expr_var(job, unknown));
    for (int d = 0; d < form->args.count; d++) {
        const Expr *gap = index_minus(job, form->args.items[d], element->args.items[d]);
        const Expr *value = index_solve(job, gap, unknown);
        if (value && access_is_same(job, index_replace(job, form, unknown, value), element))
            return value;
    }
    return NULL;
}
