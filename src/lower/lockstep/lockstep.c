// Lowers planes to a launch whose blocks each take groups of them, or single ones for chains.

#include "lower/fetch.h"
#include "lower/lockstep/group.h"
#include "lower/mapping.h"

enum {
    BLOCKS_PER_PROCESSOR = 4, // so that one slow core does not hold the others up
    // A group gives bytes up when under a quarter of its lanes are exact. So do the next few.
    BYTE_BAND_ROWS = 32,
    SKIPPED_GROUPS = 7,
};

static IrValue *clamped(const Group *g, const Expr *expr, IrValue *most)
{
    return ir_binary(g->b, OP_MIN, ir_binary_int(g->b, OP_MAX, lower_carefully(g->l, expr), 0),
                     most);
}

static void measure_planes(Group *g)
{
    IrBuilder *b = g->b;
    int rows_axis = g->work->rows_axis;
    g->rows = group_new_lanes(g, "rows", SCALAR_I32, 1, false);
    g->columns = group_new_lanes(g, "columns", SCALAR_I32, 1, false);
    for (int k = 0; k < g->plane->sinks.count; k++)
        g->spans[k] = group_new_lanes(g, "spans", SCALAR_I32, 4, false);
    IrValue *most[2] = {ir_variable(b, "most", ir_index(b, 0)),
                        ir_variable(b, "most", ir_index(b, 0))};
    IrValue *least = ir_variable(b, "least", ir_index(b, MAX_PLANE_COUNT));

    group_begin_lanes(g, false, false);
    IrValue *extents[2];
    for (int axis = 0; axis < 2; axis++) {
        extents[axis] = clamped(g, g->plane->extents[axis], ir_index(b, MAX_PLANE_COUNT));
        ir_set(b, most[axis], ir_binary(b, OP_MAX, ir_get(b, most[axis]), extents[axis]));
        for (int k = 0; k < g->plane->sinks.count; k++) {
            Range span = g->plane->sinks.items[k].spans[axis];
            group_set_at(g, g->spans[k], 2 * axis, clamped(g, span.begin, extents[axis]));
            group_set_at(g, g->spans[k], 2 * axis + 1, clamped(g, span.end, extents[axis]));
        }
    }
    group_set_at(g, g->rows, 0, extents[rows_axis]);
    group_set_at(g, g->columns, 0, extents[!rows_axis]);
    ir_set(b, least, ir_binary(b, OP_MIN, ir_get(b, least), extents[!rows_axis]));
    ir_end(b);
    g->least_columns = ir_get(b, least);
    g->most_rows = ir_get(b, most[rows_axis]);
    g->most_columns = ir_get(b, most[!rows_axis]);
}

static void place_memory(Group *g)
{
    IrBuilder *b = g->b;
    IrValue *start = ir_mul(b, ir_block_id(b), g->workspace->column_count);
    for (int v = 0; v < g->plane->variable_count; v++) {
        Lanes border = group_lanes_of(g, g->workspace->borders[g->is_narrow][v], g->plan->is_chain);
        int64_t per_column = (int64_t)g->work->rows_back[v] * border.pitch;
        border.buffer = group_view(g, border.buffer, ir_binary_int(b, OP_MUL, start, per_column));
        g->borders[v] = border;
    }
    g->stores = job_array(g->l->job, Staging, g->plane->stores.count);
    for (int k = 0; k < g->plane->stores.count; k++)
        if (g->work->stores[k].route == STORE_STAGED)
            g->stores[k] = stage_new(g, g->plane->stores.items[k]->target->tensor->name,
                                     g->work->stores[k].inner->type.scalar);
    narrow_begin(g);
    for (int k = 0; k < g->plane->sinks.count; k++)
        g->totals[k] =
            group_new_lanes(g, "totals", g->plane->sinks.items[k].result->type.scalar, 1, false);

    group_begin_lanes(g, false, true);
    for (int k = 0; k < g->plane->sinks.count; k++)
        group_set_at(g, g->totals[k], 0, sink_identity(b, &g->plane->sinks.items[k]));
    ir_end(b);
}

static void take_all_columns(Group *g)
{
    relay_take_leg(g, ir_index(g->b, 0), ir_index(g->b, 1));
}

