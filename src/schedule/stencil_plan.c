// Chooses a stencil's tile and its steps to a launch under a small model of the time, and says so:
//
//     tile t by 12 as t_step                 steps in a launch
//     tile i by 8, 16 as i_thread, i_cell    threads, and cells for each, halos included
//     tile j by 32, 4 as j_thread, j_cell
//     blocks i, j
//     threads i_thread, j_thread
//     unroll i_cell, j_cell

#include "schedule/stencil_plan.h"

#include <math.h>

#include "schedule/mapping.h"
#include "schedule/outline.h"

enum {
    MAX_TILED_AXES = 3,
    MAX_STEPS_A_LAUNCH = 4096,
    MAX_WISHED_CELLS = 256,
    MAX_THREADS = 512,
    PATCH_REGISTERS = 72,
    PATCH_OPERATIONS = 2048, // in one step, which bounds the time to compile it
    LARGE_EXTENT = 1 << 20,
};

// The model, in cycles of one H100 multiprocessor.
static const double OPERATIONS_PER_CYCLE = 115;
static const double EXCHANGES_PER_CYCLE = 28; // words through shared memory or shuffles
static const double BYTES_PER_CYCLE = 12;
static const double STEP_CYCLES = 80; // the least that a step takes
static const double LAUNCH_CYCLES = 4000;

const void *stencil_match(Job *job, const Part *part)
{
    return stencil_find(job, part);
}

static bool is_tiled(const Stencil *stencil, int axis)
{
    return stencil->axes[axis].reach > 0 || axis == stencil->axis_count - 1;
}

static int count_tiled(const Stencil *stencil)
{
    int count = 0;
    for (int a = 0; a < stencil->axis_count; a++)
        count += is_tiled(stencil, a);
    return count;
}

int stencil_lookahead(const Stencil *stencil)
{
    return count_tiled(stencil) == 1 ? 8 : 2;
}

static int product_of(const int *factors, int count)
{
    int product = 1;
    for (int n = 0; n < count; n++)
        product *= factors[n];
    return product;
}

int stencil_threads(const StencilPlan *plan)
{
    return product_of(plan->threads, plan->stencil->axis_count);
}

int stencil_cells(const StencilPlan *plan)
{
    return product_of(plan->cells, plan->stencil->axis_count);
}

int stencil_chunk(const StencilPlan *plan)
{
    int cells = plan->cells[plan->stencil->axis_count - 1];
    return cells % 4 == 0 ? 4 : cells % 2 == 0 ? 2 : 1;
}

bool stencil_shuffles(const StencilPlan *plan, const Target *target)
{
    return target->warp_lanes % plan->threads[plan->stencil->axis_count - 1] == 0 &&
           stencil_threads(plan) % target->warp_lanes == 0;
}

// What one cell costs.
typedef struct {
    double operations, registers;
    double launch_bytes[2], step_bytes; // loaded and stored
    int exchanged_words[MAX_AXES];      // of the planes that are read at an offset along each
    int shared_words;                   // of those read at any offset
} CellCost;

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

static void add_plane_cost(const Stencil *stencil, int field, int lag, CellCost *cost)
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

static CellCost cost_of_cell(const Stencil *stencil)
{
    CellCost cost = {0};
    for (int f = 0; f < stencil->field_count; f++) {
        const Field *field = &stencil->fields[f];
        Type type = field->tensor->type;
        expr_walk(stencil->interior.values[f], count_operation, &cost.operations);
        cost.registers += words_of(type) * fmax(field->depth, 0.5);
        for (int side = 0; side < 2; side++)
            cost.launch_bytes[side] += field->depth * type_bytes(type);
        cost.step_bytes += field->tensor->role == TENSOR_OUTPUT ? type_bytes(type) : 0;
        for (int lag = 0; lag <= field->depth; lag++)
            add_plane_cost(stencil, f, lag, &cost);
    }
    list_each (coefficient, &stencil->interior.coefficients) {
        Type type = coefficient->value->type;
        int axis_count = 0;
        for (int a = 0; a < stencil->axis_count; a++)
            axis_count += is_tiled(stencil, a) && coefficient->axes >> a & 1;
        if (axis_count < count_tiled(stencil) || type.scalar == SCALAR_BOOL)
            continue;
        cost.registers += words_of(type) * (coefficient->changes ? stencil_lookahead(stencil) : 1);
        *(coefficient->changes ? &cost.step_bytes : &cost.launch_bytes[0]) += type_bytes(type);
    }
    return cost;
}

static const int STEP_CHOICES[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256};

typedef struct {
    const Target *target;
    CellCost cost;
    double extents[MAX_AXES], step_count;
    StencilPlan wished; // 0 where the user leaves a number open
    int halos[COUNT_OF(STEP_CHOICES)][MAX_AXES][2];
    StencilPlan plan, best;
    double least_cycles;
} Search;

