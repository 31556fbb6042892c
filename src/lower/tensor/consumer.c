// The consumers: each warpgroup multiplies its 64 rows of the tile by all of the columns.

#include "lower/tensor/stages.h"

enum {
    SLICE_BYTES = 32, // of a line, that one wgmma takes
    // The low word of a matrix descriptor holds its address, and from bit 16 on the distance
    // between the squares of a transposed operand, both in chunks.
    DESCRIPTOR_STRIDE_SHIFT = 16,
};

typedef struct {
    const Design *d;
    Cursor cursor;
    Fragment fragment;
    int cell_count; // in each set of accumulators
    // A slot is freed a step late, so that the next instructions are queued before any wait. A
    // ring of one slot has no next to go on to.
    bool frees_late;
} Consumer;

static IrValue *new_accumulators(const Consumer *c, const char *name)
{
    IrBuilder *b = c->d->b;
    Scalar scalar = c->d->plan->format->accumulator;
    IrValue *cells =
        ir_named(ir_alloc(b, SPACE_PRIVATE, type_of(scalar, 1), c->cell_count, 8), name);
    for (int i = 0; i < c->cell_count; i++)
        ir_store(b, cells, ir_index(b, i), ir_int(b, scalar, 0));
    return cells;
}

// sums += factor * terms, where the tensor cores have just finished with the terms.
static void add_accumulators(const Consumer *c, IrValue *sums, IrValue *terms, double factor)
{
    IrBuilder *b = c->d->b;
    ir_call(b, MMA_COLLECT, VOID, ir_index(b, c->cell_count), terms);
    for (int i = 0; i < c->cell_count; i++) {
        IrValue *at = ir_index(b, i), *sum = ir_load(b, sums, at), *term = ir_load(b, terms, at);
        ir_store(b, sums, at,
                 factor == 1 ? ir_add(b, sum, term)
                             : ir_math(b, OP_FMA,
                                       (IrValue *[]){term, ir_float(b, SCALAR_F32, factor), sum}));
    }
}

static IrValue *describe_slice(const Consumer *c, Side side, int line, int slice)
{
    const Design *d = c->d;
    IrValue *address =
        ir_add(d->b, c->cursor.streams->addresses[side], cursor_offset(d, &c->cursor, side, line));
    if (side == SIDE_ROWS) {
        IrValue *group = design_digit(d, c->fragment.warp, GROUP_THREADS / WARP_LANES, 0);
        address = ir_add(d->b, address, design_times(d, group, (int64_t)GROUP_ROWS * LINE_BYTES));
    }
    const CoreFormat *format = d->plan->format;
    bool is_transposed = tensor_is_transposed(d->plan, side);
    int slice_bytes = is_transposed ? format->slice_elements * LINE_BYTES : SLICE_BYTES;
    int square_chunks = is_transposed ? format->line_elements * LINE_BYTES / CHUNK_BYTES : 1;
    return design_plus(d, design_digit(d, address, CHUNK_BYTES, 0),
                       slice * slice_bytes / CHUNK_BYTES +
                           (square_chunks << DESCRIPTOR_STRIDE_SHIFT));
}

// sums = (keeps ? sums : 0) + a slice of the rows x a slice of the columns
static void multiply(const Consumer *c, IrValue *sums, int line, int row_slice, int column_slice,
                     IrValue *keeps)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    ir_call(b, MMA, VOID, ir_index(b, d->plan->operands[SIDE_COLUMNS].box),
            ir_index(b, design_line_scalar(d, SIDE_ROWS)),
            ir_index(b, design_line_scalar(d, SIDE_COLUMNS)),
            ir_index(b, tensor_is_transposed(d->plan, SIDE_ROWS)),
            ir_index(b, tensor_is_transposed(d->plan, SIDE_COLUMNS)), sums,
            describe_slice(c, SIDE_ROWS, line, row_slice),
            describe_slice(c, SIDE_COLUMNS, line, column_slice),
            keeps ? keeps : ir_int(b, SCALAR_U32, 1));
}

