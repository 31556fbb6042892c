// Parses declarations and statements.

#include "lang/kernel.h"
#include "lang/limit.h"
#include "lang/parser.h"

// What follows a name that is being defined. Any word before one of these is no keyword.
static bool continues_target(const Token *token)
{
    return token_is(token, "[") || token_is(token, "=") || token_is(token, ":");
}

static bool accept_keyword(Parser *p, const char *keyword)
{
    return token_is(p->token, keyword) && !continues_target(p->token + 1) &&
           parser_accept(p, keyword);
}

static Name parse_type_after(Parser *p, const char *symbol)
{
    return parser_accept(p, symbol) ? parser_expect_name(p, "a type") : (Name){0};
}

// binding = name [":" type] "=" expr
static void parse_binding(Parser *p, Item *item, ItemKind kind)
{
    item->kind = kind;
    item->name = parser_expect_name(p, "a name");
    item->type = parse_type_after(p, ":");
    parser_expect(p, "=");
    item->value = parse_expr(p);
}

// fn = "fn" name "(" [name [":" type] {"," ...} [","]] ")" ["->" type] "=" expr
static void parse_fn(Parser *p, Item *item)
{
    item->kind = ITEM_FN;
    item->name = parser_expect_name(p, "a function's name");
    parser_expect(p, "(");
    while (parser_continues(p, item->inputs.count, ")")) {
        Name name = parser_expect_name(p, "a parameter's name");
        list_push(p->job, &item->inputs,
                  (ParameterSyntax){.name = name, .type = parse_type_after(p, ":")});
    }
    item->type = parse_type_after(p, "->");
    parser_expect(p, "=");
    item->value = parse_expr(p);
}

static void refuse_other_languages(const Parser *p, Name first)
{
    const Token *token = p->token;
    if (token->kind == TOKEN_SYMBOL && strchr("+-*/", *token->text) && token_is(token + 1, "="))
        diag_fail(p->job, token->loc, "syntax",
                  "there is no '%s=', since an element is defined once; write a reduction such as "
                  "'sum(x[k] for k in 0..K)'",
                  token->text);
    if (strcmp(first.text, "if") == 0 && !continues_target(token))
        diag_fail(p->job, first.loc, "syntax",
                  "there is no 'if'; write 'c ? a : b', or end an equation with 'when c'");
}

// equation = name ["[" subscripts "]"] [":" type] "=" expr ["when" expr]
static void parse_equation(Parser *p, Item *item)
{
    item->kind = ITEM_EQUATION;
    item->name = parser_expect_name(p, "an equation, 'for', 'let', 'fn', 'require' or '}'");
    refuse_other_languages(p, item->name);
    bool is_target = continues_target(p->token--);
    if (!is_target)
        parser_fail(p, "an equation, 'for', 'let', 'fn', 'require' or '}'");

    item->target = parse_postfix(p);
    if (item->target->base && item->target->base->kind != NODE_NAME)
        diag_fail(p->job, item->target->loc, "syntax",
                  "an equation defines a whole element or view, written as in X[i, j]");
    refuse_other_languages(p, (Name){.text = ""});
    item->type = parse_type_after(p, ":");
    parser_expect(p, "=");
    item->value = parse_expr(p);
    if (accept_keyword(p, "when"))
        item->condition = parse_expr(p);
}

static Items parse_block(Parser *p);

// for = "for" loops "{" block
static void parse_for(Parser *p, Item *item)
{
    item->kind = ITEM_FOR;
    item->loops = parse_loops(p, "{");
    p->loop_depth += item->loops.count;
    if (p->loop_depth > MAX_LOOP_DEPTH)
        diag_fail(p->job, item->loc, "too-deep", "loops are nested more than %d deep",
                  MAX_LOOP_DEPTH);
    item->body = parse_block(p);
    p->loop_depth -= item->loops.count;
}

