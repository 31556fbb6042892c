// Writes an outline's directives, and compares them with the user's.

#include "schedule/outline.h"

static const Directive *find_tile(const Directives *directives, const char *loop, int level_count)
{
    list_each (d, directives)
        if (d->kind == DIRECTIVE_TILE && strcmp(d->subject.text, loop) == 0 &&
            d->factors.count == level_count && d->loops.count == level_count)
            return d;
    return NULL;
}

int64_t outline_wish(const Directives *wishes, const char *loop, int level, int level_count)
{
    const Directive *tile = find_tile(wishes, loop, level_count);
    return tile ? tile->factors.items[level] : 0;
}

void outline_tile(Outline *outline, const char *loop, const OutlineLevel *levels, int level_count)
{
    Job *job = outline->job;
    const Directive *wish = find_tile(outline->wishes, loop, level_count);
    Directive tile = {.kind = DIRECTIVE_TILE, .subject.text = loop};
    for (int n = 0; n < level_count; n++) {
        Name name = {.text = wish ? wish->loops.items[n].text
                                  : job_format(job, "%s_%s", loop, levels[n].suffix)};
        list_push(job, &tile.factors, levels[n].factor);
        list_push(job, &tile.loops, name);
        list_push(job, &outline->levels[levels[n].kind], name);
    }
    list_push(job, &outline->tiles, tile);
}

void outline_spread(Outline *outline, const char *loop)
{
    list_push(outline->job, &outline->blocks, (Name){.text = loop});
}

static bool has_name(const Names *names, Name wanted)
{
    list_each (name, names)
        if (strcmp(name->text, wanted.text) == 0)
            return true;
    return false;
}

static bool grants(const Directive *own, const Directive *wish)
{
    bool is_granted =
        own->kind == wish->kind && own->factors.count == wish->factors.count &&
        (own->kind != DIRECTIVE_TILE || !strcmp(own->subject.text, wish->subject.text));
    for (int n = 0; is_granted && n < wish->factors.count; n++)
        is_granted = own->factors.items[n] == wish->factors.items[n];
    list_each (name, &wish->loops)
        is_granted = is_granted && has_name(&own->loops, *name);
    return is_granted;
}

bool outline_finish(const Outline *outline, Directives *directives)
{
    Directive placings[] = {
        {.kind = DIRECTIVE_BLOCKS, .loops = outline->blocks},
        {.kind = DIRECTIVE_THREADS, .loops = outline->levels[OUTLINE_THREADS]},
        {.kind = DIRECTIVE_UNROLL, .loops = outline->levels[OUTLINE_UNROLLED]},
    };
    Directives all = outline->tiles;
    for (size_t n = 0; n < COUNT_OF(placings); n++)
        if (placings[n].loops.count > 0)
            list_push(outline->job, &all, placings[n]);
    list_each (wish, outline->wishes) {
        bool is_granted = false;
        list_each (own, &all)
            is_granted = is_granted || grants(own, wish);
        if (!is_granted)
            return false;
    }
    *directives = all;
    return true;
}
