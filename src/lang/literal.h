// Numbers that have no type yet: literals, and what constant arithmetic makes of them.
//
// `7 / 2` is 3 where an integer is wanted and 3.5 where a float is, and which it will be is not
// known while it is folded, so a Literal carries both readings.

#pragma once

#include "base/job.h"
#include "base/value.h"

typedef struct {
    __int128 integer; // exact; without meaning if is_float or is_huge
    double real;
    bool is_float; // written with a point or an exponent, or computed from such a number
    bool is_huge;  // the integer needed more than 64 bits and a sign on the way
    bool is_mask;  // made with `~`, so that its leading ones fit an unsigned type
} Literal;

Literal literal_from_int(__int128 integer);

// Reads a decimal, hexadecimal or binary literal, in any locale. False if it is malformed.
bool literal_parse(Job *job, const char *text, Literal *number);

// A comparison gives 0 or 1. The operands are integers if `op` takes nothing else.
Literal literal_apply(Op op, const Literal *operands);

// False if the number does not fit. A float is rounded; an integer is stored wrapped regardless.
bool literal_to_value(Literal number, Scalar scalar, Value *value);
