// Interval arithmetic over a kernel's integer expressions.

#include "analysis/overflow.h"

#include <math.h>

#include "analysis/form.h"

// Exact for every 64-bit integer, and too wide for a product of two to overflow.
typedef struct {
    long double low, high;
} Interval;

typedef struct {
    Job *job;
    OverflowBounds bounds;
    Map intervals; // each Expr and index to its Interval
    Exprs risky;
} Finder;

static Interval interval_of(Finder *f, const Expr *expr);

static Interval whole_type(Scalar scalar)
{
    if (!scalar_is_integer(scalar))
        return (Interval){0, 1}; // of use only for bool
    return (Interval){scalar_begin(scalar), scalar_end(scalar) - 1};
}

static Interval hull(Interval a, Interval b)
{
    return (Interval){fminl(a.low, b.low), fmaxl(a.high, b.high)};
}

static Interval clamp(Interval a, Interval limits)
{
    return (Interval){fminl(fmaxl(a.low, limits.low), limits.high),
                      fmaxl(fminl(a.high, limits.high), limits.low)};
}

static bool contains(Interval outer, Interval inner)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

static Interval negate(Interval a)
{
    return (Interval){-a.high, -a.low};
}

static Interval multiply(Interval a, Interval b)
{
    long double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    Interval result = {corners[0], corners[0]};
    for (size_t i = 1; i < COUNT_OF(corners); i++)
        result = hull(result, (Interval){corners[i], corners[i]});
    return result;
}

static Interval divide(Interval a, Interval b)
{
    Interval toward_zero = hull(a, (Interval){0, 0});
    if (b.low >= 1)
        return (Interval){floorl(toward_zero.low / b.low), floorl(toward_zero.high / b.low)};
    return b.low >= 0 ? toward_zero : hull(toward_zero, negate(a));
}

static Interval operate(Op op, Scalar scalar, Interval a, Interval b)
{
    Interval zero = {0, 0};
    switch (op) {
    case OP_ADD: return (Interval){a.low + b.low, a.high + b.high};
    case OP_SUB: return (Interval){a.low - b.high, a.high - b.low};
    case OP_MUL: return multiply(a, b);
    case OP_DIV: return divide(a, b);
    case OP_MOD: return hull(b, zero);
    case OP_NEG: return negate(a);
    case OP_ABS: return (Interval){0, fmaxl(a.high, -a.low)};
    case OP_MIN: return (Interval){fminl(a.low, b.low), fminl(a.high, b.high)};
    case OP_MAX: return (Interval){fmaxl(a.low, b.low), fmaxl(a.high, b.high)};
    case OP_SHL:
        return multiply(a, (Interval){0, ldexpl(1, (int)clamp(b, (Interval){0, 63}).high)});
    case OP_SHR: return hull(a, zero);
    case OP_AND:
        if (a.low >= 0 || b.low >= 0)
            return (Interval){0, fminl(a.low < 0 ? b.high : a.high, b.low < 0 ? a.high : b.high)};
        // fallthrough
    case OP_OR:
    case OP_XOR:
    case OP_COMPLEMENT: {
        long double reach = fmaxl(fmaxl(a.high, -a.low), fmaxl(b.high, -b.low)) * 2 + 1;
        bool is_natural = a.low >= 0 && b.low >= 0 && op != OP_COMPLEMENT;
        return clamp((Interval){is_natural ? 0 : -reach, reach}, whole_type(scalar));
    }
    default: return whole_type(scalar);
    }
}

static Interval between(Finder *f, const Expr *begin, const Expr *end)
{
    long double low = interval_of(f, begin).low;
    return (Interval){low, fmaxl(low, interval_of(f, end).high - 1)};
}

static Interval declared(Finder *f, Scalar scalar, Range range)
{
    Interval type = whole_type(scalar);
    return range.begin && scalar_is_integer(scalar)
               ? clamp(between(f, range.begin, range.end), type)
               : type;
}

static Interval exactly(Scalar scalar, Value value)
{
    long double number = scalars[scalar].class == CLASS_UNSIGNED ? (long double)value.u : value.i;
    return scalar_is_integer(scalar) ? (Interval){number, number} : whole_type(scalar);
}

