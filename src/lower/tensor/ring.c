// A stream's FIFO: a ring of slots in shared memory, guarded by mbarriers.

#include "lower/tensor/ring.h"

enum { BARRIER_BYTES = 8 };

Filler ring_filler(const Design *d, Side side)
{
    Feed feed = d->plan->operands[side].feed;
    if (feed == FEED_COMPUTED)
        return FILLER_STORES;
    return feed == FEED_GATHERED || !d->plan->target->has_tensor_pipeline ? FILLER_COPIES
                                                                          : FILLER_ENGINE;
}

bool ring_uses(const Design *d, const Ring *ring, Filler filler)
{
    return (ring->carries[SIDE_ROWS] && ring_filler(d, SIDE_ROWS) == filler) ||
           (ring->carries[SIDE_COLUMNS] && ring_filler(d, SIDE_COLUMNS) == filler);
}

static int line_block_bytes(const Design *d, Side side)
{
    return d->plan->operands[side].box * LINE_BYTES;
}

static IrValue *barrier_at(const Design *d, const Ring *ring, IrValue *slot, bool is_empty)
{
    IrValue *index = design_plus(d, slot, is_empty ? ring->depth : 0);
    return ir_add(d->b, ring->barriers, design_times(d, index, BARRIER_BYTES));
}

// A slot is full when each of its fillers has arrived, and empty when each of the consumers' warps
// has.
static void initialise_barriers(const Design *d, const Ring *ring)
{
    IrBuilder *b = d->b;
    IrValue *slot = design_u32(d, ir_thread_id(b));
    int warps = tensor_consumers(d->plan) * GROUP_THREADS / WARP_LANES;
    int arrivals =
        ring_uses(d, ring, FILLER_ENGINE) +
        GROUP_THREADS * (ring_uses(d, ring, FILLER_COPIES) + ring_uses(d, ring, FILLER_STORES));
    ir_begin_if(b, ir_binary_int(b, OP_LT, slot, ring->depth));
    ir_call(b, BARRIER_INIT, VOID, barrier_at(d, ring, slot, false),
            ir_int(b, SCALAR_U32, arrivals));
    ir_call(b, BARRIER_INIT, VOID, barrier_at(d, ring, slot, true), ir_int(b, SCALAR_U32, warps));
    if (ring_uses(d, ring, FILLER_ENGINE))
        ir_call(b, FENCE_ASYNC, VOID);
    ir_end(b);
}

Streams streams_new(const Design *d)
{
    IrBuilder *b = d->b;
    Streams streams = {0};
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Operand *operand = &d->plan->operands[side];
        Type type = type_of(design_line_scalar(d, side), 1);
        int bytes = operand->fifo_depth * tensor_step_lines(d->plan) * line_block_bytes(d, side);
        streams.buffers[side] = ir_named(
            ir_alloc(b, SPACE_SHARED, type, bytes / type_bytes(type), SWIZZLE_ROWS * LINE_BYTES),
            job_format(d->l->job, "%s_ring", operand->tensor->name));
        streams.addresses[side] = ir_call(b, SHARED_ADDRESS, U32, streams.buffers[side]);

        if (operand->fifo_depth != streams.rings[0].depth)
            streams.rings[streams.ring_count++].depth = operand->fifo_depth;
        streams.rings[streams.ring_count - 1].carries[side] = true;
    }
    for (Ring *ring = streams.rings; ring < streams.rings + streams.ring_count; ring++) {
        IrValue *barriers =
            ir_alloc(b, SPACE_SHARED, TYPE(U64), 2 * (int64_t)ring->depth, BARRIER_BYTES);
        ring->barriers = ir_named(ir_call(b, SHARED_ADDRESS, U32, barriers), "barriers");
        initialise_barriers(d, ring);
    }
    ir_barrier(b);
    return streams;
}

Cursor cursor_new(const Design *d, const Streams *streams)
{
    Cursor cursor = {.streams = streams};
    for (int r = 0; r < streams->ring_count; r++) {
        cursor.slots[r] = ir_variable(d->b, "slot", ir_int(d->b, SCALAR_U32, 0));
        cursor.laps[r] = ir_variable(d->b, "lap", ir_int(d->b, SCALAR_U32, 0));
    }
    return cursor;
}

void cursor_advance(const Design *d, const Cursor *cursor)
{
    IrBuilder *b = d->b;
    for (int r = 0; r < cursor->streams->ring_count; r++) {
        IrValue *next = design_plus(d, ir_get(b, cursor->slots[r]), 1);
        IrValue *wraps = ir_binary_int(b, OP_EQ, next, cursor->streams->rings[r].depth);
        ir_set(b, cursor->slots[r], ir_select(b, wraps, ir_int(b, SCALAR_U32, 0), next));
        ir_set(b, cursor->laps[r],
               ir_binary(b, OP_XOR, ir_get(b, cursor->laps[r]), design_u32(d, wraps)));
    }
}

static IrValue *cursor_offset(const Design *d, const Cursor *cursor, Side side, int line)
{
    IrValue *slot = ir_get(d->b, cursor->slots[!cursor->streams->rings[0].carries[side]]);
    IrValue *block = design_plus(d, design_times(d, slot, tensor_step_lines(d->plan)), line);
    return design_times(d, block, line_block_bytes(d, side));
}

IrValue *cursor_address(const Design *d, const Cursor *cursor, Side side, int line)
{
    return ir_add(d->b, cursor->streams->addresses[side], cursor_offset(d, cursor, side, line));
}

