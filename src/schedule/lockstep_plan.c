// Chooses how planes share a CPU's vectors, and writes it as directives:
//
//     tile p by 32 as p_lane                tile i by 32, 8 as i_lane, i_row        (a chain)
//     tile j by 8 as j_row                  order p, i, j, i_lane, i_row
//     order p, j, i, j_row, p_lane          blocks p
//     blocks p                              space i_lane time j + 4 * i_lane
//     unroll j_row                          unroll i_row
//     vector p_lane                         score >> sram.scope(i)
//     score >> sram.scope(j)

#include "schedule/lockstep_plan.h"

#include <math.h>

#include "analysis/part_index.h"
#include "schedule/agreement.h"
#include "schedule/contraction.h"

enum {
    MIN_PLANES = 4, // fewer gain nothing over scalar code
    MIN_CHAINED_SIDE = 16,
    MAX_WIDTH = 64,
    SPARE_VECTORS = 6,
    MAX_CHOSEN_ROWS = 8,
    SPILLED_ROWS = 4, // which hide the wait for values that a step left on the stack, on Zen 3
    // By the time that these are loaded in vectors, the lanes' entries have reached the cache.
    GATHERED_STEPS = 16,
    MOVED_STEPS = 64,
    TURN_OPERATIONS = 10,
    LINK_OPERATIONS = 32, // in a step of a chain, which short strips do not hide
};

// The user's, or NULL.
typedef struct {
    const Directive *batch, *rows;
} Tiles;

// Whether each loop carries a dependence on its own, so that neither can run in a vector.
static bool is_wavefront(const Plane *plane)
{
    bool carries[2] = {0};
    list_each (neighbour, &plane->neighbours)
        for (int axis = 0; axis < 2; axis++)
            carries[axis] |= neighbour->back[axis] && !neighbour->back[!axis];
    return carries[0] && carries[1];
}

const void *lockstep_match(Job *job, const Part *part)
{
    const Plane *plane = part->contraction ? NULL : plane_find(job, part->kernel);
    return plane && (plane->batch.count || is_wavefront(plane)) ? plane : NULL;
}

bool lockstep_is_ragged(const LockstepPlan *plan)
{
    const Plane *plane = plan->plane;
    return plan->is_chain ||
           expr_uses_var(plane->extents[!plan->work.rows_axis], list_last(&plane->batch).index);
}

static int count_moves(const LockstepPlan *plan)
{
    int count = cell_count_stores(&plan->work, plan->plane, STORE_STAGED);
    list_each (hoist, &plan->work.hoists)
        count += hoist->frequency == PER_CELL;
    return count;
}

bool lockstep_moves_cells(const LockstepPlan *plan)
{
    return count_moves(plan) > 0;
}

int lockstep_staged_steps(const LockstepPlan *plan)
{
    return lockstep_moves_cells(plan) ? MOVED_STEPS : GATHERED_STEPS;
}

int lockstep_direction(Job *job, const LockstepPlan *plan, const Setting *setting,
                       const Expr *access)
{
    return operand_direction(job, access, plan->plane->coordinates[!plan->work.rows_axis], setting);
}

static bool note_scalar_work(const Expr *node, void *has_any)
{
    *(bool *)has_any |= node->kind == EXPR_ACCESS || node->kind == EXPR_REDUCE;
    return true;
}

typedef struct {
    const Plane *plane;
    bool is_found;
} PastSearch;

static bool note_past(const Expr *node, void *data)
{
    PastSearch *search = data;
    const Neighbour *neighbour = plane_neighbour(search->plane, node);
    search->is_found |= neighbour && (neighbour->back[0] || neighbour->back[1]);
    return true;
}

// Inner cells must read nothing but what is hoisted, and late stores nothing but their own cell.
static bool suits_vectors(const LockstepPlan *plan)
{
    const Plane *plane = plan->plane;
    PastSearch search = {.plane = plane};
    for (int v = 0; v < plane->variable_count; v++) {
        expr_walk(plan->work.inner[v], note_scalar_work, &search.is_found);
        search.is_found |= scalar_is_complex(plane->variables[v]->type.scalar);
    }
    for (int k = 0; k < plane->stores.count; k++) {
        if (plan->work.stores[k].route != STORE_LATE)
            continue;
        expr_walk(plane->stores.items[k]->value, note_past, &search);
        expr_walk(plane->stores.items[k]->condition, note_past, &search);
    }
    return !search.is_found;
}

static bool table_uses(const CellWork *work, const Hoist *hoist)
{
    return work->table.symbol &&
           expr_uses_var(work->hoists.items[work->table.number].value, hoist->placeholder);
}

