// Settles terms into typed expressions: the rules of conversion.

#include "lang/term.h"

static bool is_inexact(Scalar scalar)
{
    return scalar_is_float(scalar) || scalar_is_complex(scalar);
}

static const Expr *splat(Checker *c, const Expr *expr, int lanes)
{
    if (expr->type.lanes == lanes)
        return expr;
    Expr vector = {EXPR_VECTOR, type_of(expr->type.scalar, lanes), .loc = expr->loc};
    for (int i = 0; i < lanes; i++)
        list_push(c->job, &vector.args, expr);
    return expr_build(c->job, &vector);
}

static const Expr *constant_at(Checker *c, Scalar scalar, Value value, Loc loc)
{
    return job_make(c->job, Expr, EXPR_CONSTANT, type_of(scalar, 1), loc, .constant = value);
}

static _Noreturn void refuse_type(Checker *c, const Term *term, Type wanted)
{
    bool is_float = term_is_loose(term) && term->type.scalar == SCALAR_F64;
    const char *found = is_float ? "a float"
                        : term_is_loose(term)
                            ? "an integer"
                            : job_format(c->job, "%s", type_name(term->type).text);
    const char *help = job_format(c->job, "convert it, as in %s(x)", scalars[wanted.scalar].name);
    if (term->type.lanes > 1 && term->type.lanes != wanted.lanes)
        help = "pick lanes, as in v.x, v.xy or v[0]";
    else if (wanted.scalar == SCALAR_BOOL)
        help = "compare it, as in 'x != 0'";
    else if (is_float)
        help = "convert the integers beside it, as in f32(n), or round it, as in i32(x)";
    check_mismatch(c, term->loc, "wrong-type", help, "expected %s, but this is %s",
                   type_name(wanted).text, found);
}

static const Expr *settle_number(Checker *c, const Term *term, Scalar scalar)
{
    Value value;
    if (!literal_to_value(term->number, scalar, &value)) {
        if (scalar == SCALAR_BOOL)
            refuse_type(c, term, TYPE(BOOL));
        check_mismatch(c, term->loc, "literal-range",
                       is_inexact(scalar) ? "use a wider type, or write 'inf'"
                                          : "convert the values beside it to a wider type",
                       "this number does not fit %s", scalars[scalar].name);
    }
    if (is_inexact(scalar) && value.re == 0 && term->number.real != 0 && check_may_warn(c))
        diag_warning(c->job, term->loc, "literal-underflow", "this number rounds to 0 in %s",
                     scalars[scalar].name);
    return constant_at(c, scalar, value, term->loc);
}

static const Var *let_var(Checker *c, const Term *term, Scalar scalar)
{
    Let *let = term->let;
    list_each (var, &let->vars) {
        if ((*var)->type.scalar == scalar)
            return *var;
        if (term->has_quotient && is_inexact((*var)->type.scalar) != is_inexact(scalar))
            check_mismatch(c, term->loc, "ambiguous-division",
                           job_format(c->job,
                                      "give it a type, as in 'let %s: index' or 'let %s: f32'",
                                      let->name.text, let->name.text),
                           "'%s' holds a quotient, and is used both as an integer and as a float",
                           let->name.text);
    }
    Type type = type_of(scalar, term->type.lanes);
    const Expr *value = term_as(c, term->args[0], type);
    const Var *var =
        job_make(c->job, Var, VAR_LET, let->name.text, let->name.loc, type, .value = value);
    limit_expr(c, value, let->name.loc, var);
    list_push(c->job, &let->vars, var);
    return var;
}

// A let whose value is constant in this type needs no Var, so that it can be a view's width.
static const Expr *build_let(Checker *c, const Term *term, Scalar scalar)
{
    const Var *var = let_var(c, term, scalar);
    if (var->value->kind == EXPR_CONSTANT)
        return var->value;
    return job_make(c->job, Expr, EXPR_VAR, var->type, term->loc, .var = var);
}

const Expr *term_build(Checker *c, Term *term, Scalar scalar)
{
    if (term->kind == TERM_LET)
        return build_let(c, term, scalar);

    Type type = type_of(scalar, term->type.lanes);
    const Expr *args[MAX_OPERANDS];
    Expr node = {EXPR_OP, type, term->loc, .args.items = args, .op = term->op};
    for (int i = 0; i < MAX_OPERANDS && term->args[i]; i++) {
        bool is_condition = term->kind == TERM_SELECT && i == 0;
        args[node.args.count++] =
            term_as(c, term->args[i],
                    is_condition ? type_of(SCALAR_BOOL, term->args[0]->type.lanes) : type);
    }
    if (term->kind == TERM_OP) {
        node.type = op_result_type(term->op, type);
    } else if (term->kind == TERM_SELECT) {
        node.kind = EXPR_SELECT;
    } else {
        node.kind = EXPR_REDUCE;
        node.loops = term->loops;
    }
    return expr_build(c->job, &node);
}

