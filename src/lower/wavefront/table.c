// A block's table of what follows the row and one symbol of the step: in alignment's terms, a
// query profile. It is laid out [slot][row / 4][lane][row % 4], so that one wide load serves four
// rows, and the lanes fall in different banks whatever their symbols.
//
// A small declared alphabet has a slot for each symbol. Any other byte is an open alphabet: the
// block looks at which symbols its planes really have, and gives those slots. If they are too many,
// each array uses one slot of its own, and fills it again at every step.

#include "lower/wavefront/array.h"

enum { BYTE_VALUES = 256 };

static const Hoist *table_hoist(const Array *a)
{
    return &a->work->hoists.items[a->work->table.number];
}

static bool holds_halves(const Array *a)
{
    return a->is_narrow && a->work->table.is_addend;
}

static IrValue *entry_index(const Array *a, IrValue *slot, IrValue *lane, IrValue *row)
{
    IrBuilder *b = a->b;
    IrValue *width = ir_index(b, WIDE_LOAD_ROWS);
    IrValue *group = ir_add(b, ir_binary_int(b, OP_MUL, slot, wavefront_row_groups(a->plan)),
                            ir_quotient(b, row, width));
    IrValue *load = ir_add(b, ir_binary_int(b, OP_MUL, group, a->plan->lanes), lane);
    return ir_add(b, ir_mul(b, load, width), ir_residue(b, row, width));
}

void table_new(Array *a)
{
    IrBuilder *b = a->b;
    int64_t slot_entries = (int64_t)wavefront_row_groups(a->plan) * WIDE_LOAD_ROWS * a->plan->lanes;
    a->table.entries = ir_named(ir_alloc(b, SPACE_SHARED, table_hoist(a)->value->type,
                                         a->plan->table_slots * slot_entries, 16),
                                "table");
    if (a->work->table.symbol_count)
        return;
    a->table.slots = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), BYTE_VALUES, 4), "slots");
    a->table.symbols = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U8), BYTE_VALUES, 4), "symbols");
    a->table.tally = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), 1, 4), "tally");
}

static IrValue *begin_each_byte(const Array *a)
{
    return ir_begin_for(a->b, "byte", ir_thread_id(a->b), ir_index(a->b, BYTE_VALUES),
                        ir_index(a->b, (int64_t)a->plan->arrays * a->plan->lanes));
}

static void mark_symbols(const Array *a, int half)
{
    IrBuilder *b = a->b;
    array_bind_half(a, half, 0);
    IrValue *column = ir_begin_for(b, "column", array_plus(a, a->lane, 1), a->halves[half].columns,
                                   ir_index(b, a->plan->lanes));
    lower_bind(a->l, a->plane->coordinates[!a->work->rows_axis], column);
    IrValue *symbol =
        lower_carefully(a->l, a->work->hoists.items[a->work->table.symbol_number].value);
    ir_atomic(b, OP_OR, a->table.slots, ir_convert(b, SCALAR_U8, symbol), ir_int(b, SCALAR_U32, 1));
    ir_end(b);
}

// Which slot a symbol gets varies from call to call; what is read from it does not.
void table_find_alphabet(Array *a)
{
    IrBuilder *b = a->b;
    Table *table = &a->table;
    if (a->work->table.symbol_count) {
        table->slot_count = ir_binary_int(b, OP_MIN, lower_expr(a->l, a->work->table.symbol_count),
                                          a->plan->table_slots);
        return;
    }
    IrValue *zero = ir_int(b, SCALAR_U32, 0);
    ir_barrier(b);
    IrValue *byte = begin_each_byte(a);
    ir_store(b, table->slots, byte, zero);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, byte, 0));
    ir_set(b, table->tally, zero);
    ir_end(b);
    ir_end(b);
    ir_barrier(b);
    for (int half = 0; half < a->half_count; half++)
        mark_symbols(a, half);
    ir_barrier(b);

    byte = begin_each_byte(a);
    ir_begin_if(b, ir_binary_int(b, OP_NE, ir_load(b, table->slots, byte), 0));
    IrValue *slot = ir_atomic(b, OP_ADD, table->tally, ir_index(b, 0), ir_int(b, SCALAR_U32, 1));
    ir_store(b, table->slots, byte, slot);
    ir_store(b, table->symbols, slot, ir_convert(b, SCALAR_U8, byte));
    ir_end(b);
    ir_end(b);
    ir_barrier(b);
    IrValue *count = ir_convert(b, SCALAR_INDEX, ir_get(b, table->tally));
    table->is_crowded = ir_binary_int(b, OP_GT, count, a->plan->table_slots);
    table->slot_count = ir_select(b, table->is_crowded, ir_index(b, 0), count);
}

