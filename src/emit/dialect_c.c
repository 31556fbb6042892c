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

#define PERMUTE_FROM_TWO(bytes)                                                                    \
    "if (count >= 16 && count * sizeof($T) == " bytes ") {\n"                                      \
    "    typedef u$BITS Row __attribute__((vector_size(" bytes "), aligned(1), may_alias));\n"     \
    "    const Row *rows = (const Row *)from, chosen = *(const Row *)picks;\n"                     \
    "    *(Row *)to = count >= 32 ? __builtin_shuffle(rows[0], chosen)\n"                          \
    "                             : __builtin_shuffle(rows[0], rows[1], chosen);\n"                \
    "    return;\n"                                                                                \
    "}\n"

// GCC calls glibc's libmvec in a loop of a function that is declared so, and -lm links it. Its
// results are within four units in the last place.
#define IF_LIBMVEC(declaration)                                                                    \
    "#if defined __x86_64__ && !defined __clang__ && __GLIBC_MINOR__ >= 35\n"                      \
    "extern $T " declaration " __attribute__((const, simd(\"notinbranch\")));\n"

#define UNARY(name)                                                                                \
    {                                                                                              \
        name, FOR_FLOATS, "$T", "$T x", IF_LIBMVEC(name "$F($T)") "#endif\nreturn " name "$F(x);"  \
    }

#define BINARY(name)                                                                               \
    {                                                                                              \
        name, FOR_FLOATS, "$T", "$T x, $T y",                                                      \
            IF_LIBMVEC(name "$F($T, $T)") "#endif\nreturn " name "$F(x, y);"                       \
    }

// Under its own name, GCC would join a sine and a cosine into a call that has no vector form.
#define CIRCULAR(name)                                                                             \
    {                                                                                              \
        name, FOR_FLOATS, "$T", "$T x",                                                            \
            IF_LIBMVEC("lone_" name "$F($T) __asm__(\"" name "$F\")") "return lone_" name          \
                                                                      "$F(x);\n"                   \
                                                                      "#else\n"                    \
                                                                      "return " name "$F(x);\n"    \
                                                                      "#endif"                     \
    }

static const Routine routines[] = {
    {"thread_id", FOR(VOID), "i32", "void", "return 0;"},
    {"prefetch", FOR(VOID), "void", "const void *buffer, i64 bytes",
     "__builtin_prefetch((const void *)((__UINTPTR_TYPE__)buffer + bytes), 0, 2);"},
    // The thread that is waited for may need this core.
    {"await_count", FOR(VOID), "void", "const u32 *counter, u32 count",
     "extern int sched_yield(void);\n"
     "while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < count)\n"
     "    sched_yield();"},
    {"publish_count", FOR(VOID), "void", "u32 *counter, u32 count",
     "__atomic_store_n(counter, count, __ATOMIC_RELEASE);"},
    ATOMIC("add", "return __atomic_fetch_add(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("or", "return __atomic_fetch_or(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("min", REPLACE_WHILE("x < old")),
    ATOMIC("max", REPLACE_WHILE("x > old")),
    {"fault", FOR(VOID), "void", "u64 *at, u64 x",
     "u64 old = __atomic_load_n(at, __ATOMIC_RELAXED);\n"
     "while (x < old)\n"
     "    if (__atomic_compare_exchange_n(at, &old, x, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))\n"
     "        return;"},
    {"high_product", FOR(U64), "u64", "u64 x, u64 y",
     "return (u64)(__extension__(unsigned __int128)x * y >> 64);"},
    {"permute", FOR_INTEGERS | FOR_FLOATS, "void",
     "$T *to, const $T *from, const u$BITS *picks, i64 count",
     "#ifndef __clang__\n" PERMUTE_FROM_TWO("64")
         PERMUTE_FROM_TWO("32") "#endif\n"
                                "for (i64 i = 0; i < count; i++)\n"
                                "    to[i] = from[picks[i]];"},
    // The usual lgamma writes to a global variable, which two threads would race on.
    {"lgamma", FOR_FLOATS, "$T", "$T x",
     "extern $T lgamma$F_r($T, int *);\n"
     "int sign;\n"
     "return lgamma$F_r(x, &sign);"},
    // libmvec takes arguments beyond 87 one at a time, and masked softmaxes are full of them. This
    // is 2^n exp(r), with 2^n in two factors so that it can overflow or become subnormal. The first
    // part of ln 2 has few bits, and its product is exact.
    {"exp", FOR(F32), "f32", "f32 x",
     "const f32 low = x < 89 ? x : 89, near = low > -104 ? low : 0;\n"
     "const i32 n = (i32)(near * 0x1.715476p0f + 256.5f) - 256;\n"
     "const f32 r = near - (f32)n * 0x1.62e4p-1f - (f32)n * 0x1.7f7d1cp-20f, square = r * r;\n"
     "const f32 tail = 0.5f + r * (1.0f / 6) +\n"
     "    square * (1.0f / 24 + r * (1.0f / 120) + square * (1.0f / 720 + r * (1.0f / 5040)));\n"
     "const union { i32 bits; f32 number; } some = {((n >> 1) + 127) << 23},\n"
     "    rest = {(n - (n >> 1) + 127) << 23};\n"
     "const f32 y = (1 + (r + square * tail)) * some.number * rest.number;\n"
     "return x > -104 ? y : x != x ? x : 0;"},
    // clang-format off
    UNARY("exp"), UNARY("exp2"), UNARY("expm1"), UNARY("cbrt"), BINARY("pow"), BINARY("hypot"),
    UNARY("log"), UNARY("log2"), UNARY("log10"), UNARY("log1p"), UNARY("erf"), UNARY("erfc"),
    CIRCULAR("sin"), CIRCULAR("cos"), UNARY("tan"), UNARY("sinh"), UNARY("cosh"), UNARY("tanh"),
    UNARY("asin"), UNARY("acos"), UNARY("atan"), BINARY("atan2"),
    UNARY("asinh"), UNARY("acosh"), UNARY("atanh"),
    // clang-format on
    {0},
};

const Dialect dialect_c = {
    // For Intel's processors, GCC would use half of each vector that a schedule has planned on.
    // Without AVX-512 it would copy a vector in halves, for which the next load of the whole waits.
    // Before version 12, `#pragma GCC optimize` turns on what -O3 implies, whatever the command
    // says.
    .heading = "#if defined __AVX512F__ && !defined __clang__\n"
               "#pragma GCC target(\"prefer-vector-width=512\")\n"
               "#elif defined __AVX__ && !defined __clang__ && __GNUC__ >= 12\n"
               "#pragma GCC optimize(\"no-tree-loop-distribute-patterns\")\n"
               "#endif\n"
               "#include <math.h>\n",
    .inline_function = "static inline __attribute__((always_inline))",
    // A short loop that is unrolled first is no longer one to vectorise.
    .in_simd =
        "#ifdef __clang__\n"
        "#define SX_IN_SIMD _Pragma(\"clang loop vectorize(assume_safety) unroll(disable)\")\n"
        "#else\n"
        "#define SX_IN_SIMD _Pragma(\"GCC ivdep\") _Pragma(\"GCC unroll 1\")\n"
        "#endif\n",
    // See grouped_loads.h. Loads stay outside conditions, and a loop with guarded ones stays
    // scalar.
    .grouped_loads = "#if defined __clang__ || __GNUC__ >= 14\n"
                     "#define SX_GUARDED_GROUPS\n"
                     "#else\n"
                     "#pragma GCC optimize(\"no-tree-sink\", \"no-strict-aliasing\")\n"
                     "#define SX_GUARDED_GROUPS __asm__(\"\")\n"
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
