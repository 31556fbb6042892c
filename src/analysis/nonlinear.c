// Linear consequences of non-linear operations.

#include "analysis/nonlinear.h"

enum { MAX_EXPONENT = 63, MAX_BRIDGED_FACTORS = 4 };

bool nonlinear_is_computed(const Form *symbol)
{
    return form_is(symbol, FORM_PRODUCT) || form_is(symbol, FORM_POWER) ||
           form_is(symbol, FORM_BIT_AND) || form_is(symbol, FORM_WRAP);
}

static Wide power_of_two(Wide exponent)
{
    return exponent < 0 ? 0 : (Wide)1 << exponent;
}

static bool value_at(Forms *forms, isl_set *point, Form *form, Wide *value)
{
    return formula_bound(forms, point, form, BOUND_LOW, value);
}

// A symbol as a function of at most two forms, with their values at a point.
typedef struct {
    Form *a, *b;
    Wide a_value, b_value, result;
} Operation;

static bool evaluate(Forms *forms, isl_set *point, Form *symbol, Operation *op)
{
    op->a = symbol->args[0];
    op->b = form_is(symbol, FORM_PRODUCT) ? form_cofactor(forms, symbol, op->a)
                                          : symbol->args[symbol->head.arg_count - 1];
    if (!value_at(forms, point, op->a, &op->a_value) ||
        !value_at(forms, point, op->b, &op->b_value))
        return false;

    Scalar scalar = symbol->head.type.scalar;
    Wide a = op->a_value, begin = scalar_begin(scalar);
    switch (symbol->head.kind) {
    case FORM_PRODUCT: return !__builtin_mul_overflow(a, op->b_value, &op->result);
    case FORM_BIT_AND: op->result = a & op->b_value; return true;
    case FORM_WRAP:
        op->result = begin + ((a - begin) & (scalar_end(scalar) - begin - 1));
        return true;
    default: op->result = a > MAX_EXPONENT ? 0 : power_of_two(a); return a <= MAX_EXPONENT;
    }
}

Form *nonlinear_find_wrong(Forms *forms, const FormList *symbols, isl_set *point)
{
    list_each (symbol, symbols) {
        Operation op;
        Wide value;
        if (nonlinear_is_computed(*symbol) &&
            !(evaluate(forms, point, *symbol, &op) && value_at(forms, point, *symbol, &value) &&
              value == op.result))
            return *symbol;
    }
    return NULL;
}

static bool excludes(Forms *forms, isl_set *cut, isl_set *point)
{
    return formula_is_empty(forms, formula_and(forms, cut, point));
}

