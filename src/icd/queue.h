// Queues, the commands in them, and events.
//
// A command is *ready* when nothing that it waits for holds it back, and *sent* once it is with the
// back end. On the cpu that completes it. On a GPU it is then in flight until a poll finds it over.

#pragma once

#include "icd/memory.h"

typedef struct Command Command;

typedef enum { TIME_QUEUED, TIME_SUBMITTED, TIME_STARTED, TIME_ENDED, TIME_COUNT } EventTime;

struct _cl_event {
    Object object;
    cl_context context;     // held by a user event alone: a command's holds its queue
    cl_command_queue queue; // NULL for a user event
    cl_command_type type;
    atomic_int status;
    cl_ulong times[TIME_COUNT];
    struct Callback *callbacks;
    struct Link *followers; // of the commands that it still holds back
    Fence *started, *ended; // where they were needed
    bool is_in_flight;      // and with no error so far
    bool is_watched;        // a callback or another queue waits for it, rather than a thread
};

// That a command waits for an event.
typedef struct Link {
    cl_event event;
    Command *command;
    bool passes_errors;
    struct Link *next;
} Link;

// Bytes of a memory object that a command reaches.
typedef struct {
    cl_mem memory;
    size_t offset, bytes;
    Access access;
    cl_device_id device; // whose replica. Left NULL, it is that of where the command runs
} Use;

struct Command {
    // Puts the work in the stream, or does it. NULL where there is none.
    cl_int (*send)(void *data, cl_device_id device, Stream *stream);
    // Called when the work is over, if it was sent. May be NULL.
    void (*conclude)(void *data);
    void *data; // aligned to CLC_ALIGN_BYTES
    void *held; // an object that it needs until it is over, or NULL
    Use *uses;
    cl_uint use_count;

    bool is_slow;     // sending it takes a thread's time, which an enqueue must not
    bool needs_quiet; // it is sent only when nothing of its queue is in flight
    bool is_on_host;  // it runs on the host, in the host's memory. This implies the two above
    bool follows_all; // of the commands before it in its queue
    bool is_barrier;  // the commands after it follow it

    // The scheduler's own.
    cl_event event;
    Link *links;
    cl_uint link_count;
    size_t unmet; // links, and one for `follows_all`
    bool needs_fence;
    cl_int error;
    Command *prev, *next;   // among those that are ready, or those in flight
    Command *older, *newer; // among those not yet sent
};

struct _cl_command_queue {
    Object object;
    cl_context context;
    cl_device_id device;
    cl_command_queue_properties flags;
    Properties properties;
    Stream *stream;
    ClcPrintBuffer *print_buffer; // made when a kernel first prints

    Command *unsent, *ready, *in_flight; // oldest first
    cl_event last, barrier;              // the latest of each, until it is over
    unsigned long enqueued, sent;        // how many so far
    int watched;                         // of its events that are not over

    // One thread at a time drives the queue: it sends commands, polls and concludes them.
    bool is_driven;
    pthread_t driver;
    Command *current;
    int waiters;
    pthread_cond_t progress;
    struct Worker *worker;

    cl_int failure; // of a command, until clFinish has reported it
    int callbacks_due;
    cl_ulong callbacks_deadline;
};

// What every clEnqueue function is given.
typedef struct {
    cl_command_queue queue;
    cl_command_type type;
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *event;
    bool is_blocking;
} Request;

// The last parameters of such a function, and the Request that they make with its `queue`.
#define EVENT_PARAMETERS cl_uint wait_count, const cl_event *waits, cl_event *event
#define REQUEST(type, is_blocking) (&(Request){queue, type, wait_count, waits, event, is_blocking})

// command.c

// Checks the queue and the wait list.
cl_int request_check(const Request *request);
// Checks those, and a memory object of the queue's context.
cl_int request_check_memory(const Request *request, cl_mem memory, MemoryClass expected);
// Enqueues a command that does nothing.
cl_int request_mark(const Request *request);

// For a request that has been checked, with room for as many uses. NULL when memory is short.
Command *command_new(const Request *request, size_t max_uses, size_t data_bytes);
// Holds the memory object, and gives the address of those bytes where the command runs.
cl_int command_use(Command *command, Use use, char **address);
// The end of every clEnqueue function. Given an error, it frees the command and returns that.
cl_int command_enqueue(Command *command, const Request *request, cl_int error);
// Lets go of all that the command holds but its event.
void command_release_resources(Command *command);

// scheduler.c. All are called under the platform's lock, and the first four may drop it meanwhile.

void scheduler_add(Command *command);
// Returns the event's final status. The caller holds a reference to it.
cl_int scheduler_wait(cl_event event);
// Sees that the queue makes progress, and notes what it has made, without waiting.
void scheduler_poll(cl_command_queue queue);
// Sets the final status, and lets the commands that wait for the event go on.
void scheduler_settle(cl_event event, cl_int status);
void scheduler_flush(cl_command_queue queue);
// Sees that the event's end is noticed soon although no thread waits for it.
void scheduler_watch(cl_event event);
bool scheduler_start_worker(cl_command_queue queue);
void scheduler_dismiss_worker(cl_command_queue queue);
void scheduler_recover_from_fork(void *queue);

// event.c

// With a reference that is ours. NULL when memory is short.
cl_event event_new(cl_command_queue queue, cl_command_type type);
// Under the lock. The callbacks that become due are run by another thread.
void event_set_status(cl_event event, cl_int status);
// Has that thread release a reference.
void event_release_as_callback(cl_event event, void *object);
// Under the lock: gives the queue's callbacks a moment to finish.
void event_await_callbacks(cl_command_queue queue);

static inline bool event_is_over(cl_event event)
{
    return event->status <= CL_COMPLETE;
}

static inline bool queue_is_profiled(cl_command_queue queue)
{
    return queue->flags & CL_QUEUE_PROFILING_ENABLE;
}

static inline bool queue_is_in_order(cl_command_queue queue)
{
    return !(queue->flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}
