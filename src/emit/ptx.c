// Each intrinsic of NVIDIA's GPUs as inline PTX.

#include "emit/ptx.h"

#include "base/diag.h"

// One instruction that also orders the compiler's memory accesses.
#define PTX(instruction, inputs) "asm volatile(\"" instruction "\" :: " inputs " : \"memory\");"

// ptxas joins two of these into one DPX instruction.
#define PAIRED(name)                                                                               \
    {                                                                                              \
        "u32", "u32 x, u32 y",                                                                     \
            "asm(\"" name ".s16x2 %0, %1, %2;\" : \"=r\"(x) : \"r\"(x), \"r\"(y));\nreturn x;"     \
    }

#define F64_PARAMETERS                                                                             \
    "f64 *sums, f64 a0, f64 a1, f64 a2, f64 a3, f64 c0, f64 c1, f64 c2, f64 c3, "                  \
    "f64 b0, f64 b1, f64 b2, f64 b3"

typedef struct {
    const char *result, *parameters, *body;
} Definition;

static const Definition plain_definitions[INTRINSIC_COUNT] = {
    [INTRINSIC_AWAIT_LAUNCH] = {"void", "void", PTX("griddepcontrol.wait;", "")},
    [INTRINSIC_RELEASE_LAUNCH] = {"void", "void", PTX("griddepcontrol.launch_dependents;", "")},
    [INTRINSIC_ELECT] = {"u8", "void",
                         "u32 chosen;\n"
                         "asm volatile(\"{.reg .pred p; elect.sync _|p, 0xffffffff; "
                         "selp.u32 %0, 1, 0, p;}\" : \"=r\"(chosen));\n"
                         "return chosen;"},
    [INTRINSIC_PREFETCH] =
        {"void", "const void *buffer, i64 bytes",
         "asm volatile(\"prefetch.L2 [%0];\" :: \"l\"((const u8 *)buffer + bytes));"},
    [INTRINSIC_WARP_SYNC] = {"void", "void", "__syncwarp();"},
    [INTRINSIC_CLUSTER_SYNC] = {"void", "void",
                                PTX("barrier.cluster.arrive; barrier.cluster.wait;", "")},
    [INTRINSIC_FENCE] = {"void", "void", "__threadfence();"},
    // Each acquiring load empties the processor's L1 cache, so only the last one does.
    [INTRINSIC_AWAIT_COUNT] =
        {"void", "const u32 *counter, u32 count",
         "u32 seen = 0;\n"
         "while (seen < count)\n"
         "    asm volatile(\"ld.relaxed.gpu.u32 %0, [%1];\" : \"=r\"(seen) : \"l\"(counter));\n"
         "asm volatile(\"ld.acquire.gpu.u32 %0, [%1];\" : \"=r\"(seen) : \"l\"(counter) : "
         "\"memory\");"},
    [INTRINSIC_PUBLISH_COUNT] = {"void", "u32 *counter, u32 count",
                                 PTX("st.release.gpu.u32 [%0], %1;",
                                     "\"l\"(counter), \"r\"(count)")},
    [INTRINSIC_POST_WORD] = {"void", "volatile u64 *posts, i64 index, u32 word",
                             "posts[index] = 1ull << 32 | word;"},
    [INTRINSIC_PAIR_ADD] = PAIRED("add"),
    [INTRINSIC_PAIR_MIN] = PAIRED("min"),
    [INTRINSIC_PAIR_MAX] = PAIRED("max"),
    [INTRINSIC_TEAM_WAIT] = {"void", "u32 number, u32 threads",
                             PTX("bar.sync %0, %1;", "\"r\"(number), \"r\"(threads)")},
    [INTRINSIC_TEAM_ARRIVE] = {"void", "u32 number, u32 threads",
                               PTX("bar.arrive %0, %1;", "\"r\"(number), \"r\"(threads)")},
    [INTRINSIC_CONCEAL] = {"u32", "u32 x", "asm volatile(\"\" : \"+r\"(x));\nreturn x;"},
    [INTRINSIC_ANY_LANE] = {"u8", "u8 holds", "return __any_sync(0xffffffff, holds) != 0;"},
    [INTRINSIC_SHARED_ADDRESS] = {"u32", "const void *buffer",
                                  "return (u32)__cvta_generic_to_shared(buffer);"},
    [INTRINSIC_FENCE_ASYNC] = {"void", "void", PTX("fence.proxy.async.shared::cta;", "")},
    [INTRINSIC_BARRIER_INIT] = {"void", "u32 barrier, u32 arrivals",
                                PTX("mbarrier.init.shared::cta.b64 [%0], %1;",
                                    "\"r\"(barrier), \"r\"(arrivals)")},
    [INTRINSIC_BARRIER_ARRIVE] = {"void", "u32 barrier",
                                  PTX("mbarrier.arrive.shared::cta.b64 _, [%0];",
                                      "\"r\"(barrier)")},
    [INTRINSIC_BARRIER_EXPECT] = {"void", "u32 barrier, u32 bytes",
                                  PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;",
                                      "\"r\"(barrier), \"r\"(bytes)")},
    [INTRINSIC_BARRIER_WAIT] = {"void", "u32 barrier, u32 parity",
                                PTX("{.reg .pred p; AGAIN: "
                                    "mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; "
                                    "@!p bra AGAIN;}",
                                    "\"r\"(barrier), \"r\"(parity)")},
    [INTRINSIC_MAP_PREFETCH] = {"void", "const void *map",
                                PTX("prefetch.tensormap [%0];", "\"l\"(map)")},
    [INTRINSIC_COPY_ARRIVE] = {"void", "u32 barrier",
                               PTX("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];",
                                   "\"r\"(barrier)")},
    [INTRINSIC_COPY_WAIT] = {"void", "void", PTX("cp.async.wait_all;", "")},
    [INTRINSIC_LOAD_WORDS] =
        {"void", "u32 *words, u32 address",
         "asm volatile(\"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];\"\n"
         "    : \"=r\"(words[0]), \"=r\"(words[1]), \"=r\"(words[2]), \"=r\"(words[3])\n"
         "    : \"r\"(address) : \"memory\");"},
    [INTRINSIC_MMA_FENCE] = {"void", "void", PTX("wgmma.fence.sync.aligned;", "")},
    [INTRINSIC_MMA_COMMIT] = {"void", "void", PTX("wgmma.commit_group.sync.aligned;", "")},
    [INTRINSIC_MMA_F64] =
        {"void", F64_PARAMETERS,
         "asm(\"mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, \"\n"
         "    \"{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};\"\n"
         "    : \"+d\"(sums[0]), \"+d\"(sums[1]), \"+d\"(sums[2]), \"+d\"(sums[3])\n"
         "    : \"d\"(a0), \"d\"(c0), \"d\"(a1), \"d\"(c1), \"d\"(a2), \"d\"(c2), \"d\"(a3), "
         "\"d\"(c3),\n"
         "      \"d\"(b0), \"d\"(b1), \"d\"(b2), \"d\"(b3));"},
};

