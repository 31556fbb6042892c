// Reads, writes, copies, fills and maps of buffers, as boxes of bytes.

#include "icd/transfer.h"

static cl_int copy_range(const Request *request, Place to, Place from, size_t bytes)
{
    return transfer_copy(request, to, from, (size_t[]){bytes, 1, 1});
}

// Reading or writing no bytes is allowed, as programs with empty arrays expect.
static cl_int exchange_range(const Request *request, cl_mem buffer, size_t offset, size_t bytes,
                             const void *pointer)
{
    cl_int error = request_check_memory(request, buffer, A_BUFFER);
    if (error)
        return error;
    if (bytes == 0 && pointer && offset <= buffer->bytes)
        return request_mark(request);
    Place inside = place_in_buffer(buffer, offset, bytes), outside = place_on_host(pointer, bytes);
    return request->type == CL_COMMAND_READ_BUFFER ? copy_range(request, outside, inside, bytes)
                                                   : copy_range(request, inside, outside, bytes);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                           size_t offset, size_t bytes, void *to, EVENT_PARAMETERS)
{
    return exchange_range(REQUEST(CL_COMMAND_READ_BUFFER, is_blocking), buffer, offset, bytes, to);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                            size_t offset, size_t bytes, const void *from, EVENT_PARAMETERS)
{
    return exchange_range(REQUEST(CL_COMMAND_WRITE_BUFFER, is_blocking), buffer, offset, bytes,
                          from);
}

static cl_int check_buffers(const Request *request, cl_mem from, cl_mem to)
{
    return request_check_memory(request, from, A_BUFFER)
               ?: request_check_memory(request, to, A_BUFFER);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t bytes, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_COPY_BUFFER, false);
    return check_buffers(request, from, to)
               ?: copy_range(request, place_in_buffer(to, to_offset, bytes),
                             place_in_buffer(from, from_offset, bytes), bytes);
}

// A pitch of 0 means that nothing is skipped.
static bool read_layout(const size_t *origin, size_t row_pitch, size_t slice_pitch,
                        const size_t *region, Layout *layout)
{
    size_t slice_bytes;
    if (!origin || !region || !region[0])
        return false;
    layout->row_pitch = row_pitch ?: region[0];
    if (__builtin_mul_overflow(layout->row_pitch, region[1], &slice_bytes))
        return false;
    layout->slice_pitch = slice_pitch ?: slice_bytes;
    layout->offset = box_offset(layout->row_pitch, layout->slice_pitch, origin);
    return layout->row_pitch >= region[0] && layout->slice_pitch >= slice_bytes;
}

#define RECTANGLE_PARAMETERS                                                                       \
    const size_t *buffer_origin, const size_t *host_origin, const size_t *region,                  \
        size_t buffer_row_pitch, size_t buffer_slice_pitch, size_t host_row_pitch,                 \
        size_t host_slice_pitch
#define RECTANGLE                                                                                  \
    buffer_origin, host_origin, region, buffer_row_pitch, buffer_slice_pitch, host_row_pitch,      \
        host_slice_pitch

static cl_int exchange_box(const Request *request, cl_mem buffer, RECTANGLE_PARAMETERS,
                           const void *pointer)
{
    cl_int error = request_check_memory(request, buffer, A_BUFFER);
    Place inside = {.memory = buffer}, outside = {.pointer = (void *)pointer};
    if (error ||
        !read_layout(buffer_origin, buffer_row_pitch, buffer_slice_pitch, region, &inside.layout) ||
        !read_layout(host_origin, host_row_pitch, host_slice_pitch, region, &outside.layout))
        return error ?: CL_INVALID_VALUE;
    return request->type == CL_COMMAND_READ_BUFFER_RECT
               ? transfer_copy(request, outside, inside, region)
               : transfer_copy(request, inside, outside, region);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                               RECTANGLE_PARAMETERS, void *to, EVENT_PARAMETERS)
{
    return exchange_box(REQUEST(CL_COMMAND_READ_BUFFER_RECT, is_blocking), buffer, RECTANGLE, to);
}

cl_int clEnqueueWriteBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                                RECTANGLE_PARAMETERS, const void *from, EVENT_PARAMETERS)
{
    return exchange_box(REQUEST(CL_COMMAND_WRITE_BUFFER_RECT, is_blocking), buffer, RECTANGLE,
                        from);
}

cl_int clEnqueueCopyBufferRect(cl_command_queue queue, cl_mem from_buffer, cl_mem to_buffer,
                               const size_t *from_origin, const size_t *to_origin,
                               const size_t *region, size_t from_row_pitch, size_t from_slice_pitch,
                               size_t to_row_pitch, size_t to_slice_pitch, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_COPY_BUFFER_RECT, false);
    cl_int error = check_buffers(request, from_buffer, to_buffer);
    Place from = {.memory = from_buffer}, to = {.memory = to_buffer};
    if (error ||
        !read_layout(from_origin, from_row_pitch, from_slice_pitch, region, &from.layout) ||
        !read_layout(to_origin, to_row_pitch, to_slice_pitch, region, &to.layout))
        return error ?: CL_INVALID_VALUE;
    if (from_buffer == to_buffer && from.layout.row_pitch != to.layout.row_pitch &&
        from.layout.slice_pitch != to.layout.slice_pitch)
        return CL_INVALID_VALUE;
    return transfer_copy(request, to, from, region);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
                           size_t pattern_bytes, size_t offset, size_t bytes, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_FILL_BUFFER, false);
    return request_check_memory(request, buffer, A_BUFFER)
               ?: transfer_fill(request, place_in_buffer(buffer, offset, bytes),
                                (size_t[]){bytes, 1, 1}, pattern, pattern_bytes);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool is_blocking,
                         cl_map_flags flags, size_t offset, size_t bytes, EVENT_PARAMETERS,
                         cl_int *error_out)
{
    const Request *request = REQUEST(CL_COMMAND_MAP_BUFFER, is_blocking);
    void *pointer = NULL;
    cl_int error = request_check_memory(request, buffer, A_BUFFER)
                       ?: transfer_map(request, place_in_buffer(buffer, offset, bytes),
                                       (size_t[]){bytes, 1, 1}, flags, &pointer);
    if (error_out)
        *error_out = error;
    return pointer;
}
