// Packs the split's operands in one launch, where each row has a scale of its own. A block takes
// whole rows and goes through them twice: for their peaks, and then, from the cache, for their
// lines.

#include "lower/tensor/pack.h"

enum {
    ROW_WARPS = 16, // in a block
    BLOCK_ROWS = ROW_WARPS * WARP_ROWS,
    // Longer rows leave too few blocks, and more lines than these do not stay in the cache.
    MAX_ROW_LINES = 3 * ROW_WARPS,
    CACHED_LINES = (20 << 20) / LINE_BYTES,
};

IrValue *pack_rows_suits(const Design *d)
{
    IrBuilder *b = d->b;
    IrValue *longest = ir_index(b, 0), *total = longest;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Table *table = &d->tables[side];
        if (!table->row_count)
            continue;
        list_each (axis, &d->plan->operands[side].packing.axes)
            if (axis->meets_depth)
                return NULL;
        longest = ir_binary(b, OP_MAX, longest, table->line_count);
        total = ir_add(b, total, ir_mul(b, table->row_count, table->line_count));
    }
    IrValue *is_small = ir_binary(b, OP_AND, ir_binary_int(b, OP_LE, longest, MAX_ROW_LINES),
                                  ir_binary_int(b, OP_LE, total, CACHED_LINES));
    return ir_binary(b, OP_OR, is_small, ir_binary_int(b, OP_LE, longest, ROW_WARPS));
}

// Some warps share the lines of WARP_ROWS rows, and a block has as many such teams as it can.
typedef struct {
    IrValue *team_warps;
    IrValue *block_rows;
    IrValue *blocks;
} Teams;

static Teams form_teams(const Design *d, Side side)
{
    IrBuilder *b = d->b;
    const Table *table = &d->tables[side];
    if (!table->row_count)
        return (Teams){.blocks = ir_index(b, 0)};
    Teams teams = {.team_warps = ir_binary_int(
                       b, OP_MIN, ir_binary_int(b, OP_MAX, table->line_count, 1), ROW_WARPS)};
    teams.block_rows =
        design_times(d, ir_quotient(b, ir_index(b, ROW_WARPS), teams.team_warps), WARP_ROWS);
    teams.blocks = ir_quotient_up(b, table->row_count, teams.block_rows);
    return teams;
}

// `peaks` and `faint_counts` are shared, and have a zero for each row of the block.
static void pack_block(const Design *d, Side side, const Teams *teams, IrValue *block,
                       IrValue *peaks, IrValue *faint_counts)
{
    IrBuilder *b = d->b;
    IrValue *thread = ir_thread_id(b), *counts[2] = {ir_index(b, ROW_WARPS), teams->team_warps},
            *place[2];
    design_unflatten(d, design_digit(d, thread, WARP_LANES, 0), counts, 2, place);
    IrValue *own = ir_add(b, design_times(d, place[0], WARP_ROWS),
                          design_digit(d, thread, LINE_THREADS, WARP_ROWS));
    IrValue *row = ir_add(b, ir_mul(b, block, teams->block_rows), own);
    IrValue *has_row = ir_binary(b, OP_AND, ir_binary(b, OP_LT, own, teams->block_rows),
                                 ir_binary(b, OP_LT, row, d->tables[side].row_count));
    LineRange range = {place[1], d->tables[side].line_count, teams->team_warps};
    LineRequest request = pack_begin_row(d, side, row);
    Tally tally = split_begin_tally(d);

    ir_begin_if(b, has_row);
    request.factor = ir_float(b, SCALAR_F32, 1);
    request.tally = &(Tally){.peak = tally.peak};
    pack_lines(d, side, request, NULL, range);
    ir_atomic(b, OP_MAX, peaks, own, ir_bitcast(b, TYPE(U32), ir_get(b, tally.peak)));
    ir_end(b);
    ir_barrier(b);

    IrValue *peak = ir_bitcast(b, TYPE(F32), ir_load(b, peaks, own));
    ir_begin_if(b, has_row);
    request.factor = split_factor(d, peak, true);
    request.tally = &(Tally){.faint_count = tally.faint_count};
    pack_lines(d, side, request, row, range);
    ir_atomic(b, OP_ADD, faint_counts, own, ir_get(b, tally.faint_count));
    ir_end(b);
    ir_barrier(b);

    IrValue *is_leader = ir_binary_int(b, OP_EQ, ir_add(b, place[1], request.quarter), 0);
    ir_begin_if(b, ir_binary(b, OP_AND, has_row, is_leader));
    split_write_record(d, side, peak, ir_load(b, faint_counts, own));
    ir_end(b);
}

void pack_rows_launch(const Design *d)
{
    IrBuilder *b = d->b;
    Teams rows = form_teams(d, SIDE_ROWS), columns = form_teams(d, SIDE_COLUMNS);
    lower_begin_launch(d->l, "pack_rows", ir_add(b, rows.blocks, columns.blocks),
                       (IrLaunch){.threads = ROW_WARPS * WARP_LANES, .is_tuned = true});
    split_clear_counters(d);
    IrValue *peaks = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), BLOCK_ROWS, 4), "peaks");
    IrValue *faint_counts =
        ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), BLOCK_ROWS, 4), "faint_counts");
    ir_begin_if(b, ir_binary_int(b, OP_LT, ir_thread_id(b), BLOCK_ROWS));
    ir_store(b, peaks, ir_thread_id(b), ir_int(b, SCALAR_U32, 0));
    ir_store(b, faint_counts, ir_thread_id(b), ir_int(b, SCALAR_U32, 0));
    ir_end(b);
    ir_barrier(b);

    ir_begin_if(b, ir_binary(b, OP_LT, ir_block_id(b), rows.blocks));
    if (rows.team_warps)
        pack_block(d, SIDE_ROWS, &rows, ir_block_id(b), peaks, faint_counts);
    ir_else(b);
    pack_block(d, SIDE_COLUMNS, &columns, ir_sub(b, ir_block_id(b), rows.blocks), peaks,
               faint_counts);
    ir_end(b);
    ir_end(b);
}
