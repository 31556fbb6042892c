// The epilogue: runs the kernel's last equations on the sums, straight from the accumulators.

#include "lang/expr.h"
#include "lower/tensor/stages.h"

// A cell of a thread's fragment.
typedef struct {
    int group; // of columns
    int half;  // 0 for row g, 1 for row g + 8
    int side;  // 0 for column 2 q, 1 for the next
} Cell;

typedef struct {
    const Design *d;
    const Fragment *fragment;
    IrValue *doubts; // a variable, for the split
} Epilogue;

static IrValue *lane_of(const Design *d)
{
    return design_digit(d, ir_thread_id(d->b), 1, WARP_LANES);
}

static IrValue *quarter_of(const Design *d)
{
    return design_digit(d, ir_thread_id(d->b), 1, QUAD_LANES);
}

static Point row_of(const Design *d, const Fragment *fragment, int half)
{
    IrValue *top = design_times(d, ir_convert(d->b, SCALAR_INDEX, fragment->warp), FRAGMENT_ROWS);
    IrValue *row = ir_add(d->b, top, design_digit(d, lane_of(d), QUAD_LANES, 0));
    return design_cell(d, d->boxes[SIDE_ROWS], fragment->corner, row, half * FRAGMENT_ROWS / 2);
}

static Point point_of(const Epilogue *e, Cell cell)
{
    const Design *d = e->d;
    return design_cell(d, d->boxes[SIDE_COLUMNS], row_of(d, e->fragment, cell.half),
                       design_times(d, quarter_of(d), 2),
                       cell.group * FRAGMENT_COLUMNS + cell.side);
}

static Margin margin_at(const Design *d, Side side, Point cell)
{
    cell = design_clamp(d, d->boxes[side], cell);
    design_bind(d, &cell);
    return split_margin(d, side);
}

// Each warp works the columns' margins out once, into a table of its own.
static void tabulate_columns(const Design *d, Fragment *fragment)
{
    IrBuilder *b = d->b;
    int rounds = (d->plan->operands[SIDE_COLUMNS].box - 1) / WARP_LANES + 1;
    int64_t table_floats = 2 * (int64_t)rounds * WARP_LANES;
    int warps = tensor_consumers(d->plan) * GROUP_THREADS / WARP_LANES;
    IrValue *tables = ir_alloc(b, SPACE_SHARED, TYPE(F32), warps * table_floats, CHUNK_BYTES);
    fragment->column_margins = ir_named(
        ir_view(b, tables, design_times(d, fragment->warp, table_floats * (int64_t)sizeof(float)),
                TYPE(F32)),
        "margins");

    IrValue *margins[MAX_SPLIT_COLUMNS / WARP_LANES];
    for (int round = 0; round < rounds; round++) {
        Margin margin = margin_at(d, SIDE_COLUMNS,
                                  design_cell(d, d->boxes[SIDE_COLUMNS], fragment->corner,
                                              lane_of(d), round * WARP_LANES));
        margins[round] = ir_vector(b, (IrValue *[]){margin.root, margin.floor}, 2);
    }
    ir_call(b, WARP_SYNC, VOID);
    for (int round = 0; round < rounds; round++)
        ir_store_lanes(b, fragment->column_margins,
                       design_times(d, design_plus(d, lane_of(d), (int64_t)round * WARP_LANES), 2),
                       margins[round], 8);
    ir_call(b, WARP_SYNC, VOID);
}

void epilogue_prepare(const Design *d, Fragment *fragment)
{
    fragment->corner = design_locate_tile(d, fragment->tile);
    if (!d->plan->format->is_split)
        return;
    for (int half = 0; half < 2; half++)
        fragment->row_margins[half] = margin_at(d, SIDE_ROWS, row_of(d, fragment, half));
    tabulate_columns(d, fragment);
}

// Of the thread's two columns in a group.
static IrValue *load_column_margins(const Epilogue *e, int group)
{
    const Design *d = e->d;
    if (!d->plan->format->is_split)
        return NULL;
    IrValue *column =
        design_plus(d, design_times(d, quarter_of(d), 2), (int64_t)group * FRAGMENT_COLUMNS);
    return ir_load_lanes(d->b, e->fragment->column_margins, design_times(d, column, 2), 4,
                         CHUNK_BYTES);
}

