// Runs a recurrence a round at a time, where each round holds reductions over the rounds before it:
// a recurrent network, a hidden Markov model, a power iteration. A round is a kernel of its own, so
// its products and sweeps take their mappings.
//
//     for b, t, i { h[t, b, i] = f(t == 0 ? 0 : sum(W[i, j] * h[t - 1, b, j] for j)) }
//
// becomes these stretches, where the host counts t, and each name stands for h's memory:
//
//     for t in 0..1 { for b, i { h_first[t, b, i] = f(0) } }
//     for t in 1..T { for b, i { h_next[t, b, i] = f(sum(W[i, j] * h_past[t - 1, b, j] for j)) } }

#pragma once

#include "analysis/part.h"

typedef struct {
    Loop rounds; // its index is a size of the parts, or NULL if they run once
    int origin;  // the place of the part that it comes from
    Parts parts;
} Stretch;

typedef struct {
    LIST(Stretch) stretches;
    Tensors stored;  // what passes between parts, rounds and stretches, in the call's workspace
    Tensors aliases; // each has a `home`
} Rounds;

// Cuts each part that is such a recurrence. NULL if none is.
const Rounds *rounds_find(Job *job, const Parts *parts);
