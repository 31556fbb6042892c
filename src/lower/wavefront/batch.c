// The host's side of a wavefront: counts the work, takes the workspace, and launches what clears
// the counters and puts planes of like length side by side.

#include "lang/expr.h"
#include "lower/wavefront/array.h"

enum {
    // A block sorts a run of planes into classes of length, 32 to each doubling.
    RUN_PLANES = 4096,
    CLASSES = 512,
    CLASS_SHIFT = 23 - 5,
    MIN_ORDERED_PLANES = 256, // fewer fill too few warps for their order to matter
};

static IrValue *count_iterations(Lowering *l, const Loop *loop)
{
    return ir_binary_int(l->b, OP_MAX,
                         ir_sub(l->b, lower_expr(l, loop->end), lower_expr(l, loop->begin)), 0);
}

void batch_bind_outer(Lowering *l, const Plane *plane, IrValue *flat)
{
    for (int i = plane->batch.count - 2; i >= 0; i--) {
        const Loop *loop = &plane->batch.items[i];
        IrValue *count = count_iterations(l, loop);
        lower_bind(
            l, loop->index,
            ir_add(l->b, lower_expr(l, loop->begin), i ? ir_residue(l->b, flat, count) : flat));
        flat = ir_quotient(l->b, flat, count);
    }
}

Batch batch_count(Lowering *l, const WavefrontPlan *plan)
{
    IrBuilder *b = l->b;
    const Plane *plane = plan->plane;
    Batch batch = {.inner_count = ir_index(b, 1), .outer_count = ir_index(b, 1)};
    list_each (loop, &plane->batch) {
        batch.outer_count = ir_mul(b, batch.outer_count, batch.inner_count);
        batch.inner_count = count_iterations(l, loop);
    }
    IrValue *inner_rows =
        ir_binary_int(b, OP_SUB, lower_expr(l, plane->most[plan->work.rows_axis]), 1);
    batch.strip_count = ir_quotient_up(b, ir_binary_int(b, OP_MAX, inner_rows, 1),
                                       ir_index(b, wavefront_strip_rows(plan)));
    batch.column_count =
        ir_binary_int(b, OP_MAX, lower_expr(l, plane->most[!plan->work.rows_axis]), 1);
    batch.chunk_count = ir_quotient_up(b, batch.inner_count,
                                       ir_index(b, (int64_t)plan->arrays * plan->array_planes));
    batch.item_count = ir_mul(b, batch.outer_count, batch.chunk_count);
    if (plan->is_relay)
        batch.item_count = ir_mul(b, batch.item_count, batch.strip_count);
    return batch;
}

// The bits of a float are a logarithm. The longest planes come first, so that none starts late.
static IrValue *class_of(Lowering *l, const WavefrontPlan *plan, IrValue *iteration)
{
    IrBuilder *b = l->b;
    const Loop *loop = &list_last(&plan->plane->batch);
    lower_bind(l, loop->index, ir_add(b, lower_expr(l, loop->begin), iteration));
    IrValue *length = ir_binary_int(
        b, OP_MAX, lower_carefully(l, plan->plane->extents[!plan->work.rows_axis]), 1);
    IrValue *bits = ir_bitcast(b, TYPE(U32), ir_convert(b, SCALAR_F32, length));
    IrValue *size = ir_binary_int(b, OP_SUB, ir_binary_int(b, OP_SHR, bits, CLASS_SHIFT),
                                  0x3f800000 >> CLASS_SHIFT);
    return ir_sub(b, ir_int(b, SCALAR_U32, CLASSES - 1),
                  ir_binary_int(b, OP_MIN, size, CLASSES - 1));
}

