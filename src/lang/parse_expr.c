// Parses expressions.

#include "lang/limit.h"
#include "lang/parser.h"
#include "lang/precedence.h"

static Node *new_node(Parser *p, NodeKind kind, const Node *first_arg)
{
    Node *node = job_array(p->job, Node, 1);
    node->kind = kind;
    if (first_arg)
        list_push(p->job, &node->args, first_arg);
    return node;
}

static const Node *finish(const Parser *p, Node *node, const Token *first)
{
    node->loc = parser_since(p, first->loc);
    return node;
}

static const Node *parse_nested(Parser *p, const Node *(*rule)(Parser *p))
{
    if (++p->nesting > MAX_NESTING)
        diag_fail(p->job, p->token->loc, "too-deep",
                  "this is nested more than %d deep; name its parts with 'let'", MAX_NESTING);
    const Node *node = rule(p);
    p->nesting--;
    return node;
}

// subscript = expr [(".." | "..=") expr]
static const Node *parse_subscript(Parser *p)
{
    const Token *first = p->token;
    const Node *begin = parse_expr(p);
    bool includes_end = parser_accept(p, "..=");
    if (!includes_end && !parser_accept(p, ".."))
        return begin;
    Node *range = new_node(p, NODE_RANGE, begin);
    range->includes_end = includes_end;
    list_push(p->job, &range->args, parse_expr(p));
    return finish(p, range, first);
}

// range = expr (".." | "..=") expr
const Node *parse_range(Parser *p)
{
    const Node *range = parse_subscript(p);
    if (range->kind != NODE_RANGE)
        parser_fail(p, "the '..' of a range such as 0..N");
    return range;
}

// loops = name "in" range {"," name "in" range} [","] close
LoopsSyntax parse_loops(Parser *p, const char *close)
{
    LoopsSyntax loops = {0};
    do {
        Name index = parser_expect_name(p, "the name of a loop's index");
        parser_expect(p, "in");
        list_push(p->job, &loops, (LoopSyntax){index, parse_range(p)});
    } while (parser_continues(p, loops.count, close));
    return loops;
}

// call = name "(" [expr {"," expr} [","]] ")" | name "(" expr "for" loops ")"
static void parse_arguments(Parser *p, Node *call)
{
    call->kind = NODE_CALL;
    while (parser_continues(p, call->args.count, ")")) {
        list_push(p->job, &call->args, parse_expr(p));
        if (call->args.count == 1 && parser_accept(p, "for")) {
            call->loops = parse_loops(p, ")");
            return;
        }
    }
}

// primary = number | name | call | "(" expr ")"
static const Node *parse_primary(Parser *p)
{
    const Token *first = p->token;
    if (parser_accept(p, "(")) {
        const Node *inner = parse_expr(p);
        parser_expect(p, ")");
        return inner;
    }
    Node *node = new_node(p, first->kind == TOKEN_NUMBER ? NODE_NUMBER : NODE_NAME, NULL);
    if (node->kind == NODE_NUMBER) {
        node->number = p->token++->number;
    } else {
        node->name = parser_expect_name(p, "a value");
        if (parser_accept(p, "("))
            parse_arguments(p, node);
    }
    return finish(p, node, first);
}

// postfix = primary {"[" [subscript {"," subscript} [","]] "]" | "." name}
const Node *parse_postfix(Parser *p)
{
    const Token *first = p->token;
    const Node *base = parse_primary(p);
    for (;;) {
        Node *node;
        if (parser_accept(p, "[")) {
            node = new_node(p, NODE_SUBSCRIPT, NULL);
            while (parser_continues(p, node->args.count, "]"))
                list_push(p->job, &node->args, parse_subscript(p));
        } else if (parser_accept(p, ".")) {
            node = new_node(p, NODE_SWIZZLE, NULL);
            node->name = parser_expect_name(p, "lanes such as 'x' or 'wz'");
        } else {
            return base;
        }
        node->base = base;
        base = finish(p, node, first);
    }
}

// The operator of that many operands that the token spells, or OP_COUNT.
static Op operator_at(const Token *token, int operand_count)
{
    for (Op op = 0; token->kind == TOKEN_SYMBOL && op < OP_COUNT; op++)
        if (*ops[op].spelling == *token->text && ops[op].operand_count == operand_count &&
            token_is(token, ops[op].spelling))
            return op;
    return OP_COUNT;
}

// prefix = ("-" | "+" | "!" | "~") prefix | postfix
static const Node *parse_prefix(Parser *p)
{
    const Token *first = p->token;
    if (parser_accept(p, "+"))
        return parse_nested(p, parse_prefix);
    Op op = operator_at(first, 1);
    if (op == OP_COUNT)
        return parse_postfix(p);
    p->token++;
    Node *node = new_node(p, NODE_OP, parse_nested(p, parse_prefix));
    node->op = op;
    return finish(p, node, first);
}

// BIND_SELECT for a token that is no infix operator.
static Precedence infix_precedence(const Token *token)
{
    Op op = operator_at(token, 2);
    if (op != OP_COUNT)
        return op_precedence(op);
    return token_is(token, "&&") ? BIND_BOTH : token_is(token, "||") ? BIND_EITHER : BIND_SELECT;
}

static void refuse_lookalikes(const Parser *p, Precedence own, Precedence previous)
{
    const Token *token = p->token;
    if (own == previous && precedence_is_comparison(own))
        diag_fail(p->job, token->loc, "chained-comparison",
                  "comparisons do not chain; write 'a %s b && b %s c'", token->text, token->text);
    if (token_is(token, "*") && token_is(token + 1, "*"))
        diag_fail(p->job, token->loc, "syntax", "there is no '**'; write 'pow(a, b)' or 'a * a'");
}

// infix = prefix {operator infix}, where each operator binds tighter than `floor`
static const Node *parse_infix(Parser *p, Precedence floor)
{
    const Token *first = p->token;
    const Node *left = parse_prefix(p);
    for (Precedence own, previous = floor; (own = infix_precedence(p->token)) > floor;
         previous = own) {
        refuse_lookalikes(p, own, previous);
        NodeKind kind = own == BIND_BOTH ? NODE_BOTH : own == BIND_EITHER ? NODE_EITHER : NODE_OP;
        Node *node = new_node(p, kind, left);
        node->op = operator_at(p->token++, 2);
        // Each level of precedence is a frame on the stack, so it counts as nesting.
        p->nesting++;
        list_push(p->job, &node->args, parse_infix(p, own));
        p->nesting--;
        left = finish(p, node, first);
    }
    return left;
}

// expr = {infix "?" expr ":"} infix
static const Node *parse_select(Parser *p)
{
    LIST(Node *) chain = {0}; // a table written as choices may be long, so this is a loop
    const Token *first = p->token;
    const Node *last = parse_infix(p, BIND_SELECT);
    while (parser_accept(p, "?")) {
        Node *choice = new_node(p, NODE_SELECT, last);
        choice->loc = first->loc;
        list_push(p->job, &choice->args, parse_expr(p));
        list_push(p->job, &chain, choice);
        parser_expect(p, ":");
        first = p->token;
        last = parse_infix(p, BIND_SELECT);
    }
    for (int i = chain.count - 1; i >= 0; i--) {
        Node *choice = chain.items[i];
        list_push(p->job, &choice->args, last);
        choice->loc = parser_since(p, choice->loc);
        last = choice;
    }
    return last;
}

const Node *parse_expr(Parser *p)
{
    return parse_nested(p, parse_select);
}
