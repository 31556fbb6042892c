// Clang is started before its arguments are known, and reads them from a pipe as a response file.
// The source and the embedded headers reach it as files in memory, under the names that the user
// knows them by, so that nothing is written to disk and logs have the user's lines.

#include "clc/front_end.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/process.h"
#include "clc/dependencies.h"
#include "clprogram/layout.h"

enum { MAX_OUTPUT_BYTES = 1 << 30 };

struct FrontEnd {
    _Atomic pid_t clang; // 0 if none is running
    int start_error;
    int arguments, bitcode, log;
    struct stat folder; // that it was started in
};

static const char *const fixed_arguments[] = {
    "-triple",
    CLC_TRIPLE,
    "-x",
    "cl",
    "-cl-std=CL1.2",
    "-emit-llvm-bc",
    "-o",
    "-",
    "-finclude-default-header",
    "-fdeclare-opencl-builtins",
    "-nostdsysteminc",
    "-ferror-limit",
    "20",
    "-cl-kernel-arg-info",
    "-cl-uniform-work-group-size",
    "-discard-value-names",
    "-disable-free",
    "-disable-llvm-verifier",
    "-D__OPENCL_VERSION__=300",
    "-D__IMAGE_SUPPORT__=1",
    // Code that is fit to be optimised, which is done once the launch is known.
    "-O2",
    "-disable-llvm-passes",
    // Kernels read one type as another all the time. Launches tell us what does not overlap.
    "-relaxed-aliasing",
    // For our own errors, and for NVIDIA's profiler and sanitizer. It does not change the code.
    "-debug-info-kind=line-directives-only",
    "-fdebug-compilation-dir=.",
};

// Clang has made errors of these, but kernels that other drivers only warn of are full of them.
static const char *const lenient_arguments[] = {"-Wno-error=incompatible-pointer-types",
                                                "-Wno-error=int-conversion",
                                                "-Wno-error=implicit-int"};

FrontEnd *front_end_new(Job *job)
{
    return job_make(job, FrontEnd, .arguments = -1, .bitcode = -1, .log = -1);
}

void front_end_interrupt(const FrontEnd *front_end)
{
    pid_t clang = front_end->clang;
    if (clang)
        kill(clang, SIGKILL);
}

static void dismiss(FrontEnd *front_end)
{
    front_end_interrupt(front_end);
    pid_t clang = atomic_exchange(&front_end->clang, 0);
    if (clang)
        waitpid(clang, NULL, 0);
    file_close(&front_end->arguments);
    file_close(&front_end->bitcode);
    file_close(&front_end->log);
}

void front_end_prepare(FrontEnd *front_end)
{
    struct stat folder = {0};
    stat(".", &folder);
    if (front_end->clang && folder.st_dev == front_end->folder.st_dev &&
        folder.st_ino == front_end->folder.st_ino)
        return;
    dismiss(front_end);
    front_end->folder = folder;
    front_end->bitcode = memfd_create("bitcode", MFD_CLOEXEC);
    front_end->log = memfd_create("log", MFD_CLOEXEC);
    int ends[2] = {-1, -1};
    pid_t clang = 0;
    const char *arguments[] = {clc_find_clang(), "-cc1", "@/dev/stdin", NULL};
    front_end->start_error =
        front_end->bitcode < 0 || front_end->log < 0 || pipe2(ends, O_CLOEXEC) != 0
            ? errno
            : process_start(arguments, ends[0], front_end->bitcode, front_end->log, &clang);
    front_end->clang = front_end->start_error ? 0 : clang;
    front_end->arguments = ends[1];
    file_close(&ends[0]);
}

static void add(Text *arguments, const char *word)
{
    text_append(arguments, "\"", 1);
    for (const char *at = word; *at; at++) {
        text_append(arguments, "\\", *at == '"' || *at == '\\');
        text_append(arguments, at, 1);
    }
    text_append(arguments, "\"\n", 2);
}

static _Noreturn void cannot_run(Job *job, int error)
{
    diag_abandon(job, STATUS_DEVICE, "no-compiler",
                 "cannot run %s: %s; install Clang 22, or name it in SYSTOLIX_CLANG",
                 clc_find_clang(), strerror(error));
}

static int memory_file(Job *job, const char *text)
{
    int file = *file_hold(job, memfd_create("source", MFD_CLOEXEC));
    int error = file < 0 ? errno : file_write_all(file, text, strlen(text));
    if (error)
        cannot_run(job, error);
    return file;
}

static const char *path_of(Job *job, int file)
{
    return job_format(job, "/proc/%d/fd/%d", getpid(), file);
}

static void add_file(Text *arguments, const char *name, const char *text)
{
    Job *job = arguments->job;
    add(arguments, "-remap-file");
    add(arguments, job_format(job, "%s;%s", name, path_of(job, memory_file(job, text))));
}

