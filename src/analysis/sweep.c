// Groups isolated steps into sweeps. A step joins the first sweep that has its rows and columns,
// and of whose results it reads only the totals of its own row.

#include "analysis/sweep.h"

enum { MAX_SWEEPS = 8, MAX_TOTALS = 16 };

typedef struct {
    Sweep *sweep;
    Tensors defined;
    Map totals; // each Tensor that a reduction here defines, to its Var
    int total_count;
    Direction direction; // of its first reduction that has one
} Group;

typedef struct {
    Job *job;
    LIST(Group *) groups;
    Sweeps *result;
    Isolated *isolated;
    bool parts_sums;
} Grouping;

// A step on its way into a group.
typedef struct {
    Job *job;
    const Group *group;
    const Step *step;
    Map renaming; // of its loops, to the sweep's
    bool fits;
} Candidate;

static bool rename_loop(Candidate *c, const Loop *own, const Loop *target)
{
    if (!own || map_get(&c->renaming, own->index) ||
        !loops_coincide(c->job, own, &c->renaming, target))
        return false;
    map_put(c->job, &c->renaming, own->index, expr_var(c->job, target->index));
    return true;
}

typedef struct {
    const Group *group;
    const Expr *read;
} TotalSearch;

static bool note_total(const Expr *node, void *data)
{
    TotalSearch *s = data;
    if (node->kind == EXPR_ACCESS && map_get(&s->group->totals, node->tensor))
        s->read = node;
    return !s->read;
}

// A total that the step reads shows which of its loops are the rows. Without one, they are shared.
static bool rename_rows(Candidate *c)
{
    const Loops *rows = &c->group->sweep->rows;
    TotalSearch search = {.group = c->group};
    expr_walk(c->step->value, note_total, &search);
    for (int n = 0; n < rows->count; n++) {
        const Expr *subscript = search.read ? search.read->args.items[n] : NULL;
        const Var *index = subscript ? subscript->var : rows->items[n].index;
        if (!rename_loop(c, loops_find(&c->step->loops, index), &rows->items[n]))
            return false;
    }
    return true;
}

static bool rename_columns(Candidate *c, const Loops *own)
{
    const Loops *columns = &c->group->sweep->columns;
    bool fits = own->count == columns->count;
    for (int n = 0; fits && n < own->count; n++)
        fits = rename_loop(c, &own->items[n], &columns->items[n]);
    return fits;
}

static const Expr *name_total(const Expr *node, void *data)
{
    Candidate *c = data;
    if (node->kind != EXPR_ACCESS || !tensors_have(&c->group->defined, node->tensor))
        return NULL;
    const Var *total = map_get(&c->group->totals, node->tensor);
    for (int d = 0; total && d < node->args.count; d++)
        c->fits &= node->args.items[d]->var == c->group->sweep->rows.items[d].index;
    c->fits &= total != NULL;
    return total ? expr_var(c->job, total) : node;
}

// A total goes into the first pass after those whose totals it needs.
static void add_total(Job *job, Group *group, const Tensor *tensor, Op op, const Expr *term)
{
    Sweep *sweep = group->sweep;
    int place = 0;
    list_each (pass, &sweep->passes) {
        list_each (total, &pass->totals) {
            if (total->op == op && expr_equal(total->term, term)) {
                map_put(job, &group->totals, tensor, total->var);
                return;
            }
            if (expr_uses_var(term, total->var))
                place = (int)(pass - sweep->passes.items) + 1;
        }
    }
    if (place == sweep->passes.count - 1) {
        list_push(job, &sweep->passes, list_last(&sweep->passes));
        sweep->passes.items[place] = (Pass){0};
    }
    const Var *var = placeholder_new(job, "total", tensor->type);
    list_push(job, &sweep->passes.items[place].totals, (Total){op, term, var});
    map_put(job, &group->totals, tensor, var);
    group->total_count++;
}

static bool join(Grouping *g, Group *group, const Step *step)
{
    Job *job = g->job;
    Candidate c = {.job = job, .group = group, .step = step, .fits = true};
    if (!rename_rows(&c))
        return false;
    Loops columns = {0};
    list_each (loop, &step->loops)
        if (!map_get(&c.renaming, loop->index))
            list_push(job, &columns, *loop);
    Step own = {.target = step->target, .value = step->value, .condition = step->condition};
    bool reduces = step->value->kind == EXPR_REDUCE;
    if (reduces) {
        if (columns.count || group->total_count == MAX_TOTALS)
            return false;
        columns = step->value->loops;
        own.value = step->value->args.items[0];
    }
    if (columns.count ? !rename_columns(&c, &columns) : !group->total_count)
        return false;

    own = step_substitute(job, &own, &c.renaming);
    own = step_rewrite(job, &(Step){{0}, expr_index(job, 0), own.value, own.condition}, name_total,
                       &c);
    if (!c.fits)
        return false;
    if (reduces) {
        Direction direction = sweep_direction(own.value, list_last(&group->sweep->columns).index);
        bool clashes = directions_clash(direction, group->direction);
        g->isolated->has_clash |= clashes;
        if (clashes && g->parts_sums)
            return false;
        group->direction = group->direction ? group->direction : direction;
    }
    own.target = index_substitute(job, step->target, &c.renaming);
    Sweep *sweep = group->sweep;
    tensors_add(job, &group->defined, step->target->tensor);
    if (reduces) {
        add_total(job, group, step->target->tensor, step->value->op, own.value);
    } else {
        Steps *steps = columns.count ? &list_last(&sweep->passes).stores : &sweep->results;
        list_push(job, steps, job_copy(job, &own, sizeof own));
    }
    return true;
}

