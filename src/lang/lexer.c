// The lexer. It classifies bytes itself, since ctype.h depends on the locale.

#include "lang/lexer.h"

#include "base/list.h"
#include "base/text.h"
#include "lang/limit.h"

typedef struct {
    Job *job;
    const Source *source;
    const char *at; // the start of the token being read
} Lexer;

static Loc span(const Lexer *l, size_t length)
{
    return (Loc){l->source, (uint32_t)(l->at - l->source->text), (uint32_t)length};
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_word_byte(char c)
{
    return is_digit(c) || c == '_' || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

// Letters of other scripts may be in names. The blocks of spaces, punctuation and mathematical
// signs may not, so that what a word processor put into a formula is reported.
static bool is_letter(uint32_t code)
{
    bool is_sign = code < 0xC0 || code == 0xD7 || code == 0xF7 || (code >= 0x2000 && code < 0x3040);
    return code == 0xB5 || (!is_sign && (code < 0xD800 || code >= 0x10000));
}

static size_t name_length(const char *start)
{
    if (is_digit(*start))
        return 0;
    for (const char *at = start;;) {
        uint32_t code;
        int length = text_decode(at, &code);
        if (is_word_byte(*at))
            at++;
        else if (length && is_letter(code))
            at += length;
        else
            return (size_t)(at - start);
    }
}

bool lex_is_name(const char *text)
{
    return *text && !text[name_length(text)];
}

// Takes in any letters that follow, so that `1.0f` is one malformed number. `0..N` stops at `..`.
static size_t number_length(const char *start)
{
    char marker = start[0] == '0' && (start[1] | ' ') == 'x' ? 'p' : 'e';
    const char *at = start + 1;
    while (is_word_byte(*at) || (at[0] == '.' && at[1] != '.') ||
           ((*at == '+' || *at == '-') && (at[-1] | ' ') == marker))
        at++;
    return (size_t)(at - start);
}

static Token make_token(const Lexer *l, TokenKind kind, size_t length)
{
    char *text = memcpy(job_alloc(l->job, length + 1, 1), l->at, length);
    return (Token){.kind = kind, .loc = span(l, length), .text = text};
}

static Token lex_number(const Lexer *l)
{
    Token token = make_token(l, TOKEN_NUMBER, number_length(l->at));
    Literal *number = job_array(l->job, Literal, 1);
    token.number = number;
    if (literal_parse(l->job, token.text, number))
        return token;
    diag_error(l->job, token.loc, "bad-number", "'%.40s' is not a number", token.text);
    diag_help(l->job, "write 42, 0x2A, 0b101, 0.5 or 1e-3, with no suffix and no leading zero");
    job_abandon(l->job, STATUS_BAD_SPEC);
}

// character = "'" (printable | "\" ("n" | "r" | "t" | "0" | "\" | "'" | '"')) "'"
static Token lex_character(const Lexer *l)
{
    static const char escapes[] = "nrt0\\'\"", meanings[] = "\n\r\t\0\\'\"";
    const char *at = l->at + 1;
    const char *escape = at[0] == '\\' && at[1] ? strchr(escapes, at[1]) : NULL;
    bool is_plain = *at >= ' ' && *at <= '~' && *at != '\\' && *at != '\'';
    if ((!escape && !is_plain) || at[escape ? 2 : 1] != '\'')
        diag_fail(l->job, span(l, 1), "bad-character",
                  "single quotes hold one ASCII character, as in 'N' or '\\n'");
    Token token = make_token(l, TOKEN_NUMBER, escape ? 4 : 3);
    Literal number = literal_from_int((unsigned char)(escape ? meanings[escape - escapes] : *at));
    token.number = job_copy(l->job, &number, sizeof number);
    return token;
}

// The character that starts `offset` bytes into the token, and its length.
static int read_character(const Lexer *l, size_t offset, uint32_t *code)
{
    int length = text_decode(l->at + offset, code);
    if (!length)
        diag_fail(l->job, (Loc){l->source, span(l, 0).offset + (uint32_t)offset, 1}, "bad-encoding",
                  "byte 0x%02X is not UTF-8; save the file as UTF-8", (unsigned char)l->at[offset]);
    return length;
}

static Token lex_quoted(const Lexer *l)
{
    size_t length = 0;
    for (uint32_t code; (unsigned char)l->at[1 + length] >= ' ' && l->at[1 + length] != '"';)
        length += (size_t)read_character(l, 1 + length, &code);
    if (l->at[1 + length] != '"')
        diag_fail(l->job, span(l, 1), "bad-character", "this quote is not closed");
    const char *text = job_format(l->job, "%.*s", (int)length, l->at + 1);
    return (Token){.kind = TOKEN_QUOTED, .loc = span(l, length + 2), .text = text};
}

// What was probably meant by a character that is no part of the language.
static const char *advice_for(uint32_t code)
{
    if (code >= 0x2018 && code <= 0x201F)
        return "it is a curly quote; write a straight one, as in 'N'";
    if (code == 0x2212 || (code >= 0x2010 && code <= 0x2015))
        return "it is a typographic dash; write '-'";
    if (code == 0xA0 || code == 0xFEFF || code == 0x202F || (code >= 0x2000 && code <= 0x200D))
        return "it is a special or invisible space; write a plain one";
    if (code == ';')
        return "statements need nothing between them; remove it";
    return "it may stand only in a comment, which starts with '#'";
}

static _Noreturn void refuse_character(const Lexer *l)
{
    uint32_t code;
    read_character(l, 0, &code);
    const char *shown = job_format(l->job, code > ' ' && code <= '~' ? "'%c'" : "U+%04X", code);
    diag_fail(l->job, span(l, 1), "bad-character", "unexpected character %s: %s", shown,
              advice_for(code));
}

static Token lex_symbol(const Lexer *l)
{
    // Longer symbols come before their prefixes.
    static const char *const symbols[] = {
        "..=", "..", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "(",
        ")",   "[",  "]",  "{",  "}",  ",",  ":",  "?",  "=",  ".",  "+",  "-",
        "*",   "/",  "%",  "&",  "|",  "^",  "~",  "!",  "<",  ">",
    };
    if (l->at[0] == '/' && (l->at[1] == '/' || l->at[1] == '*'))
        diag_fail(l->job, span(l, 2), "syntax",
                  "a comment starts with '#', and '/' of integers already rounds down");
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (*l->at != *symbols[i] || strncmp(l->at, symbols[i], strlen(symbols[i])) != 0)
            continue;
        return (Token){
            .kind = TOKEN_SYMBOL, .loc = span(l, strlen(symbols[i])), .text = symbols[i]};
    }
    refuse_character(l);
}

static Token lex_token(const Lexer *l)
{
    if (!*l->at)
        return make_token(l, TOKEN_END, 0);
    if (is_digit(l->at[0]) || (l->at[0] == '.' && is_digit(l->at[1])))
        return lex_number(l);
    if (*l->at == '\'')
        return lex_character(l);
    if (*l->at == '"')
        return lex_quoted(l);
    size_t length = name_length(l->at);
    if (length > MAX_NAME_BYTES)
        diag_fail(l->job, span(l, length), "too-large", "a name may have at most %d bytes",
                  MAX_NAME_BYTES);
    return length ? make_token(l, TOKEN_NAME, length) : lex_symbol(l);
}

// Returns whether a line ended.
static bool skip_space(Lexer *l)
{
    for (bool has_line_end = false;; l->at++) {
        if (*l->at == '#')
            l->at += strcspn(l->at, "\r\n");
        if (!*l->at || !strchr(" \t\r\n\f\v", *l->at))
            return has_line_end;
        has_line_end |= *l->at == '\n' || *l->at == '\r';
    }
}

static const Source *load_source(Job *job, const char *name, const char *text, size_t bytes)
{
    if (bytes >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) {
        text += 3;
        bytes -= 3;
    }
    bool is_wide = bytes >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 ||
                                  memcmp(text, "\xFE\xFF", 2) == 0 || !text[0] != !text[1]);
    size_t kept = is_wide || bytes > MAX_FILE_BYTES ? 0 : bytes;
    char *copy = job_alloc(job, kept + 1, 1);
    if (kept)
        memcpy(copy, text, kept);
    const Source *source = job_make(job, Source, job_format(job, "%s", name), copy);

    Loc loc = {source, (uint32_t)strlen(copy), 0};
    if (is_wide)
        diag_fail(job, loc, "bad-encoding", "the file seems to be UTF-16; save it as UTF-8");
    if (bytes > MAX_FILE_BYTES)
        diag_fail(job, loc, "too-large", "the file has %zu bytes, and the limit is %d", bytes,
                  MAX_FILE_BYTES);
    if (loc.offset < bytes)
        diag_fail(job, loc, "bad-encoding", "the file holds a NUL byte; a spec is UTF-8 text");
    return source;
}

const Token *lex(Job *job, const char *source_name, const char *text, size_t text_bytes)
{
    Lexer l = {.job = job, .source = load_source(job, source_name, text, text_bytes)};
    l.at = l.source->text;
    LIST(Token) tokens = {0};
    do {
        bool starts_line = skip_space(&l);
        Token token = lex_token(&l);
        token.starts_line = starts_line;
        l.at += token.loc.length;
        list_push(job, &tokens, token);
    } while (list_last(&tokens).kind != TOKEN_END);
    return tokens.items;
}
