// A string that grows in a job's memory.

#include "base/text.h"

#include <stdio.h>
#include <string.h>

// Makes room for `length` more characters and a terminator, and returns where they go.
static char *extend(Text *text, size_t length)
{
    size_t needed = text->length + length + 1;
    if (needed > text->capacity) {
        size_t capacity = needed + text->capacity;
        char *chars = job_alloc(text->job, capacity, 1);
        text->chars = memcpy(chars, text_string(text), text->length);
        text->capacity = capacity;
    }
    text->length += length;
    text->chars[text->length] = '\0';
    return text->chars + text->length - length;
}

void text_append(Text *text, const char *chars, size_t length)
{
    memcpy(extend(text, length), chars, length);
}

void text_vprintf(Text *text, const char *format, va_list args)
{
    char brief[256]; // most texts fit, and are formatted only once
    va_list first;
    va_copy(first, args);
    int length = vsnprintf(brief, sizeof brief, format, first);
    va_end(first);
    size_t room = length < 0 ? 0 : (size_t)length;
    if (room < sizeof brief)
        text_append(text, brief, room);
    else
        vsnprintf(extend(text, room), room + 1, format, args);
}

void text_printf(Text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

int text_decode(const char *at, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    unsigned char first = (unsigned char)*at;
    *code = first;
    if (first < 0x80)
        return 1;
    int length = first >= 0xF8 ? 0 : first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : first >= 0xC0 ? 2 : 0;
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (at[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code < 0xE000;
    return *code < least[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}
