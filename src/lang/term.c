// Makes terms: the typing rules of operators, choices and reductions.

#include "lang/term.h"

#include "lang/precedence.h"

Term *term_new(Checker *c, const Term *term)
{
    Term *copy = job_copy(c->job, term, sizeof *term);
    int depth = c->operand_depth;
    for (int i = 0; i < MAX_OPERANDS && term->args[i]; i++) {
        depth = term->args[i]->depth > depth ? term->args[i]->depth : depth;
        copy->is_guess |= term->args[i]->is_guess;
        copy->has_quotient |= term->args[i]->has_quotient;
    }
    copy->depth = depth + 1;
    limit_depth(c, term->loc, copy->depth);
    return copy;
}

static bool is_count(const Expr *expr)
{
    if (!scalar_is_integer(expr->type.scalar))
        return false;
    if (expr->kind == EXPR_ACCESS)
        return expr->tensor->range.begin;
    // An unsigned scalar with no range is as likely a seed, whose arithmetic is meant to wrap.
    return expr->kind == EXPR_VAR && expr->var->kind == VAR_SCALAR &&
           (expr->var->range.begin || scalars[expr->type.scalar].class == CLASS_SIGNED);
}

Term *term_typed(Checker *c, const Expr *expr, Loc loc)
{
    return term_new(c, &(Term){TERM_TYPED, .loc = loc, .expr = expr, .type = expr->type,
                               .is_count = is_count(expr)});
}

Term *term_number(Checker *c, Literal number, Loc loc)
{
    bool has_quotient =
        !number.is_float && !number.is_huge && number.real != (double)number.integer;
    Term *term = term_new(c, &(Term){TERM_NUMBER, .loc = loc, .number = number,
                                     .type = number.is_float ? TYPE(F64) : TYPE(INDEX),
                                     .has_quotient = has_quotient});
    term->depth = 1;
    return term;
}

Term *term_truth(Checker *c, bool truth, Loc loc)
{
    Term *number = term_number(c, literal_from_int(truth), loc);
    return term_typed(c, term_as(c, number, TYPE(BOOL)), loc);
}

Term *term_guess(Checker *c, Recurrence *recurrence, Loc loc)
{
    Type type = recurrence && recurrence->holds_float ? TYPE(F64) : TYPE(INDEX);
    return term_new(c, &(Term){TERM_GUESS, .loc = loc, .type = type, .recurrence = recurrence,
                               .is_guess = true});
}

Term *term_placeholder(Checker *c, Type type, Loc loc)
{
    const Var *var = job_make(c->job, Var, VAR_INDEX, "?", loc, .type = type);
    return term_typed(c, expr_var(c->job, var), loc);
}

Term *term_at(Checker *c, Term *term, Loc loc)
{
    // What has operands of its own is a function's argument, and stays where the caller wrote it.
    if (term->kind != TERM_LET && (term->args[0] || (term->expr && term->expr->args.count)))
        return term;
    Term *copy = job_copy(c->job, term, sizeof *term);
    copy->loc = loc;
    copy->settled = (Exprs){0};
    if (term->expr) {
        Expr *expr = job_copy(c->job, term->expr, sizeof *expr);
        expr->loc = loc;
        copy->expr = expr;
    }
    return copy;
}

// What operands have in common.
typedef struct {
    Type type;
    bool is_loose;
} Common;

static bool is_index(const Term *term)
{
    return !term_is_loose(term) && term->type.scalar == SCALAR_INDEX;
}

static _Noreturn void refuse_mixture(Checker *c, Type a, Type b, const char *what, Loc loc)
{
    bool is_second_wider = scalars[b.scalar].bytes > scalars[a.scalar].bytes;
    bool prefers_second =
        scalars[a.scalar].class == scalars[b.scalar].class ? is_second_wider
                                                           : scalars[b.scalar].class >
                                                                 scalars[a.scalar].class;
    const char *help = job_format(c->job, "convert one side, as in %s(x)",
                                  scalars[prefers_second ? b.scalar : a.scalar].name);
    check_mismatch(c, loc, "mixed-types", a.scalar == b.scalar ? NULL : help,
                   "'%s' mixes %s and %s", what, type_name(a).text, type_name(b).text);
}

