// Finds the contractions that can be computed ahead of the step that holds them.
//
//     for i, j, k { C[i, j] = relu(Z[i, j, k]) when k == K - 1 }
//
// becomes the following, where `sum` is also described as a contraction over a box of loops.
//
//     for i, j, k { sum[i, j] = sum(A[i, n] * B[n, j] for n) when k == K - 1
//                   C[i, j] = relu(sum[i, j]) when k == K - 1 }

#include "analysis/part_sum.h"

#include <math.h>

#include "analysis/part_product.h"
#include "analysis/part_term.h"

// A place in a step's value, with the loops and the guards on the way to it.
typedef struct {
    Extraction *x;
    const Work *work;
    Loops loops;
    const Expr *guard;
} Site;

// The box of loops that covers a site.
typedef struct {
    Loops loops;      // each from 0
    Exprs subscripts; // their values, from the site's loops
    Map values;       // each of the site's loops that moves, from the box's
    const Expr *node; // from the site's loops that move
    const Expr *domain;
    bool is_hoisted;
} Frame;

static Loops join_loops(Job *job, const Loops *outer, const Loops *inner)
{
    Loops both = {0};
    list_each (loop, outer)
        list_push(job, &both, *loop);
    list_each (loop, inner)
        list_push(job, &both, *loop);
    return both;
}

// Leaves out a loop that a guard holds to one value, as `when k == K - 1` does, and, if `hoists`,
// one that nothing depends on. Returns the loops that remain, innermost first.
static Loops narrow_loops(const Site *site, bool hoists, Frame *frame)
{
    Job *job = site->x->job;
    Loops moving = {0};
    frame->domain = site->guard;
    for (Loops nest = site->loops; nest.count > 0; nest.count--) {
        const Loop *loop = &list_last(&nest);
        const Facts *facts = facts_and(facts_in_loops(site->x->forms.facts, &nest), frame->domain);
        const Expr *pinned =
            expr_uses_var(site->guard, loop->index) ? facts_pin(facts, loop->index) : NULL;
        bool is_idle = hoists && !expr_uses_var(frame->node, loop->index) &&
                       !expr_uses_var(frame->domain, loop->index);
        const Expr *runs = is_idle ? expr_binary(job, OP_LT, loop->begin, loop->end)
                                   : condition_of_loop(job, loop);
        frame->domain = condition_and(job, runs, frame->domain);
        frame->is_hoisted |= is_idle;
        if (pinned) {
            frame->node = index_replace(job, frame->node, loop->index, pinned);
            frame->domain = index_replace(job, frame->domain, loop->index, pinned);
        } else if (!is_idle) {
            list_push(job, &moving, *loop);
        }
    }
    return moving;
}

static bool has_loop_named(const Loops *loops, const char *name)
{
    list_each (loop, loops)
        if (strcmp(loop->index->name, name) == 0)
            return true;
    return false;
}

// Adds a loop from 0 that covers every value of `index` in the nest.
static bool add_box_loop(Job *job, Frame *frame, const Var *index, const Loops *nest)
{
    Range range;
    if (!index_range(job, expr_var(job, index), nest, &range))
        return false;
    const char *name = index->name;
    for (int n = 2; has_loop_named(&frame->loops, name); n++)
        name = job_format(job, "%s%d", index->name, n);
    Loop loop = {index_new(job, name, index->loc), expr_index(job, 0),
                 index_minus(job, range.end, range.begin)};
    list_push(job, &frame->loops, loop);
    list_push(job, &frame->subscripts, index_minus(job, expr_var(job, index), range.begin));
    map_put(job, &frame->values, index,
            expr_binary(job, OP_ADD, expr_var(job, loop.index), range.begin));
    return true;
}

// Joins the series that a term is, as in `sum(sum(p for m) for k)`, to the one around it.
static Series flatten_series(Extraction *x, Series series)
{
    Series inner;
    series.term = closed_forward(&x->forms, series.term, true);
    while ((series.op == OP_ADD || !series.is_accumulation) &&
           closed_named_series(&x->forms, series.term, &inner) && inner.op == series.op &&
           !inner.start) {
        series.is_exact = false;
        series.loops = join_loops(x->job, &series.loops, &inner.loops);
        series.term = closed_forward(&x->forms, inner.term, true);
    }
    if (series.start)
        series.start = closed_forward(&x->forms, series.start, true);
    return series;
}

// Adds to the limits those terms of a condition that compare indices.
static void add_limits(Job *job, Contraction *c, const Expr *condition)
{
    Exprs terms = condition_terms(job, condition);
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(job, *term);
        const Expr *sides[2] = {limit, NULL};
        if (limit)
            index_split_extremum(job, limit, OP_MIN, sides);
        for (int n = 0; n < 2 && sides[n]; n++)
            list_push(job, &c->limits, sides[n]);
    }
}