// Clang defines macros only for the names that it knows, and only in the versions that it expects.
static void add_names(Text *arguments, const char *names, bool are_defined)
{
    for (const char *at = names; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        int length = (int)strcspn(at, " ");
        add(arguments, job_format(arguments->job, "-cl-ext=+%.*s", length, at));
        if (are_defined)
            add(arguments, job_format(arguments->job, "-D%.*s=1", length, at));
    }
}

static void add_language(Text *arguments, const Unit *unit)
{
    bool has_features = false, is_strict = false;
    list_each (word, &unit->options.front_end) {
        is_strict |= strcmp(*word, "-Werror") == 0;
        if (strncmp(*word, "-cl-std=", strlen("-cl-std=")) == 0)
            has_features = strcmp(*word, "-cl-std=CL3.0") == 0;
        if (strcmp(*word, "-cl-mad-enable") == 0)
            add(arguments, "-ffp-contract=fast-honor-pragmas");
    }
    for (size_t i = 0; !is_strict && i < COUNT_OF(lenient_arguments); i++)
        add(arguments, lenient_arguments[i]);
    // Clang warns of the pragmas of our sub-groups: it does not know of some, and takes others for
    // OpenCL C 2.0's alone.
    if (strstr(unit->request->source.text, "cl_khr_subgroup"))
        add(arguments, "-Wno-ignored-pragmas");
    add(arguments, "-cl-ext=-all");
    add_names(arguments, clc_extensions(unit->program.machine), true);
    add_names(arguments, clc_features(unit->program.machine), has_features);
    if (unit->program.machine == CLC_CPU) {
        add(arguments, "-U__NVPTX__");
        add(arguments, "-U__PTX__");
    } else {
        add(arguments, "-fgnu-keywords"); // programs write PTX for NVIDIA's GPUs with `asm`
    }
}

// Of two embedded headers with one name, the first counts.
static void add_headers(Text *arguments, const ClcRequest *request)
{
    for (int i = request->headers.count - 1; i >= 0; i--) {
        const ClcSource *header = &request->headers.items[i];
        const char *folder = header->name[0] == '/' ? "" : EMBEDDED_FOLDER "/";
        add_file(arguments, job_format(arguments->job, "%s%s", folder, header->name), header->text);
    }
    if (request->headers.count)
        add(arguments, "-I" EMBEDDED_FOLDER);
}

static Text arguments_of(const Unit *unit, const char *name, int included)
{
    Job *job = unit->job;
    Text arguments = text_new(job);
    for (size_t i = 0; i < COUNT_OF(fixed_arguments); i++)
        add(&arguments, fixed_arguments[i]);
    add_language(&arguments, unit);
    add_headers(&arguments, unit->request);
    list_each (word, &unit->options.front_end)
        add(&arguments, *word);
    list_each (folder, &unit->options.include_folders)
        add(&arguments, job_format(job, "-I%s", *folder));
    add(&arguments, "-header-include-file");
    add(&arguments, path_of(job, included));
    add_file(&arguments, name, unit->request->source.text);
    add(&arguments, name);
    return arguments;
}

static Bytes read_back(Job *job, int file)
{
    Bytes bytes;
    lseek(file, 0, SEEK_SET);
    int error = file_read_all(job, file, MAX_OUTPUT_BYTES, &bytes);
    if (error)
        cannot_run(job, error);
    return bytes;
}

// A name must be neither an option nor a response file, and -remap-file ends it at a semicolon.
static const char *name_of(Job *job, const ClcSource *source)
{
    char *name = job_format(job, "%s%s", strspn(source->name, "-@") ? "./" : "",
                            *source->name ? source->name : "program.cl");
    for (char *at = name; (at = strchr(at, ';'));)
        *at = '_';
    return name;
}

Bytes front_end_compile(Unit *unit)
{
    Job *job = unit->job;
    FrontEnd *front_end = unit->server->front_end;
    // A client whose folder has gone has none to include from.
    if (chdir(unit->request->folder) != 0 && chdir("/") != 0)
        cannot_run(job, errno);
    front_end_prepare(front_end);
    if (front_end->start_error)
        cannot_run(job, front_end->start_error);

    const char *name = name_of(job, &unit->request->source);
    int included = memory_file(job, "");
    Text arguments = arguments_of(unit, name, included);
    file_write_all(front_end->arguments, arguments.chars, arguments.length);
    file_close(&front_end->arguments);
    const char *failure = process_wait(job, front_end->clang);
    front_end->clang = 0;

    const char *log = read_back(job, front_end->log).data;
    job_add_message(job, log);
    if (failure && !strstr(log, "error: "))
        diag_fail(job, NO_LOC, "compiler-crashed", "Clang %s", failure);
    if (failure)
        job_abandon(job, STATUS_BAD_SPEC);
    dependencies_find(unit, name, read_back(job, included).data);
    return read_back(job, front_end->bitcode);
}
