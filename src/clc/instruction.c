// Questions about one of LLVM's instructions.

#include "clc/instruction.h"

#include <sys/param.h>

#include "base/map.h"

LLVMOpcode opcode_of(LLVMValueRef value)
{
    return LLVMGetInstructionOpcode(value);
}

const char *callee_of(LLVMValueRef value)
{
    bool is_direct = opcode_of(value) == LLVMCall && LLVMIsAFunction(LLVMGetCalledValue(value));
    return is_direct ? value_name(LLVMGetCalledValue(value)) : "";
}

bool is_call_to(LLVMValueRef value, const char *name)
{
    const char *callee = callee_of(value);
    size_t length = strlen(name);
    return strncmp(callee, name, length) == 0 && (!callee[length] || callee[length] == '.');
}

bool is_hint(LLVMValueRef value)
{
    return opcode_of(value) == LLVMCall &&
           (is_call_to(value, "llvm.lifetime") || is_call_to(value, "llvm.assume") ||
            is_call_to(value, "llvm.prefetch") || is_call_to(value, "llvm.experimental.noalias"));
}

bool is_pure(LLVMValueRef instruction)
{
    switch (opcode_of(instruction)) {
    case LLVMLoad:
    case LLVMStore:
    case LLVMAlloca:
    case LLVMFence:
    case LLVMAtomicRMW:
    case LLVMAtomicCmpXchg:
    case LLVMPHI: return false;
    case LLVMCall: {
        LLVMValueRef callee = LLVMIsAFunction(LLVMGetCalledValue(instruction));
        LLVMAttributeRef memory = callee ? attribute_get(callee, WHOLE_FUNCTION, "memory") : NULL;
        return memory && LLVMGetEnumAttributeValue(memory) == 0;
    }
    default: return !LLVMIsATerminatorInst(instruction);
    }
}

bool is_plain_access(LLVMValueRef instruction)
{
    LLVMOpcode opcode = opcode_of(instruction);
    return (opcode == LLVMLoad || opcode == LLVMStore) && !LLVMGetVolatile(instruction) &&
           LLVMGetOrdering(instruction) == LLVMAtomicOrderingNotAtomic;
}

bool has_effect(LLVMValueRef instruction)
{
    bool is_read = opcode_of(instruction) == LLVMLoad && is_plain_access(instruction);
    return !is_read && !is_hint(instruction) && !is_pure(instruction) &&
           !LLVMIsAPHINode(instruction) && !LLVMIsATerminatorInst(instruction);
}

bool match_integer(LLVMValueRef value, int64_t *number)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (!LLVMIsAConstantInt(value) || LLVMGetTypeKind(type) == LLVMVectorTypeKind ||
        LLVMGetIntTypeWidth(type) > 64)
        return false;
    *number = LLVMConstIntGetSExtValue(value);
    return true;
}

int address_operand(LLVMValueRef access)
{
    return opcode_of(access) == LLVMStore;
}

LLVMTypeRef accessed_type(LLVMValueRef access)
{
    return LLVMTypeOf(opcode_of(access) == LLVMStore ? LLVMGetOperand(access, 0) : access);
}

LLVMValueRef phi_value_from(LLVMValueRef phi, LLVMBasicBlockRef block)
{
    unsigned i = 0;
    while (LLVMGetIncomingBlock(phi, i) != block)
        i++;
    return LLVMGetIncomingValue(phi, i);
}

LLVMValueRef first_after_phis(LLVMBasicBlockRef block)
{
    LLVMValueRef instruction = LLVMGetFirstInstruction(block);
    while (LLVMIsAPHINode(instruction))
        instruction = LLVMGetNextInstruction(instruction);
    return instruction;
}

LLVMValueRef address_base(LLVMValueRef address)
{
    while (opcode_of(address) == LLVMGetElementPtr || opcode_of(address) == LLVMAddrSpaceCast ||
           opcode_of(address) == LLVMFreeze)
        address = LLVMGetOperand(address, 0);
    return address;
}

// A value counts as live from where it is made to its last use, in the order of the blocks.
int peak_live_size(Job *job, LLVMValueRef function,
                   int (*size_of)(const void *data, LLVMValueRef value), const void *data)
{
    Values all = instructions_of(job, function);
    Map used_later = {0};
    int size = 0, peak = 0;
    for (int i = all.count - 1; i >= 0; i--) {
        LLVMValueRef it = all.items[i];
        if (map_get(&used_later, it))
            size -= size_of(data, it);
        for (int k = 0; !LLVMIsAPHINode(it) && k < LLVMGetNumOperands(it); k++) {
            LLVMValueRef operand = LLVMGetOperand(it, (unsigned)k);
            if (LLVMIsAInstruction(operand) && !map_get(&used_later, operand)) {
                map_put(job, &used_later, operand, operand);
                size += size_of(data, operand);
            }
        }
        peak = MAX(peak, size);
    }
    return peak;
}
