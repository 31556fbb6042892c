// The loops in which a core packs its block's operands and goes through its tiles:
//
//     for each step of the depth
//         pack the columns' operand
//         for each slab of rows
//             pack the rows' operand
//             for each tile of the slab
//                 take the step's terms into registers
//                 put the sums aside, or after the last step run the epilogue on them
//
// Where the columns' operand is piped, the tiles go down and then across. Each packs a piece of the
// next column of tiles as it takes its terms, in slots that the multiply-adds leave idle.

#include "lower/tiles/core_block.h"

// Opens a loop over the tiles that cover a span of a side, and returns each one's part of it.
static Span begin_tiles(const Block *k, Side side, Span span)
{
    int cells = k->t->plan->sides[side].cells;
    IrValue *first = walk_begin(k->t, side == SIDE_ROWS ? "row" : "column", span, cells);
    return span_cut(k->b, first, ir_index(k->b, cells), span.end);
}

static void fold_pairs(const Block *k, Side side, bool is_along_depth, Span own)
{
    if (k->t->plan->half)
        pack_fold_pairs(k->t, &k->supplies[side].pack, k->terms.span,
                        is_along_depth ? &k->slab : NULL, span_length(k->b, own),
                        (Element){k->has_tiny, ir_index(k->b, side)});
}

static void pack_rows(Block *k)
{
    const Tiling *t = k->t;
    int step = t->plan->sides[SIDE_DEPTH].cells, spare = t->plan->half != SCALAR_VOID;
    bool is_along_depth = t->plan->operands[SIDE_ROWS].is_along_depth;
    Pack *pack = &k->supplies[SIDE_ROWS].pack;
    *pack = is_along_depth ? pack_new(t, SIDE_ROWS, k->slab_rows, step + spare * t->plan->lanes)
                           : pack_new(t, SIDE_ROWS, step + spare, k->slab_rows);
    Span needed = tiling_needed_depth(t, k->slab.span, k->columns, k->terms.span);
    ir_begin_apart(t->b, "pack_rows", ir_binary(k->b, OP_LT, needed.begin, needed.end));
    if (is_along_depth)
        pack_fill(t, pack, SIDE_ROWS, &k->slab, SIDE_DEPTH, k->terms.span,
                  pack_ready_terms(t, k->terms.span));
    else
        pack_fill(t, pack, SIDE_ROWS, &k->terms, SIDE_ROWS, k->slab.span, ir_index(k->b, 0));
    fold_pairs(k, SIDE_ROWS, is_along_depth, k->slab.span);
    ir_end(k->b);
}

// Of an operand that is read where it lies, the pack takes only a last tile of one vector.
static void pack_columns(Block *k)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    IrBuilder *b = k->b;
    Pack *pack = &k->supplies[SIDE_COLUMNS].pack;
    *pack = pack_new(t, SIDE_COLUMNS, plan->sides[SIDE_DEPTH].cells + plan->lanes,
                     tiles_block_size(plan, SIDE_COLUMNS));
    Span columns = k->columns;
    Pack part = *pack;
    if (plan->operands[SIDE_COLUMNS].is_direct) {
        IrValue *width = ir_index(b, plan->sides[SIDE_COLUMNS].cells);
        IrValue *whole = ir_mul(b, ir_quotient(b, span_length(t->b, columns), width), width);
        columns.begin = ir_add(b, columns.begin, whole);
        part.buffers.of[0] =
            ir_view(b, part.buffers.of[0], tiling_times(t, whole, scalars[plan->scalar].bytes),
                    type_of(plan->scalar, 1));
    }
    IrValue *is_wanted = ir_binary(b, OP_LT, columns.begin, columns.end);
    if (plan->operands[SIDE_COLUMNS].is_direct)
        is_wanted = ir_binary(b, OP_AND, is_wanted,
                              ir_binary_int(b, OP_LE, span_length(b, columns), plan->lanes));
    if (plan->sides[SIDE_COLUMNS].loop_count > 1 &&
        tiles_piece_stride(t->l->job, plan, t->l->setting)) {
        IrValue *gains = pieces_gain(t);
        ir_begin_if(b, gains);
        pieces_fill(
            pieces_new(t, pack, &k->terms, block_tabulate_offsets(k, SIDE_COLUMNS), columns),
            span_length(b, columns));
        ir_end(b);
        is_wanted = ir_binary(b, OP_AND, is_wanted, ir_unary(b, OP_NOT, gains));
    }
    ir_begin_apart(t->b, "pack_columns", is_wanted);
    if (plan->operands[SIDE_COLUMNS].is_along_depth)
        pack_fill_turned(t, pack, k->terms.span, columns);
    else
        pack_fill(t, &part, SIDE_COLUMNS, &k->terms, SIDE_COLUMNS, columns, ir_index(b, 0));
    ir_end(b);
    if (plan->half) {
        ir_begin_apart(t->b, "pair_columns", ir_binary(b, OP_LT, columns.begin, columns.end));
        fold_pairs(k, SIDE_COLUMNS, false, columns);
        ir_end(b);
    }
}

