// Writes what a caller sees: the header, or the same declarations in the caller's own file.

#include <inttypes.h>

#include "emit/emit.h"
#include "export/parts.h"
#include "lang/expr.h"

const char export_mark[] = "// Written by Systolix";

// How a call reaches each target. A handle's struct is declared here, so that the header needs none
// of the target's own.
static const struct {
    const char *handles;
    const char *tensor_type; // or NULL, for a pointer to its elements
    const char *queue_type, *queue;
    const char *contract, *kept;
} targets[DIALECT_COUNT] = {
    [DIALECT_C] = {"",
                   .contract = "Tensors are in the host's memory. A call uses all the processors "
                               "that it may run on,\n"
                               "and returns when its outputs are complete.",
                   .kept = "threads and workspace"},
    [DIALECT_CUDA] =
        {"struct CUstream_st; // as in cudaStream_t\n", NULL, "struct CUstream_st *", "stream",
         "Tensors are in the current GPU's memory. A call queues its work in `stream`, and waits\n"
         "only to check an input's declared range. It may be captured in a graph.",
         "workspace"},
    [DIALECT_OPENCL] =
        {"struct _cl_mem;           // as in cl_mem\n"
         "struct _cl_command_queue; // as in cl_command_queue\n",
         "struct _cl_mem *", "struct _cl_command_queue *", "queue",
         "Tensors are buffers or sub-buffers in the context of `queue`, which must be in order. A\n"
         "call queues its work there, and waits only to check an input's declared range. The "
         "first\n"
         "to need a piece of code builds it.",
         "programs and workspace, and with them a hold on each context"},
    [DIALECT_ESIMD] =
        {"", NULL, "void *", "queue",
         "`queue` points to a sycl::queue, and tensors are USM pointers for its device. A call\n"
         "returns when its outputs are complete.",
         "resources"},
    [DIALECT_FPGA] =
        {"struct _cl_command_queue; // as in cl_command_queue\n", NULL,
         "struct _cl_command_queue *", "queue",
         "Tensors are in the host's memory, and `queue` names the board. A call returns when its\n"
         "outputs are complete.",
         "threads, programs and workspace"},
};

static const char *const c_types[SCALAR_COUNT] = {
    [SCALAR_BOOL] = "bool",     [SCALAR_I8] = "int8_t",     [SCALAR_I16] = "int16_t",
    [SCALAR_I32] = "int32_t",   [SCALAR_I64] = "int64_t",   [SCALAR_U8] = "uint8_t",
    [SCALAR_U16] = "uint16_t",  [SCALAR_U32] = "uint32_t",  [SCALAR_U64] = "uint64_t",
    [SCALAR_F16] = "uint16_t",  [SCALAR_BF16] = "uint16_t", [SCALAR_F32] = "float",
    [SCALAR_F64] = "double",    [SCALAR_C64] = "sx_c64",    [SCALAR_C128] = "sx_c128",
    [SCALAR_INDEX] = "int64_t",
};

static const char COMPLEX_TYPES[] = "\n#ifndef SX_COMPLEX_TYPES\n"
                                    "#define SX_COMPLEX_TYPES\n"
                                    "#ifdef __cplusplus\n"
                                    "extern \"C++\" {\n#include <complex>\n}\n"
                                    "typedef std::complex<float> sx_c64;\n"
                                    "typedef std::complex<double> sx_c128;\n"
                                    "#else\n"
                                    "typedef float _Complex sx_c64;\n"
                                    "typedef double _Complex sx_c128;\n"
                                    "#endif\n"
                                    "#endif\n";

// Question marks could form trigraphs.
const char *export_quote(Job *job, const char *text)
{
    Text out = text_new(job);
    text_printf(&out, "\"");
    for (const char *at = text; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte == '\n')
            text_printf(&out, "\\n");
        else if (byte < ' ' || byte > '~')
            text_printf(&out, "\\%03o", byte);
        else if (byte == '"' || byte == '\\' || (byte == '?' && at > text && at[-1] == '?'))
            text_printf(&out, "\\%c", byte);
        else
            text_append(&out, at, 1);
    }
    text_printf(&out, "\"");
    return out.chars;
}

