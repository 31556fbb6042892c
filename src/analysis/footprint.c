// Finds the batch, folds storage by the distances between elements that are alive together, and
// proves loops independent in that folded storage.

#include "analysis/footprint.h"

#include "analysis/export.h"
#include "lang/expr.h"

typedef struct {
    Job *job;
    const Kernel *kernel;
    bool is_thorough; // else every element counts as alive throughout, and no loop is examined
    const Model *model;
    Pool *pool;
    Exporter *exporter;
    Footprints *all;
    Map accesses; // a Tensor to its ModelAccesses
    Map apart;    // a Tensor to the distances at which two elements surely have different places
} Finder;

const Footprint *footprint_of(const Footprints *all, const Tensor *tensor)
{
    list_each (footprint, &all->tensors)
        if (footprint->tensor == tensor)
            return footprint;
    return NULL;
}

static void note_access(Finder *f, const ModelAccess *access)
{
    const Tensor *tensor = access->expr->tensor;
    if (!footprint_of(f->all, tensor)) {
        list_push(f->job, &f->all->tensors, (Footprint){.tensor = tensor});
        map_put(f->job, &f->accesses, tensor, job_array(f->job, ModelAccesses, 1));
    }
    Footprint *footprint = (Footprint *)footprint_of(f->all, tensor);
    footprint->is_reread |= footprint->is_read && !access->is_write;
    *(access->is_write ? &footprint->is_written : &footprint->is_read) = true;
    list_push(f->job, (ModelAccesses *)map_get(&f->accesses, tensor), access);
}

static const ModelAccesses *accesses_to(const Finder *f, const Footprint *footprint)
{
    return map_get(&f->accesses, footprint->tensor);
}

// The batch

// The dimension whose subscript is always just this index, or -1.
static int find_pinned(const Finder *f, const Footprint *footprint, const Var *index)
{
    for (int d = 0; d < footprint->tensor->rank; d++) {
        bool is_pinned = true;
        list_each (it, accesses_to(f, footprint)) {
            const Expr *access = (*it)->expr, *subscript = access->args.items[d];
            is_pinned &= subscript->kind == EXPR_VAR && subscript->var == index &&
                         !(access->is_view && access->view_dimension == d);
        }
        if (is_pinned)
            return d;
    }
    return -1;
}

// The loop that a body holds, if the rest is lets ahead of it.
static const Stmt *sole_loop(const Stmts *body)
{
    list_each (stmt, body)
        if ((*stmt)->kind != STMT_LET)
            return stmt == &list_last(body) && (*stmt)->kind == STMT_FOR ? *stmt : NULL;
    return NULL;
}

static void find_batch(Finder *f)
{
    for (const Stmt *stmt = sole_loop(&f->kernel->body); stmt; stmt = sole_loop(&stmt->body)) {
        const Var *index = stmt->loop.index;
        list_each (footprint, &f->all->tensors)
            if (footprint->is_written && find_pinned(f, footprint, index) < 0)
                return;
        list_push(f->job, &f->all->batch, stmt->loop);
        list_each (footprint, &f->all->tensors) {
            int d = find_pinned(f, footprint, index);
            if (d >= 0) {
                footprint->pinned[d] = index;
                footprint->scope = f->all->batch.count;
            }
        }
    }
}

static void find_rereads(const Finder *f, Footprint *footprint)
{
    list_each (it, accesses_to(f, footprint)) {
        const Loops *loops = &(*it)->statement->loops;
        for (int n = footprint->scope; n < loops->count; n++)
            footprint->is_reread |= !expr_uses_var((*it)->expr, loops->items[n].index);
        list_each (loop, &(*it)->reductions)
            footprint->is_reread |= !expr_uses_var((*it)->expr, loop->index);
    }
}

// Windows

static isl_map *unite(const Finder *f, isl_map *all, isl_map *more)
{
    return pool_keep(f->pool,
                     all ? isl_map_coalesce(isl_map_union(isl_map_copy(all), more)) : more);
}

