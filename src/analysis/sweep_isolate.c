// Gives each reduction a step of its own, outside the loops that it does not depend on, and
// replaces reads of what is computed element by element with that computation.

#include "analysis/part_closed.h"
#include "analysis/part_product.h"
#include "analysis/sweep.h"

enum { MAX_NESTING = 32 };

typedef struct {
    Job *job;
    Steps written;
    Isolated *isolated;
    ClosedForms forms;
    Map prepared; // each written Step to its form without reductions
    int place;    // of the output's step that is being prepared
    int nesting;
    bool parts_sums, has_failed;
} Isolation;

typedef struct {
    Isolation *x;
    Loops loops;
    bool is_certain; // it is evaluated at every point of the loops
} Site;

static const Expr *resolve_node(const Expr *node, void *data);

static const Expr *resolve(Site site, const Expr *expr)
{
    Isolation *x = site.x;
    x->has_failed |= ++x->nesting > MAX_NESTING;
    const Expr *resolved = expr_rewrite(x->job, expr, resolve_node, &site);
    x->nesting--;
    x->has_failed |= tree_size(resolved) > MAX_STEP_NODES;
    return x->has_failed ? expr : resolved;
}

static const Expr *fail(Isolation *x, const Expr *node)
{
    x->has_failed = true;
    return node;
}

static bool is_given(Isolation *x, const Expr *expr)
{
    list_each (step, &x->written)
        if (expr_reads_tensor(expr, (*step)->target->tensor))
            return false;
    return !tree_holds_reduction(expr);
}

static void check_bounds(Isolation *x, const Loops *loops)
{
    list_each (loop, loops)
        x->has_failed |= !is_given(x, loop->begin) || !is_given(x, loop->end);
}

static const Step *prepare(Isolation *x, const Step *step)
{
    Step *prepared = map_get(&x->prepared, step);
    if (prepared)
        return prepared;
    check_bounds(x, &step->loops);
    list_each (subscript, &step->target->args)
        x->has_failed |= !is_given(x, *subscript);
    prepared = job_copy(x->job, step, sizeof *step);
    prepared->condition = resolve((Site){x, step->loops, true}, step->condition);
    prepared->value =
        resolve((Site){x, step->loops, condition_is_true(step->condition)}, step->value);
    map_put(x->job, &x->prepared, step, prepared);
    return prepared;
}

static const Expr *with_term(Job *job, const Expr *reduction, const Expr *term)
{
    Expr *copy = job_copy(job, reduction, sizeof *reduction);
    copy->args = (Exprs){0};
    list_push(job, &copy->args, term);
    return copy;
}

// A glance settles most. A subscript that only the requirements bound takes a proof.
static bool is_safe(const Isolation *x, const Expr *reduction, const Loops *nest)
{
    return taps_are_safe(x->job, reduction, nest) ||
           (!tree_holds_reduction(reduction->args.items[0]) &&
            product_is_safe(facts_in_loops(x->forms.facts, nest), &x->written, reduction));
}

static const Expr *give_step(const Site *site, const Expr *node, const Expr *term)
{
    Isolation *x = site->x;
    Job *job = x->job;
    Loops nest = loops_join(job, &site->loops, &node->loops);
    const Expr *reduction = with_term(job, node, term);
    Tensor *total = job_make(job, Tensor, .role = TENSOR_RECURRENCE, .name = "total",
                             .loc = node->loc, .type = node->type);
    Step *step =
        job_make(job, Step, .value = reduction, .condition = condition_constant(job, true));
    list_each (loop, &site->loops) {
        if (!expr_uses_var(reduction, loop->index))
            continue;
        if (!loop_is_invariant(loop) || !index_is_natural(loop->begin) || total->rank == MAX_RANK)
            return fail(x, node);
        total->shape[total->rank++] = loop->end;
        list_push(job, &step->loops, *loop);
    }
    // It now runs even where a guard fails, or where a loop that it has left is empty.
    bool is_certain = site->is_certain && step->loops.count == site->loops.count;
    if (x->has_failed || (!is_certain && !is_safe(x, reduction, &nest)))
        return fail(x, node);
    step->target = access_new(job, total, indices_of(job, &step->loops));
    list_push(job, &x->isolated->steps, step);
    return step->target;
}

typedef struct {
    const Var *index;
    Direction direction;
} Bearing;

static bool note_direction(const Expr *node, void *data)
{
    Bearing *bearing = data;
    if (node->kind == EXPR_ACCESS && node->args.count > 1 && expr_uses_var(node, bearing->index))
        bearing->direction |= expr_uses_var(list_last(&node->args), bearing->index)
                                  ? DIRECTION_ALONG
                                  : DIRECTION_DOWN;
    return true;
}

Direction sweep_direction(const Expr *expr, const Var *index)
{
    Bearing bearing = {index, DIRECTION_NONE};
    expr_walk(expr, note_direction, &bearing);
    return bearing.direction;
}

typedef struct {
    Job *job;
    const Var *index; // the sum's innermost
    const Expr *choice;
    int side;
} Parting;

