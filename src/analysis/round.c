// Builds a kernel for each stretch: before the rounds, their first few, the rest, and after them.
//
// What a stretch takes from earlier rounds and stretches is an input to it. A recurrence variable
// that passes on is a ring of as many slices as are live, and one that does not stays what it is.

#include "analysis/round.h"

#include "analysis/round_loop.h"
#include "analysis/sweep.h"

enum { MAX_EQUATIONS = 64 };

// Where a tensor that outlives a round or a stretch is kept.
typedef struct {
    const Tensor *tensor;
    Range ranges[MAX_RANK];
    bool is_ring;
    const Tensor *past; // its alias as an input
} Home;

typedef struct {
    Job *job;
    Rounds *rounds;
    Tensors *named; // whose names are taken
    int origin;
    const Kernel *kernel;
    Steps steps;
    const RoundLoop *r;
    bool is_layered; // a round is a kernel for each reduction, and for what lies between
    Map homes;       // each such Tensor to its Home
    Tensors pasts;   // of those
} Cutter;

// Storage

static bool is_taken(const Cutter *c, const char *name)
{
    list_each (tensor, c->named)
        if (strcmp((*tensor)->name, name) == 0)
            return true;
    return false;
}

static Tensor *renamed(const Cutter *c, const Tensor *tensor, const char *suffix, TensorRole role)
{
    Tensor *copy = job_copy(c->job, tensor, sizeof *tensor);
    copy->role = role;
    const char *stem = (tensor->home ?: tensor)->name;
    copy->name = job_format(c->job, "%s_%s", stem, suffix);
    for (int n = 2; is_taken(c, copy->name); n++)
        copy->name = job_format(c->job, "%s_%s%d", stem, suffix, n);
    list_push(c->job, c->named, copy);
    return copy;
}

static const Tensor *alias_new(const Cutter *c, const Home *home, const char *suffix,
                               TensorRole role)
{
    Tensor *alias = renamed(c, home->tensor, suffix, role);
    alias->home = home->tensor->home ?: home->tensor;
    list_push(c->job, &c->rounds->aliases, alias);
    return alias;
}

// 0 before the rounds, 1 in them and 2 after.
static int side_of(const Cutter *c, int step)
{
    return (step >= c->r->first) + (step >= c->r->end);
}

static bool passes_on(const Cutter *c, const Tensor *tensor)
{
    const Sliced *sliced = round_loop_sliced(c->r, tensor);
    unsigned sides = 0;
    for (int n = 0; n < c->steps.count; n++) {
        Tensors used = {0};
        tensors_add_step(c->job, &used, c->steps.items[n]);
        if (c->steps.items[n]->target->tensor == tensor || tensors_have(&used, tensor))
            sides |= 1U << side_of(c, n);
    }
    return sides & (sides - 1) || (sliced && (sliced->lag > 0 || c->is_layered));
}

// False if it has no box, or would be a history that is far larger than any argument.
static bool store_variable(Cutter *c, const Tensor *variable, Home *home)
{
    const Sliced *sliced = round_loop_sliced(c->r, variable);
    if (variable->type.lanes > 1 ||
        !steps_extent(c->job, &c->steps, variable, index_range_for_any_data, home->ranges))
        return false;
    if (sliced && !sliced->is_read_whole) {
        home->is_ring = true;
        home->ranges[sliced->dimension] =
            (Range){expr_index(c->job, 0), expr_index(c->job, sliced->lag + 1)};
    } else if (!box_fits_an_argument(c->job, c->kernel, home->ranges, variable->rank)) {
        return false;
    }
    home->tensor = tensor_of_box(facts_new(c->job, c->kernel), variable, home->ranges);
    list_push(c->job, &c->rounds->stored, home->tensor);
    return true;
}

static void add_home(Cutter *c, const Tensor *tensor, Home home)
{
    home.past = alias_new(c, &home, "past", TENSOR_INPUT);
    map_put(c->job, &c->homes, tensor, job_copy(c->job, &home, sizeof home));
    list_push(c->job, &c->pasts, home.past);
}

