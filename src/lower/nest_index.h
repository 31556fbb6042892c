// For lowerings that place a nest's points themselves, and unroll a thread's share of them.

#pragma once

#include "lower/lowering.h"

// The number of points in a nest whose bounds do not depend on one another.
IrValue *lower_count_nest(Lowering *l, const Loops *nest);

// Binds its indices to the point with this number, in the written order.
void lower_bind_nest(Lowering *l, const Loops *nest, IrValue *number);

// An expression that lowers to `value`.
const Expr *lower_stand_in(Lowering *l, IrValue *value);

// What lies between these runs once for each of `count` threads, and the first gives the thread's
// number. Where a block is a single thread, they are a loop.
IrValue *lower_begin_threads(Lowering *l, int64_t count);
void lower_end_threads(Lowering *l);
