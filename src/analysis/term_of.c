// The meaning of each kind of expression, as a term.

#include "analysis/term.h"

#include <math.h>

// A mask with more runs of ones than this is not worth a division for each.
enum { MAX_MASK_RUNS = 4 };

static Term *wrap(Terms *terms, Type type, Term *a)
{
    if (type.scalar == SCALAR_INDEX) // overflow.c sees to it that these do not wrap
        return a;
    return term_intern(terms, (TermHead){.kind = TERM_WRAP, .type = type, .arg_count = 1}, &a);
}

static Term *convert_integer(Terms *terms, Scalar to, Scalar from, Term *a)
{
    if (scalar_begin(to) <= scalar_begin(from) && scalar_end(from) <= scalar_end(to))
        return a;
    return wrap(terms, type_of(to == SCALAR_INDEX ? SCALAR_I64 : to, 1), a);
}

// x & 0b0110  =>  (x / 2) % 4 * 2
static Term *mask(Terms *terms, Term *a, Wide bits)
{
    if (bits < 0) {
        Term *cleared = mask(terms, a, ~bits);
        return cleared ? term_subtract(terms, a, cleared) : NULL;
    }
    Term *sum = term_multiply(terms, term_number(terms, 0), a);
    for (int runs = 0; bits; runs++) {
        if (runs == MAX_MASK_RUNS)
            return NULL;
        Wide low = bits & -bits, run = bits & ~(bits + low);
        Term *unit = term_number(terms, low), *span = term_number(terms, run / low + 1);
        Term *field = term_make(terms, TERM_MOD, term_make(terms, TERM_DIV, a, unit), span);
        sum = term_add(terms, sum, term_multiply(terms, field, unit));
        bits -= run;
    }
    return sum;
}

static Term *bit_and(Terms *terms, Term *a, Term *b)
{
    Term *masked = term_is(b, TERM_CONSTANT)   ? mask(terms, a, b->head.number)
                   : term_is(a, TERM_CONSTANT) ? mask(terms, b, a->head.number)
                                               : NULL;
    return masked ? masked : term_make(terms, TERM_BIT_AND, a, b);
}

static Term *shift(Terms *terms, Op op, Type type, Term *a, Term *count)
{
    int width = 8 * scalars[type.scalar].bytes;
    Wide number = count->head.number;
    bool is_fixed = term_is(count, TERM_CONSTANT) && 0 <= number && number < width;
    Term *power = is_fixed ? term_number(terms, (Wide)1 << number)
                           : term_make(terms, TERM_POWER, count, NULL);
    Term *shifted = op == OP_SHL ? wrap(terms, type, term_multiply(terms, a, power))
                                 : term_make(terms, TERM_DIV, a, power);
    if (is_fixed)
        return shifted;

    Term *zero = term_number(terms, 0);
    Term *sign = term_select(terms, term_less(terms, a, zero), term_number(terms, -1), zero);
    return term_select(terms, term_within(terms, zero, count, term_number(terms, width)), shifted,
                       op == OP_SHL ? zero : sign);
}

// Each of the three functions below returns NULL for an operation that it has no meaning for.

