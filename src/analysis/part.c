// Splits a kernel into parts: flattens it (part_step), sees through its recurrence variables
// (part_closed), takes out its sums of products (part_sum), groups the steps (part_group), and here
// gives storage to what passes between groups and builds a kernel for each.

#include "analysis/part.h"

#include <stdlib.h>

#include "analysis/part_group.h"

// A recurrence variable that has become an intermediate.
typedef struct {
    const Tensor *tensor;
    Range ranges[MAX_RANK];
} Storage;

typedef struct {
    Job *job;
    const Kernel *whole;
    Extraction *x;
    Map storage; // each recurrence variable that passes between groups, to its Storage
    Parts parts;
    bool lacks_storage; // for one of those
} Splitter;

static bool find_ranges(const Splitter *s, const Tensor *tensor, Range ranges[MAX_RANK])
{
    list_each (it, &s->x->works) {
        if ((*it)->sum && (*it)->step.target->tensor == tensor) {
            const Loops *box = &(*it)->sum->box;
            for (int d = 0; d < box->count; d++)
                ranges[d] = (Range){box->items[d].begin, box->items[d].end};
            return true;
        }
    }
    return steps_extent(s->job, &s->x->steps, tensor, index_range_for_any_data, ranges);
}

// A true recurrence streams: it keeps a few rows of a table that may be far larger than any
// argument. Storing the table, or one of its size that it reads, would undo that.
static bool is_worth_storing(const Splitter *s, const Tensor *tensor, const Range *ranges)
{
    bool streams = false;
    list_each (it, &s->x->steps) {
        const Tensor *target = (*it)->target->tensor;
        streams |= target->role == TENSOR_RECURRENCE && tensors_have(&s->x->live, target) &&
                   (target == tensor || expr_reads_tensor((*it)->value, tensor)) &&
                   steps_depend(s->job, &s->x->steps, target, target);
    }
    return !streams || box_fits_an_argument(s->job, s->whole, ranges, tensor->rank);
}

static bool is_name_taken(const Splitter *s, const char *name)
{
    list_each (p, &s->whole->parameters)
        if (strcmp(p->tensor ? p->tensor->name : p->scalar->name, name) == 0)
            return true;
    list_each (tensor, &s->parts.intermediates)
        if (strcmp((*tensor)->name, name) == 0)
            return true;
    return false;
}

static bool add_storage(Splitter *s, const Tensor *variable)
{
    Job *job = s->job;
    Storage *storage = job_array(job, Storage, 1);
    if (variable->type.lanes > 1 || !find_ranges(s, variable, storage->ranges) ||
        !is_worth_storing(s, variable, storage->ranges))
        return false;

    Tensor *tensor = tensor_of_box(s->x->forms.facts, variable, storage->ranges);
    for (int n = 2; is_name_taken(s, tensor->name); n++)
        tensor->name = job_format(job, "%s%d", variable->name, n);
    storage->tensor = tensor;
    map_put(job, &s->storage, variable, storage);
    list_push(job, &s->parts.intermediates, tensor);
    return true;
}

static const Expr *use_storage(const Expr *node, void *data)
{
    Splitter *s = data;
    const Storage *storage = node->kind == EXPR_ACCESS ? map_get(&s->storage, node->tensor) : NULL;
    if (!storage)
        return NULL;
    Expr *access = job_copy(s->job, node, sizeof *node);
    access->tensor = storage->tensor;
    access->args = (Exprs){0};
    for (int d = 0; d < node->args.count; d++) {
        const Expr *subscript = expr_rewrite(s->job, node->args.items[d], use_storage, s);
        list_push(s->job, &access->args, index_minus(s->job, subscript, storage->ranges[d].begin));
    }
    return access;
}

static void add_stored(Splitter *s, Steps *steps, const Step *step)
{
    Step stored = step_rewrite(s->job, step, use_storage, s);
    list_push(s->job, steps, job_copy(s->job, &stored, sizeof stored));
}

