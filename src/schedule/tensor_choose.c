// Picks what a schedule leaves open in a tensor-core design: the boxes, how each operand is fed
// and the FIFOs. It tries each power-of-two tile under a small model of the time.

#include "schedule/tensor_choose.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/tensor_operand.h"

enum {
    MAX_CONSUMERS = 4,
    MAX_COLUMNS = 256,    // of one matrix instruction
    SPARE_REGISTERS = 36, // that a consumer needs beside its part of the tile
    MAX_FIFO_DEPTH = 8,   // that is chosen; more hides no more latency
    SECTOR_ELEMENTS = 8,  // a shorter run of elements wastes memory bandwidth
};

// Packed operands may take this much beyond the size of the part's own tensors.
static const double SPARE_WORKSPACE_BYTES = 60e6;

// The model, in cycles of one H100 multiprocessor.
static const double LOAD_CYCLES_PER_LINE = 2.8;
static const double COMPUTE_CYCLES_PER_LINE = 10;
static const double TILE_CYCLES = 1200;
static const double STORE_CYCLES_PER_CELL = 0.1;
static const double PACK_CYCLES_PER_BYTE = 1.3e-3;

int tensor_box(const TensorPlan *plan, Side side)
{
    int64_t product = 1;
    tensor_each_loop (loop, plan)
        if (loop->side == side && product < 1 << 15)
            product *= loop->box < 1 << 15 ? loop->box : 1 << 15;
    return (int)product;
}

int tensor_step_lines(const TensorPlan *plan)
{
    return (tensor_box(plan, SIDE_DEPTH) - 1) / plan->format->line_elements + 1;
}

int tensor_consumers(const TensorPlan *plan)
{
    return tensor_box(plan, SIDE_ROWS) / GROUP_ROWS;
}

RegisterShares tensor_registers(const TensorPlan *plan)
{
    enum { PER_GROUP_THREAD = 65536 / GROUP_THREADS, MOST = 248, STEP = 8 };
    int consumers = tensor_consumers(plan);
    if (consumers == 1)
        return (RegisterShares){MOST, MOST, MOST};

    int at_launch = PER_GROUP_THREAD / (consumers + 1) / STEP * STEP;
    bool computes =
        plan->operands[0].feed == FEED_COMPUTED || plan->operands[1].feed == FEED_COMPUTED;
    int producer = computes ? at_launch : 24;
    int consumer = (at_launch * (consumers + 1) - producer) / consumers / STEP * STEP;
    return (RegisterShares){at_launch, producer, consumer};
}

static double size_of(const Expr *extent, const Setting *setting)
{
    Value value;
    return expr_evaluate(extent, &setting->sizes, &value) ? fmax((double)value.i, 0) : INFINITY;
}

static double count_tiles(const TensorPlan *plan, Side side)
{
    double tiles = 1;
    tensor_each_loop (loop, plan)
        if (loop->side == side)
            tiles *= ceil((double)loop->size / loop->box);
    return tiles;
}

static double count_all_tiles(const TensorPlan *plan)
{
    return count_tiles(plan, SIDE_BATCH) * count_tiles(plan, SIDE_ROWS) *
           count_tiles(plan, SIDE_COLUMNS);
}

// Boxes

typedef struct {
    TiledLoop *loops[MAX_CONTRACTION_LOOPS]; // innermost first
    int count;
    int boxes[MAX_CONTRACTION_LOOPS];
    double least_cost;
} BoxSearch;

