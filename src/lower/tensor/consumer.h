// The consumers: each warp multiplies its 16 rows of the tile by all of the columns.

#pragma once

#include "lower/tensor/stages.h"

enum {
    SLICE_BYTES = 32, // of a line, that one matrix instruction takes
    SLICE_WORDS = 4,  // that a thread holds of its warp's rows
    LOW_SLICE = 2,    // a split line is two slices of high terms, then two of low ones
};

typedef struct {
    const Design *d;
    Cursor cursor;
    Fragment fragment;
    int cell_count;   // in each set of accumulators
    int slices;       // in use in a line; for the split, those of the high terms
    bool is_prepared; // for the epilogue, before the steps
    IrValue *row_factors[2], *faint_counts[2]; // of raw rows: variables, and tables by thread
} Consumer;

// A set of accumulators, at zero.
IrValue *consumer_new_cells(const Design *d, const char *name, int count);
// sums += factor * terms
void consumer_add_cells(const Design *d, IrValue *sums, IrValue *terms, int count, double factor);

// Opens the loop over the steps, waits for a step's operands, and returns how many came before.
IrValue *consumer_begin_steps(const Consumer *c);
// Closes it, and prepares the epilogue while the last instructions are in flight.
void consumer_end_steps(Consumer *c);

// Each leaves the sums in the fragment: by warpgroups' instructions, or by warps'.
void sum_in_groups(Consumer *c);
void sum_in_warps(Consumer *c);
// Around all of a block's work, where warpgroups split raw rows.
void sum_begin_turns(const Consumer *c);
void sum_end_turns(const Consumer *c);

// A slice of the rows, as the matrix instructions take it from registers.
typedef struct {
    IrValue *high[SLICE_WORDS], *low[SLICE_WORDS];
} RowTerms;

// raw.c. Splitting may change a row's scale, and with it the NULL-terminated sets of
// `accumulators`.
void raw_begin(Consumer *c);
void raw_split(const Consumer *c, int line, IrValue *const *accumulators, RowTerms *terms);
void raw_end(Consumer *c);
