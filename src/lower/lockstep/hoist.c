// Works out what is hoisted from a group's cells, lane by lane unless it is common to them.

#include "lower/lockstep/group.h"

static const Hoist *hoist_at(const Group *g, int number)
{
    return &g->work->hoists.items[number];
}

static void work_out(Group *g, int number, IrValue *index)
{
    group_begin_lanes(g, hoist_at(g, number)->is_common, false);
    group_set(g, g->hoists[number], index, lower_carefully(g->l, hoist_at(g, number)->value));
    ir_end(g->b);
}

static void bind_kept(const Group *g, int number, IrValue *index)
{
    const Var *placeholder = hoist_at(g, number)->placeholder;
    lower_bind(g->l, placeholder,
               ir_convert(g->b, placeholder->type.scalar, group_get(g, g->hoists[number], index)));
}

static IrValue *count_symbols(const Group *g, const Expr *count)
{
    return ir_binary_int(g->b, OP_MIN, lower_expr(g->l, count), MAX_SYMBOLS);
}

static void fill_pairs(Group *g)
{
    IrBuilder *b = g->b;
    const SymbolTable *table = &g->work->table;
    Type type = g->hoists[table->number].buffer->type;
    g->pairs =
        ir_named(ir_alloc(b, SPACE_PRIVATE, type, (int64_t)MAX_SYMBOLS * MAX_SYMBOLS, 0), "pairs");
    for (int i = 0; i < g->work->hoists.count; i++)
        if (hoist_at(g, i)->frequency == PER_PLANE && hoist_at(g, i)->is_common)
            bind_kept(g, i, ir_index(b, 0));

    IrValue *of_step =
        ir_begin_for(b, "of_step", ir_index(b, 0), ir_index(b, MAX_SYMBOLS), ir_index(b, 1));
    IrValue *of_row =
        ir_begin_for(b, "of_row", ir_index(b, 0), ir_index(b, MAX_SYMBOLS), ir_index(b, 1));
    const Var *row_symbol = hoist_at(g, g->plan->row_symbol)->placeholder;
    lower_bind(g->l, table->symbol, ir_convert(b, table->symbol->type.scalar, of_step));
    lower_bind(g->l, row_symbol, ir_convert(b, row_symbol->type.scalar, of_row));
    ir_store(b, g->pairs, ir_add(b, ir_binary_int(b, OP_MUL, of_step, MAX_SYMBOLS), of_row),
             ir_convert(b, type.scalar, lower_carefully(g->l, hoist_at(g, table->number)->value)));
    ir_end(b);
    ir_end(b);
}

static Lanes place_hoist(const Group *g, int number)
{
    IrBuilder *b = g->b;
    const Hoist *hoist = hoist_at(g, number);
    Scalar scalar = group_hoist_scalar(g->plan, g->is_narrow, hoist);
    int rows = g->plan->strip_rows, width = hoist->is_common ? 1 : g->plan->width;
    switch (hoist->frequency) {
    case PER_PLANE: return group_new_lanes(g, "of_plane", scalar, 1, hoist->is_common);
    case PER_ROW: return group_new_lanes(g, "of_row", scalar, rows, hoist->is_common);
    case PER_SYMBOL: return group_new_lanes(g, "table", scalar, (int64_t)MAX_SYMBOLS * rows, false);
    default: {
        IrValue *start = ir_mul(b, ir_block_id(b), g->workspace->column_count);
        return (Lanes){
            ir_view(b, g->workspace->step_hoists[g->is_narrow][number],
                    ir_binary_int(b, OP_MUL, start, (int64_t)width * scalars[scalar].bytes),
                    type_of(scalar, 1)),
            width};
    }
    }
}

void group_hoist(Group *g)
{
    IrBuilder *b = g->b;
    g->hoists = job_array(g->l->job, Lanes, g->work->hoists.count);
    for (int i = 0; i < g->work->hoists.count; i++) {
        g->hoists[i] = place_hoist(g, i);
        if (hoist_at(g, i)->frequency == PER_PLANE)
            work_out(g, i, ir_index(b, 0));
    }
    IrValue *column = ir_begin_for(b, "column", ir_index(b, 1), g->most_columns, ir_index(b, 1));
    lower_bind(g->l, g->plane->coordinates[!g->work->rows_axis], column);
    for (int i = 0; i < g->work->hoists.count; i++)
        if (hoist_at(g, i)->frequency == PER_STEP)
            work_out(g, i, column);
    ir_end(b);
    if (g->work->table.symbol)
        fill_pairs(g);
}