// { element -> when it is read, or written }; NULL if it never is.
static isl_map *find_times(const Finder *f, const Footprint *footprint, bool of_writes)
{
    isl_map *times = NULL;
    list_each (it, accesses_to(f, footprint))
        if ((*it)->is_write == of_writes)
            times = unite(f, times,
                          isl_map_apply_range(isl_map_reverse(isl_map_copy((*it)->relation)),
                                              isl_map_copy((*it)->statement->schedule)));
    return times;
}

static isl_set *distances_of(const Finder *f, isl_map *pairs)
{
    pairs = isl_map_intersect_params(pairs, isl_set_copy(f->model->context));
    return pool_keep(f->pool, isl_set_coalesce(isl_map_deltas(pairs)));
}

// From an element to each that is written while it is alive, and back. A statement reads before it
// writes, so its result may take the place of an operand that dies there.
static isl_set *find_conflicts(const Finder *f, isl_map *writes, isl_map *reads)
{
    isl_map *pairs = isl_map_lex_le_map(isl_map_copy(writes), isl_map_copy(writes));
    if (f->is_thorough)
        pairs =
            isl_map_intersect(pairs, isl_map_lex_gt_map(isl_map_copy(reads), isl_map_copy(writes)));
    isl_set *forth = distances_of(f, pairs);
    isl_set *zero = isl_set_from_point(isl_point_zero(isl_set_get_space(forth)));
    zero = isl_set_eliminate(zero, isl_dim_param, 0, (unsigned)isl_set_dim(forth, isl_dim_param));
    isl_set *both = isl_set_union(isl_set_copy(forth), isl_set_neg(isl_set_copy(forth)));
    return pool_keep(f->pool, isl_set_coalesce(isl_set_union(both, zero)));
}

// The distances that are not 0 along a dimension, and as long there as one of `distances`.
static isl_set *spread_along(isl_set *distances, unsigned dimension, unsigned rank)
{
    isl_set *along = isl_set_eliminate(isl_set_copy(distances), isl_dim_set, 0, dimension);
    along = isl_set_eliminate(along, isl_dim_set, dimension + 1, rank - dimension - 1);
    isl_set *none = isl_set_fix_si(isl_set_copy(along), isl_dim_set, dimension, 0);
    return isl_set_subtract(along, none);
}

// From the last dimension to the first, each window exceeds the conflicts that those after it do
// not tell apart. In that order a step's values overwrite those of the step before where they can.
static void find_window(Finder *f, Footprint *footprint)
{
    Pool *pool = f->pool;
    const Tensor *tensor = footprint->tensor;
    isl_map *writes = find_times(f, footprint, true), *reads = find_times(f, footprint, false);
    footprint->has_window = tensor->role == TENSOR_RECURRENCE;
    for (int d = 0; d < tensor->rank; d++)
        footprint->window[d] = expr_index(f->job, 1);
    if (!writes || !reads || (!footprint->has_window && !f->is_thorough))
        return;
    isl_set *read = isl_set_intersect_params(isl_map_domain(isl_map_copy(reads)),
                                             isl_set_copy(f->model->context));
    isl_set *foreign =
        pool_keep(pool, isl_set_subtract(read, isl_map_domain(isl_map_copy(writes))));
    bool is_exact = true;
    list_each (it, accesses_to(f, footprint))
        is_exact &= (*it)->is_exact || !(*it)->is_write;
    footprint->has_window |= is_exact && pool_test(pool, isl_set_is_empty(foreign));

    isl_set *conflicts = find_conflicts(f, writes, reads);
    isl_set *apart = pool_keep(pool, isl_set_empty(isl_set_get_space(conflicts)));
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (footprint->has_window)
            footprint->window[d] = export_span(f->exporter, conflicts, d, f->model->context).end;
        apart = pool_keep(
            pool, isl_set_union(isl_set_copy(apart),
                                spread_along(conflicts, (unsigned)d, (unsigned)tensor->rank)));
        conflicts =
            pool_keep(pool, isl_set_fix_si(isl_set_copy(conflicts), isl_dim_set, (unsigned)d, 0));
    }
    map_put(f->job, &f->apart, tensor, apart);
}

