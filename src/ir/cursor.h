// What the builder's own files share: placing an instruction exactly as it is given.

#pragma once

#include "base/diag.h"
#include "base/map.h"
#include "ir/builder.h"

struct IrBuilder {
    Job *job;
    IrFunc *func;
    IrBlock *block;
    Map numbered;  // what a reusable instruction computes, to the latest that does
    Map preambles; // a function's or a launch's body, to the last instruction put at its top
    int launch_count;
};

#define IR_ARGS(...)                                                                               \
    {                                                                                              \
        .items = (IrValue *[]){__VA_ARGS__}, .count = (int)COUNT_OF(((IrValue *[]){__VA_ARGS__}))  \
    }

// Adds a copy of `model` at the cursor, or returns an equal instruction that is visible there, or
// the constant that its bounds show it to be.
IrValue *ir_place(IrBuilder *b, const IrValue *model);

// Puts an instruction after `previous`, or first if that is NULL.
void ir_link(IrBlock *block, IrValue *previous, IrValue *value);
// Leaves the instruction's own links as they were, so that a walk can go on from it.
void ir_unlink(const IrValue *value);

// An IR_MATH of two operands of one type, with no simplification.
IrValue *ir_place_binary(IrBuilder *b, Op op, IrValue *x, IrValue *y);

static inline bool ir_is_integer(const IrValue *value)
{
    return value->space == SPACE_NONE && value->type.lanes == 1 &&
           scalar_is_integer(value->type.scalar);
}

static inline bool ir_is_math(const IrValue *value, Op op)
{
    return value->op == IR_MATH && value->math == op;
}

#define ir_expect(b, condition)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            diag_bug((b)->job, "%s expects %s", __func__, #condition);                             \
    } while (0)
