// Turns a kernel into rules, and traces each read to the rules that may have defined its element.

#include "analysis/stationary_rule.h"

// Each pair of a read and a writer costs a few questions to isl.
enum { MAX_RULES = 24, MAX_LINKS = 96 };

typedef struct {
    Job *job;
    const Steps *steps;
    const Step *step;
    Loops loops; // with the reductions around the node
    bool has_broadcast, is_foreign;
} Survey;

static bool is_computed(const Expr *node)
{
    return node->kind == EXPR_ACCESS && node->tensor->role != TENSOR_INPUT;
}

static bool note_computed(const Expr *node, void *found)
{
    *(bool *)found |= is_computed(node);
    return !*(bool *)found;
}

static bool reads_computed(const Expr *expr)
{
    bool found = false;
    expr_walk(expr, note_computed, &found);
    return found;
}

// Looks for an element that is read all along a loop, or summed, on a cycle of dependences.
static void survey(Survey *s, const Expr *node)
{
    s->is_foreign |= node->type.lanes > 1;
    if (is_computed(node) && !s->has_broadcast) {
        bool spreads = s->loops.count > s->step->loops.count;
        list_each (loop, &s->loops)
            spreads |= !expr_uses_var(node, loop->index);
        s->has_broadcast =
            spreads && steps_depend(s->job, s->steps, node->tensor, s->step->target->tensor);
    }
    list_each (loop, &node->loops)
        list_push(s->job, &s->loops, *loop);
    list_each (arg, &node->args) {
        s->is_foreign |= node->kind == EXPR_ACCESS && reads_computed(*arg);
        survey(s, *arg);
    }
    s->loops.count -= node->loops.count;
}

static bool may_be_stationary(Job *job, const Steps *steps)
{
    Survey s = {.job = job, .steps = steps};
    list_each (step, steps) {
        s.step = *step;
        s.loops.count = 0;
        list_each (loop, &s.step->loops)
            list_push(job, &s.loops, *loop);
        s.is_foreign |= expr_reads_tensor(s.step->condition, NULL);
        survey(&s, s.step->value);
    }
    return s.has_broadcast && !s.is_foreign;
}

// The step without one of its loops, whose index becomes `value`.
static Step fix_loop(Job *job, const Step *step, const Loop *fixed, const Expr *value)
{
    const Var *index = fixed->index;
    const Expr *condition = condition_and(job, condition_of_loop(job, fixed), step->condition);
    Step result = {.target = step->target ? index_replace(job, step->target, index, value) : NULL,
                   .value = index_replace(job, step->value, index, value),
                   .condition = index_replace(job, condition, index, value)};
    list_each (loop, &step->loops)
        if (loop != fixed)
            list_push(job, &result.loops,
                      (Loop){loop->index, index_replace(job, loop->begin, index, value),
                             index_replace(job, loop->end, index, value)});
    return result;
}

const Expr *equality_solve(Job *job, const Expr *condition, const Var *index)
{
    if (condition->kind != EXPR_OP || condition->op != OP_EQ ||
        !type_equal(condition->args.items[0]->type, TYPE(INDEX)))
        return NULL;
    const Expr *gap = index_minus(job, condition->args.items[0], condition->args.items[1]);
    return expr_reads_tensor(gap, NULL) ? NULL : index_solve(job, gap, index);
}

// `for k, i { ... when i == k }` has no need of the loop over i. The last `kept` loops stay.
static Step drop_pinned_loops(Job *job, Step step, int kept)
{
    for (int n = step.loops.count - 1 - kept; n >= 0; n--) {
        const Loop *loop = &step.loops.items[n];
        Exprs terms = condition_terms(job, step.condition);
        const Expr *value = NULL;
        for (int t = 0; t < terms.count && !value; t++)
            value = equality_solve(job, terms.items[t], loop->index);
        for (const Loop *inner = loop; value && inner <= &list_last(&step.loops); inner++)
            value = expr_uses_var(value, inner->index) ? NULL : value;
        if (value)
            step = fix_loop(job, &step, loop, value);
    }
    return step;
}