// For GPUs without the tensor pipeline, whose waits do not sleep and whose f64 product is 8 x 8
// x 4.
static const Definition older_definitions[INTRINSIC_COUNT] = {
    [INTRINSIC_BARRIER_WAIT] = {"void", "u32 barrier, u32 parity",
                                PTX("{.reg .pred p; AGAIN: "
                                    "mbarrier.test_wait.parity.shared::cta.b64 p, [%0], %1; "
                                    "@!p nanosleep.u32 20; @!p bra AGAIN;}",
                                    "\"r\"(barrier), \"r\"(parity)")},
    [INTRINSIC_MMA_F64] =
        {"void", F64_PARAMETERS,
         "const f64 a[] = {a0, c0, a1, c1, a2, c2, a3, c3}, b[] = {b0, b1, b2, b3};\n"
         "#pragma unroll\n"
         "for (int i = 0; i < 8; i++)\n"
         "    asm(\"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 \"\n"
         "        \"{%0, %1}, {%2}, {%3}, {%0, %1};\"\n"
         "        : \"+d\"(sums[i % 2 * 2]), \"+d\"(sums[i % 2 * 2 + 1])\n"
         "        : \"d\"(a[i]), \"d\"(b[i / 2]));"},
};

static int attribute(const IrValue *call, int index)
{
    return (int)call->args.items[index]->constant.i;
}

// `before`, a number and `after`, for each of `count` numbers from `first` on.
static const char *numbered(Job *job, const char *before, int first, int count, const char *after)
{
    Text text = text_new(job);
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s%d%s", i ? ", " : "", before, first + i, after);
    return text_string(&text);
}

