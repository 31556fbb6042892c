// Decides when a command is sent, and by which thread.
//
// Handing work to another thread costs more than a short kernel does, so:
// - A command that is quick to send, such as a launch on a GPU, is sent by the thread that enqueues
//   it. The stream keeps the order, and a fence keeps it with the device's other queues.
// - Any other is sent by a thread that waits for the queue.
// - Each queue has a worker for when no thread waits. A flush rouses it. Otherwise it looks in once
//   a millisecond while the queue is in use, so that an enqueue need not wake it.

#include <sched.h>
#include <stdlib.h>
#include <utlist.h>

#include "icd/queue.h"

enum {
    DOZE_NS = 1000000,
    MIN_NAP_NS = 10000,
    NAP_FRACTION = 64,        // of the time waited so far, which is how late a poll may come
    HOST_SPIN_NS = 50000,     // about what sleeping and being woken cost
    DEVICE_SPIN_NS = 3000000, // past this, the shortest nap is a small part of the wait
    FENCE_INTERVAL = 64,      // so that a stream that is never idle is seen to advance
};

typedef struct Worker {
    cl_command_queue queue; // NULL once it is dismissed
    pthread_cond_t roused;
    bool is_asleep; // rather than dozing or at work
    bool is_urgent;
} Worker;

static void rouse(cl_command_queue queue, bool is_urgent)
{
    if (!queue->worker && !scheduler_start_worker(queue))
        return;
    Worker *worker = queue->worker;
    if (worker->is_asleep || (is_urgent && !worker->is_urgent))
        pthread_cond_signal(&worker->roused);
    worker->is_asleep = false;
    worker->is_urgent |= is_urgent;
}

// Finds a thread for whatever the queue has to do. The last to drive or to wait calls this again.
static void attend(cl_command_queue queue, bool is_urgent)
{
    if (queue->waiters)
        pthread_cond_broadcast(&queue->progress);
    else if (!queue->is_driven && (queue->ready || queue->in_flight))
        rouse(queue, is_urgent || queue->watched);
}

void scheduler_flush(cl_command_queue queue)
{
    if (queue->ready)
        attend(queue, true);
}

void scheduler_watch(cl_event event)
{
    if (!event->queue || event->is_watched || event_is_over(event))
        return;
    event->is_watched = true;
    event->queue->watched++;
    attend(event->queue, true);
}

// Dependences

static void meet(Command *command)
{
    if (--command->unmet == 0)
        DL_APPEND(command->event->queue->ready, command);
}

// Whether the device itself can make the command wait for an event in flight.
static bool can_follow(const Command *command, cl_event event)
{
    cl_command_queue queue = command->event->queue;
    return event->is_in_flight &&
           (event->queue == queue ||
            (event->queue->device == queue->device && event->ended && !command->is_on_host));
}

static bool is_met(const Link *link)
{
    if (link->event->status < 0 && link->passes_errors)
        link->command->error = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    return event_is_over(link->event) || can_follow(link->command, link->event);
}

static void release_followers(cl_event event)
{
    Link *link, *next, *followers = event->followers;
    event->followers = NULL;
    LL_FOREACH_SAFE (followers, link, next) {
        cl_command_queue queue = link->command->event->queue;
        if (!is_met(link)) {
            LL_PREPEND(event->followers, link);
            continue;
        }
        meet(link->command);
        if (queue != event->queue)
            scheduler_flush(queue);
    }
}

void scheduler_settle(cl_event event, cl_int status)
{
    event->is_in_flight = false;
    event_set_status(event, status);
    release_followers(event);
    cl_command_queue queue = event->queue;
    if (!queue) {
        pthread_cond_broadcast(&platform.user_event_set);
        return;
    }
    queue->watched -= event->is_watched;
    if (queue->last == event)
        queue->last = NULL;
    if (queue->barrier == event)
        queue->barrier = NULL;
    if (queue->waiters)
        pthread_cond_broadcast(&queue->progress);
}

