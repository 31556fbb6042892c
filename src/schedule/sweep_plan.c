// The mapping of sweeps. The layouts decide which loop runs along the threads; the user's
// directives, or else the sizes, give the numbers.

#include "schedule/sweep_plan.h"

#include <math.h>

#include "schedule/contraction.h"
#include "schedule/mapping.h"

enum {
    MAX_THREAD_ELEMENTS = 128,

    MIN_SIMD_TRIPS = 16,
    MIN_UNROLLED_TRIPS = 4, // of rows that share the folding of their vectors
    MAX_TINY_SIDE = 4,      // of rows whose elements one thread or lane may take in turn

    // A reduction that reads each element more often than this is not bound by memory. It is left
    // to other paths, unless it has too few rows for them.
    MAX_REUSE = 8,
    FEW_WARPS = 8,
};

const void *sweep_match(Job *job, const Part *part)
{
    return sweeps_find(job, part->kernel);
}

static Context context_of(const Context *shared, const Sweep *sweep)
{
    Context c = *shared;
    c.nest = loops_join(c.job, &sweep->rows, &sweep->columns);
    list_each (tap, &sweep->taps)
        list_push(c.job, &c.exprs, tap->access);
    for (int n = 0; n <= sweep->passes.count; n++) {
        Pass pass =
            n < sweep->passes.count ? sweep->passes.items[n] : (Pass){.stores = sweep->results};
        list_each (total, &pass.totals)
            list_push(c.job, &c.exprs, total->term);
        list_each (store, &pass.stores) {
            list_push(c.job, &c.exprs, (*store)->target);
            list_push(c.job, &c.exprs, (*store)->value);
            list_push(c.job, &c.exprs, (*store)->condition);
        }
    }
    return c;
}

static bool must_keep_order(const Sweep *sweep, MathMode math)
{
    list_each (pass, &sweep->passes)
        list_each (total, &pass->totals)
            if (total_is_ordered(total, math))
                return true;
    return false;
}

static void arrange_reduction(const Context *c, SweepPlan *plan, const Expr *lead)
{
    const Sweep *sweep = plan->sweep;
    plan->is_ordered = must_keep_order(sweep, c->setting->math);
    plan->loops = spreads_new(c, &sweep->rows, lead);
    plan->row_count = plan->loops.count;
    Spreads columns = spreads_new(c, &sweep->columns, plan->is_ordered ? NULL : lead);
    plan->is_across =
        lead && operand_closeness(lead, list_last(&plan->loops).loop.index, c->setting) >
                    operand_closeness(lead, list_last(&columns).loop.index, c->setting);
    // A few rows fill no vector, but their stride is then one that the C compiler knows.
    if (c->setting->target->has_simd_loops && !plan->is_ordered && plan->sweep->rows.count &&
        spreads_are_fixed(c, &list_last(&plan->loops), 1, MAX_TINY_SIDE))
        plan->is_across = false;
    list_each (column, &columns)
        list_push(c->job, &plan->loops, *column);
}

static void move_to_end(Spreads *loops, Spread *loop)
{
    Spread moved = *loop;
    memmove(loop, loop + 1, (size_t)(&list_last(loops) - loop) * sizeof *loop);
    list_last(loops) = moved;
}

// A loop other than the last along which an input runs, or -1.
static int find_crossing(const Context *c, SweepPlan *plan)
{
    list_each (tap, &plan->streamed)
        for (int n = 0; n < plan->loops.count - 1; n++)
            if (spread_runs_along(c, &plan->loops.items[n], tap->access) &&
                !spread_runs_along(c, &list_last(&plan->loops), tap->access))
                return n;
    return -1;
}

// In a box the threads lie across the innermost loop, and each takes a few trips of the next.
static const char *arrange_elements(const Context *c, SweepPlan *plan, const Expr *lead)
{
    Spreads *loops = &plan->loops;
    *loops = spreads_new(c, &plan->sweep->columns, lead);
    for (int n = 0; n < loops->count - 1; n++)
        if (!loop_is_invariant(&loops->items[n].loop))
            return "its outer loops are no box";
    bool is_box = loop_is_invariant(&list_last(loops).loop);
    int crossing = is_box ? find_crossing(c, plan) : -1;
    if (crossing >= 0) {
        move_to_end(loops, &loops->items[crossing]);
        plan->panel = job_array(c->job, PanelPlan, 1);
    }
    if (loops->count == 1)
        list_push(c->job, loops, spread_of_one(c->job));
    else
        plan->is_across = is_box;
    if (is_box || !list_last(loops).name)
        move_to_end(loops, &list_last(loops) - 1);
    list_last(loops).is_over_blocks = is_box;
    plan->row_count = loops->count - 1;
    return NULL;
}

