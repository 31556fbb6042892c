// How values differ between the lanes of a warp, once lower_lanes has run. A target whose warps are
// SIMD registers needs a vector only for what varies, and reads memory in blocks along a ramp.

#pragma once

#include "ir/ir.h"

typedef struct {
    enum {
        SPREAD_UNIFORM, // the same in every lane that runs
        SPREAD_RAMP,    // an index that grows by `stride` from each lane to the next
        SPREAD_VARYING, // for a private buffer: each lane has its own
    } kind;
    int64_t stride;
    uint64_t low_bits; // of an index that does not vary: those that may be set in lane 0, or more
} Spread;

// Fills `spreads`, by id, for a launch's values. The others must be zeroed. A value for which
// `needs_vector` holds counts as varying, as does one of several lanes of its own.
void spread_find(const IrValue *launch, bool (*needs_vector)(const IrValue *value),
                 Spread *spreads);

// Whether some lanes may sit out a block of this branch or loop while others run it.
bool spread_diverges(const Spread *spreads, const IrValue *owner);

// Whether some lanes that have a private buffer may sit out an access to it.
bool spread_masks(const Spread *spreads, const IrValue *access);

// The power of two that divides lane 0's address in an access whose index does not vary.
int spread_alignment(const Spread *spreads, const IrValue *access);
