// Divides a weight out of each variable of a linear recurrence.

#include "schedule/plane_scale.h"

#include <float.h>
#include <math.h>

#include "analysis/part_index.h"
#include "lang/expr.h"
#include "schedule/plane_cell.h"

enum { MAX_DEPTH = 8 };

// A NULL weight or divisor stands for 1.
typedef struct {
    const Expr *weight, *neighbour;
    bool is_negated;
} Term;

// factor * the sum of the terms
typedef struct {
    const Expr *factor;
    LIST(Term) terms;
} Form;

typedef struct {
    Job *job;
    const Plane *plane;
    int axis;
    Scalar scalar;
    const Expr *divisors[MAX_PLANE_VARIABLES]; // at a coordinate above 0
    bool is_settled[MAX_PLANE_VARIABLES];
} Scaler;

// Arithmetic on weights

static const Expr *number(const Scaler *s, double value)
{
    return expr_constant(s->job, s->scalar, value_from_double(value, s->scalar));
}

static const Expr *compare(const Scaler *s, Op op, const Expr *x, double bound)
{
    return expr_binary(s->job, op, expr_unary(s->job, OP_ABS, x), number(s, bound));
}

static const Expr *at_most_one(const Scaler *s, const Expr *x)
{
    return x ? expr_select(s->job, compare(s, OP_LE, x, 1), x, number(s, NAN)) : NULL;
}

static const Expr *times(const Scaler *s, const Expr *x, const Expr *y)
{
    return x && y ? expr_binary(s->job, OP_MUL, x, y) : x ? x : y;
}

static const Expr *times_weight(const Scaler *s, const Expr *x, const Expr *y)
{
    const Expr *product = times(s, x, y);
    if (!x || !y)
        return product;
    const Expr *is_zero =
        expr_binary(s->job, OP_OR, compare(s, OP_EQ, x, 0), compare(s, OP_EQ, y, 0));
    const Expr *is_normal = compare(s, OP_GE, product, s->scalar == SCALAR_F32 ? FLT_MIN : DBL_MIN);
    return expr_select(s->job, expr_binary(s->job, OP_OR, is_zero, is_normal), product,
                       number(s, NAN));
}

static const Expr *over(const Scaler *s, const Expr *x, const Expr *divisor)
{
    return divisor ? expr_binary(s->job, OP_DIV, x ? x : number(s, 1), divisor) : x;
}

// The edge at coordinate 0 is held as it is.
static const Expr *divisor_at(const Scaler *s, int variable, const Expr *coordinate)
{
    const Expr *divisor = s->divisors[variable];
    if (!divisor)
        return NULL;
    Map values = {0};
    map_put(s->job, &values, s->plane->coordinates[s->axis], (void *)coordinate);
    return expr_select(s->job, expr_binary(s->job, OP_GT, coordinate, expr_index(s->job, 0)),
                       expr_substitute(s->job, divisor, &values), number(s, 1));
}

// What a term's held neighbour is multiplied by, in a cell whose coordinate is above 0.
static const Expr *held_weight(const Scaler *s, const Term *term)
{
    const Neighbour *neighbour = plane_neighbour(s->plane, term->neighbour);
    int back = neighbour->back[s->axis];
    const Expr *here = expr_var(s->job, s->plane->coordinates[s->axis]);
    return times_weight(s, term->weight,
                        back ? divisor_at(s, neighbour->variable, index_plus(s->job, here, -back))
                             : s->divisors[neighbour->variable]);
}

// Linear forms

static bool is_weight(const Scaler *s, const Expr *expr)
{
    return !cell_reads_neighbour(s->plane, expr) &&
           !expr_uses_var(expr, s->plane->coordinates[!s->axis]);
}