// Its last pass is kept for the stores.
static Group *group_new(Job *job, const Step *step)
{
    bool reduces = step->value->kind == EXPR_REDUCE;
    Sweep *sweep = job_make(job, Sweep, .rows = reduces ? step->loops : (Loops){0},
                            .columns = reduces ? step->value->loops : step->loops);
    list_push(job, &sweep->passes, (Pass){0});
    return job_make(job, Group, .sweep = sweep);
}

static void keep_total(Grouping *g, Group *group, const Tensor *tensor)
{
    Job *job = g->job;
    const Var *total = map_get(&group->totals, tensor);
    if (!total || tensors_have(&g->result->scratch, tensor))
        return;
    list_push(job, &g->result->scratch, tensor);
    const Expr *target = access_new(job, tensor, indices_of(job, &group->sweep->rows));
    list_push(job, &group->sweep->results,
              job_make(job, Step, .target = target, .value = expr_var(job, total),
                       .condition = condition_constant(job, true)));
}

static bool place_step(Grouping *g, const Step *step)
{
    Tensors read = {0};
    tensors_add_step(g->job, &read, step);
    int place = 0;
    for (int n = 0; n < g->groups.count; n++)
        list_each (tensor, &read)
            place = tensors_have(&g->groups.items[n]->defined, *tensor) ? n : place;
    while (place < g->groups.count && !join(g, g->groups.items[place], step))
        place++;
    if (place == g->groups.count) {
        list_push(g->job, &g->groups, group_new(g->job, step));
        if (place == MAX_SWEEPS || !join(g, list_last(&g->groups), step))
            return false;
    }
    for (int n = 0; n < place; n++)
        list_each (tensor, &read)
            keep_total(g, g->groups.items[n], *tensor);
    return true;
}

static bool extract_taps(Job *job, Sweep *sweep)
{
    Loops nest = loops_join(job, &sweep->rows, &sweep->columns);
    sweep->passes.count -= list_last(&sweep->passes).stores.count == 0;
    list_each (pass, &sweep->passes) {
        list_each (total, &pass->totals)
            total->term = taps_extract(job, &sweep->taps, total->term, &nest, true);
        list_each (it, &pass->stores) {
            Step *store = job_copy(job, *it, sizeof **it);
            store->value = taps_extract(job, &sweep->taps, store->value, &nest,
                                        condition_is_true(store->condition));
            store->condition = taps_extract(job, &sweep->taps, store->condition, &nest, true);
            *it = store;
        }
    }
    return sweep->taps.count <= MAX_TAPS && nest.count <= MAX_RANK;
}

static Sweeps *group_steps(Job *job, const Kernel *kernel, bool parts_sums, Isolated *isolated)
{
    if (!sweep_isolate(job, kernel, parts_sums, isolated))
        return NULL;
    Grouping g = {.job = job,
                  .result = job_make(job, Sweeps, .reassociates = isolated->reassociates),
                  .isolated = isolated,
                  .parts_sums = parts_sums};
    Steps steps = isolated->steps;
    Tensors read = {0};
    list_each (step, &steps)
        tensors_add_step(job, &read, *step);
    // What nothing reads comes last, when there are the most sweeps for it to join.
    for (int is_last = 0; is_last <= 1; is_last++) {
        list_each (step, &steps) {
            const Tensor *tensor = (*step)->target->tensor;
            bool is_read = tensors_have(&read, tensor);
            if (is_last ? !is_read && tensor->role == TENSOR_OUTPUT : is_read)
                if (!place_step(&g, *step))
                    return NULL;
        }
    }
    list_each (group, &g.groups) {
        if (!extract_taps(job, (*group)->sweep))
            return NULL;
        list_push(job, &g.result->sweeps, (*group)->sweep);
    }
    return g.result;
}

const Sweeps *sweeps_find(Job *job, const Kernel *kernel)
{
    Isolated whole = {0};
    Sweeps *sweeps = group_steps(job, kernel, false, &whole);
    if (sweeps && whole.has_clash)
        sweeps->parted = group_steps(job, kernel, true, &(Isolated){0});
    return sweeps;
}
