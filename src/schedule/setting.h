// What is known about a call when its code is chosen.

#pragma once

#include "base/map.h"
#include "base/target.h"
#include "lang/kernel.h"

// A tile copy counts 16-byte units in 31 bits.
#define EXTREME_SPAN_BYTES (INT64_C(1) << 35)

// The facts about a tensor's memory that code may rely on. They take few values, so that new
// sizes seldom need new code.
typedef struct {
    bool is_dense;           // row-major without gaps: the strides follow from the shape
    int unit_dimension;      // the one whose stride is 1, or -1
    int align_bytes;         // divides the address and the other strides; at most 16
    bool has_extreme_stride; // one is zero or negative, or the tensor spans 32 GiB or more
} Layout;

typedef struct {
    const Target *target;
    MathMode math;
    Map layouts;     // each input's and output's Tensor to its Layout
    Map overwritten; // each input that is the very same tensor as an output, to that output
    // Each size's and integer scalar's Var to its Value. They guide the choice of a schedule and
    // nothing else: code is a function of the schedule's text, and is right for every size that
    // its planner accepts; see limits.h.
    Map sizes;
    Map constants;    // the same for those that are compiled in, once a plan has said which
    bool keeps_sizes; // none is compiled in, unless the user's schedule asks for that
    bool is_exported; // the code is for `systolix build`, and every tensor is dense
    bool is_plain;    // every part is to run as loops, which take any size
} Setting;

// At this call. An extent that its sizes do not give counts as 1.
double setting_count_elements(const Setting *setting, const Tensor *tensor);

// The trips of a loop whose length follows from the constants, or else 0.
int64_t setting_fixed_trips(Job *job, const Setting *setting, const Loop *loop);

// A tensor that `layouts` lacks is an intermediate: dense, at an aligned address.
Layout setting_layout(const Setting *setting, const Tensor *tensor);
