// f32 products on f16 tensor cores, at f32's accuracy.
//
// An element x, scaled by a power of two s, becomes two f16 terms:
//
//     high = f16(s x)        low = f16((s x - high) 2^11)
//
// and a sum of products is  sum(high high') + 2^-11 sum(high low' + low high'),  unscaled.
// While 2^-13 <= |s x| <= 65504, the two terms are within 2^-23 of s x.
//
// Scales. Elements that meet in one sum need one scale, so there is one for each point of the axes
// that do not meet the depth. Where a block packs whole rows it finds their peaks first. Otherwise
// a scale is guessed from a sample, which saves a pass over the operand; if an element then turns
// out too large, a second pass repacks those rows from their true peak. Raw rows are scaled as they
// come.
//
// The guard. An element below 2^-13 is `faint`: its error is 2^-34 at most, not relative to itself.
// Faint elements are counted. A sum that met n of them is off by at most n 2^-34 2^16, which is
// within 2^-22 of the sum of |products| if its own magnitude is at least 16 n. A sum that is
// smaller, or NaN (as every infinity makes it), is `in doubt`, and a last launch works it out again
// from the original operands.

#pragma once

#include "lower/tensor/design.h"

enum {
    SPLIT_LOW_SHIFT = 11,
    // The tensor cores truncate as they add, so sum(high high') moves to ordinary registers after
    // this many lines. At 2 the error on uniform data stays below 9 x 2^-24; at 8 it passes 24.
    SPLIT_PROMOTION_LINES = 2,
};

#define SPLIT_LOW_UNIT (1.0 / (1 << SPLIT_LOW_SHIFT))

// The words of Guard.counters.
enum { COUNTER_REPACK, COUNTER_DOUBTS, COUNTER_COUNT };

// In host code. The first takes the workspace, and the second fills it in from samples.
void split_begin(Design *d);
void split_launch_sampler(const Design *d);

// Infinities and NaNs are left to the guard: they must not spoil their neighbours' scale.
IrValue *split_finite_magnitude(const Design *d, IrValue *x);
// The scale for elements that are no larger than `largest`, or else for those that it is a sample
// of.
IrValue *split_factor(const Design *d, IrValue *largest, bool is_peak);
IrValue *split_inverse(const Design *d, IrValue *factor);
IrValue *split_overflows(const Design *d, IrValue *magnitude, IrValue *factor);
IrValue *split_is_small(const Design *d, IrValue *x, IrValue *factor); // faint, or zero
IrValue *split_is_faint(const Design *d, IrValue *x, IrValue *factor);

// `pass` is 0 for the guessed scale, 1 for the one that repacking uses, and NULL for the final one.
// The operand's axes must be bound.
typedef struct {
    IrValue *record; // index of the first word
    IrValue *factor;
    IrValue *is_repacked;
} Scale;

Scale split_scale(const Design *d, Side side, IrValue *pass);

// Variables for what is learnt of the elements as they are split. Either may be NULL.
typedef struct {
    IrValue *peak, *faint_count;
} Tally;

Tally split_begin_tally(const Design *d);
void split_report_tally(const Design *d, Side side, const Scale *scale, const Tally *tally,
                        IrValue *pass);
// In place of sampling and reports: all threads clear the counters, and one writes each record.
void split_clear_counters(const Design *d);
void split_write_record(const Design *d, Side side, IrValue *peak, IrValue *faint_count);

// Two elements become a word of high terms and a word of low ones. `tally` may be NULL.
void split_pair(const Design *d, IrValue *const x[2], IrValue *factor, const Tally *tally,
                IrValue **high, IrValue **low);

// What a sum needs to know of its row, or of its column.
typedef struct {
    IrValue *root;  // the square root of 1 / s
    IrValue *floor; // its share of the least magnitude that is beyond doubt
} Margin;

Margin split_margin(const Design *d, IrValue *factor, IrValue *faint_count);
Margin split_recorded_margin(const Design *d, Side side);
IrValue *split_unscale(const Design *d, IrValue *sum, Margin row, Margin column);
IrValue *split_is_in_doubt(const Design *d, IrValue *sum, Margin row, Margin column);
