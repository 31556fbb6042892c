// Devices: memory, compiled modules, launches and timing, behind one interface for every kind.
//
// A failure abandons the job that is passed in. Devices are shared by threads. Each open
// one has threads and workspace of its own, and must outlive what was loaded on it.

#pragma once

#include "base/job.h"
#include "base/target.h"

typedef struct Device Device;
typedef struct DeviceModule DeviceModule;

// A CUstream on cuda, where NULL is the default stream. The cpu runs work before it returns.
typedef void *Queue;

typedef struct {
    const char *name;        // "cpu", "cuda:0"
    const char *description; // the processor's or the card's model
    const Target *target;
    int ordinal;
    int processors;
    uint64_t memory_bytes;
    bool is_host; // its memory is the host's
} DeviceInfo;

// The devices present, fastest first. Returns their number, and fills at most `capacity`. A GPU
// that cannot be used is left out, with a warning that says why.
int device_list(Job *job, DeviceInfo *infos, int capacity);

// "cpu", "cuda" or "cuda:N"; NULL picks the fastest present.
Device *device_open(Job *job, const char *name);
void device_close(Device *device);
const DeviceInfo *device_info(const Device *device);

// 256-byte aligned.
void *device_alloc(Job *job, Device *device, size_t bytes);
void device_free(Device *device, void *memory);
// Both follow the work in the queue, and return when the copy is complete.
void device_upload(Job *job, Device *device, Queue queue, void *to, const void *from, size_t bytes);
void device_download(Job *job, Device *device, Queue queue, void *to, const void *from,
                     size_t bytes);
void device_finish(Job *job, Device *device, Queue queue);

// Seconds that the device takes for what `work` puts in the queue, starting with cold caches on
// a GPU.
double device_time(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                   void *data);

// Compiles emit_source's text, or finds it in the on-disk cache. The job owns the module.
DeviceModule *device_load(Job *job, Device *device, const Target *target, MathMode math,
                          const char *source);

// Compiles without a device or the cache, and returns the compiler's report of registers and
// spills.
const char *device_compile_report(Job *job, const Target *target, MathMode math,
                                  const char *source);