static void settle_common(LockstepPlan *plan)
{
    CellWork *work = &plan->work;
    bool is_table_common = true;
    list_each (hoist, &work->hoists) {
        if (plan->is_chain || hoist->frequency == PER_CELL)
            hoist->is_common = hoist->frequency == PER_PLANE;
        is_table_common &= hoist->is_common || !table_uses(work, hoist);
    }
    if (work->table.symbol)
        work->hoists.items[work->table.number].is_common = is_table_common;
}

// With one, a strip's entries are picked from a table of all pairs of symbols, by a permutation.
static int find_row_symbol(Job *job, const LockstepPlan *plan, const Setting *setting)
{
    const CellWork *work = &plan->work;
    int found = -1;
    for (int i = 0; i < work->hoists.count; i++) {
        const Hoist *hoist = &work->hoists.items[i];
        if (!table_uses(work, hoist) || (hoist->frequency == PER_PLANE && hoist->is_common))
            continue;
        const Expr *read =
            hoist->value->kind == EXPR_CAST ? hoist->value->args.items[0] : hoist->value;
        if (found >= 0 || hoist->frequency != PER_ROW || hoist->is_common ||
            read->kind != EXPR_ACCESS || !scalar_is_integer(hoist->value->type.scalar) ||
            !cell_has_small_range(job, read->tensor, setting))
            return -1;
        found = i;
    }
    return found;
}

static bool may_narrow(const LockstepPlan *plan)
{
    const CellWork *work = &plan->work;
    list_each (sink, &plan->plane->sinks)
        if (!sink->is_last[!work->rows_axis] && !sink_is_plain_extreme(plan->plane, work, sink))
            return false;
    return work->is_narrowable && !plan->plane->stores.count;
}

static void choose_shape(LockstepPlan *plan, const Target *target)
{
    const Plane *plane = plan->plane;
    int lane_bytes = 2, row_vectors = 0, least_rows = 1;
    for (int v = 0; v < plane->variable_count; v++) {
        int bytes = plan->is_narrow ? 2 : type_bytes(plane->variables[v]->type);
        lane_bytes = bytes > lane_bytes ? bytes : lane_bytes;
        row_vectors += plan->work.steps_back[v];
        least_rows = plan->work.rows_back[v] > least_rows ? plan->work.rows_back[v] : least_rows;
    }
    list_each (sink, &plane->sinks)
        row_vectors += !sink->is_last[!plan->work.rows_axis];
    int room = target->vector_registers - SPARE_VECTORS - plan->work.step_registers;
    int rows_that_fit = room / (row_vectors ? row_vectors : 1);
    int rows = rows_that_fit < 2 ? SPILLED_ROWS : rows_that_fit;
    plan->strip_rows = (int)fmax(fmin(rows, MAX_CHOSEN_ROWS), least_rows);
    if (lockstep_moves_cells(plan)) { // What is staged should fit the first-level cache.
        int most = count_moves(plan) > 2 && !plan->is_chain ? 2 : 4;
        plan->strip_rows = (int)fmax(fmin(plan->strip_rows, most), least_rows);
    }
    if (lockstep_gathers(plan)) // A move for each lane and step costs more than spilled rows.
        plan->strip_rows = MAX_CHOSEN_ROWS;
    plan->width = target->access_bytes / lane_bytes;
}

// A short call had better not count on many cores: they may be asleep, or not be there.
static double count_cores(const PlaneSizes *sizes, const Target *target)
{
    enum { CELLS_FOR_TWO = 1 << 18, GROWTH = 32 };
    double cells = sizes->outer * sizes->inner * sizes->extents[0] * sizes->extents[1];
    int cores = 1;
    for (int64_t least = CELLS_FOR_TWO; cells >= (double)least && 2 * cores <= target->processors;
         least *= GROWTH)
        cores *= 2;
    return cores;
}

// For a vector of cells. Their squares are turned over either way.
static double model_moves(Job *job, const LockstepPlan *plan, const Setting *setting)
{
    const CellWork *work = &plan->work;
    double operations = TURN_OPERATIONS * count_moves(plan), by_lane = work->read_operations;
    list_each (hoist, &work->hoists)
        if (hoist->frequency == PER_CELL && lockstep_direction(job, plan, setting, hoist->value))
            by_lane -= ACCESS_OPERATIONS;
    for (int k = 0; k < plan->plane->stores.count; k++)
        if (work->stores[k].route == STORE_STAGED &&
            !lockstep_direction(job, plan, setting, plan->plane->stores.items[k]->target))
            operations += ACCESS_OPERATIONS * plan->width;
    if (plan->is_chain && lockstep_moves_cells(plan))
        operations += (double)LINK_OPERATIONS / plan->strip_rows;
    return operations + by_lane * plan->width;
}

