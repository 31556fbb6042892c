// Counts a design's instructions, exchanges and bytes, in cycles of one H100 multiprocessor.

#include "schedule/stencil_model.h"

#include <math.h>

#include "schedule/mapping.h"

enum {
    LARGE_EXTENT = 1 << 20,
    PROCESSOR_REGISTERS = 65536,
    THREAD_REGISTERS = 255,
    MARCH_SPARE_REGISTERS = 56, // beside its windows and a few rows
    MARCH_OPERATIONS = 1200,    // in a trip of its loop, which bounds the time to compile it
    RESERVED_SHARED_BYTES = 1024,
};

// Fitted to heat, wave and Life kernels on an H100.
static const double OPERATIONS_PER_CYCLE = 122;
static const double EXCHANGES_PER_CYCLE = 28; // words through shared memory or shuffles
static const double BYTES_PER_CYCLE = 12;
static const double STEP_CYCLES = 130; // that a block waits in each step, unless others fill them
static const double BORDER_SURCHARGE = 0.5;
static const double LAUNCH_CYCLES = 4000;
// The share of the shorter of computing and moving that the longer does not hide. It is twice as
// much for a tile that is alone on its processor.
static const double TILE_EXPOSURE = 0.3, MARCH_EXPOSURE = 0.5;
static const double MARCH_SURCHARGE = 0.4; // for addresses, and for passing rows along

static int words_of(Type type)
{
    return (type_bytes(type) + 3) / 4;
}

static bool count_operation(const Expr *node, void *data)
{
    double *operations = data;
    if (node->kind != EXPR_OP && node->kind != EXPR_SELECT)
        return node->kind != EXPR_ACCESS;
    bool is_long = node->kind == EXPR_OP && (node->op == OP_DIV || node->op >= OP_RSQRT);
    // Products mostly fuse with a sum, and all but f32 arithmetic runs at half the rate.
    double count = is_long ? 12 : node->kind == EXPR_OP && node->op == OP_MUL ? 0.3 : 1;
    *operations += count * (node->type.scalar == SCALAR_F32 ? 1 : 2);
    return true;
}

static void add_level_cost(const Stencil *stencil, int field, int lag, CellCost *cost)
{
    int words = words_of(stencil->fields[field].tensor->type);
    unsigned axes = 0;
    list_each (tap, &stencil->border.taps)
        for (int a = 0; tap->field == field && tap->lag == lag && a < stencil->axis_count; a++)
            axes |= (unsigned)(tap->offsets[a] != 0) << a;
    for (int a = 0; a < stencil->axis_count; a++)
        cost->exchanged_words[a] += axes >> a & 1 ? words : 0;
    cost->shared_words += axes ? words : 0;
}

static void add_coefficient_cost(const Stencil *stencil, const Coefficient *coefficient,
                                 CellCost *cost)
{
    Type type = coefficient->value->type;
    for (int a = 0; a < stencil->axis_count; a++)
        if (type.scalar == SCALAR_BOOL ||
            (stencil_is_tiled(stencil, a) && !(coefficient->axes >> a & 1)))
            return;
    cost->registers += words_of(type) * (coefficient->changes ? stencil_lookahead(stencil) : 1);
    cost->fixed_words += words_of(type);
    *(coefficient->changes ? &cost->step_bytes : &cost->fixed_bytes) += type_bytes(type);
}

static CellCost cost_of_cell(const Stencil *stencil)
{
    CellCost cost = {0};
    for (int f = 0; f < stencil->field_count; f++) {
        const Field *field = &stencil->fields[f];
        Type type = field->tensor->type;
        expr_walk(stencil->interior.values[f], count_operation, &cost.operations);
        cost.registers += words_of(type) * fmax(field->depth, 0.5);
        cost.state_bytes += field->depth * type_bytes(type);
        cost.step_bytes += field->tensor->role == TENSOR_OUTPUT ? type_bytes(type) : 0;
        for (int lag = 0; lag <= field->depth; lag++)
            add_level_cost(stencil, f, lag, &cost);
    }
    list_each (coefficient, &stencil->interior.coefficients)
        add_coefficient_cost(stencil, coefficient, &cost);
    cost.operations = fmax(cost.operations, 1) + 2 * cost.step_bytes; // for their addresses
    return cost;
}

static double count_trips(const Loop *loop, const Map *sizes)
{
    Value begin, end;
    if (!sizes || !expr_evaluate(loop->begin, sizes, &begin) ||
        !expr_evaluate(loop->end, sizes, &end))
        return LARGE_EXTENT;
    return fmin(fmax((double)end.i - (double)begin.i, 1), LARGE_EXTENT);
}

