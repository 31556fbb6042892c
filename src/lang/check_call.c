// Checks what is written as a call: a conversion, a constructor, a function or a reduction.

#include "lang/precedence.h"
#include "lang/term.h"

static void check_argument_count(Checker *c, const Node *call, int wanted)
{
    if (call->args.count != wanted)
        check_fail(c, call->loc, "argument-count", NULL,
                   "'%s' takes %d argument%s, but has %d here", call->name.text, wanted,
                   wanted == 1 ? "" : "s", call->args.count);
}

static Term *check_reduction(Checker *c, const Node *call)
{
    Op op = 0;
    while (op < OP_COUNT &&
           (!op_reduction_name(op) || strcmp(op_reduction_name(op), call->name.text) != 0))
        op++;
    if (op == OP_COUNT)
        check_fail(c, call->name.loc, "unknown-function",
                   "the reductions are sum, prod, min and max", "'%s' is not a reduction",
                   call->name.text);

    ScopeView outer = scope_enter(c, c->view);
    Loops loops = {0};
    list_each (loop, &call->loops)
        list_push(c->job, &loops, check_loop(c, loop));
    Term *body = check_expr(c, call->args.items[0]);
    c->view = outer;
    return term_reduce(c, op, body, loops, call->loc);
}

static Term *construct_complex(Checker *c, const Node *call, Scalar scalar)
{
    check_argument_count(c, call, 2);
    Term *parts[2];
    for (int i = 0; i < 2; i++) {
        Term *part = check_expr(c, call->args.items[i]);
        if (scalar_is_complex(part->type.scalar))
            check_mismatch(c, part->loc, "wrong-type", "take re(z) or im(z)",
                           "a part of a complex number is real, but this is %s",
                           type_name(part->type).text);
        parts[i] = term_typed(c, term_convert(c, part, scalar_real(scalar)), part->loc);
    }
    return term_op(c, OP_COMPLEX, parts, call->loc);
}

// Appends a piece's lanes to a vector, each converted to the vector's type.
static void join_piece(Checker *c, Expr *vector, Term *piece)
{
    Scalar scalar = vector->type.scalar;
    if (piece->type.lanes == 1) {
        list_push(c->job, &vector->args, term_convert(c, piece, scalar));
        return;
    }
    const Expr *whole = piece->expr ? piece->expr : term_convert(c, piece, scalar);
    for (int i = 0; i < whole->type.lanes; i++) {
        const Expr *lane = check_lane(c, whole, expr_index(c->job, i), piece->loc);
        list_push(c->job, &vector->args, expr_cast(c->job, scalar, lane));
    }
}

static Term *construct_vector(Checker *c, const Node *call, Type type)
{
    Expr *vector = job_make(c->job, Expr, EXPR_VECTOR, type, .loc = call->loc);
    list_each (arg, &call->args)
        join_piece(c, vector,
                   (*arg)->kind == NODE_SWIZZLE ? check_swizzle(c, *arg, true)
                                                : check_expr(c, *arg));
    if (c->is_guessing)
        return term_placeholder(c, type, call->loc);
    if (vector->args.count != type.lanes)
        check_fail(c, call->loc, "lane-count", NULL, "%s has %d lanes, but is given %d",
                   type_name(type).text, type.lanes, vector->args.count);
    return term_typed(c, vector, call->loc);
}

static Term *check_constructor(Checker *c, const Node *call)
{
    Type type = scope_type(c, call->name);
    if (call->args.count > 1 && type.lanes > 1)
        return construct_vector(c, call, type);
    if (call->args.count > 1 && scalar_is_complex(type.scalar))
        return construct_complex(c, call, type.scalar);

    check_argument_count(c, call, 1);
    const Expr *converted = term_convert(c, check_expr(c, call->args.items[0]), type.scalar);
    Term *term = term_typed(c, converted, call->loc);
    return type.lanes > 1 ? term_typed(c, term_as(c, term, type), call->loc) : term;
}

