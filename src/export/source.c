// Puts an export's source together: the run-time support, the kernels, their host code, and the
// functions that the header declares.

#include <stdlib.h>

#include "device/cc.h"
#include "device/nvrtc.h"
#include "emit/emit.h"
#include "emit/printer.h"
#include "export/parts.h"

// Nobody can act on these in generated code, and a build may turn them into errors.
static const char QUIET[] =
    "pragmas unknown-warning-option bad-function-cast cast-align cast-qual conversion "
    "double-promotion float-conversion float-equal maybe-uninitialized missing-field-initializers "
    "overlength-strings pass-failed pedantic psabi shadow sign-conversion undef "
    "unknown-pragmas unused-but-set-variable unused-function unused-local-typedefs "
    "unused-parameter "
    "unused-variable";

// The instructions beyond x86-64's own that a family's code is compiled to.
static const struct {
    const char *arch, *features;
} families[] = {
    {"avx512bf16", "avx2,fma,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16"},
    {"avx512", "avx2,fma,bmi,bmi2,avx512f,avx512bw,avx512dq,avx512vl"},
    {"avx2", "avx2,fma,bmi,bmi2"},
};

static int find_family(const Target *target)
{
    for (int i = 0; i < (int)COUNT_OF(families); i++)
        if (strcmp(families[i].arch, target->arch) == 0)
            return i;
    return -1;
}

// Writes each of the words, which `separator` parts, between two texts.
static void print_each(Text *out, const char *words, char separator, const char *before,
                       const char *after)
{
    for (const char *word = words, *end; *word; word = end + (*end != '\0')) {
        end = strchrnul(word, separator);
        text_printf(out, "%s%.*s%s", before, (int)(end - word), word, after);
    }
}

const char *export_suffix(const Target *target)
{
    return target->dialect == DIALECT_CUDA    ? ".cu"
           : target->dialect == DIALECT_ESIMD ? ".cpp"
                                              : ".c";
}

static bool is_in_c(const Target *target)
{
    return strcmp(export_suffix(target), ".c") == 0;
}

const char *export_compiler(const Export *export)
{
    Job *job = export->job;
    MathMode math = export->math;
    switch (export->target->dialect) {
    case DIALECT_CUDA:
        return job_format(job, "nvcc -O2 -arch=%s%s%s%s", export->target->arch, math ? " " : "",
                          math ? nvrtc_math_options[math] : "",
                          math == MATH_STRICT ? " -DSX_STRICT" : "");
    case DIALECT_ESIMD:
        return math == MATH_STRICT ? "icpx -fsycl -O2 -fp-model=precise -ffp-contract=off"
                                   : "icpx -fsycl -O2 -fp-model=precise";
    case DIALECT_C: // A pragma cannot ask for this machine's tuning, which is worth up to 5%.
        return export->target == target_find("cpu", NULL) ? "cc -O2 -fno-math-errno -mtune=native"
                                                          : "cc -O2 -fno-math-errno";
    default: return "cc -O2";
    }
}

const char *export_libraries(const Export *export)
{
    switch (export->target->dialect) {
    case DIALECT_C: return "-lm -pthread";
    case DIALECT_OPENCL:
    case DIALECT_FPGA: return "-lOpenCL -ldl -lm -pthread";
    default: return "-lm";
    }
}

// The definitions that the backend asks for.
static void print_settings(Text *out, const Export *export)
{
    const Target *target = export->target;
    text_printf(out, "\n#define SX_ARCH \"%s\"\n#define SX_IS_FAST %d\n", target->arch,
                export->math == MATH_FAST);
    if (is_in_c(target))
        text_printf(out, "#ifdef __cplusplus\n#error \"this file is C: compile it with cc, or "
                         "after -x c\"\n#endif\n");
    if (export->math != MATH_FAST)
        text_printf(out, "#if __FAST_MATH__ || __FINITE_MATH_ONLY__ || __ASSOCIATIVE_MATH__ || "
                         "__RECIPROCAL_MATH__ || __NO_SIGNED_ZEROS__\n"
                         "#error \"-ffast-math or a part of it would change this kernel's results; "
                         "export it with --math fast\"\n"
                         "#endif\n");
    int family = find_family(target);
    if (target->dialect == DIALECT_C && family >= 0) {
        text_printf(out, "#ifdef __x86_64__\n#define SX_SUITS (__builtin_cpu_init(), 1");
        print_each(out, families[family].features, ',', " \\\n    && __builtin_cpu_supports(\"",
                   "\")");
        text_printf(out, ")\n#else\n#define SX_SUITS 1\n#endif\n");
    } else if (target->dialect == DIALECT_C) {
        text_printf(out, "#define SX_SUITS 1\n");
    }
}

