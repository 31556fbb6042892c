// What follows from a tensor-core design's boxes and feeds: its shape, and its registers.

#include "schedule/tensor_plan.h"

enum {
    REGISTERS_PER_GROUP_THREAD = 65536 / GROUP_THREADS,
    MOST_REGISTERS = 248,
    REGISTER_GRAIN = 8,
    SPARE_REGISTERS = 36,       // that a consumer needs beside its part of the tile
    INSTRUCTION_REGISTERS = 32, // the same, in a warpgroup's instruction
    // The least that a producer needs.
    ENGINE_REGISTERS = 24,
    GATHER_REGISTERS = 40,
    COMPUTE_REGISTERS = 96,
};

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
    return (tensor_box(plan, SIDE_ROWS) - 1) / GROUP_ROWS + 1;
}

static int producer_need(const TensorPlan *plan)
{
    int need = ENGINE_REGISTERS;
    for (const Operand *operand = plan->operands; operand < plan->operands + 2; operand++) {
        if (operand->feed == FEED_COMPUTED)
            return COMPUTE_REGISTERS;
        if (operand->feed == FEED_GATHERED)
            need = operand->gather.piece_bytes < CHUNK_BYTES
                       ? COMPUTE_REGISTERS
                       : need + GATHER_REGISTERS - ENGINE_REGISTERS;
    }
    return need;
}

// Without warpgroups' instructions the split's products are added up as they come, a few groups
// of columns being in flight.
static int consumer_need(const TensorPlan *plan)
{
    int sets =
        plan->format->cell_registers - (plan->format->is_split && !tensor_uses_warpgroups(plan));
    return plan->operands[SIDE_COLUMNS].box / 2 * sets + SPARE_REGISTERS;
}

RegisterShares tensor_registers(const TensorPlan *plan)
{
    int consumers = tensor_consumers(plan), needed = consumer_need(plan);
    int even = REGISTERS_PER_GROUP_THREAD / plan->residents / (consumers + 1) / REGISTER_GRAIN *
               REGISTER_GRAIN;
    even = even < MOST_REGISTERS ? even : MOST_REGISTERS;
    int producer = producer_need(plan) < even ? producer_need(plan) : even;
    bool is_ample = producer > ENGINE_REGISTERS && needed + SPARE_REGISTERS <= even;
    if (even == MOST_REGISTERS || !plan->target->has_tensor_pipeline || is_ample)
        return (RegisterShares){even, even, even, needed};
    int consumer =
        (even * (consumers + 1) - producer) / consumers / REGISTER_GRAIN * REGISTER_GRAIN;
    return (RegisterShares){even, even * (consumers + 1) - consumer * consumers, consumer, needed};
}

bool tensor_has_registers(const TensorPlan *plan)
{
    RegisterShares shares = tensor_registers(plan);
    // The assembler fits any one instruction in the registers that a thread starts with.
    if (tensor_uses_warpgroups(plan) &&
        plan->operands[SIDE_COLUMNS].box / 2 + INSTRUCTION_REGISTERS > shares.at_launch)
        return false;
    if (plan->residents == 1)
        return shares.needed <= shares.consumer;
    int ahead = plan->target->has_tensor_pipeline ? 0 : AHEAD_REGISTERS;
    return shares.needed + ahead <= shares.consumer && producer_need(plan) <= shares.producer;
}

// A warp's copies are merged only where they are neighbours in both memories. Consumers that load
// single elements can take any order.
int tensor_run_elements(const TensorPlan *plan, Side side)
{
    const Operand *operand = &plan->operands[side];
    int line = plan->format->line_elements;
    if (tensor_is_transposed(plan, side))
        return 1;
    bool takes_any = tensor_is_raw(plan, side) || plan->format->operand == SCALAR_F64;
    if (operand->feed != FEED_GATHERED || operand->gather.is_along_depth || !takes_any)
        return line;
    int square_rows = LINE_BYTES / operand->gather.piece_bytes;
    return operand->box % square_rows ? line : line / square_rows;
}
