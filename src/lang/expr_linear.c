// Finds the constant distance between two indices, such as the ends of the view
// `4 * i .. 4 * (i + 1)`, by writing each as a sum of multiples of subexpressions.

#include "lang/expr.h"

// A sum of more terms counts as one opaque term, which keeps the work linear.
enum { MAX_TERMS = 32 };

typedef struct {
    Job *job;
    Map sums; // of the nodes met so far
} Linearizer;

static bool add_product(int64_t *total, int64_t a, int64_t b)
{
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) &&
           !__builtin_add_overflow(*total, product, total);
}

static const ExprSum *linearize(Linearizer *l, const Expr *expr);

// total += factor * expr. False if that overflows or has too many terms.
static bool accumulate(Linearizer *l, ExprSum *total, int64_t factor, const Expr *expr)
{
    const ExprSum *sum = linearize(l, expr);
    list_each (term, &sum->terms) {
        int at = 0;
        while (at < total->terms.count && !expr_equal(total->terms.items[at].atom, term->atom))
            at++;
        if (at == total->terms.count)
            list_push(l->job, &total->terms, (ExprMultiple){.atom = term->atom});
        if (at == MAX_TERMS || !add_product(&total->terms.items[at].factor, factor, term->factor))
            return false;
    }
    return add_product(&total->constant, factor, sum->constant);
}

static bool expand(Linearizer *l, const Expr *expr, ExprSum *sum)
{
    if (expr->kind == EXPR_VAR && expr->var->value)
        return accumulate(l, sum, 1, expr->var->value);
    if (expr->kind != EXPR_OP)
        return expr_match_int(expr, &sum->constant);

    const Expr *a = expr->args.items[0], *b = list_last(&expr->args);
    int64_t number;
    switch (expr->op) {
    case OP_ADD: return accumulate(l, sum, 1, a) && accumulate(l, sum, 1, b);
    case OP_SUB: return accumulate(l, sum, 1, a) && accumulate(l, sum, -1, b);
    case OP_NEG: return accumulate(l, sum, -1, a);
    case OP_MUL:
        if (expr_match_int(a, &number))
            return accumulate(l, sum, number, b);
        return expr_match_int(b, &number) && accumulate(l, sum, number, a);
    case OP_SHL:
        return expr_match_int(b, &number) && number >= 0 && number < 63 &&
               accumulate(l, sum, (int64_t)1 << number, a);
    default: return false;
    }
}

static const ExprSum *linearize(Linearizer *l, const Expr *expr)
{
    ExprSum *sum = map_get(&l->sums, expr);
    if (sum)
        return sum;
    sum = job_array(l->job, ExprSum, 1);
    if (!expand(l, expr, sum)) {
        *sum = (ExprSum){0};
        list_push(l->job, &sum->terms, (ExprMultiple){1, expr});
    }
    map_put(l->job, &l->sums, expr, sum);
    return sum;
}

const ExprSum *expr_linearize(Job *job, const Expr *expr)
{
    return linearize(&(Linearizer){.job = job}, expr);
}

bool expr_match_difference(Job *job, const Expr *a, const Expr *b, int64_t *difference)
{
    Linearizer l = {.job = job};
    ExprSum sum = {0};
    if (!accumulate(&l, &sum, 1, a) || !accumulate(&l, &sum, -1, b))
        return false;
    list_each (term, &sum.terms)
        if (term->factor)
            return false;
    *difference = sum.constant;
    return true;
}
