// Chooses a stencil's tile and its steps to a launch, and says so:
//
//     tile t by 12 as t_step                 steps in a launch
//     tile i by 8, 16 as i_thread, i_cell    threads, and cells for each, halos included
//     tile j by 32, 4 as j_thread, j_cell
//     blocks i, j
//     threads i_thread, j_thread
//     unroll i_cell, j_cell
//
// A tile with one level is walked in order: `tile i by 64 as i_row` is a march, and on a CPU every
// axis is like that.

#include "schedule/stencil_plan.h"

#include <math.h>

#include "schedule/mapping.h"
#include "schedule/outline.h"
#include "schedule/stencil_model.h"

enum {
    MAX_TILED_AXES = 3,
    MAX_WISHED_STEPS = 4096,
    MAX_WISHED_CELLS = 256,
    PATCH_CELLS = 64,
    PATCH_REGISTERS = 72,
    PATCH_OPERATIONS = 2048, // in one step, which bounds the time to compile it
    MARCH_ROWS = 64,
    LEAST_MARCH_STEPS = 16, // in the whole run
};

static const int STEP_CHOICES[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 128, 256};
static const int CELL_CHOICES[] = {1, 2, 3, 4, 6, 8, 12, 16};

const void *stencil_match(Job *job, const Part *part)
{
    const Stencil *stencil = stencil_find(job, part);
    // On so short an axis, any read is of a neighbour, and a tile would be all halo.
    for (int axis = 0; stencil && axis < stencil->axis_count; axis++) {
        const Axis *own = &stencil->axes[axis];
        int64_t length;
        if (own->reach && expr_match_difference(job, own->loop.end, own->loop.begin, &length) &&
            length <= MAX_REACH)
            return NULL;
    }
    return stencil;
}

static const char *axis_name(const Stencil *stencil, int axis)
{
    return stencil->axes[axis].loop.index->name;
}

typedef struct {
    StencilModel model;
    StencilPlan wished; // 0 where the user leaves a number open
    int step_choice_count;
    int halos[COUNT_OF(STEP_CHOICES)][MAX_AXES][2];
    StencilPlan plan, best;
    double least_cycles;
} Search;

static int steps_at(const Search *s, int choice)
{
    return s->wished.steps ? s->wished.steps : STEP_CHOICES[choice];
}

static Search *search_new(Job *job, const StencilPlan *wished, StencilModel model)
{
    const Stencil *stencil = wished->stencil;
    Search *s = job_make(job, Search, model, *wished, wished->steps ? 1 : COUNT_OF(STEP_CHOICES),
                         .plan.stencil = stencil, .least_cycles = INFINITY);
    s->model.is_wished = wished->steps > 0;
    for (int n = 0; n < s->step_choice_count; n++)
        for (int a = 0; a < stencil->axis_count; a++)
            stencil_halo(stencil, a, steps_at(s, n), s->halos[n][a]);
    return s;
}

static void try_steps(Search *s)
{
    StencilPlan *plan = &s->plan;
    int last = plan->stencil->axis_count - 1, chunk = stencil_chunk(plan), depth = 0;
    for (int f = 0; plan->march_axis != NO_MARCH && f < plan->stencil->field_count; f++)
        depth = plan->stencil->fields[f].depth > depth ? plan->stencil->fields[f].depth : depth;
    for (int n = 0; n < s->step_choice_count; n++) {
        plan->steps = steps_at(s, n);
        if (plan->steps < depth) // A march stores only levels that it has computed.
            continue;
        memcpy(plan->halos, s->halos[n], sizeof plan->halos);
        for (int side = 0; side < 2; side++)
            plan->halos[last][side] = (plan->halos[last][side] + chunk - 1) / chunk * chunk;
        double cycles = stencil_model_fit(&s->model, plan);
        if (isinf(cycles))
            return;
        if (cycles < s->least_cycles) {
            s->least_cycles = cycles;
            s->best = *plan;
        }
    }
}

// Along the last axis a patch is best one wide access. A longer one loads and stores in pieces,
// which many steps make up for, and a shorter one gives a small problem more threads.
static bool suits_last_axis(const Search *s, int cells, int cells_left)
{
    bool is_alone = stencil_count_tiled(s->plan.stencil) - (s->plan.march_axis != NO_MARCH) == 1;
    if (cells & (cells - 1))
        return false;
    return cells < 4 ? is_alone || 2 * cells > cells_left
                     : cells == 4 || (is_alone && s->model.cell.step_bytes == 0);
}

