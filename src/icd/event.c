// Events: their states, callbacks and times, and those that the user sets.
//
// A command's callbacks run on a thread of their own, where they may call the API, and may take a
// lock that the user holds while waiting for the command.

#include <stdlib.h>
#include <utlist.h>

#include "icd/queue.h"

// OpenCL does not promise that callbacks have run when a wait ends, but programs rely on it.
enum { CALLBACK_GRACE_NS = 20000000 };

typedef void EventNotify(cl_event event, cl_int status, void *data);

typedef struct Callback {
    EventNotify *notify;
    void *data;
    cl_int status;
    cl_event event; // held once it is due
    struct Callback *prev, *next;
} Callback;

static void destroy(void *object)
{
    cl_event event = object;
    cl_command_queue queue = event->queue;
    Callback *callback, *next;
    DL_FOREACH_SAFE (event->callbacks, callback, next) {
        free(callback);
    }
    if (event->started)
        BACKEND(queue->device, free_fence, event->started, true);
    if (event->ended)
        BACKEND(queue->device, free_fence, event->ended, queue_is_profiled(queue));
    object_release(queue ? (void *)queue : event->context);
}

cl_event event_new(cl_command_queue queue, cl_command_type type)
{
    cl_event event = object_new(OBJECT_EVENT, sizeof *event, destroy);
    if (!event)
        return NULL;
    atomic_init(&event->object.user_references, 0);
    atomic_init(&event->status, CL_QUEUED);
    event->queue = object_retain(queue);
    event->context = queue->context;
    event->type = type;
    if (queue_is_profiled(queue))
        event->times[TIME_QUEUED] = platform_time();
    return event;
}

// Called under the lock, which it drops meanwhile.
static void call_first(Callback **list)
{
    Callback *callback = *list;
    cl_event event = callback->event;
    DL_DELETE(*list, callback);
    platform_unlock();
    callback->notify(event, callback->status, callback->data);
    free(callback);
    platform_lock();
    if (event->queue && --event->queue->callbacks_due == 0)
        pthread_cond_broadcast(&event->queue->progress);
    platform_unlock();
    object_release(event);
    platform_lock();
}

static void *run_notifier(void *data)
{
    Notifier *notifier = data;
    platform_lock();
    for (;;) {
        while (!notifier->due)
            pthread_cond_wait(&notifier->posted, &platform.lock);
        call_first(&notifier->due);
    }
    return NULL;
}

static bool start_notifier(Notifier *notifier)
{
    if (!notifier->is_started) {
        notifier->posted = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
        notifier->is_started = platform_start_thread(&notifier->thread, run_notifier, notifier);
    }
    return notifier->is_started;
}

// Moves the callbacks that a status makes due to a list, and returns their number.
static int collect_due(cl_event event, cl_int status, Callback **due)
{
    int count = 0;
    Callback *callback, *next;
    DL_FOREACH_SAFE (event->callbacks, callback, next) {
        if (callback->status < status)
            continue;
        DL_DELETE(event->callbacks, callback);
        callback->status = status < 0 ? status : callback->status;
        callback->event = object_retain(event);
        DL_APPEND(*due, callback);
        count++;
    }
    return count;
}

static void post(cl_command_queue queue, int callback_count)
{
    queue->callbacks_due += callback_count;
    queue->callbacks_deadline = platform_time() + CALLBACK_GRACE_NS;
    if (start_notifier(&platform.notifier))
        pthread_cond_signal(&platform.notifier.posted);
}

void event_set_status(cl_event event, cl_int status)
{
    atomic_store_explicit(&event->status, status, memory_order_release);
    int count = collect_due(event, status, &platform.notifier.due);
    if (count)
        post(event->queue, count);
}

static void release_object(cl_event event, cl_int status, void *object)
{
    (void)event, (void)status;
    object_release(object);
}

void event_release_as_callback(cl_event event, void *object)
{
    Callback *callback = malloc(sizeof *callback);
    if (!callback) {
        object_release(object);
        return;
    }
    *callback = (Callback){release_object, object, .event = object_retain(event)};
    platform_lock();
    DL_APPEND(platform.notifier.due, callback);
    post(event->queue, 1);
    platform_unlock();
}

void event_await_callbacks(cl_command_queue queue)
{
    while (queue->callbacks_due && !pthread_equal(platform.notifier.thread, pthread_self()) &&
           platform_wait_until(&queue->progress, queue->callbacks_deadline))
        continue;
}

