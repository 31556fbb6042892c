// Gives a CPU's short loop a second version, without the guards that hold for all of its trips.
// Away from an edge, padding then costs no masks, and what it guarded can be hoisted.
//
//     for i in 0..32 { if (i + n >= 0) A else B }   =>   if (n >= 0) for i in 0..32 { A }
//                                                        else the loop as it was

#include "ir/ahead.h"
#include "ir/sum.h"

enum { MIN_TRIPS = 8, MAX_TRIPS = 256, MAX_LENGTH = 256 };

typedef struct {
    Map guards;           // each loop to the IrValues of its branches that can be cleared
    const IrValues *held; // those of the version that is being built
} Clearer;

static bool is_linear(IrValue *index, const IrValue *loop)
{
    IrSum sum = sum_of(index);
    for (const IrTerm *term = sum.terms; term < sum.terms + sum.count; term++)
        if (term->atom != loop && ir_moves_with(term->atom, loop))
            return false;
    return index->type.scalar == SCALAR_INDEX;
}

// Whether it holds between any two trips at which it holds.
static bool is_convex(const IrValue *condition, const IrValue *loop)
{
    IrValue *const *args = condition->args.items;
    if (!ir_moves_with(condition, loop))
        return true;
    if (ir_is_math(condition, OP_AND))
        return is_convex(args[0], loop) && is_convex(args[1], loop);
    return condition->op == IR_MATH && condition->math >= OP_LT && condition->math <= OP_GE &&
           is_linear(args[0], loop) && is_linear(args[1], loop);
}

static IrValues find_guards(Job *job, const IrValue *loop)
{
    IrValues guards = {0};
    int64_t step, length = 0;
    if (loop->op != IR_FOR || !loop->parent->launch || loop->parent->launch->launch.is_tuned ||
        !ir_match_int(loop->args.items[2], &step) || step != 1 || loop->bounds.min < 0 ||
        loop->bounds.max < MIN_TRIPS - 1 || loop->bounds.max >= MAX_TRIPS)
        return guards;
    ir_each_within (value, loop->blocks[0])
        if (value->op == IR_FOR || value->op == IR_WHILE || ++length > MAX_LENGTH)
            return guards;
    ir_each (value, loop->blocks[0])
        if (value->op == IR_IF && ir_block_holds(value->blocks[0], IR_LOAD) &&
            !(value->blocks[1] && ir_block_holds(value->blocks[1], IR_LOAD)) &&
            ir_moves_with(value->args.items[0], loop) && is_convex(value->args.items[0], loop))
            list_push(job, &guards, value);
    return guards;
}

// A convex condition takes only pure values from the loop's body.
static IrValue *hold_at(IrRewriter *r, const IrValue *loop, const IrValues *guards, IrValue *trip)
{
    IrValue *holds = ir_int(r->b, SCALAR_BOOL, true);
    r->copies[loop->id] = trip;
    list_each (guard, guards)
        holds = ir_binary(r->b, OP_AND, holds, ahead_build(r, (*guard)->args.items[0], loop));
    return holds;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func;
    const Clearer *c = data;
    if (c->held)
        list_each (guard, c->held)
            if (*guard == old)
                return true;
    return old->op == IR_FOR && map_get(&c->guards, old);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    Clearer *c = r->rule.data;
    if (old->op == IR_IF) {
        ir_rewrite_block(r, old->blocks[0]);
        return NULL;
    }
    const IrValues *guards = map_get(&c->guards, old);
    ir_begin_if(b, ir_binary(b, OP_LT, args[0], args[1]));
    IrValue *at_first = hold_at(r, old, guards, args[0]);
    IrValue *at_last = hold_at(r, old, guards, ir_binary_int(b, OP_SUB, args[1], 1));
    ir_begin_if(b, ir_binary(b, OP_AND, at_first, at_last));
    c->held = guards;
    ir_copy(r, old, args);
    c->held = NULL;
    ir_else(b);
    ir_copy(r, old, args);
    ir_end(b);
    ir_end(b);
    return NULL;
}

bool opt_clear_guards(IrFunc *func)
{
    Clearer c = {0};
    if (!func->target->has_simd_loops)
        return false;
    ir_each_within (value, &func->body) {
        IrValues guards = find_guards(func->job, value);
        if (guards.count)
            map_put(func->job, &c.guards, value, job_copy(func->job, &guards, sizeof guards));
    }
    return ir_rewrite(func, (IrRule){matches, replace, &c});
}
