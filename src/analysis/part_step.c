// From statements to steps and back, and what steps read and define.

#include "analysis/part_step.h"

// Unlike expr_walk, this counts a shared node each time that it is reached.
static void count_nodes(const Expr *expr, int *count)
{
    if (++*count > MAX_STEP_NODES)
        return;
    list_each (arg, &expr->args)
        count_nodes(*arg, count);
    list_each (loop, &expr->loops) {
        count_nodes(loop->begin, count);
        count_nodes(loop->end, count);
    }
}

int tree_size(const Expr *expr)
{
    int count = 0;
    count_nodes(expr, &count);
    return count;
}

static bool note_reduction(const Expr *node, void *found)
{
    *(bool *)found |= node->kind == EXPR_REDUCE;
    return !*(bool *)found;
}

bool tree_holds_reduction(const Expr *expr)
{
    bool found = false;
    expr_walk(expr, note_reduction, &found);
    return found;
}

// Not -0, with which a sum does not start.
bool tree_is_zero(const Expr *expr)
{
    return expr->kind == EXPR_CONSTANT && expr->constant.u == 0 && expr->constant.im == 0;
}

const Expr *access_new(Job *job, const Tensor *tensor, Exprs subscripts)
{
    return job_make(job, Expr, .kind = EXPR_ACCESS, .type = tensor->type, .loc = tensor->loc,
                    .tensor = tensor, .args = subscripts);
}

Exprs indices_of(Job *job, const Loops *loops)
{
    Exprs indices = {0};
    list_each (loop, loops)
        list_push(job, &indices, expr_var(job, loop->index));
    return indices;
}

typedef struct {
    bool are_any;
    Exprs guards; // the terms that all of them lie under
} Readers;

typedef struct {
    Job *job;
    Steps *steps;
    Loops nest;
    Map lets;    // each Var to what stands for it
    Map readers; // the Tensor of each let that is a step to its Readers
    bool is_too_large;
} Flattening;

static const Expr *without_lets(Flattening *f, const Expr *expr);

static const Expr *replace_let(const Expr *node, void *data)
{
    Flattening *f = data;
    if (node->kind != EXPR_VAR || node->var->kind != VAR_LET)
        return NULL;
    if (!map_get(&f->lets, node->var))
        map_put(f->job, &f->lets, node->var, without_lets(f, node->var->value));
    return map_get(&f->lets, node->var);
}

static const Expr *without_lets(Flattening *f, const Expr *expr)
{
    if (f->is_too_large)
        return expr;
    const Expr *flat = expr_rewrite(f->job, expr, replace_let, f);
    f->is_too_large = f->is_too_large || tree_size(flat) > MAX_STEP_NODES;
    return flat;
}

static void add_step(Flattening *f, const Expr *target, const Expr *value, const Expr *condition)
{
    Step *step = job_make(f->job, Step, .target = target, .value = value);
    step->condition = condition ? without_lets(f, condition) : condition_constant(f->job, true);
    list_each (loop, &f->nest)
        list_push(f->job, &step->loops, *loop);
    list_push(f->job, f->steps, step);
    f->is_too_large |= f->steps->count > MAX_STEPS;
}

static void flatten_let(Flattening *f, const Var *var)
{
    const Expr *value = without_lets(f, var->value);
    if (!f->is_too_large && tree_holds_reduction(value)) {
        const Tensor *tensor =
            job_make(f->job, Tensor, .role = TENSOR_RECURRENCE, .name = var->name, .loc = var->loc,
                     .type = var->type, .rank = f->nest.count);
        const Expr *element = access_new(f->job, tensor, indices_of(f->job, &f->nest));
        f->is_too_large = tensor->rank > MAX_RANK;
        add_step(f, element, value, NULL);
        map_put(f->job, &f->readers, tensor, job_array(f->job, Readers, 1));
        value = element;
    }
    map_put(f->job, &f->lets, var, value);
}

