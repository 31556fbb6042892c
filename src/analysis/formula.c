// Translates forms to isl, and states the facts about those that become symbols.

#include "analysis/formula.h"

#include <isl/ilp.h>

// A form with more cases than this becomes a symbol, whose fact is its definition. Nested
// conditions then cost time only where a proof needs their detail.
enum { MAX_PIECES = 24, MAX_VALUE_PIECES = 8 };

static isl_space *no_parameters(Forms *forms)
{
    return isl_space_params_alloc(forms->pool->ctx, 0);
}

static isl_val *new_val(Forms *forms, Wide number)
{
    Wide magnitude = number < 0 ? -number : number;
    uint64_t chunks[] = {(uint64_t)magnitude, (uint64_t)(magnitude >> 64)};
    isl_val *val = isl_val_int_from_chunks(forms->pool->ctx, 2, sizeof chunks[0], chunks);
    return number < 0 ? isl_val_neg(val) : val;
}

static isl_pw_aff *new_constant(Forms *forms, Wide number)
{
    return isl_pw_aff_val_on_domain(isl_set_universe(no_parameters(forms)), new_val(forms, number));
}

isl_id *formula_id(Forms *forms, Form *symbol)
{
    const char *name = job_format(forms->job, "t%d", symbol->serial);
    return pool_keep(forms->pool, isl_id_alloc(forms->pool->ctx, name, symbol));
}

static void become_symbol(Forms *forms, Form *form)
{
    isl_id *id = formula_id(forms, form);
    form->value =
        pool_keep(forms->pool, isl_pw_aff_param_on_domain_id(isl_set_universe(no_parameters(forms)),
                                                             isl_id_copy(id)));
    if (form_is_bool(form))
        form->truth = pool_keep(forms->pool, isl_pw_aff_pos_set(isl_pw_aff_copy(form->value)));
}

bool formula_is_quasi_affine(const Form *form)
{
    switch (form->head.kind) {
    case FORM_DIV:
    case FORM_MOD: return form_is(form->args[1], FORM_CONSTANT);
    case FORM_VAR:
    case FORM_PRODUCT:
    case FORM_POWER:
    case FORM_BIT_AND:
    case FORM_WRAP:
    case FORM_RANK:
    case FORM_READ:
    case FORM_OPAQUE: return false;
    default: return true;
    }
}

// These give new references, for isl to take.
static isl_pw_aff *arg_value(const Form *form, int i)
{
    return isl_pw_aff_copy(form->args[i]->value);
}

static isl_set *arg_truth(const Form *form, int i)
{
    return isl_set_copy(form->args[i]->truth);
}

static isl_pw_aff *divide(Forms *forms, const Form *form)
{
    Wide divisor = form->args[1]->head.number;
    if (divisor == 0)
        return new_constant(forms, 0);
    isl_pw_aff *quotient = isl_pw_aff_floor(isl_pw_aff_div(arg_value(form, 0), arg_value(form, 1)));
    if (form_is(form, FORM_DIV))
        return quotient;
    return isl_pw_aff_sub(arg_value(form, 0), isl_pw_aff_mul(quotient, arg_value(form, 1)));
}

static isl_pw_aff *choose(const Form *form)
{
    isl_set *otherwise = isl_set_complement(arg_truth(form, 0));
    return isl_pw_aff_union_add(isl_pw_aff_intersect_params(arg_value(form, 1), arg_truth(form, 0)),
                                isl_pw_aff_intersect_params(arg_value(form, 2), otherwise));
}

static isl_pw_aff *new_value(Forms *forms, const Form *form)
{
    switch (form->head.kind) {
    case FORM_ADD: return isl_pw_aff_add(arg_value(form, 0), arg_value(form, 1));
    case FORM_SCALE:
        return isl_pw_aff_mul(arg_value(form, 0), new_constant(forms, form->head.number));
    case FORM_DIV:
    case FORM_MOD: return divide(forms, form);
    case FORM_MIN: return isl_pw_aff_min(arg_value(form, 0), arg_value(form, 1));
    case FORM_MAX: return isl_pw_aff_max(arg_value(form, 0), arg_value(form, 1));
    case FORM_SELECT: return choose(form);
    default: return new_constant(forms, form->head.number);
    }
}

