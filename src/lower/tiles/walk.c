// Runs, lanes and tables of indices.

#include "lower/tiles/walk.h"

IrValue *walk_begin(const Tiling *t, const char *name, Span span, int64_t step)
{
    IrValue *index = ir_begin_for(t->b, name, span.begin, span.end, ir_index(t->b, step));
    index->count = 1;
    return index;
}

IrValue *walk_begin_count(const Tiling *t, const char *name, IrValue *count, int64_t step)
{
    return walk_begin(t, name, (Span){ir_index(t->b, 0), count}, step);
}

void walk_prefetch(const Tiling *t, IrValue *buffer, IrValue *offset)
{
    ir_call(t->b, PREFETCH, VOID, buffer, tiling_times(t, offset, type_bytes(buffer->type)));
}

Run run_begin(const Tiling *t, Side side, Span span)
{
    IrBuilder *b = t->b;
    const TiledSide *own = &t->plan->sides[side];
    int inner = own->loop_count - 1;
    Run run = {side, ir_index(b, 0), span.begin, span_length(t->b, span), {0}};
    if (inner == 0)
        return run;

    Place start = tiling_locate(t, side, span.begin);
    for (int i = 0; i < inner; i++)
        run.counters[i] = ir_variable(b, own->loops[i]->index->name, start.at[i]);
    // Where the innermost loop is at 0, which for the first run may be ahead of the span.
    IrValue *extent = t->extents[side][inner];
    IrValue *origin =
        ir_begin_for(b, "run", ir_unary(b, OP_NEG, start.at[inner]), run.length, extent);
    origin->count = 1;
    for (int i = 0; i < inner; i++)
        lower_bind(t->l, own->loops[i]->index, ir_get(b, run.counters[i]));
    run.position = ir_binary_int(b, OP_MAX, origin, 0);
    run.first = ir_sub(b, run.position, origin);
    run.length = ir_sub(b, span_cut(t->b, origin, extent, run.length).end, run.position);
    return run;
}

void run_end(const Tiling *t, const Run *run)
{
    IrBuilder *b = t->b;
    int inner = t->plan->sides[run->side].loop_count - 1;
    if (inner == 0)
        return;
    IrValue *carry = ir_index(b, 1);
    for (int i = inner - 1; i >= 0; i--) {
        IrValue *next = ir_add(b, ir_get(b, run->counters[i]), carry);
        IrValue *wraps = ir_binary(b, OP_EQ, next, t->extents[run->side][i]);
        ir_set(b, run->counters[i], ir_select(b, wraps, ir_index(b, 0), next));
        carry = ir_convert(b, SCALAR_INDEX, wraps);
    }
    ir_end(b);
}

// A loop of a few iterations takes a vector no wider than it needs.
int run_lanes(const Tiling *t, Side side)
{
    int lanes = t->plan->lanes;
    int64_t extent;
    if (ir_match_int(t->extents[side][t->plan->sides[side].loop_count - 1], &extent))
        while (lanes / 2 >= extent)
            lanes /= 2;
    return lanes;
}

static IrValue *bind_offset(const Tiling *t, const Run *run, IrValue *offset)
{
    lower_bind(t->l, tiles_inner_loop(t->plan, run->side)->index, ir_add(t->b, run->first, offset));
    return ir_add(t->b, run->position, offset);
}

// Lanes are compared in 32 bits, so that a mask takes one vector. A NULL count is all of them.
static void visit_lanes(const Tiling *t, const Run *run, IrValue *start, IrValue *count,
                        const RunWork *work)
{
    IrBuilder *b = t->b;
    IrValue *real = count ? ir_convert(b, SCALAR_I32, count) : NULL;
    IrValue *lane =
        ir_begin_for(b, "lane", ir_int(b, SCALAR_I32, 0),
                     ir_int(b, SCALAR_I32, run_lanes(t, run->side)), ir_int(b, SCALAR_I32, 1));
    lane->count = IR_IN_SIMD;
    IrValue *position = bind_offset(t, run, ir_add(b, start, ir_convert(b, SCALAR_INDEX, lane)));
    work->on_lane(t, position, real ? ir_binary(b, OP_LT, lane, real) : NULL, work->data);
    ir_end(b);
}

static void announce(const Tiling *t, const Run *run, IrValue *start, const RunWork *work)
{
    bind_offset(t, run, start);
    if (work->before_vector)
        work->before_vector(t, work->data);
}

void run_visit(const Tiling *t, const Run *run, Span part, const RunWork *work)
{
    IrBuilder *b = t->b;
    int lanes = run_lanes(t, run->side);
    IrValue *length = span_length(b, part);
    IrValue *left = work->is_once ? ir_binary_int(b, OP_MOD, length, lanes) : length;
    if (work->is_once)
        part.end = ir_sub(b, part.end, left);
    else
        ir_begin_if(b, ir_binary_int(b, OP_GE, length, lanes));
    IrValue *start = walk_begin(t, "vector", part, lanes);
    start = ir_binary(b, OP_MIN, start, tiling_plus(t, part.end, -lanes));
    announce(t, run, start, work);
    if (work->on_vector)
        work->on_vector(t, bind_offset(t, run, start), lanes, work->data);
    else
        visit_lanes(t, run, start, NULL, work);
    ir_end(b);

    if (work->is_once)
        ir_begin_if(b, ir_binary_int(b, OP_GT, left, 0));
    else
        ir_else(b);
    start = work->is_once ? part.end : part.begin;
    announce(t, run, start, work);
    visit_lanes(t, run, start, left, work);
    ir_end(b);
}

void run_visit_whole(const Tiling *t, const Run *run, int vectors, const RunWork *work)
{
    int lanes = run_lanes(t, run->side);
    IrValue *start = walk_begin_count(t, "vector", ir_index(t->b, (int64_t)vectors * lanes), lanes);
    start->count = vectors;
    announce(t, run, start, work);
    visit_lanes(t, run, start, NULL, work);
    ir_end(t->b);
}

Places places_new(const Tiling *t, Side side, Span span, int capacity)
{
    IrBuilder *b = t->b;
    const TiledSide *own = &t->plan->sides[side];
    Places places = {.side = side, .span = span};
    if (own->loop_count == 1)
        return places;
    for (int i = 0; i < own->loop_count; i++)
        places.indices[i] = ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(INDEX), capacity + 1, 0),
                                     job_format(t->l->job, "%s_table", own->loops[i]->index->name));
    Run run = run_begin(t, side, span);
    IrValue *offset = walk_begin_count(t, "entry", run.length, 1);
    for (int i = 0; i < own->loop_count; i++)
        ir_store(b, places.indices[i], ir_add(b, run.position, offset),
                 run.counters[i] ? ir_get(b, run.counters[i]) : ir_add(b, run.first, offset));
    ir_end(b);
    run_end(t, &run);
    return places;
}

void places_bind(const Tiling *t, const Places *places, IrValue *position)
{
    Place place = {{ir_add(t->b, places->span.begin, position)}};
    for (int i = 0; i < MAX_CONTRACTION_LOOPS && places->indices[i]; i++)
        place.at[i] = ir_load(t->b, places->indices[i], position);
    tiling_bind(t, places->side, place);
}

IrValue *places_begin(const Tiling *t, const Places *places)
{
    IrValue *position = walk_begin_count(t, "place", span_length(t->b, places->span), 1);
    places_bind(t, places, position);
    return position;
}