static void flatten(Flattening *f, const Stmts *body)
{
    for (int n = 0; n < body->count && !f->is_too_large; n++) {
        const Stmt *s = body->items[n];
        if (s->kind == STMT_LET) {
            flatten_let(f, s->var);
        } else if (s->kind == STMT_EQUATION) {
            add_step(f, without_lets(f, s->target), without_lets(f, s->value), s->condition);
        } else {
            Loop loop = {s->loop.index, without_lets(f, s->loop.begin),
                         without_lets(f, s->loop.end)};
            list_push(f->job, &f->nest, loop);
            flatten(f, &s->body);
            f->nest.count--;
        }
    }
}

static void note_readers(Flattening *f, const Expr *node, const Expr *guard)
{
    Job *job = f->job;
    Readers *readers =
        node->kind == EXPR_ACCESS ? (Readers *)map_get(&f->readers, node->tensor) : NULL;
    if (readers) {
        Exprs terms = condition_terms(job, guard), common = {0};
        list_each (term, &terms) {
            bool is_common = !readers->are_any;
            list_each (known, &readers->guards)
                is_common |= expr_equal(*known, *term);
            if (is_common)
                list_push(job, &common, *term);
        }
        *readers = (Readers){true, common};
    }
    for (int n = 0; n < node->args.count; n++) {
        const Expr *side = condition_of_argument(job, node, n);
        note_readers(f, node->args.items[n], condition_and(job, guard, side));
    }
    list_each (loop, &node->loops) {
        note_readers(f, loop->begin, guard);
        note_readers(f, loop->end, guard);
    }
}

// In `let s = sum(...)  C[i, j] = j > i ? 0 : s`, half of the sums are never read.
static const Step *narrow_let(Job *job, const Step *let, const Readers *readers)
{
    Step *step = job_copy(job, let, sizeof *let);
    Map zeros = {0};
    list_each (loop, &step->loops)
        map_put(job, &zeros, loop->index, expr_index(job, 0));
    list_each (term, &readers->guards) {
        const Expr *limit = condition_as_limit(job, *term);
        if (limit && index_is_invariant(index_substitute(job, limit, &zeros)))
            step->condition = condition_and(job, step->condition, *term);
    }
    return step;
}

// From the last step on, so that a let has met all of its readers.
static void narrow_lets(Flattening *f)
{
    const Expr *always = condition_constant(f->job, true);
    for (int n = f->steps->count - 1; n >= 0; n--) {
        const Step *step = f->steps->items[n];
        const Readers *readers = map_get(&f->readers, step->target->tensor);
        if (readers)
            f->steps->items[n] = step = narrow_let(f->job, step, readers);
        note_readers(f, step->value, step->condition);
        note_readers(f, step->condition, always);
        list_each (subscript, &step->target->args)
            note_readers(f, *subscript, always);
        list_each (loop, &step->loops) {
            note_readers(f, loop->begin, always);
            note_readers(f, loop->end, always);
        }
    }
}

bool steps_of_kernel(Job *job, const Kernel *kernel, Steps *steps)
{
    Flattening f = {.job = job, .steps = steps};
    flatten(&f, &kernel->body);
    if (!f.is_too_large)
        narrow_lets(&f);
    return !f.is_too_large;
}

static bool is_in_loop(const Step *step, int depth, const Loop *loop)
{
    return step->loops.count > depth && step->loops.items[depth].index == loop->index;
}

// The statements for steps `first` to `end`, which share `depth` loops.
static Stmts build_level(Job *job, const Steps *steps, int first, int end, int depth)
{
    Stmts body = {0};
    for (int n = first, next; n < end; n = next) {
        const Step *step = steps->items[n];
        Stmt *s = job_make(job, Stmt, .kind = STMT_EQUATION, .loc = step->target->loc);
        next = n + 1;
        if (step->loops.count == depth) {
            s->target = step->target;
            s->value = step->value;
            s->condition = condition_is_true(step->condition) ? NULL : step->condition;
        } else {
            s->kind = STMT_FOR;
            s->loop = step->loops.items[depth];
            s->loc = s->loop.index->loc;
            while (next < end && is_in_loop(steps->items[next], depth, &s->loop))
                next++;
            s->body = build_level(job, steps, n, next, depth + 1);
        }
        list_push(job, &body, s);
    }
    return body;
}

