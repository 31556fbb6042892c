// Chooses the tile that a region runs in.
//
// One vector gives a processor one chain of dependent operations, and it could work on several. So
// a region that loops or computes at length gets several rows, as many as its registers allow. Rows
// along y also share what depends on x alone, such as a matrix product's second operand.

#include <sys/param.h>

#include "clc/cpu/chunk.h"
#include "clc/cpu/sweep.h"

enum {
    MOST_WAITING_BLOCKS = 256,
    // Bounds the time to compile, in instructions over all rows.
    LARGEST_TILE = 1600,
    // The processor overlaps neighbouring vectors by itself, unless each has more work than this.
    SHORT_WORK = 48,
    // Each row of a divergent loop needs mask registers, and the slowest lane holds up more.
    MOST_DIVERGENT_ROWS = 4,
    MOST_FRAME_BYTES = 32 << 10, // a tile's private arrays should fit the first-level cache
};

// What one vector does in some blocks.
typedef struct {
    int instructions, wide_operations, gathers;
    int scatters;
    int long_operations;   // that take several registers
    int serial_operations; // done for one lane after another
    bool diverges;         // in a loop
} Work;

static void add_work(Work *work, const Shapes *shapes, const Block *block)
{
    each_in_block (it, block->llvm) {
        LLVMOpcode opcode = opcode_of(it);
        bool is_wide = shape_of(shapes, it).kind > SHAPE_LINEAR;
        work->instructions++;
        work->wide_operations += is_wide;
        work->long_operations += is_wide && opcode != LLVMGetElementPtr &&
                                 stored_bytes(shapes->code, LLVMTypeOf(it)) * shapes->tile.lanes >
                                     shapes->code->simd.bytes;
        work->serial_operations += opcode == LLVMAtomicRMW || opcode == LLVMAtomicCmpXchg;
        if (opcode != LLVMLoad && opcode != LLVMStore)
            continue;
        ShapeKind kind = shape_of(shapes, LLVMGetOperand(it, address_operand(it))).kind;
        work->gathers += kind == SHAPE_VARYING;
        work->scatters += kind == SHAPE_VARYING && opcode == LLVMStore;
        work->instructions += kind == SHAPE_LINEAR ? 0 : shapes->tile.lanes;
    }
    work->diverges |= block->loop && shapes->turns[block->index].diverges;
}

// In the loops at that depth or deeper, without their rare paths.
static Work work_of(const Shapes *shapes, int depth)
{
    Work work = {0};
    list_each (it, &shapes->flow->blocks)
        if ((*it)->depth >= depth && !(*it)->is_rare)
            add_work(&work, shapes, *it);
    return work;
}

static int deepest_loop(const Flow *flow)
{
    int depth = 0;
    list_each (it, &flow->blocks)
        depth = MAX(depth, (*it)->is_rare ? 0 : (*it)->depth);
    return depth;
}

// The most that any loop carries from one iteration to the next.
static int carried_registers(const Shapes *shapes)
{
    int64_t most = 0, register_bytes = shapes->code->simd.bytes;
    list_each (it, &shapes->flow->blocks) {
        int64_t registers = 0;
        each_phi (phi, (*it)->llvm)
            if ((*it)->latch && shape_of(shapes, phi).kind != SHAPE_LINEAR)
                registers +=
                    howmany(shapes->tile.lanes * stored_bytes(shapes->code, LLVMTypeOf(phi)),
                            register_bytes);
        most = MAX(most, registers);
    }
    return (int)most;
}

static int wanted_rows(const Item *item, const Shapes *row)
{
    Work all = work_of(row, 0), looped = work_of(row, 1);
    Work inner = work_of(row, deepest_loop(row->flow));
    // The rows of a transposition write the same cache lines.
    bool may_transpose = all.scatters && item->extent[1] > 1;
    if (item->has_sub_groups || inner.serial_operations ||
        (!looped.wide_operations && all.wide_operations <= SHORT_WORK && !may_transpose))
        return 1;
    int carried = carried_registers(row), registers = item->code->simd.registers;
    bool is_one_short_chain = carried && !looped.diverges && inner.instructions <= SHORT_WORK / 2;
    int rows = is_one_short_chain || (may_transpose && !looped.instructions) ? MAX_ROWS
                                                                             : MOST_DIVERGENT_ROWS;
    if (2 * inner.long_operations > inner.wide_operations)
        rows /= 2;
    while (rows > 1 &&
           (rows * all.instructions > LARGEST_TILE || rows * carried > registers * 3 / 4 ||
            (!item->has_barriers && rows * frame_block_bytes(item) > MOST_FRAME_BYTES)))
        rows /= 2;
    return rows;
}

// As in a sparse matrix's product, where each work-item walks a list of its own length. Idle lanes
// cost as much as the others there, and scalar code reads each list in order.
static bool only_gathers(const Shapes *row)
{
    enum { OPERATIONS_PER_GATHER = 6 };
    int depth = deepest_loop(row->flow), blocks = 0;
    list_each (it, &row->flow->blocks)
        blocks += (*it)->depth == depth && (*it)->loop != *it;
    Work inner = work_of(row, depth);
    return depth && !blocks && inner.diverges && inner.gathers > 1 &&
           inner.wide_operations <= OPERATIONS_PER_GATHER * inner.gathers;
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
    list_each (it, &flow->blocks)
        if (may_wait(*it, false))
            return true;
    return false;
}

static const Shapes *shapes_of_row(const Item *item, const Region *region)
{
    Tile one_row = {item->lanes, 1, ROWS_ONE, false};
    return shapes_of(item->code, flow_of(item->code->job, region->function), one_row);
}

// NULL if there is none.
static const char *reason_for_scalar_code(const Shapes *row)
{
    if (may_spin(row->flow))
        return "a loop may be waiting for another work-item's atomic operation";
    if (row->most_waiting > MOST_WAITING_BLOCKS)
        return "work-items can be in too many places at once";
    if (only_gathers(row))
        return "a loop does little but read scattered memory, which scalar code does faster";
    return NULL;
}

Tiling tiling_of(const Item *item, const Region *region)
{
    static bool (*const rewrites[])(const Shapes *) = {unroll_for_chunks, narrow_addresses,
                                                       merge_chunks};
    if (item->lanes == 1 || region->runs_once)
        return (Tiling){0};
    const Shapes *row = shapes_of_row(item, region);
    const char *reason = item->has_sub_groups ? NULL : reason_for_scalar_code(row);
    if (reason) {
        item_remark(item, reason);
        return (Tiling){0};
    }
    if (item->has_sub_groups && add_yields(item->code, row->flow))
        return (Tiling){row, .yields = true};

    bool ends_early = add_early_end(item, row->flow);
    if (ends_early)
        row = shapes_of_row(item, region);
    for (size_t i = 0; i < COUNT_OF(rewrites); i++)
        if (rewrites[i](row))
            row = shapes_of_row(item, region);
    Tile tile = choose_tile(item, item->is_long ? 1 : wanted_rows(item, row));
    if (!tile.expects_agreement)
        return (Tiling){row, .ends_early = ends_early};
    const Shapes *whole = shapes_of(item->code, row->flow, tile);
    return (Tiling){whole, whole->wager_count ? row : NULL, .ends_early = ends_early};
}
