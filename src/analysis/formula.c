// Translates terms to isl, and states the facts about those that become symbols.

#include "analysis/formula.h"

#include <isl/ilp.h>

// A term with more cases than this becomes a symbol, whose fact is its definition. Nested
// conditions then cost time only where a proof needs their detail.
enum { MAX_PIECES = 24, MAX_VALUE_PIECES = 8 };

static isl_space *no_parameters(Terms *terms)
{
    return isl_space_params_alloc(terms->pool->ctx, 0);
}

static isl_val *new_val(Terms *terms, Wide number)
{
    Wide magnitude = number < 0 ? -number : number;
    uint64_t chunks[] = {(uint64_t)magnitude, (uint64_t)(magnitude >> 64)};
    isl_val *val = isl_val_int_from_chunks(terms->pool->ctx, 2, sizeof chunks[0], chunks);
    return number < 0 ? isl_val_neg(val) : val;
}

static isl_pw_aff *new_constant(Terms *terms, Wide number)
{
    return isl_pw_aff_val_on_domain(isl_set_universe(no_parameters(terms)), new_val(terms, number));
}

isl_id *formula_id(Terms *terms, Term *symbol)
{
    const char *name = job_format(terms->job, "t%d", symbol->serial);
    return pool_keep(terms->pool, isl_id_alloc(terms->pool->ctx, name, symbol));
}

static void become_symbol(Terms *terms, Term *term)
{
    isl_id *id = formula_id(terms, term);
    term->value =
        pool_keep(terms->pool, isl_pw_aff_param_on_domain_id(isl_set_universe(no_parameters(terms)),
                                                             isl_id_copy(id)));
    if (term_is_bool(term))
        term->truth = pool_keep(terms->pool, isl_pw_aff_pos_set(isl_pw_aff_copy(term->value)));
}

bool formula_is_quasi_affine(const Term *term)
{
    switch (term->head.kind) {
    case TERM_DIV:
    case TERM_MOD: return term_is(term->args[1], TERM_CONSTANT);
    case TERM_VAR:
    case TERM_PRODUCT:
    case TERM_POWER:
    case TERM_BIT_AND:
    case TERM_WRAP:
    case TERM_RANK:
    case TERM_READ:
    case TERM_OPAQUE: return false;
    default: return true;
    }
}

// These give new references, for isl to take.
static isl_pw_aff *arg_value(const Term *term, int i)
{
    return isl_pw_aff_copy(term->args[i]->value);
}

static isl_set *arg_truth(const Term *term, int i)
{
    return isl_set_copy(term->args[i]->truth);
}

static isl_pw_aff *divide(Terms *terms, const Term *term)
{
    Wide divisor = term->args[1]->head.number;
    if (divisor == 0)
        return new_constant(terms, 0);
    isl_pw_aff *quotient = isl_pw_aff_floor(isl_pw_aff_div(arg_value(term, 0), arg_value(term, 1)));
    if (term_is(term, TERM_DIV))
        return quotient;
    return isl_pw_aff_sub(arg_value(term, 0), isl_pw_aff_mul(quotient, arg_value(term, 1)));
}

static isl_pw_aff *choose(const Term *term)
{
    isl_set *otherwise = isl_set_complement(arg_truth(term, 0));
    return isl_pw_aff_union_add(isl_pw_aff_intersect_params(arg_value(term, 1), arg_truth(term, 0)),
                                isl_pw_aff_intersect_params(arg_value(term, 2), otherwise));
}

static isl_pw_aff *new_value(Terms *terms, const Term *term)
{
    switch (term->head.kind) {
    case TERM_ADD: return isl_pw_aff_add(arg_value(term, 0), arg_value(term, 1));
    case TERM_SCALE:
        return isl_pw_aff_mul(arg_value(term, 0), new_constant(terms, term->head.number));
    case TERM_DIV:
    case TERM_MOD: return divide(terms, term);
    case TERM_MIN: return isl_pw_aff_min(arg_value(term, 0), arg_value(term, 1));
    case TERM_MAX: return isl_pw_aff_max(arg_value(term, 0), arg_value(term, 1));
    case TERM_SELECT: return choose(term);
    default: return new_constant(terms, term->head.number);
    }
}

static isl_set *new_truth(Terms *terms, const Term *term)
{
    switch (term->head.kind) {
    case TERM_LESS: return isl_pw_aff_lt_set(arg_value(term, 0), arg_value(term, 1));
    case TERM_EQUAL: return isl_pw_aff_eq_set(arg_value(term, 0), arg_value(term, 1));
    case TERM_NOT: return isl_set_complement(arg_truth(term, 0));
    case TERM_AND: return isl_set_intersect(arg_truth(term, 0), arg_truth(term, 1));
    case TERM_OR: return isl_set_union(arg_truth(term, 0), arg_truth(term, 1));
    default: return (term->head.number ? isl_set_universe : isl_set_empty)(no_parameters(terms));
    }
}

