// Arithmetic on spans.

#include "lower/span.h"

#include "lower/fetch.h"

Span span_cut(IrBuilder *b, IrValue *begin, IrValue *length, IrValue *end)
{
    return (Span){begin, ir_binary(b, OP_MIN, ir_add(b, begin, length), end)};
}

Span span_limit(IrBuilder *b, Span span, int64_t factor, IrValue *rest)
{
    if (factor == 0)
        return (Span){span.begin,
                      ir_select(b, ir_binary_int(b, OP_GE, rest, 0), span.end, span.begin)};
    IrValue *steps = ir_binary_int(b, OP_DIV, rest, factor < 0 ? -factor : factor);
    if (factor > 0)
        return (Span){ir_binary(b, OP_MAX, span.begin, ir_unary(b, OP_NEG, steps)), span.end};
    return (Span){span.begin, ir_binary(b, OP_MIN, span.end, ir_binary_int(b, OP_ADD, steps, 1))};
}

Span span_intersect(IrBuilder *b, Span x, Span y)
{
    IrValue *begin = ir_binary(b, OP_MAX, x.begin, y.begin);
    return (Span){begin, ir_binary(b, OP_MIN, x.end, y.end)};
}

Span span_begin_margins(IrBuilder *b, Span whole, Span part)
{
    IrValue *is_empty = ir_binary(b, OP_GE, part.begin, part.end);
    bool has_before = part.begin != whole.begin, has_after = part.end != whole.end;
    part.begin = ir_select(b, is_empty, whole.end, part.begin);
    part.end = ir_select(b, is_empty, has_before ? whole.end : whole.begin, part.end);
    IrValue *side = ir_begin_for(b, "side", ir_index(b, !has_before),
                                 ir_index(b, 1 + (has_after || !has_before)), ir_index(b, 1));
    side->count = 1;
    IrValue *is_before = ir_binary_int(b, OP_EQ, side, 0);
    IrValue *begin = ir_select(b, is_before, whole.begin, part.end);
    return (Span){begin, ir_select(b, is_before, part.begin, whole.end)};
}

IrValue *span_begin_lanes(IrBuilder *b, Span span)
{
    return ir_add(b, span.begin, simd_begin(b, span_length(b, span)));
}

IrValue *span_begin_vectors(IrBuilder *b, Span span, int lanes, IrValue *end)
{
    IrValue *first = ir_begin_for(b, "vector", span.begin, span.end, ir_index(b, lanes));
    first->count = 1;
    first = ir_binary(b, OP_MIN, first, ir_binary_int(b, OP_SUB, end, lanes));
    return ir_add(b, first, simd_begin(b, ir_index(b, lanes)));
}