// A product comes first, unless only another reading of the term lets both operands be reused.
static bool split_term(const Facts *facts, const Steps *steps, const Expr *term, Contraction *c,
                       bool *is_negated)
{
    Job *job = facts->job;
    bool is_product = c->reduction == OP_ADD && product_split(facts, steps, term, c, is_negated);
    if (!(is_product && product_is_matrix(c)) && term_split(facts, steps, term, c)) {
        *is_negated = false;
        return true;
    }
    if (is_product)
        add_limits(job, c, product_support(job, term));
    for (int n = 0; n < 2 && is_product && scalar_is_integer(term->type.scalar); n++)
        add_limits(job, c, product_support(job, c->operands[n]));
    return is_product;
}

// Adds the depth to the frame, and describes the contraction. A depth loop whose bounds vary runs
// over all that they allow, with a guard on the term.
static bool build_contraction(const Site *site, Frame *frame, const Series *series, Sum *sum,
                              bool *is_negated)
{
    Job *job = site->x->job;
    Loops nest = join_loops(job, &site->loops, &series->loops);
    const Expr *inside = condition_constant(job, true);
    list_each (loop, &series->loops) {
        if (!add_box_loop(job, frame, loop->index, &nest))
            return false;
        if (!index_is_invariant(loop->begin) || !index_is_invariant(loop->end))
            inside = condition_and(job, inside, condition_of_loop(job, loop));
    }
    for (int n = 0; n < frame->loops.count; n++) {
        const Loop *loop = &frame->loops.items[n];
        LoopRole role = n < sum->box.count ? ROLE_FIRST : ROLE_DEPTH;
        list_push(job, &sum->contraction.loops, (ContractionLoop){loop->index, loop->end, role});
    }

    const Facts *facts = facts_in_loops(site->x->forms.facts, &frame->loops);
    Contraction *c = &sum->contraction;
    Scalar scalar = series->term->type.scalar;
    // An accumulated extremum of NaNs alone is a NaN, which loses to any number.
    bool starts_at_nan = series->op != OP_ADD && series->is_accumulation && scalar_is_float(scalar);
    c->reduction = series->op;
    c->identity = starts_at_nan ? (Value){.re = NAN} : value_identity(series->op, scalar);
    const Expr *nothing = expr_constant(job, scalar, c->identity);
    inside = facts_prune(facts, index_substitute(job, inside, &frame->values));
    const Expr *term =
        expr_select(job, inside, index_substitute(job, series->term, &frame->values), nothing);
    if (tree_holds_reduction(term) || !split_term(facts, &site->x->steps, term, c, is_negated))
        return false;
    c->is_exact =
        (c->is_exact && series->is_exact) || scalar_is_integer(scalar) || series->op != OP_ADD;
    add_limits(job, c, frame->domain);
    c->wanted = frame->domain;
    // The box may hold points that the site never reaches.
    return condition_is_true(frame->domain) || product_is_safe(facts, &site->x->steps, term);
}

static bool build_result(const Site *site, const Frame *frame, const Series *series,
                         bool is_negated, Sum *sum)
{
    Job *job = site->x->job;
    Type type = series->term->type;
    sum->contraction.sum =
        job_make(job, Var, .kind = VAR_INDEX, .name = "sum", .loc = frame->node->loc, .type = type);
    sum->result = expr_var(job, sum->contraction.sum);
    if (!series->start && !is_negated)
        return true;
    const Expr *start = series->start ? index_substitute(job, series->start, &frame->values)
                                      : expr_constant(job, type.scalar, (Value){0});
    sum->result = expr_binary(job, is_negated ? OP_SUB : series->op, start, sum->result);
    const Facts *facts = facts_in_loops(site->x->forms.facts, &sum->box);
    return !tree_holds_reduction(start) &&
           (condition_is_true(frame->domain) || product_is_safe(facts, &site->x->steps, start));
}

// An accumulation becomes a `sum` only where that changes no bit.
static const Expr *exact_form(Extraction *x, const Expr *node, const Series *series)
{
    if (!series->is_exact)
        return node;
    Expr *reduction = job_make(x->job, Expr, .kind = EXPR_REDUCE, .type = node->type,
                               .loc = node->loc, .op = series->op, .loops = series->loops);
    list_push(x->job, &reduction->args, series->term);
    const Expr *total =
        series->start ? expr_binary(x->job, series->op, series->start, reduction) : reduction;
    return closed_forward(&x->forms, total, false);
}

static Work *add_work(Extraction *x, Work work)
{
    Work *added = job_copy(x->job, &work, sizeof work);
    list_push(x->job, &x->works, added);
    list_push(x->job, &x->steps, &added->step);
    return added;
}

