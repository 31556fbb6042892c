// Sums by mma.sync: a warp loads both operands into registers, and multiplies a group of columns at
// a time.

#include "lower/tensor/consumer.h"

enum { COLUMN_WORDS = 2, GROUPS_IN_FLIGHT = 4 };

static IrValue *lane_digit(const Design *d, int unit, int count)
{
    return design_digit(d, design_u32(d, ir_thread_id(d->b)), unit, count);
}

static int group_count(const Consumer *c)
{
    return c->cell_count / FRAGMENT_CELLS;
}

static IrValue *group_sums(const Consumer *c, int group)
{
    IrValue *sums = c->fragment.sums;
    int64_t offset = (int64_t)group * FRAGMENT_CELLS * type_bytes(sums->type);
    return ir_view(c->d->b, sums, ir_index(c->d->b, offset), sums->type);
}

// f64

// The lane 4 g + q takes chunks 2 q and 2 q + 1, and in the upper half of a quad the second first.
// The instruction would have the elements in another order, but it is the same for both operands,
// and these loads meet no bank conflict whichever way an operand lies.
static void load_f64_quarter(const Consumer *c, Side side, int line, IrValue *row, int rows_on,
                             IrValue *elements[4])
{
    const Design *d = c->d;
    IrValue *chunk =
        ir_add(d->b, design_times(d, lane_digit(d, 1, QUAD_LANES), 2), lane_digit(d, 2, 2));
    for (int i = 0; i < 4; i += 2)
        cursor_load_pair(d, &c->cursor, side, line,
                         (LinePlace){row, design_times(d, chunk, 2), rows_on, i}, &elements[i]);
}

static void multiply_f64(const Consumer *c, int line)
{
    const Design *d = c->d;
    IrValue *args[13], *column = lane_digit(d, QUAD_LANES, FRAGMENT_COLUMNS);
    load_f64_quarter(c, SIDE_ROWS, line, c->fragment.row, 0, &args[1]);
    load_f64_quarter(c, SIDE_ROWS, line, c->fragment.row, FRAGMENT_ROWS / 2, &args[5]);
    for (int group = 0; group < group_count(c); group++) {
        args[0] = group_sums(c, group);
        load_f64_quarter(c, SIDE_COLUMNS, line, column, group * FRAGMENT_COLUMNS, &args[9]);
        ir_intrinsic(d->b, INTRINSIC_MMA_F64, TYPE(VOID), args, COUNT_OF(args));
    }
}

// Narrower elements

// Each lane names a chunk, `rows_on` rows after `row`.
static void load_words(const Consumer *c, Side side, int line, IrValue *row, int rows_on,
                       IrValue *chunk, IrValue *words[4])
{
    const Design *d = c->d;
    IrValue *address = ir_add(d->b, cursor_address(d, &c->cursor, side, line),
                              design_times(d, ring_swizzle(d, row, chunk), CHUNK_BYTES));
    IrValue *loaded = ir_named(ir_alloc(d->b, SPACE_PRIVATE, TYPE(U32), 4, 4), "words");
    ir_call(d->b, LOAD_WORDS, VOID, loaded, design_plus(d, address, (int64_t)rows_on * LINE_BYTES));
    for (int i = 0; i < 4; i++)
        words[i] = ir_load(d->b, loaded, ir_index(d->b, i));
}

static void load_rows(const Consumer *c, int line, int slice, IrValue *words[SLICE_WORDS])
{
    const Design *d = c->d;
    IrValue *row = ir_add(d->b, design_times(d, c->fragment.warp, FRAGMENT_ROWS),
                          lane_digit(d, 1, FRAGMENT_ROWS));
    load_words(c, SIDE_ROWS, line, row, 0,
               design_plus(d, lane_digit(d, FRAGMENT_ROWS, 2), 2 * (int64_t)slice), words);
}

