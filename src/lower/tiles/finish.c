// Runs the epilogue on a tile's sums, a vector at a time.

#include "lower/tiles/finish.h"

#include "lang/expr.h"

enum { MAX_STREAMS = 4 };

typedef struct {
    const Tiling *t;
    Planes sums;
    Exprs streams; // the accesses that are worth a prefetch
    IrValue *line; // of the row's sums
} Finishing;

static Planes read_sum(const Finishing *f, IrValue *position)
{
    Planes sum = {0};
    for (int p = 0; p < f->t->plan->plane_count; p++)
        sum.of[p] = ir_load(f->t->b, f->sums.of[p], ir_add(f->t->b, f->line, position));
    return sum;
}

static void finish_lane(const Tiling *t, IrValue *position, IrValue *is_real, void *data)
{
    IrValue *sum = planes_join(t, read_sum(data, position));
    if (is_real)
        ir_begin_if(t->b, is_real);
    lower_epilogue(t->l, t->plan->contraction, sum);
    if (is_real)
        ir_end(t->b);
}

// With few terms to a sum, the epilogue would wait for memory. This asks for the next row of tiles.
static void prefetch_streams(const Tiling *t, void *data)
{
    const Finishing *f = data;
    const Var *row = tiles_inner_loop(t->plan, SIDE_ROWS)->index;
    IrValue *own = map_get(&t->l->values, row);
    lower_bind(t->l, row, tiling_plus(t, own, t->plan->sides[SIDE_ROWS].cells));
    list_each (access, &f->streams) {
        Element element = tiling_element(t, *access);
        int line = CACHE_LINE_BYTES / type_bytes((*access)->type);
        for (int lane = 0; lane < run_lanes(t, SIDE_COLUMNS); lane += line)
            walk_prefetch(t, element.buffer, tiling_plus(t, element.offset, lane));
    }
    lower_bind(t->l, row, own);
}

static bool note_stream(const Expr *node, void *data)
{
    Finishing *f = data;
    const TilesPlan *plan = f->t->plan;
    Job *job = f->t->l->job;
    if (node->kind != EXPR_ACCESS || f->streams.count == MAX_STREAMS)
        return true;
    const Expr *access = expr_substitute(job, node, &(Map){0});
    bool is_stream = !tiles_is_gather(access) && !expr_uses_var(access, plan->contraction->sum) &&
                     expr_uses_var(access, tiles_inner_loop(plan, SIDE_ROWS)->index) &&
                     tiles_stride(job, access, tiles_inner_loop(plan, SIDE_COLUMNS)->index,
                                  f->t->l->setting) == 1;
    list_each (other, &f->streams)
        is_stream &= (*other)->tensor != access->tensor;
    if (is_stream)
        list_push(job, &f->streams, access);
    return true;
}

static void find_streams(Finishing *f)
{
    list_each (stmt, &f->t->plan->contraction->epilogue) {
        if ((*stmt)->kind == STMT_EQUATION) {
            expr_walk((*stmt)->target, note_stream, f);
            expr_walk((*stmt)->value, note_stream, f);
        }
    }
}

