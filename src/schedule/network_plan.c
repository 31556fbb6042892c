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
    LEAST_CPU_THREADS = 25, // with their slots, a square of vectors to transpose
    MOST_CPU_THREADS = 4096,
    MOST_SLOTS = 32,
    MOST_WISHED_SLOTS = 64,
    LEAST_SLOTS = 8,
    SLOT_REGISTERS = 64,  // for all the elements of a thread
    MOST_ELEMENTS = 4096, // that one thread's code computes, which bounds the time to compile it
    MOST_CPU_ELEMENTS = 512,
    SWEEP_COST = 8, // in passes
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
    return count > 0 ? count : 1;
}

// The rows that one burst covers in a tensor that runs along the batch in memory, or 1.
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
    list_each (sweep, &plan->sweeps) {
        cost += SWEEP_COST;
        list_each (pass, &sweep->passes)
            cost += 1 + (pass->transposed_digits > 0);
    }
    return cost;
}

// The digits of a block's rows, of the threads for each row, and of a thread's elements.
typedef struct {
    int rows, threads, slots;
} Shape;

typedef struct {
    Job *job;
    const Network *network;
    const Setting *setting;
    Shape wished; // -1 where the user leaves it open
    int least_rows;
    int64_t least_threads, most_threads, most_slots;
    NetworkPlan *best;
} Search;

static bool suits_slots(const Search *s, int slots)
{
    const Network *network = s->network;
    int64_t count = digit_weight(network->radix, slots);
    if (s->wished.slots >= 0)
        return slots == s->wished.slots && count <= MOST_WISHED_SLOTS;
    bool is_largest = slots == network->digits || count * network->radix > s->most_slots;
    return count <= s->most_slots && (count >= LEAST_SLOTS || is_largest);
}

// A block takes more rows only to fill its threads, and is small only if it cannot grow.
static bool suits_shape(const Search *s, Shape shape)
{
    const Network *network = s->network;
    if (shape.threads + shape.slots > network->digits || !suits_slots(s, shape.slots) ||
        (s->wished.threads >= 0 && shape.threads != s->wished.threads))
        return false;
    bool has_all_threads = s->wished.threads >= 0 || shape.threads + shape.slots == network->digits;
    if (s->wished.rows >= 0
            ? shape.rows != s->wished.rows
            : shape.rows < s->least_rows || (shape.rows > s->least_rows && !has_all_threads))
        return false;
    return digit_weight(network->radix, shape.rows + shape.threads) >= s->least_threads ||
           (s->wished.rows >= 0 && has_all_threads);
}

// Ties go to the fewest threads, and then to the most elements for each.
static void search(Search *s)
{
    const Network *network = s->network;
    for (int total = 0; digit_weight(network->radix, total) <= s->most_threads; total++) {
        for (int slots = network->digits; slots >= 0; slots--) {
            for (int rows = 0; rows <= total && rows <= MAX_ROW_DIGITS; rows++) {
                if (!suits_shape(s, (Shape){rows, total - rows, slots}))
                    continue;
                NetworkPlan *plan =
                    job_make(s->job, NetworkPlan, network, rows, total, .slot_digits = slots);
                if (network_arrange(s->job, plan, s->setting) &&
                    (!s->best || cost_of(plan) < cost_of(s->best)))
                    s->best = plan;
            }
        }
        if (s->best && s->best->sweeps.count == 1)
            return;
    }
}

// On a CPU the threads are a loop, whose innermost trips share a vector.
static void set_limits(Search *s)
{
    const Target *target = s->setting->target;
    bool has_threads = target->max_block_threads > 1;
    int most = s->wished.threads < 0 && MOST_THREADS < target->max_block_threads
                   ? MOST_THREADS
                   : target->max_block_threads;
    s->least_threads = has_threads ? LEAST_THREADS : LEAST_CPU_THREADS;
    s->most_threads = has_threads ? most : MOST_CPU_THREADS;
    int slots =
        (has_threads ? SLOT_REGISTERS : target->vector_registers / 2) / count_registers(s->network);
    int compiled = (has_threads ? MOST_ELEMENTS : MOST_CPU_ELEMENTS) / count_planes(s->network);
    slots = slots < compiled ? slots : compiled;
    s->most_slots = slots < 1 ? 1 : slots < MOST_SLOTS ? slots : MOST_SLOTS;
    list_each (layer, &s->network->layers) {
        if (!layer->is_regular && !has_threads) // Its rows are in their natural order.
            s->least_threads = 1;
        // Each butterfly must fit.
        int64_t butterfly = digit_weight(s->network->radix, __builtin_popcountll(layer->mixed));
        if (layer->is_regular && butterfly > s->most_slots)
            s->most_slots = butterfly;
    }
}

static bool write_outline(Job *job, const NetworkPlan *plan, LevelKind threads,
                          Directives *directives)
{
    const Network *network = plan->network;
    int radix = network->radix;
    Outline outline = {.job = job, .wishes = directives};
    list_each (loop, &network->batch)
        outline_spread(&outline, loop->index->name);
    OutlineLevel row = {threads, "row", digit_weight(radix, plan->row_digits)};
    if (network->batch.count > 0)
        outline_tile(&outline, list_last(&network->batch).index->name, &row, 1);
    OutlineLevel levels[] = {
        {threads, "thread", digit_weight(radix, plan->thread_digits - plan->row_digits)},
        {OUTLINE_UNROLLED, "slot", digit_weight(radix, plan->slot_digits)},
    };
    outline_tile(&outline, network->position->name, levels, 2);
    outline_spread(&outline, network->position->name);
    return outline_finish(&outline, directives);
}

const void *network_complete(Job *job, const void *match, const Setting *setting,
                             Directives *directives, const char **why_not)
{
    const Network *network = match;
    int radix = network->radix;
    const char *position = network->position->name;
    Search s = {
        .job = job,
        .network = network,
        .setting = setting,
        .wished.threads = digit_place(radix, outline_wish(directives, position, 0, 2)),
        .wished.slots = digit_place(radix, outline_wish(directives, position, 1, 2)),
        .least_rows = digits_for(radix, rows_per_burst(network, setting)),
    };
    if (network->batch.count > 0)
        s.wished.rows = digit_place(
            radix, outline_wish(directives, list_last(&network->batch).index->name, 0, 1));
    set_limits(&s);
    search(&s);
    if (!s.best) {
        *why_not = "its stages do not fit in a block of this size";
        return NULL;
    }
    if (write_outline(job, s.best,
                      setting->target->max_block_threads > 1 ? OUTLINE_THREADS : OUTLINE_IN_ORDER,
                      directives))
        return s.best;
    *why_not = job_format(job, "a network's schedule has only tiles, by powers of %d", radix);
    return NULL;
}
