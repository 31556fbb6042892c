// Linear consequences of non-linear operations.

#include "analysis/nonlinear.h"

enum { MAX_EXPONENT = 63 };

bool nonlinear_is_computed(const Term *symbol)
{
    return term_is(symbol, TERM_PRODUCT) || term_is(symbol, TERM_POWER) ||
           term_is(symbol, TERM_BIT_AND) || term_is(symbol, TERM_WRAP);
}

static bool value_at(Terms *terms, isl_set *point, Term *term, Wide *value)
{
    return formula_bound(terms, point, term, BOUND_LOW, value);
}

// A symbol as a function of at most two terms, with their values at a point.
typedef struct {
    Term *a, *b;
    Wide a_value, b_value, result;
} Operation;

static bool evaluate(Terms *terms, isl_set *point, Term *symbol, Operation *op)
{
    op->a = symbol->args[0];
    op->b = term_is(symbol, TERM_PRODUCT) ? term_cofactor(terms, symbol, op->a)
                                          : symbol->args[symbol->head.arg_count - 1];
    if (!value_at(terms, point, op->a, &op->a_value) ||
        !value_at(terms, point, op->b, &op->b_value))
        return false;

    Scalar scalar = symbol->head.type.scalar;
    Wide a = op->a_value, begin = scalar_begin(scalar);
    switch (symbol->head.kind) {
    case TERM_PRODUCT: return !__builtin_mul_overflow(a, op->b_value, &op->result);
    case TERM_BIT_AND: op->result = a & op->b_value; return true;
    case TERM_WRAP:
        op->result = begin + ((a - begin) & (scalar_end(scalar) - begin - 1));
        return true;
    default:
        op->result = a > MAX_EXPONENT ? 0 : (Wide)1 << (a < 0 ? 0 : (int)a);
        return a <= MAX_EXPONENT;
    }
}

Term *nonlinear_find_wrong(Terms *terms, const TermList *symbols, isl_set *point)
{
    list_each (symbol, symbols) {
        Operation op;
        Wide value;
        if (nonlinear_is_computed(*symbol) &&
            !(evaluate(terms, point, *symbol, &op) && value_at(terms, point, *symbol, &value) &&
              value == op.result))
            return *symbol;
    }
    return NULL;
}

static bool excludes(Terms *terms, isl_set *cut, isl_set *point)
{
    return formula_is_empty(terms, formula_and(terms, cut, point));
}

// The products that share a factor.
typedef struct {
    Term *factor;
    TermList products, cofactors;
} Family;

// Multiplies each constraint of a polyhedron by a new first dimension:
//     { [x] : a.x + b >= 0 }  =>  { [w, wx] : a.wx + b w >= 0 }
static isl_set *homogenize(Pool *pool, isl_set *polyhedron)
{
    isl_basic_set *hull =
        pool_keep(pool, isl_set_simple_hull(isl_set_remove_divs(isl_set_copy(polyhedron))));
    enum isl_dim_type c = isl_dim_cst, p = isl_dim_param, s = isl_dim_set, d = isl_dim_div;
    isl_mat *equal =
        isl_mat_insert_zero_cols(isl_basic_set_equalities_matrix(hull, c, p, s, d), 0, 1);
    isl_mat *above =
        isl_mat_insert_zero_cols(isl_basic_set_inequalities_matrix(hull, c, p, s, d), 0, 1);
    isl_space *space = isl_space_add_dims(isl_basic_set_get_space(hull), isl_dim_set, 1);
    return pool_keep(pool, isl_set_from_basic_set(isl_basic_set_from_constraint_matrices(
                               space, equal, above, c, p, s, d)));
}

// The constraints among the cofactors still hold when multiplied by the factor's distance from its
// bound. This is what takes `g < G` and `C >= 0` to `g * C + C <= G * C`.
static isl_set *multiply_through(Terms *terms, const Family *family, isl_set *cone, BoundSide side,
                                 Wide bound)
{
    Term *sign = term_number(terms, side == BOUND_LOW ? 1 : -1), *edge = term_number(terms, bound);
    TermList scaled = {0};
    list_push(terms->job, &scaled,
              term_multiply(terms, sign, term_subtract(terms, family->factor, edge)));
    for (int i = 0; i < family->products.count; i++) {
        Term *at_edge = term_multiply(terms, edge, family->cofactors.items[i]);
        list_push(
            terms->job, &scaled,
            term_multiply(terms, sign, term_subtract(terms, family->products.items[i], at_edge)));
    }
    isl_set *anywhere = formula_truth(terms, term_truth(terms, true));
    isl_set *tuple = formula_tuple(terms, anywhere, scaled.items, scaled.count);
    return pool_keep(terms->pool,
                     isl_set_params(isl_set_intersect(isl_set_copy(tuple), isl_set_copy(cone))));
}

static isl_set *cut_by_bounds(Terms *terms, const Family *family, isl_set *piece)
{
    isl_set *cone = homogenize(
        terms->pool, formula_image(terms, piece, family->cofactors.items, family->cofactors.count));
    isl_set *cut = NULL;
    for (BoundSide side = BOUND_LOW; side <= BOUND_HIGH; side++) {
        Wide bound;
        if (!formula_bound(terms, piece, family->factor, side, &bound))
            continue;
        isl_set *half = multiply_through(terms, family, cone, side, bound);
        cut = cut ? formula_and(terms, cut, half) : half;
    }
    if (cut)
        return cut;

    Term *is_negative = term_less(terms, family->factor, term_number(terms, 0));
    isl_set *below = multiply_through(terms, family, cone, BOUND_HIGH, -1);
    isl_set *above = multiply_through(terms, family, cone, BOUND_LOW, 0);
    return formula_or(terms, formula_assume(terms, above, term_not(terms, is_negative)),
                      formula_assume(terms, below, is_negative));
}

