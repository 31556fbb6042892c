// The run-time support that exported code carries: the files of support/, and those of src/device
// that they share with the library.

#include <ctype.h>

#include "export/parts.h"

// X(name, path)
#define FILES(X)                                                                                   \
    X(float_mode, "base/float_mode.h")                                                             \
    X(work, "device/work.h")                                                                       \
    X(cpu_work, "device/cpu_work.h")                                                               \
    X(thread_pool_h, "device/thread_pool.h")                                                       \
    X(thread_pool_c, "device/thread_pool.c")                                                       \
    X(cuda_api, "device/cuda_api.h")                                                               \
    X(cuda_watch, "device/cuda_watch.h")                                                           \
    X(cuda_work, "device/cuda_work.h")                                                             \
    X(opencl_api, "device/opencl_api.h")                                                           \
    X(opencl_work, "device/opencl_work.h")                                                         \
    X(fpga_work, "device/fpga_work.h")                                                             \
    X(call, "export/support/call.h")                                                               \
    X(dispatch, "export/support/dispatch.h")                                                       \
    X(distance, "export/support/distance.h")                                                       \
    X(launches, "export/support/launches.h")                                                       \
    X(pointers, "export/support/pointers.h")                                                       \
    X(cores, "export/support/cores.h")                                                             \
    X(tables, "export/support/tables.h")                                                           \
    X(sites, "export/support/sites.h")                                                             \
    X(cpu, "export/support/cpu.h")                                                                 \
    X(cuda, "export/support/cuda.hpp")                                                             \
    X(opencl, "export/support/opencl.h")                                                           \
    X(esimd, "export/support/esimd.hpp")                                                           \
    X(fpga, "export/support/fpga.h")

#define X(name, path) EMBED_TEXT(support_##name, path);
FILES(X)
#undef X

static const struct {
    const char *path, *text;
} files[] = {
#define X(name, path) {path, support_##name},
    FILES(X)
#undef X
};

static const char *const backends[DIALECT_COUNT] = {
    [DIALECT_C] = support_cpu,         [DIALECT_CUDA] = support_cuda,
    [DIALECT_OPENCL] = support_opencl, [DIALECT_ESIMD] = support_esimd,
    [DIALECT_FPGA] = support_fpga,
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *find_file(Job *job, const char *quoted)
{
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (starts_with(quoted, job_format(job, "\"%s\"", files[i].path)))
            return files[i].text;
    diag_bug(job, "exported code includes %.*s, which it cannot carry", (int)strcspn(quoted, "\n"),
             quoted);
}

// The other files define their functions as static.
static bool declares_external_function(const char *file, const char *line)
{
    return file == support_thread_pool_h && isalpha((unsigned char)*line) &&
           line[strcspn(line, "(\n")] == '(' && !starts_with(line, "typedef ");
}

// Every function becomes static, so that a program can link several exports.
static void copy_file(Text *out, Map *copied, const char *text)
{
    static const char INCLUDE[] = "#include ";
    if (map_get(copied, text))
        return;
    map_put(out->job, copied, text, text);
    text_printf(out, "\n");
    for (const char *line = text, *next; *line; line = next) {
        next = strchrnul(line, '\n');
        next += *next != '\0';
        if (starts_with(line, INCLUDE) && line[strlen(INCLUDE)] == '"') {
            copy_file(out, copied, find_file(out->job, line + strlen(INCLUDE)));
        } else if (starts_with(line, "#pragma once\n")) {
            next += *next == '\n';
        } else {
            text_printf(out, "%s", declares_external_function(text, line) ? "static " : "");
            text_append(out, line, (size_t)(next - line));
        }
    }
}

const char *export_support(Job *job, const Target *target)
{
    Text text = text_new(job);
    copy_file(&text, &(Map){0}, backends[target->dialect]);
    return text.chars;
}
