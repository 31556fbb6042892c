// Writes types and routines into a prelude on demand.

#include "emit/prelude.h"

#include <inttypes.h>

static const Dialect *const dialects[DIALECT_COUNT] = {
    [DIALECT_C] = &dialect_c,           [DIALECT_CUDA] = &dialect_cuda,
    [DIALECT_OPENCL] = &dialect_opencl, [DIALECT_ESIMD] = &dialect_esimd,
    [DIALECT_FPGA] = &dialect_fpga,
};

static const char SCALAR_TYPES[] = "typedef signed char i8;\n"
                                   "typedef unsigned char u8;\n"
                                   "typedef short i16;\n"
                                   "typedef unsigned short u16, f16, bf16;\n"
                                   "typedef int i32;\n"
                                   "typedef unsigned u32;\n"
                                   "typedef float f32;\n";

Prelude prelude_new(const IrFunc *func)
{
    Job *job = func->job;
    const Target *target = func->target;
    const Dialect *dialect = dialects[target->dialect];
    Prelude prelude = {.job = job, .dialect = dialect, .text = text_new(job)};
    text_printf(&prelude.text, "%s%s\n", dialect->heading,
                func->math == MATH_STRICT && dialect->strict_heading ? dialect->strict_heading
                                                                     : "");
    if (dialect->has_namespaces)
        text_printf(&prelude.text, "namespace systolix_%s {\n\n", ir_identifier(job, func->name));
    text_printf(&prelude.text, "%s", SCALAR_TYPES);
    text_printf(&prelude.text, "typedef %s i64;\ntypedef unsigned %s u64;\n%s", dialect->long_type,
                dialect->long_type,
                target->lacks_f64 && !target->is_standalone ? "" : "typedef double f64;\n");
    return prelude;
}

static const char *find(const Prelude *prelude, const char *name)
{
    return map_get_bytes(&prelude->defined, name, strlen(name));
}

bool prelude_has(const Prelude *prelude, const char *name)
{
    return find(prelude, name);
}

const char *prelude_note(Prelude *prelude, const char *name)
{
    map_put_bytes(prelude->job, &prelude->defined, name, strlen(name), name);
    return name;
}

const char *prelude_add(Prelude *prelude, const char *name, const char *text)
{
    if (!find(prelude, name)) {
        prelude_note(prelude, name);
        text_printf(&prelude->text, "\n%s", text);
    }
    return name;
}

const char *prelude_function(Prelude *prelude, const char *name, const char *result,
                             const char *parameters, const char *body)
{
    if (find(prelude, name))
        return name;
    Text text = text_new(prelude->job);
    text_printf(&text, "%s %s %s(%s)\n{\n", prelude->dialect->inline_function, result, name,
                parameters);
    for (const char *line = body; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        text_printf(&text, "%s%.*s\n", *line == '#' ? "" : "    ", length, line);
        line += length;
    }
    text_printf(&text, "}\n");
    return prelude_add(prelude, name, text.chars);
}

static Scalar printed_scalar(Scalar scalar)
{
    return scalar == SCALAR_INDEX ? SCALAR_I64 : scalar == SCALAR_BOOL ? SCALAR_U8 : scalar;
}

Scalar prelude_vector_word(Type type)
{
    if (scalars[type.scalar].bytes >= 4)
        return printed_scalar(type.scalar);
    return type_bytes(type) >= 4 ? SCALAR_U32 : SCALAR_U16;
}

static const char *define_vector(const Prelude *prelude, Type type, const char *name)
{
    static const char *const opencl_names[SCALAR_COUNT] = {
        [SCALAR_I8] = "char",     [SCALAR_I16] = "short", [SCALAR_I32] = "int",
        [SCALAR_I64] = "long",    [SCALAR_U8] = "uchar",  [SCALAR_U16] = "ushort",
        [SCALAR_U32] = "uint",    [SCALAR_U64] = "ulong", [SCALAR_F16] = "ushort",
        [SCALAR_BF16] = "ushort", [SCALAR_F32] = "float", [SCALAR_F64] = "double",
    };
    enum { WIDEST_ACCESS_BYTES = 16 };
    int bytes = type_bytes(type);
    const ScalarInfo *lane = &scalars[type.scalar], *word = &scalars[prelude_vector_word(type)];
    if (prelude->dialect->vectors == VECTORS_OPENCL)
        return job_format(prelude->job, "typedef %s%d %s;\n", opencl_names[type.scalar], type.lanes,
                          name);
    if (prelude->dialect->vectors == VECTORS_GNU)
        return job_format(
            prelude->job,
            "typedef %s %s __attribute__((vector_size(%d), aligned(%d), may_alias));\n", lane->name,
            name, bytes, lane->bytes);
    return job_format(prelude->job,
                      "typedef struct __attribute__((aligned(%d), may_alias)) { %s at[%d]; } %s;\n",
                      bytes < WIDEST_ACCESS_BYTES ? bytes : WIDEST_ACCESS_BYTES, word->name,
                      bytes / word->bytes, name);
}