static isl_set *new_truth(Forms *forms, const Form *form)
{
    switch (form->head.kind) {
    case FORM_LESS: return isl_pw_aff_lt_set(arg_value(form, 0), arg_value(form, 1));
    case FORM_EQUAL: return isl_pw_aff_eq_set(arg_value(form, 0), arg_value(form, 1));
    case FORM_NOT: return isl_set_complement(arg_truth(form, 0));
    case FORM_AND: return isl_set_intersect(arg_truth(form, 0), arg_truth(form, 1));
    case FORM_OR: return isl_set_union(arg_truth(form, 0), arg_truth(form, 1));
    default: return (form->head.number ? isl_set_universe : isl_set_empty)(no_parameters(forms));
    }
}

// Merging pieces is quadratic in their number.
static isl_set *tidy(Forms *forms, isl_set *set)
{
    int count = formula_piece_count(forms, set);
    if (count < 2 || count > 2 * MAX_PIECES)
        return set;
    return pool_keep(forms->pool, isl_set_coalesce(isl_set_copy(set)));
}

static void translate_condition(Forms *forms, Form *form)
{
    form->truth = tidy(forms, pool_keep(forms->pool, new_truth(forms, form)));
    if (formula_piece_count(forms, form->truth) > MAX_PIECES)
        become_symbol(forms, form);
}

static void translate_integer(Forms *forms, Form *form)
{
    Pool *pool = forms->pool;
    form->value = pool_keep(pool, new_value(forms, form));
    if (pool_size(pool, isl_pw_aff_n_piece(form->value)) == 1)
        return;
    form->value = pool_keep(pool, isl_pw_aff_coalesce(isl_pw_aff_copy(form->value)));
    isl_set *graph = pool_keep(pool, isl_set_from_pw_aff(isl_pw_aff_copy(form->value)));
    if (formula_piece_count(forms, graph) > MAX_VALUE_PIECES)
        become_symbol(forms, form);
}

static bool is_translated(Form *form, void *forms)
{
    if (!form->value && !form->truth && !formula_is_quasi_affine(form))
        become_symbol(forms, form);
    return form->value || form->truth;
}

static void translate(Form *form, void *forms)
{
    if (form_is_bool(form))
        translate_condition(forms, form);
    else
        translate_integer(forms, form);
}

isl_pw_aff *formula_value(Forms *forms, Form *integer)
{
    form_visit(forms, integer, is_translated, translate, forms);
    return integer->value;
}

isl_set *formula_truth(Forms *forms, Form *condition)
{
    form_visit(forms, condition, is_translated, translate, forms);
    return condition->truth;
}

static Form *in_type(Forms *forms, Form *x, Scalar scalar)
{
    return form_within(forms, form_number(forms, scalar_begin(scalar)), x,
                       form_number(forms, scalar_end(scalar)));
}

static Form *in_range(Forms *forms, Form *x, Range range)
{
    if (!range.begin)
        return form_truth(forms, true);
    return form_within(forms, form_of(forms, range.begin), x, form_of(forms, range.end));
}

static Form *facts_of_var(Forms *forms, Form *x)
{
    const Var *var = x->head.subject;
    if (var->kind == VAR_SIZE)
        return form_at_most(forms, form_number(forms, 0), x);
    if (var->kind == VAR_INDEX)
        return form_truth(forms, true);
    return form_and(forms, in_range(forms, x, var->range), in_type(forms, x, var->type.scalar));
}

