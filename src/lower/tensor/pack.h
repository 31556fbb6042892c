// Makes an operand's lines from its expression: ahead of the product, or as it runs.

#pragma once

#include "lower/tensor/split.h"

// Four threads make a line. The one with `quarter` q makes its chunks q and q + 4.
enum { LINE_THREADS = 4, WARP_ROWS = WARP_LANES / LINE_THREADS };

typedef struct {
    const Expr *value; // with all but its depth loops bound
    const int *boxes;  // of those loops
    Point corner;      // of the step
    IrValue *line;     // within the step
    IrValue *quarter;
    bool is_inside;  // the step is known to lie within the loops' extents; else it is padded
    IrValue *factor; // if the line is split
    const Tally *tally;
} LineRequest;

typedef struct {
    IrValue *chunks[2];
} Quarter;

Quarter pack_quarter(const Design *d, const LineRequest *request);

// Binds the axes of a row of an operand's table, and starts a request for its lines.
LineRequest pack_begin_row(const Design *d, Side side, IrValue *row);

typedef struct {
    IrValue *first, *end, *step;
} LineRange;

// Makes some lines of that row, and stores them if the operand is packed and `row` is not NULL.
void pack_lines(const Design *d, Side side, LineRequest request, IrValue *row, LineRange range);

// In host code: whether the split's operands should be packed by whole rows; NULL for never.
IrValue *pack_rows_suits(const Design *d);
void pack_rows_launch(const Design *d);

// In host code: fills in the design's tables, and launches what packs or measures the operands.
void pack_operands(Design *d);
