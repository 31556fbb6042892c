// Each intrinsic of NVIDIA's GPUs as inline PTX.

#include "emit/hopper.h"

#include "base/diag.h"

// One instruction that also orders the compiler's memory accesses.
#define PTX(instruction, inputs) "asm volatile(\"" instruction "\" :: " inputs " : \"memory\");"

// ptxas joins two of these into one DPX instruction.
#define PAIRED(name)                                                                               \
    {                                                                                              \
        "u32", "u32 x, u32 y",                                                                     \
            "asm(\"" name ".u16x2 %0, %1, %2;\" : \"=r\"(x) : \"r\"(x), \"r\"(y));\nreturn x;"     \
    }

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
    [INTRINSIC_WARP_SYNC] = {"void", "void", "__syncwarp();"},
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
    [INTRINSIC_MMA_FENCE] = {"void", "void", PTX("wgmma.fence.sync.aligned;", "")},
    [INTRINSIC_MMA_COMMIT] = {"void", "void", PTX("wgmma.commit_group.sync.aligned;", "")},
    [INTRINSIC_MMA_F64] =
        {"void",
         "f64 *sums, f64 a0, f64 a1, f64 a2, f64 a3, f64 c0, f64 c1, f64 c2, f64 c3, "
         "f64 b0, f64 b1, f64 b2, f64 b3",
         "asm(\"mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, \"\n"
         "    \"{%4, %5, %6, %7, %8, %9, %10, %11}, {%12, %13, %14, %15}, {%0, %1, %2, %3};\"\n"
         "    : \"+d\"(sums[0]), \"+d\"(sums[1]), \"+d\"(sums[2]), \"+d\"(sums[3])\n"
         "    : \"d\"(a0), \"d\"(c0), \"d\"(a1), \"d\"(c1), \"d\"(a2), \"d\"(c2), \"d\"(a3), "
         "\"d\"(c3),\n"
         "      \"d\"(b0), \"d\"(b1), \"d\"(b2), \"d\"(b3));"},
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
    const char *name = job_format(job, "sx_mma_n%d_%s_%s_%c%c", columns, scalars[a].name,
                                  scalars[b].name, "nt"[transposes[0]], "nt"[transposes[1]]);
    const char *flags =
        scalar_is_float(a) ? job_format(job, ", 1, 1, %d, %d", transposes[0], transposes[1]) : "";
    return prelude_function(
        prelude, name, "void",
        job_format(job, "%s *sums, u32 a, u32 b, u32 keeps", scalars[sum].name),
        job_format(
            job,
            "asm volatile(\"{.reg .pred keeps; .reg .b64 a, b; setp.ne.u32 keeps, %%%d, 0;\"\n"
            "    \"mov.b64 a, {%%%d, 0x40000040}; mov.b64 b, {%%%d, 0x40000040};\"\n"
            "    \"wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s \"\n"
            "    \"{%s}, a, b, keeps%s;}\"\n"
            "    : %s\n"
            "    : \"r\"(a), \"r\"(b), \"r\"(keeps) : \"memory\");",
            cells + 2, cells, cells + 1, columns, 32 / scalars[a].bytes, ptx_type(sum), ptx_type(a),
            ptx_type(b), numbered(job, "%", 0, cells, ""), flags, sums_operands(job, sum, cells)));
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

const char *hopper_intrinsic(Prelude *prelude, const IrValue *call)
{
    Job *job = prelude->job;
    const char *name = job_format(job, "sx_%s", intrinsics[call->intrinsic].name);
    switch (call->intrinsic) {
    case INTRINSIC_TILE_LOAD: return define_tile_load(prelude, call->args.count - 3);
    case INTRINSIC_AWAIT_WORDS: return define_await_words(prelude, attribute(call, 0));
    case INTRINSIC_MMA: return define_mma(prelude, call);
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
        const Definition *plain = &plain_definitions[call->intrinsic];
        return prelude_function(prelude, name, plain->result, plain->parameters, plain->body);
    }
    }
}
