// Lowers a filter as schedule/filter_plan.h describes it.
//
// Tables are filled and totals taken for all of a tile, whatever overhangs. Taps that do not exist
// are skipped, so no operator needs an identity for padding. The totals leave through shared memory
// too, so that neighbouring threads finish neighbouring cells, whatever the rows' alignment.

#include "lower/contraction.h"
#include "lower/mapping.h"
#include "schedule/filter_plan.h"

enum { MAX_BLOCKS = 1 << 30, ROWS_IN_FLIGHT = 4 };

typedef struct {
    FilterTable shape;
    IrValue *memory;
} Table;

// Where the block and the thread are, along one axis.
typedef struct {
    const FilterAxis *axis;
    const FilterSide *side;
    IrValue *thread;
    IrValue *first_cell, *first_tap; // of the tile, and of the span
    IrValue *taps_left;              // from the span's first on, up to its length
    IrValue *run;
} Position;

typedef struct {
    Lowering *l;
    IrBuilder *b;
    const FilterPlan *plan;
    const Filter *filter;
    int threads, cell_count; // of a block, and of a thread
    Position at[FILTER_AXES];
    Table *operands, *results;
    IrValue **totals; // variables, by total and then by cell
} Block;

// An absent loop runs once.
static Span span_of(const Block *k, const Loop *loop)
{
    return loop->index ? (Span){lower_index(k->l, loop->begin), lower_index(k->l, loop->end)}
                       : (Span){ir_index(k->b, 0), ir_index(k->b, 1)};
}

static IrValue *count_trips(const Block *k, const Loop *loop)
{
    Span span = span_of(k, loop);
    return ir_binary_int(k->b, OP_MAX, ir_sub(k->b, span.end, span.begin), 0);
}

static void bind(const Block *k, const Loop *loop, IrValue *value)
{
    if (loop->index)
        lower_bind(k->l, loop->index, value);
}

static IrValue *times(const Block *k, IrValue *x, int factor)
{
    return ir_binary_int(k->b, OP_MUL, x, factor);
}

static Table table_new(const Block *k, const Following *follows, const Var *var)
{
    FilterTable shape = filter_table(k->plan, follows, var->type);
    IrValue *memory = ir_alloc(k->b, SPACE_SHARED, var->type, (int64_t)shape.rows * shape.pitch,
                               k->plan->access_bytes);
    return (Table){shape, ir_named(memory, var->name)};
}

static IrValue *table_offset(const Block *k, const Table *table, IrValue *const *places)
{
    return ir_add(k->b, times(k, places[FILTER_ROWS], table->shape.pitch), places[FILTER_COLUMNS]);
}

// A thread's place in a strip of a table.
typedef struct {
    IrValue *places[FILTER_AXES];
    IrValue *number; // among the thread's places in the strip
} Visit;

static Visit begin_visit(const Block *k, FilterStrip strip, int unrolled_rows, int unrolled_columns)
{
    IrBuilder *b = k->b;
    IrValue *across = ir_index(b, strip.threads[FILTER_COLUMNS]), *thread = ir_thread_id(b);
    IrValue *own[] = {ir_quotient(b, thread, across), ir_residue(b, thread, across)};
    IrValue *exists = ir_binary_int(b, OP_LT, own[FILTER_ROWS], strip.threads[FILTER_ROWS]);
    int begins[] = {0, strip.begin}, ends[] = {strip.rows, strip.end};
    Visit visit = {.number = ir_index(b, 0)};
    for (int a = 0; a < FILTER_AXES; a++) {
        IrValue *step =
            ir_begin_for(b, "step", ir_index(b, 0), ir_index(b, strip.steps[a]), ir_index(b, 1));
        step->count = a == FILTER_ROWS ? unrolled_rows : unrolled_columns;
        IrValue *passed = ir_binary_int(b, OP_ADD, times(k, step, strip.threads[a]), begins[a]);
        visit.places[a] = ends[a] > 1 ? ir_add(b, own[a], passed) : ir_index(b, 0);
        visit.number = ir_add(b, times(k, visit.number, strip.steps[a]), step);
        exists = ir_binary(b, OP_AND, exists,
                           ir_binary_int(b, OP_LT, ir_add(b, own[a], passed), ends[a]));
    }
    ir_begin_if(b, exists);
    return visit;
}

