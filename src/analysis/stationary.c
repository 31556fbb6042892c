// Restates placed rules as quantities: over the batch's indices, one step index and one position
// for each axis.

#include "analysis/stationary_rule.h"

typedef struct {
    Job *job;
    const Rules *rules;
    Stationary *s;
    int64_t first_time;
    const Facts *facts;    // that the step is one of the loop's, and no position is negative
    Quantities quantities; // one for each rule
    Map by_rule;
} Restatement;

static bool is_constant(const Expr *expr)
{
    return expr->kind == EXPR_CONSTANT;
}

static void assume(Restatement *r, Op op, const Expr *a, int64_t b)
{
    const Expr *holds = expr_binary(r->job, op, a, expr_index(r->job, b));
    r->s->assumption = condition_and(r->job, r->s->assumption, holds);
}

// A rule at a time such as N - 1 most often copies out the result.
static bool is_late(const Rule *rule)
{
    return index_is_invariant(rule->time) && !is_constant(rule->time);
}

// Whether all that is late can wait until the loop is done, and find its operands still there.
static bool can_wait(const Restatement *r, const Expr *end)
{
    Job *job = r->job;
    list_each (it, &r->rules->links) {
        const Link *link = *it;
        if (is_late(link->reader) ? link->lag && !rule_accumulates(link->writer)
                                  : is_late(link->writer))
            return false;
    }
    list_each (it, &r->rules->rules)
        if (is_late(*it) &&
            !facts_imply(facts_and(r->rules->facts, r->s->assumption),
                         expr_binary(job, OP_EQ, index_plus(job, (*it)->time, 1), end)))
            return false;
    return true;
}

static bool count_steps(Restatement *r)
{
    Job *job = r->job;
    const Expr *begin = NULL, *ends[2] = {NULL, NULL}; // of what is not late, and of everything
    r->first_time = INT32_MAX;
    list_each (it, &r->rules->rules) {
        Range range;
        if (!index_range(job, (*it)->time, &(*it)->step.loops, &range))
            return false;
        if (is_constant(range.begin) && range.begin->constant.i < r->first_time)
            r->first_time = range.begin->constant.i;
        begin = index_extreme(job, OP_MIN, begin, range.begin);
        for (int n = is_late(*it); n < 2; n++)
            ends[n] = index_extreme(job, OP_MAX, ends[n], range.end);
    }
    if (!ends[0] || r->first_time == INT32_MAX || r->first_time < -INT32_MAX)
        return false;
    assume(r, OP_GE, begin, r->first_time);
    bool has_final = can_wait(r, ends[0]);
    list_each (rule, &r->rules->rules)
        (*rule)->is_final = has_final && is_late(*rule);
    r->s->step_count = index_plus(job, ends[!has_final], -r->first_time);
    assume(r, OP_GE, r->s->step_count, 1);
    return true;
}

static bool measure_axes(Restatement *r)
{
    Job *job = r->job;
    for (int axis = 0; axis < AXES; axis++) {
        Range *hull = &r->s->axes[axis].range, range;
        list_each (it, &r->rules->rules) {
            const Loops *loops = &(*it)->step.loops;
            int loop = (*it)->axis_loops[axis];
            if (loop < 0)
                continue;
            if (!index_range(job, expr_var(job, loops->items[loop].index), loops, &range))
                return false;
            hull->begin = index_extreme(job, OP_MIN, hull->begin, range.begin);
            hull->end = index_extreme(job, OP_MAX, hull->end, range.end);
        }
        if (hull->begin)
            assume(r, OP_GE, hull->begin, 0);
    }
    return r->s->axes[0].range.end || r->s->axes[1].range.end;
}

static int count_loops_in_use(const Rule *rule)
{
    return (rule->time_loop >= 0) + (rule->axis_loops[0] >= 0) + (rule->axis_loops[1] >= 0);
}

// The indices take their names from the rule that has most of them.
static void name_indices(Restatement *r)
{
    const Rule *model = r->rules->rules.items[0];
    list_each (rule, &r->rules->rules)
        if (count_loops_in_use(*rule) > count_loops_in_use(model))
            model = *rule;
    const Loop *loops = model->step.loops.items;
    for (int n = 0; n < r->rules->batch_depth; n++)
        list_push(r->job, &r->s->batch, loops[n]);
    const int chosen[] = {model->time_loop, model->axis_loops[0], model->axis_loops[1]};
    const Var **vars[] = {&r->s->step, &r->s->axes[0].position, &r->s->axes[1].position};
    static const char *const spare_names[] = {"step", "row", "column"};
    for (size_t n = 0; n < COUNT_OF(vars); n++)
        *vars[n] = index_new(r->job, chosen[n] < 0 ? spare_names[n] : loops[chosen[n]].index->name,
                             model->step.target->loc);
}

