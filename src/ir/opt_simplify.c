// Unrolls the loops that ask for it, and removes loops and branches whose course is known.

#include "ir/pass.h"
#include "ir/sum.h"

// Past these, a loop stays a loop: it is still right, and compile time stays bounded.
enum { MAX_TRIPS = 1024, MAX_VALUES = 1 << 17 };

// -1 if it is not a known, small number.
static int64_t trip_count(IrValue *const *args)
{
    int64_t span, step;
    if (ir_proves_at_least(args[0], args[1], 0))
        return 0;
    if (!ir_match_difference(args[1], args[0], &span) || !ir_match_int(args[2], &step) || step < 1)
        return -1;
    int64_t trips = (span - 1) / step + 1;
    return trips <= MAX_TRIPS ? trips : -1;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func, (void)data;
    return old->op == IR_FOR || (old->op == IR_IF && old->args.items[0]->op == IR_CONSTANT);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    int64_t trips = old->op == IR_FOR ? trip_count(args) : -1;
    if (trips < 0 || (trips > 1 && old->count != IR_UNROLL_FULLY))
        return ir_copy(r, old, args);
    for (int64_t trip = 0; trip < trips; trip++) {
        IrValue *index = ir_add(r->b, args[0], ir_binary_int(r->b, OP_MUL, args[2], trip));
        if (trip && r->b->func->value_count > MAX_VALUES)
            return ir_copy(r, old, (IrValue *[]){index, args[1], args[2]});
        r->copies[old->id] = index;
        ir_rewrite_block(r, old->blocks[0]);
    }
    return NULL;
}

bool opt_simplify(IrFunc *func)
{
    return ir_rewrite(func, (IrRule){matches, replace, NULL});
}