// A declared range says nothing of an element that does not exist: the range may then be empty.
static Form *facts_of_read(Forms *forms, Form *x)
{
    const Tensor *tensor = x->head.subject;
    Form *typed = in_type(forms, x, x->head.type.scalar);
    if (!tensor->range.begin)
        return typed;
    Form *exists = form_in_shape(forms, tensor, x->args);
    return form_and(forms, typed, form_implies(forms, exists, in_range(forms, x, tensor->range)));
}

// a = (a / b) * b + a % b, where the remainder lies between 0 and b.
static Form *facts_of_division(Forms *forms, Form *x)
{
    Form *a = x->args[0], *b = x->args[1], *zero = form_number(forms, 0);
    Form *multiple = form_multiply(forms, form_make(forms, FORM_DIV, a, b), b);
    Form *rest = form_subtract(forms, a, multiple);
    Form *above_b = form_and(forms, form_less(forms, b, rest), form_at_most(forms, rest, zero));
    Form *divides = form_or(forms, form_within(forms, zero, rest, b), above_b);
    if (form_is(x, FORM_MOD))
        divides = form_and(forms, divides, form_equal(forms, x, rest));
    return form_or(forms, divides,
                   form_and(forms, form_equal(forms, b, zero), form_equal(forms, x, zero)));
}

static Form *facts_of_bit_and(Forms *forms, Form *x)
{
    Form *facts = form_truth(forms, true), *zero = form_number(forms, 0);
    for (int i = 0; i < 2; i++) {
        Form *under =
            form_and(forms, form_at_most(forms, zero, x), form_at_most(forms, x, x->args[i]));
        facts = form_and(forms, facts, form_or(forms, form_less(forms, x->args[i], zero), under));
    }
    return facts;
}

static Form *facts_of(Forms *forms, Form *x)
{
    Scalar scalar = x->head.type.scalar;
    if (form_is_bool(x))
        return form_truth(forms, true);
    switch (x->head.kind) {
    case FORM_VAR: return facts_of_var(forms, x);
    case FORM_READ: return facts_of_read(forms, x);
    case FORM_DIV:
    case FORM_MOD: return facts_of_division(forms, x);
    case FORM_BIT_AND: return facts_of_bit_and(forms, x);
    case FORM_POWER:
        return form_select(forms, form_less(forms, x->args[0], form_number(forms, 0)),
                           form_equal(forms, x, form_number(forms, 0)),
                           form_less(forms, x->args[0], x));
    case FORM_RANK:
        return form_within(forms, form_number(forms, -RANK_INFINITY), x,
                           form_number(forms, RANK_NAN + 1));
    case FORM_WRAP:
        return form_and(forms, in_type(forms, x, scalar),
                        form_implies(forms, in_type(forms, x->args[0], scalar),
                                     form_equal(forms, x, x->args[0])));
    case FORM_OPAQUE: return in_type(forms, x, scalar);
    default: return form_truth(forms, true); // nonlinear.c reasons about products
    }
}

static isl_set *definition(Forms *forms, const Form *symbol)
{
    Pool *pool = forms->pool;
    if (!form_is_bool(symbol))
        return pool_keep(
            pool, isl_pw_aff_eq_set(isl_pw_aff_copy(symbol->value), new_value(forms, symbol)));
    isl_set *truth = pool_keep(pool, new_truth(forms, symbol));
    isl_set *falsity = pool_keep(pool, isl_set_complement(isl_set_copy(symbol->truth)));
    return formula_or(forms, formula_and(forms, symbol->truth, truth),
                      formula_and_not(forms, falsity, truth));
}

isl_set *formula_facts(Forms *forms, Form *symbol)
{
    if (!symbol->facts)
        symbol->facts = formula_is_quasi_affine(symbol)
                            ? definition(forms, symbol)
                            : formula_truth(forms, facts_of(forms, symbol));
    return symbol->facts;
}

