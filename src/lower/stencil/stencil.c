// Lowers a stencil: the levels that it starts from, a loop of launches that take several steps
// each, and its results. Starts and results that need only their own cell are part of those
// launches.

#include "lower/mapping.h"
#include "lower/stencil/grid.h"

enum { POINT_THREADS = 256, ROW_ALIGN_CELLS = 4 };

static IrValue *lower_bound(const Grid *g, const Expr *bound)
{
    return ir_convert(g->b, SCALAR_INDEX, lower_expr(g->l, bound));
}

static IrValue *bank_start(const Grid *g, int field, IrValue *bank, IrValue *lag)
{
    IrValue *level = ir_binary_int(g->b, OP_MUL, bank, g->stencil->fields[field].kept);
    level = ir_add(g->b, level, ir_binary_int(g->b, OP_SUB, lag, 1));
    return ir_mul(g->b, level, g->level_cells);
}

static IrValue *add_offset(const Grid *g, IrValue *address, int axis, IrValue *index)
{
    IrValue *offset = ir_sub(g->b, index, g->axes[axis].begin);
    return ir_add(g->b, address, ir_mul(g->b, offset, g->axes[axis].stride));
}

IrValue *grid_address(const Grid *g, int field, IrValue *bank, IrValue *lag)
{
    IrValue *address = bank_start(g, field, bank, lag);
    for (int a = 0; a < g->stencil->axis_count; a++)
        address = add_offset(g, address, a, map_get(&g->l->values, g->stencil->axes[a].loop.index));
    return address;
}

void grid_store_output(const Grid *g, int field, IrValue *value, const Expr *exists)
{
    const Expr *element = g->stencil->fields[field].element;
    if (element->tensor->role == TENSOR_OUTPUT)
        lower_stmt(g->l, &(Stmt){.kind = STMT_EQUATION,
                                 .target = element,
                                 .value = lower_stand_in(g->l, value),
                                 .condition = exists});
}

static void lower_step(Lowering *l, const Step *step)
{
    lower_stmt(l, &(Stmt){.kind = STMT_EQUATION,
                          .target = step->target,
                          .value = step->value,
                          .condition = step->condition});
}

typedef struct {
    const Grid *grid;
    IrValue *(*values)[MAX_LAG + 1];
} CellReader;

static IrValue *read_cell(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    (void)indices;
    const CellReader *reader = data;
    const Stencil *stencil = reader->grid->stencil;
    int field = stencil_field_of(stencil, access);
    int64_t lag;
    if (field < 0 ||
        !field_match_lag(l->job, &stencil->fields[field], access, stencil->levels.end, &lag))
        return NULL;
    return reader->values[field][lag];
}

void grid_lower_cell_results(const Grid *g, IrValue *values[MAX_FIELDS][MAX_LAG + 1])
{
    g->l->storage = (Storage){.load = read_cell, .data = &(CellReader){g, values}};
    list_each (result, &g->stencil->cell_results)
        lower_step(g->l, *result);
    g->l->storage = (Storage){0};
}

IrValue *grid_place_tile(const Grid *g, IrValue **origins)
{
    IrBuilder *b = g->b;
    IrValue *number = ir_convert(b, SCALAR_U32, ir_block_id(b)),
            *is_interior = ir_int(b, SCALAR_BOOL, 1);
    for (int a = g->stencil->axis_count - 1; a >= 0; a--) {
        const GridAxis *axis = &g->axes[a];
        IrValue *count = ir_convert(b, SCALAR_U32, axis->tile_count);
        IrValue *tile = ir_convert(b, SCALAR_INDEX, a ? ir_residue(b, number, count) : number);
        number = ir_quotient(b, number, count);
        origins[a] = ir_sub(b, ir_mul(b, tile, axis->inner), axis->low_halo);

        int margin = g->stencil->axes[a].reach ? MAX_REACH : 0;
        IrValue *end =
            ir_binary_int(b, OP_ADD, origins[a], g->plan->threads[a] * g->plan->cells[a] + margin);
        is_interior =
            ir_binary(b, OP_AND, is_interior, ir_binary_int(b, OP_GE, origins[a], margin));
        is_interior = ir_binary(b, OP_AND, is_interior, ir_binary(b, OP_LE, end, axis->extent));
    }
    return is_interior;
}

