// Takes a tile through a launch's steps with a patch of it in each thread's registers. The code is
// there twice: for tiles in the interior, and for the others, where a cell beyond the box stands in
// for one inside it so that all its loads are valid.

#include "lower/stencil/patch.h"

enum { PROCESSOR_THREADS = 512, TEST_BITS = 32 }; // the first leaves each thread 128 registers

typedef struct {
    const Grid *grid;
    Lowering *l;
    IrBuilder *b;
    const Leg *leg;
    const Stencil *stencil;
    const Update *update;
    int cell_count;
    Exchange *exchange;
    IrValue *origins[MAX_AXES], *corners[MAX_AXES]; // of the tile, and of the patch within it
    IrValue *levels[MAX_FIELDS];                    // private, by lag and then by cell
    IrValue ***coefficients; // by cell: a value, a word of tests, or a private queue of values
} Patch;

IrLaunch patch_launch(const StencilPlan *plan)
{
    int threads = stencil_threads(plan), resident = PROCESSOR_THREADS / ((threads + 31) / 32 * 32);
    return (IrLaunch){.threads = threads, .min_resident = resident};
}

static bool is_interior(const Patch *p)
{
    return p->update == &p->stencil->interior;
}

// Cells

static IrValue *offset_in_box(const Patch *p, int axis, Cell cell)
{
    return ir_binary_int(p->b, OP_ADD, ir_add(p->b, p->origins[axis], p->corners[axis]),
                         cell.at[axis]);
}

static void bind_cell(const Patch *p, int number, bool is_in_box)
{
    Cell cell = patch_cell(p->grid->plan, number);
    for (int a = 0; a < p->stencil->axis_count; a++) {
        IrValue *offset = offset_in_box(p, a, cell);
        bool stays = is_in_box || p->grid->plan->threads[a] * p->grid->plan->cells[a] == 1;
        lower_bind(p->l, p->stencil->axes[a].loop.index,
                   stays ? ir_add(p->b, p->grid->axes[a].begin, offset)
                         : grid_fold(p->grid, a, offset));
    }
}

static IrValue *level_index(const Patch *p, int lag, int cell)
{
    return ir_index(p->b, (int64_t)(lag - 1) * p->cell_count + cell);
}

// Whether the block keeps the chunk that starts at a cell.
static IrValue *is_kept(const Patch *p, int number)
{
    IrBuilder *b = p->b;
    Cell cell = patch_cell(p->grid->plan, number);
    IrValue *holds = ir_int(b, SCALAR_BOOL, 1);
    for (int a = 0; a < p->stencil->axis_count; a++) {
        const GridAxis *axis = &p->grid->axes[a];
        IrValue *place =
            ir_sub(b, ir_binary_int(b, OP_ADD, p->corners[a], cell.at[a]), axis->low_halo);
        holds = ir_binary(b, OP_AND, holds, ir_binary_int(b, OP_GE, place, 0));
        holds = ir_binary(b, OP_AND, holds, ir_binary(b, OP_LT, place, axis->inner));
        if (!is_interior(p))
            holds = ir_binary(b, OP_AND, holds,
                              ir_binary(b, OP_LT, offset_in_box(p, a, cell), axis->extent));
    }
    return holds;
}

typedef void CellVisitor(const Patch *p, int cell, const void *data);

// With `takes_padding`, the cells of a chunk that lie beyond the end of the box are visited too.
static void each_kept_cell(const Patch *p, bool takes_padding, CellVisitor *visit, const void *data)
{
    IrBuilder *b = p->b;
    int chunk = stencil_chunk(p->grid->plan), last = p->stencil->axis_count - 1;
    for (int first = 0; first < p->cell_count; first += chunk) {
        ir_begin_if(b, is_kept(p, first));
        for (int cell = first; cell < first + chunk; cell++) {
            bool needs_test = cell > first && !takes_padding && !is_interior(p);
            IrValue *offset = offset_in_box(p, last, patch_cell(p->grid->plan, cell));
            if (needs_test)
                ir_begin_if(b, ir_binary(b, OP_LT, offset, p->grid->axes[last].extent));
            bind_cell(p, cell, true);
            visit(p, cell, data);
            if (needs_test)
                ir_end(b);
        }
        ir_end(b);
    }
}

// Loading and storing

