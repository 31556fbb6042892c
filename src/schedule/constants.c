// Finds the sizes of short loops and short rows that a call goes through many times.

#include "schedule/constants.h"

#include <math.h>

#include "lang/expr.h"
#include "lang/spelling.h"

enum {
    MAX_VALUE = 8,
    MAX_STRIDE = 4,       // of rows that no short loop runs along
    MIN_POINTS = 1 << 16, // fewer would not repay a compilation
    MAX_REUSE = 64,       // of a tensor's elements, if the length of its rows is to matter
    GUESSED_TRIPS = 16,
};

typedef struct {
    Job *job;
    const Map *sizes; // NULL to take every loop
    Map found;        // of Vars
    double points;    // of the loops that are open
    double most_points;
    bool calls_function;
    bool has_long_loop; // inside the innermost of those
} Search;

static bool note_var(const Expr *node, void *data)
{
    Search *s = data;
    if (node->kind == EXPR_VAR)
        map_put(s->job, &s->found, node->var, node->var);
    return node->kind != EXPR_ACCESS;
}

static bool note_large(const Expr *node, void *data)
{
    Search *s = data;
    const Value *value = node->kind == EXPR_VAR ? map_get(s->sizes, node->var) : NULL;
    s->has_long_loop |= value && (value->i < 0 || value->i > MAX_VALUE);
    return true;
}

// Returns whether it is short, and so are the sizes that it is made of.
static bool note_length(Search *s, const Expr *length)
{
    Search own = {.sizes = s->sizes};
    Value value = {.i = 1};
    if (s->sizes) {
        expr_walk(length, note_large, &own);
        if (own.has_long_loop || !expr_evaluate(length, s->sizes, &value))
            return false;
    }
    bool is_short = value.i > 0 && value.i <= MAX_VALUE;
    if (is_short)
        expr_walk(length, note_var, s);
    return is_short;
}

static double evaluate_or(const Search *s, const Expr *length, double guess)
{
    Value value;
    return s->sizes && expr_evaluate(length, s->sizes, &value) ? (double)value.i : guess;
}

static void search_statements(Search *s, const Stmts *statements);
static bool search_node(const Expr *node, void *data);

// Around either statements or a term. Only short loops with nothing long inside them count.
static void search_loops(Search *s, const Loop *loops, int count, const Stmts *body,
                         const Expr *term)
{
    if (count == 0) {
        s->most_points = fmax(s->most_points, s->points);
        body ? search_statements(s, body) : expr_walk(term, search_node, s);
        return;
    }
    const Expr *trips = expr_binary(s->job, OP_SUB, loops->end, loops->begin);
    Search outer = *s;
    s->points *= evaluate_or(s, trips, GUESSED_TRIPS);
    s->has_long_loop = false;
    search_loops(s, loops + 1, count - 1, body, term);
    bool counts = !s->sizes || (!s->has_long_loop && s->points >= MIN_POINTS);
    s->has_long_loop = !(counts && note_length(s, trips)) || outer.has_long_loop;
    s->points = outer.points;
}

static bool search_node(const Expr *node, void *data)
{
    if (node->kind == EXPR_REDUCE)
        search_loops(data, node->loops.items, node->loops.count, NULL, node->args.items[0]);
    return node->kind != EXPR_REDUCE && node->kind != EXPR_VAR; // a let has its own statement
}

static void search_statements(Search *s, const Stmts *statements)
{
    list_each (it, statements) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            search_loops(s, &stmt->loop, 1, &stmt->body, NULL);
            continue;
        }
        const Expr *value = stmt->kind == STMT_LET ? stmt->var->value : stmt->value;
        s->calls_function |= expr_calls_function(value);
        expr_walk(value, search_node, s);
    }
}

// In the order of the kernel's sizes and then of its scalars.
static Vars list_found(Job *job, const Map *found, const Kernel *kernel)
{
    Vars vars = {0};
    list_each (size, &kernel->sizes)
        if (map_get(found, *size))
            list_push(job, &vars, *size);
    list_each (it, &kernel->parameters)
        if (it->scalar && scalar_is_integer(it->scalar->type.scalar) && map_get(found, it->scalar))
            list_push(job, &vars, it->scalar);
    return vars;
}

