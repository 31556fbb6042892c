// How a contraction runs on register tiles, with a processor's ordinary arithmetic.
//
// The loops of each side count as one, in row-major order, which makes any contraction a batch of
// matrix products. A block of the result is a grid of tiles, each small enough for registers. The
// block takes the depth in steps, and for each step stages its operands in fast memory. On a GPU
// each thread of the block holds one tile; on a CPU one core takes the tiles in turn.

#pragma once

#include "schedule/contraction.h"

enum { MAX_GRID_SIDE = 1 << 30 }; // rows, columns or terms, on a GPU
enum { SHORT_STEP = 128 };        // on a CPU, for a depth of no more terms

typedef struct {
    const ContractionLoop *loops[MAX_CONTRACTION_LOOPS]; // outermost first
    int loop_count;
    int tiles;   // in a block; 1 for the depth
    int cells;   // in a tile, or for the depth in a step
    double size; // in this call: for choosing a plan, never for code
} TiledSide;

typedef struct {
    const Expr *value;
    const Expr *access;     // the main one, which gives the stream its name
    const Var *placeholder; // in the contraction's term
    bool is_along_depth;    // rather than along its own side: the way to read it
    bool is_direct;         // read where it lies, with no stage
    bool is_piped;          // a core stages a tile's columns while it multiplies those before them
} TiledOperand;

typedef struct {
    const Contraction *contraction;
    Scalar scalar;   // what the tiles compute in
    Scalar half;     // what the stages hold for a matrix or dot-product instruction, or VOID
    int plane_count; // of real numbers in one of those: 2 if it is complex
    int lanes;       // neighbouring columns in one register
    double rate;     // of its shape on a GPU, for the model
    TiledSide sides[SIDE_DEPTH + 1];
    TiledOperand operands[2]; // by Side
} TilesPlan;

static inline const ContractionLoop *tiles_inner_loop(const TilesPlan *plan, Side side)
{
    return plan->sides[side].loops[plan->sides[side].loop_count - 1];
}

static inline bool tiles_has_lone_loops(const TilesPlan *plan)
{
    return plan->sides[SIDE_ROWS].loop_count == 1 && plan->sides[SIDE_COLUMNS].loop_count == 1 &&
           plan->sides[SIDE_DEPTH].loop_count == 1;
}

// How many elements on an access lies at a loop's next iteration; 0 if that is not a constant.
int64_t tiles_stride(Job *job, const Expr *access, const Var *index, const Setting *setting);

// Whether a subscript reads a tensor.
bool tiles_is_gather(const Expr *access);

// Whether an operand is just an element, at an offset for its row or column plus one for its term.
bool tiles_is_plain_read(Job *job, const TilesPlan *plan, const Expr *value);

// For a CPU: how far apart neighbouring columns lie, if their operand can be staged in pieces that
// are each a masked load or two. Otherwise 0.
int tiles_piece_stride(Job *job, const TilesPlan *plan, const Setting *setting);

// The most rows, columns or terms that a block holds at once.
static inline int tiles_block_size(const TilesPlan *plan, Side side)
{
    return plan->sides[side].tiles * plan->sides[side].cells;
}
