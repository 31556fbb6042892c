// Index expressions as sums of multiples of terms, and conditions as conjunctions.

#include "analysis/part_index.h"

const Var *index_new(Job *job, const char *name, Loc loc)
{
    return job_make(job, Var, .kind = VAR_INDEX, .name = name, .loc = loc, .type = TYPE(INDEX));
}

// total + factor * atom, where a NULL total is 0 and a NULL atom is 1.
static const Expr *append_term(Job *job, const Expr *total, const Expr *atom, int64_t factor)
{
    if (factor == 0)
        return total;
    bool subtracts = total && factor < 0 && factor != INT64_MIN;
    const Expr *term = expr_index(job, subtracts ? -factor : factor);
    if (atom)
        term = expr_binary(job, OP_MUL, term, index_simplify(job, atom));
    return total ? expr_binary(job, subtracts ? OP_SUB : OP_ADD, total, term) : term;
}

static const Expr *simplify_node(const Expr *node, void *job)
{
    if (node->kind != EXPR_OP || !type_equal(node->type, TYPE(INDEX)))
        return NULL;
    const ExprSum *sum = expr_linearize(job, node);
    if (sum->terms.count == 1 && sum->terms.items[0].atom == node)
        return NULL;
    const Expr *total = NULL;
    for (int is_negative = 0; is_negative <= 1; is_negative++)
        list_each (term, &sum->terms)
            if ((term->factor < 0) == is_negative)
                total = append_term(job, total, term->atom, term->factor);
    total = append_term(job, total, NULL, sum->constant);
    return total ? total : expr_index(job, 0);
}

const Expr *index_simplify(Job *job, const Expr *expr)
{
    return expr_rewrite(job, expr, simplify_node, job);
}

const Expr *index_substitute(Job *job, const Expr *expr, const Map *values)
{
    return index_simplify(job, expr_substitute(job, expr, values));
}

const Expr *index_replace(Job *job, const Expr *expr, const Var *var, const Expr *value)
{
    Map values = {0};
    map_put(job, &values, var, value);
    return index_substitute(job, expr, &values);
}

const Expr *index_minus(Job *job, const Expr *a, const Expr *b)
{
    return index_simplify(job, expr_binary(job, OP_SUB, a, b));
}

const Expr *index_plus(Job *job, const Expr *a, int64_t b)
{
    return index_simplify(job, expr_binary(job, OP_ADD, a, expr_index(job, b)));
}

const Expr *index_extreme(Job *job, Op op, const Expr *a, const Expr *b)
{
    int64_t gap;
    if (!a)
        return b;
    if (!expr_match_difference(job, a, b, &gap))
        return expr_binary(job, op, a, b);
    return (gap < 0) == (op == OP_MIN) ? a : b;
}

bool index_factor(Job *job, const Expr *expr, const Var *var, int64_t *factor)
{
    const ExprSum *sum = expr_linearize(job, expr);
    *factor = 0;
    list_each (term, &sum->terms) {
        if (term->atom->kind == EXPR_VAR && term->atom->var == var)
            *factor = term->factor;
        else if (term->factor && expr_uses_var(term->atom, var))
            return false;
    }
    return true;
}

const Expr *index_solve(Job *job, const Expr *expr, const Var *var)
{
    int64_t factor;
    if (!index_factor(job, expr, var, &factor) || (factor != 1 && factor != -1))
        return NULL;
    const Expr *rest = index_replace(job, expr, var, expr_index(job, 0));
    return factor == 1 ? index_minus(job, expr_index(job, 0), rest) : rest;
}

static bool note_variance(const Expr *node, void *varies)
{
    if (node->kind == EXPR_ACCESS || (node->kind == EXPR_VAR && node->var->kind == VAR_INDEX))
        *(bool *)varies = true;
    return !*(bool *)varies;
}

bool index_is_natural(const Expr *expr)
{
    int64_t number;
    return expr->kind == EXPR_VAR ? expr->var->kind == VAR_SIZE
                                  : expr_match_int(expr, &number) && number >= 0;
}

bool index_is_invariant(const Expr *expr)
{
    bool varies = false;
    expr_walk(expr, note_variance, &varies);
    return !varies;
}

bool index_split_extremum(Job *job, const Expr *expr, Op op, const Expr *sides[2])
{
    const ExprSum *sum = expr_linearize(job, expr);
    list_each (term, &sum->terms) {
        const Expr *atom = term->atom;
        if (atom->kind != EXPR_OP || (atom->op != OP_MIN && atom->op != OP_MAX) || !term->factor ||
            (atom->op == op) != (term->factor > 0) || index_is_invariant(atom))
            continue;
        for (int n = 0; n < 2; n++) {
            const Expr *change = expr_binary(job, OP_SUB, atom->args.items[n], atom);
            change = expr_binary(job, OP_MUL, expr_index(job, term->factor), change);
            sides[n] = index_simplify(job, expr_binary(job, OP_ADD, expr, change));
        }
        return true;
    }
    return false;
}

enum { RISES = 1, FALLS = 2 };

// Which ways an expression may move as `var` grows.
static int trend_of(Job *job, const Expr *expr, const Var *var)
{
    int trend = 0;
    const ExprSum *sum = expr_linearize(job, expr);
    list_each (term, &sum->terms) {
        const Expr *atom = term->atom;
        if (!term->factor || !expr_uses_var(atom, var))
            continue;
        int own = atom->kind == EXPR_VAR && atom->var == var ? RISES : RISES | FALLS;
        if (atom->kind == EXPR_OP && (atom->op == OP_MIN || atom->op == OP_MAX))
            own = trend_of(job, atom->args.items[0], var) | trend_of(job, atom->args.items[1], var);
        trend |= term->factor > 0 ? own : (own & RISES ? FALLS : 0) | (own & FALLS ? RISES : 0);
    }
    return trend;
}

