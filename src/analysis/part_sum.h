// Takes the sums of products out of a kernel's steps, and gives each a step of its own.

#pragma once

#include "analysis/part.h"
#include "analysis/part_closed.h"

typedef struct {
    Contraction contraction; // without its epilogue
    Loops box;               // its loops other than the depth, which subscript the step's tensor
    const Expr *result;      // an element of that tensor, from `contraction.sum`
    const Expr *exact;       // the same over `box`, with the bits of the original
    bool is_hoisted;         // out of a loop of its step, which would define each element again
    const Expr *written;     // what it replaced
} Sum;

// A step on its way into a part.
typedef struct {
    Step step;
    const Sum *sum; // if the step was made for one
    int place;      // of the step that it is, or stands just before, in the written order
    bool is_forwarded;
} Work;

typedef LIST(Work *) Works;

typedef struct {
    Job *job;
    ClosedForms forms;
    bool takes_vectors; // products in which an operand is not reused, such as a dot product
    bool cuts_scans;    // see parts_split
    Works works;
    Steps steps;  // the same list
    Tensors live; // those that the outputs need, once sums read straight from their sources
} Extraction;

// Returns the number of sums.
int sums_extract(Extraction *x);

// Replaces what is cheap to replace in a step's value.
void work_forward(Extraction *x, Work *work);

// The tensors that a step needs when its sum runs as a contraction.
void work_add_needs(Job *job, const Work *work, Tensors *tensors);
