// Checks expressions, and the indices, conditions and ranges made of them.

#include "lang/term.h"

static Term *check_name(Checker *c, const Node *node)
{
    const Symbol *symbol = scope_find(c, node->name.text, SYMBOL_DATA);
    if (symbol && symbol->kind == SYMBOL_TENSOR)
        return check_tensor_read(c, symbol, node);
    return scope_value(c, node->name);
}

static Term *check_operator(Checker *c, const Node *node)
{
    Term *args[MAX_OPERANDS] = {0};
    for (int i = 0; i < node->args.count; i++)
        args[i] = check_expr(c, node->args.items[i]);
    if (node->kind == NODE_SELECT)
        return term_select(c, args[0], args[1], args[2], node->loc);
    return term_op(c, node->op, args, node->loc);
}

// `a && b` is `a ? b : false`, and `a || b` is `a ? true : b`.
static Term *check_connective(Checker *c, const Node *node)
{
    Term *a = check_expr(c, node->args.items[0]);
    Term *b = check_expr(c, node->args.items[1]);
    b = term_typed(c, term_as(c, b, type_of(SCALAR_BOOL, b->type.lanes)), b->loc);
    if (node->kind == NODE_BOTH)
        return term_select(c, a, b, term_truth(c, false, node->loc), node->loc);
    return term_select(c, a, term_truth(c, true, node->loc), b, node->loc);
}

static Term *check_node(Checker *c, const Node *node)
{
    switch (node->kind) {
    case NODE_NUMBER: return term_number(c, *node->number, node->loc);
    case NODE_NAME: return check_name(c, node);
    case NODE_BOTH:
    case NODE_EITHER: return check_connective(c, node);
    case NODE_CALL: return check_call(c, node);
    case NODE_SUBSCRIPT: return check_subscript(c, node);
    case NODE_SWIZZLE: return check_swizzle(c, node, false);
    case NODE_RANGE:
        check_fail(c, node->loc, "bad-view", "pick lanes, as in v.xy or f32x2(v[4], v[5])",
                   "only a tensor has views");
    default: return check_operator(c, node);
    }
}

Term *check_expr(Checker *c, const Node *node)
{
    int sibling_depth = c->operand_depth;
    c->operand_depth = 0;
    limit_enter(c, node->loc);
    Term *term = check_node(c, node);
    limit_leave(c);
    c->operand_depth = term->depth > sibling_depth ? term->depth : sibling_depth;
    return term;
}

Term *check_annotated(Checker *c, Term *term, Name type)
{
    return type.text ? term_typed(c, term_as(c, term, scope_type(c, type)), term->loc) : term;
}

const Expr *check_index(Checker *c, const Node *node)
{
    return term_as(c, check_expr(c, node), TYPE(INDEX));
}

const Expr *check_condition(Checker *c, const Node *node)
{
    return term_as(c, check_expr(c, node), TYPE(BOOL));
}

Range check_range(Checker *c, const Node *range)
{
    const Expr *begin = check_index(c, range->args.items[0]);
    const Expr *end = check_index(c, range->args.items[1]);
    if (range->includes_end)
        end = expr_binary(c->job, OP_ADD, end, expr_index(c->job, 1));
    return (Range){begin, end};
}

Loop check_loop(Checker *c, const LoopSyntax *syntax)
{
    Range range = check_range(c, syntax->range);
    Name name = syntax->index;
    const Var *index = job_make(c->job, Var, VAR_INDEX, name.text, name.loc, .type = TYPE(INDEX));
    Term *value = term_typed(c, expr_var(c->job, index), name.loc);
    value->depth = 1;
    scope_declare(c, name, (Symbol){SYMBOL_VALUE, .value = value});
    return (Loop){index, range.begin, range.end};
}
