// The consumers' loops over tiles and steps.

#include "lower/tensor/consumer.h"

enum { MARGIN_REGISTERS = 24 };

IrValue *consumer_new_cells(const Design *d, const char *name, int count)
{
    Scalar scalar = d->plan->format->accumulator;
    IrValue *cells = ir_named(ir_alloc(d->b, SPACE_PRIVATE, type_of(scalar, 1), count, 8), name);
    for (int i = 0; i < count; i++)
        ir_store(d->b, cells, ir_index(d->b, i), ir_int(d->b, scalar, 0));
    return cells;
}

void consumer_add_cells(const Design *d, IrValue *sums, IrValue *terms, int count, double factor)
{
    IrBuilder *b = d->b;
    for (int i = 0; i < count; i++) {
        IrValue *at = ir_index(b, i), *sum = ir_load(b, sums, at), *term = ir_load(b, terms, at);
        ir_store(b, sums, at,
                 factor == 1 ? ir_add(b, sum, term)
                             : ir_math(b, OP_FMA,
                                       (IrValue *[]){term, ir_float(b, SCALAR_F32, factor), sum}));
    }
}

// Where the rows are raw, each four quads take every other one of eight. Their loads then meet no
// bank conflict.
static void place_thread(Consumer *c, IrValue *thread)
{
    enum { QUADS = WARP_LANES / QUAD_LANES };
    const Design *d = c->d;
    IrValue *row = design_digit(d, thread, QUAD_LANES, QUADS);
    if (tensor_is_raw(d->plan, SIDE_ROWS))
        row = ir_add(d->b, design_times(d, design_digit(d, thread, QUAD_LANES, QUADS / 2), 2),
                     design_digit(d, thread, WARP_LANES / 2, 2));
    c->fragment.row = ir_add(d->b, design_times(d, c->fragment.warp, FRAGMENT_ROWS), row);
    c->fragment.lane = design_digit(d, thread, 1, WARP_LANES);
}

IrValue *consumer_begin_steps(const Consumer *c)
{
    IrValue *step = design_begin_count(c->d, "step", c->fragment.work.step_count);
    cursor_await(c->d, &c->cursor);
    return step;
}

void consumer_end_steps(Consumer *c)
{
    cursor_advance(c->d, &c->cursor);
    ir_end(c->d->b);
    // Or else the epilogue's places would be worked out ahead, and hold registers through the
    // steps.
    place_thread(c, ir_call(c->d->b, CONCEAL, U32, design_u32(c->d, ir_thread_id(c->d->b))));
    if (c->is_prepared)
        return;
    c->fragment.corner = design_locate_tile(c->d, c->fragment.work.tile);
    epilogue_prepare(c->d, &c->fragment);
}

void consumer_run(const Design *d, const Streams *streams)
{
    IrBuilder *b = d->b;
    const TensorPlan *plan = d->plan;
    RegisterShares registers = tensor_registers(plan);
    Consumer c = {
        .d = d,
        .cursor = cursor_new(d, streams),
        .cell_count = plan->operands[SIDE_COLUMNS].box / FRAGMENT_COLUMNS * FRAGMENT_CELLS,
        .slices =
            tensor_box(plan, SIDE_DEPTH) / tensor_step_lines(plan) / plan->format->slice_elements,
        // With registers to spare, that is done while the first operands are on their way.
        .is_prepared = registers.needed + MARGIN_REGISTERS <= registers.consumer};

    // The shuffle shows the compiler that the warp's number is uniform, as descriptors must be.
    IrValue *warp = design_digit(d, design_u32(d, ir_thread_id(b)), WARP_LANES, 0);
    warp =
        ir_binary_int(b, OP_SUB, ir_shuffle(b, warp, ir_index(b, 0)), GROUP_THREADS / WARP_LANES);
    c.fragment.warp = ir_named(warp, "warp");
    place_thread(&c, design_u32(d, ir_thread_id(b)));

    bool takes_turns = tensor_is_raw(plan, SIDE_ROWS) && tensor_uses_warpgroups(plan);
    if (takes_turns)
        sum_begin_turns(&c);
    c.fragment.work = stage_begin_work(d);
    if (c.is_prepared)
        c.fragment.corner = design_locate_tile(d, c.fragment.work.tile);
    stage_await_launch(d);
    if (c.is_prepared)
        epilogue_prepare(d, &c.fragment);

    c.fragment.sums = consumer_new_cells(d, "sums", c.cell_count);
    if (tensor_is_raw(plan, SIDE_ROWS))
        raw_begin(&c);
    if (tensor_uses_warpgroups(plan))
        sum_in_groups(&c);
    else
        sum_in_warps(&c);
    if (tensor_is_raw(plan, SIDE_ROWS))
        raw_end(&c);
    epilogue_run(d, &c.fragment);
    ir_end(b);
    if (takes_turns)
        sum_end_turns(&c);
}
