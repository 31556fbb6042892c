// Finds the closed form of a recurrence variable. Its equations are cut into cases, each of which
// reads the variable itself or does not; a form is then guessed from them and proved by induction.
//
//     point-wise    X[i, k] = f(A[i, k])                                 f(A[i, k])
//     reuse         X[i, j] = j == 0 ? A[i] : X[i, j - 1]                A[i]
//     accumulation  Z[i, k] = (k == 0 ? 0 : Z[i, k - 1]) + p(k)          sum(p(n) for n in 0..=k)

#include "analysis/part_closed.h"

enum { MAX_CASES = 16, MAX_DETOUR = 8 };

typedef LIST(Step) Cases;

typedef struct {
    Exprs formals;     // an index for each subscript, in which the rest is written
    Cases equations;   // none if one of them cannot be solved for its loops
    bool is_analysed;  // for the fields below
    const Expr *value; // NULL unless it is point-wise or a reuse
    bool is_costly;
    bool follows_sum; // it is a reduction, or point-wise work on one: better stored than repeated
    Series series;    // an accumulation's. The loops are formals, and the outermost has no end
} ClosedForm;

static const ClosedForm *closed_form_of(ClosedForms *forms, const Tensor *tensor);

static const Expr *instantiate(Job *job, const ClosedForm *form, const Expr *expr, const Exprs *at)
{
    Map values = {0};
    for (int d = 0; d < at->count; d++)
        map_put(job, &values, form->formals.items[d]->var, at->items[d]);
    return index_substitute(job, expr, &values);
}

// The place of the innermost loop that a subscript moves with, or -1.
static int loop_of_subscript(const Step *step, int dimension)
{
    int n = step->loops.count - 1;
    while (n >= 0 &&
           !expr_uses_var(step->target->args.items[dimension], step->loops.items[n].index))
        n--;
    return n;
}

// Formals take the names of their loops, since schedules go by those.
static const Var *new_formal(Job *job, const Steps *definitions, int dimension)
{
    for (int n = definitions->count - 1; n >= 0; n--) {
        const Step *step = definitions->items[n];
        int place = loop_of_subscript(step, dimension);
        if (place >= 0)
            return job_copy(job, step->loops.items[place].index, sizeof(Var));
    }
    return index_new(job, "step", NO_LOC);
}

static ClosedForm *equations_of(ClosedForms *forms, const Tensor *tensor)
{
    Job *job = forms->facts->job;
    ClosedForm *form = map_get(&forms->known, tensor);
    if (form)
        return form;
    form = job_array(job, ClosedForm, 1);
    map_put(job, &forms->known, tensor, form);
    Steps definitions = steps_defining(job, forms->steps, tensor);
    if (tensor->role != TENSOR_RECURRENCE || definitions.count > MAX_CASES)
        return form;

    for (int d = 0; d < tensor->rank; d++)
        list_push(job, &form->formals, expr_var(job, new_formal(job, &definitions, d)));
    Cases equations = {0};
    list_each (it, &definitions) {
        const Step *step = *it;
        Step instance;
        if (step->target->is_view ||
            !step_solve(forms->facts, step, &step->target->args, &form->formals, &instance))
            return form;
        list_push(job, &equations, instance);
    }
    form->equations = equations;
    return form;
}

static const Expr *domain_of(Job *job, const Cases *cases)
{
    const Expr *domain = cases->items[0].condition;
    for (int n = 1; n < cases->count; n++)
        domain = condition_or(job, domain, cases->items[n].condition);
    return domain;
}

// One expression that chooses among the cases, for a point where `domain` holds.
static const Expr *join_cases(const Facts *facts, const Cases *cases, const Expr *domain)
{
    const Expr *value = list_last(cases).value;
    for (int n = cases->count - 2; n >= 0; n--) {
        const Expr *condition = facts_prune(facts_and(facts, domain), cases->items[n].condition);
        value = expr_select(facts->job, condition, cases->items[n].value, value);
    }
    return value;
}

// Turns a cycle through other variables into reads of the tensor itself.
typedef struct {
    ClosedForms *forms;
    const Tensor *tensor;
    int steps_left;
    bool has_failed;
} Detour;

