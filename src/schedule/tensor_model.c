// Estimates what a tensor-core design costs. The figures are fitted to sweeps on an H100.

#include "schedule/tensor_model.h"

#include <math.h>

#include "lang/expr.h"
#include "schedule/mapping.h"

static const double SPARE_WORKSPACE_BYTES = 60e6;

// For one line of one row: through the L2 cache, in the producer, and as a share of the power
// limit.
static const double L2_CYCLES = 2.6, CYCLES_PER_PIECE = 0.3, COMPUTE_CYCLES = 40,
                    POWER_CYCLES = 0.75;
// For which a consumer waits on its own instructions.
static const double STEP_LATENCY = 120, LINE_LATENCY = 80, SPLIT_LATENCY = 160;
static const double RAW_LATENCY = 300, RAW_LATENCY_PER_CONSUMER = 70, RAW_ISSUE_CYCLES = 250;
static const double COMPUTE_LATENCY = 2400, MEMORY_LATENCY = 2000;
// Warps that load their own operands are slower, and more so without registers to load them ahead.
static const double WARP_MMA_SLOWDOWN = 1.8, CRAMPED_SLOWDOWN = 1.4;
// Copies that cannot be merged each make a request of the L2 cache.
static const double SCATTERED_SLOWDOWN = 4;

static const double TILE_CYCLES = 1500, SPLIT_TILE_CYCLES = 2200, STORE_CYCLES_PER_CELL = 0.15;
static const double LAUNCH_CYCLES = 3000, CYCLES_PER_STRETCH = 50;
static const double DRAM_BYTES_PER_CYCLE = 1500;

static double size_of(const Expr *extent, const Setting *setting)
{
    Value value;
    return expr_evaluate(extent, &setting->sizes, &value) ? fmax((double)value.i, 0) : INFINITY;
}

static double count_elements(const Tensor *tensor, const Setting *setting)
{
    double elements = 1;
    for (int d = 0; d < tensor->rank; d++)
        elements *= size_of(tensor->shape[d], setting);
    return elements;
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

Extent model_extent(Job *job, const TensorPlan *plan, Side side, const Setting *setting)
{
    const Operand *operand = &plan->operands[side];
    Footprint footprint = {.job = job, .setting = setting};
    expr_walk(operand->value, add_tensor, &footprint);
    Extent extent = {.tensor_bytes = footprint.bytes, .scales = 1};

    double rows = 1;
    bool shares_subscript = false;
    list_each (axis, &operand->packing.axes) {
        double size = size_of(axis->extent, setting);
        rows *= size;
        extent.scales *= axis->meets_depth ? 1 : size;
        shares_subscript |= axis->meets_depth && !axis->is_window;
    }
    double elements = rows;
    extent.lines = rows * tensor_step_lines(plan);
    for (int i = 0; i < plan->loop_count; i++)
        if (operand->packing.boxes[i]) {
            elements *= (double)plan->loops[i].size;
            extent.lines *= ceil((double)plan->loops[i].size / operand->packing.boxes[i]);
        }
    extent.repeats = shares_subscript && elements > count_elements(operand->tensor, setting);
    return extent;
}

double model_boxes(const TensorPlan *plan, Side side)
{
    double boxes = 1;
    tensor_each_loop (loop, plan)
        if (loop->side == side)
            boxes *= ceil((double)loop->size / loop->box);
    return boxes;
}

double model_tiles(const TensorPlan *plan)
{
    return model_boxes(plan, SIDE_BATCH) * model_boxes(plan, SIDE_ROWS) *
           model_boxes(plan, SIDE_COLUMNS);
}

static double count_stretches(const TensorPlan *plan)
{
    double room = floor(plan->target->processors * plan->residents / fmax(model_tiles(plan), 1));
    return plan->shares_depth ? fmax(fmin(room, model_boxes(plan, SIDE_DEPTH)), 1) : 1;
}

static double count_cells(const TensorPlan *plan)
{
    return plan->operands[SIDE_ROWS].box * plan->operands[SIDE_COLUMNS].box;
}

static double partial_sum_bytes(const TensorPlan *plan)
{
    double cells = model_tiles(plan) * count_stretches(plan) * count_cells(plan);
    return plan->shares_depth ? cells * scalars[plan->format->accumulator].bytes : 0;
}

// Cycles for which a block keeps some unit of its processor busy, and those that it takes alone.
typedef struct {
    double busy, alone;
} Cycles;

static Cycles consumer_cycles(const TensorPlan *plan)
{
    int consumers = tensor_consumers(plan);
    double cores = 0.95 * count_cells(plan) / plan->format->cells_per_cycle;
    if (!tensor_uses_warpgroups(plan) && plan->format->operand != SCALAR_F64)
        cores *= WARP_MMA_SLOWDOWN;
    RegisterShares registers = tensor_registers(plan);
    if (!plan->target->has_tensor_pipeline &&
        registers.needed + AHEAD_REGISTERS > registers.consumer)
        cores *= CRAMPED_SLOWDOWN;
    double power =
        POWER_CYCLES * (plan->operands[SIDE_ROWS].box + plan->operands[SIDE_COLUMNS].box);
    if (tensor_is_raw(plan, SIDE_ROWS))
        return (Cycles){cores + RAW_ISSUE_CYCLES * consumers,
                        1.05 * cores + RAW_LATENCY + RAW_LATENCY_PER_CONSUMER * consumers};

    // A lone consumer has nobody to fill its pauses.
    double latency = plan->format->is_split ? SPLIT_LATENCY : LINE_LATENCY;
    return (Cycles){cores + power, fmax(cores * (consumers == 1 ? 1.1 : 1) + power,
                                        latency + STEP_LATENCY / tensor_step_lines(plan))};
}

// The slowest of the consumers, the L2 cache and the producer sets the pace.
static Cycles line_cycles(const TensorPlan *plan)
{
    Cycles line = consumer_cycles(plan);
    double cache = 0, copies = 0, computing = 0;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        const Operand *operand = &plan->operands[side];
        bool is_scattered = operand->feed == FEED_GATHERED && !operand->gather.is_along_depth &&
                            tensor_run_elements(plan, side) == plan->format->line_elements;
        cache += operand->box * L2_CYCLES * (is_scattered ? SCATTERED_SLOWDOWN : 1);
        if (operand->feed == FEED_GATHERED)
            copies += operand->box * CYCLES_PER_PIECE * LINE_BYTES / operand->gather.piece_bytes;
        if (operand->feed == FEED_COMPUTED)
            computing += fmax(operand->box * COMPUTE_CYCLES, COMPUTE_LATENCY);
        line.alone =
            fmax(line.alone, MEMORY_LATENCY / operand->fifo_depth / tensor_step_lines(plan));
    }
    line.busy = fmax(line.busy + copies, cache);
    line.alone = fmax(line.alone, fmax(cache, copies + computing));
    if (plan->operands[SIDE_ROWS].fifo_depth < 3 || plan->operands[SIDE_COLUMNS].fifo_depth < 3)
        line.alone *= 1.5;
    return line;
}