static int slices_per_line(const TensorPlan *plan)
{
    return tensor_box(plan, SIDE_DEPTH) / tensor_step_lines(plan) / plan->format->slice_elements;
}

// Opens the loop over a tile's steps, and waits for the step's operands.
static IrValue *begin_steps(const Consumer *c)
{
    const Design *d = c->d;
    IrValue *step =
        ir_begin_for(d->b, "step", ir_int(d->b, SCALAR_U32, 0),
                     design_u32(d, d->side_counts[SIDE_DEPTH]), ir_int(d->b, SCALAR_U32, 1));
    step->count = 1;
    cursor_await(d, &c->cursor);
    return step;
}

static void wait_for_groups(const Consumer *c, int still_in_flight)
{
    ir_call(c->d->b, MMA_WAIT, VOID, ir_index(c->d->b, still_in_flight));
}

// Frees the slot before the cursor's, if any of `steps_done` has used it.
static void free_previous(const Consumer *c, IrValue *steps_done)
{
    if (!c->frees_late)
        return;
    ir_begin_if(c->d->b, ir_binary_int(c->d->b, OP_GT, steps_done, 0));
    cursor_release(c->d, &c->cursor, true);
    ir_end(c->d->b);
}

// Closes the loop over the steps, and waits for all that it started.
static void end_steps(Consumer *c)
{
    const Design *d = c->d;
    if (!c->frees_late) {
        wait_for_groups(c, 0);
        cursor_release(d, &c->cursor, false);
    }
    cursor_advance(d, &c->cursor);
    ir_end(d->b);

    epilogue_prepare(d, &c->fragment);
    wait_for_groups(c, 0);
    free_previous(c, d->side_counts[SIDE_DEPTH]);
}

static void sum_directly(Consumer *c)
{
    const Design *d = c->d;
    IrValue *step = begin_steps(c);
    ir_call(d->b, MMA_FENCE, VOID);
    for (int line = 0; line < tensor_step_lines(d->plan); line++)
        for (int slice = 0; slice < slices_per_line(d->plan); slice++)
            multiply(c, c->fragment.sums, line, slice, slice, NULL);
    ir_call(d->b, MMA_COMMIT, VOID);
    wait_for_groups(c, 1);
    free_previous(c, step);
    end_steps(c);
    ir_call(d->b, MMA_COLLECT, VOID, ir_index(d->b, c->cell_count), c->fragment.sums);
}

// A line is two slices of high terms, then two of low ones. The high products are a group of their
// own, so that they can move to the sums while the tensor cores go on with the cross products.
static void sum_split(Consumer *c)
{
    enum { LOW = 2 };
    const Design *d = c->d;
    IrBuilder *b = d->b;
    IrValue *highs = new_accumulators(c, "highs"), *crosses = new_accumulators(c, "crosses");
    int lines = tensor_step_lines(d->plan), slices = slices_per_line(d->plan);
    IrValue *line_count = design_times(d, design_u32(d, d->side_counts[SIDE_DEPTH]), lines);

    IrValue *step = begin_steps(c);
    for (int line = 0; line < lines; line++) {
        IrValue *done = design_plus(d, design_times(d, step, lines), line);
        IrValue *pending = design_digit(d, done, 1, SPLIT_PROMOTION_LINES);
        ir_call(b, MMA_FENCE, VOID);
        for (int slice = 0; slice < slices; slice++)
            multiply(c, highs, line, slice, slice, slice ? NULL : pending);
        ir_call(b, MMA_COMMIT, VOID);
        for (int slice = 0; slice < slices; slice++) {
            multiply(c, crosses, line, slice, LOW + slice, NULL);
            multiply(c, crosses, line, LOW + slice, slice, NULL);
        }
        ir_call(b, MMA_COMMIT, VOID);
        wait_for_groups(c, 1);
        if (line == 0)
            free_previous(c, step);

        ir_begin_if(b,
                    ir_binary(b, OP_OR, ir_binary_int(b, OP_EQ, pending, SPLIT_PROMOTION_LINES - 1),
                              ir_binary(b, OP_EQ, design_plus(d, done, 1), line_count)));
        add_accumulators(c, c->fragment.sums, highs, 1);
        ir_end(b);
    }
    end_steps(c);
    add_accumulators(c, c->fragment.sums, crosses, 1.0 / (1 << SPLIT_LOW_SHIFT));
}