IrValue *grid_fold(const Grid *g, int axis, IrValue *offset)
{
    IrBuilder *b = g->b;
    IrValue *extent = ir_binary_int(b, OP_MAX, g->axes[axis].extent, 1);
    if (g->stencil->axes[axis].wraps)
        offset = ir_binary(b, OP_MOD, offset, extent);
    else
        offset = ir_binary(b, OP_MIN, ir_binary_int(b, OP_MAX, offset, 0),
                           ir_binary_int(b, OP_SUB, extent, 1));
    return ir_add(b, g->axes[axis].begin, offset);
}

// Starts and results as launches of their own

// A bank as the level `next` finds it.
typedef struct {
    const Grid *grid;
    IrValue *bank, *next;
    bool holds_outputs;
} BankReader;

static IrValue *read_bank(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
{
    const BankReader *reader = data;
    const Grid *g = reader->grid;
    int number = stencil_field_of(g->stencil, access);
    if (number < 0 || (access->tensor->role == TENSOR_OUTPUT && !reader->holds_outputs))
        return NULL;
    const Field *field = &g->stencil->fields[number];
    IrValue *lag = ir_sub(l->b, ir_binary_int(l->b, OP_ADD, reader->next, field->shift),
                          indices[field->time_dimension]);
    IrValue *address = bank_start(g, number, reader->bank, lag);
    for (int a = 0; a < g->stencil->axis_count; a++)
        address = add_offset(g, address, a, indices[a + (a >= field->time_dimension)]);
    return ir_load(l->b, g->banks[number], address);
}

static void begin_points(const Grid *g, const char *name, const Loops *nest)
{
    IrBuilder *b = g->b;
    IrValue *count = lower_count_nest(g->l, nest);
    int threads = g->l->setting->target->max_block_threads > 1 ? POINT_THREADS : 1;
    lower_begin_launch(g->l, name, ir_quotient_up(b, count, ir_index(b, POINT_THREADS)),
                       (IrLaunch){.threads = threads});
    IrValue *thread = lower_begin_threads(g->l, POINT_THREADS);
    IrValue *point = ir_add(b, ir_binary_int(b, OP_MUL, ir_block_id(b), POINT_THREADS), thread);
    ir_begin_if(b, ir_binary(b, OP_LT, point, count));
    lower_bind_nest(g->l, nest, point);
}

static void end_points(const Grid *g)
{
    ir_end(g->b);
    lower_end_threads(g->l);
    ir_end(g->b);
}

static void lower_starts(const Grid *g)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    Loops box = {0};
    for (int a = 0; a < stencil->axis_count; a++)
        list_push(g->l->job, &box, stencil->axes[a].loop);
    BankReader reader = {g, ir_index(b, 0), lower_bound(g, stencil->levels.begin), true};
    g->l->storage = (Storage){.load = read_bank, .data = &reader};
    list_each (start, &stencil->starts) {
        begin_points(g, "start", &box);
        lower_bind(g->l, stencil->levels.index, ir_binary_int(b, OP_SUB, reader.next, start->lag));
        IrValue *value = lower_expr(g->l, start->value);
        ir_store(b, g->banks[start->field],
                 grid_address(g, start->field, reader.bank, ir_index(b, start->lag)), value);
        grid_store_output(g, start->field, value, start->exists);
        end_points(g);
    }
    g->l->storage = (Storage){0};
}

static void lower_results(const Grid *g, IrValue *bank, IrValue *next)
{
    g->l->storage = (Storage){.load = read_bank, .data = &(BankReader){g, bank, next, false}};
    list_each (result, &g->stencil->results) {
        begin_points(g, "result", &(*result)->loops);
        lower_step(g->l, *result);
        end_points(g);
    }
    g->l->storage = (Storage){0};
}

// The launches of steps