static void load_bank(const Patch *p, int field, int lag)
{
    IrBuilder *b = p->b;
    const Grid *g = p->grid;
    int last = p->stencil->axis_count - 1;
    // A row is padded to whole chunks, and a chunk beyond its ends may be any chunk.
    int chunk = is_interior(p) || p->stencil->axes[last].wraps ? 1 : stencil_chunk(g->plan);
    for (int first = 0; first < p->cell_count; first += chunk) {
        bind_cell(p, first, is_interior(p));
        if (chunk > 1) {
            IrValue *index = map_get(&p->l->values, p->stencil->axes[last].loop.index);
            IrValue *chunks =
                ir_quotient(b, ir_sub(b, index, g->axes[last].begin), ir_index(b, chunk));
            lower_bind(p->l, p->stencil->axes[last].loop.index,
                       ir_add(b, g->axes[last].begin, ir_binary_int(b, OP_MUL, chunks, chunk)));
        }
        IrValue *address = grid_address(g, field, p->leg->bank, ir_index(b, lag));
        for (int n = 0; n < chunk; n++)
            ir_store(b, p->levels[field], level_index(p, lag, first + n),
                     ir_load(b, g->banks[field], ir_binary_int(b, OP_ADD, address, n)));
    }
}

static void store_start(const Patch *p, int cell, const void *data)
{
    const Start *start = data;
    IrValue *value = ir_load(p->b, p->levels[start->field], level_index(p, start->lag, cell));
    grid_store_output(p->grid, start->field, value, start->exists);
}

static void compute_start(const Patch *p, const Start *start)
{
    for (int cell = 0; cell < p->cell_count; cell++) {
        bind_cell(p, cell, is_interior(p));
        ir_store(p->b, p->levels[start->field], level_index(p, start->lag, cell),
                 lower_expr(p->l, start->value));
    }
    lower_bind(p->l, p->stencil->levels.index,
               ir_binary_int(p->b, OP_SUB, p->leg->first_level, start->lag));
    if (p->stencil->fields[start->field].tensor->role == TENSOR_OUTPUT)
        each_kept_cell(p, false, store_start, start);
}

static void load_patch(const Patch *p)
{
    if (p->stencil->starts_by_cell) {
        ir_begin_if(p->b, p->leg->is_first);
        list_each (start, &p->stencil->starts)
            compute_start(p, start);
        ir_else(p->b);
    }
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            load_bank(p, f, lag);
    if (p->stencil->starts_by_cell)
        ir_end(p->b);
}

static void store_results(const Patch *p, int cell, const void *data)
{
    (void)data;
    IrValue *values[MAX_FIELDS][MAX_LAG + 1] = {{0}};
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            values[f][lag] = ir_load(p->b, p->levels[f], level_index(p, lag, cell));
    grid_lower_cell_results(p->grid, values);
}

static void store_bank(const Patch *p, int cell, const void *data)
{
    IrBuilder *b = p->b;
    const Tap *level = data;
    IrValue *bank = ir_sub(b, ir_index(b, 1), p->leg->bank);
    ir_store(b, p->grid->banks[level->field],
             grid_address(p->grid, level->field, bank, ir_index(b, level->lag)),
             ir_load(b, p->levels[level->field], level_index(p, level->lag, cell)));
}

static void store_patch(const Patch *p)
{
    ir_begin_if(p->b, p->leg->is_last);
    each_kept_cell(p, false, store_results, NULL);
    ir_else(p->b);
    for (int f = 0; f < p->stencil->field_count; f++)
        for (int lag = 1; lag <= p->stencil->fields[f].depth; lag++)
            each_kept_cell(p, true, store_bank, &(Tap){.field = f, .lag = lag});
    ir_end(p->b);
}

// Coefficients

// The first cell at which a coefficient has the value that it has at this one.
static int project(const Patch *p, const Coefficient *coefficient, int number)
{
    Cell cell = patch_cell(p->grid->plan, number);
    for (int a = 0; a < p->stencil->axis_count; a++)
        cell.at[a] *= (int)(coefficient->axes >> a & 1);
    return patch_number(p->grid->plan, cell);
}

static bool is_test(const Coefficient *coefficient)
{
    return !coefficient->changes && coefficient->value->type.scalar == SCALAR_BOOL;
}

