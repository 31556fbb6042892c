// Takes what the host knows out of a remainder on a GPU. The neighbours that a thread reads around
// a ring then share one division, and opt_hoist leaves the others to the host.
//
//     (i + s + 1) % n   =>   t = i % n - (n - (s + 1) % n);  t < 0 ? t + n : t

#include "ir/pass.h"
#include "ir/sum.h"

typedef struct {
    IrSum moving, steady;
} Parts;

static Parts split(IrValue *index)
{
    IrSum sum = sum_of(index);
    Parts parts = {.moving.scalar = sum.scalar, .steady = {sum.scalar, .constant = sum.constant}};
    for (const IrTerm *term = sum.terms; term < sum.terms + sum.count; term++) {
        IrSum *part = term->atom->level > 0 ? &parts.moving : &parts.steady;
        part->terms[part->count++] = *term;
    }
    return parts;
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func, (void)data;
    if (!ir_is_slow_division(old) || !ir_is_remainder(old) || old->type.scalar != SCALAR_INDEX)
        return false;
    const IrValue *divisor = old->args.items[1];
    Parts parts = split(old->args.items[0]);
    return divisor->level == 0 && divisor->bounds.min >= 0 && parts.moving.count &&
           (parts.steady.count || parts.steady.constant);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    (void)old;
    IrBuilder *b = r->b;
    Parts parts = split(args[0]);
    IrValue *n = args[1];
    IrValue *room = ir_sub(b, n, ir_binary(b, OP_MOD, sum_build(b, &parts.steady), n));
    IrValue *past = ir_sub(b, ir_binary(b, OP_MOD, sum_build(b, &parts.moving), n), room);
    return ir_select(b, ir_binary_int(b, OP_LT, past, 0), ir_add(b, past, n), past);
}

bool opt_share_remainders(IrFunc *func)
{
    return func->target->max_block_threads > 1 &&
           ir_rewrite(func, (IrRule){matches, replace, NULL});
}