static const char *sums_operands(Job *job, Scalar scalar, int count)
{
    return numbered(job, scalar == SCALAR_F32 ? "\"+f\"(sums[" : "\"+r\"(sums[", 0, count, "])");
}

static const char *define_tile_load(Prelude *prelude, int rank)
{
    Job *job = prelude->job;
    return prelude_function(
        prelude, job_format(job, "sx_tile_load_%dd", rank), "void",
        job_format(job, "u32 address, const void *map, u32 barrier, %s",
                   numbered(job, "u32 at", 0, rank, "")),
        job_format(job,
                   "asm volatile(\"cp.async.bulk.tensor.%dd.shared::cluster.global\"\n"
                   "    \".mbarrier::complete_tx::bytes [%%0], [%%1, {%s}], [%%2];\"\n"
                   "    :: \"r\"(address), \"l\"(map), \"r\"(barrier), %s : \"memory\");",
                   rank, numbered(job, "%", 3, rank, ""), numbered(job, "\"r\"(at", 0, rank, ")")));
}

static const char *ptx_type(Scalar scalar)
{
    return scalar == SCALAR_I8 ? "s8" : scalar == SCALAR_I32 ? "s32" : scalars[scalar].name;
}

// A descriptor's high word, 0x40000040, says that the lines are under the 128-byte swizzle and
// that each 8 of them start 1024 bytes after the last. Integer sums wrap, as the language's do.
static const char *define_mma(Prelude *prelude, const IrValue *call)
{
    Job *job = prelude->job;
    int columns = attribute(call, 0), cells = columns / 2;
    Scalar a = (Scalar)attribute(call, 1), b = (Scalar)attribute(call, 2);
    Scalar sum = scalar_is_float(a) ? SCALAR_F32 : SCALAR_I32;
    int transposes[2] = {attribute(call, 3), attribute(call, 4)};
    const char *name =
        job_format(job, "sx_%s_n%d_%s_%s_%c%c", intrinsics[call->intrinsic].name, columns,
                   scalars[a].name, scalars[b].name, "nt"[transposes[0]], "nt"[transposes[1]]);
    bool has_words = call->intrinsic == INTRINSIC_MMA_FROM_WORDS;
    int a_count = has_words ? 4 : 1;
    const char *a_operands = numbered(job, "%", cells + 2, a_count, "");
    const char *flags = !scalar_is_float(a) ? ""
                        : has_words
                            ? job_format(job, ", 1, 1, %d", transposes[1])
                            : job_format(job, ", 1, 1, %d, %d", transposes[0], transposes[1]);
    return prelude_function(
        prelude, name, "void",
        job_format(job, "%s *sums, %s, u32 b, u32 keeps", scalars[sum].name,
                   numbered(job, "u32 a", 0, a_count, "")),
        job_format(
            job,
            "asm volatile(\"{.reg .pred keeps; .reg .b64 a, b; setp.ne.u32 keeps, %%%d, 0;\"\n"
            "    \"%smov.b64 b, {%%%d, 0x40000040};\"\n"
            "    \"wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s \"\n"
            "    \"{%s}, %s, b, keeps%s;}\"\n"
            "    : %s\n"
            "    : \"r\"(b), \"r\"(keeps), %s : \"memory\");",
            cells + 1,
            has_words ? "" : job_format(job, "mov.b64 a, {%s, 0x40000040}; ", a_operands), cells,
            columns, 32 / scalars[a].bytes, ptx_type(sum), ptx_type(a), ptx_type(b),
            numbered(job, "%", 0, cells, ""), has_words ? job_format(job, "{%s}", a_operands) : "a",
            flags, sums_operands(job, sum, cells), numbered(job, "\"r\"(a", 0, a_count, ")")));
}

