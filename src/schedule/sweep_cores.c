// What a CPU does to sweeps beyond choosing their numbers: it skips the points that linear
// conditions rule out, and reads a matrix once for the totals of both its rows and its columns.

#include "analysis/part_product.h"
#include "schedule/sweep_plan.h"

enum { MAX_LIMITS = 8 };

// Adds indices that are all at least 0 just where `limit` is. False if they would not be linear.
static bool add_limit(Job *job, const SweepPlan *plan, const Expr *limit, Exprs *limits)
{
    const Expr *sides[2];
    int64_t factor;
    if (!limit || limits->count >= MAX_LIMITS)
        return false;
    if (index_split_extremum(job, limit, OP_MIN, sides))
        return add_limit(job, plan, sides[0], limits) && add_limit(job, plan, sides[1], limits);
    Loops nest = loops_join(job, &plan->sweep->rows, &plan->sweep->columns);
    if (!expr_follows_loops(limit, &nest) ||
        !index_factor(job, limit, plan->row->loop.index, &factor) ||
        !index_factor(job, limit, plan->column->loop.index, &factor))
        return false;
    list_push(job, limits, limit);
    return true;
}

// Returns those of the condition's terms that did not become limits.
static const Expr *take_limits(Job *job, SweepPlan *plan, const Expr *condition)
{
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, condition);
    list_each (term, &terms) {
        int count = plan->limits.count;
        if (add_limit(job, plan, condition_as_limit(job, *term), &plan->limits))
            continue;
        plan->limits.count = count;
        rest = condition_and(job, rest, *term);
    }
    return rest;
}

// Neighbouring rows can share a vector once they share their columns.
static void widen_columns(const Context *c, SweepPlan *plan, Sweep *sweep)
{
    Job *job = c->job;
    Loop *loop = &plan->column->loop;
    Range hull;
    if (!plan->is_across || sweep->columns.count > 1 || loop_is_invariant(loop) ||
        !index_range(job, expr_var(job, loop->index), &c->nest, &hull))
        return;
    if (!condition_is_true(take_limits(job, plan, condition_of_loop(job, loop)))) {
        plan->limits.count = 0;
        return;
    }
    *loop = (Loop){loop->index, hull.begin, hull.end};
    sweep->columns = (Loops){0};
    list_push(job, &sweep->columns, *loop);
}

static void skip_zeros(Job *job, SweepPlan *plan, Sweep *sweep)
{
    if (sweep->passes.count > 1 || sweep->passes.items->totals.count > 1)
        return;
    Total total = sweep->passes.items->totals.items[0];
    if (total.op != OP_ADD)
        return;
    const Expr *rest = take_limits(job, plan, product_support(job, total.term));
    total.term = expr_select(job, rest, product_without_guards(total.term),
                             expr_constant(job, total.term->type.scalar, (Value){0}));
    Pass pass = {0};
    list_push(job, &pass.totals, total);
    sweep->passes.items = job_copy(job, &pass, sizeof pass);
}

void sweep_find_limits(const Context *c, SweepPlan *plan)
{
    Sweep *sweep = job_copy(c->job, plan->sweep, sizeof *sweep);
    widen_columns(c, plan, sweep);
    skip_zeros(c->job, plan, sweep);
    plan->sweep = sweep;
}

bool sweep_is_box(const SweepPlan *plan)
{
    return plan->limits.count == 0 && loop_is_invariant(&plan->column->loop);
}

static bool is_one_pass_over_a_plane(const SweepPlan *plan)
{
    return sweep_reduces(plan->sweep) && plan->sweep->passes.count == 1 && !plan->is_ordered &&
           plan->sweep->rows.count == 1 && plan->sweep->columns.count == 1;
}

static bool needs_results(const Sweep *later, const Sweep *earlier)
{
    list_each (result, &earlier->results) {
        const Tensor *tensor = (*result)->target->tensor;
        list_each (tap, &later->taps)
            if (expr_reads_tensor(tap->access, tensor))
                return true;
        list_each (total, &later->passes.items->totals)
            if (expr_reads_tensor(total->term, tensor))
                return true;
    }
    return false;
}

static bool is_at_least(Job *job, const Expr *a, const Expr *b)
{
    int64_t gap;
    return expr_match_difference(job, a, b, &gap) && gap >= 0;
}

bool sweeps_can_cross(Job *job, const SweepPlan *first, const SweepPlan *second)
{
    const SweepPlan *along = first->is_across ? second : first;
    const SweepPlan *across = first->is_across ? first : second;
    if (first->is_across == second->is_across || !is_one_pass_over_a_plane(first) ||
        !is_one_pass_over_a_plane(second) || needs_results(second->sweep, first->sweep))
        return false;
    const Loop *lines = &along->row->loop, *columns = &across->column->loop;
    if (!loop_is_invariant(columns) || !is_at_least(job, columns->begin, lines->begin) ||
        !is_at_least(job, lines->end, columns->end))
        return false;
    Map turned = {0};
    map_put(job, &turned, columns->index, expr_var(job, lines->index));
    map_put(job, &turned, across->row->loop.index, expr_var(job, along->column->loop.index));
    list_each (own, &along->streamed)
        list_each (other, &across->streamed)
            if (expr_equal(own->access, index_substitute(job, other->access, &turned)))
                return true;
    return false;
}
