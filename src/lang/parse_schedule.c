// Parses schedules. directive.h gives the grammar.

#include "lang/directive_syntax.h"
#include "lang/parser.h"
#include "lang/spelling.h"

typedef struct {
    Parser *parser;
    int64_t (*evaluate)(const Node *node, void *data);
    void *data;
} ScheduleParser;

static bool is_name(const Token *token)
{
    return token->kind == TOKEN_NAME || token->kind == TOKEN_QUOTED;
}

static Name parse_name(Parser *p, const char *what)
{
    if (p->token->kind != TOKEN_QUOTED)
        return parser_expect_name(p, what);
    const Token *token = p->token++;
    return (Name){token->text, token->loc};
}

static bool starts_stream(const Token *token)
{
    return is_name(token) &&
           (token_is(token + 1, ">>") || token_is(token + 1, ".") || token_is(token + 1, "("));
}

// A loop may be called `order`, so a keyword counts as one only with an operand on its line.
static bool starts_clause(const Token *token)
{
    bool is_keyword = token->kind == TOKEN_NAME &&
                      (directive_kind_named(token->text) >= 0 || token_is(token, "for") ||
                       token_is(token, "constant") || token_is(token, "time"));
    return is_keyword && !token[1].starts_line &&
           (is_name(token + 1) || token[1].kind == TOKEN_NUMBER);
}

// Lists have no closing bracket here, yet they may end in a comma.
static bool list_continues(Parser *p)
{
    return parser_accept(p, ",") && !token_is(p->token, "}") && !token_is(p->token, ")") &&
           !starts_stream(p->token) && !starts_clause(p->token);
}

// loops = name {"," name} [","]
static Names parse_names(Parser *p)
{
    Names names = {0};
    do
        list_push(p->job, &names, parse_name(p, "a loop's name"));
    while (list_continues(p));
    return names;
}

// term = [integer "*"] name | name "*" integer
static LoopTerm parse_term(ScheduleParser *s, bool is_negative)
{
    Parser *p = s->parser;
    LoopTerm term = {.factor = 1};
    if (p->token->kind == TOKEN_NUMBER) {
        term.factor = s->evaluate(parse_postfix(p), s->data);
        parser_expect(p, "*");
        term.loop = parse_name(p, "a loop's name");
    } else {
        term.loop = parse_name(p, "a loop's name");
        if (parser_accept(p, "*")) {
            if (p->token->kind != TOKEN_NUMBER)
                parser_fail(p, "a whole number");
            term.factor = s->evaluate(parse_postfix(p), s->data);
        }
    }
    term.factor = is_negative ? -term.factor : term.factor;
    return term;
}

// sums = sum {"," sum} [","]
// sum = ["-"] term {("+" | "-") term}
static LoopSums parse_sums(ScheduleParser *s)
{
    Parser *p = s->parser;
    LoopSums sums = {0};
    do {
        LoopSum sum = {0};
        do
            list_push(p->job, &sum, parse_term(s, parser_accept(p, "-")));
        while (parser_accept(p, "+") || token_is(p->token, "-"));
        list_push(p->job, &sums, sum);
    } while (list_continues(p));
    return sums;
}

static void parse_stage_option(Parser *p, Stage *stage)
{
    bool is_scope = !stage->scope.text && parser_accept(p, "scope");
    if (!is_scope && (stage->out.count || !parser_accept(p, "out")))
        parser_fail(p, "'scope' or 'out', each at most once");
    parser_expect(p, "(");
    if (is_scope)
        stage->scope = parse_name(p, "a loop's name");
    else
        stage->out = parse_names(p);
    parser_expect(p, ")");
}

static bool is_stage(const Token *token)
{
    return token->kind == TOKEN_NAME && stage_kind_named(token->text) >= 0;
}

static Stage parse_stage(ScheduleParser *s)
{
    Parser *p = s->parser;
    if (!is_stage(p->token))
        parser_fail(p, "'dram', 'sram', 'reg' or 'fifo'");
    Stage stage = {.kind = stage_kind_named(p->token->text), .loc = p->token->loc};
    p->token++;
    if (stage.kind == STAGE_FIFO) {
        parser_expect(p, "(");
        stage.depth = s->evaluate(parse_expr(p), s->data);
        parser_expect(p, ")");
    }
    if (stage.kind == STAGE_SRAM && parser_accept(p, "(")) {
        do
            list_push(p->job, &stage.capacities, s->evaluate(parse_expr(p), s->data));
        while (list_continues(p));
        parser_expect(p, ")");
    }
    while (stage.kind != STAGE_FIFO && parser_accept(p, "."))
        parse_stage_option(p, &stage);
    stage.loc = parser_since(p, stage.loc);
    return stage;
}

