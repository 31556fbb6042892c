// The command line.

#pragma once

#include "base/list.h"
#include "base/target.h"

typedef enum {
    VERB_RUN,
    VERB_BENCH,
    VERB_TUNE,
    VERB_CHECK,
    VERB_EMIT,
    VERB_EXPLAIN,
    VERB_BUILD,
    VERB_EMBED,
    VERB_DEVICES,
    VERB_HELP,
    VERB_VERSION,
} Verb;

typedef LIST(const char *) Words;

// A text that was not given is NULL.
typedef struct {
    Verb verb;
    const char *file;
    Words operands; // each "NAME=VALUE"
    Words defines;
    const char *device, *target, *arch, *kernel, *schedule;
    const char *roofline, *svg;         // paths of pictures to write
    const char *output, *name, *prefix; // of what build and embed write
    MathMode math;
    int64_t seed;
    int64_t runs; // 0 leaves it to the clock
    int64_t budget_seconds;
    bool check, json, report, show_phases, show_code;
} Options;

// Abandons the job at a mistake.
Options options_parse(Job *job, int argc, char **argv);

extern const char options_help[];

// Whether the whole text is a decimal integer from 0 to INT64_MAX.
bool parse_count(const char *text, int64_t *count);
