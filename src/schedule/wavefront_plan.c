// Chooses the array for a plane, and writes it as directives:
//
//     tile p by 16, 2 as p_array, p_half      arrays in a block; planes in an array
//     tile i by 8, 32 as i_lane, i_row        lanes; rows in a lane
//     order p, i, j, p_array, i_lane, i_row, p_half
//     blocks p                                with `i` too, a relay
//     threads p_array
//     space i_lane time j + i_lane
//     unroll i_row
//     vector p_half
//     score >> sram.scope(i)                  the table, if there is one
//     H >> dram.scope(i)                      what passes between strips, if there are several

#include "schedule/wavefront_plan.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/agreement.h"

enum {
    MIN_EXTENT = 8,   // below this, a thread for each plane does better,
    LONG_EXTENT = 64, // unless the other side is this long
    MIN_LANES = 4,
    TABLE_LANES = 8,    // a quarter of a warp is what one wide shared load serves at once
    SHARING_PLANES = 8, // that a block needs along its batch loop
    BLOCK_THREADS = 128,
    MAX_BLOCK_THREADS = 256,
    MAX_REGISTERS = 255,
    SPARE_REGISTERS = 56, // beside the rows' and those of four steps
    STRIP_REGISTERS = 32, // and for the borders between strips
    PROCESSOR_REGISTERS = 65536,
    SPARE_SHARED_BYTES = 2048, // for an alphabet and a few words
    MAX_SEGMENT_STEPS = 512,
    MIN_SEGMENT_STEPS = 16,
    RELAY_SEGMENT_STEPS = 32,
    MIN_SAVED_OPERATIONS = 2, // in a cell, for which its code is worth having twice
};

// The model counts one lane's instructions. A warp that is alone takes longer for each, and also
// waits for its shuffles and loads at every step.
static const double STEP_OPERATIONS = 12, STRIP_OPERATIONS = 400, NARROW_SHARE = 0.6;
static const double MAX_REPEATED_OPERATIONS = 24; // in a step, that are not worth sharing
static const double SCHEDULERS = 4, LONE_WARP_CYCLES = 1.5, STEP_WAIT_CYCLES = 200;

// What the user has settled; 0 where it is open.
typedef struct {
    int rows_axis; // -1 if it is open
    const Directive *row_tile, *batch_tile;
    bool has_blocks, is_relay;
} Wishes;

const void *wavefront_match(Job *job, const Part *part)
{
    const Plane *plane = part->contraction ? NULL : plane_find(job, part->kernel);
    bool moves[2] = {0};
    for (int i = 0; plane && i < plane->neighbours.count; i++)
        for (int axis = 0; axis < 2; axis++)
            moves[axis] |= plane->neighbours.items[i].back[axis] > 0;
    return moves[0] && moves[1] ? plane : NULL;
}

// The most steps after which values that were within NARROW_LIMIT must still fit 16 bits, or 0.
// Each step, or each crossing to the next lane, lets a value come down a lane's rows. The offsets
// with which values are held count as two moves more.
static int narrow_segment_steps(const WavefrontPlan *plan, const Target *target)
{
    const Plane *plane = plan->plane;
    const CellWork *work = &plan->work;
    if (!target->has_paired_extremes || !work->is_narrowable || plane->stores.count ||
        plan->is_relay || !plane->batch.count ||
        expr_uses_var(plane->extents[work->rows_axis], list_last(&plane->batch).index))
        return 0;
    list_each (sink, &plane->sinks)
        if (sink_sums_each_row(work, sink) && !sink_is_plain_extreme(plane, work, sink))
            return 0;

    int64_t down_the_rows = (wavefront_strip_rows(plan) + 3) * work->row_drift;
    for (int steps = MAX_SEGMENT_STEPS; steps >= MIN_SEGMENT_STEPS; steps -= MIN_SEGMENT_STEPS)
        if (down_the_rows + (steps + 3) * work->step_drift < NARROW_LIMIT)
            return steps;
    return 0;
}

static double count_strips(const WavefrontPlan *plan, const PlaneSizes *sizes)
{
    return fmax(ceil((sizes->extents[plan->work.rows_axis] - 1) / wavefront_strip_rows(plan)), 1);
}

