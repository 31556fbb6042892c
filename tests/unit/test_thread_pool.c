// The pool runs each block once, for any caller.

#include "scratch.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "device/thread_pool.h"

enum { THREADS = 4, MAX_BLOCKS = 1000, LARGE_BYTES = 12 << 20, SECONDS_TO_HANG = 120 };

static void count_blocks(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    atomic_int *visits = arguments[0];
    for (int64_t block = first; block < end; block++)
        visits[block] += block < count ? 1 : 2;
}

// Returns NULL if a block was not run exactly once.
static void *launch_many(void *pool)
{
    for (int count = 1; count < MAX_BLOCKS; count += 1 + count / 64) {
        atomic_int visits[MAX_BLOCKS] = {0};
        thread_pool_run(pool, count_blocks, (void *[]){visits}, count, count % 5 ? 0 : LARGE_BYTES);
        for (int block = 0; block < MAX_BLOCKS; block++)
            if (visits[block] != (block < count))
                return NULL;
    }
    return pool;
}

static void expect_thread_to_succeed(pthread_t thread)
{
    void *result = NULL;
    pthread_join(thread, &result);
    assert_non_null(result);
}

static void callers_share_a_pool(void **pool)
{
    pthread_t callers[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, launch_many, *pool), 0);
    for (int i = 0; i < THREADS; i++)
        expect_thread_to_succeed(callers[i]);
}

// Each block waits for all the others to start.
static void meet(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    atomic_int *arrivals = arguments[0];
    *arrivals += (int)(end - first);
    while (*arrivals < count)
        sched_yield();
}

static void sleeping_workers_wake_and_run_side_by_side(void **pool)
{
    for (int round = 0; round < 3; round++) {
        atomic_int arrivals = 0;
        thread_pool_run(*pool, meet, (void *[]){&arrivals}, THREADS, 0);
        assert_int_equal(arrivals, THREADS);
        usleep(10000);
    }
}

static void use_large_array(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    volatile char array[LARGE_BYTES];
    for (int i = 0; i < LARGE_BYTES; i += 1024)
        array[i] = 1;
    count_blocks(arguments, first, end * array[0], count);
}

static void blocks_may_need_more_stack_than_the_caller_has(void **pool)
{
    atomic_int visits[1] = {0};
    assert_true(thread_pool_run(*pool, use_large_array, (void *[]){visits}, 1, LARGE_BYTES));
    assert_int_equal(visits[0], 1);
}

static void hold_until_told(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    (void)first, (void)end, (void)count;
    atomic_int *holders = arguments[0];
    for (++*holders; *holders > 0;)
        usleep(100);
}

typedef struct {
    ThreadPool *pool;
    atomic_int holders;
} Hold;

static void *launch_held(void *data)
{
    Hold *hold = data;
    thread_pool_run(hold->pool, hold_until_told, (void *[]){&hold->holders}, THREADS, 0);
    return hold;
}

static void a_child_forked_during_a_launch_has_workers_of_its_own(void **pool)
{
    Hold hold = {.pool = *pool};
    pthread_t caller;
    assert_int_equal(pthread_create(&caller, NULL, launch_held, &hold), 0);
    while (hold.holders < THREADS)
        usleep(100);
    if (fork() == 0) {
        alarm(SECONDS_TO_HANG);
        atomic_int arrivals = 0;
        thread_pool_run(*pool, meet, (void *[]){&arrivals}, THREADS, 0);
        bool is_right = launch_many(*pool);
        thread_pool_free(*pool);
        _exit(!is_right);
    }
    expect_child_to_succeed();
    hold.holders = 0;
    expect_thread_to_succeed(caller);
}

static void the_affinity_mask_counts_the_processors(void **pool)
{
    (void)pool;
    cpu_set_t before, one = {0};
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(thread_pool_processors(), 1);
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(thread_pool_processors(), CPU_COUNT(&before));
}

static int start(void **pool)
{
    alarm(SECONDS_TO_HANG);
    *pool = thread_pool_new(THREADS);
    return !*pool;
}

static int stop(void **pool)
{
    thread_pool_free(*pool);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_share_a_pool),
        cmocka_unit_test(sleeping_workers_wake_and_run_side_by_side),
        cmocka_unit_test(blocks_may_need_more_stack_than_the_caller_has),
        cmocka_unit_test(a_child_forked_during_a_launch_has_workers_of_its_own),
        cmocka_unit_test(the_affinity_mask_counts_the_processors),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
