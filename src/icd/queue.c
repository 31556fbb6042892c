// Command queues, and the commands that only order others.

#include "icd/queue.h"

static void destroy(void *object)
{
    cl_command_queue queue = object;
    platform_lock();
    scheduler_dismiss_worker(queue);
    platform_unlock();
    pthread_cond_destroy(&queue->progress);
    if (queue->print_buffer)
        BACKEND(queue->device, free, MEMORY_PINNED, queue->print_buffer, PRINT_BUFFER_BYTES);
    if (queue->stream)
        BACKEND(queue->device, free_stream, queue->stream);
    object_release(queue->context);
}

static cl_int check_flags(cl_command_queue_properties flags)
{
    cl_bitfield on_host = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;
    cl_bitfield on_device = CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    if (flags & ~(on_host | on_device | CL_QUEUE_ON_DEVICE_DEFAULT))
        return CL_INVALID_VALUE;
    if ((flags & on_device) == on_device)
        return CL_INVALID_QUEUE_PROPERTIES;
    return flags & ~on_host ? CL_INVALID_VALUE : CL_SUCCESS;
}

static cl_command_queue create(cl_context context, cl_device_id device,
                               const cl_queue_properties *list, cl_bitfield default_flags,
                               cl_int *error_out)
{
    Property flags = {.name = CL_QUEUE_PROPERTIES, .value = default_flags};
    Properties properties;
    cl_int error = !is_live(context)                                ? CL_INVALID_CONTEXT
                   : !devices_have(&context->devices, device)       ? CL_INVALID_DEVICE
                   : !properties_read(list, &flags, 1, &properties) ? CL_INVALID_VALUE
                   : device->is_lost                                ? CL_OUT_OF_RESOURCES
                                                                    : check_flags(flags.value);
    cl_command_queue queue = error ? NULL : object_new(OBJECT_QUEUE, sizeof *queue, destroy);
    if (!queue)
        return object_deliver(NULL, error ?: CL_OUT_OF_HOST_MEMORY, error_out);
    queue->context = object_retain(context);
    queue->device = device;
    queue->flags = flags.value;
    queue->properties = properties;
    queue->progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!device->hardware->is_host)
        error = BACKEND(device, new_stream, &queue->stream);
    platform_lock();
    if (!error && !scheduler_start_worker(queue))
        error = CL_OUT_OF_RESOURCES;
    platform_unlock();
    return object_deliver(queue, error, error_out);
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *list,
                                                    cl_int *error_out)
{
    return create(context, device, list, 0, error_out);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties flags, cl_int *error_out)
{
    return create(context, device, NULL, flags, error_out);
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, QUERY_PARAMETERS)
{
    if (!is_live(queue) || name == CL_QUEUE_SIZE) // which only a queue on a device has
        return CL_INVALID_COMMAND_QUEUE;
    const Answer answers[] = {
        {CL_QUEUE_CONTEXT, VALUE(cl_context, queue->context)},
        {CL_QUEUE_DEVICE, VALUE(cl_device_id, queue->device)},
        {CL_QUEUE_REFERENCE_COUNT, VALUE(cl_uint, queue->object.user_references)},
        {CL_QUEUE_PROPERTIES, VALUE(cl_command_queue_properties, queue->flags)},
        {CL_QUEUE_PROPERTIES_ARRAY, ARRAY(queue->properties.words, queue->properties.count)},
        {CL_QUEUE_DEVICE_DEFAULT, VALUE(cl_command_queue, NULL)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

static cl_int synchronise(const Request *request)
{
    cl_int error = request_check(request);
    if (error)
        return error;
    Command *command = command_new(request, 0, 0);
    if (command && !queue_is_in_order(request->queue)) {
        command->follows_all = request->wait_count == 0;
        command->is_barrier = request->type == CL_COMMAND_BARRIER;
    }
    return command_enqueue(command, request, CL_SUCCESS);
}

cl_int clFlush(cl_command_queue queue)
{
    if (!is_live(queue))
        return CL_INVALID_COMMAND_QUEUE;
    platform_lock();
    scheduler_flush(queue);
    platform_unlock();
    return CL_SUCCESS;
}

// A command that was cancelled through its wait list is no failure of the queue's.
cl_int clFinish(cl_command_queue queue)
{
    if (!is_live(queue))
        return CL_INVALID_COMMAND_QUEUE;
    cl_int error = queue_is_in_order(queue)
                       ? CL_SUCCESS
                       : synchronise(&(Request){queue, CL_COMMAND_MARKER, .is_blocking = true});
    platform_lock();
    cl_event last = queue_is_in_order(queue) ? object_retain(queue->last) : NULL;
    if (last)
        scheduler_wait(last);
    else
        event_await_callbacks(queue);
    error = queue->failure ?: error;
    queue->failure = CL_SUCCESS;
    platform_unlock();
    object_release(last);
    return error;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENT_PARAMETERS)
{
    return synchronise(REQUEST(CL_COMMAND_MARKER, false));
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENT_PARAMETERS)
{
    return synchronise(REQUEST(CL_COMMAND_BARRIER, false));
}

cl_int clEnqueueMarker(cl_command_queue queue, cl_event *event)
{
    return is_live(queue) && !event ? CL_INVALID_VALUE
                                    : clEnqueueMarkerWithWaitList(queue, 0, NULL, event);
}

cl_int clEnqueueBarrier(cl_command_queue queue)
{
    return clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL);
}

cl_int clEnqueueWaitForEvents(cl_command_queue queue, cl_uint count, const cl_event *events)
{
    if (is_live(queue) && (!events || count == 0))
        return CL_INVALID_VALUE;
    cl_int error = clEnqueueBarrierWithWaitList(queue, count, events, NULL);
    return error == CL_INVALID_EVENT_WAIT_LIST ? CL_INVALID_EVENT : error;
}
