// Turns a kernel into rules, and traces each read to the rules that may have defined its element.

#include "analysis/stationary_rule.h"

// Each pair of a read and a writer costs a few questions to isl.
enum { MAX_RULES = 24, MAX_LINKS = 96 };

typedef struct {
    Job *job;
    const Steps *steps;
    const Step *step;

    bool has_broadcast, is_foreign;
} Survey;

static bool note_computed(const Expr *node, void *found)
{
    *(bool *)found |= is_computed(node);
    return !*(bool *)found;
}

bool reads_computed(const Expr *expr)
{
    bool found = false;
    expr_walk(expr, note_computed, &found);
    return found;
}

// Looks for an element that is read all along a loop, or summed, on a cycle of dependences.
static void survey(Survey *s, const Expr *node, bool is_reduced)
{
    s->is_foreign |= node->type.lanes > 1;
    if (node->kind == EXPR_ACCESS && node->tensor->role != TENSOR_INPUT && !s->has_broadcast) {
        bool spreads = is_reduced;
        list_each (loop, &s->step->loops)
            spreads |= !expr_uses_var(node, loop->index);
        s->has_broadcast =
            spreads && steps_depend(s->job, s->steps, node->tensor, s->step->target->tensor);
    }
    list_each (arg, &node->args)
        survey(s, *arg, is_reduced || node->kind == EXPR_REDUCE);
}

