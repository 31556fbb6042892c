// Turns text into tokens. No word is reserved: the parser knows a keyword by where it stands.

#pragma once

#include "base/diag.h"
#include "lang/literal.h"

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_QUOTED, // "name": in a schedule, a name that is never a keyword
    TOKEN_NUMBER, // also a character in single quotes
    TOKEN_SYMBOL,
} TokenKind;

typedef struct {
    TokenKind kind;
    bool starts_line;
    Loc loc;
    const char *text;
    const Literal *number;
} Token;

// The tokens of a text as the user saved it, up to and including a TOKEN_END.
const Token *lex(Job *job, const char *source_name, const char *text, size_t text_bytes);

// Whether the text would be read as one TOKEN_NAME.
bool lex_is_name(const char *text);
