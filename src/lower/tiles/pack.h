// Stages part of an operand in a core's cache. Its element-wise work, its padding and any change of
// layout happen here.

#pragma once

#include "lower/tiles/walk.h"

// Lines of elements, in a buffer for each plane. A line may be overrun by a vector.
typedef struct {
    Planes buffers;
    int pitch;
    int half; // if it is piped, where the second of two tiles' columns start; otherwise 0
} Pack;

Pack pack_new(const Tiling *t, Side side, int line_count, int line_length);

// Where a column lies in the first line, given its place in the block.
IrValue *pack_place(const Tiling *t, const Pack *pack, IrValue *column);

// Gives each of `lines` a line, which runs along `span` of the side `along`. The first `skipped`
// elements are left alone, which must be 0 unless the operand is a plain read.
void pack_fill(const Tiling *t, const Pack *pack, Side side, const Places *lines, Side along,
               Span span, IrValue *skipped);

// Gives each of the step's terms a line of the columns' operand, whose memory runs along the depth.
void pack_fill_turned(const Tiling *t, const Pack *pack, Span depth, Span columns);

// pack_masked.c

// The pieces of a block's columns, each of which is one vector in every line of a step.
typedef struct Pieces Pieces;

// Whether they beat pack_fill at these sizes.
IrValue *pieces_gain(const Tiling *t);

// `term_offsets` says how far each term lies in the tensor from the one at which every depth loop
// is 0.
const Pieces *pieces_new(const Tiling *t, const Pack *pack, const Places *terms,
                         IrValue *term_offsets, Span columns);

// Whether the next piece starts before a column of the block; and packs all that do.
IrValue *pieces_reach(const Pieces *p, IrValue *column);
void pieces_fill(const Pieces *p, IrValue *column);

// The same in steps, for one piece. It is taken, then started, and then each term is moved in turn.
// Only the last two may be compiled apart.
typedef struct {
    const Pieces *pieces;
    IrValue *source, *place; // offsets, in the tensor and in the pack
    IrValue *ahead;          // the source of the next piece, which is prefetched
    IrValue *period;         // of its masks, in terms
    IrValue *kind;           // a variable: where the next term's masks lie
} PackedPiece;

PackedPiece piece_take(const Pieces *p);
void piece_start(PackedPiece *piece);
void piece_move(const PackedPiece *piece, IrValue *term);

// pack_pairs.c

// How many of a step's first terms a pack along the depth need not be filled with, since
// pack_fold_pairs copies them as they are.
IrValue *pack_ready_terms(const Tiling *t, Span terms);

// For a plan with a `half`. The pack's lines are `rows` and have room for two more vectors, or
// without those they are terms, `width` long, with room for one more. For bf16 it sets the I32
// `has_tiny` to whether any number is so small that a sum of products might be subnormal.
void pack_fold_pairs(const Tiling *t, const Pack *pack, Span depth, const Places *rows,
                     IrValue *width, Element has_tiny);