// Clears `goes_on` if too few lanes are exact. Only the last leg stops: the others hand their room
// on.
static void check_group(Group *g, IrValue *goes_on)
{
    IrBuilder *b = g->b;
    IrValue *first = ir_binary_int(b, OP_SUB, g->leg.begin, 1);
    for (int v = 0; v < g->plane->variable_count && !g->plan->bytes; v++) {
        int depth = g->work->rows_back[v];
        narrow_check_all(g, g->borders[v],
                         (Span){ir_binary_int(b, OP_MUL, first, depth),
                                ir_binary_int(b, OP_MUL, g->leg.end, depth)});
    }
    ir_begin_if(b, g->is_last_leg);
    ir_set(
        b, goes_on,
        ir_binary_int(b, OP_GE, narrow_count_exact(g), g->plan->bytes ? g->width / 4 : g->width));
    ir_end(b);
}

// Leaves the totals of a chain's lanes in the first.
static void join_totals(const Group *g)
{
    IrBuilder *b = g->b;
    IrValue *first = ir_index(b, 0);
    IrValue *lane = ir_begin_for(b, "lane", ir_index(b, 1), ir_index(b, g->width), ir_index(b, 1));
    for (int k = 0; k < g->plane->sinks.count; k++) {
        IrValue *totals = g->totals[k].buffer, *so_far = ir_load(b, totals, first);
        ir_store(b, totals, first,
                 sink_combine(b, &g->plane->sinks.items[k], so_far, ir_load(b, totals, lane)));
    }
    ir_end(b);
}

// In bytes, each plane is either finished or left.
static void run_ending(Group *g, IrValue *has_swept)
{
    IrBuilder *b = g->b;
    if (g->plan->is_chain)
        join_totals(g);
    group_begin_lanes(g, g->plan->is_chain, false);
    ir_begin_if(b, ir_binary(b, OP_LT, g->lane, g->real_count));
    IrValue *is_exact = g->plan->bytes ? both(b, has_swept, narrow_is_exact(g)) : has_swept;
    if (g->plan->bytes)
        ir_store(b, g->workspace->are_left, ir_add(b, g->place, g->lane),
                 ir_convert(b, SCALAR_U8, ir_unary(b, OP_NOT, is_exact)));
    ir_begin_if(b, is_exact);
    for (int k = 0; k < g->plane->sinks.count; k++)
        lower_bind(g->l, g->plane->sinks.items[k].result, group_get_at(g, g->totals[k], 0));
    list_each (stmt, &g->plane->ending)
        lower_stmt(g->l, *stmt);
    for (int open = 0; open < 3; open++)
        ir_end(b);
}

static int count_band_rows(const Group *g)
{
    int rows = lockstep_sweep_rows(g->plan), most = g->plan->bytes ? BYTE_BAND_ROWS : CHECKED_ROWS;
    return !g->is_narrow ? MAX_PLANE_COUNT : rows > most ? rows : most / rows * rows;
}

// Returns whether it has swept to the end, which it does unless narrow values were not enough.
static IrValue *sweep_group(Group g, IrValue *is_worth_trying)
{
    IrBuilder *b = g.b;
    int rows = lockstep_sweep_rows(g.plan), band_rows = count_band_rows(&g);
    IrValue *goes_on = ir_variable(b, "goes_on", is_worth_trying);
    place_memory(&g);
    group_hoist(&g);
    Group top = g;
    top.width = g.plan->is_chain ? 1 : g.width;
    top.real_count = ir_select(b, g.is_last_leg, g.real_count, ir_index(b, 0)); // one leg stores it
    take_all_columns(&top);
    strip_sweep(&top, ir_index(b, 0), true);

    // There is at least one band, so that the top edge is checked.
    IrValue *band = ir_begin_for(b, "band", ir_index(b, 1),
                                 ir_binary_int(b, OP_MAX, g.most_rows, 2), ir_index(b, band_rows));
    ir_begin_if(b, ir_get(b, goes_on));
    IrValue *end = ir_binary(b, OP_MIN, g.most_rows, ir_binary_int(b, OP_ADD, band, band_rows));
    strip_sweep(&g, ir_begin_for(b, "first_row", band, end, ir_index(b, rows)), false);
    ir_end(b);
    if (g.is_narrow)
        check_group(&g, goes_on);
    ir_end(b);
    ir_end(b);

    guard_begin(b, g.is_last_leg);
    run_ending(&g, ir_get(b, goes_on));
    guard_end(b, g.is_last_leg);
    return ir_get(b, goes_on);
}

