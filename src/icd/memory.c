// What buffers and images share, and the making of buffers.

#include "icd/memory.h"

#include <limits.h>
#include <stdlib.h>

#include "icd/box.h"

bool memory_is(cl_mem memory, MemoryClass expected)
{
    return is_live(memory) && (expected == ANY_MEMORY ||
                               (expected == A_BUFFER) == (memory->type == CL_MEM_OBJECT_BUFFER));
}

char *memory_address(cl_mem memory, cl_device_id device)
{
    char *start = storage_address(memory->storage, device);
    return start ? start + memory->offset : NULL;
}

cl_int memory_acquire(cl_mem memory, cl_device_id device, size_t offset, size_t bytes,
                      Access access)
{
    return storage_acquire(memory->storage, device, memory->offset + offset, bytes, access);
}

static Access kernel_access(cl_mem_flags flags)
{
    return flags & CL_MEM_READ_ONLY    ? ACCESS_READ
           : flags & CL_MEM_WRITE_ONLY ? ACCESS_WRITE
                                       : ACCESS_UPDATE;
}

static Access host_access(cl_mem_flags flags)
{
    return (flags & (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS) ? 0 : ACCESS_READ) |
           (flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS) ? 0 : ACCESS_WRITE);
}

bool memory_allows_host(cl_mem memory, Access access)
{
    return !(access & ~host_access(memory->flags));
}

cl_int memory_check_order(MemoryOrder *order)
{
    if (!is_live(order->context))
        return CL_INVALID_CONTEXT;
    cl_mem_flags flags = order->flags;
    if (flags & ~(cl_mem_flags)(KERNEL_ACCESS_FLAGS | HOST_ACCESS_FLAGS | HOST_POINTER_FLAGS) ||
        has_several(flags & KERNEL_ACCESS_FLAGS) || has_several(flags & HOST_ACCESS_FLAGS) ||
        (flags & CL_MEM_USE_HOST_PTR && has_several(flags & HOST_POINTER_FLAGS)))
        return CL_INVALID_VALUE;
    if (!order->parent)
        return CL_SUCCESS;

    // A view allows no more than its parent does.
    cl_mem_flags inherited = order->parent->flags;
    order->flags |= (flags & KERNEL_ACCESS_FLAGS ? 0 : inherited & KERNEL_ACCESS_FLAGS) |
                    (flags & HOST_ACCESS_FLAGS ? 0 : inherited & HOST_ACCESS_FLAGS) |
                    (inherited & HOST_POINTER_FLAGS);
    bool is_wider = kernel_access(order->flags) & ~kernel_access(inherited) ||
                    host_access(order->flags) & ~host_access(inherited);
    return is_wider || flags & HOST_POINTER_FLAGS ? CL_INVALID_VALUE : CL_SUCCESS;
}

cl_int memory_check_host_pointer(const MemoryOrder *order)
{
    bool is_needed = !order->parent && order->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR);
    return is_needed == (order->host_pointer != NULL) ? CL_SUCCESS : CL_INVALID_HOST_PTR;
}

static void destroy(void *object)
{
    cl_mem memory = object;
    for (Mapping *mapping; (mapping = memory->mappings); free(mapping))
        memory->mappings = mapping->next;
    image_free_descriptors(memory);
    if (!memory->parent)
        storage_free(memory->storage);
    object_release(memory->parent);
    object_release(memory->context);
}

