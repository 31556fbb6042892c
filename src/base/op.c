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

bool op_has_simd(Op op, Scalar scalar)
{
    bool is_common = op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG || op == OP_MIN ||
                     op == OP_MAX || op == OP_ABS;
    if (scalar == SCALAR_F32 || scalar == SCALAR_F64)
        return is_common || op == OP_DIV;
    return scalar_is_integer(scalar) && (is_common || op == OP_AND || op == OP_OR || op == OP_XOR);
}
