// The work has a job of its own, since other threads may be using the owner's.

#include "base/lazy.h"

#include <pthread.h>

struct Lazy {
    LazyFunction *work;
    const void *input, *result;
    pthread_mutex_t lock;
    Job *job; // that holds the result; NULL until there is one
};

static void free_lazy(void *resource)
{
    Lazy *lazy = resource;
    job_free(lazy->job);
    pthread_mutex_destroy(&lazy->lock);
}

Lazy *lazy_new(Job *job, LazyFunction *work, const void *input)
{
    Lazy *lazy = job_make(job, Lazy, .work = work, .input = input);
    pthread_mutex_init(&lazy->lock, NULL);
    job_defer(job, free_lazy, lazy);
    return lazy;
}

static void work_out(Job *job, void *data)
{
    Lazy *lazy = data;
    lazy->result = lazy->work(job, lazy->input);
}

static void free_attempt(void *attempt)
{
    job_free(attempt);
}

const void *lazy_get(Job *job, Lazy *lazy)
{
    pthread_mutex_lock(&lazy->lock);
    Job *attempt = lazy->job ? NULL : job_new();
    Status status = attempt ? job_run(attempt, work_out, lazy) : STATUS_NO_MEMORY;
    if (status == STATUS_OK)
        lazy->job = attempt;
    bool is_known = lazy->job;
    pthread_mutex_unlock(&lazy->lock);
    if (is_known)
        return lazy->result;
    if (!attempt)
        job_out_of_memory(job);
    job_defer(job, free_attempt, attempt);
    job_forward(job, job_messages(attempt), status);
    return NULL;
}
