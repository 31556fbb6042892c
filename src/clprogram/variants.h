// A kernel's variants on one device: each is compiled and loaded when a launch first needs it.
//
// Their number is bounded. Past the bound, a launch gets a variant that assumes less.

#pragma once

#include "clprogram/compiler.h"

typedef struct ClcVariants ClcVariants;

typedef struct {
    Clc *clc;
    ClcTarget target;
    const ClcProgram *program;
    const ClcKernel *kernel;
    // Makes what the device launches. It lives as long as `job`, which is the variant's own.
    void *(*load)(Job *job, void *device, const ClcKernel *kernel, const ClcCode *code);
    void *device;
} ClcVariantSource;

// Returns NULL when memory is short. What `source` points to must outlive the result.
ClcVariants *clc_variants_new(const ClcVariantSource *source);
void clc_variants_free(ClcVariants *variants);
// For the child of a fork, in which a thread that was making a variant is gone.
void clc_variants_recover_from_fork(ClcVariants *variants);

// What `load` returned for a variant that can run such a launch. Threads may call it at once. The
// first takes no lock and gives NULL if that has yet to be made; the second makes it.
void *clc_variants_find(const ClcVariants *variants, const ClcVariant *wanted);
void *clc_variants_get(Job *job, ClcVariants *variants, const ClcVariant *wanted);

// The bytes that a pointer argument may reach. For SVM, that is its whole allocation.
typedef struct {
    uintptr_t start;
    size_t bytes;
} ClcExtent;

// What holds for a launch. `extents` has one for each argument, of which only those of global and
// constant pointers and of images are read. If it is NULL, any of them may overlap.
ClcVariant clc_variant_of(const ClcKernel *kernel, const void *block, const ClcLaunch *launch,
                          const ClcExtent *extents);

// The further facts of how it fills a GPU.
uint32_t clc_crowd_of(const ClcKernel *kernel, const ClcLaunch *launch, unsigned multiprocessors);

// The most groups that one of CUDA's grids has in a dimension.
static inline uint64_t clc_max_grid(int dimension)
{
    return dimension == 0 ? INT32_MAX : UINT16_MAX;
}

// Whether on cuda a kernel's local memory is dynamic shared memory. Otherwise it is static, where
// ptxas and compute-sanitizer can tell its variables apart.
bool clc_has_dynamic_locals(const ClcKernel *kernel);