static const Expr *settle_loose(Checker *c, Term *term, Scalar scalar)
{
    Type type = type_of(scalar, term->type.lanes);
    if (term->kind == TERM_GUESS) {
        if (term->recurrence)
            infer_from_use(term->recurrence, scalar);
        return term_placeholder(c, type, term->loc)->expr;
    }
    if (term->type.scalar == SCALAR_F64 && !is_inexact(scalar))
        refuse_type(c, term, type);
    if (term->kind == TERM_NUMBER)
        return settle_number(c, term, scalar);
    if (scalar_is_complex(scalar))
        return expr_cast(c->job, scalar,
                         term_as(c, term, type_of(scalar_real(scalar), type.lanes)));

    bool has_op = term->kind == TERM_OP || term->kind == TERM_REDUCE;
    if (!has_op || ops[term->op].accepts & 1U << scalars[scalar].class)
        return term_build(c, term, scalar);
    if (scalar == SCALAR_BOOL)
        refuse_type(c, term, type);
    return expr_cast(c->job, scalar, term_settle(c, term)); // a bitwise operation among floats
}

// The least of no indices is the largest index, which must not wrap to -1 when it is stored.
static const Expr *saturate_extreme(Checker *c, const Expr *reduction, Scalar scalar)
{
    Value identity = value_identity(reduction->op, scalar);
    if (scalar == SCALAR_U64 && identity.i < 0)
        identity.i = INT64_MAX;
    return expr_binary(c->job, reduction->op, reduction, expr_index(c->job, identity.i));
}

// `c ? j : D[i]` into i32 becomes `c ? i32(j) : D[i]`, which keeps data out of 64-bit arithmetic.
static const Expr *narrow_index(Checker *c, Term *term, Scalar scalar)
{
    if (term->kind == TERM_REDUCE && term->type.lanes == 1 &&
        (term->op == OP_MIN || term->op == OP_MAX))
        return expr_cast(c->job, scalar, saturate_extreme(c, term->expr, scalar));
    if (term->kind != TERM_SELECT || term->type.lanes > 1 || term->expr->kind != EXPR_SELECT)
        return expr_cast(c->job, scalar, term->expr);
    const Expr *sides[2];
    for (int i = 0; i < 2; i++) {
        Term *side = term->args[i + 1];
        bool is_index = term_is_loose(side) || side->type.scalar == SCALAR_INDEX;
        sides[i] =
            is_index ? term_as(c, side, type_of(scalar, 1)) : expr_cast(c->job, scalar, side->expr);
    }
    return expr_select(c->job, term_as(c, term->args[0], TYPE(BOOL)), sides[0], sides[1]);
}

// Widening the operands of `2 * pad + 1`, rather than its result, leaves it affine for the proofs.
static const Expr *widen_to_index(Checker *c, Term *term)
{
    const Term *value = term;
    while (value->kind == TERM_LET)
        value = value->args[0];
    if (term->is_count && value->kind != TERM_TYPED)
        return term_build(c, term, SCALAR_INDEX);
    return expr_cast(c->job, SCALAR_INDEX, term->expr);
}

static const Expr *convert_typed(Checker *c, Term *term, Scalar to)
{
    Scalar from = term->type.scalar;
    if (to == SCALAR_INDEX && scalar_is_integer(from))
        return widen_to_index(c, term);
    if (from == SCALAR_INDEX && scalar_is_integer(to))
        return narrow_index(c, term, to);
    if (from == SCALAR_INDEX && is_inexact(to) && term->has_quotient)
        check_mismatch(c, term->loc, "ambiguous-division",
                       "write f32(a) / b for a fraction, or f32(a / b) to round down",
                       "a quotient of integers is used as a float");
    if ((from == SCALAR_INDEX && is_inexact(to)) || from == scalar_real(to))
        return expr_cast(c->job, to, term->expr);
    refuse_type(c, term, type_of(to, term->type.lanes));
}

static const Expr *settle(Checker *c, Term *term, Scalar scalar)
{
    if (term->expr && term->type.scalar == scalar)
        return term->expr;
    list_each (earlier, &term->settled)
        if ((*earlier)->type.scalar == scalar)
            return *earlier;
    const Expr *expr = term->expr ? convert_typed(c, term, scalar) : settle_loose(c, term, scalar);
    if (term->args[0])
        list_push(c->job, &term->settled, expr);
    return expr;
}

const Expr *term_as(Checker *c, Term *term, Type type)
{
    if (term->type.lanes > 1 && term->type.lanes != type.lanes)
        refuse_type(c, term, type);
    return splat(c, settle(c, term, type.scalar), type.lanes);
}

const Expr *term_settle(Checker *c, Term *term)
{
    // A type that is merely the default says nothing of a recurrence variable.
    if (term->is_guess)
        return term_placeholder(c, term->type, term->loc)->expr;
    return settle(c, term, term->type.scalar);
}

const Expr *term_convert(Checker *c, Term *term, Scalar to)
{
    bool is_loose_integer = term_is_loose(term) && term->type.scalar == SCALAR_INDEX;
    if (term->kind == TERM_NUMBER && is_loose_integer && !term->number.is_huge &&
        scalar_is_integer(to)) {
        Value wrapped;
        literal_to_value(term->number, to, &wrapped);
        return constant_at(c, to, wrapped, term->loc);
    }
    bool adapts = is_inexact(to) || (is_loose_integer && to != SCALAR_BOOL);
    if (term_is_loose(term) && !term->is_guess && adapts)
        return settle(c, term, to);
    const Expr *expr = term_settle(c, term);
    return expr_build(
        c->job, &(Expr){EXPR_CAST, type_of(to, expr->type.lanes), term->loc, .args = EXPRS(expr)});
}
