// Register tiles on a GPU. While a block's threads multiply one step out of shared memory, each has
// its share of the next on the way to registers, and then puts it in the other of two stages. A
// stage holds a line for each term of the step, so that a thread's cells are wide loads.
//
// What overhangs the rows, the columns or the depth is read at the nearest real element. Such cells
// are never stored, and such terms never taken, so no operator needs an identity for padding.

#include "lower/tiles/tiling.h"

enum { WARP_THREADS = 32 }; // whose loads are merged, where they are neighbours

// With more terms, the assembler starts their loads so early that it runs out of registers.
enum { MAX_UNROLLED_STEP = 16 };

// How the block's threads share out one step of an operand. They lie along the way that its memory
// runs and then across, and that pattern repeats in both directions.
typedef struct {
    Side side;
    int group;                  // neighbouring elements that a thread takes at once
    int threads[2], repeats[2]; // by whether the direction is the depth
    IrValue *first[2];          // the thread's place in the pattern
    const Expr *value;          // the operand, but for conversions, which wait until it has arrived
    IrValue *held;              // a buffer of the thread's share
    Planes stage;               // buffers
    int pitch;                  // of a line
} Feeder;

typedef struct {
    const Tiling *t;
    IrBuilder *b;
    int step, thread_count;
    Span spans[2];        // the block's rows and columns
    IrValue *is_whole[2]; // they do not overhang
    IrValue *tile[2];     // the thread's
    int chunks[2];        // its cells come in runs of this many, which alternate with the others'
    Feeder feeders[2];
    Planes *sums;
} Block;

static int least(int a, int b)
{
    return a < b ? a : b;
}

static IrValue *digit(IrBuilder *b, IrValue *x, int unit, int count)
{
    return ir_residue(b, ir_quotient(b, x, ir_index(b, unit)), ir_index(b, count));
}

// A warp takes 4 x 8 tiles, zigzagging, so that neighbouring lanes share each of their wide loads
// from a stage, which halves what those cost.
static void place_thread(Block *k)
{
    IrBuilder *b = k->b;
    const TiledSide *sides = k->t->plan->sides;
    IrValue *thread = ir_thread_id(b);
    int across = sides[SIDE_COLUMNS].tiles, down = sides[SIDE_ROWS].tiles;
    int pair = least(down, 2), run = least(across, 8), pairs = least(down / pair, 2);
    int group = pair * run * pairs;
    IrValue *row = ir_add(b, digit(b, thread, 1, pair),
                          tiling_times(k->t, digit(b, thread, pair * run, pairs), pair));
    IrValue *band = digit(b, thread, group * across / run, down / pair / pairs);
    k->tile[SIDE_ROWS] = ir_add(b, row, tiling_times(k->t, band, (int64_t)pair * pairs));
    k->tile[SIDE_COLUMNS] = ir_add(b, digit(b, thread, pair, run),
                                   tiling_times(k->t, digit(b, thread, group, across / run), run));
}

static IrValue *cell_offset(const Block *k, Side side, IrValue *cell)
{
    IrBuilder *b = k->b;
    int chunk = k->chunks[side];
    IrValue *run =
        tiling_times(k->t, ir_quotient(b, cell, ir_index(b, chunk)), k->t->plan->sides[side].tiles);
    return ir_add(b, tiling_times(k->t, ir_add(b, run, k->tile[side]), chunk),
                  ir_residue(b, cell, ir_index(b, chunk)));
}

static Feeder feeder_new(const Block *k, Side side)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    const Target *target = t->l->setting->target;
    const TiledOperand *operand = &plan->operands[side];
    int width = tiles_block_size(plan, side), along = operand->is_along_depth;
    int sizes[2] = {width, k->step};

    Feeder f = {.side = side, .group = 1};
    int aligned = setting_layout(t->l->setting, operand->access->tensor).align_bytes /
                  type_bytes(operand->access->type);
    if (plan->sides[along ? SIDE_DEPTH : side].loop_count == 1 && aligned > 1)
        f.group = least(least(aligned, sizes[along]), width * k->step / k->thread_count);
    f.threads[along] = least(least(sizes[along] / f.group, WARP_THREADS), k->thread_count);
    f.threads[!along] = least(k->thread_count / f.threads[along], sizes[!along]);
    f.threads[along] = k->thread_count / f.threads[!along];
    f.repeats[along] = sizes[along] / f.threads[along];
    f.repeats[!along] = sizes[!along] / f.threads[!along];
    IrValue *thread = ir_thread_id(k->b);
    f.first[along] = tiling_times(t, digit(k->b, thread, 1, f.threads[along]), f.group);
    f.first[!along] = digit(k->b, thread, f.threads[along], f.threads[!along]);

    f.value = operand->value->kind == EXPR_CAST ? operand->value->args.items[0] : operand->value;
    f.held = ir_named(
        ir_alloc(k->b, SPACE_PRIVATE, f.value->type, (int64_t)f.repeats[0] * f.repeats[1], 0),
        "held");
    for (int n = 0; n < f.held->count; n++)
        ir_store(k->b, f.held, ir_index(k->b, n), ir_int(k->b, f.value->type.scalar, 0));

    // Threads that lie along the depth store to different lines, which padding puts in other banks.
    Type real = type_of(scalar_real(plan->scalar), 1);
    f.pitch = width + (along ? k->chunks[side] : 0);
    for (int p = 0; p < plan->plane_count; p++)
        f.stage.of[p] = ir_named(ir_alloc(k->b, SPACE_SHARED, real, 2 * (int64_t)k->step * f.pitch,
                                          target->access_bytes),
                                 job_format(t->l->job, "%s_stage", operand->access->tensor->name));
    return f;
}

