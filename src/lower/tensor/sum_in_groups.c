// Sums by wgmma: a warpgroup's instruction reads shared memory itself, while its threads go on.

#include "lower/tensor/consumer.h"

// The low word of a matrix descriptor holds its address, and from bit 16 on the distance between
// the squares of a transposed operand, both in chunks.
enum { DESCRIPTOR_STRIDE_SHIFT = 16 };

// sums += factor * terms, where the tensor cores have just finished with the terms.
static void add_accumulators(const Consumer *c, IrValue *sums, IrValue *terms, double factor)
{
    IrBuilder *b = c->d->b;
    ir_call(b, MMA_COLLECT, VOID, ir_index(b, c->cell_count), terms);
    consumer_add_cells(c->d, sums, terms, c->cell_count, factor);
}

static IrValue *describe_slice(const Consumer *c, Side side, int line, int slice)
{
    const Design *d = c->d;
    IrValue *address = cursor_address(d, &c->cursor, side, line);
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
typedef struct {
    IrValue *sums;
    int line, row_slice, column_slice;
    IrValue *const *row_words; // if the rows are in registers
    IrValue *keeps;            // NULL for always
} Product;

static void multiply(const Consumer *c, Product p)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    IrValue *args[8 + SLICE_WORDS] = {
        ir_index(b, d->plan->operands[SIDE_COLUMNS].box),
        ir_index(b, design_core_scalar(d, SIDE_ROWS)),
        ir_index(b, design_core_scalar(d, SIDE_COLUMNS)),
        ir_index(b, !p.row_words && tensor_is_transposed(d->plan, SIDE_ROWS)),
        ir_index(b, tensor_is_transposed(d->plan, SIDE_COLUMNS)),
        p.sums,
    };
    int count = 6;
    for (int i = 0; i < (p.row_words ? SLICE_WORDS : 1); i++)
        args[count++] =
            p.row_words ? p.row_words[i] : describe_slice(c, SIDE_ROWS, p.line, p.row_slice);
    args[count++] = describe_slice(c, SIDE_COLUMNS, p.line, p.column_slice);
    args[count++] = p.keeps ? p.keeps : ir_int(b, SCALAR_U32, 1);
    ir_intrinsic(b, p.row_words ? INTRINSIC_MMA_FROM_WORDS : INTRINSIC_MMA, TYPE(VOID), args,
                 count);
}

static void wait_for_groups(const Consumer *c, int still_in_flight)
{
    ir_call(c->d->b, MMA_WAIT, VOID, ir_index(c->d->b, still_in_flight));
}

// A slot is freed a step late, so that the next instructions are queued before any wait. A ring of
// one slot has no next to go on to.
static bool frees_late(const Consumer *c)
{
    const Operand *operands = c->d->plan->operands;
    return operands[SIDE_ROWS].fifo_depth > 1 && operands[SIDE_COLUMNS].fifo_depth > 1;
}

// Frees the slot before the cursor's, if any of `steps_done` has used it.
static void free_previous(const Consumer *c, IrValue *steps_done)
{
    if (!frees_late(c))
        return;
    ir_begin_if(c->d->b, ir_binary_int(c->d->b, OP_GT, steps_done, 0));
    cursor_release(c->d, &c->cursor, true);
    ir_end(c->d->b);
}

// Closes the loop over the steps, and waits for all that it started.
static void end_steps(Consumer *c)
{
    if (!frees_late(c)) {
        wait_for_groups(c, 0);
        cursor_release(c->d, &c->cursor, false);
    }
    consumer_end_steps(c);
    wait_for_groups(c, 0);
    free_previous(c, c->fragment.work.step_count);
}

static void sum_plainly(Consumer *c)
{
    const Design *d = c->d;
    IrValue *step = consumer_begin_steps(c);
    ir_call(d->b, MMA_FENCE, VOID);
    for (int line = 0; line < tensor_step_lines(d->plan); line++)
        for (int slice = 0; slice < c->slices; slice++)
            multiply(c, (Product){c->fragment.sums, line, slice, .column_slice = slice});
    ir_call(d->b, MMA_COMMIT, VOID);
    wait_for_groups(c, 1);
    free_previous(c, step);
    end_steps(c);
    ir_call(d->b, MMA_COLLECT, VOID, ir_index(d->b, c->cell_count), c->fragment.sums);
}

typedef struct {
    IrValue *highs, *crosses;
    int line;
    IrValue *pending; // lines in `highs`
} SplitLine;

