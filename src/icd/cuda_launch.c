// Loads a kernel's PTX, and launches it as clprogram/abi.h describes.

#include <sys/param.h>

#include "base/diag.h"
#include "clprogram/variants.h"
#include "icd/cuda.h"

enum { LOG_BYTES = 4096 };

typedef struct {
    Gpu *gpu;
    void *module, *function;
} Entry;

static void unload(void *data)
{
    const Entry *entry = data;
    (void)ON_GPU(entry->gpu, entry->gpu->cu.cuModuleUnload(entry->module));
}

// The driver compiles the PTX, and keeps the result in a cache of its own.
static int load_module(Entry *entry, const char *ptx, char *log)
{
    const int options[] = {CU_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BYTES, CU_JIT_LINE_INFO};
    uintptr_t values[] = {(uintptr_t)log, LOG_BYTES - 1, true};
    return entry->gpu->extras.cuModuleLoadDataEx(&entry->module, ptx, COUNT_OF(options), options,
                                                 values);
}

// Without leave, a kernel gets no more than 48 KiB.
static int find_function(Entry *entry, const ClcKernel *kernel)
{
    const Gpu *gpu = entry->gpu;
    int error = gpu->cu.cuModuleGetFunction(&entry->function, entry->module, kernel->name);
    if (error || !clc_has_dynamic_locals(kernel))
        return error;
    return gpu->cu.cuFuncSetAttribute(entry->function, CU_FUNCTION_MAX_DYNAMIC_SHARED_BYTES,
                                      (int)gpu->hardware.local_bytes);
}

void *gpu_load(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code)
{
    Gpu *gpu = gpu_of(hardware);
    Entry *entry = job_make(job, Entry, .gpu = gpu);
    char log[LOG_BYTES] = "";
    int error = ON_GPU(gpu, load_module(entry, code->image.data, log));
    if (!error) {
        job_defer(job, unload, entry);
        error = ON_GPU(gpu, find_function(entry, kernel));
    }
    if (error)
        diag_abandon(job, error == CU_ERROR_OUT_OF_MEMORY ? STATUS_NO_MEMORY : STATUS_DEVICE,
                     "cannot-load", "CUDA cannot load '%s': %s%s%s", kernel->name,
                     cuda_error_text(job, &gpu->cu, error), *log ? "\n" : "", log);
    return entry;
}

// Moves on to the next grid of a launch that one cannot hold. False after the last.
static bool next_grid(ClcLaunch *record)
{
    for (int d = 0; d < 3; d++) {
        record->first_group[d] += clc_max_grid(d);
        if (record->first_group[d] < record->group_count[d])
            return true;
        record->first_group[d] = 0;
    }
    return false;
}

static int start_grids(const Gpu *gpu, Stream *stream, const Launch *launch)
{
    const Entry *entry = launch->entry;
    ClcLaunch record = *launch->record;
    int count = launch->kernel->arguments.count;
    void *parameters[count + 1];
    for (int i = 0; i < count; i++)
        parameters[i] = (char *)launch->block + launch->kernel->arguments.items[i].offset;
    parameters[count] = &record;

    CuLaunchConfig config = {.stream = stream};
    if (clc_has_dynamic_locals(launch->kernel))
        config.shared_bytes = (unsigned)record.local_bytes;
    int error;
    do {
        for (int d = 0; d < 3; d++) {
            config.grid[d] =
                (unsigned)MIN(record.group_count[d] - record.first_group[d], clc_max_grid(d));
            config.block[d] = record.local_size[d];
        }
        error = gpu->cu.cuLaunchKernelEx(&config, entry->function, parameters, NULL);
    } while (!error && next_grid(&record));
    return error;
}

cl_int gpu_launch(Hardware *hardware, Stream *stream, const Launch *launch)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(ON_GPU(gpu, start_grids(gpu, stream, launch)));
}
