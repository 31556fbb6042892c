// Clang lists the headers that it read. A new file of the same name in another searched folder may
// hide one of them, so each such place is a dependency too.

#include "clc/dependencies.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/map.h"

typedef struct {
    Unit *unit;
    ClcWords folders;
    Map seen_folders, seen_paths;
} Search;

static bool is_new(Job *job, Map *seen, const char *text)
{
    if (map_get_bytes(seen, text, strlen(text)))
        return false;
    map_put_bytes(job, seen, text, strlen(text), text);
    return true;
}

static void add_folder(Search *search, const char *folder)
{
    if (is_new(search->unit->job, &search->seen_folders, folder))
        list_push(search->unit->job, &search->folders, folder);
}

static void check_text(Unit *unit, const char *text)
{
    static const char *const fleeting[] = {"__has_include", "__has_embed", "#embed",
                                           "__DATE__",      "__TIME__",    "__TIMESTAMP__"};
    for (size_t i = 0; i < COUNT_OF(fleeting); i++)
        unit->reply->is_fleeting |= strstr(text, fleeting[i]) != NULL;
}

static void add_path(Search *search, const char *path)
{
    Unit *unit = search->unit;
    if (strncmp(path, EMBEDDED_FOLDER, strlen(EMBEDDED_FOLDER)) == 0 ||
        !is_new(unit->job, &search->seen_paths, path))
        return;
    Bytes contents;
    ClcDependency dependency = {path, clc_hash_file(unit->job, path, &contents)};
    list_push(unit->job, &unit->reply->dependencies, dependency);
    if (!dependency.hash)
        return;
    check_text(unit, contents.data);
    // If it changed while Clang ran, then this may not be the text that Clang read.
    struct stat status;
    unit->reply->is_fleeting |=
        stat(path, &status) != 0 ||
        (double)status.st_ctim.tv_sec + (double)status.st_ctim.tv_nsec / 1e9 >= unit->phase_started;
}

// What #include may have said to find `path` in `folder`, or NULL.
static const char *spelling_in(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] != '/' && folder[length - 1] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

// Clang writes a backslash before each backslash and quote.
static char *unescape(char *line)
{
    char *to = line;
    for (const char *from = line; *from; from++)
        *to++ = *from == '\\' && from[1] ? *++from : *from;
    *to = '\0';
    return line;
}

void dependencies_find(Unit *unit, const char *source_name, char *included)
{
    Job *job = unit->job;
    Search search = {.unit = unit};
    check_text(unit, unit->request->options);
    check_text(unit, unit->request->source.text);
    list_each (header, &unit->request->headers)
        check_text(unit, header->text);

    add_folder(&search, dirname(job_format(job, "%s", source_name)));
    list_each (folder, &unit->options.include_folders)
        add_folder(&search, *folder);
    ClcWords paths = {0};
    for (char *rest, *line = strtok_r(included, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        list_push(job, &paths, unescape(line));
        add_folder(&search, dirname(job_format(job, "%s", line)));
    }
    list_each (path, &paths) {
        add_path(&search, *path);
        list_each (folder, &search.folders) {
            const char *spelling = spelling_in(*folder, *path);
            for (int i = 0; spelling && i < search.folders.count; i++)
                add_path(&search, job_format(job, "%s/%s", search.folders.items[i], spelling));
        }
    }
}
