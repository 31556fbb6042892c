// The values of a function's host code during a call, and the arithmetic on them.
//
// Each value has a slot that holds it as it would lie in memory, a buffer as its Address, so a
// launch takes pointers to slots as its arguments.

#pragma once

#include "device/device.h"
#include "ir/ir.h"

typedef struct {
    const size_t *offsets; // into `bytes`, by a value's id
    char *bytes;
    bool *has_overflowed; // by id: it is an index past 64 bits, or was computed from one
} Slots;

size_t slot_bytes(const IrValue *value);

static inline void *slot_of(const Slots *slots, const IrValue *value)
{
    return slots->bytes + slots->offsets[value->id];
}

// An integer or a bool.
static inline int64_t slot_int(const Slots *slots, const IrValue *value)
{
    const void *slot = slot_of(slots, value);
    switch (value->type.scalar) {
    case SCALAR_INDEX: return *(const int64_t *)slot;
    case SCALAR_BOOL: return *(const uint8_t *)slot;
    default: return value_load(slot, value->type.scalar).i;
    }
}

static inline Address *slot_address(const Slots *slots, const IrValue *buffer)
{
    return slot_of(slots, buffer);
}

// Fills the slot of a pure value from those of its arguments. No arguments make it fail, so it may
// be computed outside the conditions that it stands under.
void slot_compute(const Slots *slots, const IrValue *value);