// A tensor may be passed by name. Any other argument is checked in the caller's scope, and stands
// wherever the function names it.
static Symbol check_argument(Checker *c, const Node *node)
{
    const Symbol *symbol =
        node->kind == NODE_NAME ? scope_find(c, node->name.text, SYMBOL_DATA) : NULL;
    if (symbol && symbol->kind == SYMBOL_TENSOR && symbol->tensor->rank > 0)
        return *symbol;
    return (Symbol){SYMBOL_VALUE, .value = check_expr(c, node)};
}

static void bind_arguments(Checker *c, const Node *call, const Symbol *fn)
{
    Symbol *arguments = job_array(c->job, Symbol, call->args.count);
    for (int i = 0; i < call->args.count; i++)
        arguments[i] = check_argument(c, call->args.items[i]);
    scope_enter(c, fn->home);
    for (int i = 0; i < call->args.count; i++) {
        const ParameterSyntax *parameter = &fn->item->inputs.items[i];
        if (arguments[i].kind == SYMBOL_VALUE)
            arguments[i].value = check_annotated(c, arguments[i].value, parameter->type);
        scope_declare(c, parameter->name, arguments[i]);
    }
}

static Term *inline_call(Checker *c, const Node *call, const Symbol *fn)
{
    const Inlining *outer = c->inlining;
    for (const Inlining *active = outer; active; active = active->outer)
        if (active->fn == fn->item)
            check_fail(c, call->loc, "recursive-definition", "write it as a recurrence",
                       "'%s' calls itself, and so cannot be inlined", call->name.text);
    check_argument_count(c, call, fn->item->inputs.count);

    ScopeView caller = c->view;
    bind_arguments(c, call, fn);
    c->inlining = job_make(c->job, Inlining, outer, fn->item, call);
    Term *result = check_annotated(c, check_expr(c, fn->item->value), fn->item->type);
    c->inlining = outer;
    c->view = caller;
    return result;
}

static Op builtin_named(Checker *c, Name name)
{
    static const struct {
        const char *name;
        Op op;
    } aliases[] = {{"fabs", OP_ABS}, {"fmin", OP_MIN}, {"fmax", OP_MAX}, {"nearbyint", OP_RINT}};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(name.text, aliases[i].name) == 0)
            return aliases[i].op;
    for (Op op = 0; op < OP_COUNT; op++)
        if (strcmp(name.text, ops[op].spelling) == 0)
            return op;
    if (strcmp(name.text, "sum") == 0 || strcmp(name.text, "prod") == 0)
        check_fail(c, name.loc, "syntax", NULL, "a reduction needs loops: %s(x[k] for k in 0..K)",
                   name.text);
    scope_fail_unknown(c, name, SYMBOL_CALLABLE);
}

static Term *check_builtin(Checker *c, const Node *call)
{
    Op op = builtin_named(c, call->name);
    int count = ops[op].operand_count;
    if ((op != OP_MIN && op != OP_MAX) || call->args.count < count)
        check_argument_count(c, call, count);

    Term *args[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        args[i] = check_expr(c, call->args.items[i]);
    args[0] = term_op(c, op, args, call->loc);
    for (int i = count; i < call->args.count; i++) { // max(a, b, c) is max(max(a, b), c)
        args[1] = check_expr(c, call->args.items[i]);
        args[0] = term_op(c, op, args, call->loc);
    }
    return args[0];
}

Term *check_call(Checker *c, const Node *call)
{
    if (call->loops.count)
        return check_reduction(c, call);
    const Symbol *symbol = scope_find(c, call->name.text, SYMBOL_CALLABLE);
    if (symbol && symbol->kind == SYMBOL_FN)
        return inline_call(c, call, symbol);
    return scope_has_type(c, call->name.text) ? check_constructor(c, call) : check_builtin(c, call);
}
