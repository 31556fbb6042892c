// The driver's entry points. Work is done as it is queued, under one lock. As on a GPU, a failed
// launch fails every later call, until the context is released.

#include <dlfcn.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/library.h"
#include "emulator.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, ALLOCATION_ALIGN_BYTES = 256 };

typedef struct Function {
    struct Function *next;
    const EmulatedKernel *kernel;
    int max_shared_bytes;
    const void *module;
} Function;

typedef struct {
    void *library;
    Function *functions;
} Module;

static struct {
    pthread_mutex_t lock;
    int references;
    void *registered; // a tree of the addresses of pages
    const char *_Atomic failure;
    const void *_Atomic captured_module; // the latest that a graph has come to need
} context = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local int pushed_contexts;

static int context_error(void)
{
    return !pushed_contexts  ? CU_ERROR_INVALID_CONTEXT
           : context.failure ? CU_ERROR_LAUNCH_FAILED
                             : 0;
}

static int unlock(int result)
{
    pthread_mutex_unlock(&context.lock);
    return result;
}

#define LOCKED(result) (pthread_mutex_lock(&context.lock), unlock(result))
#define REQUIRE(condition) ((condition) ? 0 : CU_ERROR_INVALID_VALUE)

int cuInit(unsigned flags)
{
    return REQUIRE(flags == 0);
}

int cuDriverGetVersion(int *version)
{
    *version = 13000;
    return 0;
}

int cuGetErrorString(int error, const char **text)
{
    *text = error == CU_ERROR_LAUNCH_FAILED ? context.failure : "refused by the emulator";
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = 0;
    return REQUIRE(ordinal == 0);
}

int cuDeviceGetName(char *name, int capacity, int device)
{
    snprintf(name, (size_t)capacity, "emulated cuda");
    return 0;
}

// $EMULATED_CAPABILITY, such as 86, makes it another generation.
int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    const char *chosen = getenv("EMULATED_CAPABILITY");
    int capability = chosen ? (int)strtol(chosen, NULL, 10) : 90;
    switch (attribute) {
    case CU_DEVICE_MULTIPROCESSOR_COUNT: *value = 4; return 0;
    case CU_DEVICE_L2_CACHE_SIZE: *value = 4096; return 0;
    case CU_DEVICE_CAPABILITY_MAJOR: *value = capability / 10; return 0;
    case CU_DEVICE_CAPABILITY_MINOR: *value = capability % 10; return 0;
    case CU_DEVICE_MAX_SHARED_PER_BLOCK_OPTIN: *value = MAX_SHARED_BYTES; return 0;
    case CU_DEVICE_MEMORY_POOLS_SUPPORTED: *value = 1; return 0;
    default: return CU_ERROR_INVALID_VALUE;
    }
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = DEVICE_BYTES;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **retained, int device)
{
    *retained = &context;
    return LOCKED(REQUIRE(++context.references > 0));
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    pthread_mutex_lock(&context.lock);
    if (--context.references == 0)
        context.failure = NULL;
    return unlock(REQUIRE(context.references >= 0));
}

int cuCtxPushCurrent_v2(void *pushed)
{
    pushed_contexts++;
    return REQUIRE(pushed == &context);
}

int cuCtxPopCurrent_v2(void **popped)
{
    *popped = &context;
    return REQUIRE(pushed_contexts-- > 0);
}

int cuCtxGetCurrent(void **current)
{
    *current = pushed_contexts ? &context : NULL;
    return 0;
}

int cuCtxSynchronize(void)
{
    return context_error();
}

// A stream here is a pointer to the status of its capture. Captured work is still done at once.
static int capture_status(const void *stream)
{
    return stream ? *(const int *)stream : 0;
}

int cuStreamIsCapturing(void *stream, int *status)
{
    *status = capture_status(stream);
    return context_error();
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    static _Thread_local int current;
    int before = current;
    current = *mode;
    *mode = before;
    return 0;
}

int cuStreamSynchronize(void *stream)
{
    return context_error() ?: REQUIRE(!capture_status(stream));
}

int cuStreamQuery(void *stream)
{
    return cuStreamSynchronize(stream);
}

static int allocate(void **memory, size_t bytes)
{
    bool fits = bytes <= DEVICE_BYTES - guarded_total_bytes();
    *memory = fits ? guarded_alloc(bytes, ALLOCATION_ALIGN_BYTES) : NULL;
    return *memory ? 0 : CU_ERROR_OUT_OF_MEMORY;
}

int cuMemAlloc_v2(void **memory, size_t bytes)
{
    return context_error() ?: REQUIRE(bytes > 0) ?: LOCKED(allocate(memory, bytes));
}

