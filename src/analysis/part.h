// Splits a proved kernel into parts that run one after another, so that each contraction stands
// alone, however it was written: a sum of products, or a like reduction such as a min-plus product.

#pragma once

#include "lang/kernel.h"

// A loop's role follows from the operands that use it. One that neither uses counts as FIRST.
typedef enum { ROLE_FIRST, ROLE_SECOND, ROLE_BATCH, ROLE_DEPTH } LoopRole;

// 0 <= index < extent. The extent depends on sizes and scalars alone, and may be below zero.
typedef struct {
    const Var *index; // has the name of the loop that it stands for
    const Expr *extent;
    LoopRole role;
} ContractionLoop;

//     for the loops that are not ROLE_DEPTH, in any order {
//         let sum = reduction(term(operands[0], operands[1]) for the ROLE_DEPTH loops)
//         epilogue
//     }
//
// The operands are scalar expressions of the sum's type that name no let, hold no reduction and
// read only the part's inputs. The epilogue is lets and equations that define single elements of
// the part's outputs; it holds no loop or reduction, and it too reads only inputs.
typedef struct {
    LIST(ContractionLoop) loops; // in the written order
    const Expr *operands[2];
    const Var *sum; // a VAR_INDEX-like placeholder: it has a type and no value
    Stmts epilogue;

    Op reduction;   // ADD, MIN or MAX
    Value identity; // what it starts from
    // Element-wise work on `placeholders`, which stand for the operands, and on sizes and scalars.
    // NULL for their product.
    const Expr *term;
    const Var *placeholders[2];
    // Set where a guard on a product of floats is on one operand alone, so that a term which is not
    // there may be zero times an infinity. It is the sum as written, and replaces one that is NaN.
    const Expr *fallback;
    // Indices. A term may be left out where one is below zero: it is zero, or its sum is not used.
    Exprs limits;
    const Expr *wanted; // nothing reads what the epilogue stores where this fails; may be NULL
    bool is_exact; // in the written order and with nothing fused, it gives the kernel's very bits
} Contraction;

static inline bool contraction_is_sum_of_products(const Contraction *contraction)
{
    return !contraction->term && !contraction->fallback;
}

// A kernel in its own right, over the sizes and scalars of the whole. What one part hands to
// another is a tensor with a shape: one of the kernel's outputs, or an intermediate. Either has
// TENSOR_OUTPUT for its role, also in a part that only reads it. A part's parameters are all of
// the whole's inputs, then what it reads of earlier parts, then what it defines.
typedef struct {
    const Kernel *kernel;
    const Contraction *contraction; // NULL if the part is not one
} Part;

typedef struct {
    LIST(Part) parts;
    Tensors intermediates; // dense, in the call's workspace; may be only partly defined
} Parts;

// A kernel in which no contraction is found is its own single part, unless it is cut around a
// factorisation or, with `cuts_scans`, a scan or a recurrence over its own history. With
// MATH_STRICT semantics in mind, each part's `kernel` computes the very bits of the original; only
// `contraction` may reassociate.
Parts parts_split(Job *job, const Kernel *kernel, bool cuts_scans);
