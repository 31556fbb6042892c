// The mapping of scans. The numbers here were measured on an H100.

#include "schedule/scan_plan.h"

#include "schedule/mapping.h"

enum {
    RUN_BYTES = 256,  // of all taps, in a thread's registers
    RUN_NODES = 3000, // of a run's expressions, which are written out
    MIN_RUN = 4,
    MAX_RUN = 32,
    MIN_PARALLEL_RUN = 2 * START_STEPS, // the first run holds all boundary cases
    MIN_PARALLEL_TRIPS = 256,
    FULL_SEQUENCES_PER_PROCESSOR = 200, // keep the memory busy without help from time
    BLOCK_THREADS = 256,
};

const void *scan_match(Job *job, const Part *part)
{
    return scan_find(job, part->kernel);
}

static const Expr *find_lead(Context *c, const Scan *scan)
{
    list_each (tap, &scan->taps)
        list_push(c->job, &c->exprs, tap->access);
    list_each (store, &scan->stores)
        list_push(c->job, &c->exprs, (*store)->target);
    const Expr *lead = NULL;
    list_each (access, &c->exprs)
        if (!lead || (*access)->tensor->rank > lead->tensor->rank)
            lead = *access;
    list_each (signal, &scan->signals)
        list_push(c->job, &c->exprs, signal->value);
    list_each (store, &scan->stores)
        list_push(c->job, &c->exprs, (*store)->condition);
    return lead;
}

static const char *find_order(const Scan *scan, const Setting *setting)
{
    const Linear *linear = scan->linear;
    if (!linear)
        return "its steps do not compose";
    if (linear->rounds && setting->math == MATH_STRICT)
        return "strict math keeps the order of its steps";
    if (!setting->target->has_relays || setting->target->lacks_f64)
        return "the target's blocks cannot hand their states on";
    return NULL;
}

static int choose_run(const Scan *scan)
{
    int bytes = 0, nodes = 0;
    const Tensor *counted = NULL;
    list_each (tap, &scan->taps) {
        if (expr_uses_var(tap->access, scan->time.index) && tap->access->tensor != counted) {
            bytes += type_bytes(tap->access->type);
            counted = tap->access->tensor;
        }
    }
    list_each (signal, &scan->signals)
        nodes += tree_size(signal->value);
    int run = MAX_RUN;
    while (run > MIN_RUN && (run * bytes > RUN_BYTES || run * nodes > RUN_NODES))
        run /= 2;
    return bytes > 4 && run == MAX_RUN ? run / 2 : run;
}

static void choose(const Context *c, const Scan *scan, const Expr *lead, Spreads *loops)
{
    const Target *target = c->setting->target;
    Spread *along = &list_last(loops), *across = along - 1;
    int64_t sequences = spreads_size(loops->items, loops->count - 1);
    int run = choose_run(scan);
    along->is_over_blocks = !find_order(scan, c->setting) && along->size >= MIN_PARALLEL_TRIPS &&
                            (sequences < FULL_SEQUENCES_PER_PROCESSOR * target->processors ||
                             across->size < target->warp_lanes / 2);
    if (!along->is_over_blocks) {
        along->by[LEVEL_RUN] = power_within(along->size, MIN_RUN, run);
        across->by[LEVEL_THREADS] =
            power_within(across->size / (16 * target->processors), target->warp_lanes, 64);
        return;
    }
    // Where the batch runs along the memory, enough of it for whole sectors comes first.
    int side = 1;
    if (lead && spread_runs_along(c, across, lead))
        side = across->size < 64 ? power_within(across->size, 1, 8)
                                 : power_within(across->size / 8, 16, 32);
    run = along->by[LEVEL_RUN] = run < MIN_PARALLEL_RUN ? MIN_PARALLEL_RUN : run;
    int threads = scan->linear->entry_count > 9 ? BLOCK_THREADS / 2 : BLOCK_THREADS;
    int depth = power_within((along->size + run - 1) / run, 2, threads / side);
    if (!across->name)
        depth = power_within(depth, target->warp_lanes, threads);
    along->by[LEVEL_THREADS] = depth;
    side = power_within(across->size, side, side > 128 / depth ? side : 128 / depth);
    across->by[LEVEL_THREADS] = power_within(target->warp_lanes / depth, side, BLOCK_THREADS);
}

static const char *read_numbers(const Context *c, const Scan *scan, Spreads *loops,
                                const Directives *given)
{
    Spread *along = &list_last(loops), *across = along - 1;
    list_each (loop, loops)
        if (!spread_read(loop, given))
            return "the schedule asks for another design";
    int lanes = c->setting->target->warp_lanes;
    along->is_over_blocks = along->by[LEVEL_THREADS] > 1;
    if (!across->name && along->by[LEVEL_THREADS] < lanes)
        across->by[LEVEL_THREADS] = lanes / along->by[LEVEL_THREADS];
    if (along->is_over_blocks && along->by[LEVEL_RUN] < MIN_PARALLEL_RUN)
        return "a thread's run of steps is too short to compose";
    return along->is_over_blocks ? find_order(scan, c->setting) : NULL;
}

const void *scan_complete(Job *job, const void *match, const Setting *setting,
                          Directives *directives, const char **why_not)
{
    const Scan *scan = match;
    if (setting->target->warp_lanes == 1)
        return NULL;
    Context c = {.job = job, .setting = setting, .names = job_array(job, Map, 1)};
    c.nest = loops_join(job, &scan->batch, &(Loops){0});
    list_push(job, &c.nest, scan->time);
    const Expr *lead = find_lead(&c, scan);
    Spreads loops = spreads_new(&c, &scan->batch, lead);
    list_each (loop, &loops)
        loop->is_over_blocks = true;
    list_push(job, &loops, spread_new(&c, &scan->time));
    Spread *along = &list_last(&loops), *across = along - 1;
    across->levels = 1u << LEVEL_THREADS;
    along->levels = 1u << LEVEL_THREADS | 1u << LEVEL_RUN;

    if (directives->count == 0)
        choose(&c, scan, lead, &loops);
    else if ((*why_not = read_numbers(&c, scan, &loops, directives)))
        return NULL;
    ScanPlan *plan = job_make(job, ScanPlan, scan,
                              {.loops = loops,
                               .across = across,
                               .along = along,
                               .is_backward = scan->is_backward,
                               .has_long_start = along->is_over_blocks});
    if ((*why_not = panel_route(&c, &plan->panel, &scan->taps, &scan->stores)))
        return NULL;
    Directives written = {0};
    panel_write(&c, &plan->panel, &written);
    if (directives->count && !spreads_agree(job, directives, &written)) {
        *why_not = "the schedule asks for another design";
        return NULL;
    }
    *directives = written;
    return plan;
}
