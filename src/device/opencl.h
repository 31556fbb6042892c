// What the files that drive OpenCL share.

#pragma once

#include <pthread.h>

#include "device/kind.h"
#include "device/opencl_work.h"

// A device as its platform reports it.
typedef struct {
    void *platform, *handle;
    uint64_t type;
    DeviceInfo info;
} OpenclFind;

typedef LIST(OpenclFind) OpenclFinds;

typedef struct {
    Device device;
    Target target;
    OpenclApi cl;
    void *handle, *context;
    void *queue; // stands for a NULL one
    uint64_t type;
    pthread_mutex_t lock; // of what follows, and of a kernel from its arguments to its launch
    void *spare;          // the latest workspace
    size_t spare_bytes;
} OpenclDevice;

// opencl_find.c

// Opens the loader and asks every platform for its devices. GPUs come first.
OpenclFinds opencl_find(Job *job, OpenclApi *cl);
// Empty for what the device does not report.
const char *opencl_text(Job *job, const OpenclApi *cl, void *handle, uint32_t name);

// opencl.c

// A device of `bytes` bytes that starts with an OpenclDevice.
Device *opencl_open_found(Job *job, const DeviceKind *kind, size_t bytes, const OpenclApi *cl,
                          const OpenclFind *found);
void opencl_check(Job *job, const OpenclDevice *device, const char *action, int error);

#define OPENCL_CHECK(job, device, function, ...)                                                   \
    opencl_check(job, device, #function, (device)->cl.function(__VA_ARGS__))

// opencl_build.c

Compiler opencl_compiler(Job *job, const Device *given, const Target *target, MathMode math);
void *opencl_load(Job *job, Device *base, const Compiler *compiler, Bytes image);
void opencl_unload(Device *base, void *module);
void *opencl_find_entry(Job *job, const DeviceModule *module, const DeviceEntry *entry);
