// Interval arithmetic on expressions. An operation's extremes are at its operands' corners.

#include "analysis/interval.h"

#include "analysis/part_index.h"

typedef struct {
    Job *job;
    const Stmts *fors;
    Map known; // Expr to Interval
} Bounder;

static Interval bound(Bounder *b, const Expr *expr);

Interval interval_hull(Job *job, Interval a, Interval b)
{
    if (!a.low || !b.low)
        return (Interval){0};
    return (Interval){expr_binary(job, OP_MIN, a.low, b.low),
                      expr_binary(job, OP_MAX, a.high, b.high)};
}

static Interval point(const Expr *value)
{
    return (Interval){value, value};
}

static Interval corners(Job *job, Op op, Interval x, Interval y)
{
    Interval all = point(expr_binary(job, op, x.low, y.low));
    all = interval_hull(job, all, point(expr_binary(job, op, x.low, y.high)));
    all = interval_hull(job, all, point(expr_binary(job, op, x.high, y.low)));
    return interval_hull(job, all, point(expr_binary(job, op, x.high, y.high)));
}

static Interval mirrored(Job *job, Interval x)
{
    Interval negated = {expr_unary(job, OP_NEG, x.high), expr_unary(job, OP_NEG, x.low)};
    return interval_hull(job, x, negated);
}

// A bitwise result has no more bits than its operands, so it is within twice their magnitude.
static Interval bound_bits(Job *job, Interval x, Interval y)
{
    Interval both = mirrored(job, interval_hull(job, x, y));
    return corners(job, OP_MUL, both, point(expr_index(job, 2)));
}

static Interval bound_operation(Bounder *b, const Expr *expr)
{
    Job *job = b->job;
    Interval x = bound(b, expr->args.items[0]);
    Interval y = expr->args.count > 1 ? bound(b, expr->args.items[1]) : x;
    Interval zero = point(expr_index(job, 0));
    if (expr->op == OP_MOD)
        return interval_hull(job, y, zero);
    if (!x.low || !y.low)
        return (Interval){0};
    switch (expr->op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
    case OP_SHL:
    case OP_SHR: return corners(job, expr->op, x, y);
    case OP_DIV:
        if (y.low == y.high)
            return corners(job, OP_DIV, x, y);
        return mirrored(job, x);
    case OP_NEG:
    case OP_ABS: return mirrored(job, x);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return bound_bits(job, x, y);
    default: return (Interval){0};
    }
}

static Interval bound_range(Bounder *b, const Expr *begin, const Expr *end)
{
    Interval first = bound(b, begin), last = bound(b, end);
    if (!first.low || !last.low)
        return (Interval){0};
    return (Interval){first.low, index_plus(b->job, last.high, -1)};
}

static Interval bound_var(Bounder *b, const Var *var)
{
    list_each (it, b->fors)
        if ((*it)->loop.index == var)
            return bound_range(b, (*it)->loop.begin, (*it)->loop.end);
    return var->value ? bound(b, var->value) : (Interval){0};
}

static Interval bound_anew(Bounder *b, const Expr *expr)
{
    if (!scalar_is_integer(expr->type.scalar) || expr->type.lanes > 1)
        return (Interval){0};
    if (index_is_invariant(expr))
        return point(expr_cast(b->job, SCALAR_INDEX, expr_substitute(b->job, expr, &(Map){0})));
    // Data may wrap, so only an index's arithmetic is followed.
    bool is_index = expr->type.scalar == SCALAR_INDEX;
    const Expr *const *args = expr->args.items;
    switch (expr->kind) {
    case EXPR_VAR: return bound_var(b, expr->var);
    case EXPR_ACCESS:
        if (!expr->tensor->range.begin)
            return (Interval){0};
        return bound_range(b, expr->tensor->range.begin, expr->tensor->range.end);
    case EXPR_SELECT: return interval_hull(b->job, bound(b, args[1]), bound(b, args[2]));
    case EXPR_CAST: return is_index ? bound(b, args[0]) : (Interval){0};
    case EXPR_OP: return is_index ? bound_operation(b, expr) : (Interval){0};
    default: return (Interval){0};
    }
}

static Interval bound(Bounder *b, const Expr *expr)
{
    if (!map_get(&b->known, expr)) {
        Interval found = bound_anew(b, expr);
        map_put(b->job, &b->known, expr, job_copy(b->job, &found, sizeof found));
    }
    return *(const Interval *)map_get(&b->known, expr);
}

Interval interval_of(Job *job, const Expr *expr, const Stmts *fors)
{
    return bound(&(Bounder){.job = job, .fors = fors}, expr);
}