static Term *integer_op(Terms *terms, Op op, Type type, Term *a, Term *b)
{
    Term *zero = term_number(terms, 0);
    switch (op) {
    case OP_ADD: return wrap(terms, type, term_add(terms, a, b));
    case OP_SUB: return wrap(terms, type, term_subtract(terms, a, b));
    case OP_MUL: return wrap(terms, type, term_multiply(terms, a, b));
    case OP_DIV: {
        Term *quotient = term_make(terms, TERM_DIV, a, b);
        bool is_by_positive = term_is(b, TERM_CONSTANT) && b->head.number > 0;
        return is_by_positive ? quotient : wrap(terms, type, quotient);
    }
    case OP_MOD: return term_make(terms, TERM_MOD, a, b);
    case OP_MIN: return term_make(terms, TERM_MIN, a, b);
    case OP_MAX: return term_make(terms, TERM_MAX, a, b);
    case OP_NEG: return wrap(terms, type, term_subtract(terms, zero, a));
    case OP_ABS:
        return wrap(terms, type, term_make(terms, TERM_MAX, a, term_subtract(terms, zero, a)));
    case OP_COMPLEMENT: {
        Wide ones = scalar_begin(type.scalar) + scalar_end(type.scalar) - 1;
        return term_subtract(terms, term_number(terms, ones), a);
    }
    case OP_AND: return bit_and(terms, a, b);
    case OP_OR:
    case OP_XOR: {
        Term *times = term_number(terms, op == OP_OR ? 1 : 2);
        return term_subtract(terms, term_add(terms, a, b),
                             term_multiply(terms, times, bit_and(terms, a, b)));
    }
    case OP_SHL:
    case OP_SHR: return shift(terms, op, type, a, b);
    case OP_EQ: return term_equal(terms, a, b);
    case OP_NE: return term_not(terms, term_equal(terms, a, b));
    case OP_LT: return term_less(terms, a, b);
    case OP_LE: return term_at_most(terms, a, b);
    case OP_GT: return term_less(terms, b, a);
    case OP_GE: return term_at_most(terms, b, a);
    default: return NULL;
    }
}

static Term *bool_op(Terms *terms, Op op, Term *a, Term *b)
{
    switch (op) {
    case OP_NOT: return term_not(terms, a);
    case OP_AND: return term_and(terms, a, b);
    case OP_OR: return term_or(terms, a, b);
    case OP_EQ: return term_equal(terms, a, b);
    case OP_NE:
    case OP_XOR: return term_equal(terms, a, term_not(terms, b));
    default: return NULL;
    }
}

static Term *rank(Terms *terms, Term *x)
{
    if (!term_is(x, TERM_CONSTANT))
        return term_make(terms, TERM_RANK, x, NULL);
    Value value;
    memcpy(&value, &x->head.number, sizeof value);
    Wide magnitude = value.u & INT64_MAX;
    return term_number(terms, isnan(value.re) ? RANK_NAN : value.re < 0 ? -magnitude : magnitude);
}

// Floats compare as their ranks do, except that nothing is below NaN or equal to it.
static Term *float_op(Terms *terms, Op op, Term *a, Term *b)
{
    Term *nan = term_number(terms, RANK_NAN);
    if (op == OP_ISNAN)
        return term_at_most(terms, nan, rank(terms, a));
    if (ops[op].gives != GIVES_BOOL || !b)
        return NULL;
    if (op == OP_NE)
        return term_not(terms, float_op(terms, OP_EQ, a, b));
    Term *first = rank(terms, a), *second = rank(terms, b);
    return term_and(terms, integer_op(terms, op, TYPE(INDEX), first, second),
                    term_less(terms, op == OP_GT || op == OP_GE ? first : second, nan));
}

static Term *known_op(Terms *terms, const Expr *expr, Term **args)
{
    Type type = expr->args.items[0]->type;
    Term *a = args[0], *b = expr->args.count > 1 ? args[1] : NULL;
    if (scalar_is_integer(type.scalar))
        return integer_op(terms, expr->op, type, a, b);
    if (type.scalar == SCALAR_BOOL)
        return bool_op(terms, expr->op, a, b);
    return scalar_is_float(type.scalar) ? float_op(terms, expr->op, a, b) : NULL;
}

static Term *known_cast(Terms *terms, Scalar to, Scalar from, Term *a)
{
    Term *zero = term_number(terms, 0);
    if (scalar_is_integer(to) && scalar_is_integer(from))
        return convert_integer(terms, to, from, a);
    if (scalar_is_integer(to) && from == SCALAR_BOOL)
        return term_select(terms, a, term_number(terms, 1), zero);
    if (to == SCALAR_BOOL && scalar_is_integer(from))
        return term_not(terms, term_equal(terms, a, zero));
    return NULL;
}

// A lane of a view is an element, which may have a declared range.
static Term *known_lane(Terms *terms, Type type, const Term *vector, Term *lane)
{
    if (!term_is(vector, TERM_READ) || !vector->head.number)
        return NULL;
    Term *subscripts[MAX_RANK];
    memcpy(subscripts, vector->args, (size_t)vector->head.arg_count * sizeof(Term *));
    Term **along = &subscripts[(int)vector->head.number - 1];
    *along = term_add(terms, *along, lane);
    TermHead head = vector->head;
    head.number = 0;
    head.type = type;
    return term_intern(terms, head, subscripts);
}