static void allow_levels(SweepPlan *plan)
{
    for (int n = 0; n < plan->row_count; n++)
        plan->loops.items[n].is_over_blocks = true;
    Spread *row = plan->row, *column = plan->column;
    // The rows of one thread share their columns.
    bool has_vector = plan->is_across;
    list_each (loop, &plan->sweep->columns)
        has_vector &= !expr_uses_var(loop->begin, row->loop.index) &&
                      !expr_uses_var(loop->end, row->loop.index);
    row->levels = LEVEL(THREADS) | (has_vector ? LEVEL(VECTOR) : 0);
    if (plan->panel) {
        column->levels = LEVEL(THREADS) | LEVEL(RUN);
        return;
    }
    unsigned shared = plan->is_ordered ? 0 : LEVEL(THREADS);
    shared |= plan->is_ordered || column->is_over_blocks ? 0 : LEVEL(BLOCKS);
    column->levels = shared | LEVEL(UNROLL) | (plan->is_across ? 0 : LEVEL(VECTOR));
    if (plan->outer)
        plan->outer->levels = shared;
}

// A core has one thread. Its compiler unrolls for itself, but cannot interleave rows.
static void allow_simd_levels(SweepPlan *plan)
{
    list_each (loop, &plan->loops)
        loop->levels &= LEVEL(BLOCKS) | LEVEL(VECTOR);
    plan->column->levels |= LEVEL(SERIAL);
    if (plan->is_ordered)
        plan->column->levels = 0;
    else if (sweep_reduces(plan->sweep) && plan->sweep->passes.count == 1 && !plan->is_across &&
             !plan->outer && plan->row->name)
        plan->row->levels |= LEVEL(UNROLL);
}

static bool is_bound_by_memory(const Context *c, const SweepPlan *plan)
{
    int64_t rows = spreads_size(plan->loops.items, plan->row_count);
    double most = 0;
    list_each (tap, &plan->sweep->taps)
        most = fmax(most, setting_count_elements(c->setting, tap->access->tensor));
    const Target *target = c->setting->target;
    bool has_few_rows = rows < (int64_t)target->processors * target->warp_lanes * FEW_WARPS;
    if (!sweep_reduces(plan->sweep) || has_few_rows)
        return true;
    // No tile can share what is gathered. A GPU's plain loops have a thread for each row as it is.
    if (plan->is_gathered)
        return target->has_simd_loops || !plan->is_across;
    return expr_reads_tensor(plan->column->loop.end, NULL) ||
           (double)spreads_size(plan->loops.items, plan->loops.count) <= MAX_REUSE * most;
}

static bool asks_for_registers(const SweepPlan *plan, const Directives *given)
{
    list_each (d, given)
        list_each (stage, &d->stages)
            if (stage->kind == STAGE_REG && stage->scope.text &&
                strcmp(stage->scope.text, plan->column->name) == 0)
                return true;
    return false;
}

static const char *check_numbers(const SweepPlan *plan, const Target *target)
{
    const Spread *row = plan->row, *column = plan->column;
    double threads = (double)row->by[LEVEL_THREADS] * column->by[LEVEL_THREADS] *
                     (plan->outer ? plan->outer->by[LEVEL_THREADS] : 1);
    if (threads < target->warp_lanes || threads > target->max_block_threads)
        return "its threads are not whole warps that fit a block";
    int lanes = row->by[LEVEL_VECTOR] * column->by[LEVEL_VECTOR];
    if (target->has_simd_loops
            ? lanes > MAX_SIMD_LANES
            : lanes > MAX_LANES || lanes * column->by[LEVEL_UNROLL] > MAX_THREAD_ELEMENTS)
        return "a thread's share does not fit its registers";
    if (row->by[LEVEL_UNROLL] > MAX_UNROLLED_ROWS)
        return "too many rows are unrolled";
    if (row->by[LEVEL_UNROLL] > 1 && column->by[LEVEL_BLOCKS] > 1)
        return "rows that are split among blocks cannot be unrolled";
    if (plan->outer && (double)plan->outer->by[LEVEL_BLOCKS] * column->by[LEVEL_BLOCKS] > 1 << 16)
        return "a row is split among too many blocks";
    if (plan->is_resident && (plan->outer || plan->is_ordered || column->is_over_blocks ||
                              column->by[LEVEL_BLOCKS] > (target->cluster_blocks ?: 1)))
        return "only a row of one loop, in one block or one cluster, stays in registers";
    return NULL;
}

