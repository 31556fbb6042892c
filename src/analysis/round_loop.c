// A loop can count rounds if every value that its steps read of each other's comes from the same
// round or from a fixed one before. Subscripts show that.

#include "analysis/round_loop.h"

#include <stdlib.h>

#include "analysis/tap.h"

enum { MAX_LAG = 4 };

typedef struct {
    Job *job;
    const Steps *steps;
    RoundLoop r;
    int at; // the step that is being checked
    bool has_failed;
} Search;

const Sliced *round_loop_sliced(const RoundLoop *r, const Tensor *tensor)
{
    list_each (sliced, &r->sliced)
        if (sliced->tensor == tensor)
            return sliced;
    return NULL;
}

int round_loop_lag(Job *job, const RoundLoop *r, const Expr *access, const Expr *round)
{
    const Sliced *sliced = round_loop_sliced(r, access->tensor);
    for (int lag = 0; lag <= MAX_LAG && !access->is_view; lag++) {
        const Expr *own =
            index_replace(job, sliced->subscript, r->loop.index, index_plus(job, round, -lag));
        int64_t gap;
        if (expr_match_difference(job, access->args.items[sliced->dimension], own, &gap) && !gap)
            return lag;
    }
    return -1;
}

static bool has_loop(const Step *step, const Var *index)
{
    list_each (loop, &step->loops)
        if (loop->index == index)
            return true;
    return false;
}

static void find_slice(Search *s, const Expr *target)
{
    const Var *index = s->r.loop.index;
    for (int d = 0; d < target->args.count && !round_loop_sliced(&s->r, target->tensor); d++) {
        const Expr *subscript = target->args.items[d];
        int64_t factor;
        if (index_factor(s->job, subscript, index, &factor) && factor &&
            index_is_invariant(index_replace(s->job, subscript, index, s->r.loop.begin)))
            list_push(s->job, &s->r.sliced,
                      (Sliced){target->tensor, d, subscript, .spacing = llabs(factor)});
    }
}

static bool is_defined_from(const Search *s, int first, const Tensor *tensor)
{
    for (int n = first; n < s->steps->count; n++)
        if (s->steps->items[n]->target->tensor == tensor)
            return true;
    return false;
}

static bool is_defined_before(const Search *s, int end, const Tensor *tensor)
{
    for (int n = 0; n < end; n++)
        if (s->steps->items[n]->target->tensor == tensor)
            return true;
    return false;
}

// Returns the lag, as seen from the round that the step is in or next to.
static int note_slice(Search *s, const Expr *access)
{
    RoundLoop *r = &s->r;
    Sliced *sliced = (Sliced *)round_loop_sliced(r, access->tensor);
    bool is_before = s->at < r->first, is_after = s->at >= r->end;
    const Expr *round = is_before  ? r->loop.begin
                        : is_after ? r->loop.end
                                   : expr_var(s->job, r->loop.index);
    int lag = round_loop_lag(s->job, r, access, round);
    sliced->lag = lag > sliced->lag ? lag : sliced->lag;
    sliced->is_read_whole |= is_after && lag < 0;
    s->has_failed |= !is_after && lag < is_before;
    if (!is_before && !is_after && lag > r->lag)
        r->lag = lag;
    return lag;
}

// Any other tensor is read only after all of its steps, or else lies wholly on one side.
static bool check_read(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind != EXPR_ACCESS)
        return true;
    const RoundLoop *r = &s->r;
    if (round_loop_sliced(r, node->tensor))
        note_slice(s, node);
    else if (s->at < r->end)
        s->has_failed |= is_defined_from(s, r->first, node->tensor);
    else
        s->has_failed |=
            is_defined_before(s, r->end, node->tensor) && is_defined_from(s, r->end, node->tensor);
    return true;
}

static void check_step(Search *s)
{
    const Step *step = s->steps->items[s->at];
    if (round_loop_sliced(&s->r, step->target->tensor)) {
        int lag = note_slice(s, step->target);
        s->has_failed |= s->at >= s->r.end || (s->at >= s->r.first && lag != 0);
    }
    step_walk_reads(step, check_read, s);
}

static const RoundLoop *try_loop(Job *job, const Steps *steps, int member, const Loop *loop)
{
    Search s = {job, steps, .r = {.loop = *loop, .first = member, .end = member}};
    RoundLoop *r = &s.r;
    if (!loop_is_invariant(loop) || !index_is_natural(loop->begin))
        return NULL;
    while (r->first > 0 && has_loop(steps->items[r->first - 1], loop->index))
        r->first--;
    while (r->end < steps->count && has_loop(steps->items[r->end], loop->index))
        r->end++;
    for (int n = r->first; n < r->end; n++)
        find_slice(&s, steps->items[n]->target);
    for (s.at = 0; s.at < steps->count && !s.has_failed; s.at++)
        check_step(&s);
    return !s.has_failed && r->lag > 0 ? job_copy(job, r, sizeof *r) : NULL;
}

const RoundLoop *round_loop_find(Job *job, const Steps *steps)
{
    for (int n = 0; n < steps->count; n++) {
        const Step *step = steps->items[n];
        const Tensor *tensor = step->target->tensor;
        if (!tree_holds_reduction(step->value) || !steps_depend(job, steps, tensor, tensor))
            continue;
        list_each (loop, &step->loops) {
            const RoundLoop *found = try_loop(job, steps, n, loop);
            if (found)
                return found;
        }
    }
    return NULL;
}

static bool note_need(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind == EXPR_ACCESS && is_defined_from(s, s->at, node->tensor))
        s->has_failed |= !round_loop_sliced(&s->r, node->tensor) ||
                         !round_loop_lag(s->job, &s->r, node, expr_var(s->job, s->r.loop.index));
    return true;
}

bool round_loop_can_part(Job *job, const RoundLoop *r, const Steps *steps, int place)
{
    Search s = {job, steps, *r, .at = place};
    for (int n = 0; n < place; n++) {
        note_need(steps->items[n]->target, &s);
        step_walk_reads(steps->items[n], note_need, &s);
    }
    return !s.has_failed && (tree_holds_reduction(steps->items[place - 1]->value) ||
                             tree_holds_reduction(steps->items[place]->value));
}