// cl_khr_external_memory's properties: one handle, and perhaps the devices that may import it.
static cl_int import_descriptor(cl_mem memory, const Property *opaque, const Property *dma_buf,
                                const Property *device_list)
{
    const Property *handle = opaque->given ? opaque : dma_buf;
    if (!opaque->given == !dma_buf->given)
        return CL_INVALID_PROPERTY;
    if (memory->flags & HOST_POINTER_FLAGS || memory->parent)
        return CL_INVALID_VALUE;
    if (handle->value > INT_MAX)
        return CL_INVALID_PROPERTY;
    Devices devices = memory->context->devices;
    cl_uint count = 0;
    while (device_list->given && device_list->given[count])
        count++;
    if (device_list->given && devices_read((const cl_device_id *)device_list->given, count,
                                           &memory->context->devices, &devices))
        return CL_INVALID_DEVICE;
    return storage_import(memory->storage, &devices,
                          (Import){.kind = opaque->given ? IMPORT_OPAQUE_FD : IMPORT_DMA_BUF,
                                   .descriptor = (int)handle->value,
                                   .may_be_read_only = memory->flags & CL_MEM_READ_ONLY});
}

// The pointer may be to shared memory, or to a GPU's own, as cudaMalloc gives.
static cl_int use_pointer(cl_mem memory, void *pointer)
{
    memory->host_pointer = pointer;
    size_t shared_bytes = svm_bytes_after(memory->context, pointer);
    if (shared_bytes) {
        storage_adopt_shared(memory->storage, pointer);
        return shared_bytes < memory->bytes ? CL_INVALID_BUFFER_SIZE : CL_SUCCESS;
    }
    cl_int error = storage_import(memory->storage, &memory->context->devices,
                                  (Import){.kind = IMPORT_DEVICE_POINTER, .address = pointer});
    if (error != CL_INVALID_PROPERTY)
        return error;
    storage_adopt(memory->storage, pointer);
    return CL_SUCCESS;
}

// Where it is likeliest to be used first.
static cl_device_id first_home(cl_mem memory)
{
    return memory->flags & CL_MEM_ALLOC_HOST_PTR ? HOST : memory->context->devices.items[0];
}