Stmts steps_to_loops(Job *job, const Steps *steps)
{
    return build_level(job, steps, 0, steps->count, 0);
}

Steps steps_defining(Job *job, const Steps *steps, const Tensor *tensor)
{
    Steps found = {0};
    list_each (step, steps)
        if ((*step)->target->tensor == tensor)
            list_push(job, &found, *step);
    return found;
}

bool tensors_have(const Tensors *tensors, const Tensor *tensor)
{
    list_each (it, tensors)
        if (*it == tensor)
            return true;
    return false;
}

void tensors_add(Job *job, Tensors *tensors, const Tensor *tensor)
{
    if (!tensors_have(tensors, tensor))
        list_push(job, tensors, tensor);
}

typedef struct {
    Job *job;
    Tensors *tensors;
} Reads;

static bool note_read(const Expr *node, void *data)
{
    Reads *reads = data;
    if (node->kind == EXPR_ACCESS)
        tensors_add(reads->job, reads->tensors, node->tensor);
    return true;
}

void tensors_add_read(Job *job, Tensors *tensors, const Expr *expr)
{
    expr_walk(expr, note_read, &(Reads){job, tensors});
}

void step_walk_reads(const Step *step, bool (*visit)(const Expr *node, void *data), void *data)
{
    list_each (loop, &step->loops) {
        expr_walk(loop->begin, visit, data);
        expr_walk(loop->end, visit, data);
    }
    list_each (subscript, &step->target->args)
        expr_walk(*subscript, visit, data);
    expr_walk(step->condition, visit, data);
    expr_walk(step->value, visit, data);
}

void tensors_add_step(Job *job, Tensors *tensors, const Step *step)
{
    step_walk_reads(step, note_read, &(Reads){job, tensors});
}

bool steps_depend(Job *job, const Steps *steps, const Tensor *tensor, const Tensor *source)
{
    Tensors reached = {0};
    for (int n = -1; n < reached.count; n++)
        list_each (step, steps)
            if ((*step)->target->tensor == (n < 0 ? tensor : reached.items[n]))
                tensors_add_step(job, &reached, *step);
    return tensors_have(&reached, source);
}

bool steps_extent(Job *job, const Steps *steps, const Tensor *tensor, RangeFinder *find,
                  Range ranges[MAX_RANK])
{
    Steps definitions = steps_defining(job, steps, tensor);
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->role != TENSOR_RECURRENCE) {
            ranges[d].begin = expr_index(job, 0);
            ranges[d].end = index_substitute(job, tensor->shape[d], &(Map){0});
            continue;
        }
        ranges[d] = (Range){0};
        list_each (step, &definitions) {
            const Expr *target = (*step)->target;
            Range own;
            if (!find(job, target->args.items[d], &(*step)->loops, &own))
                return false;
            if (target->is_view && target->view_dimension == d)
                own.end = index_plus(job, own.end, target->type.lanes - 1);
            ranges[d].begin = index_extreme(job, OP_MIN, ranges[d].begin, own.begin);
            ranges[d].end = index_extreme(job, OP_MAX, ranges[d].end, own.end);
        }
    }
    return tensor->role != TENSOR_RECURRENCE || definitions.count > 0;
}

Tensor *tensor_of_box(const Facts *facts, const Tensor *variable, const Range *box)
{
    Job *job = facts->job;
    Tensor *tensor = job_copy(job, variable, sizeof *variable);
    tensor->role = TENSOR_OUTPUT;
    for (int d = 0; d < tensor->rank; d++) {
        const Expr *zero = expr_index(job, 0), *extent = index_minus(job, box[d].end, box[d].begin);
        bool is_size = facts_imply(facts, expr_binary(job, OP_GE, extent, zero));
        tensor->shape[d] = is_size ? extent : expr_binary(job, OP_MAX, extent, zero);
    }
    return tensor;
}