static void finish_cell(const Epilogue *e, Cell cell, IrValue *column_margins)
{
    const Design *d = e->d;
    IrBuilder *b = d->b;
    IrValue *sum = ir_load(b, e->fragment->sums,
                           ir_index(b, cell.group * FRAGMENT_CELLS + 2 * cell.half + cell.side));
    if (column_margins) {
        Margin row = e->fragment->row_margins[cell.half];
        Margin column = {ir_lane(b, column_margins, ir_index(b, 2 * (int64_t)cell.side)),
                         ir_lane(b, column_margins, ir_index(b, 2 * (int64_t)cell.side + 1))};
        IrValue *doubts = ir_get(b, e->doubts);
        IrValue *more = ir_binary_int(b, OP_OR, doubts,
                                      INT64_C(1) << (cell.half * DOUBT_ROW_BITS + cell.group));
        ir_set(b, e->doubts, ir_select(b, split_is_in_doubt(d, sum, row, column), more, doubts));
        sum = split_unscale(d, sum, row, column);
    }
    Point point = point_of(e, cell);
    design_bind(d, &point);
    design_finish_cell(d, sum);
}

static int group_count(const Design *d)
{
    return d->plan->operands[SIDE_COLUMNS].box / FRAGMENT_COLUMNS;
}

static void finish_partial_tile(const Epilogue *e)
{
    const Design *d = e->d;
    for (int half = 0; half < 2; half++) {
        Point row = row_of(d, e->fragment, half);
        ir_begin_if(d->b, design_has_cell(d, d->boxes[SIDE_ROWS], &row));
        for (int group = 0; group < group_count(d); group++) {
            IrValue *margins = load_column_margins(e, group);
            for (int side = 0; side < 2; side++) {
                Cell cell = {group, half, side};
                Point point = point_of(e, cell);
                ir_begin_if(d->b, design_has_cell(d, d->boxes[SIDE_COLUMNS], &point));
                finish_cell(e, cell, margins);
                ir_end(d->b);
            }
        }
        ir_end(d->b);
    }
}

// A thread's two neighbouring stores are merged later, and a quad's then fill a sector.
static void finish_whole_tile(const Epilogue *e)
{
    for (int group = 0; group < group_count(e->d); group++) {
        IrValue *margins = load_column_margins(e, group);
        for (int i = 0; i < FRAGMENT_CELLS; i++)
            finish_cell(e, (Cell){group, i / 2, i % 2}, margins);
    }
}

// Narrow results

// A pair of 16-bit results is only 4 bytes, and storing those costs a tenth of a large product's
// time. Where the output runs along the columns, a quad trades pairs until each of its lanes holds
// a whole group. Returns the one equation's target if that is so.
static const Expr *find_narrow_target(const Design *d)
{
    const Expr *target = NULL;
    list_each (stmt, &d->plan->contraction->epilogue) {
        if ((*stmt)->kind == STMT_EQUATION && (target || (*stmt)->condition))
            return NULL;
        target = (*stmt)->kind == STMT_EQUATION ? (*stmt)->target : target;
    }
    const TiledLoop *inner = NULL;
    tensor_each_loop (loop, d->plan)
        inner = loop->side == SIDE_COLUMNS && loop->box > 1 ? loop : inner;
    if (!target || !inner || type_bytes(target->type) > 2 || target->type.scalar == SCALAR_BOOL ||
        inner->box % FRAGMENT_COLUMNS || group_count(d) % QUAD_LANES)
        return NULL;

    Layout layout = setting_layout(d->l->setting, target->tensor);
    for (int dimension = 0; dimension < target->args.count; dimension++) {
        const Expr *index = target->args.items[dimension];
        if (dimension == layout.unit_dimension
                ? index->kind != EXPR_VAR || index->var != inner->index
                : expr_uses_var(index, inner->index))
            return NULL;
    }
    return layout.unit_dimension >= 0 &&
                   layout.align_bytes >= FRAGMENT_COLUMNS * type_bytes(target->type)
               ? target
               : NULL;
}