// A few terms inside another reduction, such as a distance in space, cost less than their table.
static bool is_small_and_inner(const Site *site, const Series *series)
{
    enum { FEW_TERMS = 8 };
    int64_t terms = 1, trips;
    list_each (loop, &series->loops)
        if (!expr_match_difference(site->x->job, loop->end, loop->begin, &trips) ||
            trips > FEW_TERMS || (terms *= trips > 0 ? trips : 0) > FEW_TERMS)
            return false;
    return site->loops.count > site->work->step.loops.count;
}

static bool is_sum_of_products(const Expr *node)
{
    return node->kind == EXPR_REDUCE && node->op == OP_ADD && node->loops.count == 1 &&
           node->args.items[0]->kind == EXPR_OP && node->args.items[0]->op == OP_MUL;
}

static bool is_pair_of_sums(const Expr *node)
{
    if (node->kind != EXPR_OP || node->op != OP_ADD || !is_sum_of_products(node->args.items[0]) ||
        !is_sum_of_products(node->args.items[1]))
        return false;
    const Loop *first = node->args.items[0]->loops.items,
               *second = node->args.items[1]->loops.items;
    return expr_equal(first->begin, second->begin) && expr_equal(first->end, second->end);
}

static bool follow_same_loops(const Loops *loops, const Expr *a, const Expr *b)
{
    list_each (loop, loops)
        if (expr_uses_var(a, loop->index) != expr_uses_var(b, loop->index))
            return false;
    return true;
}

// Two products of one shape are one of twice the depth, which needs no table between them.
//
//     sum(a * b for k) + sum(c * d for k)  =>  sum((n ? c : a) * (n ? d : b) for n in 0..2, k)
static bool join_sums(const Site *site, const Expr *node, Series *series)
{
    Job *job = site->x->job;
    if (site->x->takes_vectors || !is_pair_of_sums(node))
        return false;
    const Expr *first = node->args.items[0], *second = node->args.items[1];
    const Loop *depth = first->loops.items;
    const Expr *other = index_replace(job, second->args.items[0], second->loops.items->index,
                                      expr_var(job, depth->index));
    const Expr *const *own = first->args.items[0]->args.items;
    if (other->kind != EXPR_OP || other->op != OP_MUL)
        return false;
    Loop which = {index_new(job, "addend", node->loc), expr_index(job, 0), expr_index(job, 2)};
    const Expr *is_first = expr_binary(job, OP_EQ, expr_var(job, which.index), which.begin);
    const Expr *factors[2];
    bool is_crossed = !follow_same_loops(&site->loops, own[0], other->args.items[0]);
    for (int n = 0; n < 2; n++) {
        const Expr *partner = other->args.items[n ^ is_crossed];
        if (!follow_same_loops(&site->loops, own[n], partner))
            return false;
        factors[n] =
            expr_equal(own[n], partner) ? own[n] : expr_select(job, is_first, own[n], partner);
    }
    *series = (Series){.op = OP_ADD, .term = expr_binary(job, OP_MUL, factors[0], factors[1])};
    list_push(job, &series->loops, which);
    list_push(job, &series->loops, *depth);
    return true;
}

static const Work *try_sum(const Site *site, const Expr *node, bool hoists)
{
    Extraction *x = site->x;
    Job *job = x->job;
    Frame frame = {.node = node};
    Loops moving = narrow_loops(site, hoists, &frame);
    Series written;
    if (moving.count > MAX_RANK ||
        !(closed_series(&x->forms, frame.node, &written) ||
          join_sums(site, frame.node, &written)) ||
        is_small_and_inner(site, &written))
        return NULL;
    for (int n = moving.count - 1; n >= 0; n--)
        if (!add_box_loop(job, &frame, moving.items[n].index, &site->loops))
            return NULL;
    frame.domain = facts_prune(facts_in_loops(x->forms.facts, &frame.loops),
                               index_substitute(job, frame.domain, &frame.values));

    Sum *sum = job_make(job, Sum, .box = frame.loops, .is_hoisted = frame.is_hoisted);
    const Expr *exact = exact_form(x, frame.node, &written);
    sum->written = node;
    sum->exact = expr_select(job, frame.domain, index_substitute(job, exact, &frame.values),
                             expr_constant(job, node->type.scalar, (Value){0}));
    Exprs subscripts = frame.subscripts;

    Series series = flatten_series(x, written);
    bool is_negated = false;
    if (!build_contraction(site, &frame, &series, sum, &is_negated) ||
        !build_result(site, &frame, &series, is_negated, sum))
        return NULL;
    if (!x->takes_vectors && !sum->is_hoisted && !product_is_matrix(&sum->contraction))
        return NULL;

    const char *name = job_format(job, "%s_sum", site->work->step.target->tensor->name);
    const Tensor *tensor = job_make(job, Tensor, .role = TENSOR_RECURRENCE, .name = name,
                                    .loc = node->loc, .type = node->type, .rank = sum->box.count);
    Step step = {site->loops, access_new(job, tensor, subscripts), exact, site->guard};
    return add_work(x, (Work){step, sum, site->work->place, true});
}

