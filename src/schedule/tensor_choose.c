// Picks what a schedule leaves open in a tensor-core design: the boxes, how each operand is fed,
// the FIFOs, and whether blocks share the depth. It tries them all under a model of the time.

#include "schedule/tensor_choose.h"

#include <math.h>

#include "schedule/tensor_model.h"
#include "schedule/tensor_operand.h"

enum {
    MAX_CONSUMERS = 4,
    MAX_RESIDENTS = 4,
    RESERVED_SHARED_BYTES = 1024, // by the system, for each block
    MAX_COLUMNS = 256,            // of one matrix instruction
    COLUMNS_GRAIN = 16,           // of the tiles that are tried
    MAX_FIFO_DEPTH = 8,           // that is chosen; more hides no more latency
    SECTOR_ELEMENTS = 8,          // a shorter run of elements wastes memory bandwidth
};

// Boxes

typedef struct {
    TiledLoop *loops[MAX_CONTRACTION_LOOPS]; // innermost first
    int count;
    int boxes[MAX_CONTRACTION_LOOPS];
    double least_cost;
} BoxSearch;

// Shares out `left` among the loops from `at` on. Inner loops are offered the most first, and so
// win ties. Only powers of two are cheap to take apart, so any other number goes to one loop whole.
static void search_boxes(BoxSearch *search, int at, int left, int boxed_left, double cost)
{
    if (at == search->count) {
        if (left > 1 || cost >= search->least_cost)
            return;
        search->least_cost = cost;
        for (int i = 0; i < search->count; i++)
            search->loops[i]->box = search->boxes[i];
        return;
    }
    double size = fmax((double)search->loops[at]->size, 1);
    for (int box = boxed_left ? left : 1; box >= 1; box = box & (box - 1) ? 1 : box / 2) {
        double waste = at ? 1 : 1 + 0.06 * fmax(fmin(size, SECTOR_ELEMENTS) / box - 1, 0);
        search->boxes[at] = box;
        search_boxes(search, at + 1, left / box, boxed_left - (box > 1),
                     cost * ceil(size / box) * waste);
    }
}

// Gives a side's open loops boxes whose product is `total`, in as few tiles as can be. False if
// there is no open loop.
static bool fill_boxes(TensorPlan *plan, Side side, int total)
{
    BoxSearch search = {.least_cost = INFINITY};
    for (int i = plan->loop_count - 1; i >= 0; i--)
        if (plan->loops[i].side == side && !plan->loops[i].box) {
            plan->loops[i].box = 1;
            search.loops[search.count++] = &plan->loops[i];
        }
    search_boxes(&search, 0, total, MAX_BOXED_LOOPS, 1);
    return search.count > 0;
}

// Takes the depth loops of windows one iteration at a time, so that the operands can be packed.
static void keep_windows(Job *job, TensorPlan *plan, const Setting *setting)
{
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        Packing packing = operand_packing(job, plan, side, setting, true);
        for (int i = 0; i < plan->loop_count; i++)
            if (plan->loops[i].side == SIDE_DEPTH && !packing.boxes[i])
                plan->loops[i].box = 1;
    }
}

// Limits

static Obstacle check_shape(Job *job, const TensorPlan *plan)
{
    int rows = tensor_box(plan, SIDE_ROWS), columns = tensor_box(plan, SIDE_COLUMNS);
    int depth = tensor_box(plan, SIDE_DEPTH), line = plan->format->line_elements;
    int boxed[SIDE_DEPTH + 1] = {0};
    tensor_each_loop (loop, plan)
        boxed[loop->side] += loop->box > 1;

    if (rows % GROUP_ROWS || rows > MAX_CONSUMERS * GROUP_ROWS)
        return (Obstacle){
            job_format(job, "a tile has 64, 128, 192 or 256 rows there, not %d", rows), false};
    int step = scalar_is_integer(plan->format->operand) ? 16 : 8;
    if (columns % step || columns > MAX_COLUMNS)
        return (Obstacle){job_format(job,
                                     "a tile's columns are a multiple of %d up to %d there, not %d",
                                     step, MAX_COLUMNS, columns),
                          false};
    if (depth % (depth < line ? plan->format->slice_elements : line))
        return (Obstacle){job_format(job, "a step's depth is %d or a multiple of %d there, not %d",
                                     plan->format->slice_elements, line, depth),
                          false};
    if (boxed[SIDE_ROWS] > MAX_BOXED_LOOPS || boxed[SIDE_COLUMNS] > MAX_BOXED_LOOPS ||
        boxed[SIDE_BATCH])
        return (Obstacle){
            "a tile spans at most three loops of each operand there, and none of both", false};
    return (Obstacle){0};
}