static bool may_be_stationary(Job *job, const Steps *steps)
{
    Survey s = {.job = job, .steps = steps};
    list_each (step, steps) {
        s.step = *step;
        s.is_foreign |= expr_reads_tensor(s.step->condition, NULL);
        list_each (subscript, &s.step->target->args)
            s.is_foreign |= expr_reads_tensor(*subscript, NULL) || tree_holds_reduction(*subscript);
        list_each (loop, &s.step->loops)
            s.is_foreign |= tree_holds_reduction(loop->begin) || tree_holds_reduction(loop->end);
        survey(&s, s.step->value, false);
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
                          bool wants_value, Step *instance)
{
    Job *job = facts->job;
    if (writer->is_reduction) {
        *instance = (Step){.value = access, .condition = condition_constant(job, true)};
        return true;
    }
    Step step = writer->step;
    if (!wants_value)
        step.value = access_new(job, access->tensor, indices_of(job, &step.loops));
    return step_solve(facts, &step, &step.target->args, &access->args, instance);
}

// The terms of a condition that depend on no data.
static const Expr *known_terms(Job *job, const Expr *condition)
{
    const Expr *known = condition_constant(job, true);
    Exprs terms = condition_terms(job, condition);
    list_each (term, &terms)
        if (!expr_reads_tensor(*term, NULL))
            known = condition_and(job, known, *term);
    return known;
}

// A choice among the writers. The proofs have shown that there is one, so the last needs no test.
static const Expr *trace_read(Rules *rules, Rule *reader, const Expr *access, const Facts *facts)
{
    Job *job = rules->job;
    const Expr *choice = NULL, *is_other = condition_constant(job, false);
    bool is_found_late = false;
    list_each (subscript, &access->args)
        is_found_late |= reads_computed(*subscript);
    list_each (it, &rules->rules) {
        Rule *writer = *it;
        bool inlines = reads_inputs_only(writer) && !is_found_late;
        Step instance;
        if (writer->step.target->tensor != access->tensor)
            continue;
        if (rules->links.count > MAX_LINKS ||
            !find_instance(facts, writer, access, inlines, &instance))
            return NULL;
        const Expr *known = known_terms(job, instance.condition), *test = instance.condition;
        if (!writer->is_reduction && facts_imply(facts, expr_unary(job, OP_NOT, known)))
            continue;
        const Facts *there = facts_and(facts, known);
        const Expr *value = instance.value;
        if (!inlines)
            value = add_link(
                rules,
                (Link){.reader = reader, .writer = writer, .image = value->args, .facts = there});
        if (choice && expr_reads_tensor(test, NULL) &&
            facts_imply(there, expr_unary(job, OP_NOT, is_other)))
            test = known;
        choice = choice ? expr_select(job, facts_prune(facts, test), value, choice) : value;
        is_other = condition_or(job, is_other, known);
    }
    return choice ? choice : expr_constant(job, access->type.scalar, (Value){0});
}

static const Expr *trace(Rules *rules, Rule *reader, const Expr *node, const Facts *facts)
{
    Job *job = rules->job;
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
    const Expr *traced = expr_build(job, &copy);
    return is_computed(node) ? trace_read(rules, reader, traced, facts) : traced;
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

static bool is_loop_index(const Expr *node)
{
    return node->kind == EXPR_VAR && node->var->kind == VAR_INDEX;
}

static bool find_diagonal(const Expr *node, void *data)
{
    const Expr **least = data;
    list_each (loop, &node->loops) {
        const Expr *end = loop->end;
        if (end->kind == EXPR_OP && end->op == OP_MIN && is_loop_index(end->args.items[0]) &&
            is_loop_index(end->args.items[1]))
            *least = end;
    }
    return !*least;
}

static const Expr *take_side(const Expr *node, void *data)
{
    const Expr *const *least_and_side = data;
    return expr_equal(node, least_and_side[0]) ? least_and_side[1] : NULL;
}

bool steps_halve(Job *job, const Steps *steps, Steps *halves)
{
    const Expr *least = NULL;
    list_each (step, steps)
        expr_walk((*step)->value, find_diagonal, (void *)&least);
    *halves = (Steps){0};
    for (int n = 0; least && n < steps->count; n++) {
        const Step *step = steps->items[n];
        const Expr *const *pair = least->args.items;
        int found = 0;
        list_each (loop, &step->loops)
            found += loop->index == pair[0]->var || loop->index == pair[1]->var;
        if (found < 2)
            list_push(job, halves, step);
        for (int side = 0; found == 2 && side < 2; side++) {
            Step half =
                step_rewrite(job, step, take_side, (void *)(const Expr *[]){least, pair[side]});
            half.condition = condition_and(
                job, half.condition, expr_binary(job, side ? OP_GT : OP_LE, pair[0], pair[1]));
            list_push(job, halves, job_copy(job, &half, sizeof half));
        }
    }
    return least;
}

// What the steps define becomes a recurrence variable, and any other such variable an input.
typedef struct {
    Job *job;
    const Steps *steps;
    Map copies, originals;
} Recasting;

static const Expr *recast(const Expr *node, void *data)
{
    Recasting *r = data;
    if (node->kind != EXPR_ACCESS || node->tensor->role == TENSOR_INPUT)
        return NULL;
    bool is_defined = steps_defining(r->job, r->steps, node->tensor).count > 0;
    if (is_defined == is_computed(node))
        return NULL;
    Tensor *copy = map_get(&r->copies, node->tensor);
    if (!copy) {
        copy = job_copy(r->job, node->tensor, sizeof *copy);
        copy->role = is_defined ? TENSOR_RECURRENCE : TENSOR_INPUT;
        map_put(r->job, &r->copies, node->tensor, copy);
        map_put(r->job, &r->originals, copy, node->tensor);
    }
    Exprs subscripts = {0};
    list_each (subscript, &node->args)
        list_push(r->job, &subscripts, expr_rewrite(r->job, *subscript, recast, r));
    return access_new(r->job, copy, subscripts);
}

static bool is_needed(const Rules *rules, const Rule *rule)
{
    list_each (link, &rules->links)
        if ((*link)->writer == rule || (*link)->reader == rule)
            return true;
    return rule->output;
}

bool rules_of_steps(const Facts *facts, const Steps *steps, Rules *rules)
{
    Job *job = facts->job;
    if (steps->count > MAX_RULES || !may_be_stationary(job, steps))
        return false;
    *rules = (Rules){.job = job, .facts = facts};
    Recasting recasting = {.job = job, .steps = steps};
    list_each (step, steps)
        add_equation(rules, step_rewrite(job, *step, recast, &recasting));
    if (rules->rules.count > MAX_RULES)
        return false;
    list_each (it, &rules->rules) {
        Rule *rule = *it;
        const Facts *inside = facts_in_loops(facts, &rule->step.loops);
        rule->output = map_get(&recasting.originals, rule->step.target->tensor);
        rule->value = trace(rules, rule, rule->step.value, facts_and(inside, rule->step.condition));
        if (!rule->value || tree_size(rule->value) > MAX_STEP_NODES)
            return false;
    }
    int kept = 0;
    list_each (rule, &rules->rules)
        if (is_needed(rules, *rule))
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
