// Mappings: tuned ways to put a part on a machine, each for one structure of dependences, such as
// a sum of products or constant distances. A part takes the first mapping that accepts it and its
// directives, and otherwise runs as plain loops.

#pragma once

#include "analysis/part.h"
#include "lang/directive.h"
#include "schedule/setting.h"

// X(name, phrase for `explain`). Each defines NAME_match and NAME_complete, as below, and
// NAME_lower of lower/mapping.h.
#define MAPPINGS(X) THREAD_MAPPINGS(X) SPATIAL_MAPPINGS(X)

// The last of these takes any part, so a spatial target has no use for the others, or for loops.
// Their plans start with an Estimate, and they refuse directives that ask for something else.
#define SPATIAL_MAPPINGS(X)                                                                        \
    X(systolic, "on a systolic array")                                                             \
    X(chain, "on a linear array")                                                                  \
    X(pipeline, "as one pipeline")

#define THREAD_MAPPINGS(X)                                                                         \
    X(tensor, "on tensor cores")                                                                   \
    X(tiles, "on register tiles")                                                                  \
    X(wavefront, "as a wavefront")                                                                 \
    X(lockstep, "with a strip in each lane of a vector")                                           \
    X(stencil, "as a stencil, several steps at a time")                                            \
    X(network, "as butterflies in registers")                                                      \
    X(filter, "as a filter, on tiles in shared memory")                                            \
    X(sweep, "as sweeps over its rows")                                                            \
    X(scan, "as a scan")                                                                           \
    X(solve, "in register tiles, over its own history")                                            \
    X(history, "as a chain of warps")                                                              \
    X(stationary, "with its state on chip")

typedef enum {
#define X(name, phrase) MAPPING_##name,
    MAPPINGS(X)
#undef X
        MAPPING_COUNT
} MappingId;

static inline bool mapping_is_spatial(MappingId mapping)
{
    return mapping >= MAPPING_systolic;
}

// Once for each part, whatever the sizes: what the mapping needs to know of it, or NULL if it
// lacks the structure. It is quick to say no.
typedef const void *MatchFunction(Job *job, const Part *part);

// For each new size, so it is quick, and it changes nothing in the match, which threads share.
// Reads the directives as this mapping's design, adds what they leave out, and returns the plan,
// which is legal and depends on the sizes only through the directives. Where the target, the math
// mode or the sizes do not suit it, or the directives ask for something else, it leaves them as
// they were and returns NULL; `*why_not` may then be set to a phrase for `explain`. Sizes that
// the plan's code would be wrong for must also be ruled out in limits.c.
typedef const void *CompleteFunction(Job *job, const void *match, const Setting *setting,
                                     Directives *directives, const char **why_not);

#define X(name, phrase)                                                                            \
    MatchFunction name##_match;                                                                    \
    CompleteFunction name##_complete;
MAPPINGS(X)
#undef X

// The time that a plan would take at other sizes, by the model that its mapping chooses with. The
// unit is the mapping's own, and 0 stands for no estimate.
typedef double PriceFunction(Job *job, const void *plan, const Setting *setting);

PriceFunction tensor_price, tiles_price, wavefront_price, lockstep_price, stencil_price,
    stationary_price;
