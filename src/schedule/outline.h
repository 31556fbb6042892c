// The directives of a design that has one shape and a few numbers: tiled loops, whose outer levels
// go to blocks and whose inner levels go to threads or are unrolled.

#pragma once

#include "lang/directive.h"

typedef enum { OUTLINE_IN_ORDER, OUTLINE_THREADS, OUTLINE_UNROLLED, OUTLINE_KINDS } LevelKind;

typedef struct {
    LevelKind kind;
    const char *suffix; // of its name, unless the user has named it
    int64_t factor;
} OutlineLevel;

typedef struct {
    Job *job;
    const Directives *wishes; // the user's
    Directives tiles;
    Names blocks, levels[OUTLINE_KINDS];
} Outline;

// The factor that the user gives a level of a loop with `level_count` of them, or 0.
int64_t outline_wish(const Directives *wishes, const char *loop, int level, int level_count);

void outline_tile(Outline *outline, const char *loop, const OutlineLevel *levels, int level_count);
void outline_spread(Outline *outline, const char *loop);

// Sets `directives`, unless the user asks for something that the outline does not say.
bool outline_finish(const Outline *outline, Directives *directives);