// The lane 4 g + q takes elements 4 q to 4 q + 3 of a line. The instruction would have them in
// another order, but it is the same for both operands, and these loads meet no bank conflict.
static void load_f64_quarter(const Consumer *c, Side side, int line, IrValue *row,
                             IrValue *elements[4])
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    IrValue *first = design_digit(d, cursor_offset(d, &c->cursor, side, line), sizeof(double), 0);
    IrValue *quarter = design_digit(d, design_u32(d, ir_thread_id(b)), 1, QUAD_LANES);
    for (int half = 0; half < 2; half++) {
        IrValue *chunk = ring_swizzle(d, row, design_plus(d, design_times(d, quarter, 2), half));
        IrValue *pair = ir_load_lanes(b, c->cursor.streams->buffers[side],
                                      ir_add(b, first, design_times(d, chunk, 2)), 2, CHUNK_BYTES);
        for (int i = 0; i < 2; i++)
            elements[2 * half + i] = ir_lane(b, pair, ir_index(b, i));
    }
}

static void sum_through_registers(Consumer *c)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    IrValue *g =
        design_digit(d, design_u32(d, ir_thread_id(b)), QUAD_LANES, WARP_LANES / QUAD_LANES);
    IrValue *row = ir_add(b, design_times(d, c->fragment.warp, FRAGMENT_ROWS), g);

    begin_steps(c);
    for (int line = 0; line < tensor_step_lines(d->plan); line++) {
        IrValue *args[13];
        load_f64_quarter(c, SIDE_ROWS, line, row, &args[1]);
        load_f64_quarter(c, SIDE_ROWS, line, design_plus(d, row, FRAGMENT_ROWS / 2), &args[5]);
        for (int64_t group = 0; group < c->cell_count / FRAGMENT_CELLS; group++) {
            args[0] =
                ir_view(b, c->fragment.sums,
                        ir_index(b, group * FRAGMENT_CELLS * (int64_t)sizeof(double)), TYPE(F64));
            load_f64_quarter(c, SIDE_COLUMNS, line, design_plus(d, g, group * FRAGMENT_COLUMNS),
                             &args[9]);
            ir_intrinsic(b, INTRINSIC_MMA_F64, TYPE(VOID), args, COUNT_OF(args));
        }
    }
    ir_call(b, WARP_SYNC, VOID);
    cursor_release(d, &c->cursor, false);
    cursor_advance(d, &c->cursor);
    ir_end(b);
    epilogue_prepare(d, &c->fragment);
}

void consumer_run(const Design *d, const Streams *streams)
{
    IrBuilder *b = d->b;
    const TensorPlan *plan = d->plan;
    Consumer c = {
        .d = d,
        .cursor = cursor_new(d, streams),
        .cell_count = plan->operands[SIDE_COLUMNS].box / FRAGMENT_COLUMNS * FRAGMENT_CELLS,
        .frees_late = plan->operands[0].fifo_depth > 1 && plan->operands[1].fifo_depth > 1};

    // The shuffle shows the compiler that the warp's number is uniform, as descriptors must be.
    IrValue *warp = design_digit(d, design_u32(d, ir_thread_id(b)), WARP_LANES, 0);
    warp =
        ir_binary_int(b, OP_SUB, ir_shuffle(b, warp, ir_index(b, 0)), GROUP_THREADS / WARP_LANES);
    c.fragment.warp = ir_named(warp, "warp");

    c.fragment.tile = stage_begin_tiles(d);
    c.fragment.sums = new_accumulators(&c, "sums");
    if (plan->format->is_split)
        sum_split(&c);
    else if (plan->format->is_asynchronous)
        sum_directly(&c);
    else
        sum_through_registers(&c);
    epilogue_run(d, &c.fragment);
    ir_end(b);
}
