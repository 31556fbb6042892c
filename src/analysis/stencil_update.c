// Turns a field's equations into one expression of taps and coefficients, once for any cell and
// once for the interior, where every test of the boundary is decided.

#include <stdlib.h>

#include "analysis/stencil.h"

enum { MAX_INLINING = 3, MAX_TAPS = 160, MAX_DEFINITIONS = 128 };

static const Expr *negate(Job *job, const Expr *condition)
{
    return expr_unary(job, OP_NOT, condition);
}

// A node with each argument rewritten under the facts that hold where it is evaluated.
typedef const Expr *Rewrite(void *data, const Expr *expr, const Facts *facts);

static const Expr *rewrite_arguments(const Expr *node, const Facts *facts, Rewrite *rewrite,
                                     void *data)
{
    Expr copy = *node;
    copy.args = (Exprs){0};
    for (int n = 0; n < node->args.count; n++) {
        const Facts *inner = facts;
        if (node->kind == EXPR_SELECT && n > 0 && node->args.items[0]->type.lanes == 1)
            inner = facts_and(facts, condition_of_argument(facts->job, node, n));
        list_push(facts->job, &copy.args, rewrite(data, node->args.items[n], inner));
    }
    return node->args.count ? expr_build(facts->job, &copy) : node;
}

// Deciding

typedef struct {
    const Expr *claim;
    bool holds;
} Answer;

typedef struct {
    const Facts *facts;
    LIST(Answer) answers; // a stencil asks the same few things again and again
} Oracle;

static bool is_implied(Oracle *oracle, const Expr *claim)
{
    list_each (answer, &oracle->answers)
        if (expr_equal(answer->claim, claim))
            return answer->holds;
    list_push(oracle->facts->job, &oracle->answers,
              (Answer){claim, facts_imply(oracle->facts, claim)});
    return list_last(&oracle->answers).holds;
}

static const Expr *decide_node(const Expr *node, void *data)
{
    Oracle *oracle = data;
    Job *job = oracle->facts->job;
    if (node->kind == EXPR_REDUCE)
        return node;
    if (node->kind == EXPR_SELECT && type_equal(node->type, TYPE(BOOL))) {
        const Expr *parts[3];
        for (int n = 0; n < 3; n++)
            parts[n] = expr_rewrite(job, node->args.items[n], decide_node, oracle);
        if (parts[1]->kind == EXPR_CONSTANT && expr_equal(parts[1], parts[2]))
            return parts[1];
        return expr_select(job, parts[0], parts[1], parts[2]);
    }
    if (node->kind != EXPR_OP || !type_equal(node->args.items[0]->type, TYPE(INDEX)) ||
        expr_reads_tensor(node, NULL))
        return NULL;
    const Expr *a = node->args.items[0], *b = list_last(&node->args);
    if (node->op == OP_MIN || node->op == OP_MAX) {
        bool is_first =
            is_implied(oracle, expr_binary(job, node->op == OP_MIN ? OP_LE : OP_GE, a, b));
        if (is_first ||
            is_implied(oracle, expr_binary(job, node->op == OP_MIN ? OP_LE : OP_GE, b, a)))
            return expr_rewrite(job, is_first ? a : b, decide_node, oracle);
    } else if (ops[node->op].gives == GIVES_BOOL) {
        bool holds = is_implied(oracle, node);
        if (holds || is_implied(oracle, negate(job, node)))
            return condition_constant(job, holds);
    }
    return NULL;
}

static const Expr *decide(Oracle *oracle, const Expr *expr)
{
    return expr_rewrite(oracle->facts->job, expr, decide_node, oracle);
}

const Expr *stencil_decide(const Facts *facts, const Expr *expr)
{
    return decide(&(Oracle){.facts = facts}, expr);
}

// Definitions

typedef struct {
    const Stencil *stencil;
    const Field *field;
    int nesting, count;
    bool has_failed;
} Definer;

static const Expr *inline_own_level(void *data, const Expr *expr, const Facts *facts);