// Rounded up to a power of two, so that the schedule takes few values.
static double size_class(const Loop *loop, const Setting *setting)
{
    Value begin, end;
    if (!expr_evaluate(loop->begin, &setting->sizes, &begin) ||
        !expr_evaluate(loop->end, &setting->sizes, &end))
        return LARGE_EXTENT;
    return fmin(exp2(ceil(log2(fmax((double)end.i - (double)begin.i, 16)))), LARGE_EXTENT);
}

// The words that a patch passes on in a step, and the most bytes that the block needs for them.
static double count_exchanges(const Search *s, double *shared_bytes)
{
    const StencilPlan *plan = &s->plan;
    double words = 0, cells = stencil_cells(plan), hidden = 1, margin = 0, stride = 1;
    for (int a = plan->stencil->axis_count - 1; a >= 0; stride *= plan->threads[a--]) {
        bool shuffles = a == plan->stencil->axis_count - 1 && stencil_shuffles(plan, s->target);
        int reach = plan->threads[a] > 1 ? plan->stencil->axes[a].reach : 0;
        words += (shuffles ? 2 : 4) * reach * cells / plan->cells[a] * s->cost.exchanged_words[a];
        hidden *= shuffles ? plan->cells[a] : fmax(plan->cells[a] - 2 * reach, 0);
        margin += 8 * reach * stride * plan->stencil->field_count;
    }
    *shared_bytes = 4 * s->cost.shared_words * ((cells - hidden) * stride + margin) + 256;
    return words;
}

// Infinite if the halos leave nothing of the tile.
static double model_cycles(const Search *s, double exchanges)
{
    const StencilPlan *plan = &s->plan;
    double blocks = 1, kept = 1, threads = stencil_threads(plan), steps = s->step_count;
    for (int a = 0; a < plan->stencil->axis_count; a++) {
        const Axis *axis = &plan->stencil->axes[a];
        double tile = plan->threads[a] * plan->cells[a];
        double inner = tile - plan->halos[a][0] - plan->halos[a][1];
        if (inner <= 0)
            return INFINITY;
        if (axis->wraps || s->extents[a] > tile) {
            blocks *= ceil(s->extents[a] / inner);
            steps = axis->reach ? fmin(steps, plan->steps) : steps;
        }
        kept *= fmin(axis->wraps || s->extents[a] > tile ? inner : tile, s->extents[a]);
    }
    double cells = threads * stencil_cells(plan);
    double shares = ceil(blocks / s->target->processors);
    double resident = fmin(shares, floor(MAX_THREADS / threads));
    double step = fmax((cells * s->cost.operations + threads * (exchanges / 2 + 8)) /
                           OPERATIONS_PER_CYCLE * fmax(128 / (threads * resident), 1),
                       threads * exchanges / EXCHANGES_PER_CYCLE);
    double compute = steps * (step + STEP_CYCLES / resident);
    double memory = ((cells + kept) / 2 * s->cost.launch_bytes[0] + kept * s->cost.launch_bytes[1] +
                     steps * kept * s->cost.step_bytes) /
                    BYTES_PER_CYCLE * fmin(blocks / s->target->processors, 1);
    // Blocks that share a processor hide a part of one another's loads.
    double block = fmax(compute, memory) + fmin(compute, memory) / fmax(resident, 1);
    return ceil(s->step_count / steps) * (LAUNCH_CYCLES + shares * block);
}

static void try_steps(Search *s)
{
    StencilPlan *plan = &s->plan;
    double shared_bytes, exchanges = count_exchanges(s, &shared_bytes);
    int last = plan->stencil->axis_count - 1, chunk = stencil_chunk(plan);
    size_t choice_count = s->wished.steps ? 1 : COUNT_OF(STEP_CHOICES);
    for (size_t n = 0; n < choice_count && shared_bytes <= s->target->shared_bytes; n++) {
        plan->steps = s->wished.steps ? s->wished.steps : STEP_CHOICES[n];
        memcpy(plan->halos, s->halos[n], sizeof plan->halos);
        for (int side = 0; side < 2; side++)
            plan->halos[last][side] = (plan->halos[last][side] + chunk - 1) / chunk * chunk;
        double cycles = model_cycles(s, exchanges);
        if (isinf(cycles))
            return;
        if (cycles < s->least_cycles) {
            s->least_cycles = cycles;
            s->best = *plan;
        }
    }
}