static bool find_homes(Cutter *c)
{
    list_each (parameter, &c->kernel->parameters)
        if (parameter->tensor && parameter->tensor->role == TENSOR_OUTPUT)
            add_home(c, parameter->tensor, (Home){.tensor = parameter->tensor});
    list_each (step, &c->steps) {
        const Tensor *variable = (*step)->target->tensor;
        Home home = {0};
        if (map_get(&c->homes, variable) || !passes_on(c, variable))
            continue;
        if (!store_variable(c, variable, &home))
            return false;
        add_home(c, variable, home);
    }
    return true;
}

// A stretch's kernel

typedef struct {
    Cutter *c;
    Kernel *kernel;
    const Var *round; // a size, or NULL outside the rounds
    const char *suffix;
    Map own; // each Tensor that it defines, to what it calls that
} Writer;

// NULL if the access is to what an earlier round or stretch has defined.
static const Tensor *own_tensor(const Writer *w, const Expr *access)
{
    const RoundLoop *r = w->c->r;
    bool is_past = w->round && round_loop_sliced(r, access->tensor) &&
                   round_loop_lag(w->c->job, r, access, expr_var(w->c->job, r->loop.index)) > 0;
    return is_past ? NULL : map_get(&w->own, access->tensor);
}

static const Expr *place_in_ring(Job *job, const Sliced *sliced, const Expr *subscript)
{
    if (!sliced->lag)
        return expr_index(job, 0);
    if (sliced->spacing > 1)
        subscript = expr_binary(job, OP_DIV, subscript, expr_index(job, sliced->spacing));
    return expr_binary(job, OP_MOD, subscript, expr_index(job, sliced->lag + 1));
}

static const Expr *relocate(const Expr *node, void *data)
{
    Writer *w = data;
    Job *job = w->c->job;
    if (node->kind == EXPR_VAR && node->var == w->c->r->loop.index && w->round)
        return expr_var(job, w->round);
    const Home *home = node->kind == EXPR_ACCESS ? map_get(&w->c->homes, node->tensor) : NULL;
    const Tensor *own = node->kind == EXPR_ACCESS ? own_tensor(w, node) : NULL;
    if (!home && !own)
        return NULL;
    const Sliced *sliced = round_loop_sliced(w->c->r, node->tensor);
    Expr *access = job_copy(job, node, sizeof *node);
    access->tensor = own ?: home->past;
    access->args = (Exprs){0};
    for (int d = 0; d < node->args.count; d++) {
        const Expr *subscript = expr_rewrite(job, node->args.items[d], relocate, w);
        if (sliced && d == sliced->dimension && (!home || home->is_ring))
            subscript = place_in_ring(job, sliced, subscript);
        else if (home && home->ranges[d].begin)
            subscript = index_minus(job, subscript, home->ranges[d].begin);
        list_push(job, &access->args, subscript);
    }
    return access;
}

static void declare_own(Writer *w, const Tensor *tensor)
{
    Cutter *c = w->c;
    const Home *home = map_get(&c->homes, tensor);
    const Tensor *own = home       ? alias_new(c, home, w->suffix, TENSOR_OUTPUT)
                        : w->round ? renamed(c, tensor, w->suffix, TENSOR_RECURRENCE)
                                   : tensor;
    map_put(c->job, &w->own, tensor, own);
    if (home)
        list_push(c->job, &w->kernel->parameters, (Parameter){.tensor = own});
    else
        list_push(c->job, &w->kernel->recurrences, own);
}

// With the whole's inputs and invariant lets, and a size for the round if it has one.
static Kernel *kernel_head(const Cutter *c, const Loop *rounds)
{
    Job *job = c->job;
    const Kernel *whole = c->kernel;
    Kernel *kernel = job_make(job, Kernel, .name = whole->name, .loc = whole->loc);
    list_each (size, &whole->sizes)
        list_push(job, &kernel->sizes, *size);
    list_each (requirement, &whole->requirements)
        list_push(job, &kernel->requirements, *requirement);
    if (rounds) {
        list_push(job, &kernel->sizes, rounds->index);
        list_push(job, &kernel->requirements, condition_of_loop(job, rounds));
    }
    list_each (parameter, &whole->parameters)
        if (!parameter->tensor || parameter->tensor->role == TENSOR_INPUT)
            list_push(job, &kernel->parameters, *parameter);
    list_each (past, &c->pasts)
        list_push(job, &kernel->parameters, (Parameter){.tensor = *past});
    list_each (stmt, &whole->body)
        if ((*stmt)->kind == STMT_LET && index_is_invariant((*stmt)->var->value))
            list_push(job, &kernel->body, *stmt);
    return kernel;
}

