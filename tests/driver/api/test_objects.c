// Handles, queries, and what the platform says that it lacks.

#include "rig.h"

#include <CL/cl_gl.h>

RIG_TEST(a_query_gives_its_exact_size_and_refuses_less_room)
{
    char text[64];
    size_t bytes = 0;
    assert_ok(clGetDeviceInfo(rig.device, CL_DEVICE_VERSION, 0, NULL, &bytes));
    assert_ok(clGetDeviceInfo(rig.device, CL_DEVICE_VERSION, bytes, text, NULL));
    assert_int_equal(strlen(text) + 1, bytes);
    assert_memory_equal(text, "OpenCL 3.0 ", 11);
    assert_int_equal(clGetDeviceInfo(rig.device, CL_DEVICE_VERSION, bytes - 1, text, NULL),
                     CL_INVALID_VALUE);
    assert_int_equal(clGetDeviceInfo(rig.device, CL_PLATFORM_NAME, 0, NULL, &bytes),
                     CL_INVALID_VALUE);
    assert_int_equal(queried(cl_uint, clGetContextInfo, rig.context, CL_CONTEXT_NUM_DEVICES),
                     rig.device_count);
    assert_ptr_equal(queried(cl_device_id, clGetCommandQueueInfo, rig.queue, CL_QUEUE_DEVICE),
                     rig.device);
}

RIG_TEST(contexts_check_and_keep_their_properties)
{
    cl_context_properties list[] = {CL_CONTEXT_PLATFORM, (intptr_t)rig.platform, 0, 0, 0}, kept[8];
    cl_context context = made(clCreateContextFromType, list, CL_DEVICE_TYPE_CPU, NULL, NULL);
    size_t bytes;
    assert_ok(clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof kept, kept, &bytes));
    assert_int_equal(bytes, 3 * sizeof *list);
    assert_memory_equal(kept, list, bytes);
    assert_ok(clReleaseContext(context));

    assert_not_made(CL_DEVICE_NOT_FOUND, clCreateContextFromType, list, CL_DEVICE_TYPE_CUSTOM, NULL,
                    NULL);
    assert_not_made(CL_INVALID_VALUE, clCreateContext, list, 1, &rig.device, NULL, list);
    memcpy(&list[2], list, 2 * sizeof *list);
    assert_not_made(CL_INVALID_PROPERTY, clCreateContext, list, 1, &rig.device, NULL, NULL);
}

RIG_TEST(a_released_handle_is_refused)
{
    cl_mem buffer = rig_counting(0);
    cl_event event = made(clCreateUserEvent, rig.context);
    assert_ok(clReleaseMemObject(buffer));
    assert_ok(clReleaseEvent(event));
    cl_mem newer = rig_counting(0);
    assert_int_equal(clReleaseMemObject(buffer), CL_INVALID_MEM_OBJECT);
    assert_int_equal(clRetainEvent(event), CL_INVALID_EVENT);
    assert_int_equal(rig_update(rig.queue, newer, 1, 1, 1, &event, NULL),
                     CL_INVALID_EVENT_WAIT_LIST);
    assert_ok(clReleaseMemObject(newer));
}

// The loader reads through a call's first handle, so only the others can be wild.
RIG_TEST(a_handle_of_another_kind_or_of_none_is_refused)
{
    cl_kernel kernel = made(clCreateKernel, rig.program, "update");
    cl_mem buffer = rig_counting(0);
    void *wrong[] = {(void *)16, (char *)buffer + 8, &kernel, rig.queue};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(clSetKernelArg(kernel, 0, sizeof(cl_mem), &wrong[i]),
                         CL_INVALID_MEM_OBJECT);
        assert_int_equal(clEnqueueCopyBuffer(rig.queue, buffer, wrong[i], 0, 0, 4, NO_EVENTS),
                         CL_INVALID_MEM_OBJECT);
        assert_int_equal(clEnqueueMarkerWithWaitList(rig.queue, 1, (cl_event *)&wrong[i], NULL),
                         CL_INVALID_EVENT_WAIT_LIST);
        assert_int_equal(clEnqueueTask(rig.queue, wrong[i], NO_EVENTS), CL_INVALID_KERNEL);
        assert_not_made(CL_INVALID_DEVICE, clCreateCommandQueue, rig.context, wrong[i], 0);
    }
    assert_int_equal(clFinish((cl_command_queue)buffer), CL_INVALID_COMMAND_QUEUE);
    assert_ok(clReleaseMemObject(buffer));
    assert_ok(clReleaseKernel(kernel));
}

