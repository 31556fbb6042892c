// Finds a cell of a contraction, and finishes it.

#include "lower/contraction.h"

#include "analysis/part_index.h"

void lower_unflatten(Lowering *l, IrValue *flat, IrValue *const *counts, int rank,
                     IrValue **indices)
{
    int outermost = 0;
    while (outermost < rank && !counts[outermost])
        outermost++;

    for (int i = rank - 1; i >= outermost; i--) {
        if (!counts[i])
            continue;
        IrValue *count = ir_convert(l->b, flat->type.scalar, counts[i]);
        indices[i] =
            ir_convert(l->b, SCALAR_INDEX, i == outermost ? flat : ir_residue(l->b, flat, count));
        flat = ir_quotient(l->b, flat, count);
    }
}

typedef struct {
    const Lowering *l;
    bool is_found;
} VectorSearch;

static bool note_vector(const Expr *node, void *data)
{
    VectorSearch *search = data;
    const IrValue *bound = node->kind == EXPR_VAR ? map_get(&search->l->values, node->var) : NULL;
    search->is_found |= bound && bound->type.lanes > 1;
    return true;
}

IrValue *lower_in_lanes(Lowering *l, const Expr *term, int lanes)
{
    VectorSearch search = {.l = l};
    expr_walk(term, note_vector, &search);
    if (!search.is_found)
        return ir_splat(l->b, lower_carefully(l, term), lanes);
    if (term->kind == EXPR_VAR)
        return map_get(&l->values, term->var);
    IrValue *args[MAX_OPERANDS];
    for (int i = 0; i < term->args.count; i++)
        args[i] = lower_in_lanes(l, term->args.items[i], lanes);
    return ir_math(l->b, term->op, args);
}

void lower_epilogue(Lowering *l, const Contraction *contraction, IrValue *sum)
{
    lower_bind(l, contraction->sum, ir_convert(l->b, contraction->sum->type.scalar, sum));
    list_each (stmt, &contraction->epilogue)
        lower_stmt(l, *stmt);
}

// Binds the box's loops to where a limit is highest.
static bool bind_highest(Lowering *l, const Contraction *contraction, const Map *spans,
                         const Expr *limit)
{
    list_each (loop, &contraction->loops) {
        const Span *span = map_get(spans, loop->index);
        int64_t factor;
        if (span && !index_factor(l->job, limit, loop->index, &factor))
            return false;
        if (span)
            lower_bind(l, loop->index,
                       factor > 0 ? ir_binary_int(l->b, OP_SUB, span->end, 1) : span->begin);
    }
    return true;
}

Span lower_needed_depth(Lowering *l, const Contraction *contraction, const Map *spans,
                        const Var *along, Span depth)
{
    list_each (limit, &contraction->limits) {
        int64_t factor = 0;
        if (!bind_highest(l, contraction, spans, *limit) ||
            (along && !index_factor(l->job, *limit, along, &factor)))
            continue;
        if (along)
            lower_bind(l, along, ir_index(l->b, 0));
        depth = span_limit(l->b, depth, factor, lower_expr(l, *limit));
    }
    return depth;
}

// Where an equation stores something other than what an output already holds. The input that it
// replaces is read only at the equation's own element.
static const Expr *condition_of_change(const Lowering *l, const Stmt *equation)
{
    const Expr *changes = equation->condition ?: condition_constant(l->job, true);
    const Expr *value = equation->value;
    for (int side = 1; side <= 2 && value->kind == EXPR_SELECT; side++) {
        const Expr *chosen = value->args.items[side];
        if (chosen->kind == EXPR_ACCESS &&
            map_get(&l->in_place, chosen->tensor) == equation->target->tensor)
            return condition_and(l->job, changes, condition_of_argument(l->job, value, 3 - side));
    }
    return changes;
}

IrValue *lower_has_effect(Lowering *l, const Contraction *contraction, const Map *spans)
{
    IrBuilder *b = l->b;
    IrValue *any = ir_int(b, SCALAR_BOOL, false);
    list_each (stmt, &contraction->epilogue) {
        if ((*stmt)->kind != STMT_EQUATION)
            continue;
        IrValue *all = ir_int(b, SCALAR_BOOL, true);
        Exprs terms = condition_terms(l->job, contraction->wanted ?: condition_of_change(l, *stmt));
        list_each (term, &terms) {
            const Expr *limit = condition_as_limit(l->job, *term);
            if (limit && !expr_uses_var(limit, contraction->sum) &&
                bind_highest(l, contraction, spans, limit))
                all = ir_binary(b, OP_AND, all, ir_binary_int(b, OP_GE, lower_expr(l, limit), 0));
        }
        any = ir_binary(b, OP_OR, any, all);
    }
    return any;
}
