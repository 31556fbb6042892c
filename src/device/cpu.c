// The cpu: host memory, libraries from the C compiler, and a pool of threads.

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#include "base/diag.h"
#include "base/library.h"
#include "base/processor.h"
#include "device/cc.h"
#include "device/cpu_work.h"
#include "device/thread_pool.h"

typedef struct {
    Device device;
    ThreadPool *pool;
    SpareWorkspace spare;
} Cpu;

static DeviceInfo describe(Job *job)
{
    const char *model = processor_model(job);
    return (DeviceInfo){
        .name = "cpu",
        .description = model[0] ? model : "host processor",
        .target = target_find("cpu", NULL),
        .processors = thread_pool_processors(),
        .memory_bytes = host_memory_bytes(),
        .is_host = true,
    };
}

static void cpu_list(Job *job, DeviceInfos *infos)
{
    list_push(job, infos, describe(job));
}

static Device *cpu_open(Job *job, int ordinal)
{
    if (ordinal != 0)
        diag_abandon(job, STATUS_DEVICE, "no-device", "there is no cpu:%d; all cores are 'cpu'",
                     ordinal);
    DeviceInfo info = describe(job);
    Cpu *cpu = (Cpu *)device_new(job, &cpu_kind, sizeof(Cpu), &info);
    cpu->pool = thread_pool_new(info.processors);
    if (!cpu->pool) {
        free(cpu);
        diag_abandon(job, STATUS_NO_MEMORY, "no-memory", "out of host memory");
    }
    return &cpu->device;
}

static void cpu_close(Device *device)
{
    Cpu *cpu = (Cpu *)device;
    thread_pool_free(cpu->pool);
    free(cpu->spare);
    free(cpu);
}

static void *cpu_alloc(Job *job, Device *device, size_t bytes)
{
    (void)job, (void)device;
    return host_alloc(bytes);
}

static void cpu_free(Device *device, void *memory)
{
    (void)device;
    free(memory);
}

static void *cpu_take_workspace(Job *job, Device *device, Queue queue, size_t bytes)
{
    (void)job, (void)queue;
    return host_take_workspace(&((Cpu *)device)->spare, bytes);
}

static void cpu_give_workspace(Device *device, Queue queue, void *memory)
{
    (void)queue;
    host_give_workspace(&((Cpu *)device)->spare, memory);
}

static void cpu_fill(Job *job, Device *device, Queue queue, void *to, uint8_t byte, size_t bytes)
{
    (void)job, (void)device, (void)queue;
    memset(to, byte, bytes);
}

static void cpu_copy(Job *job, Device *device, Queue queue, void *to, const void *from,
                     size_t bytes)
{
    (void)job, (void)device, (void)queue;
    memmove(to, from, bytes);
}

static void cpu_download(Job *job, Device *device, Queue queue, void *to, Address from,
                         size_t bytes)
{
    cpu_copy(job, device, queue, to, address_pointer(from), bytes);
}

static void cpu_finish(Job *job, Device *device, Queue queue)
{
    (void)job, (void)device, (void)queue;
}

static double cpu_time(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                       void *data)
{
    (void)device, (void)queue;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    work(job, data);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

// Machines that share a home folder must not share native code unless these agree.
static Compiler cpu_compiler(Job *job, const Device *device, const Target *target, MathMode math)
{
    (void)device, (void)target;
    return cc_compiler(job, math, processor_identity(job));
}

static void *cpu_load(Job *job, Device *device, const Compiler *compiler, Bytes image)
{
    (void)device, (void)compiler;
    const char *error;
    void *library = library_open_image(image.data, image.count, &error);
    if (!library)
        diag_abandon(job, STATUS_DEVICE, "device-failed", "cannot load the compiled kernel: %s",
                     error);
    return library;
}

static void cpu_unload(Device *device, void *module)
{
    (void)device;
    dlclose(module);
}

static void *cpu_find_entry(Job *job, const DeviceModule *module, const DeviceEntry *entry)
{
    entry_check_stack(job, entry);
    void *function = dlsym(module->handle, entry->symbol);
    if (!function)
        diag_bug(job, "the compiled kernel lacks '%s'", entry->symbol);
    return function;
}

// Each asks for the largest stack. Once the first has found a thread with that, none can fail.
static bool cpu_try_launches(Device *device, const DeviceLaunch *launches, int count)
{
    size_t most_bytes = 0;
    for (const DeviceLaunch *it = launches; it < launches + count; it++)
        most_bytes = it->entry->local_bytes > most_bytes ? it->entry->local_bytes : most_bytes;
    for (const DeviceLaunch *it = launches; it < launches + count; it++)
        if (!thread_pool_run(((Cpu *)device)->pool, (BlockFunction *)it->entry->handle,
                             it->arguments, it->blocks, most_bytes))
            return false;
    return true;
}

static void cpu_launch(Job *job, Device *device, Queue queue, const DeviceEntry *entry,
                       int64_t blocks, void **arguments)
{
    (void)queue;
    if (!cpu_try_launches(device, &(DeviceLaunch){entry, blocks, arguments}, 1))
        diag_abandon(job, STATUS_NO_MEMORY, "no-memory",
                     "the kernel needs %zu bytes of stack, and no thread could be started for it",
                     entry->local_bytes);
}

const DeviceKind cpu_kind = {
    .name = "cpu",
    .max_blocks = INT64_MAX,
    .list = cpu_list,
    .open = cpu_open,
    .close = cpu_close,
    .alloc = cpu_alloc,
    .free = cpu_free,
    .take_workspace = cpu_take_workspace,
    .give_workspace = cpu_give_workspace,
    .fill = cpu_fill,
    .upload = cpu_copy,
    .download = cpu_download,
    .finish = cpu_finish,
    .time = cpu_time,
    .compiler = cpu_compiler,
    .load = cpu_load,
    .unload = cpu_unload,
    .find_entry = cpu_find_entry,
    .launch = cpu_launch,
    .try_launches = cpu_try_launches,
};
