// Loads a kernel's PTX, and launches it as clprogram/abi.h describes.

#include <sys/param.h>

#include "base/diag.h"
#include "clprogram/variants.h"
#include "icd/cuda.h"

enum { LOG_BYTES = 4096 };

typedef struct {
    Gpu *gpu;
    void *module, *function;
    ClcMerge merge;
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

static int function_attribute(const Entry *entry, int name)
{
    int value = 0;
    (void)ON_GPU(entry->gpu, entry->gpu->extras.cuFuncGetAttribute(&value, name, entry->function));
    return value;
}

static Entry *load(Job *job, Gpu *gpu, const ClcKernel *kernel, const char *ptx)
{
    Entry *entry = job_make(job, Entry, .gpu = gpu);
    char log[LOG_BYTES] = "";
    int error = ON_GPU(gpu, load_module(entry, ptx, log));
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

// Where a multiprocessor holds only a few warps, a handful of registers can cost it half of them,
// and ptxas does not look for that. Returns the number that lets one more group in, or 0.
static int registers_to_try(const Entry *entry, int threads)
{
    enum { FEW_WARPS = 16, REGISTER_STEP = 8, LANES = 32 };
    int used = function_attribute(entry, CU_FUNCTION_REGISTERS);
    int warps = howmany(threads, LANES);
    int per_lane = (int)entry->gpu->registers / (warps * LANES);
    int groups = per_lane / roundup(MAX(used, 1), REGISTER_STEP);
    int fewer = per_lane / (groups + 1) / REGISTER_STEP * REGISTER_STEP;
    return groups * warps < FEW_WARPS && 4 * used <= 5 * fewer ? fewer : 0;
}

static Entry *load_best(Job *job, Gpu *gpu, const ClcKernel *kernel, const ClcCode *code)
{
    const char *ptx = code->image.data, *bounds = strstr(ptx, "\n.reqntid");
    Entry *entry = load(job, gpu, kernel, ptx);
    int registers =
        bounds && code->group_items ? registers_to_try(entry, (int)code->group_items) : 0;
    if (!registers)
        return entry;
    ptx = job_format(job, "%.*s\n.maxnreg %d%s", (int)(bounds - ptx), ptx, registers, bounds);
    Entry *trimmed = load(job, gpu, kernel, ptx);
    bool spills = function_attribute(trimmed, CU_FUNCTION_PRIVATE_BYTES) >
                  function_attribute(entry, CU_FUNCTION_PRIVATE_BYTES);
    return spills ? entry : trimmed;
}

void *gpu_load(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code)
{
    Entry *entry = load_best(job, gpu_of(hardware), kernel, code);
    entry->merge = (ClcMerge){MAX(code->merge.count, 1), code->merge.dimension};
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

// Groups start in order, so one that is as far ahead as the GPU holds starts when this one ends.
static void aim_prefetches(const Gpu *gpu, ClcLaunch *record)
{
    uint64_t items =
        (uint64_t)record->local_size[0] * record->local_size[1] * record->local_size[2];
    uint64_t ahead = gpu->resident_items / items;
    int d = 0;
    for (; d < 2 && record->group_count[d + 1] * record->group_count[2] > 1; d++)
        ahead = howmany(ahead, record->group_count[d]);
    record->groups_ahead[d] = (uint32_t)ahead;
}

static int start_grids(const Gpu *gpu, Stream *stream, const Launch *launch)
{
    const Entry *entry = launch->entry;
    ClcLaunch record = *launch->record;
    aim_prefetches(gpu, &record);
    int count = launch->kernel->arguments.count;
    void *parameters[count + 1];
    for (int i = 0; i < count; i++)
        parameters[i] = (char *)launch->block + launch->kernel->arguments.items[i].offset;
    parameters[count] = &record;

    CuLaunchConfig config = {.stream = stream};
    ClcMerge merge = entry->merge;
    if (merge.count > 1)
        record.local_bytes = roundup(record.local_bytes, CLC_ALIGN_BYTES);
    if (clc_has_dynamic_locals(launch->kernel))
        config.shared_bytes = (unsigned)record.local_bytes * merge.count;
    int error;
    do {
        for (int d = 0; d < 3; d++) {
            uint64_t groups = MIN(record.group_count[d] - record.first_group[d], clc_max_grid(d));
            config.grid[d] = (unsigned)groups;
            config.block[d] = record.local_size[d];
        }
        unsigned *blocks = &config.grid[merge.dimension];
        *blocks = *blocks / merge.count + *blocks % merge.count;
        error = gpu->cu.cuLaunchKernelEx(&config, entry->function, parameters, NULL);
    } while (!error && next_grid(&record));
    return error;
}

cl_int gpu_launch(Hardware *hardware, Stream *stream, const Launch *launch)
{
    Gpu *gpu = gpu_of(hardware);
    return gpu_status(ON_GPU(gpu, start_grids(gpu, stream, launch)));
}