// What stands for each of a rule's loops.
static Map map_indices(const Restatement *r, const Rule *rule)
{
    Job *job = r->job;
    const Loop *loops = rule->step.loops.items;
    Map indices = {0};
    for (int n = 0; n < r->s->batch.count; n++)
        map_put(job, &indices, loops[n].index, expr_var(job, r->s->batch.items[n].index));
    for (int axis = 0; axis < AXES; axis++)
        if (rule->axis_loops[axis] >= 0)
            map_put(job, &indices, loops[rule->axis_loops[axis]].index,
                    expr_var(job, r->s->axes[axis].position));
    if (rule->time_loop >= 0) {
        const Var *index = loops[rule->time_loop].index;
        const Expr *now = index_plus(job, expr_var(job, r->s->step), r->first_time);
        const Expr *gap = index_minus(job, index_substitute(job, rule->time, &indices), now);
        map_put(job, &indices, index, index_solve(job, gap, index));
    }
    return indices;
}

// The step at which an instance runs, from its loops.
static const Expr *step_of(const Restatement *r, const Rule *rule)
{
    return index_plus(r->job, rule->time, rule->is_final - r->first_time);
}

static int lag_of(const Link *link)
{
    return link->reader->is_final ? !link->writer->is_final : link->lag;
}

static const Expr *read_quantity(Job *job, const Quantity *source, int lag,
                                 const Expr *const positions[AXES])
{
    Exprs subscripts = {0};
    list_push(job, &subscripts, expr_index(job, lag));
    for (int axis = 0; axis < AXES; axis++)
        list_push(job, &subscripts,
                  shape_has(source->field.shape, axis) ? positions[axis] : expr_index(job, 0));
    return access_new(job, &source->tensor, subscripts);
}

static const Expr *restate_link(const Expr *node, void *data)
{
    const Restatement *r = data;
    if (!is_computed(node))
        return NULL;
    const Link *link = (const Link *)node->tensor;
    const Quantity *source = map_get(&r->by_rule, link->writer);
    const Expr *positions[AXES] = {0};
    for (int axis = 0; axis < AXES; axis++)
        if (shape_has(source->field.shape, axis))
            positions[axis] = expr_rewrite(
                r->job, link->image.items[link->writer->axis_loops[axis]], restate_link, data);
    return read_quantity(r->job, source, lag_of(link), positions);
}

static void declare_quantity(Restatement *r, const Rule *rule)
{
    const Tensor *tensor = rule->step.target->tensor;
    Quantity *q = job_make(r->job, Quantity, .tensor = *tensor, .is_final = rule->is_final,
                           .field = {.name = tensor->name, .type = tensor->type});
    Field *field = &q->field;
    for (int axis = 0; axis < AXES; axis++) {
        int loop = rule->axis_loops[axis];
        if (rule->is_reduction && loop == rule->step.loops.count - 1) {
            field->kind = FIELD_REDUCTION;
            field->op = rule->op;
            field->axis = axis;
        } else if (loop >= 0) {
            field->shape |= shape_along(axis);
        }
    }
    q->state = (State){.name = tensor->name, .type = tensor->type, .shape = field->shape};
    list_push(r->job, &r->quantities, q);
    map_put(r->job, &r->by_rule, rule, q);
}

// Where the first `depth` loops and the condition hold.
static const Expr *domain_of(const Restatement *r, const Rule *rule, int depth, const Map *indices)
{
    Job *job = r->job;
    const Expr *domain = condition_constant(job, true);
    if (rule->time_loop < 0 && !rule->is_final)
        domain = expr_binary(job, OP_EQ, expr_var(job, r->s->step), step_of(r, rule));
    for (int n = r->s->batch.count; n < depth; n++)
        domain = condition_and(job, domain, condition_of_loop(job, &rule->step.loops.items[n]));
    return index_substitute(job, condition_and(job, domain, rule->step.condition), indices);
}

