// A thread that looks at another's processor time once a second.

#include "analysis/watchdog.h"

#include <math.h>

static double seconds_on(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? (double)now.tv_sec + (double)now.tv_nsec * 1e-9
                                           : INFINITY;
}

static void *watch(void *data)
{
    Watchdog *watchdog = data;
    pthread_mutex_lock(&watchdog->lock);
    while (!watchdog->is_stopping && seconds_on(watchdog->clock) < watchdog->deadline_seconds) {
        struct timespec wake;
        clock_gettime(CLOCK_REALTIME, &wake);
        wake.tv_sec++;
        pthread_cond_timedwait(&watchdog->stop, &watchdog->lock, &wake);
    }
    if (!watchdog->is_stopping)
        isl_ctx_abort(watchdog->ctx);
    pthread_mutex_unlock(&watchdog->lock);
    return NULL;
}

void watchdog_start(Watchdog *watchdog, isl_ctx *ctx, double seconds)
{
    *watchdog =
        (Watchdog){.ctx = ctx, .lock = PTHREAD_MUTEX_INITIALIZER, .stop = PTHREAD_COND_INITIALIZER};
    pthread_getcpuclockid(pthread_self(), &watchdog->clock);
    watchdog->deadline_seconds = seconds_on(watchdog->clock) + seconds;
    if (pthread_create(&watchdog->thread, NULL, watch, watchdog) != 0)
        watchdog->ctx = NULL;
}

void watchdog_stop(Watchdog *watchdog)
{
    if (!watchdog->ctx)
        return;
    pthread_mutex_lock(&watchdog->lock);
    watchdog->is_stopping = true;
    pthread_cond_signal(&watchdog->stop);
    pthread_mutex_unlock(&watchdog->lock);
    pthread_join(watchdog->thread, NULL);
    watchdog->ctx = NULL;
}
