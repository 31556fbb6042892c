// Values that one block of a launch hands to later ones. A post is a row of U64s, each with 32 bits
// of the value and a mark, so no fence has to order them.

#pragma once

#include "lower/lowering.h"

static inline int post_words(Scalar scalar)
{
    return (scalars[scalar].bytes + 3) / 4;
}

// In host code: takes so many U64s of workspace, and launches what clears them.
IrValue *post_new_board(Lowering *l, IrValue *count);

void post_value(IrBuilder *b, IrValue *posts, IrValue *place, IrValue *value);

// For the whole warp: waits for the values from `place` on. A thread for which `when` does not hold
// gets zeros.
IrValues post_await(Lowering *l, IrValue *posts, IrValue *place, Scalar scalar, int count,
                    IrValue *when);

// The block's number. Where `is_needed`, blocks are numbered as they start, by a word of the board,
// so that each waits only for those that are running or done.
IrValue *post_take_ticket(IrBuilder *b, IrValue *counter, IrValue *is_needed);
