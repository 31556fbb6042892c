// A stream's FIFO: a ring of slots in shared memory, each with a `full` and an `empty` barrier.

#pragma once

#include "lower/tensor/design.h"

typedef struct {
    int depth;
    bool carries[2]; // by Side
    bool is_computed;
    IrValue *barriers; // shared address of the full ones; the empty ones follow
} Ring;

// Two operands that are fed in the same way and at the same depth travel in one ring.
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

// The offset in bytes of a line of the cursor's slot, in an operand's buffer.
IrValue *cursor_offset(const Design *d, const Cursor *cursor, Side side, int line);

// The producer waits for a ring's slot to be free, and gets the barrier that announces it.
IrValue *cursor_claim(const Design *d, const Cursor *cursor, int ring);

// A consumer's warp waits for the slots to be full, and frees them, now or one step later.
void cursor_await(const Design *d, const Cursor *cursor);
void cursor_release(const Design *d, const Cursor *cursor, bool previous);

// The index of a row's chunk in a block of lines, in chunks, under the 128-byte swizzle.
IrValue *ring_swizzle(const Design *d, IrValue *row, IrValue *chunk);
