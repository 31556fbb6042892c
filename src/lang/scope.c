// Scopes, and what names mean: the user's own first, then the language's.

#include <math.h>

#include "lang/precedence.h"
#include "lang/spelling.h"
#include "lang/term.h"

// Most scopes are a call's or a loop's few names, for which a hash table is not worth its memory.
enum { MAX_SCANNED_SYMBOLS = 8 };

struct Scope {
    ScopeView outer;
    LIST(Symbol *) symbols;
    Map data, callables; // by name, for the symbols past MAX_SCANNED_SYMBOLS
};

static const struct {
    const char *name;
    double value;
} named_numbers[] = {
    {"inf", INFINITY}, {"INFINITY", INFINITY}, {"nan", NAN}, {"NAN", NAN},
    {"pi", M_PI},      {"M_PI", M_PI},         {"M_E", M_E},
};

ScopeView scope_enter(Checker *c, ScopeView outer)
{
    ScopeView previous = c->view;
    c->view = (ScopeView){.scope = job_make(c->job, Scope, .outer = outer)};
    return previous;
}

// `kinds` lie within SYMBOL_DATA or within SYMBOL_CALLABLE.
static Symbol *find_in(ScopeView view, const char *name, SymbolKind kinds)
{
    const Scope *scope = view.scope;
    for (int i = 0; i < view.symbol_count && i < MAX_SCANNED_SYMBOLS; i++) {
        Symbol *symbol = scope->symbols.items[i];
        if (symbol->kind & kinds && strcmp(symbol->name.text, name) == 0)
            return symbol;
    }
    const Map *rest = kinds & SYMBOL_DATA ? &scope->data : &scope->callables;
    Symbol *symbol = map_get_bytes(rest, name, strlen(name));
    return symbol && symbol->kind & kinds && symbol->position < view.symbol_count ? symbol : NULL;
}

Symbol *scope_declare(Checker *c, Name name, Symbol symbol)
{
    bool is_data = symbol.kind & SYMBOL_DATA;
    const Symbol *first = find_in(c->view, name.text, is_data ? SYMBOL_DATA : SYMBOL_CALLABLE);
    if (first)
        check_duplicate(c, name, first->name.loc);

    Scope *scope = c->view.scope;
    symbol.name = name;
    symbol.position = c->view.symbol_count++;
    Symbol *copy = job_copy(c->job, &symbol, sizeof symbol);
    list_push(c->job, &scope->symbols, copy);
    if (symbol.position >= MAX_SCANNED_SYMBOLS)
        map_put_bytes(c->job, is_data ? &scope->data : &scope->callables, name.text,
                      strlen(name.text), copy);
    return copy;
}

Symbol *scope_find(const Checker *c, const char *name, SymbolKind kinds)
{
    for (ScopeView view = c->view; view.scope; view = view.scope->outer) {
        Symbol *symbol = find_in(view, name, kinds);
        if (symbol)
            return symbol;
    }
    return NULL;
}

static void offer_builtins(Spelling *spelling, SymbolKind kinds)
{
    for (Op op = 0; kinds & SYMBOL_FN && op < OP_COUNT; op++) {
        if (op_precedence(op) == BIND_POSTFIX)
            spelling_offer(spelling, ops[op].spelling);
        if (op_reduction_name(op))
            spelling_offer(spelling, op_reduction_name(op));
    }
    for (Scalar scalar = SCALAR_BOOL; kinds & SYMBOL_TYPE && scalar < SCALAR_COUNT; scalar++)
        spelling_offer(spelling, scalars[scalar].name);
}

