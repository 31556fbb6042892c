// Ranges of indices that are known only at run time.

#pragma once

#include "ir/builder.h"

// begin <= x < end. It may end before it begins.
typedef struct {
    IrValue *begin, *end;
} Span;

static inline IrValue *span_length(IrBuilder *b, Span span)
{
    return ir_sub(b, span.end, span.begin);
}

// From `begin` on for `length`, but not past `end`.
Span span_cut(IrBuilder *b, IrValue *begin, IrValue *length, IrValue *end);

// Keeps the x for which factor * x + rest >= 0.
Span span_limit(IrBuilder *b, Span span, int64_t factor, IrValue *rest);

Span span_intersect(IrBuilder *b, Span x, Span y);

// Opens a loop, and returns what `whole` has before `part` and then what it has after. A side that
// is plainly empty takes no trip. A part that is not empty lies within the whole.
Span span_begin_margins(IrBuilder *b, Span whole, Span part);

// Opens a SIMD loop, and returns the index.
IrValue *span_begin_lanes(IrBuilder *b, Span span);

// Opens two loops, which take a span in whole vectors, and returns the index. So that none passes
// `end`, the last vector may go back over indices, even some before the span.
IrValue *span_begin_vectors(IrBuilder *b, Span span, int lanes, IrValue *end);
