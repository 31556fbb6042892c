// Finds NVRTC, chooses its options and runs it.

#include "device/nvrtc.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "base/cache.h"
#include "base/diag.h"
#include "base/library.h"

enum { NEWEST_MAJOR = 13, OLDEST_MAJOR = 12 };

static const LibrarySymbol symbols[] = {
#define X(name, suffix, parameters) {#name #suffix, offsetof(Nvrtc, name)},
    NVRTC_FUNCTIONS(X)
#undef X
};

const char *const nvrtc_math_options[] = {
    [MATH_DEFAULT] = "--fmad=true --ftz=false",
    [MATH_STRICT] = "--fmad=false --ftz=false",
    [MATH_FAST] = "--use_fast_math",
};

// A library stays loaded for good: the host may be using it too.
static bool open_in(Job *job, Nvrtc *nvrtc, const char *folder, int major)
{
    void *library = dlopen(job_format(job, "%slibnvrtc.so.%d", folder, major), RTLD_LAZY);
    if (!library || library_bind(library, symbols, COUNT_OF(symbols), nvrtc))
        return false;
    // NVRTC opens its built-ins by name alone, which works outside the loader's path, or on our own
    // run path, only if they are loaded already.
    int minor;
    if (nvrtc->nvrtcVersion(&major, &minor) == 0)
        dlopen(job_format(job, "%slibnvrtc-builtins.so.%d.%d", folder, major, minor), RTLD_LAZY);
    return true;
}

const char *nvrtc_open(Job *job, Nvrtc *nvrtc, int driver_version)
{
    const char *home = secure_getenv("CUDA_HOME");
    home = home && home[0] ? home : "/usr/local/cuda";
    const char *folders[] = {"", job_format(job, "%s/lib64/", home),
                             job_format(job, "%s/lib/", home)};
    int newest = driver_version / 1000 < NEWEST_MAJOR ? driver_version / 1000 : NEWEST_MAJOR;
    for (int major = newest; major >= OLDEST_MAJOR; major--)
        for (size_t i = 0; i < COUNT_OF(folders); i++)
            if (open_in(job, nvrtc, folders[i], major))
                return NULL;
    return job_format(job,
                      "NVRTC (libnvrtc.so.%d) is neither on the library path nor under %s; "
                      "install the CUDA toolkit, or set CUDA_HOME to where it is",
                      newest, home);
}

typedef struct {
    const Compiler *compiler;
    void *program;
    Bytes image;
    const char *log;
} Build;

static Bytes fetch(Job *job, void *program, int (*get_size)(void *program, size_t *bytes),
                   int (*get)(void *program, char *bytes))
{
    size_t count = 0;
    get_size(program, &count);
    char *data = job_alloc(job, count + 1, 1);
    return (Bytes){data, count && get(program, data) == 0 ? count : 0};
}

static void build_program(Job *job, void *data)
{
    Build *build = data;
    const Compiler *compiler = build->compiler;
    const Nvrtc *nvrtc = compiler->library;
    void *program = build->program;
    int error =
        nvrtc->nvrtcCompileProgram(program, compiler->arguments.count, compiler->arguments.items);
    build->log = fetch(job, program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog).data;
    if (error) {
        diag_error(job, NO_LOC, "compiler-failed", "NVRTC failed with error %d", error);
        job_add_message(job, build->log);
        job_abandon(job, STATUS_DEVICE);
    }
    build->image = fetch(job, program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
    if (build->image.count == 0) // a virtual architecture has no cubin
        build->image = fetch(job, program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX);
}

static Bytes compile(Job *job, const Compiler *compiler, const char *source, const char **log)
{
    const Nvrtc *nvrtc = compiler->library;
    Build build = {.compiler = compiler};
    int error = nvrtc->nvrtcCreateProgram(&build.program, source, "kernel.cu", 0, NULL, NULL);
    if (error)
        diag_abandon(job, STATUS_DEVICE, "compiler-failed", "NVRTC failed to start, with error %d",
                     error);
    Status status = job_run(job, build_program, &build);
    nvrtc->nvrtcDestroyProgram(&build.program);
    if (status != STATUS_OK)
        job_abandon(job, status);
    *log = build.log;
    return build.image;
}

// A GPU newer than NVRTC gets PTX, which its driver compiles.
static const char *architecture_for(Job *job, const Nvrtc *nvrtc, int capability)
{
    int count = 0, best = 0;
    nvrtc->nvrtcGetNumSupportedArchs(&count);
    int *known = job_array(job, int, (size_t)count);
    nvrtc->nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        if (known[i] <= capability && known[i] > best)
            best = known[i];
    if (!best)
        diag_abandon(job, STATUS_DEVICE, "no-compiler",
                     "this NVRTC is too new for a GPU of compute capability %d.%d; install an "
                     "older CUDA toolkit, or use the cpu",
                     capability / 10, capability % 10);
    return job_format(job, "%s_%d", best == capability ? "sm" : "compute", best);
}

Compiler nvrtc_compiler(Job *job, const Nvrtc *nvrtc, const Target *target, int capability,
                        MathMode math)
{
    int major = 0, minor = 0;
    nvrtc->nvrtcVersion(&major, &minor);
    Dl_info library = {.dli_fname = ""};
    dladdr((void *)nvrtc->nvrtcVersion, &library);
    Compiler compiler = {.compile = compile,
                         .library = nvrtc,
                         .identity = job_format(job, "NVRTC %d.%d %s", major, minor,
                                                cache_file_identity(job, library.dli_fname))};

    // The tensor pipeline's instructions exist on one architecture alone.
    const char *architecture = capability == 0 || target->has_tensor_pipeline
                                   ? target->arch
                                   : architecture_for(job, nvrtc, capability);
    compiler_add_words(job, &compiler,
                       job_format(job, "--gpu-architecture=%s --std=c++17 -lineinfo %s",
                                  architecture, nvrtc_math_options[math]));
    if (capability == 0)
        compiler_add_words(job, &compiler, "--ptxas-options=-v");
    // From 12.9 on NVRTC has a cache of its own, from which no report comes.
    if (major * 100 + minor >= 1209)
        compiler_add_words(job, &compiler, "--no-cache");
    return compiler;
}
