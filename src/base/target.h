// What the compiler knows of the machine that it compiles for. Passes ask about these
// capabilities, never about a target's name.

#pragma once

#include <stdbool.h>

typedef enum { MATH_DEFAULT, MATH_STRICT, MATH_FAST } MathMode;

extern const char *const math_names[MATH_FAST + 1];

typedef enum {
    DIALECT_C,
    DIALECT_CUDA,
    DIALECT_OPENCL,
    DIALECT_ESIMD,
    DIALECT_FPGA,
    DIALECT_COUNT
} DialectId;

// The cycles that a flattened nest idles for, so that a store has landed before what depends on it.
enum { SETTLING_CYCLES = 32 };

// What a spatial target builds its circuits from.
typedef struct {
    int dsps;       // each does one f32 multiply-add in a cycle
    int ram_blocks; // of 512 words of 40 bits
    int megahertz;  // assumed, since only synthesis can tell
    int dram_gigabytes_per_second;
} Fabric;

typedef struct {
    const char *name; // as in `schedule NAME on cuda`
    const char *arch; // a family of vector instructions, or a GPU's: "avx2", "sm_90a"
    DialectId dialect;
    int processors;        // of a typical part. Guides schedules only: code asks at run time
    int max_block_threads; // 1 where a block is one thread of a core
    int warp_lanes;        // threads that run in step and can shuffle; 1 if none can
    int cluster_blocks;    // the most that are sure to run together, and can wait for each other
    int shared_bytes;      // per block; on a CPU, what a block may keep in the second-level cache
    int cache_bytes;       // of a CPU's first-level cache
    int access_bytes;      // the widest single load or store, and a CPU's vector
    int vector_registers;
    int product_columns; // of a warp's product of 8 x 16 and 16 x this many halves; 0 if it has
                         // none
    bool is_standalone;  // its source holds the host code too, and takes any dense tensors
    bool lacks_f64;
    bool lacks_exact_division; // or square root
    bool has_vector_warps;     // a warp is one thread, with its lanes across SIMD registers
    bool has_simd;             // arithmetic on vector values
    bool has_simd_loops;       // its compiler turns an IR_IN_SIMD loop into vector code
    bool has_masked_loads;     // of the lanes that a condition picks, if they are words or wider
    bool has_i16_pairs;        // INTRINSIC_PAIR_PRODUCTS is fast, for integers
    bool has_bf16_pairs;       // and for floats
    bool has_packed_rounding;  // one instruction rounds two f32 to f16 or to bf16
    bool has_paired_extremes;  // one instruction takes the minima of two pairs of 16-bit integers
    bool has_relays;           // a running block may wait for one that started before it
    bool has_launch_overlap;   // a launch can start before the one ahead of it ends
    bool has_guarded_launches; // the host can learn of a fault while later launches are queued
    bool has_tensor_cores;     // asynchronous copies, mbarriers and warp matrix instructions
    bool has_tensor_pipeline;  // TMA, mbarriers and warpgroup matrix instructions
    // Each stage of a launch is a circuit of its own, and a launch without stages runs on the host.
    bool is_spatial;
    Fabric fabric;
} Target;

// As many of the wanted threads as a block may have.
static inline int target_threads(const Target *target, int wanted)
{
    return wanted < target->max_block_threads ? wanted : target->max_block_threads;
}

// The cpu is also named "c". A NULL `name` matches any, and a NULL `arch` picks the usual one,
// which for the cpu is this processor's, also called "native". NULL if there is none.
const Target *target_find(const char *name, const char *arch);