// An accumulator is needed until its reader's step. After that it may as well go on adding, so a
// term is tested only for what that does not imply: not at all, in a triangular solve.
static void accumulate(const Restatement *r, const Rule *rule, Quantity *q, const Map *indices)
{
    Job *job = r->job;
    const Loops *loops = &rule->step.loops;
    Field *field = &q->field;
    field->domain = domain_of(r, rule, loops->count - 1, indices);
    list_each (it, &r->rules->links) {
        const Link *link = *it;
        if (link->writer != rule)
            continue;
        const Expr *last = index_plus(job, step_of(r, link->reader), -lag_of(link));
        const Expr *is_needed = expr_binary(job, OP_LE, expr_var(job, r->s->step), last);
        bool is_known = true;
        list_each (loop, &link->reader->step.loops)
            is_known &= map_get(indices, loop->index) || !expr_uses_var(last, loop->index);
        if (is_known)
            field->domain =
                condition_and(job, field->domain, index_substitute(job, is_needed, indices));
    }
    const Expr *has_term =
        index_substitute(job, condition_of_loop(job, &list_last(loops)), indices);
    const Expr *here[] = {expr_var(job, r->s->axes[0].position),
                          expr_var(job, r->s->axes[1].position)};
    const Expr *before = read_quantity(job, q, 1, here);
    field->value = expr_select(job, facts_prune(facts_and(r->facts, field->domain), has_term),
                               expr_binary(job, rule->op, before, field->value), before);
    q->state.initial = value_identity(rule->op, field->type.scalar);
}

static bool keeps_order(Job *job, const Rule *rule)
{
    const Var *index = list_last(&rule->step.loops).index;
    bool is_exact = rule->op == OP_MIN || rule->op == OP_MAX ||
                    scalar_is_integer(rule->step.value->type.scalar);
    return is_exact || (rule_accumulates(rule) &&
                        !expr_uses_var(index_minus(job, rule->time, expr_var(job, index)), index));
}

static bool lies_beside_diagonal(const Restatement *r, const Expr *domain)
{
    const Facts *facts = facts_and(r->facts, domain);
    const Expr *row = expr_var(r->job, r->s->axes[0].position);
    const Expr *column = expr_var(r->job, r->s->axes[1].position);
    return facts_imply(facts, expr_binary(r->job, OP_LE, row, column)) ||
           facts_imply(facts, expr_binary(r->job, OP_GE, row, column));
}

static bool define_quantity(Restatement *r, const Rule *rule)
{
    Job *job = r->job;
    Quantity *q = map_get(&r->by_rule, rule);
    Field *field = &q->field;
    Map indices = map_indices(r, rule);
    field->value = index_substitute(job, expr_rewrite(job, rule->value, restate_link, r), &indices);
    field->domain = domain_of(r, rule, rule->step.loops.count, &indices);
    if (rule_accumulates(rule))
        accumulate(r, rule, q, &indices);
    field->domain = facts_prune(rule->is_final ? r->rules->facts : r->facts, field->domain);
    if (rule->output)
        field->target =
            index_substitute(job, access_new(job, rule->output, rule->step.target->args), &indices);
    q->state.is_triangle = field->shape == SHAPE_PLANE && lies_beside_diagonal(r, field->domain);
    q->state.shrinks = expr_uses_var(field->domain, r->s->step);
    r->s->reorders |= rule->is_reduction && !keeps_order(job, rule);

    // Sums of these are kept in f32, which the fields' types do not allow for.
    Scalar scalar = field->type.scalar;
    bool is_half = scalar == SCALAR_F16 || scalar == SCALAR_BF16;
    return !(rule->is_reduction && rule->op == OP_ADD && is_half) &&
           !expr_reads_tensor(field->domain, NULL);
}

Shape shape_of(const Stationary *s, const Expr *expr)
{
    Shape shape = SHAPE_SCALAR;
    for (int axis = 0; axis < AXES; axis++)
        if (expr_uses_var(expr, s->axes[axis].position))
            shape |= shape_along(axis);
    return shape;
}

typedef struct {
    Job *job;
    Stationary *s;
    int axis;
    int direction; // in which the steps are seen to move along the axis: 1, -1 or 0
} Sweep;

static bool find_direction(const Expr *node, void *data)
{
    Sweep *sweep = data;
    if (!is_computed(node))
        return true;
    const Expr *at = node->args.items[1 + sweep->axis],
               *step = expr_var(sweep->job, sweep->s->step);
    const Expr *next = index_replace(sweep->job, at, step->var, index_plus(sweep->job, step, 1));
    int64_t move;
    if (!sweep->direction && shape_of(sweep->s, at) == SHAPE_SCALAR &&
        expr_match_difference(sweep->job, next, at, &move))
        sweep->direction = (move > 0) - (move < 0);
    return false;
}

static const Expr *mirrored(const Sweep *sweep, const Expr *position)
{
    const Expr *end = sweep->s->axes[sweep->axis].range.end;
    return index_minus(sweep->job, index_plus(sweep->job, end, -1), position);
}