static const Expr *shorten_cycle(const Expr *node, void *data)
{
    Detour *detour = data;
    ClosedForms *forms = detour->forms;
    Job *job = forms->facts->job;
    if (detour->has_failed)
        return node;
    if (node->kind != EXPR_ACCESS || node->tensor == detour->tensor ||
        !steps_depend(job, forms->steps, node->tensor, detour->tensor))
        return NULL;

    const ClosedForm *other = equations_of(forms, node->tensor);
    const Cases *cases = &other->equations;
    detour->has_failed = node->is_view || cases->count == 0 || detour->steps_left-- == 0;
    list_each (equation, cases)
        detour->has_failed |= expr_reads_tensor(equation->value, node->tensor);
    if (detour->has_failed)
        return node;
    const Expr *value = join_cases(forms->facts, cases, domain_of(job, cases));
    return expr_rewrite(job, instantiate(job, other, value, &node->args), shorten_cycle, detour);
}

typedef struct {
    const Tensor *tensor;
    const Expr *choice; // a scalar `?:` with a read of the tensor on one side
    const Expr *side;
} Fork;

static bool find_fork(const Expr *node, void *data)
{
    Fork *fork = data;
    if (fork->choice || node->kind == EXPR_REDUCE || !expr_reads_tensor(node, fork->tensor))
        return false;
    if (node->kind == EXPR_SELECT && node->args.items[0]->type.lanes == 1)
        fork->choice = node;
    return !fork->choice;
}

static const Expr *take_fork(const Expr *node, void *data)
{
    const Fork *fork = data;
    return node == fork->choice ? fork->side : NULL;
}

typedef struct {
    const Facts *facts;
    const Tensor *tensor;
    Cases bases, recursions;
    int forks_left;
} Induction;

static bool add_cases(Induction *in, Step whole)
{
    Job *job = in->facts->job;
    Fork fork = {.tensor = in->tensor};
    expr_walk(whole.value, find_fork, &fork);
    if (!fork.choice) {
        Cases *cases = expr_reads_tensor(whole.value, in->tensor) ? &in->recursions : &in->bases;
        if (!facts_imply(facts_and(in->facts, whole.condition), condition_constant(job, false)))
            list_push(job, cases, whole);
        return !expr_reads_tensor(whole.condition, in->tensor);
    }
    if (in->forks_left-- == 0)
        return false;
    for (int side = 1; side <= 2; side++) {
        fork.side = fork.choice->args.items[side];
        Step half = whole;
        half.value = expr_rewrite(job, whole.value, take_fork, &fork);
        half.condition =
            condition_and(job, whole.condition, condition_of_argument(job, fork.choice, side));
        if (!add_cases(in, half))
            return false;
    }
    return true;
}

static bool is_own_element(const Expr *expr, const Tensor *tensor)
{
    if (expr->kind != EXPR_ACCESS || expr->tensor != tensor || expr->is_view)
        return false;
    list_each (subscript, &expr->args)
        if (expr_reads_tensor(*subscript, NULL))
            return false;
    return true;
}

// Reuse.

static bool is_passed_on(const Induction *in, const ClosedForm *form, const Expr *guess)
{
    list_each (step, &in->recursions) {
        const Expr *before = instantiate(in->facts->job, form, guess, &step->value->args);
        if (!facts_equate(facts_and(in->facts, step->condition), guess, before))
            return false;
    }
    list_each (base, &in->bases)
        if (!facts_equate(facts_and(in->facts, base->condition), guess, base->value))
            return false;
    return true;
}

// Moves a base case from the point where it holds to any point that `step` leads to from there.
static void follow_step(const Induction *in, const ClosedForm *form, const Step *step, Step *base)
{
    Job *job = in->facts->job;
    int64_t moves[MAX_RANK];
    for (int d = 0; d < form->formals.count; d++)
        if (!expr_match_difference(job, form->formals.items[d], step->value->args.items[d],
                                   &moves[d]))
            return;
    for (int d = 0; d < form->formals.count; d++) {
        const Expr *formal = form->formals.items[d];
        if (moves[d] != 1 && moves[d] != -1)
            continue;
        const Expr *border = facts_pin(facts_and(in->facts, base->condition), formal->var);
        if (!border)
            continue;
        const Expr *distance = index_minus(job, formal, border);
        Exprs origin = {0};
        for (int e = 0; e < form->formals.count; e++) {
            const Expr *scale = expr_index(job, moves[d] * moves[e]);
            const Expr *way = expr_binary(job, OP_MUL, scale, distance);
            list_push(job, &origin, index_minus(job, form->formals.items[e], way));
        }
        base->value = instantiate(job, form, base->value, &origin);
        base->condition = instantiate(job, form, base->condition, &origin);
        return;
    }
}