// A reduction that is the same all along a loop is computed once, ahead of it.
static Step drop_unused_loops(Job *job, Step step)
{
    for (int n = step.loops.count - 2; n >= 0 && reads_computed(step.value); n--) {
        const Var *index = step.loops.items[n].index;
        bool is_used = expr_uses_var(step.value, index);
        list_each (loop, &step.loops)
            is_used |= expr_uses_var(loop->begin, index) || expr_uses_var(loop->end, index);
        if (is_used)
            continue;
        memmove(&step.loops.items[n], &step.loops.items[n + 1],
                (size_t)(--step.loops.count - n) * sizeof(Loop));
        Exprs terms = condition_terms(job, step.condition);
        step.condition = condition_constant(job, true);
        list_each (term, &terms)
            if (!expr_uses_var(*term, index))
                step.condition = condition_and(job, step.condition, *term);
    }
    return step;
}

static const Expr *take_reductions(Rules *rules, const Step *step, const Expr *node,
                                   const Expr *guard);

// Gives the outermost loop of a reduction a rule of its own, and returns the read of its result.
static const Expr *add_reduction(Rules *rules, const Step *around, const Expr *node,
                                 const Expr *guard)
{
    Job *job = rules->job;
    Step step = {.value = node->args.items[0], .condition = guard};
    if (node->loops.count > 1) {
        Expr *inner = job_copy(job, node, sizeof *node);
        inner->loops = (Loops){.items = node->loops.items + 1, .count = node->loops.count - 1};
        step.value = inner;
    }
    list_each (loop, &around->loops)
        list_push(job, &step.loops, *loop);
    list_push(job, &step.loops, node->loops.items[0]);
    step = drop_unused_loops(job, drop_pinned_loops(job, step, 1));
    step.value = take_reductions(rules, &step, step.value, step.condition);

    Exprs subscripts = indices_of(job, &step.loops);
    const Tensor *total =
        job_make(job, Tensor, .role = TENSOR_RECURRENCE, .name = "total", .loc = node->loc,
                 .type = node->type, .rank = --subscripts.count);
    step.target = access_new(job, total, subscripts);
    list_push(job, &rules->rules, job_make(job, Rule, step, .is_reduction = true, .op = node->op));
    return step.target;
}

static const Expr *take_reductions(Rules *rules, const Step *step, const Expr *node,
                                   const Expr *guard)
{
    Job *job = rules->job;
    if (!tree_holds_reduction(node) || rules->rules.count > MAX_RULES)
        return node;
    if (node->kind == EXPR_REDUCE)
        return add_reduction(rules, step, node, guard);
    Expr copy = *node;
    copy.args = (Exprs){0};
    for (int n = 0; n < node->args.count; n++) {
        const Expr *test = condition_of_argument(job, node, n);
        const Expr *inner = expr_reads_tensor(test, NULL) ? guard : condition_and(job, guard, test);
        list_push(job, &copy.args, take_reductions(rules, step, node->args.items[n], inner));
    }
    return expr_build(job, &copy);
}

// `when a || b` is two equations, each of which may have fewer loops than the whole.
static void add_equation(Rules *rules, Step step)
{
    Job *job = rules->job;
    const Expr *when = step.condition;
    bool is_either = when->kind == EXPR_SELECT && condition_is_true(when->args.items[1]);
    if (is_either && rules->rules.count <= MAX_RULES) {
        step.condition = when->args.items[0];
        add_equation(rules, step);
        step.condition =
            condition_and(job, expr_unary(job, OP_NOT, step.condition), when->args.items[2]);
        add_equation(rules, step);
        return;
    }
    step = drop_pinned_loops(job, step, 0);
    step.value = take_reductions(rules, &step, step.value, step.condition);
    list_push(job, &rules->rules, job_make(job, Rule, .step = step));
}

// Such a rule is cheaper to evaluate where it is read than to pass on.
static bool reads_inputs_only(const Rule *rule)
{
    return !rule->is_reduction && !reads_computed(rule->step.value);
}

static const Expr *add_link(Rules *rules, Link link)
{
    link.tensor = *link.writer->step.target->tensor;
    Link *added = job_copy(rules->job, &link, sizeof link);
    list_push(rules->job, &rules->links, added);
    return access_new(rules->job, &added->tensor, (Exprs){0});
}

// Where a rule defines the element that is read, and there its value, or else its loops.
static bool find_instance(const Facts *facts, const Rule *writer, const Expr *access,
                          Step *instance)
{
    Job *job = facts->job;
    if (writer->is_reduction) {
        *instance = (Step){.value = access, .condition = condition_constant(job, true)};
        return true;
    }
    Step step = writer->step;
    if (!reads_inputs_only(writer))
        step.value = access_new(job, access->tensor, indices_of(job, &step.loops));
    return step_solve(facts, &step, &step.target->args, &access->args, instance);
}

