// A strip's table, with entries for each symbol that the steps have.
//
// Where the lanes take the same symbol, a row's entries are a vector. Otherwise a lane's entries
// for all its rows lie together, so that it stages them in one move, and the cells' loop transposes
// them.

#include "lower/lockstep/group.h"

enum { BYTE_SYMBOLS = 256, OVERREAD_BYTES = 128 };

static const Hoist *table_hoist(const Group *g)
{
    return &g->work->hoists.items[g->work->table.number];
}

static Scalar entry_scalar(const Group *g)
{
    return group_hoist_scalar(g->plan, g->is_narrow, table_hoist(g));
}

static int count_possible_symbols(const Group *g)
{
    return g->work->table.symbol_count ? MAX_SYMBOLS : BYTE_SYMBOLS;
}

static IrValue *number_of(const Group *g, IrValue *symbol)
{
    return ir_convert(g->b, SCALAR_INDEX, ir_convert(g->b, SCALAR_U8, symbol));
}

// A lane's rows, padded to what one access can move.
static int run_length(const Group *g)
{
    int length = 1;
    while (length < g->plan->strip_rows)
        length *= 2;
    return length;
}

static Lanes new_runs(const Group *g, const char *name, int count, bool is_common)
{
    Lanes runs =
        group_new_lanes(g, name, entry_scalar(g), (int64_t)count * run_length(g), is_common);
    if (lockstep_gathers(g->plan))
        runs = (Lanes){runs.buffer, 1, is_common ? 0 : run_length(g)};
    return runs;
}

static IrValue *index_in(const Group *g, Lanes runs, IrValue *place, IrValue *row)
{
    int lanes = lockstep_gathers(g->plan) && runs.lane_pitch ? g->width : 1;
    return ir_add(g->b, ir_binary_int(g->b, OP_MUL, place, (int64_t)run_length(g) * lanes), row);
}

IrValue *table_index(const Group *g, IrValue *place, int row)
{
    return index_in(g, g->hoists[g->work->table.number],
                    lockstep_gathers(g->plan) ? place : number_of(g, place), ir_index(g->b, row));
}

// `symbols` has a flag for each, and then the list of those that were met.
void table_begin(Group *g)
{
    int possible = count_possible_symbols(g);
    Lanes symbols = group_new_lanes(g, "symbols", SCALAR_U8, 2 * (int64_t)possible, true);
    group_clear(g, symbols, possible);
    g->table = (StripTable){
        .symbols = symbols.buffer,
        .symbol_count = ir_variable(g->b, "symbol_count", ir_index(g->b, 0)),
        .entries = new_runs(g, "table", possible, table_hoist(g)->is_common),
    };
    g->hoists[g->work->table.number] =
        lockstep_gathers(g->plan) ? new_runs(g, "entries", lockstep_staged_steps(g->plan), false)
                                  : g->table.entries;
}

void table_note_symbol(const Group *g, IrValue *symbol)
{
    IrBuilder *b = g->b;
    IrValue *number = number_of(g, symbol);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_load(b, g->table.symbols, number), 0));
    IrValue *count = ir_get(b, g->table.symbol_count);
    ir_store(b, g->table.symbols, number, ir_int(b, SCALAR_U8, 1));
    ir_store(b, g->table.symbols, ir_binary_int(b, OP_ADD, count, count_possible_symbols(g)),
             ir_convert(b, SCALAR_U8, number));
    ir_set(b, g->table.symbol_count, ir_binary_int(b, OP_ADD, count, 1));
    ir_end(b);
}

// Opens a loop that binds each symbol that was met, and returns its number.
static IrValue *begin_symbols(const Group *g)
{
    IrBuilder *b = g->b;
    const Var *var = g->work->table.symbol;
    IrValue *met = group_begin_count(g, "met", ir_get(b, g->table.symbol_count));
    IrValue *symbol =
        ir_load(b, g->table.symbols, ir_binary_int(b, OP_ADD, met, count_possible_symbols(g)));
    lower_bind(g->l, var, ir_convert(b, var->type.scalar, symbol));
    return number_of(g, symbol);
}

// `row` is NULL to leave the hoists of rows as they are bound.
static IrValue *evaluate_entry(const Group *g, IrValue *row)
{
    for (int i = 0; i < g->work->hoists.count; i++) {
        const Hoist *hoist = &g->work->hoists.items[i];
        if (hoist->frequency == PER_PLANE && (row || hoist->is_common))
            group_bind_hoist(g, i, ir_index(g->b, 0));
        else if (hoist->frequency == PER_ROW && row)
            group_bind_hoist(g, i, row);
    }
    IrValue *entry = lower_carefully(g->l, table_hoist(g)->value);
    return ir_convert(g->b, entry_scalar(g), narrow_hold_entry(g, entry));
}

