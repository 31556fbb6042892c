// For mappings: writing a design as directives, and seeing whether the user's ask for no other.

#pragma once

#include "lang/directive.h"
#include "lang/kernel.h"

Directive directive_tile(Job *job, const char *loop, int levels, const int64_t *factors,
                         const char *const *names);

// The `tile` of a loop, or NULL.
const Directive *directives_find_tile(const Directives *directives, const Var *index);

// The name that the user's `tile` gives a level, or else LOOP_SUFFIX. `tile` may be NULL.
const char *directive_level_name(Job *job, const Directive *tile, int level, const char *loop,
                                 const char *suffix);

// TENSOR >> stage.scope(loop)
Directive directive_read(Job *job, const char *tensor, StageKind stage, const char *loop);

// space LANE time STEP + lag * LANE
Directive directive_chain(Job *job, const char *lane, const char *step, int lag);

// Adds a directive that lists loops. NULL names are passed over, and it is left out if all are.
void directives_add(Job *job, Directives *directives, DirectiveKind kind, const char *const *loops,
                    int count);

// Whether each of `some` says the same as one of `all`.
bool directives_include(Job *job, const Directives *all, const Directives *some);