// A choice among the writers. The proofs have shown that there is one, so the last needs no test.
static const Expr *trace_read(Rules *rules, Rule *reader, const Expr *access, const Facts *facts)
{
    Job *job = rules->job;
    const Expr *choice = NULL;
    list_each (it, &rules->rules) {
        Rule *writer = *it;
        Step instance;
        if (writer->step.target->tensor != access->tensor)
            continue;
        if (rules->links.count > MAX_LINKS || !find_instance(facts, writer, access, &instance))
            return NULL;
        if (!writer->is_reduction &&
            facts_imply(facts, expr_unary(job, OP_NOT, instance.condition)))
            continue;
        const Expr *value = instance.value;
        if (!reads_inputs_only(writer))
            value = add_link(rules, (Link){.reader = reader,
                                           .writer = writer,
                                           .image = instance.value->args,
                                           .facts = facts_and(facts, instance.condition)});
        choice = choice ? expr_select(job, facts_prune(facts, instance.condition), value, choice)
                        : value;
    }
    return choice ? choice : expr_constant(job, access->type.scalar, (Value){0});
}

static const Expr *trace(Rules *rules, Rule *reader, const Expr *node, const Facts *facts)
{
    Job *job = rules->job;
    if (is_computed(node))
        return trace_read(rules, reader, node, facts);
    if (!reads_computed(node))
        return node;
    Expr copy = *node;
    copy.args = (Exprs){0};
    for (int n = 0; n < node->args.count; n++) {
        const Facts *inner = facts_and(facts, condition_of_argument(job, node, n));
        list_push(job, &copy.args, trace(rules, reader, node->args.items[n], inner));
        if (!list_last(&copy.args))
            return NULL;
    }
    return expr_build(job, &copy);
}

static bool is_batch_loop(const Rules *rules, int depth)
{
    const Loops *first = &rules->rules.items[0]->step.loops;
    list_each (it, &rules->rules) {
        const Loops *loops = &(*it)->step.loops;
        if (depth >= loops->count - (*it)->is_reduction)
            return false;
        const Loop *loop = &loops->items[depth], *model = &first->items[depth];
        if (!index_is_invariant(loop->begin) || !index_is_invariant(loop->end) ||
            !expr_equal(loop->begin, model->begin) || !expr_equal(loop->end, model->end))
            return false;
    }
    list_each (it, &rules->links) {
        const Expr *image = (*it)->image.items[depth];
        if (image->kind != EXPR_VAR || image->var != (*it)->reader->step.loops.items[depth].index)
            return false;
    }
    return true;
}

bool rules_of_kernel(Job *job, const Kernel *kernel, Rules *rules)
{
    Steps steps = {0};
    if (!steps_of_kernel(job, kernel, &steps) || steps.count > MAX_RULES ||
        !may_be_stationary(job, &steps))
        return false;
    *rules = (Rules){.job = job, .facts = facts_new(job, kernel)};
    list_each (step, &steps)
        add_equation(rules, **step);
    if (rules->rules.count > MAX_RULES)
        return false;
    list_each (it, &rules->rules) {
        Rule *rule = *it;
        const Facts *facts = facts_in_loops(rules->facts, &rule->step.loops);
        rule->value = trace(rules, rule, rule->step.value, facts_and(facts, rule->step.condition));
        if (!rule->value || tree_size(rule->value) > MAX_STEP_NODES ||
            tree_holds_reduction(rule->step.target))
            return false;
    }
    int kept = 0;
    list_each (rule, &rules->rules)
        if (!reads_inputs_only(*rule) || (*rule)->step.target->tensor->role == TENSOR_OUTPUT)
            rules->rules.items[kept++] = *rule;
    rules->rules.count = kept;
    while (rules->links.count && is_batch_loop(rules, rules->batch_depth))
        rules->batch_depth++;
    return rules->links.count > 0;
}

const Expr *link_image(Job *job, const Link *link, const Expr *expr)
{
    Map values = {0};
    for (int n = 0; n < link->image.count; n++)
        map_put(job, &values, link->writer->step.loops.items[n].index, link->image.items[n]);
    return index_substitute(job, expr, &values);
}