static const Expr *define_at(Definer *d, const Map *point, const Facts *facts, const Expr **exists)
{
    Job *job = facts->job;
    Step live[d->field->cases.count];
    int count = 0;
    *exists = condition_constant(job, false);
    list_each (it, &d->field->cases) {
        const Expr *condition = index_substitute(job, (*it)->condition, point);
        if (facts_imply(facts, negate(job, condition)))
            continue;
        const Expr *value = inline_own_level(d, index_substitute(job, (*it)->value, point),
                                             facts_and(facts, condition));
        live[count++] = (Step){.value = value, .condition = condition};
        *exists = condition_or(job, *exists, condition);
    }
    const Expr *value = zero_of(job, d->field->tensor->type);
    if (count > 0 && facts_imply(facts, *exists)) {
        *exists = condition_constant(job, true);
        value = live[--count].value;
    }
    while (count-- > 0)
        value = expr_select(job, live[count].condition, live[count].value, value);
    return value;
}

static const Expr *inline_own_level(void *data, const Expr *expr, const Facts *facts)
{
    Definer *d = data;
    Job *job = facts->job;
    const Stencil *s = d->stencil;
    if (d->has_failed || !expr_reads_tensor(expr, d->field->tensor))
        return expr;
    int64_t lag;
    const Expr *level = expr_var(job, s->levels.index), *exists;
    if (expr->kind != EXPR_ACCESS || expr->tensor != d->field->tensor)
        return rewrite_arguments(expr, facts, inline_own_level, d);
    if (field_match_lag(job, d->field, expr, level, &lag)
            ? lag != 0
            : !facts_imply(facts, expr_binary(job, OP_EQ, index_plus(job, level, d->field->shift),
                                              expr->args.items[d->field->time_dimension])))
        return expr;
    Map point = {0};
    for (int a = 0; a < s->axis_count; a++)
        map_put(job, &point, s->axes[a].loop.index, field_subscript(d->field, expr, a));
    if ((d->has_failed = d->nesting == MAX_INLINING || ++d->count > MAX_DEFINITIONS))
        return expr;
    d->nesting++;
    const Expr *value = define_at(d, &point, facts, &exists);
    d->nesting--;
    return value;
}

const Expr *stencil_define(const Stencil *stencil, int field, const Facts *facts,
                           const Expr **exists)
{
    Definer d = {.stencil = stencil, .field = &stencil->fields[field]};
    const Expr *value = define_at(&d, &(Map){0}, facts, exists);
    if (d.has_failed || tree_size(value) > MAX_STEP_NODES)
        return NULL;
    Oracle oracle = {.facts = facts};
    *exists = decide(&oracle, *exists);
    return decide(&oracle, value);
}

// Taps

typedef struct {
    Job *job;
    Stencil *stencil;
    Update *update;
    Oracle oracle;
    int reader;
    bool has_failed;
} Updater;

// The offsets that a subscript may have from its axis's index.
typedef struct {
    int count;
    int values[2 * MAX_REACH + 1];
} Offsets;

static bool find_bounded(Oracle *oracle, const Expr *gap, Offsets *offsets)
{
    Job *job = oracle->facts->job;
    Range near = {expr_index(job, -MAX_REACH), expr_index(job, MAX_REACH + 1)};
    if (!is_implied(oracle, condition_within(job, gap, near)))
        return false;
    for (int k = -MAX_REACH; k <= MAX_REACH; k++)
        if (!is_implied(oracle, expr_binary(job, OP_NE, gap, expr_index(job, k))))
            offsets->values[offsets->count++] = k;
    offsets->count += !offsets->count; // It is never read.
    return true;
}

// Whether a subscript is one offset along the axis, once its ends are joined.
static bool find_wrapped(Oracle *oracle, const Loop *axis, const Expr *subscript, int *offset)
{
    Job *job = oracle->facts->job;
    const Expr *extent = index_minus(job, axis->end, axis->begin);
    bool is_remainder = subscript->kind == EXPR_OP && subscript->op == OP_MOD &&
                        expr_equal(axis->begin, expr_index(job, 0)) &&
                        facts_equate(oracle->facts, subscript->args.items[1], extent);
    const Expr *gap = index_minus(job, is_remainder ? subscript->args.items[0] : subscript,
                                  expr_var(job, axis->index));
    const Expr *laps[] = {gap, index_minus(job, gap, extent),
                          index_simplify(job, expr_binary(job, OP_ADD, gap, extent))};
    for (int n = 0; n <= 2 * MAX_REACH; n++) {
        *offset = n % 2 ? -(n + 1) / 2 : n / 2;
        const Expr *claim = condition_constant(job, false);
        for (size_t lap = 0; lap < COUNT_OF(laps); lap++)
            claim = condition_or(job, claim,
                                 expr_binary(job, OP_EQ, laps[lap], expr_index(job, *offset)));
        if (is_implied(oracle, claim))
            return true;
    }
    return false;
}