static void end_visit(const Block *k)
{
    for (int open = FILTER_AXES + 1; open; open--)
        ir_end(k->b);
}

// Tables

// What follows the window is the same for every cell and tap that meet there, so the first cell
// stands for all, with a tap that may lie outside its bounds.
static void bind_place(const Block *k, const Position *at, Following follows, IrValue *place)
{
    IrBuilder *b = k->b;
    if (follows == FOLLOWS_WINDOW && at->axis->is_flipped)
        place = ir_sub(b, ir_index(b, at->side->runs * at->side->taps - 1), place);
    if (follows == FOLLOWS_CELL) {
        bind(k, &at->axis->cells, ir_add(b, at->first_cell, place));
        return;
    }
    bind(k, &at->axis->cells, at->first_cell);
    bind(k, &at->axis->taps, ir_add(b, at->first_tap, place));
}

static Visit begin_filling(const Block *k, const FilterOperand *operand, FilterStrip strip)
{
    Visit visit = begin_visit(k, strip, IR_UNROLL_FULLY, IR_UNROLL_FULLY);
    for (int a = 0; a < FILTER_AXES; a++)
        bind_place(k, &k->at[a], operand->follows[a], visit.places[a]);
    return visit;
}

// What a thread has read for one strip of a table: a private buffer for each of the reads.
typedef struct {
    int operand;
    FilterStrip strip;
    IrValues held;
} Share;

static void fetch_share(const Block *k, Share *share)
{
    IrBuilder *b = k->b;
    const FilterOperand *operand = &k->filter->operands.items[share->operand];
    list_each (read, &operand->reads)
        list_push(k->l->job, &share->held,
                  ir_alloc(b, SPACE_PRIVATE, read->var->type, filter_strip_share(share->strip), 0));
    Visit visit = begin_filling(k, operand, share->strip);
    for (int n = 0; n < operand->reads.count; n++)
        ir_store(b, share->held.items[n], visit.number,
                 lower_carefully(k->l, operand->reads.items[n].value));
    end_visit(k);
}

static void deposit_share(const Block *k, const Share *share)
{
    const FilterOperand *operand = &k->filter->operands.items[share->operand];
    const Table *table = &k->operands[share->operand];
    Visit visit = begin_filling(k, operand, share->strip);
    for (int n = 0; n < operand->reads.count; n++)
        lower_bind(k->l, operand->reads.items[n].var,
                   ir_load(k->b, share->held.items[n], visit.number));
    ir_store(k->b, table->memory, table_offset(k, table, visit.places),
             lower_expr(k->l, operand->value));
    end_visit(k);
}

// A thread starts all of its loads before it uses any.
static void fill_tables(const Block *k)
{
    LIST(Share) shares = {0};
    for (int n = 0; n < k->filter->operands.count; n++)
        filter_each_strip (strip, &k->operands[n].shape)
            list_push(k->l->job, &shares, (Share){.operand = n, .strip = *strip});
    list_each (share, &shares)
        fetch_share(k, share);
    list_each (share, &shares)
        deposit_share(k, share);
}

// Terms

// Where in a table a thread's part of the run starts.
static IrValue *patch_start(const Block *k, const Position *at, Following follows)
{
    IrBuilder *b = k->b;
    const FilterSide *side = at->side;
    IrValue *cell = times(k, at->thread, side->cells), *run = at->run;
    if (follows != FOLLOWS_WINDOW)
        return follows == FOLLOWS_CELL  ? cell
               : follows == FOLLOWS_TAP ? times(k, run, side->taps)
                                        : ir_index(b, 0);
    run = at->axis->is_flipped ? ir_sub(b, ir_index(b, side->runs - 1), run) : run;
    return ir_add(b, times(k, cell, at->axis->stride), times(k, run, side->taps));
}

