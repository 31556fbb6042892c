// From isl's sets and functions back to typed expressions.
//
// What is exported has parameters only: the model's, and Vars that exporter_id has named. Each
// function takes a `context` that holds wherever the result is evaluated, and simplifies by it.

#pragma once

#include "analysis/model.h"

typedef struct Exporter Exporter;

Exporter *exporter_new(const Model *model);

// The parameter that stands for an index, which the pool owns.
isl_id *exporter_id(Exporter *exporter, const Var *var);

// Any value where the function is not defined.
const Expr *export_value(Exporter *exporter, isl_pw_aff *value, isl_set *context);

// NULL if the context implies it.
const Expr *export_condition(Exporter *exporter, isl_set *condition, isl_set *context);

// begin <= x < end
typedef struct {
    const Expr *begin, *end;
} Span;

// Bounds on one dimension of a set, which may take in more than it holds. A side is NULL if it
// has no bound.
Span export_span(Exporter *exporter, isl_set *set, int dimension, isl_set *context);
