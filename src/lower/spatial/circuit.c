// The loops, the addresses and the registers that all spatial stages are built from.

#include "lower/contraction.h"
#include "lower/spatial/stream.h"

Circuit circuit_new(Lowering *l, const Nest *nest)
{
    IrBuilder *b = l->b;
    Circuit circuit = {.l = l, .b = b, .nest = nest};
    for (int n = 0; n < nest->count; n++) {
        const Level *level = &nest->levels[n];
        IrValue *count = ir_index(b, level->count);
        if (level->extent) {
            IrValue *extent = lower_index(l, level->extent);
            IrValue *tiles =
                ir_quotient_up(b, ir_binary_int(b, OP_MAX, extent, 0), ir_index(b, level->span));
            count = ir_binary(b, OP_MAX, tiles, count);
        }
        circuit.counts[n] = ir_named(count, job_format(l->job, "%s_trips", level->name));
    }
    return circuit;
}

void circuit_begin_loops(const Circuit *circuit, LevelSet levels, IrValue **indices)
{
    IrBuilder *b = circuit->b;
    for (int n = 0; n < circuit->nest->count; n++)
        if (levels & level_bit(n))
            indices[n] = ir_begin_for(b, circuit->nest->levels[n].name, ir_index(b, 0),
                                      circuit->counts[n], ir_index(b, 1));
}

void circuit_end_loops(const Circuit *circuit, LevelSet levels)
{
    for (; levels; levels &= levels - 1)
        ir_end(circuit->b);
}

void circuit_begin_last(const Circuit *circuit, LevelSet levels, IrValue *const *indices)
{
    IrBuilder *b = circuit->b;
    for (int n = 0; n < circuit->nest->count; n++)
        if (levels & level_bit(n))
            ir_begin_if(b, ir_binary(b, OP_EQ, indices[n],
                                     ir_binary_int(b, OP_SUB, circuit->counts[n], 1)));
}

static LevelSet fixed_levels(const Nest *nest)
{
    LevelSet fixed = 0;
    for (int n = 0; n < nest->count; n++)
        fixed |= nest->levels[n].extent ? 0 : level_bit(n);
    return fixed;
}

// A block is a tile.
void circuit_begin_host(const Circuit *circuit, const char *name, LevelSet levels,
                        IrValue **indices)
{
    IrBuilder *b = circuit->b;
    LevelSet fixed = fixed_levels(circuit->nest);
    IrValue *counts[MAX_LEVELS] = {0}, *blocks = ir_index(b, 1);
    for (int n = 0; n < circuit->nest->count; n++)
        if (levels & ~fixed & level_bit(n))
            blocks = ir_mul(b, blocks, counts[n] = circuit->counts[n]);
    lower_begin_launch(circuit->l, name, blocks, (IrLaunch){.threads = 1});
    lower_unflatten(circuit->l, ir_block_id(b), counts, circuit->nest->count, indices);
    circuit_begin_loops(circuit, levels & fixed, indices);
}

void circuit_end_host(const Circuit *circuit, LevelSet levels)
{
    circuit_end_loops(circuit, levels & fixed_levels(circuit->nest));
    ir_end(circuit->b);
}

void spatial_begin_launch(Lowering *l, const char *name, bool is_tuned)
{
    lower_begin_launch(l, name, ir_index(l->b, 1), (IrLaunch){.threads = 1, .is_tuned = is_tuned});
    ir_begin_concurrent(l->b);
}

IrValue *spatial_begin_unrolled(IrBuilder *b, const char *name, int64_t count)
{
    IrValue *loop = ir_begin_for(b, name, ir_index(b, 0), ir_index(b, count), ir_index(b, 1));
    loop->count = count;
    return loop;
}

IrValue *spatial_link(IrBuilder *b, IrValue *value)
{
    return ir_intrinsic(b, INTRINSIC_LINK, value->type, &value, 1);
}

void spatial_shift(IrBuilder *b, IrValue *registers, IrValue *first, int64_t length, IrValue *value)
{
    if (length > 1) {
        IrValue *at = ir_add(b, first, spatial_begin_unrolled(b, "place", length - 1));
        ir_store(b, registers, at, ir_load(b, registers, ir_binary_int(b, OP_ADD, at, 1)));
        ir_end(b);
    }
    ir_store(b, registers, ir_binary_int(b, OP_ADD, first, length - 1), value);
}