static int patch_place(const Position *at, Following follows, int cell, int tap)
{
    bool is_flipped = follows == FOLLOWS_WINDOW && at->axis->is_flipped;
    return filter_reach(at->axis, follows, cell + 1, is_flipped ? at->side->taps - tap : tap + 1) -
           1;
}

// A thread's part of a table, in registers.
typedef struct {
    IrValue **values;
    int counts[FILTER_AXES];
} Patch;

static Patch load_patch(const Block *k, const Following *follows, const Table *table)
{
    Patch patch;
    IrValue *starts[FILTER_AXES];
    for (int a = 0; a < FILTER_AXES; a++) {
        const Position *at = &k->at[a];
        patch.counts[a] = filter_reach(at->axis, follows[a], at->side->cells, at->side->taps);
        starts[a] = patch_start(k, at, follows[a]);
    }
    int columns = patch.counts[FILTER_COLUMNS], count = patch.counts[FILTER_ROWS] * columns;
    IrValue *start = table_offset(k, table, starts);
    patch.values = job_array(k->l->job, IrValue *, count);
    for (int n = 0; n < count; n++)
        patch.values[n] = ir_load(
            k->b, table->memory,
            ir_binary_int(k->b, OP_ADD, start, n / columns * table->shape.pitch + n % columns));
    return patch;
}

static void take_tap(const Block *k, const Patch *patches, const int taps[FILTER_AXES])
{
    IrBuilder *b = k->b;
    const Filter *filter = k->filter;
    int width = k->plan->sides[FILTER_COLUMNS].cells;
    for (int cell = 0; cell < k->cell_count; cell++) {
        int cells[] = {cell / width, cell % width};
        for (int n = 0; n < filter->operands.count; n++) {
            const FilterOperand *operand = &filter->operands.items[n];
            int place = 0;
            for (int a = 0; a < FILTER_AXES; a++)
                place = place * patches[n].counts[a] +
                        patch_place(&k->at[a], operand->follows[a], cells[a], taps[a]);
            lower_bind(k->l, operand->var, patches[n].values[place]);
        }
        for (int n = 0; n < filter->totals.count; n++) {
            const FilterTotal *total = &filter->totals.items[n];
            IrValue *own = k->totals[n * k->cell_count + cell];
            IrValue *term = ir_convert(b, own->type.scalar, lower_expr(k->l, total->term));
            ir_set(b, own, ir_binary(b, total->op, ir_get(b, own), term));
        }
    }
}

static void begin_if_tap_exists(const Block *k, const Position *at, int tap)
{
    IrValue *left = ir_sub(k->b, at->taps_left, times(k, at->run, at->side->taps));
    ir_begin_if(k->b, tap ? ir_binary_int(k->b, OP_GT, left, tap) : ir_int(k->b, SCALAR_BOOL, 1));
}

static void take_span(Block *k)
{
    IrBuilder *b = k->b;
    for (Position *at = k->at; at < k->at + FILTER_AXES; at++) {
        IrValue *runs = ir_quotient_up(b, at->taps_left, ir_index(b, at->side->taps));
        at->run = ir_begin_for(b, "run", ir_index(b, 0), runs, ir_index(b, 1));
        at->run->count = 1;
    }
    Patch *patches = job_array(k->l->job, Patch, k->filter->operands.count);
    for (int n = 0; n < k->filter->operands.count; n++)
        patches[n] = load_patch(k, k->filter->operands.items[n].follows, &k->operands[n]);
    for (int row = 0; row < k->plan->sides[FILTER_ROWS].taps; row++) {
        begin_if_tap_exists(k, &k->at[FILTER_ROWS], row);
        for (int column = 0; column < k->plan->sides[FILTER_COLUMNS].taps; column++) {
            begin_if_tap_exists(k, &k->at[FILTER_COLUMNS], column);
            take_tap(k, patches, (int[]){row, column});
            ir_end(b);
        }
        ir_end(b);
    }
    for (int a = 0; a < FILTER_AXES; a++)
        ir_end(b);
}

