// The host's side of a wavefront: counts the work, takes the workspace, and launches what clears
// the counters and puts planes of like length side by side.

#include "lower/wavefront/array.h"

enum { CLEARING_THREADS = 128 };

// Padded for wide accesses.
static int count_border_words(const WavefrontPlan *plan)
{
    int words = 0;
    for (int v = 0; v < plan->plane->variable_count; v++)
        words += plan->work.rows_back[v] * ((type_bytes(plan->plane->variables[v]->type) + 3) / 4);
    return words > 2 ? (words + 3) / 4 * 4 : words;
}

Batch batch_count(Lowering *l, const WavefrontPlan *plan)
{
    IrBuilder *b = l->b;
    const Plane *plane = plan->plane;
    Batch batch = {.planes = planes_count(l, plane),
                   .step_words = wavefront_step_words(plan),
                   .border_words = count_border_words(plan),
                   .warp_arrays = l->setting->target->warp_lanes / plan->lanes};
    IrValue *inner_rows =
        ir_binary_int(b, OP_SUB, lower_expr(l, plane->most[plan->work.rows_axis]), 1);
    batch.strip_count = ir_quotient_up(b, ir_binary_int(b, OP_MAX, inner_rows, 1),
                                       ir_index(b, wavefront_strip_rows(plan)));
    batch.column_count =
        ir_binary_int(b, OP_MAX, lower_expr(l, plane->most[!plan->work.rows_axis]), 1);
    batch.chunk_count = ir_quotient_up(b, batch.planes.inner_count,
                                       ir_index(b, (int64_t)plan->arrays * plan->array_planes));
    batch.item_count = ir_mul(b, batch.planes.outer_count, batch.chunk_count);
    if (plan->is_relay)
        batch.item_count = ir_mul(b, batch.item_count, batch.strip_count);
    return batch;
}

static void take_workspace(Lowering *l, const WavefrontPlan *plan, Batch *batch,
                           IrValue *block_count)
{
    IrBuilder *b = l->b;
    const Plane *plane = plan->plane;
    IrValue *owners = plan->is_relay
                          ? ir_mul(b, batch->planes.outer_count, batch->planes.inner_count)
                          : ir_binary_int(b, OP_MUL, block_count, plan->arrays);
    if (plan->has_strips)
        batch->borders = ir_workspace(
            b, "borders", TYPE(U32),
            ir_binary_int(b, OP_MUL, ir_mul(b, owners, batch->column_count), batch->border_words));
    if (plan->shares_steps || (plan->written && plan->written->shares_steps))
        batch->step_records =
            ir_workspace(b, "step_records", TYPE(U32),
                         ir_binary_int(b, OP_MUL, ir_mul(b, block_count, batch->column_count),
                                       batch->step_words));
    for (int s = 0; s < plane->sinks.count && plan->is_relay; s++)
        batch->relayed[s] =
            ir_workspace(b, "relayed", plane->sinks.items[s].result->type, batch->item_count);
}

void batch_prepare(Lowering *l, const WavefrontPlan *plan, Batch *batch, IrValue *block_count)
{
    IrBuilder *b = l->b;
    take_workspace(l, plan, batch, block_count);
    IrValue *counter_count =
        ir_binary_int(b, OP_ADD, plan->is_relay ? batch->item_count : ir_index(b, 0), 1);
    batch->counters = ir_workspace(b, "counters", TYPE(U32), counter_count);

    if (plan->arrays * plan->array_planes > 1)
        planes_order(l, &batch->planes, !plan->work.rows_axis);

    lower_begin_launch(l, "clear", ir_quotient_up(b, counter_count, ir_index(b, CLEARING_THREADS)),
                       (IrLaunch){.threads = CLEARING_THREADS});
    IrValue *counter =
        ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), CLEARING_THREADS), ir_thread_id(b));
    ir_begin_if(b, ir_binary(b, OP_LT, counter, counter_count));
    ir_store(b, batch->counters, counter, ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    ir_end(b);
}
