// Makes images, and the descriptors through which kernels see them.

#include "icd/box.h"
#include "icd/memory.h"

enum { SIDE = MAX_IMAGE_SIDE, SIDE_3D = MAX_IMAGE_3D_SIDE, LAYERS = MAX_IMAGE_LAYERS };

static const ImageShape shapes[] = {
    {CL_MEM_OBJECT_IMAGE1D, 1, false, {SIDE, 1, 1}},
    {CL_MEM_OBJECT_IMAGE1D_BUFFER, 1, false, {MAX_IMAGE_BUFFER_PIXELS, 1, 1}},
    {CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, true, {SIDE, 1, LAYERS}},
    {CL_MEM_OBJECT_IMAGE2D, 2, false, {SIDE, SIDE, 1}},
    {CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, true, {SIDE, SIDE, LAYERS}},
    {CL_MEM_OBJECT_IMAGE3D, 3, false, {SIDE_3D, SIDE_3D, SIDE_3D}},
};

const ImageShape *image_shape(cl_mem_object_type type)
{
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        if (shapes[i].type == type)
            return &shapes[i];
    return NULL;
}

static bool has_slices(const ImageShape *shape)
{
    return shape->rank == 3 || shape->is_array;
}

static cl_int read_extent(const cl_image_desc *desc, const ImageShape *shape, size_t extent[3])
{
    extent[0] = desc->image_width;
    extent[1] = shape->rank > 1 ? desc->image_height : 1;
    extent[2] = shape->is_array ? desc->image_array_size : shape->rank > 2 ? desc->image_depth : 1;
    for (int d = 0; d < 3; d++)
        if (extent[d] == 0 || extent[d] > shape->max_extent[d])
            return extent[d] ? CL_INVALID_IMAGE_SIZE : CL_INVALID_IMAGE_DESCRIPTOR;
    return CL_SUCCESS;
}

// Pitches may be given only for memory that exists already.
static bool read_pitches(const cl_image_desc *desc, const ImageShape *shape, bool has_memory,
                         Image *image)
{
    size_t row_bytes = image->extent[0] * image->pixel_bytes, slice_bytes;
    size_t given_slice_pitch = has_slices(shape) ? desc->image_slice_pitch : 0;
    image->row_pitch = desc->image_row_pitch ?: row_bytes;
    if (__builtin_mul_overflow(image->row_pitch, image->extent[1], &slice_bytes))
        return false;
    image->slice_pitch = given_slice_pitch ?: slice_bytes;
    return (has_memory || !(desc->image_row_pitch || given_slice_pitch)) &&
           image->row_pitch >= row_bytes && image->row_pitch % image->pixel_bytes == 0 &&
           image->slice_pitch >= slice_bytes && image->slice_pitch % image->pixel_bytes == 0;
}

// Two types of image can be views of a buffer, and one of them must be.
static bool can_view(const MemoryOrder *order, const cl_image_desc *desc)
{
    if (!order->parent)
        return desc->image_type != CL_MEM_OBJECT_IMAGE1D_BUFFER;
    return memory_is(order->parent, A_BUFFER) && order->parent->context == order->context &&
           (desc->image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER ||
            desc->image_type == CL_MEM_OBJECT_IMAGE2D);
}

static cl_int describe(MemoryOrder *order, const cl_image_format *format, const cl_image_desc *desc,
                       Image *image)
{
    cl_int error = memory_check_order(order);
    if (error)
        return error;
    if (!format || !(image->pixel_bytes = format_pixel_bytes(format)))
        return CL_INVALID_IMAGE_FORMAT_DESCRIPTOR;
    image->format = *format;
    const ImageShape *shape = desc ? image_shape(desc->image_type) : NULL;
    if (!shape || desc->num_mip_levels || desc->num_samples)
        return CL_INVALID_IMAGE_DESCRIPTOR;
    order->parent = desc->buffer;
    if (!can_view(order, desc))
        return CL_INVALID_IMAGE_DESCRIPTOR;
    error = memory_check_order(order) ?: read_extent(desc, shape, image->extent);
    error = error ?: memory_check_host_pointer(order);
    if (error)
        return error;
    bool is_imported = order->properties && order->properties[0];
    if (!read_pitches(desc, shape, order->host_pointer || order->parent || is_imported, image))
        return CL_INVALID_IMAGE_DESCRIPTOR;
    return format_is_supported(format) ? CL_SUCCESS : CL_IMAGE_FORMAT_NOT_SUPPORTED;
}

static cl_int create(MemoryOrder *order, const cl_image_format *format, const cl_image_desc *desc,
                     cl_mem *memory)
{
    Image image = {0};
    cl_int error = describe(order, format, desc, &image);
    if (error)
        return error;
    size_t extent[3] = {image.extent[0] * image.pixel_bytes, image.extent[1], image.extent[2]};
    Box given = {order->host_pointer, image.row_pitch, image.slice_pitch, true};
    bool is_copied = !order->parent && order->flags & CL_MEM_COPY_HOST_PTR;
    if (is_copied) {
        image.row_pitch = extent[0];
        image.slice_pitch = extent[0] * extent[1];
    }
    size_t bytes = box_offset(0, image.slice_pitch, (size_t[]){0, 0, extent[2]});
    if (bytes > (order->parent ? order->parent->bytes : order->context->max_allocation))
        return CL_INVALID_IMAGE_SIZE;
    error = memory_new(order, desc->image_type, 0, bytes, memory);
    if (error)
        return error;
    (*memory)->image = image;
    return is_copied ? memory_initialise(*memory, given, image.row_pitch, image.slice_pitch, extent)
                     : CL_SUCCESS;
}

