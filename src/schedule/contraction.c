// How a contraction's operands and results lie in memory.

#include "schedule/contraction.h"

#include "lang/expr.h"

Side side_of_role(LoopRole role)
{
    static const Side sides[] = {[ROLE_FIRST] = SIDE_ROWS,
                                 [ROLE_SECOND] = SIDE_COLUMNS,
                                 [ROLE_BATCH] = SIDE_BATCH,
                                 [ROLE_DEPTH] = SIDE_DEPTH};
    return sides[role];
}

const Expr *contraction_target(const Contraction *contraction)
{
    list_each (stmt, &contraction->epilogue)
        if ((*stmt)->kind == STMT_EQUATION)
            return (*stmt)->target;
    return NULL;
}

static bool note_access(const Expr *node, void *data)
{
    const Expr **best = data;
    if (node->kind == EXPR_ACCESS && (!*best || node->tensor->rank > (*best)->tensor->rank))
        *best = node;
    return true;
}

const Expr *operand_main_access(const Expr *value)
{
    const Expr *best = NULL;
    expr_walk(value, note_access, &best);
    return best;
}

int operand_closeness(const Expr *access, const Var *index, const Setting *setting)
{
    int closeness = -1;
    for (int d = 0; d < access->args.count && closeness < MAX_RANK; d++)
        if (expr_uses_var(access->args.items[d], index))
            closeness = d == setting_layout(setting, access->tensor).unit_dimension ? MAX_RANK : d;
    return closeness;
}
