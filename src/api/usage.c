// Finds how a kernel uses its parameters.

#include "api/usage.h"

#include "lang/expr.h"

typedef struct {
    Job *job;
    Map usages; // each parameter's Var or Tensor to its Usage
    Map marked, searched;
} Search;

// Nodes may have several parents, and need one visit only.
static bool is_first_visit(Job *job, Map *seen, const Expr *node)
{
    if (map_get(seen, node))
        return false;
    map_put(job, seen, node, node);
    return true;
}

static Usage *scalar_usage(const Search *search, const Expr *node)
{
    return node->kind == EXPR_VAR ? map_get(&search->usages, node->var) : NULL;
}

static bool mark_scalars(const Expr *node, void *data)
{
    Search *search = data;
    Usage *usage = scalar_usage(search, node);
    if (usage)
        usage->shapes_call = true;
    return is_first_visit(search->job, &search->marked, node);
}

// Even a scalar that a bound only compares decides how long the loop is.
static void mark_bounds(Search *search, const Loop *loop)
{
    expr_walk(loop->begin, mark_scalars, search);
    expr_walk(loop->end, mark_scalars, search);
}

static bool search_node(const Expr *node, void *data)
{
    Search *search = data;
    list_each (loop, &node->loops)
        mark_bounds(search, loop);
    if (node->kind == EXPR_CAST && node->type.scalar == SCALAR_INDEX) {
        expr_walk(node, mark_scalars, search);
        Usage *usage = scalar_usage(search, node->args.items[0]);
        if (usage)
            usage->is_size = scalar_is_integer(node->args.items[0]->type.scalar);
    }
    if (node->kind == EXPR_ACCESS && node->is_view) {
        Usage *usage = map_get(&search->usages, node->tensor);
        if (usage)
            usage->has_views = true;
    }
    return is_first_visit(search->job, &search->searched, node);
}

static void search_statements(Search *search, const Stmts *statements)
{
    list_each (it, statements) {
        const Stmt *stmt = *it;
        const Expr *parts[] = {stmt->loop.begin, stmt->loop.end,
                               stmt->target,     stmt->value,
                               stmt->condition,  stmt->var ? stmt->var->value : NULL};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            if (parts[i])
                expr_walk(parts[i], search_node, search);
        if (stmt->kind == STMT_FOR)
            mark_bounds(search, &stmt->loop);
        search_statements(search, &stmt->body);
    }
}

// Every scalar in an expression that a call evaluates shapes that call.
static void search_checked(Search *search, const Expr *expr)
{
    if (!expr)
        return;
    expr_walk(expr, mark_scalars, search);
    expr_walk(expr, search_node, search);
}

const Usage *usage_find(Job *job, const Kernel *kernel)
{
    Search search = {.job = job};
    Usage *usages = job_array(job, Usage, kernel->parameters.count), *next = usages;
    list_each (it, &kernel->parameters) {
        next->shapes_call = it->scalar && it->scalar->range.begin;
        map_put(job, &search.usages, it->tensor ? (const void *)it->tensor : it->scalar, next++);
    }
    list_each (it, &kernel->parameters) {
        Range range = it->scalar ? it->scalar->range : it->tensor->range;
        search_checked(&search, range.begin);
        search_checked(&search, range.end);
        for (int d = 0; it->tensor && d < it->tensor->rank; d++)
            search_checked(&search, it->tensor->shape[d]);
    }
    list_each (it, &kernel->requirements)
        search_checked(&search, *it);
    search_statements(&search, &kernel->body);
    return usages;
}