// What the thread that drives a queue does without the lock

static bool uses_stream(const Command *command)
{
    return command->event->queue->stream && !command->is_on_host;
}

static cl_int prepare(const Command *command)
{
    cl_command_queue queue = command->event->queue;
    cl_int error = queue->context->gpu && queue->context->gpu->is_lost ? CL_OUT_OF_RESOURCES : 0;
    for (cl_uint i = 0; i < command->link_count && uses_stream(command) && !error; i++) {
        cl_event event = command->links[i].event;
        if (event->queue != queue && !event_is_over(event))
            error = BACKEND(queue->device, follow, queue->stream, event->ended);
    }
    for (cl_uint i = 0; i < command->use_count && !error; i++) {
        const Use *use = &command->uses[i];
        error = memory_acquire(use->memory, use->device, use->offset, use->bytes, use->access);
    }
    return error;
}

static cl_int send_to_stream(const Command *command)
{
    cl_event event = command->event;
    cl_command_queue queue = event->queue;
    bool is_timed = queue_is_profiled(queue);
    cl_int error = prepare(command);
    if (!error && is_timed && command->needs_fence)
        error = BACKEND(queue->device, new_fence, queue->stream, true, &event->started);
    if (!error && command->send)
        error = command->send(command->data, queue->device, queue->stream);
    if (!error && command->needs_fence)
        error = BACKEND(queue->device, new_fence, queue->stream, is_timed, &event->ended);
    return error;
}

static cl_int run_here(const Command *command)
{
    cl_event event = command->event;
    bool is_timed = queue_is_profiled(event->queue);
    event->times[TIME_STARTED] = event->times[TIME_SUBMITTED];
    cl_int error = prepare(command);
    if (!error && command->send)
        error = command->send(command->data, HOST, NULL);
    if (is_timed)
        event->times[TIME_ENDED] = platform_time();
    return error;
}

// The device's clock is matched to the host's only to within some microseconds. A duration is
// exact, so both ends move together.
static void read_fence_times(cl_event event)
{
    cl_device_id device = event->queue->device;
    cl_ulong start = BACKEND(device, fence_time, event->started);
    cl_ulong end = BACKEND(device, fence_time, event->ended), *times = event->times;
    times[TIME_STARTED] = start > times[TIME_SUBMITTED] ? start : times[TIME_SUBMITTED];
    times[TIME_ENDED] = times[TIME_STARTED] + (end > start ? end - start : 0);
}

// Resources go before the event is over, so that whoever waits for it finds them gone.
static void conclude(Command *command)
{
    if (!command->error && command->event->started)
        read_fence_times(command->event);
    if (!command->error && command->conclude)
        command->conclude(command->data);
    command_release_resources(command);
}

// Driving a queue

