// What a design for a stationary recurrence takes of a processor, and which design is fastest.

#include <math.h>

#include "schedule/contraction.h"
#include "schedule/stationary_plan.h"

// Of every NVIDIA GPU that we serve.
enum {
    PROCESSOR_REGISTERS = 1 << 16,

    SCHEDULERS = 4,
    MAX_THREAD_REGISTERS = 255,
    REGISTER_GRANULE = 8,
    BLOCK_RESERVED_BYTES = 1024,
    SECTOR_BYTES = 32,
};

enum {
    SHARED_BLOCK_THREADS = 64, // of a block with several groups
    MAX_TILE = 2048,
    MAX_CELLS = 512, // each has code of its own
    MIN_REGISTERS = 64,
    BASE_REGISTERS = 12, // for addresses and positions
    WORD_REGISTERS = 12, // for a division, by the words of its type
};

static int divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

static int words_of(Type type)
{
    return divide_up(type_bytes(type), 4);
}

int stationary_elements(const StationaryPlan *plan, Shape shape)
{
    if (shape_is_line(shape))
        return divide_up(stationary_tile(plan, line_axis(shape)), stationary_group_threads(plan));
    return shape == SHAPE_PLANE ? plan->cells[0] * plan->cells[1] : 1;
}

StationaryBuffer stationary_buffer(const StationaryPlan *plan, const Target *target, StepKind kind,
                                   const Field *field)
{
    StationaryBuffer buffer = {.width = 1, .rows = 1, .stride = 1, .copies = 1};
    bool is_line = shape_is_line(field->shape);
    if (field->kind == FIELD_STREAM)
        buffer.rows = plan->chunk_steps;
    else if (field->kind == FIELD_REDUCTION)
        buffer.rows = is_line ? plan->lanes[field->axis]
                              : divide_up(stationary_group_threads(plan), target->warp_lanes);
    if (is_line) {
        int axis = line_axis(field->shape), cells = plan->cells[axis];
        while (buffer.width < cells &&
               2 * buffer.width * type_bytes(field->type) <= target->access_bytes)
            buffer.width *= 2;
        // One more run puts neighbouring rows in different banks.
        int runs = divide_up(cells, buffer.width) * plan->lanes[axis] + (buffer.rows > 1);
        buffer.stride = runs * buffer.width;
    }
    // No barrier lies between the last level of a step and the first of the next.
    if (kind == STEP_STEADY && field_is_fresh(field) && field->level == 0 &&
        field->last_read == plan->s->programs[kind].last_level)
        buffer.copies = 2;
    return buffer;
}

StationaryBuffer stationary_outbox(const StationaryPlan *plan, const Field *field)
{
    int stride = stationary_tile(plan, line_axis(field->shape)) | 1;
    return (StationaryBuffer){.width = 1, .rows = plan->chunk_steps, stride, .copies = 1};
}

bool stationary_is_strided(const Stationary *s, const Expr *access, const Setting *setting)
{
    int along_steps = operand_closeness(access, s->step, setting);
    return along_steps > operand_closeness(access, s->axes[0].position, setting) &&
           along_steps > operand_closeness(access, s->axes[1].position, setting);
}

bool stationary_has_outbox(const Stationary *s, const Field *field, const Setting *setting)
{
    return field->target && shape_is_line(field->shape) &&
           stationary_is_strided(s, field->target, setting);
}

static int bytes_of(StationaryBuffer buffer, Type type)
{
    return buffer.copies * buffer.rows * buffer.stride * type_bytes(type);
}

static int count_shared_bytes(const StationaryPlan *plan, const Setting *setting)
{
    int64_t bytes = 0;
    for (StepKind kind = 0; kind < STEP_KINDS; kind++)
        list_each (it, &plan->s->programs[kind].fields) {
            const Field *field = *it;
            if (field->is_shared)
                bytes +=
                    bytes_of(stationary_buffer(plan, setting->target, kind, field), field->type);
            if (kind == STEP_STEADY && stationary_has_outbox(plan->s, field, setting))
                bytes += bytes_of(stationary_outbox(plan, field), field->type);
            bytes += setting->target->access_bytes; // of alignment
        }
    return (int)fmin((double)bytes * plan->groups, INT32_MAX);
}

// A thread's words of a value. Cells that lie wholly on the wrong side of a diagonal take none.
static double count_words(const StationaryPlan *plan, Shape shape, Type type, bool is_triangle)
{
    double elements = stationary_elements(plan, shape);
    double diagonal = fmax(plan->cells[0], plan->cells[1]);
    bool is_square = stationary_tile(plan, 0) == stationary_tile(plan, 1);
    return words_of(type) * (is_triangle && is_square ? (elements + diagonal) / 2 : elements);
}

