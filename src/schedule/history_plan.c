// The mapping of recurrences over their own history:
//
//     tile i by 32 as i_lane
//     blocks b, i
//     threads i_lane

#include "schedule/history_plan.h"

#include "schedule/agreement.h"
#include "schedule/mapping.h"

enum {
    MIN_TRIPS = 24,
    FULL_SHARE = 256, // sequences to a processor, from which a thread for each does as well
};

// On an H100 a chain takes 0.06 us for each time, and a problem on chip 0.3 us. Past this many
// elements, each sequence counting four tiles more, the chains are bound by their work instead.
static const double FEW_ELEMENTS = 2e5;

typedef struct {
    const History *history;
    const void *stationary; // that mapping's match, or NULL
} Match;

const void *history_match(Job *job, const Part *part)
{
    const History *history = history_find(job, part->kernel);
    return history ? job_make(job, Match, history, stationary_match(job, part)) : NULL;
}

static bool is_best(Job *job, const Match *match, const Setting *setting, double sequences,
                    double trips)
{
    if (trips < MIN_TRIPS || sequences >= FULL_SHARE * setting->target->processors)
        return false;
    const char *why_not;
    return (trips >= 2 * MIN_TRIPS &&
            sequences * (trips + 4 * setting->target->warp_lanes) < FEW_ELEMENTS) ||
           !match->stationary ||
           !stationary_complete(job, match->stationary, setting, &(Directives){0}, &why_not);
}

static bool keeps_contract(const History *history, MathMode math)
{
    list_each (recall, &history->recalls)
        if (history->is_reversed && total_is_ordered(&recall->total, math))
            return false;
    return true;
}

const void *history_complete(Job *job, const void *match, const Setting *setting,
                             Directives *directives, const char **why_not)
{
    const History *history = ((const Match *)match)->history;
    const Target *target = setting->target;
    if (!target->has_relays)
        return NULL;
    if (!keeps_contract(history, setting->math)) {
        *why_not = "its terms must stay in their written order";
        return NULL;
    }
    Context c = {.job = job, .setting = setting, .names = job_array(job, Map, 1)};
    c.nest = loops_join(job, &history->batch, &(Loops){0});
    list_push(job, &c.nest, history->time);
    HistoryPlan *plan = job_make(job, HistoryPlan, history, .lanes = target->warp_lanes);
    LIST(const char *) blocks = {0};
    list_each (loop, &history->batch) {
        list_push(job, &plan->batch, spread_new(&c, loop));
        list_push(job, &blocks, loop->index->name);
    }
    if (!directives->count &&
        !is_best(job, match, setting, (double)spreads_size(plan->batch.items, plan->batch.count),
                 (double)spread_new(&c, &history->time).size))
        return NULL;

    const char *time = history->time.index->name;
    const char *lane = directive_level_name(job, NULL, 0, time, "lane");
    list_push(job, &blocks, time);
    Directives written = {0};
    list_push(job, &written, directive_tile(job, time, 1, &(int64_t){plan->lanes}, &lane));
    directives_add(job, &written, DIRECTIVE_BLOCKS, blocks.items, blocks.count);
    directives_add(job, &written, DIRECTIVE_THREADS, &lane, 1);
    if (directives->count && !spreads_agree(job, directives, &written))
        return NULL;
    *directives = written;
    return plan;
}
