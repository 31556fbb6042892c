// A value together with how far a right implementation may stray from it: the numerical contract,
// applied to one operation at a time.

#pragma once

#include "base/target.h"
#include "base/value.h"

enum { DRIFT_COUNT = 8 };

typedef struct {
    Value value; // as `strict` computes it
    // Every right result is this close to `ideal`, or to `value` for an integer or a bool.
    // Infinite where any result may be right, as after dividing by what may be zero.
    double radius;

    // The rest is for floats and complex numbers alone.
    Value ideal;      // computed in f64
    double additions; // that made it, if it is a sum that may be reordered
    double mass;      // the sum of the magnitudes of its finite terms, or else 0
    // The errors of several imagined runs, real and imaginary, as shares of the radius. Unlike
    // the radius, they cancel where real errors do.
    float drift[2][DRIFT_COUNT];
} Number;

typedef struct {
    MathMode math;
    uint64_t random;
} Contract;

Contract contract_new(MathMode math);

static inline void number_set_exact(Number *number, Value value)
{
    number->value = number->ideal = value;
    number->radius = number->additions = number->mass = 0;
}

void number_set_input(const Contract *contract, Number *number, Scalar scalar, Value value);

// In both, `result` is none of the operands.
void number_apply(Contract *contract, Op op, Scalar scalar, const Number *operands, Number *result);
void number_convert(Contract *contract, const Number *operand, Scalar from, Scalar to,
                    Number *result);

// Widens a number to cover another, which a comparison that may go either way could have chosen.
void number_cover(Contract *contract, Number *number, const Number *other, Scalar scalar);

// A result's error as a share of what is allowed: it is right up to 1.
double number_judge(const Contract *contract, const Number *expected, Scalar scalar, Value result);