// Merging pieces is quadratic in their number.
static isl_set *tidy(Terms *terms, isl_set *set)
{
    int count = formula_piece_count(terms, set);
    if (count < 2 || count > 2 * MAX_PIECES)
        return set;
    return pool_keep(terms->pool, isl_set_coalesce(isl_set_copy(set)));
}

static void translate_condition(Terms *terms, Term *term)
{
    term->truth = tidy(terms, pool_keep(terms->pool, new_truth(terms, term)));
    if (formula_piece_count(terms, term->truth) > MAX_PIECES)
        become_symbol(terms, term);
}

static void translate_integer(Terms *terms, Term *term)
{
    Pool *pool = terms->pool;
    term->value = pool_keep(pool, new_value(terms, term));
    if (pool_size(pool, isl_pw_aff_n_piece(term->value)) == 1)
        return;
    term->value = pool_keep(pool, isl_pw_aff_coalesce(isl_pw_aff_copy(term->value)));
    isl_set *graph = pool_keep(pool, isl_set_from_pw_aff(isl_pw_aff_copy(term->value)));
    if (formula_piece_count(terms, graph) > MAX_VALUE_PIECES)
        become_symbol(terms, term);
}

static bool is_translated(Term *term, void *terms)
{
    if (!term->value && !term->truth && !formula_is_quasi_affine(term))
        become_symbol(terms, term);
    return term->value || term->truth;
}

static void translate(Term *term, void *terms)
{
    if (term_is_bool(term))
        translate_condition(terms, term);
    else
        translate_integer(terms, term);
}

isl_pw_aff *formula_value(Terms *terms, Term *integer)
{
    term_visit(terms, integer, is_translated, translate, terms);
    return integer->value;
}

isl_set *formula_truth(Terms *terms, Term *condition)
{
    term_visit(terms, condition, is_translated, translate, terms);
    return condition->truth;
}

static Term *in_type(Terms *terms, Term *x, Scalar scalar)
{
    return term_within(terms, term_number(terms, scalar_begin(scalar)), x,
                       term_number(terms, scalar_end(scalar)));
}

static Term *in_range(Terms *terms, Term *x, Range range)
{
    if (!range.begin)
        return term_truth(terms, true);
    return term_within(terms, term_of(terms, range.begin), x, term_of(terms, range.end));
}

static Term *facts_of_var(Terms *terms, Term *x)
{
    const Var *var = x->head.subject;
    if (var->kind == VAR_SIZE)
        return term_at_most(terms, term_number(terms, 0), x);
    if (var->kind == VAR_INDEX)
        return term_truth(terms, true);
    return term_and(terms, in_range(terms, x, var->range), in_type(terms, x, var->type.scalar));
}

// A declared range says nothing of an element that does not exist: the range may then be empty.
static Term *facts_of_read(Terms *terms, Term *x)
{
    const Tensor *tensor = x->head.subject;
    Term *typed = in_type(terms, x, x->head.type.scalar);
    if (!tensor->range.begin)
        return typed;
    Term *exists = term_in_shape(terms, tensor, x->args);
    return term_and(terms, typed, term_implies(terms, exists, in_range(terms, x, tensor->range)));
}

// a = (a / b) * b + a % b, where the remainder lies between 0 and b.
static Term *facts_of_division(Terms *terms, Term *x)
{
    Term *a = x->args[0], *b = x->args[1], *zero = term_number(terms, 0);
    Term *multiple = term_multiply(terms, term_make(terms, TERM_DIV, a, b), b);
    Term *rest = term_subtract(terms, a, multiple);
    Term *above_b = term_and(terms, term_less(terms, b, rest), term_at_most(terms, rest, zero));
    Term *divides = term_or(terms, term_within(terms, zero, rest, b), above_b);
    if (term_is(x, TERM_MOD))
        divides = term_and(terms, divides, term_equal(terms, x, rest));
    return term_or(terms, divides,
                   term_and(terms, term_equal(terms, b, zero), term_equal(terms, x, zero)));
}

static Term *facts_of_bit_and(Terms *terms, Term *x)
{
    Term *facts = term_truth(terms, true), *zero = term_number(terms, 0);
    for (int i = 0; i < 2; i++) {
        Term *under =
            term_and(terms, term_at_most(terms, zero, x), term_at_most(terms, x, x->args[i]));
        facts = term_and(terms, facts, term_or(terms, term_less(terms, x->args[i], zero), under));
    }
    return facts;
}

