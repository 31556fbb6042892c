// The front end's driver: parses a file, applies overrides, and checks each declaration.

#include "lang/module.h"

#include "lang/parser.h"
#include "lang/spelling.h"
#include "lang/term.h"

static Item *find_overridden(Job *job, const Items *items, const char *define)
{
    const char *name = job_format(job, "%.*s", (int)strcspn(define, "="), define);
    if (!strchr(define, '='))
        diag_abandon(job, STATUS_BAD_ARGUMENT, "bad-define", "-D %s needs a value: -D %s=VALUE",
                     name, name);
    Spelling spelling = {.wanted = name};
    list_each (item, items) {
        if ((*item)->kind != ITEM_CONST && (*item)->kind != ITEM_TYPE)
            continue;
        if (strcmp((*item)->name.text, name) == 0)
            return *item;
        spelling_offer(&spelling, (*item)->name.text);
    }
    diag_error(job, NO_LOC, "bad-define", "-D %s: the file has no const or type named '%s'", define,
               name);
    diag_help(job, "%s",
              spelling_advice(job, &spelling, "a size is given as NAME=VALUE, with no -D"));
    job_abandon(job, STATUS_BAD_ARGUMENT);
}

// The value is a source of its own, so that a mistake in it is shown like any other.
static void override(Job *job, const Items *items, const char *define)
{
    Item *item = find_overridden(job, items, define);
    const char *value = strchr(define, '=') + 1;
    const char *source_name = job_format(job, "-D %s", item->name.text);
    Parser p = {.job = job, .token = lex(job, source_name, value, strlen(value))};
    if (item->kind == ITEM_TYPE)
        item->type = parser_expect_name(&p, "a type");
    else
        item->value = parse_expr(&p);
    if (p.token->kind != TOKEN_END)
        parser_fail(&p, "the end of the value");
}

// Every declaration of the file is visible to every other.
static void declare_file(Checker *c, const Items *items)
{
    scope_enter(c, (ScopeView){0});
    LIST(Symbol *) symbols = {0};
    list_each (it, items) {
        const Item *item = *it;
        if (item->kind == ITEM_KERNEL || item->kind == ITEM_SCHEDULE)
            continue;
        SymbolKind kind = item->kind == ITEM_CONST  ? SYMBOL_VALUE
                          : item->kind == ITEM_TYPE ? SYMBOL_TYPE
                                                    : SYMBOL_FN;
        list_push(c->job, &symbols, scope_declare(c, item->name, (Symbol){kind, .item = item}));
    }
    list_each (symbol, &symbols)
        (*symbol)->home = c->view;
    list_each (symbol, &symbols) {
        limit_begin_statement(c, (*symbol)->name.loc);
        if ((*symbol)->kind == SYMBOL_VALUE)
            scope_value(c, (*symbol)->name);
        else if ((*symbol)->kind == SYMBOL_TYPE)
            scope_type(c, (*symbol)->name);
    }
}

static int64_t evaluate_count(const Node *node, void *data)
{
    Checker *c = data;
    limit_begin_statement(c, node->loc);
    int64_t count;
    if (!expr_match_int(check_index(c, node), &count))
        check_fail(c, node->loc, "not-constant", NULL, "a schedule needs a constant here");
    return count;
}

// A file of schedules alone is for kernels that are elsewhere.
static void check_scheduled_kernel(Checker *c, const Module *module, const Map *kernels, Name name)
{
    if (module->kernels.count == 0 || map_get_bytes(kernels, name.text, strlen(name.text)))
        return;
    Spelling spelling = {.wanted = name.text};
    list_each (kernel, &module->kernels)
        spelling_offer(&spelling, (*kernel)->name);
    check_fail(c, name.loc, "unknown-kernel", spelling_advice(c->job, &spelling, NULL),
               "this file has no kernel named '%s'", name.text);
}

static void claim(Checker *c, Map *taken, Name name)
{
    const Loc *first = map_get_bytes(taken, name.text, strlen(name.text));
    if (first)
        check_duplicate(c, name, *first);
    map_put_bytes(c->job, taken, name.text, strlen(name.text),
                  job_copy(c->job, &name.loc, sizeof name.loc));
}

const Module *module_parse(Job *job, const ModuleSource *source)
{
    Parser p = {.job = job, .token = lex(job, source->name, source->text, source->text_bytes)};
    Items items = parse_file(&p);
    for (int i = 0; i < source->define_count; i++)
        override(job, &items, source->defines[i]);
    Checker c = {.job = job};
    declare_file(&c, &items);

    Module *module = job_array(job, Module, 1);
    Map names = {0};
    list_each (item, &items) {
        if ((*item)->kind != ITEM_KERNEL)
            continue;
        claim(&c, &names, (*item)->name);
        list_push(job, &module->kernels, check_kernel(&c, *item));
    }
    list_each (item, &items) {
        if ((*item)->kind != ITEM_SCHEDULE)
            continue;
        p.token = (*item)->tokens;
        const Schedule *schedule = parse_schedule(&p, evaluate_count, &c);
        check_scheduled_kernel(&c, module, &names, schedule->kernel);
        const char *target = schedule->target.text;
        const char *title = job_format(job, "schedule %s%s%s", schedule->kernel.text,
                                       target ? " on " : "", target ? target : "");
        claim(&c, &names, (Name){title, schedule->loc});
        list_push(job, &module->schedules, schedule);
    }
    return module;
}