static const Expr *solve_reuse(const Induction *in, const ClosedForm *form)
{
    Job *job = in->facts->job;
    list_each (step, &in->recursions)
        if (!is_own_element(step->value, in->tensor))
            return NULL;

    // A base whose condition is a union, as `i == 0 || k == K - 1`, has no single border to follow
    // from; its value is then the guess as it stands.
    Cases moved = {0};
    list_each (base, &in->bases) {
        Step guess = *base;
        if (is_passed_on(in, form, guess.value))
            return guess.value;
        list_each (step, &in->recursions)
            follow_step(in, form, step, &guess);
        if (is_passed_on(in, form, guess.value))
            return guess.value;
        list_push(job, &moved, guess);
    }
    // A delay line holds data from one border, or padding from the other.
    for (int turn = 0; turn < moved.count; turn++) {
        const Expr *guess = join_cases(in->facts, &moved, domain_of(job, &form->equations));
        if (is_passed_on(in, form, guess))
            return guess;
        Step last = list_last(&moved);
        list_last(&moved) = moved.items[turn];
        moved.items[turn] = last;
    }
    return NULL;
}

// Accumulation.

// rest + term, or their minimum or maximum
typedef struct {
    Op op;
    const Expr *rest, *term;
    bool is_fused;
} Addition;

// The ways to read an expression as an addition; returns their number.
static int additions_of(Job *job, const Expr *expr, Addition ways[2])
{
    if (expr->kind != EXPR_OP)
        return 0;
    const Expr *const *args = expr->args.items;
    switch (expr->op) {
    case OP_ADD:
    case OP_MIN:
    case OP_MAX:
        ways[0] = (Addition){expr->op, args[0], args[1], false};
        ways[1] = (Addition){expr->op, args[1], args[0], false};
        return 2;
    case OP_SUB:
        ways[0] = (Addition){OP_ADD, args[0], expr_unary(job, OP_NEG, args[1]), false};
        return 1;
    case OP_FMA:
        ways[0] = (Addition){OP_ADD, args[2], expr_binary(job, OP_MUL, args[0], args[1]), true};
        return 1;
    default: return 0;
    }
}

static bool match_step(const Induction *in, const Expr *value, Addition *step)
{
    Addition ways[2];
    for (int n = additions_of(in->facts->job, value, ways) - 1; n >= 0; n--) {
        *step = ways[n];
        if (is_own_element(step->rest, in->tensor) && !expr_reads_tensor(step->term, in->tensor))
            return true;
    }
    return false;
}

// The term that every step adds, whichever of them spells it most generally.
static const Expr *common_term(const Induction *in, const Addition *steps)
{
    for (int guess = 0; guess < in->recursions.count; guess++) {
        int n = 0;
        while (n < in->recursions.count &&
               facts_equate(facts_and(in->facts, in->recursions.items[n].condition),
                            steps[guess].term, steps[n].term))
            n++;
        if (n == in->recursions.count)
            return steps[guess].term;
    }
    return NULL;
}

// A loop for each subscript along which the sum moves, in the order in which `definition` nests
// them. The outermost is left without bounds.
static bool find_depth(const Induction *in, const ClosedForm *form, const Step *definition,
                       const Addition *steps, Loops *depth)
{
    Job *job = in->facts->job;
    for (int place = 0; place < definition->loops.count; place++) {
        for (int d = 0; d < form->formals.count; d++) {
            const Expr *formal = form->formals.items[d];
            bool moves = false;
            for (int n = 0; n < in->recursions.count; n++)
                moves =
                    moves || !facts_equate(facts_and(in->facts, in->recursions.items[n].condition),
                                           steps[n].rest->args.items[d], formal);
            if (!moves || loop_of_subscript(definition, d) != place)
                continue;
            Range range = {0};
            if (depth->count > 0 &&
                !index_range(job, definition->target->args.items[d], &definition->loops, &range))
                return false;
            list_push(job, depth, (Loop){formal->var, range.begin, range.end});
        }
    }
    return depth->count > 0;
}

static int dimension_of(const ClosedForm *form, const Var *formal)
{
    int d = 0;
    while (form->formals.items[d]->var != formal)
        d++;
    return d;
}

// That `before` is the point just before the formals, where loop `level` moves and those inside it
// start again.
static const Expr *carry_condition(Job *job, const ClosedForm *form, const Loops *depth, int level,
                                   const Exprs *before)
{
    const Expr *wanted[MAX_RANK], *claim = condition_constant(job, true);
    memcpy(wanted, form->formals.items, (size_t)form->formals.count * sizeof(Expr *));
    for (int n = 0; n < depth->count; n++) {
        const Loop *loop = &depth->items[n];
        const Expr *index = expr_var(job, loop->index);
        if (n > 0) {
            Op relation = n > level ? OP_EQ : n == level ? OP_GT : OP_GE;
            claim = condition_and(job, claim, expr_binary(job, relation, index, loop->begin));
            claim = condition_and(job, claim, expr_binary(job, OP_LT, index, loop->end));
        }
        if (n >= level)
            wanted[dimension_of(form, loop->index)] =
                index_plus(job, n == level ? index : loop->end, -1);
    }
    for (int d = 0; d < before->count; d++)
        claim = condition_and(job, claim, expr_binary(job, OP_EQ, before->items[d], wanted[d]));
    return claim;
}

