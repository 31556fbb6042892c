// Estimates what a tensor-core design costs at the call's sizes.

#pragma once

#include "schedule/tensor_plan.h"

// The sizes of an operand under the depth boxes that are being tried.
typedef struct {
    double tensor_bytes; // of all that it reads
    double lines;        // if it is packed
    double scales;       // if it is split ahead of the product
    bool repeats;        // packing would store elements over and over, as an im2col matrix does
} Extent;

Extent model_extent(Job *job, const TensorPlan *plan, Side side, const Setting *setting);

// The boxes of a side's loops: tiles, or for the depth steps.
double model_boxes(const TensorPlan *plan, Side side);
double model_tiles(const TensorPlan *plan);

// In cycles of a multiprocessor. `extents` is by Side.
double model_cycles(const TensorPlan *plan, const Extent extents[2]);

// By how much the workspace would pass the size of the operands and a fixed allowance.
double model_excess_bytes(const TensorPlan *plan, const Extent extents[2]);
