// The mapping of scans. The numbers for a GPU were measured on an H100.

#include "schedule/scan_plan.h"

#include "schedule/mapping.h"

enum {
    RUN_BYTES = 256,  // of all taps, in a thread's registers
    RUN_NODES = 3000, // of a run's expressions, which are written out
    MIN_RUN = 4,
    MAX_TINY_STEPS = 8,
    MIN_TINY_SEQUENCES = 1 << 13,
    MIN_SIMD_SEQUENCES = 16,
    MIN_TURNED_SEQUENCES = 3, // in plain loops, each would wait for its own steps
    MAX_RUN = 64,
    MIN_PARALLEL_RUN = 2 * START_STEPS, // the first run holds all boundary cases
    MIN_PARALLEL_TRIPS = 256,
    LONG_TRIPS = 1 << 14,
    MANY_STEPS = 1 << 22,
    FULL_SHARE = 120, // sequences to a processor that keep the memory busy without help from time
    BLOCK_THREADS = 128,
    // A band's states take 1.5 us to reach the next. All sequences' bands should read for longer.
    BAND_BYTES = 6 << 20,
    FEW_SEQUENCES = 192, // whose bands are that large only with long runs
    WIDE_SIDE = 32,      // sequences along the memory that fill a cache line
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
        if (expr_uses_var(*access, scan->time.index) &&
            (!lead || (*access)->tensor->rank > lead->tensor->rank))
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

static int register_bytes(Type type)
{
    return type_bytes(type) < 4 ? 4 : type_bytes(type);
}

// What one step takes in registers: the larger of what it reads and what it writes.
static int step_bytes(const Scan *scan)
{
    int read = 0, written = 0;
    const Tensor *counted = NULL;
    list_each (tap, &scan->taps) {
        if (expr_uses_var(tap->access, scan->time.index) && tap->access->tensor != counted) {
            read += register_bytes(tap->access->type);
            counted = tap->access->tensor;
        }
    }
    list_each (store, &scan->stores)
        written += register_bytes((*store)->target->type);
    return written > read ? written : read;
}

// The longest run that stays within `most_bytes`, and whose code stays short.
static int choose_run(const Scan *scan, int most_bytes)
{
    int nodes = 0, run = MAX_RUN;
    list_each (signal, &scan->signals)
        nodes += tree_size(signal->value);
    while (run > MIN_RUN && (run * step_bytes(scan) > most_bytes || run * nodes > RUN_NODES))
        run /= 2;
    return run;
}

// The fewer the sequences, the more each must have in flight.
static void choose_in_order(const Context *c, const Scan *scan, Spreads *loops, bool is_straight)
{
    const Target *target = c->setting->target;
    Spread *along = &list_last(loops), *across = along - 1;
    int64_t share = spreads_size(loops->items, loops->count - 1) / target->processors;
    int run = choose_run(scan, is_straight && share > 2 * FULL_SHARE ? RUN_BYTES / 2 : RUN_BYTES);
    along->by[LEVEL_RUN] = power_within(along->size, MIN_RUN, is_straight && run > 32 ? 32 : run);
    across->by[LEVEL_THREADS] =
        power_within(across->size / (16 * target->processors), target->warp_lanes, 64);
}

static void choose_parallel(const Context *c, const Scan *scan, const Expr *lead, Spreads *loops,
                            bool is_straight)
{
    Spread *along = &list_last(loops), *across = along - 1;
    int lanes = c->setting->target->warp_lanes;
    int64_t sequences = spreads_size(loops->items, loops->count - 1);
    // Long runs spread the cost of composing over more steps, but leave fewer blocks.
    bool is_light = lead && spread_lanes(c, along, lead) > 1 && step_bytes(scan) == 4;
    bool is_long = (is_straight ? sequences < FEW_SEQUENCES : is_light) &&
                   along->size > LONG_TRIPS &&
                   spreads_size(loops->items, loops->count) >= MANY_STEPS;
    int run = choose_run(scan, is_long ? RUN_BYTES : RUN_BYTES / 2);
    run = along->by[LEVEL_RUN] = run < MIN_PARALLEL_RUN ? MIN_PARALLEL_RUN : run;

    // Where the batch runs along the memory, enough of it for whole sectors comes first.
    int side = is_straight ? power_within(across->size, 1,
                                          sequences >= 64   ? WIDE_SIDE
                                          : sequences >= 32 ? 16
                                                            : 8)
                           : 1;
    int most = scan->linear->entry_count > 4 ? 256 : is_straight ? 512 : 256;
    int depth = (is_straight || step_bytes(scan) > 4 ? 256 : BLOCK_THREADS) / side;
    while (depth * side < most &&
           (double)sequences * depth * depth * run * step_bytes(scan) < BAND_BYTES)
        depth *= 2;
    depth = power_within((along->size + run - 1) / run, across->name ? 2 : lanes, depth);
    along->by[LEVEL_THREADS] = depth;
    side = power_within(across->size, side,
                        side > BLOCK_THREADS / depth ? side : BLOCK_THREADS / depth);
    across->by[LEVEL_THREADS] = power_within(lanes / depth, side, BLOCK_THREADS);
}

static bool has_narrow_loads(const PanelPlan *panel)
{
    return panel->buffer_count && panel->alignment == 1;
}

// While a block waits for others it has no loads in flight, so many must share a processor. Left
// alone, the compiler takes registers for half as many.
static int count_resident(const Scan *scan, const PanelPlan *panel)
{
    int bytes = panel->along->by[LEVEL_RUN] * step_bytes(scan);
    int cost = scan->linear->entry_count * scalars[scan->linear->scalar].bytes;
    if (cost > 32)
        return 1; // Large matrices need all the registers that there are.
    if (bytes > RUN_BYTES || scan->taps.count > 8 || has_narrow_loads(panel))
        return 0;
    return (cost <= 8 && bytes < RUN_BYTES ? 1024 : 768) / panel_threads(panel);
}

// A prefetch is of no use where instructions are the limit, or where a tile has parts of lines.
static int count_blocks_ahead(const Scan *scan, const PanelPlan *panel)
{
    int bytes = panel_threads(panel) * panel->along->by[LEVEL_RUN] * step_bytes(scan);
    bool has_lines = panel->buffer_count || panel->across->by[LEVEL_THREADS] >= WIDE_SIDE;
    return bytes && has_lines && !has_narrow_loads(panel) ? PREFETCH_BYTES / bytes : 0;
}

static void choose(const Context *c, const Scan *scan, const Expr *lead, Spreads *loops)
{
    const Target *target = c->setting->target;
    Spread *along = &list_last(loops), *across = along - 1;
    bool is_straight = lead && spread_runs_along(c, across, lead) && across->size > 1;
    bool is_full =
        spreads_size(loops->items, loops->count - 1) >= FULL_SHARE * target->processors &&
        across->size >= target->warp_lanes / 2;
    // Staged in order, a sequence is read in short stretches, which memory serves less well.
    bool composes_freely = !is_straight && scan->linear && scan->linear->entry_count <= 4;
    along->is_over_blocks = !find_order(scan, c->setting) && along->size >= MIN_PARALLEL_TRIPS &&
                            (!is_full || composes_freely);
    if (along->is_over_blocks)
        choose_parallel(c, scan, lead, loops, is_straight);
    else
        choose_in_order(c, scan, loops, is_straight);
}

static bool read_numbers(const Context *c, Spreads *loops, const Directives *given)
{
    Spread *along = &list_last(loops), *across = along - 1;
    list_each (loop, loops)
        if (!spread_read(loop, given))
            return false;
    int lanes = c->setting->target->warp_lanes;
    along->is_over_blocks = along->by[LEVEL_THREADS] > 1;
    if (!across->name && along->by[LEVEL_THREADS] < lanes)
        across->by[LEVEL_THREADS] = lanes / along->by[LEVEL_THREADS];
    return true;
}

// A step that only adds to its state takes less time than turning a tile over.
static bool gains_from_simd(const Context *c, const Scan *scan, const Expr *lead,
                            const Spread *across)
{
    const Linear *linear = scan->linear;
    bool only_adds = linear && linear->plus == OP_ADD && linear->entry_count == 0;
    if (lead && spread_runs_along(c, across, lead))
        return across->size >= MIN_SIMD_SEQUENCES ||
               (across->size > 1 && spreads_are_fixed(c, across, 1, MIN_SIMD_SEQUENCES));
    return !only_adds && across->size >= MIN_TURNED_SEQUENCES;
}

// Each lane of a vector takes a sequence, in order. Several vectors hide a step's latency.
static void choose_simd(const Context *c, const Scan *scan, const Expr *lead, Spreads *loops)
{
    enum { STRAIGHT_LANES = 512, TURNED_LANES = 32, TILE_BYTES = 256 };
    const Target *target = c->setting->target;
    Spread *along = &list_last(loops), *across = along - 1;
    int64_t share = spreads_size(loops->items, loops->count - 1) / target->processors;
    bool is_straight = lead && spread_runs_along(c, across, lead);
    int most = is_straight ? power_within(share, MIN_SIMD_SEQUENCES, STRAIGHT_LANES)
                           : power_within(across->size / 2, target->access_bytes / 2, TURNED_LANES);
    across->by[LEVEL_VECTOR] = power_within(across->size, 2, most);
    if (!is_straight)
        along->by[LEVEL_SERIAL] =
            power_within(along->size, 1, power_within(TILE_BYTES / (step_bytes(scan) + 1), 16, 64));
}

const void *scan_complete(Job *job, const void *match, const Setting *setting,
                          Directives *directives, const char **why_not)
{
    const Scan *scan = match;
    bool is_simd = setting->target->has_simd_loops;
    if (!spreads_suit(setting->target, directives))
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
    across->levels = is_simd ? LEVEL(VECTOR) : LEVEL(THREADS);
    along->levels = is_simd ? LEVEL(SERIAL) : LEVEL(THREADS) | LEVEL(RUN);
    // Plain loops write a few steps out, and need no tiles for them.
    bool is_tiny = setting->constants.entries && spreads_are_fixed(&c, along, 1, MAX_TINY_STEPS) &&
                   spreads_size(loops.items, loops.count - 1) >= MIN_TINY_SEQUENCES;
    if (!directives->count && (is_tiny || (is_simd && !gains_from_simd(&c, scan, lead, across))))
        return NULL;
    if (directives->count == 0)
        (is_simd ? choose_simd : choose)(&c, scan, lead, &loops);
    else if (!read_numbers(&c, &loops, directives))
        return NULL;

    ScanPlan *plan = job_make(job, ScanPlan, .scan = scan,
                              .panel = {.loops = loops,
                                        .across = across,
                                        .along = along,
                                        .is_backward = scan->is_backward,
                                        .has_long_start = along->is_over_blocks});
    const char *obstacle = panel_route(&c, &plan->panel, &scan->taps, &scan->stores);
    Directives written = {0};
    panel_write(&c, &plan->panel, &written);
    if (directives->count && !spreads_agree(job, directives, &written))
        return NULL;
    if (along->is_over_blocks && !obstacle)
        obstacle = along->by[LEVEL_RUN] < MIN_PARALLEL_RUN
                       ? "a thread's run of steps is too short to compose"
                       : find_order(scan, setting);
    if ((*why_not = obstacle))
        return NULL;
    plan->min_resident = along->is_over_blocks ? count_resident(scan, &plan->panel) : 0;
    plan->blocks_ahead = count_blocks_ahead(scan, &plan->panel);
    *directives = written;
    return plan;
}
