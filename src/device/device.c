// Picks a kind of device, passes calls on to it, and keeps what it compiles in the cache.

#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/diag.h"
#include "device/kind.h"

// Fastest first, except that an OpenCL device is used only if it is asked for.
static const DeviceKind *const kinds[] = {&cuda_kind, &cpu_kind, &opencl_kind, &fpga_kind};

enum { MAX_ORDINAL_DIGITS = 6 };

int device_list(Job *job, DeviceInfo *infos, int capacity)
{
    DeviceInfos found = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        kinds[i]->list(job, &found);
    for (int i = 0; i < found.count && i < capacity; i++)
        infos[i] = found.items[i];
    return found.count;
}

// name = kind [":" (digits | text)]
static const DeviceKind *kind_of(Job *job, const char *name, const char **choice)
{
    size_t length = strcspn(name, ":");
    *choice = name[length] ? name + length + 1 : "0";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (**choice && strlen(kinds[i]->name) == length &&
            strncmp(name, kinds[i]->name, length) == 0)
            return kinds[i];
    diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-device",
                 "'%s' is not a device; use cpu, cuda[:N], opencl[:N], opencl:NAME or fpga[:N]",
                 name);
}

static int ordinal_of(const char *choice)
{
    size_t digits = strspn(choice, "0123456789");
    return digits > MAX_ORDINAL_DIGITS || choice[digits] ? -1 : (int)strtol(choice, NULL, 10);
}

static const char *in_lower_case(Job *job, const char *text)
{
    char *lower = job_format(job, "%s", text ? text : "");
    for (char *c = lower; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    return lower;
}

static bool is_chosen(Job *job, const DeviceInfo *info, const char *choice)
{
    if (ordinal_of(choice) >= 0)
        return info->ordinal == ordinal_of(choice);
    choice = in_lower_case(job, choice);
    return strstr(in_lower_case(job, info->description), choice) ||
           strstr(in_lower_case(job, info->alias), choice);
}

// Only the drivers that are needed are started.
const DeviceInfo *device_find(Job *job, const char *name)
{
    DeviceInfos found = {0};
    const char *choice = "0";
    if (name)
        kind_of(job, name, &choice)->list(job, &found);
    for (size_t i = 0; !name && found.count == 0; i++)
        kinds[i]->list(job, &found);
    list_each (info, &found)
        if (is_chosen(job, info, choice))
            return info;
    return NULL;
}

// choice = [digits ":"] path
static Device *open_with_bitstream(Job *job, const char *choice)
{
    size_t length = strcspn(choice, ":");
    int ordinal = choice[length] ? ordinal_of(job_format(job, "%.*s", (int)length, choice)) : -1;
    return ordinal < 0 ? fpga_open_with(job, 0, choice)
                       : fpga_open_with(job, ordinal, choice + length + 1);
}

Device *device_open(Job *job, const char *name)
{
    const char *choice;
    const DeviceKind *kind = kind_of(job, name ? name : device_find(job, NULL)->name, &choice);
    if (ordinal_of(choice) >= 0)
        return kind->open(job, ordinal_of(choice));
    if (kind == &fpga_kind && strcmp(strrchr(choice, '.') ?: "", ".aocx") == 0)
        return open_with_bitstream(job, choice);
    const DeviceInfo *info = device_find(job, name);
    if (!info)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-device",
                     "no %s device has '%s' in its name; `systolix devices` lists them", kind->name,
                     choice);
    return kind->open(job, info->ordinal);
}

Device *device_new(Job *job, const DeviceKind *kind, size_t bytes, const DeviceInfo *info)
{
    Device *device = calloc(1, bytes);
    if (!device)
        diag_abandon(job, STATUS_NO_MEMORY, "no-memory", "out of host memory");
    device->kind = kind;
    device->info = *info;
    snprintf(device->name, sizeof device->name, "%s", info->name);
    snprintf(device->description, sizeof device->description, "%s", info->description);
    device->info.alias = NULL;
    device->info.name = device->name;
    device->info.description = device->description;
    return device;
}

void device_close(Device *device)
{
    if (device)
        device->kind->close(device);
}

