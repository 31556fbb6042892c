// The epilogue: runs the kernel's last equations on the sums, straight from the accumulators.

#include <math.h>

#include "lower/fetch.h"
#include "lower/tensor/stages.h"
#include "schedule/contraction.h"

// A cell of a thread's fragment.
typedef struct {
    int group; // of columns
    int half;  // 0 for row g, 1 for row g + 8
    int side;  // 0 for column 2 q, 1 for the next
} Cell;

typedef struct {
    const Design *d;
    const Fragment *fragment;
    IrValue *left_out; // bits, as for exact_note_doubts, of the groups that are not to be stored
} Epilogue;

static IrValue *quarter_of(const Design *d, const Fragment *fragment)
{
    return design_digit(d, fragment->lane, 1, QUAD_LANES);
}

static Point row_of(const Design *d, const Fragment *fragment, int half)
{
    return design_cell(d, d->boxes[SIDE_ROWS], fragment->corner, fragment->row,
                       half * FRAGMENT_ROWS / 2);
}

static Point point_of(const Epilogue *e, Cell cell)
{
    const Design *d = e->d;
    return design_cell(d, d->boxes[SIDE_COLUMNS], row_of(d, e->fragment, cell.half),
                       design_times(d, quarter_of(d, e->fragment), 2),
                       cell.group * FRAGMENT_COLUMNS + cell.side);
}

// A cell beyond the extents is in doubt only if it is NaN.
static Margin keep_within(const Design *d, Side side, const Point *cell, Margin margin)
{
    margin.floor = ir_select(d->b, design_has_cell(d, d->boxes[side], cell), margin.floor,
                             ir_float(d->b, SCALAR_F32, -INFINITY));
    return margin;
}

static Margin margin_at(const Design *d, Side side, Point cell)
{
    Point real = design_clamp(d, d->boxes[side], cell);
    design_bind(d, &real);
    return keep_within(d, side, &cell, split_recorded_margin(d, side));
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
                                              fragment->lane, round * WARP_LANES));
        margins[round] = ir_vector(b, (IrValue *[]){margin.root, margin.floor}, 2);
    }
    ir_call(b, WARP_SYNC, VOID);
    for (int round = 0; round < rounds; round++)
        ir_store_lanes(
            b, fragment->column_margins,
            design_times(d, design_plus(d, fragment->lane, (int64_t)round * WARP_LANES), 2),
            margins[round], 8);
    ir_call(b, WARP_SYNC, VOID);
}

void epilogue_prepare(const Design *d, Fragment *fragment)
{
    if (!d->plan->format->is_split)
        return;
    for (int half = 0; half < 2 && tensor_is_split(d->plan, SIDE_ROWS); half++)
        fragment->row_margins[half] = margin_at(d, SIDE_ROWS, row_of(d, fragment, half));
    tabulate_columns(d, fragment);
}

static int group_count(const Design *d)
{
    return d->plan->operands[SIDE_COLUMNS].box / FRAGMENT_COLUMNS;
}

static IrValue *index_of(const Design *d, Cell cell)
{
    return ir_index(d->b, cell.group * FRAGMENT_CELLS + 2 * cell.half + cell.side);
}

static int64_t doubt_bit(int half, int group)
{
    return INT64_C(1) << (half * DOUBT_ROW_BITS + group);
}

// Undoes the split's scales, and returns which sums are in doubt.
static IrValue *unscale_sums(const Design *d, const Fragment *fragment)
{
    IrBuilder *b = d->b;
    IrValue *doubts = ir_int(b, SCALAR_U32, 0);
    for (int group = 0; group < group_count(d); group++) {
        IrValue *first = design_plus(d, design_times(d, quarter_of(d, fragment), 2),
                                     (int64_t)group * FRAGMENT_COLUMNS);
        IrValue *margins =
            ir_load_lanes(b, fragment->column_margins, design_times(d, first, 2), 4, CHUNK_BYTES);
        for (int half = 0; half < 2; half++) {
            IrValue *is_in_doubt = ir_int(b, SCALAR_BOOL, 0);
            for (int side = 0; side < 2; side++) {
                Margin row = fragment->row_margins[half];
                Margin column = {ir_lane_at(b, margins, 2 * side),
                                 ir_lane_at(b, margins, 2 * side + 1)};
                IrValue *at = index_of(d, (Cell){group, half, side}),
                        *sum = ir_load(b, fragment->sums, at);
                is_in_doubt =
                    ir_binary(b, OP_OR, is_in_doubt, split_is_in_doubt(d, sum, row, column));
                ir_store(b, fragment->sums, at, split_unscale(d, sum, row, column));
            }
            IrValue *more = ir_binary_int(b, OP_OR, doubts, doubt_bit(half, group));
            doubts = ir_select(b, is_in_doubt, more, doubts);
        }
    }
    return doubts;
}

