// An inner cell's work, sorted by how often it has to be done.
//
// One axis of the plane gives the `rows`, which a lane holds in registers, and the other the
// `steps` that it takes. Whatever in a cell follows only one of them, or neither, is hoisted.

#pragma once

#include "analysis/plane.h"
#include "schedule/setting.h"

enum {
    MAX_SYMBOLS = 32,       // of a declared alphabet that is small enough for a table
    NARROW_LIMIT = 1 << 14, // planes run in 16 bits while their values stay within this of 0
    ACCESS_OPERATIONS = 6,  // what one element of a tensor costs
    LEAST_BYTE_ENTRY = -16, // of a table, for planes to run in bytes
    MOST_BYTE_ENTRY = 64,
};

typedef enum {
    PER_PLANE,
    PER_ROW,
    PER_STEP,
    PER_SYMBOL, // follows the row, and the step only through one small input: a table
    PER_CELL,   // a read that follows both, which a vector's lanes cannot do together
} Frequency;

typedef struct {
    const Var *placeholder;
    const Expr *value;
    Frequency frequency;
    bool is_guarded; // a cell may skip it, so its reads may be out of bounds
    bool is_common;  // it and its axis are the same all along the innermost batch loop
    bool is_in_cell; // else only the table needs it
} Hoist;

// The one PER_SYMBOL hoist. Its value is of other hoists and of `symbol`.
typedef struct {
    const Var *symbol;         // NULL if there is no table
    int number, symbol_number; // of the hoist, and of the PER_STEP one that reads the symbol
    const Expr *symbol_count;  // NULL for a byte that may have any value
    const Expr *written;       // what an entry stands for
    const Tensor *tensor;      // gives the table's stream its name
    bool is_small;             // an entry is an integer within NARROW_LIMIT
    // A cell adds it to a neighbour. In narrow lanes it is then held with this added.
    bool is_addend;
    int64_t offset;
} SymbolTable;

// How a store leaves a vector's lanes, but for the cells of the edges.
typedef enum {
    STORE_LATE,    // lane by lane, after each step
    STORE_AT_EDGE, // no inner cell has it
    STORE_STAGED,  // its value is worked out with the cell's, and goes to memory along the rows
} StoreRoute;

typedef struct {
    StoreRoute route;
    const Expr *inner; // the value, if it is staged. A byte may have been widened
} CellStore;

typedef struct {
    int rows_axis;
    LIST(Hoist) hoists;
    SymbolTable table;
    const Expr *inner[MAX_PLANE_VARIABLES];
    CellStore *stores; // for each of the plane's
    // The edges above the rows and before the steps, with what is PER_PLANE hoisted.
    const Expr *top[MAX_PLANE_VARIABLES], *left[MAX_PLANE_VARIABLES];
    int rows_back[MAX_PLANE_VARIABLES], steps_back[MAX_PLANE_VARIABLES]; // the furthest reads
    double operations;                            // in an inner cell, weighted by their cost
    double read_operations;                       // in its PER_CELL hoists
    double row_operations, common_row_operations; // for each row; the planes share the second
    double step_operations, common_step_operations;
    int row_registers, step_registers, common_step_words;
    // Every inner value is a minimum or maximum of neighbours plus small integers. Then none
    // differs from the neighbours that it comes from by more than the drift of the way there.
    bool is_narrowable;
    int64_t row_drift, step_drift;
    // In narrow lanes a variable is held with the constant that several readers add to it.
    int64_t offsets[MAX_PLANE_VARIABLES];
} CellWork;

// Within these, a cell is exact in bytes.
typedef struct {
    int64_t floors[MAX_PLANE_VARIABLES]; // which inner cells keep to if the edges do
    int64_t ceiling;                     // of a variable plus the table's largest entry
    int64_t least;                       // of all that a cell works out; at most 0
} ByteRange;

// A table is made where the sizes in `setting` allow one.
CellWork cell_work_sort(Job *job, const Plane *plane, int rows_axis, const Setting *setting);

// NULL for any other expression.
const Hoist *cell_work_hoist(const CellWork *work, const Expr *expr);

static inline bool cell_is_table_entry(const CellWork *work, const Expr *expr)
{
    return work->table.symbol &&
           cell_work_hoist(work, expr) == &work->hoists.items[work->table.number];
}

int cell_count_stores(const CellWork *work, const Plane *plane, StoreRoute route);

// Whether an expression of a cell reads any neighbour.
bool cell_reads_neighbour(const Plane *plane, const Expr *expr);

// The terms of a store's condition that follow no row, and so are tested once for a column.
const Expr *plane_column_condition(Job *job, const Plane *plane, int rows_axis, const Stmt *store);

// Whether a tensor's declared range lies within 0..MAX_SYMBOLS.
bool cell_has_small_range(Job *job, const Tensor *tensor, const Setting *setting);

// Sets the fields from `is_narrowable` on.
void cell_work_measure_drift(CellWork *work, const Plane *plane);

// NULL if the planes cannot be tried in bytes.
const ByteRange *cell_find_byte_range(Job *job, const Plane *plane, const CellWork *work);