static Interval of_var(Finder *f, const Var *var)
{
    if (var->kind == VAR_LET)
        return interval_of(f, var->value);
    if (var->kind == VAR_INDEX)
        return *(const Interval *)map_get(&f->intervals, var);
    const Value *value = f->bounds.values ? map_get(f->bounds.values, var) : NULL;
    if (value)
        return exactly(var->type.scalar, *value);
    const int *bits = f->bounds.bits ? map_get(f->bounds.bits, var) : NULL;
    Interval small = {0, bits ? ldexpl(1, *bits) - 1 : f->bounds.max_size};
    if (var->kind == VAR_SIZE)
        return small;
    Interval any = declared(f, var->type.scalar, var->range);
    if (bits)
        return clamp(hull(small, negate(small)), any);
    return f->bounds.are_scalars_small ? clamp(small, any) : any;
}

static void enter(Finder *f, const Loop *loop)
{
    Interval range = between(f, loop->begin, loop->end);
    map_put(f->job, &f->intervals, loop->index, job_copy(f->job, &range, sizeof range));
}

static Interval of_reduction(Finder *f, const Expr *expr, Interval body)
{
    if (expr->op != OP_ADD) // an empty one gives an extreme, and a product grows at once
        return expr->op == OP_MUL ? (Interval){-0x1p100L, 0x1p100L} : whole_type(expr->type.scalar);
    list_each (loop, &expr->loops) {
        Interval range = *(const Interval *)map_get(&f->intervals, loop->index);
        body = multiply(body, (Interval){0, range.high - range.low + 1});
    }
    return body;
}

// As if nothing wrapped.
static Interval compute(Finder *f, const Expr *expr)
{
    Scalar scalar = expr->type.scalar;
    list_each (loop, &expr->loops)
        enter(f, loop);
    Interval first = {0}, last = {0}, all = {0};
    for (int i = 0; i < expr->args.count; i++) {
        last = interval_of(f, expr->args.items[i]);
        first = i ? first : last;
        all = i > (expr->kind == EXPR_SELECT) ? hull(all, last) : last;
    }

    switch (expr->kind) {
    case EXPR_CONSTANT: return exactly(scalar, expr->constant);
    case EXPR_VAR: return of_var(f, expr->var);
    case EXPR_ACCESS: return declared(f, scalar, expr->tensor->range);
    case EXPR_OP: return operate(expr->op, scalar, first, last);
    case EXPR_REDUCE: return of_reduction(f, expr, first);
    case EXPR_LANE: return first;
    case EXPR_CAST: {
        Scalar from = expr->args.items[0]->type.scalar;
        return scalar_is_integer(from) || from == SCALAR_BOOL ? first : whole_type(scalar);
    }
    default: return all;
    }
}

// Data can bring any 64-bit index, which an operation that cannot enlarge it may pass on.
static bool overflows(const Expr *expr, Interval result, Interval safe)
{
    if (expr->type.scalar != SCALAR_INDEX || (expr->kind != EXPR_OP && expr->kind != EXPR_REDUCE))
        return false;
    Op op = expr->op;
    bool can_grow = op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_SHL;
    return !contains(can_grow ? safe : whole_type(SCALAR_INDEX), result);
}

static Interval interval_of(Finder *f, const Expr *expr)
{
    const Interval *known = map_get(&f->intervals, expr);
    if (known)
        return *known;
    Interval result = compute(f, expr), type = whole_type(expr->type.scalar);
    Interval safe = {-ldexpl(1, INDEX_BITS), ldexpl(1, INDEX_BITS)};
    if (overflows(expr, result, safe)) {
        list_push(f->job, &f->risky, expr);
        result = clamp(result, safe); // or the kernel does not run
    } else if (!scalar_is_integer(expr->type.scalar) || !contains(type, result)) {
        result = type;
    }
    map_put(f->job, &f->intervals, expr, job_copy(f->job, &result, sizeof result));
    return result;
}

static void visit_body(Finder *f, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (stmt->kind == STMT_FOR) {
            enter(f, &stmt->loop);
            visit_body(f, &stmt->body);
            continue;
        }
        const Expr *parts[] = {stmt->kind == STMT_LET ? stmt->var->value : stmt->value,
                               stmt->condition, stmt->target};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (parts[i])
                interval_of(f, parts[i]);
    }
}

Exprs overflow_find(Job *job, const Kernel *kernel, OverflowBounds bounds)
{
    Finder finder = {.job = job, .bounds = bounds};
    visit_body(&finder, &kernel->body);
    return finder.risky;
}
