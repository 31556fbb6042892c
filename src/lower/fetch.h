// What the lowerings of sweeps and scans share: their loops, and taps on their way from memory.

#pragma once

#include "lower/lowering.h"
#include "schedule/spread.h"

IrValue *spread_begin(Lowering *l, const Spread *spread);
IrValue *spread_end(Lowering *l, const Spread *spread);
IrValue *spread_trips(Lowering *l, const Spread *spread); // at least 0
void spread_bind(Lowering *l, const Spread *spread, IrValue *index);

// The points of several loops, of which the last is counted in steps of `unit` trips.
IrValue *spreads_count(Lowering *l, const Spread *first, int count, int unit);
// Binds them to one of those points, and returns the last one's index.
IrValue *spreads_bind(Lowering *l, const Spread *first, int count, int unit, IrValue *point);

// To a multiple of `unit`, for either sign.
IrValue *round_down(IrBuilder *b, IrValue *x, int unit);
IrValue *round_up(IrBuilder *b, IrValue *x, int unit);
IrValue *both(IrBuilder *b, IrValue *x, IrValue *y);

// Like ir_begin_if and ir_end, but a condition that is known to hold opens no block.
void guard_begin(IrBuilder *b, IrValue *condition);
void guard_end(IrBuilder *b, IrValue *condition);

// For a CPU: a loop over so many lanes, and an array with a value in each.
IrValue *simd_begin(IrBuilder *b, IrValue *lanes);
IrValue *simd_array(IrBuilder *b, const char *name, IrValue *initial, int lanes);

// Loads that have started. Nothing waits for one until its value is taken.
typedef struct {
    Lowering *l;
    Map elements; // those that have been asked for, so that none is loaded twice
} Fetcher;

typedef struct Fetched Fetched;

// Some neighbouring trips of a loop, which exist where the guard holds.
typedef struct {
    const Spread *loop;
    IrValue *first;
    int lanes;
    IrValue *guard;
} Piece;

// One Fetched for each tap and lane, with the other loops as they are bound. Where the guard fails,
// or an element is outside its tensor, the value is 0.
Fetched **fetch_piece(Fetcher *f, const Tap *taps, int count, Piece piece);
IrValue *fetched_value(IrBuilder *b, const Fetched *fetched);

// Fetches the taps at the bound point, and binds their values.
void fetch_and_bind(Lowering *l, const Taps *taps, IrValue *guard);

enum { PREFETCHED_LINE_BYTES = 128 };

// Starts the line of the tap's element at the bound point on its way to the cache that all blocks
// share.
void fetch_into_cache(Lowering *l, const Tap *tap, IrValue *guard);

// Stores a value that is already worked out.
void store_value(Lowering *l, const Expr *target, IrValue *value);
// As written, at the bound point.
void lower_step(Lowering *l, const Step *store);
