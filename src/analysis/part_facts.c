// What follows from a set of conditions. Questions that a glance does not settle go to isl.

#include "analysis/example.h"
#include "analysis/model.h"
#include "analysis/part_index.h"

const Facts *facts_new(Job *job, const Kernel *kernel)
{
    return job_make(job, Facts, .job = job, .kernel = kernel);
}

const Facts *facts_and(const Facts *facts, const Expr *condition)
{
    Exprs terms = condition_terms(facts->job, condition);
    list_each (term, &terms)
        facts = job_make(facts->job, Facts, facts->job, facts->kernel, *term, facts);
    return facts;
}

const Facts *facts_in_loops(const Facts *facts, const Loops *loops)
{
    list_each (loop, loops)
        facts = facts_and(facts, condition_of_loop(facts->job, loop));
    return facts;
}

// A question is put as one about the parameters of a kernel with no body, in which every index
// has become a scalar argument.
typedef struct {
    Job *job;
    const Facts *facts;
    const Expr *claim;
    Kernel kernel;
    Map scalars;
    bool holds;
} Question;

static const Expr *index_as_scalar(const Expr *node, void *data)
{
    Question *q = data;
    if (node->kind != EXPR_VAR || node->var->kind != VAR_INDEX)
        return NULL;
    Var *scalar = map_get(&q->scalars, node->var);
    if (!scalar) {
        scalar = job_copy(q->job, node->var, sizeof(Var));
        scalar->kind = VAR_SCALAR;
        map_put(q->job, &q->scalars, node->var, scalar);
        list_push(q->job, &q->kernel.parameters, (Parameter){.scalar = scalar});
    }
    return expr_var(q->job, scalar);
}

static bool has_counterexample(Job *job, const Facts *facts, const Expr *claim)
{
    Exprs conditions = {0};
    list_push(job, &conditions, expr_unary(job, OP_NOT, claim));
    for (const Facts *f = facts; f->latest; f = f->earlier)
        if (!expr_reads_tensor(f->latest, NULL))
            list_push(job, &conditions, f->latest);
    return example_exists(job, facts->kernel, &conditions);
}

static void answer(Job *job, void *data)
{
    Question *q = data;
    if (has_counterexample(job, q->facts, q->claim))
        return;
    const Kernel *whole = q->facts->kernel;
    q->kernel = (Kernel){.name = whole->name, .loc = whole->loc, .sizes = whole->sizes};
    q->kernel.requirements = whole->requirements;
    list_each (parameter, &whole->parameters)
        list_push(job, &q->kernel.parameters, *parameter);

    Exprs givens = {0};
    for (const Facts *f = q->facts; f->latest; f = f->earlier)
        if (!expr_reads_tensor(f->latest, NULL))
            list_push(job, &givens, expr_rewrite(job, f->latest, index_as_scalar, q));
    const Expr *claim = expr_rewrite(job, q->claim, index_as_scalar, q);

    Model *model = model_new(job, &q->kernel);
    isl_set *claimed = model_condition(model, NULL, claim);
    if (!claimed)
        return;
    isl_set *known = model->context;
    list_each (given, &givens) {
        isl_set *set = model_condition(model, NULL, *given);
        if (set)
            known =
                pool_keep(model->pool, isl_set_intersect(isl_set_copy(known), isl_set_copy(set)));
    }
    q->holds = pool_test(model->pool, isl_set_is_subset(known, claimed));
}

// A job of its own frees isl's memory at once, and lets a question be too hard without harm.
static bool ask_isl(const Facts *facts, const Expr *claim)
{
    Question q = {.job = job_new(), .facts = facts, .claim = claim};
    Status status = q.job ? job_run(q.job, answer, &q) : STATUS_NO_MEMORY;
    job_free(q.job);
    if (status == STATUS_NO_MEMORY)
        diag_abandon(facts->job, status, "no-memory", "out of host memory");
    return q.holds;
}