static IrValue *begin_steps(const Block *k, const Loop *loop, int step)
{
    Span span = span_of(k, loop);
    IrValue *index = ir_begin_for(k->b, loop->index ? loop->index->name : "once", span.begin,
                                  span.end, ir_index(k->b, step));
    index->count = 1;
    bind(k, loop, index);
    return index;
}

static void take_terms(Block *k)
{
    IrBuilder *b = k->b;
    const Filter *filter = k->filter;
    list_each (loop, &filter->outer)
        begin_steps(k, loop, 1);
    for (Position *at = k->at; at < k->at + FILTER_AXES; at++) {
        int span = at->side->runs * at->side->taps;
        at->first_tap = begin_steps(k, &at->axis->taps, span);
        IrValue *left = ir_sub(b, span_of(k, &at->axis->taps).end, at->first_tap);
        at->taps_left = ir_binary_int(b, OP_MAX, ir_binary_int(b, OP_MIN, left, span), 1);
    }
    ir_barrier(b);
    fill_tables(k);
    ir_barrier(b);
    take_span(k);
    for (int open = filter->outer.count + FILTER_AXES; open; open--)
        ir_end(b);
}

// Results

static void start_totals(Block *k)
{
    const Filter *filter = k->filter;
    k->totals = job_array(k->l->job, IrValue *, (size_t)filter->totals.count * k->cell_count);
    for (int n = 0; n < filter->totals.count * k->cell_count; n++) {
        const FilterTotal *total = &filter->totals.items[n / k->cell_count];
        Scalar scalar = lower_total_scalar(k->l, total->op, total->var->type.scalar);
        k->totals[n] =
            ir_variable(k->b, "sum", ir_constant(k->b, scalar, value_identity(total->op, scalar)));
    }
}

static void gather_totals(const Block *k)
{
    IrBuilder *b = k->b;
    int width = k->plan->sides[FILTER_COLUMNS].cells;
    ir_barrier(b);
    for (int n = 0; n < k->filter->totals.count * k->cell_count; n++) {
        const Table *table = &k->results[n / k->cell_count];
        int cells[] = {n % k->cell_count / width, n % width};
        IrValue *places[FILTER_AXES];
        for (int a = 0; a < FILTER_AXES; a++)
            places[a] = ir_binary_int(b, OP_ADD, patch_start(k, &k->at[a], FOLLOWS_CELL), cells[a]);
        ir_store(b, table->memory, table_offset(k, table, places),
                 ir_convert(b, table->memory->type.scalar, ir_get(b, k->totals[n])));
    }
    ir_barrier(b);
}

// Notes in a variable whether a total is NaN. Without one, it is the mending that runs.
static void finish_strip(const Block *k, FilterStrip strip, IrValue *is_spoilt)
{
    IrBuilder *b = k->b;
    const Filter *filter = k->filter;
    Visit visit = is_spoilt ? begin_visit(k, strip, ROWS_IN_FLIGHT, IR_UNROLL_FULLY)
                            : begin_visit(k, strip, 1, 1);
    IrValue **places = visit.places, *is_real = ir_int(b, SCALAR_BOOL, 1);
    for (int a = 0; a < FILTER_AXES; a++) {
        const Position *at = &k->at[a];
        IrValue *left = ir_sub(b, span_of(k, &at->axis->cells).end, at->first_cell);
        left = ir_binary_int(b, OP_MIN, left, (int64_t)at->side->threads * at->side->cells);
        is_real = ir_binary(b, OP_AND, is_real,
                            ir_binary(b, OP_LT, places[a], ir_binary_int(b, OP_MAX, left, 0)));
        bind_place(k, at, FOLLOWS_CELL, places[a]);
    }
    ir_begin_if(b, is_real);
    for (int n = 0; n < filter->totals.count; n++) {
        IrValue *total = ir_load(b, k->results[n].memory, table_offset(k, &k->results[n], places));
        lower_bind(k->l, filter->totals.items[n].var, total);
        if (is_spoilt && filter->mending.count && scalar_is_float(total->type.scalar))
            ir_set(b, is_spoilt,
                   ir_binary(b, OP_OR, ir_get(b, is_spoilt), ir_unary(b, OP_ISNAN, total)));
    }
    const Stmts *equations = is_spoilt ? &filter->epilogue : &filter->mending;
    list_each (equation, equations)
        lower_stmt(k->l, *equation);
    ir_end(b);
    end_visit(k);
}

