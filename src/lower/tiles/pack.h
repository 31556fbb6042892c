// Stages part of an operand in a core's cache. Its element-wise work, its padding and any change of
// layout happen here.

#pragma once

#include "lower/tiles/walk.h"

// Lines of elements, in a buffer for each plane. A line may be overrun by a vector.
typedef struct {
    Planes buffers;
    int pitch;
} Pack;

Pack pack_new(const Tiling *t, Side side, int line_count, int line_length);

// Gives each of `lines` a line, which runs along `span` of the side `along`. The first `skipped`
// elements are left alone, which must be 0 unless the operand is a plain read.
void pack_fill(const Tiling *t, const Pack *pack, Side side, const Places *lines, Side along,
               Span span, IrValue *skipped);

// Gives each of the step's terms a line of the columns' operand, whose memory runs along the depth.
void pack_fill_turned(const Tiling *t, const Pack *pack, Span depth, Span columns);

// pack_masked.c

// Whether the columns' operand can be packed this way, and whether at these sizes it should be.
bool pack_suits_masks(const Tiling *t);
IrValue *pack_gains_by_masks(const Tiling *t);

// `term_offsets` says how far each term lies in the tensor from the one at which every depth loop
// is 0.
void pack_fill_masked(const Tiling *t, const Pack *pack, const Places *terms, IrValue *term_offsets,
                      Span columns);

// pack_pairs.c

// How many of a step's first terms a pack along the depth need not be filled with, since
// pack_fold_pairs copies them as they are.
IrValue *pack_ready_terms(const Tiling *t, Span terms);

// For a plan with a `half`. The pack's lines are `rows` and have room for two more vectors, or
// without those they are terms, `width` long, with room for one more. For bf16 it sets the I32
// `has_tiny` to whether any number is so small that a sum of products might be subnormal.
void pack_fold_pairs(const Tiling *t, const Pack *pack, Span depth, const Places *rows,
                     IrValue *width, Element has_tiny);