// Replaces the tile's spoilt sums. It seldom has any, so they are first counted a vector at a time.
static void mend_sums(Finishing f, Span rows, Span columns)
{
    const Tiling *t = f.t;
    IrBuilder *b = t->b;
    IrValue *spoilt = ir_variable(b, "spoilt", ir_int(b, SCALAR_I32, 0));
    for (int mends = 0; mends <= 1; mends++) {
        if (mends)
            ir_begin_if(b, ir_binary_int(b, OP_NE, ir_get(b, spoilt), 0));
        IrValue *row = walk_begin_count(t, "row", span_length(t->b, rows), 1);
        IrValue *column = walk_begin_count(t, "column", span_length(t->b, columns), 1);
        f.line = tiling_times(t, row, t->plan->sides[SIDE_COLUMNS].cells);
        IrValue *is_spoilt = tiling_is_spoilt(t, read_sum(&f, column));
        if (mends) {
            ir_begin_if(b, is_spoilt);
            tiling_bind_flat(t, SIDE_ROWS, ir_add(b, rows.begin, row));
            tiling_bind_flat(t, SIDE_COLUMNS, ir_add(b, columns.begin, column));
            Planes sum = planes_of(t, tiling_operand(t, t->plan->contraction->fallback));
            for (int p = 0; p < t->plan->plane_count; p++)
                ir_store(b, f.sums.of[p], ir_add(b, f.line, column), sum.of[p]);
            ir_end(b);
        } else {
            ir_set(b, spoilt, ir_add(b, ir_get(b, spoilt), ir_convert(b, SCALAR_I32, is_spoilt)));
        }
        ir_end(b);
        ir_end(b);
    }
    ir_end(b);
}

static void finish_rows(Finishing *f, const Places *slab, Span rows, const Run *run, bool is_whole)
{
    const Tiling *t = f->t;
    int width = t->plan->sides[SIDE_COLUMNS].cells;
    IrValue *row = walk_begin_count(t, "row", span_length(t->b, rows), 1);
    places_bind(t, slab, ir_add(t->b, ir_sub(t->b, rows.begin, slab->span.begin), row));
    f->line = tiling_times(t, row, width);
    RunWork work = {.on_lane = finish_lane,
                    .before_vector = prefetch_streams,
                    .data = f,
                    .is_once = t->l->in_place.entries != NULL};
    if (is_whole)
        run_visit_whole(t, run, width / t->plan->lanes, &work);
    else
        run_visit(t, run, (Span){ir_index(t->b, 0), run->length}, &work);
    ir_end(t->b);
}

// After a short sum, the loops' own work would count. A tile of the full width then has its own.
void finish_tile(const Tiling *t, Planes sums, const Places *slab, Span rows, Span columns)
{
    const TiledSide *sides = t->plan->sides;
    Finishing f = {.t = t, .sums = sums};
    find_streams(&f);
    if (t->plan->contraction->fallback)
        mend_sums(f, rows, columns);
    Run run = run_begin(t, SIDE_COLUMNS, columns);
    bool has_whole = sides[SIDE_DEPTH].cells <= SHORT_STEP && sides[SIDE_COLUMNS].loop_count == 1 &&
                     run_lanes(t, SIDE_COLUMNS) == t->plan->lanes;
    if (has_whole) {
        ir_begin_if(t->b, ir_binary_int(t->b, OP_EQ, run.length, sides[SIDE_COLUMNS].cells));
        finish_rows(&f, slab, rows, &run, true);
        ir_else(t->b);
    }
    finish_rows(&f, slab, rows, &run, false);
    if (has_whole)
        ir_end(t->b);
    run_end(t, &run);
}

// After a short sum, a second pass over the tile would be much of the work. Tiles whose columns are
// read where they lie have no vector that overhangs.
bool finish_is_needless(const Tiling *t)
{
    const TilesPlan *plan = t->plan;
    const Contraction *c = plan->contraction;
    if (c->epilogue.count != 1 || c->fallback || plan->half || t->l->in_place.entries ||
        plan->sides[SIDE_DEPTH].cells > SHORT_STEP || plan->sides[SIDE_ROWS].loop_count > 1 ||
        !plan->operands[SIDE_COLUMNS].is_direct || scalars[plan->scalar].bytes < 4)
        return false;
    const Stmt *store = c->epilogue.items[0];
    return store->kind == STMT_EQUATION && !store->condition && store->value->kind == EXPR_VAR &&
           store->value->var == c->sum && c->sum->type.scalar == plan->scalar &&
           !tiles_is_gather(store->target) &&
           tiles_stride(t->l->job, store->target, tiles_inner_loop(plan, SIDE_COLUMNS)->index,
                        t->l->setting) == 1;
}