static void finish_cell(const Epilogue *e, Cell cell)
{
    Point point = point_of(e, cell);
    stretch_finish_cell(e->d, &e->fragment->work, &point,
                        ir_load(e->d->b, e->fragment->sums, index_of(e->d, cell)));
}

static IrValue *is_stored(const Epilogue *e, int half, int group)
{
    IrBuilder *b = e->d->b;
    if (!e->left_out)
        return ir_int(b, SCALAR_BOOL, true);
    return ir_binary_int(b, OP_EQ, ir_binary_int(b, OP_AND, e->left_out, doubt_bit(half, group)),
                         0);
}

static void finish_partial_tile(const Epilogue *e)
{
    const Design *d = e->d;
    for (int half = 0; half < 2; half++) {
        Point row = row_of(d, e->fragment, half);
        ir_begin_if(d->b, design_has_cell(d, d->boxes[SIDE_ROWS], &row));
        for (int group = 0; group < group_count(d); group++) {
            IrValue *is_due = is_stored(e, half, group);
            for (int side = 0; side < 2; side++) {
                Cell cell = {group, half, side};
                Point point = point_of(e, cell);
                ir_begin_if(d->b, ir_binary(d->b, OP_AND, is_due,
                                            design_has_cell(d, d->boxes[SIDE_COLUMNS], &point)));
                finish_cell(e, cell);
                ir_end(d->b);
            }
        }
        ir_end(d->b);
    }
}

// A thread's two neighbouring stores are merged later, and a quad's then fill a sector.
static void finish_whole_groups(const Epilogue *e, int first)
{
    for (int group = first; group < group_count(e->d); group++)
        for (int i = 0; i < FRAGMENT_CELLS; i++)
            finish_cell(e, (Cell){group, i / 2, i % 2});
}

// Results that change hands before they are stored

static bool catch_result(Lowering *l, const Expr *access, IrValue *const *indices, IrValue *value,
                         void *data)
{
    (void)l, (void)access, (void)indices;
    *(IrValue **)data = value;
    return true;
}

// Lane q's pair i becomes lane i's pair q, in two rounds that each swap half of them.
static void transpose_quad(const Design *d, const Fragment *fragment, IrValue *pairs[QUAD_LANES])
{
    IrBuilder *b = d->b;
    for (int bit = 1; bit < QUAD_LANES; bit *= 2) {
        IrValue *is_upper = ir_binary_int(b, OP_NE, design_digit(d, fragment->lane, bit, 2), 0);
        for (int low = 0; low < QUAD_LANES; low++) {
            if (low & bit)
                continue;
            IrValue *sent = ir_select(b, is_upper, pairs[low], pairs[low | bit]);
            IrValue *received = ir_shuffle(b, sent, ir_binary_int(b, OP_XOR, fragment->lane, bit));
            pairs[low] = ir_select(b, is_upper, received, pairs[low]);
            pairs[low | bit] = ir_select(b, is_upper, pairs[low | bit], received);
        }
    }
}

// Runs the lone equation on the thread's two cells of a group, and returns what it would store.
static IrValue *catch_pair(const Epilogue *e, int group, int half)
{
    IrValue *results[2];
    for (int side = 0; side < 2; side++) {
        e->d->l->storage = (Storage){.store = catch_result, .data = &results[side]};
        finish_cell(e, (Cell){group, half, side});
    }
    e->d->l->storage = (Storage){0};
    return ir_vector(e->d->b, results, 2);
}

static void store_results(const Design *d, Point row, IrValue *column, int columns_on,
                          IrValue *results)
{
    Point point = design_cell(d, d->boxes[SIDE_COLUMNS], row, column, columns_on);
    design_bind(d, &point);
    IrValue *index,
        *buffer = design_locate_access(d, contraction_target(d->plan->contraction), &index);
    ir_store_lanes(d->b, buffer, index, results, type_bytes(results->type));
}

// A pair of 16-bit results is only 4 bytes, and storing those costs a tenth of a large product's
// time.
static void trade_groups(const Epilogue *e, int first, int half)
{
    const Design *d = e->d;
    Type type = contraction_target(d->plan->contraction)->type;
    IrValue *pairs[QUAD_LANES];
    for (int i = 0; i < QUAD_LANES; i++)
        pairs[i] = ir_bitcast(d->b, type_bytes(type) == 2 ? TYPE(U32) : TYPE(U16),
                              catch_pair(e, first + i, half));
    transpose_quad(d, e->fragment, pairs);
    store_results(d, row_of(d, e->fragment, half),
                  design_times(d, quarter_of(d, e->fragment), FRAGMENT_COLUMNS),
                  first * FRAGMENT_COLUMNS,
                  ir_bitcast(d->b, type_of(type.scalar, FRAGMENT_COLUMNS),
                             ir_vector(d->b, pairs, QUAD_LANES)));
}