// Tries the patches and the numbers of threads along `axis` and those before it.
static void try_tiles(Search *s, int axis, int cells_left, int threads_left)
{
    StencilPlan *plan = &s->plan;
    const Stencil *stencil = plan->stencil;
    if (axis < 0) {
        try_steps(s);
        return;
    }
    if (s->wished.cells[axis] || !stencil_is_tiled(stencil, axis) || axis == plan->march_axis) {
        int cells = plan->cells[axis] = s->wished.cells[axis] ? s->wished.cells[axis] : 1;
        plan->threads[axis] = s->wished.cells[axis] ? s->wished.threads[axis] : 1;
        if (plan->threads[axis] <= threads_left)
            try_tiles(s, axis - 1, cells_left > cells ? cells_left / cells : 1,
                      threads_left / plan->threads[axis]);
        return;
    }
    bool is_last = axis == stencil->axis_count - 1;
    int most_threads = is_last && stencil_count_tiled(stencil) > 1 ? 32 : threads_left;
    for (size_t n = 0; n < COUNT_OF(CELL_CHOICES) && CELL_CHOICES[n] <= cells_left; n++) {
        plan->cells[axis] = CELL_CHOICES[n];
        if (is_last && !suits_last_axis(s, CELL_CHOICES[n], cells_left))
            continue;
        for (int threads = is_last ? 8 : 1; threads <= most_threads && threads <= threads_left;
             threads *= 2) {
            plan->threads[axis] = threads;
            try_tiles(s, axis - 1, cells_left / CELL_CHOICES[n], threads_left / threads);
        }
    }
}

static void try_designs(Search *s, int march_axis)
{
    const CellCost *cell = &s->model.cell;
    double cells = fmin(PATCH_REGISTERS / cell->registers, PATCH_OPERATIONS / cell->operations);
    int most_threads = s->model.target->max_block_threads;
    s->plan.march_axis = march_axis;
    s->plan.march_rows = s->wished.march_rows ? s->wished.march_rows : MARCH_ROWS;
    try_tiles(s, s->plan.stencil->axis_count - 1, (int)fmax(fmin(cells, PATCH_CELLS), 1),
              most_threads < MAX_STENCIL_THREADS ? most_threads : MAX_STENCIL_THREADS);
}

// The first axis with a reach, unless it is the last. A step that loads or stores a whole level is
// as slow as memory either way.
static int find_march_axis(const Stencil *stencil)
{
    for (int f = 0; f < stencil->field_count; f++)
        if (stencil->fields[f].tensor->role == TENSOR_OUTPUT)
            return NO_MARCH;
    list_each (coefficient, &stencil->border.coefficients)
        if (coefficient->changes)
            return NO_MARCH;
    for (int a = 0; a < stencil->axis_count - 1; a++)
        if (stencil->axes[a].reach > 0)
            return a;
    return NO_MARCH;
}

static bool read_wishes(StencilPlan *wished, const Directives *directives, int march_axis)
{
    const Stencil *stencil = wished->stencil;
    int64_t patch = 1;
    for (int a = 0; a < stencil->axis_count; a++) {
        int64_t threads = outline_wish(directives, axis_name(stencil, a), 0, 2);
        int64_t cells = outline_wish(directives, axis_name(stencil, a), 1, 2);
        int64_t rows = a == march_axis ? outline_wish(directives, axis_name(stencil, a), 0, 1) : 0;
        if (threads > MAX_STENCIL_THREADS || cells > MAX_WISHED_CELLS || rows > INT32_MAX / 2 ||
            (patch *= cells ? cells : 1) > MAX_WISHED_CELLS)
            return false;
        wished->threads[a] = (int)threads;
        wished->cells[a] = (int)cells;
        wished->march_rows += (int)rows;
    }
    return true;
}

static const StencilPlan *choose_for_gpu(Job *job, StencilPlan *wished, const Setting *setting,
                                         const Directives *directives)
{
    const Stencil *stencil = wished->stencil;
    int march_axis = find_march_axis(stencil);
    if (!read_wishes(wished, directives, march_axis))
        return NULL;
    Search *s =
        search_new(job, wished, stencil_model_new(stencil, setting->target, &setting->sizes));
    if (!wished->march_rows)
        try_designs(s, NO_MARCH);
    // In two dimensions whole tiles were faster on an H100, by a fifth or more.
    bool pays = stencil_count_tiled(stencil) > 2 && s->model.step_count >= LEAST_MARCH_STEPS;
    bool may_march =
        march_axis != NO_MARCH && !wished->cells[march_axis] && (wished->march_rows || pays);
    Search *ends = NULL;
    if (may_march) { // The schedule does not show these tiles, so they must not depend on sizes.
        ends = search_new(job, &(StencilPlan){.stencil = stencil},
                          stencil_model_new(stencil, setting->target, NULL));
        try_designs(ends, NO_MARCH);
    }
    if (ends && !isinf(ends->least_cycles)) {
        s->plan.ends = &ends->best;
        try_designs(s, march_axis);
    }
    return isinf(s->least_cycles) ? NULL : &s->best;
}

