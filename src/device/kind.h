// What each kind of device provides. Only src/device includes this.

#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/file.h"
#include "base/list.h"
#include "device/device.h"
#include "device/entry.h"

// A kind's own device and module start with these.
struct Device {
    const struct DeviceKind *kind;
    DeviceInfo info;
    char name[24], description[104];
};

struct DeviceModule {
    Device *device;
    void *handle;
    atomic_bool is_in_graph; // which may be launched at any time, so the module stays loaded
};

typedef LIST(DeviceInfo) DeviceInfos;

// One way to compile a source. The image must depend on nothing but the source and `identity`.
typedef struct Compiler {
    Bytes (*compile)(Job *job, const struct Compiler *compiler, const char *source,
                     const char **log);
    const char *identity; // the compiler's version and the processor's features, if they matter
    LIST(const char *) arguments;
    const void *library;
} Compiler;

typedef struct {
    const DeviceEntry *entry;
    int64_t blocks;
    void **arguments;
} DeviceLaunch;

typedef struct DeviceKind {
    const char *name;
    int64_t max_blocks; // in one launch
    // Adds the devices that can be used, by ordinal, and warns of others.
    void (*list)(Job *job, DeviceInfos *infos);
    Device *(*open)(Job *job, int ordinal);
    void (*close)(Device *device);

    // Both kinds of allocation return NULL when memory is short. Workspace is for the work that is
    // put in the queue before it is given back.
    void *(*alloc)(Job *job, Device *device, size_t bytes);
    void (*free)(Device *device, void *memory);
    // NULL where memory is a pointer.
    Address (*locate)(Job *job, Device *device, void *memory, size_t byte_offset);
    void *(*take_workspace)(Job *job, Device *device, Queue queue, size_t bytes);
    void (*give_workspace)(Device *device, Queue queue, void *memory);
    // A watcher keeps the fault word in the host's memory, and reading it waits only for the check.
    // NULL for a kind that keeps the word at the start of the workspace.
    void *(*take_watcher)(Job *job, Device *device, Queue queue, Watch *watch);
    uint64_t (*read_watcher)(Job *job, Device *device, Queue queue, const void *watcher);
    void (*give_watcher)(Device *device, Queue queue, void *watcher);

    void (*fill)(Job *job, Device *device, Queue queue, void *to, uint8_t byte, size_t bytes);
    void (*upload)(Job *job, Device *device, Queue queue, void *to, const void *from, size_t bytes);
    void (*download)(Job *job, Device *device, Queue queue, void *to, Address from, size_t bytes);
    void (*finish)(Job *job, Device *device, Queue queue);
    // Whether the queue's work goes into a graph, to be run later and perhaps many times. NULL for
    // a kind that has no graphs; any other has launches that can fail by themselves at a fault.
    bool (*is_recording)(Job *job, Device *device, Queue queue);
    double (*time)(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                   void *data);

    // With a NULL device, the compiler is for the target as it stands, and logs its use of
    // registers.
    Compiler (*compiler)(Job *job, const Device *device, const Target *target, MathMode math);
    void *(*load)(Job *job, Device *device, const Compiler *compiler, Bytes image);
    // Makes a module. NULL where that is just device_build.
    void *(*build)(Job *job, Device *device, const Target *target, MathMode math,
                   const char *source);
    void (*unload)(Device *device, void *module);
    void *(*find_entry)(Job *job, const DeviceModule *module, const DeviceEntry *entry);

    void (*encode_tile_map)(Job *job, Device *device, const TileLayout *layout, TileMap *map);
    // Each of `arguments` points to a value or to an Address, and is read before the call returns.
    void (*launch)(Job *job, Device *device, Queue queue, const DeviceEntry *entry, int64_t blocks,
                   void **arguments);
    // Runs all of them, or else none. NULL but for the host's own cores.
    bool (*try_launches)(Device *device, const DeviceLaunch *launches, int count);
} DeviceKind;

extern const DeviceKind cpu_kind, cuda_kind, opencl_kind, fpga_kind;

Device *fpga_open_with(Job *job, int ordinal, const char *bitstream_path);

// Compiles a source with the kind's compiler, or finds it in the cache, and loads the image.
void *device_build(Job *job, Device *device, const Target *target, MathMode math,
                   const char *source);

// A zeroed device of `bytes` bytes, for free() to release, with its own copy of `info`.
Device *device_new(Job *job, const DeviceKind *kind, size_t bytes, const DeviceInfo *info);

_Noreturn void device_lacks_memory(Job *job, const Device *device, const char *purpose,
                                   size_t bytes);

// Adds the words of a text, which blanks separate.
void compiler_add_words(Job *job, Compiler *compiler, const char *words);
