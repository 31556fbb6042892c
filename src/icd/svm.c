// Coarse-grained shared virtual memory. The back end keeps it coherent between commands, so maps
// and migrations only order them.

#include <search.h>
#include <stdlib.h>

#include "icd/transfer.h"

typedef struct {
    char *block; // as the back end gave it
    size_t block_bytes;
    cl_device_id allocator;
    uintptr_t start, end; // what the user has of it
} Allocation;

// Ranges that overlap are equal, so a range of one byte finds its allocation.
static int compare(const void *left, const void *right)
{
    const Allocation *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static Allocation *find(cl_context context, const void *pointer)
{
    Allocation key = {.start = (uintptr_t)pointer, .end = (uintptr_t)pointer + 1};
    Allocation **found = tfind(&key, &context->shared_allocations, compare);
    return found ? *found : NULL;
}

size_t svm_bytes_after(cl_context context, const void *pointer)
{
    platform_lock();
    const Allocation *allocation = find(context, pointer);
    size_t bytes = allocation ? allocation->end - (uintptr_t)pointer : 0;
    platform_unlock();
    return bytes;
}

static void free_allocation(void *data)
{
    Allocation *allocation = data;
    if (allocation->block && !allocation->allocator->is_lost)
        BACKEND(allocation->allocator, free, MEMORY_SHARED, allocation->block,
                allocation->block_bytes);
    free(allocation);
}

void svm_free_all(cl_context context)
{
    tdestroy(context->shared_allocations, free_allocation);
}

void *clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment)
{
    if (!is_live(context) || flags & ~(cl_bitfield)KERNEL_ACCESS_FLAGS || has_several(flags) ||
        bytes == 0 || bytes > context->max_allocation || has_several(alignment))
        return NULL;
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return NULL;
    size_t padding = alignment > CLC_ALIGN_BYTES ? alignment - 1 : 0;
    cl_device_id allocator = context->gpu ?: HOST;
    char *block = BACKEND(allocator, allocate, MEMORY_SHARED, bytes + padding);
    uintptr_t start = ((uintptr_t)block + padding) & ~padding;
    *allocation = (Allocation){block, bytes + padding, allocator, start, start + bytes};
    platform_lock();
    bool is_kept = block && tsearch(allocation, &context->shared_allocations, compare);
    platform_unlock();
    if (is_kept)
        return block + (start - (uintptr_t)block);
    free_allocation(allocation);
    return NULL;
}

void clSVMFree(cl_context context, void *pointer)
{
    if (!is_live(context))
        return;
    platform_lock();
    Allocation *allocation = find(context, pointer);
    bool is_its_start = allocation && allocation->start == (uintptr_t)pointer;
    if (is_its_start)
        tdelete(allocation, &context->shared_allocations, compare);
    platform_unlock();
    if (is_its_start)
        free_allocation(allocation);
}

typedef void FreeFunction(cl_command_queue queue, cl_uint count, void **pointers, void *data);

typedef struct {
    cl_command_queue queue;
    FreeFunction *function;
    void *data;
    cl_uint count;
    void *pointers[];
} Freeing;

static cl_int send_free(void *data, cl_device_id host, Stream *stream)
{
    (void)host, (void)stream;
    Freeing *freeing = data;
    if (freeing->function)
        freeing->function(freeing->queue, freeing->count, freeing->pointers, freeing->data);
    for (cl_uint i = 0; i < freeing->count && !freeing->function; i++)
        clSVMFree(freeing->queue->context, freeing->pointers[i]);
    return CL_SUCCESS;
}

cl_int clEnqueueSVMFree(cl_command_queue queue, cl_uint count, void **pointers,
                        FreeFunction *function, void *data, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_FREE, false);
    cl_int error = request_check(request);
    if (error || !pointers != !count)
        return error ?: CL_INVALID_VALUE;
    Command *command = command_new(request, 0, sizeof(Freeing) + count * sizeof *pointers);
    if (!command)
        return CL_OUT_OF_HOST_MEMORY;
    Freeing *freeing = command->data;
    *freeing = (Freeing){queue, function, data, count};
    for (cl_uint i = 0; i < count; i++)
        freeing->pointers[i] = pointers[i];
    command->send = send_free;
    command->is_on_host = true;
    return command_enqueue(command, request, CL_SUCCESS);
}

// The pointer may be to any of the host's memory, but a range must not run out of an allocation.
static cl_int find_place(const Request *request, const void *pointer, size_t bytes, Place *place)
{
    cl_int error = request_check(request);
    if (error)
        return error;
    size_t room = svm_bytes_after(request->queue->context, pointer);
    *place = place_on_host(pointer, bytes);
    place->is_shared = room > 0;
    return !pointer || (room && room < bytes) ? CL_INVALID_VALUE : CL_SUCCESS;
}

cl_int clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool is_blocking, void *to_pointer,
                          const void *from_pointer, size_t bytes, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_MEMCPY, is_blocking);
    Place to, from;
    cl_int error = find_place(request, to_pointer, bytes, &to)
                       ?: find_place(request, from_pointer, bytes, &from);
    if (error)
        return error;
    return bytes ? transfer_copy(request, to, from, (size_t[]){bytes, 1, 1})
                 : request_mark(request);
}

cl_int clEnqueueSVMMemFill(cl_command_queue queue, void *pointer, const void *pattern,
                           size_t pattern_bytes, size_t bytes, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_MEMFILL, false);
    Place place;
    return find_place(request, pointer, bytes, &place)
               ?: transfer_fill(request, place, (size_t[]){bytes, 1, 1}, pattern, pattern_bytes);
}

cl_int clEnqueueSVMMap(cl_command_queue queue, cl_bool is_blocking, cl_map_flags flags,
                       void *pointer, size_t bytes, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_MAP, is_blocking);
    cl_int error = find_place(request, pointer, bytes, &(Place){0});
    return error ?: bytes && map_access(flags) ? request_mark(request) : CL_INVALID_VALUE;
}

cl_int clEnqueueSVMUnmap(cl_command_queue queue, void *pointer, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_UNMAP, false);
    return find_place(request, pointer, 0, &(Place){0}) ?: request_mark(request);
}

cl_int clEnqueueSVMMigrateMem(cl_command_queue queue, cl_uint count, const void **pointers,
                              const size_t *sizes, cl_mem_migration_flags flags, EVENT_PARAMETERS)
{
    const Request *request = REQUEST(CL_COMMAND_SVM_MIGRATE_MEM, false);
    cl_int error = request_check(request) ?: migration_check_flags(flags);
    if (error || !pointers || count == 0)
        return error ?: CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++) {
        size_t room = svm_bytes_after(queue->context, pointers[i]);
        if (room == 0 || (sizes && sizes[i] > room))
            return CL_INVALID_VALUE;
    }
    return request_mark(request);
}
