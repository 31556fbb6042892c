// Takes a tile through a launch's steps on a CPU. The tile's levels lie in a ring in the cache, and
// each step walks only the cells that the kept ones still depend on. A row's interior is a loop of
// its own, without a test, which the C compiler vectorises.

#include "lower/stencil/grid.h"

enum { ROW_MARGIN = 4 * MAX_REACH }; // on either side, which keeps rows aligned

typedef struct {
    const Grid *grid;
    Lowering *l;
    IrBuilder *b;
    const Leg *leg;
    const Stencil *stencil;
    IrValue *origins[MAX_AXES];
    int64_t strides[MAX_AXES], first_cell, level_cells;
    IrValue *rings[MAX_FIELDS];
    IrValue *step;
    int field, lag;
} Tile;

// Within the tile.
typedef struct {
    IrValue *begin[MAX_AXES], *end[MAX_AXES];
} Region;

// With the axes bound. `cell` is its place in a level.
typedef void Visitor(const Tile *t, IrValue *cell, bool is_interior);

// The cells that the kept ones depend on, `steps` steps earlier. A row may be widened to whole
// vectors of `lanes` cells.
static Region region_before(const Tile *t, IrValue *steps, int lanes)
{
    IrBuilder *b = t->b;
    Region region;
    for (int a = 0; a < t->stencil->axis_count; a++) {
        const GridAxis *axis = &t->grid->axes[a];
        int growth[2];
        stencil_halo(t->stencil, a, 1, growth);
        IrValue *begin = ir_sub(b, axis->low_halo, ir_binary_int(b, OP_MUL, steps, growth[0]));
        IrValue *box_end = ir_sub(b, axis->extent, t->origins[a]);
        IrValue *end = ir_binary(b, OP_MIN, ir_add(b, axis->low_halo, axis->inner), box_end);
        end = ir_add(b, end, ir_binary_int(b, OP_MUL, steps, growth[1]));
        if (a == t->stencil->axis_count - 1) {
            begin = ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_DIV, begin, lanes), lanes);
            end = ir_binary_int(b, OP_MUL, ir_quotient_up(b, end, ir_index(b, lanes)), lanes);
        }
        if (!t->stencil->axes[a].wraps) {
            begin = ir_binary(b, OP_MAX, begin, ir_unary(b, OP_NEG, t->origins[a]));
            end = ir_binary(b, OP_MIN, end, box_end);
        }
        region.begin[a] = ir_binary_int(b, OP_MAX, begin, 0);
        region.end[a] = ir_binary_int(b, OP_MIN, end, t->grid->plan->cells[a]);
    }
    return region;
}

static void walk_run(const Tile *t, IrValue *row, IrValue *begin, IrValue *end, bool is_interior,
                     Visitor *visit)
{
    IrBuilder *b = t->b;
    int last = t->stencil->axis_count - 1;
    IrValue *place =
        ir_begin_for(b, t->stencil->axes[last].loop.index->name, begin, end, ir_index(b, 1));
    place->count = IR_IN_SIMD;
    grid_bind(t->grid, last, ir_add(b, t->origins[last], place),
              is_interior || !t->stencil->axes[last].wraps);
    visit(t, ir_add(b, row, place), is_interior);
    ir_end(b);
}

