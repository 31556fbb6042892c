// What the mappings of contractions share: how operands and results lie in memory.

#pragma once

#include "analysis/part.h"
#include "schedule/setting.h"

enum { MAX_CONTRACTION_LOOPS = 16 };

// Rows belong to one operand and columns to the other.
typedef enum { SIDE_ROWS, SIDE_COLUMNS, SIDE_BATCH, SIDE_DEPTH } Side;

static inline Side side_opposite(Side side)
{
    return side == SIDE_ROWS ? SIDE_COLUMNS : SIDE_ROWS;
}

// With the first operand for the rows.
Side side_of_role(LoopRole role);

// What the epilogue's first equation defines; NULL if it has none.
const Expr *contraction_target(const Contraction *contraction);

// The access of the highest rank in an expression; NULL if it reads no tensor.
const Expr *operand_main_access(const Expr *value);

// Orders indices by how close they are to running along an access's memory: the higher, the
// closer, and MAX_RANK along the stride of 1. -1 for an index that the access does not use.
int operand_closeness(const Expr *access, const Var *index, const Setting *setting);

// 1 or -1 if each step of an index takes an access to the next element in memory or the one before;
// else 0.
int operand_direction(Job *job, const Expr *access, const Var *index, const Setting *setting);
