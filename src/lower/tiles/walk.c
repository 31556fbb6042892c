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

Run run_begin(const Tiling *t, Side side, Span span)
{
    IrBuilder *b = t->b;
    const TiledSide *own = &t->plan->sides[side];
    int inner = own->loop_count - 1;
    Run run = {side, ir_index(b, 0), span.begin, span_length(t, span), {0}};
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
    run.length = ir_sub(b, span_cut(t, origin, extent, run.length).end, run.position);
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
static int lanes_of_run(const Tiling *t, Side side)
{
    int lanes = t->plan->lanes;
    int64_t extent;
    if (ir_match_int(t->extents[side][t->plan->sides[side].loop_count - 1], &extent))
        while (lanes / 2 >= extent)
            lanes /= 2;
    return lanes;
}

// Lanes are compared in 32 bits, so that a mask takes one vector.
static IrValue *bound_in_lanes(const Tiling *t, IrValue *bound, IrValue *start, int lanes)
{
    IrValue *offset = ir_binary_int(t->b, OP_MAX, ir_sub(t->b, bound, start), 0);
    return ir_convert(t->b, SCALAR_I32, ir_binary_int(t->b, OP_MIN, offset, lanes));
}

void run_each_lane(const Tiling *t, const Run *run, Span real, LaneFunction *function, void *data)
{
    IrBuilder *b = t->b;
    int lanes = lanes_of_run(t, run->side);
    IrValue *start = walk_begin_count(t, "vector", run->length, lanes);
    ir_begin_if(b, ir_binary(b, OP_AND, ir_binary(b, OP_LE, real.begin, start),
                             ir_binary(b, OP_LE, tiling_plus(t, start, lanes), real.end)));
    for (int is_masked = 0; is_masked <= 1; is_masked++) {
        IrValue *begin = bound_in_lanes(t, real.begin, start, lanes);
        IrValue *end = bound_in_lanes(t, real.end, start, lanes);
        IrValue *lane = ir_begin_for(b, "lane", ir_int(b, SCALAR_I32, 0),
                                     ir_int(b, SCALAR_I32, lanes), ir_int(b, SCALAR_I32, 1));
        lane->count = 1;
        IrValue *is_real =
            ir_binary(b, OP_AND, ir_binary(b, OP_LE, begin, lane), ir_binary(b, OP_LT, lane, end));
        IrValue *offset = ir_add(b, start, ir_convert(b, SCALAR_INDEX, lane));
        lower_bind(t->l, tiles_inner_loop(t->plan, run->side)->index,
                   ir_add(b, run->first, offset));
        function(t, ir_add(b, run->position, offset), is_masked ? is_real : NULL, data);
        ir_end(b);
        if (!is_masked)
            ir_else(b);
    }
    ir_end(b);
    ir_end(b);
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
    IrValue *position = walk_begin_count(t, "place", span_length(t, places->span), 1);
    places_bind(t, places, position);
    return position;
}
