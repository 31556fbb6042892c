// Splits a site that depends on `1 << s` into one for each value of s, in which it is quasi-affine.
// The butterflies of an FFT can then be matched with their reads exactly.

#pragma once

#include "analysis/site.h"

// The same accesses, split wherever an equation of their tensor needs it.
Sites *unroll_powers(const Sites *sites);