static void sweep_in_bytes(Group g, IrValue *skips)
{
    IrBuilder *b = g.b;
    IrValue *before = ir_get(b, skips), *tries = ir_binary_int(b, OP_EQ, before, 0);
    IrValue *after = ir_select(b, sweep_group(g, tries), before, ir_index(b, SKIPPED_GROUPS));
    ir_set(b, skips, ir_select(b, tries, after, ir_binary_int(b, OP_SUB, before, 1)));
}

static void sweep_until_exact(Group g)
{
    IrBuilder *b = g.b;
    IrValue *always = ir_int(b, SCALAR_BOOL, true), *has_swept = sweep_group(g, always);
    if (!g.is_narrow)
        return;
    ir_begin_if(b, ir_unary(b, OP_NOT, has_swept));
    g.is_narrow = false;
    take_all_columns(&g);
    sweep_group(g, always);
    ir_end(b);
}

// Binds the planes of a chunk of the last batch loop.
static void enter_planes(Group *g, IrValue *outer, IrValue *chunk)
{
    IrBuilder *b = g->b;
    const Planes *planes = &g->workspace->planes;
    planes_bind_outer(g->l, planes, outer);
    if (g->plan->is_chain) {
        g->real_count = ir_index(b, g->width);
        if (g->plane->batch.count)
            lower_bind(g->l, list_last(&g->plane->batch).index,
                       planes_index(g->l, planes, outer, chunk));
        return;
    }
    IrValue *first = ir_binary_int(b, OP_MUL, chunk, g->width);
    g->real_count = ir_sub(b, planes_count_inner(g->l, planes, outer), first);
    g->place = ir_add(b, ir_mul(b, outer, planes->inner_count), first);
    g->indices = group_new_lanes(g, "indices", SCALAR_INDEX, 1, false);
    g->lane = group_begin_count(g, "lane", ir_index(b, g->width));
    group_set_at(g, g->indices, 0, planes_index(g->l, planes, outer, ir_add(b, first, g->lane)));
    ir_end(b);
}

static void run_group(Group g, IrValue *chunk_count, IrValue *skips)
{
    IrBuilder *b = g.b;
    const Planes *planes = &g.workspace->planes;
    IrValue *legs = g.workspace->relay.legs, *group = ir_quotient(b, g.item, legs);
    IrValue *outer = ir_quotient(b, group, chunk_count), *chunk = ir_residue(b, group, chunk_count);
    IrValue *exists = planes->counts ? ir_binary(b, OP_LT, ir_binary_int(b, OP_MUL, chunk, g.width),
                                                 planes_count_inner(g.l, planes, outer))
                                     : ir_int(b, SCALAR_BOOL, true);
    guard_begin(b, exists);
    enter_planes(&g, outer, chunk);
    measure_planes(&g);
    relay_take_leg(&g, ir_residue(b, g.item, legs), legs);
    if (g.plan->bytes)
        sweep_in_bytes(g, skips);
    else
        sweep_until_exact(g);
    guard_end(b, exists);
}

static int planes_per_group(const LockstepPlan *plan)
{
    return plan->is_chain ? 1 : plan->width;
}

static void take_workspace(Lowering *l, const LockstepPlan *plan, Workspace *workspace,
                           IrValue *blocks, bool is_narrow)
{
    IrBuilder *b = l->b;
    const CellWork *work = &plan->work;
    IrValue *columns = ir_mul(b, blocks, workspace->column_count);
    int planes = planes_per_group(plan);
    for (int v = 0; v < plan->plane->variable_count; v++)
        workspace->borders[is_narrow][v] =
            ir_workspace(b, "border", type_of(group_variable_scalar(plan, is_narrow, v), 1),
                         ir_binary_int(b, OP_MUL, columns, (int64_t)work->rows_back[v] * planes));
    workspace->step_hoists[is_narrow] = job_array(l->job, IrValue *, work->hoists.count);
    for (int i = 0; i < work->hoists.count; i++) {
        const Hoist *hoist = &work->hoists.items[i];
        if (hoist->frequency == PER_STEP)
            workspace->step_hoists[is_narrow][i] =
                ir_workspace(b, "of_step", type_of(group_hoist_scalar(plan, is_narrow, hoist), 1),
                             ir_binary_int(b, OP_MUL, ir_mul(b, blocks, workspace->step_count),
                                           hoist->is_common ? 1 : planes));
    }
}

