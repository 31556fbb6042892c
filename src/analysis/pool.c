// Owns isl's objects on a job's behalf, and turns isl's failures into diagnostics.

#include "analysis/pool.h"

#include <isl/options.h>

// isl counts allocations and pivots, so that a refusal does not depend on the machine.
enum { MAX_OPERATIONS = 20 * 1000 * 1000, MAX_SECONDS = 4 };

#define X(type)                                                                                    \
    void pool_free_##type(void *object)                                                            \
    {                                                                                              \
        isl_##type##_free(object);                                                                 \
    }
POOL_TYPES(X)
#undef X

void pool_release(Pool *pool)
{
    watchdog_stop(&pool->watchdog);
    list_each (kept, &pool->kept)
        kept->release(kept->object);
    pool->kept.count = 0;
    isl_ctx_free(pool->ctx);
    pool->ctx = NULL;
}

static void release_with_job(void *pool)
{
    pool_release(pool);
}

// There is always room for one more object, so that none is lost when the list cannot grow.
static void make_room(Pool *pool)
{
    pool->kept.items = list_reserve(pool->job, pool->kept.items, pool->kept.count,
                                    &pool->kept.capacity, sizeof(Kept));
}

static _Noreturn void report_failure(Pool *pool)
{
    enum isl_error error = pool->ctx ? isl_ctx_last_error(pool->ctx) : isl_error_alloc;
    if (error == isl_error_alloc)
        job_out_of_memory(pool->job);

    // A later error can hide that the allowance is spent, but then nothing can be allocated.
    const char *message = isl_ctx_last_error_msg(pool->ctx);
    isl_val *probe = isl_val_zero(pool->ctx);
    bool is_spent = !probe;
    isl_val_free(probe);
    if (is_spent)
        pool_give_up(pool);
    diag_bug(pool->job, "isl failed: %s", message ? message : "no reason given");
}

Pool *pool_new(Job *job, Loc place)
{
    Pool *pool = job_make(job, Pool, .job = job, .place = place);
    make_room(pool);
    job_defer(job, release_with_job, pool);
    pool->ctx = isl_ctx_alloc();
    if (!pool->ctx)
        report_failure(pool);
    isl_options_set_on_error(pool->ctx, ISL_ON_ERROR_CONTINUE);
    pool_renew(pool);
    return pool;
}

void pool_renew(Pool *pool)
{
    isl_ctx_reset_error(pool->ctx);
    isl_ctx_reset_operations(pool->ctx);
    isl_ctx_set_max_operations(pool->ctx, MAX_OPERATIONS);
}

void pool_charge(Pool *pool, long operations)
{
    long allowance = (long)isl_ctx_get_max_operations(pool->ctx) - operations;
    if (allowance <= 0) // which to isl would mean no limit
        pool_give_up(pool);
    isl_ctx_set_max_operations(pool->ctx, (unsigned long)allowance);
}

void pool_limit_time(Pool *pool)
{
    watchdog_start(&pool->watchdog, pool->ctx, MAX_SECONDS);
}

void pool_give_up(Pool *pool)
{
    diag_error(pool->job, pool->place, "too-complex",
               "the analysis reached its limit on work here");
    diag_help(pool->job, "simplify the subscripts and conditions, or split the kernel in two");
    job_abandon(pool->job, STATUS_BAD_SPEC);
}

bool pool_test(Pool *pool, isl_bool answer)
{
    // An answer that was reached past the limit is not to be trusted.
    enum isl_error error = isl_ctx_last_error(pool->ctx);
    if (answer == isl_bool_error || error == isl_error_quota || error == isl_error_abort)
        report_failure(pool);
    return answer == isl_bool_true;
}

int pool_size(Pool *pool, isl_size size)
{
    if (size == isl_size_error)
        report_failure(pool);
    return size;
}

void *pool_keep_any(Pool *pool, void *object, void (*release)(void *object))
{
    if (!object)
        report_failure(pool);
    pool->kept.items[pool->kept.count++] = (Kept){object, release};
    make_room(pool);
    return object;
}