// The type in which values of two types meet, or void. An index holds every integer but a u64.
static Scalar join(Scalar a, Scalar b)
{
    if (a == b || scalar_real(a) == b)
        return a;
    if (scalar_real(b) == a)
        return b;
    if (a != SCALAR_INDEX && b != SCALAR_INDEX)
        return SCALAR_VOID;
    Scalar data = a == SCALAR_INDEX ? b : a;
    if (data == SCALAR_BOOL || data == SCALAR_U64)
        return SCALAR_VOID;
    return scalar_is_integer(data) ? SCALAR_INDEX : data;
}

// `wants_float` says that the operation makes floats of integers, as `sqrt` does.
static Common unify(Checker *c, Term *const *args, int count, bool wants_float, const char *what,
                    Loc loc)
{
    Type type = TYPE(VOID);
    bool has_data = false;
    for (int i = 0; i < count; i++) {
        Type own = args[i]->type;
        if (own.lanes > 1 && type.lanes > 1 && own.lanes != type.lanes)
            refuse_mixture(c, type_of(type.scalar ? type.scalar : own.scalar, type.lanes), own,
                           what, loc);
        type.lanes = own.lanes > 1 ? own.lanes : type.lanes;
        if (term_is_loose(args[i])) {
            wants_float |= own.scalar == SCALAR_F64;
            continue;
        }
        Scalar joined = type.scalar ? join(type.scalar, own.scalar) : own.scalar;
        if (!joined)
            refuse_mixture(c, type_of(type.scalar, args[0]->type.lanes), own, what, loc);
        type.scalar = joined;
        has_data |= !is_index(args[i]);
    }
    // `0.5 * i` is a float of whatever precision is around it.
    if (!has_data && (wants_float || !type.scalar))
        return (Common){type_of(wants_float ? SCALAR_F64 : SCALAR_INDEX, type.lanes), true};
    return (Common){type, false};
}

static bool are_counts(Term *const *args, int count)
{
    bool has_count = false;
    for (int i = 0; i < count; i++) {
        if (!args[i]->is_count && args[i]->kind != TERM_NUMBER)
            return false;
        has_count |= args[i]->is_count;
    }
    return has_count;
}

// A term that is not loose is built at once, with its operands in the type that they share.
static Term *finish(Checker *c, Term *term, Common common)
{
    term->type = common.type;
    if (!common.is_loose) {
        term->expr = term_build(c, term, common.type.scalar);
        term->type = term->expr->type;
        term->is_guess = false;
    }
    term->has_quotient &= term->type.scalar == SCALAR_INDEX;
    return term;
}

static void check_operand(Checker *c, Op op, const char *what, Common common, Loc loc)
{
    Scalar scalar = common.type.scalar;
    bool is_narrow_part = op == OP_COMPLEX && scalars[scalar].bytes < 4;
    if (ops[op].accepts & 1U << scalars[scalar].class && !is_narrow_part)
        return;
    const char *help = NULL;
    if (scalar == SCALAR_BOOL)
        help = "convert it, as in i32(c), or choose with 'c ? 1 : 0'";
    else if (op == OP_NOT)
        help = "compare it, as in 'x == 0'";
    else if (op == OP_XOR)
        help = "'^' is exclusive or; a power is pow(a, b)";
    else if (scalar_is_complex(scalar))
        help = "take abs(z), re(z) or im(z) first";
    else if (ops[op].accepts & ON_FLOAT)
        help = "convert it, as in f32(x)";
    check_mismatch(c, loc, "bad-operand", help, "'%s' does not take %s", what,
                   common.is_loose ? "a float" : type_name(common.type).text);
}

static Term *fold_numbers(Checker *c, Op op, Term *const *args, Loc loc)
{
    Literal operands[MAX_OPERANDS];
    for (int i = 0; i < ops[op].operand_count; i++) {
        if (args[i]->kind != TERM_NUMBER)
            return NULL;
        operands[i] = args[i]->number;
    }
    Literal result = literal_apply(op, operands);
    return ops[op].gives == GIVES_BOOL ? term_truth(c, result.integer, loc)
                                       : term_number(c, result, loc);
}

// A shift has the type of what is shifted. A wider count is clamped before it is narrowed, so
// that a shift of a u8 by 256 is not one by 0.
static Term *fit_shift_count(Checker *c, const Term *shifted, Term *count)
{
    Scalar from = count->type.scalar, to = shifted->type.scalar;
    if (term_is_loose(shifted) || term_is_loose(count) || from == to || !scalar_is_integer(from) ||
        !scalar_is_integer(to))
        return count;
    if (scalars[from].bytes > scalars[to].bytes) {
        Term *bounds[] = {count, term_number(c, literal_from_int(64), count->loc)};
        bounds[0] = count = term_op(c, OP_MIN, bounds, count->loc);
        bounds[1] = term_number(c, literal_from_int(-1), count->loc);
        if (scalars[from].class == CLASS_SIGNED)
            count = term_op(c, OP_MAX, bounds, count->loc);
    }
    return term_typed(c, term_convert(c, count, to), count->loc);
}