static double model_cycles(const WavefrontPlan *plan, const PlaneSizes *sizes, const Target *target)
{
    const CellWork *work = &plan->work;
    double strips = count_strips(plan, sizes),
           steps = sizes->extents[!work->rows_axis] + plan->lanes;
    double cell = work->operations * (plan->array_planes == 2 ? 2 * NARROW_SHARE : 1);
    double step =
        plan->lane_rows * cell +
        (work->step_operations + (plan->shares_steps ? 4 : work->common_step_operations)) *
            plan->array_planes +
        STEP_OPERATIONS * (plan->has_strips ? 2 : 1);
    double strip = steps * step + plan->lane_rows * work->row_operations + STRIP_OPERATIONS;

    double blocks = sizes->outer * ceil(sizes->inner / (plan->arrays * plan->array_planes));
    double warps = blocks * plan->arrays * plan->lanes / target->warp_lanes;
    double busy = warps * strips * strip / (target->processors * SCHEDULERS);
    double lag = plan->is_relay ? plan->lanes + 2 * RELAY_SEGMENT_STEPS : steps;
    double chain = (steps + (strips - 1) * lag) * (step * LONE_WARP_CYCLES + STEP_WAIT_CYCLES);
    return fmax(busy * (plan->is_relay ? 1.3 : 1), chain);
}

double wavefront_price(Job *job, const void *plan, const Setting *setting)
{
    static const double OPEN_ALPHABET = 1.25; // for finding which symbols the planes have
    (void)job;
    const WavefrontPlan *own = plan;
    PlaneSizes sizes = plane_measure(own->plane, setting);
    bool is_open = own->work.table.symbol && !own->work.table.symbol_count;
    return model_cycles(own, &sizes, setting->target) * (is_open ? OPEN_ALPHABET : 1);
}

// An open alphabet gets as many slots as leave room for the processor's other blocks.
static bool fit_shared_memory(WavefrontPlan *plan, int shared_bytes)
{
    int taken = SPARE_SHARED_BYTES,
        slot_bytes = wavefront_row_groups(plan) * WIDE_LOAD_ROWS * 4 * plan->lanes;
    list_each (hoist, &plan->work.hoists)
        if (hoist->frequency == PER_ROW && hoist->is_common)
            taken += type_bytes(hoist->value->type) * wavefront_strip_rows(plan);
    plan->table_slots = plan->work.table.symbol ? MAX_SYMBOLS : 0;
    if (plan->work.table.symbol && !plan->work.table.symbol_count) {
        int room = (shared_bytes / plan->resident_blocks - taken) / slot_bytes;
        plan->table_slots =
            (int)fmax(fmax(fmin(room, 256), MAX_SYMBOLS), plan->arrays * plan->array_planes);
    }
    return taken + plan->table_slots * slot_bytes <= shared_bytes;
}

// Fills in what follows from the tiles. False if the machine cannot run such an array.
static bool settle(WavefrontPlan *plan, const PlaneSizes *sizes, const Target *target)
{
    plan->has_strips = plan->is_relay || count_strips(plan, sizes) > 1;
    int threads = plan->arrays * plan->lanes;
    int registers = plan->lane_rows * plan->work.row_registers + 4 * plan->work.step_registers +
                    SPARE_REGISTERS + (plan->has_strips ? STRIP_REGISTERS : 0);
    for (int v = 0; v < plan->plane->variable_count; v++)
        if (plan->work.rows_back[v] > plan->lane_rows)
            return false;
    if (target->warp_lanes % plan->lanes || threads % target->warp_lanes ||
        threads > MAX_BLOCK_THREADS || plan->lane_rows > MAX_LANE_ROWS ||
        registers > MAX_REGISTERS || (plan->is_relay && (plan->arrays > 1 || !target->has_relays)))
        return false;

    plan->shares_steps =
        plan->arrays > 1 && plan->work.common_step_operations > MAX_REPEATED_OPERATIONS;
    plan->resident_blocks = PROCESSOR_REGISTERS / (threads * ((registers + 7) / 8 * 8));
    plan->resident_blocks = plan->resident_blocks > 16 ? 16 : plan->resident_blocks;
    plan->segment_steps = plan->array_planes == 2 ? narrow_segment_steps(plan, target)
                          : plan->is_relay        ? RELAY_SEGMENT_STEPS
                                                  : 0;
    return (plan->array_planes == 1 || plan->segment_steps) &&
           fit_shared_memory(plan, target->shared_bytes / (plan->scaled ? 4 : 2));
}

// Gives the written plane the array of the scaled one.
static bool settle_written(const WavefrontPlan *plan, WavefrontPlan *written,
                           const PlaneSizes *sizes, const Target *target)
{
    *written =
        (WavefrontPlan){plan->written->plane,         plan->written->work,    .lanes = plan->lanes,
                        .lane_rows = plan->lane_rows, .arrays = plan->arrays, .array_planes = 1};
    return !plan->is_relay && settle(written, sizes, target) &&
           fit_shared_memory(written, target->shared_bytes / 4);
}

typedef struct {
    const Wishes *wishes;
    const PlaneSizes *sizes;
    const Target *target;
    WavefrontPlan best, best_written;
    double least_cycles;
} Search;

