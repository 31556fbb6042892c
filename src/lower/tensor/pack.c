// Makes an operand's lines from its expression, and the launch that stores them: a stream's `dram`
// stage. Element-wise work, padding, changes of layout and the split all happen here, in one pass.

#include "lower/tensor/pack.h"

enum {
    PACKER_THREADS = 256,
    PACKER_WARPS = PACKER_THREADS / WARP_LANES,
    // A thread makes several lines of one row, to share the work of finding it, while that still
    // leaves this many warps for each processor.
    MAX_LINES_PER_THREAD = 4,
    BUSY_WARPS = 128,
    // Repacking seldom has anything to do, so it starts few blocks.
    REPACKER_BLOCKS_PER_PROCESSOR = 4,
};

static IrValue *read_element(const Design *d, const LineRequest *request, IrValue *base, int extra)
{
    Point cell = design_cell(d, request->boxes, request->corner, base, extra);
    if (!request->is_inside)
        return design_read(d, request->value, request->boxes, &cell);
    design_bind(d, &cell);
    return lower_expr(d->l, request->value);
}

Quarter pack_quarter(const Design *d, const LineRequest *request)
{
    IrBuilder *b = d->b;
    int per_chunk = CHUNK_BYTES / (request->factor ? 2 : type_bytes(request->value->type));
    IrValue *base = ir_add(b, design_times(d, request->line, d->plan->format->line_elements),
                           design_times(d, request->quarter, per_chunk));

    IrValue *lanes[2][MAX_LANES], *words[2][CHUNK_BYTES / 4];
    for (int half = 0; half < (request->factor ? 1 : 2); half++)
        for (int i = 0; i < per_chunk; i++)
            lanes[half][i] = read_element(d, request, base, half * LINE_THREADS * per_chunk + i);
    for (int i = 0; i < per_chunk && request->factor; i += 2)
        split_pair(d, &lanes[0][i], request->factor, request->tally, &words[0][i / 2],
                   &words[1][i / 2]);

    Quarter quarter;
    for (int half = 0; half < 2; half++)
        quarter.chunks[half] = request->factor
                                   ? ir_bitcast(b, type_of(SCALAR_F16, per_chunk),
                                                ir_vector(b, words[half], per_chunk / 2))
                                   : ir_vector(b, lanes[half], per_chunk);
    return quarter;
}

// A warp's task is a few lines of WARP_ROWS rows. Whichever way the operand lies in memory, the
// warp then reads whole sectors and writes whole lines, with no need for shared memory.
typedef struct {
    IrValue *lines_per_task;
    IrValue *row_groups, *line_groups;
    IrValue *count;
} Tasks;

static Tasks share_out(const Design *d, Side side)
{
    IrBuilder *b = d->b;
    const Table *table = &d->tables[side];
    if (!tensor_has_table(d->plan, side))
        return (Tasks){.count = ir_index(b, 0)};

    Tasks tasks = {.row_groups = ir_quotient_up(b, table->row_count, ir_index(b, WARP_ROWS))};
    IrValue *share = ir_quotient(b, ir_mul(b, tasks.row_groups, table->line_count),
                                 design_times(d, d->l->processors, BUSY_WARPS));
    tasks.lines_per_task = ir_binary_int(b, OP_MIN, design_plus(d, share, 1), MAX_LINES_PER_THREAD);
    tasks.line_groups = ir_quotient_up(b, table->line_count, tasks.lines_per_task);
    tasks.count = ir_mul(b, tasks.row_groups, tasks.line_groups);
    return tasks;
}

static void pack_line(const Design *d, Side side, const LineRequest *request, IrValue *index)
{
    Quarter quarter = pack_quarter(d, request);
    int per_chunk = quarter.chunks[0]->type.lanes;
    for (int half = 0; half < 2 && index && d->tables[side].lines; half++) {
        IrValue *chunk = ir_add(d->b, design_times(d, index, LINE_BYTES / CHUNK_BYTES),
                                design_plus(d, request->quarter, (int64_t)half * LINE_THREADS));
        ir_store_lanes(d->b, d->tables[side].lines, design_times(d, chunk, per_chunk),
                       quarter.chunks[half], CHUNK_BYTES);
    }
}

