// Contexts.

#include "icd/memory.h"

static void destroy(void *object)
{
    svm_free_all(object);
}

static cl_int read_properties(const cl_context_properties *list, Properties *copy)
{
    Property known[] = {{.name = CL_CONTEXT_PLATFORM, .value = (uintptr_t)&platform},
                        {.name = CL_CONTEXT_INTEROP_USER_SYNC}};
    if (!properties_read((const cl_properties *)list, known, COUNT_OF(known), copy) ||
        known[1].value > CL_TRUE)
        return CL_INVALID_PROPERTY;
    return known[0].value == (uintptr_t)&platform ? CL_SUCCESS : CL_INVALID_PLATFORM;
}

static cl_int open_device(cl_context context, cl_device_id device)
{
    if (device->is_lost)
        return CL_DEVICE_NOT_AVAILABLE;
    if (!context->gpu && !device->hardware->is_host)
        context->gpu = device;
    if (context->max_allocation < device_max_allocation(device))
        context->max_allocation = device_max_allocation(device);
    pthread_mutex_lock(&platform.open_lock);
    cl_int error = device->hardware->backend->open(device->hardware);
    pthread_mutex_unlock(&platform.open_lock);
    return error;
}

// `device_error` is what came of finding the devices.
static cl_context create(const cl_context_properties *list, const Devices *devices,
                         cl_int device_error, ContextNotify *notify, void *data, cl_int *error_out)
{
    cl_context context = object_new(OBJECT_CONTEXT, sizeof *context, destroy);
    if (!context)
        return object_deliver(NULL, CL_OUT_OF_HOST_MEMORY, error_out);
    context->devices = *devices;
    context->notify = notify;
    context->notify_data = data;
    cl_int error = read_properties(list, &context->properties)
                       ?: (data && !notify ? CL_INVALID_VALUE : device_error);
    if (!error)
        clc_prepare(platform.clc);
    for (cl_uint i = 0; i < devices->count && !error; i++)
        error = open_device(context, devices->items[i]);
    return object_deliver(context, error, error_out);
}

cl_context clCreateContext(const cl_context_properties *list, cl_uint count,
                           const cl_device_id *given, ContextNotify *notify, void *data,
                           cl_int *error_out)
{
    Devices devices = {0};
    cl_int error = devices_read(given, count, NULL, &devices);
    return create(list, &devices, error, notify, data, error_out);
}

cl_context clCreateContextFromType(const cl_context_properties *list, cl_device_type type,
                                   ContextNotify *notify, void *data, cl_int *error_out)
{
    Devices devices = {0};
    cl_int error = devices_of_type(type, &devices);
    return create(list, &devices, error, notify, data, error_out);
}

cl_int clGetContextInfo(cl_context context, QUERY_PARAMETERS)
{
    if (!is_live(context))
        return CL_INVALID_CONTEXT;
    const Answer answers[] = {
        {CL_CONTEXT_REFERENCE_COUNT, VALUE(cl_uint, context->object.user_references)},
        {CL_CONTEXT_NUM_DEVICES, VALUE(cl_uint, context->devices.count)},
        {CL_CONTEXT_DEVICES, ARRAY(context->devices.items, context->devices.count)},
        {CL_CONTEXT_PROPERTIES, ARRAY(context->properties.words, context->properties.count)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

void context_report(cl_context context, const char *text)
{
    if (context->notify)
        context->notify(text, NULL, 0, context->notify_data);
}
