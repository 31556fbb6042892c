// The sizes and scalars of one call: where each came from, and whether together they suit the
// kernel. A mistake abandons the job with the names and values involved.

#pragma once

#include "api/spec.h"

// Sizes, and the elements of a tensor, stay below this, so that no index arithmetic overflows.
#define SIZE_LIMIT (INT64_C(1) << 48)

typedef struct {
    Job *job;
    const Spec *spec;
    Map values;  // each size's and scalar's Var that is known so far to its Value
    Map origins; // a size's Var to a phrase for where its value came from
    Map shapes;  // each input that has been read to its shape
} Sizes;

static inline Sizes sizes_new(Job *job, const Spec *spec)
{
    return (Sizes){.job = job, .spec = spec};
}

void sizes_set(Sizes *sizes, const Var *var, Value value, const char *origin);

// Takes each size that is still unknown from the tensor's shape. In this function and the next,
// `label` names the tensor in messages.
void sizes_read_shape(Sizes *sizes, const Tensor *tensor, const int64_t *shape, const char *label);
// Once all inputs are read: takes the sizes that are only part of a dimension, as in `[2 * N]`.
void sizes_solve(Sizes *sizes);
// Once all are known and checked: that a tensor has the shape that they give it.
void sizes_check_shape(Sizes *sizes, const Tensor *tensor, const int64_t *shape, const char *label);

// Gives typical large values that meet the requirements to the sizes and scalars still unknown.
void sizes_choose_rest(Sizes *sizes);

// Checks the scalars' ranges and the kernel's requirements.
void sizes_check(Sizes *sizes);

void sizes_shape(Sizes *sizes, const Tensor *tensor, int64_t *shape);

// The values that an input may hold: begin <= x < end.
typedef struct {
    int64_t begin, end;
} Bounds;

Bounds sizes_bounds(Sizes *sizes, Range range);

// "[3, 5]"
const char *shape_text(Job *job, const int64_t *shape, int rank);
// An expression, and a value, as one would type them.
const char *source_text(Job *job, const Expr *expr);
const char *scalar_text(Job *job, Scalar scalar, Value value);
