// Fills packs a vector at a time.

#include "lower/tiles/pack.h"

#include "analysis/part_product.h"

enum { CACHE_LINE_BYTES = 64 };

// Lines are an odd number of cache lines apart, so that they spread over all of a cache's sets.
Pack pack_new(const Tiling *t, Side side, int line_count, int line_length)
{
    const TilesPlan *plan = t->plan;
    Type real = type_of(scalar_real(plan->scalar), 1);
    int unit = CACHE_LINE_BYTES / type_bytes(real);
    Pack pack = {.pitch = ((line_length + plan->lanes + unit - 1) / unit | 1) * unit};
    for (int p = 0; p < plan->plane_count; p++)
        pack.buffers.of[p] = ir_named(
            ir_alloc(t->b, SPACE_PRIVATE, real, (int64_t)line_count * pack.pitch, CACHE_LINE_BYTES),
            job_format(t->l->job, "%s_pack", plan->operands[side].access->tensor->name));
    return pack;
}

typedef struct {
    const Pack *pack;
    const Expr *value;
    IrValue *line; // where it starts
} Filling;

// Takes what it can of the operand's guard off its value, and returns the part of the run that
// passes it. Padding then costs a few scalar operations for each run, rather than some for each
// vector.
static Span apply_guard(const Tiling *t, const Run *run, Filling *filling)
{
    Job *job = t->l->job;
    const Var *index = tiles_inner_loop(t->plan, run->side)->index;
    Span real = {ir_index(t->b, 0), run->length};
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, product_support(job, filling->value));
    lower_bind(t->l, index, run->first);
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(job, *term);
        int64_t factor;
        if (limit && index_factor(job, limit, index, &factor))
            real = span_limit(t, real, factor, lower_expr(t->l, limit));
        else
            rest = condition_and(job, rest, *term);
    }
    const Expr *zero = expr_constant(job, filling->value->type.scalar, (Value){0});
    filling->value = expr_select(job, rest, product_without_guards(filling->value), zero);
    return real;
}

static void fill_lane(const Tiling *t, IrValue *position, IrValue *is_real, void *data)
{
    const Filling *filling = data;
    IrBuilder *b = t->b;
    IrValue *element = ir_variable(b, "element", ir_constant(b, t->plan->scalar, (Value){0}));
    if (is_real)
        ir_begin_if(b, is_real);
    ir_set(b, element, tiling_operand(t, filling->value));
    if (is_real)
        ir_end(b);
    Planes planes = planes_of(t, ir_get(b, element));
    for (int p = 0; p < t->plan->plane_count; p++)
        ir_store(b, filling->pack->buffers.of[p], ir_add(b, filling->line, position), planes.of[p]);
}

// The last vector of a run ends in zeros, which the next run overwrites.
void pack_fill(const Tiling *t, const Pack *pack, Side side, const Places *lines, Side along,
               Span span)
{
    Run run = run_begin(t, along, span);
    Filling filling = {pack, t->plan->operands[side].value,
                       tiling_times(t, places_begin(t, lines), pack->pitch)};
    Span real = apply_guard(t, &run, &filling);
    run_each_lane(t, &run, real, fill_lane, &filling);
    ir_end(t->b);
    run_end(t, &run);
}

// Interleaving the first half of the vectors with the second, log2(lanes) times, transposes them.
static void transpose(IrBuilder *b, IrValue **vectors, int lanes)
{
    for (int round = 1; round < lanes; round *= 2) {
        IrValue *mixed[MAX_LANES], *picked[MAX_LANES];
        for (int v = 0; v < lanes; v++) {
            for (int lane = 0; lane < lanes; lane++)
                picked[lane] = ir_lane_at(b, vectors[v / 2 + lane % 2 * lanes / 2],
                                          v % 2 * lanes / 2 + lane / 2);
            mixed[v] = ir_vector(b, picked, lanes);
        }
        memcpy(vectors, mixed, sizeof mixed);
    }
}

void pack_fill_turned(const Tiling *t, const Pack *pack, Span depth, Span columns)
{
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes;
    Pack strip = pack_new(t, SIDE_COLUMNS, lanes, t->plan->sides[SIDE_DEPTH].cells);
    IrValue *column = walk_begin(t, "strip", columns, lanes);
    Span some = span_cut(t, column, ir_index(b, lanes), columns.end);
    Places lines = places_new(t, SIDE_COLUMNS, some, lanes);
    pack_fill(t, &strip, SIDE_COLUMNS, &lines, SIDE_DEPTH, depth);

    IrValue *last = tiling_plus(t, span_length(t, some), -1);
    IrValue *term = walk_begin_count(t, "square", span_length(t, depth), lanes);
    for (int p = 0; p < t->plan->plane_count; p++) {
        IrValue *vectors[MAX_LANES];
        for (int v = 0; v < lanes; v++) {
            IrValue *line = tiling_times(t, ir_binary_int(b, OP_MIN, last, v), strip.pitch);
            vectors[v] = ir_load_lanes(b, strip.buffers.of[p], ir_add(b, line, term), lanes, 1);
        }
        transpose(b, vectors, lanes);
        for (int v = 0; v < lanes; v++) {
            IrValue *line = tiling_times(t, tiling_plus(t, term, v), pack->pitch);
            ir_store_lanes(b, pack->buffers.of[p],
                           ir_add(b, line, ir_sub(b, column, columns.begin)), vectors[v], 1);
        }
    }
    ir_end(b);
    ir_end(b);
}
