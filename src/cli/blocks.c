// Finds the blocks of a C file. It follows comments and literals, so that a pragma in one is none.

#include "cli/blocks.h"

#include "base/diag.h"
#include "base/text.h"

typedef enum { PRAGMA_NONE, PRAGMA_BEGIN, PRAGMA_END } Pragma;

typedef struct {
    Job *job;
    const Source *source;
} Scanner;

bool blocks_suit_file(const char *path)
{
    static const char *const extensions[] = {".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu"};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(extensions); i++)
        if (strcmp(extension, extensions[i]) == 0)
            return true;
    return false;
}

static size_t line_end_length(const char *at)
{
    return at[0] == '\r' && at[1] == '\n' ? 2 : *at == '\r' || *at == '\n';
}

static const char *next_line(const char *at)
{
    at += strcspn(at, "\r\n");
    return at + line_end_length(at);
}

static int count_line_ends(const char *at, const char *end)
{
    int count = 0;
    for (; at < end; at++)
        count += line_end_length(at) == 1;
    return count;
}

int blocks_line_at(const char *text, size_t offset)
{
    return 1 + count_line_ends(text, text + offset);
}

static bool is_name_byte(char byte)
{
    return byte == '_' || (byte >= '0' && byte <= '9') ||
           ((byte | 32) >= 'a' && (byte | 32) <= 'z');
}

// Skips blanks, and then the word if it is there.
static bool take(const char **at, const char *word)
{
    *at += strspn(*at, " \t");
    size_t length = strlen(word);
    if (strncmp(*at, word, length) != 0 || (is_name_byte(*word) && is_name_byte((*at)[length])))
        return false;
    *at += length;
    return true;
}

static Loc rest_of_line(const Scanner *s, const char *at)
{
    return (Loc){s->source, (uint32_t)(at - s->source->text), (uint32_t)strcspn(at, "\r\n")};
}

// "#" "pragma" "systolix" ("begin" | "end") comment?
static Pragma read_pragma(const Scanner *s, const char *at)
{
    if (!take(&at, "#") || !take(&at, "pragma") || !take(&at, "systolix"))
        return PRAGMA_NONE;
    Pragma pragma = take(&at, "begin") ? PRAGMA_BEGIN : take(&at, "end") ? PRAGMA_END : PRAGMA_NONE;
    if (pragma && take(&at, "/*")) {
        const char *close = memmem(at, strcspn(at, "\r\n"), "*/", 2);
        at = close ? close + 2 : at - 2;
    }
    if (!pragma || !(take(&at, "//") || !*at || line_end_length(at)))
        diag_fail(s->job, rest_of_line(s, at), "bad-pragma",
                  "expected '#pragma systolix begin' or '#pragma systolix end', alone on its line");
    return pragma;
}

// To just past `closer`, or to the end of the line, which a backslash continues.
static const char *skip_to(const char *at, char closer)
{
    for (; *at && !line_end_length(at); at++) {
        if (*at == closer)
            return at + 1;
        if (*at == '\\' && at[1] && (closer || line_end_length(at + 1)))
            at += line_end_length(at + 1) ?: 1;
    }
    return at;
}

// R"delimiter( ... )delimiter", from its first quotation mark.
static const char *skip_raw_string(const Scanner *s, const char *at)
{
    enum { MAX_DELIMITER = 16 };
    size_t length = strcspn(at + 1, "( )\\\r\n");
    if (at[1 + length] != '(' || length > MAX_DELIMITER)
        return skip_to(at + 1, '"');
    const char *closer = job_format(s->job, ")%.*s\"", (int)length, at + 1);
    const char *end = strstr(at, closer);
    return end ? end + strlen(closer) : strchr(at, '\0');
}

// A line of C, which a comment or a backslash may carry over several of the file's.
static const char *skip_code_line(const Scanner *s, const char *line)
{
    const char *at = line;
    while (*at && !line_end_length(at)) {
        if (at[0] == '/' && at[1] == '*')
            at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : strchr(at, '\0');
        else if (at[0] == '/' && at[1] == '/')
            at = skip_to(at, '\0');
        else if (*at == '"' && at > line && at[-1] == 'R')
            at = skip_raw_string(s, at);
        else if (*at == '"' || *at == '\'')
            at = skip_to(at + 1, *at);
        else
            at += 1 + (*at == '\\' ? line_end_length(at + 1) : 0);
    }
    return at + line_end_length(at);
}

// Returns the line of the pragma that closes the block.
static const char *find_end(const Scanner *s, const char *opening)
{
    for (const char *line = next_line(opening); *line; line = next_line(line)) {
        Pragma pragma = read_pragma(s, line);
        if (pragma == PRAGMA_END)
            return line;
        if (pragma == PRAGMA_BEGIN)
            break;
    }
    diag_fail(s->job, rest_of_line(s, opening), "unclosed-block",
              "this block has no '#pragma systolix end'");
}

Blocks blocks_find(Job *job, const char *path, Bytes file)
{
    if (strncmp(file.data, "\xEF\xBB\xBF", 3) == 0)
        file = (Bytes){file.data + 3, file.count - 3};
    const Scanner s = {job, job_make(job, Source, path, file.data)};
    if (strlen(file.data) < file.count)
        diag_fail(job, (Loc){s.source, (uint32_t)strlen(file.data), 0}, "bad-encoding",
                  "the file holds a NUL byte; save it as UTF-8 text");
    Blocks found = {.file = file};
    Text spec = text_new(job);
    const char *counted = file.data; // The spec has as many lines as the file up to here.
    int lines = 1;
    for (const char *line = file.data; *line;) {
        Pragma pragma = read_pragma(&s, line);
        if (pragma == PRAGMA_END)
            diag_fail(job, rest_of_line(&s, line), "unopened-block",
                      "no '#pragma systolix begin' comes before this");
        if (pragma == PRAGMA_NONE) {
            line = skip_code_line(&s, line);
            continue;
        }
        const char *body = next_line(line), *closing = find_end(&s, line);
        for (int skipped = count_line_ends(counted, body); skipped > 0; skipped--, lines++)
            text_printf(&spec, "\r\n");
        text_append(&spec, body, (size_t)(closing - body));
        Block block = {.begin = (size_t)(line - file.data), .first_line = lines - 1};
        block.last_line = lines += count_line_ends(body, closing);
        counted = closing;
        line = next_line(closing);
        block.end = (size_t)(line - file.data);
        list_push(job, &found.blocks, block);
    }
    if (!found.blocks.count) {
        diag_error(job, NO_LOC, "no-kernel", "%s holds no kernel", path);
        diag_help(job, "put one between '#pragma systolix begin' and '#pragma systolix end'");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    found.spec = (Bytes){spec.chars, spec.length};
    return found;
}
