// Launches that one core finishes before it could get another to help.

#pragma once

#include "lower/lowering.h"

// The rough number of instructions in one evaluation of an expression, reductions aside.
double brief_cost(const Expr *expr);

// The work of all of a nest's points, as an f64 on the host. A loop whose bounds follow another has
// the trips that it takes half-way through that one. Bounds that are data make it infinite.
IrValue *brief_work(Lowering *l, const Loops *nest, double point_cost);

// As many blocks as are wanted, but at most one if their work is brief.
IrValue *brief_blocks(Lowering *l, IrValue *wanted, IrValue *work);
