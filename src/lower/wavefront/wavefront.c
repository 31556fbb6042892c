// Lowers a plane to a launch whose blocks claim items of work, one after another, from a counter.
// That evens out planes of different sizes, and lets a relay's strips start strictly in order, so
// that none can wait for a strip that no block is running.

#include "lower/mapping.h"
#include "lower/wavefront/array.h"

enum {
    MAX_SHARES = 4,   // a block takes at most this many times an even share of the items
    MAX_SETBACKS = 2, // overflows in a row, after which a block no longer tries 16 bits
};

// The borders take at most this, unless one block for each processor needs more.
static const int64_t BORDER_BYTES = 256 << 20;

static Half find_half(const Array *a, IrValue *outer, IrValue *place)
{
    const Planes *planes = &a->batch->planes;
    return (Half){.index = planes_index(a->l, planes, outer, place),
                  .is_real = ir_binary(a->b, OP_LT, place, planes->inner_count)};
}

// Returns a variable that says whether the results are stored.
static IrValue *try_narrow(Array a, IrValue *outer, IrValue *first, IrValue *setbacks)
{
    IrBuilder *b = a.b;
    IrValue *is_done = ir_variable(b, "is_done", ir_int(b, SCALAR_BOOL, 0));
    ir_begin_if(b, ir_binary_int(b, OP_LT, ir_get(b, setbacks), MAX_SETBACKS));
    a.is_narrow = true;
    a.half_count = 2;
    for (int half = 0; half < 2; half++)
        a.halves[half] = find_half(&a, outer, array_plus(&a, first, half));
    IrValue *is_exact = sweep_planes(&a);
    ir_set(b, is_done, is_exact);
    ir_set(
        b, setbacks,
        ir_select(b, is_exact, ir_int(b, SCALAR_I32, 0), array_plus(&a, ir_get(b, setbacks), 1)));
    ir_end(b);
    return is_done;
}

// A plane keeps its scaled results if it can, whatever its block's other planes do: which those are
// may vary from call to call.
static void run_as_written(Array a, IrValue *is_done)
{
    IrValue *is_left = ir_unary(a.b, OP_NOT, is_done);
    ir_begin_if(a.b, sweep_has_any_overflowed(&a, is_left));
    a.plan = a.plan->written;
    a.plane = a.plan->plane;
    a.work = &a.plan->work;
    a.halves[0].is_real = array_and(&a, a.halves[0].is_real, is_left);
    hoist_new_memory(&a);
    sweep_planes(&a);
    ir_end(a.b);
}

// The owner is a block, or in a relay a plane.
static IrValue *find_border(const Array *a, IrValue *owner)
{
    IrBuilder *b = a->b;
    const Batch *batch = a->batch;
    IrValue *place = ir_binary_int(b, OP_MOD, a->array, batch->warp_arrays);
    IrValue *first_array =
        ir_add(b, ir_binary_int(b, OP_MUL, owner, a->plan->arrays), ir_sub(b, a->array, place));
    IrValue *record = ir_add(b, ir_mul(b, first_array, batch->column_count), place);
    return ir_view(b, batch->borders, ir_binary_int(b, OP_MUL, record, 4 * batch->border_words),
                   TYPE(U32));
}

static void run_item(Array a, IrValue *setbacks)
{
    IrBuilder *b = a.b;
    const WavefrontPlan *plan = a.plan;
    IrValue *chunk = a.item, *owner = ir_block_id(b);
    if (plan->is_relay) {
        a.strip = ir_residue(b, a.item, a.batch->strip_count);
        owner = chunk = ir_quotient(b, a.item, a.batch->strip_count);
    }
    a.border = plan->has_strips ? find_border(&a, owner) : NULL;
    IrValue *outer = ir_quotient(b, chunk, a.batch->chunk_count);
    planes_bind_outer(a.l, &a.batch->planes, outer);
    IrValue *array = ir_add(
        b, ir_binary_int(b, OP_MUL, ir_residue(b, chunk, a.batch->chunk_count), plan->arrays),
        a.array);
    IrValue *first = ir_binary_int(b, OP_MUL, array, plan->array_planes);

    IrValue *wide_count = ir_index(b, plan->array_planes);
    if (plan->array_planes == 2)
        wide_count = ir_select(b, ir_get(b, try_narrow(a, outer, first, setbacks)), ir_index(b, 0),
                               wide_count);
    IrValue *half = ir_begin_for(b, "half", ir_index(b, 0), wide_count, ir_index(b, 1));
    half->count = 1;
    a.half_count = 1;
    a.halves[0] = find_half(&a, outer, ir_add(b, first, half));
    IrValue *is_done = sweep_planes(&a);
    if (plan->scaled)
        run_as_written(a, is_done);
    ir_end(b);
}

