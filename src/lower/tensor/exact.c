// The exact route: works out again, in f64 from the original operands, each sum of the split that
// is in doubt. The epilogue lists them, and a last launch goes through the list, a block taking
// one group of columns of one row. On usual data the list is empty or holds a few entries.

#include "lower/tensor/stages.h"

enum {
    EXACT_THREADS = 256,
    SHARES = EXACT_THREADS / FRAGMENT_COLUMNS, // threads to a sum
    BLOCKS_PER_PROCESSOR = 4,
    LOADS_IN_FLIGHT = 8,
    DOUBT_BITS = 2 * DOUBT_ROW_BITS,
};

// An entry is two words: the number of the quad's first row among all tiles' rows, and its bits.
// The order of the entries varies from call to call; what is computed from them does not.
void exact_note_doubts(const Design *d, const Fragment *fragment, IrValue *bits)
{
    IrBuilder *b = d->b;
    IrValue *lane = design_digit(d, design_u32(d, ir_thread_id(b)), 1, WARP_LANES);
    for (int distance = 1; distance < QUAD_LANES; distance *= 2)
        bits = ir_binary(b, OP_OR, bits,
                         ir_shuffle(b, bits, ir_binary_int(b, OP_XOR, lane, distance)));

    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary_int(b, OP_NE, bits, 0),
                             ir_binary_int(b, OP_EQ, design_digit(d, lane, 1, QUAD_LANES), 0)));
    IrValue *row = ir_add(b, design_times(d, fragment->warp, FRAGMENT_ROWS),
                          design_digit(d, lane, QUAD_LANES, 0));
    row = ir_add(b, row, design_times(d, fragment->tile, d->plan->operands[SIDE_ROWS].box));
    IrValue *entry = ir_atomic(b, OP_ADD, d->guard.counters, ir_index(b, COUNTER_DOUBTS),
                               ir_int(b, SCALAR_U32, 1));
    ir_store_lanes(b, d->guard.doubts, design_times(d, entry, 2),
                   ir_vector(b, (IrValue *[]){row, bits}, 2), 8);
    ir_end(b);
}

// The terms from `first` on, SHARES apart, of the bound cell's sum.
static IrValue *sum_share(const Design *d, IrValue *first)
{
    IrBuilder *b = d->b;
    IrValue *sum = ir_variable(b, "share", ir_float(b, SCALAR_F64, 0));
    IrValue *term = ir_begin_for(b, "term", design_u32(d, first), design_u32(d, d->depth),
                                 ir_int(b, SCALAR_U32, SHARES));
    term->count = LOADS_IN_FLIGHT;

    IrValue *extents[MAX_CONTRACTION_LOOPS] = {0};
    for (int i = 0; i < d->plan->loop_count; i++)
        extents[i] = d->boxes[SIDE_DEPTH][i] ? d->extents[i] : NULL;
    Point point = {0};
    design_unflatten(d, term, extents, d->plan->loop_count, point.at);
    design_bind(d, &point);

    IrValue *args[3];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        args[side] = ir_convert(b, SCALAR_F64, lower_expr(d->l, d->plan->operands[side].value));
    args[2] = ir_get(b, sum);
    ir_set(b, sum, ir_math(b, OP_FMA, args));
    ir_end(b);
    return ir_get(b, sum);
}

static void redo_group(const Design *d, IrValue *shares, IrValue *row, IrValue *bit)
{
    IrBuilder *b = d->b;
    IrValue *thread = ir_thread_id(b);
    int rows = d->plan->operands[SIDE_ROWS].box;
    row =
        ir_add(b, row, design_times(d, design_digit(d, bit, DOUBT_ROW_BITS, 0), FRAGMENT_ROWS / 2));
    IrValue *column =
        ir_add(b, design_times(d, design_digit(d, bit, 1, DOUBT_ROW_BITS), FRAGMENT_COLUMNS),
               design_u32(d, design_digit(d, thread, 1, FRAGMENT_COLUMNS)));
    Point cell = design_locate_tile(d, design_digit(d, row, rows, 0));
    cell = design_cell(d, d->boxes[SIDE_ROWS], cell, design_digit(d, row, 1, rows), 0);
    cell = design_cell(d, d->boxes[SIDE_COLUMNS], cell, column, 0);
    Point real = design_clamp(d, d->boxes[SIDE_COLUMNS], cell);
    design_bind(d, &real);

    ir_store(b, shares, thread, sum_share(d, design_digit(d, thread, FRAGMENT_COLUMNS, 0)));
    ir_barrier(b);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary_int(b, OP_LT, thread, FRAGMENT_COLUMNS),
                             design_has_cell(d, d->boxes[SIDE_COLUMNS], &cell)));
    IrValue *sum = ir_float(b, SCALAR_F64, 0);
    for (int64_t share = 0; share < SHARES; share++)
        sum = ir_add(b, sum, ir_load(b, shares, design_plus(d, thread, share * FRAGMENT_COLUMNS)));
    design_finish_cell(d, ir_convert(b, SCALAR_F32, sum));
    ir_end(b);
    ir_barrier(b);
}

void exact_launch(const Design *d)
{
    IrBuilder *b = d->b;
    // An odd count, so that the same bit of many entries does not fall to the same few blocks.
    IrValue *blocks = design_plus(d, design_times(d, d->l->processors, BLOCKS_PER_PROCESSOR), -1);
    lower_begin_launch(d->l, "exact", blocks,
                       (IrLaunch){.threads = EXACT_THREADS, .min_resident = 2});
    IrValue *shares = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(F64), EXACT_THREADS, 8), "shares");
    IrValue *entries =
        ir_convert(b, SCALAR_INDEX, ir_load(b, d->guard.counters, ir_index(b, COUNTER_DOUBTS)));
    IrValue *item = ir_begin_for(b, "item", ir_block_id(b), design_times(d, entries, DOUBT_BITS),
                                 ir_block_count(b));
    item->count = 1;

    IrValue *entry = ir_load_lanes(b, d->guard.doubts,
                                   design_times(d, design_digit(d, item, DOUBT_BITS, 0), 2), 2, 8);
    IrValue *bit = design_u32(d, design_digit(d, item, 1, DOUBT_BITS));
    IrValue *bits = ir_binary(b, OP_SHR, ir_lane(b, entry, ir_index(b, 1)), bit);
    ir_begin_if(b, ir_binary_int(b, OP_NE, ir_binary_int(b, OP_AND, bits, 1), 0));
    redo_group(d, shares, ir_lane(b, entry, ir_index(b, 0)), bit);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}