static IrValue *count_chunks(IrBuilder *b, const LockstepPlan *plan, const Planes *planes)
{
    return ir_quotient_up(b, planes->inner_count, ir_index(b, planes_per_group(plan)));
}

static LockstepPlan without_bytes(LockstepPlan plan)
{
    plan.bytes = NULL;
    plan.width /= 2;
    return plan;
}

// Groups in bytes have no legs. Where there are cores for those, each block leaves its first group
// at once, and it has no second.
static IrValue *count_first_skips(Lowering *l, const LockstepPlan *plan, const Planes *planes,
                                  IrValue *columns)
{
    IrBuilder *b = l->b;
    if (!plan->bytes)
        return ir_index(b, 0);
    LockstepPlan wider = without_bytes(*plan);
    IrValue *groups = ir_mul(b, planes->outer_count, count_chunks(b, &wider, planes));
    return ir_binary_int(b, OP_SUB, relay_count_legs(l, &wider, groups, columns), 1);
}

static void launch_groups(Lowering *l, const LockstepPlan *plan, Planes planes, IrValue *are_left)
{
    const Plane *plane = plan->plane;
    IrBuilder *b = l->b;
    IrValue *columns =
        ir_binary_int(b, OP_MAX, lower_expr(l, plane->most[!plan->work.rows_axis]), 1);
    int padding = plan->is_chain ? 2 * plan->width * LANE_LAG : 0;
    Workspace workspace = {.planes = planes,
                           .column_count = columns,
                           .step_count = ir_binary_int(b, OP_ADD, columns, padding),
                           .are_left = are_left};
    IrValue *chunk_count = count_chunks(b, plan, &planes);
    IrValue *groups = ir_mul(b, planes.outer_count, chunk_count);
    workspace.relay.legs = relay_count_legs(l, plan, groups, columns);
    IrValue *item_count = ir_mul(b, groups, workspace.relay.legs);
    IrValue *blocks = ir_binary(b, OP_MIN, item_count,
                                ir_binary_int(b, OP_MUL, l->processors, BLOCKS_PER_PROCESSOR));
    for (int is_narrow = plan->bytes != NULL; is_narrow <= plan->is_narrow; is_narrow++)
        take_workspace(l, plan, &workspace, blocks, is_narrow);
    if (relay_serves(plan))
        relay_prepare(l, plan, &workspace.relay, blocks);
    IrValue *first_skips = count_first_skips(l, plan, &planes, columns);

    lower_begin_launch(l, "lockstep", blocks, (IrLaunch){.threads = 1, .is_tuned = true});
    IrValue *skips = ir_variable(b, "skips", first_skips);
    IrValue *item = ir_begin_for(b, "item", relay_first_item(b, &workspace.relay), item_count,
                                 ir_block_count(b));
    run_group((Group){.l = l,
                      .b = b,
                      .plan = plan,
                      .plane = plane,
                      .work = &plan->work,
                      .workspace = &workspace,
                      .is_narrow = plan->is_narrow,
                      .width = plan->width,
                      .item = item},
              chunk_count, skips);
    ir_end(b);
    ir_end(b);
}

void lockstep_lower(Lowering *l, const void *settled)
{
    LockstepPlan plan = *(const LockstepPlan *)settled;
    Planes planes = planes_count(l, plan.plane);
    if (!plan.is_chain)
        planes_order(l, &planes,
                     lockstep_is_ragged(&plan) ? !plan.work.rows_axis : plan.work.rows_axis);
    if (plan.bytes) {
        IrValue *are_left = ir_workspace(l->b, "are_left", TYPE(U8),
                                         ir_mul(l->b, planes.outer_count, planes.inner_count));
        launch_groups(l, &plan, planes, are_left);
        planes = planes_select(l, &planes, are_left);
        plan = without_bytes(plan);
    }
    launch_groups(l, &plan, planes, NULL);
}
