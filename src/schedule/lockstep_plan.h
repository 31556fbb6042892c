// Planes side by side in the lanes of a CPU's vectors.
//
// A group of planes is swept in strips of a few rows, which stay in registers while the columns go
// by. Only each strip's last rows go through memory.

#pragma once

#include "schedule/mapping.h"
#include "schedule/plane_batch.h"

enum {
    MAX_STRIP_ROWS = 16,
    // While planes run in 16 bits, their values are checked after this many columns, and rows.
    CHECKED_COLUMNS = 64,
    CHECKED_ROWS = 128,
};

typedef struct {
    const Plane *plane;
    CellWork work;
    int width; // planes in a group
    int strip_rows;
    bool is_narrow; // they are tried in 16 bits first
    int row_symbol; // the hoist through which alone the table follows the row
    const Expr *row_symbol_count;
} LockstepPlan;