static bool is_counting(Op op)
{
    Precedence precedence = op_precedence(op);
    return precedence == BIND_SUM || precedence == BIND_PRODUCT || op == OP_NEG || op == OP_MIN ||
           op == OP_MAX || op == OP_ABS;
}

Term *term_op(Checker *c, Op op, Term *const *args, Loc loc)
{
    const OpInfo *info = &ops[op];
    Term node = {TERM_OP, op, loc, .has_quotient = op == OP_DIV};
    memcpy((void *)node.args, (const void *)args, info->operand_count * sizeof(Term *));
    if (op == OP_SHL || op == OP_SHR) {
        if (args[0]->is_guess)
            return args[0];
        node.args[1] = fit_shift_count(c, args[0], args[1]);
    }

    bool wants_float = info->accepts & ON_FLOAT && !(info->accepts & ON_INTEGER);
    Common common = unify(c, node.args, info->operand_count, wants_float, info->spelling, loc);
    if (common.is_loose && op == OP_NOT)
        common = (Common){type_of(SCALAR_BOOL, common.type.lanes), false};
    check_operand(c, op, info->spelling, common, loc);
    Term *term = common.is_loose && op != OP_COMPLEX ? fold_numbers(c, op, node.args, loc) : NULL;
    if (term)
        return term;

    term = term_new(c, &node);
    bool has_counts = are_counts(node.args, info->operand_count);
    term->is_count = has_counts && is_counting(op);
    if (has_counts && c->is_requirement && info->gives == GIVES_BOOL)
        common.type.scalar = SCALAR_INDEX;
    // Nothing around a comparison can decide the type of its operands.
    if (common.is_loose && (info->gives == GIVES_BOOL || info->gives == GIVES_COMPLEX)) {
        if (term->is_guess)
            return info->gives == GIVES_BOOL ? term_placeholder(c, TYPE(BOOL), loc)
                                             : term_guess(c, NULL, loc);
        common.is_loose = false;
    }
    return finish(c, term, common);
}

Term *term_select(Checker *c, Term *condition, Term *then, Term *otherwise, Loc loc)
{
    Term *sides[] = {then, otherwise};
    Common common = unify(c, sides, 2, false, "?:", loc);
    int lanes = condition->type.lanes;
    const Expr *test = term_as(c, condition, type_of(SCALAR_BOOL, lanes));
    if (lanes > 1 && common.type.lanes > 1 && lanes != common.type.lanes)
        refuse_mixture(c, test->type, common.type, "?:", loc);
    common.type.lanes = lanes > 1 ? lanes : common.type.lanes;

    Term *chosen = test->kind == EXPR_CONSTANT ? sides[!test->constant.i] : NULL;
    if (chosen && chosen->kind == TERM_NUMBER && common.is_loose && common.type.lanes == 1) {
        Literal number = chosen->number;
        number.is_float = common.type.scalar == SCALAR_F64;
        return term_number(c, number, loc);
    }
    Term *term = term_new(c, &(Term){TERM_SELECT, .loc = loc, .args = {condition, then, otherwise},
                                     .is_count = are_counts(sides, 2)});
    term->is_guess = then->is_guess || otherwise->is_guess;
    return finish(c, term, common);
}

Term *term_reduce(Checker *c, Op op, Term *body, Loops loops, Loc loc)
{
    Common common = {body->type, term_is_loose(body)};
    check_operand(c, op, op_reduction_name(op), common, loc);
    return finish(c, term_new(c, &(Term){TERM_REDUCE, op, loc, .args = {body}, .loops = loops}),
                  common);
}

Term *term_let(Checker *c, Let *let, Term *value)
{
    if (value->kind == TERM_NUMBER && !value->has_quotient)
        return value;
    if (value->expr && value->expr->kind == EXPR_CONSTANT)
        return term_typed(c, value->expr, value->loc);
    Term *term = term_new(c, &(Term){TERM_LET, .loc = let->name.loc, .args = {value}, .let = let,
                                     .is_count = value->is_count});
    term->has_quotient &= term_is_loose(value); // a named index is plainly a whole number
    return finish(c, term, (Common){value->type, term_is_loose(value)});
}