// Tries the patches and the numbers of threads along `axis` and those before it.
static void try_tiles(Search *s, int axis, int cells_left, int threads_left)
{
    static const int CELL_CHOICES[] = {1, 2, 3, 4, 6, 8, 12, 16};
    StencilPlan *plan = &s->plan;
    if (axis < 0) {
        if (s->wished.threads[plan->stencil->axis_count - 1] ||
            stencil_threads(plan) >= s->target->warp_lanes)
            try_steps(s);
        return;
    }
    bool is_last = axis == plan->stencil->axis_count - 1,
         is_alone = count_tiled(plan->stencil) == 1;
    if (s->wished.cells[axis] || !is_tiled(plan->stencil, axis)) {
        plan->cells[axis] = s->wished.cells[axis] ? s->wished.cells[axis] : 1;
        plan->threads[axis] = s->wished.cells[axis] ? s->wished.threads[axis] : 1;
        if (plan->threads[axis] <= threads_left)
            try_tiles(s, axis - 1,
                      cells_left > plan->cells[axis] ? cells_left / plan->cells[axis] : 1,
                      threads_left / plan->threads[axis]);
        return;
    }
    // Wider patches would load and store in pieces, which only many steps make up for.
    int widest = is_alone && s->cost.step_bytes == 0 ? 16 : 4;
    int most_threads = is_last && !is_alone ? s->target->warp_lanes : threads_left;
    for (size_t n = 0; n < COUNT_OF(CELL_CHOICES) && CELL_CHOICES[n] <= cells_left; n++) {
        int cells = plan->cells[axis] = CELL_CHOICES[n];
        if (is_last &&
            (cells & (cells - 1) || cells > widest || (cells < 4 && 2 * cells <= cells_left)))
            continue;
        for (int threads = is_last ? 8 : 1; threads <= most_threads && threads <= threads_left;
             threads *= 2) {
            plan->threads[axis] = threads;
            try_tiles(s, axis - 1, cells_left / cells, threads_left / threads);
        }
    }
}

static bool read_wishes(Search *s, const Directives *directives)
{
    const Stencil *stencil = s->plan.stencil;
    int64_t steps = outline_wish(directives, stencil->levels.index->name, 0, 1), patch = 1;
    s->wished.steps = (int)steps;
    for (int a = 0; a < stencil->axis_count; a++) {
        int64_t threads = outline_wish(directives, stencil->axes[a].loop.index->name, 0, 2);
        int64_t cells = outline_wish(directives, stencil->axes[a].loop.index->name, 1, 2);
        if (threads > MAX_THREADS || cells > MAX_WISHED_CELLS ||
            (patch *= cells ? cells : 1) > MAX_WISHED_CELLS)
            return false;
        s->wished.threads[a] = (int)threads;
        s->wished.cells[a] = (int)cells;
    }
    return steps <= MAX_STEPS_A_LAUNCH;
}

static bool write_outline(Job *job, const StencilPlan *plan, Directives *directives)
{
    const Stencil *stencil = plan->stencil;
    Outline outline = {.job = job, .wishes = directives};
    outline_tile(&outline, stencil->levels.index->name,
                 &(OutlineLevel){LEVEL_IN_ORDER, "step", plan->steps}, 1);
    for (int a = 0; a < stencil->axis_count; a++) {
        const char *name = stencil->axes[a].loop.index->name;
        OutlineLevel levels[] = {{LEVEL_THREADS, "thread", plan->threads[a]},
                                 {LEVEL_UNROLLED, "cell", plan->cells[a]}};
        if (is_tiled(stencil, a))
            outline_tile(&outline, name, levels, 2);
        outline_spread(&outline, name);
    }
    return outline_finish(&outline, directives);
}

const void *stencil_complete(Job *job, const void *match, const Setting *setting,
                             Directives *directives, const char **why_not)
{
    const Stencil *stencil = match;
    if (setting->target->warp_lanes == 1)
        return NULL;
    if (count_tiled(stencil) > MAX_TILED_AXES) {
        *why_not = "it has more than three dimensions";
        return NULL;
    }
    Search *s = job_make(job, Search, setting->target, cost_of_cell(stencil),
                         .step_count = size_class(&stencil->levels, setting),
                         .plan.stencil = stencil, .least_cycles = INFINITY);
    if (read_wishes(s, directives)) {
        for (int a = 0; a < stencil->axis_count; a++) {
            s->extents[a] = size_class(&stencil->axes[a].loop, setting);
            for (size_t n = 0; n < (s->wished.steps ? 1 : COUNT_OF(STEP_CHOICES)); n++)
                stencil_halo(stencil, a, s->wished.steps ? s->wished.steps : STEP_CHOICES[n],
                             s->halos[n][a]);
        }
        double cells =
            fmin(PATCH_REGISTERS / s->cost.registers, PATCH_OPERATIONS / s->cost.operations);
        try_tiles(s, stencil->axis_count - 1, (int)fmax(fmin(cells, 64), 1), MAX_THREADS);
    }
    if (isinf(s->least_cycles))
        *why_not = "no tile of this size both fits in a block and is wider than its halos";
    else if (write_outline(job, &s->best, directives))
        return &s->best;
    else
        *why_not = "a stencil's schedule has only a tile of steps, and two levels for each axis";
    return NULL;
}