// statement = for | "let" binding | fn | "require" expr | equation
static void parse_statement(Parser *p, Item *item)
{
    if (accept_keyword(p, "for")) {
        parse_for(p, item);
    } else if (accept_keyword(p, "let")) {
        parse_binding(p, item, ITEM_LET);
    } else if (accept_keyword(p, "fn")) {
        parse_fn(p, item);
    } else if (accept_keyword(p, "require")) {
        item->kind = ITEM_REQUIRE;
        item->value = parse_expr(p);
    } else {
        parse_equation(p, item);
    }
}

static Item *parse_item(Parser *p, void (*rule)(Parser *p, Item *item))
{
    Item *item = job_array(p->job, Item, 1);
    item->loc = p->token->loc;
    rule(p, item);
    item->loc = parser_since(p, item->loc);
    return item;
}

// block = {statement} "}"
static Items parse_block(Parser *p)
{
    Items items = {0};
    while (!parser_accept(p, "}"))
        list_push(p->job, &items, parse_item(p, parse_statement));
    return items;
}

// parameter = name ":" type ["[" [expr {"," expr} [","]] "]"] ["in" range]
static ParameterSyntax parse_parameter(Parser *p)
{
    ParameterSyntax parameter = {.name = parser_expect_name(p, "a parameter's name")};
    parser_expect(p, ":");
    parameter.type = parser_expect_name(p, "a type");
    parameter.has_shape = parser_accept(p, "[");
    while (parameter.has_shape && parser_continues(p, parameter.shape.count, "]"))
        list_push(p->job, &parameter.shape, parse_expr(p));
    if (parser_accept(p, "in"))
        parameter.range = parse_range(p);
    return parameter;
}

// parameters = "(" [parameter {"," parameter} [","]] ")"
static ParametersSyntax parse_parameters(Parser *p)
{
    ParametersSyntax parameters = {0};
    parser_expect(p, "(");
    while (parser_continues(p, parameters.count, ")"))
        list_push(p->job, &parameters, parse_parameter(p));
    return parameters;
}

// kernel = "kernel" name parameters "->" parameters "{" block
static void parse_kernel(Parser *p, Item *item)
{
    item->kind = ITEM_KERNEL;
    item->name = parser_expect_name(p, "a kernel's name");
    item->inputs = parse_parameters(p);
    parser_expect(p, "->");
    item->outputs = parse_parameters(p);
    parser_expect(p, "{");
    item->body = parse_block(p);
}

// Skips to the brace that closes a schedule. parse_schedule reports it if there is none.
static void skip_schedule(Parser *p, Item *item)
{
    item->kind = ITEM_SCHEDULE;
    item->tokens = p->token;
    for (int depth = 0; p->token->kind != TOKEN_END;) {
        const Token *token = p->token++;
        depth += token_is(token, "{");
        if (token_is(token, "}") && --depth <= 0)
            return;
    }
}

// declaration = "const" binding | "type" name "=" type | fn | kernel | schedule
static void parse_declaration(Parser *p, Item *item)
{
    if (parser_accept(p, "const")) {
        parse_binding(p, item, ITEM_CONST);
    } else if (parser_accept(p, "type")) {
        item->kind = ITEM_TYPE;
        item->name = parser_expect_name(p, "a name");
        parser_expect(p, "=");
        item->type = parser_expect_name(p, "a type");
    } else if (parser_accept(p, "fn")) {
        parse_fn(p, item);
    } else if (parser_accept(p, "kernel")) {
        parse_kernel(p, item);
    } else if (token_is(p->token, "schedule")) {
        skip_schedule(p, item);
    } else {
        parser_fail(p, "'kernel', 'schedule', 'const', 'type' or 'fn'");
    }
}

// file = {declaration}
Items parse_file(Parser *p)
{
    Items items = {0};
    while (p->token->kind != TOKEN_END)
        list_push(p->job, &items, parse_item(p, parse_declaration));
    return items;
}
