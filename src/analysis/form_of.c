// The meaning of each kind of expression, as a form.

#include "analysis/form.h"

#include <math.h>

// A mask with more runs of ones than this is not worth a division for each.
enum { MAX_MASK_RUNS = 4 };

static Form *wrap(Forms *forms, Type type, Form *a)
{
    if (type.scalar == SCALAR_INDEX) // overflow.c sees to it that these do not wrap
        return a;
    return form_intern(forms, (FormHead){.kind = FORM_WRAP, .type = type, .arg_count = 1}, &a);
}

static Form *convert_integer(Forms *forms, Scalar to, Scalar from, Form *a)
{
    if (scalar_begin(to) <= scalar_begin(from) && scalar_end(from) <= scalar_end(to))
        return a;
    return wrap(forms, type_of(to == SCALAR_INDEX ? SCALAR_I64 : to, 1), a);
}

// x & 0b0110  =>  (x / 2) % 4 * 2
static Form *mask(Forms *forms, Form *a, Wide bits)
{
    if (bits < 0) {
        Form *cleared = mask(forms, a, ~bits);
        return cleared ? form_subtract(forms, a, cleared) : NULL;
    }
    Form *sum = form_multiply(forms, form_number(forms, 0), a);
    for (int runs = 0; bits; runs++) {
        if (runs == MAX_MASK_RUNS)
            return NULL;
        Wide low = bits & -bits, run = bits & ~(bits + low);
        Form *unit = form_number(forms, low), *span = form_number(forms, run / low + 1);
        Form *field = form_make(forms, FORM_MOD, form_make(forms, FORM_DIV, a, unit), span);
        sum = form_add(forms, sum, form_multiply(forms, field, unit));
        bits -= run;
    }
    return sum;
}

static Form *bit_and(Forms *forms, Form *a, Form *b)
{
    Form *masked = form_is(b, FORM_CONSTANT)   ? mask(forms, a, b->head.number)
                   : form_is(a, FORM_CONSTANT) ? mask(forms, b, a->head.number)
                                               : NULL;
    return masked ? masked : form_make(forms, FORM_BIT_AND, a, b);
}

static Form *shift(Forms *forms, Op op, Type type, Form *a, Form *count)
{
    Form *power = form_power(forms, count);
    if (op == OP_SHL)
        return wrap(forms, type, form_multiply(forms, a, power));
    Form *quotient = form_make(forms, FORM_DIV, a, power), *zero = form_number(forms, 0);
    if ((form_is(count, FORM_CONSTANT) && count->head.number >= 0) ||
        (form_is(a, FORM_CONSTANT) && a->head.number >= 0))
        return quotient;
    // A negative count gives a quotient of 0, but leaves the sign.
    Form *leaves_ones = form_and(forms, form_less(forms, a, zero), form_less(forms, count, zero));
    return form_select(forms, leaves_ones, form_number(forms, -1), quotient);
}

// Each of the three functions below returns NULL for an operation that it has no meaning for.

static Form *integer_op(Forms *forms, Op op, Type type, Form *a, Form *b)
{
    Form *zero = form_number(forms, 0);
    switch (op) {
    case OP_ADD: return wrap(forms, type, form_add(forms, a, b));
    case OP_SUB: return wrap(forms, type, form_subtract(forms, a, b));
    case OP_MUL: return wrap(forms, type, form_multiply(forms, a, b));
    case OP_DIV: {
        Form *quotient = form_make(forms, FORM_DIV, a, b);
        bool is_by_positive = form_is(b, FORM_CONSTANT) && b->head.number > 0;
        return is_by_positive ? quotient : wrap(forms, type, quotient);
    }
    case OP_MOD: return form_make(forms, FORM_MOD, a, b);
    case OP_MIN: return form_make(forms, FORM_MIN, a, b);
    case OP_MAX: return form_make(forms, FORM_MAX, a, b);
    case OP_NEG: return wrap(forms, type, form_subtract(forms, zero, a));
    case OP_ABS:
        return wrap(forms, type, form_make(forms, FORM_MAX, a, form_subtract(forms, zero, a)));
    case OP_COMPLEMENT: {
        Wide ones = scalar_begin(type.scalar) + scalar_end(type.scalar) - 1;
        return form_subtract(forms, form_number(forms, ones), a);
    }
    case OP_AND: return bit_and(forms, a, b);
    case OP_OR:
    case OP_XOR: {
        Form *times = form_number(forms, op == OP_OR ? 1 : 2);
        return form_subtract(forms, form_add(forms, a, b),
                             form_multiply(forms, times, bit_and(forms, a, b)));
    }
    case OP_SHL:
    case OP_SHR: return shift(forms, op, type, a, b);
    case OP_EQ: return form_equal(forms, a, b);
    case OP_NE: return form_not(forms, form_equal(forms, a, b));
    case OP_LT: return form_less(forms, a, b);
    case OP_LE: return form_at_most(forms, a, b);
    case OP_GT: return form_less(forms, b, a);
    case OP_GE: return form_at_most(forms, b, a);
    default: return NULL;
    }
}