// `stage` has eight rows for each warp.
static void stage_groups(const Epilogue *e, IrValue *stage, int first, int half)
{
    enum { ROWS = FRAGMENT_ROWS / 2 };
    const Design *d = e->d;
    IrBuilder *b = d->b;
    int size = type_bytes(stage->type), pitch = STAGED_ROW_BYTES / (size == 4 ? 4 : 2 * size);
    IrValue *top = design_times(d, e->fragment->warp, (int64_t)ROWS * pitch);
    IrValue *own = ir_add(
        b, ir_add(b, top, design_times(d, design_digit(d, e->fragment->row, 1, ROWS), pitch)),
        design_times(d, quarter_of(d, e->fragment), 2));
    IrValue *pairs[QUAD_LANES], *results[ROWS];
    for (int i = 0; i < QUAD_LANES; i++)
        pairs[i] = catch_pair(e, first + i, half);
    ir_call(b, WARP_SYNC, VOID);
    for (int i = 0; i < QUAD_LANES; i++)
        ir_store_lanes(b, stage, design_plus(d, own, (int64_t)i * FRAGMENT_COLUMNS), pairs[i],
                       2 * size);
    ir_call(b, WARP_SYNC, VOID);
    for (int i = 0; i < ROWS; i++)
        results[i] = ir_load(b, stage,
                             design_plus(d, ir_add(b, top, e->fragment->lane), (int64_t)i * pitch));
    for (int i = 0; i < ROWS; i++) {
        Point row = design_cell(d, d->boxes[SIDE_ROWS], e->fragment->corner,
                                design_times(d, e->fragment->warp, FRAGMENT_ROWS), half * ROWS + i);
        store_results(d, row, e->fragment->lane, first * FRAGMENT_COLUMNS, results[i]);
    }
}

static void finish_whole_tile(const Epilogue *e)
{
    const Design *d = e->d;
    Stores stores = d->plan->shares_depth ? STORES_PAIRED : d->plan->stores;
    IrValue *stage = NULL;
    if (stores == STORES_STAGED) {
        Type type = contraction_target(d->plan->contraction)->type;
        int64_t bytes = d->plan->operands[SIDE_ROWS].box / 2 * (int64_t)STAGED_ROW_BYTES;
        stage = ir_named(ir_alloc(d->b, SPACE_SHARED, type, bytes / type_bytes(type), CHUNK_BYTES),
                         "stage");
    }
    int first = 0;
    for (; stores != STORES_PAIRED && first + QUAD_LANES <= group_count(d); first += QUAD_LANES)
        for (int half = 0; half < 2; half++)
            if (stage)
                stage_groups(e, stage, first, half);
            else
                trade_groups(e, first, half);
    finish_whole_groups(e, first);
}

static void finish_tile(const Design *d, const Fragment *fragment)
{
    IrBuilder *b = d->b;
    Epilogue e = {.d = d, .fragment = fragment};
    if (d->plan->format->is_split) {
        Fragment scaled = *fragment;
        for (int half = 0; half < 2 && tensor_is_raw(d->plan, SIDE_ROWS); half++) {
            Point row = row_of(d, fragment, half);
            scaled.row_margins[half] = keep_within(d, SIDE_ROWS, &row, scaled.row_margins[half]);
        }
        IrValue *doubts = exact_note_doubts(d, fragment, unscale_sums(d, &scaled));
        // The exact route needs the inputs that storing those cells would overwrite.
        if (d->l->in_place.entries && !d->plan->shares_depth)
            e.left_out = doubts;
    }

    IrValue *is_whole =
        ir_binary(b, OP_AND, design_has_box(d, d->boxes[SIDE_ROWS], &fragment->corner),
                  design_has_box(d, d->boxes[SIDE_COLUMNS], &fragment->corner));
    if (e.left_out) {
        IrValue *has_gaps = ir_call(b, ANY_LANE, BOOL, ir_binary_int(b, OP_NE, e.left_out, 0));
        is_whole = ir_binary(b, OP_AND, is_whole, ir_unary(b, OP_NOT, has_gaps));
    }
    ir_begin_if(b, is_whole);
    finish_whole_tile(&e);
    ir_else(b);
    finish_partial_tile(&e);
    ir_end(b);
}

void epilogue_run(const Design *d, const Fragment *fragment)
{
    IrValue *has_effect = design_has_effect(d, fragment->corner);
    guard_begin(d->b, has_effect);
    finish_tile(d, fragment);
    guard_end(d->b, has_effect);
}
