// The sets behind a NestModel. A step's instances are points over its levels.
//
// As in pool.h, functions here take and give objects that the pool owns.

#pragma once

#include "analysis/export.h"
#include "analysis/nest_model.h"

typedef struct {
    const Expr *access;
    bool is_write, is_exact;
    isl_map *elements; // { [levels] -> [subscripts] }
} Touch;

typedef struct {
    const ModelStatement *statement;
    isl_map *to_written; // { [levels] -> statement[loops] }
    isl_set *domain, *active;
    LIST(Touch) touches;
    // By written loop: the bounds that the sets only approximate, and the indices that come out of
    // a space-time map.
    LevelMask ragged_begins, ragged_ends, mapped;
} StepSets;

typedef struct DependencePairs {
    isl_map *written, *scheduled;
} DependencePairs;

struct NestModel {
    Job *job;
    Pool *pool;
    Model *model;
    Exporter *exporter;
    isl_set *context; // convex
    Steps steps;
    StepSets *sets; // by a step's number
};

// Those of the set's first `count` dimensions become parameters for the levels' axes.
isl_set *nest_name_levels(NestModel *m, isl_set *set, const Level *levels, int count);

// Either may be NULL, for nothing.
isl_set *nest_unite(NestModel *m, isl_set *a, isl_set *b);

bool nest_is_empty(NestModel *m, isl_set *set);

// The pairs that agree on their first `depth` dimensions, and whose next rises (`sign` is 1),
// falls (-1) or does anything (0).
isl_map *nest_pairs_at(NestModel *m, isl_map *pairs, int depth, int sign);

// The pairs that have the same values along these levels.
isl_map *nest_pairs_on(NestModel *m, isl_map *pairs, const Step *from, const Step *to,
                       const Levels *levels);

// One more than the largest of a set of distances, and at least 1. NULL if they have no bound.
isl_pw_aff *nest_longest_run(NestModel *m, isl_set *distances);

// "i = 0, j = 1", for the coordinates of a point from `first` on.
const char *nest_show_indices(NestModel *m, isl_point *point, int first, const Step *step);
const char *nest_show_sizes(NestModel *m, isl_point *point);