static int feeder_group(const Block *k, const Feeder *f, bool is_depth)
{
    return is_depth == k->t->plan->operands[f->side].is_along_depth ? f->group : 1;
}

// Where in the step the thread's `n`th element lies, in one direction.
static IrValue *feeder_offset(const Block *k, const Feeder *f, bool is_depth, int n)
{
    int group = feeder_group(k, f, is_depth);
    return tiling_plus(k->t, f->first[is_depth],
                       (n - n % group) * f->threads[is_depth] + n % group);
}

static IrValue *clamp(const Block *k, Side side, IrValue *flat)
{
    return ir_binary(k->b, OP_MIN, flat, tiling_plus(k->t, k->t->counts[side], -1));
}

// A step `is_inside` if it overhangs neither the depth nor a side along which it has groups.
static void fetch(const Block *k, const Feeder *f, IrValue *step, bool is_inside)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    bool divides = t->plan->sides[SIDE_DEPTH].loop_count > 1;
    for (int n = 0; n < f->repeats[0]; n++) {
        IrValue *own = ir_add(b, k->spans[f->side].begin, feeder_offset(k, f, false, n));
        bool is_real = is_inside && feeder_group(k, f, false) > 1;
        tiling_bind_flat(t, f->side, is_real ? own : clamp(k, f->side, own));
        for (int m = 0; m < f->repeats[1]; m++) {
            IrValue *term = ir_add(b, tiling_times(t, step, k->step), feeder_offset(k, f, true, m));
            term = is_inside ? term : clamp(k, SIDE_DEPTH, term);
            tiling_bind_flat(t, SIDE_DEPTH, divides ? ir_convert(b, SCALAR_U32, term) : term);
            ir_store(b, f->held, ir_index(b, n * f->repeats[1] + m), lower_expr(t->l, f->value));
        }
    }
}

static IrValue *line_start(const Block *k, const Feeder *f, IrValue *slot, IrValue *term)
{
    return tiling_times(k->t, ir_add(k->b, tiling_times(k->t, slot, k->step), term), f->pitch);
}

static void deposit(const Block *k, const Feeder *f, IrValue *slot)
{
    IrBuilder *b = k->b;
    const TilesPlan *plan = k->t->plan;
    for (int n = 0; n < f->repeats[0]; n++) {
        for (int m = 0; m < f->repeats[1]; m++) {
            IrValue *line = line_start(k, f, slot, feeder_offset(k, f, true, m));
            IrValue *at = ir_add(b, line, feeder_offset(k, f, false, n));
            IrValue *held = ir_load(b, f->held, ir_index(b, n * f->repeats[1] + m));
            held = ir_convert(b, plan->operands[f->side].value->type.scalar, held);
            Planes planes = planes_of(k->t, ir_convert(b, plan->scalar, held));
            for (int p = 0; p < plan->plane_count; p++)
                ir_store(b, f->stage.of[p], at, planes.of[p]);
        }
    }
}

static void take_term(const Block *k, IrValue *slot, IrValue *term)
{
    const TilesPlan *plan = k->t->plan;
    Planes *elements[2];
    for (const Feeder *f = k->feeders; f < k->feeders + 2; f++) {
        int cells = plan->sides[f->side].cells;
        elements[f->side] = job_array(k->t->l->job, Planes, cells);
        for (int cell = 0; cell < cells; cell++) {
            IrValue *at = ir_add(k->b, line_start(k, f, slot, term),
                                 cell_offset(k, f->side, ir_index(k->b, cell)));
            for (int p = 0; p < plan->plane_count; p++)
                elements[f->side][cell].of[p] = ir_load(k->b, f->stage.of[p], at);
        }
    }
    const Planes *sum = k->sums;
    for (int row = 0; row < plan->sides[SIDE_ROWS].cells; row++)
        for (int column = 0; column < plan->sides[SIDE_COLUMNS].cells; column++)
            tiling_accumulate(k->t, *sum++, (Planes[]){elements[0][row], elements[1][column]});
}