static Form *bool_op(Forms *forms, Op op, Form *a, Form *b)
{
    switch (op) {
    case OP_NOT: return form_not(forms, a);
    case OP_AND: return form_and(forms, a, b);
    case OP_OR: return form_or(forms, a, b);
    case OP_EQ: return form_equal(forms, a, b);
    case OP_NE:
    case OP_XOR: return form_equal(forms, a, form_not(forms, b));
    default: return NULL;
    }
}

static Form *rank(Forms *forms, Form *x)
{
    if (!form_is(x, FORM_CONSTANT))
        return form_make(forms, FORM_RANK, x, NULL);
    Value value;
    memcpy(&value, &x->head.number, sizeof value);
    Wide magnitude = value.u & INT64_MAX;
    return form_number(forms, isnan(value.re) ? RANK_NAN : value.re < 0 ? -magnitude : magnitude);
}

// Floats compare as their ranks do, except that nothing is below NaN or equal to it.
static Form *float_op(Forms *forms, Op op, Form *a, Form *b)
{
    Form *nan = form_number(forms, RANK_NAN);
    if (op == OP_ISNAN)
        return form_at_most(forms, nan, rank(forms, a));
    if (ops[op].gives != GIVES_BOOL || !b)
        return NULL;
    if (op == OP_NE)
        return form_not(forms, float_op(forms, OP_EQ, a, b));
    Form *first = rank(forms, a), *second = rank(forms, b);
    return form_and(forms, integer_op(forms, op, TYPE(INDEX), first, second),
                    form_less(forms, op == OP_GT || op == OP_GE ? first : second, nan));
}

static Form *known_op(Forms *forms, const Expr *expr, Form **args)
{
    Type type = expr->args.items[0]->type;
    Form *a = args[0], *b = expr->args.count > 1 ? args[1] : NULL;
    if (scalar_is_integer(type.scalar))
        return integer_op(forms, expr->op, type, a, b);
    if (type.scalar == SCALAR_BOOL)
        return bool_op(forms, expr->op, a, b);
    return scalar_is_float(type.scalar) ? float_op(forms, expr->op, a, b) : NULL;
}

static Form *known_cast(Forms *forms, Scalar to, Scalar from, Form *a)
{
    Form *zero = form_number(forms, 0);
    if (scalar_is_integer(to) && scalar_is_integer(from))
        return convert_integer(forms, to, from, a);
    if (scalar_is_integer(to) && from == SCALAR_BOOL)
        return form_select(forms, a, form_number(forms, 1), zero);
    if (to == SCALAR_BOOL && scalar_is_integer(from))
        return form_not(forms, form_equal(forms, a, zero));
    return NULL;
}

// A lane of a view is an element, which may have a declared range.
static Form *known_lane(Forms *forms, Type type, const Form *vector, Form *lane)
{
    if (!form_is(vector, FORM_READ) || !vector->head.number)
        return NULL;
    Form *subscripts[MAX_RANK];
    memcpy(subscripts, vector->args, (size_t)vector->head.arg_count * sizeof(Form *));
    Form **along = &subscripts[(int)vector->head.number - 1];
    *along = form_add(forms, *along, lane);
    FormHead head = vector->head;
    head.number = 0;
    head.type = type;
    return form_intern(forms, head, subscripts);
}

