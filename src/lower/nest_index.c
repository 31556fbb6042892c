// Counts and binds the points of rectangular nests.

#include "lower/nest_index.h"

#include "lang/expr.h"

static IrValue *count_trips(Lowering *l, const Loop *loop)
{
    IrValue *begin = lower_index(l, loop->begin);
    return ir_binary_int(l->b, OP_MAX, ir_sub(l->b, lower_index(l, loop->end), begin), 0);
}

IrValue *lower_count_nest(Lowering *l, const Loops *nest)
{
    IrValue *count = ir_index(l->b, 1);
    list_each (loop, nest)
        count = ir_mul(l->b, count, count_trips(l, loop));
    return count;
}

void lower_bind_nest(Lowering *l, const Loops *nest, IrValue *number)
{
    for (int n = nest->count - 1; n >= 0; n--) {
        const Loop *loop = &nest->items[n];
        IrValue *trip = number;
        if (n > 0) {
            IrValue *trips = ir_binary_int(l->b, OP_MAX, count_trips(l, loop), 1);
            trip = ir_residue(l->b, number, trips);
            number = ir_quotient(l->b, number, trips);
        }
        IrValue *index = ir_add(l->b, lower_index(l, loop->begin), trip);
        lower_bind(l, loop->index, ir_named(index, loop->index->name));
    }
}

const Expr *lower_stand_in(Lowering *l, IrValue *value)
{
    const Var *var = job_make(l->job, Var, VAR_INDEX, "value", .type = value->type);
    lower_bind(l, var, value);
    return expr_var(l->job, var);
}

IrValue *lower_begin_threads(Lowering *l, int64_t count)
{
    IrBuilder *b = l->b;
    if (l->setting->target->max_block_threads > 1)
        return ir_thread_id(b);
    return ir_begin_for(b, "thread", ir_index(b, 0), ir_index(b, count), ir_index(b, 1));
}

void lower_end_threads(Lowering *l)
{
    if (l->setting->target->max_block_threads == 1)
        ir_end(l->b);
}