static const char *arrange(const Context *c, SweepPlan *plan)
{
    const Expr *lead = sweep_find_lead(c, plan);
    const char *obstacle = NULL;
    if (sweep_reduces(plan->sweep))
        arrange_reduction(c, plan, lead);
    else if ((obstacle = arrange_elements(c, plan, lead)))
        return obstacle;
    plan->row = &plan->loops.items[plan->row_count - 1];
    plan->column = &list_last(&plan->loops);
    plan->outer = plan->row + 1 < plan->column ? plan->row + 1 : NULL;
    if (c->setting->target->has_simd_loops && sweep_reduces(plan->sweep))
        sweep_find_limits(c, plan);
    allow_levels(plan);
    if (c->setting->target->has_simd_loops)
        allow_simd_levels(plan);
    return NULL;
}

static bool take_numbers(const Context *c, SweepPlan *plan, const Directives *given)
{
    const Target *target = c->setting->target;
    if (given->count) {
        list_each (loop, &plan->loops)
            if (!spread_read(loop, given))
                return false;
        plan->is_resident = !target->has_simd_loops && asks_for_registers(plan, given);
    } else if (target->has_simd_loops) {
        sweep_choose_simd(c, plan);
    } else if (plan->panel) {
        sweep_choose_panel(c, plan, plan->row, plan->column);
    } else {
        sweep_choose(c, plan);
    }
    // A loop that only fills a place has no name to be tiled by.
    int threads = sweep_shared_by(plan, LEVEL_THREADS);
    if (!plan->row->name)
        plan->row->by[LEVEL_THREADS] =
            threads < target->warp_lanes ? target->warp_lanes / threads : 1;
    plan->rows_ahead = sweep_count_rows_ahead(plan);
    return true;
}

static bool is_on_blocks(const Spread *loop, const Directives *given)
{
    list_each (d, given)
        list_each (name, &d->loops)
            if (d->kind == DIRECTIVE_BLOCKS && strcmp(name->text, loop->name) == 0)
                return true;
    return false;
}

// A schedule asks for this by leaving the rows of the sweep along the memory off `blocks`.
static void try_to_cross(const Context *c, SweepPlan *first, SweepPlan *second,
                         const Directives *given)
{
    SweepPlan *along = first->is_across ? second : first, *across = along == first ? second : first;
    if (!c->setting->target->has_simd_loops || !sweeps_can_cross(c->job, first, second))
        return;
    first->crosses_next =
        given->count ? !is_on_blocks(along->row, given) && along->column->by[LEVEL_BLOCKS] == 1
                     : sweep_choose_crossing(c, along, across);
    along->row->is_over_blocks = !first->crosses_next;
}

// Returns NULL, or why the numbers cannot be.
static const char *write_sweep(const Context *c, SweepPlan *plan, Directives *written)
{
    const Sweep *sweep = plan->sweep;
    if (plan->panel) {
        *plan->panel =
            (PanelPlan){.loops = plan->loops, .across = plan->row, .along = plan->column};
        const char *obstacle =
            panel_route(c, plan->panel, &sweep->taps, &sweep->passes.items[0].stores);
        panel_write(c, plan->panel, written);
        return obstacle;
    }
    spreads_write(c, &plan->loops, written);
    for (int n = 0; plan->is_resident && n < plan->streamed.count; n++)
        spread_write_stream(c->job, plan->column, DIRECTIVE_READ, STAGE_REG,
                            plan->streamed.items[n].access->tensor, written);
    return check_numbers(plan, c->setting->target);
}

static bool reorders(const SweepPlan *plan, const Target *target)
{
    return sweep_reduces(plan->sweep) &&
           (sweep_shared_by(plan, LEVEL_THREADS) > 1 || sweep_shared_by(plan, LEVEL_BLOCKS) > 1 ||
            (target->has_simd_loops && plan->column->by[LEVEL_VECTOR] > 1));
}

// A core's vector does better across many short rows if those are a window that slides, or if their
// terms are costly.
static bool is_better_across(const Context *c, const SweepPlan *plan)
{
    bool gains = false;
    list_each (tap, &plan->streamed)
        gains |= spread_runs_along(c, plan->row, tap->access) &&
                 spread_runs_along(c, plan->column, tap->access);
    list_each (total, &plan->sweep->passes.items->totals)
        gains |= expr_calls_function(total->term);
    return gains && plan->row->size >= MIN_SIMD_TRIPS &&
           spreads_size(plan->row + 1, (int)(plan->column - plan->row)) < MIN_SIMD_TRIPS;
}

// Plain loops give each lane or thread whole rows, and the compiler writes their columns out. A GPU
// does as well here with rows of one wide access, and needs its registers for a second pass.
static bool has_tiny_rows(const Context *c, const SweepPlan *plan)
{
    bool is_simd = c->setting->target->has_simd_loops;
    if (plan->panel) // An output's would scatter the stores.
        return !is_simd && spreads_are_fixed(c, plan->row, 1, MAX_TINY_SIDE);
    return sweep_has_fixed_columns(c, plan) &&
           (is_simd || (plan->sweep->passes.count == 1 && plan->column->by[LEVEL_VECTOR] < 4));
}

