// Runs the C compiler in a private folder.

#include "device/cc.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/diag.h"
#include "base/process.h"

// Views give one buffer several element types, so types say nothing about aliasing.
static const char code_options[] = "-O3 -fno-strict-aliasing -fno-math-errno -fno-trapping-math";

static const char *const math_options[] = {
    [MATH_DEFAULT] = "-ffp-contract=fast",
    // The vectoriser of GCC 12.2 fuses the steps of a complex product whatever -ffp-contract says.
    [MATH_STRICT] = "-ffp-contract=off -fno-tree-vectorize",
    // Not -ffast-math, which links code that turns on flush-to-zero in whoever loads the library.
    [MATH_FAST] = "-ffp-contract=fast -fassociative-math -freciprocal-math -fno-signed-zeros",
};

const char *cc_code_options(Job *job, MathMode math)
{
    return job_format(job, "%s %s", code_options, math_options[math]);
}

Compiler cc_compiler(Job *job, MathMode math, const char *processor)
{
    Compiler compiler = {.compile = cc_compile};
    const char *command = getenv("CC");
    compiler_add_words(job, &compiler, command ? command : "");
    if (compiler.arguments.count == 0)
        compiler_add_words(job, &compiler, "cc");

    // In `ccache gcc`, a later word is the compiler.
    Text identity = text_new(job);
    list_each (word, &compiler.arguments) {
        const char *path = process_find(job, *word);
        if (path)
            text_printf(&identity, "%s\n", cache_file_identity(job, path));
        else if (word == compiler.arguments.items)
            diag_abandon(job, STATUS_DEVICE, "no-compiler",
                         "the cpu needs a C compiler, and '%s' was not found; install gcc or "
                         "clang, or set CC to one",
                         *word);
    }
    text_printf(&identity, "%s", processor);
    compiler.identity = identity.chars;
    compiler_add_words(job, &compiler, "-std=gnu11 -march=native -fPIC -shared -pipe");
    compiler_add_words(job, &compiler, cc_code_options(job, math));
    return compiler;
}

typedef struct {
    const Compiler *compiler;
    const char *source;
    char *folder, *source_path, *image_path;
    Bytes image;
    const char *log;
} Build;

static void build_in_folder(Job *job, void *data)
{
    Build *build = data;
    build->source_path = job_format(job, "%s/kernel.c", build->folder);
    build->image_path = job_format(job, "%s/kernel.so", build->folder);
    PendingFile *file = file_begin(job, build->source_path);
    file_append(job, file, build->source, strlen(build->source));
    file_commit(job, &file, 1);

    LIST(const char *) command = {0};
    list_each (argument, &build->compiler->arguments)
        list_push(job, &command, *argument);
    const char *files[] = {"-o", build->image_path, build->source_path, "-lm", NULL};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        list_push(job, &command, files[i]);

    ProcessResult result = process_run(job, command.items);
    // GCC 12 and 13 can crash on a conditional minimum or maximum of narrow integers in AVX-512.
    // The option that avoids it costs other kernels up to a tenth of their speed.
    if (result.failure && strstr(result.output, "unrecognizable insn")) {
        list_last(&command) = "-fno-tree-ter";
        list_push(job, &command, NULL);
        result = process_run(job, command.items);
    }
    if (!result.failure && access(build->image_path, R_OK) != 0)
        result.failure = "wrote no library";
    if (result.failure) {
        diag_error(job, NO_LOC, "compiler-failed", "the C compiler '%s' %s", command.items[0],
                   result.failure);
        job_add_message(job, result.output);
        job_abandon(job, STATUS_DEVICE);
    }
    build->image = file_read(job, build->image_path, SIZE_MAX);
    build->log = result.output;
}

Bytes cc_compile(Job *job, const Compiler *compiler, const char *source, const char **log)
{
    const char *parent = secure_getenv("TMPDIR");
    parent = parent && parent[0] == '/' ? parent : "/tmp";
    Build build = {.compiler = compiler,
                   .source = source,
                   .folder = job_format(job, "%s/systolix-XXXXXX", parent)};
    if (!mkdtemp(build.folder))
        diag_abandon(job, STATUS_DEVICE, "cannot-write",
                     "cannot make a folder in '%s' to compile in: %s; set TMPDIR to another",
                     parent, strerror(errno));

    Status status = job_run(job, build_in_folder, &build);
    if (build.image_path) {
        unlink(build.source_path);
        unlink(build.image_path);
    }
    rmdir(build.folder);
    if (status != STATUS_OK)
        job_abandon(job, status == STATUS_NO_MEMORY ? status : STATUS_DEVICE);
    *log = build.log;
    return build.image;
}
