// Finds the blocks of a C file. It follows comments and literals, so that a pragma in one is none,
// and it follows braces and conditional directives, but expands no macro.

#include "cli/blocks.h"

#include <ctype.h>

#include "base/diag.h"
#include "base/text.h"

typedef enum { PRAGMA_NONE, PRAGMA_BEGIN, PRAGMA_END } Pragma;

// What the code so far has left open.
typedef struct {
    int braces;
    bool is_in_declaration;
    const char *file_scope; // the latest line that follows a directive, with neither of those open
} Scope;

// From #if to #endif.
typedef struct {
    Scope before;
    bool is_left_out; // as a whole
    bool is_decided;  // one of the branches so far is certain to be taken
} Conditional;

typedef struct {
    Job *job;
    const Source *source;
    Scope scope;
    LIST(Conditional) conditionals;
    bool is_left_out; // the present line, whatever macros are defined
    Blocks found;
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

// Skips blanks and a comment, and says whether those are all that is left of the line.
static bool take_line_end(const char **at)
{
    if (take(at, "/*")) {
        const char *close = memmem(*at, strcspn(*at, "\r\n"), "*/", 2);
        *at = close ? close + 2 : *at - 2;
    }
    return take(at, "//") || !**at || line_end_length(*at);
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
    if (pragma && take_line_end(&at))
        return pragma;
    if (!s->is_left_out)
        diag_fail(s->job, rest_of_line(s, at), "bad-pragma",
                  "expected '#pragma systolix begin' or '#pragma systolix end', alone on its line");
    return PRAGMA_NONE;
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

static void note_byte(Scope *scope, char byte)
{
    scope->braces += (byte == '{') - (byte == '}');
    if (!isspace((unsigned char)byte) && byte != '\\')
        scope->is_in_declaration = byte != ';' && byte != '}';
}

// A line of C, which a comment or a backslash may carry over several of the file's.
static const char *skip_code_line(const Scanner *s, const char *line, Scope *scope)
{
    const char *at = line;
    while (*at && !line_end_length(at)) {
        if (at[0] == '/' && at[1] == '*') {
            at = strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : strchr(at, '\0');
        } else if (at[0] == '/' && at[1] == '/') {
            at = skip_to(at, '\0');
        } else if (*at == '"' && at > line && at[-1] == 'R') {
            at = skip_raw_string(s, at);
        } else if (*at == '"' || *at == '\'') {
            at = skip_to(at + 1, *at);
        } else if (isdigit((unsigned char)*at) && (at == line || !is_name_byte(at[-1]))) {
            while (is_name_byte(*at) || (*at == '\'' && is_name_byte(at[1]))) // as in 1'000
                at++;
        } else {
            note_byte(scope, *at);
            at += 1 + (*at == '\\' ? line_end_length(at + 1) : 0);
        }
    }
    return at + line_end_length(at);
}

// Keeps the cuts in order, and adds none twice.
static void add_cut(Scanner *s, CutKind kind, const char *begin, const char *end)
{
    const char *text = s->source->text;
    Cut cut = {kind, .begin = (size_t)(begin - text), .end = (size_t)(end - text)};
    Cuts *cuts = &s->found.cuts;
    int place = cuts->count;
    while (place && cuts->items[place - 1].end > cut.begin)
        place--;
    if (place && cuts->items[place - 1].begin == cut.begin && cuts->items[place - 1].kind == kind)
        return;
    list_push(s->job, cuts, cut);
    memmove(&cuts->items[place + 1], &cuts->items[place],
            (size_t)(cuts->count - 1 - place) * sizeof cut);
    cuts->items[place] = cut;
}

// Conditional directives.

// (digit | "(" digit ")") comment?
static bool is_literal(const char *condition, const char *digit)
{
    bool has_brackets = take(&condition, "(");
    return take(&condition, digit) && (!has_brackets || take(&condition, ")")) &&
           take_line_end(&condition);
}

static void enter_branch(Scanner *s, const char *condition)
{
    Conditional *open = &list_last(&s->conditionals);
    s->is_left_out = open->is_left_out || open->is_decided || is_literal(condition, "0");
    open->is_decided |= is_literal(condition, "1");
}

// Each branch starts as the first did, and the last that may be taken says what follows.
static void read_conditional(Scanner *s, const char *at, const char *next)
{
    const char *condition = take(&at, "ifdef") || take(&at, "ifndef") ? ""
                            : take(&at, "if")                         ? at
                                                                      : NULL;
    if (condition) {
        list_push(s->job, &s->conditionals, (Conditional){s->scope, .is_left_out = s->is_left_out});
        enter_branch(s, condition);
        return;
    }
    condition = take(&at, "elifdef") || take(&at, "elifndef") ? ""
                : take(&at, "elif")                           ? at
                : take(&at, "else")                           ? "1"
                                                              : NULL;
    if (!s->conditionals.count || !(condition || take(&at, "endif")))
        return;
    const Conditional open = list_last(&s->conditionals);
    if (*next)
        add_cut(s, CUT_BRANCH_END, next, next);
    s->scope.file_scope = open.before.file_scope;
    if (condition) {
        enter_branch(s, condition);
        s->scope = s->is_left_out ? s->scope : open.before;
    } else {
        s->is_left_out = open.is_left_out;
        s->conditionals.count--;
    }
}

// Returns the next line. The C library's headers heed only the macros that come before the first of
// them, so ours are included after as many of the file's directives as they can be.
static const char *read_line(Scanner *s, const char *line)
{
    const char *at = line;
    bool is_directive = take(&at, "#");
    Scope ignored = {0};
    const char *next =
        skip_code_line(s, line, is_directive || s->is_left_out ? &ignored : &s->scope);
    if (!is_directive)
        return next;
    read_conditional(s, at, next);
    if (s->scope.braces == 0 && !s->scope.is_in_declaration)
        s->scope.file_scope = next;
    return next;
}

// Blocks.

// Returns the line of the pragma that closes the block, or NULL.
static const char *find_end(const Scanner *s, const char *opening)
{
    for (const char *line = next_line(opening); *line; line = next_line(line)) {
        Pragma pragma = read_pragma(s, line);
        if (pragma)
            return pragma == PRAGMA_END ? line : NULL;
    }
    return NULL;
}

// A block that is left out is cut all the same, since its comments look like directives.
static void find_cuts(Scanner *s)
{
    for (const char *line = s->source->text; *line;) {
        Pragma pragma = read_pragma(s, line);
        const char *closing = pragma == PRAGMA_BEGIN ? find_end(s, line) : NULL;
        if (pragma == PRAGMA_END && !s->is_left_out)
            diag_fail(s->job, rest_of_line(s, line), "unopened-block",
                      "no '#pragma systolix begin' comes before this");
        if (pragma == PRAGMA_BEGIN && !closing && !s->is_left_out)
            diag_fail(s->job, rest_of_line(s, line), "unclosed-block",
                      "this block has no '#pragma systolix end'");
        if (!closing) {
            line = read_line(s, line);
            continue;
        }
        if (!s->is_left_out)
            add_cut(s, CUT_FILE_SCOPE, s->scope.file_scope, s->scope.file_scope);
        add_cut(s, s->is_left_out ? CUT_SKIPPED_BLOCK : CUT_BLOCK, line, next_line(closing));
        line = next_line(closing);
    }
}

static void number_lines(Blocks *blocks)
{
    const char *text = blocks->file.data;
    Cut previous = {.next_line = 1};
    list_each (cut, &blocks->cuts) {
        cut->first_line =
            previous.next_line + count_line_ends(text + previous.end, text + cut->begin);
        cut->next_line = cut->first_line + count_line_ends(text + cut->begin, text + cut->end);
        previous = *cut;
    }
}

static Bytes join_blocks(Scanner *s)
{
    const char *counted = s->source->text; // The spec has as many lines as the file up to here.
    Text spec = text_new(s->job);
    list_each (cut, &s->found.cuts) {
        if (cut->kind != CUT_BLOCK)
            continue;
        const char *opening = s->source->text + cut->begin, *body = next_line(opening);
        for (int skipped = count_line_ends(counted, body); skipped > 0; skipped--)
            text_printf(&spec, "\r\n");
        counted = find_end(s, opening);
        text_append(&spec, body, (size_t)(counted - body));
    }
    return (Bytes){spec.chars, spec.length};
}

Blocks blocks_find(Job *job, const char *path, Bytes file)
{
    if (strncmp(file.data, "\xEF\xBB\xBF", 3) == 0)
        file = (Bytes){file.data + 3, file.count - 3};
    Scanner s = {job, job_make(job, Source, path, file.data), .scope.file_scope = file.data,
                 .found.file = file};
    if (strlen(file.data) < file.count)
        diag_fail(job, (Loc){s.source, (uint32_t)strlen(file.data), 0}, "bad-encoding",
                  "the file holds a NUL byte; save it as UTF-8 text");
    find_cuts(&s);
    number_lines(&s.found);
    s.found.spec = join_blocks(&s);
    if (!s.found.spec.count) {
        diag_error(job, NO_LOC, "no-kernel", "%s holds no kernel", path);
        diag_help(job, "put one between '#pragma systolix begin' and '#pragma systolix end', "
                       "outside any '#if 0'");
        job_abandon(job, STATUS_BAD_SPEC);
    }
    return s.found;
}
