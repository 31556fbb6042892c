// Any kernel, in its written order, as one circuit between a loader and an unloader. It holds its
// live values on chip where they fit, and its innermost loops may be spread over a row of elements.
// Where each innermost iteration needs the one before it, several problems may take turns instead.

#pragma once

#include "analysis/footprint.h"
#include "schedule/spatial/estimate.h"

enum { MAX_SHORT_TRIPS = 4 }; // a reduction this short is written out

typedef enum {
    HOME_DRAM,
    HOME_WINDOW, // on chip; an output also goes to DRAM as it is written
    HOME_SLICE,  // on chip, and copied in before its problem or out after it
} HomeKind;

typedef struct {
    const Footprint *footprint;
    HomeKind kind;
    int64_t capacities[MAX_RANK]; // on chip, powers of two
    int bank_dimension;           // along which the elements take neighbouring places, or -1
    int64_t depth;                // of its channels, or 0
} Home;

typedef struct {
    Estimate estimate;
    const Kernel *kernel;
    const Footprints *footprints;
    Home *homes; // for each footprint
    int elements;
    Map spread;         // has the index of each loop whose iterations the elements share
    int slots;          // problems that take turns inside the innermost loop
    const Var *slotted; // the batch index that counts them, if there are several
} PipelinePlan;

static inline const Home *pipeline_home(const PipelinePlan *plan, const Tensor *tensor)
{
    const Footprint *footprint = footprint_of(plan->footprints, tensor);
    return footprint ? &plan->homes[footprint - plan->footprints->tensors.items] : NULL;
}

// Calls `visit` on each expression that a statement evaluates itself.
void stmt_each_expr(const Stmt *stmt, void (*visit)(const Expr *expr, void *data), void *data);

bool loop_is_short(Job *job, const Loop *loop);

// Whether a body holds a loop, or a reduction that is not written out.
bool body_holds_loop(Job *job, const Stmts *body);
bool expr_holds_loop(Job *job, const Expr *expr);

// How many elements a home holds on chip.
double home_words(const Home *home);
double home_ram(const Home *home, int elements);

Estimate pipeline_estimate(Job *job, const PipelinePlan *plan, const Setting *setting);