void export_comment(Text *out, const char *text)
{
    for (const char *line = text; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        text_printf(out, "//%s%.*s\n", length ? " " : "", length, line);
        line += length;
    }
}

const char *export_point_text(Job *job, const Binding *point)
{
    const Vars *sizes = &point->sizes.spec->kernel->sizes;
    Text text = text_new(job);
    for (int i = 0; i < sizes->count; i++)
        text_printf(&text, "%s%s=%" PRId64, i ? " " : "", sizes->items[i]->name,
                    point->size_values[i]);
    return text_string(&text);
}

// The underscore keeps it clear of keywords, and of the caller's macros.
static const char *new_name(Job *job, Map *taken, const char *wanted)
{
    const char *base = ir_identifier(job, wanted), *name = job_format(job, "%s_", base);
    for (int n = 2; map_get_bytes(taken, name, strlen(name)); n++)
        name = job_format(job, "%s%d_", base, n);
    map_put_bytes(job, taken, name, strlen(name), name);
    return name;
}

static Scalar scalar_of(const Parameter *parameter)
{
    return (parameter->tensor ? parameter->tensor->type : parameter->scalar->type).scalar;
}

static const char *c_type_of(const Export *export, const Parameter *parameter)
{
    const char *element = c_types[scalar_of(parameter)];
    if (parameter->scalar)
        return job_format(export->job, "%s ", element);
    return targets[export->target->dialect].tensor_type
               ?: job_format(export->job, "%s%s *", parameter_is_output(*parameter) ? "" : "const ",
                             element);
}

typedef struct {
    const char *declaration, *remark;
} Row;

typedef LIST(Row) Rows;

static const char *annotate(Job *job, const Rows *rows)
{
    int width = 0;
    list_each (row, rows)
        if (row->remark && (int)strlen(row->declaration) > width)
            width = (int)strlen(row->declaration);
    Text text = text_new(job);
    list_each (row, rows) {
        const char *cell =
            job_format(job, "%s%s", row->declaration, row < &list_last(rows) ? "," : "");
        if (row->remark)
            text_printf(&text, "    %-*s // %s\n", width + 1, cell, row->remark);
        else
            text_printf(&text, "    %s\n", cell);
    }
    return rows->count ? text.chars : "    void\n";
}

Prototype export_prototype(const Export *export, const ExportKernel *kernel)
{
    Job *job = export->job;
    const Kernel *declared = kernel->spec->kernel;
    const char *queue = targets[export->target->dialect].queue;
    LIST(const char *) names = {0};
    Rows rows = {0};
    Map taken = {0};
    list_each (it, &declared->parameters) {
        list_push(job, &names,
                  new_name(job, &taken, it->tensor ? it->tensor->name : it->scalar->name));
        Text remark = text_new(job);
        text_printf(&remark, "%s", parameter_is_output(*it) ? "output " : "");
        parameter_print(&remark, it);
        list_push(
            job, &rows,
            (Row){job_format(job, "%s%s", c_type_of(export, it), list_last(&names)), remark.chars});
    }
    list_each (size, &declared->sizes) {
        list_push(job, &names, new_name(job, &taken, (*size)->name));
        list_push(job, &rows, (Row){job_format(job, "int64_t %s", list_last(&names)), NULL});
    }
    if (queue)
        list_push(job, &rows,
                  (Row){job_format(job, "%s%s", targets[export->target->dialect].queue_type, queue),
                        NULL});

    Text plain = text_new(job);
    list_each (row, &rows)
        text_printf(&plain, "%s%s", plain.length ? ", " : "", row->declaration);
    const char *start = job_format(job, "sx_status %s(", kernel->function);
    return (Prototype){job_format(job, "%s%s)", start, plain.length ? plain.chars : "void"),
                       job_format(job, "%s\n%s)", start, annotate(job, &rows)), names.items,
                       queue ? queue : "NULL"};
}

static bool has_type(const Export *export, ScalarClass class)
{
    list_each (kernel, &export->kernels)
        list_each (it, &kernel->spec->kernel->parameters)
            if (scalars[scalar_of(it)].class == class)
                return true;
    return false;
}