static bool steps_in_order(const Induction *in, const ClosedForm *form, const Loops *depth,
                           const Addition *steps)
{
    Job *job = in->facts->job;
    for (int n = 0; n < in->recursions.count; n++) {
        const Expr *claim = condition_constant(job, false);
        for (int level = 0; level < depth->count; level++)
            claim = condition_or(job, claim,
                                 carry_condition(job, form, depth, level, &steps[n].rest->args));
        if (!facts_imply(facts_and(in->facts, in->recursions.items[n].condition), claim))
            return false;
    }
    return true;
}

// Splits the base's value into the series' start and its first term. False if it holds no term.
static bool match_first_term(const Facts *at_base, const Expr *value, Series *series)
{
    Addition ways[2];
    for (int n = additions_of(at_base->job, value, ways) - 1; n >= 0; n--) {
        if (ways[n].op == series->op && facts_equate(at_base, ways[n].term, series->term)) {
            series->start = ways[n].rest;
            series->is_exact &= !ways[n].is_fused;
            return true;
        }
    }
    series->start = facts_equate(at_base, value, series->term) ? NULL : value;
    return !series->start;
}

static bool find_start(const Induction *in, Series *series)
{
    Job *job = in->facts->job;
    const Step *base = &in->bases.items[0];
    const Facts *at_base = facts_and(in->facts, base->condition);
    Loop *outer = &series->loops.items[0];
    bool has_term = match_first_term(at_base, base->value, series);
    outer->begin = facts_pin(at_base, outer->index);
    if (!outer->begin || (!has_term && series->loops.count > 1))
        return false;

    list_each (loop, &series->loops) {
        if (expr_uses_var(outer->begin, loop->index) ||
            !facts_equate(at_base, expr_var(job, loop->index), loop->begin))
            return false;
        if (series->start)
            series->start = index_replace(job, series->start, loop->index, loop->begin);
    }
    outer->begin = index_plus(job, outer->begin, !has_term);

    // A sum starts from +0. Any other start shows in the rounding, or in the sign of a zero.
    bool starts_at_zero = series->op == OP_ADD && series->start && tree_is_zero(series->start);
    series->is_exact &= starts_at_zero || scalar_is_integer(in->tensor->type.scalar);
    if (starts_at_zero)
        series->start = NULL;
    return true;
}

static void solve_accumulation(const Induction *in, ClosedForm *form, const Steps *definitions)
{
    Addition steps[2 * MAX_CASES];
    Series series = {.is_exact = true};
    for (int n = 0; n < in->recursions.count; n++) {
        if (!match_step(in, in->recursions.items[n].value, &steps[n]) || steps[n].op != steps[0].op)
            return;
        series.op = steps[n].op;
        series.is_exact &= !steps[n].is_fused;
    }
    const Step *deepest = definitions->items[0];
    list_each (step, definitions)
        if ((*step)->loops.count >= deepest->loops.count)
            deepest = *step;
    series.term = in->bases.count == 1 ? common_term(in, steps) : NULL;
    if (series.term && find_depth(in, form, deepest, steps, &series.loops) &&
        steps_in_order(in, form, &series.loops, steps) && find_start(in, &series))
        form->series = series;
}

// What a form is good for.

static bool note_cost(const Expr *node, void *is_costly)
{
    bool is_inexact = !scalar_is_integer(node->type.scalar);
    if (node->kind == EXPR_OP && (node->op >= OP_RSQRT || (node->op == OP_DIV && is_inexact)))
        *(bool *)is_costly = true;
    return true;
}

static void survey(ClosedForms *forms, ClosedForm *form)
{
    expr_walk(form->value, note_cost, &form->is_costly);
    form->follows_sum = tree_holds_reduction(form->value);
    Tensors read = {0};
    tensors_add_read(forms->facts->job, &read, form->value);
    list_each (tensor, &read) {
        const ClosedForm *source = closed_form_of(forms, *tensor);
        int lost_dimensions = source->formals.count - form->formals.count;
        form->follows_sum |= (source->follows_sum && lost_dimensions >= 0) ||
                             (source->series.term && lost_dimensions > 0);
    }
}

