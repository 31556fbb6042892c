// Decides whether a formula can hold when its symbols have their real values.

#pragma once

#include "analysis/formula.h"

typedef struct {
    Forms *forms;
    isl_set *point; // a small value for each symbol
    FormList symbols;
    // Some call really gives these values. Otherwise they only satisfy all that is known.
    bool is_certain;
} Witness;

// NULL if the formula never holds. A witness also has values for the forms in `shown`.
Witness *search_witness(Forms *forms, isl_set *formula, const FormList *shown);

// Notes that `goal` holds wherever `premise` does. Each step in a chain of subscripts can then be
// proved from the one before.
void search_remember(Forms *forms, Form *premise, Form *goal);
