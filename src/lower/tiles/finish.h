// Runs a contraction's epilogue on a core's tile.

#pragma once

#include "lower/tiles/walk.h"

// `sums` are buffers that start with the tile, and `slab` holds its rows.
void finish_tile(const Tiling *t, Planes sums, const Places *slab, Span rows, Span columns);

// Whether tiles do better to store their own registers as the results. Each of those is then real,
// but in a tile of one vector that is narrower than that.
bool finish_is_needless(const Tiling *t);
