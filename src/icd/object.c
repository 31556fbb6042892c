// Pools of objects, and the API's functions that retain and release them.

#include "icd/object.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

#include "icd/queue.h"

enum { FIRST_CHUNK_SLOTS = 64 };

typedef struct Destructor {
    union {
        void (*of_context)(cl_context context, void *data);
        void (*of_memory)(cl_mem memory, void *data);
    };
    void *data;
    struct Destructor *next;
} Destructor;

static size_t chunk_bytes(const ObjectPool *pool, int chunk)
{
    return (pool->slot_bytes * FIRST_CHUNK_SLOTS) << chunk;
}

static void add_free(ObjectPool *pool, Object *object)
{
    ASAN_POISON_MEMORY_REGION(object + 1, pool->slot_bytes - sizeof *object);
    object->next_free = NULL;
    *(pool->first_free ? &pool->last_free->next_free : &pool->first_free) = object;
    pool->last_free = object;
}

static void grow(ObjectPool *pool, ObjectKind kind, size_t slot_bytes)
{
    int count = pool->chunk_count;
    if (count == 0)
        pool->slot_bytes = slot_bytes;
    char *chunk = calloc(1, chunk_bytes(pool, count));
    if (!chunk)
        return;
    for (size_t at = 0; at < chunk_bytes(pool, count); at += slot_bytes) {
        Object *object = (Object *)(chunk + at);
        object->dispatch = &dispatch_table;
        object->kind = kind;
        add_free(pool, object);
    }
    pool->chunks[count] = chunk;
    pool->chunk_count = count + 1;
}

void *object_new(ObjectKind kind, size_t bytes, void (*destroy)(void *object))
{
    ObjectPool *pool = &platform.pools[kind];
    pthread_mutex_lock(&platform.pool_lock);
    if (!pool->first_free)
        grow(pool, kind, bytes);
    Object *object = pool->first_free;
    if (object) {
        pool->first_free = object->next_free;
        ASAN_UNPOISON_MEMORY_REGION(object + 1, bytes - sizeof *object);
        memset(object + 1, 0, bytes - sizeof *object);
        object->destroy = destroy;
        object->generation++;
        atomic_store_explicit(&object->user_references, 1, memory_order_relaxed);
        atomic_store_explicit(&object->references, 1, memory_order_release);
    }
    pthread_mutex_unlock(&platform.pool_lock);
    return object;
}

bool object_is_live(const void *handle, ObjectKind kind)
{
    const ObjectPool *pool = &platform.pools[kind];
    for (int i = pool->chunk_count - 1; i >= 0; i--) {
        uintptr_t offset = (uintptr_t)handle - (uintptr_t)pool->chunks[i];
        if (offset < chunk_bytes(pool, i))
            return offset % pool->slot_bytes == 0 && ((const Object *)handle)->references > 0;
    }
    return false;
}

void object_visit_all(ObjectKind kind, void (*visit)(void *object))
{
    const ObjectPool *pool = &platform.pools[kind];
    for (int i = 0; i < pool->chunk_count; i++)
        for (size_t at = 0; at < chunk_bytes(pool, i); at += pool->slot_bytes)
            if (((Object *)(pool->chunks[i] + at))->references > 0)
                visit(pool->chunks[i] + at);
}

void *object_retain(void *object)
{
    if (object)
        ((Object *)object)->references++;
    return object;
}

static void call_destructors(Object *object)
{
    for (Destructor *destructor; (destructor = object->destructors); free(destructor)) {
        object->destructors = destructor->next;
        if (object->kind == OBJECT_CONTEXT)
            destructor->of_context((cl_context)object, destructor->data);
        else
            destructor->of_memory((cl_mem)object, destructor->data);
    }
}

void object_release(void *handle)
{
    Object *object = handle;
    if (!object || --object->references > 0)
        return;
    call_destructors(object);
    object->destroy(object);
    pthread_mutex_lock(&platform.pool_lock);
    add_free(&platform.pools[object->kind], object);
    pthread_mutex_unlock(&platform.pool_lock);
}

