// Words a failed proof, with the sizes, indices and data of its witness.

#pragma once

#include "analysis/search.h"

typedef struct {
    Loc loc;
    const char *name; // used if the witness is certain; otherwise `cannot-prove`
    const char *goal; // completes "cannot prove that"
    const char *what; // what happens at the witness
    FormList indices;
} Failure;

// Adds the error and a note of when it happens. The caller adds what else it has to say.
void failure_report(const Witness *witness, const Kernel *kernel, const Failure *failure);

// "3"; "[1, 2]"; "i = 0, j = 2". The last is empty for no indices.
const char *failure_value(const Witness *witness, Form *integer);
const char *failure_tuple(const Witness *witness, Form *const *integers, int count);
const char *failure_indices(const Witness *witness, const FormList *indices);

// Whether the witness has data, integer wrapping, or a NaN in it.
bool failure_has_data(const Witness *witness);
bool failure_has_wrap(const Witness *witness);
bool failure_has_nan(const Witness *witness);
