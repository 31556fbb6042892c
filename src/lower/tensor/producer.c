// The producer: walks the same tiles and steps as the consumers, ahead of them, and fills the
// rings.

#include "lower/tensor/pack.h"
#include "lower/tensor/stages.h"

enum {
    ROUND_ROWS = GROUP_THREADS / LINE_THREADS, // of a computed operand, that are made at a time
    ROUNDS_IN_FLIGHT = 4,
};

typedef struct {
    const Design *d;
    const TileSource *sources;
    Cursor cursor;
    Point corner; // of the step
} Producer;

// Rows beyond the loops' extents repeat a real one: their sums are never used.
static Quarter compute_quarter(const Producer *p, Side side, int line, IrValue *row, int rows_on)
{
    const Design *d = p->d;
    Point cell =
        design_clamp(d, d->boxes[side], design_cell(d, d->boxes[side], p->corner, row, rows_on));
    design_bind(d, &cell);
    return pack_quarter(
        d,
        &(LineRequest){.value = d->plan->operands[side].value,
                       .boxes = d->boxes[SIDE_DEPTH],
                       .corner = cell,
                       .line = ir_index(d->b, line),
                       .quarter = design_digit(d, ir_thread_id(d->b), 1, LINE_THREADS),
                       .factor = tensor_is_split(d->plan, side) ? split_scale(d, side, NULL).factor
                                                                : NULL});
}

static void store_quarter(const Producer *p, Side side, int line, IrValue *row, int rows_on,
                          const Quarter *quarter)
{
    const Design *d = p->d;
    IrBuilder *b = d->b;
    int per_chunk = quarter->chunks[0]->type.lanes;
    IrValue *first = design_times(
        d, design_digit(d, design_u32(d, ir_thread_id(b)), 1, LINE_THREADS), per_chunk);
    ir_begin_if(b, ir_binary_int(b, OP_LT, row, d->plan->operands[side].box - rows_on));
    for (int half = 0; half < 2; half++) {
        LinePlace place = {row, first, rows_on, half * LINE_THREADS * per_chunk};
        ir_store_lanes(b, cursor_view(d, &p->cursor, side, line, place), ir_index(b, 0),
                       quarter->chunks[half], CHUNK_BYTES);
    }
    ir_end(b);
}

// Several rounds are made before any is stored, so that their loads are in flight together.
static void compute_line(const Producer *p, Side side, int line)
{
    const Design *d = p->d;
    int rounds = (d->plan->operands[side].box - 1) / ROUND_ROWS + 1;
    int batch = design_line_scalar(d, side) == SCALAR_F32 || d->plan->format->operand == SCALAR_F64
                    ? ROUNDS_IN_FLIGHT
                    : 1;
    while (rounds % batch)
        batch /= 2;
    IrValue *number = design_begin_count(d, "batch", ir_index(d->b, rounds / batch));
    IrValue *row =
        ir_add(d->b, design_times(d, number, (int64_t)batch * ROUND_ROWS),
               design_digit(d, design_u32(d, ir_thread_id(d->b)), LINE_THREADS, ROUND_ROWS));
    Quarter quarters[ROUNDS_IN_FLIGHT];
    for (int i = 0; i < batch; i++)
        quarters[i] = compute_quarter(p, side, line, row, i * ROUND_ROWS);
    for (int i = 0; i < batch; i++)
        store_quarter(p, side, line, row, i * ROUND_ROWS, &quarters[i]);
    ir_end(d->b);
}

// Brings those operands of a ring that have this filler, and announces them at `full`.
static void fill_slot(const Producer *p, const Ring *ring, Filler filler, IrValue *full)
{
    const Design *d = p->d;
    IrBuilder *b = d->b;
    int lines = tensor_step_lines(d->plan), rows = 0;
    bool is_brought[2];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        is_brought[side] = ring->carries[side] && ring_filler(d, side) == filler;
        rows += is_brought[side] ? d->plan->operands[side].box : 0;
    }

    if (filler == FILLER_ENGINE)
        ir_call(b, BARRIER_EXPECT, VOID, full,
                ir_int(b, SCALAR_U32, (int64_t)rows * lines * LINE_BYTES));
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        for (int line = 0; line < lines && is_brought[side]; line++)
            if (filler == FILLER_ENGINE)
                source_load(d, side, &p->sources[side], &p->corner, line,
                            cursor_address(d, &p->cursor, side, line), full);
            else if (filler == FILLER_COPIES)
                gather_line(d, &p->cursor, side, &p->sources[side], &p->corner, line);
            else
                compute_line(p, side, line);
    if (filler == FILLER_COPIES)
        ir_call(b, COPY_ARRIVE, VOID, full);
    if (filler == FILLER_STORES)
        ir_call(b, BARRIER_ARRIVE, VOID, full);
}

