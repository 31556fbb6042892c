// What the files that find a plane share.

#pragma once

#include "analysis/part_index.h"
#include "analysis/plane.h"

// How a variable's subscripts follow the plane: each is origin + sign * a coordinate, or the same
// for the whole plane.
typedef struct {
    const Expr *origins[MAX_RANK];
    int dimensions[2], signs[2];
} Embedding;

typedef struct {
    Job *job;
    Plane *plane;
    Map defined; // the Tensors that the kernel defines
    Embedding embeddings[MAX_PLANE_VARIABLES];
    bool has_failed;
} Finder;

// The cells that an access touches as its loops run.
typedef struct {
    Map indices; // each of the loops to its value at a cell
    Range spans[2];
    bool is_single[2];
} Region;

// -1 if the tensor is not one of the plane's variables.
int finder_variable(const Finder *f, const Tensor *tensor);
bool finder_reads_defined(const Finder *f, const Expr *expr);
const Expr *finder_without_lets(const Finder *f, const Expr *expr);

// False unless each loop moves one coordinate by one step at a time.
bool finder_locate(Finder *f, const Expr *access, const Loops *loops, Region *region);

// An expression of the region's loops, as one of a cell's coordinates and neighbours.
const Expr *finder_at_cell(Finder *f, const Expr *expr, const Region *region);
// The same, but a read that is at no constant distance stays: on an edge it may turn out to be.
const Expr *finder_near_cell(Finder *f, const Expr *expr, const Region *region);

// Whether a >= b in every cell whose coordinates are at least `least`. It looks only at linear
// forms, which is quick and decides the boundary tests that people write.
bool finder_is_at_least(const Finder *f, const Expr *a, const Expr *b, const int least[2]);

// Reads the statements that follow the plane into its sinks and its ending.
Stmts finder_read_ending(Finder *f, const Stmts *statements, int first);