static bool shrinks(const Stationary *s)
{
    list_each (state, &s->states)
        if ((*state)->shape == SHAPE_PLANE && (*state)->shrinks)
            return true;
    return false;
}

// Of the lines that a plane is updated from. With more than this, a thread reads them as it goes.
static double count_line_words(const StationaryPlan *plan, const Field *field)
{
    enum { MAX_LINE_WORDS = 40 };
    double words = 0;
    list_each (read, &field->reads)
        if (field->shape == SHAPE_PLANE && shape_is_line(read->source->shape))
            words += words_of(read->source->type) * plan->cells[line_axis(read->source->shape)];
    return fmin(words, MAX_LINE_WORDS);
}

static int count_registers(const StationaryPlan *plan)
{
    double lasting = 0, passing = 0, words = 1;
    list_each (state, &plan->s->states)
        lasting += count_words(plan, (*state)->shape, (*state)->type, (*state)->is_triangle);
    list_each (it, &plan->s->programs[STEP_STEADY].fields) {
        const Field *field = *it;
        if (field->kind == FIELD_CONSTANT)
            lasting += count_words(plan, field->shape, field->type, false);
        passing = fmax(passing, count_line_words(plan, field));
        words = fmax(words, words_of(field->type));
    }
    // A plane that shrinks is short of registers only in its first steps.
    double total = BASE_REGISTERS + WORD_REGISTERS * words + lasting +
                   (shrinks(plan->s) ? passing / 2 : passing);
    return (int)fmin(fmax(total, MIN_REGISTERS), INT16_MAX);
}

StationaryFootprint stationary_footprint(const StationaryPlan *plan, const Setting *setting)
{
    const Target *target = setting->target;
    StationaryFootprint f = {count_registers(plan), count_shared_bytes(plan, setting), 0};
    int threads = plan->groups * stationary_group_threads(plan);
    if (f.registers > MAX_THREAD_REGISTERS || f.shared_bytes > target->shared_bytes ||
        threads > target->max_block_threads)
        return f;
    int registers = divide_up(f.registers, REGISTER_GRANULE) * REGISTER_GRANULE;
    int warps = SCHEDULERS * (PROCESSOR_REGISTERS / SCHEDULERS / (registers * target->warp_lanes));
    int by_threads = warps * target->warp_lanes / threads;
    f.blocks = (int)fmin(by_threads, (double)(target->shared_bytes + BLOCK_RESERVED_BYTES) /
                                         (f.shared_bytes + BLOCK_RESERVED_BYTES));
    return f;
}

// The instructions of a thread in an average step. The weights here and below were chosen by timing
// about 120 designs on an H100.
static double count_instructions(const StationaryPlan *plan, const Target *target)
{
    enum { LINE_COST = 5 }; // of a cell's operand from shared memory
    const Stationary *s = plan->s;
    double live = shrinks(s) ? 0.5 : 1, total = 0;
    list_each (it, &s->programs[STEP_STEADY].fields) {
        const Field *field = *it;
        Shape shape = field->shape;
        if (field->kind == FIELD_REDUCTION) {
            shape |= shape_along(field->axis);
            total += 2 * stationary_buffer(plan, target, STEP_STEADY, field).rows *
                     stationary_elements(plan, field->shape);
        }
        double words = words_of(field->type), elements = stationary_elements(plan, shape);
        if (field->kind == FIELD_SLICE)
            total += 4 + live * words * plan->cells[line_axis(shape)];
        else if (shape != SHAPE_PLANE)
            total += 10 * words * elements;
        else if (field->kind == FIELD_VALUE || field->kind == FIELD_REDUCTION)
            total += live * words * (elements + LINE_COST * (plan->cells[0] + plan->cells[1]));
    }
    return total;
}

