// A GPU's memory: its own, the host's that it can reach, and that of other APIs.

#include <fcntl.h>
#include <unistd.h>

#include "icd/cuda.h"

// cuMemAlloc takes some 100 us, and cuMemFree waits for the whole GPU. A pool does neither, but
// maps new memory more slowly.
enum { MAX_POOLED_BYTES = 64 << 20 };

static bool is_pooled(const Gpu *gpu, MemoryKind kind, size_t bytes)
{
    return kind == MEMORY_DEVICE && gpu->pool && bytes <= MAX_POOLED_BYTES;
}

static int allocate(Gpu *gpu, MemoryKind kind, size_t bytes, void **memory)
{
    const CudaDriver *cu = &gpu->cu;
    if (kind == MEMORY_PINNED)
        return gpu->extras.cuMemHostAlloc(memory, bytes,
                                          CU_HOST_ALLOC_PORTABLE | CU_HOST_ALLOC_DEVICE_MAP);
    if (kind == MEMORY_SHARED)
        return gpu->extras.cuMemAllocManaged(memory, bytes, CU_ATTACH_GLOBAL);
    if (is_pooled(gpu, kind, bytes))
        return cu->cuMemAllocFromPoolAsync(memory, bytes, gpu->pool, gpu->own_stream)
                   ?: cu->cuStreamSynchronize(gpu->own_stream);
    int error = cu->cuMemAlloc(memory, bytes);
    if (error != CU_ERROR_OUT_OF_MEMORY || !gpu->pool)
        return error;
    return cu->cuStreamSynchronize(gpu->own_stream)
               ?: cu->cuMemPoolTrimTo(gpu->pool, 0) ?: cu->cuMemAlloc(memory, bytes);
}

void *gpu_allocate(Hardware *hardware, MemoryKind kind, size_t bytes)
{
    Gpu *gpu = gpu_of(hardware);
    void *memory = NULL;
    return ON_GPU(gpu, allocate(gpu, kind, bytes, &memory)) ? NULL : memory;
}

void gpu_free(Hardware *hardware, MemoryKind kind, void *memory, size_t bytes)
{
    Gpu *gpu = gpu_of(hardware);
    (void)ON_GPU(gpu, kind == MEMORY_PINNED ? gpu->extras.cuMemFreeHost(memory)
                      : is_pooled(gpu, kind, bytes)
                          ? gpu->cu.cuMemFreeAsync(memory, gpu->own_stream)
                          : gpu->cu.cuMemFree(memory));
}

// Asked together, CUDA takes an unknown pointer for no error, which its tools would report.
Allocation gpu_find_allocation(const Gpu *gpu, const void *pointer)
{
    Allocation found = {0};
    uintptr_t start = 0;
    const int names[] = {CU_POINTER_MEMORY_TYPE, CU_POINTER_IS_MANAGED, CU_POINTER_DEVICE_ORDINAL,
                         CU_POINTER_RANGE_START, CU_POINTER_RANGE_BYTES};
    void *values[] = {&found.type, &found.is_managed, &found.ordinal, &start, &found.bytes_left};
    if (ON_GPU(gpu, gpu->extras.cuPointerGetAttributes(COUNT_OF(names), names, values, pointer)) ||
        !found.type)
        return (Allocation){0};
    found.bytes_left -= (uintptr_t)pointer - start;
    return found;
}

// Pinned and managed memory are the host's to use. The range must lie in one allocation, or kernels
// would fault.
static cl_int check_pointer(const Gpu *gpu, const Import *import)
{
    Allocation found = gpu_find_allocation(gpu, import->address);
    if (found.type != CU_MEMORY_DEVICE || found.is_managed || found.ordinal != gpu->ordinal)
        return CL_INVALID_PROPERTY;
    return import->bytes <= found.bytes_left ? CL_SUCCESS : CL_INVALID_BUFFER_SIZE;
}

// CUDA takes a copy of the descriptor, so that the caller's survives a failure of the second step.
static int map_descriptor(const Gpu *gpu, Import *import)
{
    bool is_opaque = import->kind == IMPORT_OPAQUE_FD;
    CuExternalHandle handle = {.type = is_opaque ? CU_EXTERNAL_OPAQUE_FD : CU_EXTERNAL_DMA_BUF,
                               .descriptor = fcntl(import->descriptor, F_DUPFD_CLOEXEC, 0),
                               .bytes = import->bytes};
    if (handle.descriptor < 0)
        return CU_ERROR_INVALID_VALUE;
    int error = gpu->extras.cuImportExternalMemory(&import->handle, &handle);
    if (error) {
        close(handle.descriptor);
        return error;
    }
    error = gpu->extras.cuExternalMemoryGetMappedBuffer(
        &import->address, import->handle, &(CuExternalBuffer){.bytes = import->bytes});
    if (error)
        gpu->extras.cuDestroyExternalMemory(import->handle);
    else
        close(import->descriptor);
    return error;
}

cl_int gpu_import(Hardware *hardware, Import *import)
{
    Gpu *gpu = gpu_of(hardware);
    if (import->kind == IMPORT_DEVICE_POINTER)
        return check_pointer(gpu, import);
    int error = ON_GPU(gpu, map_descriptor(gpu, import));
    return error && error != CU_ERROR_OUT_OF_MEMORY ? CL_INVALID_PROPERTY : gpu_status(error);
}

void gpu_release_import(Hardware *hardware, const Import *import)
{
    Gpu *gpu = gpu_of(hardware);
    if (import->kind == IMPORT_DEVICE_POINTER)
        return;
    (void)ON_GPU(gpu, gpu->cu.cuMemFree(import->address));
    (void)ON_GPU(gpu, gpu->extras.cuDestroyExternalMemory(import->handle));
}
