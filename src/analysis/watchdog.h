// Stops an isl context once the thread that uses it has spent too much processor time. isl's count
// of operations misses the growth of its numbers, which can make each one thousands of times
// slower.

#pragma once

#include <isl/ctx.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

// A zeroed one is stopped.
typedef struct {
    isl_ctx *ctx; // NULL unless it is running
    clockid_t clock;
    double deadline_seconds;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stop;
    bool is_stopping;
} Watchdog;

// Watches the calling thread. Does nothing if the system has no thread to spare.
void watchdog_start(Watchdog *watchdog, isl_ctx *ctx, double seconds);
void watchdog_stop(Watchdog *watchdog);
