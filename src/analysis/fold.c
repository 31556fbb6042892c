// The steps of storage folding that do not depend on where the conflicts come from.

#include "analysis/fold.h"

isl_set *fold_both_ways(Pool *pool, isl_set *differences)
{
    isl_set *back = isl_set_neg(isl_set_copy(differences));
    return pool_keep(pool, isl_set_coalesce(isl_set_union(isl_set_copy(differences), back)));
}

isl_set *fold_with_zeros(Pool *pool, isl_set *differences, unsigned dimensions)
{
    isl_set *some = isl_set_copy(differences);
    for (unsigned d = 0; dimensions >> d; d++)
        if (dimensions >> d & 1)
            some = isl_set_fix_si(some, isl_dim_set, d, 0);
    return pool_keep(pool, some);
}

isl_set *fold_along(Pool *pool, isl_set *set, int dimension)
{
    int after = pool_size(pool, isl_set_dim(set, isl_dim_set)) - dimension - 1;
    isl_set *one = isl_set_project_out(isl_set_copy(set), isl_dim_set, dimension + 1, after);
    return pool_keep(pool, isl_set_coalesce(isl_set_project_out(one, isl_dim_set, 0, dimension)));
}

isl_set *fold_distances(Pool *pool, isl_set *conflicts, int dimension, unsigned earlier)
{
    return fold_along(pool, fold_with_zeros(pool, conflicts, earlier), dimension);
}