static IrValue *evaluate(const Patch *p, const Coefficient *coefficient, int cell, IrValue *level)
{
    if (level) {
        IrValue *end = ir_add(p->b, p->leg->first_level, p->leg->step_count);
        lower_bind(p->l, p->stencil->levels.index,
                   ir_binary(p->b, OP_MIN, level, ir_binary_int(p->b, OP_SUB, end, 1)));
    }
    bind_cell(p, cell, is_interior(p));
    return lower_expr(p->l, coefficient->value);
}

// A test takes one bit for each cell, since registers for predicates are few.
static IrValue **prepare_coefficient(const Patch *p, const Coefficient *coefficient)
{
    IrBuilder *b = p->b;
    IrValue **values = job_array(p->l->job, IrValue *, p->cell_count);
    for (int cell = 0; cell < p->cell_count; cell++) {
        if (project(p, coefficient, cell) != cell)
            continue;
        if (coefficient->changes) {
            int depth = stencil_lookahead(p->stencil);
            values[cell] =
                ir_named(ir_alloc(b, SPACE_PRIVATE, coefficient->value->type, depth, 0), "ahead");
            for (int n = 0; n < depth; n++)
                ir_store(b, values[cell], ir_index(b, n),
                         evaluate(p, coefficient, cell,
                                  ir_binary_int(b, OP_ADD, p->leg->first_level, n)));
        } else if (is_test(coefficient)) {
            IrValue **word = &values[cell / TEST_BITS];
            IrValue *bit = ir_select(b, evaluate(p, coefficient, cell, NULL),
                                     ir_int(b, SCALAR_U32, INT64_C(1) << cell % TEST_BITS),
                                     ir_int(b, SCALAR_U32, 0));
            *word = *word ? ir_binary(b, OP_OR, *word, bit) : bit;
        } else {
            values[cell] = evaluate(p, coefficient, cell, NULL);
        }
    }
    return values;
}

static IrValue *read_coefficient(const Patch *p, int number, int cell)
{
    IrBuilder *b = p->b;
    const Coefficient *coefficient = &p->update->coefficients.items[number];
    IrValue **values = p->coefficients[number];
    cell = project(p, coefficient, cell);
    if (!is_test(coefficient))
        return coefficient->changes ? ir_load(b, values[cell], ir_index(b, 0)) : values[cell];
    IrValue *bit =
        ir_binary_int(b, OP_AND, values[cell / TEST_BITS], INT64_C(1) << cell % TEST_BITS);
    return ir_binary_int(b, OP_NE, bit, 0);
}

// A compiler that saw the same tests in every step would unpack them ahead of the loop, and then
// spill them. A thread's shuffle with itself hides that.
static void hide_tests(const Patch *p)
{
    IrBuilder *b = p->b;
    int lanes = p->l->setting->target->warp_lanes;
    if (stencil_threads(p->grid->plan) % lanes != 0)
        return;
    IrValue *lane = ir_residue(b, ir_thread_id(b), ir_index(b, lanes));
    for (int c = 0; c < p->update->coefficients.count; c++) {
        IrValue **words = p->coefficients[c];
        for (int n = 0; is_test(&p->update->coefficients.items[c]) && n < p->cell_count; n++)
            words[n] = words[n] ? ir_shuffle(b, words[n], lane) : NULL;
    }
}

// Returns whether there is a queue.
static bool advance_queues(const Patch *p, IrValue *level)
{
    IrBuilder *b = p->b;
    int depth = stencil_lookahead(p->stencil);
    bool has_queue = false;
    for (int c = 0; c < p->update->coefficients.count; c++) {
        const Coefficient *coefficient = &p->update->coefficients.items[c];
        for (int cell = 0; coefficient->changes && cell < p->cell_count; cell++) {
            IrValue *queue = p->coefficients[c][cell];
            if (!queue)
                continue;
            for (int n = 1; n < depth; n++)
                ir_store(b, queue, ir_index(b, n - 1), ir_load(b, queue, ir_index(b, n)));
            ir_store(b, queue, ir_index(b, depth - 1),
                     evaluate(p, coefficient, cell, ir_binary_int(b, OP_ADD, level, depth)));
            has_queue = true;
        }
    }
    return has_queue;
}

// Steps

typedef struct {
    int field;
    IrValue **values;
} NewLevel;

static void store_level(const Patch *p, int cell, const void *data)
{
    const NewLevel *level = data;
    grid_store_output(p->grid, level->field, level->values[cell],
                      p->stencil->fields[level->field].exists);
}