static Offsets find_offsets(Updater *u, Axis *axis, const Expr *subscript, const Facts *facts)
{
    const Expr *gap = index_minus(u->job, subscript, expr_var(u->job, axis->loop.index));
    Offsets offsets = {0};
    int64_t constant;
    if (expr_match_int(gap, &constant) && constant >= -MAX_REACH && constant <= MAX_REACH)
        return (Offsets){1, {(int)constant}};
    Oracle guarded = {.facts = facts}, *oracles[] = {&u->oracle, &guarded};
    for (size_t n = 0; n < COUNT_OF(oracles); n++) {
        if (find_bounded(oracles[n], gap, &offsets))
            return offsets;
        bool may_wrap = u->update == &u->stencil->border || axis->wraps;
        if (may_wrap && find_wrapped(oracles[n], &axis->loop, subscript, &offsets.values[0])) {
            axis->wraps = true;
            return (Offsets){1, {offsets.values[0]}};
        }
    }
    u->has_failed = true;
    return (Offsets){1, {0}};
}

static Tap *find_tap(const Update *update, const Tap *wanted)
{
    list_each (tap, &update->taps)
        if (tap->field == wanted->field && tap->lag == wanted->lag &&
            memcmp(tap->offsets, wanted->offsets, sizeof tap->offsets) == 0)
            return tap;
    return NULL;
}

static const Expr *use_tap(Updater *u, Tap wanted, Type type)
{
    Tap *known = find_tap(u->update, &wanted);
    if (known) {
        known->readers |= wanted.readers;
        return expr_var(u->job, known->var);
    }
    wanted.var = job_make(u->job, Var, VAR_INDEX, "tap", .type = type);
    list_push(u->job, &u->update->taps, wanted);
    u->has_failed |= u->update->taps.count > MAX_TAPS;
    return expr_var(u->job, wanted.var);
}

// A subscript that has several offsets, as a clamped one has, chooses among taps.
static const Expr *choose_tap(Updater *u, const Expr *access, const Offsets *offsets, Tap tap,
                              int axis)
{
    Job *job = u->job;
    if (axis == u->stencil->axis_count || u->has_failed)
        return use_tap(u, tap, access->type);
    const Expr *gap =
        index_minus(job, field_subscript(&u->stencil->fields[tap.field], access, axis),
                    expr_var(job, u->stencil->axes[axis].loop.index));
    const Expr *value = NULL;
    for (int n = 0; n < offsets[axis].count; n++) {
        tap.offsets[axis] = offsets[axis].values[n];
        const Expr *one = choose_tap(u, access, offsets, tap, axis + 1);
        const Expr *is_chosen = expr_binary(job, OP_EQ, gap, expr_index(job, tap.offsets[axis]));
        value = value ? expr_select(job, is_chosen, one, value) : one;
    }
    return value;
}

// Makes an access safe wherever it is evaluated, and whatever a spoiled cell holds.
static const Expr *guard_access(const Expr *node, void *data)
{
    Updater *u = data;
    Job *job = u->job;
    if (node->kind != EXPR_ACCESS)
        return NULL;
    Expr access = *node;
    access.args = (Exprs){0};
    const Expr *is_inside = condition_constant(job, true);
    for (int d = 0; d < node->args.count; d++) {
        list_push(job, &access.args, expr_rewrite(job, node->args.items[d], guard_access, u));
        Range all = {expr_index(job, 0), index_substitute(job, node->tensor->shape[d], &(Map){0})};
        const Expr *subscript = expr_cast(job, SCALAR_INDEX, list_last(&access.args));
        is_inside = condition_and(job, is_inside, condition_within(job, subscript, all));
    }
    return expr_select(job, decide(&u->oracle, is_inside), expr_build(job, &access),
                       zero_of(job, node->type));
}

static bool reads_field(const Stencil *stencil, const Expr *expr)
{
    for (int n = 0; n < stencil->field_count; n++)
        if (expr_reads_tensor(expr, stencil->fields[n].tensor))
            return true;
    return false;
}

