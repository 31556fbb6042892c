// The table of targets.

#include "base/target.h"

#include <string.h>

#include "base/job.h"

const char *const math_names[] = {
    [MATH_DEFAULT] = "default", [MATH_STRICT] = "strict", [MATH_FAST] = "fast"};

#define CUDA_TARGET(sm, sm_count, shared_kib, ...)                                                 \
    {                                                                                              \
        .name = "cuda", .arch = (sm), .dialect = DIALECT_CUDA, .processors = (sm_count),           \
        .max_block_threads = 1024, .warp_lanes = 32, .shared_bytes = (shared_kib) << 10,           \
        .access_bytes = 16, .has_relays = true, .has_guarded_launches = true, __VA_ARGS__          \
    }

// A device's own row is one of these with the limits that it reports.
#define OPENCL_TARGET(vendor, units, threads, lanes, shared_kib)                                   \
    {                                                                                              \
        .name = "opencl", .arch = (vendor), .dialect = DIALECT_OPENCL, .processors = (units),      \
        .max_block_threads = (threads), .warp_lanes = (lanes), .shared_bytes = (shared_kib) << 10, \
        .access_bytes = 16                                                                         \
    }

// Registers are counted as vectors of 16 words.
#define ESIMD_TARGET(part, cores, threads, registers, shared_kib, ...)                             \
    {                                                                                              \
        .name = "esimd", .arch = (part), .dialect = DIALECT_ESIMD, .processors = (cores),          \
        .max_block_threads = (threads), .warp_lanes = 16, .shared_bytes = (shared_kib) << 10,      \
        .access_bytes = 16, .vector_registers = (registers), .is_standalone = true,                \
        .has_vector_warps = true, __VA_ARGS__                                                      \
    }

#define FPGA_TARGET(part, ...)                                                                     \
    {                                                                                              \
        .name = "fpga", .arch = (part), .dialect = DIALECT_FPGA, .processors = 1,                  \
        .max_block_threads = 1, .warp_lanes = 1, .access_bytes = 64, .is_spatial = true,           \
        .fabric = {__VA_ARGS__},                                                                   \
    }

// A block takes half of the second-level cache that is usual in each family.
#define CPU_TARGET(family, vector_bytes, registers, shared_kib, ...)                               \
    {                                                                                              \
        .name = "cpu", .arch = (family), .dialect = DIALECT_C, .processors = 8,                    \
        .max_block_threads = 1, .warp_lanes = 1, .shared_bytes = (shared_kib) << 10,               \
        .cache_bytes = 32 << 10, .access_bytes = (vector_bytes), .vector_registers = (registers),  \
        .has_simd_loops = true, .has_simd = true, __VA_ARGS__                                      \
    }

// The first of each name is its default, but for the cpu. Shared memory is the CUDA programming
// guide's maximum for one block.
static const Target targets[] = {
    CPU_TARGET("avx512bf16", 64, 32, 512, .has_masked_loads = true, .has_i16_pairs = true,
               .has_bf16_pairs = true),
    CPU_TARGET("avx512", 64, 32, 512, .has_masked_loads = true, .has_i16_pairs = true),
    CPU_TARGET("avx2", 32, 16, 256, .has_masked_loads = true, .has_i16_pairs = true),
    CPU_TARGET("sse2", 16, 16, 128),
    CPU_TARGET("neon", 16, 32, 256),
    CUDA_TARGET("sm_90a", 132, 227, .has_packed_rounding = true, .has_tensor_cores = true,
                .has_launch_overlap = true, .cluster_blocks = 8, .has_tensor_pipeline = true,
                .has_paired_extremes = true),
    CUDA_TARGET("sm_75", 40, 64),
    CUDA_TARGET("sm_80", 108, 163, .has_packed_rounding = true, .has_tensor_cores = true),
    CUDA_TARGET("sm_86", 82, 99, .has_packed_rounding = true, .has_tensor_cores = true),
    CUDA_TARGET("sm_87", 16, 163, .has_packed_rounding = true, .has_tensor_cores = true),
    CUDA_TARGET("sm_89", 128, 99, .has_packed_rounding = true, .has_tensor_cores = true),
    CUDA_TARGET("sm_100", 148, 227, .has_packed_rounding = true, .has_tensor_cores = true,
                .has_launch_overlap = true, .cluster_blocks = 8),
    CUDA_TARGET("sm_120", 170, 99, .has_packed_rounding = true, .has_tensor_cores = true,
                .has_launch_overlap = true, .cluster_blocks = 8),
    OPENCL_TARGET("generic", 32, 256, 1, 32),
    OPENCL_TARGET("nvidia", 132, 1024, 32, 48),
    OPENCL_TARGET("intel", 96, 256, 32, 64),
    ESIMD_TARGET("dg2", 32, 1024, 64, 64, .product_columns = 8, .lacks_f64 = true,
                 .lacks_exact_division = true),
    ESIMD_TARGET("tgllp", 6, 1024, 64, 64, .lacks_f64 = true, .lacks_exact_division = true),
    ESIMD_TARGET("pvc", 128, 1024, 128, 128, .product_columns = 16),
    ESIMD_TARGET("host", 1, 16, 64, 0), // DPC++'s host device, which has no barrier
    // The GX 1150 and the GX 2800, at the clock rates that T2SP reports for its GEMM on them.
    FPGA_TARGET("arria10", 1518, 2713, 244, 34),
    FPGA_TARGET("stratix10", 5760, 11721, 251, 76),
};

// Any other processor's compiler does what it can with the narrowest vectors.
static const char *native_arch(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw"))
        return __builtin_cpu_supports("avx512bf16") ? "avx512bf16" : "avx512";
    return __builtin_cpu_supports("avx2") ? "avx2" : "sse2";
#else
    return "neon";
#endif
}

const Target *target_find(const char *name, const char *arch)
{
    if (name && strcmp(name, "c") == 0)
        name = "cpu";
    if ((!name || strcmp(name, "cpu") == 0) && (!arch || strcmp(arch, "native") == 0))
        arch = native_arch();
    for (const Target *target = targets; target < targets + COUNT_OF(targets); target++)
        if ((!name || strcmp(target->name, name) == 0) &&
            (!arch || strcmp(target->arch, arch) == 0))
            return target;
    return NULL;
}
