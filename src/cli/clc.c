// Compiles OpenCL C as the driver does, into a program binary or for a look at the code.

#include "cli/clc.h"

#include <stdlib.h>

#include "base/diag.h"
#include "base/text.h"
#include "clprogram/compiler.h"
#include "device/device.h"

enum { MAX_SOURCE_BYTES = 256 << 20, USUAL_CAPABILITY = 90, MAX_GROUP_ITEMS = 1024 };

static const char help[] =
    "usage: systolix clc FILE.cl [options] [OpenCL's build options]\n"
    "\n"
    "Compiles OpenCL C as the driver does.\n"
    "\n"
    "options:\n"
    "  -o FILE          write a binary for clCreateProgramWithBinary\n"
    "  -c               compile only, as clCompileProgram does\n"
    "  --target NAME    cpu or cuda, which need not be present; --device means the same\n"
    "                   (default: cuda if there is a GPU, else cpu)\n"
    "  --arch NAME      a GPU's, such as sm_80 (default: sm_90)\n"
    "  --show-code      print each kernel's assembly or PTX, for aligned and separate buffers\n"
    "  --show-phases    print each phase's name, time and result to standard error\n"
    "  --kernel NAME    show this kernel only\n"
    "  --local X,Y,Z    show the code for this local size (default: any)\n"
    "  -D NAME=VALUE, -I FOLDER, -cl-std=CL3.0, -cl-fast-relaxed-math and the rest of OpenCL's\n";

typedef struct {
    const char *file, *output, *target, *arch, *kernel, *local;
    bool is_object, shows_code, shows_phases, wants_help;
    Text options;
} Wishes;

#define misuse(job, ...)                                                                           \
    (diag_error(job, NO_LOC, "usage", __VA_ARGS__), diag_help(job, "see 'systolix clc --help'"),   \
     job_abandon(job, STATUS_BAD_ARGUMENT))

static void pass_on(Text *options, const char *word)
{
    for (const char *at = word; *at; at++)
        text_printf(options, "%s%c", strchr("\"\\ ", *at) ? "\\" : "", *at);
    text_printf(options, " ");
}

// Whether the word is `name` or `name=VALUE`.
static bool is_option(const char *word, const char *name)
{
    return strncmp(word, name, strlen(name)) == 0 && strchr("=", word[strlen(name)]);
}

static Wishes parse(Job *job, int count, char **words)
{
    Wishes wishes = {.options = text_new(job)};
    const struct {
        const char *name;
        const char **value;
        bool *flag;
    } own[] = {
        {"-o", .value = &wishes.output},
        {"--target", .value = &wishes.target},
        {"--device", .value = &wishes.target},
        {"--arch", .value = &wishes.arch},
        {"--kernel", .value = &wishes.kernel},
        {"--local", .value = &wishes.local},
        {"-c", .flag = &wishes.is_object},
        {"--show-code", .flag = &wishes.shows_code},
        {"--show-phases", .flag = &wishes.shows_phases},
        {"-h", .flag = &wishes.wants_help},
        {"--help", .flag = &wishes.wants_help},
    };
    for (int i = 0; i < count; i++) {
        const char *word = words[i], *equals = strchr(word, '=');
        size_t k = 0;
        while (k < COUNT_OF(own) && !is_option(word, own[k].name))
            k++;
        if (k < COUNT_OF(own) && own[k].flag) {
            *own[k].flag = true;
        } else if (k < COUNT_OF(own)) {
            if (!equals && ++i == count)
                misuse(job, "option '%s' needs a value", word);
            *own[k].value = equals ? equals + 1 : words[i];
        } else if (word[0] == '-') {
            pass_on(&wishes.options, word);
            if (strlen(word) == 2 && strchr("DUI", word[1]) && i + 1 < count)
                pass_on(&wishes.options, words[++i]);
        } else if (wishes.file) {
            misuse(job, "'clc' takes one file, and '%s' is a second", word);
        } else {
            wishes.file = word;
        }
    }
    return wishes;
}

