// The places in a kernel that the model and the proofs are about, each with the condition under
// which it is evaluated.

#pragma once

#include "analysis/formula.h"
#include "analysis/model.h"

typedef struct {
    Wide low, high;
} Bounds;

typedef struct {
    const Expr *expr; // an access, a choice of lane, or index arithmetic
    ModelStatement *statement;
    Loops reductions;
    Form *guard; // the loops' bounds, and the conditions on the way here
    // For an access:
    bool is_write;
    Form *subscripts[MAX_RANK];
    Form *lane;  // an index over a view's lanes, bounded in `guard` and added to its subscript
    Bounds *box; // constant bounds on each subscript, once they are needed
    const ModelAccess *access; // once the model has been built
} Site;

typedef LIST(Site *) SiteList;

typedef struct {
    ModelStatement *statement;
    Form *domain, *active;
} StatementSite;

typedef struct Sites {
    Forms *forms;
    const Kernel *kernel;
    Form *assumption; // what a call checks of its sizes and scalars
    LIST(StatementSite) statements;
    SiteList all; // in the order of evaluation
    Map writes;   // each Tensor to a SiteList
    Map by_stmt;  // each Stmt to its ModelStatement
} Sites;

// The statements have their places in the kernel, but no sets yet.
Sites *sites_collect(Pool *pool, const Kernel *kernel);

void sites_add(Sites *sites, Site *site);
const SiteList *sites_writing(const Sites *sites, const Tensor *tensor);

// Where a site is evaluated, in some call.
isl_set *sites_reached(Sites *sites, const Site *site);

// A quick test, which keeps a tensor with hundreds of equations from costing a proof for each pair.
bool sites_may_overlap(Sites *sites, Site *a, Site *b);

// The indices of the loops and reductions around a site, outermost first.
FormList site_indices(Forms *forms, const Site *site);
