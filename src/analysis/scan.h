// Scans: recurrences along one loop with constant distances, batched over the others.
//
//     for the batch, in any order {
//         for time, up or down { work out each signal; make the stores; move the states on }
//     }

#pragma once

#include "analysis/tap.h"

enum {
    MAX_STATES = 32,
    MAX_LINEAR_STATES = 16,
    START_STEPS = 8, // that a linear scan's boundary cases may take; at the end they may take one
};

// One element of a tensor at each time. Its value may be worked out at any time, within the loop
// or not, and from any states: it is right wherever the kernel defines the element.
typedef struct {
    const Var *var;
    const Expr *value; // of taps, states and earlier signals
} Signal;

// What a signal, or the state before this one in the list, was one step earlier.
typedef struct {
    const Var *var, *source;
} Delay;

typedef enum { ENTRY_ZERO, ENTRY_ONE, ENTRY_ANY } EntryKind;

// Away from the ends of the loop, a step takes the states s to A s + c over a semiring.
typedef struct {
    Op plus, times;
    Scalar scalar; // of the matrices: as wide as that of the states, or wider
    Value zero, one;
    Value least; // a state that adds nothing to what follows
    // A, in terms of the taps and signals of its step. NULL stands for zero.
    const Expr *matrix[MAX_LINEAR_STATES][MAX_LINEAR_STATES];
    // What is known of any product of as many steps as there are states, or more.
    EntryKind kinds[MAX_LINEAR_STATES][MAX_LINEAR_STATES];
    int entry_count;     // of ENTRY_ANY
    bool is_invariant;   // A is the same at all times
    bool has_resets;     // a choice may make an entry zero
    bool rounds;         // composing steps changes the bits of the result
    bool is_always_true; // no input makes a composition stray from the steps themselves
} Linear;

typedef struct {
    Loops batch;
    Loop time; // it runs along the memory of a tensor; all bounds are invariant
    bool is_backward;
    const Var *is_live; // guards what is read other than through taps
    Taps taps;
    LIST(Signal) signals;
    LIST(Delay) states;
    Steps stores;         // each has one loop: the times at which it is made
    const Linear *linear; // NULL if the steps must stay in order
} Scan;

// NULL unless the whole kernel is one scan.
const Scan *scan_find(Job *job, const Kernel *kernel);

// scan_linear.c

const Linear *scan_find_linear(const Facts *facts, const Scan *scan);
