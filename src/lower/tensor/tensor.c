// Lowers a contraction onto tensor cores: packing, if any, then one persistent launch of a producer
// and its consumers, then for the split the exact route, then the total of any partial sums.

#include "lower/tensor.h"

#include "lower/tensor/pack.h"
#include "lower/tensor/stages.h"

Work stage_begin_work(const Design *d)
{
    IrValue *number =
        ir_begin_for(d->b, "work", design_u32(d, ir_block_id(d->b)), design_u32(d, d->work_count),
                     design_u32(d, ir_block_count(d->b)));
    number->count = 1;
    return design_work(d, number);
}

void stage_await_launch(const Design *d)
{
    if (!d->plan->target->has_launch_overlap)
        return;
    ir_call(d->b, AWAIT_LAUNCH, VOID);
    ir_call(d->b, RELEASE_LAUNCH, VOID);
}

static void trade_registers(const Design *d, int from, int to)
{
    if (from != to)
        ir_call(d->b, SET_REGISTERS, VOID, ir_index(d->b, from), ir_index(d->b, to));
}

static void launch_product(const Design *d)
{
    IrBuilder *b = d->b;
    TileSource sources[2] = {0};
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (d->plan->operands[side].feed <= FEED_PACKED)
            sources[side] = source_new(d, side);

    // The fewest blocks that finish in the least number of rounds: idle processors leave the
    // others more power and bandwidth.
    IrValue *blocks =
        ir_quotient_up(b, d->work_count, ir_quotient_up(b, d->work_count, d->block_room));
    // Where tiles differ in length, the GPU's own scheduler evens them out.
    if (d->plan->contraction->limits.count)
        blocks = d->work_count;
    int consumer_threads = tensor_consumers(d->plan) * GROUP_THREADS;
    ir_begin_launch(b, "product", blocks,
                    (IrLaunch){.threads = GROUP_THREADS + consumer_threads,
                               .min_resident = d->plan->residents,
                               .overlaps = d->plan->target->has_launch_overlap,
                               .is_tuned = true});
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (sources[side].map) {
            ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_thread_id(b), WARP_LANES));
            ir_call(b, MAP_PREFETCH, VOID, sources[side].map);
            ir_end(b);
        }
    Streams streams = streams_new(d);

    RegisterShares registers = tensor_registers(d->plan);
    ir_begin_concurrent(b);
    ir_begin_stage(b, "producer", GROUP_THREADS);
    trade_registers(d, registers.at_launch, registers.producer);
    producer_run(d, &streams, sources);
    ir_end(b);
    ir_begin_stage(b, "consumers", consumer_threads);
    trade_registers(d, registers.at_launch, registers.consumer);
    consumer_run(d, &streams);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

void lower_tensor_plan(Lowering *l, const TensorPlan *plan)
{
    Design d = design_new(l, plan);
    ir_begin_if(l->b, ir_binary_int(l->b, OP_GT, d.tile_count, 0));
    if (plan->shares_depth)
        stretch_begin(&d);
    pack_operands(&d);
    launch_product(&d);
    if (plan->format->is_split)
        exact_launch(&d);
    if (plan->shares_depth)
        stretch_launch(&d);
    ir_end(l->b);
}

void tensor_lower(Lowering *l, const void *plan)
{
    lower_tensor_plan(l, plan);
}