static int compare_places(const void *left, const void *right)
{
    const Work *a = *(Work *const *)left, *b = *(Work *const *)right;
    return a->place != b->place ? a->place - b->place : !a->sum - !b->sum;
}

// The helpers, with the group's own works or without, in the written order.
static Steps written_steps(Splitter *s, const Group *group, bool has_works)
{
    Works works = {0};
    list_each (work, &group->helpers)
        list_push(s->job, &works, *work);
    for (int n = 0; has_works && n < group->works.count; n++)
        list_push(s->job, &works, group->works.items[n]);
    if (works.count > 0)
        qsort(works.items, (size_t)works.count, sizeof(Work *), compare_places);
    Steps steps = {0};
    list_each (work, &works)
        add_stored(s, &steps, &(*work)->step);
    return steps;
}

// The equations of the epilogue that anything outside it reads, with `total` for the sum.
static Steps epilogue_steps(Splitter *s, const Group *group, const Expr *total)
{
    Steps steps = {0};
    list_each (it, &group->epilogue) {
        Step step = **it;
        const Tensor *tensor = step.target->tensor;
        Map values = {0};
        map_put(s->job, &values, group->sum->sum->contraction.sum, total);
        step.value = expr_substitute(s->job, step.value, &values);
        if (tensor->role == TENSOR_OUTPUT || map_get(&s->storage, tensor))
            add_stored(s, &steps, &step);
    }
    return steps;
}

static const Contraction *finish_contraction(Splitter *s, const Group *group)
{
    const Sum *sum = group->sum->sum;
    Contraction *c = job_copy(s->job, &sum->contraction, sizeof *c);
    for (int n = 0; n < 2; n++)
        c->operands[n] = expr_rewrite(s->job, c->operands[n], use_storage, s);
    if (c->fallback)
        c->fallback = expr_rewrite(s->job, c->fallback, use_storage, s);
    Steps epilogue = epilogue_steps(s, group, sum->result);
    if (group->epilogue.count > 1) // It does more than keep the sum.
        c->wanted = NULL;
    c->epilogue = steps_to_loops(s->job, &epilogue);
    return c;
}

// for box { let sum = ...; epilogue }. Its equations are added to `steps`.
static Stmts plain_nest(Splitter *s, const Group *group, Steps *steps)
{
    Job *job = s->job;
    const Sum *sum = group->sum->sum;
    Var *total = job_copy(job, sum->contraction.sum, sizeof *total);
    total->kind = VAR_LET;
    total->value = expr_rewrite(job, sum->exact, use_storage, s);

    Stmts body = {0};
    list_push(job, &body, job_make(job, Stmt, .kind = STMT_LET, .loc = total->loc, .var = total));
    Steps epilogue = epilogue_steps(s, group, expr_var(job, total));
    Stmts equations = steps_to_loops(job, &epilogue);
    for (int n = 0; n < epilogue.count; n++) {
        list_push(job, steps, epilogue.items[n]);
        list_push(job, &body, equations.items[n]);
    }
    for (int n = sum->box.count - 1; n >= 0; n--) {
        const Loop *loop = &sum->box.items[n];
        const Stmt *nest = job_make(job, Stmt, .kind = STMT_FOR, .loc = loop->index->loc,
                                    .loop = *loop, .body = body);
        body = (Stmts){0};
        list_push(job, &body, nest);
    }
    return body;
}

static void add_parameters(const Splitter *s, Kernel *kernel, const Tensors *chosen,
                           const Tensors *left_out)
{
    Tensors all = {0};
    list_each (parameter, &s->whole->parameters)
        if (parameter->tensor && parameter->tensor->role == TENSOR_OUTPUT)
            list_push(s->job, &all, parameter->tensor);
    list_each (tensor, &s->parts.intermediates)
        list_push(s->job, &all, *tensor);
    list_each (tensor, &all)
        if (tensors_have(chosen, *tensor) && !tensors_have(left_out, *tensor))
            list_push(s->job, &kernel->parameters, (Parameter){.tensor = *tensor});
}