// Returns whether no tile has a halo, so that one launch can take every step.
static IrValue *measure_axes(Grid *g)
{
    IrBuilder *b = g->b;
    const StencilPlan *plan = g->plan;
    IrValue *is_whole = ir_int(b, SCALAR_BOOL, 1);
    g->level_cells = ir_index(b, 1);
    for (int last = g->stencil->axis_count - 1, a = last; a >= 0; a--) {
        const Axis *own = &g->stencil->axes[a];
        GridAxis *axis = &g->axes[a];
        int tile = plan->threads[a] * plan->cells[a], unit = a == last ? stencil_chunk(plan) : 1;
        axis->begin = lower_bound(g, own->loop.begin);
        axis->extent =
            ir_binary_int(b, OP_MAX, ir_sub(b, lower_bound(g, own->loop.end), axis->begin), 0);
        IrValue *fits = own->wraps || !own->reach ? ir_int(b, SCALAR_BOOL, !own->reach)
                                                  : ir_binary_int(b, OP_LE, axis->extent, tile);
        IrValue *halos[2];
        for (int side = 0; side < 2; side++)
            halos[side] = ir_binary_int(
                b, OP_MUL,
                ir_select(b, fits, ir_index(b, 0), ir_index(b, plan->halos[a][side] / unit)), unit);
        axis->low_halo = halos[0];
        axis->inner = ir_sub(b, ir_index(b, tile), ir_add(b, halos[0], halos[1]));
        axis->tile_count = ir_quotient_up(b, axis->extent, axis->inner);
        is_whole = ir_binary(b, OP_AND, is_whole, fits);

        axis->stride = g->level_cells;
        int align = a == last ? ROW_ALIGN_CELLS : 1;
        IrValue *units = ir_quotient_up(b, axis->extent, ir_index(b, align));
        g->level_cells = ir_mul(b, g->level_cells, ir_binary_int(b, OP_MUL, units, align));
    }
    return is_whole;
}

static void place_banks(Grid *g, IrValue *leg_count)
{
    IrBuilder *b = g->b;
    const Stencil *stencil = g->stencil;
    IrValue *bank_count = ir_index(b, 2);
    if (stencil->starts_by_cell && stencil->cell_results.count == stencil->results.count)
        bank_count =
            ir_select(b, ir_binary_int(b, OP_GT, leg_count, 1), bank_count, ir_index(b, 0));
    for (int f = 0; f < stencil->field_count; f++) {
        const Field *field = &stencil->fields[f];
        IrValue *levels = ir_binary_int(b, OP_MUL, bank_count, field->kept);
        g->banks[f] = ir_workspace(b, field->tensor->name, field->tensor->type,
                                   ir_mul(b, levels, g->level_cells));
    }
}

void stencil_lower(Lowering *l, const void *plan)
{
    IrBuilder *b = l->b;
    Grid g = {.l = l, .b = b, .plan = plan};
    const Stencil *stencil = g.stencil = g.plan->stencil;
    IrValue *is_whole = measure_axes(&g), *blocks = ir_index(b, 1);
    for (int a = 0; a < stencil->axis_count; a++)
        blocks = ir_mul(b, blocks, g.axes[a].tile_count);

    IrValue *begin = lower_bound(&g, stencil->levels.begin);
    IrValue *total =
        ir_binary_int(b, OP_MAX, ir_sub(b, lower_bound(&g, stencil->levels.end), begin), 0);
    IrValue *most = ir_select(b, is_whole, ir_index(b, INT32_MAX / 2), ir_index(b, g.plan->steps));
    bool needs_leg = stencil->starts_by_cell || stencil->cell_results.count > 0;
    IrValue *leg_count = ir_binary_int(b, OP_MAX, ir_quotient_up(b, total, most), needs_leg);
    place_banks(&g, leg_count);
    if (!stencil->starts_by_cell)
        lower_starts(&g);

    IrValue *number = ir_begin_for(b, "leg", ir_index(b, 0), leg_count, ir_index(b, 1));
    IrValue *done = ir_mul(b, number, most), *never = ir_int(b, SCALAR_BOOL, 0);
    Leg leg = {
        .first_level = ir_named(ir_add(b, begin, done), "first_level"),
        .step_count = ir_named(ir_binary(b, OP_MIN, ir_sub(b, total, done), most), "steps"),
        .bank = ir_named(ir_residue(b, number, ir_index(b, 2)), "bank"),
        .is_first = stencil->starts_by_cell ? ir_binary_int(b, OP_EQ, number, 0) : never,
        .is_last = stencil->cell_results.count == stencil->results.count
                       ? ir_binary(b, OP_EQ, ir_binary_int(b, OP_ADD, number, 1), leg_count)
                       : never,
    };
    lower_begin_launch(l, "steps", blocks, patch_launch(g.plan));
    patch_lower_leg(&g, &leg);
    ir_end(b);
    ir_end(b);
    if (stencil->cell_results.count == 0)
        lower_results(&g, ir_residue(b, leg_count, ir_index(b, 2)), ir_add(b, begin, total));
}