int cuMemFree_v2(void *memory)
{
    return LOCKED(REQUIRE(guarded_free(memory))) ?: context_error();
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

int cuMemHostRegister_v2(void *memory, size_t bytes, unsigned flags)
{
    return context_error()
               ?: REQUIRE(flags & CU_REGISTER_DEVICE_MAP)
                      ?: LOCKED(REQUIRE(tsearch(memory, &context.registered, compare_addresses)));
}

int cuMemHostUnregister(void *memory)
{
    return LOCKED(
        tdelete(memory, &context.registered, compare_addresses) ? 0 : CU_ERROR_NOT_REGISTERED);
}

int cuMemHostGetDevicePointer_v2(void **seen, void *memory, unsigned flags)
{
    *seen = memory;
    return context_error()
               ?: LOCKED(REQUIRE(tfind(memory, &context.registered, compare_addresses)));
}

int cuMemPoolCreate(void **pool, const CuPoolProperties *properties)
{
    *pool = &context;
    return REQUIRE(properties->allocation_type == CU_ALLOCATION_PINNED &&
                   properties->location_type == CU_LOCATION_DEVICE);
}

int cuMemPoolSetAttribute(void *pool, int attribute, void *value)
{
    return REQUIRE(attribute == CU_POOL_RELEASE_THRESHOLD);
}

int cuMemPoolTrimTo(void *pool, size_t kept_bytes)
{
    return REQUIRE(pool == &context);
}

int cuMemPoolDestroy(void *pool)
{
    return REQUIRE(pool == &context);
}

int cuMemAllocFromPoolAsync(void **memory, size_t bytes, void *pool, void *stream)
{
    return cuMemAlloc_v2(memory, bytes);
}

int cuMemFreeAsync(void *memory, void *stream)
{
    return cuMemFree_v2(memory);
}

static int access_error(const void *memory, size_t bytes)
{
    return context_error() ?: LOCKED(REQUIRE(guarded_holds(memory, bytes)));
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream)
{
    return access_error(to, bytes) ?: (memcpy(to, from, bytes), 0);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream)
{
    return access_error(from, bytes) ?: (memcpy(to, from, bytes), 0);
}

int cuMemsetD8Async(void *to, unsigned char byte, size_t bytes, void *stream)
{
    return access_error(to, bytes) ?: (memset(to, byte, bytes), 0);
}

int cuEventCreate(void **event, unsigned flags)
{
    *event = calloc(1, sizeof(struct timespec));
    return *event ? 0 : CU_ERROR_OUT_OF_MEMORY;
}

int cuEventRecord(void *event, void *stream)
{
    clock_gettime(CLOCK_MONOTONIC, event);
    return context_error();
}

int cuEventElapsedTime(float *milliseconds, void *start, void *end)
{
    const struct timespec *from = start, *to = end;
    *milliseconds =
        1e3F * (float)(to->tv_sec - from->tv_sec) + 1e-6F * (float)(to->tv_nsec - from->tv_nsec);
    return 0;
}

int cuEventDestroy_v2(void *event)
{
    free(event);
    return 0;
}

int cuModuleLoadData(void **loaded, const void *image)
{
    const size_t *bytes = image;
    const char *error;
    Module *module = *loaded = calloc(1, sizeof *module);
    if (module && (module->library = library_open_image(bytes + 1, *bytes, &error)))
        return 0;
    free(module);
    return CU_ERROR_INVALID_IMAGE;
}

int cuModuleUnload(void *unloaded)
{
    Module *module = unloaded;
    if (module == context.captured_module) {
        fputs("emulator: a graph's code was unloaded\n", stderr);
        abort();
    }
    for (Function *function = module->functions, *next; function; function = next) {
        next = function->next;
        free(function);
    }
    dlclose(module->library);
    free(module);
    return 0;
}

int cuModuleGetFunction(void **found, void *loaded, const char *name)
{
    Module *module = loaded;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s_kernel", name);
    const EmulatedKernel *kernel = dlsym(module->library, symbol);
    Function *function = kernel ? malloc(sizeof *function) : NULL;
    if (!function)
        return CU_ERROR_NOT_FOUND;
    *function = (Function){module->functions, kernel, DEFAULT_SHARED_BYTES, module};
    *found = module->functions = function;
    return context_error();
}

int cuFuncSetAttribute(void *function, int attribute, int value)
{
    ((Function *)function)->max_shared_bytes = value;
    return REQUIRE(attribute == CU_FUNCTION_MAX_DYNAMIC_SHARED_BYTES && value <= MAX_SHARED_BYTES);
}

static bool is_valid(const Launch *launch, const Function *function)
{
    const EmulatedKernel *kernel = function->kernel;
    return launch->blocks > 0 && launch->threads > 0 && launch->threads <= MAX_BLOCK_THREADS &&
           (!kernel->max_threads || launch->threads <= kernel->max_threads) &&
           launch->shared_bytes <= function->max_shared_bytes;
}

// A GPU tells of a failure in a later call.
static int run(const Launch *launch)
{
    context.failure = context.failure ?: launch_run(launch);
    return 0;
}

int cuLaunchKernelEx(const CuLaunchConfig *config, void *handle, void **arguments, void **extra)
{
    const Function *function = handle;
    if (capture_status(config->stream))
        context.captured_module = function->module;
    Launch launch = {.kernel = function->kernel,
                     .arguments = arguments,
                     .blocks = (int)config->grid[0],
                     .threads = (int)config->block[0],
                     .shared_bytes = (int)config->shared_bytes};
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const CuLaunchAttribute *attribute = &config->attributes[i];
        if (attribute->id == CU_LAUNCH_PROGRAMMATIC_SERIALIZATION)
            launch.overlaps = attribute->value[0];
    }
    return context_error() ?: REQUIRE(is_valid(&launch, function)) ?: LOCKED(run(&launch));
}