// The high products are a group of their own, so that they can move to the sums while the tensor
// cores go on with the cross products. `terms` is NULL if the rows are in shared memory.
static void multiply_split(const Consumer *c, const SplitLine *s, const RowTerms *terms)
{
    IrBuilder *b = c->d->b;
    ir_call(b, MMA_FENCE, VOID);
    for (int i = 0; i < c->slices; i++)
        multiply(c, (Product){s->highs, s->line, i, i, terms ? terms[i].high : NULL,
                              i ? NULL : s->pending});
    ir_call(b, MMA_COMMIT, VOID);
    for (int i = 0; i < c->slices; i++) {
        multiply(c, (Product){s->crosses, s->line, i, LOW_SLICE + i,
                              .row_words = terms ? terms[i].high : NULL});
        multiply(c, (Product){s->crosses, s->line, LOW_SLICE + i, i,
                              .row_words = terms ? terms[i].low : NULL});
    }
    ir_call(b, MMA_COMMIT, VOID);
}

// A warpgroup has no registers to split a line while its last is multiplied. So the warpgroups take
// turns at the tensor cores, and each splits during the others' turns.
static void signal_turn(const Consumer *c, Intrinsic intrinsic, int groups_on)
{
    const Design *d = c->d;
    if (tensor_consumers(d->plan) == 1)
        return;
    IrValue *group =
        design_plus(d, design_digit(d, c->fragment.warp, GROUP_THREADS / WARP_LANES, 0), groups_on);
    IrValue *args[] = {design_plus(d, design_digit(d, group, 1, tensor_consumers(d->plan)), 1),
                       ir_int(d->b, SCALAR_U32, 2 * (int64_t)GROUP_THREADS)};
    ir_intrinsic(d->b, intrinsic, TYPE(VOID), args, 2);
}

// The last warpgroup gives the first its first turn, and the first takes up its last signal.
static void signal_turn_from(const Consumer *c, int group, Intrinsic intrinsic, int groups_on)
{
    IrValue *own = design_digit(c->d, c->fragment.warp, GROUP_THREADS / WARP_LANES, 0);
    ir_begin_if(c->d->b, ir_binary_int(c->d->b, OP_EQ, own, group));
    signal_turn(c, intrinsic, groups_on);
    ir_end(c->d->b);
}

void sum_begin_turns(const Consumer *c)
{
    signal_turn_from(c, tensor_consumers(c->d->plan) - 1, INTRINSIC_TEAM_ARRIVE, 1);
}

void sum_end_turns(const Consumer *c)
{
    signal_turn_from(c, 0, INTRINSIC_TEAM_WAIT, 0);
}

static void multiply_raw(const Consumer *c, const SplitLine *s)
{
    wait_for_groups(c, 0);
    RowTerms terms[LOW_SLICE];
    raw_split(c, s->line, (IrValue *[]){c->fragment.sums, s->highs, s->crosses, NULL}, terms);
    signal_turn(c, INTRINSIC_TEAM_WAIT, 0);
    multiply_split(c, s, terms);
    signal_turn(c, INTRINSIC_TEAM_ARRIVE, 1);
}

static void sum_split(Consumer *c)
{
    const Design *d = c->d;
    IrBuilder *b = d->b;
    SplitLine s = {.highs = consumer_new_cells(d, "highs", c->cell_count)};
    s.crosses = consumer_new_cells(d, "crosses", c->cell_count);
    int lines = tensor_step_lines(d->plan);
    bool is_raw = tensor_is_raw(d->plan, SIDE_ROWS);
    IrValue *line_count = design_times(d, c->fragment.work.step_count, lines);

    IrValue *step = consumer_begin_steps(c);
    for (s.line = 0; s.line < lines; s.line++) {
        IrValue *done = design_plus(d, design_times(d, step, lines), s.line);
        s.pending = design_digit(d, done, 1, SPLIT_PROMOTION_LINES);
        if (is_raw)
            multiply_raw(c, &s);
        else
            multiply_split(c, &s, NULL);
        wait_for_groups(c, 1);
        if (s.line == 0)
            free_previous(c, step);

        ir_begin_if(b, ir_binary(b, OP_OR,
                                 ir_binary_int(b, OP_EQ, s.pending, SPLIT_PROMOTION_LINES - 1),
                                 ir_binary(b, OP_EQ, design_plus(d, done, 1), line_count)));
        add_accumulators(c, c->fragment.sums, s.highs, 1);
        ir_end(b);
    }
    end_steps(c);
    add_accumulators(c, c->fragment.sums, s.crosses, SPLIT_LOW_UNIT);
}

void sum_in_groups(Consumer *c)
{
    if (c->d->plan->format->is_split)
        sum_split(c);
    else
        sum_plainly(c);
}