static Form *constant(Forms *forms, const Expr *expr)
{
    switch (scalars[expr->type.scalar].class) {
    case CLASS_BOOL: return form_truth(forms, expr->constant.i);
    case CLASS_SIGNED: return form_number(forms, expr->constant.i);
    case CLASS_UNSIGNED: return form_number(forms, expr->constant.u);
    default: break;
    }
    FormHead head = {.kind = FORM_CONSTANT, .type = expr->type};
    memcpy(&head.number, &expr->constant, sizeof head.number);
    return form_intern(forms, head, NULL);
}

static void add_indices(Forms *forms, FormList *indices, const Expr *part, const FormList *bound)
{
    const Form *form = form_of(forms, part);
    list_each (index, &form->indices)
        if (!form_list_has(bound, *index) && !form_list_has(indices, *index))
            list_push(forms->job, indices, *index);
}

// Some function of the indices around it.
static Form *reduction(Forms *forms, const Expr *expr)
{
    FormList bound = {0}, free = {0};
    list_each (loop, &expr->loops) {
        add_indices(forms, &free, loop->begin, &bound);
        add_indices(forms, &free, loop->end, &bound);
        list_push(forms->job, &bound, form_of_var(forms, loop->index));
    }
    add_indices(forms, &free, expr->args.items[0], &bound);
    FormHead head = {
        .kind = FORM_OPAQUE, .type = expr->type, .subject = expr, .arg_count = free.count};
    Form *form = form_intern(forms, head, free.items);
    form->is_data = true;
    return form;
}

static Form *known_scalar(Forms *forms, const Expr *expr, Form **args)
{
    Scalar scalar = expr->type.scalar;
    switch (expr->kind) {
    case EXPR_OP: return known_op(forms, expr, args);
    case EXPR_CAST: return known_cast(forms, scalar, expr->args.items[0]->type.scalar, args[0]);
    case EXPR_LANE: return known_lane(forms, expr->type, args[0], args[1]);
    case EXPR_SELECT:
        if (scalar == SCALAR_BOOL || scalar_is_integer(scalar))
            return form_select(forms, args[0], args[1], args[2]);
        return NULL;
    default: return NULL;
    }
}

static Form *translate(Forms *forms, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_CONSTANT: return constant(forms, expr);
    case EXPR_VAR: return form_of_var(forms, expr->var);
    case EXPR_REDUCE: return reduction(forms, expr);
    default: break;
    }

    Form **args = job_array(forms->job, Form *, (size_t)expr->args.count);
    for (int i = 0; i < expr->args.count; i++)
        args[i] = form_of(forms, expr->args.items[i]);
    FormHead head = {.type = expr->type, .arg_count = expr->args.count};
    if (expr->kind == EXPR_ACCESS) {
        head.kind = FORM_READ;
        head.subject = expr->tensor;
        head.number = expr->is_view ? expr->view_dimension + 1 : 0;
        return form_intern(forms, head, args);
    }

    Form *known = expr->type.lanes == 1 ? known_scalar(forms, expr, args) : NULL;
    head.kind = FORM_OPAQUE;
    head.number = expr->kind == EXPR_OP ? (int)expr->op : OP_COUNT + (int)expr->kind;
    return known ? known : form_intern(forms, head, args);
}

Form *form_of(Forms *forms, const Expr *expr)
{
    Form *form = map_get(&forms->by_expr, expr);
    if (form)
        return form;
    form = translate(forms, expr);
    if (!form->origin)
        form->origin = expr;
    map_put(forms->job, &forms->by_expr, expr, form);
    return form;
}

Form *form_of_var(Forms *forms, const Var *var)
{
    if (var->kind == VAR_LET)
        return form_of(forms, var->value);
    FormHead head = {.kind = FORM_VAR, .type = var->type, .subject = var};
    return form_intern(forms, head, NULL);
}