static Obstacle check_registers(Job *job, const TensorPlan *plan)
{
    int columns = plan->operands[SIDE_COLUMNS].box;
    if (tensor_has_registers(plan) && (!plan->format->is_split || columns <= MAX_SPLIT_COLUMNS))
        return (Obstacle){0};
    return (Obstacle){job_format(job, "a tile of %d x %d takes too many registers in each thread",
                                 plan->operands[SIDE_ROWS].box, columns),
                      true};
}

static int64_t shared_room(const Target *target, int residents)
{
    return (target->shared_bytes + RESERVED_SHARED_BYTES) / residents - RESERVED_SHARED_BYTES;
}

// Gives the open FIFOs the depth that fills a share of shared memory. How many blocks then fit
// follows from the FIFOs alone, as it must if the schedule is to determine the code.
static Obstacle fit_fifos(Job *job, TensorPlan *plan, int shares)
{
    // Room to align the streams, and for the split's tables of scales and counts.
    int64_t taken = 1024, open_step = 0, room = plan->target->shared_bytes;
    if (plan->format->is_split)
        taken += (int64_t)tensor_consumers(plan) *
                 (4 * 8 * (plan->operands[SIDE_COLUMNS].box + 31) + 8 * GROUP_THREADS);
    if (plan->stores == STORES_STAGED)
        taken += plan->operands[SIDE_ROWS].box / 2 * (int64_t)STAGED_ROW_BYTES;
    for (Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        int64_t step = (int64_t)operand->box * tensor_step_lines(plan) * LINE_BYTES + 16;
        taken += step * operand->fifo_depth;
        open_step += operand->fifo_depth ? 0 : step;
    }
    int64_t depth = open_step ? (shared_room(plan->target, shares) - taken) / open_step : 0;
    depth = depth < 1 ? 1 : depth > MAX_FIFO_DEPTH ? MAX_FIFO_DEPTH : depth;
    for (Operand *operand = plan->operands; operand < plan->operands + 2; operand++)
        operand->fifo_depth = operand->fifo_depth ? operand->fifo_depth : (int)depth;

    taken += depth * open_step;
    plan->residents = MAX_RESIDENTS;
    while (plan->residents > 1 &&
           (taken > shared_room(plan->target, plan->residents) || !tensor_has_registers(plan)))
        plan->residents--;
    if (taken <= room)
        return (Obstacle){0};
    return (Obstacle){
        job_format(job, "the streams take %lld bytes of shared memory, and a block has %lld",
                   (long long)taken, (long long)room),
        true};
}

// Rows of tiles, lines, and the elements that share a scale are counted in 31 bits, and so are
// the sums if blocks share the depth.
static Obstacle check_counts(const TensorPlan *plan, const Extent extents[2])
{
    double rows = model_tiles(plan) * plan->operands[SIDE_ROWS].box;
    double most = fmax(model_boxes(plan, SIDE_DEPTH) * tensor_box(plan, SIDE_DEPTH),
                       plan->shares_depth ? rows * plan->operands[SIDE_COLUMNS].box : rows);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        if (tensor_has_table(plan, side))
            most = fmax(most, extents[side].lines *
                                  fmax(plan->format->line_elements / extents[side].scales, 1));
    tensor_each_loop (loop, plan)
        most = fmax(most, (double)loop->size);
    return (Obstacle){
        most <= MAX_TENSOR_COUNT ? NULL : "its sizes pass what the copy engine can address", false};
}

// The search

typedef struct {
    Job *job;
    const Wishes *wishes;
    const Setting *setting;
    Extent extents[2];
    Choice *best;
} Chooser;