// The products that share a factor.
typedef struct {
    Form *factor;
    FormList products, cofactors;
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
static isl_set *multiply_through(Forms *forms, const Family *family, isl_set *cone, BoundSide side,
                                 Wide bound)
{
    Form *sign = form_number(forms, side == BOUND_LOW ? 1 : -1), *edge = form_number(forms, bound);
    FormList scaled = {0};
    list_push(forms->job, &scaled,
              form_multiply(forms, sign, form_subtract(forms, family->factor, edge)));
    for (int i = 0; i < family->products.count; i++) {
        Form *at_edge = form_multiply(forms, edge, family->cofactors.items[i]);
        list_push(
            forms->job, &scaled,
            form_multiply(forms, sign, form_subtract(forms, family->products.items[i], at_edge)));
    }
    isl_set *anywhere = formula_truth(forms, form_truth(forms, true));
    isl_set *tuple = formula_tuple(forms, anywhere, scaled.items, scaled.count);
    return pool_keep(forms->pool,
                     isl_set_params(isl_set_intersect(isl_set_copy(tuple), isl_set_copy(cone))));
}

static isl_set *cut_by_bounds(Forms *forms, const Family *family, isl_set *piece)
{
    isl_set *cone = homogenize(
        forms->pool, formula_image(forms, piece, family->cofactors.items, family->cofactors.count));
    isl_set *cut = NULL;
    for (BoundSide side = BOUND_LOW; side <= BOUND_HIGH; side++) {
        Wide bound;
        if (!formula_bound(forms, piece, family->factor, side, &bound))
            continue;
        isl_set *half = multiply_through(forms, family, cone, side, bound);
        cut = cut ? formula_and(forms, cut, half) : half;
    }
    if (cut)
        return cut;

    Form *is_negative = form_less(forms, family->factor, form_number(forms, 0));
    isl_set *below = multiply_through(forms, family, cone, BOUND_HIGH, -1);
    isl_set *above = multiply_through(forms, family, cone, BOUND_LOW, 0);
    return formula_or(forms, formula_assume(forms, above, form_not(forms, is_negative)),
                      formula_assume(forms, below, is_negative));
}

// For w >= 0, w * x and w * y are in the order of x and y, and at least w apart.
static isl_set *keeps_order(Forms *forms, Form *w, Form *x, Form *wx, Form *y, Form *wy)
{
    Form *cases[][2] = {
        {form_equal(forms, x, y), form_equal(forms, wx, wy)},
        {form_less(forms, x, y), form_at_most(forms, form_add(forms, wx, w), wy)},
        {form_less(forms, y, x), form_at_most(forms, form_add(forms, wy, w), wx)},
    };
    Form *lemma = form_less(forms, w, form_number(forms, 0));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        lemma = form_or(forms, lemma, form_and(forms, cases[i][0], cases[i][1]));
    return formula_truth(forms, lemma);
}

// Where the piece does not order a cofactor and 0, another, or another's negation, each order is a
// case of its own.
static isl_set *cut_by_order(Forms *forms, const Family *family, isl_set *point, int sign)
{
    Form *times = form_number(forms, sign);
    Form *const *x = family->cofactors.items, *const *wx = family->products.items;
    for (int i = 0; i < family->products.count; i++)
        for (int j = 0; j < (sign ? i : 1); j++) {
            isl_set *cut =
                keeps_order(forms, family->factor, x[i], wx[i], form_multiply(forms, times, x[j]),
                            form_multiply(forms, times, wx[j]));
            if (excludes(forms, cut, point))
                return cut;
        }
    return NULL;
}

typedef LIST(Family) Families;

static Families find_families(Forms *forms, const FormList *symbols)
{
    FormList factors = {0};
    list_each (symbol, symbols)
        for (int i = 0; form_is(*symbol, FORM_PRODUCT) && i < (*symbol)->head.arg_count; i++)
            if (!form_list_has(&factors, (*symbol)->args[i]))
                list_push(forms->job, &factors, (*symbol)->args[i]);

    Families families = {0};
    list_each (factor, &factors) {
        Family family = {.factor = *factor};
        list_each (symbol, symbols) {
            Form *cofactor =
                form_is(*symbol, FORM_PRODUCT) ? form_cofactor(forms, *symbol, *factor) : NULL;
            if (cofactor) {
                list_push(forms->job, &family.products, *symbol);
                list_push(forms->job, &family.cofactors, cofactor);
            }
        }
        list_push(forms->job, &families, family);
    }
    return families;
}

FormList nonlinear_bridges(Forms *forms, const FormList *symbols)
{
    Families families = find_families(forms, symbols);
    FormList factors = {0}, bridges = {0};
    list_each (family, &families)
        if ((families.count <= MAX_BRIDGED_FACTORS || !family->factor->indices.count) &&
            factors.count < MAX_BRIDGED_FACTORS)
            list_push(forms->job, &factors, family->factor);
    for (int i = 0; i < factors.count; i++)
        for (int j = 0; j < i; j++) {
            Form *bridge = form_multiply(forms, factors.items[i], factors.items[j]);
            if (!form_list_has(symbols, bridge))
                list_push(forms->job, &bridges, bridge);
        }
    return bridges;
}

// If two numbers fit in so many bits, then so does `a | b`, which is `a + b - (a & b)`.
static isl_set *cut_by_width(Forms *forms, Form *bit_and, isl_set *piece)
{
    Form *a = bit_and->args[0], *b = bit_and->args[1], *zero = form_number(forms, 0);
    Form *either = form_subtract(forms, form_add(forms, a, b), bit_and);
    Form *lemma = form_truth(forms, true);
    Wide high, limit = 1;
    if (formula_bound(forms, piece, form_make(forms, FORM_MAX, a, b), BOUND_HIGH, &high)) {
        while (limit <= high)
            limit *= 2;
        Form *is_negative = form_less(forms, form_make(forms, FORM_MIN, a, b), zero);
        lemma = form_or(forms, is_negative, form_less(forms, either, form_number(forms, limit)));
    }
    return formula_truth(forms, lemma);
}

static isl_set *cut_by_exponent(Forms *forms, Form *power, isl_set *piece)
{
    Form *lemma = form_truth(forms, true);
    for (BoundSide side = BOUND_LOW; side <= BOUND_HIGH; side++) {
        Wide exponent;
        if (!formula_bound(forms, piece, power->args[0], side, &exponent) ||
            exponent > MAX_EXPONENT)
            continue;
        Form *bound = form_number(forms, power_of_two(exponent));
        lemma = form_and(forms, lemma,
                         side == BOUND_LOW ? form_at_most(forms, bound, power)
                                           : form_at_most(forms, power, bound));
    }
    return formula_truth(forms, lemma);
}

isl_set *nonlinear_cut(Forms *forms, const FormList *symbols, isl_set *piece, isl_set *point)
{
    isl_set *cut = formula_truth(forms, form_truth(forms, true));
    list_each (symbol, symbols) {
        if (form_is(*symbol, FORM_BIT_AND))
            cut = formula_and(forms, cut, cut_by_width(forms, *symbol, piece));
        if (form_is(*symbol, FORM_POWER))
            cut = formula_and(forms, cut, cut_by_exponent(forms, *symbol, piece));
    }
    Families families = find_families(forms, symbols);
    list_each (family, &families) {
        isl_set *more = cut_by_bounds(forms, family, piece);
        if (formula_piece_count(forms, more) == 1 || !excludes(forms, cut, point))
            cut = formula_and(forms, cut, more);
    }
    return excludes(forms, cut, point) ? cut : NULL;
}

isl_set *nonlinear_order(Forms *forms, const FormList *symbols, isl_set *point)
{
    static const int signs[] = {1, 0, -1};
    Families families = find_families(forms, symbols);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        list_each (family, &families) {
            isl_set *cut = cut_by_order(forms, family, point, signs[i]);
            if (cut)
                return cut;
        }
    return NULL;
}

FormList nonlinear_powers(Forms *forms, const FormList *symbols, isl_set *piece)
{
    FormList cases = {0};
    list_each (symbol, symbols) {
        if (cases.count || !form_is(*symbol, FORM_POWER))
            continue;
        Form *exponent = (*symbol)->args[0];
        Wide low, high;
        if (!formula_bound(forms, piece, exponent, BOUND_LOW, &low) || low < 0 ||
            !formula_bound(forms, piece, exponent, BOUND_HIGH, &high) || high > MAX_EXPONENT)
            continue;
        for (Wide n = low; low < high && n <= high; n++)
            list_push(forms->job, &cases,
                      form_and(forms, form_equal(forms, exponent, form_number(forms, n)),
                               form_equal(forms, *symbol, form_number(forms, power_of_two(n)))));
    }
    return cases;
}

FormList nonlinear_cases(Forms *forms, isl_set *point, Form *wrong)
{
    FormList cases = {0};
    Operation op;
    if (!evaluate(forms, point, wrong, &op))
        return cases;

    Form *a = form_number(forms, op.a_value), *result = form_number(forms, op.result);
    Form *same = form_equal(forms, op.a, a);
    Form *below = form_less(forms, op.a, a), *above = form_less(forms, a, op.a);
    Form *is_right = form_equal(forms, wrong, result);
    if (form_is(wrong, FORM_PRODUCT)) {
        is_right = form_equal(forms, wrong, form_multiply(forms, a, op.b));
    } else if (form_is(wrong, FORM_BIT_AND)) {
        is_right =
            form_implies(forms, form_equal(forms, op.b, form_number(forms, op.b_value)), is_right);
    } else if (form_is(wrong, FORM_POWER)) {
        below = form_and(forms, below, form_at_most(forms, wrong, result));
        above = form_and(forms, above, form_at_most(forms, result, wrong));
    }
    list_push(forms->job, &cases, form_and(forms, same, is_right));
    list_push(forms->job, &cases, below);
    list_push(forms->job, &cases, above);
    return cases;
}
