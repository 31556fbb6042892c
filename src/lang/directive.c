// The words of the schedule language, and the printing of schedules.

#include <inttypes.h>

#include "lang/directive_syntax.h"
#include "lang/lexer.h"

const DirectiveSyntax directive_syntax[DIRECTIVE_KINDS] = {
    [DIRECTIVE_TILE] = {"tile", true},      [DIRECTIVE_ORDER] = {"order", false},
    [DIRECTIVE_UNROLL] = {"unroll", false}, [DIRECTIVE_VECTOR] = {"vector", false},
    [DIRECTIVE_BLOCKS] = {"blocks", false}, [DIRECTIVE_THREADS] = {"threads", false},
    [DIRECTIVE_SPACE] = {"space", false},
};

const char *const stage_keywords[STAGE_KINDS] = {
    [STAGE_DRAM] = "dram",
    [STAGE_SRAM] = "sram",
    [STAGE_REG] = "reg",
    [STAGE_FIFO] = "fifo",
};

int directive_kind_named(const char *word)
{
    for (int kind = 0; kind < DIRECTIVE_KINDS; kind++)
        if (directive_syntax[kind].keyword && strcmp(word, directive_syntax[kind].keyword) == 0)
            return kind;
    return -1;
}

int stage_kind_named(const char *word)
{
    for (int kind = 0; kind < STAGE_KINDS; kind++)
        if (strcmp(word, stage_keywords[kind]) == 0)
            return kind;
    return -1;
}

// Quotes a name that could be read as anything else.
static void print_name(Text *out, const char *before, Name name)
{
    bool is_plain = lex_is_name(name.text) && directive_kind_named(name.text) < 0 &&
                    stage_kind_named(name.text) < 0 && strcmp(name.text, "time") != 0 &&
                    strcmp(name.text, "for") != 0;
    text_printf(out, is_plain ? "%s%s" : "%s\"%s\"", before, name.text);
}

static void print_names(Text *out, const char *before, const Names *names)
{
    list_each (name, names)
        print_name(out, name == names->items ? before : ", ", *name);
}

static void print_sum(Text *out, const LoopSum *sum)
{
    list_each (term, sum) {
        bool is_negative = term->factor < 0;
        if (term == sum->items)
            text_printf(out, "%s", is_negative ? "-" : "");
        else
            text_printf(out, " %c ", is_negative ? '-' : '+');
        uint64_t magnitude = is_negative ? -(uint64_t)term->factor : (uint64_t)term->factor;
        if (magnitude != 1)
            text_printf(out, "%" PRIu64 " * ", magnitude);
        print_name(out, "", term->loop);
    }
}

static void print_sums(Text *out, const char *before, const LoopSums *sums)
{
    list_each (sum, sums) {
        text_printf(out, "%s", sum == sums->items ? before : ", ");
        print_sum(out, sum);
    }
}

static void print_stage(Text *out, const Stage *stage)
{
    text_printf(out, "%s", stage_keywords[stage->kind]);
    if (stage->kind == STAGE_FIFO)
        text_printf(out, "(%" PRId64 ")", stage->depth);
    list_each (capacity, &stage->capacities)
        text_printf(out, "%s%" PRId64 "%s", capacity == stage->capacities.items ? "(" : ", ",
                    *capacity, capacity == &list_last(&stage->capacities) ? ")" : "");
    if (stage->scope.text) {
        print_name(out, ".scope(", stage->scope);
        text_printf(out, ")");
    }
    if (stage->out.count) {
        print_names(out, ".out(", &stage->out);
        text_printf(out, ")");
    }
}

static void print_stream(Text *out, const Directive *stream)
{
    bool is_read = stream->kind == DIRECTIVE_READ;
    if (is_read)
        print_name(out, "", stream->subject);
    list_each (stage, &stream->stages) {
        text_printf(out, "%s", is_read ? " >> " : "");
        print_stage(out, stage);
        text_printf(out, "%s", is_read ? "" : " >> ");
    }
    if (!is_read)
        print_name(out, "", stream->subject);
}

static void print_directive(Text *out, const Directive *directive)
{
    const DirectiveSyntax *syntax = &directive_syntax[directive->kind];
    if (!syntax->keyword) {
        print_stream(out, directive);
        return;
    }
    text_printf(out, "%s", syntax->keyword);
    if (syntax->has_subject)
        print_name(out, " ", directive->subject);
    list_each (factor, &directive->factors)
        text_printf(out, "%s%" PRId64, factor == directive->factors.items ? " by " : ", ", *factor);
    print_names(out, syntax->has_subject ? " as " : " ", &directive->loops);
    print_sums(out, " ", &directive->space);
    print_sums(out, " time ", &directive->time);
}

static bool share_nest(const Directive *a, const Directive *b)
{
    return a->nest.text && b->nest.text && strcmp(a->nest.text, b->nest.text) == 0;
}

void schedule_print(Text *out, const Schedule *schedule)
{
    text_printf(out, "schedule %s", schedule->kernel.text);
    if (schedule->target.text)
        text_printf(out, " on %s", schedule->target.text);
    text_printf(out, " {\n");
    print_names(out, "    constant ", &schedule->constants);
    text_printf(out, "%s", schedule->constants.count ? "\n" : "");
    const Directives *directives = &schedule->directives;
    list_each (directive, directives) {
        bool is_nested = directive->nest.text;
        if (is_nested &&
            (directive == directives->items || !share_nest(directive - 1, directive))) {
            print_name(out, "    for ", directive->nest);
            text_printf(out, " {\n");
        }
        text_printf(out, "%*s", is_nested ? 8 : 4, "");
        print_directive(out, directive);
        text_printf(out, "\n");
        if (is_nested &&
            (directive == &list_last(directives) || !share_nest(directive, directive + 1)))
            text_printf(out, "    }\n");
    }
    text_printf(out, "}\n");
}
