// Lowers planes to a launch whose blocks each take groups of them, or single ones for chains.

#include "lower/lockstep/group.h"
#include "lower/mapping.h"

enum { BLOCKS_PER_PROCESSOR = 4 }; // so that one slow core does not hold the others up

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
    g->excess = group_new_lanes(g, "excess", SCALAR_I16, 1, false);
    for (int k = 0; k < g->plane->sinks.count; k++)
        g->totals[k] =
            group_new_lanes(g, "totals", g->plane->sinks.items[k].result->type.scalar, 1, false);

    group_begin_lanes(g, false, true);
    group_set_at(g, g->excess, 0, ir_index(b, 0));
    for (int k = 0; k < g->plane->sinks.count; k++)
        group_set_at(g, g->totals[k], 0, sink_identity(b, &g->plane->sinks.items[k]));
    ir_end(b);
}

static void take_all_columns(Group *g)
{
    relay_take_leg(g, ir_index(g->b, 0), ir_index(g->b, 1));
}

// Checks the borders too, and sets `is_exact` from every check so far. Only the last leg stops: the
// others hand their excess on.
static void check_group(Group *g, IrValue *is_exact)
{
    IrBuilder *b = g->b;
    IrValue *first = ir_binary_int(b, OP_SUB, g->leg.begin, 1);
    for (int v = 0; v < g->plane->variable_count; v++) {
        int depth = g->work->rows_back[v];
        group_check_all(g, g->borders[v],
                        (Span){ir_binary_int(b, OP_MUL, first, depth),
                               ir_binary_int(b, OP_MUL, g->leg.end, depth)});
    }
    ir_begin_if(b, g->is_last_leg);
    group_begin_lanes(g, false, false);
    ir_set(b, is_exact,
           ir_binary(b, OP_AND, ir_get(b, is_exact),
                     ir_binary_int(b, OP_GE, group_get_at(g, g->excess, 0), 0)));
    ir_end(b);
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

static void run_ending(Group *g)
{
    IrBuilder *b = g->b;
    if (g->plan->is_chain)
        join_totals(g);
    group_begin_lanes(g, g->plan->is_chain, false);
    ir_begin_if(b, ir_binary(b, OP_LT, g->lane, g->real_count));
    for (int k = 0; k < g->plane->sinks.count; k++)
        lower_bind(g->l, g->plane->sinks.items[k].result, group_get_at(g, g->totals[k], 0));
    list_each (stmt, &g->plane->ending)
        lower_stmt(g->l, *stmt);
    ir_end(b);
    ir_end(b);
}

// Returns whether the results are stored, which they are unless 16 bits were not enough.
static IrValue *sweep_group(Group g)
{
    IrBuilder *b = g.b;
    int rows = lockstep_sweep_rows(g.plan);
    int band_rows = !g.is_narrow          ? MAX_PLANE_COUNT
                    : rows > CHECKED_ROWS ? rows
                                          : CHECKED_ROWS / rows * rows;
    IrValue *is_exact = ir_variable(b, "is_exact", ir_int(b, SCALAR_BOOL, 1));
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
    ir_begin_if(b, ir_get(b, is_exact));
    IrValue *end = ir_binary(b, OP_MIN, g.most_rows, ir_binary_int(b, OP_ADD, band, band_rows));
    strip_sweep(&g, ir_begin_for(b, "first_row", band, end, ir_index(b, rows)), false);
    ir_end(b);
    if (g.is_narrow)
        check_group(&g, is_exact);
    ir_end(b);
    ir_end(b);

    ir_begin_if(b, ir_binary(b, OP_AND, g.is_last_leg, ir_get(b, is_exact)));
    run_ending(&g);
    ir_end(b);
    return ir_get(b, is_exact);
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
    g->real_count = ir_sub(b, planes->inner_count, first);
    g->indices = group_new_lanes(g, "indices", SCALAR_INDEX, 1, false);
    g->lane = group_begin_count(g, "lane", ir_index(b, g->width));
    group_set_at(g, g->indices, 0, planes_index(g->l, planes, outer, ir_add(b, first, g->lane)));
    ir_end(b);
}

static void run_group(Group g, IrValue *chunk_count)
{
    IrBuilder *b = g.b;
    IrValue *legs = g.workspace->relay.legs, *group = ir_quotient(b, g.item, legs);
    enter_planes(&g, ir_quotient(b, group, chunk_count), ir_residue(b, group, chunk_count));
    measure_planes(&g);
    relay_take_leg(&g, ir_residue(b, g.item, legs), legs);
    g.is_narrow = g.plan->is_narrow;
    IrValue *is_exact = sweep_group(g);
    if (!g.is_narrow)
        return;
    ir_begin_if(b, ir_unary(b, OP_NOT, is_exact));
    g.is_narrow = false;
    take_all_columns(&g);
    sweep_group(g);
    ir_end(b);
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

void lockstep_lower(Lowering *l, const void *settled)
{
    const LockstepPlan *plan = settled;
    const Plane *plane = plan->plane;
    IrBuilder *b = l->b;
    int steps_axis = !plan->work.rows_axis;
    IrValue *columns = ir_binary_int(b, OP_MAX, lower_expr(l, plane->most[steps_axis]), 1);
    int padding = plan->is_chain ? 2 * plan->width * LANE_LAG : 0;
    Workspace workspace = {.planes = planes_count(l, plane),
                           .column_count = columns,
                           .step_count = ir_binary_int(b, OP_ADD, columns, padding)};
    if (!plan->is_chain)
        planes_order(l, &workspace.planes, lockstep_is_ragged(plan) ? steps_axis : !steps_axis);

    IrValue *chunk_count =
        ir_quotient_up(b, workspace.planes.inner_count, ir_index(b, planes_per_group(plan)));
    IrValue *groups = ir_mul(b, workspace.planes.outer_count, chunk_count);
    workspace.relay.legs = relay_count_legs(l, plan, groups, columns);
    IrValue *item_count = ir_mul(b, groups, workspace.relay.legs);
    IrValue *blocks = ir_binary(b, OP_MIN, item_count,
                                ir_binary_int(b, OP_MUL, l->processors, BLOCKS_PER_PROCESSOR));
    for (int is_narrow = 0; is_narrow <= plan->is_narrow; is_narrow++)
        take_workspace(l, plan, &workspace, blocks, is_narrow);
    if (!plan->is_chain)
        relay_prepare(l, plan, &workspace.relay, blocks);

    lower_begin_launch(l, "lockstep", blocks, (IrLaunch){.threads = 1, .is_tuned = true});
    IrValue *item = ir_begin_for(b, "item", relay_first_item(b, &workspace.relay), item_count,
                                 ir_block_count(b));
    run_group((Group){.l = l,
                      .b = b,
                      .plan = plan,
                      .plane = plane,
                      .work = &plan->work,
                      .workspace = &workspace,
                      .width = plan->width,
                      .item = item},
              chunk_count);
    ir_end(b);
    ir_end(b);
}
