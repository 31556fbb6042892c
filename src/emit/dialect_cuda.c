// CUDA C++ that needs no header. Built-ins and PTX appear only in these routines, so that the
// kernels themselves are GNU C as well.

#include "emit/dialect.h"

#define ATOMIC(name, body)                                                                         \
    {                                                                                              \
        "atomic_" name, FOR_INTEGERS, "$T", "$T *at, $T x", body                                   \
    }

// PTX's min and max drop a NaN and put -0 below +0.
#define EXTREMUM(name, id, reg)                                                                    \
    {                                                                                              \
        name, FOR(id), "$T", "$T x, $T y",                                                         \
            "asm(\"" name ".$T %0, %1, %2;\" : \"=" reg "\"(x) : \"" reg "\"(x), \"" reg           \
            "\"(y));\n"                                                                            \
            "return x;"                                                                            \
    }

// From f32 to 32 bits, cvt saturates and turns a NaN into 0. For other types a NaN gives no 0.
#define TRUNCATE(id, ptx_type)                                                                     \
    {                                                                                              \
        "f32_to", FOR(id), "$T", "f32 x",                                                          \
            "$T result;\n"                                                                         \
            "asm(\"cvt.rzi." ptx_type ".f32 %0, %1;\" : \"=r\"(result) : \"f\"(x));\n"             \
            "return result;"                                                                       \
    }

static const Routine routines[] = {
    {"thread_id", FOR(VOID), "i32", "void", "return threadIdx.x;"},
    {"block_id", FOR(VOID), "i32", "void", "return blockIdx.x;"},
    {"block_count", FOR(VOID), "i32", "void", "return gridDim.x;"},
    {"barrier", FOR(VOID), "void", "void", "__syncthreads();"},
    {"shuffle", FOR(U32), "u32", "u32 x, i32 lane", "return __shfl_sync(0xffffffff, x, lane);"},
    {"shared_memory", FOR(VOID), "u8 *", "void",
     "extern __shared__ __attribute__((aligned(1024))) u8 sx_shared[];\n"
     "return sx_shared;"},
    ATOMIC("add", "return atomicAdd(($U *)at, ($U)x);"),
    ATOMIC("or", "return atomicOr(($U *)at, ($U)x);"),
    ATOMIC("min", "return atomicMin(at, x);"),
    ATOMIC("max", "return atomicMax(at, x);"),
    {"fault", FOR(VOID), "void", "sx_watch watch, u64 fault",
     "assert(watch.page && \"an input of a Systolix kernel is outside its declared range\");\n"
     "if (fault >= *(volatile u64 *)watch.page) // an atomic on the host's memory is slow\n"
     "    return;\n"
     "atomicMin(watch.page, fault);\n"
     "watch.marks[0] = watch.ticket;\n"
     "__threadfence_system();"},
    // The last block to end reports. The count of those wraps around to 0.
    {"end_check", FOR(VOID), "void", "sx_watch watch",
     "__syncthreads();\n"
     "if (!watch.page || threadIdx.x)\n"
     "    return;\n"
     "if (gridDim.x > 1) {\n"
     "    __threadfence();\n"
     "    if (atomicInc((u32 *)&watch.marks[1], gridDim.x - 1) < gridDim.x - 1)\n"
     "        return;\n"
     "    __threadfence();\n"
     "}\n"
     "((volatile u64 *)watch.page)[1] = watch.ticket;"},
    {"has_fault", FOR(VOID), "u8", "sx_watch watch",
     "return watch.marks && watch.marks[0] == watch.ticket;"},
    {"high_product", FOR(U64), "u64", "u64 x, u64 y", "return __umul64hi(x, y);"},
    EXTREMUM("min", F32, "f"),
    EXTREMUM("max", F32, "f"),
    EXTREMUM("min", F64, "d"),
    EXTREMUM("max", F64, "d"),
    TRUNCATE(I32, "s32"),
    TRUNCATE(U32, "u32"),
    {"f16_to", FOR(F32), "f32", "f16 x",
     "f32 result;\n"
     "asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(result) : \"h\"(x));\n"
     "return result;"},
    {"f32_to", FOR(F16) | FOR(BF16), "$T", "f32 x",
     "$T result;\n"
     "asm(\"cvt.rn.$T.f32 %0, %1;\" : \"=h\"(result) : \"f\"(x));\n"
     "return result;"},
    {"pack", FOR(F16) | FOR(BF16), "u32", "f32 low, f32 high",
     "u32 result;\n"
     "asm(\"cvt.rn.$Tx2.f32 %0, %1, %2;\" : \"=r\"(result) : \"f\"(high), \"f\"(low));\n"
     "return result;"},
    {0},
};

const Dialect dialect_cuda = {
    .heading = "#define SX_KERNEL extern \"C\" __global__\n"
               "#if defined(__NVCC__) && !defined(__CUDACC_RTC__)\n#include <assert.h>\n#endif\n",
    .inline_function = "static __device__ __forceinline__",
    .unroll = "#pragma unroll",
    .long_type = "long long",
    .long_suffix = "ll",
    .single_suffix = "f",
    .watch = "typedef struct { u64 *page, *marks, ticket; } sx_watch;\n",
    .has_grid = true,
    .prefers_32_bits = true,
    .routines = routines,
    .print_entry = print_cuda_kernel,
};
