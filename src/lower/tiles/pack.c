// Fills packs a vector at a time.

#include "lower/tiles/pack.h"

#include "lower/shuffle.h"

#include "analysis/part_product.h"

enum { BAND_LINES = 16 };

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

IrValue *pack_place(const Tiling *t, const Pack *pack, IrValue *column)
{
    if (!pack->half)
        return column;
    IrBuilder *b = t->b;
    IrValue *width = ir_index(b, t->plan->sides[SIDE_COLUMNS].cells);
    IrValue *is_odd = ir_binary_int(b, OP_AND, ir_quotient(b, column, width), 1);
    return ir_add(b, tiling_times(t, is_odd, pack->half), ir_residue(b, column, width));
}

typedef struct {
    const Pack *pack;
    const Expr *value;
    IrValue *line; // where it starts
    int64_t stride;
    const Expr *access; // the main one
    IrValue *ahead;     // from its element to that of a later line
} Filling;

// Takes what it can of the operand's guard off its value, and returns the part of the run that
// passes it. Padding then costs a few scalar operations for each run, rather than some for each
// vector.
static Span apply_guard(const Tiling *t, const Run *run, Filling *filling)
{
    Job *job = t->l->job;
    const Var *index = tiles_inner_loop(t->plan, run->side)->index;
    Span real = {ir_index(t->b, 0), run->length};
    if (condition_is_true(product_support(job, filling->value)))
        return real;
    const Expr *rest = condition_constant(job, true);
    Exprs terms = condition_terms(job, product_support(job, filling->value));
    lower_bind(t->l, index, run->first);
    list_each (term, &terms) {
        const Expr *limit = condition_as_limit(job, *term);
        int64_t factor;
        if (limit && index_factor(job, limit, index, &factor))
            real = span_limit(t->b, real, factor, lower_expr(t->l, limit));
        else
            rest = condition_and(job, rest, *term);
    }
    const Expr *zero = expr_constant(job, filling->value->type.scalar, (Value){0});
    filling->value = expr_select(job, rest, product_without_guards(filling->value), zero);
    real.begin = ir_binary(t->b, OP_MIN, real.begin, run->length);
    return (Span){real.begin, ir_binary(t->b, OP_MAX, real.begin, real.end)};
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

// Picks a vector's elements out of two loads, which reach no further than they do.
static void fill_vector(const Tiling *t, IrValue *position, int lanes, void *data)
{
    const Filling *filling = data;
    IrBuilder *b = t->b;
    Element first = tiling_element(t, filling->value);
    int64_t shift = (filling->stride - 1) * (lanes - 1);
    IrValue *low = ir_load_lanes(b, first.buffer, first.offset, lanes, 1);
    IrValue *high = ir_load_lanes(b, first.buffer, tiling_plus(t, first.offset, shift), lanes, 1);
    IrValue *picked[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        int64_t at = lane * filling->stride;
        picked[lane] =
            at < lanes ? ir_lane_at(b, low, (int)at) : ir_lane_at(b, high, (int)(at - shift));
    }
    ir_store_lanes(b, filling->pack->buffers.of[0], ir_add(b, filling->line, position),
                   ir_vector(b, picked, lanes), 1);
}

static void prefetch_vector(const Tiling *t, void *data)
{
    const Filling *filling = data;
    Element element = tiling_element(t, filling->access);
    walk_prefetch(t, element.buffer, ir_add(t->b, element.offset, filling->ahead));
}

// Each line starts somewhere new, which the processor's own prefetching does not foresee.
static IrValue *look_ahead(const Tiling *t, const Expr *access, const Places *lines, IrValue *line)
{
    tiling_bind_flat(t, lines->side,
                     tiling_plus(t, ir_add(t->b, lines->span.begin, line), BAND_LINES));
    IrValue *later = tiling_element(t, access).offset;
    places_bind(t, lines, line);
    return ir_sub(t->b, later, tiling_element(t, access).offset);
}

static void fill_zeros(const Tiling *t, const Filling *filling, IrValue *position, int lanes)
{
    IrValue *zeros = ir_splat(t->b, ir_int(t->b, scalar_real(t->plan->scalar), 0), lanes);
    for (int p = 0; p < t->plan->plane_count; p++)
        ir_store_lanes(t->b, filling->pack->buffers.of[p], ir_add(t->b, filling->line, position),
                       zeros, 1);
}

// The first vector, which is usually all, is stored without asking: the loop becomes a call.
static void fill_padding(const Tiling *t, const Filling *filling, const Run *run, Span part)
{
    int lanes = run_lanes(t, run->side);
    if (part.begin == part.end)
        return;
    fill_zeros(t, filling, ir_add(t->b, run->position, part.begin), lanes);
    part.begin = tiling_plus(t, part.begin, lanes);
    fill_zeros(t, filling, ir_add(t->b, run->position, walk_begin(t, "padding", part, lanes)),
               lanes);
    ir_end(t->b);
}

static void fill_run(const Tiling *t, Filling *filling, const Run *run)
{
    Span real = apply_guard(t, run, filling);
    const Expr *value = filling->value;
    if (value->kind == EXPR_ACCESS && type_equal(value->type, filling->pack->buffers.of[0]->type))
        filling->stride = tiles_stride(t->l->job, value,
                                       tiles_inner_loop(t->plan, run->side)->index, t->l->setting);
    bool is_near = filling->stride == 1 || filling->stride == 2;
    fill_padding(t, filling, run, (Span){ir_index(t->b, 0), real.begin});
    run_visit(t, run, real,
              &(RunWork){.on_lane = fill_lane,
                         .on_vector = is_near ? fill_vector : NULL,
                         .before_vector = filling->ahead ? prefetch_vector : NULL,
                         .data = filling});
    fill_padding(t, filling, run, (Span){real.end, run->length});
}

// Part of an operand that lies across the pack's lines in memory, as half a symmetric matrix does.
typedef struct {
    const Expr *value;
    const Expr *limit;                 // is at least 0 just where that part is
    int64_t line_factor, along_factor; // of the two sides' indices in it
} Crossing;

static bool runs_along(const Tiling *t, const Expr *value, Side side)
{
    const Expr *access = operand_main_access(value);
    return access && t->plan->sides[side].loop_count == 1 &&
           tiles_stride(t->l->job, access, tiles_inner_loop(t->plan, side)->index, t->l->setting) ==
               1;
}

// Leaves zeros in the place of what it takes out of the filling.
static Crossing take_crossing(const Tiling *t, Filling *filling, Side lines, Side along)
{
    Job *job = t->l->job;
    const Expr *choice = filling->value;
    for (int side = 1; side <= 2 && choice->kind == EXPR_SELECT; side++) {
        const Expr *kept = choice->args.items[3 - side];
        Crossing crossing = {.value = choice->args.items[side],
                             .limit =
                                 condition_as_limit(job, condition_of_argument(job, choice, side))};
        if (!crossing.limit || !runs_along(t, kept, along) ||
            !runs_along(t, crossing.value, lines) ||
            !index_factor(job, crossing.limit, tiles_inner_loop(t->plan, lines)->index,
                          &crossing.line_factor) ||
            !index_factor(job, crossing.limit, tiles_inner_loop(t->plan, along)->index,
                          &crossing.along_factor))
            continue;
        filling->value = expr_select(job, condition_of_argument(job, choice, 3 - side), kept,
                                     expr_constant(job, choice->type.scalar, (Value){0}));
        filling->access = operand_main_access(kept);
        return crossing;
    }
    return (Crossing){0};
}

// What the bound line has of it within a span.
static Span find_crossed(const Tiling *t, Crossing crossing, Side along, Span span)
{
    tiling_bind_flat(t, along, ir_index(t->b, 0));
    return span_limit(t->b, span, crossing.along_factor, lower_expr(t->l, crossing.limit));
}

// An element at a time, in pieces so short that the band's lines find them in the cache.
static void fill_crossing(const Tiling *t, Filling filling, Crossing crossing, const Places *lines,
                          Span band, Side along, Span span)
{
    enum { PIECE = 8 };
    IrBuilder *b = t->b;
    places_bind(t, lines, crossing.line_factor > 0 ? tiling_plus(t, band.end, -1) : band.begin);
    Span longest = find_crossed(t, crossing, along, span);
    IrValue *first = walk_begin(t, "piece", longest, PIECE);
    const Expr *access = operand_main_access(crossing.value);
    for (int n = 0; n < PIECE && !tiles_is_gather(access); n++) {
        places_bind(t, lines, band.end);
        tiling_bind_flat(t, along, tiling_plus(t, first, BAND_LINES + n));
        Element ahead = tiling_element(t, access);
        walk_prefetch(t, ahead.buffer, tiling_plus(t, ahead.offset, -1));
    }

    IrValue *line = walk_begin(t, "line", band, 1);
    places_bind(t, lines, line);
    filling.value = crossing.value;
    filling.line = tiling_times(t, line, filling.pack->pitch);
    Span part = find_crossed(t, crossing, along, span_cut(b, first, ir_index(b, PIECE), span.end));
    ir_begin_if(b, ir_binary_int(b, OP_EQ, span_length(b, part), PIECE));
    for (int n = 0; n < PIECE; n++) {
        IrValue *index = tiling_plus(t, first, n);
        tiling_bind_flat(t, along, index);
        fill_lane(t, ir_sub(b, index, span.begin), NULL, &filling);
    }
    ir_else(b);
    IrValue *index = walk_begin(t, "place", part, 1);
    tiling_bind_flat(t, along, index);
    fill_lane(t, ir_sub(b, index, span.begin), NULL, &filling);
    for (int open = 4; open; open--)
        ir_end(b);
}

// A line is written from left to right, so that what overruns one stretch is overwritten by the
// next. It ends in zeros, since lanes that hold subnormal rubbish can be slow. A band of lines
// shares the work of finding each run.
void pack_fill(const Tiling *t, const Pack *pack, Side side, const Places *lines, Side along,
               Span span, IrValue *skipped)
{
    span.begin = ir_add(t->b, span.begin, skipped);
    const TiledOperand *operand = &t->plan->operands[side];
    Filling filling = {.pack = pack, .value = operand->value, .access = operand->access};
    Crossing crossing = take_crossing(t, &filling, lines->side, along);
    tiling_bind_flat(t, along, span.begin); // here, so that the bands share its divisions
    IrValue *count = span_length(t->b, lines->span);
    Span band = span_cut(t->b, walk_begin_count(t, "band", count, BAND_LINES),
                         ir_index(t->b, BAND_LINES), count);
    if (lines->side == SIDE_DEPTH && !tiles_is_gather(filling.access))
        filling.ahead = look_ahead(t, filling.access, lines, band.begin);

    Run run = run_begin(t, along, span);
    IrValue *line = walk_begin(t, "line", band, 1);
    places_bind(t, lines, line);
    filling.line = ir_add(t->b, tiling_times(t, line, pack->pitch), skipped);
    fill_run(t, &filling, &run);
    ir_end(t->b);
    run_end(t, &run);
    if (crossing.value)
        fill_crossing(t, filling, crossing, lines, band, along, span);

    filling.line =
        ir_add(t->b, tiling_times(t, walk_begin(t, "line", band, 1), pack->pitch), skipped);
    fill_zeros(t, &filling, span_length(t->b, span), t->plan->lanes);
    ir_end(t->b);
    ir_end(t->b);
}

void pack_fill_turned(const Tiling *t, const Pack *pack, Span depth, Span columns)
{
    IrBuilder *b = t->b;
    int lanes = t->plan->lanes;
    Pack strip = pack_new(t, SIDE_COLUMNS, lanes, t->plan->sides[SIDE_DEPTH].cells);
    IrValue *column = walk_begin(t, "strip", columns, lanes);
    Span some = span_cut(t->b, column, ir_index(b, lanes), columns.end);
    Places lines = places_new(t, SIDE_COLUMNS, some, lanes);
    pack_fill(t, &strip, SIDE_COLUMNS, &lines, SIDE_DEPTH, depth, ir_index(b, 0));

    IrValue *last = tiling_plus(t, span_length(t->b, some), -1);
    IrValue *term = walk_begin_count(t, "square", span_length(t->b, depth), lanes);
    for (int p = 0; p < t->plan->plane_count; p++) {
        IrValue *vectors[MAX_LANES];
        for (int v = 0; v < lanes; v++) {
            IrValue *line = tiling_times(t, ir_binary_int(b, OP_MIN, last, v), strip.pitch);
            vectors[v] = ir_load_lanes(b, strip.buffers.of[p], ir_add(b, line, term), lanes, 1);
        }
        shuffle_square(b, vectors);
        for (int v = 0; v < lanes; v++) {
            IrValue *line = tiling_times(t, tiling_plus(t, term, v), pack->pitch);
            ir_store_lanes(b, pack->buffers.of[p],
                           ir_add(b, line, ir_sub(b, column, columns.begin)), vectors[v], 1);
        }
    }
    ir_end(b);
    ir_end(b);
}
