// Scalar values on the host, and what each operation does to them. Constant folding, the
// interpreter and launch planning all compute with these.

#pragma once

#include <stdint.h>

#include "base/op.h"

// Always exactly a value of its scalar type, which the holder knows. Unused bytes are zero.
typedef union {
    struct {
        double re, im; // floats use `re` alone
    };
    int64_t i;  // signed integers, sign-extended; bool as 0 or 1
    uint64_t u; // unsigned integers
} Value;

// `scalar` is the operands' type.
Value value_apply(Op op, Scalar scalar, const Value *operands);

// Integers wrap. Floats round to nearest even; to an integer they truncate and saturate, and NaN
// gives 0. A complex number gives its real part, and bool is `!= 0`.
Value value_convert(Value value, Scalar from, Scalar to);
Value value_from_int(int64_t number, Scalar to);
Value value_from_double(double number, Scalar to);

// The result of an empty reduction by ADD, MUL, MIN or MAX.
Value value_identity(Op op, Scalar scalar);

// From and to a scalar's representation in memory, at any alignment.
Value value_load(const void *memory, Scalar scalar);
void value_store(void *memory, Scalar scalar, Value value);