static void run_slabs(Block *k)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    pack_columns(k);
    IrValue *top = walk_begin(t, "slab", k->rows, k->slab_rows), *row_offsets[MAX_CELLS];
    Span slab = span_cut(b, top, ir_index(b, k->slab_rows), k->rows.end);
    k->slab = places_new(t, SIDE_ROWS, slab, k->slab_rows);
    if (!t->plan->operands[SIDE_ROWS].is_direct)
        pack_rows(k);
    Span rows = begin_tiles(k, SIDE_ROWS, slab);
    block_locate_rows(k, rows, row_offsets);
    block_run_tile(k, rows, begin_tiles(k, SIDE_COLUMNS, k->columns), row_offsets);
    for (int depth = 0; depth < 3; depth++)
        ir_end(b);
}

// A column of tiles first packs the pieces that the one before it had too few tiles for.
static void run_piped(Block *k)
{
    const Tiling *t = k->t;
    const TilesPlan *plan = t->plan;
    Pack *pack = &k->supplies[SIDE_COLUMNS].pack;
    int step = plan->sides[SIDE_DEPTH].cells;
    *pack = pack_new(t, SIDE_COLUMNS, 2 * step, plan->sides[SIDE_COLUMNS].cells);
    pack->half = step * pack->pitch;
    k->pieces = pieces_new(t, pack, &k->terms, block_tabulate_offsets(k, SIDE_COLUMNS), k->columns);
    k->slab = places_new(t, SIDE_ROWS, k->rows, tiles_block_size(plan, SIDE_ROWS));

    Span columns = begin_tiles(k, SIDE_COLUMNS, k->columns);
    pieces_fill(k->pieces, ir_sub(k->b, columns.end, k->columns.begin));
    Span rows = begin_tiles(k, SIDE_ROWS, k->rows);
    IrValue *row_offsets[MAX_CELLS];
    block_locate_rows(k, rows, row_offsets);
    block_run_tile(k, rows, columns, row_offsets);
    ir_end(k->b);
    ir_end(k->b);
}

static void run_step(Block *k, Span depth)
{
    const TilesPlan *plan = k->t->plan;
    k->terms = places_new(k->t, SIDE_DEPTH, depth, plan->sides[SIDE_DEPTH].cells);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (plan->operands[side].is_direct && plan->sides[SIDE_DEPTH].loop_count > 1)
            k->supplies[side].offsets = block_tabulate_offsets(k, side);
    if (plan->operands[SIDE_COLUMNS].is_piped)
        run_piped(k);
    else
        run_slabs(k);
}

// Even a block that needs no term takes one step, for its epilogue.
void block_run(Block *k, IrValue *step_length)
{
    const Tiling *t = k->t;
    IrBuilder *b = k->b;
    Span all = {ir_index(b, 0), t->counts[SIDE_DEPTH]};
    Span needed = tiling_needed_depth(t, k->rows, k->columns, all);
    IrValue *first = ir_quotient(b, needed.begin, step_length);
    IrValue *end = ir_quotient_up(b, ir_binary_int(b, OP_MAX, needed.end, 0), step_length);
    end = ir_binary(b, OP_MAX, end, tiling_plus(t, first, 1));

    IrValue *step = walk_begin(t, "step", (Span){first, end}, 1);
    k->is_first = ir_binary(b, OP_EQ, step, first);
    k->is_last = ir_binary(b, OP_EQ, tiling_plus(t, step, 1), end);
    Span depth = span_cut(t->b, ir_mul(b, step, step_length), step_length, needed.end);
    depth.end = ir_binary(b, OP_MAX, depth.end, depth.begin);
    run_step(k, depth);
    ir_end(b);
}