// Where the piece does not order two cofactors, each order is a case of its own.
static isl_set *cut_by_order(Terms *terms, const Family *family, isl_set *point)
{
    Term *w = family->factor, *zero = term_number(terms, 0);
    for (int i = -1; i < family->products.count; i++)
        for (int j = i + 1; j < family->products.count; j++) {
            Term *x = i < 0 ? zero : family->cofactors.items[i], *y = family->cofactors.items[j];
            Term *wx = i < 0 ? zero : family->products.items[i], *wy = family->products.items[j];
            Term *cases[][2] = {
                {term_equal(terms, x, y), term_equal(terms, wx, wy)},
                {term_less(terms, x, y), term_at_most(terms, term_add(terms, wx, w), wy)},
                {term_less(terms, y, x), term_at_most(terms, term_add(terms, wy, w), wx)},
            };
            Term *lemma = term_less(terms, w, zero);
            for (size_t k = 0; k < COUNT_OF(cases); k++)
                lemma = term_or(terms, lemma, term_and(terms, cases[k][0], cases[k][1]));
            if (excludes(terms, formula_truth(terms, lemma), point))
                return formula_truth(terms, lemma);
        }
    return NULL;
}

typedef LIST(Family) Families;

static Families find_families(Terms *terms, const TermList *symbols)
{
    TermList factors = {0};
    list_each (symbol, symbols)
        for (int i = 0; term_is(*symbol, TERM_PRODUCT) && i < (*symbol)->head.arg_count; i++)
            if (!term_list_has(&factors, (*symbol)->args[i]))
                list_push(terms->job, &factors, (*symbol)->args[i]);

    Families families = {0};
    list_each (factor, &factors) {
        Family family = {.factor = *factor};
        list_each (symbol, symbols) {
            Term *cofactor =
                term_is(*symbol, TERM_PRODUCT) ? term_cofactor(terms, *symbol, *factor) : NULL;
            if (cofactor) {
                list_push(terms->job, &family.products, *symbol);
                list_push(terms->job, &family.cofactors, cofactor);
            }
        }
        list_push(terms->job, &families, family);
    }
    return families;
}

// If two numbers fit in so many bits, then so does `a | b`, which is `a + b - (a & b)`.
static isl_set *cut_by_width(Terms *terms, Term *bit_and, isl_set *piece)
{
    Term *a = bit_and->args[0], *b = bit_and->args[1], *zero = term_number(terms, 0);
    Term *either = term_subtract(terms, term_add(terms, a, b), bit_and);
    Term *lemma = term_truth(terms, true);
    Wide high, limit = 1;
    if (formula_bound(terms, piece, term_make(terms, TERM_MAX, a, b), BOUND_HIGH, &high)) {
        while (limit <= high)
            limit *= 2;
        Term *is_negative = term_less(terms, term_make(terms, TERM_MIN, a, b), zero);
        lemma = term_or(terms, is_negative, term_less(terms, either, term_number(terms, limit)));
    }
    return formula_truth(terms, lemma);
}

static isl_set *cut_by_exponent(Terms *terms, Term *power, isl_set *piece)
{
    Term *lemma = term_truth(terms, true);
    Wide exponent;
    if (formula_bound(terms, piece, power->args[0], BOUND_HIGH, &exponent) &&
        exponent <= MAX_EXPONENT)
        lemma = term_at_most(terms, power,
                             term_number(terms, (Wide)1 << (exponent < 0 ? 0 : exponent)));
    return formula_truth(terms, lemma);
}

isl_set *nonlinear_cut(Terms *terms, const TermList *symbols, isl_set *piece, isl_set *point)
{
    isl_set *cut = formula_truth(terms, term_truth(terms, true));
    list_each (symbol, symbols) {
        if (term_is(*symbol, TERM_BIT_AND))
            cut = formula_and(terms, cut, cut_by_width(terms, *symbol, piece));
        if (term_is(*symbol, TERM_POWER))
            cut = formula_and(terms, cut, cut_by_exponent(terms, *symbol, piece));
    }
    if (excludes(terms, cut, point))
        return cut;

    Families families = find_families(terms, symbols);
    list_each (family, &families) {
        cut = cut_by_bounds(terms, family, piece);
        if (excludes(terms, cut, point))
            return cut;
    }
    list_each (family, &families) {
        cut = cut_by_order(terms, family, point);
        if (cut)
            return cut;
    }
    return NULL;
}

TermList nonlinear_cases(Terms *terms, isl_set *point, Term *wrong)
{
    TermList cases = {0};
    Operation op;
    if (!evaluate(terms, point, wrong, &op))
        return cases;

    Term *a = term_number(terms, op.a_value), *result = term_number(terms, op.result);
    Term *same = term_equal(terms, op.a, a);
    Term *below = term_less(terms, op.a, a), *above = term_less(terms, a, op.a);
    Term *is_right = term_equal(terms, wrong, result);
    if (term_is(wrong, TERM_PRODUCT)) {
        is_right = term_equal(terms, wrong, term_multiply(terms, a, op.b));
    } else if (term_is(wrong, TERM_BIT_AND)) {
        is_right =
            term_implies(terms, term_equal(terms, op.b, term_number(terms, op.b_value)), is_right);
    } else if (term_is(wrong, TERM_POWER)) {
        below = term_and(terms, below, term_at_most(terms, wrong, result));
        above = term_and(terms, above, term_at_most(terms, result, wrong));
    }
    list_push(terms->job, &cases, term_and(terms, same, is_right));
    list_push(terms->job, &cases, below);
    list_push(terms->job, &cases, above);
    return cases;
}
