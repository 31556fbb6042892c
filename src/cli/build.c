// The verbs that write source for another program to compile: build and embed.

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "cli/blocks.h"
#include "cli/operands.h"
#include "export/export.h"

#define misuse(job, ...) diag_abandon(job, STATUS_BAD_ARGUMENT, "usage", __VA_ARGS__)

// Sizes. An operand may list values, as in `M=512,4096`; the nth of each make the nth point.

static int count_values(const char *operand)
{
    int count = 1;
    for (const char *at = operand; (at = strchr(at, ',')); at++)
        count++;
    return count;
}

static int count_points(Job *job, const Words *operands, const Target *target)
{
    int count = 1;
    list_each (it, operands) {
        int own = count_values(*it);
        if (own > 1 && count > 1 && own != count)
            misuse(job, "'%s' lists %d values, and another size %d", *it, own, count);
        count = own > count ? own : count;
    }
    if (count > MAX_EXPORT_POINTS)
        misuse(job, "a size may list at most %d values", MAX_EXPORT_POINTS);
    if (count > 1 && target->is_spatial)
        misuse(job, "an FPGA holds one design: give one value for each size, the largest");
    return count;
}

static const char *operand_at(Job *job, const char *operand, int point)
{
    const char *value = strchr(operand, '=') + 1;
    int name_length = (int)(value - operand);
    for (int i = 0; i < point && strchr(value, ','); i++)
        value = strchr(value, ',') + 1;
    return job_format(job, "%.*s%.*s", name_length, operand, (int)strcspn(value, ","), value);
}

static bool is_named(const char *operand, const char *name)
{
    return strncmp(operand, name, strlen(name)) == 0 && operand[strlen(name)] == '=';
}

static bool takes_operand(const Kernel *kernel, const char *operand)
{
    list_each (size, &kernel->sizes)
        if (is_named(operand, (*size)->name))
            return true;
    list_each (it, &kernel->parameters)
        if (is_named(operand, it->tensor ? it->tensor->name : it->scalar->name))
            return true;
    return false;
}

// An operand that no kernel takes goes to each, which reports it.
static Words operands_for(Job *job, const Words *all, const Module *module, const Kernel *kernel)
{
    Words own = {0};
    list_each (operand, all) {
        bool is_another_kernels = false;
        list_each (other, &module->kernels)
            is_another_kernels |= takes_operand(*other, *operand);
        if (takes_operand(kernel, *operand) || !is_another_kernels)
            list_push(job, &own, *operand);
    }
    return own;
}

static void add_kernel(Command *command, Export *export, const SpecTexts *texts, const Proof *proof)
{
    Job *job = command->job;
    const Spec *spec = spec_new(job, texts, proof, export->target, export->math);
    const Words all = command->options.operands;
    Words own = operands_for(job, &all, texts->kernels, proof->kernel);
    Bindings points = {0};
    command->reads_command_line = true;
    for (int n = 0, count = count_points(job, &own, export->target); n < count; n++) {
        command->options.operands = (Words){0};
        list_each (operand, &own)
            list_push(job, &command->options.operands, operand_at(job, *operand, n));
        list_push(job, &points, operands_bind(command, spec).binding);
    }
    command->options.operands = all;
    export_add(export, spec, &points, own.count == 0);
}

static size_t stem_length(const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - path) : strlen(path);
}

// An OpenCL device's own limits would tie the code to that device, unless the user names it.
static const Target *target_for_export(Command *command)
{
    const Options *options = &command->options;
    if (!options->device && !options->target && !options->arch)
        return target_find("cpu", NULL);
    const Target *target = command_target(command);
    if (!target)
        misuse(command->job, "the interpreter has no code to export: choose a --target");
    return options->device ? target : target_find(target->name, target->arch);
}

// By CMake's rule, which keeps `2mm.ure` and `3mm.ure` apart.
static const char *as_identifier(Job *job, const char *text)
{
    char *name = job_format(job, "%s%s", isdigit((unsigned char)*text) ? "_" : "", text);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
    return name;
}

static Export *make_export(Command *command)
{
    Job *job = command->job;
    const Options *options = &command->options;
    const char *prefix = options->prefix ? options->prefix : "", *file = basename(options->file);
    const char *stem = options->kernel ?: job_format(job, "%.*s", (int)stem_length(file), file);
    Export *export =
        job_make(job, Export, job, target_for_export(command), options->math, file,
                 options->name ?: as_identifier(job, job_format(job, "%s%s", prefix, stem)),
                 .prefix = prefix);
    SpecTexts texts = command_parse(command);
    if (options->kernel)
        add_kernel(command, export, &texts, command_prove(command, &texts));
    for (int i = 0; !options->kernel && i < texts.kernels->kernels.count; i++)
        add_kernel(command, export, &texts,
                   spec_prove(job, &texts, texts.kernels->kernels.items[i]->name));
    return export;
}

// Files.

typedef struct {
    const char *path, *text;
    size_t text_bytes;
} Output;

