// What host programs do to a driver: threads, callbacks, early releases, forks and other drivers.

#include "rig.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 150 };

typedef struct {
    cl_command_queue queue;
    cl_mem buffer;
    atomic_int calls, errors;
    atomic_bool is_stopped;
} Shared;

static void count_call(cl_event event, cl_int status, void *data)
{
    Shared *shared = data;
    shared->errors += status != CL_COMPLETE || clReleaseEvent(event);
    shared->calls++;
}

// Waits in each of the ways that there are, or not at all.
static cl_int add_one(Shared *shared, int round)
{
    cl_event event;
    cl_int status = CL_QUEUED,
           error = rig_update(shared->queue, shared->buffer, 1, 1, 0, NULL, &event);
    if (error)
        return error;
    switch (round % 6) {
    case 0: error = clFinish(shared->queue); break;
    case 1: error = clWaitForEvents(1, &event); break;
    case 2: error = clFlush(shared->queue); break;
    case 3:
        error = clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, NULL);
        break;
    default: break;
    }
    return error ?: clSetEventCallback(event, CL_COMPLETE, count_call, shared);
}

static void *add_many(void *data)
{
    Shared *shared = data;
    for (int round = 0; round < ROUNDS; round++)
        shared->errors += add_one(shared, round) != CL_SUCCESS;
    return NULL;
}

RIG_TEST(many_threads_share_one_queue)
{
    Shared shared = {.queue = rig.queue, .buffer = rig_counting(0)};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_ok(pthread_create(&threads[i], NULL, add_many, &shared));
    for (int i = 0; i < THREADS; i++)
        assert_ok(pthread_join(threads[i], NULL));
    assert_counting(rig.queue, shared.buffer, THREADS * ROUNDS);
    assert_reaches(&shared.calls, THREADS * ROUNDS);
    assert_int_equal(shared.errors, 0);
    assert_ok(clReleaseMemObject(shared.buffer));
}

// Each round is started by the callback of the one before, which also waits for the queue.
static void continue_chain(cl_event event, cl_int status, void *data)
{
    Shared *shared = data;
    cl_event next, gate = clCreateUserEvent(rig.context, NULL);
    bool is_last = shared->calls == ROUNDS - 1;
    shared->errors += status || clReleaseEvent(event) || clFinish(shared->queue);
    if (!is_last)
        shared->errors += rig_update(shared->queue, shared->buffer, 1, 1, 1, &gate, &next) ||
                          clSetEventCallback(next, CL_COMPLETE, continue_chain, shared);
    shared->errors += clSetUserEventStatus(gate, CL_COMPLETE) || clReleaseEvent(gate);
    shared->calls++;
}

RIG_TEST(callbacks_call_the_api)
{
    Shared shared = {.queue = rig.queue, .buffer = rig_counting(0)};
    cl_event first, gate = made(clCreateUserEvent, rig.context);
    assert_ok(rig_update(rig.queue, shared.buffer, 1, 1, 1, &gate, &first));
    assert_ok(clSetEventCallback(first, CL_COMPLETE, continue_chain, &shared));
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE) | clReleaseEvent(gate));
    assert_reaches(&shared.calls, ROUNDS);
    assert_int_equal(shared.errors, 0);
    assert_counting(rig.queue, shared.buffer, ROUNDS);
    assert_ok(clReleaseMemObject(shared.buffer));
}

static void finish_queue(cl_mem memory, void *data)
{
    (void)memory;
    Shared *shared = data;
    shared->errors += clFinish(shared->queue) != CL_SUCCESS;
    shared->calls++;
}

RIG_TEST(a_destructor_may_wait_for_the_queue_that_held_its_buffer)
{
    Shared shared = {.queue = rig.queue, .buffer = rig_counting(0)};
    cl_event gate = made(clCreateUserEvent, rig.context);
    assert_ok(clSetMemObjectDestructorCallback(shared.buffer, finish_queue, &shared));
    assert_ok(rig_update(rig.queue, shared.buffer, 1, 1, 1, &gate, NULL));
    assert_ok(clReleaseMemObject(shared.buffer));
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE) | clReleaseEvent(gate) | clFinish(rig.queue));
    assert_reaches(&shared.calls, 1);
    assert_int_equal(shared.errors, 0);
}

static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;

