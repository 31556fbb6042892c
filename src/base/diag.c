// Renders diagnostics with their source line and a caret.

#include "base/diag.h"

#include <string.h>

#include "base/text.h"

// A generated spec may be one very long line: show this many bytes on each side of the place.
enum { CONTEXT_BYTES = 100 };

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

static bool ends_line(const char *at)
{
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

static void print_place(Text *out, Loc loc)
{
    int line = 1, column = 1;
    for (const char *at = loc.source->text; at < loc.source->text + loc.offset; at++) {
        line += ends_line(at);
        column = ends_line(at) ? 1 : column + starts_character(*at);
    }
    text_printf(out, "%s:%d:%d: ", loc.source->name, line, column);
}

static void print_excerpt(Text *out, Loc loc)
{
    const char *place = loc.source->text + loc.offset, *first = place, *end = place;
    while (first > loc.source->text && !ends_line(first - 1) &&
           (place - first < CONTEXT_BYTES || !starts_character(*first)))
        first--;
    while (!strchr("\r\n", *end) && (end - place < CONTEXT_BYTES || !starts_character(*end)))
        end++;

    text_printf(out, "    ");
    for (const char *at = first; at < end; at++) // control characters must not reach a terminal
        text_append(out, (unsigned char)*at < ' ' ? " " : at, 1);
    text_printf(out, "\n    ");
    for (const char *at = first; at < place; at++)
        text_append(out, " ", starts_character(*at));
    text_printf(out, "^");
    for (const char *at = place + 1; at < end && at < place + loc.length; at++)
        text_append(out, "~", starts_character(*at));
    text_printf(out, "\n");
}

static void report(Job *job, const char *severity, Loc loc, const char *name, const char *format,
                   va_list args)
{
    Text out = text_new(job);
    if (loc.source)
        print_place(&out, loc);
    text_printf(&out, "%s: ", severity);
    text_vprintf(&out, format, args);
    if (name)
        text_printf(&out, " [%s]", name);
    text_printf(&out, "\n");
    if (loc.source)
        print_excerpt(&out, loc);
    job_add_message(job, out.chars);
}

#define REPORT(severity, loc, name)                                                                \
    do {                                                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        report(job, severity, loc, name, format, args);                                            \
        va_end(args);                                                                              \
    } while (0)

void diag_error(Job *job, Loc loc, const char *name, const char *format, ...)
{
    REPORT("error", loc, name);
}

void diag_warning(Job *job, Loc loc, const char *name, const char *format, ...)
{
    REPORT("warning", loc, name);
}

void diag_note(Job *job, Loc loc, const char *format, ...)
{
    REPORT("note", loc, NULL);
}

void diag_help(Job *job, const char *format, ...)
{
    REPORT("help", NO_LOC, NULL);
}

void diag_fail(Job *job, Loc loc, const char *name, const char *format, ...)
{
    REPORT("error", loc, name);
    job_abandon(job, STATUS_BAD_SPEC);
}

void diag_abandon(Job *job, Status status, const char *name, const char *format, ...)
{
    REPORT("error", NO_LOC, name);
    job_abandon(job, status);
}