// nvcc makes several passes, and -arch=sm_90a asks for one that lacks that GPU's own instructions.
static void print_cuda_settings(Text *out, const Export *export)
{
    char *end;
    long capability = strtol(export->target->arch + strlen("sm_"), &end, 10);
    const char *suits =
        *end ? job_format(out->job, "defined(__CUDA_ARCH_FEAT_SM%ld_ALL)", capability)
             : job_format(out->job, "__CUDA_ARCH__ >= %ld0", capability);
    text_printf(
        out,
        "#if defined(__CUDA_ARCH__) && %s\n#define SX_SUITS 1\n#else\n#define SX_SUITS 0\n#endif\n"
        "constexpr int sx_passes[] = {__CUDA_ARCH_LIST__};\n"
        "static_assert(sx_passes[sizeof sx_passes / sizeof(int) - 1] >= %ld0, \"compile this with "
        "-arch=\" SX_ARCH);\n"
        "#pragma nv_diag_suppress 177, 550, 1675 // unused names, and GCC's pragmas\n",
        suits, capability);
    if (export->math == MATH_STRICT)
        text_printf(
            out,
            "#ifndef SX_STRICT\n#error \"strict math needs %s; say so with -DSX_STRICT\"\n#endif\n",
            nvrtc_math_options[MATH_STRICT]);
}

static bool has_narrow_extremes(const Export *export)
{
    list_each (kernel, &export->kernels)
        list_each (variant, &kernel->variants)
            ir_each_within (value, &variant->func->body)
                if (value->op == IR_MATH && (value->math == OP_MIN || value->math == OP_MAX) &&
                    type_bytes(value->type) < 4)
                    return true;
    return false;
}

// What follows is compiled as the library would compile it, whatever the command line says.
static void push_c_options(Text *out, const Export *export)
{
    int family = find_family(export->target);
    text_printf(out, "\n#include <math.h>\n#ifdef __clang__\n#pragma clang fp contract(%s)\n",
                export->math == MATH_STRICT ? "off" : "fast");
    if (family >= 0)
        text_printf(out,
                    "#ifdef __x86_64__\n#pragma clang attribute "
                    "push(__attribute__((target(\"%s\"))), apply_to = function)\n#endif\n",
                    families[family].features);
    text_printf(out, "#else\n#pragma GCC push_options\n");
    print_each(out, cc_code_options(out->job, export->math), ' ', "#pragma GCC optimize(\"",
               "\")\n");
    // The library sees whether the compiler crashes, and then tries again. See cc.c.
    if (export->target->dialect == DIALECT_C && has_narrow_extremes(export))
        text_printf(out, "#if __GNUC__ >= 12\n#pragma GCC optimize(\"-fno-tree-ter\")\n#endif\n");
    if (family >= 0)
        text_printf(out, "#ifdef __x86_64__\n#pragma GCC target(\"%s\")\n#endif\n",
                    families[family].features);
    text_printf(out, "#endif\n\n");
}

static void pop_c_options(Text *out, const Export *export)
{
    text_printf(out, "\n#ifndef __clang__\n#pragma GCC pop_options\n%s#endif\n",
                find_family(export->target) >= 0
                    ? "#elif defined(__x86_64__)\n#pragma clang attribute pop\n"
                    : "");
}

// The launches that the cpu runs share a printer with the host code.
static void print_cpu_launches(Printer *p, const IrFunc *func)
{
    IrValues launches = ir_launches(func);
    text_printf(&p->out, "\n");
    list_each (launch, &launches)
        if (!func->target->is_spatial || !ir_block_holds((*launch)->blocks[0], IR_STAGE))
            text_printf(&p->out, "static void %s(void *const *, i64, i64, i64);\n",
                        ir_launch_symbol(func, *launch));
    print_launches(p, func->target->is_spatial ? emit_host_part(func) : func);
}