Vars constants_resolve(Job *job, const Kernel *kernel, const Names *names)
{
    if (!names->count)
        return (Vars){0};
    Search s = {.job = job};
    search_statements(&s, &kernel->body);
    list_each (it, &kernel->parameters)
        for (int d = 0; it->tensor && d < it->tensor->rank; d++)
            note_length(&s, it->tensor->shape[d]);
    list_each (size, &kernel->sizes)
        map_put(job, &s.found, *size, *size);
    Vars allowed = list_found(job, &s.found, kernel);
    Map named = {0};
    list_each (name, names) {
        const Var *var = NULL;
        Spelling spelling = {.wanted = name->text};
        list_each (it, &allowed) {
            spelling_offer(&spelling, (*it)->name);
            var = strcmp((*it)->name, name->text) == 0 ? *it : var;
        }
        if (!var) {
            diag_error(job, name->loc, "unknown-size", "'%s' is not a size of '%s'", name->text,
                       kernel->name);
            diag_help(job, "%s",
                      spelling_advice(job, &spelling,
                                      "name a size, or a scalar in a loop's bounds or a shape"));
            job_abandon(job, STATUS_BAD_SPEC);
        }
        map_put(job, &named, var, var);
    }
    return list_found(job, &named, kernel);
}

bool constants_suit(const Plan *plan, const Setting *setting)
{
    list_each (it, &plan->kernel->parameters) {
        const Value *value = it->scalar ? map_get(&plan->constants, it->scalar) : NULL;
        if (value && (value->i < 0 || value->i > MAX_VALUE))
            return false;
    }
    return !plan->constants.entries || !setting->keeps_sizes;
}

// The length of its rows is the stride between them.
static void search_tensor(Search *s, const Tensor *tensor, const Setting *setting, double least)
{
    if (tensor->rank && setting_count_elements(setting, tensor) >= least &&
        setting_layout(setting, tensor).is_dense &&
        evaluate_or(s, tensor->shape[tensor->rank - 1], 0) <= MAX_STRIDE)
        note_length(s, tensor->shape[tensor->rank - 1]);
}

// The other mappings have tiles of their own for short loops.
static bool runs_plainly(const PartPlan *part)
{
    return !part->mapping_plan || part->mapping == MAPPING_sweep || part->mapping == MAPPING_scan;
}

Vars constants_choose(Job *job, const Plan *plan, const Setting *setting)
{
    Search s = {.job = job, .sizes = &setting->sizes, .points = 1};
    list_each (part, &plan->parts) {
        bool is_plain = runs_plainly(part);
        if (!is_plain && part->mapping != MAPPING_tiles)
            continue;
        Search apart = {.job = job, .sizes = s.sizes, .points = 1}, *own = is_plain ? &s : &apart;
        own->most_points = 0;
        search_statements(own, &part->part.kernel->body);
        list_each (it, &part->part.kernel->parameters)
            if (it->tensor)
                search_tensor(&s, it->tensor, setting,
                              fmax(MIN_POINTS, own->most_points / MAX_REUSE));
    }
    // GCC vectorises across rows of an unknown length, but not of a known 5, 6 or 7.
    Vars found = list_found(job, &s.found, plan->kernel), chosen = {0};
    list_each (it, &found) {
        int64_t value = ((const Value *)map_get(s.sizes, *it))->i;
        if (!setting->target->has_simd_loops || !s.calls_function || value <= 4 || value == 8)
            list_push(job, &chosen, *it);
    }
    return chosen;
}

bool constants_keep_mappings(const Plan *with, const Plan *without)
{
    bool holds = with->parts.count == without->parts.count;
    for (int p = 0; holds && p < with->parts.count; p++) {
        const PartPlan *own = &with->parts.items[p], *old = &without->parts.items[p];
        holds = runs_plainly(own) || (old->mapping_plan && own->mapping == old->mapping);
    }
    return holds;
}