const char *prelude_type(Prelude *prelude, Type type)
{
    type.scalar = printed_scalar(type.scalar);
    if (type.lanes == 1 && !scalar_is_complex(type.scalar))
        return scalars[type.scalar].name;
    TypeName spelling = type_name(type);
    const char *name = find(prelude, spelling.text);
    if (name)
        return name;
    name = job_format(prelude->job, "%s", spelling.text);
    if (type.lanes > 1)
        return prelude_add(prelude, name, define_vector(prelude, type, name));
    return prelude_add(prelude, name,
                       job_format(prelude->job, "typedef struct { %s re, im; } %s;\n",
                                  scalars[scalar_real(type.scalar)].name, name));
}

const char *prelude_tile_map_type(Prelude *prelude)
{
    return prelude_add(
        prelude, "sx_tile_map",
        "typedef struct __attribute__((aligned(64))) { u64 opaque[16]; } sx_tile_map;\n");
}

const char *prelude_aliasing_type(Prelude *prelude, Scalar scalar)
{
    const char *plain = scalars[printed_scalar(scalar)].name;
    const char *name = job_format(prelude->job, "any_%s", plain);
    return prelude_add(
        prelude, name,
        job_format(prelude->job, "typedef %s __attribute__((may_alias)) %s;\n", plain, name));
}

static const char *fill_in(const Prelude *prelude, const char *pattern, Scalar scalar)
{
    Job *job = prelude->job;
    int bits = 8 * scalars[scalar].bytes;
    bool is_signed = scalars[scalar].class == CLASS_SIGNED;
    uint64_t max = bits ? UINT64_MAX >> (64 - bits + is_signed) : 0;
    const char *const blanks[][2] = {
        {"$T", scalars[scalar].name},
        {"$U", bits > 32 ? "u64" : "u32"},
        {"$F", scalar == SCALAR_F32 ? prelude->dialect->single_suffix : ""},
        {"$BITS", job_format(job, "%d", bits)},
        {"$MIN", is_signed ? job_format(job, "(-%" PRIu64 " - 1)", max) : "0"},
        {"$MAX", job_format(job, "%" PRIu64 "%s", max, is_signed ? "" : "u")},
    };
    Text text = text_new(job);
    while (*pattern) {
        size_t i = 0;
        while (i < COUNT_OF(blanks) && strncmp(pattern, blanks[i][0], strlen(blanks[i][0])) != 0)
            i++;
        bool is_blank = i < COUNT_OF(blanks);
        text_append(&text, is_blank ? blanks[i][1] : pattern, is_blank ? strlen(blanks[i][1]) : 1);
        pattern += is_blank ? strlen(blanks[i][0]) : 1;
    }
    return text_string(&text);
}

static const Routine *find_routine(const Routine *routine, const char *name, Scalar scalar)
{
    for (; routine->name; routine++)
        if (routine->scalars >> scalar & 1 && strcmp(routine->name, name) == 0)
            return routine;
    return NULL;
}

const char *prelude_routine(Prelude *prelude, const char *name, Scalar scalar)
{
    Job *job = prelude->job;
    scalar = printed_scalar(scalar);
    const Routine *routine = find_routine(prelude->dialect->routines, name, scalar);
    if (!routine && !(routine = find_routine(common_routines, name, scalar)))
        return NULL;
    if (!routine->result)
        return routine->body;
    name = scalar == SCALAR_VOID ? job_format(job, "sx_%s", name)
                                 : job_format(job, "sx_%s_%s", name, scalars[scalar].name);
    if (find(prelude, name))
        return name;
    return prelude_function(prelude, name, fill_in(prelude, routine->result, scalar),
                            fill_in(prelude, routine->parameters, scalar),
                            fill_in(prelude, routine->body, scalar));
}

