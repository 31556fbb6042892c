// A filter on a GPU. A block puts each operand's table for a tile of cells and a span of taps in
// shared memory. Each thread keeps the totals of a few neighbouring cells in registers, and takes
// a few taps at once, so that what it loads of the window serves several of them.

#pragma once

#include "analysis/filter.h"
#include "base/target.h"

// An absent loop's numbers are 1.
typedef struct {
    int threads, cells; // a tile is their product
    int runs, taps;     // and a span is theirs
} FilterSide;

typedef struct {
    const Filter *filter;
    FilterSide sides[FILTER_AXES];
    int access_bytes;
} FilterPlan;

// How many values of an operand so many cells and taps meet along an axis.
int filter_reach(const FilterAxis *axis, Following follows, int cells, int taps);

// Some of a table's columns, and how the block's threads lie on them to fill or to empty them. Each
// keeps to its own rows and columns, so that its addresses are a few additions apart.
typedef struct {
    int rows, begin, end;
    int threads[FILTER_AXES], steps[FILTER_AXES];
} FilterStrip;

static inline int filter_strip_share(FilterStrip strip)
{
    return strip.steps[FILTER_ROWS] * strip.steps[FILTER_COLUMNS];
}

enum { FILTER_STRIPS = 2 }; // whole lines, and the rest; either may be empty

// A table in shared memory. Its rows start at multiples of the widest access.
typedef struct {
    int rows, pitch;
    FilterStrip strips[FILTER_STRIPS];
} FilterTable;

#define filter_each_strip(strip, table)                                                            \
    for (const FilterStrip *strip = (table)->strips; strip < (table)->strips + FILTER_STRIPS;      \
         strip++)                                                                                  \
        if (strip->begin < strip->end)

FilterTable filter_table(const FilterPlan *plan, const Following follows[FILTER_AXES], Type type);
