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
    ATOMIC("add", "return __atomic_fetch_add(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("or", "return __atomic_fetch_or(at, x, __ATOMIC_RELAXED);"),
    ATOMIC("min", REPLACE_WHILE("x < old")),
    ATOMIC("max", REPLACE_WHILE("x > old")),
    {"fault", FOR(VOID), "void", "u64 *at, u64 x",
     "u64 old = __atomic_load_n(at, __ATOMIC_RELAXED);\n"
     "while (x < old)\n"
     "    if (__atomic_compare_exchange_n(at, &old, x, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED))\n"
     "        return;"},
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
    .unroll = "#pragma GCC unroll",
    .long_type = "long long",
    .long_suffix = "ll",
    .single_suffix = "f",
    .vectors = VECTORS_GNU,
    .unroll_needs_count = true,
    .routines = routines,
    .print_entry = print_block_loop,
};
