// Picks a kind of device, passes calls on to it, and keeps what it compiles in the cache.

#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/diag.h"
#include "device/kind.h"

// Fastest first.
static const DeviceKind *const kinds[] = {&cuda_kind, &cpu_kind};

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

// name = kind [":" digits]
static bool match_name(const char *name, const char *kind, int *ordinal)
{
    if (strncmp(name, kind, strlen(kind)) != 0)
        return false;
    const char *rest = name + strlen(kind);
    *ordinal = 0;
    if (rest[0] != ':')
        return rest[0] == '\0';
    size_t digits = strspn(++rest, "0123456789");
    if (digits == 0 || digits > MAX_ORDINAL_DIGITS || rest[digits] != '\0')
        return false;
    *ordinal = (int)strtol(rest, NULL, 10);
    return true;
}

Device *device_open(Job *job, const char *name)
{
    if (!name) {
        DeviceInfo fastest = {.name = "cpu"};
        device_list(job, &fastest, 1);
        name = fastest.name;
    }
    int ordinal;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (match_name(name, kinds[i]->name, &ordinal))
            return kinds[i]->open(job, ordinal);
    diag_abandon(job, STATUS_BAD_ARGUMENT, "unknown-device",
                 "'%s' is not a device; use cpu, cuda or cuda:N", name);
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

void device_upload(Job *job, Device *device, Queue queue, void *to, const void *from, size_t bytes)
{
    if (bytes)
        device->kind->upload(job, device, queue, to, from, bytes);
}

void device_download(Job *job, Device *device, Queue queue, void *to, const void *from,
                     size_t bytes)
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
    module->device->kind->unload(module->device, module->handle);
}

DeviceModule *device_load(Job *job, Device *device, const Target *target, MathMode math,
                          const char *source)
{
    if (strcmp(target->name, device->kind->name) != 0)
        diag_bug(job, "code for %s cannot run on %s", target->name, device->name);
    Compiler compiler = device->kind->compiler(job, device, target, math);
    DeviceModule *module = job_make(job, DeviceModule, .device = device);
    module->handle = device->kind->load(job, device, compile_cached(job, &compiler, source));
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
    diag_bug(job, "no device compiles for %s", target->name);
}