bool object_retain_if_same(void *handle, unsigned generation)
{
    Object *object = handle;
    unsigned count = object->references;
    while (count > 0 && !atomic_compare_exchange_weak(&object->references, &count, count + 1))
        continue;
    bool is_same = count > 0 && object->generation == generation;
    if (count > 0 && !is_same)
        object_release(object);
    return is_same;
}

bool object_release_unless_last(void *handle)
{
    Object *object = handle;
    unsigned count = object->references;
    while (count > 1 && !atomic_compare_exchange_weak(&object->references, &count, count - 1))
        continue;
    return count > 1;
}

void *object_deliver(void *object, cl_int error, cl_int *error_out)
{
    if (error_out)
        *error_out = error;
    if (!error)
        return object;
    object_release(object);
    return NULL;
}

static const cl_int invalid_handle[OBJECT_KIND_COUNT] = {
    [OBJECT_CONTEXT] = CL_INVALID_CONTEXT,   [OBJECT_QUEUE] = CL_INVALID_COMMAND_QUEUE,
    [OBJECT_MEMORY] = CL_INVALID_MEM_OBJECT, [OBJECT_SAMPLER] = CL_INVALID_SAMPLER,
    [OBJECT_PROGRAM] = CL_INVALID_PROGRAM,   [OBJECT_KERNEL] = CL_INVALID_KERNEL,
    [OBJECT_EVENT] = CL_INVALID_EVENT,
};

static cl_int user_retain(void *handle, ObjectKind kind)
{
    if (!object_is_live(handle, kind))
        return invalid_handle[kind];
    ((Object *)object_retain(handle))->user_references++;
    return CL_SUCCESS;
}

// A release too many must not take a reference that a queued command relies on.
static cl_int user_release(void *handle, ObjectKind kind)
{
    if (!object_is_live(handle, kind))
        return invalid_handle[kind];
    Object *object = handle;
    unsigned count = object->user_references;
    do {
        if (count == 0)
            return invalid_handle[kind];
    } while (!atomic_compare_exchange_weak(&object->user_references, &count, count - 1));
    if (kind == OBJECT_QUEUE)
        clFlush(handle);
    object_release(object);
    return CL_SUCCESS;
}

#define RETAIN_AND_RELEASE(Name, Handle, handle)                                                   \
    cl_int clRetain##Name(Handle handle)                                                           \
    {                                                                                              \
        return user_retain(handle, object_kind_of(handle));                                        \
    }                                                                                              \
    cl_int clRelease##Name(Handle handle)                                                          \
    {                                                                                              \
        return user_release(handle, object_kind_of(handle));                                       \
    }

RETAIN_AND_RELEASE(Context, cl_context, context)
RETAIN_AND_RELEASE(CommandQueue, cl_command_queue, command_queue)
RETAIN_AND_RELEASE(MemObject, cl_mem, memobj)
RETAIN_AND_RELEASE(Sampler, cl_sampler, sampler)
RETAIN_AND_RELEASE(Program, cl_program, program)
RETAIN_AND_RELEASE(Kernel, cl_kernel, kernel)
RETAIN_AND_RELEASE(Event, cl_event, event)

// They are called latest first.
static cl_int add_destructor(void *handle, ObjectKind kind, Destructor destructor)
{
    if (!object_is_live(handle, kind))
        return invalid_handle[kind];
    if (!destructor.of_context)
        return CL_INVALID_VALUE;
    Destructor *added = malloc(sizeof *added);
    if (!added)
        return CL_OUT_OF_HOST_MEMORY;
    *added = destructor;
    while (!atomic_compare_exchange_weak(&((Object *)handle)->destructors, &added->next, added))
        continue;
    return CL_SUCCESS;
}

cl_int clSetContextDestructorCallback(cl_context context, void (*notify)(cl_context, void *),
                                      void *data)
{
    return add_destructor(context, OBJECT_CONTEXT, (Destructor){.of_context = notify, data});
}

cl_int clSetMemObjectDestructorCallback(cl_mem memory, void (*notify)(cl_mem, void *), void *data)
{
    return add_destructor(memory, OBJECT_MEMORY, (Destructor){.of_memory = notify, data});
}
