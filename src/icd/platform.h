// The platform, its devices and its contexts.
//
// OpenCL's first call takes no handle, so the platform is a global: the driver's only one.

#pragma once

#include "icd/backend.h"
#include "icd/object.h"
#include "icd/query.h"

enum { MAX_DEVICES = 17, MAX_NAMES = 48 };

// The limits of every device.
enum {
    MAX_IMAGE_SIDE = 16384,
    MAX_IMAGE_3D_SIDE = 2048,
    MAX_IMAGE_LAYERS = 2048,
    MAX_IMAGE_BUFFER_PIXELS = 1 << 27,
    PRINT_BUFFER_BYTES = 4 << 20,
};

// Extensions or features, in both of the forms that queries give.
typedef struct {
    cl_name_version items[MAX_NAMES];
    size_t count;
    char text[MAX_NAMES * CL_NAME_VERSION_MAX_NAME_SIZE];
} Names;

struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
    int index; // in the platform
    Hardware *hardware;
    Names extensions, features;
    bool is_lost; // in the child of a fork, to which a GPU is closed
};

typedef struct {
    cl_device_id items[MAX_DEVICES];
    cl_uint count;
} Devices;

// The thread that runs the callbacks of events.
typedef struct {
    bool is_started;
    pthread_t thread;
    pthread_cond_t posted;
    struct Callback *due;
} Notifier;

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch;
    pthread_once_t started;
    struct _cl_device_id devices[MAX_DEVICES];
    int device_count;
    Names extensions;
    Clc *clc;

    // Of all that changes in an object. It is held briefly, and never during a call to a back end,
    // the compiler or the user, so a fork can wait for it.
    pthread_mutex_t lock;
    pthread_cond_t user_event_set;
    Notifier notifier;
    bool has_lost_workers; // in the child of a fork, until it first waits or polls

    pthread_mutex_t open_lock; // of Backend.open
    pthread_mutex_t pool_lock;
    ObjectPool pools[OBJECT_KIND_COUNT];
};

extern struct _cl_platform_id platform;

// The cpu, which also stands for the host's memory in a context that it is no part of.
#define HOST (&platform.devices[0])

// BACKEND(device, copy, stream, &copy) calls a function of the device's back end.
#define BACKEND(device, function, ...)                                                             \
    (device)->hardware->backend->function((device)->hardware, __VA_ARGS__)

static inline void platform_lock(void)
{
    pthread_mutex_lock(&platform.lock);
}

static inline void platform_unlock(void)
{
    pthread_mutex_unlock(&platform.lock);
}

// Waits under the lock for a signal. Returns false if the clock reached `deadline` first.
bool platform_wait_until(pthread_cond_t *condition, cl_ulong deadline);
// Nanoseconds on the one clock of the host and of all devices.
cl_ulong platform_time(void);
// Starts a thread that is never joined, and that takes none of the host's signals.
bool platform_start_thread(pthread_t *thread, void *(*run)(void *data), void *data);
// Whether a handle means this platform. NULL does.
bool platform_is_meant(cl_platform_id handle);

// Adds those of the blank-separated words that are not there yet.
void names_add(Names *names, const char *words, cl_version version);
bool names_have(const Names *names, const char *name);

// device.c

void device_describe(cl_device_id device, int index, Hardware *hardware);
bool device_is_valid(cl_device_id device);
cl_ulong device_max_allocation(cl_device_id device);
size_t device_max_sub_groups(cl_device_id device);
// Copies from the host's memory to the device's, and waits for no other work.
cl_int device_upload(cl_device_id device, void *to, const void *from, size_t bytes);
cl_int devices_of_type(cl_device_type type, Devices *devices);
bool devices_have(const Devices *devices, cl_device_id device);
// Reads a list that may repeat a device. Each must be in `allowed`, unless that is NULL.
cl_int devices_read(const cl_device_id *list, cl_uint count, const Devices *allowed,
                    Devices *devices);
// For a query that may leave its device out where there is only one. NULL if it is invalid.
cl_device_id devices_choose(const Devices *devices, cl_device_id device);

// context.c

typedef void ContextNotify(const char *text, const void *detail, size_t detail_bytes, void *data);

struct _cl_context {
    Object object;
    Devices devices;
    cl_device_id gpu; // the first device with memory of its own, or NULL
    cl_ulong max_allocation;
    Properties properties;
    ContextNotify *notify;
    void *notify_data;
    void *shared_allocations; // a tree of tsearch's
};

// Tells the user's callback what an error code cannot.
void context_report(cl_context context, const char *text);