// Whether each extent is small, or within a constant of its own dimension of the tensor.
static bool fits_shape(Job *job, const Range *box, int rank, const Tensor *tensor)
{
    enum { SMALL_EXTENT = 64 };
    bool is_taken[MAX_RANK] = {false};
    for (int d = 0; d < rank; d++) {
        const Expr *extent = index_minus(job, box[d].end, box[d].begin);
        int64_t gap;
        bool is_constant = expr_match_int(extent, &gap), fits = is_constant && gap <= SMALL_EXTENT;
        for (int e = 0; e < tensor->rank && !fits; e++) {
            fits = !is_taken[e] && expr_match_difference(job, extent, tensor->shape[e], &gap) &&
                   (!is_constant || gap <= SMALL_EXTENT);
            is_taken[e] |= fits;
        }
        if (!fits)
            return false;
    }
    return true;
}

bool box_fits_an_argument(Job *job, const Kernel *kernel, const Range *box, int rank)
{
    list_each (parameter, &kernel->parameters)
        if (parameter->tensor && fits_shape(job, box, rank, parameter->tensor))
            return true;
    return false;
}

Step step_rewrite(Job *job, const Step *step, const Expr *(*replace)(const Expr *node, void *data),
                  void *data)
{
    Step result = {.target = expr_rewrite(job, step->target, replace, data),
                   .value = expr_rewrite(job, step->value, replace, data),
                   .condition = expr_rewrite(job, step->condition, replace, data)};
    list_each (loop, &step->loops)
        list_push(job, &result.loops,
                  (Loop){loop->index, expr_rewrite(job, loop->begin, replace, data),
                         expr_rewrite(job, loop->end, replace, data)});
    return result;
}

static void substitute_step(Job *job, Step *step, Exprs *gaps, const Map *values)
{
    step->target = index_substitute(job, step->target, values);
    step->value = index_substitute(job, step->value, values);
    step->condition = index_substitute(job, step->condition, values);
    list_each (gap, gaps)
        *gap = index_substitute(job, *gap, values);
}

// Gaussian elimination: each of `gaps` must be zero, and gives one loop in terms of the rest.
static bool eliminate(const Facts *facts, Step *instance, Exprs *gaps, const Var *index)
{
    Job *job = facts->job;
    const Expr *value = NULL;
    for (int n = 0; n < gaps->count && !value; n++)
        value = index_solve(job, gaps->items[n], index);
    if (!value)
        value = facts_pin(facts_and(facts, instance->condition), index);
    if (!value)
        return false;
    Map solution = {0};
    map_put(job, &solution, index, value);
    substitute_step(job, instance, gaps, &solution);
    return true;
}

bool step_solve(const Facts *facts, const Step *step, const Exprs *unknown, const Exprs *given,
                Step *instance)
{
    // The step's loops are renamed first, since `given` may name the same ones.
    Job *job = facts->job;
    Map renamed = {0};
    Vars indices = {0};
    *instance = (Step){.target = step->target, .value = step->value, .condition = step->condition};
    for (int n = step->loops.count - 1; n >= 0; n--) {
        const Loop *loop = &step->loops.items[n];
        list_push(job, &indices, index_new(job, loop->index->name, loop->index->loc));
        map_put(job, &renamed, loop->index, expr_var(job, list_last(&indices)));
        instance->condition = condition_and(job, condition_of_loop(job, loop), instance->condition);
    }
    Exprs gaps = {0};
    substitute_step(job, instance, &gaps, &renamed);
    for (int n = 0; n < unknown->count; n++)
        list_push(
            job, &gaps,
            index_minus(job, expr_substitute(job, unknown->items[n], &renamed), given->items[n]));

    list_each (index, &indices)
        if (!eliminate(facts, instance, &gaps, *index))
            return false;
    list_each (gap, &gaps)
        instance->condition = condition_and(job, expr_binary(job, OP_EQ, *gap, expr_index(job, 0)),
                                            instance->condition);
    return true;
}
