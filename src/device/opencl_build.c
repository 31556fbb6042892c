// Builds OpenCL programs. The image that goes into the cache is the driver's own binary.

#include "base/diag.h"
#include "device/opencl.h"

typedef struct {
    int (*release)(void *object);
    void *object;
} Held;

static void release_held(void *resource)
{
    const Held *held = resource;
    if (held->object)
        held->release(held->object);
}

// A place for an object that the job is to release.
static void **hold(Job *job, int (*release)(void *object))
{
    Held *held = job_make(job, Held, .release = release);
    job_defer(job, release_held, held);
    return &held->object;
}

// Returns the log.
static const char *build(Job *job, const OpenclDevice *device, const Compiler *compiler,
                         void *program)
{
    const OpenclApi *cl = &device->cl;
    Text options = text_new(job);
    list_each (argument, &compiler->arguments)
        text_printf(&options, "%s%s", options.length ? " " : "", *argument);
    int error = cl->clBuildProgram(program, 1, &device->handle, text_string(&options), NULL, NULL);

    size_t bytes = 0;
    cl->clGetProgramBuildInfo(program, device->handle, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = job_array(job, char, bytes + 1);
    cl->clGetProgramBuildInfo(program, device->handle, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    if (error == CL_BUILD_PROGRAM_FAILURE) {
        diag_error(job, NO_LOC, "compiler-failed", "the compiler of %s failed",
                   device->device.name);
        job_add_message(job, log);
        job_abandon(job, STATUS_DEVICE);
    }
    opencl_check(job, device, "clBuildProgram", error);
    return log;
}

static Bytes compile(Job *job, const Compiler *compiler, const char *source, const char **log)
{
    const OpenclDevice *device = compiler->library;
    int error;
    void **program = hold(job, device->cl.clReleaseProgram);
    *program = device->cl.clCreateProgramWithSource(device->context, 1, &source, NULL, &error);
    opencl_check(job, device, "clCreateProgramWithSource", error);
    *log = build(job, device, compiler, *program);

    size_t bytes = 0;
    OPENCL_CHECK(job, device, clGetProgramInfo, *program, CL_PROGRAM_BINARY_SIZES, sizeof bytes,
                 &bytes, NULL);
    char *binary = job_alloc(job, bytes + 1, 1);
    OPENCL_CHECK(job, device, clGetProgramInfo, *program, CL_PROGRAM_BINARIES, sizeof binary,
                 (void *)&binary, NULL);
    device->cl.clReleaseProgram(*program);
    *program = NULL;
    return (Bytes){binary, bytes};
}

static void close_device(void *device)
{
    device_close(device);
}

// A program can only be built on a device, so a report needs one of the target's architecture.
static const Device *open_for_report(Job *job, const Target *target)
{
    OpenclApi cl;
    OpenclFinds finds = opencl_find(job, &cl);
    list_each (found, &finds) {
        if (strcmp(found->info.target->arch, target->arch) != 0)
            continue;
        Device *device = opencl_open_found(job, &opencl_kind, sizeof(OpenclDevice), &cl, found);
        job_defer(job, close_device, device);
        return device;
    }
    diag_abandon(job, STATUS_DEVICE, "no-compiler",
                 "no OpenCL device of architecture %s is present to compile for", target->arch);
}

// Unlike f64, f32 need not be IEEE 754's in OpenCL.
static const char *math_options(Job *job, const OpenclDevice *device, MathMode math)
{
    if (math == MATH_FAST)
        return OPENCL_FAST_OPTIONS;
    uint64_t has = opencl_number(&device->cl, device->handle, CL_DEVICE_SINGLE_FP_CONFIG);
    bool rounds = has & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char *flaw = !(has & CL_FP_DENORM) ? "may flush f32 subnormals to zero"
                       : !rounds && math == MATH_STRICT
                           ? "does not round f32 division and sqrt correctly"
                           : NULL;
    if (flaw)
        diag_warning(job, NO_LOC, "inexact-device", "%s %s", device->device.name, flaw);
    return rounds ? OPENCL_ROUNDING_OPTION : "";
}

Compiler opencl_compiler(Job *job, const Device *given, const Target *target, MathMode math)
{
    const OpenclDevice *device = (const OpenclDevice *)(given ?: open_for_report(job, target));
    const OpenclApi *cl = &device->cl;
    Compiler compiler = {
        .compile = compile,
        .library = device,
        .identity = job_format(job, "%s %s %s", device->device.description,
                               opencl_text(job, cl, device->handle, CL_DEVICE_VERSION),
                               opencl_text(job, cl, device->handle, CL_DRIVER_VERSION)),
    };
    // Some drivers print their count of warnings to the host's standard error.
    compiler_add_words(job, &compiler, "-w");
    compiler_add_words(job, &compiler, math_options(job, device, math));
    if (!given && strcmp(target->arch, "nvidia") == 0)
        compiler_add_words(job, &compiler, "-cl-nv-verbose");
    return compiler;
}

void *opencl_load(Job *job, Device *base, const Compiler *compiler, Bytes image)
{
    const OpenclDevice *device = (OpenclDevice *)base;
    const char *binary = image.data;
    int error;
    void **program = hold(job, device->cl.clReleaseProgram);
    *program = device->cl.clCreateProgramWithBinary(device->context, 1, &device->handle,
                                                    &image.count, &binary, NULL, &error);
    opencl_check(job, device, "clCreateProgramWithBinary", error);
    build(job, device, compiler, *program);
    return *program;
}

// The job releases the program. Waiting keeps a driver from compiling while its host exits.
void opencl_unload(Device *base, void *module)
{
    (void)module;
    const OpenclDevice *device = (OpenclDevice *)base;
    device->cl.clFinish(device->queue);
}

void *opencl_find_entry(Job *job, const DeviceModule *module, const DeviceEntry *entry)
{
    const OpenclDevice *device = (OpenclDevice *)module->device;
    size_t private_bytes =
        (entry->local_bytes - (size_t)entry->shared_bytes) * (size_t)entry->launch.threads;
    if (device->type == CL_DEVICE_TYPE_CPU && private_bytes > MAX_CPU_PRIVATE_BYTES)
        diag_abandon(job, STATUS_BAD_SPEC, "block-too-large",
                     "a block needs %zu bytes of private storage, and %s allows %d; use smaller "
                     "tiles",
                     private_bytes, device->device.name, MAX_CPU_PRIVATE_BYTES);
    int error;
    void **kernel = hold(job, device->cl.clReleaseKernel);
    *kernel = device->cl.clCreateKernel(module->handle, entry->symbol, &error);
    opencl_check(job, device, "clCreateKernel", error);
    return *kernel;
}