static void print_cuda_kernels(Text *out, const Export *export)
{
    Printer p = printer_new(export->kernels.items[0].variants.items[0].func);
    p.guard = "SX_SUITS";
    list_each (kernel, &export->kernels)
        list_each (variant, &kernel->variants)
            print_launches(&p, variant->func);
    text_printf(
        out,
        "\nnamespace sx_device {\n\n%s\n#undef SX_KERNEL\n#define SX_KERNEL static __global__\n%s\n"
        "} // namespace sx_device\n",
        p.prelude.text.chars, text_string(&p.out));
}

static void print_code(Text *out, const Export *export)
{
    const Target *target = export->target;
    if (target->dialect == DIALECT_CUDA)
        print_cuda_kernels(out, export);
    Printer p = printer_new(export->kernels.items[0].check);
    list_each (kernel, &export->kernels) {
        list_each (variant, &kernel->variants) {
            if (target->is_standalone)
                text_printf(out, "\n%s", emit_source(variant->func));
            else if (target->dialect == DIALECT_C || target->is_spatial)
                print_cpu_launches(&p, variant->func);
        }
        export_print_host(&p, kernel, (int)(kernel - export->kernels.items));
    }
    if (is_in_c(target))
        push_c_options(out, export);
    text_printf(out, "\n%s%s", p.prelude.text.chars, p.out.chars);
    if (is_in_c(target))
        pop_c_options(out, export);
}

static void print_function(Text *out, const Export *export, int number)
{
    const ExportKernel *kernel = &export->kernels.items[number];
    const Kernel *declared = kernel->spec->kernel;
    Prototype prototype = export_prototype(export, kernel);
    const char **name = prototype.names;
    text_printf(out, "\n%s\n{\n    const void *const sx_arguments[] = {", prototype.text);
    list_each (it, &declared->parameters)
        text_printf(out, "%s%s, ", it->scalar ? "&" : "", *name++);
    text_printf(out, "NULL};\n    const int64_t sx_sizes[] = {");
    for (int i = 0; i < declared->sizes.count; i++)
        text_printf(out, "%s, ", *name++);
    text_printf(out,
                "0};\n    const Request sx_request =\n"
                "        SX_REQUEST(sx_kernel_%1$d, sx_arguments, sx_sizes, %2$s, sx_kept_%1$d);\n"
                "    return sx_dispatch(sx_request);\n}\n",
                number, prototype.queue);
}

static void print_functions(Text *out, const Export *export)
{
    for (int i = 0; i < export->kernels.count; i++)
        print_function(out, export, i);
    text_printf(out,
                "\nconst char *%1$s_error(void)\n{\n    return sx_last_error;\n}\n"
                "\nvoid %1$s_release(void)\n{\n    sx_release();\n}\n",
                export->name);
    if (export->target->is_spatial)
        text_printf(out,
                    "\nsx_status %s_load(struct _cl_command_queue *queue, const void *bitstream, "
                    "size_t bytes)\n"
                    "{\n    return sx_load(queue, bitstream, bytes);\n}\n",
                    export->name);
}

ExportFiles export_sources(const Export *export, const char *declarations)
{
    Job *job = export->job;
    const char *title =
        job_format(job, "%s from %s.", export_mark, export_quote(job, export->origin));
    Text text = text_new(job);
    text_printf(&text,
                "%s It needs nothing of Systolix to build or to run:\n//\n//     %s ... %s\n\n"
                "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n\n%s\n",
                title, export_compiler(export), export_libraries(export), declarations);
    print_each(&text, QUIET, ' ', "#pragma GCC diagnostic ignored \"-W", "\"\n");
    print_settings(&text, export);
    if (export->target->dialect == DIALECT_CUDA)
        print_cuda_settings(&text, export);
    text_printf(&text, "%s", export_support(job, export->target));
    print_code(&text, export);
    print_functions(&text, export);

    ExportFiles files = {0};
    list_push(job, &files, (ExportFile){export_suffix(export->target), text.chars});
    for (int i = 0; export->target->is_spatial && i < export->kernels.count; i++) {
        const ExportKernel *kernel = &export->kernels.items[i];
        const char *suffix = export->kernels.count == 1
                                 ? ".cl"
                                 : job_format(job, "_%s.cl", kernel->spec->kernel->name);
        list_push(job, &files,
                  (ExportFile){suffix, job_format(job, "%s aoc makes a bitstream of it.\n%s", title,
                                                  emit_design(kernel->variants.items[0].func))});
    }
    return files;
}