static bool gather_terms(const Scaler *s, Form *form, const Expr *expr, Term outer, int depth)
{
    if (plane_neighbour(s->plane, expr)) {
        outer.neighbour = expr;
        list_push(s->job, &form->terms, outer);
        return true;
    }
    if (expr->kind != EXPR_OP || depth == MAX_DEPTH)
        return false;
    const Expr *const *args = expr->args.items;
    Term last = outer;
    last.is_negated ^= expr->op == OP_SUB || expr->op == OP_NEG;
    if (expr->op == OP_NEG)
        return gather_terms(s, form, args[0], last, depth + 1);
    if (expr->op == OP_ADD || expr->op == OP_SUB)
        return gather_terms(s, form, args[0], outer, depth + 1) &&
               gather_terms(s, form, args[1], last, depth + 1);
    for (int side = 0; side < 2 && expr->op == OP_MUL; side++)
        if (is_weight(s, args[side])) {
            outer.weight = times_weight(s, outer.weight, args[side]);
            return gather_terms(s, form, args[!side], outer, depth + 1);
        }
    return false;
}

static bool read_form(const Scaler *s, Form *form, const Expr *expr)
{
    for (int side = 0; side < 2 && expr->kind == EXPR_OP && expr->op == OP_MUL; side++) {
        const Expr *factor = expr->args.items[side];
        if (!cell_reads_neighbour(s->plane, factor) && !is_weight(s, factor)) {
            form->factor = factor;
            return gather_terms(s, form, expr->args.items[!side], (Term){0}, 0);
        }
    }
    return gather_terms(s, form, expr, (Term){0}, 0);
}

static const Expr *add_term(const Scaler *s, const Expr *sum, const Term *term, const Expr *value)
{
    if (sum)
        return expr_binary(s->job, term->is_negated ? OP_SUB : OP_ADD, sum, value);
    return term->is_negated ? expr_unary(s->job, OP_NEG, value) : value;
}

// Left to itself, a compiler may fuse the product that made `sum` instead, and work that out twice.
static const Expr *add_product(const Scaler *s, const Expr *sum, const Term *term,
                               const Expr *weight)
{
    if (!sum || !weight)
        return add_term(s, sum, term, times(s, weight, term->neighbour));
    return expr_build(
        s->job, &(Expr){.kind = EXPR_OP,
                        .op = OP_FMA,
                        .type = sum->type,
                        .args = EXPRS(add_term(s, NULL, term, weight), term->neighbour, sum)});
}

// The scaled plane

static int variable_of(const Scaler *s, const Term *term)
{
    return plane_neighbour(s->plane, term->neighbour)->variable;
}

// A variable takes the weight of its first term in another variable that has its divisor. One with
// a factor needs none, and neither does the first of a cycle.
static void choose_divisors(Scaler *s, const Form *forms, const Term **pivots)
{
    int count = s->plane->variable_count;
    for (int v = 0; v < count; v++) {
        s->is_settled[v] = forms[v].factor != NULL;
        pivots[v] = forms[v].factor ? forms[v].terms.items : NULL;
    }
    for (int round = 0; round < count; round++) {
        for (int v = 0; v < count; v++)
            list_each (term, &forms[v].terms)
                if (!s->is_settled[v] && s->is_settled[variable_of(s, term)]) {
                    s->divisors[v] = at_most_one(s, held_weight(s, term));
                    s->is_settled[v] = true;
                    pivots[v] = term;
                }
        s->is_settled[round] = true;
    }
}

// The arms of a choice take the weight, so that they can still be hoisted.
static const Expr *absorb(const Scaler *s, const Expr *factor, const Expr *weight, int depth)
{
    if (factor->kind != EXPR_SELECT || is_weight(s, factor) || depth == MAX_DEPTH)
        return times_weight(s, factor, weight);
    const Expr *const *args = factor->args.items;
    return expr_select(s->job, args[0], absorb(s, args[1], weight, depth + 1),
                       absorb(s, args[2], weight, depth + 1));
}

static const Expr *scale_inner(const Scaler *s, int variable, const Form *form, const Term *pivot)
{
    const Expr *divisor =
        form->factor ? at_most_one(s, held_weight(s, pivot)) : s->divisors[variable];
    const Expr *sum = pivot ? add_term(s, NULL, pivot, pivot->neighbour) : NULL;
    list_each (term, &form->terms) {
        const Neighbour *neighbour = plane_neighbour(s->plane, term->neighbour);
        bool cancels =
            !form->factor && neighbour->variable == variable && !neighbour->back[s->axis];
        const Expr *weight = cancels ? term->weight : over(s, held_weight(s, term), divisor);
        if (term != pivot)
            sum = add_product(s, sum, term, weight);
    }
    return form->factor ? times(s, absorb(s, form->factor, divisor, 0), sum) : sum;
}