static void consider_sharing(Chooser *c, TensorPlan plan)
{
    Obstacle *obstacle = &c->best->obstacle;
    bool is_open = !c->wishes->has_blocks &&
                   2 * model_tiles(&plan) <= plan.target->processors * plan.residents;
    for (int i = 0; i <= is_open; i++) {
        plan.shares_depth |= i;
        if ((*obstacle = check_counts(&plan, c->extents)).reason)
            return;
        double cycles = model_cycles(&plan, c->extents);
        cycles *= 1 + model_excess_bytes(&plan, c->extents);
        if (cycles < c->best->cycles) {
            c->best->cycles = cycles;
            c->best->plan = plan;
        }
    }
}

static void consider(Chooser *c, TensorPlan plan)
{
    plan.residents = 1;
    if ((c->best->obstacle = check_registers(c->job, &plan)).reason)
        return;
    for (int shares = 1; shares <= MAX_RESIDENTS; shares++) {
        TensorPlan fitted = plan;
        if ((c->best->obstacle = fit_fifos(c->job, &fitted, shares)).reason ||
            fitted.residents < shares)
            return;
        consider_sharing(c, fitted);
        shares = fitted.residents;
    }
}

static bool may_feed(const Chooser *c, Side side, Feed feed)
{
    if (c->wishes->has_stream[side])
        return c->wishes->has_dram[side] == (feed == FEED_PACKED);
    return feed != FEED_PACKED || !c->extents[side].repeats;
}

static void consider_feeds(Chooser *c, TensorPlan plan)
{
    if ((c->best->obstacle = check_shape(c->job, &plan)).reason)
        return;
    plan.stores = operand_find_stores(&plan, c->setting);
    Feed unpacked[2];
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        plan.operands[side].box = tensor_box(&plan, side);
        unpacked[side] = operand_find_feed(&plan, side, c->setting);
    }
    for (int packed_sides = 0; packed_sides < 4; packed_sides++) {
        bool is_allowed = true;
        for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
            plan.operands[side].feed = packed_sides >> side & 1 ? FEED_PACKED : unpacked[side];
            is_allowed &= may_feed(c, side, plan.operands[side].feed);
        }
        if (is_allowed)
            consider(c, plan);
    }
}

static void consider_tiles(Chooser *c, TensorPlan *plan)
{
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        Operand *operand = &plan->operands[side];
        operand->packing = operand_packing(c->job, plan, side, c->setting, false);
        operand->gather = operand_gather(c->job, plan, side, c->setting);
        c->extents[side] = model_extent(c->job, plan, side, c->setting);
    }

    for (int rows = 2 * GROUP_ROWS; rows >= GROUP_ROWS; rows /= 2) {
        TensorPlan with_rows = *plan;
        bool has_open_rows = fill_boxes(&with_rows, SIDE_ROWS, rows);
        int most = plan->format->cell_registers > 1 ? MAX_SPLIT_COLUMNS : MAX_COLUMNS;
        for (int columns = most; columns; columns -= COLUMNS_GRAIN) {
            TensorPlan with_both = with_rows;
            bool has_open_columns = fill_boxes(&with_both, SIDE_COLUMNS, columns);
            consider_feeds(c, with_both);
            if (!has_open_columns)
                break;
        }
        if (!has_open_rows)
            break;
    }
}

void tensor_choose(Job *job, const TensorPlan *plan, const Wishes *wishes, const Setting *setting,
                   Choice *best)
{
    Chooser c = {.job = job, .wishes = wishes, .setting = setting, .best = best};
    TensorPlan windowed = *plan, flat = *plan;
    bool has_open_depth = fill_boxes(&flat, SIDE_DEPTH, plan->format->line_elements);
    if (has_open_depth)
        keep_windows(job, &windowed, setting);
    if (fill_boxes(&windowed, SIDE_DEPTH, plan->format->line_elements) &&
        memcmp(windowed.loops, flat.loops, sizeof flat.loops) != 0)
        consider_tiles(&c, &windowed);
    consider_tiles(&c, &flat);

    // Small tiles spend much of a step on its barriers.
    TensorPlan doubled = *plan;
    bool is_small = best->plan.operands[SIDE_ROWS].box == GROUP_ROWS &&
                    best->plan.operands[SIDE_COLUMNS].box <= GROUP_ROWS;
    if (is_small && fill_boxes(&doubled, SIDE_DEPTH, 2 * plan->format->line_elements))
        consider_tiles(&c, &doubled);
}