static Term *constant(Terms *terms, const Expr *expr)
{
    switch (scalars[expr->type.scalar].class) {
    case CLASS_BOOL: return term_truth(terms, expr->constant.i);
    case CLASS_SIGNED: return term_number(terms, expr->constant.i);
    case CLASS_UNSIGNED: return term_number(terms, expr->constant.u);
    default: break;
    }
    TermHead head = {.kind = TERM_CONSTANT, .type = expr->type};
    memcpy(&head.number, &expr->constant, sizeof head.number);
    return term_intern(terms, head, NULL);
}

static void add_indices(Terms *terms, TermList *indices, const Expr *part, const TermList *bound)
{
    const Term *term = term_of(terms, part);
    list_each (index, &term->indices)
        if (!term_list_has(bound, *index) && !term_list_has(indices, *index))
            list_push(terms->job, indices, *index);
}

// Some function of the indices around it.
static Term *reduction(Terms *terms, const Expr *expr)
{
    TermList bound = {0}, free = {0};
    list_each (loop, &expr->loops) {
        add_indices(terms, &free, loop->begin, &bound);
        add_indices(terms, &free, loop->end, &bound);
        list_push(terms->job, &bound, term_of_var(terms, loop->index));
    }
    add_indices(terms, &free, expr->args.items[0], &bound);
    TermHead head = {
        .kind = TERM_OPAQUE, .type = expr->type, .subject = expr, .arg_count = free.count};
    Term *term = term_intern(terms, head, free.items);
    term->is_data = true;
    return term;
}

static Term *known_scalar(Terms *terms, const Expr *expr, Term **args)
{
    Scalar scalar = expr->type.scalar;
    switch (expr->kind) {
    case EXPR_OP: return known_op(terms, expr, args);
    case EXPR_CAST: return known_cast(terms, scalar, expr->args.items[0]->type.scalar, args[0]);
    case EXPR_LANE: return known_lane(terms, expr->type, args[0], args[1]);
    case EXPR_SELECT:
        if (scalar == SCALAR_BOOL || scalar_is_integer(scalar))
            return term_select(terms, args[0], args[1], args[2]);
        return NULL;
    default: return NULL;
    }
}

static Term *translate(Terms *terms, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_CONSTANT: return constant(terms, expr);
    case EXPR_VAR: return term_of_var(terms, expr->var);
    case EXPR_REDUCE: return reduction(terms, expr);
    default: break;
    }

    Term **args = job_array(terms->job, Term *, (size_t)expr->args.count);
    for (int i = 0; i < expr->args.count; i++)
        args[i] = term_of(terms, expr->args.items[i]);
    TermHead head = {.type = expr->type, .arg_count = expr->args.count};
    if (expr->kind == EXPR_ACCESS) {
        head.kind = TERM_READ;
        head.subject = expr->tensor;
        head.number = expr->is_view ? expr->view_dimension + 1 : 0;
        return term_intern(terms, head, args);
    }

    Term *known = expr->type.lanes == 1 ? known_scalar(terms, expr, args) : NULL;
    head.kind = TERM_OPAQUE;
    head.number = expr->kind == EXPR_OP ? (int)expr->op : OP_COUNT + (int)expr->kind;
    return known ? known : term_intern(terms, head, args);
}

Term *term_of(Terms *terms, const Expr *expr)
{
    Term *term = map_get(&terms->by_expr, expr);
    if (term)
        return term;
    term = translate(terms, expr);
    if (!term->origin)
        term->origin = expr;
    map_put(terms->job, &terms->by_expr, expr, term);
    return term;
}

Term *term_of_var(Terms *terms, const Var *var)
{
    if (var->kind == VAR_LET)
        return term_of(terms, var->value);
    TermHead head = {.kind = TERM_VAR, .type = var->type, .subject = var};
    return term_intern(terms, head, NULL);
}
