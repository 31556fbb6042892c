// A job is one piece of compiler work: its memory, its messages and its way out.
//
// Everything allocated from a job lives until job_free. Allocation never returns NULL, and a
// fatal diagnostic never returns: both unwind to the job_run that is under way. Code that runs in
// a job therefore holds no other resource across such a call, unless job_defer owns it.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef enum {
    STATUS_OK,
    STATUS_BAD_SPEC,     // the kernel or its schedule
    STATUS_BAD_ARGUMENT, // a tensor, a size, a file or an option
    STATUS_NO_MEMORY,
    STATUS_DEVICE,   // a device, a driver or a compiler is missing or failed
    STATUS_INTERNAL, // our own bug
} Status;

typedef struct Job Job;

// Returns NULL when memory is short.
Job *job_new(void);
void job_free(Job *job);
// A job whose failure and messages are its own, and which `parent` frees.
Job *job_new_child(Job *parent);
// Makes a job that is not running as good as new. It keeps some memory, so that small work done
// in it again and again allocates nothing.
void job_reset(Job *job);
void job_empty(Job *job); // the same, keeping none
// For a job that will soon be freed, and meanwhile takes megabytes. Faults on small pages would be
// a third of the time that it takes to generate code.
void job_take_huge_pages(Job *job);

// Calls `work`, and returns STATUS_OK or what the job was abandoned with. Calls may nest.
Status job_run(Job *job, void (*work)(Job *job, void *data), void *data);
_Noreturn void job_abandon(Job *job, Status status);
_Noreturn void job_out_of_memory(Job *job);
// Takes on the outcome of work that was done in another job.
void job_forward(Job *job, const char *messages, Status status);

// Calls `release` when the job is freed, latest first; at once if there is no memory to note it.
void job_defer(Job *job, void (*release)(void *resource), void *resource);

// Zeroed memory for `count` items, aligned for any type.
void *job_alloc(Job *job, size_t count, size_t item_bytes) __attribute__((returns_nonnull));
void *job_copy(Job *job, const void *bytes, size_t byte_count) __attribute__((returns_nonnull));
char *job_format(Job *job, const char *format, ...) PRINTF_LIKE(2) __attribute__((returns_nonnull));

#define job_array(job, T, count) ((T *)job_alloc(job, count, sizeof(T)))
#define job_make(job, T, ...) ((T *)job_copy(job, &(T){__VA_ARGS__}, sizeof(T)))

#define JOB_NO_MEMORY_MESSAGE "error: out of host memory [no-memory]\n"

// Every diagnostic so far, ready to print. Never NULL.
const char *job_messages(const Job *job);
void job_add_message(Job *job, const char *text);