static Term *facts_of(Terms *terms, Term *x)
{
    Scalar scalar = x->head.type.scalar;
    if (term_is_bool(x))
        return term_truth(terms, true);
    switch (x->head.kind) {
    case TERM_VAR: return facts_of_var(terms, x);
    case TERM_READ: return facts_of_read(terms, x);
    case TERM_DIV:
    case TERM_MOD: return facts_of_division(terms, x);
    case TERM_BIT_AND: return facts_of_bit_and(terms, x);
    case TERM_POWER: return term_less(terms, term_number(terms, 0), x);
    case TERM_RANK:
        return term_within(terms, term_number(terms, -RANK_INFINITY), x,
                           term_number(terms, RANK_NAN + 1));
    case TERM_WRAP:
        return term_and(terms, in_type(terms, x, scalar),
                        term_implies(terms, in_type(terms, x->args[0], scalar),
                                     term_equal(terms, x, x->args[0])));
    case TERM_OPAQUE: return in_type(terms, x, scalar);
    default: return term_truth(terms, true); // nonlinear.c reasons about products
    }
}

static isl_set *definition(Terms *terms, const Term *symbol)
{
    Pool *pool = terms->pool;
    if (!term_is_bool(symbol))
        return pool_keep(
            pool, isl_pw_aff_eq_set(isl_pw_aff_copy(symbol->value), new_value(terms, symbol)));
    isl_set *truth = pool_keep(pool, new_truth(terms, symbol));
    isl_set *falsity = pool_keep(pool, isl_set_complement(isl_set_copy(symbol->truth)));
    return formula_or(terms, formula_and(terms, symbol->truth, truth),
                      formula_and_not(terms, falsity, truth));
}

isl_set *formula_facts(Terms *terms, Term *symbol)
{
    if (!symbol->facts)
        symbol->facts = formula_is_quasi_affine(symbol)
                            ? definition(terms, symbol)
                            : formula_truth(terms, facts_of(terms, symbol));
    return symbol->facts;
}

void formula_add_symbols(Terms *terms, isl_set *set, TermList *symbols)
{
    int count = pool_size(terms->pool, isl_set_dim(set, isl_dim_param));
    for (unsigned i = 0; i < (unsigned)count; i++) {
        isl_id *id = pool_keep(terms->pool, isl_set_get_dim_id(set, isl_dim_param, i));
        Term *symbol = isl_id_get_user(id);
        if (!term_list_has(symbols, symbol))
            list_push(terms->job, symbols, symbol);
    }
}

isl_set *formula_and(Terms *terms, isl_set *a, isl_set *b)
{
    return pool_keep(terms->pool, isl_set_intersect_params(isl_set_copy(a), isl_set_copy(b)));
}

isl_set *formula_or(Terms *terms, isl_set *a, isl_set *b)
{
    return pool_keep(terms->pool, isl_set_union(isl_set_copy(a), isl_set_copy(b)));
}

isl_set *formula_and_not(Terms *terms, isl_set *a, isl_set *b)
{
    return tidy(terms, pool_keep(terms->pool, isl_set_subtract(isl_set_copy(a), isl_set_copy(b))));
}

isl_set *formula_assume(Terms *terms, isl_set *set, Term *condition)
{
    return formula_and(terms, set, formula_truth(terms, condition));
}

isl_set *formula_exists(Terms *terms, isl_set *set, const TermList *symbols)
{
    list_each (symbol, symbols) {
        isl_id *id = formula_id(terms, *symbol);
        set = pool_keep(terms->pool,
                        isl_set_project_out_param_id(isl_set_copy(set), isl_id_copy(id)));
    }
    return tidy(terms, set);
}

bool formula_is_empty(Terms *terms, isl_set *set)
{
    return pool_test(terms->pool, isl_set_is_empty(set));
}

int formula_piece_count(Terms *terms, isl_set *set)
{
    return pool_size(terms->pool, isl_set_n_basic_set(set));
}

isl_set *formula_tuple(Terms *terms, isl_set *where, Term *const *values, int count)
{
    isl_set *tuple = pool_keep(terms->pool, isl_set_from_params(isl_set_copy(where)));
    for (int i = 0; i < count; i++) {
        isl_pw_aff *value = formula_value(terms, values[i]);
        tuple = pool_keep(
            terms->pool,
            isl_set_flat_product(isl_set_copy(tuple), isl_set_from_pw_aff(isl_pw_aff_copy(value))));
    }
    return tuple;
}

isl_set *formula_image(Terms *terms, isl_set *where, Term *const *values, int count)
{
    isl_set *tuple = formula_tuple(terms, where, values, count);
    return pool_keep(terms->pool, isl_set_project_out_all_params(isl_set_copy(tuple)));
}

bool formula_bound(Terms *terms, isl_set *where, Term *integer, BoundSide side, Wide *bound)
{
    Pool *pool = terms->pool;
    isl_set *image = formula_image(terms, where, &integer, 1);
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