cl_mem clCreateImageWithProperties(cl_context context, const cl_mem_properties *properties,
                                   cl_mem_flags flags, const cl_image_format *format,
                                   const cl_image_desc *desc, void *host_pointer, cl_int *error_out)
{
    MemoryOrder order = {context, properties, flags, host_pointer, NULL};
    cl_mem image = NULL;
    cl_int error = create(&order, format, desc, &image);
    return object_deliver(image, error, error_out);
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                     const cl_image_desc *desc, void *host_pointer, cl_int *error_out)
{
    return clCreateImageWithProperties(context, NULL, flags, format, desc, host_pointer, error_out);
}

// OpenCL 1.1 had no descriptor to blame.
static cl_mem create_as_of_old(cl_context context, cl_mem_flags flags,
                               const cl_image_format *format, cl_image_desc desc,
                               void *host_pointer, cl_int *error_out)
{
    cl_int error;
    cl_mem image = clCreateImage(context, flags, format, &desc, host_pointer, &error);
    return object_deliver(
        image, error == CL_INVALID_IMAGE_DESCRIPTOR ? CL_INVALID_IMAGE_SIZE : error, error_out);
}

cl_mem clCreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                       size_t width, size_t height, size_t row_pitch, void *host_pointer,
                       cl_int *error_out)
{
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, width, height, .image_row_pitch = row_pitch};
    return create_as_of_old(context, flags, format, desc, host_pointer, error_out);
}

cl_mem clCreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                       size_t width, size_t height, size_t depth, size_t row_pitch,
                       size_t slice_pitch, void *host_pointer, cl_int *error_out)
{
    cl_image_desc desc = {
        CL_MEM_OBJECT_IMAGE3D,           width, height, depth, .image_row_pitch = row_pitch,
        .image_slice_pitch = slice_pitch};
    return create_as_of_old(context, flags, format, desc, host_pointer, error_out);
}

cl_int clGetImageInfo(cl_mem memory, QUERY_PARAMETERS)
{
    if (!memory_is(memory, AN_IMAGE))
        return CL_INVALID_MEM_OBJECT;
    const Image *image = &memory->image;
    const ImageShape *shape = image_shape(memory->type);
    const Answer answers[] = {
        {CL_IMAGE_FORMAT, ARRAY(&image->format, 1)},
        {CL_IMAGE_ELEMENT_SIZE, VALUE(size_t, image->pixel_bytes)},
        {CL_IMAGE_ROW_PITCH, VALUE(size_t, image->row_pitch)},
        {CL_IMAGE_SLICE_PITCH, VALUE(size_t, has_slices(shape) ? image->slice_pitch : 0)},
        {CL_IMAGE_WIDTH, VALUE(size_t, image->extent[0])},
        {CL_IMAGE_HEIGHT, VALUE(size_t, shape->rank > 1 ? image->extent[1] : 0)},
        {CL_IMAGE_DEPTH, VALUE(size_t, shape->rank > 2 ? image->extent[2] : 0)},
        {CL_IMAGE_ARRAY_SIZE, VALUE(size_t, shape->is_array ? image->extent[2] : 0)},
        {CL_IMAGE_BUFFER, VALUE(cl_mem, memory->parent)},
        {CL_IMAGE_NUM_MIP_LEVELS, VALUE(cl_uint, 0)},
        {CL_IMAGE_NUM_SAMPLES, VALUE(cl_uint, 0)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

static cl_int upload_descriptor(cl_mem memory, cl_device_id device, ClcImage *to)
{
    const Image *image = &memory->image;
    bool is_array = image_shape(memory->type)->is_array;
    ClcImage descriptor = {
        .data = (ClcU8 *)memory_address(memory, device),
        .row_bytes = image->row_pitch,
        .slice_bytes = image->slice_pitch,
        .width = (ClcU32)image->extent[0],
        .height = (ClcU32)image->extent[1],
        .depth = is_array ? 1 : (ClcU32)image->extent[2],
        .layers = is_array ? (ClcU32)image->extent[2] : 1,
        .channel_order = image->format.image_channel_order,
        .channel_type = image->format.image_channel_data_type,
        .pixel_bytes = (ClcU32)image->pixel_bytes,
        .channel_count = format_channel_count(&image->format),
    };
    return descriptor.data ? device_upload(device, to, &descriptor, sizeof descriptor)
                           : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

const ClcImage *image_descriptor(cl_mem memory, cl_device_id device)
{
    _Atomic(ClcImage *) *kept = &memory->image.descriptors[device->index];
    ClcImage *made = *kept ? NULL : BACKEND(device, allocate, MEMORY_DEVICE, sizeof *made);
    if (made && (upload_descriptor(memory, device, made) ||
                 !atomic_compare_exchange_strong(kept, &(ClcImage *){NULL}, made)))
        BACKEND(device, free, MEMORY_DEVICE, made, sizeof *made);
    return *kept;
}

void image_free_descriptors(cl_mem memory)
{
    for (int i = 0; i < platform.device_count; i++)
        if (memory->image.descriptors[i] && !platform.devices[i].is_lost)
            BACKEND(&platform.devices[i], free, MEMORY_DEVICE, memory->image.descriptors[i],
                    sizeof(ClcImage));
}
