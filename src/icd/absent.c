// The functions of what the devices lack. Each checks its handle, and then answers as OpenCL 3.0
// says that a device without the feature does.

#include "icd/platform.h"

// Their other parameters are never read.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

static cl_int refuse_in_context(cl_context context)
{
    return is_live(context) ? CL_INVALID_OPERATION : CL_INVALID_CONTEXT;
}

static cl_int refuse_for_program(cl_program program)
{
    return is_live(program) ? CL_INVALID_OPERATION : CL_INVALID_PROGRAM;
}

// No way of partitioning is supported.
cl_int clCreateSubDevices(cl_device_id device, const cl_device_partition_property *properties,
                          cl_uint capacity, cl_device_id *devices, cl_uint *count)
{
    return device_is_valid(device) ? CL_INVALID_VALUE : CL_INVALID_DEVICE;
}

cl_int clCreateSubDevicesEXT(cl_device_id device,
                             const cl_device_partition_property_ext *properties, cl_uint capacity,
                             cl_device_id *devices, cl_uint *count)
{
    return clCreateSubDevices(device, NULL, capacity, devices, count);
}

// No name is that of a built-in kernel.
cl_program clCreateProgramWithBuiltInKernels(cl_context context, cl_uint count,
                                             const cl_device_id *list, const char *names,
                                             cl_int *error_out)
{
    cl_int error = is_live(context) ? devices_read(list, count, &context->devices, &(Devices){0})
                                    : CL_INVALID_CONTEXT;
    return object_deliver(NULL, error ?: CL_INVALID_VALUE, error_out);
}

cl_program clCreateProgramWithIL(cl_context context, const void *il, size_t bytes,
                                 cl_int *error_out)
{
    return object_deliver(NULL, refuse_in_context(context), error_out);
}

cl_int clSetProgramSpecializationConstant(cl_program program, cl_uint id, size_t bytes,
                                          const void *value)
{
    return refuse_for_program(program);
}

cl_int clSetProgramReleaseCallback(cl_program program, void (*notify)(cl_program, void *),
                                   void *data)
{
    return refuse_for_program(program);
}

cl_mem clCreatePipe(cl_context context, cl_mem_flags flags, cl_uint packet_bytes,
                    cl_uint max_packets, const cl_pipe_properties *properties, cl_int *error_out)
{
    return object_deliver(NULL, refuse_in_context(context), error_out);
}

cl_int clGetPipeInfo(cl_mem pipe, QUERY_PARAMETERS)
{
    return CL_INVALID_MEM_OBJECT;
}

cl_int clSetDefaultDeviceCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue queue)
{
    return refuse_in_context(context);
}

// OpenCL 1.1 withdrew it. It succeeds where it would change nothing.
cl_int clSetCommandQueueProperty(cl_command_queue queue, cl_command_queue_properties flags,
                                 cl_bool is_enabled, cl_command_queue_properties *before)
{
    cl_command_queue_properties now;
    cl_int error = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof now, &now, NULL);
    if (!error && before)
        *before = now;
    return error ?: (is_enabled ? ~now : now) & flags ? CL_INVALID_QUEUE_PROPERTIES : CL_SUCCESS;
}

// No context is made from one of OpenGL's, and no object from one of EGL's.

cl_int clGetGLContextInfoKHR(const cl_context_properties *properties, QUERY_PARAMETERS)
{
    return CL_INVALID_OPERATION;
}

cl_mem clCreateFromGLBuffer(cl_context context, cl_mem_flags flags, cl_GLuint buffer,
                            cl_int *error_out)
{
    return object_deliver(NULL, CL_INVALID_CONTEXT, error_out);
}

cl_mem clCreateFromGLTexture(cl_context context, cl_mem_flags flags, cl_GLenum target,
                             cl_GLint level, cl_GLuint texture, cl_int *error_out)
{
    return object_deliver(NULL, CL_INVALID_CONTEXT, error_out);
}

cl_event clCreateEventFromGLsyncKHR(cl_context context, cl_GLsync sync, cl_int *error_out)
{
    return object_deliver(NULL, CL_INVALID_CONTEXT, error_out);
}

cl_int clGetGLObjectInfo(cl_mem memory, cl_gl_object_type *type, cl_GLuint *name)
{
    return is_live(memory) ? CL_INVALID_GL_OBJECT : CL_INVALID_MEM_OBJECT;
}

cl_int clGetGLTextureInfo(cl_mem memory, QUERY_PARAMETERS)
{
    return clGetGLObjectInfo(memory, NULL, NULL);
}

cl_int clEnqueueAcquireGLObjects(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return is_live(queue) ? CL_INVALID_CONTEXT : CL_INVALID_COMMAND_QUEUE;
}

cl_mem clCreateFromEGLImageKHR(cl_context context, CLeglDisplayKHR display, CLeglImageKHR image,
                               cl_mem_flags flags, const cl_egl_image_properties_khr *properties,
                               cl_int *error_out)
{
    return object_deliver(NULL, refuse_in_context(context), error_out);
}

cl_event clCreateEventFromEGLSyncKHR(cl_context context, CLeglSyncKHR sync, CLeglDisplayKHR display,
                                     cl_int *error_out)
{
    return object_deliver(NULL, refuse_in_context(context), error_out);
}

// NOLINTEND(misc-unused-parameters)
