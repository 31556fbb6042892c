// Passes the edges of patches between threads. An edge is cut into runs of cells; each run has a
// row in shared memory, where the threads' runs follow one another, so no access meets a bank
// conflict and a neighbour's run is at a constant distance.

#include <stdlib.h>

#include "lower/stencil/patch.h"

// A cell of the patch of the thread that is `delta` further on. It has no padding.
typedef struct {
    int field, lag, cell;
    int delta, lane_delta; // through shared memory, and then by a shuffle
} Remote;

struct Exchange {
    const Grid *grid;
    Job *job;
    IrBuilder *b;
    bool shuffles;
    int threads, margin; // the farthest delta
    int copies;          // with two, which steps use in turn, one barrier does for each exchange
    IrValue *buffers[MAX_FIELDS];
    int row_counts[MAX_FIELDS];

    PatchLevels *levels;
    IrValue *copy;
    Map rows, fetched; // by Remote, in this step
    int used_rows[MAX_FIELDS];
};

Cell patch_cell(const StencilPlan *plan, int number)
{
    Cell cell = {{0}};
    for (int a = plan->stencil->axis_count - 1; a >= 0; number /= plan->cells[a--])
        cell.at[a] = number % plan->cells[a];
    return cell;
}

int patch_number(const StencilPlan *plan, Cell cell)
{
    int number = 0;
    for (int a = 0; a < plan->stencil->axis_count; a++)
        number = number * plan->cells[a] + cell.at[a];
    return number;
}

static Remote find_source(const Exchange *x, const Tap *tap, int number)
{
    const StencilPlan *plan = x->grid->plan;
    Remote source = {.field = tap->field, .lag = tap->lag};
    Cell cell = patch_cell(plan, number);
    for (int last = plan->stencil->axis_count - 1, a = last, stride = 1; a >= 0;
         stride *= plan->threads[a--]) {
        int at = cell.at[a] + tap->offsets[a], cells = plan->cells[a];
        cell.at[a] = (at % cells + cells) % cells;
        int patches = plan->threads[a] > 1 ? (at - cell.at[a]) / cells : 0;
        *(a == last && x->shuffles ? &source.lane_delta : &source.delta) += patches * stride;
    }
    source.cell = patch_number(plan, cell);
    return source;
}

static int run_cells(const Exchange *x, int field)
{
    int most = x->grid->l->setting->target->access_bytes /
               type_bytes(x->grid->stencil->fields[field].tensor->type);
    int chunk = x->shuffles ? stencil_chunk(x->grid->plan) : 1;
    return chunk < most ? chunk : most;
}

static Remote run_of(const Exchange *x, Remote source)
{
    return (Remote){source.field, source.lag,
                    source.cell - source.cell % run_cells(x, source.field), 0, 0};
}

static IrValue *shared_index(const Exchange *x, Remote source, int row)
{
    IrBuilder *b = x->b;
    IrValue *index = ir_binary_int(b, OP_MUL, x->copy, x->row_counts[source.field] * x->threads);
    index = ir_add(b, index, ir_thread_id(b));
    index = ir_binary_int(b, OP_ADD, index, x->margin + row * x->threads + source.delta);
    int run = run_cells(x, source.field);
    return ir_binary_int(b, OP_ADD, ir_binary_int(b, OP_MUL, index, run), source.cell % run);
}

typedef LIST(Remote) Remotes;

// Gives rows to the runs that a field is the first in this step to need.
static Remotes claim_rows(Exchange *x, const Update *update, int field)
{
    Remotes claimed = {0};
    list_each (tap, &update->taps) {
        for (int cell = 0; tap->readers >> field & 1 && cell < stencil_cells(x->grid->plan);
             cell++) {
            Remote source = find_source(x, tap, cell), run = run_of(x, source);
            x->margin = abs(source.delta) > x->margin ? abs(source.delta) : x->margin;
            if (source.delta == 0 || map_get_bytes(&x->rows, &run, sizeof run))
                continue;
            map_put_bytes(x->job, &x->rows, &run, sizeof run,
                          job_make(x->job, int, x->used_rows[run.field]++));
            list_push(x->job, &claimed, run);
        }
    }
    return claimed;
}

