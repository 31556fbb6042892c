// Writes neighbouring trips of a CPU's loop as one trip on vectors. This takes only plain
// arithmetic, but then its totals stay in registers and its last vector need not be full, neither
// of which a C compiler can be trusted with.

#pragma once

#include "ir/pass.h"

// How many elements a load or a store moves by from trip to trip, or INT64_MAX if that varies.
int64_t ir_access_stride(const IrValue *access, const IrValue *loop);

typedef struct Widening Widening;

// For a loop whose trips are independent but for the variables that it stores to. NULL unless its
// body has no branch, and does SIMD's own operations on neighbouring elements of this type.
const Widening *widening_find(Job *job, const IrValue *loop, Scalar scalar);

// Builds `lanes` trips from `first` on, or only `count` of them if that is not NULL. What stands
// for each of those variables must be one that holds a vector.
void widening_build(IrRewriter *r, const Widening *widening, int lanes, IrValue *first,
                    IrValue *count);
