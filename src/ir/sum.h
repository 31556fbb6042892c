// Integers as sums of multiples: constant + factor * atom + ..., where an atom is any value that
// is not itself such a sum. In a type that wraps, the equation holds modulo the type's size.

#pragma once

#include "ir/cursor.h"

enum { MAX_TERMS = 16 };

typedef struct {
    IrValue *atom;
    int64_t factor;
} IrTerm;

// The terms are ordered from those that change least often, so that equal sums are built from the
// same instructions, and what a loop leaves unchanged is added up first.
typedef struct IrSum {
    Scalar scalar;
    int count;
    int64_t constant;
    IrTerm terms[MAX_TERMS];
} IrSum;

IrSum sum_of(IrValue *value);
IrSum sum_of_atom(IrValue *value);

// sum += factor * other. False, leaving `sum` undefined, if the result is too long or too large.
bool sum_add(IrSum *sum, const IrSum *other, int64_t factor);

IrBounds sum_bounds(const IrSum *sum);
int64_t sum_term_multiple(IrTerm term);
bool sum_is_atom(const IrSum *sum);
// Whether the equation holds without wrapping.
bool sum_is_exact(const IrSum *sum);

IrValue *sum_build(IrBuilder *b, const IrSum *sum);

// Whether x >= y + margin wherever both are defined.
bool ir_proves_at_least(IrValue *x, IrValue *y, int64_t margin);
// Whether x - y is a constant, without wrapping.
bool ir_match_difference(IrValue *x, IrValue *y, int64_t *difference);
