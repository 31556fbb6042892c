// The block of a product's result that one of a CPU's cores takes.

#pragma once

#include "lower/tiles/pack.h"

enum { MAX_CELLS = 64 };

// An operand as the tiles read it: from a pack, or from its tensor.
typedef struct {
    Pack pack;
    IrValue *offsets; // of each of the step's terms in the tensor, where the depth has many loops
} Supply;

typedef struct {
    const Tiling *t;
    IrBuilder *b;
    int vectors, slab_rows;
    bool skips_finish;  // the last step's tiles store the results themselves
    Span rows, columns; // the block's
    Planes sums;        // buffers: a tile that stays in the first-level cache, then the block's

    IrValue *is_first, *is_last;
    Places terms; // of the step
    Places slab;
    Supply supplies[2];
    const Pieces *pieces; // if the columns' operand is piped
    IrValue *has_tiny;    // by Side, for each pack of pairs
} Block;

// Builds all of its steps. In core_block.c.
void block_run(Block *k, IrValue *step_length);

// The rest are in core_tile.c.

// A table of where each of the step's terms lies in an operand's tensor.
IrValue *block_tabulate_offsets(const Block *k, Side side);
// Sets where each of a tile's rows starts in the rows' operand.
void block_locate_rows(const Block *k, Span rows, IrValue **offsets);
// Takes the step's terms into one tile, and after the last step finishes it.
void block_run_tile(const Block *k, Span rows, Span columns, IrValue *const *row_offsets);
// Works out and stores up to `count` rows of a strip, from operands that are not packed.
void block_multiply_strip(Block *k, Span rows, int count);