static void analyse(ClosedForms *forms, const Tensor *tensor, ClosedForm *form)
{
    Job *job = forms->facts->job;
    if (!steps_depend(job, forms->steps, tensor, tensor)) {
        form->value = join_cases(forms->facts, &form->equations, domain_of(job, &form->equations));
        return;
    }
    Induction in = {.facts = forms->facts, .tensor = tensor, .forks_left = MAX_CASES};
    Detour detour = {.forms = forms, .tensor = tensor, .steps_left = MAX_DETOUR};
    list_each (equation, &form->equations) {
        Step direct = step_rewrite(job, equation, shorten_cycle, &detour);
        if (detour.has_failed || !add_cases(&in, direct))
            return;
    }
    Steps definitions = steps_defining(job, forms->steps, tensor);
    if (!(form->value = solve_reuse(&in, form)))
        solve_accumulation(&in, form, &definitions);
}

static const ClosedForm *closed_form_of(ClosedForms *forms, const Tensor *tensor)
{
    ClosedForm *form = equations_of(forms, tensor);
    if (form->is_analysed || form->equations.count == 0)
        return form;
    form->is_analysed = true;
    analyse(forms, tensor, form);
    if (form->value)
        survey(forms, form);
    return form;
}

typedef struct {
    ClosedForms *forms;
    bool is_eager;
    int nodes_left;
} Forwarding;

static const Expr *forward_read(const Expr *node, void *data)
{
    Forwarding *f = data;
    Job *job = f->forms->facts->job;
    if (node->kind != EXPR_ACCESS || node->is_view || f->nodes_left <= 0)
        return NULL;
    const ClosedForm *form = closed_form_of(f->forms, node->tensor);
    if (!form->value || form->follows_sum || (form->is_costly && !f->is_eager))
        return NULL;
    const Expr *value = instantiate(job, form, form->value, &node->args);
    f->nodes_left -= tree_size(value);
    return expr_rewrite(job, value, forward_read, f);
}

const Expr *closed_forward(ClosedForms *forms, const Expr *expr, bool is_eager)
{
    Forwarding f = {.forms = forms, .is_eager = is_eager, .nodes_left = MAX_STEP_NODES / 4};
    const Expr *forwarded = expr_rewrite(forms->facts->job, expr, forward_read, &f);
    return f.nodes_left > 0 && tree_size(forwarded) <= MAX_STEP_NODES ? forwarded : expr;
}

static bool read_accumulation(ClosedForms *forms, const Expr *access, Series *series)
{
    Job *job = forms->facts->job;
    const ClosedForm *form = closed_form_of(forms, access->tensor);
    if (!form->series.term)
        return false;

    Exprs point = access->args;
    point.items = job_copy(job, point.items, (size_t)point.count * sizeof(Expr *));
    *series =
        (Series){.op = form->series.op, .is_accumulation = true, .is_exact = form->series.is_exact};
    list_each (loop, &form->series.loops) {
        int d = dimension_of(form, loop->index);
        const Expr *end = index_plus(job, access->args.items[d], 1);
        if (!index_is_invariant(end) || (loop->end && !facts_equate(forms->facts, end, loop->end)))
            return false;
        const Var *index = job_copy(job, loop->index, sizeof(Var));
        point.items[d] = expr_var(job, index);
        list_push(job, &series->loops,
                  (Loop){index, instantiate(job, form, loop->begin, &access->args), end});
    }
    series->term = instantiate(job, form, form->series.term, &point);
    if (form->series.start)
        series->start = instantiate(job, form, form->series.start, &access->args);
    return true;
}

bool closed_series(ClosedForms *forms, const Expr *expr, Series *series)
{
    if (expr->type.lanes > 1)
        return false;
    if (expr->kind == EXPR_ACCESS)
        return read_accumulation(forms, expr, series);
    if (expr->kind != EXPR_REDUCE || expr->op == OP_MUL)
        return false;
    *series = (Series){
        .op = expr->op, .term = expr->args.items[0], .loops = expr->loops, .is_exact = true};
    return true;
}

bool closed_named_series(ClosedForms *forms, const Expr *expr, Series *series)
{
    while (!closed_series(forms, expr, series)) {
        const ClosedForm *form = expr->kind == EXPR_ACCESS && !expr->is_view
                                     ? closed_form_of(forms, expr->tensor)
                                     : NULL;
        if (!form || !form->value)
            return false;
        expr = instantiate(forms->facts->job, form, form->value, &expr->args);
    }
    return true;
}
