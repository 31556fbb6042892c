// Panels: tiles in which each thread takes a run of neighbours along one loop, while neighbouring
// threads lie across another. What runs along the first loop in memory goes through shared memory,
// so that both the threads and the memory see their own order. Scans and transposes use them.

#pragma once

#include "schedule/spread.h"

typedef enum {
    ROUTE_CONSTANT, // it is the same all along
    ROUTE_STRAIGHT, // between global memory and registers
    ROUTE_STAGED,   // through shared memory
    ROUTE_SHIFTED,  // a staged feed again, a few places on
} PanelRoute;

// A tap, or a store.
typedef struct PanelFeed PanelFeed;
struct PanelFeed {
    PanelRoute route;
    Tap tap;
    const Step *store;         // NULL for a tap
    Range range;               // of the loop along which it runs, where it exists
    unsigned range_dimensions; // a bit for the tap's subscript that says the same, if it is used
    int lanes;                 // of its pieces in global memory
    const PanelFeed *base;
    int shift;
    int buffer; // a store may reuse that of a tap
};

typedef struct {
    Spreads loops; // those over blocks alone, then the one across, then the one along
    const Spread *across, *along;
    bool is_backward;
    bool has_long_start; // at least half of the first run must lie within the loop
    LIST(PanelFeed) feeds;
    int buffer_count;
    int alignment; // of a tile's start, in elements
} PanelPlan;

// Routes the taps and stores, once the loops have their numbers. A store with a loop is made within
// that loop's bounds. Returns NULL, or why the panel cannot be.
const char *panel_route(const Context *c, PanelPlan *plan, const Taps *taps, const Steps *stores);

void panel_write(const Context *c, const PanelPlan *plan, Directives *out);

static inline int panel_threads(const PanelPlan *plan)
{
    return plan->across->by[LEVEL_THREADS] * plan->along->by[LEVEL_THREADS];
}

// In elements, from one thread's run to the next along and across the buffer.
typedef struct {
    int along, across, count;
} PanelPitches;

PanelPitches panel_pitches(const PanelPlan *plan, Type type);
