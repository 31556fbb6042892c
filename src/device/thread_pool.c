// One launch at a time owns the workers. It publishes a task and starts on it at once; workers
// that arrive in time take blocks from it too, so a short launch never waits for one to wake.
//
// A task is cut into a stretch for each thread, so that from launch to launch the same blocks meet
// the same cache. A thread that has finished its own helps with the others, from the first on.
//
// There is no mutex, since a fork could leave one locked for ever.

#include "device/thread_pool.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FRAME_BYTES = 32 << 10, // for a block's scalars and spills, and what it calls
    SMALL_LOCAL_BYTES = 4 << 10,
    WORKER_STACK_BYTES = 2 * POOL_MAX_LOCAL_BYTES,
    SPINS = 2000, // some tens of microseconds: enough to bridge the gap between two launches
    SHARES_PER_THREAD = 4,
    MAX_STRETCHES = 64,
    MASK_SETS = 8192 / CPU_SETSIZE, // room for as many processors as Linux has
};

// A counter that threads can wait on.
typedef struct {
    atomic_uint count, sleepers;
} Signal;

typedef struct {
    _Alignas(64) _Atomic int64_t next; // the first block that no thread has taken
    int64_t end;
} Stretch;

typedef struct {
    BlockFunction *function;
    void *const *arguments;
    int64_t count;
    int threads, stretch_count;
    Stretch *stretches;
} Task;

struct ThreadPool {
    _Atomic pid_t owner; // the process whose launch owns the workers, or 0
    Signal released;

    _Atomic(Task *) task;
    Signal published;
    atomic_int visitors; // workers that may be looking at the task
    Signal deserted;
    atomic_bool is_closing;

    pid_t home;             // the process in which the workers live
    _Atomic pid_t *process; // this one, in a page that a fork zeroes; or NULL
    int processors, worker_count;
    atomic_int numbered;          // workers, from 1; the caller is 0
    cpu_set_t allowed[MASK_SETS]; // the mask that the workers inherited
    int avoided;                  // the processor that they are kept off, or -1
    pthread_t workers[];
};

static void spin_once(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void signal_await(Signal *signal, unsigned seen)
{
    for (int i = 0; i < SPINS && signal->count == seen; i++)
        spin_once();
    while (signal->count == seen) {
        signal->sleepers++;
        syscall(SYS_futex, &signal->count, FUTEX_WAIT_PRIVATE, seen, NULL);
        signal->sleepers--;
    }
}

static void signal_raise(Signal *signal, int wake_count)
{
    signal->count++;
    if (signal->sleepers)
        syscall(SYS_futex, &signal->count, FUTEX_WAKE_PRIVATE, wake_count);
}

static void cut_task(Task *task)
{
    int64_t least = task->count / task->stretch_count, longer = task->count % task->stretch_count;
    for (int64_t n = 0, first = 0; n < task->stretch_count; first = task->stretches[n++].end) {
        atomic_init(&task->stretches[n].next, first);
        task->stretches[n].end = first + least + (n < longer);
    }
}

// Shares shrink as a stretch drains: few hand-outs at first, and an even finish.
static bool take_share(const Task *task, Stretch *stretch)
{
    int64_t first = stretch->next, end,
            parts = SHARES_PER_THREAD * task->threads / task->stretch_count;
    do {
        if (first == stretch->end)
            return false;
        end = first + 1 + (stretch->end - first - 1) / parts;
    } while (!atomic_compare_exchange_weak(&stretch->next, &first, end));
    task->function(task->arguments, first, end, task->count);
    return true;
}

static bool run_share(const Task *task, int thread)
{
    bool has_run = take_share(task, &task->stretches[thread % task->stretch_count]);
    for (int n = 0; n < task->stretch_count && !has_run; n++)
        has_run = take_share(task, &task->stretches[n]);
    return has_run;
}

static bool is_handed_out(const Task *task)
{
    for (int n = 0; n < task->stretch_count; n++)
        if (task->stretches[n].next != task->stretches[n].end)
            return false;
    return true;
}

static void *run_worker(void *data)
{
    ThreadPool *pool = data;
    int number = ++pool->numbered;
    fesetmode(FE_DFL_MODE);
    for (;;) {
        unsigned seen = pool->published.count;
        if (pool->is_closing)
            return NULL;
        pool->visitors++;
        Task *task = pool->task;
        while (task && run_share(task, number))
            continue;
        if (--pool->visitors == 0)
            signal_raise(&pool->deserted, 1);
        signal_await(&pool->published, seen);
    }
}

// Workers block every signal, so that the host's handlers run on the host's threads.
static void start_workers(ThreadPool *pool, int wanted)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool->worker_count < wanted &&
           pthread_create(&pool->workers[pool->worker_count], &attributes, run_worker, pool) == 0)
        pool->worker_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    sched_getaffinity(0, sizeof pool->allowed, pool->allowed);
    pool->avoided = -1;
}

