// Places, loads, computes and stores a thread's patch.

#include "lower/stencil/patch.h"

enum { TEST_BITS = 32 };

Cell patch_cell(const StencilPlan *plan, int number)
{
    Cell cell = {{0}};
    for (int a = plan->stencil->axis_count - 1; a >= 0; number /= plan->cells[a--])
        cell.at[a] = number % plan->cells[a];
    return cell;
}

int patch_number(const StencilPlan *plan, Cell cell)
{
    int number = 0;
    for (int a = 0; a < plan->stencil->axis_count; a++)
        number = number * plan->cells[a] + cell.at[a];
    return number;
}

Sheet patch_sheet(const Patch *p)
{
    return job_array(p->l->job, IrValue *, p->cell_count);
}

void patch_launch(const Grid *grid, const Leg *leg, const char *name, void (*lower_tile)(Patch *p))
{
    IrBuilder *b = grid->b;
    const StencilPlan *plan = grid->plan;
    lower_begin_launch(
        grid->l, name, grid->tile_count,
        (IrLaunch){.threads = stencil_threads(plan), .min_resident = plan->resident});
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
    p.update = &p.stencil->interior;
    p.is_interior = true;
    lower_tile(&p);
    ir_else(b);
    p.update = &p.stencil->border;
    p.is_interior = false;
    lower_tile(&p);
    ir_end(b);
    ir_end(b);
}

// Cells

static IrValue *offset_in_box(const Patch *p, int axis, int cell)
{
    return ir_binary_int(p->b, OP_ADD, ir_add(p->b, p->origins[axis], p->corners[axis]),
                         patch_cell(p->grid->plan, cell).at[axis]);
}

static void bind_cell(const Patch *p, int cell, bool is_in_box)
{
    for (int a = 0; a < p->stencil->axis_count; a++)
        grid_bind(p->grid, a, offset_in_box(p, a, cell),
                  is_in_box || !stencil_is_tiled(p->stencil, a));
}

void patch_bind(const Patch *p, int cell)
{
    bind_cell(p, cell, p->is_interior);
}

// Whether the block keeps the chunk that starts at a cell. As unsigned numbers, the places before
// the first that it keeps are past the last.
static IrValue *is_kept(const Patch *p, int cell)
{
    IrBuilder *b = p->b;
    IrValue *holds = ir_int(b, SCALAR_BOOL, 1);
    for (int a = 0; a < p->stencil->axis_count; a++) {
        const GridAxis *axis = &p->grid->axes[a];
        IrValue *first = ir_add(b, p->origins[a], axis->low_halo), *count = axis->inner;
        if (!p->is_interior)
            count = ir_binary(b, OP_MIN, count, ir_sub(b, axis->extent, first));
        IrValue *place = ir_convert(b, SCALAR_U32, ir_sub(b, offset_in_box(p, a, cell), first));
        holds = ir_binary(b, OP_AND, holds,
                          ir_binary(b, OP_LT, place, ir_convert(b, SCALAR_U32, count)));
    }
    return holds;
}

void patch_each_kept(const Patch *p, bool takes_padding, CellVisitor *visit, const void *data)
{
    IrBuilder *b = p->b;
    int chunk = stencil_chunk(p->grid->plan), last = p->stencil->axis_count - 1;
    for (int first = 0; first < p->cell_count; first += chunk) {
        ir_begin_if(b, is_kept(p, first));
        for (int cell = first; cell < first + chunk; cell++) {
            bool needs_test = cell > first && !takes_padding && !p->is_interior;
            if (needs_test)
                ir_begin_if(b, ir_binary(b, OP_LT, offset_in_box(p, last, cell),
                                         p->grid->axes[last].extent));
            bind_cell(p, cell, true);
            visit(p, cell, data);
            if (needs_test)
                ir_end(b);
        }
        ir_end(b);
    }
}

// Banks

// A bank from the patch's first cell on, so that each of the others costs one addition.
static IrValue *view_patch(const Patch *p, int field, IrValue *bank, int lag)
{
    IrValue *buffer = p->grid->banks[field];
    bind_cell(p, 0, true);
    IrValue *address = grid_address(p->grid, field, bank, ir_index(p->b, lag));
    return ir_view(p->b, buffer, ir_binary_int(p->b, OP_MUL, address, type_bytes(buffer->type)),
                   buffer->type);
}

static IrValue *offset_in_view(const Patch *p, int cell)
{
    Cell at = patch_cell(p->grid->plan, cell);
    IrValue *offset = ir_index(p->b, 0);
    for (int a = 0; a < p->stencil->axis_count; a++)
        offset =
            ir_add(p->b, offset, ir_binary_int(p->b, OP_MUL, p->grid->axes[a].stride, at.at[a]));
    return offset;
}

// A row is padded to whole chunks, and a chunk beyond its ends may be any chunk.
static void load_at_border(const Patch *p, int field, int lag, Sheet values)
{
    IrBuilder *b = p->b;
    const Grid *g = p->grid;
    int last = p->stencil->axis_count - 1;
    int chunk = p->stencil->axes[last].wraps ? 1 : stencil_chunk(g->plan);
    for (int first = 0; first < p->cell_count; first += chunk) {
        patch_bind(p, first);
        if (chunk > 1) {
            IrValue *index = map_get(&p->l->values, p->stencil->axes[last].loop.index);
            IrValue *chunks =
                ir_quotient(b, ir_sub(b, index, g->axes[last].begin), ir_index(b, chunk));
            grid_bind(g, last, ir_binary_int(b, OP_MUL, chunks, chunk), true);
        }
        IrValue *address = grid_address(g, field, p->leg->bank, ir_index(b, lag));
        for (int n = 0; n < chunk; n++)
            values[first + n] = ir_load(b, g->banks[field], ir_binary_int(b, OP_ADD, address, n));
    }
}

