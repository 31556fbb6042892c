// The reference evaluator: runs a typed kernel as it is written, and checks others' results.

#pragma once

#include "base/map.h"
#include "base/target.h"
#include "lang/kernel.h"

// A tensor in host memory.
typedef struct {
    void *data;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK]; // in elements
} HostTensor;

typedef struct {
    Map values;  // each size's and scalar's Var to its Value
    Map tensors; // each input's and output's Tensor to its HostTensor
} Arguments;

// Fills the outputs. Abandons the job if an input is outside its declared range.
void interp_run(Job *job, const Kernel *kernel, const Arguments *arguments);

typedef struct {
    int64_t checked, total; // output elements; fewer are checked when the work is too large
    double worst_share;     // the largest error as a share of what the contract allows
} CheckReport;

// What a check expected of the elements that it compared, and where those lie.
typedef struct Expectations Expectations;
Expectations *expectations_new(Job *job);

// Whether that memory now holds right results. This takes a small share of a check's time.
bool expectations_are_met(const Expectations *expectations);

// Compares the outputs in `arguments` with the reference, under the contract of `math`. Abandons
// the job at an element that breaks it, giving the element and both values. `kept` may be NULL.
CheckReport interp_check(Job *job, const Kernel *kernel, const Arguments *arguments, MathMode math,
                         Expectations *kept);
