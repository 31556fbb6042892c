// Dominators, loops, and the order of blocks.

#include "clc/flow.h"

#include <llvm-c/DebugInfo.h>
#include <sys/param.h>

#include "base/diag.h"

Block *flow_block(const Flow *flow, LLVMBasicBlockRef block)
{
    return map_get(&flow->by_llvm, block);
}

bool loop_holds(const Block *header, const Block *block)
{
    const Block *loop = block->loop;
    while (loop && loop != header)
        loop = loop->outer;
    return loop;
}

bool block_only_returns(const Block *block)
{
    LLVMValueRef first = first_after_phis(block->llvm);
    return opcode_of(first) == LLVMRet;
}

enum { RARE_ODDS = 1000 };

void set_rare_side(LLVMValueRef branch, int side)
{
    if (side < 0)
        return;
    LLVMContextRef context = value_context(branch);
    LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
    const char *name = "branch_weights";
    LLVMValueRef items[] = {LLVMMDStringInContext(context, name, strlen(name)),
                            LLVMConstInt(i32, side ? RARE_ODDS : 1, false),
                            LLVMConstInt(i32, side ? 1 : RARE_ODDS, false)};
    instruction_set_metadata(branch, "prof", items, COUNT_OF(items));
}

static int rare_side_of(LLVMValueRef branch)
{
    LLVMValueRef node = value_metadata(branch, "prof");
    int64_t weights[2] = {1, 1};
    for (int side = 0; node && side < 2; side++)
        match_integer(LLVMGetOperand(node, LLVMGetNumOperands(node) - 2 + side), &weights[side]);
    for (int side = 0; side < 2; side++)
        if ((uint32_t)weights[side] <= (uint32_t)weights[!side] / RARE_ODDS)
            return side;
    return -1;
}

static Block *add_block(Job *job, Flow *flow, LLVMBasicBlockRef llvm)
{
    Block *block = job_make(job, Block, .llvm = llvm);
    map_put(job, &flow->by_llvm, llvm, block);
    LLVMValueRef end = LLVMGetBasicBlockTerminator(llvm);
    if (opcode_of(end) != LLVMBr && opcode_of(end) != LLVMRet)
        diag_fail(job, NO_LOC, "unsupported-jump", "a kernel cannot jump to a computed address");
    block->successor_count = (int)LLVMGetNumSuccessors(end);
    if (block->successor_count == 2 && LLVMGetSuccessor(end, 0) == LLVMGetSuccessor(end, 1))
        block->successor_count = 1;
    if (block->successor_count == 2)
        block->condition = LLVMGetCondition(end);
    block->rare_side = block->condition ? rare_side_of(end) : -1;
    return block;
}

// The true side of a branch is searched last, and so comes first.
static Blocks reverse_postorder(Job *job, Flow *flow)
{
    Blocks path = {0}, order = {0};
    list_push(job, &path, add_block(job, flow, LLVMGetEntryBasicBlock(flow->function)));
    while (path.count) {
        Block *block = list_last(&path);
        int side = block->successor_count - 1;
        while (side >= 0 && block->successors[side])
            side--;
        if (side < 0) {
            list_push(job, &order, path.items[--path.count]);
            continue;
        }
        LLVMBasicBlockRef llvm = LLVMGetSuccessor(LLVMGetBasicBlockTerminator(block->llvm), side);
        Block *next = flow_block(flow, llvm);
        if (!next) {
            next = add_block(job, flow, llvm);
            list_push(job, &path, next);
        }
        block->successors[side] = next;
    }
    Blocks reversed = {0};
    while (order.count) {
        Block *block = order.items[--order.count];
        block->index = reversed.count;
        list_push(job, &reversed, block);
        for (int i = 0; i < block->successor_count; i++)
            list_push(job, &block->successors[i]->predecessors, block);
    }
    return reversed;
}

// In a reducible graph the back edges change no dominator, so one pass is enough.
static void find_dominator(Block *block)
{
    for (int i = block->predecessors.count - 1; i >= 0; i--) {
        Block *other = block->predecessors.items[i];
        if (other->index >= block->index) {
            block->latch = other;
            continue;
        }
        Block *common = block->parent ? block->parent : other;
        while (common != other) {
            if (common->index > other->index)
                common = common->parent;
            else
                other = other->parent;
        }
        block->parent = common;
    }
}

// Walks back from the latch. Inner loops have been found, and are stepped over.
static void find_loop(Job *job, Block *header)
{
    header->loop = header;
    Blocks work = {0};
    list_push(job, &work, header->latch);
    while (work.count) {
        Block *block = work.items[--work.count];
        if (block->index < header->index)
            diag_bug(job, "a loop has two entries");
        if (block->loop) {
            for (block = block->loop; block->outer;)
                block = block->outer;
            if (block == header)
                continue;
            block->outer = header;
        } else {
            block->loop = header;
        }
        list_each (it, &block->predecessors)
            list_push(job, &work, *it);
    }
}

