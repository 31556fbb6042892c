// Makes a step of each equation, with an axis for each written loop and the name of its nest.

#include "lang/expr.h"
#include "schedule/loops/draft.h"

enum { MAX_CONSTANT_BOUND = 1 << 30 };

typedef struct {
    Draft *draft;
    Stmts fors, lets; // in scope
    LIST(const NestAxis *) roots;
} Collector;

static const NestAxis *root_axis(Job *job, const Loop *loop)
{
    NestAxis *axis = job_make(job, NestAxis, .var = job_copy(job, loop->index, sizeof(Var)),
                              .source = loop->index, .weight = 1);
    int64_t begin, end;
    if (expr_match_int(loop->begin, &begin) && expr_match_int(loop->end, &end) &&
        -MAX_CONSTANT_BOUND < begin && begin < end && end < MAX_CONSTANT_BOUND) {
        axis->first = begin;
        axis->extent = end - begin;
    }
    return axis;
}

// The lets and tensors that expressions use.
typedef struct {
    Job *job;
    Map lets;
    Tensors tensors;
} Uses;

static bool note_use(const Expr *node, void *data)
{
    Uses *uses = data;
    if (node->kind == EXPR_VAR && node->var->value)
        map_put(uses->job, &uses->lets, node->var, node);
    if (node->kind == EXPR_ACCESS)
        list_push(uses->job, &uses->tensors, node->tensor);
    return true;
}

static Uses uses_of(Job *job, const Stmt *equation)
{
    Uses uses = {.job = job};
    expr_walk(equation->target, note_use, &uses);
    expr_walk(equation->value, note_use, &uses);
    if (equation->condition)
        expr_walk(equation->condition, note_use, &uses);
    return uses;
}

static Stmts lets_among(const Collector *c, const Uses *uses)
{
    Stmts used = {0};
    list_each (let, &c->lets)
        if (map_get(&uses->lets, (*let)->var))
            list_push(uses->job, &used, *let);
    return used;
}

static void add_step(Collector *c, const Stmt *stmt)
{
    Job *job = c->draft->job;
    const Tensor *tensor = stmt->target->tensor;
    Step *step = job_make(job, Step, .number = c->draft->steps.count, .stmt = stmt,
                          .nest = tensor->name, .shaped_at = stmt->loc,
                          .is_accumulator = map_get(&c->draft->accumulators, tensor));
    step->is_fold = step->is_accumulator && expr_reads_tensor(stmt->value, tensor);
    Uses uses = uses_of(job, stmt);
    step->lets = lets_among(c, &uses);
    for (int i = 0; i < c->fors.count; i++) {
        expr_walk(c->fors.items[i]->loop.begin, note_use, &uses);
        expr_walk(c->fors.items[i]->loop.end, note_use, &uses);
        list_push(job, &step->fors, c->fors.items[i]);
        list_push(job, &step->roots, c->roots.items[i]);
        list_push(job, &step->levels, (Level){.axis = c->roots.items[i]});
    }
    step->reads_with = lets_among(c, &uses);
    list_each (loop, &c->fors)
        list_push(job, &step->reads_with, *loop);
    list_push(job, &c->draft->steps, step);
}

static void collect_body(Collector *c, const Stmts *body)
{
    Job *job = c->draft->job;
    int let_count = c->lets.count;
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_LET) {
            list_push(job, &c->lets, stmt);
        } else if (stmt->kind == STMT_EQUATION) {
            add_step(c, stmt);
        } else {
            list_push(job, &c->fors, stmt);
            list_push(job, &c->roots, root_axis(job, &stmt->loop));
            collect_body(c, &stmt->body);
            c->fors.count--;
            c->roots.count--;
        }
    }
    c->lets.count = let_count;
}

// A reduction belongs to the nest that reads it. One in a let is a nest of its own, under the
// let's name, if it serves several nests or loops further in.
static void name_nests(Draft *draft)
{
    Job *job = draft->job;
    Map nests = {0}; // of accumulators
    for (int i = draft->steps.count - 1; i >= 0; i--) {
        Step *step = draft->steps.items[i];
        if (map_get(&nests, step_tensor(step)))
            step->nest = map_get(&nests, step_tensor(step));
        Uses uses = uses_of(job, step->stmt);
        list_each (it, &uses.tensors) {
            const Accumulator *accumulator = map_get(&draft->accumulators, *it);
            const char *known = map_get(&nests, *it);
            if (!accumulator || *it == step_tensor(step))
                continue;
            bool is_apart = accumulator->let && (step->fors.count != (*it)->rank ||
                                                 (known && !same_name(known, step->nest)));
            map_put(job, &nests, *it, is_apart ? accumulator->let : step->nest);
        }
    }
}

void draft_collect(Draft *draft)
{
    collect_body(&(Collector){.draft = draft}, &draft->kernel.body);
    name_nests(draft);
}

int step_level_named(const Step *step, const char *name)
{
    for (int i = 0; i < step->levels.count; i++)
        if (step->levels.items[i].axis->source &&
            same_name(level_name(&step->levels.items[i]), name))
            return i;
    return -1;
}

bool step_commutes(const Draft *draft, const Step *step)
{
    const Accumulator *accumulator = map_get(&draft->accumulators, step_tensor(step));
    if (!accumulator)
        return false;
    Op op = accumulator->op;
    return op == OP_MIN || op == OP_MAX || scalar_is_integer(step_tensor(step)->type.scalar) ||
           (op == OP_ADD && draft->math != MATH_STRICT);
}
