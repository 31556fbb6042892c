// Reads, writes, copies, fills and maps of images, as boxes of bytes.

#include "icd/transfer.h"

typedef struct {
    Place place;
    size_t extent[3];
} Region;

// The user gives a 1-D array's layers second, and we keep them third.
static void arrange(cl_mem image, const size_t *given, size_t *arranged)
{
    bool is_swapped = image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY;
    arranged[0] = given[0];
    arranged[1] = given[is_swapped ? 2 : 1];
    arranged[2] = given[is_swapped ? 1 : 2];
}

static cl_int read_region(const Request *request, cl_mem memory, const size_t *given_origin,
                          const size_t *given_extent, Region *region)
{
    cl_int error = request_check_memory(request, memory, AN_IMAGE);
    if (error || !given_origin || !given_extent)
        return error ?: CL_INVALID_VALUE;
    const Image *image = &memory->image;
    size_t origin[3], *extent = region->extent;
    arrange(memory, given_origin, origin);
    arrange(memory, given_extent, extent);
    for (int d = 0; d < 3; d++)
        if (!extent[d] || origin[d] > image->extent[d] || extent[d] > image->extent[d] - origin[d])
            return CL_INVALID_VALUE;
    origin[0] *= image->pixel_bytes;
    extent[0] *= image->pixel_bytes;
    size_t offset = box_offset(image->row_pitch, image->slice_pitch, origin);
    region->place =
        (Place){.memory = memory, .layout = {offset, image->row_pitch, image->slice_pitch}};
    return CL_SUCCESS;
}

static Layout packed_layout(size_t offset, const size_t extent[3])
{
    return (Layout){offset, extent[0], extent[0] * extent[1]};
}

static cl_int exchange(const Request *request, cl_mem image, const size_t *origin,
                       const size_t *extent, size_t row_pitch, size_t slice_pitch,
                       const void *pointer)
{
    Region inside;
    cl_int error = read_region(request, image, origin, extent, &inside);
    if (error)
        return error;
    row_pitch = row_pitch ?: inside.extent[0];
    size_t slice_bytes = box_offset(row_pitch, 0, (size_t[]){0, inside.extent[1], 0});
    if (row_pitch < inside.extent[0] ||
        (slice_pitch && slice_pitch < slice_bytes && inside.extent[2] > 1))
        return CL_INVALID_VALUE;
    Place outside = {.pointer = (void *)pointer,
                     .layout = {0, row_pitch, slice_pitch ?: slice_bytes}};
    return request->type == CL_COMMAND_READ_IMAGE
               ? transfer_copy(request, outside, inside.place, inside.extent)
               : transfer_copy(request, inside.place, outside, inside.extent);
}

cl_int clEnqueueReadImage(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
                          const size_t *origin, const size_t *extent, size_t row_pitch,
                          size_t slice_pitch, void *to, EVENT_PARAMETERS)
{
    return exchange(REQUEST(CL_COMMAND_READ_IMAGE, is_blocking), image, origin, extent, row_pitch,
                    slice_pitch, to);
}

cl_int clEnqueueWriteImage(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
                           const size_t *origin, const size_t *extent, size_t row_pitch,
                           size_t slice_pitch, const void *from, EVENT_PARAMETERS)
{
    return exchange(REQUEST(CL_COMMAND_WRITE_IMAGE, is_blocking), image, origin, extent, row_pitch,
                    slice_pitch, from);
}

// Between a 1-D array and another type, the layers of one are the rows of the other.
static void count_layers_as_rows(Region *region)
{
    if (region->place.memory->type != CL_MEM_OBJECT_IMAGE1D_ARRAY)
        return;
    Layout *layout = &region->place.layout;
    region->extent[1] = region->extent[2];
    region->extent[2] = 1;
    layout->row_pitch = layout->slice_pitch;
    layout->slice_pitch *= region->extent[1];
}

