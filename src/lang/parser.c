// The parser's cursor.

#include "lang/parser.h"

bool token_is(const Token *token, const char *text)
{
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) &&
           strcmp(token->text, text) == 0;
}

bool parser_accept(Parser *p, const char *text)
{
    if (!token_is(p->token, text))
        return false;
    p->token++;
    return true;
}

void parser_fail(const Parser *p, const char *expected)
{
    const Token *token = p->token;
    if (token->kind == TOKEN_END)
        diag_fail(p->job, token->loc, "syntax", "expected %s, but the text ends here", expected);
    diag_fail(p->job, token->loc, "syntax", "expected %s, but found '%.40s'", expected,
              token->text);
}

void parser_expect(Parser *p, const char *text)
{
    if (!parser_accept(p, text))
        parser_fail(p, job_format(p->job, "'%s'", text));
}

Name parser_expect_name(Parser *p, const char *what)
{
    if (p->token->kind != TOKEN_NAME)
        parser_fail(p, what);
    const Token *token = p->token++;
    return (Name){token->text, token->loc};
}

bool parser_continues(Parser *p, int items_so_far, const char *close)
{
    if (items_so_far && !parser_accept(p, ",") && !token_is(p->token, close))
        parser_fail(p, job_format(p->job, "',' or '%s'", close));
    return !parser_accept(p, close);
}

Loc parser_since(const Parser *p, Loc start)
{
    Loc last = p->token[-1].loc;
    start.length = last.offset + last.length - start.offset;
    return start;
}
