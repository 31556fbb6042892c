// Writes reductions out as equations, so that their loops can be scheduled like any others.
//
//     C[i] = c ? sum(A[i, k] for k in 0..K) : 0   =>   total[i] = 0 when c
//                                                      for k in 0..K {
//                                                          total[i] = total[i] + A[i, k] when c
//                                                      }
//                                                      C[i] = c ? total[i] : 0

#include "lang/expr.h"
#include "schedule/loops/draft.h"

enum { MAX_ACCUMULATORS = 256 }; // further reductions stay inside their expressions

// A place where expressions are evaluated.
typedef struct Scope {
    Draft *draft;
    const struct Scope *outer; // whose results hold here too
    Map results;               // each reduction, and each choice with one in it, to its new form
    Map *lets;                 // each let that changed to its new Var
    Loops loops;
    const Expr *guard;
    const char *let;
    Stmts *out;
} Scope;

static const Expr *rename_let(const Expr *node, void *data)
{
    const Scope *scope = data;
    const Var *renamed = node->kind == EXPR_VAR ? map_get(scope->lets, node->var) : NULL;
    return renamed ? expr_var(scope->draft->job, renamed) : NULL;
}

static const Expr *rename_lets(Scope *scope, const Expr *expr)
{
    return expr_rewrite(scope->draft->job, expr, rename_let, scope);
}

static Scope inner_scope(const Scope *scope)
{
    Scope inner = *scope;
    inner.outer = scope;
    inner.results = (Map){0};
    inner.loops.capacity = inner.loops.count; // the outer scope keeps its list
    return inner;
}

// Adds a loop to the scope's statements, and moves the scope into it.
static void enter_loop(Scope *scope, Loop loop, Loc loc)
{
    Job *job = scope->draft->job;
    loop.begin = rename_lets(scope, loop.begin);
    loop.end = rename_lets(scope, loop.end);
    Stmt *stmt = job_make(job, Stmt, .kind = STMT_FOR, .loc = loc, .loop = loop);
    list_push(job, scope->out, stmt);
    list_push(job, &scope->loops, loop);
    scope->out = &stmt->body;
}

static void add_equation(Scope *scope, Loc loc, const Expr *target, const Expr *value)
{
    Job *job = scope->draft->job;
    list_push(job, scope->out,
              job_make(job, Stmt, .kind = STMT_EQUATION, .loc = loc, .target = target,
                       .value = value, .condition = scope->guard));
}

static const Expr *expand(Scope *scope, const Expr *expr);

static bool can_expand(const Scope *scope, const Expr *reduction)
{
    list_each (loop, &reduction->loops) {
        // A guard would have to come before the reads in a bound, and an equation's comes after.
        if (scope->guard &&
            (expr_reads_tensor(loop->begin, NULL) || expr_reads_tensor(loop->end, NULL)))
            return false;
        list_each (outer, &scope->loops)
            if (outer->index == loop->index)
                return false;
    }
    return scope->loops.count <= MAX_RANK &&
           scope->draft->kernel.recurrences.count < MAX_ACCUMULATORS;
}

static const Expr *new_accumulator(Scope *scope, const Expr *reduction)
{
    Draft *draft = scope->draft;
    Job *job = draft->job;
    Type type = reduction->type;
    if (reduction->op == OP_ADD && draft->math != MATH_STRICT &&
        (type.scalar == SCALAR_F16 || type.scalar == SCALAR_BF16))
        type.scalar = SCALAR_F32;
    const Tensor *tensor =
        job_make(job, Tensor, .role = TENSOR_RECURRENCE, .name = scope->let ? scope->let : "total",
                 .loc = reduction->loc, .type = type, .rank = scope->loops.count);
    list_push(job, &draft->kernel.recurrences, tensor);
    map_put(job, &draft->accumulators, tensor,
            job_make(job, Accumulator, reduction->op, scope->let));
    Expr access = {.kind = EXPR_ACCESS, .type = type, .loc = reduction->loc, .tensor = tensor};
    list_each (loop, &scope->loops)
        list_push(job, &access.args, expr_var(job, loop->index));
    return expr_build(job, &access);
}