// Shares out `left` among the loops from `at` on. Inner loops are offered the most first, and so
// win ties.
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
    for (int box = boxed_left ? left : 1; box >= 1; box /= 2) {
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

// Feeds

typedef struct {
    Job *job;
    const Wishes *wishes;
    const Setting *setting;
    double workspace_bytes; // that packing may take
    Packing packings[2];    // under the depth boxes that are being tried
    TensorPlan best;
    double least_cycles;
    Obstacle obstacle;
} Chooser;

static double count_elements(const Tensor *tensor, const Setting *setting)
{
    double elements = 1;
    for (int d = 0; d < tensor->rank; d++)
        elements *= size_of(tensor->shape[d], setting);
    return elements;
}

static double count_rows(const Packing *packing, const Setting *setting)
{
    double rows = 1;
    list_each (axis, &packing->axes)
        rows *= size_of(axis->extent, setting);
    return rows;
}

static double count_scales(const Packing *packing, const Setting *setting)
{
    double scales = 1;
    list_each (axis, &packing->axes)
        scales *= axis->meets_depth ? 1 : size_of(axis->extent, setting);
    return scales;
}

static double count_lines(const TensorPlan *plan, const Packing *packing, const Setting *setting)
{
    double lines = count_rows(packing, setting) * tensor_step_lines(plan);
    for (int i = 0; i < plan->loop_count; i++)
        if (packing->boxes[i])
            lines *= ceil((double)plan->loops[i].size / packing->boxes[i]);
    return lines;
}

// Whether packing would store the same elements over and over, as an im2col matrix does.
static bool repeats_elements(const TensorPlan *plan, const Packing *packing, const Setting *setting)
{
    const Expr *access = operand_main_access(packing->value);
    double elements = count_rows(packing, setting);
    for (int i = 0; i < plan->loop_count; i++)
        elements *= packing->boxes[i] ? (double)plan->loops[i].size : 1;
    list_each (axis, &packing->axes)
        if (axis->meets_depth && !axis->is_window)
            return elements > count_elements(access->tensor, setting);
    return false;
}

// Returns the bytes of the packed operands.
static double choose_feeds(const Chooser *c, TensorPlan *plan)
{
    double bytes[2] = {0};
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        Operand *operand = &plan->operands[side];
        operand->packing = c->packings[side];
        bool is_open = !c->wishes->has_stream[side];
        if (!c->wishes->has_dram[side] &&
            operand_find_direct(plan, side, c->setting, &operand->direct))
            operand->feed = FEED_DIRECT;
        else if (is_open ? !repeats_elements(plan, &operand->packing, c->setting)
                         : c->wishes->has_dram[side])
            operand->feed = FEED_PACKED;
        else
            operand->feed = FEED_COMPUTED;
        if (operand->feed == FEED_PACKED)
            bytes[side] = count_lines(plan, &operand->packing, c->setting) * LINE_BYTES;
    }

    // The split's guard keeps 16 bytes for each scale, and 4 for each row of each tile.
    double records = 0;
    if (plan->format->is_split)
        records = 16 * (count_scales(&c->packings[0], c->setting) +
                        count_scales(&c->packings[1], c->setting)) +
                  4.0 * plan->operands[SIDE_ROWS].box * count_all_tiles(plan);
    Side larger = bytes[SIDE_ROWS] > bytes[SIDE_COLUMNS] ? SIDE_ROWS : SIDE_COLUMNS;
    for (int i = 0; i < 2 && bytes[0] + bytes[1] + records > c->workspace_bytes; i++) {
        Side side = i ? side_opposite(larger) : larger;
        if (bytes[side] > 0 && !c->wishes->has_stream[side]) {
            plan->operands[side].feed = FEED_COMPUTED;
            bytes[side] = 0;
        }
    }
    return bytes[0] + bytes[1];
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
    int columns = tensor_box(plan, SIDE_COLUMNS);
    int needed = columns / 2 * plan->format->cell_registers;
    int available = tensor_registers(plan).consumer - SPARE_REGISTERS;
    if (needed <= available && (!plan->format->is_split || columns <= MAX_SPLIT_COLUMNS))
        return (Obstacle){0};
    return (Obstacle){
        job_format(job, "a tile of %d x %d takes %d registers in each thread, which is too many",
                   tensor_box(plan, SIDE_ROWS), columns, needed),
        true};
}

// Gives the open FIFOs the depth that fills shared memory.
static Obstacle fit_fifos(Job *job, TensorPlan *plan, const Target *target)
{
    // Room to align the streams, and for each warp's copy of the columns' scales.
    int64_t taken = 1024, open_step = 0;
    if (plan->format->is_split)
        taken += 4 * 8 * tensor_consumers(plan) * (int64_t)MAX_SPLIT_COLUMNS;
    for (Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        int64_t step = (int64_t)operand->box * tensor_step_lines(plan) * LINE_BYTES + 16;
        taken += step * operand->fifo_depth;
        open_step += operand->fifo_depth ? 0 : step;
    }
    int64_t depth = open_step ? (target->shared_bytes - taken) / open_step : 0;
    depth = depth < 1 ? 1 : depth > MAX_FIFO_DEPTH ? MAX_FIFO_DEPTH : depth;
    for (Operand *operand = plan->operands; operand < plan->operands + 2; operand++)
        operand->fifo_depth = operand->fifo_depth ? operand->fifo_depth : (int)depth;

    taken += depth * open_step;
    if (taken <= target->shared_bytes)
        return (Obstacle){0};
    return (Obstacle){job_format(job,
                                 "the streams take %lld bytes of shared memory, and a block has %d",
                                 (long long)taken, target->shared_bytes),
                      true};
}

// Rows of tiles, lines, and the elements that share a scale are counted in 31 bits.
static Obstacle check_counts(const Chooser *c, const TensorPlan *plan)
{
    double most = fmax(count_tiles(plan, SIDE_DEPTH) * tensor_box(plan, SIDE_DEPTH),
                       count_all_tiles(plan) * plan->operands[SIDE_ROWS].box);
    for (const Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        if (operand->feed == FEED_DIRECT)
            continue;
        double lines = count_lines(plan, &operand->packing, c->setting);
        most = fmax(most, fmax(lines, lines * plan->format->line_elements /
                                          count_scales(&operand->packing, c->setting)));
    }
    tensor_each_loop (loop, plan)
        most = fmax(most, (double)loop->size);
    return (Obstacle){most < 0x7f000000 ? NULL : "its sizes pass what the copy engine can address",
                      false};
}