static void hang_blocks(Job *job, const Blocks *blocks)
{
    list_each (it, blocks) {
        Block *block = *it;
        for (Block *loop = block->loop; loop; loop = loop->outer)
            block->depth++;
        for (Block *loop = block->parent ? block->parent->loop : NULL;
             loop && !loop_holds(loop, block); loop = loop->outer)
            block->parent = loop;
    }
    for (int is_past_loop = 0; is_past_loop < 2; is_past_loop++) {
        list_each (it, blocks) {
            Block *parent = (*it)->parent;
            if (parent && is_past_loop == (parent->latch && !loop_holds(parent, *it)))
                list_push(job, &parent->children, *it);
        }
    }
}

// A path can only miss a block by passing over it.
static void find_rejoins(Job *job, const Blocks *blocks)
{
    int *reach = job_array(job, int, blocks->count); // of the edges from a block's subtree
    for (int i = blocks->count - 1; i >= 0; i--) {
        const Block *block = blocks->items[i];
        reach[i] = block->successor_count ? 0 : blocks->count;
        for (int side = 0; side < block->successor_count; side++)
            reach[i] = MAX(reach[i], block->successors[side]->index);
        list_each (child, &block->children) {
            (*child)->rejoins = reach[i] == (*child)->index;
            reach[i] = MAX(reach[i], reach[(*child)->index]);
        }
    }
}

// Whether every edge that leads back leads to a dominator.
static bool is_reducible(Job *job, LLVMValueRef function)
{
    Blocks blocks = reverse_postorder(job, &(Flow){.function = function});
    list_each (it, &blocks) {
        find_dominator(*it);
        for (int side = 0; side < (*it)->successor_count; side++) {
            const Block *next = (*it)->successors[side], *above = *it;
            while (above->index > next->index)
                above = above->parent;
            if (next->index <= (*it)->index && above != next)
                return false;
        }
    }
    return true;
}

bool flow_try_normalise(Job *job, LLVMValueRef function)
{
    module_run_llvm(job, NULL, function, NULL, "lower-switch,unreachableblockelim");
    // Work-items that come to an `unreachable` must not take the other lanes with them.
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(value_context(function));
    each_block (block, function) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
        if (opcode_of(end) == LLVMUnreachable) {
            LLVMInstructionEraseFromParent(end);
            LLVMPositionBuilderAtEnd(builder, block);
            LLVMBuildRetVoid(builder);
        }
    }
    LLVMDisposeBuilder(builder);
    if (!is_reducible(job, function))
        return false;
    module_run_llvm(job, NULL, function, NULL, "mergereturn,loop-simplify,lcssa");
    return true;
}

// LLVM 22's fix-irreducible can lose a phi's value if it is given a critical edge.
void flow_normalise(Job *job, LLVMValueRef function)
{
    if (!flow_try_normalise(job, function))
        module_run_llvm(job, NULL, function, NULL,
                        "mergereturn,break-crit-edges,fix-irreducible,loop-simplify,lcssa");
}

Flow *flow_of(Job *job, LLVMValueRef function)
{
    Flow *flow = job_make(job, Flow, .function = function);
    Blocks blocks = reverse_postorder(job, flow);
    list_each (it, &blocks)
        find_dominator(*it);
    for (int i = blocks.count - 1; i >= 0; i--)
        if (blocks.items[i]->latch)
            find_loop(job, blocks.items[i]);
    hang_blocks(job, &blocks);

    Blocks work = {0};
    list_push(job, &work, blocks.items[0]);
    while (work.count) {
        Block *block = work.items[--work.count];
        const Block *parent = block->parent;
        block->is_rare = parent && (parent->is_rare ||
                                    (parent->rare_side >= 0 && block->predecessors.count == 1 &&
                                     parent->successors[parent->rare_side] == block));
        block->index = flow->blocks.count;
        list_push(job, &flow->blocks, block);
        for (int i = block->children.count - 1; i >= 0; i--)
            list_push(job, &work, block->children.items[i]);
    }
    find_rejoins(job, &flow->blocks);
    return flow;
}

void ask_to_unroll(const Block *loop, int copies)
{
    LLVMContextRef context = value_context(LLVMBasicBlockAsValue(loop->llvm));
    LLVMTypeRef i32 = LLVMInt32TypeInContext(context);
    const char *name = "llvm.loop.unroll.count";
    LLVMMetadataRef request[] = {LLVMMDStringInContext2(context, name, strlen(name)),
                                 LLVMValueAsMetadata(LLVMConstInt(i32, copies, false))};
    // A loop's node starts with a reference to itself.
    LLVMMetadataRef self = LLVMTemporaryMDNode(context, NULL, 0);
    LLVMMetadataRef items[] = {self, LLVMMDNodeInContext2(context, request, COUNT_OF(request))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(context, items, COUNT_OF(items));
    LLVMMetadataReplaceAllUsesWith(self, node);
    LLVMSetMetadata(LLVMGetBasicBlockTerminator(loop->latch->llvm),
                    LLVMGetMDKindIDInContext(context, "llvm.loop", strlen("llvm.loop")),
                    LLVMMetadataAsValue(context, node));
}
