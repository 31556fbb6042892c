// The exact route: works out again, in f64 from the original operands, each sum of the split that
// is in doubt. The epilogue lists them, and a last launch goes through the list, a block taking
// one group of columns of one row. On usual data the list is empty or holds a few entries.

#include "lower/tensor/stages.h"

enum {
    EXACT_THREADS = 1024,
    SHARES = EXACT_THREADS / FRAGMENT_COLUMNS, // threads to a sum
    EXACT_WARPS = EXACT_THREADS / WARP_LANES,
    LOADS_IN_FLIGHT = 4,
    DOUBT_BITS = 2 * DOUBT_ROW_BITS,
};

// An entry is two words: the number of the quad's first row among those of all the work, and its
// bits. The order of the entries varies from call to call; what is computed from them does not.
IrValue *exact_note_doubts(const Design *d, const Fragment *fragment, IrValue *bits)
{
    IrBuilder *b = d->b;
    bits = design_across_lanes(d, OP_OR, bits, 1, QUAD_LANES);

    ir_begin_if(
        b, ir_binary(b, OP_AND, ir_binary_int(b, OP_NE, bits, 0),
                     ir_binary_int(b, OP_EQ, design_digit(d, fragment->lane, 1, QUAD_LANES), 0)));
    IrValue *row = ir_add(b, fragment->row,
                          design_times(d, fragment->work.number, d->plan->operands[SIDE_ROWS].box));
    IrValue *entry = ir_atomic(b, OP_ADD, d->guard.counters, ir_index(b, COUNTER_DOUBTS),
                               ir_int(b, SCALAR_U32, 1));
    ir_store_lanes(b, d->guard.doubts, design_times(d, entry, 2),
                   ir_vector(b, (IrValue *[]){row, bits}, 2), 8);
    ir_end(b);
    return bits;
}

// The terms from `first` on, SHARES apart, of the work's sum for the bound cell.
static IrValue *sum_share(const Design *d, const Work *work, IrValue *first)
{
    IrBuilder *b = d->b;
    const int *boxes = d->boxes[SIDE_DEPTH];
    int box = tensor_box(d->plan, SIDE_DEPTH);
    IrValue *sum = ir_variable(b, "share", ir_float(b, SCALAR_F64, 0));
    IrValue *term =
        ir_begin_for(b, "term", design_u32(d, first), design_times(d, work->step_count, box),
                     ir_int(b, SCALAR_U32, SHARES));
    term->count = LOADS_IN_FLIGHT;

    Point corner = {0};
    design_locate_box(d, boxes, ir_add(b, work->first_step, design_digit(d, term, box, 0)),
                      &corner);
    Point cell = design_cell(d, boxes, corner, design_digit(d, term, 1, box), 0);
    IrValue *args[3];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        args[side] =
            ir_convert(b, SCALAR_F64, design_read(d, d->plan->operands[side].value, boxes, &cell));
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
    Work work = design_work(d, design_digit(d, row, rows, 0));
    Point cell = design_locate_tile(d, work.tile);
    cell = design_cell(d, d->boxes[SIDE_ROWS], cell, design_digit(d, row, 1, rows), 0);
    cell = design_cell(d, d->boxes[SIDE_COLUMNS], cell, column, 0);
    ir_begin_if(b, design_has_cell(d, d->boxes[SIDE_ROWS], &cell));
    Point real = design_clamp(d, d->boxes[SIDE_COLUMNS], cell);
    design_bind(d, &real);

    IrValue *share = sum_share(d, &work, design_digit(d, thread, FRAGMENT_COLUMNS, 0));
    ir_store(b, shares, thread,
             design_across_lanes(d, OP_ADD, share, FRAGMENT_COLUMNS, WARP_LANES));
    ir_barrier(b);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary_int(b, OP_LT, thread, FRAGMENT_COLUMNS),
                             design_has_cell(d, d->boxes[SIDE_COLUMNS], &cell)));
    IrValue *sum = ir_float(b, SCALAR_F64, 0);
    for (int64_t warp = 0; warp < EXACT_WARPS; warp++)
        sum = ir_add(b, sum, ir_load(b, shares, design_plus(d, thread, warp * WARP_LANES)));
    sum = ir_convert(b, SCALAR_F32, sum);
    stretch_finish_cell(d, &work, &cell, d->plan->shares_depth ? sum : design_mend(d, sum));
    ir_end(b);
    ir_barrier(b);
    ir_end(b);
}

void exact_launch(const Design *d)
{
    IrBuilder *b = d->b;
    // An odd count, so that the same bit of many entries does not fall to the same few blocks.
    IrValue *blocks = ir_binary_int(b, OP_OR, design_plus(d, d->l->processors, -1), 1);
    lower_begin_launch(d->l, "exact", blocks,
                       (IrLaunch){.threads = EXACT_THREADS, .min_resident = 1});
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
