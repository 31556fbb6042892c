// Lets a sub-group that waits for another give way to it, as cl_khr_subgroups promises.
//
// The vector's code becomes a function that returns at the top of each loop that may be waiting,
// and goes on from there when it is next called. All its values then live in memory.

#include "clc/cpu/sweep.h"

static bool is_yield(LLVMValueRef instruction)
{
    return is_call_to(instruction, YIELD);
}

bool may_wait(const Block *block, bool for_any_change)
{
    each_in_block (it, block->llvm) {
        LLVMOpcode opcode = opcode_of(it);
        bool is_asked = opcode == LLVMAtomicRMW && LLVMGetFirstUse(it);
        if (opcode == LLVMAtomicCmpXchg ||
            (is_asked && LLVMGetAtomicRMWBinOp(it) == LLVMAtomicRMWBinOpXchg) ||
            (for_any_change && (is_asked || (opcode == LLVMLoad && !is_plain_access(it)))))
            return block->loop;
    }
    return false;
}

bool add_yields(const Code *code, const Flow *flow)
{
    bool has_yields = false;
    list_each (it, &flow->blocks) {
        LLVMValueRef top = may_wait(*it, true) ? first_after_phis((*it)->loop->llvm) : NULL;
        if (!top || is_yield(top))
            continue;
        place_before(code, top);
        build_named_call(code->builder, YIELD, code->nothing, NULL, 0);
        has_yields = true;
    }
    return has_yields;
}

static int64_t move_variables(const Code *code, LLVMValueRef function, LLVMValueRef state)
{
    int64_t bytes = sizeof(int32_t);
    each_in_block (it, LLVMGetEntryBasicBlock(function)) {
        if (opcode_of(it) != LLVMAlloca)
            continue;
        int64_t align = LLVMGetAlignment(it), start = (bytes + align - 1) / align * align;
        bytes = start + allocated_bytes(code, LLVMGetAllocatedType(it));
        place_before(code, it);
        instruction_replace(it, build_offset(code, state, const_i64(code, start)));
    }
    return (bytes + STATE_ALIGN - 1) / STATE_ALIGN * STATE_ALIGN;
}

int64_t make_resumable(const Code *code, LLVMValueRef function, LLVMValueRef state)
{
    LLVMBuilderRef b = code->builder;
    Values yields = {0};
    each_instruction (it, function)
        if (is_yield(it))
            list_push(code->job, &yields, it);
    list_each (it, &yields)
        split_before(code->builder, *it);
    run_passes(code, function, "reg2mem");
    int64_t bytes = move_variables(code, function, state);

    LLVMValueRef start = LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(function));
    place_before(code, start);
    LLVMValueRef resume = LLVMBuildSwitch(b, build_load(code, code->i32, state, 4),
                                          LLVMGetSuccessor(start, 0), yields.count);
    LLVMInstructionEraseFromParent(start);
    for (int i = 0; i < yields.count; i++) {
        LLVMBasicBlockRef rest = LLVMGetInstructionParent(yields.items[i]);
        LLVMValueRef entrance = LLVMGetUser(LLVMGetFirstUse(LLVMBasicBlockAsValue(rest)));
        place_before(code, entrance);
        build_store(code, const_i32(code, i + 1), state, 4);
        LLVMBuildRetVoid(b);
        LLVMInstructionEraseFromParent(entrance);
        LLVMAddCase(resume, const_i32(code, i + 1), rest);
        LLVMInstructionEraseFromParent(yields.items[i]);
    }
    return bytes;
}