static bool is_listed(const Facts *facts, const Expr *claim)
{
    for (; facts->latest; facts = facts->earlier)
        if (expr_equal(facts->latest, claim))
            return true;
    return false;
}

bool facts_imply(const Facts *facts, const Expr *claim)
{
    const Expr *open = condition_constant(facts->job, true);
    Exprs terms = condition_terms(facts->job, claim);
    list_each (term, &terms)
        if (!is_listed(facts, *term))
            open = condition_and(facts->job, open, *term);
    return condition_is_true(open) || (!expr_reads_tensor(open, NULL) && ask_isl(facts, open));
}

const Expr *facts_prune(const Facts *facts, const Expr *condition)
{
    const Expr *rest = condition_constant(facts->job, true);
    Exprs terms = condition_terms(facts->job, condition);
    list_each (term, &terms)
        if (!facts_imply(facts_and(facts, rest), *term))
            rest = condition_and(facts->job, rest, *term);
    return rest;
}

// A pinned index lies on, or next to, the border that one of the comparisons draws.
typedef struct {
    const Facts *facts;
    const Var *index;
    const Expr *value;
} Pin;

static bool try_border(const Expr *node, void *data)
{
    Pin *pin = data;
    Job *job = pin->facts->job;
    if (pin->value || node->kind != EXPR_OP || ops[node->op].gives != GIVES_BOOL ||
        !type_equal(node->args.items[0]->type, TYPE(INDEX)))
        return !pin->value;

    const Expr *gap = index_minus(job, node->args.items[0], node->args.items[1]);
    const Expr *border = index_solve(job, gap, pin->index);
    static const int offsets[] = {0, -1, 1};
    for (size_t n = 0; border && !pin->value && n < COUNT_OF(offsets); n++) {
        const Expr *value = index_plus(job, border, offsets[n]);
        if (facts_imply(pin->facts, expr_binary(job, OP_EQ, expr_var(job, pin->index), value)))
            pin->value = value;
    }
    return false;
}

const Expr *facts_pin(const Facts *facts, const Var *index)
{
    Pin pin = {.facts = facts, .index = index};
    for (const Facts *f = facts; f->latest && !pin.value; f = f->earlier)
        expr_walk(f->latest, try_border, &pin);
    return pin.value;
}

// The side of a choice that the facts decide on, or the expression itself.
static const Expr *decide(const Facts *facts, const Expr *expr)
{
    if (expr->kind != EXPR_SELECT || expr->args.items[0]->type.lanes > 1)
        return expr;
    const Expr *condition = expr->args.items[0];
    if (facts_imply(facts, condition))
        return expr->args.items[1];
    if (facts_imply(facts, expr_unary(facts->job, OP_NOT, condition)))
        return expr->args.items[2];
    return expr;
}

static bool equate_arguments(const Facts *facts, const Expr *a, const Expr *b)
{
    bool is_same_node = a->kind == b->kind && a->op == b->op && a->tensor == b->tensor &&
                        a->is_view == b->is_view && a->view_dimension == b->view_dimension &&
                        a->args.count == b->args.count;
    if (!is_same_node || a->args.count == 0 || a->kind == EXPR_REDUCE)
        return false;
    for (int n = 0; n < a->args.count; n++)
        if (!facts_equate(facts, a->args.items[n], b->args.items[n]))
            return false;
    return true;
}

bool facts_equate(const Facts *facts, const Expr *a, const Expr *b)
{
    Job *job = facts->job;
    if (expr_equal(a, b))
        return true;
    if (!type_equal(a->type, b->type))
        return false;
    if (type_equal(a->type, TYPE(INDEX)) &&
        facts_imply(facts, expr_binary(job, OP_EQ, index_minus(job, a, b), expr_index(job, 0))))
        return true;
    if (equate_arguments(facts, a, b))
        return true;
    const Expr *side_a = decide(facts, a), *side_b = decide(facts, b);
    return (side_a != a || side_b != b) && facts_equate(facts, side_a, side_b);
}
