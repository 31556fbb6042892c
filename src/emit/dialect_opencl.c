// OpenCL C 1.2. What only some devices have is chosen by the preprocessor, so that a source stays
// portable. Intel's variant for FPGAs adds channels, and has kernels of one work-item.

#include "emit/dialect.h"

#define ATOMIC(name)                                                                               \
    {"atomic_" name, FOR(I32) | FOR(U32), .body = "atomic_" name},                                 \
    {                                                                                              \
        "atomic_" name, FOR(I64) | FOR(U64), .body = "atom_" name                                  \
    }

static const Routine routines[] = {
    {"thread_id", FOR(VOID), "i32", "void", "return get_local_id(0);"},
    {"block_id", FOR(VOID), "i32", "void", "return get_group_id(0);"},
    {"block_count", FOR(VOID), "i32", "void", "return get_num_groups(0);"},
    {"barrier", FOR(VOID), "void", "void", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"},
    // NVIDIA's driver has no sub-groups, but it takes PTX.
    {"shuffle", FOR(U32), "u32", "u32 x, i32 lane",
     "#ifdef cl_intel_subgroups\n"
     "return intel_sub_group_shuffle(x, lane & (get_max_sub_group_size() - 1));\n"
     "#else\n"
     "asm volatile(\"shfl.sync.idx.b32 %0, %0, %1, 31, -1;\" : \"+r\"(x) : \"r\"(lane));\n"
     "return x;\n"
     "#endif"},
    {"warp_sync", FOR(VOID), "void", "void",
     "#ifdef cl_intel_subgroups\n"
     "sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"
     "#else\n"
     "asm volatile(\"bar.warp.sync -1;\" : : : \"memory\");\n"
     "#endif"},
    ATOMIC("add"),
    ATOMIC("or"),
    ATOMIC("min"),
    ATOMIC("max"),
    // Without the atomic, the fault that is reported need not be the first.
    {"fault", FOR(VOID), "void", "global u64 *first, u64 fault",
     "#ifdef cl_khr_int64_extended_atomics\n"
     "atom_min(first, fault);\n"
     "#else\n"
     "*first = min(*first, fault);\n"
     "#endif"},
    {"high_product", FOR(U64), "u64", "u64 x, u64 y", "return mul_hi(x, y);"},
    {"link", FOR(VOID), .body = "__fpga_reg"},
    {"f16_to", FOR(F32), "f32", "f16 x", "return vload_half(0, (const half *)&x);"},
    {"f32_to", FOR(F16), "f16", "f32 x",
     "f16 result;\n"
     "vstore_half_rte(x, 0, (half *)&result);\n"
     "return result;"},
    {0},
};

#define ENABLE(extension)                                                                          \
    "#ifdef " extension "\n#pragma OPENCL EXTENSION " extension " : enable\n#endif\n"

const Dialect dialect_opencl = {
    .heading = ENABLE("cl_khr_fp64") ENABLE("cl_khr_int64_base_atomics")
        ENABLE("cl_khr_int64_extended_atomics"),
    .strict_heading = "// Build with -cl-fp32-correctly-rounded-divide-sqrt.\n"
                      "#pragma OPENCL FP_CONTRACT OFF\n",
    .inline_function = "static inline __attribute__((always_inline))",
    .unroll = "#pragma unroll",
    .long_type = "long",
    .long_suffix = "l",
    .single_suffix = "",
    .spaces = {[SPACE_GLOBAL] = "global ", [SPACE_SHARED] = "local "},
    .vectors = VECTORS_OPENCL,
    .has_grid = true,
    .prefers_32_bits = true,
    .routines = routines,
    .print_entry = print_opencl_kernel,
};

// An array that is indexed by a variable becomes RAM with no qualifier, and the emulator has little
// room for `local` ones.
const Dialect dialect_fpga = {
    .heading = "#pragma OPENCL EXTENSION cl_intel_channels : enable\n" ENABLE("cl_khr_fp64"),
    .strict_heading = "#pragma OPENCL FP_CONTRACT OFF\n",
    .inline_function = "static inline __attribute__((always_inline))",
    .unroll = "#pragma unroll",
    .long_type = "long",
    .long_suffix = "l",
    .single_suffix = "",
    .spaces = {[SPACE_GLOBAL] = "global "},
    .vectors = VECTORS_OPENCL,
    .prefers_32_bits = true,
    .routines = routines,
    .print_entry = print_spatial_kernels,
};