static const char *define_warp_mma(Prelude *prelude, Scalar a, Scalar b)
{
    Job *job = prelude->job;
    Scalar sum = scalar_is_float(a) ? SCALAR_F32 : SCALAR_I32;
    return prelude_function(
        prelude, job_format(job, "sx_warp_mma_%s_%s", scalars[a].name, scalars[b].name), "void",
        job_format(job, "%s *sums, %s", scalars[sum].name, numbered(job, "u32 word", 0, 6, "")),
        job_format(job,
                   "asm(\"mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s \"\n"
                   "    \"{%%0, %%1, %%2, %%3}, {%%4, %%5, %%6, %%7}, {%%8, %%9}, "
                   "{%%0, %%1, %%2, %%3};\"\n"
                   "    : %s\n"
                   "    : %s);",
                   32 / scalars[a].bytes, ptx_type(sum), ptx_type(a), ptx_type(b), ptx_type(sum),
                   sums_operands(job, sum, 4), numbered(job, "\"r\"(word", 0, 6, ")")));
}

// Only whole chunks can pass by the L1 cache. The rest of a line of the L2 is soon wanted too.
static const char *define_copy(Prelude *prelude, int bytes)
{
    Job *job = prelude->job;
    return prelude_function(
        prelude, job_format(job, "sx_copy_%d", bytes), "void",
        "u32 address, const void *source, u32 valid",
        job_format(job,
                   PTX("cp.async.%s.shared.global.L2::128B [%%0], [%%1], %d, %%2;",
                       "\"r\"(address), \"l\"(source), \"r\"(valid)"),
                   bytes == 16 ? "cg" : "ca", bytes));
}

static const char *define_collect(Prelude *prelude, int count, Scalar scalar)
{
    Job *job = prelude->job;
    return prelude_function(prelude,
                            job_format(job, "sx_mma_collect_%d_%s", count, scalars[scalar].name),
                            "void", job_format(job, "%s *sums", scalars[scalar].name),
                            job_format(job, "asm volatile(\"\" : %s :: \"memory\");",
                                       sums_operands(job, scalar, count)));
}

// All of a round's loads are in flight together.
static const char *define_await_words(Prelude *prelude, int count)
{
    return prelude_function(prelude, job_format(prelude->job, "sx_await_words_%d", count), "void",
                            "const volatile u64 *posts, i64 index, u32 *words",
                            job_format(prelude->job,
                                       "for (u32 marks = 0; !marks;) {\n"
                                       "    marks = 1;\n"
                                       "#pragma unroll\n"
                                       "    for (i32 i = 0; i < %d; i++) {\n"
                                       "        u64 post = posts[index + i];\n"
                                       "        words[i] = (u32)post;\n"
                                       "        marks &= (u32)(post >> 32);\n"
                                       "    }\n"
                                       "}",
                                       count));
}

const char *ptx_intrinsic(Prelude *prelude, const Target *target, const IrValue *call)
{
    Job *job = prelude->job;
    const char *name = job_format(job, "sx_%s", intrinsics[call->intrinsic].name);
    switch (call->intrinsic) {
    case INTRINSIC_TILE_LOAD: return define_tile_load(prelude, call->args.count - 3);
    case INTRINSIC_AWAIT_WORDS: return define_await_words(prelude, attribute(call, 0));
    case INTRINSIC_COPY: return define_copy(prelude, attribute(call, 0));
    case INTRINSIC_MMA:
    case INTRINSIC_MMA_FROM_WORDS: return define_mma(prelude, call);
    case INTRINSIC_WARP_MMA:
        return define_warp_mma(prelude, (Scalar)attribute(call, 0), (Scalar)attribute(call, 1));
    case INTRINSIC_MMA_COLLECT:
        return define_collect(prelude, attribute(call, 0), call->args.items[1]->type.scalar);
    case INTRINSIC_MMA_WAIT:
        return prelude_function(
            prelude, job_format(job, "%s_%d", name, attribute(call, 0)), "void", "void",
            job_format(job, PTX("wgmma.wait_group.sync.aligned %d;", ""), attribute(call, 0)));
    case INTRINSIC_SET_REGISTERS:
        return prelude_function(prelude, job_format(job, "%s_%d", name, attribute(call, 1)), "void",
                                "void",
                                job_format(job, PTX("setmaxnreg.%s.sync.aligned.u32 %d;", ""),
                                           attribute(call, 1) < attribute(call, 0) ? "dec" : "inc",
                                           attribute(call, 1)));
    default: {
        const Definition *plain = &older_definitions[call->intrinsic];
        if (target->has_tensor_pipeline || !plain->body)
            plain = &plain_definitions[call->intrinsic];
        return prelude_function(prelude, name, plain->result, plain->parameters, plain->body);
    }
    }
}