// The driver holds a reference to the queue, so the event's release destroys nothing else.
static void retire(Command *command)
{
    cl_event event = command->event;
    if (command->error && command->error != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        event->queue->failure = command->error;
    scheduler_settle(event, command->error);
    free(command);
    platform_unlock();
    object_release(event);
    platform_lock();
}

static void mark_sent(cl_command_queue queue, Command *command)
{
    bool was_oldest = queue->unsent == command;
    DL_DELETE2(queue->unsent, command, older, newer);
    if (was_oldest && queue->unsent && queue->unsent->follows_all)
        meet(queue->unsent);
}

static bool send_next(cl_command_queue queue, bool has_time)
{
    Command *command = queue->ready;
    if (!command || (command->is_slow && !has_time) || (command->needs_quiet && queue->in_flight))
        return false;
    cl_event event = command->event;
    bool will_fly = uses_stream(command);
    DL_DELETE(queue->ready, command);
    command->needs_fence |= ++queue->sent % FENCE_INTERVAL == 0;
    if (!command->error)
        event_set_status(event, will_fly ? CL_SUBMITTED : CL_RUNNING);
    queue->current = command;
    platform_unlock();

    if (queue_is_profiled(queue))
        event->times[TIME_SUBMITTED] = platform_time();
    if (!command->error)
        command->error = will_fly ? send_to_stream(command) : run_here(command);
    if (!will_fly)
        conclude(command);

    platform_lock();
    queue->current = NULL;
    mark_sent(queue, command);
    if (will_fly) {
        DL_APPEND(queue->in_flight, command);
        event->is_in_flight = !command->error;
        release_followers(event);
    } else {
        retire(command);
    }
    return true;
}

// Retires the commands up to the first with a fence, or all if none has one, if they are over.
static bool poll_next(cl_command_queue queue)
{
    Command *last = queue->in_flight;
    if (!last)
        return false;
    while (last->next && !last->event->ended)
        last = last->next;
    platform_unlock();
    cl_int status = queue->device->is_lost
                        ? CL_OUT_OF_RESOURCES
                        : BACKEND(queue->device, poll, queue->stream, last->event->ended);
    if (status < 0)
        context_report(queue->context, "the device failed while it ran a command");
    platform_lock();

    for (bool is_last = status > CL_COMPLETE; !is_last;) {
        Command *command = queue->current = queue->in_flight;
        is_last = command == last;
        command->error = command->error ?: status;
        platform_unlock();
        conclude(command);
        platform_lock();
        queue->current = NULL;
        DL_DELETE(queue->in_flight, command);
        retire(command);
    }
    return status <= CL_COMPLETE;
}

typedef enum { SEND_QUICK, SEND_QUICK_AND_POLL, SEND_ALL_AND_POLL } Effort;

// Goes on while there is progress, or until `goal` is over. The caller holds the queue.
static void drive(cl_command_queue queue, Effort effort, cl_event goal)
{
    if (queue->is_driven)
        return;
    queue->is_driven = true;
    queue->driver = pthread_self();
    while (!(goal && event_is_over(goal)) && (send_next(queue, effort == SEND_ALL_AND_POLL) ||
                                              (effort != SEND_QUICK && poll_next(queue))))
        continue;
    queue->is_driven = false;
    if (queue->waiters)
        pthread_cond_broadcast(&queue->progress);
}

void scheduler_add(Command *command)
{
    cl_event event = command->event;
    cl_command_queue queue = event->queue;
    command->is_slow |= !uses_stream(command);
    command->needs_quiet |= command->is_on_host;
    if (queue->barrier)
        command->links[command->link_count++] = (Link){.event = object_retain(queue->barrier)};
    command->unmet = 1 + (command->follows_all && queue->unsent);
    for (Link *link = command->links; link < command->links + command->link_count; link++) {
        link->command = command;
        if (is_met(link))
            continue;
        command->unmet++;
        LL_PREPEND(link->event->followers, link);
        if (link->event->queue != queue)
            scheduler_watch(link->event);
    }
    DL_APPEND2(queue->unsent, command, older, newer);
    queue->enqueued++;
    queue->last = event;
    if (command->is_barrier)
        queue->barrier = event;
    meet(command);
    if (queue->stream)
        drive(queue, SEND_QUICK, NULL);
    attend(queue, false);
}

static void resume(void *queue)
{
    attend(queue, true);
}

// What the child of a fork waits for may depend on any of its queues. Their workers start no
// sooner, since most children go on to exec.
static void resume_after_fork(void)
{
    if (!platform.has_lost_workers)
        return;
    platform.has_lost_workers = false;
    object_visit_all(OBJECT_QUEUE, resume);
}

void scheduler_poll(cl_command_queue queue)
{
    resume_after_fork();
    if (queue->in_flight)
        drive(queue, SEND_QUICK_AND_POLL, NULL);
    attend(queue, queue->ready);
}

// Waiting

static cl_ulong next_poll(cl_ulong since)
{
    cl_ulong now = platform_time(), nap = (now - since) / NAP_FRACTION;
    return now + (nap < MIN_NAP_NS ? MIN_NAP_NS : nap > DOZE_NS ? DOZE_NS : nap);
}

static void pause_for(cl_event event, cl_ulong since)
{
    cl_command_queue queue = event->queue;
    cl_ulong waited = platform_time() - since;
    if (waited < (queue->in_flight ? DEVICE_SPIN_NS : HOST_SPIN_NS)) {
        bool is_polling = queue->in_flight && !queue->is_driven;
        platform_unlock();
        if (!is_polling)
            sched_yield();
        platform_lock();
    } else if (queue->in_flight && !queue->is_driven) {
        platform_wait_until(&queue->progress, next_poll(since));
    } else {
        pthread_cond_wait(&queue->progress, &platform.lock);
    }
}

cl_int scheduler_wait(cl_event event)
{
    resume_after_fork();
    cl_command_queue queue = event->queue;
    if (!queue) {
        while (!event_is_over(event))
            pthread_cond_wait(&platform.user_event_set, &platform.lock);
        return event->status;
    }
    for (cl_ulong since = 0; drive(queue, SEND_ALL_AND_POLL, event), !event_is_over(event);) {
        since = since ?: platform_time();
        queue->waiters++;
        pause_for(event, since);
        queue->waiters--;
    }
    attend(queue, false);
    event_await_callbacks(queue);
    return event->status;
}

// The worker

// Its reference to the queue may be the last. It takes one only while a command has another.
static void work_once(cl_command_queue queue)
{
    if (queue->waiters || !(queue->ready || queue->in_flight))
        return;
    object_retain(queue);
    drive(queue, SEND_ALL_AND_POLL, NULL);
    platform_unlock();
    object_release(queue);
    platform_lock();
}

static void *work(void *data)
{
    Worker *worker = data;
    unsigned long seen = 0;
    cl_ulong since = 0;
    platform_lock();
    for (cl_command_queue queue; (queue = worker->queue);) {
        bool has_work = (queue->ready || queue->in_flight) && !queue->is_driven && !queue->waiters;
        bool was_used = seen != queue->enqueued;
        seen = queue->enqueued;
        if (worker->is_urgent) {
            worker->is_urgent = false;
            since = platform_time();
        } else if (has_work || was_used) {
            bool is_pressing = has_work && (queue->watched || (queue->in_flight && queue->ready));
            if (platform_wait_until(&worker->roused,
                                    is_pressing ? next_poll(since) : platform_time() + DOZE_NS))
                continue;
        } else {
            worker->is_asleep = true;
            pthread_cond_wait(&worker->roused, &platform.lock);
            continue;
        }
        if (worker->queue)
            work_once(queue);
    }
    platform_unlock();
    pthread_cond_destroy(&worker->roused);
    free(worker);
    return NULL;
}

bool scheduler_start_worker(cl_command_queue queue)
{
    Worker *worker = malloc(sizeof *worker);
    if (worker)
        *worker = (Worker){.queue = queue, .roused = PTHREAD_COND_INITIALIZER};
    if (worker && platform_start_thread(&(pthread_t){0}, work, worker))
        queue->worker = worker;
    else
        free(worker);
    return queue->worker;
}

void scheduler_dismiss_worker(cl_command_queue queue)
{
    if (!queue->worker)
        return;
    queue->worker->queue = NULL;
    pthread_cond_signal(&queue->worker->roused);
}

// A command that another thread was running stops half done. It fails, and what it holds is left,
// since some of that may have been released already.
void scheduler_recover_from_fork(void *object)
{
    cl_command_queue queue = object;
    free(queue->worker);
    queue->worker = NULL;
    queue->waiters = queue->callbacks_due = 0;
    queue->progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!queue->is_driven || pthread_equal(queue->driver, pthread_self()))
        return;
    queue->is_driven = false;
    Command *command = queue->current;
    if (!command)
        return;
    command->error = CL_OUT_OF_RESOURCES;
    command->use_count = command->link_count = 0;
    command->held = NULL;
    if (command != queue->in_flight)
        DL_PREPEND(queue->ready, command);
}
