// Writes a spatial design as directives, taking from the user's what is theirs to choose, and
// refusing what the design cannot do.

#pragma once

#include "schedule/agreement.h"
#include "schedule/spatial/design.h"

typedef struct {
    Job *job;
    const Directives *given;
    Directives written;
} Wishes;

// The user's stream for a tensor that has `earlier` streams before this one, or NULL.
const Directive *wish_stream(const Wishes *w, const char *tensor, int earlier);
// NULL if there is none, or no stream.
const Stage *wish_stage(const Directive *stream, StageKind kind);

// The user's tile of a loop, which must have one factor, or NULL.
const Directive *wish_tile(const Wishes *w, const char *loop);
// Refuses factors that are too few, too many or out of range.
void wish_check_tile(Job *job, const Directive *tile, int most_factors);

// Sets the capacities of an on-chip memory: the user's, or else the least powers of two that hold
// what is `needed`. Returns their product.
double wish_capacities(Job *job, const Stage *given, const char *tensor, const double *needed,
                       int rank, int64_t *capacities);

// Each of these adds to `written`. A tile's level has the user's name, or the loop's and a suffix.
const char *write_tile(Wishes *w, const char *loop, int64_t factor, const char *suffix);
void write_space(Wishes *w, const char *const *loops, int count);
// Takes the user's depths into the stages.
void write_stages(Wishes *w, DirectiveKind kind, const char *tensor, Stage *stages, int count);
// Likewise into the stream.
void write_input(Wishes *w, const Nest *nest, Stream *stream);
void write_output(Wishes *w, const Nest *nest, Stream *stream);

Stage stage_of_memory(Job *job, const int64_t *capacities, int rank, const char *scope);

// Refuses any of the user's directives that was not written, and returns those that were.
Directives wishes_finish(const Wishes *w);
