// The operators and functions on values, shared by the language and the IR.
//
// All operands of one operation have the same type, and vectors work lane by lane.
// - Integers wrap. DIV rounds down, MOD takes the divisor's sign, and both give 0 for a zero
//   divisor. A shift by a count outside the type's width shifts every bit out.
// - MIN and MAX of floats are IEEE 754's minimumNumber and maximumNumber: a NaN loses to a
//   number, and -0 is below +0.
// - f16 and bf16 compute in f32 and round each result to nearest, ties to even.
// - Complex MUL is (ac - bd, ad + bc), each step rounded; DIV is Smith's method.

#pragma once

#include "base/type.h"

// The classes of operand that an operation accepts.
enum {
    ON_BOOL = 1 << CLASS_BOOL,
    ON_INTEGER = 1 << CLASS_SIGNED | 1 << CLASS_UNSIGNED,
    ON_FLOAT = 1 << CLASS_FLOAT,
    ON_COMPLEX = 1 << CLASS_COMPLEX,
    ON_BITS = ON_BOOL | ON_INTEGER,
    ON_REAL = ON_INTEGER | ON_FLOAT,
    ON_INEXACT = ON_FLOAT | ON_COMPLEX,
    ON_NUMBER = ON_REAL | ON_COMPLEX,
    ON_ANY = ON_BOOL | ON_NUMBER,
};

typedef enum { GIVES_SAME, GIVES_BOOL, GIVES_REAL, GIVES_COMPLEX } OpResult;

// X(id, spelling, operands, accepts, gives). A spelling that is a word is a function.
#define OPS(X)                                                                                     \
    X(ADD, "+", 2, NUMBER, SAME)                                                                   \
    X(SUB, "-", 2, NUMBER, SAME)                                                                   \
    X(MUL, "*", 2, NUMBER, SAME)                                                                   \
    X(DIV, "/", 2, NUMBER, SAME)                                                                   \
    X(MOD, "%", 2, REAL, SAME)                                                                     \
    X(NEG, "-", 1, NUMBER, SAME)                                                                   \
    X(AND, "&", 2, BITS, SAME)                                                                     \
    X(OR, "|", 2, BITS, SAME)                                                                      \
    X(XOR, "^", 2, BITS, SAME)                                                                     \
    X(COMPLEMENT, "~", 1, INTEGER, SAME)                                                           \
    X(NOT, "!", 1, BOOL, SAME)                                                                     \
    X(SHL, "<<", 2, INTEGER, SAME)                                                                 \
    X(SHR, ">>", 2, INTEGER, SAME)                                                                 \
    X(EQ, "==", 2, ANY, BOOL)                                                                      \
    X(NE, "!=", 2, ANY, BOOL)                                                                      \
    X(LT, "<", 2, REAL, BOOL)                                                                      \
    X(LE, "<=", 2, REAL, BOOL)                                                                     \
    X(GT, ">", 2, REAL, BOOL)                                                                      \
    X(GE, ">=", 2, REAL, BOOL)                                                                     \
    X(MIN, "min", 2, REAL, SAME)                                                                   \
    X(MAX, "max", 2, REAL, SAME)                                                                   \
    X(ABS, "abs", 1, NUMBER, REAL)                                                                 \
    X(FMA, "fma", 3, FLOAT, SAME)                                                                  \
    X(RE, "re", 1, INEXACT, REAL)                                                                  \
    X(IM, "im", 1, INEXACT, REAL)                                                                  \
    X(CONJ, "conj", 1, INEXACT, SAME)                                                              \
    X(COMPLEX, "complex", 2, FLOAT, COMPLEX)                                                       \
    X(ISNAN, "isnan", 1, FLOAT, BOOL)                                                              \
    X(ISINF, "isinf", 1, FLOAT, BOOL)                                                              \
    X(ISFINITE, "isfinite", 1, FLOAT, BOOL)                                                        \
    X(RSQRT, "rsqrt", 1, FLOAT, SAME)                                                              \
    LIBM_OPS(X)

// Those that math.h has under the same name.
#define LIBM_OPS(X)                                                                                \
    X(SQRT, "sqrt", 1, FLOAT, SAME)                                                                \
    X(CBRT, "cbrt", 1, FLOAT, SAME)                                                                \
    X(EXP, "exp", 1, INEXACT, SAME)                                                                \
    X(EXP2, "exp2", 1, FLOAT, SAME)                                                                \
    X(EXPM1, "expm1", 1, FLOAT, SAME)                                                              \
    X(LOG, "log", 1, FLOAT, SAME)                                                                  \
    X(LOG2, "log2", 1, FLOAT, SAME)                                                                \
    X(LOG10, "log10", 1, FLOAT, SAME)                                                              \
    X(LOG1P, "log1p", 1, FLOAT, SAME)                                                              \
    X(SIN, "sin", 1, FLOAT, SAME)                                                                  \
    X(COS, "cos", 1, FLOAT, SAME)                                                                  \
    X(TAN, "tan", 1, FLOAT, SAME)                                                                  \
    X(ASIN, "asin", 1, FLOAT, SAME)                                                                \
    X(ACOS, "acos", 1, FLOAT, SAME)                                                                \
    X(ATAN, "atan", 1, FLOAT, SAME)                                                                \
    X(SINH, "sinh", 1, FLOAT, SAME)                                                                \
    X(COSH, "cosh", 1, FLOAT, SAME)                                                                \
    X(TANH, "tanh", 1, FLOAT, SAME)                                                                \
    X(ASINH, "asinh", 1, FLOAT, SAME)                                                              \
    X(ACOSH, "acosh", 1, FLOAT, SAME)                                                              \
    X(ATANH, "atanh", 1, FLOAT, SAME)                                                              \
    X(ERF, "erf", 1, FLOAT, SAME)                                                                  \
    X(ERFC, "erfc", 1, FLOAT, SAME)                                                                \
    X(TGAMMA, "tgamma", 1, FLOAT, SAME)                                                            \
    X(LGAMMA, "lgamma", 1, FLOAT, SAME)                                                            \
    X(FLOOR, "floor", 1, FLOAT, SAME)                                                              \
    X(CEIL, "ceil", 1, FLOAT, SAME)                                                                \
    X(TRUNC, "trunc", 1, FLOAT, SAME)                                                              \
    X(ROUND, "round", 1, FLOAT, SAME)                                                              \
    X(RINT, "rint", 1, FLOAT, SAME)                                                                \
    X(POW, "pow", 2, FLOAT, SAME)                                                                  \
    X(ATAN2, "atan2", 2, FLOAT, SAME)                                                              \
    X(HYPOT, "hypot", 2, FLOAT, SAME)                                                              \
    X(FMOD, "fmod", 2, FLOAT, SAME)                                                                \
    X(REMAINDER, "remainder", 2, FLOAT, SAME)                                                      \
    X(FDIM, "fdim", 2, FLOAT, SAME)                                                                \
    X(COPYSIGN, "copysign", 2, FLOAT, SAME)

typedef enum {
#define X(id, spelling, operands, accepts, gives) OP_##id,
    OPS(X)
#undef X
        OP_COUNT
} Op;

enum { MAX_OPERANDS = 3 };

typedef struct {
    const char *spelling;
    int operand_count;
    unsigned accepts;
    OpResult gives;
} OpInfo;

extern const OpInfo ops[OP_COUNT];

Type op_result_type(Op op, Type operand);

// Whether every SIMD unit does this to a whole vector in a few instructions, with our meaning.
bool op_has_simd(Op op, Scalar scalar);
