// C as gcc and clang take it. A block is one thread.

#include "emit/dialect.h"

#define ATOMIC(name, body)                                                                         \
    {                                                                                              \
        "atomic_" name, FOR_INTEGERS, "$T", "$T *at, $T x", body                                   \
    }

#define REPLACE_WHILE(condition)                                                                   \
    "$T old = __atomic_load_n(at, __ATOMIC_RELAXED);\n"                                            \
    "while (" condition " &&\n"                                                                    \
    "       !__atomic_compare_exchange_n(at, &old, x, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))\n"   \
    "    continue;\n"                                                                              \
    "return old;"

static const Routine routines[] = {
    {"thread_id", FOR(VOID), "i32", "void", "return 0;"},
    {"prefetch", FOR(VOID), "void", "const void *buffer, i64 bytes",
     "__builtin_prefetch((const void *)((__UINTPTR_TYPE__)buffer + bytes), 0, 2);"},
    ATOMIC("add", "return __atomic_fetch_add(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("or", "return __atomic_fetch_or(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("min", REPLACE_WHILE("x < old")),
    ATOMIC("max", REPLACE_WHILE("x > old")),
    {"fault", FOR(VOID), "void", "u64 *at, u64 x",
     "u64 old = __atomic_load_n(at, __ATOMIC_RELAXED);\n"
     "while (x < old)\n"
     "    if (__atomic_compare_exchange_n(at, &old, x, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))\n"
     "        return;"},
    {"permute", FOR_INTEGERS | FOR_FLOATS, "void", "$T *to, const $T *from, const u$BITS *picks",
     "#ifdef __clang__\n"
     "for (int i = 0; i < 32; i++)\n"
     "    to[i] = from[picks[i] % 32];\n"
     "#else\n"
     "typedef u$BITS Row __attribute__((vector_size(32 * sizeof($T)), aligned(1), may_alias));\n"
     "*(Row *)to = __builtin_shuffle(*(const Row *)from, *(const Row *)picks);\n"
     "#endif"},
    // The usual lgamma writes to a global variable, which two threads would race on.
    {"lgamma", FOR_FLOATS, "$T", "$T x",
     "extern $T lgamma$F_r($T, int *);\n"
     "int sign;\n"
     "return lgamma$F_r(x, &sign);"},
    {0},
};

const Dialect dialect_c = {
    .heading = "#include <math.h>\n",
    .inline_function = "static inline __attribute__((always_inline))",
    // A short loop that is unrolled first is no longer one to vectorise.
    .in_simd =
        "#ifdef __clang__\n"
        "#define SX_IN_SIMD _Pragma(\"clang loop vectorize(assume_safety) unroll(disable)\")\n"
        "#else\n"
        "#define SX_IN_SIMD _Pragma(\"GCC ivdep\") _Pragma(\"GCC unroll 1\")\n"
        "#endif\n",
    .unroll = "#pragma GCC unroll",
    .long_type = "long long",
    .long_suffix = "ll",
    .single_suffix = "f",
    .vectors = VECTORS_GNU,
    .unroll_needs_count = true,
    .routines = routines,
    .print_entry = print_block_loop,
};