static const Kernel *write_kernel(Cutter *c, const Steps *steps, const Loop *rounds,
                                  const char *suffix)
{
    Job *job = c->job;
    Writer w = {c, kernel_head(c, rounds), rounds ? rounds->index : NULL, suffix, {0}};
    list_each (step, steps)
        if (!map_get(&w.own, (*step)->target->tensor))
            declare_own(&w, (*step)->target->tensor);
    Steps written = {0};
    list_each (it, steps) {
        Step step = step_rewrite(job, *it, relocate, &w);
        Loops loops = step.loops;
        step.loops = (Loops){0};
        list_each (loop, &loops)
            if (loop->index != c->r->loop.index)
                list_push(job, &step.loops, *loop);
        list_push(job, &written, job_copy(job, &step, sizeof step));
    }
    Stmts body = steps_to_loops(job, &written);
    list_each (stmt, &body)
        list_push(job, &w.kernel->body, *stmt);
    return w.kernel;
}

// The stretches

typedef struct {
    const Facts *facts;
    const Loop *rounds;
    bool has_decided;
} Decision;

static const Expr *decide_test(const Expr *node, void *data)
{
    Decision *d = data;
    Job *job = d->facts->job;
    const Var *index = d->rounds->index;
    if (node->kind != EXPR_OP || !type_equal(node->type, TYPE(BOOL)) ||
        !expr_uses_var(node, index) ||
        !index_is_invariant(index_replace(job, node, index, d->rounds->begin)))
        return NULL;
    for (int truth = 0; truth <= 1; truth++) {
        if (facts_imply(d->facts, truth ? node : expr_unary(job, OP_NOT, node))) {
            d->has_decided = true;
            return condition_constant(job, truth);
        }
    }
    return NULL;
}

// Takes out the tests of the round that these rounds decide. Returns whether there were any.
static bool decide_tests(const Cutter *c, Range range, Steps *steps)
{
    Job *job = c->job;
    Loop rounds = {c->r->loop.index, range.begin, range.end};
    Decision d = {facts_and(facts_new(job, c->kernel), condition_of_loop(job, &rounds)), &rounds,
                  false};
    list_each (it, steps) {
        Step step = step_rewrite(job, *it, decide_test, &d);
        if (step.condition->kind == EXPR_CONSTANT && !condition_is_true(step.condition) &&
            step.value->type.lanes == 1)
            step.value = expr_constant(job, step.value->type.scalar, (Value){0});
        *it = job_copy(job, &step, sizeof step);
    }
    return d.has_decided;
}

static Steps steps_between(const Cutter *c, const Steps *all, int first, int end)
{
    Steps steps = {0};
    for (int n = first; n < end; n++)
        list_push(c->job, &steps, all->items[n]);
    return steps;
}

static void add_parts(const Cutter *c, const Kernel *kernel)
{
    Parts parts = parts_split(c->job, kernel, true), *all = &list_last(&c->rounds->stretches).parts;
    list_each (part, &parts.parts)
        list_push(c->job, &all->parts, *part);
    list_each (tensor, &parts.intermediates)
        list_push(c->job, &all->intermediates, *tensor);
}

static void add_once(const Cutter *c, const Kernel *kernel)
{
    list_push(c->job, &c->rounds->stretches, (Stretch){.origin = c->origin});
    add_parts(c, kernel);
}