static bool scale_edge(const Scaler *s, int variable, bool is_above_0, const Expr **value)
{
    Form form = {0};
    bool is_linear = cell_reads_neighbour(s->plane, *value);
    if (is_linear && !read_form(s, &form, *value))
        return false;
    if (!is_above_0 || ((*value)->kind == EXPR_CONSTANT && (*value)->constant.re == 0))
        return true;
    const Expr *sum = is_linear ? NULL : *value;
    list_each (term, &form.terms)
        sum = add_term(s, sum, term, times(s, held_weight(s, term), term->neighbour));
    *value = over(s, times(s, form.factor, sum), s->divisors[variable]);
    return true;
}

// A sink of a divided variable must lie at one coordinate. It becomes a sink for each term, so
// that the divisors are applied once, to the totals.
static bool scale_sink(const Scaler *s, const Sink *sink, Plane *scaled, const Expr **result)
{
    Form form = {0};
    if ((!sink->is_pick && sink->op != OP_ADD) || !read_form(s, &form, sink->term))
        return false;
    bool is_divided = false;
    list_each (term, &form.terms)
        is_divided |= s->divisors[variable_of(s, term)] != NULL;
    if (!is_divided) {
        list_push(s->job, &scaled->sinks, *sink);
        *result = expr_var(s->job, sink->result);
        return true;
    }
    list_each (term, &form.terms) {
        Sink part = *sink;
        part.term = times(s, form.factor, times(s, term->weight, term->neighbour));
        part.result = job_copy(s->job, sink->result, sizeof *sink->result);
        list_push(s->job, &scaled->sinks, part);
        const Expr *divisor = divisor_at(s, variable_of(s, term), sink->spans[s->axis].begin);
        *result = add_term(s, *result, term, times(s, divisor, expr_var(s->job, part.result)));
    }
    return sink->is_single[s->axis];
}

const ScaledPlane *plane_scale(Job *job, const Plane *plane, int axis)
{
    Scaler s = {job, plane, axis, .scalar = plane->variables[0]->type.scalar};
    Form forms[MAX_PLANE_VARIABLES] = {0};
    const Term *pivots[MAX_PLANE_VARIABLES] = {0};
    if (plane->stores.count || (s.scalar != SCALAR_F32 && s.scalar != SCALAR_F64))
        return NULL;
    for (int v = 0; v < plane->variable_count; v++)
        if (plane->variables[v]->type.scalar != s.scalar ||
            !read_form(&s, &forms[v], plane->values[1][1][v]))
            return NULL;
    choose_divisors(&s, forms, pivots);

    ScaledPlane *scaled = job_make(job, ScaledPlane, .plane = *plane);
    for (int v = 0; v < plane->variable_count; v++) {
        const Expr *(*values)[2][MAX_PLANE_VARIABLES] = scaled->plane.values;
        values[1][1][v] = scale_inner(&s, v, &forms[v], pivots[v]);
        if (!scale_edge(&s, v, false, &values[0][0][v]) ||
            !scale_edge(&s, v, axis == 1, &values[0][1][v]) ||
            !scale_edge(&s, v, axis == 0, &values[1][0][v]))
            return NULL;
        // A constant weight above 1 would send every plane round again.
        const Expr *weight = pivots[v] ? pivots[v]->weight : NULL;
        if (weight && weight->kind == EXPR_CONSTANT && !(fabs(weight->constant.re) <= 1))
            return NULL;
    }
    scaled->plane.sinks.items = NULL;
    scaled->plane.sinks.count = scaled->plane.sinks.capacity = 0;
    for (int i = 0; i < plane->sinks.count; i++)
        if (!scale_sink(&s, &plane->sinks.items[i], &scaled->plane, &scaled->results[i]))
            return NULL;
    return scaled->plane.sinks.count <= MAX_PLANE_SINKS ? scaled : NULL;
}
