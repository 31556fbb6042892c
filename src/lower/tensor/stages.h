// The stages of a tensor-core design, each lowered by the file of its name.

#pragma once

#include "lower/tensor/ring.h"
#include "lower/tensor/source.h"
#include "lower/tensor/split.h"

// Opens the loop over the work that is this block's.
Work stage_begin_work(const Design *d);
// Comes before a stage first touches global memory. What it does until then overlaps the launch
// ahead.
void stage_await_launch(const Design *d);

// The producer's warpgroup fills the streams. Only a direct or packed operand has a source.
void producer_run(const Design *d, const Streams *streams, const TileSource sources[2]);

void gather_line(const Design *d, const Cursor *cursor, Side side, const TileSource *source,
                 const Point *corner, int line);

// The consumers' warpgroups multiply, and finish each tile.
void consumer_run(const Design *d, const Streams *streams);

// A warp holds 16 rows of the tile. In each group of 8 columns, the lane 4 g + q holds columns 2 q
// and 2 q + 1, of row g and then of row g + 8: the layout of the matrix instructions.
enum { FRAGMENT_ROWS = 16, FRAGMENT_COLUMNS = 8, FRAGMENT_CELLS = 4, QUAD_LANES = 4 };

typedef struct {
    Work work;
    IrValue *warp; // among the consumers'
    IrValue *lane;
    IrValue *row;  // the first of the thread's two
    IrValue *sums; // FRAGMENT_CELLS for each group of columns
    Point corner;
    Margin row_margins[2];   // for the split
    IrValue *column_margins; // the same, in shared memory
} Fragment;

// The first looks up the scales at the tile's corner, and may run while the sums are still in
// flight.
void epilogue_prepare(const Design *d, Fragment *fragment);
void epilogue_run(const Design *d, const Fragment *fragment);

// A quad of lanes notes which of its sums are in doubt: a bit for each group of columns in its
// first row, and from bit DOUBT_ROW_BITS on in its second.
enum { DOUBT_ROW_BITS = MAX_SPLIT_COLUMNS / FRAGMENT_COLUMNS };
// Returns the bits of the whole quad, all of whose cells in those groups will be done again.
IrValue *exact_note_doubts(const Design *d, const Fragment *fragment, IrValue *bits);

// In host code: launches what works those sums out again.
void exact_launch(const Design *d);

// The first and the last are host code, for blocks that share the depth. The second takes any
// design's sum, to the table of partial sums or else through the epilogue.
void stretch_begin(Design *d);
void stretch_finish_cell(const Design *d, const Work *work, const Point *cell, IrValue *sum);
void stretch_launch(const Design *d);
