// Seeded random data for a kernel's inputs.

#pragma once

#include "api/sizes.h"

// Floats are standard Gaussian, and so are the parts of a complex number. Integers are uniform
// over `bounds`, which must lie within their type and not be empty, or over the whole type if it
// is NULL. Each `stream` of a seed gives other data.
void random_fill(void *elements, int64_t count, Scalar scalar, const Bounds *bounds, uint64_t seed,
                 int stream);
