// Storage folding by successive moduli (Lefebvre and Feautrier).
//
// Its input is a tensor's conflicts: the differences between elements that are alive together, in
// both directions. The dimensions are taken in some order, and each gets a window that tells apart
// the conflicting elements which agree on those before it.
//
// As in pool.h, functions here take and give objects that the pool owns.

#pragma once

#include "analysis/pool.h"

// Adds each difference's opposite.
isl_set *fold_both_ways(Pool *pool, isl_set *differences);

// Those that are 0 along each dimension in a mask.
isl_set *fold_with_zeros(Pool *pool, isl_set *differences, unsigned dimensions);

// The set's numbers along one dimension.
isl_set *fold_along(Pool *pool, isl_set *set, int dimension);

// What is left for a dimension's window to tell apart, after the dimensions in a mask.
isl_set *fold_distances(Pool *pool, isl_set *conflicts, int dimension, unsigned earlier);