static void walk(const Tile *t, Region region, Visitor *visit)
{
    IrBuilder *b = t->b;
    int last = t->stencil->axis_count - 1;
    IrValue *row = ir_index(b, t->first_cell), *is_interior = ir_int(b, SCALAR_BOOL, 1);
    for (int a = 0; a < last; a++) {
        const Axis *axis = &t->stencil->axes[a];
        IrValue *place =
            ir_begin_for(b, axis->loop.index->name, region.begin[a], region.end[a], ir_index(b, 1));
        IrValue *offset = ir_add(b, t->origins[a], place);
        grid_bind(t->grid, a, offset, !axis->wraps);
        row = ir_add(b, row, ir_binary_int(b, OP_MUL, place, t->strides[a]));
        is_interior =
            ir_binary(b, OP_AND, is_interior,
                      grid_is_interior(t->grid, a, offset, ir_binary_int(b, OP_ADD, offset, 1)));
    }
    int margin = t->stencil->axes[last].reach ? MAX_REACH : 0;
    IrValue *end = region.end[last];
    IrValue *low =
        ir_binary(b, OP_MAX, ir_sub(b, ir_index(b, margin), t->origins[last]), region.begin[last]);
    low = ir_select(b, is_interior, ir_binary(b, OP_MIN, low, end), end);
    IrValue *high =
        ir_binary_int(b, OP_SUB, ir_sub(b, t->grid->axes[last].extent, t->origins[last]), margin);
    high = ir_binary(b, OP_MAX, ir_binary(b, OP_MIN, high, end), low);
    walk_run(t, row, low, high, true, visit);

    IrValue *side = ir_begin_for(b, "side", ir_index(b, 0), ir_index(b, 2), ir_index(b, 1));
    IrValue *is_low = ir_binary_int(b, OP_EQ, side, 0);
    side->count = 1;
    walk_run(t, row, ir_select(b, is_low, region.begin[last], high), ir_select(b, is_low, low, end),
             false, visit);
    for (int a = 0; a <= last; a++)
        ir_end(b);
}

static IrValue *ring_index(const Tile *t, int field, int lag, IrValue *cell)
{
    IrBuilder *b = t->b;
    int depth = t->stencil->fields[field].depth;
    IrValue *slot =
        ir_residue(b, ir_binary_int(b, OP_ADD, t->step, depth - lag), ir_index(b, depth + 1));
    return ir_add(b, ir_binary_int(b, OP_MUL, slot, t->level_cells), cell);
}

static IrValue *read_ring(const Tile *t, int field, int lag, IrValue *cell)
{
    IrValue *value = ir_load(t->b, t->rings[field], ring_index(t, field, lag, cell));
    return ir_convert(t->b, t->stencil->fields[field].tensor->type.scalar, value);
}

static void write_ring(const Tile *t, IrValue *cell, IrValue *value)
{
    IrValue *ring = t->rings[t->field];
    ir_store(t->b, ring, ring_index(t, t->field, t->lag, cell),
             ir_convert(t->b, ring->type.scalar, value));
}

static const Start *start_of(const Tile *t)
{
    const Start *start = t->stencil->starts.items;
    while (start->field != t->field || start->lag != t->lag)
        start++;
    return start;
}

static void compute_start(const Tile *t, IrValue *cell, bool is_interior)
{
    (void)is_interior;
    write_ring(t, cell, lower_expr(t->l, start_of(t)->value));
}

static void load_bank(const Tile *t, IrValue *cell, bool is_interior)
{
    (void)is_interior;
    IrValue *address = grid_address(t->grid, t->field, t->leg->bank, ir_index(t->b, t->lag));
    write_ring(t, cell, ir_load(t->b, t->grid->banks[t->field], address));
}

static void compute_cell(const Tile *t, IrValue *cell, bool is_interior)
{
    const Update *update = is_interior ? &t->stencil->interior : &t->stencil->border;
    list_each (tap, &update->taps) {
        int64_t offset = 0;
        for (int a = 0; a < t->stencil->axis_count; a++)
            offset += tap->offsets[a] * t->strides[a];
        if (tap->readers >> t->field & 1)
            lower_bind(
                t->l, tap->var,
                read_ring(t, tap->field, tap->lag, ir_binary_int(t->b, OP_ADD, cell, offset)));
    }
    list_each (coefficient, &update->coefficients)
        if (coefficient->readers >> t->field & 1)
            lower_bind(t->l, coefficient->var, lower_expr(t->l, coefficient->value));
    write_ring(t, cell, lower_expr(t->l, update->values[t->field]));
}

static void store_output(const Tile *t, IrValue *cell, bool is_interior)
{
    (void)is_interior;
    grid_store_output(t->grid, t->field, read_ring(t, t->field, t->lag, cell),
                      t->lag ? start_of(t)->exists : t->stencil->fields[t->field].exists);
}

