// The memory behind a loop plan's buffers, and the accesses that go to it.

#pragma once

#include "analysis/nest.h"
#include "lower/lowering.h"

typedef struct Held {
    const Buffer *buffer;
    IrValue *extents[MAX_RANK];
    IrValue *pitches[MAX_RANK]; // in scalars
    IrValue *count;             // scalars in one copy
    IrValue *memory;
    // Its n-th scalar is at origin + n * spacing. Threads' buffers in the workspace are
    // interleaved, so that the accesses of a warp coalesce.
    IrValue *origin, *spacing;
    IrValue *copy;            // of a ring: the one in use
    const struct Held *outer; // the buffer that was in use before it
} Held;

// The buffers in use, innermost first.
typedef struct {
    const Held *innermost;
} Holdings;

// Makes the lowering's accesses go to the innermost buffer that holds them.
void holdings_attach(Lowering *l, Holdings *holdings);
const Held *holdings_find(const Holdings *holdings, const Tensor *tensor, BufferRole role);

// Works out a buffer's layout, on the host. It has no memory yet.
Held *held_new(Lowering *l, const Buffer *buffer);

IrValue *held_load(Lowering *l, const Held *held, const Expr *access, IrValue *const *indices);
void held_store(Lowering *l, const Held *held, const Expr *access, IrValue *const *indices,
                IrValue *value);

// Whether a stage's box takes in an element.
IrValue *held_covers(Lowering *l, const Held *held, IrValue *const *indices);

// Copies a stage in from the buffers in use or from its tensor, or out to them. `threads` share the
// work.
void held_transfer(Lowering *l, const Holdings *holdings, const Held *held, int threads);