cl_int memory_new(const MemoryOrder *order, cl_mem_object_type type, size_t origin, size_t bytes,
                  cl_mem *made)
{
    cl_mem memory = *made = object_new(OBJECT_MEMORY, sizeof *memory, destroy);
    if (!memory)
        return CL_OUT_OF_HOST_MEMORY;
    cl_mem parent = memory->parent = object_retain(order->parent);
    memory->context = object_retain(order->context);
    memory->type = type;
    memory->flags = order->flags ?: CL_MEM_READ_WRITE;
    memory->bytes = bytes;
    memory->offset = parent ? parent->offset + origin : 0;
    memory->storage = parent ? parent->storage : storage_new(order->context, bytes);
    if (!memory->storage)
        return CL_OUT_OF_HOST_MEMORY;
    if (parent && parent->host_pointer)
        memory->host_pointer = (char *)parent->host_pointer + origin;

    Property known[] = {{.name = CL_EXTERNAL_MEMORY_HANDLE_OPAQUE_FD_KHR},
                        {.name = CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR},
                        {.name = CL_DEVICE_HANDLE_LIST_KHR, .is_list = true}};
    if (!properties_read(order->properties, known, COUNT_OF(known), &memory->properties))
        return CL_INVALID_PROPERTY;
    if (memory->properties.count > 1)
        return import_descriptor(memory, &known[0], &known[1], &known[2]);
    if (parent)
        return CL_SUCCESS;
    if (order->flags & CL_MEM_USE_HOST_PTR)
        return use_pointer(memory, order->host_pointer);
    // Among several devices, a replica waits until one of them needs it.
    bool can_wait = order->context->devices.count > 1 && !(order->flags & HOST_POINTER_FLAGS);
    return can_wait || memory_address(memory, first_home(memory))
               ? CL_SUCCESS
               : CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

cl_int memory_initialise(cl_mem memory, Box from, size_t row_pitch, size_t slice_pitch,
                         const size_t extent[3])
{
    cl_device_id device = first_home(memory);
    Copy copy = {.to = {memory_address(memory, device), row_pitch, slice_pitch},
                 .from = from,
                 .extent = {extent[0], extent[1], extent[2]}};
    boxes_simplify(&copy.to, &copy.from, copy.extent);
    return memory_acquire(memory, device, 0, memory->bytes, ACCESS_WRITE)
               ?: BACKEND(device, copy, NULL, &copy);
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties,
                                    cl_mem_flags flags, size_t bytes, void *host_pointer,
                                    cl_int *error_out)
{
    MemoryOrder order = {context, properties, flags, host_pointer, NULL};
    cl_mem buffer = NULL;
    cl_int error = memory_check_order(&order);
    if (!error && (bytes == 0 || bytes > context->max_allocation))
        error = CL_INVALID_BUFFER_SIZE;
    error = error ?: memory_check_host_pointer(&order);
    error = error ?: memory_new(&order, CL_MEM_OBJECT_BUFFER, 0, bytes, &buffer);
    if (!error && flags & CL_MEM_COPY_HOST_PTR)
        error = memory_initialise(buffer, (Box){host_pointer, bytes, bytes, true}, bytes, bytes,
                                  (size_t[]){bytes, 1, 1});
    return object_deliver(buffer, error, error_out);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host_pointer,
                      cl_int *error_out)
{
    return clCreateBufferWithProperties(context, NULL, flags, bytes, host_pointer, error_out);
}

static cl_int check_region(cl_mem parent, cl_buffer_create_type type,
                           const cl_buffer_region *region)
{
    if (type != CL_BUFFER_CREATE_TYPE_REGION || !region || region->origin > parent->bytes ||
        region->size > parent->bytes - region->origin)
        return CL_INVALID_VALUE;
    if (region->size == 0)
        return CL_INVALID_BUFFER_SIZE;
    return region->origin % CLC_ALIGN_BYTES ? CL_MISALIGNED_SUB_BUFFER_OFFSET : CL_SUCCESS;
}

cl_mem clCreateSubBuffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                         const void *description, cl_int *error_out)
{
    if (!memory_is(parent, A_BUFFER) || parent->parent)
        return object_deliver(NULL, CL_INVALID_MEM_OBJECT, error_out);
    const cl_buffer_region *region = description;
    MemoryOrder order = {.context = parent->context, .flags = flags, .parent = parent};
    cl_mem buffer = NULL;
    cl_int error = memory_check_order(&order) ?: check_region(parent, type, region);
    error = error ?: memory_new(&order, parent->type, region->origin, region->size, &buffer);
    return object_deliver(buffer, error, error_out);
}

cl_int clGetMemObjectInfo(cl_mem memory, QUERY_PARAMETERS)
{
    if (!is_live(memory))
        return CL_INVALID_MEM_OBJECT;
    cl_uint map_count = 0;
    platform_lock();
    for (const Mapping *it = memory->mappings; it; it = it->next)
        map_count++;
    platform_unlock();
    const Answer answers[] = {
        {CL_MEM_TYPE, VALUE(cl_mem_object_type, memory->type)},
        {CL_MEM_FLAGS, VALUE(cl_mem_flags, memory->flags)},
        {CL_MEM_SIZE, VALUE(size_t, memory->bytes)},
        {CL_MEM_HOST_PTR, VALUE(void *, memory->host_pointer)},
        {CL_MEM_MAP_COUNT, VALUE(cl_uint, map_count)},
        {CL_MEM_REFERENCE_COUNT, VALUE(cl_uint, memory->object.user_references)},
        {CL_MEM_CONTEXT, VALUE(cl_context, memory->context)},
        {CL_MEM_ASSOCIATED_MEMOBJECT, VALUE(cl_mem, memory->parent)},
        {CL_MEM_OFFSET, VALUE(size_t, memory_is(memory, A_BUFFER) ? memory->offset : 0)},
        {CL_MEM_USES_SVM_POINTER, VALUE(cl_bool, storage_is_shared(memory->storage))},
        {CL_MEM_PROPERTIES, ARRAY(memory->properties.words, memory->properties.count)},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}
