// The cpu's back end. Its work runs on the calling thread and the pool's.

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/diag.h"
#include "base/float_mode.h"
#include "base/processor.h"
#include "base/target.h"
#include "clprogram/loader.h"
#include "device/cpu_work.h"
#include "icd/backend.h"

enum {
    MAX_GROUP_SIZE = 4096,
    LOCAL_BYTES = 256 << 10,
    PRIVATE_BYTES = POOL_MAX_LOCAL_BYTES - LOCAL_BYTES, // of a group
    // Kernels that were written for GPUs, whose allocations are coarse, often run a little past a
    // buffer's end. That must not break the host's heap.
    SLACK_BYTES = 1 << 10,
    HUGE_PAGE_BYTES = 2 << 20,
    // Large buffers start this far apart within a huge page, so that streams through several of
    // them fall in different sets of the caches.
    STAGGER_BYTES = 4096 + 5 * CLC_ALIGN_BYTES,
    STAGGERS = 13,
    PIECE_BYTES = 256 << 10, // of a copy or a fill, for one thread
    TILE_BYTES = 8 << 10,    // of a fill's pattern, repeated
};

typedef struct {
    Hardware hardware;
    ThreadPool *pool;
    atomic_uint large_allocations;
} Cpu;

typedef struct {
    BlockFunction *function;
    ClcStack stack;
} Entry;

static void read_identity(Job *job, void *data)
{
    Hardware *hardware = data;
    const char *model = processor_model(job);
    snprintf(hardware->name, sizeof hardware->name, "%s", model[0] ? model : "host processor");
    const char *maker = processor_field(job, "vendor_id");
    hardware->vendor_id = strstr(maker, "Intel") ? 0x8086 : strstr(maker, "AMD") ? 0x1022 : 0;
    hardware->clock_mhz = (cl_uint)strtoul(processor_field(job, "cpu MHz"), NULL, 10);
    XXH128_hash_t uuid = XXH3_128bits(hardware->name, strlen(hardware->name));
    memcpy(hardware->uuid, &uuid, sizeof hardware->uuid);
}

static int list(Hardware **found, int capacity)
{
    (void)capacity;
    int processors = thread_pool_processors();
    Cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu || !(cpu->pool = thread_pool_new(processors))) {
        free(cpu);
        return 0;
    }
    cl_uint vector_bytes = (cl_uint)target_find("cpu", NULL)->access_bytes;
    long cache_bytes = MAX(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
    cpu->hardware = (Hardware){
        .backend = &cpu_backend,
        .target = {.machine = CLC_CPU},
        .type = CL_DEVICE_TYPE_CPU,
        .is_host = true,
        // Programs that read a maker's name here assume that maker's compiler.
        .vendor = "Systolix",
        .compute_units = (cl_uint)processors,
        .memory_bytes = host_memory_bytes(),
        .cache_bytes = (cl_ulong)MAX(cache_bytes, 0),
        .local_bytes = LOCAL_BYTES,
        .cache_line_bytes = 64,
        .vector_bytes = vector_bytes,
        .max_group_size = MAX_GROUP_SIZE,
        .max_group_sizes = {MAX_GROUP_SIZE, MAX_GROUP_SIZE, MAX_GROUP_SIZE},
        .group_private_bytes = PRIVATE_BYTES,
        .sub_group_size = vector_bytes / sizeof(cl_uint),
        .timer_resolution_ns = 1,
    };
    Job *job = job_new();
    if (job)
        job_run(job, read_identity, &cpu->hardware);
    job_free(job);
    *found = &cpu->hardware;
    return 1;
}

static cl_int open_cpu(Hardware *hardware)
{
    (void)hardware;
    return CL_SUCCESS;
}

static void *allocate(Hardware *hardware, MemoryKind kind, size_t bytes)
{
    (void)kind;
    if (bytes < HUGE_PAGE_BYTES)
        return host_alloc(bytes + SLACK_BYTES);
    size_t stagger = ((Cpu *)hardware)->large_allocations++ % STAGGERS * STAGGER_BYTES;
    void *pages;
    if (posix_memalign(&pages, HUGE_PAGE_BYTES, stagger + bytes + SLACK_BYTES))
        return NULL;
    madvise(pages, stagger + bytes, MADV_HUGEPAGE);
    return (char *)pages + stagger;
}

static void free_memory(Hardware *hardware, MemoryKind kind, void *memory, size_t bytes)
{
    (void)hardware, (void)kind;
    free((char *)memory - (bytes < HUGE_PAGE_BYTES ? 0 : (uintptr_t)memory % HUGE_PAGE_BYTES));
}

