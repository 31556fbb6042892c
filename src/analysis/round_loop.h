// Finds a loop that can go outside all others and count rounds.

#pragma once

#include "analysis/part_step.h"

// A tensor that the rounds define a slice at a time.
typedef struct {
    const Tensor *tensor;
    int dimension;
    const Expr *subscript; // of a round's own slice
    int64_t spacing;       // of the subscripts of neighbouring rounds
    int lag;               // the most rounds back at which a slice is read, or is defined ahead
    bool is_read_whole;    // after the rounds
} Sliced;

// Its steps are `first` to `end`. Those before them need nothing of them or of those after.
typedef struct {
    Loop loop;
    int first, end;
    LIST(Sliced) sliced;
    int lag; // the most rounds back that a round reads
} RoundLoop;

// For the first reduction that has one; NULL if none has.
const RoundLoop *round_loop_find(Job *job, const Steps *steps);

const Sliced *round_loop_sliced(const RoundLoop *r, const Tensor *tensor);

// How many rounds before `round` an access's slice is defined; -1 unless that is a small constant.
int round_loop_lag(Job *job, const RoundLoop *r, const Expr *access, const Expr *round);

// Whether a round's steps before `place` can run to their end ahead of the others, and one of the
// two next to that place holds a reduction.
bool round_loop_can_part(Job *job, const RoundLoop *r, const Steps *steps, int place);