// Rounded up to a power of two, so that the schedule takes few values.
static double size_class(const Loop *loop, const Map *sizes)
{
    return exp2(ceil(log2(count_trips(loop, sizes))));
}

StencilModel stencil_model_new(const Stencil *stencil, const Target *target, const Map *sizes)
{
    StencilModel model = {target, cost_of_cell(stencil),
                          .step_count = size_class(&stencil->levels, sizes)};
    for (int a = 0; a < stencil->axis_count; a++)
        model.extents[a] = size_class(&stencil->axes[a].loop, sizes);
    return model;
}

// What a design does with each patch in a step, and with the box.
typedef struct {
    double exchanges;    // words
    double edge_bytes;   // of one word in every cell that a block publishes
    double blocks, kept; // cells in each
    double interior;     // the share of the blocks
    bool has_halo;
} Tally;

static bool tally_axes(const StencilModel *model, const StencilPlan *plan, Tally *tally)
{
    const Stencil *stencil = plan->stencil;
    double cells = stencil_cells(plan), hidden = 1, margin = 0, stride = 1;
    *tally = (Tally){.blocks = 1, .kept = 1, .interior = 1};
    for (int a = stencil->axis_count - 1; a >= 0; stride *= plan->threads[a--]) {
        bool shuffles = a == stencil->axis_count - 1 && stencil_shuffles(plan, model->target);
        int reach = plan->threads[a] > 1 ? stencil->axes[a].reach : 0;
        tally->exchanges +=
            (shuffles ? 2 : 4) * reach * cells / plan->cells[a] * model->cell.exchanged_words[a];
        hidden *= shuffles ? plan->cells[a] : fmax(plan->cells[a] - 2 * reach, 0);
        margin += shuffles ? 0 : 8 * reach * stride * stencil->field_count;
        if (a == plan->march_axis) {
            double pieces = ceil(model->extents[a] / plan->march_rows);
            tally->blocks *= pieces;
            tally->interior *= fmax(1 - 2 / pieces, 0);
            continue;
        }
        double tile = plan->threads[a] * plan->cells[a],
               inner = tile - plan->halos[a][0] - plan->halos[a][1];
        if (inner <= 0)
            return false;
        bool is_cut = stencil->axes[a].wraps || model->extents[a] > tile;
        double tiles = is_cut ? ceil(model->extents[a] / inner) : 1;
        tally->blocks *= tiles;
        tally->interior *= stencil->axes[a].reach ? fmax(1 - 2 / tiles, 0) : 1;
        tally->kept *= fmin(is_cut ? inner : tile, model->extents[a]);
        tally->has_halo |= is_cut && stencil->axes[a].reach > 0;
    }
    tally->edge_bytes = 4 * ((cells - hidden) * stride + margin);
    return true;
}

static bool fit_shared(const StencilModel *model, StencilPlan *plan, double bytes)
{
    double room = model->target->shared_bytes + RESERVED_SHARED_BYTES;
    bytes += 16 * plan->stencil->field_count;
    plan->resident = (int)fmin(plan->resident, room / (bytes + RESERVED_SHARED_BYTES));
    plan->shared_copies = plan->resident * (2 * bytes + RESERVED_SHARED_BYTES) <= room ? 2 : 1;
    return plan->resident > 0;
}

static int warp_threads(const StencilPlan *plan)
{
    return (stencil_threads(plan) + 31) / 32 * 32;
}

// One step of one block, among `resident` that share the processor.
static double step_cycles(const StencilModel *model, const StencilPlan *plan, const Tally *tally,
                          double resident)
{
    double threads = stencil_threads(plan);
    double operations = stencil_cells(plan) * model->cell.operations + tally->exchanges / 2 + 4;
    operations *= 1 + BORDER_SURCHARGE * (1 - tally->interior);
    return fmax(threads * operations / OPERATIONS_PER_CYCLE * fmax(256 / (threads * resident), 1),
                threads * tally->exchanges / EXCHANGES_PER_CYCLE);
}

// Other blocks load some of a halo at the same time, so that it comes from the L2 cache.
static double memory_cycles(const StencilModel *model, const StencilPlan *plan, const Tally *tally,
                            double steps)
{
    const CellCost *cell = &model->cell;
    double loaded = 0.75 * stencil_threads(plan) * stencil_cells(plan) + 0.25 * tally->kept;
    return (loaded * (cell->state_bytes + cell->fixed_bytes) +
            tally->kept * (cell->state_bytes + steps * cell->step_bytes)) /
           BYTES_PER_CYCLE;
}

static double overlapped(double compute, double memory, double exposure)
{
    return fmax(compute, memory) + exposure * fmin(compute, memory);
}