// A counting sort. The order within a class varies from call to call; no result depends on it.
static void order_run(Lowering *l, const WavefrontPlan *plan, const Batch *batch,
                      IrValue *run_count)
{
    IrBuilder *b = l->b;
    IrValue *thread = ir_thread_id(b), *one = ir_int(b, SCALAR_U32, 1);
    IrValue *outer = ir_quotient(b, ir_block_id(b), run_count);
    IrValue *first = ir_binary_int(b, OP_MUL, ir_residue(b, ir_block_id(b), run_count), RUN_PLANES);
    IrValue *end =
        ir_binary(b, OP_MIN, ir_binary_int(b, OP_ADD, first, RUN_PLANES), batch->inner_count);
    IrValue *counts = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), CLASSES, 4), "counts");
    batch_bind_outer(l, plan->plane, outer);

    ir_store(b, counts, thread, ir_int(b, SCALAR_U32, 0));
    ir_barrier(b);
    IrValue *iteration =
        ir_begin_for(b, "plane", ir_add(b, first, thread), end, ir_index(b, CLASSES));
    ir_atomic(b, OP_ADD, counts, class_of(l, plan, iteration), one);
    ir_end(b);
    ir_barrier(b);

    IrValue *before = ir_variable(b, "before", ir_int(b, SCALAR_U32, 0));
    IrValue *earlier = ir_begin_for(b, "class", ir_index(b, 0), thread, ir_index(b, 1));
    ir_set(b, before, ir_add(b, ir_get(b, before), ir_load(b, counts, earlier)));
    ir_end(b);
    ir_barrier(b);
    ir_store(b, counts, thread, ir_get(b, before));
    ir_barrier(b);

    iteration = ir_begin_for(b, "plane", ir_add(b, first, thread), end, ir_index(b, CLASSES));
    IrValue *place = ir_convert(b, SCALAR_INDEX,
                                ir_atomic(b, OP_ADD, counts, class_of(l, plan, iteration), one));
    ir_store(b, batch->order,
             ir_add(b, ir_mul(b, outer, batch->inner_count), ir_add(b, first, place)),
             ir_convert(b, SCALAR_U32, iteration));
    ir_end(b);
}

static void take_workspace(Lowering *l, const WavefrontPlan *plan, Batch *batch,
                           IrValue *block_count)
{
    IrBuilder *b = l->b;
    const Plane *plane = plan->plane;
    IrValue *owners = plan->is_relay ? ir_mul(b, batch->outer_count, batch->inner_count)
                                     : ir_binary_int(b, OP_MUL, block_count, plan->arrays);
    for (int v = 0; v < plane->variable_count && plan->has_strips; v++)
        for (int up = 0; up < plan->work.rows_back[v]; up++) {
            // A block uses one kind at a time, so pairs and wide values may lie in the same memory.
            Type wide = plane->variables[v]->type;
            bool is_paired = plan->array_planes == 2;
            IrValue *border =
                ir_workspace(b, "border", wide, ir_mul(b, owners, batch->column_count));
            batch->borders[0][v][up] = border;
            if (is_paired)
                batch->borders[1][v][up] =
                    type_bytes(wide) == 4 ? ir_view(b, border, ir_index(b, 0), TYPE(U32))
                                          : ir_workspace(b, "border", TYPE(U32),
                                                         ir_mul(b, owners, batch->column_count));
        }
    if (plan->shares_steps)
        batch->step_records =
            ir_workspace(b, "step_records", TYPE(U32),
                         ir_binary_int(b, OP_MUL, ir_mul(b, block_count, batch->column_count),
                                       wavefront_step_words(plan)));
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

    IrValue *run_count = ir_quotient_up(b, batch->inner_count, ir_index(b, RUN_PLANES)),
            *blocks = ir_index(b, 1);
    if (plan->arrays * plan->array_planes > 1 &&
        expr_uses_var(plan->plane->extents[!plan->work.rows_axis],
                      list_last(&plan->plane->batch).index)) {
        batch->is_ordered = ir_binary_int(b, OP_GE, batch->inner_count, MIN_ORDERED_PLANES);
        IrValue *outer_count = ir_select(b, batch->is_ordered, batch->outer_count, ir_index(b, 0));
        batch->order =
            ir_workspace(b, "order", TYPE(U32), ir_mul(b, outer_count, batch->inner_count));
        blocks = ir_binary_int(b, OP_MAX, ir_mul(b, outer_count, run_count), 1);
    }

    lower_begin_launch(l, "prepare", blocks, (IrLaunch){.threads = CLASSES});
    IrValue *first = ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), CLASSES), ir_thread_id(b));
    IrValue *counter = ir_begin_for(b, "counter", first, counter_count,
                                    ir_binary_int(b, OP_MUL, ir_block_count(b), CLASSES));
    ir_store(b, batch->counters, counter, ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    if (batch->order) {
        ir_begin_if(b, batch->is_ordered);
        order_run(l, plan, batch, run_count);
        ir_end(b);
    }
    ir_end(b);
}