// The tile fills the cache, with rows that are long enough for the vector unit, and the halos take
// about a quarter of its shortest side.
static const StencilPlan *choose_for_cpu(Job *job, StencilPlan *wished, const Target *target,
                                         const Directives *directives)
{
    static const int ROW_BYTES[] = {0, 16384, 2048, 512}; // by the number of tiled axes
    const Stencil *stencil = wished->stencil;
    StencilPlan *plan = job_make(job, StencilPlan, stencil, wished->steps, .march_axis = NO_MARCH);
    int tiled = stencil_count_tiled(stencil), cell_bytes = 0, shortest = INT32_MAX;
    for (int f = 0; f < stencil->field_count; f++)
        cell_bytes += (stencil->fields[f].depth + 1) * type_bytes(stencil->fields[f].tensor->type);
    double bytes = cell_bytes;
    for (int a = stencil->axis_count - 1, left = tiled; a >= 0; a--) {
        int64_t cells = outline_wish(directives, axis_name(stencil, a), 0, 1);
        int pad = 2 * stencil->axes[a].reach;
        if (!cells && left == tiled)
            cells = ROW_BYTES[tiled] * 2 / (cell_bytes > 16 ? 16 : cell_bytes > 4 ? 8 : 4);
        else if (!cells)
            cells = stencil_is_tiled(stencil, a)
                        ? (int64_t)pow(target->shared_bytes / bytes, 1.0 / left) - pad
                        : 1;
        bytes *= (double)cells + (a == stencil->axis_count - 1 ? 2 * MAX_REACH * 4 : pad);
        if (cells < 1 || bytes > target->shared_bytes)
            return NULL;
        left -= stencil_is_tiled(stencil, a);
        plan->threads[a] = 1;
        plan->cells[a] = (int)cells;
        shortest = pad && cells / pad < shortest ? (int)cells / pad : shortest;
    }
    if (!plan->steps)
        plan->steps = shortest < 8 ? 1 + shortest / 4 : shortest < 256 ? shortest / 4 : 64;
    for (int a = 0; a < stencil->axis_count; a++) {
        stencil_halo(stencil, a, plan->steps, plan->halos[a]);
        int unit = a == stencil->axis_count - 1 ? stencil_chunk(plan) : 1;
        for (int side = 0; side < 2; side++)
            plan->halos[a][side] = (plan->halos[a][side] + unit - 1) / unit * unit;
        if (plan->halos[a][0] + plan->halos[a][1] >= plan->cells[a])
            return NULL;
    }
    return plan;
}

static bool write_outline(Job *job, const StencilPlan *plan, bool has_threads,
                          Directives *directives)
{
    const Stencil *stencil = plan->stencil;
    Outline outline = {.job = job, .wishes = directives};
    outline_tile(&outline, stencil->levels.index->name,
                 &(OutlineLevel){OUTLINE_IN_ORDER, "step", plan->steps}, 1);
    for (int a = 0; a < stencil->axis_count; a++) {
        OutlineLevel patch[] = {{OUTLINE_THREADS, "thread", plan->threads[a]},
                                {OUTLINE_UNROLLED, "cell", plan->cells[a]}};
        OutlineLevel walk = {OUTLINE_IN_ORDER, has_threads ? "row" : "cell",
                             has_threads ? plan->march_rows : plan->cells[a]};
        bool is_walked = !has_threads || a == plan->march_axis;
        if (stencil_is_tiled(stencil, a))
            outline_tile(&outline, axis_name(stencil, a), is_walked ? &walk : patch,
                         is_walked ? 1 : 2);
        outline_spread(&outline, axis_name(stencil, a));
    }
    return outline_finish(&outline, directives);
}

const void *stencil_complete(Job *job, const void *match, const Setting *setting,
                             Directives *directives, const char **why_not)
{
    const Stencil *stencil = match;
    if (stencil_count_tiled(stencil) > MAX_TILED_AXES) {
        *why_not = "it has more than three dimensions";
        return NULL;
    }
    bool has_threads = setting->target->max_block_threads > 1;
    int64_t steps = outline_wish(directives, stencil->levels.index->name, 0, 1);
    StencilPlan wished = {.stencil = stencil, .steps = (int)steps};
    const StencilPlan *plan = NULL;
    if (steps <= MAX_WISHED_STEPS)
        plan = has_threads ? choose_for_gpu(job, &wished, setting, directives)
                           : choose_for_cpu(job, &wished, setting->target, directives);
    if (plan && write_outline(job, plan, has_threads, directives))
        return plan;
    *why_not = plan ? "a stencil's schedule has only tiles, in the form that it prints"
                    : "no tile of this size both fits in a block and is wider than its halos";
    return NULL;
}
