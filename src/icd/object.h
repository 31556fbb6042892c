// What OpenCL's objects have in common: handles that can be checked, and counts of references.
//
// An object's memory is only ever reused for its own kind, and as late as possible. So the loader
// can read the dispatch table of a released handle, and we can tell that it was released.

#pragma once

#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef enum {
    OBJECT_CONTEXT,
    OBJECT_QUEUE,
    OBJECT_MEMORY,
    OBJECT_SAMPLER,
    OBJECT_PROGRAM,
    OBJECT_BINARY,
    OBJECT_KERNEL,
    OBJECT_EVENT,
    OBJECT_KIND_COUNT,
} ObjectKind;

// Every object starts with this.
typedef struct Object {
    const cl_icd_dispatch *dispatch;
    atomic_uint references;      // the user's and ours
    atomic_uint user_references; // which is the count that queries give
    ObjectKind kind;
    unsigned generation; // tells it from earlier objects at its address
    void (*destroy)(void *object);
    _Atomic(struct Destructor *) destructors;
    struct Object *next_free;
} Object;

// The objects of one kind. Each chunk has twice the slots of the one before.
typedef struct {
    size_t slot_bytes;
    char *chunks[32];
    atomic_int chunk_count;
    Object *first_free, *last_free;
} ObjectPool;

extern const cl_icd_dispatch dispatch_table;

// Zeroed, with one reference, which is the user's. Returns NULL when memory is short.
void *object_new(ObjectKind kind, size_t bytes, void (*destroy)(void *object));
// Any address may be asked about.
bool object_is_live(const void *handle, ObjectKind kind);
void object_visit_all(ObjectKind kind, void (*visit)(void *object));

// Our own references. Both accept NULL. A release may run the user's callbacks, so it is never done
// under a lock.
void *object_retain(void *object);
void object_release(void *object);
// Retains an object that was not held, unless it has died since it had that generation.
bool object_retain_if_same(void *object, unsigned generation);
// Keeps the reference, and returns false, if it is the last.
bool object_release_unless_last(void *object);

#define object_kind_of(handle)                                                                     \
    _Generic(handle, cl_context                                                                    \
             : OBJECT_CONTEXT, cl_command_queue                                                    \
             : OBJECT_QUEUE, cl_mem                                                                \
             : OBJECT_MEMORY, cl_sampler                                                           \
             : OBJECT_SAMPLER, cl_program                                                          \
             : OBJECT_PROGRAM, cl_kernel                                                           \
             : OBJECT_KERNEL, cl_event                                                             \
             : OBJECT_EVENT)
#define is_live(handle) object_is_live(handle, object_kind_of(handle))

// The end of a function that makes an object: gives it, or on an error releases it and gives NULL.
void *object_deliver(void *object, cl_int error, cl_int *error_out);