static const Expr *identity_of(Job *job, Op op, Type type)
{
    const Expr *lane = expr_constant(job, type.scalar, value_identity(op, type.scalar));
    Expr vector = {.kind = EXPR_VECTOR, .type = type};
    for (int i = 0; i < type.lanes; i++)
        list_push(job, &vector.args, lane);
    return type.lanes == 1 ? lane : expr_build(job, &vector);
}

static const Expr *expand_reduction(Scope *scope, const Expr *reduction)
{
    Job *job = scope->draft->job;
    if (!can_expand(scope, reduction))
        return rename_lets(scope, reduction);
    const Expr *total = new_accumulator(scope, reduction);
    add_equation(scope, reduction->loc, total, identity_of(job, reduction->op, total->type));
    Scope inner = inner_scope(scope);
    inner.let = NULL;
    list_each (loop, &reduction->loops)
        enter_loop(&inner, *loop, reduction->loc);
    const Expr *term = expr_cast(job, total->type.scalar, expand(&inner, reduction->args.items[0]));
    add_equation(&inner, reduction->loc, total, expr_binary(job, reduction->op, total, term));
    return expr_cast(job, reduction->type.scalar, total);
}

static const Expr *expand_under(const Scope *scope, const Expr *condition, const Expr *expr)
{
    Scope inner = inner_scope(scope);
    inner.guard = guard_and(scope->draft->job, scope->guard, condition);
    return expand(&inner, expr);
}

static const Expr *expand_choice(Scope *scope, const Expr *choice)
{
    Job *job = scope->draft->job;
    const Expr *condition = expand(scope, choice->args.items[0]);
    const Expr *then = expand_under(scope, condition, choice->args.items[1]);
    const Expr *otherwise =
        expand_under(scope, expr_unary(job, OP_NOT, condition), choice->args.items[2]);
    return expr_select(job, condition, then, otherwise);
}

static bool find_reduction(const Expr *node, void *found)
{
    *(bool *)found |= node->kind == EXPR_REDUCE;
    return node->kind != EXPR_VAR && !*(bool *)found;
}

static const Expr *expand_node(const Expr *node, void *data)
{
    Scope *scope = data;
    bool is_choice = node->kind == EXPR_SELECT && node->args.items[0]->type.lanes == 1;
    if (node->kind != EXPR_REDUCE && !is_choice)
        return rename_let(node, scope);
    for (const Scope *s = scope; s; s = s->outer)
        if (map_get(&s->results, node))
            return map_get(&s->results, node);

    bool has_reduction = false;
    expr_walk(node, find_reduction, &has_reduction);
    const Expr *result = !has_reduction ? rename_lets(scope, node)
                         : is_choice    ? expand_choice(scope, node)
                                        : expand_reduction(scope, node);
    map_put(scope->draft->job, &scope->results, node, result);
    return result;
}

static const Expr *expand(Scope *scope, const Expr *expr)
{
    return expr_rewrite(scope->draft->job, expr, expand_node, scope);
}

static void expand_let(Scope *scope, const Stmt *stmt)
{
    Job *job = scope->draft->job;
    scope->let = stmt->var->name;
    const Expr *value = expand(scope, stmt->var->value);
    if (value != stmt->var->value) {
        Var *renamed = job_copy(job, stmt->var, sizeof *renamed);
        renamed->value = value;
        map_put(job, scope->lets, stmt->var, renamed);
        stmt = job_make(job, Stmt, .kind = STMT_LET, .loc = stmt->loc, .var = renamed);
    }
    list_push(job, scope->out, stmt);
}

static void expand_body(const Scope *scope, const Stmts *body)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        Scope own = inner_scope(scope);
        if (stmt->kind == STMT_FOR) {
            enter_loop(&own, stmt->loop, stmt->loc);
            expand_body(&own, &stmt->body);
        } else if (stmt->kind == STMT_LET) {
            expand_let(&own, stmt);
        } else {
            own.guard = stmt->condition ? expand(&own, stmt->condition) : NULL;
            const Expr *target = expand(&own, stmt->target);
            add_equation(&own, stmt->loc, target, expand(&own, stmt->value));
        }
    }
}

void draft_expand(Draft *draft, const Kernel *written)
{
    draft->kernel = *written;
    draft->kernel.body = (Stmts){0};
    draft->kernel.recurrences.capacity = written->recurrences.count; // `written` keeps its list
    expand_body(&(Scope){.draft = draft, .lets = &(Map){0}, .out = &draft->kernel.body},
                &written->body);
}
