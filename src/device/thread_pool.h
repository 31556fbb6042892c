// The threads that run a launch's blocks on the cpu, beside the thread that asks.
//
// Any number of threads may use one pool at once, and so may the child of a fork.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ThreadPool ThreadPool;

// Runs blocks first..end of count. See emit_source.
typedef void BlockFunction(void *const *arguments, int64_t first, int64_t end, int64_t count);

enum { POOL_MAX_LOCAL_BYTES = 16 << 20 };

// The processors that the calling thread may run on.
int thread_pool_processors(void);

// Threads start when they are first needed. Returns NULL when memory is short.
ThreadPool *thread_pool_new(int processors);
void thread_pool_free(ThreadPool *pool);

// Returns when all blocks have run, each once, with `local_bytes` of stack for its arrays. Fails
// only if the caller's stack is too small and no thread can be started.
bool thread_pool_run(ThreadPool *pool, BlockFunction *function, void *const *arguments,
                     int64_t count, size_t local_bytes);
