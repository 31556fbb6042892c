// Combines what the threads of a row hold: by shuffles within a warp, then through shared memory.

#include "lower/sweep/sweep.h"

Team team_new(IrBuilder *b, int side, int size, bool is_across)
{
    IrValue *thread = ir_thread_id(b), *fast = ir_index(b, is_across ? side : size);
    IrValue *low = ir_residue(b, thread, fast), *high = ir_quotient(b, thread, fast);
    return (Team){side, size, is_across, is_across ? low : high, is_across ? high : low};
}

// Both partners of an exchange do the same commutative operation, so they get the same bits.
static void combine_lanes(IrBuilder *b, Op op, IrValue **values, int count, int stride, int members)
{
    IrValue *lane =
        ir_binary_int(b, OP_MOD, ir_thread_id(b), ir_builder_func(b)->target->warp_lanes);
    for (int gap = stride; gap < stride * members; gap *= 2)
        for (int n = 0; n < count; n++)
            values[n] = ir_binary(b, op, values[n],
                                  ir_shuffle(b, values[n], ir_binary_int(b, OP_XOR, lane, gap)));
}

void team_combine(Lowering *l, const Team *team, Op op, IrValue **values, int count)
{
    IrBuilder *b = l->b;
    int lanes = l->setting->target->warp_lanes, stride = team->is_across ? team->side : 1;
    int near = stride < lanes ? lanes / stride : 1;
    near = near < team->size ? near : team->size;
    combine_lanes(b, op, values, count, stride, near);
    int warps = team->size / near;
    if (warps == 1)
        return;

    IrValue *shared = ir_named(
        ir_alloc(b, SPACE_SHARED, values[0]->type, (int64_t)warps * team->side * count, 16),
        "parts");
    IrValue *own = ir_binary_int(b, OP_MUL, team->row, count);
    IrValue *pitch = ir_index(b, team->side * count);
    IrValue *warp = ir_binary_int(b, OP_DIV, team->member, near);
    IrValue *place = ir_binary_int(b, OP_MOD, team->member, near);
    IrValue *leads = ir_binary_int(b, OP_EQ, place, 0);
    guard_begin(b, leads);
    for (int n = 0; n < count; n++)
        ir_store(b, shared, ir_binary_int(b, OP_ADD, ir_add(b, own, ir_mul(b, warp, pitch)), n),
                 values[n]);
    guard_end(b, leads);
    ir_barrier(b);

    // The members in each warp share out the parts, and shuffle again.
    near = near < warps ? near : warps;
    place = ir_binary_int(b, OP_MOD, place, near);
    for (int part = 0; part < warps; part += near) {
        IrValue *first = ir_add(b, own, ir_mul(b, ir_binary_int(b, OP_ADD, place, part), pitch));
        for (int n = 0; n < count; n++) {
            IrValue *value = ir_load(b, shared, ir_binary_int(b, OP_ADD, first, n));
            values[n] = part ? ir_binary(b, op, values[n], value) : value;
        }
    }
    combine_lanes(b, op, values, count, stride, near);
}
