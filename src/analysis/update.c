// Compares each read of an input with the target of its equation.

#include "analysis/update.h"

#include "lang/expr.h"

typedef struct {
    const Tensor *input;
    const Expr *allowed; // the one read of it, or NULL
    bool has_other;
} Reads;

static bool note_read(const Expr *node, void *data)
{
    Reads *reads = data;
    if (node->kind == EXPR_ACCESS && node->tensor == reads->input)
        reads->has_other |= !reads->allowed || !expr_equal(node, reads->allowed);
    return !reads->has_other;
}

// A condition or a bound is also evaluated for elements that other equations define.
static bool is_steered_by(const Stmt *stmt, const Tensor *input)
{
    const Expr *parts[] = {stmt->loop.begin, stmt->loop.end, stmt->target, stmt->condition};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && expr_reads_tensor(parts[i], input))
            return true;
    return false;
}

// What a let reads counts for each equation that names it.
static bool all_update(const Stmts *body, const Tensor *input, const Tensor *output)
{
    list_each (it, body) {
        const Stmt *stmt = *it;
        if (is_steered_by(stmt, input) || !all_update(&stmt->body, input, output))
            return false;
        if (stmt->kind != STMT_EQUATION)
            continue;
        Expr own = *stmt->target;
        own.tensor = input;
        Reads reads = {input, stmt->target->tensor == output ? &own : NULL, false};
        expr_walk(stmt->value, note_read, &reads);
        if (reads.has_other)
            return false;
    }
    return true;
}

bool kernel_updates(const Kernel *kernel, const Tensor *input, const Tensor *output)
{
    return all_update(&kernel->body, input, output);
}