// Whatever can be mapped: a dma-buf, a memfd, a file. Touching a page past its end would be fatal.
static cl_int import(Hardware *hardware, Import *import)
{
    (void)hardware;
    struct stat status;
    if (import->kind == IMPORT_DEVICE_POINTER || fstat(import->descriptor, &status) != 0)
        return CL_INVALID_PROPERTY;
    if ((S_ISREG(status.st_mode) || status.st_size) && (size_t)status.st_size < import->bytes)
        return CL_INVALID_BUFFER_SIZE;
    import->address =
        mmap(NULL, import->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, import->descriptor, 0);
    import->is_read_only = import->address == MAP_FAILED && import->may_be_read_only;
    if (import->is_read_only)
        import->address = mmap(NULL, import->bytes, PROT_READ, MAP_SHARED, import->descriptor, 0);
    if (import->address == MAP_FAILED)
        return CL_INVALID_PROPERTY;
    close(import->descriptor);
    return CL_SUCCESS;
}

static void release_import(Hardware *hardware, const Import *import)
{
    (void)hardware;
    munmap(import->address, import->bytes);
}

// A copy or a fill. Its bytes are numbered row by row, and shared out in pieces.
typedef struct {
    const Box *to, *from; // `from` is NULL for a fill
    const size_t *extent;
    const unsigned char *tile;
} Transfer;

static char *byte_at(const Box *box, const size_t extent[3], size_t row, size_t column)
{
    return box->at + row / extent[1] * box->slice_pitch + row % extent[1] * box->row_pitch + column;
}

static void transfer_pieces(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    const Transfer *it = arguments[0];
    const size_t *extent = it->extent;
    size_t stop = end == count ? extent[0] * extent[1] * extent[2] : (size_t)end * PIECE_BYTES;
    for (size_t at = (size_t)first * PIECE_BYTES, bytes; at < stop; at += bytes) {
        size_t row = at / extent[0], column = at % extent[0];
        bytes = MIN(MIN(extent[0] - column, stop - at), it->from ? SIZE_MAX : TILE_BYTES);
        memmove(byte_at(it->to, extent, row, column),
                it->from ? byte_at(it->from, extent, row, column) : (const char *)it->tile, bytes);
    }
}

static cl_int run_transfer(Hardware *hardware, Transfer transfer)
{
    size_t bytes = transfer.extent[0] * transfer.extent[1] * transfer.extent[2];
    thread_pool_run(((Cpu *)hardware)->pool, transfer_pieces, (void *[]){&transfer},
                    (int64_t)MAX(bytes / PIECE_BYTES, 1), 0);
    return CL_SUCCESS;
}

static cl_int copy(Hardware *hardware, Stream *stream, const Copy *it)
{
    (void)stream;
    return run_transfer(hardware, (Transfer){&it->to, &it->from, it->extent, NULL});
}

// Rows, pieces and tiles are all multiples of the pattern, so each run starts at its first byte.
static cl_int fill(Hardware *hardware, Stream *stream, const Fill *it)
{
    (void)stream;
    unsigned char tile[TILE_BYTES];
    memcpy(tile, it->pattern, it->pattern_bytes);
    for (size_t filled = it->pattern_bytes; filled < MIN(it->extent[0], TILE_BYTES); filled *= 2)
        memcpy(tile + filled, tile, filled);
    return run_transfer(hardware, (Transfer){&it->to, NULL, it->extent, tile});
}

static void *load(Job *job, void *hardware, const ClcKernel *kernel, const ClcCode *code)
{
    (void)hardware;
    if (code->stack.bytes > PRIVATE_BYTES)
        diag_abandon(job, STATUS_DEVICE, "large-group",
                     "a work-group of '%s' needs %lu KiB of private memory, and may have %d KiB; "
                     "use a smaller local size or smaller arrays",
                     kernel->name, code->stack.bytes >> 10, PRIVATE_BYTES >> 10);
    return job_make(job, Entry, clc_load_cpu(job, code, kernel), code->stack);
}

// The thread may be the user's, with a rounding mode of its own or subnormals flushed.
static void run_groups(void *const *arguments, int64_t first, int64_t end, int64_t count)
{
    const Launch *it = arguments[0];
    uint64_t mode =
        float_mode_exchange(FLOAT_MODE_PLAIN | (it->may_flush_subnormals ? FLOAT_MODE_FLUSH : 0));
    ((const Entry *)it->entry)
        ->function((void *[]){(void *)it->block, (void *)it->record}, first, end, count);
    float_mode_exchange(mode);
}

static cl_int launch(Hardware *hardware, Stream *stream, const Launch *it)
{
    (void)stream;
    const ClcU64 *counts = it->record->group_count;
    const ClcU32 *size = it->record->local_size;
    ClcStack stack = ((const Entry *)it->entry)->stack;
    uint64_t bytes = stack.bytes + stack.item_bytes * size[0] * size[1] * size[2];
    bool has_run = bytes <= PRIVATE_BYTES &&
                   thread_pool_run(((Cpu *)hardware)->pool, run_groups, (void *[]){(void *)it},
                                   (int64_t)(counts[0] * counts[1] * counts[2]),
                                   bytes + it->record->local_bytes);
    return has_run ? CL_SUCCESS : CL_OUT_OF_RESOURCES;
}

const Backend cpu_backend = {
    .list = list,
    .open = open_cpu,
    .allocate = allocate,
    .free = free_memory,
    .import = import,
    .release_import = release_import,
    .copy = copy,
    .fill = fill,
    .load = load,
    .launch = launch,
};
