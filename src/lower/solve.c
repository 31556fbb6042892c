// Recurrences over their own history in a CPU's register tiles. A task takes a tile's columns
// through all times, and keeps their elements in a buffer of its own:
//
//     for each tile of times
//         for each earlier time, add its term to every total
//         for each row { its element and stores; add its term to the rows below }
//
// The times that do not fill a tile come first, one by one, since they have the fewest terms.

#include "lower/contraction.h"
#include "lower/fetch.h"
#include "lower/mapping.h"
#include "schedule/solve_plan.h"

enum {
    BLOCKS_PER_PROCESSOR = 4, // so that one slow core does not hold the others up
    BLOCK_COST = 1 << 13,     // in operations on vectors: what it takes to repay another core
    ROW_COST = 16,
    GAP_BYTES = 4 << 10, // between the blocks' buffers, since a core fetches ahead within a page
};

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const SolvePlan *plan;
    const History *history;
    const Total *total;
    IrValue *begin, *first_term; // times
    IrValue *past;               // a row of the tile's width for each time
    IrValue *column;             // the tile's first
} Task;

typedef struct {
    IrValue *top; // the time of the first row
    int rows;
    IrValue *totals[MAX_SOLVE_ROWS][MAX_SOLVE_VECTORS];
} Tile;

static void bind_taps(const Task *k, const Taps *taps)
{
    list_each (tap, taps)
        lower_bind(k->l, tap->var, (tap->unsafe ? lower_carefully : lower_expr)(k->l, tap->access));
}

static IrValue *bind_row(const Task *k, const Tile *tile, int row)
{
    IrValue *time = ir_binary_int(k->b, OP_ADD, tile->top, row);
    lower_bind(k->l, k->history->time.index, time);
    return time;
}

static IrValue *past_index(const Task *k, IrValue *time, int vector)
{
    IrValue *row = ir_binary_int(k->b, OP_MUL, ir_sub(k->b, time, k->begin), solve_width(k->plan));
    return ir_binary_int(k->b, OP_ADD, row, (int64_t)vector * k->plan->lanes);
}

// Adds the terms of the elements at a time, which are vectors or single lanes, to the totals of the
// rows from `first` on.
static void add_terms(const Task *k, Tile *tile, int first, IrValue *then, IrValue *const *elements)
{
    lower_bind(k->l, k->history->then, then);
    for (int row = first; row < tile->rows; row++) {
        bind_row(k, tile, row);
        bind_taps(k, &k->history->term_taps);
        for (int v = 0; v < k->plan->vectors; v++) {
            lower_bind(k->l, k->history->past, elements[v]);
            IrValue *term = lower_in_lanes(k->l, k->total->term, elements[v]->type.lanes);
            tile->totals[row][v] = ir_binary(k->b, k->total->op, tile->totals[row][v], term);
        }
    }
}

// Leaves each total in an array.
static void take_earlier_times(const Task *k, Tile *tile)
{
    IrBuilder *b = k->b;
    int lanes = k->plan->lanes, vectors = k->plan->vectors, count = tile->rows * vectors;
    Scalar scalar = k->total->var->type.scalar;
    IrValue *identity = ir_constant(b, scalar, value_identity(k->total->op, scalar));
    IrValue *held[MAX_SOLVE_ROWS * MAX_SOLVE_VECTORS], *elements[MAX_SOLVE_VECTORS];
    for (int n = 0; n < count; n++)
        held[n] = ir_variable(b, "total", ir_splat(b, identity, lanes));

    IrValue *then = ir_begin_for(b, "then", k->first_term, tile->top, ir_index(b, 1));
    then->count = 1;
    for (int v = 0; v < vectors; v++)
        elements[v] = ir_load_lanes(b, k->past, past_index(k, then, v), lanes, 1);
    for (int n = 0; n < count; n++)
        tile->totals[n / vectors][n % vectors] = ir_get(b, held[n]);
    add_terms(k, tile, 0, then, elements);
    for (int n = 0; n < count; n++)
        ir_set(b, held[n], tile->totals[n / vectors][n % vectors]);
    ir_end(b);

    for (int n = 0; n < count; n++) {
        IrValue *array = ir_alloc(b, SPACE_PRIVATE, identity->type, lanes, 0);
        ir_store_lanes(b, array, ir_index(b, 0), ir_get(b, held[n]), 1);
        tile->totals[n / vectors][n % vectors] = array;
    }
}

