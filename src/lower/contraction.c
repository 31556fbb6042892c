// Finds a cell of a contraction, and finishes it.

#include "lower/contraction.h"

#include "analysis/part_index.h"

void lower_unflatten(Lowering *l, IrValue *flat, IrValue *const *counts, int rank,
                     IrValue **indices)
{
    int outermost = 0;
    while (outermost < rank && !counts[outermost])
        outermost++;

    for (int i = rank - 1; i >= outermost; i--) {
        if (!counts[i])
            continue;
        IrValue *count = ir_convert(l->b, flat->type.scalar, counts[i]);
        indices[i] =
            ir_convert(l->b, SCALAR_INDEX, i == outermost ? flat : ir_residue(l->b, flat, count));
        flat = ir_quotient(l->b, flat, count);
    }
}

void lower_epilogue(Lowering *l, const Contraction *contraction, IrValue *sum)
{
    lower_bind(l, contraction->sum, ir_convert(l->b, contraction->sum->type.scalar, sum));
    list_each (stmt, &contraction->epilogue)
        lower_stmt(l, *stmt);
}

// Binds the box's loops to where a limit is highest.
static bool bind_highest(Lowering *l, const Contraction *contraction, const Map *spans,
                         const Expr *limit)
{
    list_each (loop, &contraction->loops) {
        const Span *span = map_get(spans, loop->index);
        int64_t factor;
        if (span && !index_factor(l->job, limit, loop->index, &factor))
            return false;
        if (span)
            lower_bind(l, loop->index,
                       factor > 0 ? ir_binary_int(l->b, OP_SUB, span->end, 1) : span->begin);
    }
    return true;
}

Span lower_needed_depth(Lowering *l, const Contraction *contraction, const Map *spans,
                        const Var *along, Span depth)
{
    list_each (limit, &contraction->limits) {
        int64_t factor = 0;
        if (!bind_highest(l, contraction, spans, *limit) ||
            (along && !index_factor(l->job, *limit, along, &factor)))
            continue;
        if (along)
            lower_bind(l, along, ir_index(l->b, 0));
        depth = span_limit(l->b, depth, factor, lower_expr(l, *limit));
    }
    return depth;
}