// Moves each term that is an input's element to the more extreme end of its declared range.
static const Expr *without_elements(Job *job, const Expr *expr, bool is_highest)
{
    const ExprSum *sum = expr_linearize(job, expr);
    list_each (term, &sum->terms) {
        const Expr *read = term->atom->kind == EXPR_CAST ? term->atom->args.items[0] : term->atom;
        if (read->kind != EXPR_ACCESS || !read->tensor->range.begin)
            continue;
        bool takes_last = (term->factor > 0) == is_highest;
        const Expr *bound = expr_cast(
            job, SCALAR_INDEX, takes_last ? read->tensor->range.end : read->tensor->range.begin);
        const Expr *change = index_minus(job, index_plus(job, bound, -takes_last), term->atom);
        change = expr_binary(job, OP_MUL, expr_index(job, term->factor), change);
        expr = index_substitute(job, expr_binary(job, OP_ADD, expr, change), &(Map){0});
    }
    return expr;
}

// Moves each loop in turn, from the innermost, to the end of its range that is more extreme.
static const Expr *extreme_of(Job *job, const Expr *expr, const Loops *nest, bool is_highest,
                              bool takes_data)
{
    for (int n = nest->count - 1; n >= 0; n--) {
        const Loop *loop = &nest->items[n];
        expr = takes_data ? without_elements(job, expr, is_highest) : expr;
        int trend = trend_of(job, expr, loop->index);
        if (trend == (RISES | FALLS))
            return NULL;
        const Expr *at =
            (trend == RISES) == is_highest ? index_plus(job, loop->end, -1) : loop->begin;
        expr = index_replace(job, expr, loop->index, at);
    }
    expr = takes_data ? without_elements(job, expr, is_highest) : expr;
    return index_is_invariant(expr) ? expr : NULL;
}

static bool find_range(Job *job, const Expr *expr, const Loops *nest, bool takes_data, Range *range)
{
    range->begin = extreme_of(job, expr, nest, false, takes_data);
    range->end = extreme_of(job, index_plus(job, expr, 1), nest, true, takes_data);
    return range->begin && range->end;
}

bool index_range(Job *job, const Expr *expr, const Loops *nest, Range *range)
{
    return find_range(job, expr, nest, false, range);
}

bool index_range_for_any_data(Job *job, const Expr *expr, const Loops *nest, Range *range)
{
    return find_range(job, expr, nest, true, range);
}

const Expr *condition_constant(Job *job, bool truth)
{
    return expr_constant(job, SCALAR_BOOL, value_from_int(truth, SCALAR_BOOL));
}

bool condition_is_true(const Expr *condition)
{
    return condition->kind == EXPR_CONSTANT && condition->constant.i;
}

const Expr *condition_and(Job *job, const Expr *a, const Expr *b)
{
    if (condition_is_true(a) || condition_is_true(b))
        return condition_is_true(a) ? b : a;
    return expr_select(job, a, b, condition_constant(job, false));
}

const Expr *condition_or(Job *job, const Expr *a, const Expr *b)
{
    return expr_select(job, a, condition_constant(job, true), b);
}

const Expr *condition_within(Job *job, const Expr *index, Range range)
{
    return condition_and(job, expr_binary(job, OP_LE, range.begin, index),
                         expr_binary(job, OP_LT, index, range.end));
}

const Expr *condition_of_loop(Job *job, const Loop *loop)
{
    return condition_within(job, expr_var(job, loop->index), (Range){loop->begin, loop->end});
}

const Expr *condition_of_argument(Job *job, const Expr *node, int place)
{
    const Expr *test = node->args.items[0];
    if (node->kind != EXPR_SELECT || place == 0 || test->type.lanes > 1)
        return condition_constant(job, true);
    return place == 1 ? test : expr_unary(job, OP_NOT, test);
}

const Expr *condition_as_limit(Job *job, const Expr *condition)
{
    bool is_denied = condition->kind == EXPR_OP && condition->op == OP_NOT;
    const Expr *test = is_denied ? condition->args.items[0] : condition;
    if (test->kind != EXPR_OP || test->op < OP_LT || test->op > OP_GE ||
        !type_equal(test->args.items[0]->type, TYPE(INDEX)) || expr_reads_tensor(test, NULL))
        return NULL;
    bool is_below = (test->op == OP_LT || test->op == OP_LE) != is_denied;
    bool excludes_equal = (test->op == OP_LT || test->op == OP_GT) != is_denied;
    const Expr *gap = index_minus(job, test->args.items[is_below], test->args.items[!is_below]);
    return index_plus(job, gap, -excludes_equal);
}

static void collect_terms(Job *job, const Expr *condition, Exprs *terms)
{
    const Expr *otherwise = condition->kind == EXPR_SELECT ? condition->args.items[2] : NULL;
    if (otherwise && otherwise->kind == EXPR_CONSTANT && !condition_is_true(otherwise)) {
        collect_terms(job, condition->args.items[0], terms);
        collect_terms(job, condition->args.items[1], terms);
    } else if (!condition_is_true(condition)) {
        list_push(job, terms, condition);
    }
}

Exprs condition_terms(Job *job, const Expr *condition)
{
    Exprs terms = {0};
    collect_terms(job, condition, &terms);
    return terms;
}
