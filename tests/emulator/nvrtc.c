// NVRTC's entry points. A "cubin" is a shared library for the host, after its size.

#include <dlfcn.h>

#include "device/cc.h"
#include "emulator.h"

typedef struct {
    Job *job;
    const char *source;
    Bytes library;
    bool is_virtual;
} Program;

// A misaligned access, or one outside a private array, traps.
static const char options[] =
    "-std=gnu11 -Og -fPIC -shared -pipe -fno-strict-aliasing -ffp-contract=off "
    "-Werror=implicit-function-declaration -fsanitize=alignment,bounds "
    "-fsanitize-undefined-trap-on-error -DEMULATED_KERNEL -Wl,--no-as-needed";

static const int capabilities[] = {75, 80, 90, 120};

int nvrtcVersion(int *major, int *minor)
{
    *major = 13;
    *minor = 0;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = COUNT_OF(capabilities);
    return 0;
}

int nvrtcGetSupportedArchs(int *known)
{
    memcpy(known, capabilities, sizeof capabilities);
    return 0;
}

static void create(Job *job, void *data)
{
    Program **program = data;
    *program =
        job_make(job, Program, .job = job, .source = job_format(job, "%s", (*program)->source));
}

int nvrtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names)
{
    Job *job = job_new();
    Program *created = &(Program){.source = source};
    if (!job || job_run(job, create, (void *)&created) != STATUS_OK) {
        job_free(job);
        return 1;
    }
    *program = created;
    return 0;
}

int nvrtcDestroyProgram(void **program)
{
    job_free(((Program *)*program)->job);
    return 0;
}

static void compile(Job *job, void *data)
{
    Program *program = data;
    Dl_info emulator;
    dladdr(options, &emulator);
    Compiler compiler = {0};
    list_push(job, &compiler.arguments, HOST_COMPILER);
    compiler_add_words(job, &compiler, options);
    list_push(job, &compiler.arguments, "-include" BUILTINS_HEADER);
    list_push(job, &compiler.arguments, emulator.dli_fname);
    const char *log;
    program->library = cc_compile(job, &compiler, translate_cuda(job, program->source), &log);
}

int nvrtcCompileProgram(void *handle, int option_count, const char *const *given)
{
    enum { NVRTC_ERROR_COMPILATION = 6 };
    Program *program = handle;
    for (int i = 0; i < option_count; i++)
        program->is_virtual |= strstr(given[i], "=compute_") != NULL;
    return job_run(program->job, compile, program) == STATUS_OK ? 0 : NVRTC_ERROR_COMPILATION;
}

int nvrtcGetProgramLogSize(void *program, size_t *bytes)
{
    *bytes = strlen(job_messages(((Program *)program)->job)) + 1;
    return 0;
}

int nvrtcGetProgramLog(void *program, char *log)
{
    const char *messages = job_messages(((Program *)program)->job);
    memcpy(log, messages, strlen(messages) + 1);
    return 0;
}

int nvrtcGetPTXSize(void *program, size_t *bytes)
{
    *bytes = sizeof(size_t) + ((Program *)program)->library.count;
    return 0;
}

int nvrtcGetPTX(void *program, char *image)
{
    Bytes library = ((Program *)program)->library;
    memcpy(image, &library.count, sizeof library.count);
    memcpy(image + sizeof library.count, library.data, library.count);
    return 0;
}

int nvrtcGetCUBINSize(void *program, size_t *bytes)
{
    *bytes = 0;
    return ((Program *)program)->is_virtual ? 0 : nvrtcGetPTXSize(program, bytes);
}

int nvrtcGetCUBIN(void *program, char *image)
{
    return nvrtcGetPTX(program, image);
}
