// The arena, deferred releases and non-local exit behind a Job.

#include "base/job.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"

// Some tests make it 0. Every allocation then goes to calloc, where it can fail and has ends that a
// sanitizer sees.
#ifndef JOB_CHUNK_BYTES
#define JOB_CHUNK_BYTES (32 << 10)
#endif

enum { HUGE_PAGE_BYTES = 2 << 20 };

typedef struct Chunk {
    struct Chunk *next;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
} Chunk;

typedef struct Deferred {
    struct Deferred *next;
    void (*release)(void *resource);
    void *resource;
} Deferred;

struct Job {
    Chunk *chunks;
    bool wants_huge_pages;
    Deferred *deferred;
    jmp_buf *exit;
    Status status;
    bool is_out_of_memory;
    Text messages;
};

Job *job_new(void)
{
    Job *job = calloc(1, sizeof *job);
    if (job)
        job->messages = text_new(job);
    return job;
}

void job_reset(Job *job)
{
    bool is_unused = !job->chunks || (!job->chunks->used && !job->chunks->next);
    if (is_unused && !job->is_out_of_memory)
        return;
    for (Deferred *d = job->deferred; d; d = d->next)
        d->release(d->resource);
    Chunk *kept = NULL;
    for (Chunk *chunk = job->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        if (!kept && chunk->capacity == JOB_CHUNK_BYTES)
            kept = chunk;
        else
            free(chunk);
    }
    if (kept) {
        memset(kept->bytes, 0, kept->used);
        kept->used = 0;
        kept->next = NULL;
    }
    *job = (Job){.chunks = kept, .messages = text_new(job)};
}

void job_empty(Job *job)
{
    job_reset(job);
    free(job->chunks);
    job->chunks = NULL;
}

void job_free(Job *job)
{
    if (job)
        job_empty(job);
    free(job);
}

void job_take_huge_pages(Job *job)
{
    job->wants_huge_pages = true;
}

Status job_run(Job *job, void (*work)(Job *job, void *data), void *data)
{
    jmp_buf exit;
    jmp_buf *outer = job->exit;
    job->exit = &exit;
    if (setjmp(exit) == 0) {
        work(job, data);
        job->status = STATUS_OK;
    }
    job->exit = outer;
    return job->status;
}

void job_abandon(Job *job, Status status)
{
    job->status = status;
    longjmp(*job->exit, 1);
}

void job_out_of_memory(Job *job)
{
    job->is_out_of_memory = true;
    job_abandon(job, STATUS_NO_MEMORY);
}

void job_forward(Job *job, const char *messages, Status status)
{
    if (*messages)
        job_add_message(job, messages);
    if (status != STATUS_OK)
        job_abandon(job, status);
}

static Chunk *new_chunk(size_t capacity)
{
    Chunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (chunk)
        chunk->capacity = capacity;
    return chunk;
}

static Chunk *new_huge_chunk(void)
{
    Chunk *chunk = aligned_alloc(HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    if (!chunk)
        return NULL;
    madvise(chunk, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    memset(chunk, 0, HUGE_PAGE_BYTES);
    chunk->capacity = HUGE_PAGE_BYTES - sizeof *chunk;
    return chunk;
}

static void *try_alloc(Job *job, size_t bytes)
{
    if (JOB_CHUNK_BYTES > 0)
        bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    Chunk *chunk = job->chunks;
    if (!chunk || chunk->capacity - chunk->used < bytes) {
        bool is_large = bytes > JOB_CHUNK_BYTES / 4;
        bool is_huge = job->wants_huge_pages && !is_large;
        if (!(chunk = is_huge ? new_huge_chunk() : new_chunk(is_large ? bytes : JOB_CHUNK_BYTES)))
            return NULL;
        // A large block goes behind the current chunk, whose free space is still of use.
        Chunk **link = is_large && job->chunks ? &job->chunks->next : &job->chunks;
        chunk->next = *link;
        *link = chunk;
    }
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void *job_alloc(Job *job, size_t count, size_t item_bytes)
{
    size_t bytes;
    bool is_too_large = __builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX;
    void *memory = is_too_large ? NULL : try_alloc(job, bytes);
    if (!memory)
        job_out_of_memory(job);
    return memory;
}

void job_defer(Job *job, void (*release)(void *resource), void *resource)
{
    Deferred *deferred = try_alloc(job, sizeof *deferred);
    if (!deferred) {
        release(resource);
        job_out_of_memory(job);
    }
    *deferred = (Deferred){.next = job->deferred, .release = release, .resource = resource};
    job->deferred = deferred;
}

void *job_copy(Job *job, const void *bytes, size_t byte_count)
{
    void *copy = job_alloc(job, byte_count, 1);
    return byte_count ? memcpy(copy, bytes, byte_count) : copy;
}

char *job_format(Job *job, const char *format, ...)
{
    Text text = text_new(job);
    va_list args;
    va_start(args, format);
    text_vprintf(&text, format, args);
    va_end(args);
    return text.chars;
}

const char *job_messages(const Job *job)
{
    return job->is_out_of_memory ? JOB_NO_MEMORY_MESSAGE : text_string(&job->messages);
}

void job_add_message(Job *job, const char *text)
{
    text_append(&job->messages, text, strlen(text));
}

static void free_child(void *child)
{
    job_free(child);
}

Job *job_new_child(Job *parent)
{
    Job *child = job_new();
    if (!child)
        job_out_of_memory(parent);
    job_defer(parent, free_child, child);
    return child;
}
