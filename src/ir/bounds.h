// What is known of an integer without running anything: its bounds, and what divides it.

#pragma once

#include "ir/ir.h"

static inline bool is_power_of_two(int64_t number)
{
    return number > 0 && (number & (number - 1)) == 0;
}

// Of the magnitudes, as far as a positive int64_t can hold it. 0 only if both are 0.
int64_t common_divisor(int64_t a, int64_t b);
// A divisor of a * b: the product itself, unless that overflows.
int64_t product_divisor(int64_t a, int64_t b);
// Rounds down; `divisor` is above 0.
int64_t floor_divide(int64_t number, int64_t divisor);

IrBounds bounds_add(IrBounds a, IrBounds b);
IrBounds bounds_multiply(IrBounds a, IrBounds b);
bool bounds_are_finite(IrBounds bounds);
bool bounds_are_single(IrBounds bounds);
// Whether every number within the bounds is a value of the type, so that nothing wraps.
bool bounds_fit(IrBounds bounds, Scalar scalar);

// Sets the bounds and the multiple of an integer that is about to go into `block`.
void bounds_derive(IrValue *value, const IrBlock *block);

// The first of the threads that run a stage.
int64_t ir_stage_first_thread(const IrValue *stage);