static IrValue **compute_field(const Patch *p, int field)
{
    IrValue **values = job_array(p->l->job, IrValue *, p->cell_count);
    exchange_publish(p->exchange, p->update, field);
    for (int cell = 0; cell < p->cell_count; cell++) {
        bind_cell(p, cell, is_interior(p));
        list_each (tap, &p->update->taps)
            if (tap->readers >> field & 1)
                lower_bind(p->l, tap->var, exchange_read(p->exchange, tap, cell));
        for (int c = 0; c < p->update->coefficients.count; c++)
            lower_bind(p->l, p->update->coefficients.items[c].var, read_coefficient(p, c, cell));
        values[cell] = lower_expr(p->l, p->update->values[field]);
    }
    if (p->stencil->fields[field].tensor->role == TENSOR_OUTPUT)
        each_kept_cell(p, false, store_level, &(NewLevel){field, values});
    return values;
}

static void take_steps(Patch *p)
{
    IrBuilder *b = p->b;
    const Stencil *stencil = p->stencil;
    p->coefficients = job_array(p->l->job, IrValue **, p->update->coefficients.count);
    for (int c = 0; c < p->update->coefficients.count; c++)
        p->coefficients[c] = prepare_coefficient(p, &p->update->coefficients.items[c]);

    IrValue *step = ir_begin_for(b, "step", ir_index(b, 0), p->leg->step_count, ir_index(b, 1));
    IrValue *level = ir_add(b, p->leg->first_level, step);
    lower_bind(p->l, stencil->levels.index, level);
    hide_tests(p);
    PatchLevels levels = {{0}};
    for (int f = 0; f < stencil->field_count; f++) {
        for (int lag = 1; lag <= stencil->fields[f].depth; lag++) {
            levels[f][lag] = job_array(p->l->job, IrValue *, p->cell_count);
            for (int cell = 0; cell < p->cell_count; cell++)
                levels[f][lag][cell] = ir_load(b, p->levels[f], level_index(p, lag, cell));
        }
    }
    exchange_begin_step(p->exchange, &levels, step);
    for (int f = 0; f < stencil->field_count; f++)
        levels[f][0] = compute_field(p, f);
    exchange_end_step(p->exchange);
    for (int f = 0; f < stencil->field_count; f++)
        for (int lag = 1; lag <= stencil->fields[f].depth; lag++)
            for (int cell = 0; cell < p->cell_count; cell++)
                ir_store(b, p->levels[f], level_index(p, lag, cell), levels[f][lag - 1][cell]);
    // Unrolling lets registers take turns, where they would otherwise be copied.
    step->count = advance_queues(p, level) ? stencil_lookahead(stencil) : is_interior(p) ? 2 : 1;
    ir_end(b);
}

static void lower_tile(Patch *p, const Update *update)
{
    p->update = update;
    for (int f = 0; f < p->stencil->field_count; f++) {
        const Field *field = &p->stencil->fields[f];
        p->levels[f] = ir_named(ir_alloc(p->b, SPACE_PRIVATE, field->tensor->type,
                                         (int64_t)field->depth * p->cell_count, 0),
                                field->tensor->name);
    }
    load_patch(p);
    ir_begin_if(p->b, ir_binary_int(p->b, OP_GT, p->leg->step_count, 0));
    take_steps(p);
    ir_end(p->b);
    store_patch(p);
}

void patch_lower_leg(const Grid *grid, const Leg *leg)
{
    IrBuilder *b = grid->b;
    const StencilPlan *plan = grid->plan;
    Patch p = {grid,
               grid->l,
               b,
               leg,
               grid->stencil,
               .cell_count = stencil_cells(plan),
               .exchange = exchange_new(grid)};
    IrValue *thread = ir_thread_id(b);
    for (int a = p.stencil->axis_count - 1; a >= 0; a--) {
        IrValue *count = ir_index(b, plan->threads[a]);
        p.corners[a] = ir_binary_int(b, OP_MUL, ir_residue(b, thread, count), plan->cells[a]);
        thread = ir_quotient(b, thread, count);
    }
    ir_begin_if(b, grid_place_tile(grid, p.origins));
    lower_tile(&p, &p.stencil->interior);
    ir_else(b);
    lower_tile(&p, &p.stencil->border);
    ir_end(b);
}