cl_int clEnqueueCopyImage(cl_command_queue queue, cl_mem from_image, cl_mem to_image,
                          const size_t *from_origin, const size_t *to_origin, const size_t *extent,
                          EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_COPY_IMAGE, false);
    Region from, to;
    cl_int error = read_region(request, from_image, from_origin, extent, &from)
                       ?: read_region(request, to_image, to_origin, extent, &to);
    if (error)
        return error;
    if (memcmp(&from_image->image.format, &to_image->image.format, sizeof(cl_image_format)) != 0)
        return CL_IMAGE_FORMAT_MISMATCH;
    count_layers_as_rows(&from);
    count_layers_as_rows(&to);
    return transfer_copy(request, to.place, from.place, from.extent);
}

static cl_int copy_with_buffer(const Request *request, cl_mem image, const size_t *origin,
                               const size_t *extent, cl_mem buffer, size_t offset)
{
    Region pixels;
    cl_int error = request_check_memory(request, buffer, A_BUFFER)
                       ?: read_region(request, image, origin, extent, &pixels);
    if (error || image->parent == buffer)
        return error ?: CL_INVALID_MEM_OBJECT;
    Place bytes = {.memory = buffer, .layout = packed_layout(offset, pixels.extent)};
    return request->type == CL_COMMAND_COPY_IMAGE_TO_BUFFER
               ? transfer_copy(request, bytes, pixels.place, pixels.extent)
               : transfer_copy(request, pixels.place, bytes, pixels.extent);
}

cl_int clEnqueueCopyImageToBuffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
                                  const size_t *origin, const size_t *extent, size_t offset,
                                  EVENT_PARAMETERS)
{
    return copy_with_buffer(REQUEST(CL_COMMAND_COPY_IMAGE_TO_BUFFER, false), image, origin, extent,
                            buffer, offset);
}

cl_int clEnqueueCopyBufferToImage(cl_command_queue queue, cl_mem buffer, cl_mem image,
                                  size_t offset, const size_t *origin, const size_t *extent,
                                  EVENT_PARAMETERS)
{
    return copy_with_buffer(REQUEST(CL_COMMAND_COPY_BUFFER_TO_IMAGE, false), image, origin, extent,
                            buffer, offset);
}

cl_int clEnqueueFillImage(cl_command_queue queue, cl_mem image, const void *colour,
                          const size_t *origin, const size_t *extent, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_FILL_IMAGE, false);
    Region region;
    cl_int error = read_region(request, image, origin, extent, &region);
    if (error || !colour)
        return error ?: CL_INVALID_VALUE;
    unsigned char pixel[sizeof(cl_float4)];
    format_encode(&image->image.format, colour, pixel);
    return transfer_fill(request, region.place, region.extent, pixel, image->image.pixel_bytes);
}

void *clEnqueueMapImage(cl_command_queue queue, cl_mem image, cl_bool is_blocking,
                        cl_map_flags flags, const size_t *origin, const size_t *extent,
                        size_t *row_pitch, size_t *slice_pitch, EVENT_PARAMETERS, cl_int *error_out)
{
    const Request *request = REQUEST(CL_COMMAND_MAP_IMAGE, is_blocking);
    Region region;
    size_t reported_slice_pitch = 0;
    void *pointer = NULL;
    cl_int error = read_region(request, image, origin, extent, &region)
                       ?: clGetImageInfo(image, CL_IMAGE_SLICE_PITCH, sizeof(size_t),
                                         &reported_slice_pitch, NULL);
    if (!error && (!row_pitch || (reported_slice_pitch && !slice_pitch)))
        error = CL_INVALID_VALUE;
    error = error ?: transfer_map(request, region.place, region.extent, flags, &pointer);
    if (!error)
        *row_pitch = image->image.row_pitch;
    if (!error && slice_pitch)
        *slice_pitch = reported_slice_pitch;
    if (error_out)
        *error_out = error;
    return pointer;
}
