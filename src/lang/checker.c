// How the checker fails and warns.

#include "lang/checker.h"

enum { MAX_WARNINGS = 10 };

static _Noreturn void fail(Checker *c, Loc loc, const char *name, const char *help,
                           const Text *message)
{
    diag_error(c->job, loc, name, "%s", text_string(message));
    const Inlining *outermost = c->inlining;
    while (outermost && outermost->outer)
        outermost = outermost->outer;
    if (outermost)
        diag_note(c->job, outermost->call->loc, "in this call of '%s'", outermost->fn->name.text);
    if (help)
        diag_help(c->job, "%s", help);
    job_abandon(c->job, STATUS_BAD_SPEC);
}

#define FAIL()                                                                                     \
    do {                                                                                           \
        Text message = text_new(c->job);                                                           \
        va_list args;                                                                              \
        va_start(args, format);                                                                    \
        text_vprintf(&message, format, args);                                                      \
        va_end(args);                                                                              \
        fail(c, loc, name, help, &message);                                                        \
    } while (0)

void check_fail(Checker *c, Loc loc, const char *name, const char *help, const char *format, ...)
{
    FAIL();
}

void check_mismatch(Checker *c, Loc loc, const char *name, const char *help, const char *format,
                    ...)
{
    if (!c->is_guessing)
        FAIL();
    c->has_misguessed = true;
    job_abandon(c->job, STATUS_BAD_SPEC);
}

void check_duplicate(Checker *c, Name name, Loc first)
{
    diag_error(c->job, name.loc, "duplicate-name", "'%s' is already defined", name.text);
    diag_note(c->job, first, "it is defined here");
    diag_help(c->job, "give one of them another name");
    job_abandon(c->job, STATUS_BAD_SPEC);
}

bool check_may_warn(Checker *c)
{
    return !c->is_guessing && c->warning_count++ < MAX_WARNINGS;
}
