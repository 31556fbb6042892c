// Copies lines piece by piece, from all of the producer's threads, without waiting for any. This
// serves what the copy engine cannot describe, and GPUs that have none.

#include "lower/tensor/stages.h"

typedef struct {
    IrValue *buffer, *index;
    IrValue *valid_bytes; // the rest of the piece is zeros
} Piece;

static Piece gathered_piece(const Design *d, Side side, const Point *cell, IrValue *is_inside)
{
    IrBuilder *b = d->b;
    const Gather *gather = &d->plan->operands[side].gather;
    int element_bytes = type_bytes(gather->access->type);
    design_bind(d, cell);
    is_inside = ir_binary(b, OP_AND, is_inside, design_has_cell(d, d->boxes[SIDE_DEPTH], cell));
    if (gather->condition)
        is_inside = ir_binary(b, OP_AND, is_inside, lower_expr(d->l, gather->condition));

    IrValue *bytes = ir_int(b, SCALAR_U32, gather->piece_bytes);
    if (gather->piece_bytes > element_bytes) {
        IrValue *left = ir_sub(b, design_u32(d, d->extents[gather->unit_loop]),
                               design_u32(d, cell->at[gather->unit_loop]));
        bytes = design_times(d, ir_binary_int(b, OP_MIN, left, gather->piece_bytes / element_bytes),
                             element_bytes);
    }
    Piece piece = {.valid_bytes = ir_select(b, is_inside, bytes, ir_int(b, SCALAR_U32, 0))};
    piece.buffer = design_locate_access(d, gather->access, &piece.index);
    return piece;
}

static Piece packed_piece(const Design *d, Side side, IrValue *line_number, IrValue *element,
                          IrValue *is_inside)
{
    IrValue *lines = d->tables[side].lines;
    IrValue *start = design_times(d, line_number, LINE_BYTES / type_bytes(lines->type));
    return (Piece){lines, ir_add(d->b, start, ir_convert(d->b, SCALAR_INDEX, element)),
                   design_times(d, design_u32(d, is_inside), CHUNK_BYTES)};
}

static IrValue *view_from(const Design *d, IrValue *buffer, IrValue *index)
{
    return ir_view(d->b, buffer, design_times(d, index, type_bytes(buffer->type)), buffer->type);
}

// A warp takes whole lines if memory runs along them. Otherwise each of its lanes takes a row.
void gather_line(const Design *d, const Cursor *cursor, Side side, const TileSource *source,
                 const Point *corner, int line)
{
    IrBuilder *b = d->b;
    const Operand *operand = &d->plan->operands[side];
    bool is_packed = operand->feed == FEED_PACKED;
    int size = scalars[design_line_scalar(d, side)].bytes;
    int piece_bytes = is_packed ? CHUNK_BYTES : operand->gather.piece_bytes;
    int length = is_packed ? LINE_BYTES / size
                           : tensor_box(d->plan, SIDE_DEPTH) / tensor_step_lines(d->plan);
    bool is_along_depth = is_packed || operand->gather.is_along_depth;
    int across = is_along_depth ? length * size / piece_bytes : operand->box > GROUP_ROWS ? 1 : 2;
    int width = across * piece_bytes / size, round_rows = GROUP_THREADS / across;

    IrValue *thread = design_u32(d, ir_thread_id(b));
    IrValue *own = design_digit(d, thread, is_along_depth ? 1 : round_rows, across);
    LinePlace place = {design_digit(d, thread, is_along_depth ? across : 1, round_rows),
                       .element = design_times(d, own, piece_bytes / size)};
    // Each piece is found from the first, by a distance that is usually the same for all threads.
    Piece first = {0};
    for (place.rows_on = 0; place.rows_on < operand->box; place.rows_on += round_rows) {
        bool is_partial = place.rows_on + round_rows > operand->box;
        if (is_partial)
            ir_begin_if(b, ir_binary_int(b, OP_LT, place.row, operand->box - place.rows_on));
        Point row = design_cell(d, d->boxes[side], *corner, place.row, place.rows_on);
        IrValue *is_inside = design_has_cell(d, d->boxes[side], &row);
        for (place.elements_on = 0; place.elements_on < length; place.elements_on += width) {
            Point cell = design_cell(d, d->boxes[SIDE_DEPTH], row, place.element,
                                     line * length + place.elements_on);
            Piece piece = is_packed
                              ? packed_piece(d, side, source_flat(d, side, source, &row, line),
                                             place.element, is_inside)
                              : gathered_piece(d, side, &cell, is_inside);
            if (!first.buffer)
                first = (Piece){view_from(d, piece.buffer, piece.index), .index = piece.index};
            ir_call(b, COPY, VOID, ir_index(b, piece_bytes),
                    cursor_place_address(d, cursor, side, line, place),
                    view_from(d, first.buffer, ir_sub(b, piece.index, first.index)),
                    piece.valid_bytes);
        }
        if (is_partial)
            ir_end(b);
    }
}