// In vector operations. What differs between the lanes and is hoisted is done lane by lane.
static double model_time(Job *job, const LockstepPlan *plan, const PlaneSizes *sizes,
                         const Setting *setting)
{
    const Target *target = setting->target;
    const CellWork *work = &plan->work;
    double width = plan->width, groups = sizes->outer * ceil(sizes->inner / width);
    double rows =
        ceil(sizes->extents[work->rows_axis] / lockstep_sweep_rows(plan)) * plan->strip_rows;
    double columns = sizes->extents[!work->rows_axis];
    double cell = work->operations + model_moves(job, plan, setting);
    double row = work->row_operations * width, column = work->step_operations * width;
    if (plan->is_chain) {
        groups = sizes->outer * sizes->inner;
        columns += LANE_LAG * width;
        columns += fmin(columns, 2 * LANE_LAG * width); // steps with idle lanes take twice as long
        row += work->common_row_operations * width;
        column = work->step_operations + work->common_step_operations;
    }
    if (work->table.symbol) {
        const Hoist *table = &work->hoists.items[work->table.number];
        // Only the widest vectors pick from any lanes of two others in one instruction. Measured
        // on Zen 3 and Zen 5.
        double each_lane = target->access_bytes < 64 ? 12 : 3;
        cell += lockstep_gathers(plan) ? each_lane * width / plan->strip_rows : 0;
        row += MAX_SYMBOLS * (table->is_common || plan->row_symbol >= 0 ? 8 : 12 * width);
    }
    cell += lockstep_is_ragged(plan) && !plan->is_chain;
    double cores = count_cores(sizes, target);
    double legs =
        plan->is_chain ? 1 : fmax(floor(fmin(cores / groups, columns / MIN_LEG_COLUMNS)), 1);
    return ceil(groups / cores) * (rows * (columns / legs * cell + row) + columns * column);
}

double lockstep_price(Job *job, const void *plan, const Setting *setting)
{
    PlaneSizes sizes = plane_measure(((const LockstepPlan *)plan)->plane, setting);
    return model_time(job, plan, &sizes, setting);
}

static bool follow_tiles(LockstepPlan *plan, const Tiles *tiles)
{
    const Directive *lanes = plan->is_chain ? tiles->rows : tiles->batch;
    if (tiles->rows && tiles->rows->factors.count != 1 + plan->is_chain)
        return false;
    int64_t width = lanes ? lanes->factors.items[0] : plan->width;
    int64_t strip_rows = tiles->rows ? list_last(&tiles->rows->factors) : plan->strip_rows;
    if (width < 1 || width > MAX_WIDTH || strip_rows < 1 || strip_rows > MAX_STRIP_ROWS)
        return false;
    plan->width = (int)width;
    plan->strip_rows = (int)strip_rows;
    return true;
}

// The offsets with which values are held count as two moves more.
static bool stays_narrow(const LockstepPlan *plan)
{
    int rows = (int)fmax(lockstep_sweep_rows(plan), CHECKED_ROWS) + MAX_STRIP_ROWS + 2;
    return rows * plan->work.row_drift + (CHECKED_COLUMNS + 3) * plan->work.step_drift <
           NARROW_LIMIT;
}

// False if the planes cannot run along this axis in this way.
static bool design(Job *job, LockstepPlan *plan, int axis, const Setting *setting,
                   const Tiles *tiles)
{
    plan->work = cell_work_sort(job, plan->plane, axis, setting);
    settle_common(plan);
    plan->row_symbol = find_row_symbol(job, plan, setting);
    // With a loop that is free of dependences, other mappings read memory in whole vectors.
    bool reads_by_lane = lockstep_gathers(plan) || plan->work.read_operations > 0;
    if (!suits_vectors(plan) || (reads_by_lane && !is_wavefront(plan->plane)))
        return false;
    for (plan->is_narrow = may_narrow(plan);; plan->is_narrow = false) {
        choose_shape(plan, setting->target);
        if (!follow_tiles(plan, tiles))
            return false;
        if (!plan->is_narrow || stays_narrow(plan))
            return true;
    }
}

// A group as wide as a vector has bytes asks for them. It is chosen where one can be filled.
static void consider_bytes(Job *job, LockstepPlan *plan, const PlaneSizes *sizes,
                           const Target *target, const Tiles *tiles)
{
    int width = target->access_bytes;
    bool is_wanted = tiles->batch ? plan->width == width : sizes->inner >= width;
    if (!is_wanted || !plan->is_narrow || plan->is_chain || lockstep_gathers(plan) ||
        lockstep_moves_cells(plan))
        return;
    plan->bytes = cell_find_byte_range(job, plan->plane, &plan->work);
    plan->width = plan->bytes ? width : plan->width;
}