// Only whole runs of 32 columns are traded or staged.
static double store_cycles(const TensorPlan *plan)
{
    int left = plan->stores == STORES_PAIRED ? 0 : plan->operands[SIDE_COLUMNS].box % 32;
    return (count_cells(plan) +
            (plan->stores == STORES_STAGED ? 40.0 : 5.0) * left * plan->operands[SIDE_ROWS].box) *
           STORE_CYCLES_PER_CELL;
}

// Blocks on one processor fill most of one another's pauses.
static double product_cycles(const TensorPlan *plan)
{
    double stretches = count_stretches(plan), stores = store_cycles(plan);
    double lines = ceil(model_boxes(plan, SIDE_DEPTH) / stretches) * tensor_step_lines(plan);
    Cycles line = line_cycles(plan);
    double turns = ceil(model_tiles(plan) * stretches / plan->target->processors);
    double alone =
        lines * line.alone + stores + (plan->format->is_split ? SPLIT_TILE_CYCLES : TILE_CYCLES);
    double latency = ceil(turns / plan->residents) * alone;
    double work = turns * (lines * line.busy + stores * (plan->format->is_split ? 0.5 : 1));
    return fmin(fmax(latency, work) + 0.35 * fmin(latency, work), turns * alone);
}

double model_cycles(const TensorPlan *plan, const Extent extents[2])
{
    double ahead_bytes = 0, product_bytes = 0;
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        bool is_packed = plan->operands[side].feed == FEED_PACKED;
        double packed_bytes = is_packed ? extents[side].lines * LINE_BYTES : 0;
        if (is_packed || tensor_is_split(plan, side))
            ahead_bytes += extents[side].tensor_bytes + packed_bytes;
        product_bytes += is_packed ? packed_bytes : extents[side].tensor_bytes;
    }

    double product = product_cycles(plan);
    // Its loads wait on the scales, and a block has few in flight.
    if (tensor_is_split(plan, SIDE_COLUMNS) && plan->operands[SIDE_COLUMNS].feed == FEED_COMPUTED)
        product *= 2;
    int other_launches = (ahead_bytes > 0) + plan->shares_depth;
    return fmax(product, product_bytes / DRAM_BYTES_PER_CYCLE) + 0.01 * product +
           other_launches * LAUNCH_CYCLES + count_stretches(plan) * CYCLES_PER_STRETCH +
           (ahead_bytes + partial_sum_bytes(plan)) / DRAM_BYTES_PER_CYCLE;
}

double tensor_price(Job *job, const void *plan, const Setting *setting)
{
    TensorPlan resized = *(const TensorPlan *)plan;
    for (int i = 0; i < resized.loop_count; i++)
        resized.loops[i].size = (int64_t)size_of(resized.loops[i].extent, setting);
    const Extent extents[] = {model_extent(job, &resized, SIDE_ROWS, setting),
                              model_extent(job, &resized, SIDE_COLUMNS, setting)};
    return model_cycles(&resized, extents) * (model_excess_bytes(&resized, extents) > 0 ? 2 : 1);
}

// The guard keeps 16 bytes for each scale, and 4 for each row of each tile. Past a few megabytes
// the latter are a small share of the result's size, and no design can do without them.
double model_excess_bytes(const TensorPlan *plan, const Extent extents[2])
{
    double bytes = partial_sum_bytes(plan) - SPARE_WORKSPACE_BYTES;
    if (plan->format->is_split)
        bytes += fmin(4.0 * plan->operands[SIDE_ROWS].box * model_tiles(plan),
                      SPARE_WORKSPACE_BYTES / 2);
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
        bytes += plan->operands[side].feed == FEED_PACKED ? extents[side].lines * LINE_BYTES : 0;
        bytes += tensor_is_split(plan, side) ? 16 * extents[side].scales : 0;
        bytes -= extents[side].tensor_bytes;
    }
    return fmax(bytes, 0);
}