RIG_TEST(an_object_of_another_context_is_refused)
{
    cl_context other = made(clCreateContext, NULL, 1, &rig.device, NULL, NULL);
    cl_mem buffer = made(clCreateBuffer, other, 0, 4, NULL);
    cl_event event = made(clCreateUserEvent, other);
    assert_int_equal(clEnqueueReadBuffer(rig.queue, buffer, true, 0, 4, &(int){0}, NO_EVENTS),
                     CL_INVALID_CONTEXT);
    assert_int_equal(clEnqueueBarrierWithWaitList(rig.queue, 1, &event, NULL), CL_INVALID_CONTEXT);
    assert_ok(clReleaseContext(other) | clReleaseMemObject(buffer) | clReleaseEvent(event));
}

RIG_TEST(a_release_too_many_leaves_a_queued_command_whole)
{
    cl_event gate = made(clCreateUserEvent, rig.context);
    cl_mem from = rig_counting(5), to = rig_counting(0);
    assert_ok(clEnqueueCopyBuffer(rig.queue, from, to, 0, 0, ITEMS * sizeof(int), 1, &gate, NULL));
    assert_ok(clReleaseMemObject(from));
    assert_int_equal(clReleaseMemObject(from), CL_INVALID_MEM_OBJECT);
    assert_ok(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_counting(rig.queue, to, 5);
    assert_ok(clReleaseMemObject(to) | clReleaseEvent(gate));
}

static void note_order(cl_mem memory, void *slot)
{
    static int calls;
    (void)memory;
    *(int *)slot = ++calls;
}

RIG_TEST(destructors_run_latest_first_after_the_last_view_goes)
{
    int first = 0, second = 0;
    cl_mem buffer = rig_counting(0);
    cl_mem part =
        made(clCreateSubBuffer, buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4});
    assert_ok(clSetMemObjectDestructorCallback(buffer, note_order, &first));
    assert_ok(clSetMemObjectDestructorCallback(buffer, note_order, &second));
    assert_ok(clReleaseMemObject(buffer));
    assert_int_equal(second, 0);
    assert_ok(clReleaseMemObject(part));
    assert_int_equal(second, 1);
    assert_int_equal(first, 2);
}

RIG_TEST(what_is_absent_answers_as_opencl_3_says)
{
    assert_false(queried(cl_bool, clGetDeviceInfo, rig.device, CL_DEVICE_PIPE_SUPPORT));
    assert_not_made(CL_INVALID_OPERATION, clCreatePipe, rig.context, 0, 4, 4, NULL);
    assert_not_made(CL_INVALID_OPERATION, clCreateProgramWithIL, rig.context, "IL", 2);
    assert_not_made(CL_INVALID_VALUE, clCreateProgramWithBuiltInKernels, rig.context, 1,
                    &rig.device, "any");
    assert_not_made(CL_INVALID_CONTEXT, clCreateFromGLBuffer, rig.context, 0, 1);
    cl_queue_properties on_device[] = {
        CL_QUEUE_PROPERTIES, CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    assert_not_made(CL_INVALID_QUEUE_PROPERTIES, clCreateCommandQueueWithProperties, rig.context,
                    rig.device, on_device);
    assert_int_equal(clSetDefaultDeviceCommandQueue(rig.context, rig.device, rig.queue),
                     CL_INVALID_OPERATION);
    assert_int_equal(clSetProgramSpecializationConstant(rig.program, 0, 1, ""),
                     CL_INVALID_OPERATION);
    cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    assert_int_equal(clCreateSubDevices(rig.device, equally, 0, NULL, &(cl_uint){0}),
                     CL_INVALID_VALUE);
}
