// How a contraction's operands and results lie in memory.

#include "schedule/contraction.h"

#include "analysis/part_index.h"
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

int operand_direction(Job *job, const Expr *access, const Var *index, const Setting *setting)
{
    if (access->kind != EXPR_ACCESS)
        return 0;
    int unit = setting_layout(setting, access->tensor).unit_dimension, direction = 0;
    for (int d = 0; d < access->args.count; d++) {
        const Expr *subscript = expr_cast(job, SCALAR_INDEX, access->args.items[d]);
        int64_t factor;
        if (expr_reads_tensor(subscript, NULL) || !index_factor(job, subscript, index, &factor) ||
            factor > (d == unit) || factor < -(d == unit))
            return 0;
        direction += (int)factor;
    }
    return direction;
}