void pack_lines(const Design *d, Side side, LineRequest request, IrValue *row, LineRange range)
{
    IrBuilder *b = d->b;
    const Table *table = &d->tables[side];
    IrValue *line = ir_begin_for(b, "line", range.first, range.end, range.step);
    line->count = 1;
    int step_lines = tensor_step_lines(d->plan);
    design_locate_box(d, request.boxes, design_digit(d, line, step_lines, 0), &request.corner);
    request.line = design_digit(d, line, 1, step_lines);
    IrValue *index = row ? ir_add(b, ir_mul(b, line, table->row_count), row) : NULL;

    ir_begin_if(b, design_has_box(d, request.boxes, &request.corner));
    request.is_inside = true;
    pack_line(d, side, &request, index);
    ir_else(b);
    request.is_inside = false;
    pack_line(d, side, &request, index);
    ir_end(b);
    ir_end(b);
}

LineRequest pack_begin_row(const Design *d, Side side, IrValue *row)
{
    const Packing *packing = &d->plan->operands[side].packing;
    IrValue *positions[MAX_CONTRACTION_LOOPS];
    design_unflatten(d, row, d->tables[side].axis_extents, packing->axes.count, positions);
    for (int a = 0; a < packing->axes.count; a++)
        lower_bind(d->l, packing->axes.items[a].position, positions[a]);
    return (LineRequest){.value = packing->value,
                         .boxes = packing->boxes,
                         .quarter = design_digit(d, ir_thread_id(d->b), 1, LINE_THREADS)};
}

static void pack_task(const Design *d, Side side, const Tasks *tasks, IrValue *task, IrValue *pass)
{
    IrBuilder *b = d->b;
    const Packing *packing = &d->plan->operands[side].packing;
    const Table *table = &d->tables[side];

    // Neighbouring tasks go the way that the operand's memory runs.
    int lines_at = packing->is_along_depth, rows_at = !lines_at;
    IrValue *counts[2], *groups[2];
    counts[rows_at] = tasks->row_groups;
    counts[lines_at] = tasks->line_groups;
    design_unflatten(d, task, counts, 2, groups);
    IrValue *row = ir_add(b, design_times(d, groups[rows_at], WARP_ROWS),
                          design_digit(d, ir_thread_id(b), LINE_THREADS, WARP_ROWS));
    LineRange range = {.first = ir_mul(b, groups[lines_at], tasks->lines_per_task),
                       .step = ir_index(b, 1)};
    range.end =
        ir_binary(b, OP_MIN, ir_add(b, range.first, tasks->lines_per_task), table->line_count);

    ir_begin_if(b, ir_binary(b, OP_LT, row, table->row_count));
    LineRequest request = pack_begin_row(d, side, row);
    if (d->plan->format->is_split) {
        Scale scale = split_scale(d, side, pass);
        ir_begin_if(b, ir_binary(b, OP_OR, ir_binary_int(b, OP_EQ, pass, 0), scale.is_repacked));
        Tally tally = split_begin_tally(d);
        request.factor = scale.factor;
        request.tally = &tally;
        pack_lines(d, side, request, row, range);
        split_report_tally(d, side, &scale, &tally, pass);
        ir_end(b);
    } else {
        pack_lines(d, side, request, row, range);
    }
    ir_end(b);
}

static void pack_tasks(const Design *d, const Tasks tasks[2], IrValue *pass)
{
    IrBuilder *b = d->b;
    IrValue *first = ir_add(b, design_times(d, ir_block_id(b), PACKER_WARPS),
                            design_digit(d, ir_thread_id(b), WARP_LANES, 0));
    IrValue *task = ir_begin_for(b, "task", first, ir_add(b, tasks[0].count, tasks[1].count),
                                 design_times(d, ir_block_count(b), PACKER_WARPS));
    task->count = 1;
    ir_begin_if(b, ir_binary(b, OP_LT, task, tasks[SIDE_ROWS].count));
    if (tasks[SIDE_ROWS].row_groups)
        pack_task(d, SIDE_ROWS, &tasks[SIDE_ROWS], task, pass);
    ir_else(b);
    if (tasks[SIDE_COLUMNS].row_groups)
        pack_task(d, SIDE_COLUMNS, &tasks[SIDE_COLUMNS], ir_sub(b, task, tasks[SIDE_ROWS].count),
                  pass);
    ir_end(b);
    ir_end(b);
}

