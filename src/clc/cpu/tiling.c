// Chooses the tile that a region runs in.
//
// One vector gives a processor one chain of dependent operations, and it could work on several. So
// a region that loops or computes at length gets several rows, as many as its registers allow. Rows
// along y also share what depends on x alone, such as a matrix product's second operand.

#include "clc/cpu/sweep.h"

enum {
    MOST_WAITING_BLOCKS = 256,
    // Bounds the time to compile, in instructions over all rows.
    LARGEST_TILE = 1600,
    // The processor overlaps neighbouring vectors by itself, unless each has more work than this.
    SHORT_WORK = 48,
    MOST_USEFUL_ROWS = 4,
};

// What a region does for one vector.
typedef struct {
    int instructions, wide_operations;
    int carried_registers; // the most that any loop carries from one iteration to the next
    bool has_wide_loop;
    // In its deepest loops, the accesses that go one lane at a time, and the other operations.
    int slow_accesses, inner_operations;
} Work;

static bool is_slow_access(const Shapes *shapes, LLVMValueRef instruction)
{
    LLVMOpcode opcode = opcode_of(instruction);
    if (opcode == LLVMLoad || opcode == LLVMStore)
        return shape_of(shapes, LLVMGetOperand(instruction, address_operand(instruction))).kind ==
               SHAPE_VARYING;
    return opcode == LLVMAtomicRMW || opcode == LLVMAtomicCmpXchg;
}

static Work work_of(const Shapes *shapes)
{
    const Code *code = shapes->code;
    Work work = {0};
    int deepest = 0;
    list_each (it, &shapes->flow->blocks)
        deepest = (*it)->depth > deepest ? (*it)->depth : deepest;
    list_each (it, &shapes->flow->blocks) {
        int64_t carried_bytes = 0;
        each_in_block (instruction, (*it)->llvm) {
            work.instructions++;
            work.slow_accesses += (*it)->depth == deepest && is_slow_access(shapes, instruction);
            if (shape_of(shapes, instruction).kind <= SHAPE_LINEAR)
                continue;
            work.wide_operations++;
            work.inner_operations += (*it)->depth == deepest;
            work.has_wide_loop |= (*it)->loop != NULL;
            if ((*it)->latch && LLVMIsAPHINode(instruction))
                carried_bytes += shapes->tile.lanes * stored_bytes(code, LLVMTypeOf(instruction));
        }
        int carried = (int)((carried_bytes + code->simd.bytes - 1) / code->simd.bytes);
        work.carried_registers =
            carried > work.carried_registers ? carried : work.carried_registers;
    }
    return work;
}

static int wanted_rows(const Item *item, const Shapes *row)
{
    Work work = work_of(row);
    if (item->has_sub_groups || (!work.has_wide_loop && work.wide_operations <= SHORT_WORK) ||
        work.slow_accesses * 16 > work.inner_operations)
        return 1;
    int rows = MOST_USEFUL_ROWS;
    while (rows > 1 && (rows * work.instructions > LARGEST_TILE ||
                        rows * work.carried_registers > item->code->simd.registers * 3 / 4 ||
                        (!item->has_barriers && rows * item->lanes * item->frame_bytes > 32 << 10)))
        rows /= 2;
    return rows;
}

static Tile choose_tile(const Item *item, int rows)
{
    uint32_t vectors = (item->extent[0] + item->lanes - 1) / item->lanes;
    for (; rows > 1 && item->extent[0]; rows /= 2) {
        if (item->extent[1] % rows == 0)
            return (Tile){item->lanes, rows, ROWS_ALONG_Y, .expects_agreement = true};
        if (vectors % rows == 0)
            return (Tile){item->lanes, rows, ROWS_ALONG_X, .expects_agreement = true};
    }
    return (Tile){item->lanes, 1, ROWS_ONE, !item->code->simd.has_mask_registers};
}

// Lanes that ran in step would wait for ever for a lock that one of them holds, and would undo each
// other's attempts to compare and exchange.
static bool may_spin(const Flow *flow)
{
    list_each (block, &flow->blocks) {
        if (!(*block)->loop)
            continue;
        each_in_block (it, (*block)->llvm)
            if (opcode_of(it) == LLVMAtomicCmpXchg ||
                (opcode_of(it) == LLVMAtomicRMW && LLVMGetFirstUse(it) &&
                 LLVMGetAtomicRMWBinOp(it) == LLVMAtomicRMWBinOpXchg))
                return true;
    }
    return false;
}

Tiling tiling_of(const Item *item, const Region *region)
{
    const Code *code = item->code;
    if (item->lanes == 1 || region->runs_once)
        return (Tiling){0};
    const Flow *flow = flow_of(code, region->function);
    if (!item->has_sub_groups && may_spin(flow)) {
        item_remark(item, "a loop may be waiting for another work-item's atomic operation");
        return (Tiling){0};
    }
    Tile one_row = {item->lanes, 1, ROWS_ONE, false};
    const Shapes *row = shapes_of(code, flow, one_row);
    if (!item->has_sub_groups && row->most_waiting > MOST_WAITING_BLOCKS) {
        item_remark(item, "work-items can be in too many places at once");
        return (Tiling){0};
    }
    if (narrow_addresses(row)) {
        run_passes(code, region->function, "dce");
        row = shapes_of(code, flow, one_row);
    }
    Tile tile = choose_tile(item, wanted_rows(item, row));
    if (!tile.expects_agreement)
        return (Tiling){.tile = row};
    const Shapes *whole = shapes_of(code, flow, tile);
    return (Tiling){whole, whole->wager_count ? row : NULL};
}