static double fit_tile(const StencilModel *model, StencilPlan *plan, const Tally *tally)
{
    plan->resident = MAX_STENCIL_THREADS / warp_threads(plan);
    if (!fit_shared(model, plan, tally->edge_bytes * model->cell.shared_words))
        return INFINITY;
    double steps = tally->has_halo ? fmin(model->step_count, plan->steps) : model->step_count;
    double load = tally->blocks / model->target->processors;
    double resident = fmin(ceil(load), plan->resident);
    double compute = (steps + 2) * (step_cycles(model, plan, tally, resident) +
                                    STEP_CYCLES / (resident * resident));
    double memory = memory_cycles(model, plan, tally, steps) * fmin(fmax(load, 0.7), 1);
    return ceil(model->step_count / steps) *
           (LAUNCH_CYCLES +
            ceil(load) * overlapped(compute, memory, TILE_EXPOSURE * (1 + 1 / resident)));
}

// The words for each cell of a patch: in registers, and in the rows that a turn publishes.
static void count_march_words(const StencilModel *model, const StencilPlan *plan,
                              Pipeline *pipeline, double *held, double *published)
{
    const Stencil *stencil = plan->stencil;
    *held = model->cell.fixed_words * (pipeline->most_delay + march_unrolling(plan));
    *published = 0;
    for (int step = -MAX_LAG; step < plan->steps; step++) {
        for (int f = 0; f < stencil->field_count; f++) {
            const MarchStage *stage = pipeline_stage(pipeline, step, f);
            int rows = stage->window + (step < 0 && stage->is_read ? march_unrolling(plan) : 0);
            *held += rows * words_of(stencil->fields[f].tensor->type);
        }
    }
    for (int f = 0; f < stencil->field_count; f++) {
        unsigned seen[MAX_FIELDS][MAX_LAG + 1] = {{0}};
        list_each (tap, &stencil->border.taps) {
            unsigned row = 1u << (tap->offsets[plan->march_axis] + MAX_REACH);
            if (tap->readers >> f & 1 && stencil_shares(plan, model->target, tap) &&
                !(seen[tap->field][tap->lag] & row)) {
                seen[tap->field][tap->lag] |= row;
                *published += plan->steps * words_of(stencil->fields[tap->field].tensor->type);
            }
        }
    }
}

static double fit_march(const StencilModel *model, StencilPlan *plan, const Tally *tally)
{
    Pipeline pipeline;
    double held, published, cells = stencil_cells(plan);
    if (plan->steps > MAX_MARCH_STEPS ||
        plan->steps * cells * model->cell.operations * march_unrolling(plan) >
            MARCH_OPERATIONS * (model->is_wished ? 4 : 1))
        return INFINITY;
    pipeline_build(&pipeline, plan, model->target);
    count_march_words(model, plan, &pipeline, &held, &published);
    double registers = ceil(((held + 1) * cells + MARCH_SPARE_REGISTERS) / 8) * 8;
    // Each of a processor's four partitions holds whole warps.
    int warps = 4 * (int)fmin(PROCESSOR_REGISTERS / (128 * registers), 6);
    plan->resident = registers > THREAD_REGISTERS + 1 ? 0 : warps * 32 / warp_threads(plan);
    if (!fit_shared(model, plan, tally->edge_bytes * published))
        return INFINITY;

    double lead = plan->halos[plan->march_axis][0] + pipeline.most_delay + march_unrolling(plan);
    double load = ceil(tally->blocks / model->target->processors);
    double resident = fmin(load, plan->resident);
    double compute = plan->steps * step_cycles(model, plan, tally, resident) +
                     STEP_CYCLES / (resident * resident);
    double memory = memory_cycles(model, plan, tally, 0);
    return model->step_count / plan->steps *
           (LAUNCH_CYCLES +
            load * (plan->march_rows + lead) *
                overlapped(compute * (1 + MARCH_SURCHARGE), memory, MARCH_EXPOSURE));
}

double stencil_model_fit(const StencilModel *model, StencilPlan *plan)
{
    Tally tally;
    if (!tally_axes(model, plan, &tally))
        return INFINITY;
    return plan->march_axis == NO_MARCH ? fit_tile(model, plan, &tally)
                                        : fit_march(model, plan, &tally);
}

double stencil_price(Job *job, const void *plan, const Setting *setting)
{
    (void)job;
    StencilPlan copy = *(const StencilPlan *)plan;
    const Stencil *stencil = copy.stencil;
    if (setting->target->max_block_threads == 1)
        return 0;
    StencilModel model = {setting->target, cost_of_cell(stencil), .is_wished = true,
                          .step_count = count_trips(&stencil->levels, &setting->sizes)};
    for (int a = 0; a < stencil->axis_count; a++)
        model.extents[a] = count_trips(&stencil->axes[a].loop, &setting->sizes);
    return stencil_model_fit(&model, &copy);
}
