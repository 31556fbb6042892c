// Finds the batch, folds storage by the distances between elements that are alive together, and
// proves loops independent in that folded storage.

#include "analysis/footprint.h"

#include "analysis/export.h"
#include "analysis/fold.h"
#include "analysis/interval.h"
#include "analysis/part_index.h"

typedef struct {
    Job *job;
    const Kernel *kernel;
    bool is_thorough; // else every element counts as alive throughout, and no loop is examined
    const Model *model;
    Pool *pool;
    Exporter *exporter;
    Footprints *all;
    Map accesses;  // a Tensor to its ModelAccesses
    Map conflicts; // a Tensor that is written and read, to the distances that its window must keep
                   // apart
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
    return fold_both_ways(f->pool, pool_keep(f->pool, isl_set_union(isl_set_copy(forth), zero)));
}

// Room for every value that a subscript which is not quasi-affine could take.
static const Expr *whole_extent(const Finder *f, const Footprint *footprint, int dimension)
{
    Job *job = f->job;
    Interval all = {0};
    list_each (it, accesses_to(f, footprint)) {
        const Expr *access = (*it)->expr;
        Stmts fors = {0};
        if (!(*it)->is_write)
            continue;
        list_each (loop, &(*it)->statement->loops)
            list_push(job, &fors, job_make(job, Stmt, STMT_FOR, .loop = *loop));
        Interval own = interval_of(job, access->args.items[dimension], &fors);
        if (!own.low || !own.high)
            diag_fail(job, access->loc, "unbounded-storage",
                      "no bound on this subscript follows from the sizes, so '%s' cannot be stored",
                      access->tensor->name);
        own.high = index_plus(job, own.high, access->is_view ? access->type.lanes - 1 : 0);
        all = all.low ? interval_hull(job, all, own) : own;
    }
    return index_plus(job, index_minus(job, all.high, all.low), 1);
}

// The mask of the dimensions whose windows come before this one's.
static unsigned after(const Footprint *footprint, int dimension)
{
    return (1U << footprint->tensor->rank) - (2U << dimension);
}

static const Expr *window_along(const Finder *f, const Footprint *footprint, isl_set *conflicts,
                                int dimension)
{
    isl_set *distances = fold_distances(f->pool, conflicts, dimension, after(footprint, dimension));
    if (pool_test(f->pool, isl_set_is_bounded(distances)))
        return export_span(f->exporter, distances, 0, f->model->context).end;
    return whole_extent(f, footprint, dimension);
}

static bool reads_only_its_own(const Finder *f, const Footprint *footprint, isl_map *writes,
                               isl_map *reads)
{
    list_each (it, accesses_to(f, footprint))
        if ((*it)->is_write && !(*it)->is_exact)
            return false;
    isl_set *read = isl_set_intersect_params(isl_map_domain(isl_map_copy(reads)),
                                             isl_set_copy(f->model->context));
    isl_set *foreign = isl_set_subtract(read, isl_map_domain(isl_map_copy(writes)));
    return pool_test(f->pool, isl_set_is_empty(pool_keep(f->pool, foreign)));
}

// From the last dimension to the first, so that a step's values overwrite those of the step before
// where they can.
static void fit_window(const Finder *f, Footprint *footprint)
{
    isl_set *conflicts = map_get(&f->conflicts, footprint->tensor);
    footprint->is_register = footprint->has_window;
    for (int d = footprint->tensor->rank - 1; d >= 0 && footprint->has_window; d--) {
        int64_t length;
        footprint->window[d] =
            conflicts ? window_along(f, footprint, conflicts, d) : expr_index(f->job, 1);
        footprint->is_register &= expr_match_int(footprint->window[d], &length) && length == 1;
    }
}

