// The words of the schedule language, for its parser and its printer.

#pragma once

#include "lang/directive.h"

// Apart from `space` and streams, every directive has one shape:
//
//     keyword loops
//     keyword subject "by" factors ["as" loops]
typedef struct {
    const char *keyword; // NULL for a stream
    bool has_subject;
} DirectiveSyntax;

enum { DIRECTIVE_KINDS = DIRECTIVE_WRITE + 1, STAGE_KINDS = STAGE_FIFO + 1 };

extern const DirectiveSyntax directive_syntax[DIRECTIVE_KINDS];
extern const char *const stage_keywords[STAGE_KINDS];

// Both return -1 for any other word.
int directive_kind_named(const char *word);
int stage_kind_named(const char *word);