static void take_own_rows(const Task *k, Tile *tile)
{
    IrBuilder *b = k->b;
    const History *h = k->history;
    IrValue *lane = simd_begin(b, ir_index(b, k->plan->lanes)), *elements[MAX_SOLVE_VECTORS];
    for (int row = 0; row < tile->rows; row++)
        for (int v = 0; v < k->plan->vectors; v++)
            tile->totals[row][v] = ir_load(b, tile->totals[row][v], lane);
    for (int row = 0; row < tile->rows; row++) {
        IrValue *time = bind_row(k, tile, row);
        for (int v = 0; v < k->plan->vectors; v++) {
            IrValue *first = ir_binary_int(b, OP_ADD, k->column, (int64_t)v * k->plan->lanes);
            lower_bind(k->l, k->plan->columns.index, ir_add(b, first, lane));
            lower_bind(k->l, k->total->var, tile->totals[row][v]);
            bind_taps(k, &h->own_taps);
            elements[v] = lower_carefully(k->l, h->element);
            ir_store(b, k->past, ir_add(b, past_index(k, time, v), lane), elements[v]);
            list_each (store, &h->stores) {
                IrValue *is_wanted = lower_carefully(k->l, (*store)->condition);
                guard_begin(b, is_wanted);
                store_value(k->l, (*store)->target, lower_carefully(k->l, (*store)->value));
                guard_end(b, is_wanted);
            }
        }
        add_terms(k, tile, row + 1, time, elements);
    }
    ir_end(b);
}

static void run_tiles(const Task *k, IrValue *begin, IrValue *end, int rows)
{
    IrBuilder *b = k->b;
    Tile tile = {ir_begin_for(b, "top", begin, end, ir_index(b, rows)), .rows = rows};
    tile.top->count = 1;
    take_earlier_times(k, &tile);
    take_own_rows(k, &tile);
    ir_end(b);
}

// Times before the first that gives a term are among those that go one by one.
static void run_times(const Task *k, IrValue *end)
{
    IrBuilder *b = k->b;
    IrValue *giving = ir_binary_int(b, OP_MAX, ir_sub(b, end, k->first_term), 0);
    IrValue *tiled = ir_sub(b, giving, ir_residue(b, giving, ir_index(b, k->plan->rows)));
    run_tiles(k, k->begin, ir_sub(b, end, tiled), 1);
    run_tiles(k, ir_sub(b, end, tiled), end, k->plan->rows);
}

static IrValue *count_blocks(const Task *k, IrValue *tasks, IrValue *times)
{
    IrBuilder *b = k->b;
    IrValue *work = ir_float(b, SCALAR_F64, k->plan->vectors / 2.0 / BLOCK_COST);
    IrValue *factors[] = {tasks, times, ir_binary_int(b, OP_ADD, times, ROW_COST)};
    for (size_t n = 0; n < COUNT_OF(factors); n++)
        work = ir_mul(b, work, ir_convert(b, SCALAR_F64, factors[n]));
    IrValue *most = ir_binary(b, OP_MIN, tasks,
                              ir_binary_int(b, OP_MUL, k->l->processors, BLOCKS_PER_PROCESSOR));
    return ir_binary(b, OP_MIN, most,
                     ir_binary_int(b, OP_MAX, ir_convert(b, SCALAR_INDEX, work), 1));
}

// The last tile of columns moves back to end with them. It shares a task with the one before it, so
// that no two cores write one element.
void solve_lower(Lowering *l, const void *settled)
{
    const SolvePlan *plan = settled;
    const History *h = plan->history;
    IrBuilder *b = l->b;
    Task k = {l, b, plan, h, &h->recalls.items[0].total, .begin = lower_expr(l, h->time.begin)};
    k.first_term = ir_binary(b, OP_MAX, k.begin, lower_expr(l, h->recalls.items[0].span.begin));
    IrValue *times = spread_trips(l, &(Spread){.loop = h->time});
    IrValue *width = ir_index(b, solve_width(plan)),
            *columns = spread_trips(l, &(Spread){.loop = plan->columns});
    IrValue *shares = ir_binary_int(b, OP_MAX, ir_quotient(b, columns, width), 1);
    Spreads batch = {0};
    list_each (loop, &plan->batch)
        list_push(l->job, &batch, (Spread){.loop = *loop});
    IrValue *tasks = ir_mul(b, spreads_count(l, batch.items, batch.count, 1), shares);
    IrValue *blocks = count_blocks(&k, tasks, times);
    int bytes = type_bytes(h->past->type);
    IrValue *room = ir_binary_int(b, OP_ADD, ir_mul(b, times, width), GAP_BYTES / bytes);
    IrValue *workspace = ir_workspace(b, "past", h->past->type, ir_mul(b, blocks, room));

    lower_begin_launch(l, "solve", blocks, (IrLaunch){.threads = 1});
    k.past = ir_view(b, workspace, ir_binary_int(b, OP_MUL, ir_mul(b, ir_block_id(b), room), bytes),
                     h->past->type);
    IrValue *each = ir_quotient_up(b, tasks, blocks);
    Span own = span_cut(b, ir_mul(b, ir_block_id(b), each), each, tasks);
    IrValue *task = ir_begin_for(b, "task", own.begin, own.end, ir_index(b, 1));
    spreads_bind(l, batch.items, batch.count, 1, ir_quotient(b, task, shares));
    IrValue *first = ir_mul(b, ir_residue(b, task, shares), width),
            *last = ir_sub(b, columns, width);
    IrValue *end = ir_add(b, first, width);
    end = ir_select(b, ir_binary(b, OP_GT, end, last), columns, end);
    IrValue *column = ir_begin_for(b, "column", first, end, width);
    k.column = ir_add(b, lower_expr(l, plan->columns.begin), ir_binary(b, OP_MIN, column, last));
    run_times(&k, ir_add(b, k.begin, times));
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
}
