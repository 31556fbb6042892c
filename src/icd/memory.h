// Memory objects and samplers. A buffer or an image is a view of a range of a Storage.

#pragma once

#include "icd/storage.h"

static const cl_external_memory_handle_type_khr importable_handles[] = {
    CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR, CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR};

enum {
    KERNEL_ACCESS_FLAGS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY,
    HOST_ACCESS_FLAGS = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS,
    HOST_POINTER_FLAGS = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR,
};

// Every kind of image is a box of pixels, whose slices are an array's layers.
typedef struct {
    cl_image_format format;
    size_t pixel_bytes;
    size_t extent[3];
    size_t row_pitch, slice_pitch;
    _Atomic(ClcImage *) descriptors[MAX_DEVICES]; // in each device's memory, once it has one
} Image;

typedef struct Mapping {
    void *pointer;
    size_t offset, bytes;
    bool is_written;
    struct Mapping *next;
} Mapping;

struct _cl_mem {
    Object object;
    cl_context context;
    cl_mem_object_type type;
    cl_mem_flags flags;
    Properties properties;
    void *host_pointer; // with CL_MEM_USE_HOST_PTR

    cl_mem parent; // the buffer that it was made from. NULL if it owns its storage
    Storage *storage;
    size_t offset, bytes; // in the storage
    Mapping *mappings;
    Image image;
};

typedef enum { ANY_MEMORY, A_BUFFER, AN_IMAGE } MemoryClass;

// memory.c

// Whether a handle is live, and of the class.
bool memory_is(cl_mem memory, MemoryClass expected);

// What the user asks of a new memory object.
typedef struct {
    cl_context context;
    const cl_mem_properties *properties;
    cl_mem_flags flags;
    void *host_pointer;
    cl_mem parent;
} MemoryOrder;

// Checks the context and the flags, and adds those that it inherits.
cl_int memory_check_order(MemoryOrder *order);
cl_int memory_check_host_pointer(const MemoryOrder *order);
// For an order that has been checked. A view starts `origin` bytes into its parent. Sets `memory`
// if there is something to release.
cl_int memory_new(const MemoryOrder *order, cl_mem_object_type type, size_t origin, size_t bytes,
                  cl_mem *memory);
// Gives a new object the contents of a box in the host's memory, as CL_MEM_COPY_HOST_PTR asks.
cl_int memory_initialise(cl_mem memory, Box from, size_t row_pitch, size_t slice_pitch,
                         const size_t extent[3]);
// Whether the host may read or write it.
bool memory_allows_host(cl_mem memory, Access access);

// As for its storage, with offsets from its own start.
char *memory_address(cl_mem memory, cl_device_id device);
cl_int memory_acquire(cl_mem memory, cl_device_id device, size_t offset, size_t bytes,
                      Access access);

// image.c

// How a type of image names its dimensions.
typedef struct {
    cl_mem_object_type type;
    int rank; // without the layers
    bool is_array;
    size_t max_extent[3];
} ImageShape;

const ImageShape *image_shape(cl_mem_object_type type); // NULL for any other type
// Returns NULL when memory is short.
const ClcImage *image_descriptor(cl_mem image, cl_device_id device);
void image_free_descriptors(cl_mem image);

// format.c

// Both give 0 for a format that OpenCL does not define.
size_t format_pixel_bytes(const cl_image_format *format);
cl_uint format_channel_count(const cl_image_format *format);
bool format_is_supported(const cl_image_format *format);
// Converts four floats, ints or uints to a pixel, as write_image does.
void format_encode(const cl_image_format *format, const void *colour, unsigned char *pixel);

// sampler.c

struct _cl_sampler {
    Object object;
    cl_context context;
    cl_bool is_normalized;
    cl_addressing_mode addressing;
    cl_filter_mode filter;
    Properties properties;
};

// As a kernel gets it.
uint64_t sampler_bits(cl_sampler sampler);

// svm.c

// The bytes from `pointer` to the end of its allocation; 0 if it is in none.
size_t svm_bytes_after(cl_context context, const void *pointer);
void svm_free_all(cl_context context);