static void add_rounds(Cutter *c, const Steps *steps, Range range, const char *suffix)
{
    const Var *index = c->r->loop.index;
    Loop rounds = {job_make(c->job, Var, VAR_SIZE, index->name, index->loc, .type = index->type),
                   range.begin, range.end};
    list_push(c->job, &c->rounds->stretches, (Stretch){.rounds = rounds, .origin = c->origin});
    for (int first = 0, end = 1; end <= steps->count; end++) {
        if (end < steps->count && !(c->is_layered && round_loop_can_part(c->job, c->r, steps, end)))
            continue;
        Steps layer = steps_between(c, steps, first, end);
        add_parts(c, write_kernel(c, &layer, &rounds, suffix));
        first = end;
    }
}

// The first rounds run apart if the others then need no guard against reading before the start.
static void add_loop(Cutter *c)
{
    const RoundLoop *r = c->r;
    Range all = {r->loop.begin, r->loop.end};
    Range rest = {index_plus(c->job, all.begin, r->lag), all.end};
    Steps first = steps_between(c, &c->steps, r->first, r->end);
    Steps later = steps_between(c, &c->steps, r->first, r->end);
    decide_tests(c, all, &later);
    if (decide_tests(c, rest, &later)) {
        Range opening = {all.begin, index_extreme(c->job, OP_MIN, rest.begin, all.end)};
        decide_tests(c, opening, &first);
        add_rounds(c, &first, opening, "first");
        all = rest;
    }
    add_rounds(c, &later, all, "next");
}

// Whether the latest stretch has a reduction that is neither a contraction nor in a sweep.
static bool is_tangled(const Cutter *c)
{
    list_each (part, &list_last(&c->rounds->stretches).parts.parts) {
        Steps steps = {0};
        if (part->contraction || !steps_of_kernel(c->job, part->kernel, &steps))
            continue;
        list_each (step, &steps)
            if (tree_holds_reduction((*step)->value) && !sweeps_find(c->job, part->kernel))
                return true;
    }
    return false;
}

// Up to the end of the rounds. Adds nothing if it fails.
static bool try_cut(Cutter *c, bool is_layered)
{
    Rounds so_far = *c->rounds;
    Tensors named = *c->named;
    *c = (Cutter){c->job,    c->rounds, c->named, c->origin,
                  c->kernel, c->steps,  c->r,     .is_layered = is_layered};
    if (find_homes(c)) {
        Steps before = steps_between(c, &c->steps, 0, c->r->first);
        if (before.count)
            add_once(c, write_kernel(c, &before, NULL, "start"));
        add_loop(c);
        if (is_layered || !is_tangled(c))
            return true;
    }
    *c->rounds = so_far;
    *c->named = named;
    return false;
}

static bool cut(Cutter *c)
{
    if (!steps_of_kernel(c->job, c->kernel, &c->steps) || c->steps.count > MAX_EQUATIONS)
        return false;
    c->r = round_loop_find(c->job, &c->steps);
    if (!c->r || !(try_cut(c, false) || try_cut(c, true)))
        return false;
    Steps after = steps_between(c, &c->steps, c->r->end, c->steps.count);
    if (!after.count)
        return true;
    Cutter next = {c->job, c->rounds, c->named, c->origin,
                   .kernel = write_kernel(c, &after, NULL, "end")};
    if (!cut(&next))
        add_once(c, next.kernel);
    return true;
}

const Rounds *rounds_find(Job *job, const Parts *parts)
{
    Rounds *rounds = job_array(job, Rounds, 1);
    Tensors named = {0};
    bool has_cut = false;
    list_each (tensor, &parts->intermediates)
        list_push(job, &rounds->stored, *tensor);
    list_each (part, &parts->parts)
        list_each (it, &part->kernel->parameters)
            if (it->tensor)
                tensors_add(job, &named, it->tensor);
    list_each (part, &parts->parts) {
        Stretch whole = {.origin = (int)(part - parts->parts.items)};
        list_push(job, &whole.parts.parts, *part);
        if (cut(&(Cutter){job, rounds, &named, whole.origin, .kernel = part->kernel}))
            has_cut = true;
        else
            list_push(job, &rounds->stretches, whole);
    }
    return has_cut ? rounds : NULL;
}