// Loops

// { the iteration of a loop and of those around it -> what it touches }; NULL if nothing.
static isl_map *find_touched(const Finder *f, const Footprint *footprint,
                             const ModelStatement *loop, bool writes_only)
{
    isl_map *touched = NULL;
    int depth = loop->loops.count + 1;
    list_each (it, accesses_to(f, footprint)) {
        const Loops *around = &(*it)->statement->loops;
        if ((writes_only && !(*it)->is_write) || around->count < depth ||
            around->items[depth - 1].index != loop->stmt->loop.index)
            continue;
        isl_map *relation = isl_map_project_out(isl_map_copy((*it)->relation), isl_dim_in,
                                                (unsigned)depth, (unsigned)(around->count - depth));
        touched = unite(f, touched, isl_map_reset_tuple_id(relation, isl_dim_in));
    }
    return touched;
}

static bool is_carried(const Finder *f, const Footprint *footprint, const ModelStatement *loop)
{
    isl_set *apart = map_get(&f->apart, footprint->tensor);
    isl_map *written = apart ? find_touched(f, footprint, loop, true) : NULL;
    if (!written)
        return false;
    isl_map *touched = find_touched(f, footprint, loop, false);
    int depth = loop->loops.count;
    isl_map *alike =
        isl_map_universe(isl_space_map_from_set(isl_space_domain(isl_map_get_space(written))));
    for (int n = 0; n < depth; n++)
        alike = isl_map_equate(alike, isl_dim_in, n, isl_dim_out, n);
    isl_map *same = isl_map_equate(isl_map_copy(alike), isl_dim_in, depth, isl_dim_out, depth);
    isl_map *pairs =
        isl_map_apply_range(isl_map_reverse(isl_map_copy(written)), isl_map_subtract(alike, same));
    isl_set *distances = distances_of(f, isl_map_apply_range(pairs, isl_map_copy(touched)));
    return !pool_test(f->pool, isl_set_is_subset(distances, apart));
}

static void find_independent(Finder *f)
{
    list_each (it, &f->model->statements) {
        bool is_independent = (*it)->stmt->kind == STMT_FOR;
        pool_renew(f->pool);
        list_each (footprint, &f->all->tensors)
            is_independent = is_independent && !is_carried(f, footprint, *it);
        if (is_independent)
            map_put(f->job, &f->all->independent, (*it)->stmt->loop.index, *it);
    }
}

static void find(Job *job, void *data)
{
    Finder *f = data;
    Model *model = model_new(job, f->kernel);
    *f = (Finder){job,
                  f->kernel,
                  f->is_thorough,
                  model,
                  model->pool,
                  exporter_new(model),
                  .all = job_array(job, Footprints, 1)};
    list_each (it, &model->statements) {
        list_each (read, &(*it)->reads)
            note_access(f, *read);
        if ((*it)->write)
            note_access(f, (*it)->write);
    }
    find_batch(f);
    list_each (footprint, &f->all->tensors) {
        pool_renew(f->pool);
        find_rereads(f, footprint);
        find_window(f, footprint);
    }
    if (f->is_thorough)
        find_independent(f);
    pool_release(f->pool);
}

static void free_job(void *job)
{
    job_free(job);
}

// The thorough search has a job of its own, so that running out of work there is not an error.
const Footprints *footprints_find(Job *job, const Kernel *kernel)
{
    Job *attempt = job_new();
    if (!attempt)
        job_out_of_memory(job);
    job_defer(job, free_job, attempt);
    Finder f = {.kernel = kernel, .is_thorough = true};
    if (job_run(attempt, find, &f) != STATUS_OK) {
        f.is_thorough = false;
        find(job, &f);
    }
    return f.all;
}