const char *export_types(const Export *export)
{
    return job_format(export->job,
                      "%s#include <stddef.h>\n#include <stdint.h>\n\n"
                      "#ifndef SX_STATUS_TYPE\n#define SX_STATUS_TYPE\n%s"
                      "#ifdef __cplusplus\n#define SX_FUNCTION extern \"C\"\n"
                      "#else\n#define SX_FUNCTION extern\n#endif\n#endif\n%s%s%s",
                      has_type(export, CLASS_BOOL) ? "#include <stdbool.h>\n" : "", emit_statuses,
                      has_type(export, CLASS_COMPLEX) ? COMPLEX_TYPES : "",
                      *targets[export->target->dialect].handles ? "\n" : "",
                      targets[export->target->dialect].handles);
}

const char *export_declaration(const Export *export, const ExportKernel *kernel)
{
    return job_format(export->job, "SX_FUNCTION %s;\n", export_prototype(export, kernel).text);
}

const char *export_helpers(const Export *export)
{
    Text text = text_new(export->job);
    text_printf(&text,
                "// Why this thread's latest call failed, in words. Empty if it did not.\n"
                "SX_FUNCTION const char *%1$s_error(void);\n\n"
                "// Frees the %2$s that calls keep for the next.\n"
                "// It is needed only before this code is unloaded. No call may be under way.\n"
                "SX_FUNCTION void %1$s_release(void);\n",
                export->name, targets[export->target->dialect].kept);
    if (export->target->is_spatial)
        text_printf(&text,
                    "\n// Programs the board with the contents of an .aocx file, which aoc makes "
                    "of a .cl file\n"
                    "// that came with this one. No call may be under way. Intel's emulator needs "
                    "no bitstream.\n"
                    "SX_FUNCTION sx_status %s_load(struct _cl_command_queue *queue, const void "
                    "*bitstream, size_t bytes);\n",
                    export->name);
    return text.chars;
}

static void describe_conditions(Text *out, const char *claim, const Exprs *conditions)
{
    Map said = {0};
    list_each (condition, conditions) {
        Text text = text_new(out->job);
        expr_print(&text, *condition);
        if (!map_get_bytes(&said, text.chars, text.length))
            text_printf(out, "// %s %s.\n", claim, text.chars);
        map_put_bytes(out->job, &said, text.chars, text.length, text.chars);
    }
}

static void describe_kernel(Text *out, const Export *export, const ExportKernel *kernel)
{
    Map said = {0};
    list_each (choice, &kernel->choices) {
        const char *sizes = choice->point ? export_point_text(out->job, choice->point) : "";
        if (*sizes && !map_get_bytes(&said, sizes, strlen(sizes)))
            text_printf(out, "// Scheduled for %s.\n", sizes);
        map_put_bytes(out->job, &said, sizes, strlen(sizes), sizes);
    }
    describe_conditions(out, "Requires", &kernel->spec->kernel->requirements);
    if (export->target->is_spatial)
        describe_conditions(out, "The design has room only if", &kernel->variants.items[0].limits);
}

const char *export_header(const Export *export)
{
    Job *job = export->job;
    const Target *target = export->target;
    export_check_header_name(export);
    Text text = text_new(job);
    text_printf(&text, "%s from %s, for %s (%s), with %s math.\n//\n//     %s %s%s ... %s\n//\n",
                export_mark, export_quote(job, export->origin), target->name, target->arch,
                math_names[export->math], export_compiler(export), export->name,
                export_suffix(target), export_libraries(export));
    export_comment(&text, targets[target->dialect].contract);
    export_comment(
        &text,
        "\nA function takes its kernel's parameters as they are declared, and then the sizes. "
        "Tensors\n"
        "are dense, row-major and aligned to their elements; f16 and bf16 go as their bits. No\n"
        "output may overlap another tensor. Sizes other than those that a kernel was scheduled "
        "for\n"
        "are as right, and may be slower. Threads may call at once.");
    text_printf(&text, "\n#ifndef SYSTOLIX_%1$s_H\n#define SYSTOLIX_%1$s_H\n\n%2$s\n", export->name,
                export_types(export));
    list_each (kernel, &export->kernels) {
        describe_kernel(&text, export, kernel);
        text_printf(&text, "SX_FUNCTION %s;\n\n", export_prototype(export, kernel).annotated);
    }
    text_printf(&text, "%s\n#endif\n", export_helpers(export));
    return text.chars;
}
