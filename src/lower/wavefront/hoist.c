// Works out what is hoisted from the cells. What follows the rows and is common to a block's planes
// is worked out once by the block, into a table in shared memory.

#include "lower/wavefront/array.h"

enum { WIDE_LOAD_ROWS = 4 };

static int symbol_row_groups(const Array *a)
{
    return (a->plan->lane_rows + WIDE_LOAD_ROWS - 1) / WIDE_LOAD_ROWS;
}

static bool has_table(const Array *a, const Hoist *hoist)
{
    return hoist->frequency == PER_SYMBOL ||
           (hoist->frequency == PER_ROW && hoist->is_common && a->plan->arrays > 1);
}

// A table is [row][lane], or for symbols [symbol][row / 4][lane][row % 4]: whatever their symbols,
// the lanes of a wide load then fall in different banks.
static IrValue *table_index(const Array *a, IrValue *symbol, IrValue *lane, IrValue *row)
{
    IrBuilder *b = a->b;
    if (!symbol)
        return ir_add(b, ir_binary_int(b, OP_MUL, row, a->plan->lanes), lane);
    IrValue *width = ir_index(b, WIDE_LOAD_ROWS);
    IrValue *group = ir_add(b, ir_binary_int(b, OP_MUL, symbol, symbol_row_groups(a)),
                            ir_quotient(b, row, width));
    IrValue *load = ir_add(b, ir_binary_int(b, OP_MUL, group, a->plan->lanes), lane);
    return ir_add(b, ir_mul(b, load, width), ir_residue(b, row, width));
}

IrValue **hoist_new_tables(const Array *a)
{
    IrValue **tables = job_array(a->l->job, IrValue *, a->work->hoists.count);
    for (int i = 0; i < a->work->hoists.count; i++) {
        const Hoist *hoist = &a->work->hoists.items[i];
        int rows = hoist->symbol ? MAX_SYMBOLS * symbol_row_groups(a) * WIDE_LOAD_ROWS
                                 : a->plan->lane_rows;
        if (has_table(a, hoist))
            tables[i] = ir_named(ir_alloc(a->b, SPACE_SHARED, hoist->value->type,
                                          (int64_t)rows * a->plan->lanes, 16),
                                 "table");
    }
    return tables;
}

void hoist_for_planes(Array *a)
{
    for (int half = 0; half < a->half_count; half++) {
        Half *h = &a->halves[half];
        for (int row = 0; row < a->plan->lane_rows; row++)
            h->hoists[row] = job_array(a->l->job, IrValue *, a->work->hoists.count);
        array_bind_half(a, half, 0);
        for (int i = 0; i < a->work->hoists.count; i++)
            if (a->work->hoists.items[i].frequency == PER_PLANE)
                h->hoists[0][i] = array_evaluate(a, a->work->hoists.items[i].value, true);
    }
}

static void fill_symbols(const Array *a, const Hoist *hoist, IrValue *table, IrValue *lane,
                         IrValue *row)
{
    IrBuilder *b = a->b;
    IrValue *count = ir_binary_int(b, OP_MIN, lower_expr(a->l, hoist->symbol_count), MAX_SYMBOLS);
    IrValue *symbol = ir_begin_for(b, "symbol", ir_index(b, 0), count, ir_index(b, 1));
    lower_bind(a->l, hoist->symbol, ir_convert(b, hoist->symbol->type.scalar, symbol));
    ir_store(b, table, table_index(a, symbol, lane, row), array_evaluate(a, hoist->value, true));
    ir_end(b);
}

static void fill_tables(const Array *a)
{
    IrBuilder *b = a->b;
    const WavefrontPlan *plan = a->plan;
    ir_barrier(b);
    IrValue *strip_row =
        ir_begin_for(b, "strip_row", ir_thread_id(b), ir_index(b, wavefront_strip_rows(plan)),
                     ir_index(b, (int64_t)plan->arrays * plan->lanes));
    strip_row->count = 1;
    IrValue *lane = ir_quotient(b, strip_row, ir_index(b, plan->lane_rows));
    IrValue *row = ir_residue(b, strip_row, ir_index(b, plan->lane_rows));
    IrValue *top = array_plus(a, ir_binary_int(b, OP_MUL, a->strip, wavefront_strip_rows(plan)), 1);
    IrValue *last = array_plus(a, a->halves[0].rows, -1);
    lower_bind(a->l, a->plane->coordinates[a->work->rows_axis],
               ir_binary(b, OP_MIN, ir_add(b, top, strip_row), last));
    for (int i = 0; i < a->work->hoists.count; i++) {
        const Hoist *hoist = &a->work->hoists.items[i];
        if (hoist->symbol)
            fill_symbols(a, hoist, a->tables[i], lane, row);
        else if (a->tables[i])
            ir_store(b, a->tables[i], table_index(a, NULL, lane, row),
                     array_evaluate(a, hoist->value, true));
    }
    ir_end(b);
    ir_barrier(b);
}

static bool has_tables(const Array *a)
{
    for (int i = 0; i < a->work->hoists.count; i++)
        if (a->tables[i])
            return true;
    return false;
}

void hoist_for_strip(Array *a)
{
    IrBuilder *b = a->b;
    if (has_tables(a))
        fill_tables(a);
    for (int half = 0; half < a->half_count; half++)
        for (int row = 0; row < a->plan->lane_rows; row++) {
            array_bind_half(a, half, 0);
            IrValue *last = array_plus(a, a->halves[half].rows, -1);
            lower_bind(a->l, a->plane->coordinates[a->work->rows_axis],
                       ir_binary(b, OP_MIN, array_plus(a, a->first_row, row), last));
            for (int i = 0; i < a->work->hoists.count; i++) {
                const Hoist *hoist = &a->work->hoists.items[i];
                if (hoist->frequency != PER_ROW)
                    continue;
                a->halves[half].hoists[row][i] =
                    half && hoist->is_common ? a->halves[0].hoists[row][i]
                    : a->tables[i]
                        ? ir_load(b, a->tables[i], table_index(a, NULL, a->lane, ir_index(b, row)))
                        : array_evaluate(a, hoist->value, true);
            }
        }
}

static void look_up(const Array *a, const Half *h, int number)
{
    IrBuilder *b = a->b;
    IrValue *symbol =
        ir_convert(b, SCALAR_INDEX, h->hoists[0][a->work->hoists.items[number].symbol_hoist]);
    for (int first = 0; first < a->plan->lane_rows; first += WIDE_LOAD_ROWS) {
        IrValue *loaded =
            ir_load_lanes(b, a->tables[number], table_index(a, symbol, a->lane, ir_index(b, first)),
                          WIDE_LOAD_ROWS, 16);
        for (int row = first; row < first + WIDE_LOAD_ROWS && row < a->plan->lane_rows; row++)
            h->hoists[row][number] = ir_lane_at(b, loaded, row - first);
    }
}

void hoist_for_step(Array *a, IrValue *column, bool is_careful)
{
    for (int half = 0; half < a->half_count; half++) {
        const Half *h = &a->halves[half];
        array_bind_half(a, half, 0);
        lower_bind(a->l, a->plane->coordinates[!a->work->rows_axis], column);
        for (int i = 0; i < a->work->hoists.count; i++) {
            const Hoist *hoist = &a->work->hoists.items[i];
            if (hoist->frequency == PER_STEP)
                h->hoists[0][i] = array_evaluate(a, hoist->value, is_careful || hoist->is_guarded);
            else if (hoist->frequency == PER_SYMBOL)
                look_up(a, h, i);
        }
    }
}