static void fill_entry(const Array *a, IrValue *slot, IrValue *symbol, IrValue *lane, IrValue *row)
{
    const Var *var = a->work->table.symbol;
    lower_bind(a->l, var, ir_convert(a->b, var->type.scalar, symbol));
    IrValue *entry = lower_carefully(a->l, table_hoist(a)->value);
    if (holds_halves(a))
        entry =
            ir_binary_int(a->b, OP_AND, array_plus(a, entry, a->work->table.offset), UINT16_MAX);
    ir_store(a->b, a->table.entries, entry_index(a, slot, lane, row), entry);
}

void table_fill_row(const Array *a, IrValue *lane, IrValue *row)
{
    IrBuilder *b = a->b;
    IrValue *slot = ir_begin_for(b, "slot", ir_index(b, 0), a->table.slot_count, ir_index(b, 1));
    fill_entry(a, slot, a->table.symbols ? ir_load(b, a->table.symbols, slot) : slot, lane, row);
    ir_end(b);
}

static IrValue *find_open_slot(const Array *a, int half, IrValue *symbol, bool is_steady)
{
    IrBuilder *b = a->b;
    IrValue *slot =
        ir_convert(b, SCALAR_INDEX, ir_load(b, a->table.slots, ir_convert(b, SCALAR_U8, symbol)));
    if (is_steady)
        return slot;

    IrValue *own = array_plus(a, ir_binary_int(b, OP_MUL, a->array, a->half_count), half);
    ir_begin_if(b, a->table.is_crowded);
    IrValue *row =
        ir_begin_for(b, "row", ir_index(b, 0), ir_index(b, a->plan->lane_rows), ir_index(b, 1));
    row->count = 1;
    hoist_bind_shared_row(a, row);
    fill_entry(a, own, symbol, a->lane, row);
    ir_end(b);
    ir_end(b);
    return ir_select(b, a->table.is_crowded, own, slot);
}

static IrValue *value_of_entry(const Array *a, IrValue *entry)
{
    if (!holds_halves(a))
        return entry;
    IrValue *half = ir_convert(a->b, SCALAR_I16, array_plus(a, entry, -a->work->table.offset));
    return ir_convert(a->b, entry->type.scalar, half);
}

void table_look_up(const Array *a, int half, bool is_steady)
{
    IrBuilder *b = a->b;
    const Half *h = &a->halves[half];
    IrValue *symbol = h->hoists[0][a->work->table.symbol_number];
    IrValue *slot = a->table.slots ? find_open_slot(a, half, symbol, is_steady)
                                   : ir_convert(b, SCALAR_INDEX, symbol);
    for (int first = 0; first < a->plan->lane_rows; first += WIDE_LOAD_ROWS) {
        IrValue *loaded =
            ir_load_lanes(b, a->table.entries, entry_index(a, slot, a->lane, ir_index(b, first)),
                          WIDE_LOAD_ROWS, 16);
        for (int row = first; row < first + WIDE_LOAD_ROWS && row < a->plan->lane_rows; row++) {
            h->entries[row] = ir_lane_at(b, loaded, row - first);
            h->hoists[row][a->work->table.number] = value_of_entry(a, h->entries[row]);
        }
    }
}
