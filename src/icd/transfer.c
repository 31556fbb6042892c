// The commands that move bytes: copies, fills, maps and migrations.

#include "icd/transfer.h"

#include <stdlib.h>
#include <utlist.h>

static bool is_valid(Place place, const size_t extent[3])
{
    return extent[0] && extent[1] && extent[2] && (place.memory || place.pointer) &&
           box_fits(place.layout, extent,
                    place.memory ? place.memory->bytes : UINTPTR_MAX - (uintptr_t)place.pointer);
}

static size_t span_of(Place place, const size_t extent[3])
{
    return box_span(place.layout.row_pitch, place.layout.slice_pitch, extent);
}

static cl_int locate(Command *command, Place place, const size_t extent[3], Access access, Box *box)
{
    *box = (Box){.row_pitch = place.layout.row_pitch, .slice_pitch = place.layout.slice_pitch};
    if (!place.memory) {
        box->at = (char *)place.pointer + place.layout.offset;
        box->is_pageable = !place.is_shared;
        command->is_slow |= box->is_pageable;
        return CL_SUCCESS;
    }
    size_t span = span_of(place, extent);
    if (span > extent[0] * extent[1] * extent[2]) // the bytes between its rows must survive
        access |= ACCESS_READ;
    return command_use(command, (Use){place.memory, place.layout.offset, span, .access = access},
                       &box->at);
}

static bool overlap(Place a, Place b, const size_t extent[3])
{
    if (!a.memory != !b.memory || (a.memory && a.memory->storage != b.memory->storage))
        return false;
    a.layout.offset += a.memory ? a.memory->offset : (uintptr_t)a.pointer;
    b.layout.offset += b.memory ? b.memory->offset : (uintptr_t)b.pointer;
    return boxes_overlap(a.layout, b.layout, extent);
}

// A buffer may be read into, or written from, the very memory that it was made on.
static cl_int send_copy(void *data, cl_device_id device, Stream *stream)
{
    const Copy *copy = data;
    bool is_in_place = copy->to.at == copy->from.at && copy->to.row_pitch == copy->from.row_pitch &&
                       copy->to.slice_pitch == copy->from.slice_pitch;
    return is_in_place ? CL_SUCCESS : BACKEND(device, copy, stream, copy);
}

cl_int transfer_copy(const Request *request, Place to, Place from, const size_t extent[3])
{
    if (!is_valid(to, extent) || !is_valid(from, extent))
        return CL_INVALID_VALUE;
    if ((to.memory && !from.memory && !memory_allows_host(to.memory, ACCESS_WRITE)) ||
        (from.memory && !to.memory && !memory_allows_host(from.memory, ACCESS_READ)))
        return CL_INVALID_OPERATION;
    if (overlap(to, from, extent))
        return CL_MEM_COPY_OVERLAP;
    Command *command = command_new(request, 2, sizeof(Copy));
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Copy *copy = command->data;
    *copy = (Copy){.extent = {extent[0], extent[1], extent[2]}};
    command->send = send_copy;
    cl_int error = locate(command, from, extent, ACCESS_READ, &copy->from)
                       ?: locate(command, to, extent, ACCESS_WRITE, &copy->to);
    boxes_simplify(&copy->to, &copy->from, copy->extent);
    return command_enqueue(command, request, error);
}

static cl_int send_fill(void *data, cl_device_id device, Stream *stream)
{
    return BACKEND(device, fill, stream, data);
}

cl_int transfer_fill(const Request *request, Place to, const size_t extent[3], const void *pattern,
                     size_t pattern_bytes)
{
    if (!pattern || !pattern_bytes || pattern_bytes > MAX_PATTERN_BYTES ||
        has_several(pattern_bytes) || extent[0] % pattern_bytes ||
        ((uintptr_t)to.pointer + to.layout.offset) % pattern_bytes)
        return CL_INVALID_VALUE;
    if (extent[0] == 0 && (to.memory ? to.layout.offset <= to.memory->bytes : to.pointer != NULL))
        return request_mark(request);
    if (!is_valid(to, extent))
        return CL_INVALID_VALUE;
    Command *command = command_new(request, 1, sizeof(Fill));
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Fill *fill = command->data;
    *fill = (Fill){.extent = {extent[0], extent[1], extent[2]}, .pattern_bytes = pattern_bytes};
    memcpy(fill->pattern, pattern, pattern_bytes);
    command->send = send_fill;
    command->is_on_host = !to.memory && !to.is_shared;
    cl_int error = locate(command, to, extent, ACCESS_WRITE, &fill->to);
    boxes_simplify(&fill->to, &fill->to, fill->extent);
    return command_enqueue(command, request, error);
}

// Maps. The pointer is into the host's replica, so the cpu copies nothing.

Access map_access(cl_map_flags flags)
{
    if (flags == CL_MAP_WRITE_INVALIDATE_REGION)
        return ACCESS_WRITE;
    if (flags & ~(cl_map_flags)(CL_MAP_READ | CL_MAP_WRITE))
        return 0;
    return flags == CL_MAP_READ ? ACCESS_READ : ACCESS_UPDATE;
}

static void add_mapping(cl_mem memory, Mapping *mapping)
{
    platform_lock();
    LL_PREPEND(memory->mappings, mapping);
    platform_unlock();
}

