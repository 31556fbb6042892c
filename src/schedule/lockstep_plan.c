// Chooses how planes share a CPU's vectors, and writes it as directives:
//
//     tile p by 32 as p_lane
//     tile j by 8 as j_row
//     order p, j, i, j_row, p_lane
//     blocks p
//     unroll j_row
//     vector p_lane
//     score >> sram.scope(j)         the table, if there is one

#include "schedule/lockstep_plan.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/agreement.h"

enum {
    MIN_PLANES = 4, // fewer gain nothing over scalar code
    MAX_WIDTH = 64,
    SPARE_VECTORS = 6,
    MAX_CHOSEN_ROWS = 8,
};

const void *lockstep_match(Job *job, const Part *part)
{
    const Plane *plane = part->contraction ? NULL : plane_find(job, part->kernel);
    return plane && plane->batch.count ? plane : NULL;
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

// Inner cells must read nothing but what is hoisted, and stores nothing but their own cell.
static bool suits_vectors(const LockstepPlan *plan)
{
    const Plane *plane = plan->plane;
    PastSearch search = {.plane = plane};
    for (int v = 0; v < plane->variable_count; v++) {
        expr_walk(plan->work.inner[v], note_scalar_work, &search.is_found);
        search.is_found |= scalar_is_complex(plane->variables[v]->type.scalar);
    }
    list_each (store, &plane->stores) {
        expr_walk((*store)->value, note_past, &search);
        expr_walk((*store)->condition, note_past, &search);
    }
    return !search.is_found;
}

// The table's entries for a strip are picked from one of all pairs of symbols, by a permutation.
static bool find_row_symbol(Job *job, LockstepPlan *plan, const Setting *setting)
{
    const CellWork *work = &plan->work;
    for (int i = 0; i < work->hoists.count; i++) {
        const Hoist *hoist = &work->hoists.items[i];
        if (!expr_uses_var(work->hoists.items[work->table.number].value, hoist->placeholder) ||
            (hoist->frequency == PER_PLANE && hoist->is_common))
            continue;
        const Expr *read =
            hoist->value->kind == EXPR_CAST ? hoist->value->args.items[0] : hoist->value;
        if (plan->row_symbol_count || hoist->frequency != PER_ROW || read->kind != EXPR_ACCESS ||
            !scalar_is_integer(hoist->value->type.scalar) ||
            !cell_has_small_range(job, read->tensor, setting))
            return false;
        plan->row_symbol = i;
        plan->row_symbol_count = expr_cast(job, SCALAR_INDEX, read->tensor->range.end);
    }
    return plan->row_symbol_count != NULL;
}

static bool can_narrow(const LockstepPlan *plan)
{
    const CellWork *work = &plan->work;
    list_each (sink, &plan->plane->sinks)
        if (!sink->is_last[!work->rows_axis] && !sink_is_plain_extreme(plan->plane, work, sink))
            return false;
    return work->is_narrowable && !plan->plane->stores.count &&
           (CHECKED_ROWS + MAX_STRIP_ROWS) * work->row_drift +
                   (CHECKED_COLUMNS + 1) * work->step_drift <
               NARROW_LIMIT;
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
    plan->strip_rows = (int)fmax(fmin(rows_that_fit, MAX_CHOSEN_ROWS), fmax(least_rows, 2));
    plan->width = plan->work.table.symbol ? MAX_SYMBOLS : target->access_bytes / lane_bytes;
}

// Work that differs between the planes of a group is done lane by lane.
static double model_cycles(const LockstepPlan *plan, const PlaneSizes *sizes)
{
    const CellWork *work = &plan->work;
    double rows = sizes->extents[work->rows_axis], columns = sizes->extents[!work->rows_axis];
    bool is_ragged =
        expr_uses_var(plan->plane->extents[!work->rows_axis], list_last(&plan->plane->batch).index);
    double cell =
        (work->operations + (is_ragged ? 3 : 0) + work->step_operations / 8) / plan->width;
    return rows * columns * cell + rows * work->row_operations + columns * work->step_operations;
}

static bool follow_tiles(LockstepPlan *plan, const Directive *lanes, const Directive *rows)
{
    int64_t width = lanes ? lanes->factors.items[0] : plan->width;
    int64_t strip_rows = rows ? rows->factors.items[0] : plan->strip_rows;
    if (width < 1 || width > MAX_WIDTH || (plan->work.table.symbol && width % MAX_SYMBOLS) ||
        strip_rows < 1 || strip_rows > MAX_STRIP_ROWS)
        return false;
    plan->width = (int)width;
    plan->strip_rows = (int)strip_rows;
    return true;
}

static Directives write_directives(Job *job, const LockstepPlan *plan, const Directive *lanes,
                                   const Directive *rows)
{
    const Plane *plane = plan->plane;
    const char *batch = list_last(&plane->batch).index->name;
    const char *strip = plane->coordinates[plan->work.rows_axis]->name;
    const char *lane = directive_level_name(job, lanes, 0, batch, "lane");
    const char *row = directive_level_name(job, rows, 0, strip, "row");

    Directives out = {0};
    list_push(job, &out, directive_tile(job, batch, 1, &(int64_t){plan->width}, &lane));
    list_push(job, &out, directive_tile(job, strip, 1, &(int64_t){plan->strip_rows}, &row));
    LIST(const char *) loops = {0};
    list_each (loop, &plane->batch)
        list_push(job, &loops, loop->index->name);
    const char *const inside[] = {strip, plane->coordinates[!plan->work.rows_axis]->name, row,
                                  lane};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        list_push(job, &loops, inside[i]);
    directives_add(job, &out, DIRECTIVE_ORDER, loops.items, loops.count);
    directives_add(job, &out, DIRECTIVE_BLOCKS, loops.items, plane->batch.count);
    directives_add(job, &out, DIRECTIVE_UNROLL, &row, 1);
    directives_add(job, &out, DIRECTIVE_VECTOR, &lane, 1);
    if (plan->work.table.symbol)
        list_push(job, &out, directive_read(job, plan->work.table.tensor->name, STAGE_SRAM, strip));
    return out;
}

const void *lockstep_complete(Job *job, const void *match, const Setting *setting,
                              Directives *directives, const char **why_not)
{
    const Target *target = setting->target;
    if (!target->has_simd_loops)
        return NULL;
    const Plane *plane = plane_choose_batch(job, match, setting, directives, MAX_SYMBOLS);
    PlaneSizes sizes = plane_measure(plane, setting);
    const Directive *lanes = plane_find_tile(directives, list_last(&plane->batch).index);
    if ((!lanes && sizes.inner < MIN_PLANES) ||
        fmax(fmax(sizes.extents[0], sizes.extents[1]), sizes.inner) > MAX_PLANE_COUNT) {
        *why_not = "its planes are too few to fill a vector, or too large to count";
        return NULL;
    }

    LockstepPlan best = {0};
    for (int axis = 0; axis < 2; axis++) {
        if (plane_find_tile(directives, plane->coordinates[!axis]) ||
            !plane_keeps_contract(plane, axis, setting->math))
            continue;
        LockstepPlan plan = {.plane = plane, .work = cell_work_sort(job, plane, axis, setting)};
        if (!suits_vectors(&plan) ||
            (plan.work.table.symbol && !find_row_symbol(job, &plan, setting)))
            continue;
        plan.is_narrow = can_narrow(&plan);
        choose_shape(&plan, target);
        if (follow_tiles(&plan, lanes, plane_find_tile(directives, plane->coordinates[axis])) &&
            (!best.plane || model_cycles(&plan, &sizes) < model_cycles(&best, &sizes)))
            best = plan;
    }
    if (!best.plane) {
        *why_not = "its cells read memory that differs from lane to lane, or its tiles do not suit";
        return NULL;
    }

    const Directive *rows = plane_find_tile(directives, plane->coordinates[best.work.rows_axis]);
    Directives written = write_directives(job, &best, lanes, rows);
    if (!directives_include(job, &written, directives)) {
        *why_not = "the schedule asks for another design";
        return NULL;
    }
    *directives = written;
    return job_copy(job, &best, sizeof best);
}