static void launch_packer(const Design *d)
{
    IrBuilder *b = d->b;
    Tasks tasks[2] = {share_out(d, SIDE_ROWS), share_out(d, SIDE_COLUMNS)};
    IrValue *blocks =
        ir_quotient_up(b, ir_add(b, tasks[0].count, tasks[1].count), ir_index(b, PACKER_WARPS));
    IrLaunch launch = {.threads = PACKER_THREADS, .is_tuned = true};
    if (!d->plan->format->is_split) {
        lower_begin_launch(d->l, "pack", blocks, launch);
        pack_tasks(d, tasks, NULL);
        ir_end(b);
        return;
    }

    IrValue *pass = ir_begin_for(b, "pass", ir_index(b, 0), ir_index(b, 2), ir_index(b, 1));
    pass->count = 1;
    IrValue *is_first = ir_binary_int(b, OP_EQ, pass, 0);
    IrValue *few = ir_binary(b, OP_MIN, blocks,
                             design_times(d, d->l->processors, REPACKER_BLOCKS_PER_PROCESSOR));
    lower_begin_launch(d->l, "pack", ir_select(b, is_first, blocks, few), launch);
    IrValue *is_due = ir_variable(b, "is_due", is_first);
    ir_begin_if(b, ir_unary(b, OP_NOT, is_first));
    ir_set(b, is_due,
           ir_binary_int(b, OP_NE, ir_load(b, d->guard.counters, ir_index(b, COUNTER_REPACK)), 0));
    ir_end(b);
    ir_begin_if(b, ir_get(b, is_due));
    pack_tasks(d, tasks, pass);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

static Table lay_out_table(const Design *d, Side side)
{
    IrBuilder *b = d->b;
    const Operand *operand = &d->plan->operands[side];
    const Packing *packing = &operand->packing;
    Table table = {.row_count = ir_index(b, 1)};
    for (int a = 0; a < packing->axes.count; a++) {
        table.axis_extents[a] =
            ir_binary_int(b, OP_MAX, lower_expr(d->l, packing->axes.items[a].extent), 1);
        table.row_count = ir_mul(b, table.row_count, table.axis_extents[a]);
    }
    // The proofs cover no element of an empty sum, so none may be read.
    table.line_count = ir_select(b, ir_binary_int(b, OP_GT, d->depth, 0),
                                 ir_index(b, tensor_step_lines(d->plan)), ir_index(b, 0));
    for (int i = 0; i < d->plan->loop_count; i++)
        if (packing->boxes[i])
            table.line_count = ir_mul(b, table.line_count, d->box_counts[i]);

    if (operand->feed == FEED_PACKED) {
        Type type = type_of(design_line_scalar(d, side), 1);
        IrValue *line_count = ir_mul(b, table.row_count, table.line_count);
        table.lines =
            ir_workspace(b, job_format(d->l->job, "%s_lines", operand->tensor->name), type,
                         design_times(d, line_count, LINE_BYTES / type_bytes(type)));
    }
    return table;
}

void pack_operands(Design *d)
{
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (tensor_has_table(d->plan, side))
            d->tables[side] = lay_out_table(d, side);
    if (!d->plan->format->is_split) {
        if (d->tables[SIDE_ROWS].lines || d->tables[SIDE_COLUMNS].lines)
            launch_packer(d);
        return;
    }

    split_begin(d);
    IrValue *by_rows = pack_rows_suits(d);
    if (by_rows) {
        ir_begin_if(d->b, by_rows);
        pack_rows_launch(d);
        ir_else(d->b);
    }
    split_launch_sampler(d);
    launch_packer(d);
    if (by_rows)
        ir_end(d->b);
}