void formula_add_symbols(Forms *forms, isl_set *set, FormList *symbols)
{
    int count = pool_size(forms->pool, isl_set_dim(set, isl_dim_param));
    for (unsigned i = 0; i < (unsigned)count; i++) {
        isl_id *id = pool_keep(forms->pool, isl_set_get_dim_id(set, isl_dim_param, i));
        Form *symbol = isl_id_get_user(id);
        if (!form_list_has(symbols, symbol))
            list_push(forms->job, symbols, symbol);
    }
}

isl_set *formula_and(Forms *forms, isl_set *a, isl_set *b)
{
    return pool_keep(forms->pool, isl_set_intersect_params(isl_set_copy(a), isl_set_copy(b)));
}

isl_set *formula_or(Forms *forms, isl_set *a, isl_set *b)
{
    return pool_keep(forms->pool, isl_set_union(isl_set_copy(a), isl_set_copy(b)));
}

isl_set *formula_and_not(Forms *forms, isl_set *a, isl_set *b)
{
    return tidy(forms, pool_keep(forms->pool, isl_set_subtract(isl_set_copy(a), isl_set_copy(b))));
}

isl_set *formula_assume(Forms *forms, isl_set *set, Form *condition)
{
    return formula_and(forms, set, formula_truth(forms, condition));
}

isl_set *formula_exists(Forms *forms, isl_set *set, const FormList *symbols)
{
    list_each (symbol, symbols) {
        isl_id *id = formula_id(forms, *symbol);
        set = pool_keep(forms->pool,
                        isl_set_project_out_param_id(isl_set_copy(set), isl_id_copy(id)));
    }
    return tidy(forms, set);
}

bool formula_is_empty(Forms *forms, isl_set *set)
{
    return pool_test(forms->pool, isl_set_is_empty(set));
}

int formula_piece_count(Forms *forms, isl_set *set)
{
    return pool_size(forms->pool, isl_set_n_basic_set(set));
}

Formulas formula_pieces(Forms *forms, isl_set *set)
{
    Pool *pool = forms->pool;
    Formulas pieces = {0};
    isl_basic_set_list *list = pool_keep(pool, isl_set_get_basic_set_list(set));
    for (int i = 0; i < pool_size(pool, isl_basic_set_list_size(list)); i++)
        list_push(forms->job, &pieces,
                  pool_keep(pool, isl_set_from_basic_set(isl_basic_set_list_get_at(list, i))));
    return pieces;
}

isl_set *formula_tuple(Forms *forms, isl_set *where, Form *const *values, int count)
{
    isl_set *tuple = pool_keep(forms->pool, isl_set_from_params(isl_set_copy(where)));
    for (int i = 0; i < count; i++) {
        isl_pw_aff *value = formula_value(forms, values[i]);
        tuple = pool_keep(
            forms->pool,
            isl_set_flat_product(isl_set_copy(tuple), isl_set_from_pw_aff(isl_pw_aff_copy(value))));
    }
    return tuple;
}

isl_set *formula_image(Forms *forms, isl_set *where, Form *const *values, int count)
{
    isl_set *tuple = formula_tuple(forms, where, values, count);
    return pool_keep(forms->pool, isl_set_project_out_all_params(isl_set_copy(tuple)));
}

bool formula_bound(Forms *forms, isl_set *where, Form *integer, BoundSide side, Wide *bound)
{
    Pool *pool = forms->pool;
    isl_set *image = formula_image(forms, where, &integer, 1);
    isl_val *val = pool_keep(pool, (side == BOUND_LOW ? isl_set_dim_min_val : isl_set_dim_max_val)(
                                       isl_set_copy(image), 0));
    uint64_t magnitude = 0;
    if (!pool_test(pool, isl_val_is_int(val)) ||
        pool_size(pool, isl_val_n_abs_num_chunks(val, sizeof magnitude)) > 1)
        return false;
    isl_val_get_abs_num_chunks(val, sizeof magnitude, &magnitude);
    *bound = isl_val_sgn(val) * (Wide)magnitude;
    return true;
}