void scope_fail_unknown(Checker *c, Name name, SymbolKind kinds)
{
    Spelling spelling = {.wanted = name.text};
    for (ScopeView view = c->view; view.scope; view = view.scope->outer)
        for (int i = 0; i < view.symbol_count; i++)
            if (view.scope->symbols.items[i]->kind & kinds)
                spelling_offer(&spelling, view.scope->symbols.items[i]->name.text);
    offer_builtins(&spelling, kinds);

    const char *what = "name", *help = "a value is a parameter, a size in an input's shape, a "
                                       "loop's index, a 'const', or a 'let' written before its use";
    if (kinds == SYMBOL_TYPE) {
        what = "type";
        help = "the types are bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 and c128, and "
               "vectors of 2, 4, 8 or 16 lanes such as f32x4";
    } else if (kinds & SYMBOL_FN) {
        what = "function";
        help = scope_find(c, name.text, SYMBOL_TENSOR) ? "a tensor's subscripts go in [ ]"
                                                       : "define it with 'fn'";
    }
    check_fail(c, name.loc, job_format(c->job, "unknown-%s", what),
               spelling_advice(c->job, &spelling, help), "unknown %s '%s'", what, name.text);
}

// An integer constant is the same number wherever it is used, unlike a literal quotient.
static Term *compute_constant(Checker *c, const Item *item)
{
    Term *value = check_annotated(c, check_expr(c, item->value), item->type);
    if (value->kind != TERM_NUMBER)
        return value;
    Literal number = value->number;
    if (number.is_float || number.is_huge)
        return term_number(c, number, value->loc);
    if (number.integer == 0 && number.real != 0 && isfinite(number.real) && check_may_warn(c))
        diag_warning(c->job, value->loc, "integer-division",
                     "'%s' is 0, since a constant divides integers as integers; write 1.0 / 3 for "
                     "a fraction",
                     item->name.text);
    number.real = (double)number.integer;
    return term_number(c, number, value->loc);
}

// Declarations at file level may come in any order, so each is computed when it is first needed.
static void resolve(Checker *c, Symbol *symbol, Loc use)
{
    if (symbol->is_active)
        check_fail(c, use, "recursive-definition", NULL, "'%s' is defined in terms of itself",
                   symbol->name.text);
    ScopeView view = c->view;
    c->view = symbol->home;
    symbol->is_active = true;
    limit_enter(c, use);
    if (symbol->kind == SYMBOL_TYPE)
        symbol->type = scope_type(c, symbol->item->type);
    else
        symbol->value = compute_constant(c, symbol->item);
    limit_leave(c);
    symbol->is_active = false;
    c->view = view;
}

static Term *builtin_value(Checker *c, Name name)
{
    bool is_true = strcmp(name.text, "true") == 0;
    if (is_true || strcmp(name.text, "false") == 0)
        return term_truth(c, is_true, name.loc);
    for (size_t i = 0; i < COUNT_OF(named_numbers); i++)
        if (strcmp(name.text, named_numbers[i].name) == 0)
            return term_number(c, (Literal){.real = named_numbers[i].value, .is_float = true},
                               name.loc);
    scope_fail_unknown(c, name, SYMBOL_DATA);
}

Term *scope_value(Checker *c, Name name)
{
    Symbol *symbol = scope_find(c, name.text, SYMBOL_VALUE);
    if (!symbol)
        return builtin_value(c, name);
    if (!symbol->value)
        resolve(c, symbol, name.loc);
    return term_at(c, symbol->value, name.loc);
}

// type = scalar ["x" ("2" | "4" | "8" | "16")]. Void for any other name.
static Type builtin_type(const char *name)
{
    for (Scalar scalar = SCALAR_BOOL; scalar < SCALAR_COUNT; scalar++) {
        if (strncmp(name, scalars[scalar].name, strlen(scalars[scalar].name)) != 0)
            continue;
        for (int lanes = 1; lanes <= MAX_LANES; lanes *= 2)
            if (strcmp(name, type_name(type_of(scalar, lanes)).text) == 0)
                return type_of(scalar, lanes);
    }
    return TYPE(VOID);
}

bool scope_has_type(const Checker *c, const char *name)
{
    return scope_find(c, name, SYMBOL_TYPE) || builtin_type(name).scalar != SCALAR_VOID;
}

Type scope_type(Checker *c, Name name)
{
    Symbol *symbol = scope_find(c, name.text, SYMBOL_TYPE);
    if (symbol && symbol->type.scalar == SCALAR_VOID)
        resolve(c, symbol, name.loc);
    Type type = symbol ? symbol->type : builtin_type(name.text);
    if (type.scalar == SCALAR_VOID)
        scope_fail_unknown(c, name, SYMBOL_TYPE);
    return type;
}
