// How tightly operators bind, for the parser and the printer. The order is C's.

#pragma once

#include <stddef.h>

#include "base/op.h"

typedef enum {
    BIND_SELECT,
    BIND_EITHER, // ||
    BIND_BOTH,   // &&
    BIND_OR,
    BIND_XOR,
    BIND_AND,
    BIND_EQUALITY,
    BIND_ORDER,
    BIND_SHIFT,
    BIND_SUM,
    BIND_PRODUCT,
    BIND_PREFIX,
    BIND_POSTFIX, // and functions
} Precedence;

static inline Precedence op_precedence(Op op)
{
    switch (op) {
    case OP_OR: return BIND_OR;
    case OP_XOR: return BIND_XOR;
    case OP_AND: return BIND_AND;
    case OP_EQ:
    case OP_NE: return BIND_EQUALITY;
    case OP_LT:
    case OP_LE:
    case OP_GT:
    case OP_GE: return BIND_ORDER;
    case OP_SHL:
    case OP_SHR: return BIND_SHIFT;
    case OP_ADD:
    case OP_SUB: return BIND_SUM;
    case OP_MUL:
    case OP_DIV:
    case OP_MOD: return BIND_PRODUCT;
    case OP_NEG:
    case OP_NOT:
    case OP_COMPLEMENT: return BIND_PREFIX;
    default: return BIND_POSTFIX;
    }
}

static inline bool precedence_is_comparison(Precedence precedence)
{
    return precedence == BIND_EQUALITY || precedence == BIND_ORDER;
}

// The name of the reduction by `op`, or NULL if there is none.
static inline const char *op_reduction_name(Op op)
{
    switch (op) {
    case OP_ADD: return "sum";
    case OP_MUL: return "prod";
    case OP_MIN:
    case OP_MAX: return ops[op].spelling;
    default: return NULL;
    }
}