static const Expr *use_taps(void *data, const Expr *expr, const Facts *facts)
{
    Updater *u = data;
    Stencil *s = u->stencil;
    if (u->has_failed || !reads_field(s, expr))
        return expr;
    Tap tap = {.field = stencil_field_of(s, expr), .readers = 1u << u->reader};
    if (tap.field < 0) {
        u->has_failed |= expr->kind == EXPR_REDUCE;
        const Expr *node = rewrite_arguments(expr, facts, use_taps, u);
        return expr->kind == EXPR_ACCESS ? guard_access(node, u) : node;
    }
    Field *field = &s->fields[tap.field];
    int64_t lag;
    if (!field_match_lag(u->job, field, expr, expr_var(u->job, s->levels.index), &lag) || lag < 0 ||
        lag > MAX_LAG || (lag == 0 && tap.field >= u->reader)) {
        u->has_failed = true;
        return expr;
    }
    tap.lag = (int)lag;
    field->depth = tap.lag > field->depth ? tap.lag : field->depth;
    Offsets offsets[MAX_AXES];
    for (int a = 0; a < s->axis_count; a++)
        offsets[a] = find_offsets(u, &s->axes[a], field_subscript(field, expr, a), facts);
    return choose_tap(u, expr, offsets, tap, 0);
}

// Coefficients

static const Expr *use_coefficient(const Expr *node, void *data)
{
    Updater *u = data;
    const Stencil *s = u->stencil;
    list_each (tap, &u->update->taps)
        if (expr_uses_var(node, tap->var))
            return NULL;
    Coefficient wanted = {.changes = expr_uses_var(node, s->levels.index),
                          .readers = 1u << u->reader};
    for (int a = 0; a < s->axis_count; a++)
        wanted.axes |= (unsigned)expr_uses_var(node, s->axes[a].loop.index) << a;
    if (tree_holds_reduction(node)) // whose bounds may need their guards
        return node;
    if (node->type.lanes > 1)
        return NULL;
    // Without a load there is nothing to gain by working ahead of a level.
    if (!expr_reads_tensor(node, NULL) && (wanted.changes || !wanted.axes))
        return wanted.axes && node->type.scalar != SCALAR_INDEX ? NULL : node;
    if (node->type.scalar == SCALAR_INDEX && node->kind != EXPR_CAST)
        return node;
    wanted.value = expr_rewrite(u->job, node, guard_access, u);
    list_each (known, &u->update->coefficients) {
        if (expr_equal(known->value, wanted.value)) {
            known->readers |= wanted.readers;
            return expr_var(u->job, known->var);
        }
    }
    wanted.var = job_make(u->job, Var, VAR_INDEX, "coefficient", .type = node->type);
    list_push(u->job, &u->update->coefficients, wanted);
    return expr_var(u->job, wanted.var);
}

static bool find_update(Stencil *s, Update *update, const Facts *facts)
{
    Updater u = {.job = facts->job, .stencil = s, .update = update, .oracle.facts = facts};
    for (; u.reader < s->field_count; u.reader++) {
        const Expr *exists, *value = stencil_define(s, u.reader, facts, &exists);
        if (!value)
            return false;
        if (update == &s->border)
            s->fields[u.reader].exists = exists;
        value = use_taps(&u, value, facts);
        if (u.has_failed)
            return false;
        update->values[u.reader] = expr_rewrite(u.job, value, use_coefficient, &u);
    }
    return true;
}

bool stencil_find_updates(Stencil *stencil, const Facts *facts)
{
    Job *job = facts->job;
    facts = facts_and(stencil_facts(facts, stencil), condition_of_loop(job, &stencil->levels));
    if (!find_update(stencil, &stencil->border, facts))
        return false;
    int total = 0;
    for (int a = 0; a < stencil->axis_count; a++) {
        Axis *axis = &stencil->axes[a];
        list_each (tap, &stencil->border.taps)
            axis->reach = abs(tap->offsets[a]) > axis->reach ? abs(tap->offsets[a]) : axis->reach;
        Range inner = {index_plus(job, axis->loop.begin, MAX_REACH),
                       index_plus(job, axis->loop.end, -MAX_REACH)};
        if (axis->reach > 0)
            facts = facts_and(facts, condition_within(job, expr_var(job, axis->loop.index), inner));
        total += axis->reach;
    }
    if (total == 0 || !find_update(stencil, &stencil->interior, facts))
        return false;
    // A design is made for the border's taps. The interior can have others only where it is empty.
    list_each (tap, &stencil->interior.taps) {
        const Tap *same = find_tap(&stencil->border, tap);
        if (!same || tap->readers & ~same->readers) {
            stencil->interior = stencil->border;
            break;
        }
    }
    return true;
}