// A virtual machine's idle processors can look busy to Linux, which then wakes a worker on its
// caller's processor, where it waits until the launch is over.
static void keep_workers_off(ThreadPool *pool, int processor)
{
    if (processor == pool->avoided)
        return;
    cpu_set_t others[MASK_SETS];
    memcpy(others, pool->allowed, sizeof others);
    CPU_CLR_S(processor, sizeof others, others);
    for (int i = 0; i < pool->worker_count; i++)
        pthread_setaffinity_np(pool->workers[i], sizeof others, others);
    pool->avoided = processor;
}

// getpid is a system call, which would add a tenth to a launch of a few microseconds.
static pid_t this_process(const ThreadPool *pool)
{
    if (pool->process && !*pool->process)
        *pool->process = getpid();
    return pool->process ? *pool->process : getpid();
}

static void *map_page_wiped_by_fork(void)
{
    void *page =
        mmap(NULL, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (madvise(page, sizeof(pid_t), MADV_WIPEONFORK) == 0)
        return page;
    munmap(page, sizeof(pid_t));
    return NULL;
}

// In the child of a fork, the parent's launch and workers are gone.
static bool try_to_own(ThreadPool *pool, pid_t process)
{
    pid_t owner = pool->owner;
    if (owner == process || !atomic_compare_exchange_strong(&pool->owner, &owner, process))
        return false;
    if (pool->home != process) {
        pool->home = process;
        pool->worker_count = 0;
        pool->numbered = 0;
        pool->visitors = 0;
        pool->task = NULL;
        pool->published.sleepers = 0;
    }
    return true;
}

static bool run_with_workers(ThreadPool *pool, Task *task, bool takes_part)
{
    int helpers = task->threads > 1 ? task->threads - 1 : 1;
    if (pool->worker_count < helpers)
        start_workers(pool, helpers);
    if (pool->worker_count == 0 && !takes_part)
        return false;

    if (takes_part && (pool->published.sleepers || pool->avoided < 0))
        keep_workers_off(pool, sched_getcpu());
    pool->task = task;
    signal_raise(&pool->published, helpers);
    while (takes_part && run_share(task, 0))
        continue;
    for (;;) {
        unsigned seen = pool->deserted.count;
        if (is_handed_out(task)) {
            pool->task = NULL;
            if (pool->visitors == 0)
                return true;
        }
        signal_await(&pool->deserted, seen);
    }
}

static bool has_stack_for(size_t local_bytes)
{
    // Finding the main thread's stack means reading /proc, so each thread asks once.
    static _Thread_local void *bottom;
    static _Thread_local size_t size;
    if (local_bytes <= SMALL_LOCAL_BYTES)
        return true;
    pthread_attr_t attributes;
    if (!bottom && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    uintptr_t room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)bottom;
    return room < size && room > 2 * local_bytes + FRAME_BYTES; // a coroutine's is elsewhere
}

bool thread_pool_run(ThreadPool *pool, BlockFunction *function, void *const *arguments,
                     int64_t count, size_t local_bytes)
{
    bool takes_part = has_stack_for(local_bytes);
    if (takes_part && (count == 1 || pool->processors == 1)) {
        function(arguments, 0, count, count);
        return true;
    }

    Stretch stretches[MAX_STRETCHES];
    int threads = count < 1 ? 1 : count < pool->processors ? (int)count : pool->processors;
    Task task = {
        function, arguments, count, threads, threads < MAX_STRETCHES ? threads : MAX_STRETCHES,
        stretches};
    cut_task(&task);
    pid_t process = this_process(pool);
    for (;;) {
        unsigned seen = pool->released.count;
        if (try_to_own(pool, process))
            break;
        if (!takes_part)
            signal_await(&pool->released, seen);
        else if (!run_share(&task, 0))
            return true;
    }
    bool has_run = run_with_workers(pool, &task, takes_part);
    pool->owner = 0;
    signal_raise(&pool->released, INT_MAX);
    return has_run;
}

int thread_pool_processors(void)
{
    cpu_set_t mask[MASK_SETS];
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

ThreadPool *thread_pool_new(int processors)
{
    ThreadPool *pool = calloc(1, sizeof *pool + (size_t)processors * sizeof(pthread_t));
    if (!pool)
        return NULL;
    pool->processors = processors;
    pool->process = map_page_wiped_by_fork();
    return pool;
}

void thread_pool_free(ThreadPool *pool)
{
    if (pool && pool->home == getpid()) {
        pool->is_closing = true;
        signal_raise(&pool->published, INT_MAX);
        for (int i = 0; i < pool->worker_count; i++)
            pthread_join(pool->workers[i], NULL);
    }
    if (pool && pool->process)
        munmap((void *)pool->process, sizeof(pid_t));
    free(pool);
}
