// A piece is a range of blocks, in flow.h's order, with one way in and one way out. What it reads
// of the rest becomes its parameters, and what the rest reads of it becomes its result.

#include "clc/pieces.h"

#include <llvm-c/DebugInfo.h>
#include <sys/param.h>

#include "clc/flow.h"

enum { MANY_LOOPS = 96, PIECE_LOOPS = 24 };

// The block that a piece from `first` leads to, or NULL.
static const Block *find_end(const Flow *flow, const Block *first)
{
    int furthest = 0, latest_source = 0, loops = 0;
    for (int i = first->index; i + 1 < flow->blocks.count && loops <= 4 * PIECE_LOOPS; i++) {
        const Block *block = flow->blocks.items[i], *next = flow->blocks.items[i + 1];
        loops += block->latch != NULL;
        for (int side = 0; side < block->successor_count; side++) {
            if (block->successors[side]->index <= first->index)
                return NULL;
            furthest = MAX(furthest, block->successors[side]->index);
        }
        list_each (source, &next->predecessors) {
            if ((*source)->index < first->index)
                return NULL;
            latest_source = MAX(latest_source, (*source)->index);
        }
        if (loops >= PIECE_LOOPS && furthest == next->index && latest_source < next->index)
            return next;
    }
    return NULL;
}

typedef struct {
    Job *job;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LIST(LLVMBasicBlockRef) blocks; // the last leads out
    Values instructions, inputs, outputs;
    Map is_inside;
} Piece;

static bool is_used_outside(const Piece *piece, LLVMValueRef value)
{
    each_use (use, value)
        if (!map_get(&piece->is_inside, LLVMGetUser(use)))
            return true;
    return false;
}

static void find_crossings(Piece *piece)
{
    Job *job = piece->job;
    list_each (block, &piece->blocks) {
        each_in_block (it, *block) {
            list_push(job, &piece->instructions, it);
            map_put(job, &piece->is_inside, it, it);
        }
    }
    Map is_input = {0};
    list_each (it, &piece->instructions) {
        if (is_used_outside(piece, *it))
            list_push(job, &piece->outputs, *it);
        for (int i = 0; i < LLVMGetNumOperands(*it); i++) {
            LLVMValueRef operand = LLVMGetOperand(*it, (unsigned)i);
            if ((LLVMIsAInstruction(operand) || LLVMIsAArgument(operand)) &&
                !map_get(&piece->is_inside, operand) && !map_get(&is_input, operand)) {
                map_put(job, &is_input, operand, operand);
                list_push(job, &piece->inputs, operand);
            }
        }
    }
}

static LLVMTypeRef *types_of(Job *job, const Values *values)
{
    LLVMTypeRef *types = job_array(job, LLVMTypeRef, (size_t)values->count);
    for (int i = 0; i < values->count; i++)
        types[i] = LLVMTypeOf(values->items[i]);
    return types;
}

static LLVMValueRef declare(const Piece *piece)
{
    LLVMTypeRef result = LLVMStructTypeInContext(value_context(piece->function),
                                                 types_of(piece->job, &piece->outputs),
                                                 (unsigned)piece->outputs.count, false);
    LLVMValueRef function =
        LLVMAddFunction(LLVMGetGlobalParent(piece->function), "__piece",
                        LLVMFunctionType(result, types_of(piece->job, &piece->inputs),
                                         (unsigned)piece->inputs.count, false));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    attribute_add(function, WHOLE_FUNCTION, "noinline", 0);
    attribute_add(function, WHOLE_FUNCTION, "convergent", 0);
    return function;
}

// In place of the branch from `before`.
static void build_call(const Piece *piece, LLVMValueRef function, LLVMBasicBlockRef before)
{
    LLVMValueRef branch = LLVMGetBasicBlockTerminator(before);
    build_before(piece->builder, branch);
    LLVMValueRef results = build_direct_call(piece->builder, function, piece->inputs.items,
                                             (unsigned)piece->inputs.count);
    for (int i = 0; i < piece->outputs.count; i++)
        LLVMReplaceAllUsesWith(piece->outputs.items[i],
                               LLVMBuildExtractValue(piece->builder, results, (unsigned)i, ""));
    LLVMSetSuccessor(branch, 0,
                     LLVMGetSuccessor(LLVMGetBasicBlockTerminator(list_last(&piece->blocks)), 0));
}

// Its own uses of its outputs are among those that build_call has replaced.
static void mend_operands(const Piece *piece, LLVMValueRef function)
{
    Map parameters = {0};
    for (int i = 0; i < piece->inputs.count; i++)
        map_put(piece->job, &parameters, piece->inputs.items[i],
                LLVMGetParam(function, (unsigned)i));
    list_each (it, &piece->instructions) {
        for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(*it); i++) {
            LLVMValueRef operand = LLVMGetOperand(*it, i), own = map_get(&parameters, operand);
            if (!own && LLVMIsAExtractValueInst(operand) && !map_get(&piece->is_inside, operand))
                own = piece->outputs.items[LLVMGetIndices(operand)[0]];
            if (own)
                LLVMSetOperand(*it, i, own);
        }
    }
}

static LLVMValueRef move_out(Piece *piece, LLVMBasicBlockRef before)
{
    LLVMBuilderRef b = piece->builder;
    find_crossings(piece);
    LLVMValueRef function = declare(piece);
    build_call(piece, function, before);
    mend_operands(piece, function);
    list_each (block, &piece->blocks) {
        LLVMRemoveBasicBlockFromParent(*block);
        LLVMAppendExistingBasicBlock(function, *block);
    }
    LLVMInstructionEraseFromParent(LLVMGetBasicBlockTerminator(list_last(&piece->blocks)));
    LLVMPositionBuilderAtEnd(b, list_last(&piece->blocks));
    LLVMValueRef results = LLVMGetPoison(LLVMGetReturnType(LLVMGlobalGetValueType(function)));
    for (int i = 0; i < piece->outputs.count; i++)
        results = LLVMBuildInsertValue(b, results, piece->outputs.items[i], (unsigned)i, "");
    LLVMBuildRet(b, results);
    return function;
}

// Every loop has a branch back to an earlier block, so most kernels need no closer look.
static bool may_have_many_loops(Job *job, LLVMValueRef function)
{
    Map passed = {0};
    int count = 0;
    each_block (block, function) {
        map_put(job, &passed, block, block);
        LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
        for (unsigned i = 0; i < LLVMGetNumSuccessors(end); i++)
            count += map_get(&passed, LLVMGetSuccessor(end, i)) != NULL;
    }
    return count > MANY_LOOPS;
}

Values cut_into_pieces(Job *job, LLVMBuilderRef builder, LLVMValueRef function)
{
    Values pieces = {0};
    if (!may_have_many_loops(job, function) || !flow_try_normalise(job, function))
        return pieces;
    const Flow *flow = flow_of(job, function);
    // The first block has the private variables.
    for (int i = 1; i < flow->blocks.count; i++) {
        const Block *first = flow->blocks.items[i], *end = find_end(flow, first);
        if (!end)
            continue;
        // The phis at either end stay with the blocks that lead to them.
        LLVMBasicBlockRef before = split_before(builder, first_after_phis(first->llvm));
        Piece piece = {job, builder, .function = function};
        for (int k = i; k < end->index; k++)
            list_push(job, &piece.blocks, flow->blocks.items[k]->llvm);
        list_push(job, &piece.blocks, split_before(builder, first_after_phis(end->llvm)));
        list_push(job, &pieces, move_out(&piece, before));
        i = end->index - 1;
    }
    return pieces;
}
