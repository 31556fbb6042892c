// The simplifier of scalar integer arithmetic. No operand list is all constants.

#pragma once

#include "ir/cursor.h"

// Both return NULL if they find nothing better than the operation as it is written.
IrValue *integer_simplify(IrBuilder *b, Op op, IrValue *x, IrValue *y);
IrValue *integer_convert(IrBuilder *b, Scalar to, IrValue *x);

// `op` is OP_DIV or OP_MOD. With `has_promise`, the caller knows that x >= 0 and y > 0.
IrValue *integer_divide(IrBuilder *b, Op op, IrValue *x, IrValue *y, bool has_promise);