cl_int clSetEventCallback(cl_event event, cl_int status, EventNotify *notify, void *data)
{
    if (!is_live(event))
        return CL_INVALID_EVENT;
    if (!notify || status < CL_COMPLETE || status > CL_SUBMITTED)
        return CL_INVALID_VALUE;
    Callback *callback = malloc(sizeof *callback);
    if (!callback)
        return CL_OUT_OF_HOST_MEMORY;
    *callback = (Callback){.notify = notify, .data = data, .status = status};

    platform_lock();
    cl_int reached = event->status;
    bool is_kept = reached > status && (!event->queue || start_notifier(&platform.notifier));
    if (is_kept) {
        DL_APPEND(event->callbacks, callback);
        scheduler_watch(event);
    }
    platform_unlock();
    if (is_kept)
        return CL_SUCCESS;
    free(callback);
    if (reached > status)
        return CL_OUT_OF_RESOURCES;
    notify(event, reached < 0 ? reached : status, data);
    return CL_SUCCESS;
}

cl_event clCreateUserEvent(cl_context context, cl_int *error_out)
{
    if (!is_live(context))
        return object_deliver(NULL, CL_INVALID_CONTEXT, error_out);
    cl_event event = object_new(OBJECT_EVENT, sizeof *event, destroy);
    if (event) {
        event->context = object_retain(context);
        event->type = CL_COMMAND_USER;
        event->status = CL_SUBMITTED;
    }
    return object_deliver(event, event ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, error_out);
}

// Its own callbacks run on the thread that sets it.
cl_int clSetUserEventStatus(cl_event event, cl_int status)
{
    if (!is_live(event) || event->queue)
        return CL_INVALID_EVENT;
    if (status > CL_COMPLETE)
        return CL_INVALID_VALUE;
    Callback *due = NULL;
    platform_lock();
    bool was_set = event_is_over(event);
    if (!was_set) {
        collect_due(event, status, &due);
        scheduler_settle(event, status);
    }
    while (due)
        call_first(&due);
    platform_unlock();
    return was_set ? CL_INVALID_OPERATION : CL_SUCCESS;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    if (!events || count == 0)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++) {
        if (!is_live(events[i]))
            return CL_INVALID_EVENT;
        if (events[i]->context != events[0]->context)
            return CL_INVALID_CONTEXT;
    }
    // A callback may release an event meanwhile.
    for (cl_uint i = 0; i < count; i++)
        object_retain(events[i]);
    bool has_failed = false;
    platform_lock();
    for (cl_uint i = 1; i < count; i++)
        if (events[i]->queue && events[i]->queue != events[0]->queue)
            scheduler_flush(events[i]->queue);
    for (cl_uint i = 0; i < count; i++)
        has_failed |= scheduler_wait(events[i]) < 0;
    platform_unlock();
    for (cl_uint i = 0; i < count; i++)
        object_release(events[i]);
    return has_failed ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : CL_SUCCESS;
}

static void refresh(cl_event event)
{
    if (!event->queue || event_is_over(event))
        return;
    platform_lock();
    scheduler_poll(event->queue);
    platform_unlock();
}

cl_int clGetEventInfo(cl_event event, QUERY_PARAMETERS)
{
    if (!is_live(event))
        return CL_INVALID_EVENT;
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS)
        refresh(event);
    const Answer answers[] = {
        {CL_EVENT_COMMAND_QUEUE, VALUE(cl_command_queue, event->queue)},
        {CL_EVENT_CONTEXT, VALUE(cl_context, event->context)},
        {CL_EVENT_COMMAND_TYPE, VALUE(cl_command_type, event->type)},
        {CL_EVENT_COMMAND_EXECUTION_STATUS, VALUE(cl_int, event->status)},
        {CL_EVENT_REFERENCE_COUNT, VALUE(cl_uint, event->object.user_references)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

cl_int clGetEventProfilingInfo(cl_event event, QUERY_PARAMETERS)
{
    if (!is_live(event))
        return CL_INVALID_EVENT;
    refresh(event);
    if (!event->queue || !queue_is_profiled(event->queue) || event->status != CL_COMPLETE)
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    const Answer answers[] = {
        {CL_PROFILING_COMMAND_QUEUED, VALUE(cl_ulong, event->times[TIME_QUEUED])},
        {CL_PROFILING_COMMAND_SUBMIT, VALUE(cl_ulong, event->times[TIME_SUBMITTED])},
        {CL_PROFILING_COMMAND_START, VALUE(cl_ulong, event->times[TIME_STARTED])},
        {CL_PROFILING_COMMAND_END, VALUE(cl_ulong, event->times[TIME_ENDED])},
        {CL_PROFILING_COMMAND_COMPLETE, VALUE(cl_ulong, event->times[TIME_ENDED])},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}