// The swizzle is an exclusive or, so the constants' share of it can be worked out here.
static IrValue *locate(const Design *d, const Cursor *cursor, Side side, int number,
                       LinePlace place)
{
    IrBuilder *b = d->b;
    int size = scalars[design_line_scalar(d, side)].bytes, length = LINE_BYTES / size;
    int square = d->plan->format->line_elements / tensor_run_elements(d->plan, side),
        run = length / square;
    IrValue *line = ir_add(b, design_times(d, design_digit(d, place.row, square, 0), square),
                           design_digit(d, place.element, run, square));
    IrValue *along = ir_add(b, design_times(d, design_digit(d, place.row, 1, square), run),
                            design_digit(d, place.element, 1, run));
    IrValue *twist = design_times(d, design_digit(d, line, 1, SWIZZLE_ROWS), CHUNK_BYTES);
    IrValue *offset = ir_add(b, design_times(d, line, LINE_BYTES),
                             ir_binary(b, OP_XOR, design_times(d, along, size), twist));

    int lines_on = place.rows_on / square * square + place.elements_on / run;
    int along_on = place.rows_on % square * run + place.elements_on % run;
    int flipped_lines = lines_on % (square < SWIZZLE_ROWS ? square : SWIZZLE_ROWS);
    int flips =
        flipped_lines * LINE_BYTES | (along_on * size ^ lines_on % SWIZZLE_ROWS * CHUNK_BYTES);
    offset =
        ir_binary_int(b, OP_XOR, ir_add(b, cursor_offset(d, cursor, side, number), offset), flips);
    return design_plus(d, offset, (int64_t)(lines_on - flipped_lines) * LINE_BYTES);
}

IrValue *cursor_place_address(const Design *d, const Cursor *cursor, Side side, int line,
                              LinePlace place)
{
    return ir_add(d->b, cursor->streams->addresses[side], locate(d, cursor, side, line, place));
}

IrValue *cursor_view(const Design *d, const Cursor *cursor, Side side, int line, LinePlace place)
{
    IrValue *buffer = cursor->streams->buffers[side];
    IrValue *offset = locate(d, cursor, side, line, place);
    return ir_view(d->b, buffer, ir_convert(d->b, SCALAR_I32, offset), buffer->type);
}

void cursor_load_pair(const Design *d, const Cursor *cursor, Side side, int line, LinePlace place,
                      IrValue *pair[2])
{
    IrBuilder *b = d->b;
    IrValue *buffer = cursor->streams->buffers[side];
    if (tensor_run_elements(d->plan, side) == 1) {
        for (int i = 0; i < 2; i++, place.elements_on++)
            pair[i] = ir_load(b, cursor_view(d, cursor, side, line, place), ir_index(b, 0));
        return;
    }
    IrValue *both = ir_load_lanes(b, cursor_view(d, cursor, side, line, place), ir_index(b, 0), 2,
                                  2 * type_bytes(buffer->type));
    for (int i = 0; i < 2; i++)
        pair[i] = ir_lane_at(b, both, i);
}

// On the first lap the phase before a fresh barrier's counts as complete, so nothing waits.
IrValue *cursor_claim(const Design *d, const Cursor *cursor, int ring)
{
    const Ring *claimed = &cursor->streams->rings[ring];
    IrValue *slot = ir_get(d->b, cursor->slots[ring]);
    ir_call(d->b, BARRIER_WAIT, VOID, barrier_at(d, claimed, slot, true),
            ir_binary_int(d->b, OP_XOR, ir_get(d->b, cursor->laps[ring]), 1));
    return barrier_at(d, claimed, slot, false);
}

void cursor_await(const Design *d, const Cursor *cursor)
{
    for (int r = 0; r < cursor->streams->ring_count; r++)
        ir_call(d->b, BARRIER_WAIT, VOID,
                barrier_at(d, &cursor->streams->rings[r], ir_get(d->b, cursor->slots[r]), false),
                ir_get(d->b, cursor->laps[r]));
    // A warpgroup's instructions read shared memory by another path than the producer's threads
    // write.
    bool needs_fence = false;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        needs_fence |= ring_filler(d, side) != FILLER_ENGINE && !tensor_is_raw(d->plan, side);
    if (needs_fence && tensor_uses_warpgroups(d->plan))
        ir_call(d->b, FENCE_ASYNC, VOID);
}

void cursor_release(const Design *d, const Cursor *cursor, bool previous)
{
    IrBuilder *b = d->b;
    for (int r = 0; r < cursor->streams->ring_count; r++) {
        const Ring *ring = &cursor->streams->rings[r];
        IrValue *slot = ir_get(b, cursor->slots[r]);
        if (previous)
            slot = ir_select(b, ir_binary_int(b, OP_EQ, slot, 0),
                             ir_int(b, SCALAR_U32, ring->depth - 1),
                             ir_binary_int(b, OP_SUB, slot, 1));
        IrValue *barrier = barrier_at(d, ring, slot, true);
        ir_begin_if(b, ir_binary_int(b, OP_EQ, design_digit(d, ir_thread_id(b), 1, WARP_LANES), 0));
        ir_call(b, BARRIER_ARRIVE, VOID, barrier);
        ir_end(b);
    }
}

IrValue *ring_swizzle(const Design *d, IrValue *row, IrValue *chunk)
{
    return ir_add(d->b, design_times(d, row, LINE_BYTES / CHUNK_BYTES),
                  ir_binary(d->b, OP_XOR, chunk, design_digit(d, row, 1, SWIZZLE_ROWS)));
}
