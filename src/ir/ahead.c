// Walks back from a value to what it takes from outside a body.

#include "ir/ahead.h"

enum { MAX_VISITS = 64 };

static bool is_within(const IrValue *value, const IrValue *owner)
{
    const IrValue *outer = value->parent->owner;
    while (outer && outer != owner)
        outer = outer->parent->owner;
    return outer;
}

static bool can_leave(const IrValue *value, const IrValue *owner, int *visits)
{
    if (!is_within(value, owner))
        return value != owner;
    bool needs_device = owner->op == IR_LAUNCH && ir_ops[value->op].place == RUNS_ON_DEVICE;
    if (!ir_ops[value->op].is_pure || needs_device || ir_may_trap(value) || ++*visits > MAX_VISITS)
        return false;
    list_each (arg, &value->args)
        if (!can_leave(*arg, owner, visits))
            return false;
    return true;
}

bool ahead_is_possible(const IrValue *value, const IrValue *owner)
{
    return can_leave(value, owner, &(int){0});
}

static void build(IrRewriter *r, const IrValue *value, const IrValue *owner, Map *done)
{
    if (!is_within(value, owner) || map_get(done, value))
        return;
    map_put(r->b->job, done, value, value);
    list_each (arg, &value->args)
        build(r, *arg, owner, done);
    ir_rewrite_value(r, value);
}

IrValue *ahead_build(IrRewriter *r, const IrValue *value, const IrValue *owner)
{
    build(r, value, owner, &(Map){0});
    return r->copies[value->id];
}
