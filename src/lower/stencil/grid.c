// Cuts a stencil's box into tiles, and finds its cells in the banks and the outputs.

#include "lower/stencil/grid.h"

enum { ROW_ALIGN_CELLS = 4 };

IrValue *grid_lower_bound(const Grid *g, const Expr *bound)
{
    return lower_index(g->l, bound);
}

static void cut_axis(Grid *g, int a)
{
    IrBuilder *b = g->b;
    const StencilPlan *plan = g->plan;
    const Axis *own = &g->stencil->axes[a];
    GridAxis *axis = &g->axes[a];
    int tile = plan->threads[a] * plan->cells[a];
    int unit = a == g->stencil->axis_count - 1 ? stencil_chunk(plan) : 1;
    IrValue *fits = own->wraps || !own->reach ? ir_int(b, SCALAR_BOOL, !own->reach)
                                              : ir_binary_int(b, OP_LE, axis->extent, tile);
    IrValue *halos[2];
    for (int side = 0; side < 2; side++) {
        IrValue *units =
            ir_select(b, fits, ir_index(b, 0), ir_index(b, plan->halos[a][side] / unit));
        halos[side] = ir_binary_int(b, OP_MUL, units, unit);
    }
    axis->low_halo = halos[0];
    axis->inner = ir_sub(b, ir_index(b, tile), ir_add(b, halos[0], halos[1]));
    axis->tile_count = ir_quotient_up(b, axis->extent, axis->inner);
    axis->end_touched = ir_index(b, tile);
    g->is_whole = ir_binary(b, OP_AND, g->is_whole, fits);
    g->tile_count = ir_mul(b, g->tile_count, axis->tile_count);
}

Grid grid_new(Lowering *l, const StencilPlan *plan)
{
    IrBuilder *b = l->b;
    Grid g = {l, b, plan, plan->stencil, .is_whole = ir_int(b, SCALAR_BOOL, 1)};
    g.tile_count = g.level_cells = ir_index(b, 1);
    for (int last = g.stencil->axis_count - 1, a = last; a >= 0; a--) {
        const Loop *loop = &g.stencil->axes[a].loop;
        GridAxis *axis = &g.axes[a];
        axis->begin = grid_lower_bound(&g, loop->begin);
        axis->extent =
            ir_binary_int(b, OP_MAX, ir_sub(b, grid_lower_bound(&g, loop->end), axis->begin), 0);
        axis->stride = g.level_cells;
        int align = a == last ? ROW_ALIGN_CELLS : 1;
        IrValue *units = ir_quotient_up(b, axis->extent, ir_index(b, align));
        g.level_cells = ir_mul(b, g.level_cells, ir_binary_int(b, OP_MUL, units, align));
        if (a != plan->march_axis)
            cut_axis(&g, a);
    }
    return g;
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

void grid_lower_step(const Grid *g, const Step *step)
{
    lower_stmt(g->l, &(Stmt){.kind = STMT_EQUATION,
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
        grid_lower_step(g, *result);
    g->l->storage = (Storage){0};
}

IrValue *grid_is_interior(const Grid *g, int axis, IrValue *begin, IrValue *end)
{
    IrBuilder *b = g->b;
    int margin = g->stencil->axes[axis].reach ? MAX_REACH : 0;
    IrValue *is_low_inside = ir_binary_int(b, OP_GE, begin, margin);
    IrValue *limit = ir_binary_int(b, OP_SUB, g->axes[axis].extent, margin);
    return ir_binary(b, OP_AND, is_low_inside, ir_binary(b, OP_LE, end, limit));
}

IrValue *grid_place_tile(const Grid *g, IrValue **origins)
{
    IrBuilder *b = g->b;
    IrValue *number = ir_block_id(b), *is_interior = ir_int(b, SCALAR_BOOL, 1);
    if (g->l->setting->target->max_block_threads > 1) // A GPU has fewer than 2^31 blocks.
        number = ir_convert(b, SCALAR_U32, number);
    for (int a = g->stencil->axis_count - 1; a >= 0; a--) {
        const GridAxis *axis = &g->axes[a];
        IrValue *count = ir_convert(b, number->type.scalar, axis->tile_count);
        IrValue *tile = ir_convert(b, SCALAR_INDEX, a ? ir_residue(b, number, count) : number);
        number = ir_quotient(b, number, count);
        origins[a] = ir_sub(b, ir_mul(b, tile, axis->inner), axis->low_halo);
        IrValue *first = ir_binary_int(b, OP_ADD, origins[a], axis->first_touched);
        is_interior =
            ir_binary(b, OP_AND, is_interior,
                      grid_is_interior(g, a, first, ir_add(b, origins[a], axis->end_touched)));
    }
    return is_interior;
}

void grid_bind(const Grid *g, int axis, IrValue *offset, bool is_in_box)
{
    IrBuilder *b = g->b;
    IrValue *extent = ir_binary_int(b, OP_MAX, g->axes[axis].extent, 1);
    if (!is_in_box && g->stencil->axes[axis].wraps)
        offset = ir_binary(b, OP_MOD, offset, extent);
    else if (!is_in_box)
        offset = ir_binary(b, OP_MIN, ir_binary_int(b, OP_MAX, offset, 0),
                           ir_binary_int(b, OP_SUB, extent, 1));
    lower_bind(g->l, g->stencil->axes[axis].loop.index, ir_add(b, g->axes[axis].begin, offset));
}

void grid_bind_level(const Grid *g, const Leg *leg, IrValue *step)
{
    lower_bind(g->l, g->stencil->levels.index, ir_add(g->b, leg->first_level, step));
}

IrValue *grid_read_bank(Lowering *l, const Expr *access, IrValue *const *indices, void *data)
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