static void declare_tensors(Splitter *s, Kernel *kernel, const Group *group, const Steps *steps)
{
    Tensors read = {0}, defined = {0};
    list_each (tensor, &group->inputs) {
        const Storage *storage = map_get(&s->storage, *tensor);
        tensors_add(s->job, &read, storage ? storage->tensor : *tensor);
    }
    list_each (step, steps)
        tensors_add(s->job, &defined, (*step)->target->tensor);

    list_each (parameter, &s->whole->parameters)
        if (parameter->scalar || parameter->tensor->role == TENSOR_INPUT)
            list_push(s->job, &kernel->parameters, *parameter);
    add_parameters(s, kernel, &read, &defined);
    add_parameters(s, kernel, &defined, &(Tensors){0});
    list_each (tensor, &defined)
        if ((*tensor)->role == TENSOR_RECURRENCE)
            list_push(s->job, &kernel->recurrences, *tensor);
}

static Part build_part(Splitter *s, const Group *group)
{
    Job *job = s->job;
    const Kernel *whole = s->whole;
    Kernel *kernel = job_make(job, Kernel, .name = whole->name, .loc = whole->loc,
                              .sizes = whole->sizes, .requirements = whole->requirements);
    // Shapes and requirements may name these.
    list_each (stmt, &whole->body)
        if ((*stmt)->kind == STMT_LET && index_is_invariant((*stmt)->var->value))
            list_push(job, &kernel->body, *stmt);

    // A sum that still reads recurrence variables stays in their loops, where they fold best.
    bool is_plain = group->sum && (group->helpers.count == 0 || group->sum->sum->is_hoisted);
    Steps steps = written_steps(s, group, !is_plain);
    Stmts written = steps_to_loops(job, &steps);
    list_each (stmt, &written)
        list_push(job, &kernel->body, *stmt);
    if (is_plain) {
        Stmts nest = plain_nest(s, group, &steps);
        list_each (stmt, &nest)
            list_push(job, &kernel->body, *stmt);
    }
    declare_tensors(s, kernel, group, &steps);
    return (Part){kernel, group->sum ? finish_contraction(s, group) : NULL};
}

static bool split(Splitter *s)
{
    int sums = sums_extract(s->x);
    if (sums == 0 && s->x->takes_vectors)
        return false;
    Groups groups = groups_form(s->x);
    if (sums ? s->x->takes_vectors && groups.count > 1 : groups.count <= 1)
        return false;
    list_each (group, &groups)
        list_each (input, &group->inputs)
            if ((*input)->role == TENSOR_RECURRENCE && !map_get(&s->storage, *input))
                s->lacks_storage |= !add_storage(s, *input);
    if (s->lacks_storage)
        return false;
    list_each (group, &groups)
        list_push(s->job, &s->parts.parts, build_part(s, group));
    return true;
}

Parts parts_split(Job *job, const Kernel *kernel, bool cuts_scans)
{
    Steps steps = {0};
    ClosedForms forms = {.facts = facts_new(job, kernel), .steps = &steps};
    bool is_flat = steps_of_kernel(job, kernel, &steps);

    // A product without reuse runs at the speed of memory, so a pass of its own would only slow
    // the kernel down. It counts where it is all that the kernel does.
    for (int takes_vectors = 0; is_flat && takes_vectors <= 1; takes_vectors++) {
        Extraction x = {
            .job = job, .forms = forms, .takes_vectors = takes_vectors, .cuts_scans = cuts_scans};
        Splitter s = {.job = job, .whole = kernel, .x = &x};
        if (split(&s))
            return s.parts;
        if (s.lacks_storage && cuts_scans) // The products may still be parts of their own.
            return parts_split(job, kernel, false);
        forms = x.forms;
    }
    Parts whole = {0};
    list_push(job, &whole.parts, (Part){.kernel = kernel});
    return whole;
}
