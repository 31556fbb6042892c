// The polyhedral model of a proved kernel: which instances of each statement run, in what order,
// and which elements they touch.
//
// Its parameters are the sizes, the integer scalars, and expressions of those that are not
// quasi-affine, such as `G * C`. Whatever else is not quasi-affine (data, or `i * W`) takes every
// value that it could, so a set that is not marked exact holds more than really happens.
//
// Every isl object here belongs to the pool: copy it before isl takes it. Each id points at what
// it stands for (isl_id_get_user), so that no name of the user's has a meaning to isl.

#pragma once

#include "analysis/pool.h"
#include "lang/kernel.h"

typedef struct ModelStatement ModelStatement;

typedef struct {
    const ModelStatement *statement;
    const Expr *expr; // an EXPR_ACCESS. One that is reached by two paths has two ModelAccesses
    bool is_write;
    Loops reductions; // those around it inside its statement, outermost first
    // { statement[loops] -> tensor[subscripts] }, where its guards let it be evaluated. A view
    // touches each of its lanes. The range's id points at the Tensor.
    isl_map *relation;
    isl_map *inner_relation; // the same from { statement[loops, reductions] }
    bool is_exact;
} ModelAccess;

typedef LIST(const ModelAccess *) ModelAccesses;

// An equation, a let, or the evaluation of a loop's bounds. A let's reads are its own, not those
// of the statements that name it.
struct ModelStatement {
    const Stmt *stmt;
    int number;      // its place in the model's list
    Loops loops;     // those around it, outermost first
    const int *path; // loops.count + 1 places: of each loop in its body, then of the statement
    isl_set *domain; // { statement[loops] }, without `when`; the id points at this struct
    bool is_exact;   // of `domain`
    isl_set *active; // the part of `domain` where `when` may hold
    // The written order, padded with zeros: -> [2 * path0 + 1, loop0, ..., 2 * its own place].
    isl_map *schedule;
    ModelAccesses reads;
    const ModelAccess *write; // NULL but for an equation
};

// Each element has one definition, so these are the only dependences through tensors.
typedef struct {
    const ModelAccess *write, *read;
    isl_map *relation; // { the writer[loops] -> the reader[loops] }; never empty
    bool is_exact;
} Flow;

typedef LIST(Flow) Flows;

typedef struct {
    Pool *pool;
    const Kernel *kernel;
    isl_set *context; // what the parameters satisfy at any call. No other set repeats it
    LIST(const ModelStatement *) statements; // in the written order; a loop precedes its body
    int schedule_rank;
    struct Sites *sites;
} Model;

Model *model_new(Job *job, const Kernel *kernel);

const ModelStatement *model_statement(const Model *model, const Stmt *stmt);

// The number of loops that are around both.
int model_common_depth(const ModelStatement *a, const ModelStatement *b);

// Worked out at each call.
Flows model_flows(const Model *model);

// What a parameter stands for: an index expression of sizes and scalars.
const Expr *model_parameter(const Model *model, isl_id *id);

// An integer or a condition on the space of a statement's domain, or on the parameters alone for
// a NULL statement. They return NULL unless it is exactly quasi-affine there.
isl_pw_aff *model_value(const Model *model, const ModelStatement *statement, const Expr *expr);
isl_set *model_condition(const Model *model, const ModelStatement *statement, const Expr *expr);