// Whether an earlier sum is the same, and is defined wherever this site is reached.
static bool serves_site(const Work *work, const Site *site, const Expr *node)
{
    const Loops *loops = &work->step.loops;
    if (!work->sum || loops->count != site->loops.count || !expr_equal(work->sum->written, node))
        return false;
    for (int n = 0; n < loops->count; n++)
        if (loops->items[n].index != site->loops.items[n].index)
            return false;
    return facts_imply(facts_and(site->x->forms.facts, site->guard), work->step.condition);
}

// A sum that needs its own step's results, as in a triangular solve, cannot be taken ahead.
static bool feeds_back(const Site *site, const Expr *node)
{
    Extraction *x = site->x;
    const Step *step = &site->work->step;
    Tensors read = {0};
    tensors_add_step(x->job, &read, &(Step){site->loops, step->target, node, site->guard});
    list_each (tensor, &read)
        if (*tensor == step->target->tensor ||
            steps_depend(x->job, x->forms.steps, *tensor, step->target->tensor))
            return true;
    return false;
}

// The element that stands for `node`, or NULL if it stays.
static const Expr *take_sum(const Site *site, const Expr *node)
{
    Extraction *x = site->x;
    bool may_be_sum = node->kind != EXPR_ACCESS
                          ? node->op != OP_MUL
                          : steps_depend(x->job, x->forms.steps, node->tensor, node->tensor);
    if (!may_be_sum || x->works.count >= 2 * MAX_STEPS || feeds_back(site, node))
        return NULL;
    list_each (it, &x->works) {
        if (serves_site(*it, site, node)) {
            (*it)->place = site->work->place < (*it)->place ? site->work->place : (*it)->place;
            return (*it)->step.target;
        }
    }
    const Work *work = try_sum(site, node, !x->takes_vectors);
    return work ? work->step.target : NULL;
}

static const Expr *search(const Site *site, const Expr *node)
{
    Job *job = site->x->job;
    const Expr *taken = NULL;
    if (node->kind == EXPR_ACCESS || node->kind == EXPR_REDUCE || is_pair_of_sums(node))
        taken = take_sum(site, node);
    if (taken || node->kind == EXPR_ACCESS)
        return taken ? taken : node;

    Expr copy = *node;
    bool has_changed = false;
    copy.args = (Exprs){0};
    for (int n = 0; n < node->args.count; n++) {
        Site inner = *site;
        if (node->kind == EXPR_REDUCE)
            inner.loops = join_loops(job, &site->loops, &node->loops);
        if (n > 0) // from the copy, whose test has had its own sums taken
            inner.guard = condition_and(job, site->guard, condition_of_argument(job, &copy, n));
        list_push(job, &copy.args, search(&inner, node->args.items[n]));
        has_changed |= list_last(&copy.args) != node->args.items[n];
    }
    if (!has_changed)
        return node;
    // With the sums inside it gone, a reduction may itself be a contraction.
    node = job_copy(job, &copy, sizeof copy);
    taken = node->kind == EXPR_REDUCE ? take_sum(site, node) : NULL;
    return taken ? taken : node;
}

void work_forward(Extraction *x, Work *work)
{
    if (!work->is_forwarded)
        work->step.value = closed_forward(&x->forms, work->step.value, false);
    work->is_forwarded = true;
}

void work_add_needs(Job *job, const Work *work, Tensors *tensors)
{
    Step step = work->step;
    if (work->sum) {
        step.value = work->sum->result;
        for (int n = 0; n < 2; n++)
            tensors_add_read(job, tensors, work->sum->contraction.operands[n]);
    }
    tensors_add_step(job, tensors, &step);
}

int sums_extract(Extraction *x)
{
    const Steps *written = x->forms.steps;
    for (int n = 0; n < written->count; n++) {
        const Tensor *tensor = written->items[n]->target->tensor;
        add_work(x, (Work){.step = *written->items[n], .place = n});
        if (tensor->role == TENSOR_OUTPUT)
            tensors_add(x->job, &x->live, tensor);
    }
    // From the outputs backward, so that a sum is met before those that it takes in.
    for (int t = 0; t < x->live.count; t++) {
        for (int n = 0; n < x->works.count; n++) {
            Work *work = x->works.items[n];
            Step *step = &work->step;
            if (step->target->tensor != x->live.items[t])
                continue;
            work_forward(x, work);
            if (!work->sum)
                step->value = search(&(Site){x, work, step->loops, step->condition}, step->value);
            work_add_needs(x->job, work, &x->live);
        }
    }
    return x->works.count - written->count;
}
