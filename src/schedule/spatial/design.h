// What the designs with an array share: a nest of loops, whose innermost levels are unrolled into
// elements, and the streams that serve it.
//
//     serializer -> loader -> feeder -> array -> collector -> unloader -> deserializer
//     host          DRAM      SRAM               registers    DRAM        host

#pragma once

#include "schedule/spatial/estimate.h"

enum { MAX_LEVELS = 48, NO_LEVEL = -1, DEFAULT_DEPTH = 256, MAX_UNROLLED = 1 << 14 };

// It has max(ceil(extent / span), count) iterations, or just `count` if it has no extent.
typedef struct {
    const char *name;
    int64_t count;
    const Expr *extent;
    int64_t span; // by which an iteration advances its loop's index
} Level;

typedef struct {
    Level levels[MAX_LEVELS];
    int count;
    int time_count; // the others are unrolled
} Nest;

typedef uint64_t LevelSet;

static inline LevelSet level_bit(int level)
{
    return level == NO_LEVEL ? 0 : (LevelSet)1 << level;
}

// begin <= level < end
static inline LevelSet level_range(int begin, int end)
{
    return level_bit(end) - level_bit(begin);
}

// At each step the array takes or gives an item for each bank and lane. DRAM holds the items in
// that order, and only once for the levels that they do not follow.
typedef struct {
    const char *name;
    LIST(Type) fields; // of an item; a stream with none does not exist
    LevelSet follows;  // of the time levels. A result leaves at the last iteration of the others
    int scope;         // an input's feeder holds this level and those inside it; NO_LEVEL if none
    int banks, lanes;  // unrolled levels, or NO_LEVEL. DRAM moves one bank's lanes at a time
    int64_t dram_depth, array_depth; // of the channel at each end; an only channel is the former
} Stream;

typedef struct {
    Nest nest;
    Stream inputs[2], outputs[2];
} Design;

// Of a level with no extent.
static inline int64_t level_width(const Nest *nest, int level)
{
    return level == NO_LEVEL ? 1 : nest->levels[level].count;
}

// The product of the levels' counts, or of their least counts if `sizes` is NULL.
double levels_iterations(const Nest *nest, LevelSet levels, const Map *sizes);

// How many results leave the array in a row.
int64_t stream_burst(const Nest *nest, const Stream *output);

// The cycles, and the streams' RAM, if the array takes a step every `interval` cycles.
Estimate design_estimate(const Design *design, double interval, const Setting *setting);