static bool catch_result(Lowering *l, const Expr *access, IrValue *const *indices, IrValue *value,
                         void *data)
{
    (void)l, (void)access, (void)indices;
    *(IrValue **)data = value;
    return true;
}

// Lane q's pair i becomes lane i's pair q, in two rounds that each swap half of them.
static void transpose_quad(const Design *d, IrValue *pairs[QUAD_LANES])
{
    IrBuilder *b = d->b;
    for (int bit = 1; bit < QUAD_LANES; bit *= 2) {
        IrValue *is_upper = ir_binary_int(b, OP_NE, design_digit(d, lane_of(d), bit, 2), 0);
        for (int low = 0; low < QUAD_LANES; low++) {
            if (low & bit)
                continue;
            IrValue *sent = ir_select(b, is_upper, pairs[low], pairs[low | bit]);
            IrValue *received = ir_shuffle(b, sent, ir_binary_int(b, OP_XOR, lane_of(d), bit));
            pairs[low] = ir_select(b, is_upper, received, pairs[low]);
            pairs[low | bit] = ir_select(b, is_upper, pairs[low | bit], received);
        }
    }
}

// Finishes QUAD_LANES groups from `first` on, in one of the thread's rows.
static void finish_narrow_groups(const Epilogue *e, const Expr *target, int first, int half)
{
    const Design *d = e->d;
    IrBuilder *b = d->b;
    Type pair_type = type_bytes(target->type) == 2 ? TYPE(U32) : TYPE(U16);
    IrValue *pairs[QUAD_LANES], *results[2];
    for (int i = 0; i < QUAD_LANES; i++) {
        IrValue *margins = load_column_margins(e, first + i);
        for (int side = 0; side < 2; side++) {
            d->l->storage = (Storage){.store = catch_result, .data = &results[side]};
            finish_cell(e, (Cell){first + i, half, side}, margins);
        }
        pairs[i] = ir_bitcast(b, pair_type, ir_vector(b, results, 2));
    }
    d->l->storage = (Storage){0};
    transpose_quad(d, pairs);

    Point point =
        design_cell(d, d->boxes[SIDE_COLUMNS], row_of(d, e->fragment, half),
                    design_times(d, quarter_of(d), FRAGMENT_COLUMNS), first * FRAGMENT_COLUMNS);
    design_bind(d, &point);
    const Placement *placement = map_get(&d->l->placements, target->tensor);
    IrValue *index = ir_index(b, 0);
    for (int dimension = 0; dimension < target->args.count; dimension++)
        index = ir_add(b, index,
                       ir_mul(b, lower_expr(d->l, target->args.items[dimension]),
                              placement->strides[dimension]));
    Type group_type = type_of(target->type.scalar, FRAGMENT_COLUMNS);
    ir_store_lanes(b, placement->buffer, index,
                   ir_bitcast(b, group_type, ir_vector(b, pairs, QUAD_LANES)),
                   type_bytes(group_type));
}

void epilogue_run(const Design *d, const Fragment *fragment)
{
    IrBuilder *b = d->b;
    Epilogue e = {.d = d, .fragment = fragment};
    if (d->plan->format->is_split)
        e.doubts = ir_variable(b, "doubts", ir_int(b, SCALAR_U32, 0));

    const Expr *narrow = find_narrow_target(d);
    ir_begin_if(b, ir_binary(b, OP_AND, design_has_box(d, d->boxes[SIDE_ROWS], &fragment->corner),
                             design_has_box(d, d->boxes[SIDE_COLUMNS], &fragment->corner)));
    if (narrow)
        for (int i = 0; i < group_count(d) / QUAD_LANES * 2; i++)
            finish_narrow_groups(&e, narrow, i / 2 * QUAD_LANES, i % 2);
    else
        finish_whole_tile(&e);
    ir_else(b);
    finish_partial_tile(&e);
    ir_end(b);

    if (e.doubts)
        exact_note_doubts(d, fragment, ir_get(b, e.doubts));
}
