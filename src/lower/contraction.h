// What the lowerings of contractions share.

#pragma once

#include "analysis/part.h"
#include "lower/lowering.h"

// Takes `flat` apart in row-major order, dividing in its own type. Entries whose count is NULL are
// passed over.
void lower_unflatten(Lowering *l, IrValue *flat, IrValue *const *counts, int rank,
                     IrValue **indices);

// Runs the epilogue for the bound cell, given its sum in the accumulators' type.
void lower_epilogue(Lowering *l, const Contraction *contraction, IrValue *sum);
