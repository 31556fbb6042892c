// How values and paths differ between the work-items that run together.
//
// Those form a tile: some rows, each a vector of lanes that are neighbours in x. Lanes that part
// at a branch take turns in the order of flow.h, and those whose block comes later wait for it.
// Which blocks can have lanes waiting says all the rest: a block needs a mask if lanes can be
// waiting elsewhere, and its phis diverge if lanes can be waiting for it when others arrive. This
// is partial linearisation (Moll and Hack, PLDI 2018), used as the analysis too.

#pragma once

#include "clc/cpu/code.h"

typedef enum {
    SHAPE_UNSEEN,
    SHAPE_LINEAR, // lane i holds lane 0's value + i * stride, with wrap-around
    SHAPE_LIKELY, // it often does, but each use must check
    SHAPE_VARYING,
} ShapeKind;

typedef struct {
    int64_t stride;
    uint8_t kind;
    uint8_t zeros;  // of a linear value: the low bits of lane 0 that are known to be zero
    bool by_row;    // rows may differ
    bool is_smooth; // a condition on linear values, so that most tiles agree on it
} Shape;

enum {
    MOST_ZEROS = 8,
    // A row of lanes this far apart stays within the room that CLC_SMALL_BUFFER_BYTES leaves in 32
    // bits.
    NEAR_BYTES = 1 << 20,
    MAX_ROWS = 8,
};

// Notes on a load, which give its stride, and on a GEP whose i32 index cannot wrap within a row.
#define NOTE_LINEAR "sx.linear"
#define NOTE_LIKELY "sx.likely"
#define NOTE_IN_RANGE "sx.in_range"

typedef enum {
    ROWS_ONE,
    ROWS_ALONG_X,
    ROWS_ALONG_Y,
    ROWS_WHOLE_GROUP, // for asking what all work-items agree on
} RowsKind;

typedef struct {
    int lanes, rows;
    RowsKind kind;
    // Smooth branches are taken as uniform for as long as the tile could still start again.
    bool expects_agreement;
} Tile;

typedef struct {
    Blocks waiting;     // the blocks that can have lanes waiting while this one runs, in order
    bool is_waited_for; // so lanes may arrive from several edges, or from none
    bool diverges;      // its branch
    bool is_wager;      // its branch is taken as uniform, which must be checked
    bool is_pristine;   // nothing that could not be done again precedes its end
} Turn;

typedef struct {
    const Code *code;
    const Flow *flow;
    Tile tile;
    Map of_value;
    Turn *turns; // for each block
    int wager_count, most_waiting;
} Shapes;

// For a function with the parameters of item.h.
Shapes *shapes_of(const Code *code, const Flow *flow, Tile tile);

Shape shape_of(const Shapes *shapes, LLVMValueRef value);
// For anything but a phi, from its operands' shapes.
Shape shape_of_result(const Shapes *shapes, LLVMValueRef instruction);
// Of a value that is the one or the other, for all lanes alike; or else lane by lane.
Shape shape_either(Shape a, Shape b);
Shape shape_blended(Shape a, Shape b);

// Rewrites the addresses that differ between lanes to use one 32-bit index, where that is enough.
// Returns whether any changed, which leaves `shapes` out of date.
bool narrow_addresses(const Shapes *shapes);

bool is_waiting(const Turn *turn, const Block *block);

// The same in all lanes of a row,
static inline bool shape_is_flat(Shape shape)
{
    return shape.kind == SHAPE_LINEAR && shape.stride == 0;
}

// and in all rows.
static inline bool shape_is_uniform(Shape shape)
{
    return shape_is_flat(shape) && !shape.by_row;
}