typedef enum { PHASE_FILL, PHASE_STEADY, PHASE_EDGE } Phase;

// Turn n multiplies step n - 2, deposits step n - 1 and fetches step n. With the fetch last, its
// loads cross the loop's end, so the assembler cannot move them down to where they are used.
static void take_turns(const Block *k, Span turns, Phase phase, IrValue *depth_end)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    IrValue *step = ir_index(b, k->step);
    IrValue *last_whole = tiling_plus(t, ir_quotient(b, depth_end, step), -1);
    IrValue *turn = ir_begin_for(b, "turn", turns.begin, turns.end, ir_index(b, 1));
    turn->count = 1;
    IrValue *slot = digit(b, turn, 1, 2);
    if (phase != PHASE_FILL) {
        IrValue *left = ir_sub(b, depth_end, ir_mul(b, tiling_plus(t, turn, -2), step));
        IrValue *terms = phase == PHASE_STEADY ? step : ir_binary(b, OP_MIN, left, step);
        IrValue *term = ir_begin_for(b, "term", ir_index(b, 0), terms, ir_index(b, 1));
        term->count = phase == PHASE_STEADY ? least(k->step, MAX_UNROLLED_STEP) : 2;
        take_term(k, slot, term);
        ir_end(b);
    }
    for (const Feeder *f = k->feeders; f < k->feeders + 2; f++)
        deposit(k, f, ir_sub(b, ir_index(b, 1), slot));
    IrValue *fetched = phase == PHASE_STEADY ? ir_binary(b, OP_MIN, turn, last_whole) : turn;
    for (const Feeder *f = k->feeders; f < k->feeders + 2; f++)
        fetch(k, f, fetched, phase == PHASE_STEADY);
    ir_barrier(b);
    ir_end(b);
}

// The steady turns end where a step that overhangs the depth must be fetched.
static void multiply(const Block *k)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    Span needed = tiling_needed_depth(t, k->spans[SIDE_ROWS], k->spans[SIDE_COLUMNS],
                                      (Span){ir_index(b, 0), t->counts[SIDE_DEPTH]});
    ir_begin_if(b, ir_binary(b, OP_LT, needed.begin, needed.end));
    IrValue *step = ir_index(b, k->step);
    needed.begin = ir_binary_int(b, OP_MIN, needed.begin, MAX_GRID_SIDE);
    needed.end = ir_binary_int(b, OP_MAX, needed.end, 0);
    IrValue *first = ir_quotient(b, needed.begin, step), *full = tiling_plus(t, first, 2);
    IrValue *end = tiling_plus(t, ir_quotient_up(b, needed.end, step), 2);
    IrValue *edge = ir_select(b, ir_binary_int(b, OP_EQ, ir_residue(b, needed.end, step), 0), end,
                              ir_binary(b, OP_MAX, ir_quotient(b, needed.end, step), full));
    for (const Feeder *f = k->feeders; f < k->feeders + 2; f++)
        if (feeder_group(k, f, false) > 1)
            edge = ir_select(b, k->is_whole[f->side], edge, full);
    take_turns(k, (Span){first, full}, PHASE_FILL, needed.end);
    take_turns(k, (Span){full, edge}, PHASE_STEADY, needed.end);
    take_turns(k, (Span){edge, end}, PHASE_EDGE, needed.end);
    ir_end(b);
}

// Binds a side to one of the thread's cells, and unless it is known to be real opens a branch.
static void begin_cell(const Block *k, Side side, IrValue *cell, bool is_real)
{
    IrValue *flat = ir_add(k->b, k->spans[side].begin, cell_offset(k, side, cell));
    tiling_bind_flat(k->t, side, flat);
    if (!is_real)
        ir_begin_if(k->b, ir_binary(k->b, OP_LT, flat, k->t->counts[side]));
}

static Planes read_sum(const Block *k, int cell)
{
    Planes sum = {0};
    for (int p = 0; p < k->t->plan->plane_count; p++)
        sum.of[p] = ir_get(k->b, k->sums[cell].of[p]);
    return sum;
}

static void finish_cells(const Block *k, bool has_whole_rows)
{
    const TilesPlan *plan = k->t->plan;
    int columns = plan->sides[SIDE_COLUMNS].cells;
    for (int column = 0; column < columns; column++) // so that the rows share the divisions
        begin_cell(k, SIDE_COLUMNS, ir_index(k->b, column), true);
    for (int row = 0; row < plan->sides[SIDE_ROWS].cells; row++) {
        begin_cell(k, SIDE_ROWS, ir_index(k->b, row), false);
        for (int column = 0; column < columns; column++) {
            begin_cell(k, SIDE_COLUMNS, ir_index(k->b, column), has_whole_rows);
            lower_epilogue(k->t->l, plan->contraction,
                           planes_join(k->t, read_sum(k, row * columns + column)));
            if (!has_whole_rows)
                ir_end(k->b);
        }
        ir_end(k->b);
    }
}

