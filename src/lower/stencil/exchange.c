// Passes the edges of patches between threads. An edge is cut into runs of cells; each run has a
// row in shared memory, where the threads' runs follow one another, so no access meets a bank
// conflict and a neighbour's run is at a constant distance.

#include "lower/stencil/patch.h"

// A cell of the patch of the thread that is `delta` further on. It has no padding.
typedef struct {
    Sheet sheet;
    int field, cell;
    int delta, lane_delta; // through shared memory, and then by a shuffle
} Remote;

struct Exchange {
    const Grid *grid;
    Job *job;
    IrBuilder *b;
    bool shuffles;
    int threads, margin;          // the farthest delta
    IrValue *buffers[MAX_FIELDS]; // which grow as rows are claimed

    IrValue *copy;
    Map rows, fetched; // by Remote, in this turn
    int used_rows[MAX_FIELDS];
    bool has_news;
};

static Remote find_remote(const Exchange *x, const Tap *tap, Sheet sheet, int number)
{
    const StencilPlan *plan = x->grid->plan;
    Remote remote = {.sheet = sheet, .field = tap->field};
    Cell cell = patch_cell(plan, number);
    int last = plan->stencil->axis_count - 1;
    for (int a = last, stride = 1; a >= 0; stride *= plan->threads[a--]) {
        int at = cell.at[a] + tap->offsets[a], cells = plan->cells[a];
        cell.at[a] = (at % cells + cells) % cells;
        int patches = plan->threads[a] > 1 ? (at - cell.at[a]) / cells : 0;
        *(a == last && x->shuffles ? &remote.lane_delta : &remote.delta) += patches * stride;
    }
    remote.cell = patch_number(plan, cell);
    return remote;
}

static int run_cells(const Exchange *x, int field)
{
    int most = x->grid->l->setting->target->access_bytes /
               type_bytes(x->grid->stencil->fields[field].tensor->type);
    int chunk = x->shuffles ? stencil_chunk(x->grid->plan) : 1;
    return chunk < most ? chunk : most;
}

static Remote run_of(const Exchange *x, Remote remote)
{
    int first = remote.cell - remote.cell % run_cells(x, remote.field);
    return (Remote){.sheet = remote.sheet, .field = remote.field, .cell = first};
}

static IrValue *shared_index(const Exchange *x, Remote remote)
{
    IrBuilder *b = x->b;
    Remote run = run_of(x, remote);
    int row =
        *(const int *)map_get_bytes(&x->rows, &run, sizeof run) * x->grid->plan->shared_copies;
    IrValue *index = ir_add(b, ir_binary_int(b, OP_MUL, x->copy, x->threads), ir_thread_id(b));
    index = ir_binary_int(b, OP_ADD, index, x->margin + row * x->threads + remote.delta);
    index = ir_binary_int(b, OP_MUL, index, run_cells(x, remote.field));
    return ir_binary_int(b, OP_ADD, index, remote.cell - run.cell);
}

Exchange *exchange_new(const Grid *grid)
{
    const Stencil *stencil = grid->stencil;
    const StencilPlan *plan = grid->plan;
    const Target *target = grid->l->setting->target;
    Exchange *x = job_make(grid->l->job, Exchange, grid, grid->l->job, grid->b,
                           stencil_shuffles(plan, target), .threads = stencil_threads(plan));
    for (int last = stencil->axis_count - 1, a = last, stride = 1; a >= 0;
         stride *= plan->threads[a--])
        if (plan->threads[a] > 1 && !(a == last && x->shuffles))
            x->margin += (stencil->axes[a].reach + plan->cells[a] - 1) / plan->cells[a] * stride;
    for (int f = 0; f < stencil->field_count; f++)
        x->buffers[f] = ir_named(ir_alloc(x->b, SPACE_SHARED, scratch_type(&stencil->fields[f]), 0,
                                          target->access_bytes),
                                 "edges");
    return x;
}

void exchange_begin_turn(Exchange *x, IrValue *turn)
{
    x->copy = ir_residue(x->b, turn, ir_index(x->b, x->grid->plan->shared_copies));
    x->rows = x->fetched = (Map){0};
    memset(x->used_rows, 0, sizeof x->used_rows);
}

static void publish_run(Exchange *x, Remote run)
{
    IrValue *buffer = x->buffers[run.field];
    int cells = run_cells(x, run.field), *rows = &x->used_rows[run.field];
    map_put_bytes(x->job, &x->rows, &run, sizeof run, job_make(x->job, int, (*rows)++));
    int64_t count =
        ((int64_t)*rows * x->grid->plan->shared_copies * x->threads + 2 * (int64_t)x->margin) *
        cells;
    buffer->count = count > buffer->count ? count : buffer->count;
    for (Remote remote = run; remote.cell < run.cell + cells; remote.cell++)
        ir_store(x->b, buffer, shared_index(x, remote),
                 ir_convert(x->b, buffer->type.scalar, run.sheet[remote.cell]));
    x->has_news = true;
}

void exchange_publish(Exchange *x, const Tap *tap, Sheet sheet)
{
    for (int cell = 0; cell < stencil_cells(x->grid->plan); cell++) {
        Remote remote = find_remote(x, tap, sheet, cell), run = run_of(x, remote);
        if (remote.delta != 0 && !map_get_bytes(&x->rows, &run, sizeof run))
            publish_run(x, run);
    }
}

void exchange_wait(Exchange *x)
{
    if (x->has_news)
        ir_barrier(x->b);
    x->has_news = false;
}

static IrValue *fetch(Exchange *x, Remote remote)
{
    IrBuilder *b = x->b;
    if (!remote.delta && !remote.lane_delta)
        return remote.sheet[remote.cell];
    IrValue *value = map_get_bytes(&x->fetched, &remote, sizeof remote);
    if (value)
        return value;
    if (remote.lane_delta) {
        int lanes = x->grid->l->setting->target->warp_lanes;
        IrValue *lane = ir_binary_int(b, OP_ADD, ir_thread_id(b), remote.lane_delta + lanes);
        Remote in_lane = remote;
        in_lane.lane_delta = 0;
        value = ir_shuffle(b, fetch(x, in_lane), ir_residue(b, lane, ir_index(b, lanes)));
    } else {
        value = ir_load(b, x->buffers[remote.field], shared_index(x, remote));
        value = ir_convert(b, remote.sheet[remote.cell]->type.scalar, value);
    }
    map_put_bytes(x->job, &x->fetched, &remote, sizeof remote, value);
    return value;
}

IrValue *exchange_read(Exchange *x, const Tap *tap, Sheet sheet, int cell)
{
    return fetch(x, find_remote(x, tap, sheet, cell));
}

void exchange_end_turn(Exchange *x)
{
    if (x->grid->plan->shared_copies == 1 && x->rows.entries)
        ir_barrier(x->b);
}
