// Holds the checker's work, and the expressions that it hands on, to the limits of limit.h.

#include "lang/limit.h"

#include "lang/checker.h"

void limit_depth(Checker *c, Loc loc, int depth)
{
    if (depth > MAX_EXPR_DEPTH)
        check_fail(c, loc, "too-deep", "write a long chain as a reduction or a recurrence",
                   "this is more than %d operations deep, counting lets and functions",
                   MAX_EXPR_DEPTH);
}

static void limit_size(Checker *c, Loc loc, int in_statement, int in_file)
{
    if (in_statement > MAX_EXPR_NODES)
        check_fail(c, loc, "too-large", "name a repeated value with 'let', which is not expanded",
                   "this has more than %d operations once functions are expanded", MAX_EXPR_NODES);
    if (in_file > MAX_FILE_NODES)
        check_fail(c, loc, "too-large",
                   "split the file, or state the types of recurrence variables",
                   "checking this file takes more than %d operations", MAX_FILE_NODES);
}

void limit_work(Checker *c, Loc loc)
{
    limit_size(c, loc, ++c->statement_work, ++c->file_work);
}

void limit_begin_statement(Checker *c, Loc loc)
{
    c->statement_work = c->operand_depth = 0;
    limit_work(c, loc);
}

void limit_enter(Checker *c, Loc loc)
{
    limit_depth(c, loc, ++c->nesting);
    limit_work(c, loc);
}

void limit_leave(Checker *c)
{
    c->nesting--;
}

typedef struct {
    Checker *checker;
    Loc loc;
    int nodes, depth;
} Survey;

// Counts a shared node at each of its parents, as a phase that sees a tree will meet it.
static void survey(Survey *s, const Expr *expr, int depth, int loop_depth)
{
    Checker *c = s->checker;
    const int *let_depth = expr->kind == EXPR_VAR ? map_get(&c->let_depths, expr->var) : NULL;
    depth += 1 + (let_depth ? *let_depth : 0);
    s->depth = depth > s->depth ? depth : s->depth;
    limit_depth(c, s->loc, depth);
    limit_size(c, s->loc, ++s->nodes, ++c->file_nodes);
    loop_depth += expr->loops.count;
    if (loop_depth > MAX_LOOP_DEPTH)
        check_fail(c, expr->loc, "too-deep", NULL,
                   "loops and reductions are nested more than %d deep", MAX_LOOP_DEPTH);

    list_each (arg, &expr->args)
        survey(s, *arg, depth, loop_depth);
    list_each (loop, &expr->loops) {
        survey(s, loop->begin, depth, loop_depth);
        survey(s, loop->end, depth, loop_depth);
    }
}

void limit_expr(Checker *c, const Expr *expr, Loc loc, const Var *let)
{
    if (c->is_guessing)
        return;
    Survey s = {.checker = c, .loc = loc};
    survey(&s, expr, 0, c->loop_depth);
    if (let)
        map_put(c->job, &c->let_depths, let, job_make(c->job, int, s.depth));
}
