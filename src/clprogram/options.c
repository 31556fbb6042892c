// Splits a text of options into words, and looks each up.

#include "clprogram/options.h"

#include "base/diag.h"
#include "base/text.h"
#include "clprogram/compiler.h"

#define BLANKS " \t\n\r\v\f"

enum {
    IN_COMPILE = 1 << 0,
    IN_LINK = 1 << 1,
    FOR_CLANG = IN_COMPILE | 1 << 2,
    AS_PREFIX = 1 << 3,
};

typedef struct {
    const char *spelling;
    unsigned use;
    uint32_t flags;
} Option;

static const Option known[] = {
    {"-cl-std=CL1.0", FOR_CLANG, 0},
    {"-cl-std=CL1.1", FOR_CLANG, 0},
    {"-cl-std=CL1.2", FOR_CLANG, 0},
    {"-cl-std=CL2.0", FOR_CLANG, 0},
    {"-cl-std=CL3.0", FOR_CLANG, 0},
    {"-cl-single-precision-constant", FOR_CLANG, 0},
    {"-cl-fp32-correctly-rounded-divide-sqrt", FOR_CLANG, CLC_EXACT_DIVIDE},
    {"-cl-mad-enable", FOR_CLANG, 0},
    {"-cl-no-signed-zeros", FOR_CLANG | IN_LINK, 0},
    {"-cl-unsafe-math-optimizations", FOR_CLANG | IN_LINK, 0},
    {"-cl-finite-math-only", FOR_CLANG | IN_LINK, 0},
    {"-cl-fast-relaxed-math", FOR_CLANG | IN_LINK, CLC_RELAXED_MATH},
    {"-cl-denorms-are-zero", IN_COMPILE | IN_LINK, CLC_FLUSH_TO_ZERO},
    {"-cl-opt-disable", IN_COMPILE, CLC_UNOPTIMISED},
    {"-O0", IN_COMPILE, CLC_UNOPTIMISED},
    {"-fno-vectorize", IN_COMPILE | IN_LINK, CLC_UNVECTORISED},
    {"-fno-specialize", IN_COMPILE | IN_LINK, CLC_ANY_VALUES},
    {"-fmerge-groups", IN_COMPILE | IN_LINK, CLC_ALWAYS_MERGED},
    {"-mprefer-vector-width=128", IN_COMPILE | IN_LINK, CLC_VECTORS_128},
    {"-mprefer-vector-width=256", IN_COMPILE | IN_LINK, CLC_VECTORS_256},
    {"-cl-kernel-arg-info", IN_COMPILE, CLC_ARGUMENT_INFO},
    {"-w", FOR_CLANG, 0},
    {"-W", FOR_CLANG | AS_PREFIX, 0},
    {"-create-library", IN_LINK, 0},
    {"-enable-link-options", IN_LINK, 0},
    // Permissions that we do not take, and what holds in any case.
    {"-cl-no-signed-zeroes", IN_LINK, 0}, // as OpenCL 1.2 spells it
    {"-cl-strict-aliasing", IN_COMPILE, 0},
    {"-cl-uniform-work-group-size", IN_COMPILE, 0},
    {"-cl-no-subgroup-ifp", IN_COMPILE | IN_LINK, 0},
    {"-g", IN_COMPILE, 0},
    {"-O1", IN_COMPILE, 0},
    {"-O2", IN_COMPILE, 0},
    {"-O3", IN_COMPILE, 0},
    {"-cl-nv-", IN_COMPILE | AS_PREFIX, 0}, // which programs pass to any NVIDIA GPU
};

#define refuse(job, ...) diag_abandon(job, STATUS_BAD_ARGUMENT, "invalid-option", __VA_ARGS__)

// Double quotes keep blanks in a word. A backslash escapes a quote, a blank or itself.
static ClcWords split(Job *job, const char *text)
{
    ClcWords words = {0};
    for (const char *at = text ? text : ""; *(at += strspn(at, BLANKS));) {
        Text word = text_new(job);
        bool is_quoted = false;
        for (; *at && (is_quoted || !strchr(BLANKS, *at)); at++) {
            if (*at == '\\' && at[1] && strchr("\"\\ ", at[1]))
                text_append(&word, ++at, 1);
            else if (*at == '"')
                is_quoted = !is_quoted;
            else
                text_append(&word, at, 1);
        }
        if (is_quoted)
            refuse(job, "the option '%s' lacks its closing quote", text_string(&word));
        list_push(job, &words, text_string(&word));
    }
    return words;
}

static void take_known(Job *job, ClcOptions *options, const char *word, unsigned stage)
{
    for (const Option *option = known; option < known + COUNT_OF(known); option++) {
        size_t length = strlen(option->spelling) + !(option->use & AS_PREFIX);
        if (!(option->use & stage) || strncmp(word, option->spelling, length) != 0)
            continue;
        options->flags |= option->flags;
        if ((option->use & FOR_CLANG) == FOR_CLANG)
            list_push(job, &options->front_end, word);
        return;
    }
    refuse(job, "'%s' is not an option for %s", word, stage == IN_LINK ? "linking" : "compiling");
}

ClcOptions clc_parse_compile_options(Job *job, const char *text)
{
    ClcOptions options = {0};
    ClcWords words = split(job, text);
    for (int i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (word[0] != '-' || !word[1] || !strchr("DUI", word[1])) {
            take_known(job, &options, word, IN_COMPILE);
            continue;
        }
        const char *value = word[2] ? word + 2 : ++i < words.count ? words.items[i] : "";
        if (!*value)
            refuse(job, "%s needs a %s after it", word, word[1] == 'I' ? "folder" : "name");
        if (word[1] == 'I')
            list_push(job, &options.include_folders, value);
        else
            list_push(job, &options.front_end, job_format(job, "-%c%s", word[1], value));
    }
    return options;
}

ClcOptions clc_parse_link_options(Job *job, const char *text)
{
    ClcOptions options = {0};
    bool enables_options = false;
    ClcWords words = split(job, text);
    list_each (word, &words) {
        take_known(job, &options, *word, IN_LINK);
        options.creates_library |= strcmp(*word, "-create-library") == 0;
        enables_options |= strcmp(*word, "-enable-link-options") == 0;
    }
    if (enables_options && !options.creates_library)
        refuse(job, "-enable-link-options needs -create-library");
    return options;
}

void clc_check_compile_options(Job *job, const char *options)
{
    clc_parse_compile_options(job, options);
}

void clc_check_link_options(Job *job, const char *options)
{
    clc_parse_link_options(job, options);
}