static bool allows(const Directive *tile, int level, int factor)
{
    return !tile || (level < tile->factors.count ? tile->factors.items[level] : 1) == factor;
}

// A block is as many arrays as the batch loop can fill.
static int choose_arrays(const Search *s, const WavefrontPlan *plan)
{
    if (s->wishes->batch_tile)
        return (int)fmin((double)s->wishes->batch_tile->factors.items[0], MAX_BLOCK_THREADS + 1);
    int arrays = s->target->warp_lanes / plan->lanes;
    while (!plan->is_relay && arrays * plan->lanes < BLOCK_THREADS &&
           2.0 * arrays * plan->array_planes <= s->sizes->inner)
        arrays *= 2;
    return arrays;
}

static void consider_arrays(Search *s, WavefrontPlan plan)
{
    const Wishes *wishes = s->wishes;
    for (int kind = 0; kind < 3; kind++) {
        plan.array_planes = kind == 1 ? 2 : 1;
        plan.is_relay = kind == 2;
        plan.arrays = choose_arrays(s, &plan);
        if (!allows(wishes->batch_tile, 1, plan.array_planes) ||
            (wishes->has_blocks && wishes->is_relay != plan.is_relay) || plan.arrays < 1 ||
            (!plan.plane->batch.count && plan.arrays > 1) || !settle(&plan, s->sizes, s->target))
            continue;
        // On an H100, eight arrays to a warp ran a light recurrence 15% slower with their borders
        // than two did with none.
        if (!wishes->row_tile && plan.has_strips && plan.lanes < TABLE_LANES)
            continue;
        double cycles = model_cycles(&plan, s->sizes, s->target);
        WavefrontPlan written = {0};
        if (cycles < s->least_cycles &&
            (!plan.scaled || settle_written(&plan, &written, s->sizes, s->target))) {
            s->least_cycles = cycles;
            s->best = plan;
            s->best_written = written;
        }
    }
}

static void consider_tiles(Search *s, WavefrontPlan plan)
{
    const Directive *tile = s->wishes->row_tile;
    for (plan.lanes = tile                     ? 2
                      : plan.work.table.symbol ? TABLE_LANES
                                               : MIN_LANES;
         plan.lanes <= s->target->warp_lanes; plan.lanes *= 2)
        for (plan.lane_rows = 1; plan.lane_rows <= MAX_LANE_ROWS; plan.lane_rows++)
            if (allows(tile, 0, plan.lanes) && allows(tile, 1, plan.lane_rows))
                consider_arrays(s, plan);
}

static void consider_rows(Job *job, Search *s, const Plane *plane, int rows_axis,
                          const Setting *setting)
{
    WavefrontPlan written = {plane, cell_work_sort(job, plane, rows_axis, setting), .lanes = 0};
    consider_tiles(s, written);
    for (int axis = 0; axis < 2 && setting->math != MATH_STRICT; axis++) {
        const ScaledPlane *scaled = plane_scale(job, plane, axis);
        if (!scaled)
            continue;
        WavefrontPlan plan = {&scaled->plane,
                              cell_work_sort(job, &scaled->plane, rows_axis, setting),
                              .scaled = scaled, .written = &written};
        if (plan.work.operations <= written.work.operations - MIN_SAVED_OPERATIONS)
            consider_tiles(s, plan);
    }
}

static bool names(Name name, const Var *var)
{
    return strcmp(name.text, var->name) == 0;
}

static Wishes read_wishes(const Plane *plane, const Directives *directives)
{
    Wishes wishes = {.rows_axis = -1};
    if (plane->batch.count)
        wishes.batch_tile = directives_find_tile(directives, list_last(&plane->batch).index);
    for (int axis = 0; axis < 2; axis++) {
        const Directive *tile = directives_find_tile(directives, plane->coordinates[axis]);
        wishes.rows_axis = tile ? axis : wishes.rows_axis;
        wishes.row_tile = tile ? tile : wishes.row_tile;
        list_each (d, directives) {
            wishes.has_blocks |= d->kind == DIRECTIVE_BLOCKS;
            list_each (loop, &d->loops)
                wishes.is_relay |=
                    d->kind == DIRECTIVE_BLOCKS && names(*loop, plane->coordinates[axis]);
        }
    }
    return wishes;
}

static void write_streams(Job *job, const WavefrontPlan *plan, const char *strip, Directives *out)
{
    if (plan->work.table.symbol)
        list_push(job, out, directive_read(job, plan->work.table.tensor->name, STAGE_SRAM, strip));
    for (int v = 0; v < plan->plane->variable_count && plan->has_strips; v++)
        if (plan->work.rows_back[v])
            list_push(job, out,
                      directive_read(job, plan->plane->variables[v]->name, STAGE_DRAM, strip));
}