static Mapping *take_mapping(cl_mem memory, const void *pointer)
{
    Mapping *mapping;
    platform_lock();
    LL_SEARCH_SCALAR(memory->mappings, mapping, pointer, pointer);
    if (mapping)
        LL_DELETE(memory->mappings, mapping);
    platform_unlock();
    return mapping;
}

cl_int transfer_map(const Request *request, Place place, const size_t extent[3], cl_map_flags flags,
                    void **pointer)
{
    Access access = map_access(flags);
    if (!access || !is_valid(place, extent))
        return CL_INVALID_VALUE;
    if (!memory_allows_host(place.memory, flags == CL_MAP_WRITE ? ACCESS_WRITE : access))
        return CL_INVALID_OPERATION;
    Command *command = command_new(request, 1, 0);
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    command->is_on_host = true;
    Box box;
    Mapping *mapping = malloc(sizeof *mapping);
    cl_int error = mapping ? locate(command, place, extent, access, &box) : CL_OUT_OF_HOST_MEMORY;
    error = command_enqueue(command, request, error);
    if (error) {
        free(mapping);
        return error;
    }
    *mapping = (Mapping){box.at, place.layout.offset, span_of(place, extent),
                         .is_written = access & ACCESS_WRITE};
    add_mapping(place.memory, mapping);
    *pointer = box.at;
    return CL_SUCCESS;
}

// What the host wrote goes to the queue's device now, rather than delay the next kernel. That
// starts from the host, since a read that is still in flight may be writing the mapped bytes.
static cl_int unmap_written(const Request *request, cl_mem memory, const Mapping *mapping)
{
    Command *command = command_new(request, 2, 0);
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Use written = {memory, mapping->offset, mapping->bytes, ACCESS_WRITE, HOST};
    Use uploaded = {memory, mapping->offset, mapping->bytes, ACCESS_READ, request->queue->device};
    command->is_on_host = true;
    cl_int error = command_use(command, written, NULL) ?: command_use(command, uploaded, NULL);
    return command_enqueue(command, request, error);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void *pointer,
                               EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_UNMAP_MEM_OBJECT, false);
    cl_int error = request_check_memory(request, memory, ANY_MEMORY);
    Mapping *mapping = error ? NULL : take_mapping(memory, pointer);
    if (!mapping)
        return error ?: CL_INVALID_VALUE;
    error = mapping->is_written ? unmap_written(request, memory, mapping) : request_mark(request);
    if (error)
        add_mapping(memory, mapping);
    else
        free(mapping);
    return error;
}

// Migrations, of whole objects

cl_int migration_check_flags(cl_mem_migration_flags flags)
{
    cl_bitfield known = CL_MIGRATE_MEM_OBJECT_HOST | CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
    return flags & ~known ? CL_INVALID_VALUE : CL_SUCCESS;
}

static cl_int check_objects(const Request *request, cl_uint count, const cl_mem *objects)
{
    cl_int error = request_check(request) ?: !objects != !count ? CL_INVALID_VALUE : CL_SUCCESS;
    for (cl_uint i = 0; i < count && !error; i++)
        error = request_check_memory(request, objects[i], ANY_MEMORY);
    return error;
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem *objects,
                                  cl_mem_migration_flags flags, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_MIGRATE_MEM_OBJECTS, false);
    cl_int error = check_objects(request, count, objects) ?: migration_check_flags(flags);
    if (error || count == 0)
        return error ?: CL_INVALID_VALUE;
    Command *command = command_new(request, count, 0);
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    command->is_slow = true;
    command->is_on_host = flags & CL_MIGRATE_MEM_OBJECT_HOST;
    Access access = flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED ? ACCESS_WRITE : ACCESS_READ;
    for (cl_uint i = 0; i < count && !error; i++)
        error =
            command_use(command, (Use){objects[i], 0, objects[i]->bytes, .access = access}, NULL);
    return command_enqueue(command, request, error);
}

// Release brings the imported replica up to date, and it is then the only one. Acquisition is free.
static cl_int hand_over(const Request *request, cl_uint count, const cl_mem *objects)
{
    cl_int error = check_objects(request, count, objects);
    for (cl_uint i = 0; i < count && !error; i++)
        error = storage_importer(objects[i]->storage) ? CL_SUCCESS : CL_INVALID_MEM_OBJECT;
    Command *command = error ? NULL : command_new(request, count, 0);
    if (!command)
        return error ?: CL_OUT_OF_HOST_MEMORY;
    for (cl_uint i = 0; i < count && !error; i++) {
        cl_device_id importer = storage_importer(objects[i]->storage);
        Use use = {objects[i], 0, objects[i]->bytes, ACCESS_READ, importer};
        command->is_on_host |= importer != request->queue->device;
        error = command_use(command, use, NULL);
    }
    return command_enqueue(command, request, error);
}

cl_int clEnqueueAcquireExternalMemObjectsKHR(cl_command_queue queue, cl_uint count,
                                             const cl_mem *objects, EVENT_PARAMETERS)
{
    return hand_over(REQUEST(CL_COMMAND_ACQUIRE_EXTERNAL_MEM_OBJECTS_KHR, false), count, objects);
}

cl_int clEnqueueReleaseExternalMemObjectsKHR(cl_command_queue queue, cl_uint count,
                                             const cl_mem *objects, EVENT_PARAMETERS)
{
    return hand_over(REQUEST(CL_COMMAND_RELEASE_EXTERNAL_MEM_OBJECTS_KHR, false), count, objects);
}
