// An isl context that belongs to a job, and the objects made in it.
//
// A job can be abandoned at any allocation, so no isl object may be held across one unless the
// pool owns it. Hand each result to pool_keep, and pass a copy where isl takes an argument:
//
//     isl_set *both = pool_keep(pool, isl_set_intersect(isl_set_copy(a), isl_set_copy(b)));
//
// isl passes a failure on as NULL, so only the end of a chain of calls needs keeping.

#pragma once

#include <isl/aff.h>
#include <isl/ctx.h>
#include <isl/id.h>
#include <isl/map.h>
#include <isl/mat.h>
#include <isl/point.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <isl/val.h>

#include "analysis/watchdog.h"
#include "base/diag.h"
#include "base/list.h"

typedef struct {
    void *object;
    void (*release)(void *object);
} Kept;

// For one thread at a time, like its job.
typedef struct {
    Job *job;
    isl_ctx *ctx;
    Loc place; // where running out of work is reported
    LIST(Kept) kept;
    Watchdog watchdog;
} Pool;

Pool *pool_new(Job *job, Loc place);

// Frees the context and its objects now, rather than with the job.
void pool_release(Pool *pool);

// Starts a new allowance of work. One that runs out abandons the job with `too-complex`.
void pool_renew(Pool *pool);
void pool_charge(Pool *pool, long operations); // for work that isl does not count
// Also bounds the processor time of this thread, from now until the pool is released.
void pool_limit_time(Pool *pool);
_Noreturn void pool_give_up(Pool *pool);

// These abandon the job if isl failed, and otherwise return what they were given.
bool pool_test(Pool *pool, isl_bool answer);
int pool_size(Pool *pool, isl_size size);
void *pool_keep_any(Pool *pool, void *object, void (*release)(void *object));

// clang-format off
#define POOL_TYPES(X)                                                                              \
    X(aff) X(basic_map) X(basic_set) X(basic_set_list) X(id) X(map) X(mat) X(multi_aff)            \
    X(multi_id) X(multi_pw_aff) X(point) X(pw_aff) X(pw_multi_aff) X(set) X(space) X(union_map)    \
    X(union_set) X(val)
// clang-format on

#define X(type) void pool_free_##type(void *object);
POOL_TYPES(X)
#undef X

#define POOL_CASE(type) , isl_##type * : pool_free_##type
#define pool_keep(pool, object)                                                                    \
    ((__typeof__(object))pool_keep_any(pool, object, _Generic((object)POOL_TYPES(POOL_CASE))))
