// Estimates a launch's work from the sizes, as the call runs, so that small sizes need no code of
// their own.

#include "lower/brief.h"

#include <math.h>

#include "analysis/tap.h"

enum {
    // Sharing a launch costs a microsecond or two on Zen 5, and this is about three.
    BRIEF_INSTRUCTIONS = 1 << 15,
    FUNCTION_INSTRUCTIONS = 24,
};

static bool add_cost(const Expr *node, void *data)
{
    double *cost = data;
    if (node->type.scalar == SCALAR_INDEX)
        return false;
    bool is_long = node->kind == EXPR_OP && (node->op >= OP_RSQRT || node->op == OP_DIV);
    *cost += (is_long ? FUNCTION_INSTRUCTIONS : 1) * (scalar_is_complex(node->type.scalar) ? 3 : 1);
    return true;
}

double brief_cost(const Expr *expr)
{
    double cost = 0;
    expr_walk(expr, add_cost, &cost);
    return cost;
}

IrValue *brief_work(Lowering *l, const Loops *nest, double point_cost)
{
    IrBuilder *b = l->b;
    list_each (loop, nest)
        if (!expr_follows_loops(loop->begin, nest) || !expr_follows_loops(loop->end, nest))
            return ir_float(b, SCALAR_F64, INFINITY);
    IrValue *work = ir_float(b, SCALAR_F64, point_cost);
    IrValues shadowed = {0};
    list_each (loop, nest) {
        IrValue *begin = lower_index(l, loop->begin);
        IrValue *end = lower_index(l, loop->end);
        IrValue *trips = ir_binary_int(b, OP_MAX, ir_sub(b, end, begin), 1);
        work = ir_mul(b, work, ir_convert(b, SCALAR_F64, trips));
        list_push(l->job, &shadowed, map_get(&l->values, loop->index));
        lower_bind(l, loop->index, ir_add(b, begin, ir_quotient(b, trips, ir_index(b, 2))));
    }
    for (int n = 0; n < nest->count; n++)
        lower_bind(l, nest->items[n].index, shadowed.items[n]);
    return work;
}

IrValue *brief_blocks(Lowering *l, IrValue *wanted, IrValue *work)
{
    IrBuilder *b = l->b;
    IrValue *is_brief = ir_binary(b, OP_LT, work, ir_float(b, SCALAR_F64, BRIEF_INSTRUCTIONS));
    return ir_select(b, is_brief, ir_binary_int(b, OP_MIN, wanted, 1), wanted);
}
