// Finds the devices, answers for the platform, and keeps it usable across a fork.

#include "icd/platform.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "icd/program.h"

enum { NANOSECONDS = 1000000000 };

struct _cl_platform_id platform = {
    .dispatch = &dispatch_table,
    .started = PTHREAD_ONCE_INIT,
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .user_event_set = PTHREAD_COND_INITIALIZER,
    .open_lock = PTHREAD_MUTEX_INITIALIZER,
    .pool_lock = PTHREAD_MUTEX_INITIALIZER,
};

// The host's comes first.
static const Backend *const backends[] = {&cpu_backend, &cuda_backend};

cl_ulong platform_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (cl_ulong)now.tv_sec * NANOSECONDS + (cl_ulong)now.tv_nsec;
}

bool platform_wait_until(pthread_cond_t *condition, cl_ulong deadline)
{
    struct timespec until = {(time_t)(deadline / NANOSECONDS), (long)(deadline % NANOSECONDS)};
    return pthread_cond_clockwait(condition, &platform.lock, CLOCK_MONOTONIC, &until) == 0;
}

bool platform_start_thread(pthread_t *thread, void *(*run)(void *data), void *data)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(thread, NULL, run, data) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started)
        pthread_detach(*thread);
    return has_started;
}

bool platform_is_meant(cl_platform_id handle)
{
    return !handle || handle == &platform;
}

bool names_have(const Names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i].name, name) == 0)
            return true;
    return false;
}

void names_add(Names *names, const char *words, cl_version version)
{
    for (int length; *words && names->count < MAX_NAMES; words += length + (words[length] == ' ')) {
        length = (int)strcspn(words, " ");
        cl_name_version item = {.version = version};
        snprintf(item.name, sizeof item.name, "%.*s", length, words);
        if (length == 0 || names_have(names, item.name))
            continue;
        char *end = strchr(names->text, '\0');
        stpcpy(stpcpy(end, names->count ? " " : ""), item.name);
        names->items[names->count++] = item;
    }
}

static void before_fork(void)
{
    pthread_mutex_lock(&platform.open_lock);
    platform_lock();
    pthread_mutex_lock(&platform.pool_lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&platform.pool_lock);
    platform_unlock();
    pthread_mutex_unlock(&platform.open_lock);
}

// Only the thread that forked lives on. Ours start again when they are needed.
static void after_fork_in_child(void)
{
    for (int i = 0; i < platform.device_count; i++)
        platform.devices[i].is_lost = !platform.devices[i].hardware->is_host;
    platform.user_event_set = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    platform.notifier = (Notifier){0};
    platform.has_lost_workers = true;
    object_visit_all(OBJECT_QUEUE, scheduler_recover_from_fork);
    object_visit_all(OBJECT_BINARY, binary_recover_from_fork);
    after_fork();
}

static void start(void)
{
    names_add(&platform.extensions,
              "cl_khr_icd cl_khr_extended_versioning cl_khr_create_command_queue "
              "cl_khr_device_uuid cl_khr_suggested_local_work_size cl_khr_external_memory "
              "cl_khr_external_memory_opaque_fd cl_khr_external_memory_dma_buf",
              CL_MAKE_VERSION(1, 0, 0));
    platform.clc = clc_new();
    if (!platform.clc || pthread_atfork(before_fork, after_fork, after_fork_in_child) != 0)
        return;
    Hardware *found[MAX_DEVICES];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(backends) && (i == 0 || count > 0); i++)
        count += backends[i]->list(found + count, MAX_DEVICES - count);
    for (int i = 0; i < count; i++)
        device_describe(&platform.devices[i], i, found[i]);
    platform.device_count = count;
}

cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    if (platforms ? capacity == 0 : !count)
        return CL_INVALID_VALUE;
    pthread_once(&platform.started, start);
    if (platforms)
        platforms[0] = &platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clIcdGetPlatformIDsKHR(cl_uint capacity, cl_platform_id *platforms, cl_uint *count)
{
    return clGetPlatformIDs(capacity, platforms, count);
}

cl_int clGetPlatformInfo(cl_platform_id handle, QUERY_PARAMETERS)
{
    if (!platform_is_meant(handle))
        return CL_INVALID_PLATFORM;
    const Names *extensions = &platform.extensions;
    const Answer answers[] = {
        {CL_PLATFORM_PROFILE, STRING("FULL_PROFILE")},
        {CL_PLATFORM_VERSION, STRING("OpenCL 3.0 Systolix " SYSTOLIX_VERSION)},
        {CL_PLATFORM_NUMERIC_VERSION, VALUE(cl_version, CL_MAKE_VERSION(3, 0, 0))},
        {CL_PLATFORM_NAME, STRING("Systolix")},
        {CL_PLATFORM_VENDOR, STRING("Systolix")},
        {CL_PLATFORM_EXTENSIONS, STRING(extensions->text)},
        {CL_PLATFORM_EXTENSIONS_WITH_VERSION, ARRAY(extensions->items, extensions->count)},
        {CL_PLATFORM_HOST_TIMER_RESOLUTION, VALUE(cl_ulong, 1)},
        {CL_PLATFORM_ICD_SUFFIX_KHR, STRING("SX")},
        {CL_PLATFORM_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR,
         ARRAY(importable_handles, COUNT_OF(importable_handles))},
    };
    return query_answer(QUERY, answers, COUNT_OF(answers));
}

// Both are hints. The compiler is in processes of its own.
cl_int clUnloadPlatformCompiler(cl_platform_id handle)
{
    return handle == &platform ? CL_SUCCESS : CL_INVALID_PLATFORM;
}

cl_int clUnloadCompiler(void)
{
    return CL_SUCCESS;
}
