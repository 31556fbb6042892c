// Writes a mapping's design as directives, and compares them with the user's.

#include "schedule/agreement.h"

Directive directive_tile(Job *job, const char *loop, int levels, const int64_t *factors,
                         const char *const *names)
{
    Directive tile = {.kind = DIRECTIVE_TILE, .subject.text = loop};
    for (int i = 0; i < levels; i++) {
        list_push(job, &tile.factors, factors[i]);
        list_push(job, &tile.loops, (Name){.text = names[i]});
    }
    return tile;
}

Directive directive_read(Job *job, const char *tensor, StageKind stage, const char *loop)
{
    Directive stream = {.kind = DIRECTIVE_READ, .subject.text = tensor};
    list_push(job, &stream.stages, (Stage){.kind = stage, .scope.text = loop});
    return stream;
}

Directive directive_chain(Job *job, const char *lane, const char *step, int lag)
{
    Directive space = {.kind = DIRECTIVE_SPACE};
    LoopSum place = {0}, time = {0};
    list_push(job, &place, (LoopTerm){1, {.text = lane}});
    list_push(job, &time, (LoopTerm){1, {.text = step}});
    list_push(job, &time, (LoopTerm){lag, {.text = lane}});
    list_push(job, &space.space, place);
    list_push(job, &space.time, time);
    return space;
}

void directives_add(Job *job, Directives *directives, DirectiveKind kind, const char *const *loops,
                    int count)
{
    Directive directive = {.kind = kind};
    for (int i = 0; i < count; i++)
        if (loops[i])
            list_push(job, &directive.loops, (Name){.text = loops[i]});
    if (directive.loops.count)
        list_push(job, directives, directive);
}

static const char *spelling(Job *job, Directive directive)
{
    directive.nest = (Name){0};
    Text text = text_new(job);
    schedule_print(&text,
                   &(Schedule){.kernel.text = "", .directives = {.items = &directive, .count = 1}});
    return text_string(&text);
}

bool directives_include(Job *job, const Directives *all, const Directives *some)
{
    list_each (wanted, some) {
        const char *text = spelling(job, *wanted);
        bool is_found = false;
        list_each (present, all)
            is_found = is_found || (present->kind == wanted->kind &&
                                    strcmp(spelling(job, *present), text) == 0);
        if (!is_found)
            return false;
    }
    return true;
}

const Directive *directives_find_tile(const Directives *directives, const Var *index)
{
    list_each (d, directives)
        if (d->kind == DIRECTIVE_TILE && strcmp(d->subject.text, index->name) == 0)
            return d;
    return NULL;
}

const char *directive_level_name(Job *job, const Directive *tile, int level, const char *loop,
                                 const char *suffix)
{
    return tile && level < tile->loops.count ? tile->loops.items[level].text
                                             : job_format(job, "%s_%s", loop, suffix);
}
