// A stream's FIFO: a ring of slots in shared memory, each with a `full` and an `empty` barrier.

#pragma once

#include "lower/tensor/design.h"

// How lines get into a slot: from the copy engine, or by the producer's threads' own instructions.
typedef enum { FILLER_ENGINE, FILLER_COPIES, FILLER_STORES } Filler;

Filler ring_filler(const Design *d, Side side);

typedef struct {
    int depth;
    bool carries[2];   // by Side
    IrValue *barriers; // shared address of the full ones; the empty ones follow
} Ring;

bool ring_uses(const Design *d, const Ring *ring, Filler filler);

// Two operands whose FIFOs have one depth travel in one ring.
typedef struct {
    Ring rings[2];
    int ring_count;
    IrValue *buffers[2];   // by Side: slots of lines of rows
    IrValue *addresses[2]; // of the same
} Streams;

// At the start of the block, by all of its threads.
Streams streams_new(const Design *d);

// Where one end of the streams stands, in variables.
typedef struct {
    const Streams *streams;
    IrValue *slots[2], *laps[2]; // by ring; a lap's parity is its barriers' phase
} Cursor;

Cursor cursor_new(const Design *d, const Streams *streams);
void cursor_advance(const Design *d, const Cursor *cursor);

// Element `element ^ elements_on` of row `row ^ rows_on` in a block of lines. The constants are
// kept apart so that a thread's places share their arithmetic. Each may have a set bit in common
// with its value only in the element's lowest three.
typedef struct {
    IrValue *row, *element;
    int rows_on, elements_on;
} LinePlace;

// The shared address of a block of lines in the cursor's slot, and of an element in it.
IrValue *cursor_address(const Design *d, const Cursor *cursor, Side side, int line);
IrValue *cursor_place_address(const Design *d, const Cursor *cursor, Side side, int line,
                              LinePlace place);
// The operand's buffer, from an element of that block on.
IrValue *cursor_view(const Design *d, const Cursor *cursor, Side side, int line, LinePlace place);
// Loads an even element and the next.
void cursor_load_pair(const Design *d, const Cursor *cursor, Side side, int line, LinePlace place,
                      IrValue *pair[2]);

// The producer waits for a ring's slot to be free, and gets the barrier that announces it.
IrValue *cursor_claim(const Design *d, const Cursor *cursor, int ring);

// A consumer's warp waits for the slots to be full, and frees them, now or one step later.
void cursor_await(const Design *d, const Cursor *cursor);
void cursor_release(const Design *d, const Cursor *cursor, bool previous);

// The index of a row's chunk in a block of lines, in chunks, under the 128-byte swizzle.
IrValue *ring_swizzle(const Design *d, IrValue *row, IrValue *chunk);