static bool note_choice(const Expr *node, void *data)
{
    Parting *p = data;
    if (node->kind == EXPR_SELECT && !p->choice &&
        condition_as_limit(p->job, node->args.items[0]) &&
        directions_clash(sweep_direction(node->args.items[1], p->index),
                         sweep_direction(node->args.items[2], p->index)))
        p->choice = node;
    return node->kind != EXPR_SELECT;
}

static const Expr *take_side(const Expr *node, void *data)
{
    const Parting *p = data;
    return node == p->choice ? node->args.items[p->side] : NULL;
}

// sum(f(c ? a : b))  =>  sum(c ? f(a) : 0) + sum(!c ? f(b) : 0)
static const Expr *isolate_reduction(const Site *site, const Expr *node)
{
    Isolation *x = site->x;
    Job *job = x->job;
    check_bounds(x, &node->loops);
    Loops nest = loops_join(job, &site->loops, &node->loops);
    const Expr *term = resolve((Site){x, nest, site->is_certain}, node->args.items[0]), *sums[2];
    Scalar scalar = node->type.scalar;
    Parting p = {.job = job, .index = list_last(&node->loops).index};
    // Each part of a sum of halves would be rounded.
    if (node->op == OP_ADD && !(scalar_is_float(scalar) && scalars[scalar].bytes == 2))
        expr_walk(term, note_choice, &p);
    x->isolated->has_clash |= p.choice != NULL;
    if (!p.choice || !x->parts_sums)
        return give_step(site, node, term);
    x->isolated->reassociates |= !scalar_is_integer(scalar);
    for (p.side = 1; p.side <= 2; p.side++)
        sums[p.side - 1] =
            give_step(site, node,
                      expr_select(job, condition_of_argument(job, p.choice, p.side),
                                  expr_rewrite(job, term, take_side, &p),
                                  expr_constant(job, term->type.scalar, (Value){0})));
    return expr_binary(job, OP_ADD, sums[0], sums[1]);
}

static const Expr *resolve_accumulation(const Site *site, const Expr *read)
{
    Isolation *x = site->x;
    Series series;
    if (!closed_series(&x->forms, read, &series)) {
        const Expr *forwarded = closed_forward(&x->forms, read, true);
        return expr_equal(forwarded, read) ? fail(x, read) : resolve(*site, forwarded);
    }
    if (!series.is_exact && !scalar_is_integer(read->type.scalar)) {
        x->isolated->reassociates = true;
        x->has_failed |= series.op != OP_ADD;
    }
    Expr *total = job_make(x->job, Expr, .kind = EXPR_REDUCE, .type = read->type, .loc = read->loc,
                           .op = series.op, .loops = series.loops);
    list_push(x->job, &total->args, series.term);
    return resolve(*site,
                   series.start ? expr_binary(x->job, series.op, series.start, total) : total);
}

static const Expr *resolve_read(const Site *site, const Expr *read, const Steps *definitions)
{
    Isolation *x = site->x;
    const Tensor *tensor = read->tensor;
    list_each (subscript, &read->args)
        if (!is_given(x, *subscript))
            return fail(x, read);
    bool is_cyclic = steps_depend(x->job, &x->written, tensor, tensor);
    if (definitions->count == 1 && !is_cyclic) {
        const Step *step = prepare(x, definitions->items[0]);
        Step instance;
        if (!x->has_failed &&
            step_solve(x->forms.facts, step, &step->target->args, &read->args, &instance))
            return instance.value;
    }
    if (tensor->role == TENSOR_RECURRENCE && !x->has_failed)
        return resolve_accumulation(site, read);
    for (int n = x->place; n < x->written.count; n++)
        x->has_failed |= x->written.items[n]->target->tensor == tensor;
    return read;
}

static const Expr *resolve_node(const Expr *node, void *data)
{
    const Site *site = data;
    Isolation *x = site->x;
    if (x->has_failed)
        return node;
    if (node->kind == EXPR_REDUCE)
        return isolate_reduction(site, node);
    if (node->kind == EXPR_SELECT && site->is_certain) {
        Site guarded = {x, site->loops, false};
        const Expr *condition = resolve(*site, node->args.items[0]);
        const Expr *then = resolve(guarded, node->args.items[1]);
        return expr_select(x->job, condition, then, resolve(guarded, node->args.items[2]));
    }
    if (node->kind != EXPR_ACCESS)
        return NULL;
    Steps definitions = steps_defining(x->job, &x->written, node->tensor);
    return definitions.count ? resolve_read(site, node, &definitions) : NULL;
}

bool sweep_isolate(Job *job, const Kernel *kernel, bool parts_sums, Isolated *isolated)
{
    Isolation x = {.job = job, .isolated = isolated, .parts_sums = parts_sums};
    Steps *steps = &isolated->steps;
    x.forms = (ClosedForms){.facts = facts_new(job, kernel), .steps = &x.written};
    x.has_failed = !steps_of_scalars(job, kernel, &x.written);
    for (; x.place < x.written.count && !x.has_failed; x.place++) {
        if (x.written.items[x.place]->target->tensor->role != TENSOR_OUTPUT)
            continue;
        const Step *step = prepare(&x, x.written.items[x.place]);
        list_push(job, steps, step);
    }
    return !x.has_failed && steps->count > 0 && steps->count <= MAX_STEPS;
}