// A comparison of GNU vectors gives lanes of all ones or all zeros, which choose between bits.
static const char *vector_body(Job *job, Op op, Scalar scalar)
{
    bool is_float = scalar_is_float(scalar);
    if (op == OP_ABS)
        return is_float ? "return (Vector)((Bits)x << 1 >> 1);"
                        : "const Bits sign = (Bits)(x < 0);\n"
                          "return (Vector)(((Bits)x ^ sign) - sign);";
    // Equal floats differ at most in sign.
    const char *tie = !is_float      ? ""
                      : op == OP_MIN ? " | ((Bits)x & (Bits)(x == y))"
                                     : " & ((Bits)x | (Bits)(x != y))";
    return job_format(job,
                      "const Bits keeps = (Bits)((x %s y)%s);\n"
                      "return (Vector)((((Bits)x & keeps) | ((Bits)y & ~keeps))%s);",
                      op == OP_MIN ? "<" : ">", is_float ? " | (y != y)" : "", tie);
}

const char *prelude_vector_function(Prelude *prelude, Op op, Type type)
{
    Job *job = prelude->job;
    Scalar word = SCALAR_U8 + __builtin_ctz(scalars[type.scalar].bytes);
    const char *name = prelude_type(prelude, type);
    const char *body = job_format(job, "typedef %s Vector;\ntypedef %s Bits;\n%s", name,
                                  prelude_type(prelude, type_of(word, type.lanes)),
                                  vector_body(job, op, type.scalar));
    return prelude_function(prelude, job_format(job, "sx_%s_%s", ops[op].spelling, name), name,
                            job_format(job, op == OP_ABS ? "%s x" : "%s x, %s y", name, name),
                            body);
}

// Assembly is the one spelling that gcc and clang share, short of a header that is slow to compile.
const char *prelude_pair_products(Prelude *prelude, Type type)
{
    static const char floats[] =
        "#ifdef __AVX512BF16__\n"
        "if (!is_exact) {\n"
        "    __asm__(\"vdpbf16ps %2, %1, %0\" : \"+v\"(sums) : \"v\"(x), \"v\"(y));\n"
        "    return sums;\n"
        "}\n"
        "#endif\n"
        "sums += (Vector)((Bits)x << 16) * (Vector)((Bits)y << 16);\n"
        "return sums + (Vector)((Bits)x & 0xFFFF0000) * (Vector)((Bits)y & 0xFFFF0000);";
    static const char fused[] =
        "#if defined(__AVX512VNNI__) && defined(__AVX512VL__)\n"
        "__asm__(\"vpdpwssd %2, %1, %0\" : \"+v\"(sums) : \"v\"(x), \"v\"(y));\n"
        "return sums;\n";
    static const char unfused[] =
        "Bits products;\n"
        "__asm__(\"vpmaddwd %2, %1, %0\" : \"=v\"(products) : \"v\"(x), \"v\"(y));\n"
        "return (Vector)((Bits)sums + products);\n"
        "#else\n"
        "const Vector low = ((Vector)((Bits)x << 16) >> 16) * ((Vector)((Bits)y << 16) >> 16);\n"
        "return (Vector)((Bits)sums + (Bits)low + (Bits)((x >> 16) * (y >> 16)));\n"
        "#endif";
    Job *job = prelude->job;
    const char *name = prelude_type(prelude, type), *body = floats;
    if (type.scalar == SCALAR_I32)
        body = job_format(job, "%s#elif defined(%s)\n%s", fused,
                          type.lanes == MAX_LANES ? "__AVX512BW__" : "__AVX2__", unfused);
    return prelude_function(prelude, job_format(job, "sx_pair_products_%s", name), name,
                            job_format(job, "%s sums, %s x, %s y, u8 is_exact", name, name, name),
                            job_format(job, "typedef %s Vector;\ntypedef %s Bits;\n%s", name,
                                       prelude_type(prelude, type_of(SCALAR_U32, type.lanes)),
                                       body));
}