static const Expr *mirror_read(const Expr *node, void *data)
{
    const Sweep *sweep = data;
    const Quantity *source = quantity_of(node);
    if (!source)
        return NULL;
    const Expr *positions[AXES];
    for (int axis = 0; axis < AXES; axis++)
        positions[axis] = expr_rewrite(sweep->job, node->args.items[1 + axis], mirror_read, data);
    positions[sweep->axis] = mirrored(sweep, positions[sweep->axis]);
    return read_quantity(sweep->job, source, (int)node->args.items[0]->constant.i, positions);
}

// Steps that start from the far end of an axis start from position 0 once it is turned around.
// Only then is it known, whatever the size, which registers they are done with.
static void orient_axis(Restatement *r, int axis)
{
    Job *job = r->job;
    Sweep sweep = {job, r->s, .axis = axis};
    list_each (q, &r->quantities)
        expr_walk((*q)->field.value, find_direction, &sweep);
    r->s->axes[axis].is_swept = sweep.direction != 0 && r->s->axes[!axis].range.end;
    if (sweep.direction >= 0)
        return;
    const Var *position = r->s->axes[axis].position;
    const Expr *opposite = mirrored(&sweep, expr_var(job, position));
    list_each (q, &r->quantities) {
        Field *field = &(*q)->field;
        // Positions past the end would now stand for negative ones, which no domain tests for.
        if (shape_has(field->shape, axis) ||
            (field->kind == FIELD_REDUCTION && field->axis == axis))
            field->domain =
                condition_and(job, field->domain,
                              expr_binary(job, OP_GE, expr_var(job, position), expr_index(job, 0)));
        field->value = expr_rewrite(job, field->value, mirror_read, &sweep);
        const Expr **parts[] = {&field->value, &field->domain, &field->target};
        for (size_t n = 0; n < COUNT_OF(parts); n++)
            *parts[n] = *parts[n] ? index_replace(job, *parts[n], position, opposite) : NULL;
    }
}

static const Facts *loop_facts(const Restatement *r)
{
    Job *job = r->job;
    const Expr *zero = expr_index(job, 0);
    const Facts *facts = facts_and(
        r->rules->facts, condition_of_loop(job, &(Loop){r->s->step, zero, r->s->step_count}));
    for (int axis = 0; axis < AXES; axis++)
        facts = facts_and(facts,
                          expr_binary(job, OP_GE, expr_var(job, r->s->axes[axis].position), zero));
    return facts;
}

static bool restate(Rules *rules, void *result)
{
    Job *job = rules->job;
    Stationary *s = result;
    *s = (Stationary){.assumption = condition_constant(job, true)};
    Restatement r = {.job = job, .rules = rules, .s = s};
    rules_find_axes(rules);
    name_indices(&r);
    if (!count_steps(&r) || !measure_axes(&r))
        return false;
    r.facts = loop_facts(&r);
    list_each (rule, &rules->rules)
        declare_quantity(&r, *rule);
    list_each (rule, &rules->rules)
        if (!define_quantity(&r, *rule))
            return false;
    for (int axis = 0; axis < AXES; axis++)
        orient_axis(&r, axis);
    return programs_build(rules->facts, &r.quantities, s);
}

// Whether an axis is spare, while the problems along the last batch loop share an input.
static bool wastes_reuse(const Stationary *s)
{
    if (!s->batch.count || (s->axes[0].range.end && s->axes[1].range.end))
        return false;
    list_each (field, &s->programs[STEP_STEADY].fields)
        if (!field_is_fresh(*field) && (*field)->shape != SHAPE_SCALAR &&
            !expr_uses_var((*field)->value, list_last(&s->batch).index))
            return true;
    return false;
}

static const Stationary *find_as_written(const Facts *facts, const Steps *steps)
{
    Rules rules;
    Stationary *s = job_array(facts->job, Stationary, 2);
    if (!rules_of_steps(facts, steps, &rules) || !rules_find_times(&rules, restate, s))
        return NULL;
    // The right-hand sides of a solve are such a loop, if they come first.
    rules.batch_depth--;
    return wastes_reuse(s) && rules_find_times(&rules, restate, s + 1) ? s + 1 : s;
}

const Stationary *stationary_find(const Facts *facts, const Steps *steps)
{
    Steps halves;
    const Stationary *s = find_as_written(facts, steps);
    return s || !steps_halve(facts->job, steps, &halves) ? s : find_as_written(facts, &halves);
}
