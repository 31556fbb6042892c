// Moves elements among a CPU's vectors, as the binary digits of their numbers change places. An
// element's number is its lane, plus its vector's number times the width.

#pragma once

#include "ir/builder.h"

// Digit `d` of each element's new number is digit `sources[d]` of its old one, for `count` digits.
// Those above the lanes' must come from the lanes'.
void shuffle_digits(IrBuilder *b, IrValue **vectors, const int *sources, int count);

// Transposes as many vectors as each has lanes.
void shuffle_square(IrBuilder *b, IrValue **vectors);

typedef struct {
    IrValue *buffer, *first;
    int64_t pitch; // of its lines
} MemorySquare;

// Copies a square of `side` lines, transposed.
void shuffle_copy_square(IrBuilder *b, MemorySquare to, MemorySquare from, int side);
