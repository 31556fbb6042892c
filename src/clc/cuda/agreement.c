// Starts from agreement on all but the ids, and spreads the differences until nothing changes.

#include "clc/cuda/agreement.h"

#include <sys/param.h>

#include "clc/passes.h"

bool asks_in_dimension(LLVMValueRef value, const char *primitive, int dimension)
{
    int64_t asked;
    return is_call_to(value, primitive) && match_integer(LLVMGetOperand(value, 0), &asked) &&
           asked == dimension;
}

Difference difference_of(const Agreement *agreement, LLVMValueRef value)
{
    if (agreement->all_locals_differ && is_local_variable(value))
        return DIFFER;
    const Difference *known = map_get(&agreement->differences, value);
    return known ? *known : AGREE;
}

// Returns whether that is news.
static bool note(Agreement *agreement, LLVMValueRef value, Difference difference)
{
    static const Difference all[] = {AGREE, DIFFER_SMOOTHLY, DIFFER};
    if (difference <= difference_of(agreement, value))
        return false;
    map_put(agreement->job, &agreement->differences, value, &all[difference]);
    return true;
}

static bool keeps_smooth(LLVMValueRef instruction)
{
    switch (opcode_of(instruction)) {
    case LLVMAdd:
    case LLVMSub:
    case LLVMMul:
    case LLVMShl:
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt:
    case LLVMICmp:
    case LLVMFreeze:
    case LLVMPHI:
    case LLVMBr: return true;
    case LLVMAnd:
    case LLVMOr:
    case LLVMXor:
    case LLVMSelect:
        return LLVMTypeOf(instruction) == LLVMInt1TypeInContext(value_context(instruction));
    default: return false;
    }
}

static Difference difference_of_result(const Agreement *agreement, LLVMValueRef it)
{
    if (asks_in_dimension(it, "__sx_group_id", agreement->dimension) ||
        asks_in_dimension(it, "__sx_global_id", agreement->dimension))
        return DIFFER_SMOOTHLY;
    // Each group has its own memory, and makes its own atomic and volatile accesses.
    if (is_call_to(it, "__sx_local_memory") ||
        (has_effect(it) && !is_plain_access(it) && !LLVMIsACallInst(it)) || LLVMIsAMemIntrinsic(it))
        return DIFFER;
    Difference most = AGREE;
    for (int i = 0; i < LLVMGetNumOperands(it); i++)
        most = MAX(most, difference_of(agreement, LLVMGetOperand(it, (unsigned)i)));
    return most && !keeps_smooth(it) ? DIFFER : most;
}

// For an instruction that the groups do differently.
static bool note_writes(Agreement *agreement, LLVMValueRef it)
{
    bool is_news = false;
    for (int i = 0; has_effect(it) && i < LLVMGetNumOperands(it); i++) {
        LLVMValueRef base = address_base(LLVMGetOperand(it, (unsigned)i));
        if (LLVMGetTypeKind(LLVMTypeOf(base)) != LLVMPointerTypeKind || LLVMIsAFunction(base) ||
            LLVMIsAAllocaInst(base) || value_space(base) == CLC_SPACE_GLOBAL ||
            value_space(base) == CLC_SPACE_CONSTANT)
            continue;
        if (is_local_variable(base)) {
            is_news |= note(agreement, base, DIFFER);
        } else {
            is_news |= !agreement->all_locals_differ;
            agreement->all_locals_differ = true;
        }
    }
    return is_news;
}

// Follows all paths from the branch, the earliest block first, until one block is all that is left.
static Parting part_at(const Agreement *agreement, const Block *block)
{
    enum { UNSEEN, PENDING, PASSED };
    const Blocks *blocks = &agreement->flow->blocks;
    char *states = job_array(agreement->job, char, (size_t)blocks->count);
    Parting parting = {0};
    for (int pending = 0; block->successor_count; pending--) {
        for (int side = 0; side < block->successor_count; side++) {
            char *state = &states[block->successors[side]->index];
            pending += *state == UNSEEN;
            *state = MAX(*state, PENDING);
        }
        if (!pending)
            break;
        char *first = memchr(states, PENDING, (size_t)blocks->count);
        block = blocks->items[first - states];
        if (pending == 1) {
            parting.join = block;
            break;
        }
        *first = PASSED;
        list_push(agreement->job, &parting.apart, blocks->items[first - states]);
    }
    return parting;
}

// Work-items must reach it together, in one copy of the code.
static bool needs_company(LLVMValueRef it)
{
    if (opcode_of(it) == LLVMLoad || opcode_of(it) == LLVMStore)
        return LLVMGetVolatile(it);
    return strncmp(callee_of(it), "__sx_", strlen("__sx_")) == 0 && !is_pure(it);
}

static bool note_parting(Agreement *agreement, const Block *block)
{
    Parting *parting = &agreement->partings[block->index];
    *parting = part_at(agreement, block);
    if (!parting->join)
        return false;
    each_phi (phi, parting->join->llvm)
        note(agreement, phi, DIFFER);
    list_each (apart, &parting->apart) {
        // The groups may go round a loop that holds the branch a different number of times.
        if (loop_holds(*apart, block))
            each_phi (phi, (*apart)->llvm)
                note(agreement, phi, DIFFER_SMOOTHLY);
        each_in_block (it, (*apart)->llvm) {
            if (needs_company(it))
                return false;
            note_writes(agreement, it);
        }
    }
    return true;
}

// A group that waited for one that it runs in step with would wait for ever.
static bool may_wait(const Block *block)
{
    each_in_block (it, block->llvm)
        if (block->loop && has_effect(it) && !LLVMIsACallInst(it) && LLVMGetFirstUse(it))
            return true;
    return false;
}

// Edges lead forwards, but for those to a loop's header, which the loop's entry has decided.
static void find_bypassed(Agreement *agreement)
{
    const Blocks *blocks = &agreement->flow->blocks;
    Parting *partings = agreement->partings;
    for (int i = 1; i < blocks->count; i++)
        partings[i].is_bypassed = true;
    for (int i = 0; i < blocks->count; i++) {
        const Block *block = blocks->items[i];
        if (partings[i].is_bypassed)
            continue;
        if (partings[i].join)
            partings[partings[i].join->index].is_bypassed = false;
        if (partings[i].join && difference_of(agreement, block->condition) == DIFFER)
            continue;
        for (int side = 0; side < block->successor_count; side++)
            partings[block->successors[side]->index].is_bypassed = false;
    }
}

Agreement *agreement_of(Job *job, const Flow *flow, int dimension)
{
    Agreement *agreement =
        job_make(job, Agreement, .job = job, .flow = flow, .dimension = dimension,
                 .partings = job_array(job, Parting, (size_t)flow->blocks.count));
    list_each (block, &flow->blocks)
        if (may_wait(*block))
            return NULL;
    for (bool is_news = true; is_news;) {
        is_news = false;
        list_each (block, &flow->blocks) {
            each_in_block (it, (*block)->llvm) {
                is_news |= note(agreement, it, difference_of_result(agreement, it));
                is_news |= difference_of(agreement, it) && note_writes(agreement, it);
            }
            if (!(*block)->condition || !difference_of(agreement, (*block)->condition) ||
                agreement->partings[(*block)->index].join)
                continue;
            if (!note_parting(agreement, *block))
                return NULL;
            is_news = true;
        }
    }
    find_bypassed(agreement);
    return agreement;
}
