// The table of operators and functions.

#include "base/op.h"

const OpInfo ops[OP_COUNT] = {
#define X(id, spelling, operands, accepts, gives)                                                  \
    [OP_##id] = {spelling, operands, ON_##accepts, GIVES_##gives},
    OPS(X)
#undef X
};

Type op_result_type(Op op, Type operand)
{
    switch (ops[op].gives) {
    case GIVES_BOOL: return type_of(SCALAR_BOOL, operand.lanes);
    case GIVES_REAL: return type_of(scalar_real(operand.scalar), operand.lanes);
    case GIVES_COMPLEX:
        return type_of(operand.scalar == SCALAR_F64 ? SCALAR_C128 : SCALAR_C64, operand.lanes);
    default: return operand;
    }
}