// stream = tensor ">>" stage {">>" stage} | stage {">>" stage} ">>" tensor
static void parse_stream(ScheduleParser *s, Directive *stream)
{
    Parser *p = s->parser;
    if (!is_stage(p->token) && token_is(p->token + 1, ">>")) {
        stream->kind = DIRECTIVE_READ;
        stream->subject = parse_name(p, "a tensor's name");
        while (parser_accept(p, ">>"))
            list_push(p->job, &stream->stages, parse_stage(s));
        return;
    }
    stream->kind = DIRECTIVE_WRITE;
    do {
        list_push(p->job, &stream->stages, parse_stage(s));
        if (!parser_accept(p, ">>"))
            diag_fail(p->job, parser_since(p, stream->loc), "syntax",
                      "a stream starts or ends at a tensor; one with a stage's name goes in "
                      "double quotes");
    } while (is_stage(p->token) || starts_stream(p->token));
    stream->subject = parse_name(p, "a tensor's name");
}

// split = subject "by" factor {"," factor} [","] ["as" loops]
static void parse_split(ScheduleParser *s, Directive *directive)
{
    Parser *p = s->parser;
    directive->subject = parse_name(p, "a loop's name");
    parser_expect(p, "by");
    bool is_tile = directive->kind == DIRECTIVE_TILE;
    do
        list_push(p->job, &directive->factors, s->evaluate(parse_expr(p), s->data));
    while (is_tile && list_continues(p) && !token_is(p->token, "as"));
    if (is_tile) {
        parser_expect(p, "as");
        directive->loops = parse_names(p);
    }
}

static DirectiveKind parse_keyword(Parser *p)
{
    Name word = parser_expect_name(p, "a directive or '}'");
    int kind = directive_kind_named(word.text);
    if (kind >= 0)
        return kind;
    Spelling spelling = {.wanted = word.text};
    for (int other = 0; other < DIRECTIVE_KINDS; other++)
        if (directive_syntax[other].keyword)
            spelling_offer(&spelling, directive_syntax[other].keyword);
    diag_error(p->job, word.loc, "unknown-directive", "'%s' is not a directive", word.text);
    diag_help(p->job, "%s",
              spelling_advice(
                  p->job, &spelling,
                  "there are tile, order, unroll, vector, blocks, threads, "
                  "space, constant outside a 'for', and streams such as 'A >> dram >> sram'"));
    job_abandon(p->job, STATUS_BAD_SPEC);
}

static Directive parse_directive(ScheduleParser *s, Name nest)
{
    Parser *p = s->parser;
    Directive directive = {.loc = p->token->loc, .nest = nest};
    if (starts_stream(p->token)) {
        parse_stream(s, &directive);
    } else if ((directive.kind = parse_keyword(p)) == DIRECTIVE_SPACE) {
        directive.space = parse_sums(s);
        if (!starts_stream(p->token) && parser_accept(p, "time"))
            directive.time = parse_sums(s);
    } else if (directive_syntax[directive.kind].has_subject) {
        parse_split(s, &directive);
    } else {
        directive.loops = parse_names(p);
    }
    directive.loc = parser_since(p, directive.loc);
    return directive;
}

// directives = "{" {directive | "constant" sizes | "for" tensor directives} "}", where a group
// holds only directives
static void parse_directives(ScheduleParser *s, Name nest, Schedule *schedule)
{
    Parser *p = s->parser;
    parser_expect(p, "{");
    while (!parser_accept(p, "}")) {
        bool is_open = !nest.text && !starts_stream(p->token);
        if (is_open && parser_accept(p, "for")) {
            parse_directives(s, parse_name(p, "a tensor's name"), schedule);
        } else if (is_open && parser_accept(p, "constant")) {
            do
                list_push(p->job, &schedule->constants, parse_name(p, "a size's name"));
            while (list_continues(p));
        } else {
            list_push(p->job, &schedule->directives, parse_directive(s, nest));
        }
    }
}

const Schedule *parse_schedule(Parser *p, int64_t (*evaluate)(const Node *node, void *data),
                               void *data)
{
    Schedule *schedule = job_make(p->job, Schedule, .loc = p->token->loc);
    parser_expect(p, "schedule");
    schedule->kernel = parser_expect_name(p, "a kernel's name");
    if (parser_accept(p, "on"))
        schedule->target = parser_expect_name(p, "a target such as 'cpu' or 'cuda'");
    schedule->loc = parser_since(p, schedule->loc);
    parse_directives(&(ScheduleParser){p, evaluate, data}, (Name){0}, schedule);
    return schedule;
}