typedef LIST(Output) Outputs;

static void add_output(Job *job, Outputs *outputs, const char *path, const char *text)
{
    list_push(job, outputs, (Output){path, text, strlen(text)});
}

// `-o .` beside a program of the same name must not cost the user that program.
static void check_replaceable(Job *job, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        strncmp(file_read(job, path, SIZE_MAX).data, export_mark, strlen(export_mark)) == 0)
        return;
    diag_error(job, NO_LOC, "not-ours", "%s exists, and Systolix did not write it", path);
    diag_help(job, "remove it, or choose another -o or --name");
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

static void write_outputs(Job *job, const Outputs *outputs)
{
    list_each (output, outputs)
        check_replaceable(job, output->path);
    const char *first = outputs->items[0].path;
    folder_make(job, job_format(job, "%.*s", (int)(basename(first) - first), first), FOLDER_USUAL);
    LIST(PendingFile *) files = {0};
    list_each (output, outputs) {
        list_push(job, &files, file_begin(job, output->path));
        file_append(job, list_last(&files), output->text, output->text_bytes);
    }
    file_commit(job, files.items, files.count);
    list_each (output, outputs)
        printf("wrote %s\n", output->path);
}

static void add_sources(const Export *export, Outputs *outputs, const char *stem,
                        const char *declarations)
{
    ExportFiles files = export_sources(export, declarations);
    list_each (file, &files)
        add_output(export->job, outputs, job_format(export->job, "%s%s", stem, file->suffix),
                   file->text);
}

static void report_command(const Export *export, const char *files)
{
    printf("compile %s with: %s ... %s\n", files, export_compiler(export),
           export_libraries(export));
}

void command_build(Command *command)
{
    Job *job = command->job;
    const Export *export = make_export(command);
    const char *folder = command->options.output;
    const char *stem = job_format(job, "%s%s%s", folder,
                                  folder[strlen(folder) - 1] == '/' ? "" : "/", export->name);
    Outputs outputs = {0};
    add_output(job, &outputs, job_format(job, "%s.h", stem), export_header(export));
    add_sources(export, &outputs, stem, job_format(job, "#include \"%s.h\"\n", export->name));
    write_outputs(job, &outputs);
    report_command(export, outputs.items[1].path);
}

// Embedding.

// Lines that stand for none of the user's are numbered as they lie in the output.
static void add_own_lines(Text *out, const Options *options, const char *lines)
{
    text_printf(out, "#line %d %s\n%s", blocks_line_at(out->chars, out->length) + 1,
                export_quote(out->job, options->output), lines);
}

// Each kernel is declared on the line that defines it, so the C compiler's notes lead there.
static void declare_block(Text *out, const Export *export, const Cut *block,
                          const char *quoted_path)
{
    list_each (kernel, &export->kernels) {
        Loc loc = kernel->spec->kernel->loc;
        int line = blocks_line_at(loc.source->text, loc.offset);
        if (line > block->first_line && line < block->next_line)
            text_printf(out, "#line %d %s\n%s", line, quoted_path,
                        export_declaration(export, kernel));
    }
}

static Output rewrite(const Export *export, const Blocks *blocks, const Options *options)
{
    Job *job = export->job;
    const char *path = export_quote(job, options->file);
    Text out = text_new(job);
    text_printf(&out, "%s from %s. Edit that file instead.\n#line 1 %s\n", export_mark, path, path);
    size_t copied = 0;
    list_each (cut, &blocks->cuts) {
        text_append(&out, blocks->file.data + copied, cut->begin - copied);
        if (cut->kind == CUT_FILE_SCOPE)
            add_own_lines(&out, options, export_types(export));
        if (cut->kind == CUT_BLOCK) {
            add_own_lines(&out, options, export_helpers(export));
            declare_block(&out, export, cut, path);
        }
        text_printf(&out, "#line %d %s\n", cut->next_line, path);
        copied = cut->end;
    }
    text_append(&out, blocks->file.data + copied, blocks->file.count - copied);
    return (Output){options->output, out.chars, out.length};
}

// The kernels get a file of their own, where the user's macros and names cannot reach them.
void command_embed(Command *command)
{
    Job *job = command->job;
    const char *path = command->options.output;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        misuse(job, "'embed' writes a file and another beside it, but %s is no plain file", path);
    const Export *export = make_export(command);
    Outputs outputs = {0};
    list_push(job, &outputs, rewrite(export, &command->blocks, &command->options));
    Text declarations = text_new(job);
    text_printf(&declarations, "%s\n%s\n", export_types(export), export_helpers(export));
    list_each (kernel, &export->kernels)
        text_printf(&declarations, "%s", export_declaration(export, kernel));
    add_sources(export, &outputs, job_format(job, "%.*s_kernels", (int)stem_length(path), path),
                declarations.chars);
    write_outputs(job, &outputs);
    report_command(export, job_format(job, "%s and %s", path, outputs.items[1].path));
}
