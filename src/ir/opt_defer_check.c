// Lets the host queue more launches before it waits for the check of declared ranges, so that the
// GPU does not idle meanwhile. Those launches do nothing if the check has met a fault. The wait
// stops short of a loop, whose many launches would each pay for that guard.
//
//     launch check  check_faults  launch a  for { launch b }
//     =>   launch check  guarded launch a  check_faults  for { launch b }

#include "ir/pass.h"

static bool has_host_loop(const IrValue *value)
{
    if (value->op != IR_IF)
        return value->op == IR_FOR;
    for (int i = 0; i < 2 && value->blocks[i]; i++)
        ir_each (inner, value->blocks[i])
            if (has_host_loop(inner))
                return true;
    return false;
}

static void guard_launches(IrValue *value)
{
    value->launch.is_guarded = value->op == IR_LAUNCH;
    for (int i = 0; value->op == IR_IF && i < 2 && value->blocks[i]; i++)
        ir_each (inner, value->blocks[i])
            guard_launches(inner);
}

bool opt_defer_check(IrFunc *func)
{
    IrValue *check = func->target->has_guarded_launches ? func->body.first : NULL;
    while (check && check->op != IR_CHECK_FAULTS)
        check = check->next;
    if (!check)
        return false;
    IrValue *last = check;
    while (last->next && !has_host_loop(last->next))
        guard_launches(last = last->next);
    if (last == check)
        return false;
    ir_unlink(check);
    ir_link(&func->body, last, check);
    return true;
}