static bool has_pairs(const Group *g)
{
    Scalar scalar = entry_scalar(g);
    return g->plan->row_symbol >= 0 && (scalar_is_integer(scalar) || scalars[scalar].bytes >= 4);
}

void table_fill_pairs(Group *g)
{
    IrBuilder *b = g->b;
    if (!has_pairs(g))
        return;
    int64_t count = (int64_t)count_possible_symbols(g) * MAX_SYMBOLS + OVERREAD_BYTES;
    g->table.pairs = group_new_lanes(g, "pairs", entry_scalar(g), count, true).buffer;
    IrValue *first = ir_binary_int(b, OP_MUL, begin_symbols(g), MAX_SYMBOLS);
    IrValue *of_row = group_begin_count(g, "of_row", ir_index(b, MAX_SYMBOLS));
    const Var *row_symbol = g->work->hoists.items[g->plan->row_symbol].placeholder;
    lower_bind(g->l, row_symbol, ir_convert(b, row_symbol->type.scalar, of_row));
    ir_store(b, g->table.pairs, ir_add(b, first, of_row), evaluate_entry(g, NULL));
    ir_end(b);
    ir_end(b);
}

static Lanes pick_rows(Group *g)
{
    int rows = g->plan->strip_rows;
    Scalar word = SCALAR_U8 + __builtin_ctz(scalars[entry_scalar(g)].bytes);
    Lanes picks = group_new_lanes(g, "picks", word, rows, false);
    group_begin_lanes(g, false, true);
    for (int row = 0; row < rows; row++)
        group_set_at(g, picks, row, group_get_at(g, g->hoists[g->plan->row_symbol], row));
    ir_end(g->b);
    return picks;
}

// A symbol's entries for the rows of all lanes are a permutation of its pairs.
static void permute_pairs(Group *g)
{
    IrBuilder *b = g->b;
    Lanes picks = pick_rows(g), table = g->table.entries;
    int rows = g->plan->strip_rows, count = rows * g->width;
    int most = g->l->setting->target->access_bytes / type_bytes(table.buffer->type);
    most = most < MAX_SYMBOLS ? most : MAX_SYMBOLS; // Not all of AVX-512 permutes 64 bytes.
    IrValue *symbol = begin_symbols(g);
    IrValue *pairs = group_view(g, g->table.pairs, ir_binary_int(b, OP_MUL, symbol, MAX_SYMBOLS));
    IrValue *start = ir_binary_int(b, OP_MUL, symbol, (int64_t)run_length(g) * g->width);
    IrValue *vectors = lockstep_gathers(g->plan)
                           ? group_new_lanes(g, "vectors", entry_scalar(g), rows, false).buffer
                           : group_view(g, table.buffer, start);
    for (int first = 0; first < count; first += most)
        ir_call(b, PERMUTE, VOID, group_view(g, vectors, ir_index(b, first)), pairs,
                group_view(g, picks.buffer, ir_index(b, first)),
                ir_index(b, count - first < most ? count - first : most));
    if (lockstep_gathers(g->plan)) {
        group_begin_lanes(g, false, true);
        for (int row = 0; row < run_length(g); row++)
            group_set(g, table, index_in(g, table, symbol, ir_index(b, row)),
                      group_get_at(g, group_lanes_of(g, vectors, false), row % rows));
        ir_end(b);
    }
    ir_end(b);
}

void table_fill(Group *g)
{
    IrBuilder *b = g->b;
    if (has_pairs(g)) {
        permute_pairs(g);
        return;
    }
    IrValue *symbol = begin_symbols(g);
    group_begin_lanes(g, table_hoist(g)->is_common, false);
    IrValue *row = group_begin_count(g, "row", ir_index(b, g->plan->strip_rows));
    group_set(g, g->table.entries, index_in(g, g->table.entries, symbol, row),
              evaluate_entry(g, row));
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
}

void table_stage(const Group *g, IrValue *symbol, IrValue *staged)
{
    IrBuilder *b = g->b;
    Lanes table = g->table.entries, stage = g->hoists[g->work->table.number];
    IrValue *from =
        group_element(g, table, index_in(g, table, number_of(g, symbol), ir_index(b, 0)));
    ir_store_lanes(b, stage.buffer, group_element(g, stage, table_index(g, staged, 0)),
                   ir_load_lanes(b, table.buffer, from, run_length(g), 1), 1);
}