static void count_under_lock(cl_event event, cl_int status, void *data)
{
    pthread_mutex_lock(&users_lock);
    pthread_mutex_unlock(&users_lock);
    count_call(event, status, data);
}

RIG_TEST(a_callback_may_want_a_lock_that_the_waiting_thread_holds)
{
    Shared shared = {0};
    cl_event event, gate = made(clCreateUserEvent, rig.context);
    assert_ok(clEnqueueMarkerWithWaitList(rig.queue, 1, &gate, &event));
    assert_ok(clSetEventCallback(event, CL_COMPLETE, count_under_lock, &shared));
    pthread_mutex_lock(&users_lock);
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE) | clFinish(rig.queue));
    pthread_mutex_unlock(&users_lock);
    assert_reaches(&shared.calls, 1);
    assert_ok(clReleaseEvent(gate));
}

// Returns the event of the read. Everything else has been released.
static cl_event start_and_release(cl_context context, cl_device_id device, cl_event gate, int *out)
{
    cl_command_queue queue = made(clCreateCommandQueue, context, device, 0);
    cl_program program = rig_build(context, "kernel void k(global int *x) { *x = 42; }", NULL);
    cl_kernel kernel = made(clCreateKernel, program, "k");
    cl_mem buffer = made(clCreateBuffer, context, 0, sizeof *out, NULL);
    cl_event read;
    assert_ok(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    assert_ok(clEnqueueTask(queue, kernel, gate != NULL, gate ? &gate : NULL, NULL));
    assert_ok(clEnqueueReadBuffer(queue, buffer, false, 0, sizeof *out, out, 0, NULL, &read));
    assert_ok(clReleaseKernel(kernel) | clReleaseProgram(program) | clReleaseMemObject(buffer));
    assert_ok(clReleaseCommandQueue(queue) | clReleaseContext(context));
    return read;
}

RIG_TEST(everything_may_be_released_while_commands_are_queued)
{
    cl_context context = made(clCreateContext, NULL, 1, &rig.device, NULL, NULL);
    cl_event gate = made(clCreateUserEvent, context);
    int value = 0;
    cl_event read = start_and_release(context, rig.device, gate, &value);
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE) | clReleaseEvent(gate));
    assert_ok(clWaitForEvents(1, &read) | clReleaseEvent(read));
    assert_int_equal(value, 42);
}

static void *keep_busy(void *data)
{
    Shared *shared = data;
    for (; !shared->is_stopped; shared->calls++)
        shared->errors +=
            rig_update(shared->queue, shared->buffer, 1, 1, NO_EVENTS) || clFinish(shared->queue);
    return NULL;
}

// A command that was running at the fork fails, which the first clFinish may report.
static bool works_in_child(Shared *shared)
{
    alarm(60);
    clFinish(shared->queue);
    int value = 0;
    cl_event event;
    atomic_store(&shared->calls, 0);
    if (rig_update(shared->queue, shared->buffer, 0, 7, 0, NULL, &event) ||
        clSetEventCallback(event, CL_COMPLETE, count_call, shared))
        return false;
    while (shared->calls == 0)
        usleep(100);
    return !clEnqueueReadBuffer(shared->queue, shared->buffer, true, 0, 4, &value, NO_EVENTS) &&
           value == 7;
}