Sheet patch_load(const Patch *p, int field, int lag)
{
    Sheet values = patch_sheet(p);
    if (!p->is_interior) {
        load_at_border(p, field, lag, values);
        return values;
    }
    IrValue *view = view_patch(p, field, p->leg->bank, lag);
    for (int cell = 0; cell < p->cell_count; cell++)
        values[cell] = ir_load(p->b, view, offset_in_view(p, cell));
    return values;
}

typedef struct {
    IrValue *view;
    Sheet values;
} Level;

static void store_cell(const Patch *p, int cell, const void *data)
{
    const Level *level = data;
    ir_store(p->b, level->view, offset_in_view(p, cell), level->values[cell]);
}

void patch_store(const Patch *p, int field, int lag, Sheet values)
{
    IrValue *bank = ir_sub(p->b, ir_index(p->b, 1), p->leg->bank);
    patch_each_kept(p, true, store_cell, &(Level){view_patch(p, field, bank, lag), values});
}

// Coefficients

int patch_project(const Patch *p, const Coefficient *coefficient, int cell)
{
    Cell first = patch_cell(p->grid->plan, cell);
    for (int a = 0; a < p->stencil->axis_count; a++)
        first.at[a] *= (int)(coefficient->axes >> a & 1);
    return patch_number(p->grid->plan, first);
}

static bool is_test(const Coefficient *coefficient)
{
    return coefficient->value->type.scalar == SCALAR_BOOL;
}

Sheet patch_pack(const Patch *p, const Coefficient *coefficient, Sheet values)
{
    IrBuilder *b = p->b;
    if (!is_test(coefficient))
        return values;
    Sheet words = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++) {
        if (!values[cell])
            continue;
        IrValue **word = &words[cell / TEST_BITS];
        IrValue *bit =
            ir_select(b, values[cell], ir_int(b, SCALAR_U32, INT64_C(1) << cell % TEST_BITS),
                      ir_int(b, SCALAR_U32, 0));
        *word = *word ? ir_binary(b, OP_OR, *word, bit) : bit;
    }
    return words;
}

void patch_bind_for(const Patch *p, int cell, const Expr *expr)
{
    bool loads = expr_reads_tensor(expr, NULL);
    for (int a = 0; a < p->stencil->axis_count; a++)
        grid_bind(p->grid, a, offset_in_box(p, a, cell),
                  p->is_interior || !stencil_is_tiled(p->stencil, a) ||
                      !(loads || p->stencil->axes[a].wraps));
}

Sheet patch_evaluate(const Patch *p, const Coefficient *coefficient)
{
    Sheet values = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++) {
        if (patch_project(p, coefficient, cell) == cell) {
            patch_bind_for(p, cell, coefficient->value);
            values[cell] = lower_expr(p->l, coefficient->value);
        }
    }
    return patch_pack(p, coefficient, values);
}

// A compiler that saw the same tests in every trip would unpack them ahead of the loop, and then
// spill them. A thread's shuffle with itself hides that.
Sheet patch_hide(const Patch *p, const Coefficient *coefficient, Sheet packed)
{
    IrBuilder *b = p->b;
    int lanes = p->l->setting->target->warp_lanes;
    if (!is_test(coefficient) || stencil_threads(p->grid->plan) % lanes != 0)
        return packed;
    IrValue *lane = ir_residue(b, ir_thread_id(b), ir_index(b, lanes));
    Sheet words = patch_sheet(p);
    for (int n = 0; n < p->cell_count; n++)
        words[n] = packed[n] ? ir_shuffle(b, packed[n], lane) : NULL;
    return words;
}

static IrValue *read_coefficient(const Patch *p, const Coefficient *coefficient, Sheet sheet,
                                 int cell)
{
    cell = patch_project(p, coefficient, cell);
    if (!is_test(coefficient))
        return sheet[cell];
    IrValue *bit =
        ir_binary_int(p->b, OP_AND, sheet[cell / TEST_BITS], INT64_C(1) << cell % TEST_BITS);
    return ir_binary_int(p->b, OP_NE, bit, 0);
}

// A side that is printed inside its `?:` becomes a branch, which costs more than it saves.
static void name_sides(const IrValue *after, const IrBlock *block)
{
    for (const IrValue *value = after ? after->next : block->first; value; value = value->next)
        for (int n = 1; value->op == IR_SELECT && n < value->args.count; n++)
            if (value->args.items[n]->op != IR_CONSTANT)
                ir_named(value->args.items[n], "side");
}

Sheet patch_compute(const Patch *p, int field, const Sheet *taps, const Sheet *coefficients)
{
    const Update *update = p->update;
    const IrValue *before = ir_cursor(p->b)->last;
    Sheet values = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++) {
        patch_bind(p, cell);
        list_each (tap, &update->taps)
            if (tap->readers >> field & 1)
                lower_bind(p->l, tap->var,
                           exchange_read(p->exchange, tap, taps[tap - update->taps.items], cell));
        list_each (it, &update->coefficients)
            if (it->readers >> field & 1)
                lower_bind(
                    p->l, it->var,
                    read_coefficient(p, it, coefficients[it - update->coefficients.items], cell));
        values[cell] = lower_expr(p->l, update->values[field]);
    }
    name_sides(before, ir_cursor(p->b));
    return values;
}
