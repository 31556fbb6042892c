// The order of commands, events, callbacks and times.

#include "rig.h"

#include <time.h>

static void count_call(cl_event event, cl_int status, void *count)
{
    (void)event;
    *(atomic_int *)count += status < 0 ? 100 : 1;
}

RIG_TEST(an_out_of_order_queue_passes_a_held_command_but_not_a_barrier)
{
    cl_command_queue queue = rig_queue(rig.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = made(clCreateUserEvent, rig.context), held, passing, last;
    cl_mem buffer = rig_counting(0);
    assert_ok(rig_update(queue, buffer, -1, 0, 1, &gate, &held));
    assert_ok(rig_update(queue, buffer, 1, 5, 0, NULL, &passing));
    assert_ok(clEnqueueBarrierWithWaitList(queue, NO_EVENTS));
    assert_ok(rig_update(queue, buffer, -1, 1, 0, NULL, &last));
    assert_ok(clWaitForEvents(1, &passing));
    assert_true(rig_status(held) > CL_RUNNING && rig_status(last) > CL_RUNNING);
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_int_equal(clSetUserEventStatus(gate, CL_COMPLETE), CL_INVALID_OPERATION);
    assert_ok(clFinish(queue));
    assert_int_equal(rig_status(last), CL_COMPLETE);
    assert_counting(queue, buffer, 6);
    assert_ok(clReleaseEvent(gate) | clReleaseEvent(held) | clReleaseEvent(passing));
    assert_ok(clReleaseEvent(last) | clReleaseMemObject(buffer) | clReleaseCommandQueue(queue));
}

RIG_TEST(two_queues_take_turns_through_their_events)
{
    cl_command_queue queues[] = {rig.queue, rig_queue(rig.device, 0)};
    cl_mem buffer = rig_counting(0);
    cl_event before = NULL, after;
    for (int step = 0; step < 200; step++, before = after) {
        assert_ok(rig_update(queues[step % 2], buffer, -1, step, step > 0, step ? &before : NULL,
                             &after));
        assert_ok(before ? clReleaseEvent(before) : CL_SUCCESS);
    }
    assert_counting(queues[1], buffer, 100);
    assert_ok(clReleaseEvent(after) | clReleaseMemObject(buffer));
    assert_ok(clReleaseCommandQueue(queues[1]));
}

RIG_TEST(a_failed_event_cancels_what_waits_for_it_however_long_the_chain)
{
    cl_event gate = made(clCreateUserEvent, rig.context), last;
    cl_mem buffer = rig_counting(0);
    atomic_int calls = 0;
    assert_ok(rig_update(rig.queue, buffer, 0, 0, 1, &gate, &last));
    for (int i = 0; i < 20000; i++) {
        cl_event before = last;
        assert_ok(clEnqueueMarkerWithWaitList(rig.queue, 1, &before, &last));
        assert_ok(clReleaseEvent(before));
    }
    assert_ok(clSetEventCallback(last, CL_COMPLETE, count_call, &calls));
    assert_ok(clSetUserEventStatus(gate, -7));
    assert_int_equal(clEnqueueReadBuffer(rig.queue, buffer, true, 0, 4, &(int){0}, 1, &last, NULL),
                     CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert_int_equal(clWaitForEvents(1, &last), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert_reaches(&calls, 100);
    assert_counting(rig.queue, buffer, 0);
    assert_ok(clReleaseEvent(gate) | clReleaseEvent(last) | clReleaseMemObject(buffer));
}

RIG_TEST(each_state_calls_back_once_with_no_thread_waiting)
{
    cl_event gate = made(clCreateUserEvent, rig.context), event;
    cl_mem buffer = rig_counting(0);
    atomic_int calls = 0;
    assert_ok(rig_update(rig.queue, buffer, 1, 1, 1, &gate, &event));
    for (cl_int status = CL_COMPLETE; status <= CL_SUBMITTED; status++)
        assert_ok(clSetEventCallback(event, status, count_call, &calls));
    assert_int_equal(clSetEventCallback(event, CL_QUEUED, count_call, &calls), CL_INVALID_VALUE);
    assert_int_equal(calls, 0);
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_reaches(&calls, 3);
    assert_ok(clSetEventCallback(event, CL_COMPLETE, count_call, &calls));
    assert_reaches(&calls, 4);
    assert_ok(clReleaseEvent(gate) | clReleaseEvent(event) | clReleaseMemObject(buffer));
}

static void count_death(cl_mem memory, void *count)
{
    (void)memory;
    ++*(atomic_int *)count;
}

RIG_TEST(commands_run_without_a_flush)
{
    cl_mem buffer = rig_counting(0);
    atomic_int deaths = 0;
    assert_ok(clSetMemObjectDestructorCallback(buffer, count_death, &deaths));
    assert_ok(rig_update(rig.queue, buffer, 1, 1, NO_EVENTS));
    assert_ok(clReleaseMemObject(buffer));
    assert_reaches(&deaths, 1);
}

RIG_TEST(the_four_times_are_in_order_on_the_hosts_clock)
{
    cl_command_queue queue = rig_queue(rig.device, CL_QUEUE_PROFILING_ENABLE);
    cl_mem buffer = rig_counting(0);
    cl_event events[4];
    cl_ulong start, end;
    int host[ITEMS];
    assert_ok(clGetHostTimer(rig.device, &start));
    assert_ok(rig_update(queue, buffer, 1, 1, 0, NULL, &events[0]));
    assert_ok(clEnqueueReadBuffer(queue, buffer, false, 0, sizeof host, host, 0, NULL, &events[1]));
    void *mapped =
        made(clEnqueueMapBuffer, queue, buffer, false, CL_MAP_WRITE, 0, 4, 0, NULL, &events[2]);
    assert_ok(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, &events[3]));
    assert_ok(clWaitForEvents(COUNT_OF(events), events));
    assert_ok(clGetHostTimer(rig.device, &end));
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        cl_ulong before = start;
        for (cl_uint name = CL_PROFILING_COMMAND_QUEUED; name <= CL_PROFILING_COMMAND_END; name++) {
            cl_ulong time = queried(cl_ulong, clGetEventProfilingInfo, events[i], name);
            assert_in_range(time, before, end + 100000); // a GPU's clock is only matched to ours
            before = time;
        }
        assert_ok(clReleaseEvent(events[i]));
    }

    assert_ok(clEnqueueMarker(rig.queue, events) | clFinish(rig.queue));
    assert_int_equal(clGetEventProfilingInfo(*events, CL_PROFILING_COMMAND_END, 8, &end, NULL),
                     CL_PROFILING_INFO_NOT_AVAILABLE);
    assert_ok(clReleaseEvent(*events) | clReleaseMemObject(buffer) | clReleaseCommandQueue(queue));
}

static cl_event start_simulated(const char *name)
{
    if (!rig.is_simulated)
        skip();
    cl_event event;
    cl_kernel kernel = made(clCreateKernel, rig.program, name);
    assert_ok(clEnqueueTask(rig.queue, kernel, 0, NULL, &event) | clReleaseKernel(kernel));
    return event;
}

RIG_TEST(a_devices_fault_becomes_the_events_status)
{
    cl_event event = start_simulated("fault");
    assert_int_equal(clWaitForEvents(1, &event), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    assert_int_equal(rig_status(event), CL_OUT_OF_RESOURCES);
    assert_int_equal(clFinish(rig.queue), CL_OUT_OF_RESOURCES);
    assert_ok(clReleaseEvent(event));
}

// Another queue's launch goes to the device too, without waiting for the first to end.
RIG_TEST(a_long_wait_for_a_device_leaves_the_processor_free)
{
    cl_event lingering = start_simulated("linger"), following;
    cl_command_queue other = rig_queue(rig.device, 0);
    assert_ok(clEnqueueMarkerWithWaitList(other, 1, &lingering, &following));
    assert_true(rig_status(following) <= CL_SUBMITTED);
    clock_t start = clock();
    assert_ok(clFinish(other) | clFinish(rig.queue));
    assert_in_range(clock() - start, 0, CLOCKS_PER_SEC / 8);
    assert_ok(clReleaseEvent(lingering) | clReleaseEvent(following) | clReleaseCommandQueue(other));
}
