// Copies parts of esimd_library.hpp into a prelude.

#include "base/diag.h"
#include "emit/lanes.h"

EMBED_TEXT(esimd_library, "emit/esimd_library.hpp");

static const char MARK[] = "\n//:", WORD[] = "abcdefghijklmnopqrstuvwxyz_0123456789";

// Its names run from `start` to `text`.
typedef struct {
    const char *start, *text, *end;
} Part;

// Its `start` is NULL if there is none.
static Part part_after(const char *at)
{
    Part part = {.start = strstr(at, MARK)};
    if (!part.start)
        return part;
    for (part.text = part.start; strncmp(part.text, MARK, strlen(MARK)) == 0;)
        part.text = strchrnul(part.text + 1, '\n');
    part.end = strstr(part.text, MARK) ?: strchr(part.text, '\0');
    return part;
}

static Part find_part(const char *name, size_t length)
{
    Part part = part_after(esimd_library);
    for (; part.start; part = part_after(part.end))
        for (const char *at = part.start; at < part.text; at++)
            if (*at == ' ' && strspn(at + 1, WORD) == length && strncmp(at + 1, name, length) == 0)
                return part;
    return part;
}

// After the parts whose names it uses.
static void define(Prelude *prelude, Part part)
{
    const char *key = job_format(prelude->job, "%.*s", (int)(part.text - part.start), part.start);
    if (prelude_has(prelude, key))
        return;
    for (const char *at = part.text; (at = strstr(at + 1, "sx_")) && at < part.end;) {
        Part used = find_part(at, strspn(at, WORD));
        if (used.start && used.start < part.start)
            define(prelude, used);
    }
    prelude_add(prelude, key,
                job_format(prelude->job, "%.*s", (int)(part.end - part.text - 1), part.text + 1));
}

const char *esimd_function(Prelude *prelude, const char *name)
{
    name = job_format(prelude->job, "sx_%s", name);
    if (prelude_has(prelude, name))
        return name;
    Part part = find_part(name, strlen(name));
    if (!part.start)
        return NULL;
    define(prelude, part);
    return prelude_note(prelude, name);
}

const char *esimd_part(Prelude *prelude, const char *name)
{
    const char *defined = esimd_function(prelude, name);
    if (!defined)
        diag_bug(prelude->job, "ESIMD has no '%s'", name);
    return defined;
}