// Opens the other side of a branch in which a thread with a spoilt sum works all of its out again.
static void begin_unspoilt(const Block *k)
{
    IrBuilder *b = k->b;
    const TilesPlan *plan = k->t->plan;
    IrValue *any = ir_int(b, SCALAR_BOOL, 0);
    for (int cell = 0; cell < plan->sides[SIDE_ROWS].cells * plan->sides[SIDE_COLUMNS].cells;
         cell++)
        any = ir_binary(b, OP_OR, any, tiling_is_spoilt(k->t, read_sum(k, cell)));
    ir_begin_if(b, any);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        IrValue *cell = ir_begin_for(b, "cell", ir_index(b, 0),
                                     ir_index(b, plan->sides[side].cells), ir_index(b, 1));
        cell->count = 1;
        begin_cell(k, side, cell, false);
    }
    lower_epilogue(k->t->l, plan->contraction, lower_expr(k->t->l, plan->contraction->fallback));
    for (int open = 0; open < 4; open++)
        ir_end(b);
    ir_else(b);
}

static void finish(const Block *k)
{
    const TilesPlan *plan = k->t->plan;
    if (plan->contraction->fallback)
        begin_unspoilt(k);
    if (plan->sides[SIDE_COLUMNS].loop_count == 1) { // then a chunk may be one wide store
        ir_begin_if(k->b, k->is_whole[SIDE_COLUMNS]);
        finish_cells(k, true);
        ir_else(k->b);
        finish_cells(k, false);
        ir_end(k->b);
    } else {
        finish_cells(k, false);
    }
    if (plan->contraction->fallback)
        ir_end(k->b);
}

// As many blocks as leave each thread registers for its sums, and enough besides not to spill.
static int resident_blocks(const TilesPlan *plan, int threads)
{
    enum { PROCESSOR_REGISTERS = 64 << 10, MOST = 8 };
    int words = (scalars[plan->scalar].bytes + 3) / 4;
    int sums = plan->sides[SIDE_ROWS].cells * plan->sides[SIDE_COLUMNS].cells * words;
    int registers = sums + (tiles_has_lone_loops(plan) && words == 1 ? 96 : 160);
    int blocks = least(PROCESSOR_REGISTERS / registers / threads, MOST);
    return blocks ? blocks : 1;
}

void tiles_lower_for_grid(const Tiling *t)
{
    IrBuilder *b = t->b;
    const TilesPlan *plan = t->plan;
    const TiledSide *sides = plan->sides;
    Block k = {.t = t,
               .b = b,
               .step = sides[SIDE_DEPTH].cells,
               .thread_count = sides[SIDE_ROWS].tiles * sides[SIDE_COLUMNS].tiles};
    IrValue *counts[3] = {t->counts[SIDE_BATCH]}, *places[3];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        counts[1 + side] = tiling_cover(t, t->counts[side], tiles_block_size(plan, side));
    lower_begin_launch(t->l, "tiles", ir_mul(b, counts[0], ir_mul(b, counts[1], counts[2])),
                       (IrLaunch){.threads = k.thread_count,
                                  .min_resident = resident_blocks(plan, k.thread_count),
                                  .is_tuned = true});
    lower_unflatten(t->l, ir_convert(b, SCALAR_U32, ir_block_id(b)), counts, 3, places);
    tiling_bind_flat(t, SIDE_BATCH, places[0]);
    place_thread(&k);

    int widest = t->l->setting->target->access_bytes / scalars[scalar_real(plan->scalar)].bytes;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        IrValue *size = ir_index(b, tiles_block_size(plan, side));
        IrValue *begin = ir_binary(b, OP_MIN, places[1 + side], counts[1 + side]); // bounds it
        begin = ir_mul(b, begin, size);
        k.spans[side] = span_cut(t->b, begin, size, t->counts[side]);
        k.is_whole[side] = ir_binary(b, OP_LE, ir_add(b, begin, size), t->counts[side]);
        k.chunks[side] = least(sides[side].cells, widest);
        k.feeders[side] = feeder_new(&k, side);
    }
    int cells = sides[SIDE_ROWS].cells * sides[SIDE_COLUMNS].cells;
    k.sums = job_array(t->l->job, Planes, cells);
    for (int cell = 0; cell < cells; cell++)
        k.sums[cell] = tiling_new_sum(t, 1);
    multiply(&k);
    finish(&k);
    ir_end(b);
}
