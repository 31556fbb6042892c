// Takes a tile through a launch's steps on a CPU. The tile's levels lie in a ring in the cache, and
// each step walks only the cells that exist and that the kept ones still depend on. A row goes in
// whole vectors, which may overlap at its ends. Those of its interior test for no boundary.

#include "lower/span.h"
#include "lower/stencil/grid.h"

enum { ROW_MARGIN = 4 * MAX_REACH }; // on either side, which keeps rows aligned
enum { MAX_KEPT_TESTS = 16, PAGE_BYTES = 4096 };

typedef struct {
    const Grid *grid;
    Lowering *l;
    IrBuilder *b;
    const Leg *leg;
    const Stencil *stencil;
    IrValue *origins[MAX_AXES];
    int64_t strides[MAX_AXES], first_cell, level_cells;
    IrValue *rings[MAX_FIELDS];
    Map tests; // a Coefficient to its values along a row
    IrValue *step;
    int field, lag;
} Tile;

// Within the tile.
typedef struct {
    IrValue *begin[MAX_AXES], *end[MAX_AXES];
} Region;

// With the axes bound. `cell` is its place in a level.
typedef void Visitor(const Tile *t, IrValue *cell);

static IrValue *floor_to(IrBuilder *b, IrValue *place, int lanes)
{
    return ir_binary_int(b, OP_MUL, ir_binary_int(b, OP_DIV, place, lanes), lanes);
}

static IrValue *ceil_to(IrBuilder *b, IrValue *place, int lanes)
{
    return floor_to(b, ir_binary_int(b, OP_ADD, place, lanes - 1), lanes);
}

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
            begin = floor_to(b, begin, lanes);
            end = ceil_to(b, end, lanes);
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

// One of a region's rows, whose other axes are bound.
typedef struct {
    IrValue *start; // in a level
    Span span;
    IrValue *is_interior;
} Row;

static Row begin_rows(const Tile *t, Region region)
{
    IrBuilder *b = t->b;
    int last = t->stencil->axis_count - 1;
    Row row = {ir_index(b, t->first_cell),
               {region.begin[last], region.end[last]},
               ir_int(b, SCALAR_BOOL, 1)};
    for (int a = 0; a < last; a++) {
        const Axis *axis = &t->stencil->axes[a];
        bool is_single = t->grid->plan->cells[a] == 1 && !axis->reach;
        IrValue *place = ir_begin_for(b, axis->loop.index->name, region.begin[a],
                                      is_single ? ir_index(b, 1) : region.end[a], ir_index(b, 1));
        IrValue *offset = ir_add(b, t->origins[a], place);
        grid_bind(t->grid, a, offset, !axis->wraps);
        row.start = ir_add(b, row.start, ir_binary_int(b, OP_MUL, place, t->strides[a]));
        row.is_interior =
            ir_binary(b, OP_AND, row.is_interior,
                      grid_is_interior(t->grid, a, offset, ir_binary_int(b, OP_ADD, offset, 1)));
    }
    return row;
}

static void end_rows(const Tile *t)
{
    for (int a = 1; a < t->stencil->axis_count; a++)
        ir_end(t->b);
}

static void bind_place(const Tile *t, IrValue *place, bool is_in_box)
{
    int last = t->stencil->axis_count - 1;
    grid_bind(t->grid, last, ir_add(t->b, t->origins[last], place),
              is_in_box || !t->stencil->axes[last].wraps);
}

// Opens a loop over some places of a row, and binds each.
static IrValue *begin_run(const Tile *t, Span span, bool is_in_box)
{
    IrValue *place = span_begin_lanes(t->b, span);
    bind_place(t, place, is_in_box);
    return place;
}

// The part of a span that is at least `margin` cells within the box.
static Span keep_within(const Tile *t, Span span, int margin)
{
    IrBuilder *b = t->b;
    int last = t->stencil->axis_count - 1;
    IrValue *end = ir_sub(b, t->grid->axes[last].extent, t->origins[last]);
    return span_intersect(b, span,
                          (Span){ir_sub(b, ir_index(b, margin), t->origins[last]),
                                 ir_binary_int(b, OP_SUB, end, margin)});
}

