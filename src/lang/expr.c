// Building and rewriting expressions. Every node passes through expr_build, which folds it.

#include "lang/expr.h"

bool expr_match_int(const Expr *expr, int64_t *number)
{
    if (expr->kind != EXPR_CONSTANT || !scalar_is_integer(expr->type.scalar))
        return false;
    if (expr->type.scalar == SCALAR_U64 && expr->constant.i < 0)
        return false;
    *number = expr->constant.i;
    return true;
}

static bool is_int(const Expr *expr, int64_t wanted)
{
    int64_t number;
    return expr_match_int(expr, &number) && number == wanted;
}

// x + 0, x - 0, x * 1 and x / 1 of integers are x. Constants such as a stride of 1 leave many.
static const Expr *fold_identity(const Expr *node)
{
    bool is_additive = node->op == OP_ADD || node->op == OP_SUB;
    if (node->args.count != 2 || (!is_additive && node->op != OP_MUL && node->op != OP_DIV))
        return NULL;
    const Expr *a = node->args.items[0], *b = node->args.items[1];
    if (is_int(b, !is_additive))
        return a;
    return (node->op == OP_ADD || node->op == OP_MUL) && is_int(a, !is_additive) ? b : NULL;
}

// An operand that the node is equal to, or NULL.
static const Expr *fold_to_operand(const Expr *node)
{
    const Expr *const *args = node->args.items;
    int64_t lane;
    switch (node->kind) {
    case EXPR_OP: return fold_identity(node);
    case EXPR_CAST: return type_equal(args[0]->type, node->type) ? args[0] : NULL;
    case EXPR_SELECT:
        return args[0]->kind == EXPR_CONSTANT ? args[args[0]->constant.i ? 1 : 2] : NULL;
    case EXPR_LANE:
        if (args[0]->kind != EXPR_VECTOR || !expr_match_int(args[1], &lane))
            return NULL;
        return lane >= 0 && lane < args[0]->args.count ? args[0]->args.items[lane] : NULL;
    default: return NULL;
    }
}

static bool fold_to_value(const Expr *node, Value *value)
{
    if (node->kind != EXPR_OP && node->kind != EXPR_CAST)
        return false;
    Value operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < node->args.count; i++) {
        if (node->args.items[i]->kind != EXPR_CONSTANT)
            return false;
        operands[i] = node->args.items[i]->constant;
    }
    return expr_apply(node, operands, value);
}

const Expr *expr_build(Job *job, const Expr *node)
{
    if (!node->args.items)
        return job_copy(job, node, sizeof *node);
    Value value;
    if (fold_to_value(node, &value))
        return job_make(job, Expr, EXPR_CONSTANT, node->type, node->loc, .constant = value);
    const Expr *operand = fold_to_operand(node);
    if (operand)
        return operand;

    Expr *copy = job_copy(job, node, sizeof *node);
    copy->args.items = job_copy(job, node->args.items, node->args.count * sizeof(Expr *));
    copy->args.capacity = node->args.count;
    return copy;
}

const Expr *expr_constant(Job *job, Scalar scalar, Value value)
{
    return job_make(job, Expr, EXPR_CONSTANT, type_of(scalar, 1), .constant = value);
}

const Expr *expr_index(Job *job, int64_t number)
{
    return expr_constant(job, SCALAR_INDEX, value_from_int(number, SCALAR_INDEX));
}

const Expr *expr_var(Job *job, const Var *var)
{
    return job_make(job, Expr, EXPR_VAR, var->type, var->loc, .var = var);
}

const Expr *expr_unary(Job *job, Op op, const Expr *a)
{
    Type type = op_result_type(op, a->type);
    return expr_build(job, &(Expr){EXPR_OP, type, a->loc, EXPRS(a), .op = op});
}

const Expr *expr_binary(Job *job, Op op, const Expr *a, const Expr *b)
{
    Type type = op_result_type(op, a->type);
    return expr_build(job, &(Expr){EXPR_OP, type, a->loc, EXPRS(a, b), .op = op});
}

const Expr *expr_select(Job *job, const Expr *condition, const Expr *then, const Expr *otherwise)
{
    return expr_build(job, &(Expr){EXPR_SELECT, then->type, condition->loc,
                                   .args = EXPRS(condition, then, otherwise)});
}

const Expr *expr_cast(Job *job, Scalar to, const Expr *a)
{
    return expr_build(job,
                      &(Expr){EXPR_CAST, type_of(to, a->type.lanes), a->loc, .args = EXPRS(a)});
}

typedef struct {
    Job *job;
    const Expr *(*replace)(const Expr *node, void *data);
    void *data;
    Map done; // each node that has children, to its rewritten form
} Rewriter;

static const Expr *rewrite(Rewriter *r, const Expr *expr);

static const Expr *rewrite_children(Rewriter *r, const Expr *expr)
{
    Expr node = *expr;
    node.args = (Exprs){0};
    node.loops = (Loops){0};
    bool has_changed = false;
    list_each (loop, &expr->loops) {
        Loop bounds = {.index = loop->index, .begin = rewrite(r, loop->begin)};
        bounds.end = rewrite(r, loop->end);
        has_changed |= bounds.begin != loop->begin || bounds.end != loop->end;
        list_push(r->job, &node.loops, bounds);
    }
    list_each (arg, &expr->args) {
        list_push(r->job, &node.args, rewrite(r, *arg));
        has_changed |= list_last(&node.args) != *arg;
    }
    return has_changed ? expr_build(r->job, &node) : expr;
}

static const Expr *rewrite(Rewriter *r, const Expr *expr)
{
    const Expr *result = map_get(&r->done, expr);
    if (!result)
        result = r->replace(expr, r->data);
    if (!result)
        result = rewrite_children(r, expr);
    if (expr->args.count)
        map_put(r->job, &r->done, expr, result);
    return result;
}

const Expr *expr_rewrite(Job *job, const Expr *expr,
                         const Expr *(*replace)(const Expr *node, void *data), void *data)
{
    return rewrite(&(Rewriter){.job = job, .replace = replace, .data = data}, expr);
}

typedef struct {
    Rewriter rewriter;
    const Map *values;
} Substitution;

static const Expr *substitute_var(const Expr *node, void *data)
{
    Substitution *s = data;
    if (node->kind != EXPR_VAR)
        return NULL;
    if (node->var->kind == VAR_LET && node->var->value)
        return rewrite(&s->rewriter, node->var->value);
    return s->values ? map_get(s->values, node->var) : NULL;
}

const Expr *expr_substitute(Job *job, const Expr *expr, const Map *values)
{
    Substitution s = {{.job = job, .replace = substitute_var, .data = &s}, values};
    return rewrite(&s.rewriter, expr);
}
