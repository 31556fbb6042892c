// How much work a call is, counted from the kernel as it is written.

#pragma once

#include "interp/interp.h"

typedef struct {
    double operations; // on data: a multiply-add is two, a complex product six, a function one
    Scalar scalar;     // of most of them
    double bytes;      // each input read once and each output written once
} Work;

// Exact for rectangular loops without conditions. Where bounds or conditions follow an index, a few
// evenly spread iterations stand for the rest.
Work work_count(Job *job, const Kernel *kernel, const Arguments *arguments);