static void assert_child_succeeded(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

// The child has the cpu, whatever the parent's threads were doing. A GPU gives it errors.
RIG_TEST(the_child_of_a_fork_works_or_gets_an_error)
{
#ifdef __SANITIZE_THREAD__
    skip(); // ThreadSanitizer cannot follow the threads that such a child starts
#endif
    cl_mem buffer = rig_counting(0);
    assert_counting(rig.queue, buffer, 0);
    pid_t child = fork();
    if (child == 0) {
        cl_int error = clEnqueueReadBuffer(rig.queue, buffer, true, 0, 4, &(int){0}, NO_EVENTS);
        _exit(error != (rig.device_count > 1 ? CL_OUT_OF_RESOURCES : CL_SUCCESS));
    }
    assert_child_succeeded(child);
    assert_ok(clReleaseMemObject(buffer));

    Rig whole = rig;
    cl_device_id cpu = rig.devices[rig.device_count - 1];
    rig.context = made(clCreateContext, NULL, 1, &cpu, NULL, NULL);
    rig.program = rig_build(rig.context, rig_source, NULL);
    Shared shared = {.queue = rig_queue(cpu, 0),
                     .buffer = made(clCreateBuffer, rig.context, 0, 1 << 16, NULL)};
    pthread_t thread;
    assert_ok(pthread_create(&thread, NULL, keep_busy, &shared));
    for (int round = 0; round < 20; round++) {
        if ((child = fork()) == 0)
            _exit(!works_in_child(&shared));
        assert_child_succeeded(child);
    }
    shared.is_stopped = true;
    assert_ok(pthread_join(thread, NULL) | shared.errors);
    assert_ok(clReleaseMemObject(shared.buffer) | clReleaseCommandQueue(shared.queue));
    assert_ok(clReleaseProgram(rig.program) | clReleaseContext(rig.context));
    rig = whole;
}

static void hold_until_stopped(void *block)
{
    Shared *shared = *(Shared **)block;
    for (shared->calls++; !shared->is_stopped;)
        usleep(100);
}

RIG_TEST(the_child_of_a_fork_may_wait_for_one_queue_through_another)
{
#ifdef __SANITIZE_THREAD__
    skip();
#endif
    cl_device_id cpu = rig.devices[rig.device_count - 1];
    cl_context context = made(clCreateContext, NULL, 1, &cpu, NULL, NULL);
    cl_command_queue first = made(clCreateCommandQueue, context, cpu, 0);
    cl_command_queue second = made(clCreateCommandQueue, context, cpu, 0);
    Shared shared = {0}, *block = &shared;
    cl_event held, after;
    assert_ok(clEnqueueNativeKernel(first, hold_until_stopped, (void *)&block, sizeof(void *), 0,
                                    NULL, NULL, 0, NULL, &held));
    assert_ok(clEnqueueMarkerWithWaitList(second, 1, &held, &after));
    assert_reaches(&shared.calls, 1);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        _exit(clWaitForEvents(1, &after) != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    }
    shared.is_stopped = true;
    assert_ok(clWaitForEvents(1, &after) | clReleaseEvent(after) | clReleaseEvent(held));
    assert_ok(clReleaseCommandQueue(first) | clReleaseCommandQueue(second));
    assert_ok(clReleaseContext(context));
    assert_child_succeeded(child);
}

// A fork's child starts a compiler of its own with its first context.
RIG_TEST(the_compiler_is_no_child_of_the_host_and_takes_no_standard_stream)
{
    pid_t child = fork();
    if (child == 0) {
        close(STDIN_FILENO);
        close(STDOUT_FILENO);
        bool is_made =
            clCreateContext(NULL, 1, &rig.devices[rig.device_count - 1], NULL, NULL, NULL);
        bool is_childless = wait(NULL) < 0 && errno == ECHILD;
        bool are_closed = fcntl(STDIN_FILENO, F_GETFD) < 0 && fcntl(STDOUT_FILENO, F_GETFD) < 0;
        _exit(!is_made ? 1 : !is_childless ? 2 : !are_closed ? 3 : 0);
    }
    assert_child_succeeded(child);
}

static int is_llvm(struct dl_phdr_info *library, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    return strstr(library->dlpi_name, "LLVM") || strstr(library->dlpi_name, "libclang-");
}

// Alone, it loads no LLVM. PoCL brings another version of that into the process.
RIG_TEST(it_works_beside_another_driver)
{
    cl_platform_id platforms[MAX_DEVICES];
    cl_uint count;
    assert_ok(clGetPlatformIDs(MAX_DEVICES, platforms, &count));
    assert_true(count > 1 || !dl_iterate_phdr(is_llvm, NULL));
    for (cl_uint i = 0; i < count; i++) {
        cl_device_id device;
        assert_ok(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL));
        cl_context context = made(clCreateContext, NULL, 1, &device, NULL, NULL);
        cl_mem theirs = made(clCreateBuffer, context, 0, 4, NULL);
        int value = 0;
        assert_int_equal(clEnqueueReadBuffer(rig.queue, theirs, true, 0, 4, &value, NO_EVENTS),
                         platforms[i] == rig.platform ? CL_INVALID_CONTEXT : CL_INVALID_MEM_OBJECT);
        assert_ok(clReleaseMemObject(theirs));
        cl_event read = start_and_release(context, device, NULL, &value);
        assert_ok(clWaitForEvents(1, &read) | clReleaseEvent(read));
        assert_int_equal(value, 42);
    }
}