const DeviceInfo *device_info(const Device *device)
{
    return &device->info;
}

void device_lacks_memory(Job *job, const Device *device, const char *purpose, size_t bytes)
{
    const double gibibyte = 1 << 30;
    diag_abandon(job, STATUS_NO_MEMORY, "no-memory",
                 "out of memory on %s: %s needs %zu bytes (%.0f GiB), and the device has %.0f GiB "
                 "in all; use smaller sizes or free some memory",
                 device->name, purpose, bytes, (double)bytes / gibibyte,
                 (double)device->info.memory_bytes / gibibyte);
}

void *device_alloc(Job *job, Device *device, size_t bytes)
{
    void *memory = device->kind->alloc(job, device, bytes ? bytes : 1);
    if (!memory)
        device_lacks_memory(job, device, "a tensor", bytes);
    return memory;
}

void device_free(Device *device, void *memory)
{
    if (memory)
        device->kind->free(device, memory);
}

Address device_locate(Job *job, Device *device, void *memory, size_t byte_offset)
{
    if (!memory)
        return (Address){0};
    if (device->kind->locate)
        return device->kind->locate(job, device, memory, byte_offset);
    return (Address){.at = (uintptr_t)memory + byte_offset};
}

void device_upload(Job *job, Device *device, Queue queue, void *to, const void *from, size_t bytes)
{
    if (bytes)
        device->kind->upload(job, device, queue, to, from, bytes);
}

void device_download(Job *job, Device *device, Queue queue, void *to, Address from, size_t bytes)
{
    if (bytes)
        device->kind->download(job, device, queue, to, from, bytes);
}

void device_finish(Job *job, Device *device, Queue queue)
{
    device->kind->finish(job, device, queue);
}

double device_time(Job *job, Device *device, Queue queue, void (*work)(Job *job, void *data),
                   void *data)
{
    return device->kind->time(job, device, queue, work, data);
}

void compiler_add_words(Job *job, Compiler *compiler, const char *words)
{
    char *rest;
    for (char *word = strtok_r(job_format(job, "%s", words), " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest))
        list_push(job, &compiler->arguments, word);
}

static Bytes compile_cached(Job *job, const Compiler *compiler, const char *source)
{
    Text key = text_new(job);
    text_printf(&key, "%s\n", compiler->identity);
    list_each (argument, &compiler->arguments)
        text_printf(&key, "%s ", *argument);
    text_printf(&key, "\n%s", source);

    Cache cache = cache_of_user(job);
    Bytes image = cache_get(job, &cache, key.chars);
    if (!image.data) {
        const char *log;
        image = compiler->compile(job, compiler, source, &log);
        cache_put(job, &cache, key.chars, image);
    }
    return image;
}

static void unload(void *resource)
{
    DeviceModule *module = resource;
    if (!module->is_in_graph)
        module->device->kind->unload(module->device, module->handle);
}

void *device_build(Job *job, Device *device, const Target *target, MathMode math,
                   const char *source)
{
    Compiler compiler = device->kind->compiler(job, device, target, math);
    return device->kind->load(job, device, &compiler, compile_cached(job, &compiler, source));
}

DeviceModule *device_load(Job *job, Device *device, const Target *target, MathMode math,
                          const char *source)
{
    if (strcmp(target->name, device->kind->name) != 0)
        diag_bug(job, "code for %s cannot run on %s", target->name, device->name);
    DeviceModule *module = job_make(job, DeviceModule, .device = device);
    module->handle = (device->kind->build ?: device_build)(job, device, target, math, source);
    job_defer(job, unload, module);
    return module;
}

const char *device_compile_report(Job *job, const Target *target, MathMode math, const char *source)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (strcmp(target->name, kinds[i]->name) != 0)
            continue;
        Compiler compiler = kinds[i]->compiler(job, NULL, target, math);
        const char *log;
        compiler.compile(job, &compiler, source, &log);
        return log;
    }
    diag_abandon(job, STATUS_BAD_ARGUMENT, "no-compiler",
                 "Systolix does not run a compiler for %s, so it has no report", target->name);
}
