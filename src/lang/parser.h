// A recursive-descent parser: a cursor over tokens, and the rules that its files share.

#pragma once

#include "lang/syntax.h"

typedef struct {
    Job *job;
    const Token *token; // the next one
    int nesting, loop_depth;
} Parser;

// Whether the token is this symbol or word.
bool token_is(const Token *token, const char *text);

bool parser_accept(Parser *p, const char *text);
void parser_expect(Parser *p, const char *text);
Name parser_expect_name(Parser *p, const char *what);
_Noreturn void parser_fail(const Parser *p, const char *expected);

// Steps through `item {"," item} [","] close`: true while another item follows.
bool parser_continues(Parser *p, int items_so_far, const char *close);

// From `start` to the end of the last token taken.
Loc parser_since(const Parser *p, Loc start);

const Node *parse_expr(Parser *p);
const Node *parse_postfix(Parser *p);
const Node *parse_range(Parser *p);
LoopsSyntax parse_loops(Parser *p, const char *close);
Items parse_file(Parser *p);

// `evaluate` gives the value of a factor or a depth, which may be any constant expression.
const Schedule *parse_schedule(Parser *p, int64_t (*evaluate)(const Node *node, void *data),
                               void *data);