static Directives write_directives(Job *job, const LockstepPlan *plan, const Tiles *tiles)
{
    const Plane *plane = plan->plane;
    const char *strip = plane->coordinates[plan->work.rows_axis]->name;
    const char *step = plane->coordinates[!plan->work.rows_axis]->name;
    const char *spread = plan->is_chain ? strip : list_last(&plane->batch).index->name;
    const char *levels[] = {
        directive_level_name(job, plan->is_chain ? tiles->rows : tiles->batch, 0, spread, "lane"),
        directive_level_name(job, tiles->rows, plan->is_chain, strip, "row")};
    const int64_t factors[] = {plan->width, plan->strip_rows};

    Directives out = {0};
    list_push(job, &out, directive_tile(job, spread, 1 + plan->is_chain, factors, levels));
    if (!plan->is_chain)
        list_push(job, &out, directive_tile(job, strip, 1, factors + 1, levels + 1));
    LIST(const char *) loops = {0};
    list_each (loop, &plane->batch)
        list_push(job, &loops, loop->index->name);
    const char *const inside[] = {strip, step, levels[!plan->is_chain], levels[plan->is_chain]};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        list_push(job, &loops, inside[i]);
    directives_add(job, &out, DIRECTIVE_ORDER, loops.items, loops.count);
    directives_add(job, &out, DIRECTIVE_BLOCKS, loops.items, plane->batch.count);
    if (plan->is_chain)
        list_push(job, &out, directive_chain(job, levels[0], step, LANE_LAG));
    directives_add(job, &out, DIRECTIVE_UNROLL, levels + 1, 1);
    directives_add(job, &out, DIRECTIVE_VECTOR, levels, !plan->is_chain);
    if (plan->work.table.symbol)
        list_push(job, &out, directive_read(job, plan->work.table.tensor->name, STAGE_SRAM, strip));
    return out;
}

static Tiles find_tiles(const Plane *plane, int rows_axis, const Directives *directives)
{
    return (Tiles){plane->batch.count
                       ? directives_find_tile(directives, list_last(&plane->batch).index)
                       : NULL,
                   directives_find_tile(directives, plane->coordinates[rows_axis])};
}

static bool fills_lanes(const LockstepPlan *plan, const PlaneSizes *sizes, const Tiles *tiles)
{
    if (!plan->is_chain)
        return tiles->batch || sizes->inner >= MIN_PLANES;
    return is_wavefront(plan->plane) && !tiles->batch &&
           (tiles->rows || fmin(sizes->extents[0], sizes->extents[1]) >= MIN_CHAINED_SIDE);
}

// The first two ways are along either axis, and the next two are the same as chains.
static void consider_ways(Job *job, const Plane *plane, int ways, const Setting *setting,
                          const Directives *directives, LockstepPlan *best, const char **why_not)
{
    PlaneSizes sizes = plane_measure(plane, setting);
    if (fmax(fmax(sizes.extents[0], sizes.extents[1]), sizes.inner) > MAX_PLANE_COUNT)
        return;
    for (int way = 0; way < ways; way++) {
        int axis = way % 2;
        LockstepPlan plan = {.plane = plane, .is_chain = way / 2};
        Tiles tiles = find_tiles(plane, axis, directives);
        if (!fills_lanes(&plan, &sizes, &tiles))
            continue;
        *why_not = "its cells cannot be worked out in vectors, or its tiles do not suit";
        if (!directives_find_tile(directives, plane->coordinates[!axis]) &&
            plane_keeps_contract(plane, axis, setting->math) &&
            design(job, &plan, axis, setting, &tiles) &&
            (!best->plane ||
             lockstep_price(job, &plan, setting) < lockstep_price(job, best, setting)))
            *best = plan;
    }
}

const void *lockstep_complete(Job *job, const void *match, const Setting *setting,
                              Directives *directives, const char **why_not)
{
    const Target *target = setting->target;
    if (!target->has_simd_loops)
        return NULL;
    *why_not = "its planes are too few and small to fill a vector, or too large to count";
    const Plane *whole = match;
    const Plane *usual = plane_choose_batch(job, whole, setting, directives, MAX_SYMBOLS);
    LockstepPlan best = {0};
    consider_ways(job, usual, 4, setting, directives, &best, why_not);
    // A shorter loop may do better, if its planes share more of their work.
    list_each (loop, &whole->batch)
        if (!directives->count && loop->index != list_last(&usual->batch).index)
            consider_ways(job, plane_put_last(job, whole, loop), 2, setting, directives, &best,
                          why_not);
    if (!best.plane)
        return NULL;

    Tiles tiles = find_tiles(best.plane, best.work.rows_axis, directives);
    PlaneSizes sizes = plane_measure(best.plane, setting);
    consider_bytes(job, &best, &sizes, target, &tiles);
    Directives written = write_directives(job, &best, &tiles);
    if (!directives_include(job, &written, directives)) {
        *why_not = "the schedule asks for another design";
        return NULL;
    }
    *directives = written;
    return job_copy(job, &best, sizeof best);
}