static void finish_cells(const Block *k)
{
    IrValue *is_spoilt = ir_variable(k->b, "is_spoilt", ir_int(k->b, SCALAR_BOOL, 0));
    filter_each_strip (strip, &k->results->shape)
        finish_strip(k, *strip, is_spoilt);
    if (!k->filter->mending.count)
        return;
    ir_begin_if(k->b, ir_get(k->b, is_spoilt));
    filter_each_strip (strip, &k->results->shape)
        finish_strip(k, *strip, NULL);
    ir_end(k->b);
}

// The launch

static void set_up_block(Block *k)
{
    IrBuilder *b = k->b;
    const Filter *filter = k->filter;
    IrValue *width = ir_index(b, k->plan->sides[FILTER_COLUMNS].threads);
    k->at[FILTER_ROWS].thread = ir_quotient(b, ir_thread_id(b), width);
    k->at[FILTER_COLUMNS].thread = ir_residue(b, ir_thread_id(b), width);
    k->operands = job_array(k->l->job, Table, filter->operands.count);
    for (int n = 0; n < filter->operands.count; n++)
        k->operands[n] =
            table_new(k, filter->operands.items[n].follows, filter->operands.items[n].var);
    k->results = job_array(k->l->job, Table, filter->totals.count);
    for (int n = 0; n < filter->totals.count; n++)
        k->results[n] =
            table_new(k, (Following[]){FOLLOWS_CELL, FOLLOWS_CELL}, filter->totals.items[n].var);
}

void filter_lower(Lowering *l, const void *settled)
{
    const FilterPlan *plan = settled;
    const Filter *filter = plan->filter;
    IrBuilder *b = l->b;
    Block k = {l, b, plan, filter, .threads = 1, .cell_count = 1};
    int batch = filter->batch.count, rank = batch + FILTER_AXES;
    IrValue **counts = job_array(l->job, IrValue *, rank), *tiles = ir_index(b, 1);
    for (int n = 0; n < batch; n++)
        counts[n] = count_trips(&k, &filter->batch.items[n]);
    for (int a = 0; a < FILTER_AXES; a++) {
        const FilterSide *side = &plan->sides[a];
        k.at[a] = (Position){.axis = &filter->axes[a], .side = side};
        k.threads *= side->threads;
        k.cell_count *= side->cells;
        counts[batch + a] = ir_quotient_up(b, count_trips(&k, &filter->axes[a].cells),
                                           ir_index(b, (int64_t)side->threads * side->cells));
    }
    for (int n = 0; n < rank; n++)
        tiles = ir_mul(b, tiles, counts[n]);

    lower_begin_launch(l, "filter", ir_binary_int(b, OP_MIN, tiles, MAX_BLOCKS),
                       (IrLaunch){.threads = k.threads, .is_tuned = true});
    set_up_block(&k);
    IrValue *tile = ir_begin_for(b, "tile", ir_block_id(b), tiles, ir_block_count(b));
    IrValue **places = job_array(l->job, IrValue *, rank);
    lower_unflatten(l, tile, counts, rank, places);
    for (int n = 0; n < batch; n++) {
        const Loop *loop = &filter->batch.items[n];
        bind(&k, loop, ir_add(b, span_of(&k, loop).begin, places[n]));
    }
    for (Position *at = k.at; at < k.at + FILTER_AXES; at++)
        at->first_cell =
            ir_add(b, span_of(&k, &at->axis->cells).begin,
                   times(&k, places[batch + (at - k.at)], at->side->threads * at->side->cells));
    start_totals(&k);
    take_terms(&k);
    gather_totals(&k);
    finish_cells(&k);
    ir_end(b);
    ir_end(b);
}
