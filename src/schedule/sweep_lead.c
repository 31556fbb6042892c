// Finds the access whose memory a sweep's threads follow: the heaviest tap, or else its rival,
// which is a gathered row or a tap that weighs as much.

#include "schedule/sweep_plan.h"

// The more loops move an access, the more of the traffic it is.
static int weigh(const Context *c, const Expr *access)
{
    int weight = 0;
    list_each (loop, &c->nest)
        weight += expr_uses_var(access, loop->index);
    return weight;
}

typedef struct {
    const Context *c;
    const Expr *lead;
} Leader;

static bool note_lead(const Expr *node, void *data)
{
    Leader *leader = data;
    if (node->kind == EXPR_ACCESS &&
        (!leader->lead || weigh(leader->c, node) > weigh(leader->c, leader->lead)))
        leader->lead = node;
    return true;
}

// A row of a table that the data pick, as in `t[at[b, l], d]`, which outweighs the taps; or NULL.
// Such reads are all that is left in a term beside those.
static const Expr *find_gathered(const Context *c, const Sweep *sweep, const Expr *lead)
{
    Map accesses = {0};
    list_each (tap, &sweep->taps)
        map_put(c->job, &accesses, tap->var, tap->access);
    Leader leader = {c, lead};
    list_each (pass, &sweep->passes)
        list_each (total, &pass->totals)
            if (expr_reads_tensor(total->term, NULL))
                expr_walk(expr_substitute(c->job, total->term, &accesses), note_lead, &leader);
    const Expr *read = leader.lead;
    int unit = read == lead ? -1 : setting_layout(c->setting, read->tensor).unit_dimension;
    bool is_row = unit >= 0 && expr_follows_loops(read->args.items[unit], &c->nest) &&
                  !index_is_invariant(read->args.items[unit]);
    return is_row ? read : NULL;
}

static const Expr *find_heaviest(const Context *c, const Sweep *sweep)
{
    Leader leader = {c,
                     sweep_reduces(sweep) ? NULL : sweep->passes.items[0].stores.items[0]->target};
    list_each (tap, &sweep->taps)
        note_lead(tap->access, &leader);
    return leader.lead;
}

// The last tap that weighs as much and has other loops, as in a product's second operand; or NULL.
static const Tap *find_peer(const Context *c, const Sweep *sweep, const Expr *lead)
{
    const Tap *peer = NULL;
    list_each (tap, &sweep->taps)
        list_each (loop, &c->nest)
            if (weigh(c, tap->access) == weigh(c, lead) && sweep_reduces(sweep) &&
                expr_uses_var(tap->access, loop->index) && !expr_uses_var(lead, loop->index))
                peer = tap;
    return peer;
}

// Gathered rows must fill a core's vector.
bool sweep_has_better_rival(const Context *c, const Sweep *sweep)
{
    enum { MIN_GATHERED = 16 };
    const Expr *lead = find_heaviest(c, sweep), *gathered = find_gathered(c, sweep, lead);
    if (gathered) {
        const Tensor *table = gathered->tensor;
        const Expr *row = table->shape[setting_layout(c->setting, table).unit_dimension];
        Value length;
        return !c->setting->target->has_simd_loops ||
               !expr_evaluate(row, &c->setting->sizes, &length) || length.i >= MIN_GATHERED;
    }
    const Tap *peer = find_peer(c, sweep, lead);
    return peer && setting_count_elements(c->setting, peer->access->tensor) >
                       4 * setting_count_elements(c->setting, lead->tensor);
}

const Expr *sweep_find_lead(const Context *c, SweepPlan *plan)
{
    const Sweep *sweep = plan->sweep;
    const Expr *lead = find_heaviest(c, sweep);
    const Expr *gathered = plan->follows_rival ? find_gathered(c, sweep, lead) : NULL;
    const Tap *peer = plan->follows_rival && !gathered ? find_peer(c, sweep, lead) : NULL;
    if (peer) {
        list_push(c->job, &plan->streamed, *peer);
        return peer->access;
    }
    plan->is_gathered = gathered;
    lead = gathered ?: lead;
    list_each (tap, &sweep->taps)
        if (weigh(c, tap->access) == weigh(c, lead))
            list_push(c->job, &plan->streamed, *tap);
    return lead;
}