static ClcTarget target_of(Job *job, const Wishes *wishes)
{
    const char *name = wishes->target ? wishes->target
                       : wishes->arch ? "cuda"
                                      : device_find(job, NULL)->name;
    if (strcmp(name, "cpu") == 0 || strcmp(name, "c") == 0)
        return (ClcTarget){.machine = CLC_CPU};
    if (strcmp(name, "cuda") != 0 && strncmp(name, "cuda:", strlen("cuda:")) != 0)
        misuse(job, "OpenCL C compiles for cpu or cuda, not '%s'", name);
    ClcTarget target = {.machine = CLC_CUDA, .capability = USUAL_CAPABILITY};
    if (wishes->arch) {
        bool is_named = strncmp(wishes->arch, "sm_", strlen("sm_")) == 0;
        target.capability = is_named ? (int)strtol(wishes->arch + strlen("sm_"), NULL, 10) : 0;
        if (target.capability < CLC_OLDEST_CAPABILITY)
            misuse(job, "--arch needs sm_%d or later, not '%s'", CLC_OLDEST_CAPABILITY,
                   wishes->arch);
    }
    return target;
}

// What holds for most launches.
static ClcVariant variant_of(Job *job, const char *local)
{
    ClcVariant variant = {.aligned = UINT64_MAX,
                          .unshared = UINT64_MAX,
                          .facts =
                              CLC_ZERO_OFFSET | CLC_SMALL_RANGE | CLC_ONE_GRID | CLC_SMALL_BUFFERS};
    char *rest = local ? job_format(job, "%s", local) : NULL;
    int64_t items = 1;
    for (int d = 0; local && d < 3; d++) {
        int64_t size = 1;
        if ((rest && !parse_count(strsep(&rest, ",x"), &size)) || (d == 2 && rest) || size < 1 ||
            size > MAX_GROUP_ITEMS / items)
            misuse(job, "--local needs up to three sizes with at most %d work-items, not '%s'",
                   MAX_GROUP_ITEMS, local);
        items *= size;
        variant.local_size[d] = (uint32_t)size;
    }
    return variant;
}

static void show_kernels(Job *job, Clc *clc, ClcTarget target, const ClcProgram *program,
                         const Wishes *wishes, ClcVariant usual)
{
    bool is_found = false;
    list_each (kernel, &program->kernels) {
        if (wishes->kernel && strcmp(wishes->kernel, kernel->name) != 0)
            continue;
        is_found = true;
        ClcVariant variant = usual;
        if (kernel->required_size[0])
            memcpy(variant.local_size, kernel->required_size, sizeof variant.local_size);
        if (wishes->shows_code || wishes->shows_phases)
            clc_specialise(job, clc, target, program, kernel, &variant);
    }
    if (wishes->kernel && !is_found)
        diag_abandon(job, STATUS_BAD_ARGUMENT, "no-kernel", "%s has no kernel '%s'", wishes->file,
                     wishes->kernel);
}

static void free_clc(void *clc)
{
    clc_free(clc);
}

void command_clc(Command *command, int count, char **words)
{
    Job *job = command->job;
    Wishes wishes = parse(job, count, words);
    if (wishes.wants_help) {
        fputs(help, stdout);
        return;
    }
    if (!wishes.file)
        misuse(job, "'clc' needs a .cl file");
    ClcInput input = {.target = target_of(job, &wishes), .options = text_string(&wishes.options)};
    ClcVariant variant = variant_of(job, wishes.local);
    clc_check_compile_options(job, input.options);

    command->reads_command_line = false;
    Bytes text = file_read(job, wishes.file, MAX_SOURCE_BYTES);
    if (strlen(text.data) < text.count)
        diag_fail(job, NO_LOC, "not-text", "%s has a NUL byte; save it as UTF-8", wishes.file);
    input.source = (ClcSource){wishes.file, text.data};
    Clc *clc = clc_new();
    if (!clc)
        job_out_of_memory(job);
    job_defer(job, free_clc, clc);
    clc_show(clc, wishes.shows_phases ? stderr : NULL, wishes.shows_code ? stdout : NULL);
    const ClcProgram *program = (wishes.is_object ? clc_compile : clc_build)(job, clc, &input);

    command->reads_command_line = true;
    show_kernels(job, clc, input.target, program, &wishes, variant);
    command->reads_command_line = false;
    if (wishes.output) {
        Bytes binary = clc_program_save(job, program);
        PendingFile *file = file_begin(job, wishes.output);
        file_append(job, file, binary.data, binary.count);
        file_commit(job, &file, 1);
    }
}