static int row_of(const Exchange *x, Remote source)
{
    Remote run = run_of(x, source);
    return *(const int *)map_get_bytes(&x->rows, &run, sizeof run);
}

static int64_t count_elements(const Exchange *x, int field)
{
    int64_t rows = (int64_t)x->copies * x->row_counts[field];
    return rows ? (rows * x->threads + 2 * x->margin) * run_cells(x, field) : 0;
}

Exchange *exchange_new(const Grid *grid)
{
    const Stencil *stencil = grid->stencil;
    const Target *target = grid->l->setting->target;
    Exchange *x =
        job_make(grid->l->job, Exchange, grid, grid->l->job, grid->b,
                 stencil_shuffles(grid->plan, target), stencil_threads(grid->plan), .copies = 2);
    const Update *updates[] = {&stencil->border, &stencil->interior};
    for (size_t n = 0; n < COUNT_OF(updates); n++) {
        exchange_begin_step(x, NULL, ir_index(x->b, 0));
        for (int f = 0; f < stencil->field_count; f++)
            claim_rows(x, updates[n], f);
        for (int f = 0; f < stencil->field_count; f++)
            x->row_counts[f] =
                x->used_rows[f] > x->row_counts[f] ? x->used_rows[f] : x->row_counts[f];
    }
    int64_t bytes = 0;
    for (int f = 0; f < stencil->field_count; f++)
        bytes += count_elements(x, f) * type_bytes(stencil->fields[f].tensor->type) + 1024;
    if (bytes * patch_launch(grid->plan).min_resident > target->shared_bytes)
        x->copies = 1;
    for (int f = 0; f < stencil->field_count; f++)
        if (x->row_counts[f])
            x->buffers[f] = ir_named(ir_alloc(x->b, SPACE_SHARED, stencil->fields[f].tensor->type,
                                              count_elements(x, f), target->access_bytes),
                                     "edges");
    return x;
}

void exchange_begin_step(Exchange *x, PatchLevels *levels, IrValue *step)
{
    x->levels = levels;
    x->copy = ir_residue(x->b, step, ir_index(x->b, x->copies));
    x->rows = x->fetched = (Map){0};
    memset(x->used_rows, 0, sizeof x->used_rows);
}

void exchange_publish(Exchange *x, const Update *update, int field)
{
    Remotes claimed = claim_rows(x, update, field);
    list_each (run, &claimed)
        for (Remote source = *run; source.cell < run->cell + run_cells(x, run->field);
             source.cell++)
            ir_store(x->b, x->buffers[run->field], shared_index(x, source, row_of(x, source)),
                     (*x->levels)[run->field][run->lag][source.cell]);
    if (claimed.count > 0)
        ir_barrier(x->b);
}

static IrValue *fetch(Exchange *x, Remote source)
{
    IrBuilder *b = x->b;
    if (!source.delta && !source.lane_delta)
        return (*x->levels)[source.field][source.lag][source.cell];
    IrValue *value = map_get_bytes(&x->fetched, &source, sizeof source);
    if (value)
        return value;
    if (source.lane_delta) {
        int lanes = x->grid->l->setting->target->warp_lanes;
        IrValue *lane = ir_binary_int(b, OP_ADD, ir_thread_id(b), source.lane_delta + lanes);
        Remote in_lane = source;
        in_lane.lane_delta = 0;
        value = ir_shuffle(b, fetch(x, in_lane), ir_residue(b, lane, ir_index(b, lanes)));
    } else {
        value = ir_load(b, x->buffers[source.field], shared_index(x, source, row_of(x, source)));
    }
    map_put_bytes(x->job, &x->fetched, &source, sizeof source, value);
    return value;
}

IrValue *exchange_read(Exchange *x, const Tap *tap, int cell)
{
    return fetch(x, find_source(x, tap, cell));
}

void exchange_end_step(Exchange *x)
{
    if (x->copies == 1 && x->rows.entries)
        ir_barrier(x->b);
}
