// A plane on a linear array. Each element holds one row, and the elements together a strip. Columns
// stream past them, and each element hands its cells to the next. A strip's last rows wait in a
// border for the next strip.
//
// A cell needs the one before it in its row, which takes many cycles to compute. So the array works
// on several planes in turn, its slots, and each value that it keeps is a shift register.
//
//     for the batch { for the strips { for the columns { for the slots { all elements } } } }

#pragma once

#include "analysis/plane.h"
#include "schedule/spatial/design.h"

enum { ROW_STREAM, COLUMN_STREAM };
enum { SINK_STREAM, CELL_STREAM };

// Work that follows only the row or only the column. The host does it, and a stream brings it.
typedef struct {
    const Var *placeholder;
    const Expr *value;
} Supply;

// An input that cells look things up in. Each element has a copy.
typedef struct {
    const Tensor *tensor;
    int64_t capacities[MAX_RANK];
} Table;

typedef struct {
    const Expr *term, *has_row, *has_column;
} ChainSink;

// The plane's expressions, in terms of neighbours, supplies and tables.
typedef struct {
    int rows_axis;
    LIST(Supply) supplies[2]; // by stream
    LIST(Table) tables;       // each capacity is all that its subscripts' types can reach
    const Expr *values[2][MAX_PLANE_VARIABLES]; // in an element that may hold row 0, and in others
    ChainSink sinks[MAX_PLANE_SINKS];
    int rows_back[MAX_PLANE_VARIABLES], columns_back[MAX_PLANE_VARIABLES]; // the furthest reads
    bool is_stored[MAX_PLANE_VARIABLES]; // the plane's stores need it
    unsigned batch_used[2];              // by stream, a bit for each batch loop
    Datapath datapath;
} ChainCell;

// NULL if a cell holds a reduction, or reads an input at both of its coordinates.
const ChainCell *chain_cell_new(Job *job, const Plane *plane, int rows_axis);

// The nest has a level for each batch loop, and then these.
enum { CHAIN_STRIP, CHAIN_COLUMN, CHAIN_SLOT, CHAIN_ELEMENT, CHAIN_LEVELS };

typedef struct {
    Estimate estimate;
    const Plane *plane;
    const ChainCell *cell;
    Design design;
    LIST(Table) tables;
    int64_t border_capacity; // in columns; 0 if the borders are in DRAM
} ChainPlan;

static inline int chain_level(const ChainPlan *plan, int which)
{
    return plan->plane->batch.count + which;
}

static inline int64_t chain_count(const ChainPlan *plan, int which)
{
    return plan->design.nest.levels[chain_level(plan, which)].count;
}