// A processor's cycles for each step of each problem: those in which it issues the instructions,
// and its share of those in which a lone group would wait.
static double estimate_cycles(const StationaryPlan *plan, const Setting *setting, double tasks)
{
    enum { LEVEL_CYCLES = 120, INSTRUCTION_CYCLES = 3 };
    static const double SECTOR_CYCLES = 0.3;
    const Target *target = setting->target;
    int blocks = stationary_footprint(plan, setting).blocks;
    if (!blocks)
        return INFINITY;
    double instructions = count_instructions(plan, target);
    double warps = (double)stationary_group_threads(plan) / target->warp_lanes;
    double load = tasks / target->processors, resident = fmin(blocks * plan->groups, fmax(load, 1));
    double latency = LEVEL_CYCLES * (plan->s->programs[STEP_STEADY].last_level + 1) +
                     INSTRUCTION_CYCLES * instructions;
    // Narrow rows of lanes use part of each sector that they touch.
    double sectors = fmax(1, SECTOR_BYTES / 4.0 / plan->lanes[plan->fast_axis]) +
                     fmax(1, SECTOR_BYTES / 4.0 / stationary_group_threads(plan));
    double cycles = instructions * warps / SCHEDULERS + latency / resident +
                    SECTOR_CYCLES * sectors * stationary_tile(plan, plan->fast_axis);
    return cycles / fmin(load, 1);
}

double stationary_cycles(const StationaryPlan *plan, const Setting *setting,
                         const int64_t extents[AXES], double problems)
{
    double tiles = 1;
    for (int axis = 0; axis < AXES; axis++)
        tiles *= ceil((double)extents[axis] / stationary_tile(plan, axis));
    return tiles * estimate_cycles(plan, setting, problems * tiles);
}

// A few sizes to each doubling, so that few sizes need code of their own.
static int size_class(int64_t extent)
{
    int granule = extent <= 4 ? 4 : extent <= 64 ? 8 : 16;
    while (16 * granule < extent)
        granule *= 2;
    return divide_up((int)extent, granule) * granule;
}

// Completes a design whose lanes and tile are set, and keeps it if it is the best so far.
typedef struct {
    const Setting *setting;
    const int64_t *extents;
    double problems;
    StationaryPlan best;
    double best_cycles;
} Chooser;

static void consider(Chooser *c, StationaryPlan plan)
{
    int threads = stationary_group_threads(&plan), warp_lanes = c->setting->target->warp_lanes;
    if (!plan.groups)
        plan.groups = threads <= warp_lanes ? SHARED_BLOCK_THREADS / threads : 1;
    if (plan.groups > 1 ? threads > warp_lanes || plan.groups * threads % warp_lanes
                        : threads < warp_lanes)
        return;
    if (stationary_elements(&plan, SHAPE_PLANE) > MAX_CELLS && plan.s->axes[0].range.end &&
        plan.s->axes[1].range.end)
        return;
    int longest = 0;
    for (int axis = 0; axis < AXES; axis++) {
        int tile = stationary_tile(&plan, axis);
        if (plan.s->axes[axis].is_coupled && tile < c->extents[axis])
            return;
        longest = plan.s->axes[axis].is_swept && tile > longest ? tile : longest;
    }
    if (!plan.chunk_steps)
        plan.chunk_steps = longest > 512              ? 64
                           : longest > 256            ? 32
                           : longest > 64 || !longest ? 16
                                                      : 8;
    double cycles = stationary_cycles(&plan, c->setting, c->extents, c->problems);
    if (cycles < c->best_cycles) {
        c->best = plan;
        c->best_cycles = cycles;
    }
}

// An axis along which nothing passes may be cut into tiles, each with a group of its own.
static void try_axis(Chooser *c, StationaryPlan plan, int axis)
{
    if (axis == AXES) {
        consider(c, plan);
        return;
    }
    if (plan.lanes[axis]) {
        try_axis(c, plan, axis + 1);
        return;
    }
    bool is_coupled = plan.s->axes[axis].is_coupled;
    if (is_coupled && c->extents[axis] > MAX_TILE)
        return;
    int whole = size_class(c->extents[axis] < MAX_TILE ? c->extents[axis] : MAX_TILE);
    for (int tile = whole; tile == whole || (!is_coupled && tile >= 8); tile = tile / 8 * 4)
        for (int lanes = 1; lanes <= tile; lanes *= 2) {
            plan.lanes[axis] = lanes;
            plan.cells[axis] = divide_up(tile, lanes);
            try_axis(c, plan, axis + 1);
        }
}

bool stationary_choose(StationaryPlan *plan, const Setting *setting, const int64_t extents[AXES],
                       double problems)
{
    for (int axis = 0; axis < AXES; axis++)
        if (!plan->s->axes[axis].range.end)
            plan->lanes[axis] = plan->cells[axis] = 1;
    // In powers of eight, so that the size of the batch seldom changes the design.
    problems = pow(8, ceil(log2(fmax(problems, 1)) / 3));
    Chooser c = {setting, extents, problems, .best_cycles = INFINITY};
    try_axis(&c, *plan, 0);
    if (c.best_cycles < INFINITY)
        *plan = c.best;
    return c.best_cycles < INFINITY;
}
