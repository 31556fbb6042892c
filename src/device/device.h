// Devices: memory, compiled modules, launches and timing, behind one interface for every kind.
//
// A failure abandons the job that is passed in. Devices are shared by threads. Each open
// one has threads and workspace of its own, and must outlive what was loaded on it.

#pragma once

#include "base/job.h"
#include "base/target.h"
#include "device/work.h"

typedef struct Device Device;
typedef struct DeviceModule DeviceModule;

// A CUstream on cuda and a cl_command_queue on opencl, where NULL is the default one. The cpu runs
// work before it returns.
typedef void *Queue;

typedef struct {
    const char *name;        // "cpu", "cuda:0"
    const char *description; // the processor's or the card's model
    const char *alias;       // more text that a listed device may be chosen by, or NULL
    const Target *target;
    int ordinal;
    int processors;
    uint64_t memory_bytes;
    bool is_host; // its memory is the host's
} DeviceInfo;

// The variable of the environment that tells Intel's FPGA emulator which processor to compile for.
#define FPGA_EMULATED_CPU "CL_CONFIG_CPU_TARGET_ARCH"

// The devices present, the default first. Returns their number, and fills at most `capacity`. A GPU
// that cannot be used is left out, with a warning that says why.
int device_list(Job *job, DeviceInfo *infos, int capacity);

// A name is a kind ("cpu", "cuda", "opencl", "fpga"), which may be followed by ":N" or by a colon
// and part of a description. NULL picks the fastest present that is not an OpenCL device.
// device_open also takes "fpga[:N]:FILE.aocx", which runs that bitstream.
const DeviceInfo *device_find(Job *job, const char *name); // NULL if it is not present
Device *device_open(Job *job, const char *name);
void device_close(Device *device);
const DeviceInfo *device_info(const Device *device);

// A pointer that is 256-byte aligned, or an object.
void *device_alloc(Job *job, Device *device, size_t bytes);
void device_free(Device *device, void *memory);
Address device_locate(Job *job, Device *device, void *memory, size_t byte_offset);
// Both follow the work in the queue, and return when the copy is complete.
void device_upload(Job *job, Device *device, Queue queue, void *to, const void *from, size_t bytes);
void device_download(Job *job, Device *device, Queue queue, void *to, Address from, size_t bytes);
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