// The search

static double model_cycles(const TensorPlan *plan, double packed_bytes, const Target *target)
{
    double cells = plan->operands[0].box * plan->operands[1].box, load = 0, compute = 0;
    for (const Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        load += operand->box * LOAD_CYCLES_PER_LINE;
        compute += operand->feed == FEED_COMPUTED ? operand->box * COMPUTE_CYCLES_PER_LINE : 0;
    }
    double line = fmax(cells / plan->format->cells_per_cycle, fmax(load, compute));
    // A lone consumer has nobody to fill its pauses.
    line *= tensor_consumers(plan) == 1 ? 1.1 : 1;
    double tile = count_tiles(plan, SIDE_DEPTH) * tensor_step_lines(plan) * line + TILE_CYCLES +
                  cells * STORE_CYCLES_PER_CELL;
    return ceil(count_all_tiles(plan) / target->processors) * tile +
           packed_bytes * PACK_CYCLES_PER_BYTE;
}

static void consider(Chooser *c, TensorPlan plan)
{
    const Target *target = c->setting->target;
    if ((c->obstacle = check_shape(c->job, &plan)).reason)
        return;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        plan.operands[side].box = tensor_box(&plan, side);
    double packed_bytes = choose_feeds(c, &plan);
    if ((c->obstacle = check_registers(c->job, &plan)).reason ||
        (c->obstacle = fit_fifos(c->job, &plan, target)).reason ||
        (c->obstacle = check_counts(c, &plan)).reason)
        return;

    double cycles = model_cycles(&plan, packed_bytes, target);
    if (cycles < c->least_cycles) {
        c->least_cycles = cycles;
        c->best = plan;
    }
}

static void consider_tiles(Chooser *c, const TensorPlan *plan)
{
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++)
        c->packings[side] = operand_packing(c->job, plan, side, c->setting, false);

    for (int rows = 2 * GROUP_ROWS; rows >= GROUP_ROWS; rows /= 2) {
        TensorPlan with_rows = *plan;
        bool has_open_rows = fill_boxes(&with_rows, SIDE_ROWS, rows);
        for (int columns = MAX_COLUMNS; columns >= 16; columns /= 2) {
            TensorPlan with_both = with_rows;
            bool has_open_columns = fill_boxes(&with_both, SIDE_COLUMNS, columns);
            consider(c, with_both);
            if (!has_open_columns)
                break;
        }
        if (!has_open_rows)
            break;
    }
}

typedef struct {
    Job *job;
    const Setting *setting;
    Map seen;
    double bytes;
} Footprint;

static bool add_tensor(const Expr *node, void *data)
{
    Footprint *f = data;
    if (node->kind == EXPR_ACCESS && !map_get(&f->seen, node->tensor)) {
        map_put(f->job, &f->seen, node->tensor, node);
        f->bytes += count_elements(node->tensor, f->setting) * type_bytes(node->tensor->type);
    }
    return true;
}

static double operand_and_result_bytes(Job *job, const Contraction *contraction,
                                       const Setting *setting)
{
    Footprint footprint = {.job = job, .setting = setting};
    for (int i = 0; i < 2; i++)
        expr_walk(contraction->operands[i], add_tensor, &footprint);
    list_each (stmt, &contraction->epilogue)
        if ((*stmt)->kind == STMT_EQUATION)
            add_tensor((*stmt)->target, &footprint);
    return footprint.bytes;
}

Obstacle tensor_choose(Job *job, TensorPlan *plan, const Wishes *wishes, const Setting *setting)
{
    Chooser c = {.job = job, .wishes = wishes, .setting = setting, .least_cycles = INFINITY};
    c.workspace_bytes =
        operand_and_result_bytes(job, plan->contraction, setting) + SPARE_WORKSPACE_BYTES;

    TensorPlan windowed = *plan, flat = *plan;
    bool has_open_depth = fill_boxes(&flat, SIDE_DEPTH, plan->format->line_elements);
    if (has_open_depth)
        keep_windows(job, &windowed, setting);
    if (fill_boxes(&windowed, SIDE_DEPTH, plan->format->line_elements) &&
        memcmp(windowed.loops, flat.loops, sizeof flat.loops) != 0)
        consider_tiles(&c, &windowed);
    consider_tiles(&c, &flat);

    if (c.least_cycles == INFINITY)
        return c.obstacle;
    *plan = c.best;
    return (Obstacle){0};
}