static void find_window(Finder *f, Footprint *footprint)
{
    isl_map *writes = find_times(f, footprint, true), *reads = find_times(f, footprint, false);
    footprint->has_window = footprint->tensor->role == TENSOR_RECURRENCE;
    if (writes && reads && (footprint->has_window || f->is_thorough)) {
        footprint->has_window =
            footprint->has_window || reads_only_its_own(f, footprint, writes, reads);
        map_put(f->job, &f->conflicts, footprint->tensor, find_conflicts(f, writes, reads));
    }
    fit_window(f, footprint);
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

// From what one iteration of a loop writes to what another touches. NULL if nothing is written, or
// nothing is ever read.
static isl_set *find_carried(const Finder *f, const Footprint *footprint,
                             const ModelStatement *loop)
{
    isl_map *written =
        map_get(&f->conflicts, footprint->tensor) ? find_touched(f, footprint, loop, true) : NULL;
    if (!written)
        return NULL;
    isl_map *touched = find_touched(f, footprint, loop, false);
    int depth = loop->loops.count;
    isl_map *alike =
        isl_map_universe(isl_space_map_from_set(isl_space_domain(isl_map_get_space(written))));
    for (int n = 0; n < depth; n++)
        alike = isl_map_equate(alike, isl_dim_in, n, isl_dim_out, n);
    isl_map *same = isl_map_equate(isl_map_copy(alike), isl_dim_in, depth, isl_dim_out, depth);
    isl_map *pairs =
        isl_map_apply_range(isl_map_reverse(isl_map_copy(written)), isl_map_subtract(alike, same));
    return distances_of(f, isl_map_apply_range(pairs, isl_map_copy(touched)));
}

static bool is_empty(const Finder *f, isl_set *set)
{
    return pool_test(f->pool, isl_set_is_empty(set));
}

static bool shares_element(const Finder *f, const Footprint *footprint, isl_set *carried)
{
    return !is_empty(f, fold_with_zeros(f->pool, carried, (1U << footprint->tensor->rank) - 1));
}

// Two elements have different places if, along some dimension, they differ by as much as two that
// its window tells apart.
static bool may_share_place(const Finder *f, const Footprint *footprint, isl_set *carried)
{
    unsigned rank = (unsigned)footprint->tensor->rank;
    isl_set *conflicts = map_get(&f->conflicts, footprint->tensor);
    for (unsigned d = rank; d-- > 0;) {
        isl_set *along = fold_distances(f->pool, conflicts, (int)d, after(footprint, (int)d));
        along = isl_set_insert_dims(isl_set_copy(along), isl_dim_set, 0, d);
        along = isl_set_add_dims(along, isl_dim_set, rank - d - 1);
        along = pool_keep(f->pool, isl_set_reset_space(along, isl_set_get_space(conflicts)));
        isl_set *none = fold_with_zeros(f->pool, along, 1U << d);
        isl_set *apart = isl_set_subtract(isl_set_copy(along), isl_set_copy(none));
        carried = pool_keep(f->pool, isl_set_subtract(isl_set_copy(carried), apart));
    }
    return !is_empty(f, carried);
}

// `in_windows` also counts what only shares a place.
static bool is_independent(const Finder *f, const ModelStatement *loop, bool in_windows)
{
    pool_renew(f->pool);
    list_each (footprint, &f->all->tensors) {
        isl_set *carried = find_carried(f, footprint, loop);
        bool is_folded = in_windows && footprint->has_window && !footprint->is_register;
        if (carried && (is_folded ? may_share_place : shares_element)(f, footprint, carried))
            return false;
    }
    return true;
}

// A window that grows with the sizes is often one place short of a whole row, which would chain the
// row's iterations together for no gain.
static void widen_windows(Finder *f, const ModelStatement *loop)
{
    list_each (footprint, &f->all->tensors) {
        isl_set *carried = footprint->has_window ? find_carried(f, footprint, loop) : NULL;
        if (!carried)
            continue;
        for (int d = 0; d < footprint->tensor->rank; d++)
            if (footprint->window[d]->kind == EXPR_CONSTANT)
                carried = fold_with_zeros(f->pool, carried, 1U << d);
        isl_set *both = isl_set_copy(fold_both_ways(f->pool, carried));
        both = isl_set_union(both, isl_set_copy(map_get(&f->conflicts, footprint->tensor)));
        map_put(f->job, &f->conflicts, footprint->tensor,
                pool_keep(f->pool, isl_set_coalesce(both)));
        fit_window(f, footprint);
    }
}

static void find_independent(Finder *f)
{
    list_each (it, &f->model->statements) {
        bool is_innermost =
            (*it)->stmt->kind == STMT_FOR && (*it)->loops.count >= f->all->batch.count;
        list_each (inner, &(*it)->stmt->body)
            is_innermost &= (*inner)->kind != STMT_FOR;
        if (is_innermost && is_independent(f, *it, false))
            widen_windows(f, *it);
    }
    list_each (it, &f->model->statements)
        if ((*it)->stmt->kind == STMT_FOR && is_independent(f, *it, true))
            map_put(f->job, &f->all->independent, (*it)->stmt->loop.index, *it);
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
