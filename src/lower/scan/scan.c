// Lowers scans, and among them those that stay in order: one thread to a sequence, with the next
// tile on its way from memory while this one is worked on.

#include "lower/scan/scan.h"

#include "lower/mapping.h"

void scan_step(Lowering *l, const Scan *scan, States *states, IrValue *is_live)
{
    lower_bind(l, scan->is_live, is_live);
    for (int n = 0; n < scan->states.count; n++)
        lower_bind(l, scan->states.items[n].var, states->at[n]);
    list_each (signal, &scan->signals)
        lower_bind(l, signal->var, lower_expr(l, signal->value));
    for (int n = 0; n < scan->states.count; n++)
        states->at[n] = map_get(&l->values, scan->states.items[n].source);
}

States states_of(IrBuilder *b, const Scan *scan, Value value)
{
    States states = {0};
    for (int n = 0; n < scan->states.count; n++)
        states.at[n] = ir_constant(b, scan->states.items[n].var->type.scalar, value);
    return states;
}

States states_declare(IrBuilder *b, const Scan *scan, States initial)
{
    for (int n = 0; n < scan->states.count; n++)
        initial.at[n] = ir_variable(b, "state", initial.at[n]);
    return initial;
}

States states_get(IrBuilder *b, const Scan *scan, States variables)
{
    for (int n = 0; n < scan->states.count; n++)
        variables.at[n] = ir_get(b, variables.at[n]);
    return variables;
}

void states_set(IrBuilder *b, const Scan *scan, States variables, States values)
{
    for (int n = 0; n < scan->states.count; n++)
        ir_set(b, variables.at[n], values.at[n]);
}

// Each trip fetches one tile and works on the one before it.
static void launch_in_order(Lowering *l, const ScanPlan *plan)
{
    IrBuilder *b = l->b;
    const Scan *scan = plan->scan;
    const PanelPlan *panel = &plan->panel;
    IrValue *tiles = panel_count_tiles(l, panel);
    lower_begin_launch(l, "scan", panel_count_groups(l, panel),
                       (IrLaunch){.threads = panel_threads(panel), .is_tuned = true});
    Panel *p = panel_new(l, panel, ir_block_id(b));
    States variables = states_declare(b, scan, states_of(b, scan, (Value){0}));
    IrValue *next =
        ir_begin_for(b, "next", ir_index(b, 0), ir_binary_int(b, OP_ADD, tiles, 1), ir_index(b, 1));
    next->count = 1;
    panel_seek(p, next);
    panel_fetch(p);

    ir_begin_if(b, ir_binary_int(b, OP_GT, next, 0));
    panel_seek(p, ir_binary_int(b, OP_MAX, ir_binary_int(b, OP_SUB, next, 1), 0));
    panel_read(p);
    States states = states_get(b, scan, variables);
    for (int step = 0; step < panel->along->by[LEVEL_RUN]; step++) {
        scan_step(l, scan, &states, panel_bind(p, 0, step));
        panel_put(p, 0, step);
    }
    states_set(b, scan, variables, states);
    if (panel->buffer_count) {
        panel_keep(p);
        panel_flush(p);
        ir_barrier(b);
    }
    ir_end(b);

    panel_seek(p, next);
    panel_land(p);
    ir_end(b);
    ir_end(b);
}

// On a CPU each state is an array, with an element for each lane.
typedef struct {
    const ScanPlan *plan;
    States arrays;
} LaneStates;

static void begin_lanes(Lowering *l, void *data)
{
    LaneStates *s = data;
    IrBuilder *b = l->b;
    const Scan *scan = s->plan->scan;
    int width = s->plan->panel.across->by[LEVEL_VECTOR];
    States zeros = states_of(b, scan, (Value){0});
    for (int n = 0; n < scan->states.count; n++)
        s->arrays.at[n] = simd_array(b, "state", zeros.at[n], width);
}

static void step_lane(Lowering *l, IrValue *lane, void *data)
{
    const LaneStates *s = data;
    const Scan *scan = s->plan->scan;
    States states;
    for (int n = 0; n < scan->states.count; n++)
        states.at[n] = ir_load(l->b, s->arrays.at[n], lane);
    scan_step(l, scan, &states, ir_int(l->b, SCALAR_BOOL, true));
    for (int n = 0; n < scan->states.count; n++)
        ir_store(l->b, s->arrays.at[n], lane, states.at[n]);
}

void scan_lower(Lowering *l, const void *plan)
{
    const PanelPlan *panel = &((const ScanPlan *)plan)->panel;
    if (l->setting->target->has_simd_loops)
        panel_launch_simd(l, panel,
                          &(PanelWork){begin_lanes, step_lane, &(LaneStates){.plan = plan}});
    else if (panel->along->is_over_blocks)
        scan_launch_parallel(l, plan);
    else
        launch_in_order(l, plan);
}
