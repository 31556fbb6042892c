// The producer: walks the same tiles and steps as the consumers, ahead of them, and fills the
// rings.

#include "lower/tensor/pack.h"
#include "lower/tensor/stages.h"

// The producer's threads make this many rows of a computed operand at a time.
enum { ROUND_ROWS = GROUP_THREADS / LINE_THREADS };

static void copy_step(const Design *d, const Cursor *cursor, int ring, const TileSource sources[2],
                      const Point *corner)
{
    IrBuilder *b = d->b;
    const Streams *streams = cursor->streams;
    int lines = tensor_step_lines(d->plan), rows = 0;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        rows += streams->rings[ring].carries[side] ? d->plan->operands[side].box : 0;

    IrValue *full = cursor_claim(d, cursor, ring);
    ir_call(b, BARRIER_EXPECT, VOID, full,
            ir_int(b, SCALAR_U32, (int64_t)rows * lines * LINE_BYTES));
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        for (int line = 0; line < lines && streams->rings[ring].carries[side]; line++)
            source_load(d, side, &sources[side], corner, line,
                        ir_add(b, streams->addresses[side], cursor_offset(d, cursor, side, line)),
                        full);
}

// Makes ROUND_ROWS rows of one line. Rows beyond the loops' extents repeat a real one: their sums
// are never used.
static Quarter compute_round(const Design *d, Side side, const Point *corner, int line,
                             IrValue *row)
{
    Point cell = design_clamp(d, d->boxes[side], design_cell(d, d->boxes[side], *corner, row, 0));
    design_bind(d, &cell);
    Scale scale = d->plan->format->is_split ? split_scale(d, side, NULL) : (Scale){0};
    return pack_quarter(
        d, &(LineRequest){.value = d->plan->operands[side].value,
                          .boxes = d->boxes[SIDE_DEPTH],
                          .corner = cell,
                          .line = ir_index(d->b, line),
                          .quarter = design_digit(d, ir_thread_id(d->b), 1, LINE_THREADS),
                          .scale = &scale});
}

static void compute_line(const Design *d, const Cursor *cursor, Side side, const Point *corner,
                         int line)
{
    IrBuilder *b = d->b;
    IrValue *buffer = cursor->streams->buffers[side], *thread = ir_thread_id(b);
    IrValue *first = design_digit(
        d, ir_convert(b, SCALAR_INDEX, cursor_offset(d, cursor, side, line)), CHUNK_BYTES, 0);
    IrValue *row = ir_begin_for(b, "row", design_digit(d, thread, LINE_THREADS, ROUND_ROWS),
                                ir_index(b, d->plan->operands[side].box), ir_index(b, ROUND_ROWS));
    row->count = 1;
    Quarter quarter = compute_round(d, side, corner, line, row);
    for (int half = 0; half < 2; half++) {
        IrValue *chunk =
            design_plus(d, design_digit(d, thread, 1, LINE_THREADS), (int64_t)half * LINE_THREADS);
        IrValue *index = ir_add(b, first, ring_swizzle(d, row, chunk));
        ir_store_lanes(b, buffer, design_times(d, index, quarter.chunks[half]->type.lanes),
                       quarter.chunks[half], CHUNK_BYTES);
    }
    ir_end(b);
}

static void compute_step(const Design *d, const Cursor *cursor, int ring, const Point *corner)
{
    IrValue *full = cursor_claim(d, cursor, ring);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        for (int line = 0;
             line < tensor_step_lines(d->plan) && cursor->streams->rings[ring].carries[side];
             line++)
            compute_line(d, cursor, side, corner, line);
    // The tensor cores read shared memory by another path than these stores took.
    ir_call(d->b, FENCE_ASYNC, VOID);
    ir_call(d->b, BARRIER_ARRIVE, VOID, full);
}

// One thread drives the copy engine. Where `all_threads` run the loops, it is picked at each step.
static void produce_tiles(const Design *d, const Streams *streams, const TileSource sources[2],
                          bool all_threads)
{
    IrBuilder *b = d->b;
    Cursor cursor = cursor_new(d, streams);
    Point corner = design_locate_tile(d, stage_begin_tiles(d));
    int open_loops = 1;
    for (int i = 0; i < d->plan->loop_count; i++) {
        const TiledLoop *loop = &d->plan->loops[i];
        if (loop->side != SIDE_DEPTH)
            continue;
        IrValue *step = ir_begin_for(b, loop->index->name, ir_int(b, SCALAR_U32, 0),
                                     design_u32(d, d->box_counts[i]), ir_int(b, SCALAR_U32, 1));
        step->count = 1;
        corner.at[i] = design_times(d, ir_convert(b, SCALAR_INDEX, step), loop->box);
        open_loops++;
    }

    // Copies go first, so that they are in flight while the other operand is computed.
    ir_begin_if(b, all_threads ? ir_binary_int(b, OP_EQ, ir_thread_id(b), 0)
                               : ir_int(b, SCALAR_BOOL, 1));
    for (int ring = 0; ring < streams->ring_count; ring++)
        if (!streams->rings[ring].is_computed)
            copy_step(d, &cursor, ring, sources, &corner);
    ir_end(b);
    for (int ring = 0; ring < streams->ring_count; ring++)
        if (streams->rings[ring].is_computed)
            compute_step(d, &cursor, ring, &corner);
    cursor_advance(d, &cursor);

    while (open_loops--)
        ir_end(b);
}

void producer_run(const Design *d, const Streams *streams, const TileSource sources[2])
{
    IrBuilder *b = d->b;
    if (streams->rings[0].is_computed || streams->rings[1].is_computed) {
        produce_tiles(d, streams, sources, true);
        return;
    }
    IrValue *warp = design_digit(d, design_u32(d, ir_thread_id(b)), WARP_LANES, 0);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_shuffle(b, warp, ir_index(b, 0)), 0));
    ir_begin_if(b, ir_call(b, ELECT, BOOL));
    produce_tiles(d, streams, sources, false);
    ir_end(b);
    ir_end(b);
}
