// Blocks that share a tile's depth. Each stores the sums of its stretch of the steps, and a last
// launch adds them in order and runs the epilogue, so the bits do not depend on who ends first.

#include "lower/tensor/stages.h"

enum { FINISH_THREADS = 128, LOADS_IN_FLIGHT = 16 };

// The partial sums are a table of the stretches by the cells, in the order of the loops. The
// innermost extent is made even, so that a thread's two neighbours are one store.
static IrValue *count_cells(const Design *d, IrValue **extents)
{
    IrValue *count = ir_index(d->b, 1);
    bool is_innermost = true;
    for (int i = d->plan->loop_count - 1; i >= 0; i--) {
        if (d->plan->loops[i].side == SIDE_DEPTH)
            continue;
        extents[i] =
            is_innermost
                ? design_times(d, design_digit(d, design_plus(d, d->extents[i], 1), 2, 0), 2)
                : d->extents[i];
        count = ir_mul(d->b, count, extents[i]);
        is_innermost = false;
    }
    return count;
}

void stretch_begin(Design *d)
{
    IrBuilder *b = d->b;
    IrValue *steps = ir_binary_int(b, OP_MAX, d->side_counts[SIDE_DEPTH], 1);
    IrValue *room = ir_binary_int(b, OP_MAX, ir_quotient(b, d->block_room, d->tile_count), 1);
    d->stretch_steps = ir_named(ir_quotient_up(b, steps, room), "stretch_steps");
    IrValue *stretches = ir_quotient_up(b, steps, d->stretch_steps);
    d->work_count = ir_named(ir_mul(b, d->tile_count, stretches), "works");
    IrValue *extents[MAX_CONTRACTION_LOOPS] = {0};
    d->partial_sums = ir_workspace(b, "partial_sums", type_of(d->plan->format->accumulator, 1),
                                   ir_mul(b, stretches, count_cells(d, extents)));
}

void stretch_finish_cell(const Design *d, const Work *work, const Point *cell, IrValue *sum)
{
    if (!d->plan->shares_depth) {
        design_finish_cell(d, cell, sum);
        return;
    }
    IrValue *extents[MAX_CONTRACTION_LOOPS] = {0};
    IrValue *index =
        ir_mul(d->b, ir_convert(d->b, SCALAR_INDEX, work->stretch), count_cells(d, extents));
    IrValue *stride = ir_index(d->b, 1);
    for (int i = d->plan->loop_count - 1; i >= 0; i--)
        if (extents[i]) {
            index = ir_add(d->b, index, ir_mul(d->b, cell->at[i], stride));
            stride = ir_mul(d->b, stride, extents[i]);
        }
    ir_store(d->b, d->partial_sums, index, sum);
}

void stretch_launch(const Design *d)
{
    IrBuilder *b = d->b;
    IrValue *extents[MAX_CONTRACTION_LOOPS] = {0}, *cells = count_cells(d, extents);
    IrValue *stretches = ir_quotient(b, d->work_count, d->tile_count);
    lower_begin_launch(d->l, "finish", ir_quotient_up(b, cells, ir_index(b, FINISH_THREADS)),
                       (IrLaunch){.threads = FINISH_THREADS});
    IrValue *flat = ir_add(b, design_times(d, ir_block_id(b), FINISH_THREADS), ir_thread_id(b));
    Point cell = {0};
    design_unflatten(d, flat, extents, d->plan->loop_count, cell.at);
    IrValue *is_real = ir_int(b, SCALAR_BOOL, 1);
    for (int i = 0; i < d->plan->loop_count; i++)
        if (extents[i])
            is_real = ir_binary(b, OP_AND, is_real, ir_binary(b, OP_LT, cell.at[i], d->extents[i]));
    ir_begin_if(b, is_real);

    Scalar scalar = d->plan->format->accumulator,
           wide = scalar_is_float(scalar) ? SCALAR_F64 : scalar;
    IrValue *total = ir_variable(b, "total", ir_int(b, wide, 0));
    IrValue *stretch = ir_begin_for(b, "stretch", ir_index(b, 0), stretches, ir_index(b, 1));
    stretch->count = LOADS_IN_FLIGHT;
    IrValue *sum = ir_load(b, d->partial_sums, ir_add(b, ir_mul(b, stretch, cells), flat));
    ir_set(b, total, ir_add(b, ir_get(b, total), ir_convert(b, wide, sum)));
    ir_end(b);
    design_bind(d, &cell);
    design_finish_cell(d, &cell, design_mend(d, ir_convert(b, scalar, ir_get(b, total))));
    ir_end(b);
    ir_end(b);
}
