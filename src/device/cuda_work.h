// Pools, tile maps and launches, in the current context. See work.h. Each returns the driver's
// error.

#pragma once

#include <string.h>

#include "device/cuda_api.h"
#include "device/work.h"

// The pool keeps what it has taken, so that a call's workspace costs no trip to the system. It
// stays NULL on a GPU that has no pools.
static inline int cuda_make_pool(const CudaDriver *cu, int device, void **pool)
{
    int has_pools = 0;
    cu->cuDeviceGetAttribute(&has_pools, CU_DEVICE_MEMORY_POOLS_SUPPORTED, device);
    if (!has_pools)
        return 0;
    CuPoolProperties properties = {CU_ALLOCATION_PINNED, 0, CU_LOCATION_DEVICE, device, NULL, {0}};
    uint64_t kept_bytes = UINT64_MAX;
    int error = cu->cuMemPoolCreate(pool, &properties);
    return error ? error : cu->cuMemPoolSetAttribute(*pool, CU_POOL_RELEASE_THRESHOLD, &kept_bytes);
}

static inline int cuda_give_back(const CudaDriver *cu, const void *pool, void *stream, void *memory)
{
    if (pool)
        return cu->cuMemFreeAsync(memory, stream);
    cu->cuStreamSynchronize(stream);
    return cu->cuMemFree(memory);
}

// The copy engine moves bits, so only an element's size matters. A map cannot be empty: one of an
// empty tensor is left blank, and must not be used.
static inline int cuda_encode(const CudaDriver *cu, const TileLayout *layout, TileMap *map)
{
    uint64_t extents[MAX_TILE_RANK], stride_bytes[MAX_TILE_RANK];
    uint32_t boxes[MAX_TILE_RANK], steps[MAX_TILE_RANK];
    memset(map, 0, sizeof *map);
    for (int d = 0; d < layout->rank; d++) {
        if (layout->extents[d] <= 0)
            return 0;
        extents[d] = (uint64_t)layout->extents[d];
        stride_bytes[d] = (uint64_t)layout->stride_bytes[d];
        boxes[d] = (uint32_t)layout->boxes[d];
        steps[d] = 1;
    }
    int type = layout->element_bytes == 1   ? CU_TILE_UINT8
               : layout->element_bytes == 2 ? CU_TILE_UINT16
               : layout->element_bytes == 4 ? CU_TILE_UINT32
                                            : CU_TILE_UINT64;
    return cu->cuTensorMapEncodeTiled(map, type, (uint32_t)layout->rank, layout->base, extents,
                                      stride_bytes + 1, boxes, steps, CU_TILE_INTERLEAVE_NONE,
                                      CU_TILE_SWIZZLE_128B, CU_TILE_L2_PROMOTION_128B,
                                      CU_TILE_FILL_ZERO);
}

typedef struct {
    int64_t blocks;
    int threads, shared_bytes;
    bool overlaps; // with the launch before it
} CudaGrid;

static inline int cuda_start(const CudaDriver *cu, void *stream, void *function, CudaGrid grid,
                             void **arguments)
{
    CuLaunchAttribute overlap
        __attribute__((aligned(8))) = {CU_LAUNCH_PROGRAMMATIC_SERIALIZATION, 0, {1}};
    CuLaunchConfig config = {{(unsigned)grid.blocks, 1, 1},
                             {(unsigned)grid.threads, 1, 1},
                             (unsigned)grid.shared_bytes,
                             stream,
                             &overlap,
                             grid.overlaps};
    return cu->cuLaunchKernelEx(&config, function, arguments, NULL);
}