// Plain loops are as fast at element-wise work along one loop, and on a CPU at short or ordered
// rows.
static bool beats_loops(const Context *c, const SweepPlan *plan)
{
    if ((!plan->panel && !sweep_reduces(plan->sweep)) || has_tiny_rows(c, plan))
        return false;
    if (!c->setting->target->has_simd_loops)
        return true;
    const Spread *wide = plan->is_across ? plan->row : plan->column;
    return wide->levels & LEVEL(VECTOR) && (plan->is_across || !is_better_across(c, plan)) &&
           wide->size >= (plan->row->by[LEVEL_UNROLL] > 1 ? MIN_UNROLLED_TRIPS : MIN_SIMD_TRIPS);
}

// Totals between sweeps may not take more memory than a tensor of the kernel's.
static bool has_room(const Context *c, const Sweeps *sweeps)
{
    double most = 0;
    list_each (sweep, &sweeps->sweeps)
        list_each (tap, &(*sweep)->taps)
            if (tap->access->tensor->role != TENSOR_RECURRENCE)
                most = fmax(most, setting_count_elements(c->setting, tap->access->tensor));
    list_each (tensor, &sweeps->scratch)
        if (setting_count_elements(c->setting, *tensor) > most + (1 << 20))
            return false;
    return true;
}

static const void *plan_sweeps(Job *job, const Sweeps *sweeps, bool follows_rival,
                               const Setting *setting, Directives *directives, const char **why_not)
{
    const Target *target = setting->target;
    if (!spreads_suit(target, directives) || (sweeps->reassociates && setting->math == MATH_STRICT))
        return NULL;
    Context shared = {.job = job, .setting = setting, .names = job_array(job, Map, 1)};
    SweepPlans *plans = job_make(job, SweepPlans, .scratch = sweeps->scratch);
    SweepPlan *single = NULL; // the latest, unless it crosses the one before it
    list_each (sweep, &sweeps->sweeps) {
        SweepPlan *plan = job_make(job, SweepPlan, .sweep = *sweep,
                                   .follows_rival = follows_rival && sweep == sweeps->sweeps.items);
        list_push(job, &plans->sweeps, plan);
        Context c = context_of(&shared, *sweep);
        if ((*why_not = arrange(&c, plan)) || !take_numbers(&c, plan, directives))
            return NULL;
        if (single)
            try_to_cross(&c, single, plan, directives);
        single = single && single->crosses_next ? NULL : plan;
    }

    Directives written = {0};
    const char *obstacle = NULL;
    const char *doubt = has_room(&shared, sweeps) ? NULL : "its totals would take too much memory";
    // Plain loops cannot follow a schedule of several sweeps, or one that reorders a reduction, or
    // one whose streams serve several nests.
    bool gains = false, is_demanded = false;
    list_each (plan, &plans->sweeps) {
        Context c = context_of(&shared, (*plan)->sweep);
        const char *own = write_sweep(&c, *plan, &written);
        obstacle = obstacle ? obstacle : own;
        doubt = is_bound_by_memory(&c, *plan) ? doubt : "it reads each element many times";
        gains |= beats_loops(&c, *plan);
        bool serves_several = (*plan)->panel && (*plan)->sweep->passes.items[0].stores.count > 1;
        is_demanded |= directives->count &&
                       (sweeps->sweeps.count > 1 || reorders(*plan, target) || serves_several);
    }
    if ((directives->count && !spreads_agree(job, directives, &written)) || !(gains || is_demanded))
        return NULL;
    if ((*why_not = obstacle ? obstacle : is_demanded ? NULL : doubt))
        return NULL;
    *directives = written;
    return plans;
}

// A schedule shows which read it follows only by suiting one of the two arrangements.
static const void *plan_either_way(Job *job, const Sweeps *sweeps, const Setting *setting,
                                   Directives *directives, const char **why_not)
{
    const Sweep *first = sweeps->sweeps.items[0];
    Context c = context_of(&(Context){.job = job, .setting = setting}, first);
    bool follows_rival = !directives->count && sweep_has_better_rival(&c, first);
    const void *plans = plan_sweeps(job, sweeps, follows_rival, setting, directives, why_not);
    const char *unused = NULL;
    return plans || !directives->count
               ? plans
               : plan_sweeps(job, sweeps, true, setting, directives, &unused);
}

const void *sweep_complete(Job *job, const void *match, const Setting *setting,
                           Directives *directives, const char **why_not)
{
    const Sweeps *sweeps = match;
    const void *plans = NULL;
    if (sweeps->parted && setting->target->has_simd_loops)
        plans = plan_either_way(job, sweeps->parted, setting, directives, why_not);
    return plans ? plans : plan_either_way(job, sweeps, setting, directives, why_not);
}
