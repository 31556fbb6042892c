// Chooses where a kernel is cut.
//
// A block that can be reached from two barriers would be compiled into both their regions, and n
// conditional barriers would cost n^2. So it is cut there too, wherever all work-items are known to
// arrive together, or must each keep track of their place in any case.
//
// A very long kernel is also cut every so often, since LLVM's time grows faster than a function.

#include "clc/cpu/cut.h"

#include "clc/cpu/sweep.h"

enum { MANY_BLOCKS = 400, REGION_BLOCKS = 100, SMALL_FRAME_BYTES = 1024 };

static Values barriers_of(const Item *item)
{
    Values barriers = {0};
    each_instruction (instruction, item->function)
        if (is_call_to(instruction, BARRIER))
            list_push(item->code->job, &barriers, instruction);
    return barriers;
}

static bool others_have_returned(const Blocks *waiting)
{
    return waiting->count == 1 && block_only_returns(waiting->items[0]);
}

static bool can_cut(const Cuts *cuts, const Block *block)
{
    const Blocks *waiting = &cuts->shapes->turns[block->index].waiting;
    return !waiting->count || cuts->may_scatter ||
           (cuts->may_part && others_have_returned(waiting));
}

// Adds the blocks where regions would meet.
static void find_meetings(Job *job, const Cuts *cuts, Blocks *meetings)
{
    int count = cuts->flow->blocks.count;
    bool *holds_barrier = job_array(job, bool, count);
    list_each (it, &cuts->flow->blocks)
        for (Block *loop = (*it)->loop; loop && cuts->follows_barrier[(*it)->index];
             loop = loop->outer)
            holds_barrier[loop->index] = true;

    const Block **start = job_array(job, const Block *, count); // of its region; NULL for several
    list_each (it, &cuts->flow->blocks) {
        Block *block = *it;
        if (!block->index || cuts->follows_barrier[block->index]) {
            start[block->index] = block;
            continue;
        }
        const Block *own = start[block->predecessors.items[0]->index];
        list_each (before, &block->predecessors)
            if (*before != block->latch && start[(*before)->index] != own)
                own = NULL;
        // What follows such a loop is kept out of its last region, which then stays simple.
        const Block *left = block->predecessors.items[0]->loop;
        if (holds_barrier[block->index] ||
            (left && holds_barrier[left->index] && !loop_holds(left, block)))
            own = NULL;
        if (!own && can_cut(cuts, block) && !block_only_returns(block)) {
            own = block;
            list_push(job, meetings, block);
        }
        start[block->index] = own;
    }
}

static void mark_cuts(const Item *item, Cuts *cuts, const Values *blocks)
{
    Job *job = item->code->job;
    cuts->flow = flow_of(item->code->job, item->function);
    cuts->follows_barrier = job_array(job, bool, cuts->flow->blocks.count);
    list_each (it, blocks)
        cuts->follows_barrier[flow_block(cuts->flow, LLVMValueAsBasicBlock(*it))->index] = true;
}

// A further barrier costs a frame for every work-item, and could come while one holds a lock.
// Rows of unknown length would leave the frames unbounded.
static void add_barriers(Item *item)
{
    const Code *code = item->code;
    if (LLVMCountBasicBlocks(item->function) < MANY_BLOCKS ||
        item->frame_bytes > SMALL_FRAME_BYTES || (!item->extent[0] && !item->is_flat))
        return;
    const Flow *flow = flow_of(code->job, item->function);
    list_each (it, &flow->blocks)
        if (may_wait(*it, true))
            return;
    const Shapes *shapes = shapes_of(code, flow, (Tile){item->lanes, .kind = ROWS_WHOLE_GROUP});
    int last = 0;
    list_each (it, &flow->blocks) {
        const Block *block = *it, *loop = block->loop;
        const Blocks *waiting = &shapes->turns[block->index].waiting;
        if (block->index - last < REGION_BLOCKS || !block->rejoins ||
            (loop && loop->latch->index - loop->index < MANY_BLOCKS) ||
            (waiting->count && !others_have_returned(waiting)))
            continue;
        place_before(code, first_after_phis(block->llvm));
        build_named_call(code->builder, BARRIER, code->nothing, NULL, 0);
        last = block->index;
        item->is_long = true;
    }
}

Cuts cuts_of(Item *item)
{
    add_barriers(item);
    const Code *code = item->code;
    Values barriers = barriers_of(item), starts = {0};
    list_each (it, &barriers)
        split_before(code->builder, *it);
    list_each (it, &barriers) {
        // Work-items need not wait at a barrier that nothing follows.
        if (opcode_of(LLVMGetNextInstruction(*it)) != LLVMRet)
            list_push(code->job, &starts, LLVMBasicBlockAsValue(LLVMGetInstructionParent(*it)));
        LLVMInstructionEraseFromParent(*it);
    }

    Cuts cuts = {0};
    mark_cuts(item, &cuts, &starts);
    if (!starts.count)
        return cuts;
    Tile group = {.lanes = item->lanes, .kind = ROWS_WHOLE_GROUP};
    cuts.shapes = shapes_of(code, cuts.flow, group);
    for (int i = 0; i < cuts.flow->blocks.count; i++) {
        const Blocks *waiting = &cuts.shapes->turns[i].waiting;
        if (cuts.follows_barrier[i] && waiting->count) {
            cuts.may_part = true;
            cuts.may_scatter |= !others_have_returned(waiting);
        }
    }

    Blocks meetings = {0};
    find_meetings(code->job, &cuts, &meetings);
    list_each (it, &meetings) {
        split_before(code->builder, first_after_phis((*it)->llvm));
        list_push(code->job, &starts, LLVMBasicBlockAsValue((*it)->llvm));
    }
    mark_cuts(item, &cuts, &starts);
    return cuts;
}