static void walk(const Tile *t, Region region, Visitor *visit)
{
    IrBuilder *b = t->b;
    Row row = begin_rows(t, region);
    bool wraps = t->stencil->axes[t->stencil->axis_count - 1].wraps;
    Span inside = wraps ? keep_within(t, row.span, 0) : row.span;
    visit(t, ir_add(b, row.start, begin_run(t, inside, true)));
    ir_end(b);
    if (wraps) {
        visit(t,
              ir_add(b, row.start, begin_run(t, span_begin_margins(b, row.span, inside), false)));
        ir_end(b);
        ir_end(b);
    }
    end_rows(t);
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

static void compute_start(const Tile *t, IrValue *cell)
{
    write_ring(t, cell, lower_expr(t->l, start_of(t)->value));
}

static void load_bank(const Tile *t, IrValue *cell)
{
    IrValue *address = grid_address(t->grid, t->field, t->leg->bank, ir_index(t->b, t->lag));
    write_ring(t, cell, ir_load(t->b, t->grid->banks[t->field], address));
}

static void store_output(const Tile *t, IrValue *cell)
{
    grid_store_output(t->grid, t->field, read_ring(t, t->field, t->lag, cell),
                      t->lag ? start_of(t)->exists : t->stencil->fields[t->field].exists);
}

static void store_bank(const Tile *t, IrValue *cell)
{
    IrValue *bank = ir_sub(t->b, ir_index(t->b, 1), t->leg->bank);
    ir_store(t->b, t->grid->banks[t->field],
             grid_address(t->grid, t->field, bank, ir_index(t->b, t->lag)),
             read_ring(t, t->field, t->lag, cell));
}

static void store_results(const Tile *t, IrValue *cell)
{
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

// Steps

// A test of the place along a row is made once, and kept as wide as a cell. Indices are wider.
static void keep_tests(Tile *t, const Update *update)
{
    IrBuilder *b = t->b;
    int last = t->stencil->axis_count - 1, count = 0;
    int bytes = scalars[scalar_real(t->stencil->fields[0].tensor->type.scalar)].bytes;
    Region region = region_before(t, t->leg->step_count, t->l->setting->target->access_bytes);
    list_each (test, &update->coefficients) {
        if (test->value->type.scalar != SCALAR_BOOL || test->changes || test->axes != 1u << last ||
            expr_reads_tensor(test->value, NULL) || count++ >= MAX_KEPT_TESTS)
            continue;
        IrValue *row = ir_alloc(b, SPACE_SHARED, type_of(SCALAR_U8 + __builtin_ctz(bytes), 1),
                                t->grid->plan->cells[last], t->l->setting->target->access_bytes);
        map_put(t->l->job, &t->tests, test->var, ir_named(row, "holds"));
        IrValue *place = begin_run(t, (Span){region.begin[last], region.end[last]}, false);
        ir_store(b, row, place, ir_convert(b, row->type.scalar, lower_expr(t->l, test->value)));
        ir_end(b);
    }
}

// Nothing goes by a cell that does not exist, so it need not be set to 0.
static const Expr *without_existence(Job *job, const Expr *value, const Expr *exists)
{
    if (value->kind != EXPR_SELECT || tree_holds_reduction(value))
        return value;
    Exprs tested = condition_terms(job, value->args.items[0]), known = condition_terms(job, exists);
    list_each (term, &tested) {
        bool is_known = false;
        list_each (fact, &known)
            is_known |= expr_equal(*term, *fact);
        if (!is_known)
            return value;
    }
    return value->args.items[1];
}

static void compute_cell(const Tile *t, const Update *update, const Row *row, IrValue *place)
{
    IrBuilder *b = t->b;
    IrValue *cell = ir_add(b, row->start, place);
    list_each (tap, &update->taps) {
        int64_t offset = 0;
        for (int a = 0; a < t->stencil->axis_count; a++)
            offset += tap->offsets[a] * t->strides[a];
        if (tap->readers >> t->field & 1)
            lower_bind(t->l, tap->var,
                       read_ring(t, tap->field, tap->lag, ir_binary_int(b, OP_ADD, cell, offset)));
    }
    list_each (coefficient, &update->coefficients) {
        IrValue *kept = map_get(&t->tests, coefficient->var);
        if (coefficient->readers >> t->field & 1)
            lower_bind(t->l, coefficient->var,
                       kept ? ir_convert(b, SCALAR_BOOL, ir_load(b, kept, place))
                            : lower_expr(t->l, coefficient->value));
    }
    write_ring(t, cell,
               lower_expr(t->l, without_existence(t->l->job, update->values[t->field],
                                                  t->stencil->fields[t->field].exists)));
}

// The whole vectors of a row that may have cells which exist, as in a triangle.
static Span keep_existing(const Tile *t, Span span, int lanes)
{
    IrBuilder *b = t->b;
    const Axis *axis = &t->stencil->axes[t->stencil->axis_count - 1];
    Exprs terms = condition_terms(t->l->job, t->stencil->fields[t->field].exists);
    bind_place(t, ir_index(b, 0), true);
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(t->l->job, *term);
        int64_t factor;
        if (axis->wraps || !limit || !index_factor(t->l->job, limit, axis->loop.index, &factor))
            continue;
        IrValue *rest = lower_expr(t->l, limit);
        Span kept = span_limit(b, span, factor, rest);
        if (factor > 0)
            span.begin = ir_binary(b, OP_MAX, span.begin, floor_to(b, kept.begin, lanes));
        else
            span.end = ir_binary(b, OP_MIN, span.end, ceil_to(b, kept.end, lanes));
    }
    return span;
}

// Whether the field's cells are all alike, so that even one outside the box can be computed.
static bool is_uniform(const Tile *t)
{
    const Stencil *stencil = t->stencil;
    const Expr *value = without_existence(t->l->job, stencil->border.values[t->field],
                                          stencil->fields[t->field].exists);
    int last = stencil->axis_count - 1;
    list_each (coefficient, &stencil->border.coefficients)
        if (coefficient->readers >> t->field & coefficient->axes >> last & 1)
            return false;
    return !expr_uses_var(value, stencil->axes[last].loop.index);
}

static void compute_row(const Tile *t, const Row *row, int lanes)
{
    IrBuilder *b = t->b;
    Span span = keep_existing(t, row->span, lanes);
    if (is_uniform(t) && t->grid->plan->cells[t->stencil->axis_count - 1] % lanes == 0) {
        span = (Span){floor_to(b, span.begin, lanes), ceil_to(b, span.end, lanes)};
        compute_cell(t, &t->stencil->border, row, begin_run(t, span, true));
        ir_end(b);
        return;
    }
    ir_begin_if(b, ir_binary_int(b, OP_GE, span_length(b, span), lanes));
    Span inner =
        keep_within(t, span, t->stencil->axes[t->stencil->axis_count - 1].reach ? MAX_REACH : 0);
    IrValue *low = ceil_to(b, inner.begin, lanes);
    IrValue *vectors = ir_binary_int(b, OP_DIV, ir_sub(b, inner.end, low), lanes);
    vectors = ir_select(b, row->is_interior, ir_binary_int(b, OP_MAX, vectors, 0), ir_index(b, 0));
    inner = (Span){low, ir_add(b, low, ir_binary_int(b, OP_MUL, vectors, lanes))};

    ir_begin_if(b, ir_binary(b, OP_LT, span_length(b, inner), span_length(b, span)));
    IrValue *place = span_begin_vectors(b, span_begin_margins(b, span, inner), lanes, span.end);
    bind_place(t, place, false);
    compute_cell(t, &t->stencil->border, row, place);
    for (int open = 4; open; open--)
        ir_end(b);
    compute_cell(t, &t->stencil->interior, row, begin_run(t, inner, true));
    ir_end(b);

    ir_else(b);
    compute_cell(t, &t->stencil->border, row, begin_run(t, span, false));
    ir_end(b);
    ir_end(b);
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
    // A load waits for an earlier store to the same place in another page, so levels that are one
    // row each lie half a page apart. That gains a sixth on a Zen 5.
    int page_cells = PAGE_BYTES / type_bytes(stencil->fields[0].tensor->type);
    if (stencil_count_tiled(stencil) == 1)
        t->level_cells += (page_cells * 3 / 2 - t->level_cells % page_cells) % page_cells;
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
    keep_tests(&t, &t.stencil->border);
    keep_tests(&t, &t.stencil->interior);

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
        Row row = begin_rows(&t, region_before(&t, later, lanes));
        compute_row(&t, &row, lanes);
        end_rows(&t);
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
