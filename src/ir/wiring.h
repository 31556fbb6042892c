// How a spatial launch's stages are joined. Each channel has one send and one receive. Channels
// that are written together and read together, such as those of an unrolled array, are one bundle,
// which is built as a single wide channel.

#pragma once

#include "base/map.h"
#include "ir/ir.h"

typedef struct {
    int number;
    IrValues sends, receives; // of each channel in turn. No other transfer comes between them
    int64_t depth;
} Bundle;

typedef struct {
    LIST(Bundle *) bundles; // in the order of their sends
    Map by_transfer;        // each send and receive to its Bundle
} Wiring;

Wiring wiring_of(const IrFunc *func, const IrValue *launch);

// A stage that needs nothing from the host starts by itself, and runs again whenever it has ended.
bool stage_is_autorun(const IrFunc *func, const IrValue *stage);