// Two slices of a group, from an even one on.
static void load_columns(const Consumer *c, int line, int slice, int group,
                         IrValue *words[2 * COLUMN_WORDS])
{
    const Design *d = c->d;
    load_words(c, SIDE_COLUMNS, line, lane_digit(d, 1, FRAGMENT_COLUMNS), group * FRAGMENT_COLUMNS,
               design_plus(d, lane_digit(d, FRAGMENT_COLUMNS, 4), 2 * (int64_t)slice), words);
}

static void multiply(const Design *d, IrValue *sums, IrValue *const *rows, IrValue *const *columns)
{
    ir_call(d->b, WARP_MMA, VOID, ir_index(d->b, design_core_scalar(d, SIDE_ROWS)),
            ir_index(d->b, design_core_scalar(d, SIDE_COLUMNS)), sums, rows[0], rows[1], rows[2],
            rows[3], columns[0], columns[1]);
}

static void multiply_plainly(const Consumer *c, int line)
{
    for (int first = 0; first < c->slices; first += 2) {
        int count = c->slices > 1 ? 2 : 1;
        IrValue *rows[2][SLICE_WORDS], *columns[2][COLUMN_WORDS];
        for (int i = 0; i < count; i++)
            load_rows(c, line, first + i, rows[i]);
        for (int group = 0; group < group_count(c); group++) {
            load_columns(c, line, first, group, (IrValue **)columns);
            for (int i = 0; i < count; i++)
                multiply(c->d, group_sums(c, group), rows[i], columns[i]);
        }
    }
}

// A line's products start from zero and join the sums at once, so one set of accumulators serves.
static void multiply_split_group(const Consumer *c, int line, const RowTerms *rows, int group)
{
    const Design *d = c->d;
    IrValue *high[2][COLUMN_WORDS], *low[2][COLUMN_WORDS];
    load_columns(c, line, 0, group, (IrValue **)high);
    load_columns(c, line, LOW_SLICE, group, (IrValue **)low);
    IrValue *highs = consumer_new_cells(d, "highs", FRAGMENT_CELLS);
    IrValue *crosses = consumer_new_cells(d, "crosses", FRAGMENT_CELLS);
    for (int slice = 0; slice < c->slices; slice++) {
        multiply(d, crosses, rows[slice].high, low[slice]);
        multiply(d, highs, rows[slice].high, high[slice]);
        multiply(d, crosses, rows[slice].low, high[slice]);
    }
    consumer_add_cells(d, highs, crosses, FRAGMENT_CELLS, SPLIT_LOW_UNIT);
    consumer_add_cells(d, group_sums(c, group), highs, FRAGMENT_CELLS, 1);
}

static void multiply_split(const Consumer *c, int line)
{
    RowTerms rows[LOW_SLICE];
    if (tensor_is_raw(c->d->plan, SIDE_ROWS))
        raw_split(c, line, (IrValue *[]){c->fragment.sums, NULL}, rows);
    else
        for (int slice = 0; slice < c->slices; slice++) {
            load_rows(c, line, slice, rows[slice].high);
            load_rows(c, line, LOW_SLICE + slice, rows[slice].low);
        }
    for (int group = 0; group < group_count(c); group++) {
        // Or else the assembler would load every group first, and spill.
        if (group && group % GROUPS_IN_FLIGHT == 0)
            ir_call(c->d->b, WARP_SYNC, VOID);
        multiply_split_group(c, line, rows, group);
    }
}

void sum_in_warps(Consumer *c)
{
    const CoreFormat *format = c->d->plan->format;
    consumer_begin_steps(c);
    for (int line = 0; line < tensor_step_lines(c->d->plan); line++)
        if (format->is_split)
            multiply_split(c, line);
        else if (format->operand == SCALAR_F64)
            multiply_f64(c, line);
        else
            multiply_plainly(c, line);
    ir_call(c->d->b, WARP_SYNC, VOID);
    cursor_release(c->d, &c->cursor, false);
    consumer_end_steps(c);
}
