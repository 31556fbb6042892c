// Diagnostics. Each is added to the job's messages as
//
//     FILE:LINE:COLUMN: error: what is wrong [stable-name]
//         the source line
//         ^~~~

#pragma once

#include "base/job.h"

typedef struct {
    const char *name;
    const char *text; // NUL-terminated, without a byte-order mark
} Source;

// A run of bytes in a source. NO_LOC gives a message without a place.
typedef struct {
    const Source *source;
    uint32_t offset, length;
} Loc;

#define NO_LOC ((Loc){0})

void diag_error(Job *job, Loc loc, const char *name, const char *format, ...) PRINTF_LIKE(4);
void diag_warning(Job *job, Loc loc, const char *name, const char *format, ...) PRINTF_LIKE(4);
void diag_note(Job *job, Loc loc, const char *format, ...) PRINTF_LIKE(3);
void diag_help(Job *job, const char *format, ...) PRINTF_LIKE(2);

// An error that needs no note, and abandons the job: a mistake in a spec or schedule,
_Noreturn void diag_fail(Job *job, Loc loc, const char *name, const char *format, ...)
    PRINTF_LIKE(4);
// a failure with no place in a source,
_Noreturn void diag_abandon(Job *job, Status status, const char *name, const char *format, ...)
    PRINTF_LIKE(4);
// or our own bug.
#define diag_bug(job, ...) diag_abandon(job, STATUS_INTERNAL, "internal", __VA_ARGS__)