static IrValue *last_claim(const Array *a, IrValue *claimed)
{
    return ir_convert(a->b, SCALAR_INDEX, ir_get(a->b, claimed));
}

static IrValue *claim_item(const Array *a, IrValue *claimed)
{
    IrBuilder *b = a->b;
    ir_barrier(b);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_thread_id(b), 0));
    ir_set(b, claimed,
           ir_atomic(b, OP_ADD, a->batch->counters, ir_index(b, 0), ir_int(b, SCALAR_U32, 1)));
    if (a->has_overflowed)
        ir_set(b, a->has_overflowed, ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    ir_barrier(b);
    return ir_named(last_claim(a, claimed), "item");
}

static IrValue *count_blocks(Lowering *l, const WavefrontPlan *plan, const Batch *batch)
{
    IrBuilder *b = l->b;
    int64_t column_bytes = (int64_t)4 * batch->border_words * plan->arrays;
    // The compiler may take fewer registers than were planned. Blocks that do not fit find no work.
    IrValue *blocks = ir_binary_int(b, OP_MUL, l->processors, (3 * plan->resident_blocks + 1) / 2);
    if (plan->has_strips && !plan->is_relay && column_bytes > 0) {
        IrValue *affordable =
            ir_quotient(b, ir_index(b, BORDER_BYTES / column_bytes), batch->column_count);
        blocks = ir_binary(b, OP_MIN, blocks, ir_binary(b, OP_MAX, affordable, l->processors));
    }
    return ir_binary(b, OP_MIN, blocks, batch->item_count);
}

void wavefront_lower(Lowering *l, const void *settled)
{
    const WavefrontPlan *plan = settled;
    IrBuilder *b = l->b;
    Batch batch = batch_count(l, plan);
    IrValue *blocks = count_blocks(l, plan, &batch);
    batch_prepare(l, plan, &batch, blocks);
    IrValue *share = ir_quotient_up(b, batch.item_count, ir_binary_int(b, OP_MAX, blocks, 1));

    lower_begin_launch(l, "wavefront", blocks,
                       (IrLaunch){.threads = plan->arrays * plan->lanes,
                                  .min_resident = plan->resident_blocks,
                                  .is_tuned = true});
    Array a = {
        .l = l, .b = b, .plan = plan, .plane = plan->plane, .work = &plan->work, .batch = &batch};
    a.lane = ir_named(ir_residue(b, ir_thread_id(b), ir_index(b, plan->lanes)), "lane");
    a.array = ir_quotient(b, ir_thread_id(b), ir_index(b, plan->lanes));
    hoist_new_memory(&a);
    if (plan->array_planes == 2 || plan->scaled)
        a.has_overflowed = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), 1, 4), "has_overflowed");
    IrValue *setbacks = ir_variable(b, "setbacks", ir_int(b, SCALAR_I32, 0));
    IrValue *claimed = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), 1, 4), "claimed");

    IrValue *turn = ir_begin_for(b, "turn", ir_index(b, 0),
                                 ir_binary_int(b, OP_MUL, share, MAX_SHARES), ir_index(b, 1));
    turn->count = 1;
    ir_begin_if(b, ir_binary(b, OP_OR, ir_binary_int(b, OP_EQ, turn, 0),
                             ir_binary(b, OP_LT, last_claim(&a, claimed), batch.item_count)));
    a.item = claim_item(&a, claimed);
    ir_begin_if(b, ir_binary(b, OP_LT, a.item, batch.item_count));
    run_item(a, setbacks);
    ir_end(b);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}