// x86 moves words under a mask, by built-in functions that gcc and clang name alike. Returns the
// lines that do so where they can, and end with an open #else.
static const char *masked_move(Job *job, bool loads, int bytes)
{
    if (bytes == 64)
        return job_format(
            job, "#ifdef __AVX512F__\nconst u16 mask = (u16)((1u << words) - 1);\n%s\n#else\n",
            loads ? "return (Vector)__builtin_ia32_loaddqusi512_mask((const int *)(at + index), "
                    "(Words){0}, mask);"
                  : "__builtin_ia32_storedqusi512_mask((int *)(at + index), (Words)x, mask);");
    const char *width = bytes == 32 ? "256" : "";
    return job_format(
        job,
        "#if defined __AVX2__ && %d >= 16\n%s%s((%sWords *)(at + index), ramp < words%s);\n#else\n",
        bytes, loads ? "return (Vector)__builtin_ia32_maskloadd" : "__builtin_ia32_maskstored",
        width, loads ? "const " : "", loads ? "" : ", (Words)x");
}

const char *prelude_first_lanes(Prelude *prelude, Intrinsic intrinsic, Type type)
{
    Job *job = prelude->job;
    const char *name = prelude_type(prelude, type), *lane = scalars[type.scalar].name, *parameters;
    int bytes = type_bytes(type);
    Text body = text_new(job);
    text_printf(&body, "typedef %s Vector;\ntypedef int Words __attribute__((vector_size(%d)));\n",
                name, bytes);
    text_printf(&body,
                "const int words = (int)count * %d;\n__attribute__((unused)) const Words ramp = {0",
                scalars[type.scalar].bytes / 4);
    for (int word = 1; word < bytes / 4; word++)
        text_printf(&body, ", %d", word);
    text_printf(&body, "};\n");
    if (intrinsic == INTRINSIC_PICK_FIRST) {
        parameters = job_format(job, "i64 count, %s x, %s y", name, name);
        text_printf(&body, "const Words picks = ramp < words;\n"
                           "return (Vector)(((Words)x & picks) | ((Words)y & ~picks));");
    } else {
        bool loads = intrinsic == INTRINSIC_LOAD_FIRST;
        parameters = loads ? job_format(job, "const %s *at, i64 index, i64 count", lane)
                           : job_format(job, "%s *at, i64 index, i64 count, %s x", lane, name);
        text_printf(
            &body,
            "%s%sfor (int i = 0; i < %d; i++)\n    if (i * %d < words)\n        %s;\n%s#endif",
            masked_move(job, loads, bytes), loads ? "Vector x = {0};\n" : "", type.lanes,
            scalars[type.scalar].bytes / 4, loads ? "x[i] = at[index + i]" : "at[index + i] = x[i]",
            loads ? "return x;\n" : "");
    }
    return prelude_function(prelude, job_format(job, "sx_%s_%s", intrinsics[intrinsic].name, name),
                            intrinsic == INTRINSIC_STORE_FIRST ? "void" : name, parameters,
                            body.chars);
}

const char *prelude_bitcast(Prelude *prelude, Type from, Type to)
{
    Job *job = prelude->job;
    const char *source = prelude_type(prelude, from), *result = prelude_type(prelude, to);
    return prelude_function(
        prelude, job_format(job, "sx_%s_as_%s", source, result), result,
        job_format(job, "%s x", source),
        job_format(job, "union { %s from; %s to; } bits = {x};\nreturn bits.to;", source, result));
}

const char *prelude_shuffle(Prelude *prelude, Type type)
{
    Job *job = prelude->job;
    const char *word = prelude_routine(prelude, "shuffle", SCALAR_U32);
    const char *name = prelude_type(prelude, type);
    int word_count = (type_bytes(type) + 3) / 4;
    return prelude_function(prelude, job_format(job, "sx_shuffle_%s", name), name,
                            job_format(job, "%s x, i32 lane", name),
                            job_format(job,
                                       "union { u32 words[%d]; %s whole; } v = {{0}};\n"
                                       "v.whole = x;\n"
                                       "for (i32 i = 0; i < %d; i++)\n"
                                       "    v.words[i] = %s(v.words[i], lane);\n"
                                       "return v.whole;",
                                       word_count, name, word_count, word));
}
