// Makes an operand's lines from its expression: ahead of the product, or as it runs.

#pragma once

#include "lower/tensor/split.h"

// Four threads make a line. The one with `quarter` q makes its chunks q and q + 4.
enum { LINE_THREADS = 4 };

typedef struct {
    const Expr *value; // with all but its depth loops bound
    const int *boxes;  // of those loops
    Point corner;      // of the step
    IrValue *line;     // within the step
    IrValue *quarter;
    bool is_inside;     // the step is known to lie within the loops' extents; else it is padded
    const Scale *scale; // for the split
    const Tally *tally;
} LineRequest;

typedef struct {
    IrValue *chunks[2];
} Quarter;

Quarter pack_quarter(const Design *d, const LineRequest *request);

// In host code: fills in the design's tables, and launches what packs or measures the operands.
void pack_operands(Design *d);
