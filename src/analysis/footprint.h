// What a kernel has to hold while it runs in the written order, one problem of its batch at a time.

#pragma once

#include "base/map.h"
#include "lang/kernel.h"

typedef struct {
    const Tensor *tensor;
    bool is_read, is_written;
    bool is_reread;              // a problem may read one of its elements several times
    const Var *pinned[MAX_RANK]; // the batch index that is this subscript in every access, or NULL
    int scope;                   // how many batch loops it takes to reach all of those

    // Elements that are alive together have different subscripts modulo `window`, or modulo any
    // larger numbers. A recurrence variable always has one; an output has one if all that is read
    // of it is written here.
    bool has_window;
    const Expr *window[MAX_RANK];
    bool is_register; // its window is one element
} Footprint;

typedef struct {
    Loops batch; // the outermost loops that are subscripts of all that the kernel defines
    LIST(Footprint) tensors;
    // Has the index of each loop of statements whose iterations share no written element, and no
    // place in a window other than a register.
    Map independent;
} Footprints;

const Footprints *footprints_find(Job *job, const Kernel *kernel);

// NULL if the kernel does not touch the tensor.
const Footprint *footprint_of(const Footprints *all, const Tensor *tensor);