static Directives write_directives(Job *job, const WavefrontPlan *plan, const Wishes *wishes)
{
    const Plane *plane = plan->plane;
    const char *strip = plane->coordinates[plan->work.rows_axis]->name;
    const char *step = plane->coordinates[!plan->work.rows_axis]->name;
    const char *batch = plane->batch.count ? list_last(&plane->batch).index->name : NULL;
    const char *lane = directive_level_name(job, wishes->row_tile, 0, strip, "lane");
    const char *row = directive_level_name(job, wishes->row_tile, 1, strip, "row");
    const char *array =
        batch ? directive_level_name(job, wishes->batch_tile, 0, batch, "array") : NULL;
    const char *half = plan->array_planes == 2
                           ? directive_level_name(job, wishes->batch_tile, 1, batch, "half")
                           : NULL;

    Directives out = {0};
    if (batch)
        list_push(job, &out,
                  directive_tile(job, batch, half ? 2 : 1, (int64_t[]){plan->arrays, 2},
                                 (const char *[]){array, half}));
    list_push(job, &out,
              directive_tile(job, strip, 2, (int64_t[]){plan->lanes, plan->lane_rows},
                             (const char *[]){lane, row}));

    LIST(const char *) loops = {0};
    list_each (loop, &plane->batch)
        list_push(job, &loops, loop->index->name);
    const char *const inside[] = {strip, step, array, lane, row, half};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        list_push(job, &loops, inside[i]);
    directives_add(job, &out, DIRECTIVE_ORDER, loops.items, loops.count);
    directives_add(job, &out, DIRECTIVE_BLOCKS, loops.items, plane->batch.count + plan->is_relay);
    directives_add(job, &out, DIRECTIVE_THREADS, &array, 1);
    list_push(job, &out, directive_chain(job, lane, step, 1));
    directives_add(job, &out, DIRECTIVE_UNROLL, &row, 1);
    directives_add(job, &out, DIRECTIVE_VECTOR, &half, 1);
    write_streams(job, plan, strip, &out);
    return out;
}

// Streams follow from the sizes: the user may name them, but they come and go by need.
static Directives without_streams(Job *job, const Directives *directives, const Plane *plane,
                                  int rows_axis)
{
    Directives rest = {0};
    list_each (d, directives) {
        const Stage *stage =
            d->kind == DIRECTIVE_READ && d->stages.count == 1 ? d->stages.items : NULL;
        if (!stage || stage->kind > STAGE_SRAM || stage->out.count || !stage->scope.text ||
            !names(stage->scope, plane->coordinates[rows_axis]))
            list_push(job, &rest, *d);
    }
    return rest;
}

const void *wavefront_complete(Job *job, const void *match, const Setting *setting,
                               Directives *directives, const char **why_not)
{
    if (setting->target->warp_lanes < MIN_LANES)
        return NULL;
    const Plane *plane = plane_choose_batch(job, match, setting, directives, SHARING_PLANES);
    PlaneSizes sizes = plane_measure(plane, setting);
    Wishes wishes = read_wishes(plane, directives);
    double shorter = fmin(sizes.extents[0], sizes.extents[1]),
           longer = fmax(sizes.extents[0], sizes.extents[1]);
    if ((!wishes.row_tile && shorter < (longer < LONG_EXTENT ? MIN_EXTENT : 3)) ||
        fmax(longer, sizes.inner * sizes.outer) > MAX_PLANE_COUNT) {
        *why_not = "its planes are too thin to gain, or too many to count";
        return NULL;
    }

    Search search = {&wishes, &sizes, setting->target, .least_cycles = INFINITY};
    for (int axis = 0; axis < 2; axis++)
        if ((wishes.rows_axis < 0 || wishes.rows_axis == axis) &&
            plane_keeps_contract(plane, axis, setting->math))
            consider_rows(job, &search, plane, axis, setting);
    if (search.least_cycles == INFINITY) {
        *why_not = "no such array fits the registers and keeps the order of its sums";
        return NULL;
    }

    Directives written = write_directives(job, &search.best, &wishes);
    Directives asked = without_streams(job, directives, plane, search.best.work.rows_axis);
    if (!directives_include(job, &written, &asked)) {
        *why_not = "the schedule asks for another design";
        return NULL;
    }
    *directives = written;
    if (search.best.scaled) {
        search.best.written = job_copy(job, &search.best_written, sizeof search.best_written);
        if (search.best.resident_blocks > search.best_written.resident_blocks)
            search.best.resident_blocks = search.best_written.resident_blocks;
    }
    return job_copy(job, &search.best, sizeof search.best);
}
