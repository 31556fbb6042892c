// Chooses how many rows, threads and registers a network's block has, and says so:
//
//     tile b by 4 as b_row                     rows in a block
//     tile o by 32, 32 as o_thread, o_slot     threads for each row, and elements for each thread
//     blocks b, o
//     threads b_row, o_thread
//     unroll o_slot

#include "schedule/network_plan.h"

#include "schedule/mapping.h"
#include "schedule/outline.h"

enum {
    LEAST_THREADS = 81,
    MOST_THREADS = 729,
    MOST_SLOTS = 32,
    MOST_WISHED_SLOTS = 64,
    LEAST_SLOTS = 8,
    SLOT_REGISTERS = 64,  // for all the elements of a thread
    MOST_ELEMENTS = 4096, // that one thread's code computes, which bounds the time to compile it
    SWEEP_COST = 8,       // in passes
};

const void *network_match(Job *job, const Part *part)
{
    return network_find(job, part);
}

// The fewest digits that count to `number`.
static int digits_for(int radix, int64_t number)
{
    int digits = 0;
    while (digit_weight(radix, digits) < number)
        digits++;
    return digits;
}

static int count_registers(const Network *network)
{
    int most = 1;
    list_each (layer, &network->layers) {
        int registers = 0;
        list_each (plane, &layer->planes)
            registers += (type_bytes(plane->tensor->type) + 3) / 4;
        most = registers > most ? registers : most;
    }
    return most;
}

static int count_planes(const Network *network)
{
    int count = 0;
    list_each (layer, &network->layers)
        count += layer->planes.count + layer->outputs.count;
    return count;
}

// The elements of the widest tensor whose neighbours in memory belong to different rows, or 1.
static int rows_per_burst(const Network *network, const Setting *setting)
{
    int rows = 1;
    list_each (layer, &network->layers) {
        list_each (access, &layer->traffic) {
            int unit = setting_layout(setting, (*access)->tensor).unit_dimension;
            if (unit >= 0 && network->batch.count > 0 &&
                expr_uses_var((*access)->args.items[unit], list_last(&network->batch).index))
                rows = 64 / type_bytes((*access)->type);
        }
    }
    return rows;
}

static int cost_of(const NetworkPlan *plan)
{
    int cost = 0;
    list_each (sweep, &plan->sweeps)
        cost += SWEEP_COST + sweep->passes.count;
    return cost;
}

typedef struct {
    Job *job;
    const Network *network;
    const Setting *setting;
    int wished_rows, wished_threads, wished_slots; // in digits; -1 where the user leaves it open
    int least_rows;
    NetworkPlan *best;
} Search;

// Ties go to the design that is tried first.
static void consider(Search *s, int slot_digits, int thread_digits)
{
    const Network *network = s->network;
    int local = slot_digits + thread_digits, rows = s->wished_rows;
    if (rows < 0 && s->wished_threads >= 0)
        rows = thread_digits - s->wished_threads;
    else if (rows < 0)
        rows = local - network->digits > s->least_rows ? local - network->digits : s->least_rows;
    bool is_small = digit_weight(network->radix, thread_digits) < LEAST_THREADS;
    bool has_choice =
        s->wished_threads < 0 ? s->wished_rows < 0 : s->wished_rows < 0 && network->batch.count;
    if (rows < 0 || rows > thread_digits || rows > MAX_ROW_DIGITS ||
        (rows && !network->batch.count) || local > network->digits + rows ||
        (s->wished_threads >= 0 && thread_digits - rows != s->wished_threads) ||
        (is_small && (has_choice ? network->batch.count || local < network->digits
                                 : s->wished_threads < 0 && local < network->digits + rows)))
        return;
    NetworkPlan *plan =
        job_make(s->job, NetworkPlan, network, rows, thread_digits, slot_digits, {0});
    if (network_arrange(s->job, plan, s->setting) && (!s->best || cost_of(plan) < cost_of(s->best)))
        s->best = plan;
}

static void search(Search *s)
{
    const Network *network = s->network;
    int radix = network->radix, registers = count_registers(network);
    int most_threads = s->wished_threads < 0 ? MOST_THREADS : s->setting->target->max_block_threads;
    for (int threads = 0; digit_weight(radix, threads) <= most_threads; threads++) {
        for (int slots = network->digits; slots >= 0; slots--) {
            int64_t count = digit_weight(radix, slots);
            bool fits = count <= MOST_SLOTS && count * registers <= SLOT_REGISTERS &&
                        count * count_planes(network) <= MOST_ELEMENTS;
            bool fills = count >= LEAST_SLOTS || slots == network->digits ||
                         count * radix * registers > SLOT_REGISTERS;
            if (s->wished_slots < 0 ? fits && fills
                                    : slots == s->wished_slots && count <= MOST_WISHED_SLOTS)
                consider(s, slots, threads);
        }
        if (s->best && s->best->sweeps.count == 1)
            return;
    }
}

static bool write_outline(Job *job, const NetworkPlan *plan, Directives *directives)
{
    const Network *network = plan->network;
    int radix = network->radix;
    Outline outline = {.job = job, .wishes = directives};
    list_each (loop, &network->batch)
        outline_spread(&outline, loop->index->name);
    OutlineLevel row = {LEVEL_THREADS, "row", digit_weight(radix, plan->row_digits)};
    if (network->batch.count > 0)
        outline_tile(&outline, list_last(&network->batch).index->name, &row, 1);
    OutlineLevel levels[] = {
        {LEVEL_THREADS, "thread", digit_weight(radix, plan->thread_digits - plan->row_digits)},
        {LEVEL_UNROLLED, "slot", digit_weight(radix, plan->slot_digits)},
    };
    outline_tile(&outline, network->position->name, levels, 2);
    outline_spread(&outline, network->position->name);
    return outline_finish(&outline, directives);
}

const void *network_complete(Job *job, const void *match, const Setting *setting,
                             Directives *directives, const char **why_not)
{
    const Network *network = match;
    if (setting->target->warp_lanes == 1)
        return NULL;
    int radix = network->radix;
    const char *position = network->position->name;
    Search s = {
        .job = job,
        .network = network,
        .setting = setting,
        .wished_rows = -1,
        .wished_threads = digit_place(radix, outline_wish(directives, position, 0, 2)),
        .wished_slots = digit_place(radix, outline_wish(directives, position, 1, 2)),
        .least_rows = digits_for(radix, rows_per_burst(network, setting)),
    };
    if (network->batch.count > 0)
        s.wished_rows = digit_place(
            radix, outline_wish(directives, list_last(&network->batch).index->name, 0, 1));
    search(&s);
    if (!s.best) {
        *why_not = "its stages do not fit in a block of this size";
        return NULL;
    }
    if (write_outline(job, s.best, directives))
        return s.best;
    *why_not = job_format(job, "a network's schedule has only tiles, by powers of %d", radix);
    return NULL;
}