static IrValue *view_at(const Group *g, IrValue *buffer, IrValue *element)
{
    return ir_view(g->b, buffer, ir_binary_int(g->b, OP_MUL, element, type_bytes(buffer->type)),
                   buffer->type);
}

// For each symbol of the steps, the entries of one row in all lanes are a permutation of that
// symbol's pairs.
static void fill_table_row(Group *g, IrValue *row)
{
    IrBuilder *b = g->b;
    Lanes table = g->hoists[g->work->table.number];
    Lanes picks = group_new_lanes(
        g, "picks", type_bytes(table.buffer->type) == 2 ? SCALAR_U16 : SCALAR_U32, 1, false);
    group_begin_lanes(g, false, true);
    group_set_at(g, picks, 0, group_get(g, g->hoists[g->plan->row_symbol], row));
    ir_end(b);

    IrValue *symbol = ir_begin_for(b, "symbol", ir_index(b, 0),
                                   count_symbols(g, g->work->table.symbol_count), ir_index(b, 1));
    IrValue *entries = ir_add(b, ir_binary_int(b, OP_MUL, symbol, g->plan->strip_rows), row);
    for (int lane = 0; lane < table.width; lane += MAX_SYMBOLS)
        ir_call(
            b, PERMUTE, VOID,
            view_at(g, table.buffer,
                    ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, entries, table.width), lane)),
            view_at(g, g->pairs, ir_binary_int(b, OP_MUL, symbol, MAX_SYMBOLS)),
            view_at(g, picks.buffer, ir_index(b, lane)));
    ir_end(b);
}

void group_hoist_rows(Group *g, IrValue *first_row)
{
    IrBuilder *b = g->b;
    IrValue *row =
        ir_begin_for(b, "row", ir_index(b, 0), ir_index(b, g->plan->strip_rows), ir_index(b, 1));
    row->count = 1;
    lower_bind(g->l, g->plane->coordinates[g->work->rows_axis], ir_add(b, first_row, row));
    for (int i = 0; i < g->work->hoists.count; i++)
        if (hoist_at(g, i)->frequency == PER_ROW)
            work_out(g, i, row);
    if (g->work->table.symbol)
        fill_table_row(g, row);
    ir_end(b);
}

// Where a cell finds a hoist, or NULL if it needs none.
static IrValue *kept_index(const Group *g, int number, int row, IrValue *column)
{
    IrBuilder *b = g->b;
    Frequency frequency = hoist_at(g, number)->frequency;
    if (frequency == PER_PLANE || !column)
        return frequency == PER_PLANE ? ir_index(b, 0) : NULL;
    if (frequency != PER_SYMBOL)
        return frequency == PER_STEP ? column : ir_index(b, row);
    IrValue *symbol =
        ir_convert(b, SCALAR_INDEX, group_get(g, g->hoists[g->work->table.symbol_number], column));
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, symbol, g->plan->strip_rows), row);
}

IrValue **group_read_common(const Group *g, IrValue *column)
{
    int count = g->work->hoists.count;
    IrValue **common = job_array(g->l->job, IrValue *, (size_t)g->plan->strip_rows * count);
    for (int row = 0; row < g->plan->strip_rows; row++)
        for (int i = 0; i < count; i++) {
            IrValue *index = kept_index(g, i, row, column);
            if (hoist_at(g, i)->frequency == PER_SYMBOL)
                common[row * count + i] = index;
            else if (index && g->hoists[i].width == 1)
                common[row * count + i] = row && hoist_at(g, i)->frequency != PER_ROW
                                              ? common[i]
                                              : group_get(g, g->hoists[i], index);
        }
    return common;
}

void group_bind_hoists(const Group *g, IrValue *const *common, int row, IrValue *column)
{
    for (int i = 0; i < g->work->hoists.count; i++) {
        const Var *placeholder = hoist_at(g, i)->placeholder;
        IrValue *value = common[row * g->work->hoists.count + i];
        bool is_entry = hoist_at(g, i)->frequency == PER_SYMBOL;
        IrValue *index = is_entry ? value : value ? NULL : kept_index(g, i, row, column);
        value = index ? group_get(g, g->hoists[i], index) : value;
        if (value)
            lower_bind(g->l, placeholder, ir_convert(g->b, placeholder->type.scalar, value));
    }
}
