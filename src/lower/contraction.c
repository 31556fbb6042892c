// Finds a cell of a contraction, and finishes it.

#include "lower/contraction.h"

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