// One thread drives the copy engine.
static void begin_leader(const Design *d)
{
    IrValue *warp = design_digit(d, design_u32(d, ir_thread_id(d->b)), WARP_LANES, 0);
    ir_begin_if(d->b, ir_binary_int(d->b, OP_EQ, ir_shuffle(d->b, warp, ir_index(d->b, 0)), 0));
    ir_begin_if(d->b, ir_call(d->b, ELECT, BOOL));
}

static void end_leader(const Design *d)
{
    ir_end(d->b);
    ir_end(d->b);
}

// Copies go first, so that they are in flight while the other operand is computed.
static void fill_ring(const Producer *p, int number, bool all_threads)
{
    const Ring *ring = &p->cursor.streams->rings[number];
    IrValue *full = cursor_claim(p->d, &p->cursor, number);
    for (Filler filler = FILLER_ENGINE; filler <= FILLER_STORES; filler++) {
        if (!ring_uses(p->d, ring, filler))
            continue;
        bool picks_leader = all_threads && filler == FILLER_ENGINE;
        if (picks_leader)
            begin_leader(p->d);
        fill_slot(p, ring, filler, full);
        if (picks_leader)
            end_leader(p->d);
    }
}

// Variables that count the boxes of the depth loops, from the work's first step on.
static Point begin_odometer(const Design *d, const Work *work)
{
    Point odometer = {0};
    int64_t first;
    if (!ir_match_int(work->first_step, &first) || first) {
        IrValue *counts[MAX_CONTRACTION_LOOPS] = {0};
        for (int i = 0; i < d->plan->loop_count; i++)
            counts[i] =
                d->boxes[SIDE_DEPTH][i] ? ir_binary_int(d->b, OP_MAX, d->box_counts[i], 1) : NULL;
        design_unflatten(d, work->first_step, counts, d->plan->loop_count, odometer.at);
    }
    for (int i = 0; i < d->plan->loop_count; i++)
        if (d->boxes[SIDE_DEPTH][i])
            odometer.at[i] =
                ir_variable(d->b, d->plan->loops[i].index->name,
                            design_u32(d, odometer.at[i] ? odometer.at[i] : ir_index(d->b, 0)));
    return odometer;
}

// The depth loops are the plan's last.
static void advance_odometer(const Design *d, const Point *odometer)
{
    IrBuilder *b = d->b;
    IrValue *carry = ir_int(b, SCALAR_BOOL, 1);
    for (int i = d->plan->loop_count - 1; odometer->at[i]; i--) {
        IrValue *next = ir_add(b, ir_get(b, odometer->at[i]), design_u32(d, carry));
        carry = odometer->at[i - 1] ? ir_binary(b, OP_EQ, next, design_u32(d, d->box_counts[i]))
                                    : ir_int(b, SCALAR_BOOL, 0);
        ir_set(b, odometer->at[i], ir_select(b, carry, ir_int(b, SCALAR_U32, 0), next));
    }
}

static void produce_tiles(const Design *d, const Streams *streams, const TileSource sources[2],
                          bool all_threads)
{
    IrBuilder *b = d->b;
    Producer p = {.d = d, .sources = sources, .cursor = cursor_new(d, streams)};
    Work work = stage_begin_work(d);
    p.corner = design_locate_tile(d, work.tile);
    Point odometer = begin_odometer(d, &work);
    stage_await_launch(d);

    design_begin_count(d, "step", work.step_count);
    for (int i = 0; i < d->plan->loop_count; i++)
        if (odometer.at[i])
            p.corner.at[i] = design_times(d, ir_convert(b, SCALAR_INDEX, ir_get(b, odometer.at[i])),
                                          d->plan->loops[i].box);
    for (int ring = 0; ring < streams->ring_count; ring++)
        fill_ring(&p, ring, all_threads);
    cursor_advance(d, &p.cursor);
    advance_odometer(d, &odometer);
    ir_end(b);
    ir_end(b);
}

void producer_run(const Design *d, const Streams *streams, const TileSource sources[2])
{
    IrBuilder *b = d->b;
    Filler fillers[2] = {ring_filler(d, SIDE_ROWS), ring_filler(d, SIDE_COLUMNS)};
    if (fillers[0] != FILLER_ENGINE || fillers[1] != FILLER_ENGINE) {
        produce_tiles(d, streams, sources, true);
        if (fillers[0] == FILLER_COPIES || fillers[1] == FILLER_COPIES)
            ir_call(b, COPY_WAIT, VOID);
        return;
    }
    begin_leader(d);
    produce_tiles(d, streams, sources, false);
    end_leader(d);
}
