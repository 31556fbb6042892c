// Lowers element-wise work whose tensors run along two different loops, one panel to a block.

#include "lower/panel.h"
#include "lower/sweep/sweep.h"

// The last few rows, which do not fill a thread's vector, as they are written.
static void run_remainder(Panel *p, const Sweep *sweep)
{
    Lowering *l = p->l;
    IrBuilder *b = l->b;
    const PanelPlan *plan = p->plan;
    IrValue *end = spread_end(l, plan->across);
    IrValue *past = ir_binary_int(b, OP_ADD, p->row, plan->across->by[LEVEL_VECTOR]);
    ir_begin_if(b, ir_binary(b, OP_LT, end, past));
    spread_bind(l, plan->across, ir_begin_for(b, "row", p->row, end, ir_index(b, 1)));
    IrValue *first = panel_position(p, 0);
    IrValue *last = ir_binary_int(b, OP_ADD, first, plan->along->by[LEVEL_RUN]);
    IrValue *column =
        ir_begin_for(b, "column", ir_binary(b, OP_MAX, first, spread_begin(l, plan->along)),
                     ir_binary(b, OP_MIN, last, spread_end(l, plan->along)), ir_index(b, 1));
    column->count = 1;
    spread_bind(l, plan->along, column);
    fetch_and_bind(l, &sweep->taps, ir_int(b, SCALAR_BOOL, true));
    list_each (store, &sweep->passes.items[0].stores)
        lower_step(l, *store);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

void sweep_transpose(Lowering *l, const SweepPlan *plan)
{
    IrBuilder *b = l->b;
    const PanelPlan *panel = plan->panel;
    if (l->setting->target->has_simd_loops) {
        panel_launch_simd(l, panel, NULL);
        return;
    }
    IrValue *tiles = panel_count_tiles(l, panel);
    lower_begin_launch(l, "transpose", ir_mul(b, tiles, panel_count_groups(l, panel)),
                       (IrLaunch){.threads = panel_threads(panel), .is_tuned = true});
    Panel *p = panel_new(l, panel, ir_quotient(b, ir_block_id(b), tiles));
    panel_seek(p, ir_residue(b, ir_block_id(b), tiles));
    panel_fetch(p);
    panel_land(p);
    panel_read(p);
    for (int lane = 0; lane < panel->across->by[LEVEL_VECTOR]; lane++) {
        for (int step = 0; step < panel->along->by[LEVEL_RUN]; step++) {
            panel_bind(p, lane, step);
            panel_put(p, lane, step);
        }
    }
    panel_keep(p);
    panel_flush(p);
    if (panel->across->by[LEVEL_VECTOR] > 1)
        run_remainder(p, plan->sweep);
    ir_end(b);
}