static void store_bank(const Tile *t, IrValue *cell, bool is_interior)
{
    (void)is_interior;
    IrValue *bank = ir_sub(t->b, ir_index(t->b, 1), t->leg->bank);
    ir_store(t->b, t->grid->banks[t->field],
             grid_address(t->grid, t->field, bank, ir_index(t->b, t->lag)),
             read_ring(t, t->field, t->lag, cell));
}

static void store_results(const Tile *t, IrValue *cell, bool is_interior)
{
    (void)is_interior;
    IrValue *values[MAX_FIELDS][MAX_LAG + 1] = {{0}};
    for (int f = 0; f < t->stencil->field_count; f++)
        for (int lag = 1; lag <= t->stencil->fields[f].depth; lag++)
            values[f][lag] = read_ring(t, f, lag, cell);
    grid_lower_cell_results(t->grid, values);
}

static void store_if_output(const Tile *t)
{
    if (t->stencil->fields[t->field].tensor->role == TENSOR_OUTPUT)
        walk(t, region_before(t, ir_index(t->b, 0), 1), store_output);
}

static void each_level(Tile *t, IrValue *steps, Visitor *visit)
{
    for (t->field = 0; t->field < t->stencil->field_count; t->field++) {
        for (t->lag = 1; t->lag <= t->stencil->fields[t->field].depth; t->lag++) {
            walk(t, region_before(t, steps, 1), visit);
            if (visit == compute_start) {
                grid_bind_level(t->grid, t->leg, ir_index(t->b, -t->lag));
                store_if_output(t);
            }
        }
    }
}

static void place_rings(Tile *t)
{
    const Stencil *stencil = t->stencil;
    t->level_cells = 1;
    for (int last = stencil->axis_count - 1, a = last; a >= 0; a--) {
        int margin = a == last ? ROW_MARGIN : stencil->axes[a].reach;
        t->strides[a] = t->level_cells;
        t->first_cell += margin * t->level_cells;
        t->level_cells *= t->grid->plan->cells[a] + 2 * margin;
    }
    for (int f = 0; f < stencil->field_count; f++) {
        const Field *field = &stencil->fields[f];
        t->rings[f] = ir_named(ir_alloc(t->b, SPACE_SHARED, scratch_type(field),
                                        (field->depth + 1) * t->level_cells,
                                        t->l->setting->target->access_bytes),
                               field->tensor->name);
    }
}

void cache_lower_leg(const Grid *grid, const Leg *leg)
{
    IrBuilder *b = grid->b;
    lower_begin_launch(grid->l, "steps", grid->tile_count, (IrLaunch){.threads = 1});
    Tile t = {grid, grid->l, b, leg, grid->stencil, .step = ir_index(b, 0)};
    grid_place_tile(grid, t.origins);
    place_rings(&t);

    ir_begin_if(b, leg->is_first);
    if (t.stencil->starts_by_cell)
        each_level(&t, leg->step_count, compute_start);
    ir_else(b);
    each_level(&t, leg->step_count, load_bank);
    ir_end(b);

    t.step = ir_begin_for(b, "step", ir_index(b, 0), leg->step_count, ir_index(b, 1));
    grid_bind_level(grid, leg, t.step);
    for (t.field = t.lag = 0; t.field < t.stencil->field_count; t.field++) {
        // Only the last field of a step is not read within it.
        int is_last = t.field == t.stencil->field_count - 1;
        IrValue *later = ir_binary_int(b, OP_SUB, ir_sub(b, leg->step_count, t.step), is_last);
        int lanes = t.l->setting->target->access_bytes /
                    type_bytes(t.stencil->fields[t.field].tensor->type);
        walk(&t, region_before(&t, later, lanes), compute_cell);
        store_if_output(&t);
    }
    ir_end(b);

    t.step = leg->step_count;
    ir_begin_if(b, leg->is_last);
    walk(&t, region_before(&t, ir_index(b, 0), 1), store_results);
    ir_else(b);
    each_level(&t, ir_index(b, 0), store_bank);
    ir_end(b);
    ir_end(b);
}
