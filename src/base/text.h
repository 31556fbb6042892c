// A string that grows in a job's memory.

#pragma once

#include <stdarg.h>

#include "base/job.h"

// Defines `name` as the text of a file under src. The build does not see that dependency by itself.
#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");       \
    extern const char name[] __attribute__((visibility("hidden")))

typedef struct {
    Job *job;
    char *chars; // NULL until something is written; see text_string
    size_t length, capacity;
} Text;

static inline Text text_new(Job *job)
{
    return (Text){.job = job};
}

static inline const char *text_string(const Text *text)
{
    return text->chars ? text->chars : "";
}

void text_append(Text *text, const char *chars, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(Text *text, const char *format, va_list args);

// Reads one character of UTF-8. Returns its length, or 0 if the bytes are not well formed.
int text_decode(const char *at, uint32_t *code);
